"""Extending a learning curve with a power law: score(n) = ceiling - gap * n ** -exponent."""

from collections.abc import Sequence

import numpy as np

from cts_core.stats.estimates import Estimate

EXPONENTS = np.linspace(0.1, 1.5, 29)
_LEAST_MISFIT = 0.05
"""No curve is an exact power law: each point may be off by this share of the whole rise, however well measured."""


def extend(sizes: np.ndarray, scores: Sequence[Estimate], wanted: np.ndarray) -> np.ndarray:
    """(wanted, resamples): scores that a method may well reach with the `wanted` numbers of patients.

    `scores`, of which higher is better, were measured at two or more ascending `sizes`. Each resample of them draws an
    exponent by its likelihood, and goes on from its last score. More patients are taken never to do harm.
    """
    random = np.random.default_rng(0)
    curves = np.array([score.plausible(seed=at) for at, score in enumerate(scores)], float)
    # The test patients move all points alike, so only what is left of a point's error bends the curve.
    rise = np.ptp([score.value for score in scores])
    precision = 1 / ((curves - curves[-1]).var(1) + (_LEAST_MISFIT * rise) ** 2 + 1e-30)
    precision[-1] = precision[-2]
    shares = precision / precision.sum()
    shapes = -((sizes / sizes[-1]) ** -EXPONENTS[:, None])
    shapes, centred = shapes - (shapes @ shares)[:, None], curves - shares @ curves
    gaps = ((shapes * precision) @ centred / (shapes**2 @ precision)[:, None]).clip(0)
    misfit = np.einsum("s,esr->er", precision, (centred - shapes[:, :, None] * gaps[:, None]) ** 2)
    drawn = np.argmax(random.gumbel(size=misfit.shape) - misfit / 2, 0)
    gap = gaps[drawn, np.arange(len(drawn))]
    return curves[-1] + gap * (1 - (wanted[:, None] / sizes[-1]) ** -EXPONENTS[drawn])
