from cts_core.ui.train.page import train_page

train_page()
