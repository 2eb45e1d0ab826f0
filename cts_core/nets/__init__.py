"""Neural networks and their training loop. `gru`, `reservoir` and `timenet` use NumPy alone; the rest import torch."""
