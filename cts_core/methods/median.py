"""Median regression: the linear model that minimises absolute error, on which amounts are judged."""

import numpy as np

from cts_core.methods.lasso import Solution
from cts_core.methods.ridge import ridge_path

SMOOTHING = 0.1
"""Rounds the corner of the absolute error, in units of the outcome's mean deviation, so that gradients can be used."""
_PENALTIES = 10.0 ** np.arange(4.5, -1.1, -0.5)


def median_path(x: np.ndarray, y: np.ndarray, folds: np.ndarray, penalties: np.ndarray = _PENALTIES) -> Solution:
    """Minimise the summed absolute error + penalty / 2 * |w|^2, with the penalty chosen by cross-validation.

    `y` is scaled to a mean absolute deviation of 1. The strongest penalty leaves little but its median.
    """
    return ridge_path(x, folds, _AbsoluteError(y, folds), float(np.median(y)), 1.0, penalties)[0]


class _AbsoluteError:
    def __init__(self, y: np.ndarray, folds: np.ndarray) -> None:
        self.y, self.own = y[:, None].astype(np.float32), (np.arange(len(folds)), folds)

    def loss(self, margins: np.ndarray, used: np.ndarray) -> tuple[float, np.ndarray]:
        errors = margins - self.y
        losses = np.sqrt(errors**2 + SMOOTHING**2)
        return (losses * used).sum(dtype=float), errors / losses * used

    def held_out_loss(self, margins: np.ndarray) -> float:
        return np.abs(margins - self.y)[self.own].sum(dtype=float)
