"""Regressions of the outcome on the prediction: the calibration intercept, slope and smooth curve.

None is refitted on a resample. Its coefficients there are the fitted ones plus its rows' influences: one Newton step.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from cts_core.stats import splines
from cts_core.stats.bootstrap import Statistic, quantile_rows

_FOURTH_KNOT = 100
"""The rows in the smaller class from which on the curve gets a fourth knot."""
_ROUNDED = 0.05
_BLOCK = 100_000
_SAMPLED = 200
"""The quantiles of the risk at which a resample's calibration index is measured."""


def log_odds(risk: np.ndarray) -> np.ndarray:
    return logit(np.clip(risk, 1e-9, 1 - 1e-9))


def ends_of(risk: np.ndarray) -> tuple[float, float]:
    """What risks of exactly 0 and 1 are taken to be on the log-odds scale, where they would outweigh all others.

    They are rounded values, so each stands half way to the nearest other risk, and at most `_ROUNDED` from its end."""
    between = risk[(risk > 0) & (risk < 1)]
    low = between.min(initial=2 * _ROUNDED) / 2 if (risk == 0).any() else 0
    high = (1 + between.max(initial=1 - 2 * _ROUNDED)) / 2 if (risk == 1).any() else 1
    return max(float(low), 1e-9), min(float(high), 1 - 1e-9)


def within_ends(risk: np.ndarray) -> np.ndarray:
    return np.clip(risk, *ends_of(risk))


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
            influence = inverse @ design
            influence *= truth - fitted
            return coefficients, influence
    return np.full(len(design), np.nan), np.zeros(design.shape)


def calibration_slope(
    truth: np.ndarray, risk: np.ndarray, weights: np.ndarray | float = 1.0
) -> tuple[float, np.ndarray]:
    """The slope of a logistic regression of the outcome on the risk's log-odds, and each row's influence on it."""
    odds, counts = logit(within_ends(risk)), np.greater(weights, 0)
    events, others = odds[counts & (truth == 1)], odds[counts & (truth == 0)]
    if not len(events) or not len(others) or events.min() >= others.max() or events.max() <= others.min():
        return np.nan, np.zeros(len(risk))  # the classes do not overlap, so no slope is finite
    spread = odds.std()
    coefficients, influence = logistic(np.stack([np.ones(len(odds)), (odds - odds.mean()) / spread]), truth, weights)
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
    span: tuple[float, float]
    """The margins that it was fitted on. Beyond them it is level."""
    coefficients: np.ndarray
    influence: np.ndarray
    """(terms, rows)."""

    @classmethod
    def of_risks(cls, truth: np.ndarray, risk: np.ndarray, weights: np.ndarray | float = 1.0) -> Self:
        odds, events = logit(within_ends(risk)), truth.sum()
        knots = _knots(odds, min(events, len(truth) - events))
        return cls(knots, (odds.min(), odds.max()), *logistic(splines.basis(odds, knots), truth, weights))

    @classmethod
    def of_amounts(cls, truth: np.ndarray, prediction: np.ndarray, weights: np.ndarray | float = 1.0) -> Self:
        knots = _knots(prediction, len(truth))
        design, root = splines.basis(prediction, knots), np.sqrt(weights)
        solver = np.linalg.pinv((design * root).T) / root
        coefficients = solver @ (weights * truth)
        return cls(knots, (prediction.min(), prediction.max()), coefficients, solver * (truth - coefficients @ design))

    def terms(self, margins: np.ndarray) -> np.ndarray:
        """(margins, terms)."""
        return splines.basis(margins.clip(*self.span), self.knots).T

    def at(self, margins: np.ndarray) -> Statistic:
        """(margins, resamples): the curve at these log-odds or amounts, on the same scale."""
        terms = self.terms(margins)
        return lambda weights: (
            terms @ (self.coefficients[:, None] + self.influence.astype(weights.dtype, copy=False) @ weights)
        )


def calibration_index(
    truth: np.ndarray, risk: np.ndarray, weights: np.ndarray | float = 1.0, population: np.ndarray | None = None
) -> Statistic:
    """(resamples,): the integrated calibration index, the mean distance between the risks and their smooth curve.

    The curve is fitted under `weights`, and the mean is taken under those of the `population`."""
    curve = SmoothCurve.of_risks(truth, risk, weights)
    population = np.ones(len(risk)) if population is None else population
    blocks = np.array_split(risk, 1 + len(risk) // _BLOCK)
    distance = np.concatenate(
        [np.abs(expit(curve.terms(log_odds(each)) @ curve.coefficients) - each) for each in blocks]
    )
    sampled = quantile_rows(risk, population, (np.arange(_SAMPLED) + 0.5) / _SAMPLED)
    missed = distance @ population / population.sum() - distance[sampled].mean()
    observed = curve.at(log_odds(risk[sampled]))
    return lambda weights: np.abs(expit(observed(weights)) - risk[sampled, None]).mean(0) + missed


def _knots(values: np.ndarray, size: float) -> np.ndarray:
    """A score with few distinct values gets fewer: two stand for a straight line, and one for a constant."""
    knots = np.unique(np.quantile(values, splines.QUANTILES[4 if size >= _FOURTH_KNOT else 3], method="nearest"))
    return knots if len(knots) > 2 else np.unique([values.min(), values.max()])
