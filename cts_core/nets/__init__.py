"""Neural networks and their one training loop. Importing a module here imports torch."""
