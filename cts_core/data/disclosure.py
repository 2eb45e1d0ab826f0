"""How few patients are too few to show in what leaves the hospital: a report or a model file."""

SEVERAL = 5
"""A category or code that fewer patients have may be free text or a name, and is never kept."""
LARGEST_HIDDEN = 10
"""Counts from 1 to this are hidden."""
