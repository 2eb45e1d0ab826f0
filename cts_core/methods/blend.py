"""A weighted sum of other models' margins, and how to find the weights."""

from collections.abc import Sequence
from dataclasses import field
from typing import Self

import numpy as np
from scipy.special import expit, softmax

from cts_core.features.base import Inputs
from cts_core.methods.base import Fitted
from cts_core.methods.tabular import Units


class Blend(Fitted):
    members: tuple[Fitted, ...]
    shares: np.ndarray
    intercept: float = 0.0
    found: dict[str, float] = field(default_factory=dict)
    units: Units | None = None
    """Keeps predictions within the range that was seen in training."""

    @classmethod
    def mean(cls, members: Sequence[Fitted]) -> Self:
        return cls(members[0].binary, tuple(members), np.full(len(members), 1 / len(members)))

    def margin(self, inputs: Inputs) -> np.ndarray:
        margin = np.full(len(inputs), self.intercept)
        for share, member in zip(self.shares, self.members, strict=True):
            if share:
                margin += share * member.margin(inputs)
        return margin.clip(self.units.least, self.units.most) if self.units else margin

    def facts(self) -> dict[str, float]:
        return self.found


def stack(
    margins: np.ndarray,
    y: np.ndarray,
    binary: bool,
    prior: np.ndarray,
    pull: float | np.ndarray,
    belief: Sequence[float] = (1,),
) -> tuple[np.ndarray, float]:
    """Non-negative weights and an intercept for held-out `margins` of (stays, members).

    Minimises the summed loss + pull / 2 * |weights - prior|^2, so a handful of events cannot swing the weights.
    The solutions for several priors, given as rows, are averaged by the `belief` in each and by its fit.
    The loss is log loss, or a smoothed absolute error in units of the outcome's mean deviation.
    """
    from scipy.optimize import minimize

    centre = margins.mean(axis=0)
    origin, unit = (0.0, 1.0) if binary else (float(np.median(y)), float(np.abs(y - np.median(y)).mean()) or 1.0)
    x, y = (margins - centre) / unit, (y - origin) / unit

    def objective(point: np.ndarray, prior: np.ndarray) -> tuple[float, np.ndarray]:
        margin, away = x @ point[:-1] + point[-1], point[:-1] - prior
        if binary:
            losses, slopes = np.logaddexp(0, margin) - y * margin, expit(margin) - y
        else:
            losses = np.hypot(margin - y, 0.05)
            slopes = (margin - y) / losses
        return losses.sum() + (pull * away**2).sum() / 2, np.append(x.T @ slopes + pull * away, slopes.sum())

    bounds = [(0, None)] * x.shape[1] + [(-30, 30)]
    found = [
        minimize(objective, np.append(each, 0), (each,), "L-BFGS-B", True, bounds=bounds)
        for each in np.atleast_2d(prior)
    ]
    point = softmax(np.log(np.maximum(belief, 1e-300)) - [each.fun for each in found]) @ np.array(
        [each.x for each in found]
    )
    return point[:-1], float(origin + unit * point[-1] - centre @ point[:-1])
