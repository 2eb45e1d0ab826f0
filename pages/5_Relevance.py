from cts_core.ui.relevance import relevance_page

relevance_page()
