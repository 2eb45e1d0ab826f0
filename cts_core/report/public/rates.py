"""A rate and its interval, from rounded counts."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cts_core.data.disclosure import PROTECTED, hidden, rounded

_Z = 1.96
_ROUNDING_ERROR = 10 / np.sqrt(12)
"""The standard deviation that rounding to tens adds to a count."""


def protected_rate(rows: pd.DataFrame, whole: ArrayLike, value: str = "estimate") -> pd.DataFrame:
    """The rows with their rate (`value`, low, high) among `whole` stays recomputed from the rounded counts.

    An exact interval would give the exact counts away as surely as the rate would. So the new one is Wilson's, widened
    as the old one was (for patients' repeated stays, say) and for the rounding. All three are NaN where the stays that
    the rate counts, or the others, are few enough to be hidden.
    """
    rate, whole = rows[value].to_numpy(float), np.asarray(whole, float)
    with np.errstate(divide="ignore", invalid="ignore"):
        low, high = _wilson(rate, whole)
        design_effect = np.fmax(((rows["high"] - rows["low"]).to_numpy(float) / (high - low)) ** 2, 1).round(1)
        shown = np.where(hidden((1 - rate) * whole), np.nan, PROTECTED.share(rate * whole, whole))
        low, high = _wilson(shown, rounded(whole) / design_effect)
        rounding = _Z * _ROUNDING_ERROR / rounded(whole)
    low, high = shown - np.hypot(shown - low, rounding), shown + np.hypot(high - shown, rounding)
    return rows.assign(**{value: shown}, low=low.clip(0, 1), high=high.clip(0, 1))


def _wilson(rate: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    middle = rate * trials + _Z**2 / 2
    margin = _Z * np.sqrt(trials * rate * (1 - rate) + _Z**2 / 4)
    return (middle - margin) / (trials + _Z**2), (middle + margin) / (trials + _Z**2)
