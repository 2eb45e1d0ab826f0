"""What the bootstrap cannot see under cross-validation, where each test patient also trains the other folds.

Patient A then moves B's prediction just as B moves A's, so their errors are correlated. For a linear learner this
adds, once more, the part of the variance that is due to training noise: at most a doubling, reached on pure noise.
One prediction a patient cannot measure that part, so it is modelled, and checked by simulation.
"""

from collections.abc import Iterable

import numpy as np

PARAMETERS = 30
"""The effective number of parameters that a learner is taken to have."""
_LOSSES = {"brier", "log_loss", "mae", "mse", "rmse", "r2"}
_LEVELS = {"observed_expected", "calibration_intercept", "bias"}


def overlap_share(
    truth: np.ndarray, predictions: np.ndarray, patients: int, fraction: float, metrics: Iterable[str]
) -> np.ndarray:
    """For each metric, the variance to add, as a share of the bootstrap's. `predictions` is (repeats, rows)."""
    spread = predictions.var(1).mean()
    covariance = max((predictions @ (truth - truth.mean())).mean() / len(truth), 0)
    explained = min(covariance**2 / max(spread * truth.var(), 1e-300), 0.999)
    # A score that is a share s training noise shows evidence of PARAMETERS * (1 - s)² / s. Solve that for s.
    half = 1 + patients * fraction * explained / (1 - explained) / PARAMETERS / 2
    noise = half - np.sqrt(half**2 - 1)
    # Averaging repeats removes the noise of the draw, and leaves that of the cohort.
    shared = fraction * noise / (1 - noise + fraction * noise)
    in_loss = min(2 * fraction * noise * spread / max(np.square(predictions - truth).mean(), 1e-300), 1)
    return np.array([0 if name in _LEVELS else in_loss if name in _LOSSES else shared for name in metrics])
