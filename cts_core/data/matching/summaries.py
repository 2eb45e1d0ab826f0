"""Describing a variable's values for a user who is matching it."""

import numpy as np
import pandas as pd

from cts_core.data.outcomes import spelling
from cts_core.data.tables import Tables
from cts_core.rounding import plain
from cts_core.wording import first_few

_FEW_CODES = 6
"""A column with no more distinct numbers than this is shown by its values, not its quartiles."""


def categories(tables: Tables, name: str) -> list[str]:
    """A variable's distinct values, as text."""
    if name in tables.levels:
        return list(tables.levels[name])
    values = tables.stays[name].dropna().to_numpy() if name in tables.stays else tables.numbers(name)
    return sorted(spelling(value) for value in pd.unique(values))


def typical_values(tables: Tables, name: str, unit: str | None = None) -> str:
    """A summary of a column for a user who is matching it: its codes, or its median, unit and quartiles."""
    if not tables.is_numeric(name) or len(np.unique(tables.numbers(name))) <= _FEW_CODES:
        return first_few(categories(tables, name), _FEW_CODES) or "no values"
    low, median, high = np.quantile(tables.numbers(name), [0.25, 0.5, 0.75])
    return around((low, median, high), unit)


def around(quartiles: tuple[float, float, float], unit: str | None) -> str:
    """For example, "37 °C (36.6 to 37.4)"."""
    low, median, high = (plain(quartile, 3) for quartile in quartiles)
    return f"{median} {unit} ({low} to {high})" if unit else f"{median} ({low} to {high})"
