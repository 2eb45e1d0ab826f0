"""The table of sites, without their exact counts."""

import numpy as np
import pandas as pd

from cts_core.data.disclosure import hidden, rounded

SMALLER_SITES = "Smaller sites"


def by_site(rows: pd.DataFrame, rare: list[str]) -> pd.DataFrame:
    """A site with a hidden count has no score or weight. Those too small to be named, the `rare`, share a row."""
    rows = rows.copy()
    counts = np.c_[rows["n"], rows["events"], rows["n"] - rows["events"]]
    rows.loc[hidden(counts).any(axis=1), ["estimate", "low", "high", "weight"]] = np.nan
    if (few := rows["site"].isin(rare) | hidden(rows["n"])).any():
        rest = {"site": SMALLER_SITES, **rows.loc[few, ["n", "events"]].sum(min_count=1), "together": True}
        rows = pd.concat([rows[~few], pd.DataFrame([rest])], ignore_index=True)
    return rows.assign(n=rounded(rows["n"]), events=rounded(rows["events"]))
