from cts_core.ui.plan import plan_page

plan_page()
