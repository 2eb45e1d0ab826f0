"""What one fit's predictions show across thresholds: ROC, precision-recall, calibration and decisions."""

import numpy as np

from cts_core.stats.bootstrap import Statistic, accumulate, summing, tally, weighted_median
from cts_core.stats.metrics import Metric

GRID = np.linspace(0, 1, 201)
"""Repeats are averaged at these points, which also keeps single patients out of a figure."""

DECISIONS = {
    "sensitivity": Metric("Sensitivity", "The share of events that had an alert.", "higher", "share"),
    "specificity": Metric(
        "Specificity", "The share of patients without the event who had no alert.", "higher", "share"
    ),
    "ppv": Metric("PPV", "The share of alerts that are followed by the event.", "higher", "share"),
    "npv": Metric("NPV", "The share of patients without an alert who stay free of the event.", "higher", "share"),
    "alerts": Metric("Alerts per 100 patients", "How many of 100 patients reach the threshold.", "lower", "share"),
    "net_benefit": Metric(
        "Net benefit", "True alerts per patient, less false alerts weighted by the threshold's odds.", "higher", "any"
    ),
}


def roc(truth: np.ndarray, risk: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The sensitivity at each false-positive rate of `GRID`."""
    hits, false_alarms = _steps(truth, risk, weights)
    return np.interp(GRID, np.append(0, false_alarms / false_alarms[-1]), np.append(0, hits / hits[-1]))


def precision_recall(truth: np.ndarray, risk: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The precision where each recall of `GRID` is first reached: the steps whose area is the AUPRC."""
    hits, false_alarms = _steps(truth, risk, weights)
    reached = np.searchsorted(hits, np.maximum(GRID * hits[-1] - 1e-9, 1e-9))
    return hits[reached] / (hits + false_alarms)[reached]


def calibration(
    truth: np.ndarray, prediction: np.ndarray, bins: int, population: np.ndarray | None = None
) -> tuple[np.ndarray, Statistic]:
    """For bins of equally many rows that keep ties together, and the statistic that gives their mean outcome.

    The array, (3, bins), has their rows, their events, and their mean prediction under the `population`'s weights."""
    population = np.ones(len(truth)) if population is None else population
    edges = np.quantile(prediction, np.arange(1, bins) / bins, method="lower")
    place = np.searchsorted(edges, prediction)
    rows, events, weight = (np.bincount(place, each, bins) for each in (None, truth, population))
    predicted = np.bincount(place, population * prediction, bins) / np.where(weight, weight, np.nan)
    sizes, outcomes = tally(place, bins), tally(np.where(truth != 0, place, bins), bins, truth)
    return np.array([rows, events, predicted]), lambda weights: outcomes(weights) / sizes(weights)


def decisions(truth: np.ndarray, risks: np.ndarray, threshold: float) -> Statistic:
    """(fits, `DECISIONS`, resamples), alerting at `risks` (fits, rows) of at least the threshold."""
    alerts, event = risks >= threshold, truth == 1
    totals, sums = summing(event, ~event), summing(alerts & event, alerts & ~event)

    def statistic(weights: np.ndarray) -> np.ndarray:
        (events, others), (hits, false_alarms) = totals(weights), sums(weights)
        rows, misses, quiet = events + others, events - hits, others - false_alarms
        values = {
            "sensitivity": hits / events,
            "specificity": quiet / others,
            "ppv": hits / (hits + false_alarms),
            "npv": quiet / (quiet + misses),
            "alerts": (hits + false_alarms) / rows,
            "net_benefit": (hits - false_alarms * threshold / (1 - threshold)) / rows,
        }
        return np.stack([values[name] for name in DECISIONS], 1)

    return statistic


def net_benefit(truth: np.ndarray, risk: np.ndarray, thresholds: np.ndarray) -> Statistic:
    """(thresholds, resamples), for ascending thresholds."""
    count = len(thresholds)
    above = count - np.searchsorted(thresholds, risk, "right")
    counts = tally(above + (count + 1) * (truth == 0), 2 * count + 2)
    odds = (thresholds / (1 - thresholds))[:, None]

    def statistic(weights: np.ndarray) -> np.ndarray:
        hits, false_alarms = (accumulate(half)[::-1] for half in np.split(counts(weights), 2))
        return (hits[1:] - odds.astype(weights.dtype) * false_alarms[1:]) / (hits[0] + false_alarms[0])

    return statistic


def benefit(truth: np.ndarray, risk: np.ndarray, threshold: float, rate: float) -> Statistic:
    """(2, resamples): the net benefit beyond the better of acting on all and on none, where `rate` have the event.

    The first is at the threshold. The second is the mean from half to twice its odds, which is far less noisy.
    """
    odds = threshold / (1 - threshold) * 2.0 ** np.linspace(-1, 1, 9)
    thresholds = odds / (1 + odds)
    thresholds[4] = threshold  # Exactly, for a score that takes this very value.
    curve, column = net_benefit(truth, risk, np.append(0, thresholds)), thresholds[:, None]

    def statistic(weights: np.ndarray) -> np.ndarray:
        values = curve(weights)
        gains = values[1:] - np.where(column < rate, (values[0] - column) / (1 - column), 0)
        return np.stack([gains[4], gains.mean(0)])

    return statistic


def against_median(truth: np.ndarray, predictions: np.ndarray, sample_weights: np.ndarray) -> Statistic:
    """(fits, 1, resamples): how much smaller the absolute error of `predictions` (fits, rows) is than the median's."""
    gains = summing(np.abs(truth - weighted_median(truth, sample_weights)) - np.abs(truth - predictions))
    return lambda weights: (gains(weights)[0] / weights.sum(0))[:, None]


def _steps(truth: np.ndarray, risk: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """True and false alerts as the threshold falls through each distinct risk."""
    order = np.argsort(-risk)
    last = np.append(np.flatnonzero(np.diff(risk[order])), len(risk) - 1)
    return np.cumsum((weights * truth)[order])[last], np.cumsum((weights * (1 - truth))[order])[last]
