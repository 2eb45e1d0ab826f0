"""Rounding to significant digits."""

from decimal import Decimal
from typing import SupportsFloat


def significant(value: SupportsFloat, digits: int) -> float:
    """For example, 1234.5 to two digits is 1200.0."""
    return float(f"{float(value):.{digits}g}")


def plain(value: SupportsFloat, digits: int = 15) -> str:
    """To so many significant digits at most, and never with an exponent: 1.234e-05 to two digits is "0.000012"."""
    return format(Decimal(f"{float(value):z.{digits}g}"), "f")


def with_commas(value: SupportsFloat, digits: int) -> str:
    """As `plain`, with commas between the thousands: 12714 to three digits is "12,700"."""
    return format(Decimal(plain(value, digits)), ",f")
