"""A mean over repeats with its two uncertainties: which patients were tested, and which were drawn for training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit, logit, stdtrit

from cts_core.stats.metrics import Scale

ALPHA = 0.05
FEW_EVENTS = 10
"""With fewer events than this, or fewer patients without one, a subgroup or a verdict is not estimable."""
MAX_OVERLAP = 0.5
"""The most that is added to a difference, as a share of its resampled variance: more overcovers in simulations."""
_INFLATION = 4
"""Noise raises a distance that is near 0, and resampling raises it again by less. Its lower limit allows for this
multiple of the second rise, with which the interval holds a perfect model's 0 in 95% of simulations or more."""
REPEAT_RESAMPLES = 50
"""The resamples that are kept repeat by repeat: enough to tell test noise from real differences between draws."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """Holds deviations rather than variances, so that differences and averages keep their pairing.

    The leading axes, written `...`, are those of `value`: metrics, thresholds or none.
    """

    value: np.ndarray
    bootstrap_deviations: np.ndarray
    """(..., resamples): how the mean over repeats moves when the test patients are resampled."""
    repeat_deviations: np.ndarray
    """(..., repeats, 1 + REPEAT_RESAMPLES): each repeat's distance from the mean, on the test set and on some
    resamples of it. Scaled so that the squares sum to the variance of the mean; zero for a repeat that is absent."""
    effective_size: float
    """The test patients in the outcome's smallest class: for an event, usually those who had it."""
    overlap_variance: np.ndarray
    """(...): variance that resampling misses under cross-validation; see `stats.folds`."""

    @classmethod
    def of(
        cls,
        scores: np.ndarray,
        effective_size: float,
        repeats: np.ndarray | None = None,
        overlap_share: np.ndarray | float = 0,
    ) -> Self:
        """From `scores` (repeats, ..., 1 + resamples), as `Bootstrap.apply` gives them. NaN is no score."""
        repeats = np.arange(len(scores)) if repeats is None else repeats
        scores = np.moveaxis(scores, 0, -2)
        scored = np.isfinite(scores[..., :1])
        count = scored.sum(-2)
        moves = scores[..., 1:] - scores[..., :1]
        valid = np.isfinite(moves)
        moves = np.where(valid, moves, 0)
        value = np.where(scored, scores[..., :1], 0).sum(-2) / np.where(count, count, np.nan)
        deviations = moves.sum(-2) / np.maximum(valid.sum(-2), 1)
        deviations /= np.sqrt(np.maximum(valid.any(-2).mean(-1, keepdims=True), 0.01))  # resamples without a score
        apart = np.concatenate(
            [
                scores[..., :1] - value[..., None],
                moves[..., :REPEAT_RESAMPLES] - deviations[..., None, :REPEAT_RESAMPLES],
            ],
            -1,
        )
        known = np.concatenate([scored, valid[..., :REPEAT_RESAMPLES]], -1)
        by_repeat = np.zeros((*value.shape[:-1], repeats.max() + 1, apart.shape[-1]), np.float32)
        by_repeat[..., repeats, :] = np.where(known, apart, 0) / np.sqrt(np.maximum(count * (count - 1), 1))[..., None]
        return cls(
            value[..., 0], deviations.astype(np.float32), by_repeat, effective_size, overlap_share * deviations.var(-1)
        )

    @classmethod
    def combine(cls, parts: Sequence[Self], weights: Sequence[float] | np.ndarray, effective_size: float) -> Self:
        """A weighted sum of estimates that share their resamples."""
        by_repeat = np.zeros(max(part.repeat_deviations.shape for part in parts), np.float32)
        for part, weight in zip(parts, weights, strict=True):
            by_repeat[..., : part.repeat_deviations.shape[-2], :] += weight * part.repeat_deviations
        value = np.tensordot(weights, [part.value for part in parts], 1)
        deviations = np.tensordot(weights, [part.bootstrap_deviations for part in parts], 1)
        return cls(
            value,
            deviations,
            by_repeat,
            effective_size,
            np.tensordot(np.square(weights), [part.overlap_variance for part in parts], 1),
        )

    @classmethod
    def mean(cls, parts: Sequence[Self], weights: Sequence[float] | None = None) -> Self:
        shares = np.full(len(parts), 1.0) if weights is None else np.array(weights, float)
        return cls.combine(parts, shares / shares.sum(), sum(part.effective_size for part in parts))

    def __sub__(self, other: Self) -> Self:
        difference = self.combine([self, other], [1, -1], min(self.effective_size, other.effective_size))
        # Training noise cancels in a difference too, but more slowly than the rest of the error does.
        seen = difference.bootstrap_deviations.var(-1)
        left = [
            part.overlap_variance * np.sqrt(seen / np.maximum(part.bootstrap_deviations.var(-1), 1e-30))
            for part in (self, other)
        ]
        return replace(difference, overlap_variance=np.minimum(np.maximum(*left), MAX_OVERLAP * seen))

    def __mul__(self, factor: float) -> Self:
        return self.combine([self], [factor], self.effective_size)

    def __getitem__(self, position: int) -> Self:
        return type(self)(
            self.value[position],
            self.bootstrap_deviations[position],
            self.repeat_deviations[position],
            self.effective_size,
            self.overlap_variance[position],
        )

    @cached_property
    def test_variance(self) -> np.ndarray:
        return (
            (self.bootstrap_deviations.var(-1, dtype=float) + self.overlap_variance)
            * self.effective_size
            / max(self.effective_size - 1, 1)
        )

    @cached_property
    def draw_variance(self) -> np.ndarray:
        """What more repeats would remove. Repeats also differ by test noise, which `test_variance` already holds."""
        squares = np.square(self.repeat_deviations, dtype=float).sum(-2)
        return np.maximum(squares[..., 0] - squares[..., 1:].mean(-1), 0)

    @property
    def error(self) -> np.ndarray:
        return np.sqrt(self.test_variance + self.draw_variance)

    @property
    def degrees_of_freedom(self) -> np.ndarray:
        """Satterthwaite's degrees of freedom: few events or few repeats make the error itself uncertain."""
        from_tests = self.test_variance**2 / max(self.effective_size - 1, 1)
        from_draws = self.draw_variance**2 / np.maximum(self.repeat_deviations.any(-1).sum(-1) - 1, 1)
        return np.maximum(self.error**4 / np.maximum(from_tests + from_draws, 1e-300), 1)

    def margin(self, tail: float = ALPHA / 2) -> np.ndarray:
        """The distance from the estimate that the truth exceeds, on one side, with this probability."""
        return -stdtrit(self.degrees_of_freedom, tail) * self.error

    def interval(
        self, scale: Scale = "any", tail: float = ALPHA / 2, trials: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Symmetric in the log-odds of a share and in the log of a positive value, where errors are nearer normal.

        A distance is often within its error of 0, where the log-odds would put its upper limit anywhere."""
        value, reach = self.value, np.multiply.outer([-1, 1], self.margin(tail))
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            if scale == "share":
                ends = expit(logit(value) + reach / (value * (1 - value)))
                # No resample of an all-or-none result differs from it, so take the exact binomial limit.
                ones = np.ones_like(value)
                limit = ones * tail ** (1 / np.maximum(self.effective_size if trials is None else trials, 1))
                ends = np.where(
                    value >= 1 - 1e-12, [limit, ones], np.where(value <= 1e-12, [0 * ones, 1 - limit], ends)
                )
            elif scale == "distance":
                inflation = _INFLATION * np.maximum(self.bootstrap_deviations.mean(-1), 0)
                ends = np.clip([value + reach[0] - inflation, value + reach[1]], 0, 1)
            elif scale == "positive":
                ends = np.where(value > 0, value * np.exp(reach / value), value)
            else:
                ends = value + reach
        if self.effective_size < 2:
            ends = np.full_like(ends, np.nan)
        return np.minimum(ends[0], value), np.maximum(ends[1], value)

    def plausible(self, seed: int) -> np.ndarray:
        """(..., resamples): values that the truth may well take, for intervals of quantities derived from it."""
        noise = np.random.default_rng(seed).standard_normal(self.bootstrap_deviations.shape)
        return (
            self.value[..., None]
            + self.bootstrap_deviations
            + np.sqrt(self.draw_variance + self.overlap_variance)[..., None] * noise
        )
