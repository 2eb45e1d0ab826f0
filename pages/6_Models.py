from cts_core.ui.models import models_page

models_page()
