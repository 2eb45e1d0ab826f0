from cts_core.ui.report.page import report_page

report_page()
