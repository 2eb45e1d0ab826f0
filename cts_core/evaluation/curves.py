"""What held-out predictions show across thresholds, as tables. Curves are means over repeats."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from cts_core.evaluation.scoring import HeldOut, Scorer
from cts_core.stats import curves
from cts_core.stats.bootstrap import Statistic
from cts_core.stats.estimates import FEW_EVENTS


def roc(held: HeldOut) -> pd.DataFrame:
    """false_positive_rate, sensitivity."""
    sensitivity = _mean_curve(curves.roc, held)
    return pd.DataFrame({"false_positive_rate": np.append(0, curves.GRID), "sensitivity": np.append(0, sensitivity)})


def precision_recall(held: HeldOut) -> pd.DataFrame:
    """recall, precision."""
    return pd.DataFrame({"recall": curves.GRID, "precision": _mean_curve(curves.precision_recall, held)})


def calibration(scorer: Scorer, held: HeldOut) -> pd.DataFrame:
    """n, events, predicted, observed, low, high: three to ten bins of equal size, lowest predictions first."""
    outcome, count = held.outcome, int(np.clip(scorer.effective_size(held) // FEW_EVENTS, 3, 10))
    bins, statistics = zip(*(curves.calibration(outcome.values, each, count) for each in held.distinct), strict=True)
    sizes, means = np.moveaxis(bins, 1, 0)
    filled = np.maximum((sizes > 0).sum(0), 1)
    n, observed = sizes.sum(0) / filled, scorer.resample(held, _stacked(statistics), ["observed"])
    low, high = observed.interval("share" if outcome.binary else "any", trials=n)
    events = observed.value * n if outcome.binary else np.nan
    table = {"n": n, "events": events, "predicted": np.nansum(means, 0) / filled, "observed": observed.value}
    return pd.DataFrame(table | {"low": low, "high": high})[n > 0]


def net_benefit(scorer: Scorer, held: HeldOut, thresholds: np.ndarray) -> pd.DataFrame:
    """threshold, estimate, low, high, treat_all: the decision curve, for ascending thresholds."""
    statistics = [curves.net_benefit(held.outcome.values, risk, thresholds) for risk in held.distinct]
    estimate = scorer.resample(held, _stacked(statistics), ["net_benefit"])
    (low, high), treat_all = estimate.interval(), (held.outcome.mean - thresholds) / (1 - thresholds)
    return pd.DataFrame(
        {"threshold": thresholds, "estimate": estimate.value, "low": low, "high": high, "treat_all": treat_all}
    )


def at_threshold(scorer: Scorer, held: HeldOut, threshold: float) -> pd.DataFrame:
    """metric, estimate, low, high: the outcome's `decisions`, alerting at this risk or more. Alerts are per 100."""
    decisions = held.outcome.decisions
    estimate = scorer.resample(held, curves.decisions(held.outcome.values, held.distinct, threshold), decisions)
    rows = []
    for at, (name, metric) in enumerate(decisions.items()):
        interval = np.array([estimate.value[at], *estimate[at].interval(metric.scale)])
        rows.append((name, *(100 * interval if name == "alerts" else interval)))
    return pd.DataFrame(rows, columns=["metric", "estimate", "low", "high"])


def _mean_curve(curve: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray], held: HeldOut) -> np.ndarray:
    weights = held.outcome.weigh(np.ones((len(held.rows), 1)))[:, 0]
    return np.mean([curve(held.outcome.values, risk, weights) for risk in held.distinct], 0)


def _stacked(statistics: Sequence[Statistic]) -> Statistic:
    return lambda weights: np.stack([statistic(weights) for statistic in statistics])
