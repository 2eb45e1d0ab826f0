"""Protecting the terms of a fitted equation."""

import pandas as pd

from cts_core.studies.results import Results


def terms(rows: pd.DataFrame, results: Results) -> pd.DataFrame:
    """Blank out each term in which fewer than five patients differ: its coefficient tells of their outcomes."""
    telling = ("label", "term", "coefficient", "competing", "median")
    return rows.assign(**{name: rows[name].mask(rows["rare"]) for name in telling})
