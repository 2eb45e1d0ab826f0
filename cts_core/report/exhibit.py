"""What a page and the PDF both show: a captioned table, with its figure where it has one."""

import re
from bisect import bisect
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from cts_core.data.disclosure import HIDDEN, PROTECTED
from cts_core.rounding import with_commas

NOT_ESTIMABLE = "not estimable"
BOUNDS_NOTE = "Where a rate would give away a count from 1 to 10, a true bound or a rounded rate stands in its place."
COUNTS = ("Stays", "Patients", "Patient-days", "Predictions", "Events")
"""The headings of columns that hold counts."""


@dataclass(frozen=True, eq=False)
class Exhibit:
    """A table with a title, a caption and perhaps a figure. All its text is plain, and may hold the user's words."""

    title: str
    caption: str
    table: pd.DataFrame
    """Its index is not shown. The columns "X low" and "X high" hold the interval of "X". Where "X" would reveal a
    small count, "X bound" holds the text to print in its place, such as "over 0.9"."""
    figure: go.Figure | None = None
    print_table: bool = False
    """Print the table under its figure. An exhibit without a figure always prints its table."""
    rates: tuple[str, ...] = ()
    """The columns that are computed from counts, and are NaN where one of those is hidden."""

    def without(self, column: str) -> Self:
        """The exhibit without this column of its table."""
        return replace(self, table=self.table.drop(columns=column))

    def with_hidden_marked(self) -> Self:
        """The exhibit with its counts as text, and a star for each hidden count and each rate that depends on one."""
        counts = [name for name in self.table.select_dtypes("number") if name in COUNTS]
        if not (counts or self.rates):
            return self
        text = self.readable()
        for name in counts:
            text[name] = self.table[name].map(PROTECTED.text, "ignore").fillna("").to_numpy()
        for name in self.rates:
            text[name] = np.where(self.table[name].isna(), HIDDEN, text[name])
        return replace(self, table=text, rates=())

    def readable(self) -> pd.DataFrame:
        """The table as text: numbers rounded, and each interval beside its estimate."""
        text = {}
        for name in self.table:
            estimate, _, suffix = str(name).rpartition(" ")
            if {f"{name} low", f"{name} high"} <= set(self.table):
                text[name] = self._intervals(str(name))
            elif not (suffix in ("low", "high", "bound") and estimate in self.table):
                text[name] = _cells(self.table[name])
        return pd.DataFrame(text, dtype=str)

    def _intervals(self, name: str) -> list[str]:
        numbers = [self.table[name + suffix].to_numpy(float, na_value=np.nan) for suffix in ("", " low", " high")]
        cells = list(map(interval, *numbers))
        if f"{name} bound" not in self.table:
            return cells
        bounds = self.table[f"{name} bound"].fillna("")
        return [bound or cell for bound, cell in zip(bounds, cells, strict=True)]


def interval(estimate: float, low: float, high: float) -> str:
    """For example, "0.712 (0.680 to 0.744)"."""
    if np.isnan(estimate):
        return NOT_ESTIMABLE
    decimals = _decimals(estimate)
    middle, start, end = (_number(value, decimals) for value in (estimate, low, high))
    return f"{middle} ({start} to {end})" if start and end else middle


def estimated(name: str, rows: pd.DataFrame | dict[str, float], value: str = "estimate") -> dict[str, Any]:
    """A result's estimate and interval, as the three columns of an exhibit's table."""
    return {name: rows[value], f"{name} low": rows["low"], f"{name} high": rows["high"]}


def blank(title: str, reason: str = "") -> Exhibit:
    """An exhibit with nothing to show, which the pages and the PDF leave out."""
    return Exhibit(title, reason, pd.DataFrame())


def percent(fraction: float) -> str:
    return f"{fraction * 100:g}%"


def p_value(p: float) -> str:
    """To three decimals; empty for a blank."""
    if pd.isna(p):
        return ""
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def sentences(text: str) -> list[str]:
    return re.split(r"(?<=\.) +", text.strip())


def in_sentence(words: str) -> str:
    """The words without their first capital, unless they begin with an abbreviation or a name."""
    return re.sub(r"^(?!Brier)[A-Z](?=[a-z ])", lambda capital: capital[0].lower(), words)


def three_digits(value: float) -> str:
    """As text with three significant digits; empty for a blank."""
    return "" if np.isnan(value) else with_commas(value, 3).replace("-", "−")


def _cells(column: pd.Series) -> list[str]:
    if column.dtype.kind == "b":
        return ["yes" if value else "no" for value in column]
    if column.dtype.kind not in "iuf":
        return ["" if pd.isna(value) else str(value) for value in column]
    values = column.to_numpy(float, na_value=np.nan)
    known = values[np.isfinite(values)]
    decimals = 0 if (known % 1 == 0).all() else _decimals(np.abs(known).max())
    if decimals < 3 and (np.abs(known[known != 0]) < 10**-decimals).any():
        return [three_digits(value) for value in values]  # The values differ too much in size to share their decimals.
    return [_number(value, decimals) for value in values]


def _decimals(size: float) -> int:
    """Three decimals below 2, two below 10, one below 1,000, and none above."""
    return 3 - bisect([2, 10, 1000], abs(size))


def _number(value: float, decimals: int) -> str:
    return "" if np.isnan(value) else f"{value:z,.{decimals}f}".replace("-", "−")
