"""Paired comparisons that allow for how many are made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri, stdtr

from cts_core.stats.estimates import ALPHA, Estimate

POWER = 0.8


def shared_tail(differences: Sequence[Estimate], sides: int, alpha: float = ALPHA) -> float:
    """The tail to give each difference so that, together, they err as often as one interval of level 1 - alpha.

    This is the max-t correction: like Bonferroni's, but milder where methods move together.
    With one side it covers upper limits, or lower limits, and so spends half of alpha.
    """
    varying = [difference for difference in differences if difference.error > 0]
    if len(varying) < 2:
        return alpha / 2
    loadings = np.zeros((len(varying), len(varying[0].tests) + max(len(each.draws) for each in varying)))
    for row, each in zip(loadings, varying, strict=True):
        parts = (
            _scaled(each.tests - each.tests.mean(), each.test_variance),
            _scaled(each.draws[:, 0], each.draw_variance),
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
    alone = 2 * stdtr(difference.freedom, -abs(difference.value) / difference.error)
    return sidak(alone, np.log1p(-ALPHA) / np.log1p(-2 * tail))


def sidak(p: float, tests: float) -> float:
    """The Dunn-Sidak correction."""
    return 1.0 if p >= 1 else float(-np.expm1(tests * np.log1p(-p)))


@dataclass(frozen=True)
class Contest:
    """The best of some methods against the best of others. A positive gain favours the challenger."""

    challenger: str
    holder: str
    gain: Estimate
    low: float
    high: float

    @property
    def winner(self) -> str | None:
        return self.challenger if self.low > 0 else self.holder if self.high < 0 else None

    def growth_needed(self, negligible: float) -> float:
        """How many times larger the test set must be to settle it, four times in five, if the gain is as seen.

        It is settled once the interval lies above zero or below `negligible`. Infinite where the
        differences between draws alone keep it open: more repeats are needed then.
        """
        gain = float(self.gain.value)
        ways = [(gain, gain - self.low), (negligible - gain, self.high - gain)]
        error = float(self.gain.error)
        allowed = max(gap / (reach / error + ndtri(POWER)) for gap, reach in ways)
        room = allowed**2 - float(self.gain.draw_variance)
        return float(self.gain.test_variance) / room if room > 0 else np.inf


def contest(challengers: Mapping[str, Estimate], holders: Mapping[str, Estimate], alpha: float = ALPHA) -> Contest:
    """An interval for (truly best challenger - truly best holder), where higher is better.

    The lower limit asks some challenger to beat every holder. Only "some" gives extra chances, so only the
    number of challengers is corrected for; the upper limit is the mirror image.
    """
    gains = [[challenger - holder for holder in holders.values()] for challenger in challengers.values()]
    down = [shared_tail(column, 1, alpha) for column in zip(*gains, strict=True)]
    up = [shared_tail(row, 1, alpha) for row in gains]
    lows = np.array([[gain.value - gain.margin(tail) for gain, tail in zip(row, down, strict=True)] for row in gains])
    highs = np.array([[gain.value + gain.margin(tail) for gain in row] for row, tail in zip(gains, up, strict=True)])
    challenger, holder = best(challengers), best(holders)
    gain = challengers[challenger] - holders[holder]
    return Contest(challenger, holder, gain, float(lows.min(1).max()), float(highs.max(0).min()))


def best(estimates: Mapping[str, Estimate]) -> str:
    return max(estimates, key=lambda name: float(estimates[name].value))


def _scaled(deviations: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return deviations * np.sqrt(variance / max(np.square(deviations, dtype=float).sum(), 1e-300))


@cache
def _noise(count: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((count, 20_000), np.float32)
