"""How a model's margin becomes a prediction, and the losses by which it is learnt.

A margin is a prediction on the scale on which models add things up: the log-odds of a risk, or an amount in its own
unit. Regressions, trees and networks all produce margins, and take from the outcome's link whatever else they need.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, logit

from cts_core.rounding import with_commas
from cts_core.stats.calibration import SmoothCurve, log_odds

LINKS: dict[str, "Link"] = {}
"""The one instance of each link, by the name under which model files store it."""


class Link(ABC):
    """A link function with its losses, like scikit-learn's `BaseLoss`. Subclass it and give it a `name`.

    There is one instance of each, which `Link.of` gives, so links are compared with `is`. The losses take margins and
    observed values of the same shape, and give a number for each; the caller applies any weights.

    A new link needs `margin`, `inverse`, `deviance`, `variance`, `network_loss` and `tree_objective`.
    """

    name: ClassVar[str]
    is_risk: ClassVar[bool] = False
    """Whether predictions are probabilities of an event. Only then are there events to count, or alerts to raise."""
    noun: ClassVar[str] = "prediction"
    """What pages call one prediction."""
    display_factor: ClassVar[int] = 1
    """What a prediction is multiplied by to be shown: 100 for percent."""
    floor: ClassVar[float | None] = None
    """The least possible prediction, if there is one."""
    tree_objective: ClassVar[str]
    """XGBoost's name for `loss`."""
    tree_row_weight: ClassVar[float] = 1
    """Scales the least weight of a leaf, which XGBoost measures by the loss's curvature. It is 1 for log loss."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            LINKS[cls.name] = cls()

    @staticmethod
    def of(link: "Link | str | bool") -> "Link":
        """The link with this name. True stands for the logit and False for the identity, as in "is it a risk?"."""
        if isinstance(link, Link):
            return link
        if isinstance(link, str):
            return LINKS[link]
        return LOGIT if link else IDENTITY

    def __reduce__(self) -> tuple[Any, ...]:
        return Link.of, (self.name,)

    def __repr__(self) -> str:
        return f"Link.of({self.name!r})"

    @property
    def digested_as(self) -> str | bool:
        """Its value in a digest: True for the logit and False for the identity, on which stored models' ids depend."""
        return self.is_risk if self is Link.of(self.is_risk) else self.name

    # Between margins and predictions

    @abstractmethod
    def margin(self, prediction: np.ndarray) -> np.ndarray:
        """The link function. It stays finite at the ends of the predictions' range."""

    @abstractmethod
    def inverse(self, margin: np.ndarray) -> np.ndarray:
        """The prediction for a margin."""

    def constant_margin(self, mean: float) -> float:
        """The margin of a model that predicts this mean for everyone."""
        return float(self.margin(np.asarray(mean)))

    def margin_of_few(self, mean: np.ndarray) -> np.ndarray:
        """`margin` for the mean outcome of a few patients, as in a leaf, smoothed away from the ends of the range."""
        return self.margin(mean)

    # The loss that models are judged by

    def loss(self, margin: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The loss that chooses among fits and stops them. By default it is the `deviance`."""
        return self.deviance(margin, y)

    def smooth_loss(self, margin: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`loss` in a differentiable form, and its derivative with respect to the margin."""
        return self.deviance(margin, y), self.inverse(margin) - y

    @abstractmethod
    def network_loss(self, margin: Any, y: Any) -> Any:
        """`loss` on torch's tensors. Import torch inside it, since pages must not wait for that."""

    # The generalised linear model of which this is the canonical link, for fits by Newton's method

    @abstractmethod
    def deviance(self, margin: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Half the deviance, up to a constant. Its derivative with respect to the margin is `inverse(margin) - y`."""

    @abstractmethod
    def variance(self, mean: np.ndarray) -> np.ndarray:
        """The variance function, which is also the second derivative of `deviance`."""

    # Showing predictions

    def format(self, prediction: float) -> str:
        """Three significant digits, without an exponent: such as "4.25" or "12,700"."""
        return with_commas(prediction, 3)

    def calibration_curve(self, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> SmoothCurve:
        """The observed outcome as a smooth function of the predictions, both on the scale of `curve_link`."""
        return SmoothCurve.of_amounts(y, predictions, weights)

    @property
    def curve_link(self) -> "Link":
        """The link of `calibration_curve`: by default it is a least-squares fit to the predictions as they are."""
        return IDENTITY


class Logit(Link):
    """Risks, learnt by log loss."""

    name = "logit"
    is_risk = True
    noun = "risk"
    display_factor = 100
    floor = 0
    tree_objective = "binary:logistic"

    def margin(self, prediction: np.ndarray) -> np.ndarray:
        return log_odds(prediction)

    def inverse(self, margin: np.ndarray) -> np.ndarray:
        return expit(margin)

    def constant_margin(self, mean: float) -> float:
        return float(logit(np.clip(mean, 1e-4, 1 - 1e-4)))

    def margin_of_few(self, mean: np.ndarray) -> np.ndarray:
        return logit(0.01 + 0.98 * mean)

    def loss(self, margin: np.ndarray, y: np.ndarray) -> np.ndarray:
        # The deviance, without its cancellation at large margins.
        return (np.maximum(margin, 0) - y * margin) + np.logaddexp(0, -np.abs(margin))

    def network_loss(self, margin: Any, y: Any) -> Any:
        from torch.nn.functional import binary_cross_entropy_with_logits

        return binary_cross_entropy_with_logits(margin, y, reduction="none")

    def deviance(self, margin: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, margin) - y * margin

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean * (1 - mean)

    def format(self, prediction: float) -> str:
        return f"{prediction:.1%}"

    def calibration_curve(self, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> SmoothCurve:
        return SmoothCurve.of_risks(y, predictions, weights)

    @property
    def curve_link(self) -> Link:
        return self


class Identity(Link):
    """Amounts in their own unit, learnt by absolute error, so that a model aims at the median."""

    name = "identity"
    tree_objective = "reg:absoluteerror"
    tree_row_weight = 10  # A row weighs 1 here, and p(1 - p) under log loss.

    _SMOOTHING = 0.05
    """Rounds the corner of the absolute error, in units of the outcome's mean deviation."""

    def margin(self, prediction: np.ndarray) -> np.ndarray:
        return prediction

    def inverse(self, margin: np.ndarray) -> np.ndarray:
        return margin

    def loss(self, margin: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.abs(margin - y)

    def smooth_loss(self, margin: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        losses = np.hypot(margin - y, self._SMOOTHING)
        return losses, (margin - y) / losses

    def network_loss(self, margin: Any, y: Any) -> Any:
        return (margin - y).abs()

    def deviance(self, margin: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (margin - y) ** 2 / 2

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return np.ones(mean.shape)


LOGIT = LINKS["logit"]
IDENTITY = LINKS["identity"]
