from cts_core.ui.train import train_page

train_page()
