"""The tables of an outcome's scores, without their exact counts. Each function takes the exact table of its name."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from cts_core.data.disclosure import LARGEST_HIDDEN, SEVERAL, hidden, rounded
from cts_core.report.public.rates import protected_rate
from cts_core.report.public.text import undated
from cts_core.rounding import significant
from cts_core.stats.curves import DECISIONS
from cts_core.studies.points import SIZES
from cts_core.studies.results import INTERVAL
from cts_core.studies.results.record import TestSize

Protection = Callable[[pd.DataFrame, TestSize], pd.DataFrame]
"""From an exact table and the exact size of its test set, to what may be printed."""
SMALLER_GROUPS = "Smaller groups"


def has_hidden_count(size: TestSize) -> bool:
    return bool(hidden([*size, size.stays - size.events]).any())


def unchanged(rows: pd.DataFrame, size: TestSize) -> pd.DataFrame:
    return rows


def learning_curve(rows: pd.DataFrame, size: TestSize) -> pd.DataFrame:
    return rows.assign(**{name: rounded(rows[name]) for name in SIZES})


def roc(rows: pd.DataFrame, size: TestSize) -> pd.DataFrame:
    """An exact curve takes one step for each patient, so its steps could be counted."""
    levels, others = _sensitivities(size), rounded(size.stays - size.events)

    def coarse(own: pd.DataFrame) -> pd.DataFrame:
        reached = np.searchsorted(own["sensitivity"], levels - 1e-9).clip(max=len(own) - 1)
        rates = np.round(own["false_positive_rate"].to_numpy()[reached] * others) / others
        return pd.DataFrame({"false_positive_rate": [*rates, 1], "sensitivity": [*levels, 1]})

    return _per_method(rows, coarse)


def precision_recall(rows: pd.DataFrame, size: TestSize) -> pd.DataFrame:
    levels = _sensitivities(size)

    def coarse(own: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(
            {"recall": levels, "precision": np.interp(levels, own["recall"], own["precision"]).round(2)}
        )

    return _per_method(rows, coarse)


def calibration(rows: pd.DataFrame, size: TestSize) -> pd.DataFrame:
    rows = _per_method(rows, _without_small_bins)
    if not np.isnan(size.events):
        rows = protected_rate(rows, rows["n"], "observed")
    return rows.assign(n=rounded(rows["n"]), events=rounded(rows["events"]))


def calibration_curve(rows: pd.DataFrame, size: TestSize) -> pd.DataFrame:
    """Like the slope, it is a regression on all the test patients, with at most four coefficients and no count.

    It ends short of the ten highest and the ten lowest predictions.
    """
    return rows


def histogram(rows: pd.DataFrame, size: TestSize) -> pd.DataFrame:
    """The counts are rounded, and not divided by outcome. The last bin is open, so it shows nobody's own risk."""
    return rows.assign(n=rounded(rows["n"]))


def net_benefit(rows: pd.DataFrame, size: TestSize) -> pd.DataFrame:
    """The curve starts at the event rate, so it is redrawn for the rate that the rounded counts give.

    With sensitivity and specificity held, that scales the benefit by the ratio of the two rates, and the threshold's
    odds by the ratio of their odds.
    """
    rate = rows["treat_all"].iloc[0]
    shown = float(rounded(rate * size.stays) / rounded(size.stays))
    with np.errstate(divide="ignore"):
        rows = rows.assign(threshold=expit(logit(rows["threshold"]) + logit(shown) - logit(rate)))
    thresholds = np.arange(0, rows["threshold"].max(), significant(min(0.9, 5 * shown) / 30, 1))

    def redrawn(own: pd.DataFrame) -> pd.DataFrame:
        curves = {name: np.interp(thresholds, own["threshold"], own[name]) * shown / rate for name in INTERVAL}
        return pd.DataFrame({"threshold": thresholds, **curves, "treat_all": (shown - thresholds) / (1 - thresholds)})

    return _per_method(rows, redrawn)


