"""Random-effects pooling of the sites' scores: REML, the Hartung-Knapp interval, and the range for a new site."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import scipy
from scipy.special import chdtrc, expit, logit, ndtr, softmax

from cts_core.stats.estimates import ALPHA, Estimate
from cts_core.stats.metrics import Scale

MIN_SITES = 3
"""With fewer, the spread between sites cannot be estimated well enough to give a range."""
_LINKS: dict[Scale, tuple[Callable, Callable, Callable]] = {
    "share": (logit, expit, lambda value: value * (1 - value)),
    "distance": (logit, expit, lambda value: value * (1 - value)),
    "positive": (np.log, np.exp, lambda value: value),
    "any": (np.positive, np.positive, np.ones_like),
}
"""By scale: the link, its inverse, and the inverse's derivative at a value."""


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """The model in which each site's true value is drawn from one normal distribution."""

    values: np.ndarray
    variances: np.ndarray
    """Of the sites that have a value."""
    weights: np.ndarray
    """Each site's share of the mean; 0 for one without a value."""
    mean: float = np.nan
    error: float = np.nan
    tau2: float = np.nan
    """The variance of the sites' true values."""
    i2: float = np.nan
    """The share of a typical site's variance that is real rather than chance."""
    p_value: float = np.nan
    """Of Cochran's test that the sites are alike."""

    @classmethod
    def fit(cls, values: np.ndarray, variances: np.ndarray) -> Self:
        """From each site's value and its sampling variance."""
        known, weights = np.isfinite(values) & np.isfinite(variances), np.zeros(len(values))
        y, v, count = values[known], variances[known].clip(1e-24), int(known.sum())
        if count < 2:
            return cls(y, v, 1.0 * known, *y, *np.sqrt(v))
        tau2 = _reml(y, v)
        precision = 1 / (v + tau2)
        weights[known] = precision / precision.sum()
        mean = weights[known] @ y
        # Hartung and Knapp's factor is kept from narrowing the interval when the sites agree by chance.
        factor = max(precision @ (y - mean) ** 2 / (count - 1), 1)
        within = 1 / v
        cochran = within @ (y - within @ y / within.sum()) ** 2
        typical = (count - 1) / max(within.sum() - within @ within / within.sum(), 1e-300)
        error = np.sqrt(factor / precision.sum())
        return cls(y, v, weights, mean, error, tau2, tau2 / (tau2 + typical), chdtrc(count - 1, cochran))

    @property
    def sites(self) -> int:
        return len(self.values)

    @property
    def degrees_of_freedom(self) -> float:
        """With one, no model could be shown to beat chance. So two sites get the plain normal interval."""
        return self.sites - 1 if self.sites >= MIN_SITES else np.inf

    def new_site(self, scale: Scale = "any") -> np.ndarray:
        """The 95% prediction interval for a new site's true value, taken back from the scale's link.

        It averages over the spreads between sites that the data allow, under a flat prior. The usual interval puts in
        the estimated spread, which is often 0 by chance, and then holds as few as 84% of new sites in simulations.
        """
        if self.sites < MIN_SITES:
            return np.full(2, np.nan)
        taus = max(np.ptp(self.values), self.error) * np.geomspace(1e-5, 1e4, 800)
        deviance, means, variances = _given(taus, self.values, self.variances)
        shares, spreads = softmax(np.log(taus) - deviance / 2), np.sqrt(taus**2 + variances)

        def excess(end: float, wanted: float) -> float:
            return shares @ ndtr((end - means) / spreads) - wanted

        limits = self.mean - taus[-1], self.mean + taus[-1]
        ends = [
            scipy.optimize.brentq(excess, *limits, (tail,), 1e-9 * self.error) for tail in (ALPHA / 2, 1 - ALPHA / 2)
        ]
        with np.errstate(over="ignore"):
            return _LINKS[scale][1](ends)


