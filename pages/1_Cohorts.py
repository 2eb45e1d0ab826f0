from cts_core.ui.cohorts import cohorts_page

cohorts_page()
