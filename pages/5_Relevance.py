from cts_core.ui.relevance.page import relevance_page

relevance_page()
