from cts_core.ui.plan.page import plan_page

plan_page()
