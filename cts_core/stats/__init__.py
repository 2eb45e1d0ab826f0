"""Metrics, intervals and comparisons, on plain arrays."""
