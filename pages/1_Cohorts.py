from cts_core.ui.cohorts.page import cohorts_page

cohorts_page()
