"""Rounding to significant digits."""

from typing import SupportsFloat


def significant(value: SupportsFloat, digits: int) -> float:
    """For example, 1234.5 to two digits is 1200.0."""
    return float(f"{float(value):.{digits}g}")
