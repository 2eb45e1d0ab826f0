from cts_core.ui.compare import compare_page

compare_page()