@dataclass(frozen=True, eq=False)
class Pooled(Estimate):
    """The score at a typical site. Its interval allows for the differences between sites.

    Sums and differences of pooled scores are plain estimates: paired, and for the sites that were tested.
    """

    models: tuple[RandomEffects, ...]
    """One for each metric, on the scale of its link."""
    pooled_error: np.ndarray
    sites: tuple[tuple[str, ...], ...]
    """The names of the sites behind each of the pooled scores."""

    @classmethod
    def across(cls, parts: dict[tuple[str, ...], Estimate], scales: Sequence[Scale]) -> Self:
        """From the estimates, by the names of their sites, of metrics on these scales."""
        models, values, errors, sums = [], [], [], []
        for at, scale in enumerate(scales):
            scores = [part[at] for part in parts.values()]
            linked, variances, slopes = np.transpose([_linked(score, scale) for score in scores])
            models.append(model := RandomEffects.fit(linked, variances))
            values.append(value := _LINKS[scale][1](model.mean))
            errors.append(model.error * (slope := _LINKS[scale][2](value)))
            # To first order, the pooled score is this weighted sum of the sites' own.
            weights = np.nan_to_num(model.weights * slope / slopes)
            sums.append(Estimate.combine([_without_blanks(score) for score in scores], weights, 0))
        arrays = {name: np.array([getattr(each, name) for each in sums]) for name in _DEVIATIONS}
        return cls(
            value=np.array(values),
            effective_size=sum(part.effective_size for part in parts.values()),
            models=tuple(models),
            pooled_error=np.array(errors),
            sites=tuple(parts),
            **arrays,
        )

    @classmethod
    def combine(  # type: ignore[override]
        cls, parts: Sequence[Estimate], weights: Sequence[float] | np.ndarray, effective_size: float
    ) -> Estimate:
        return Estimate.combine(parts, weights, effective_size)

    def __mul__(self, factor: float) -> Self:
        return replace(self, **_fields(super().__mul__(factor)), pooled_error=abs(factor) * self.pooled_error)

    def __getitem__(self, position: int) -> Self:
        own = _fields(Estimate(**_fields(self))[position])
        return replace(self, **own, models=(self.models[position],), pooled_error=self.pooled_error[position])

    @property
    def error(self) -> np.ndarray:
        return self.pooled_error

    @property
    def degrees_of_freedom(self) -> np.ndarray:
        return np.reshape([model.degrees_of_freedom for model in self.models], np.shape(self.value))


_DEVIATIONS = [each.name for each in fields(Estimate) if each.name not in ("value", "effective_size")]


def _fields(estimate: Estimate) -> dict:
    return {each.name: getattr(estimate, each.name) for each in fields(Estimate)}


def _without_blanks(score: Estimate) -> Estimate:
    return replace(score, **{name: np.nan_to_num(getattr(score, name)) for name in ["value", *_DEVIATIONS]})


def _linked(score: Estimate, scale: Scale) -> tuple[float, float, float]:
    """A score on the scale of its link, its variance there, and the derivative of the way back."""
    link, _, derivative = _LINKS[scale]
    value, variance, size = float(score.value), float(score.error) ** 2, max(score.effective_size, 1)
    if scale == "share" and min(value, 1 - value) < 1e-9:
        # No resample of an all-or-none result differs from it, so it gets the usual continuity correction.
        value = (size * value + 0.5) / (size + 1)
        variance = value * (1 - value) / size
    with np.errstate(divide="ignore", invalid="ignore"):
        slope = derivative(np.float64(value))
        return link(value), variance / slope**2, slope


def _given(tau: np.ndarray, y: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each standard deviation between sites: the restricted deviance, the pooled mean, and its variance."""
    precision = 1 / (v + np.square(tau)[..., None])
    total = precision.sum(-1)
    mean = precision @ y / total
    squares = (precision * (y - mean[..., None]) ** 2).sum(-1)
    return np.log(total) - np.log(precision).sum(-1) + squares, mean, 1 / total


def _reml(y: np.ndarray, v: np.ndarray) -> float:
    """The restricted maximum likelihood estimate of the variance between sites."""

    def deviance(tau: np.ndarray) -> np.ndarray:
        return _given(tau, y, v)[0]

    if not np.ptp(y):
        return 0.0
    # The likelihood can have two peaks, so a grid finds the higher before it is refined.
    grid = np.append(0, np.ptp(y) * np.geomspace(1e-5, 1, 100))
    best = int(deviance(grid).argmin())
    if not best:
        return 0.0
    bounds = grid[best - 1], grid[min(best + 1, len(grid) - 1)]
    optimum = scipy.optimize.minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-9 * grid[best]})
    return float(optimum.x**2)
