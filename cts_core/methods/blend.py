"""A weighted sum of other models' margins, and how to find the weights."""

from collections.abc import Sequence
from dataclasses import field
from typing import Self

import numpy as np
from scipy.special import softmax

from cts_core.features.base import Inputs
from cts_core.methods.base import Fitted
from cts_core.methods.tabular import OutcomeScaler
from cts_core.outcomes import Outcome
from cts_core.outcomes.links import IDENTITY


class Blend(Fitted):
    tag = "Blend"

    members: tuple[Fitted, ...]
    shares: np.ndarray
    intercept: float = 0.0
    found: dict[str, float] = field(default_factory=dict)
    units: OutcomeScaler | None = None
    """Keeps predictions within the range that was seen in training."""

    @classmethod
    def mean(cls, members: Sequence[Fitted]) -> Self:
        return cls(members[0].link, tuple(members), np.full(len(members), 1 / len(members)))

    def margin(self, inputs: Inputs) -> np.ndarray:
        margin = np.full(len(inputs), self.intercept)
        for share, member in zip(self.shares, self.members, strict=True):
            if share:
                margin += share * member.shared_margin(inputs)
        return margin.clip(self.units.least, self.units.most) if self.units else margin

    def facts(self) -> dict[str, float]:
        return self.found


def onto_link_scale(held_out: np.ndarray, outcome: Outcome) -> tuple[float, float]:
    """The slope and intercept that turn the held-out results of least squares on an outcome into its margins."""
    if outcome.link is IDENTITY:
        return 1.0, 0.0
    # Without evidence, the slope is that of the link at the mean, which is 1 / variance for a canonical link.
    usual = np.array([1 / outcome.values.var()])
    (slope,), intercept = stack(held_out[:, None], outcome, usual, usual**-2)
    return slope, intercept


def stack(
    margins: np.ndarray,
    outcome: Outcome,
    prior_weights: np.ndarray,
    shrinkage: float | np.ndarray,
    prior_probabilities: Sequence[float] = (1,),
    design_effect: float = 1,
) -> tuple[np.ndarray, float]:
    """Non-negative weights and an intercept for held-out `margins` of (stays, members).

    Minimises the outcome's summed loss + shrinkage / 2 * |weights - prior_weights|^2, so that a handful of events
    cannot swing the weights. `prior_weights` may have several rows: their solutions are then averaged by their
    posterior probability, which follows from `prior_probabilities` and from how well each fits. The loss is divided
    by the `design_effect`, where so many rows hold only one row's evidence.
    """
    from scipy.optimize import minimize

    centre, scaling, scaled = margins.mean(axis=0), outcome.scaling(), outcome.scaled()
    x = (margins - centre) / scaling.spread

    def objective(point: np.ndarray, prior: np.ndarray) -> tuple[float, np.ndarray]:
        (losses, slopes), away = scaled.smooth_loss(x @ point[:-1] + point[-1]), point[:-1] - prior
        slopes = slopes / design_effect
        gradient = np.append(x.T @ slopes + shrinkage * away, slopes.sum())
        return losses.sum() / design_effect + (shrinkage * away**2).sum() / 2, gradient

    bounds = [(0, None)] * x.shape[1] + [(-30, 30)]
    solutions = [
        minimize(objective, np.append(prior, 0), (prior,), "L-BFGS-B", True, bounds=bounds)
        for prior in np.atleast_2d(prior_weights)
    ]
    posterior = softmax(np.log(np.maximum(prior_probabilities, 1e-300)) - [each.fun for each in solutions])
    point = posterior @ np.array([each.x for each in solutions])
    return point[:-1], float(scaling.centre + scaling.spread * point[-1] - centre @ point[:-1])
