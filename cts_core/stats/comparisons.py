"""Paired comparisons that allow for how many are made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.special import ndtr, ndtri, stdtr

from cts_core.stats.estimates import ALPHA, Estimate

POWER = 0.8
CAUTION = 0.8
"""The share of alpha spent against a single rival, which leaves room for the errors of approximation.
Having to beat each of several rivals is cautious enough in itself."""


def shared_tail(differences: Sequence[Estimate], sides: int, alpha: float = ALPHA) -> float:
    """The tail to give each difference so that, together, they err as often as one interval of level 1 - alpha.

    This is the max-t correction: like Bonferroni's, but milder where methods move together.
    With one side it covers upper limits, or lower limits, and so spends half of alpha.
    """
    varying = [difference for difference in differences if difference.error > 0]
    if len(varying) < 2:
        return alpha / 2
    loadings = np.zeros(
        (len(varying), len(varying[0].bootstrap_deviations) + max(len(each.repeat_deviations) for each in varying))
    )
    for row, each in zip(loadings, varying, strict=True):
        parts = (
            _scaled(each.bootstrap_deviations - each.bootstrap_deviations.mean(), each.test_variance),
            _scaled(each.repeat_deviations[:, 0], each.draw_variance),
        )
        row[: sum(map(len, parts))] = np.concatenate(parts) / each.error
    strengths, directions = np.linalg.eigh(loadings @ loadings.T)
    errors = (directions * np.sqrt(np.maximum(strengths, 0))).astype(np.float32) @ _noise(len(varying))
    # The errors are symmetric, so the largest and the smallest are two samples of one side.
    extremes = np.abs(errors).max(0) if sides == 2 else np.concatenate([errors.max(0), -errors.min(0)])
    critical = np.quantile(extremes, 1 - alpha * sides / 2)
    return float(np.clip(ndtr(-critical), alpha / 2 / len(varying), alpha / 2))


def corrected_p(difference: Estimate, tail: float) -> float:
    """Below alpha exactly when the interval with this tail excludes zero."""
    if not difference.error > 0:
        return float(difference.value == 0) if np.isfinite(difference.value) else np.nan
    alone = 2 * stdtr(difference.degrees_of_freedom, -abs(difference.value) / difference.error)
    return sidak(alone, np.log1p(-ALPHA) / np.log1p(-2 * tail))


def sidak(p: float, tests: float) -> float:
    """The Dunn-Sidak correction."""
    return 1.0 if p >= 1 else float(-np.expm1(tests * np.log1p(-p)))


@dataclass(frozen=True, eq=False)
class BestDifference:
    """An interval for the truly best of `methods` less the truly best of `references`, where higher scores are better.

    The lower limit asks some method to beat every reference. Only "some" gives extra chances, so only the
    number of methods is corrected for; the upper limit is the mirror image.
    """

    methods: Mapping[str, Estimate]
    references: Mapping[str, Estimate]
    alpha: float = ALPHA

    @property
    def method(self) -> str:
        return best(self.methods)

    @property
    def reference(self) -> str:
        return best(self.references)

    @property
    def gain(self) -> float:
        return float(self.methods[self.method].value - self.references[self.reference].value)

    @cached_property
    def low(self) -> float:
        return max(min(float(lead.value - lead.margin(tail)) for lead, tail in row) for row in self._method_leads)

    @cached_property
    def high(self) -> float:
        return -max(min(float(lead.value - lead.margin(tail)) for lead, tail in row) for row in self._reference_leads)

    @property
    def winner(self) -> str | None:
        return self.method if self.low > 0 else self.reference if self.high < 0 else None

    def growth_needed(self, negligible: float) -> float:
        """How many times larger the test set must be to settle it, four times in five, if the scores are as seen.

        It is settled once the interval lies above zero or below `negligible`. Infinite where the
        differences between draws alone keep it open: more repeats are needed then.
        """
        ways = [(row, 0.0) for row in self._method_leads] + [(row, negligible) for row in self._reference_leads]
        return min(max(_growth(lead, tail, slack) for lead, tail in row) for row, slack in ways)

    @cached_property
    def _method_leads(self) -> list[list[tuple[Estimate, float]]]:
        return _leads(self.methods, self.references, self.alpha)

    @cached_property
    def _reference_leads(self) -> list[list[tuple[Estimate, float]]]:
        return _leads(self.references, self.methods, self.alpha)


def _leads(
    group: Mapping[str, Estimate], others: Mapping[str, Estimate], alpha: float
) -> list[list[tuple[Estimate, float]]]:
    """For each contender of a group, its lead over each of the others, with the tail for that lead's lower limit.

    A method that is clearly behind the best of its own group is no contender, and so costs no power.
    """
    first = group[best(group)]
    contenders = [each for each in group.values() if (gap := first - each).value <= gap.margin()]
    leads = [[each - other for other in others.values()] for each in contenders]
    spent = alpha * CAUTION if len(others) == 1 else alpha
    tails = [shared_tail(column, 1, spent) for column in zip(*leads, strict=True)]
    return [list(zip(row, tails, strict=True)) for row in leads]


def _growth(lead: Estimate, tail: float, slack: float) -> float:
    allowed = max(float(lead.value) + slack, 0) / (ndtri(POWER) - ndtri(tail))
    room = allowed**2 - float(lead.draw_variance)
    return float(lead.test_variance) / room if room > 0 else np.inf


def best(estimates: Mapping[str, Estimate]) -> str:
    return max(estimates, key=lambda name: float(estimates[name].value))


def _scaled(deviations: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return deviations * np.sqrt(variance / max(np.square(deviations, dtype=float).sum(), 1e-300))


@cache
def _noise(count: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((count, 20_000), np.float32)
