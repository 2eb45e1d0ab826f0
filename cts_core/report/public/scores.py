"""The tables of an outcome's scores, without their exact counts. Each function takes the exact table of its name."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cts_core.data.disclosure import SEVERAL, hidden, rounded
from cts_core.evaluation.disclosure import RATES, AlertCounts
from cts_core.evaluation.scoring import HeldOut
from cts_core.report.public.rates import group_rates, with_bounds
from cts_core.report.public.text import undated
from cts_core.studies.points import SIZES
from cts_core.studies.results import INTERVAL
from cts_core.studies.results.record import TestSize

SMALLER_GROUPS = "Smaller groups"
_EVENTS_A_STEP = 5


@dataclass(frozen=True)
class Tested:
    """What one method's rows of a table were computed from."""

    held: HeldOut
    threshold: float


Protection = Callable[[pd.DataFrame, Tested], pd.DataFrame]
"""From one method's rows of an exact table to what may be printed."""


def has_hidden_count(size: TestSize) -> bool:
    return bool(hidden([*size, size.stays - size.events]).any())


def performance(rows: pd.DataFrame, tested: Tested) -> pd.DataFrame:
    return with_bounds(rows, AlertCounts.of(tested.held)) if tested.held.outcome.decisions else rows


def at_threshold(rows: pd.DataFrame, tested: Tested) -> pd.DataFrame:
    return with_bounds(rows, AlertCounts.of(tested.held, tested.threshold), tested.threshold)


def net_benefit(rows: pd.DataFrame, tested: Tested) -> pd.DataFrame:
    """The curve is blank at each threshold whose 2x2 table has a small cell."""
    small = [AlertCounts.of(tested.held, threshold).has_small_cell for threshold in rows["threshold"]]
    shown = rows.copy()
    shown.loc[small, INTERVAL] = np.nan
    return shown


def roc(rows: pd.DataFrame, tested: Tested) -> pd.DataFrame:
    others, events = (int(members.sum()) for members in tested.held.outcome.classes())
    return _safe_points(rows, rows["sensitivity"] * events, rows["false_positive_rate"] * others, events, others)


def precision_recall(rows: pd.DataFrame, tested: Tested) -> pd.DataFrame:
    others, events = (int(members.sum()) for members in tested.held.outcome.classes())
    true_positives = np.ceil(rows["recall"] * events - 1e-9).clip(lower=1)
    false_positives = true_positives * (1 / rows["precision"] - 1)
    return _safe_points(rows, true_positives, false_positives, events, others)


def calibration(rows: pd.DataFrame, tested: Tested) -> pd.DataFrame:
    observed = group_rates(rows[["observed", "low", "high"]], rows["events"], rows["n"])
    predicted = rows["predicted"].mask(hidden(rows["n"]))
    return rows.assign(**observed, predicted=predicted, n=rounded(rows["n"]), events=rounded(rows["events"]))


def histogram(rows: pd.DataFrame, tested: Tested) -> pd.DataFrame:
    """The counts are rounded, and not divided by outcome. The last bin is open, so it shows nobody's own risk."""
    return rows.assign(n=rounded(rows["n"]))


def with_rounded_sizes(rows: pd.DataFrame) -> pd.DataFrame:
    """A table with the sizes of training draws, if it has them, rounded."""
    return rows.assign(**{name: rounded(rows[name]) for name in SIZES if name in rows})


def subgroups(rows: pd.DataFrame, sizes: dict[str, TestSize]) -> pd.DataFrame:
    """Groups too small to be named share a row, and one with a hidden count has no score.

    No group has rates of alerts: those of the whole, less those of the others, would give a small group's 2x2 table.
    """
    rows = rows[~rows["metric"].isin(RATES)].copy()
    rows.loc[rows["group"].isin([name for name, size in sizes.items() if has_hidden_count(size)]), INTERVAL] = np.nan
    few = rows["group"].isin([name for name, size in sizes.items() if hidden(size.stays) or size.patients < SEVERAL])
    rest = rows[few].groupby(["method", "metric"], sort=False, as_index=False)[["n", "events"]].sum(min_count=1)
    rows = pd.concat([rows[~few], rest.assign(group=SMALLER_GROUPS)], ignore_index=True)
    return rows.assign(group=rows["group"].map(undated), n=rounded(rows["n"]), events=rounded(rows["events"]), note="")


def subgroup_gaps(rows: pd.DataFrame, withheld: list[str]) -> pd.DataFrame:
    """Only differences between scores that `subgroups` shows: none of alerts, and none with a `withheld` group."""
    rows = rows[~(rows["metric"].isin(RATES) | rows["group"].isin(withheld) | rows["reference"].isin(withheld))]
    return rows.assign(group=rows["group"].map(undated), reference=rows["reference"].map(undated))


def _safe_points(
    curve: pd.DataFrame, true_positives: pd.Series, false_positives: pd.Series, events: int, others: int
) -> pd.DataFrame:
    """Points of the exact curve, about five events apart so that no step is one patient's.

    Each point is a 2x2 table. One blank row stands for each stretch of points that have a small cell.
    """
    cells = [true_positives, events - true_positives, false_positives, others - false_positives]
    small = hidden(cells).any(axis=0)
    step = (true_positives // _EVENTS_A_STEP).mask(small, -1)
    kept = (step != step.shift()) | (curve.index == curve.index[-1])
    shown = curve.copy()
    shown.loc[small, curve.columns.drop("method")] = np.nan
    return shown[kept]
