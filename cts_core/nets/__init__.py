"""Neural networks and their one training loop. Only `gru`, `reservoir` and `timenet` do without torch."""