def at_threshold(rows: pd.DataFrame, size: TestSize) -> pd.DataFrame:
    def recomputed(own: pd.DataFrame) -> pd.DataFrame:
        own = own.set_index("metric")[INTERVAL]
        own.loc["alerts"] /= 100
        alerts = own.loc["alerts", "estimate"] * size.stays
        wholes = {"sensitivity": size.events, "specificity": size.stays - size.events}
        wholes |= {"ppv": alerts, "npv": size.stays - alerts, "alerts": size.stays}
        own = protected_rate(own.loc[list(wholes)], list(wholes.values()))
        own.loc["alerts"] *= 100
        return own.reset_index()

    return _per_method(rows, recomputed)


def subgroups(rows: pd.DataFrame, sizes: dict[str, TestSize]) -> pd.DataFrame:
    """Groups too small to be named share a row. One with a hidden count has no score, and none has rates of alerts."""
    rows = rows[~rows["metric"].isin(DECISIONS)].copy()
    rows.loc[rows["group"].isin([name for name, size in sizes.items() if has_hidden_count(size)]), INTERVAL] = np.nan
    few = rows["group"].isin([name for name, size in sizes.items() if hidden(size.stays) or size.patients < SEVERAL])
    rest = rows[few].groupby(["method", "metric"], sort=False, as_index=False)[["n", "events"]].sum(min_count=1)
    rows = pd.concat([rows[~few], rest.assign(group=SMALLER_GROUPS)], ignore_index=True)
    return rows.assign(group=rows["group"].map(undated), n=rounded(rows["n"]), events=rounded(rows["events"]), note="")


def subgroup_gaps(rows: pd.DataFrame, withheld: list[str]) -> pd.DataFrame:
    """Only differences between scores that `subgroups` shows: none of alerts, and none with a `withheld` group."""
    rows = rows[~(rows["metric"].isin(DECISIONS) | rows["group"].isin(withheld) | rows["reference"].isin(withheld))]
    return rows.assign(group=rows["group"].map(undated), reference=rows["reference"].map(undated))


def _per_method(rows: pd.DataFrame, change: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
    parts = {method: change(own) for method, own in rows.groupby("method", sort=False)}
    return pd.concat(parts, names=["method"]).reset_index(level=0).reset_index(drop=True)


def _sensitivities(size: TestSize) -> np.ndarray:
    """Evenly spaced from 0 to 1, about five events apart."""
    return np.linspace(0, 1, 1 + int(np.clip(rounded(size.events) // 5, 10, 100)))


def _without_small_bins(bins: pd.DataFrame) -> pd.DataFrame:
    """Join neighbouring bins until none has a hidden count of events, or of stays without one.

    Rounding to tens makes a curve of small bins zigzag, so bins get up to 30 of each, or a quarter of all.
    """
    with_and_without = np.c_[bins["events"].fillna(bins["n"]), (bins["n"] - bins["events"]).fillna(bins["n"])]
    least = np.clip(with_and_without.sum(axis=0).min() / 4, LARGEST_HIDDEN + 0.5, 30)
    place, complete, held = [], 0, np.zeros(2)
    for counts in with_and_without:
        place.append(complete)
        if (held := held + counts).min() >= least:
            complete, held = complete + 1, np.zeros(2)
    joint = np.minimum(place, max(complete - 1, 0))
    weight = bins["n"] / bins["n"].groupby(joint).transform("sum")
    means = bins[["predicted", "observed"]].mul(weight, axis=0).groupby(joint).sum()
    # Bins hold different patients, so the margins of their weighted mean add in squares.
    margins = bins[["low", "high"]].sub(bins["observed"], axis=0).mul(weight, axis=0).pow(2).groupby(joint).sum() ** 0.5
    ends = (margins * [-1, 1]).add(means["observed"], axis=0)
    return pd.concat([bins[["n", "events"]].groupby(joint).sum(min_count=1), means, ends], axis=1)
