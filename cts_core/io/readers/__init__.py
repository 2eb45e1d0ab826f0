"""A module for each kind of file. Each gives a `Sheet`."""
