from cts_core.ui.report import report_page

report_page()
