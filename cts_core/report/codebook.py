"""The codebook of a study's cohort."""

import pandas as pd

from cts_core.report.exhibit import Exhibit
from cts_core.wording import first_few

_MAX_ROWS = 150


def codebook(listing: pd.DataFrame, characteristics: pd.DataFrame) -> Exhibit:
    """From the tables that the run stored. Without a `listing`, the exhibit is empty.

    A listing whose categories are withheld gets those that the characteristics may name.
    """
    if len(listing) and "Categories" not in listing:
        levels = characteristics[characteristics["level"] != ""].groupby("variable")["level"].agg(list)
        named = listing["Column"].map(levels[levels.map(lambda each: each != ["1"])])
        listed = named.map(lambda each: first_few(each, 6), "ignore").astype("str")
        listing = listing.assign(Categories=listed.fillna(""))
    caption = "What each column was taken to be. Predictors were declared to be known at the time of prediction."
    if len(listing) > _MAX_ROWS:
        caption += f" The first {_MAX_ROWS} of {len(listing):,} columns are shown."
    rows = listing.drop(columns="Known at prediction", errors="ignore")[:_MAX_ROWS]
    rows = rows.replace({"Role": {"Not used": "Not a predictor"}})  # It may still define an outcome, or choose rows.
    return Exhibit("Columns of the cohort", caption, rows.loc[:, (rows != "").any()])
