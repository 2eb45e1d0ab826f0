"""Regressions of the outcome on the prediction: the calibration intercept, slope and smooth curve.

None is refitted on a resample. Its coefficients there are the fitted ones plus its rows' influences: one Newton step.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from cts_core.stats import splines
from cts_core.stats.bootstrap import Statistic, summing

_FOURTH_KNOT = 100
"""The rows in the smaller class from which on the curve gets a fourth knot."""
_SAMPLED = 200
"""The quantiles of the risk at which a resample's calibration index is measured."""


def log_odds(risk: np.ndarray) -> np.ndarray:
    return logit(np.clip(risk, 1e-9, 1 - 1e-9))


def logistic(
    design: np.ndarray, truth: np.ndarray, weights: np.ndarray | float = 1.0, offset: np.ndarray | float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients for a `design` (terms, rows) whose first term is constant, and each row's influence on them.

    The weighted influences sum to the last, small step. The coefficients are NaN if none are finite.
    """
    coefficients, step, best = np.zeros(len(design)), np.zeros(len(design)), -np.inf
    rate = np.sum(weights * truth) / np.sum(weights * np.ones_like(truth))
    coefficients[0] = logit(rate) - np.mean(offset)
    for _ in range(100 if 0 < rate < 1 else 0):
        fitted = expit((coefficients + step) @ design + offset)
        likelihood = np.sum(weights * np.log(np.maximum(np.abs(1 - truth - fitted), 1e-300)))
        if likelihood < best - 1e-9:
            step /= 2
            continue
        coefficients, best = coefficients + step, likelihood
        try:
            inverse = np.linalg.inv((design * (weights * fitted * (1 - fitted))) @ design.T)
        except np.linalg.LinAlgError:
            break
        step = inverse @ (design @ (weights * (truth - fitted)))
        if np.abs(step).max() < 1e-4:
            return coefficients, (inverse @ design) * (truth - fitted)
    return np.full(len(design), np.nan), np.zeros(design.shape)


def calibration_slope(truth: np.ndarray, risk: np.ndarray) -> tuple[float, np.ndarray]:
    """The slope of a logistic regression of the outcome on the risk's log-odds, and each row's influence on it."""
    odds = log_odds(risk)
    events, others = odds[truth == 1], odds[truth == 0]
    if not len(events) or not len(others) or events.min() >= others.max() or events.max() <= others.min():
        return np.nan, np.zeros(len(risk))  # the classes do not overlap, so no slope is finite
    spread = odds.std()
    coefficients, influence = logistic(np.stack([np.ones(len(odds)), (odds - odds.mean()) / spread]), truth)
    return coefficients[1] / spread, influence[1] / spread


def calibration_intercept(
    truth: np.ndarray, risk: np.ndarray, weights: np.ndarray | float = 1.0
) -> tuple[float, np.ndarray]:
    """What must be added to every log-odds for the risks to be right on average, and each row's influence on it."""
    coefficients, influence = logistic(np.ones((1, len(risk))), truth, weights, log_odds(risk))
    return coefficients[0], influence[0]


@dataclass(frozen=True, eq=False)
class SmoothCurve:
    """The outcome as a restricted cubic spline of the prediction: for a risk, logistic and in its log-odds."""

    knots: np.ndarray
    coefficients: np.ndarray
    influence: np.ndarray
    """(terms, rows)."""

    @classmethod
    def of_risks(cls, truth: np.ndarray, risk: np.ndarray, weights: np.ndarray | float = 1.0) -> Self:
        odds, events = log_odds(risk), truth.sum()
        knots = _knots(odds, min(events, len(truth) - events))
        return cls(knots, *logistic(splines.basis(odds, knots), truth, weights))

    @classmethod
    def of_amounts(cls, truth: np.ndarray, prediction: np.ndarray) -> Self:
        design = splines.basis(prediction, knots := _knots(prediction, len(truth)))
        solver = np.linalg.pinv(design.T)
        coefficients = solver @ truth
        return cls(knots, coefficients, solver * (truth - coefficients @ design))

    def at(self, margins: np.ndarray) -> Statistic:
        """(margins, resamples): the curve at these log-odds or amounts, on the same scale."""
        terms, moves = splines.basis(margins, self.knots).T, summing(*self.influence)
        return lambda weights: terms @ (self.coefficients[:, None] + moves(weights))


def calibration_index(truth: np.ndarray, risk: np.ndarray, weights: np.ndarray | float = 1.0) -> Statistic:
    """(resamples,): the integrated calibration index, the mean distance between the risks and their smooth curve."""
    curve, odds = SmoothCurve.of_risks(truth, risk, weights), log_odds(risk)
    sampled = np.sort(odds)[((np.arange(_SAMPLED) + 0.5) / _SAMPLED * len(odds)).astype(int)]
    whole, part = (
        np.abs(expit(curve.coefficients @ splines.basis(each, curve.knots)) - expit(each)).mean()
        for each in (odds, sampled)
    )
    observed = curve.at(sampled)
    return lambda weights: np.abs(expit(observed(weights)) - expit(sampled)[:, None]).mean(0) + whole - part


def _knots(values: np.ndarray, size: float) -> np.ndarray:
    """A score with few distinct values gets fewer: two stand for a straight line, and one for a constant."""
    knots = np.unique(np.quantile(values, splines.QUANTILES[4 if size >= _FOURTH_KNOT else 3], method="nearest"))
    return knots if len(knots) > 2 else np.unique([values.min(), values.max()])
