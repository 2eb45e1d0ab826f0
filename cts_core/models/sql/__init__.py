"""A model as one SELECT, which scores stays inside a database as `cts predict` scores a file."""
