from cts_core.ui.drift.page import drift_page

drift_page()
