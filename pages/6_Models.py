from cts_core.ui.models.page import models_page

models_page()
