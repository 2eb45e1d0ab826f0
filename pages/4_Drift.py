from cts_core.ui.drift import drift_page

drift_page()
