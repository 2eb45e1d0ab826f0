"""What held-out predictions show across thresholds, as tables. Curves are means over repeats."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from cts_core.data.disclosure import LARGEST_HIDDEN
from cts_core.evaluation.scoring import HeldOut, Scorer
from cts_core.rounding import significant
from cts_core.stats import curves
from cts_core.stats.bootstrap import stacking
from cts_core.stats.estimates import FEW_EVENTS, Estimate

_CURVE_POINTS = 41
_HISTOGRAM_BINS = 20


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
    binned = [curves.calibration(outcome.values, each, count, outcome.population_weights) for each in held.distinct]
    bins, statistics = zip(*binned, strict=True)
    sizes, counted, means = np.moveaxis(bins, 1, 0)
    filled = np.maximum((sizes > 0).sum(0), 1)
    n, observed = sizes.sum(0) / filled, scorer.resample(held, stacking(statistics), ["observed"])
    is_risk = outcome.link.is_risk
    low, high = observed.interval("share" if is_risk else "any", trials=n)
    events = counted.sum(0) / filled if is_risk else np.nan
    table = {"n": n, "events": events, "predicted": np.nansum(means, 0) / filled, "observed": observed.value}
    return pd.DataFrame(table | {"low": low, "high": high})[n > 0]


def calibration_curve(scorer: Scorer, held: HeldOut) -> pd.DataFrame:
    """predicted, observed, low, high: a smooth curve with its pointwise band. Empty if it cannot be fitted."""
    outcome, (least, most) = held.outcome, _span(held)
    predicted = np.linspace(least, most, _CURVE_POINTS if most > least else 1)
    fits = [outcome.link.calibration_curve(outcome.values, fit, outcome.sample_weights) for fit in held.distinct]
    link = outcome.link.curve_link
    margins = link.margin(predicted)
    curve = scorer.resample(held, stacking([fit.at(margins) for fit in fits]), ["observed"])
    observed, low, high = map(link.inverse, (curve.value, *curve.interval()))
    return pd.DataFrame({"predicted": predicted, "observed": observed, "low": low, "high": high}).dropna()


def histogram(held: HeldOut) -> pd.DataFrame:
    """start, end, n: the stays by their prediction. The first and last bins also hold those beyond them."""
    least, most = _span(held)
    floor = held.outcome.link.floor
    edges = np.linspace(least if floor is None else floor, most, _HISTOGRAM_BINS + 1)
    bins = np.searchsorted(edges[1:-1], held.distinct.ravel(), "right")
    counts = np.bincount(bins, minlength=_HISTOGRAM_BINS) / len(held.distinct)
    return pd.DataFrame({"start": edges[:-1], "end": edges[1:], "n": counts})


def net_benefit(scorer: Scorer, held: HeldOut, thresholds: np.ndarray) -> pd.DataFrame:
    """threshold, estimate, low, high, treat_all: the decision curve, for ascending thresholds."""
    statistics = [curves.net_benefit(held.outcome.values, risk, thresholds) for risk in held.distinct]
    estimate = scorer.resample(held, stacking(statistics), ["net_benefit"])
    (low, high), treat_all = estimate.interval(), (held.outcome.mean - thresholds) / (1 - thresholds)
    return pd.DataFrame(
        {"threshold": thresholds, "estimate": estimate.value, "low": low, "high": high, "treat_all": treat_all}
    )


def decisions(scorer: Scorer, held: HeldOut, threshold: float) -> dict[str, Estimate]:
    """The outcome's `decisions`, alerting at this risk or more."""
    names = held.outcome.decisions
    with np.errstate(invalid="ignore"):  # A threshold of one point has infinite odds, and no net benefit.
        estimate = scorer.resample(held, curves.decisions(held.outcome.values, held.distinct, threshold), names)
    return {name: estimate[at] for at, name in enumerate(names)}


def at_threshold(scorer: Scorer, held: HeldOut, threshold: float) -> pd.DataFrame:
    """metric, estimate, low, high: the `decisions` as a table."""
    rows = [
        (name, *unit_of(name) * np.array([each.value, *each.interval(held.outcome.decisions[name].scale)]))
        for name, each in decisions(scorer, held, threshold).items()
    ]
    return pd.DataFrame(rows, columns=["metric", "estimate", "low", "high"])


def unit_of(metric: str) -> int:
    """Tables give alerts per 100 patients, and every other metric as it is."""
    return 100 if metric == "alerts" else 1


def _span(held: HeldOut) -> tuple[float, float]:
    """The range of the predictions, less the few at each end, which support no curve and could identify a patient."""
    tail = min(max(0.005, LARGEST_HIDDEN / len(held.rows)), 0.25)
    least, most = (significant(end, 3) for end in np.quantile(held.distinct, [tail, 1 - tail]))
    return least, most


def _mean_curve(curve: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray], held: HeldOut) -> np.ndarray:
    return np.mean([curve(held.outcome.values, risk, held.outcome.sample_weights) for risk in held.distinct], 0)
