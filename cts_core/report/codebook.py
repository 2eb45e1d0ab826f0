"""The codebook of a study's cohort."""

import pandas as pd

from cts_core.report.exhibit import Exhibit

_MOST_ROWS = 150


def codebook(listing: pd.DataFrame) -> Exhibit:
    """From the table that the run stored. A run of format 1 has none, and its exhibit is empty."""
    caption = "What each column was taken to be. Predictors were declared to be known at the time of prediction."
    if len(listing) > _MOST_ROWS:
        caption += f" The first {_MOST_ROWS} of {len(listing):,} columns are shown."
    rows = listing.drop(columns="Known at prediction", errors="ignore")[:_MOST_ROWS]
    return Exhibit("Columns of the cohort", caption, rows.loc[:, (rows != "").any()])
