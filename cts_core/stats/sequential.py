"""Tests that can be looked at after every period: a risk-adjusted CUSUM of a model's calibration or discrimination.

After each period, every stretch of periods that ends with it is compared with the reference. The evidence is the
largest log likelihood ratio, over those stretches, of "changed by at least the design change" against "unchanged".
With a known reference this is Page's CUSUM. Here the reference's own sampling error is added to each stretch's.
A change of less than half the design change never builds up evidence, however many patients there are.

A check passes only on evidence too: the design change must lie outside the 90% interval, as in a test of equivalence.
An alarm stands until there is as much evidence of a return to the reference as it takes to raise one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from cts_core.stats.calibration import logistic

LIMIT = 7.5
"""The evidence that raises an alarm. `benchmarks/monitoring.py` measures the false alarms that it allows."""
_DOUBT = 4.5
"""The evidence from which a model is no longer called unchanged."""
_RULED_OUT = 1.645
"""The standard errors by which a reading must fall short of the design change."""
_SUREST = 1e-3
"""A risk nearer to 0 or 1 than this would decide a slope by itself."""
_PLACEMENT_VARIANCE = 0.1
"""Stands for one more patient in each class, so that a period with very few events never looks exact."""


class PeriodScore(NamedTuple):
    """A metric in one period, or pooled over several."""

    value: float
    variance: float
    weight: float = 1.0
    """What it counts for when periods are pooled."""


class ChartState(NamedTuple):
    """What was known after one period."""

    alarm: bool
    evidence: float
    start: int
    """The first period of the stretch that has changed or, without an alarm, of the latest periods."""
    reading: PeriodScore
    """Pooled from `start` on."""
    reference: PeriodScore
    clear: bool
    """Whether enough patients rule the design change out, and no evidence of it is building up."""


Reader = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], PeriodScore | None]
"""A metric from outcomes, predictions, weights and patient numbers."""


def observed_expected(truth: np.ndarray, risk: np.ndarray, weights: np.ndarray, patient: np.ndarray) -> PeriodScore:
    """Its variance is that of correct risks, widened for censoring `weights` and for patients with several stays."""
    expected, residual = risk.sum(), weights * truth - risk
    variance = (risk * (np.square(weights).sum() / weights.sum() - risk)).sum()
    clustering = _sum_of_squares(residual, patient) / max(np.square(residual).sum(), 1e-12)
    return PeriodScore((weights * truth).sum() / expected, variance * max(clustering, 1) / expected**2, expected)


def weighted_observed_expected(
    truth: np.ndarray, risk: np.ndarray, weights: np.ndarray, patient: np.ndarray
) -> PeriodScore:
    """For a sample whose risks only stand for everyone's under the `weights`, as when cases were sought out."""
    observed, expected = weights * truth, weights * risk
    typical = observed if observed.any() else weights
    variance = expected.sum() * np.square(typical).sum() / typical.sum() + np.square(expected * (1 - truth)).sum()
    clustering = _sum_of_squares(observed - expected, patient) / max(np.square(observed - expected).sum(), 1e-12)
    total = expected.sum()
    return PeriodScore(observed.sum() / total, variance * max(clustering, 1) / total**2, total)


def auroc(truth: np.ndarray, risk: np.ndarray, weights: np.ndarray, patient: np.ndarray) -> PeriodScore | None:
    """With DeLong's variance, by patient. None unless both classes are present."""
    events, others = weights * truth, weights * (1 - truth)
    if not (events.any() and others.any()):
        return None
    rank = np.unique(risk, return_inverse=True)[1]

    def below(group: np.ndarray) -> np.ndarray:
        mass = np.bincount(rank, group) / group.sum()
        return (np.cumsum(mass) - mass / 2)[rank]

    outranked, outranking = below(others), 1 - below(events)
    value = events @ outranked / events.sum()
    influence = events * (outranked - value) / events.sum() + others * (outranking - value) / others.sum()
    sizes = np.array([np.count_nonzero(events), np.count_nonzero(others)])
    variance = _sum_of_squares(influence, patient) + _PLACEMENT_VARIANCE * np.sum(1 / sizes**2)
    return PeriodScore(value, variance, sizes.prod() / sizes.sum())


def concordance(
    truth: np.ndarray, predictions: np.ndarray, weights: np.ndarray, patient: np.ndarray
) -> PeriodScore | None:
    """The AUROC of an event or, for an amount, of its being above the mean."""
    return auroc((truth > truth.mean()) * 1.0, predictions, weights, patient)


def slope_score(truth: np.ndarray, risk: np.ndarray, weights: np.ndarray, patient: np.ndarray) -> PeriodScore | None:
    """The score test of a calibration slope of 1, as the first step of Newton's method from there.

    Unlike the fitted slope it is linear in the outcomes, so periods with few events can be pooled without bias."""
    odds = logit(risk.clip(_SUREST, 1 - _SUREST))
    (intercept,), _ = logistic(np.ones((1, len(odds))), truth, weights, odds)
    if np.isnan(intercept) or not np.ptp(odds):
        return None
    levelled = expit(odds + intercept)
    information = weights * levelled * (1 - levelled)
    centred = odds - information @ odds / information.sum()
    total = information @ centred**2
    scores = weights * (truth - levelled) * centred
    clustering = _sum_of_squares(scores, patient) / max(np.square(scores).sum(), 1e-12)
    variance = (weights * _residual_variance(truth, levelled, weights)) @ centred**2 * max(clustering, 1)
    return PeriodScore(1 + scores.sum() / total, variance / total**2, total)


def slope(truth: np.ndarray, risk: np.ndarray, weights: np.ndarray, patient: np.ndarray) -> PeriodScore | None:
    """The calibration slope of a logistic regression, with its sandwich variance by patient."""
    odds = logit(risk.clip(_SUREST, 1 - _SUREST))
    (_, value), (_, influence) = logistic(np.stack([np.ones(len(odds)), odds - odds.mean()]), truth, weights)
    return None if np.isnan(value) else PeriodScore(value, _sum_of_squares(weights * influence, patient))


def bias(truth: np.ndarray, predictions: np.ndarray, weights: np.ndarray, patient: np.ndarray) -> PeriodScore | None:
    return _mean(predictions - truth, weights, patient)


def mae(truth: np.ndarray, predictions: np.ndarray, weights: np.ndarray, patient: np.ndarray) -> PeriodScore | None:
    return _mean(np.abs(predictions - truth), weights, patient)


@dataclass(frozen=True)
class Chart:
    """How one metric is watched."""

    read: Reader
    change: float
    """The design change: in the metric's unit, or for a ratio as a factor."""
    directions: tuple[int, ...]
    """Whether a rise (1), a fall (-1) or both are a fault."""
    ratio: bool = False
    """Whether it is a ratio of counts, whose 2/3 power is nearly normal."""
    in_errors: bool = False
    """Whether `change` is a share of the mean absolute error."""
    ideal: float | None = None
    """What it is compared with by default, if that is not the model's own past."""
    quote: Reader | None = None
    """The figure to report, where `read` only approximates it."""

    def watch(
        self, readings: Sequence[PeriodScore], reference: PeriodScore | None, fixed: bool = False, error: float = 1.0
    ) -> list[ChartState | None]:
        """A look after each period, which depends on no later one. It is None while there is nothing to compare with.

        Args:
            readings: One for each period, in order.
            reference: What is known of the metric beforehand, if anything.
            fixed: Compare with that alone. Otherwise the sound periods before a stretch join the reference.
            error: The model's usual mean absolute error.
        """
        values, variances, weights = np.array(readings, float).reshape(-1, 3).T
        terms = np.column_stack([values * weights, variances * weights**2, weights])
        change = -float(_anscombe(self.change)) if self.ratio else self.change * (error if self.in_errors else 1)
        sound = np.full(len(terms), not fixed)
        looks: list[ChartState | None] = []
        earliest, onset, direction = int(reference is None), None, 0
        for now in range(len(terms)):
            if now < earliest:
                looks.append(None)
                continue
            # Row j of each is for the stretch from period j to now.
            stretch = _pooled(np.cumsum(terms[now::-1], axis=0)[::-1])
            before = _joined(reference, (terms * sound[:, None])[:now])
            deviation, variance = self._deviation(stretch, before)
            evidence = np.array([_evidence(each * deviation, variance, change) for each in self.directions])
            if onset is not None:
                deviations, own_variance = self._deviation(stretch[:, onset:], _exact(before[0, onset:]))
                recovery = -_evidence(direction * deviations, own_variance, change)
                if recovery.max() >= LIMIT:
                    earliest = onset + int(recovery.argmax())
                    onset = None
            evidence[:, :earliest] = -np.inf
            side, start = map(int, np.unravel_index(evidence.argmax(), evidence.shape))
            strongest = max(float(evidence[side, start]), 0)
            if strongest >= LIMIT:
                onset = start
                direction = self.directions[side]
            if onset is None:
                surest = earliest + int(variance[earliest:].argmin())
                clear = strongest < _DOUBT and self._rules_out(change, stretch[:, surest], before[0, surest])
                enough = np.flatnonzero(variance[earliest:] <= (change / 2) ** 2)
                shown = earliest + int(enough[-1]) if len(enough) else surest
            else:
                sound[onset : now + 1] = False
                clear = False
                shown = onset
            reading, usual = (PeriodScore(*map(float, each[:, shown])) for each in (stretch, before))
            looks.append(ChartState(onset is not None, strongest, shown, reading, usual, clear))
        return looks

    def _rules_out(self, change: float, stretch: np.ndarray, reference: np.ndarray) -> bool:
        """Whether a stretch has enough patients to show the change, and does not. Only its own error counts."""
        deviation, variance = self._deviation(stretch, _exact(reference))
        error = np.sqrt(variance)
        worst = max(each * deviation for each in self.directions) + _RULED_OUT * error
        return bool(error <= change / 2 and worst < change)

    def _deviation(self, stretch: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        variance = np.maximum(stretch[1] + reference[1], 1e-18)
        if not self.ratio:
            return stretch[0] - reference[0], variance
        usual = np.maximum(reference[0], 1e-9)
        return _anscombe(stretch[0] / usual), variance / usual


CHARTS = {
    "observed_expected": Chart(observed_expected, 0.7, (1, -1), ratio=True, ideal=1.0),
    # This change in its score is a fitted slope of about 0.65 or 1.5.
    "calibration_slope": Chart(slope_score, 0.4, (1, -1), ideal=1.0, quote=slope),
    "auroc": Chart(auroc, 0.08, (-1,)),
    # Chance against the weakest model that could be of use. It passes once the AUROC is shown to be above 0.5.
    "concordance": Chart(concordance, 0.1, (-1,), ideal=0.6),
    # A model of absolute errors aims at the median, so its mean error is not 0 even when nothing has changed.
    "bias": Chart(bias, 0.4, (1, -1), in_errors=True),
    "mae": Chart(mae, 0.2, (1,), in_errors=True),
}
"""By metric."""


def pooled(readings: Sequence[PeriodScore]) -> PeriodScore:
    """One reading for several periods together."""
    values, variances, weights = np.array(readings, float).T
    return PeriodScore(
        *map(float, _pooled(np.array([[values @ weights, variances @ weights**2, weights.sum()]]))[:, 0])
    )


def _pooled(sums: np.ndarray) -> np.ndarray:
    """The fields of `PeriodScore` as rows, from sums of weighted values, of weighted variances and of weights."""
    values, variances, weights = sums.T
    known = np.where(weights > 0, weights, 1)
    return np.array([values / known, np.where(weights > 0, variances / known**2, np.inf), weights])


def _joined(reference: PeriodScore | None, terms: np.ndarray) -> np.ndarray:
    """Column j is the reference together with the periods before j, each by its precision."""
    earlier = _pooled(np.cumsum(np.vstack([np.zeros(3), terms]), axis=0))
    if reference is None:
        return earlier
    share = reference.variance / np.maximum(reference.variance + earlier[1], 1e-18)
    return np.array([reference.value + share * (earlier[0] - reference.value), (1 - share) * reference.variance, share])


def _exact(reference: np.ndarray) -> np.ndarray:
    """A reference without its error, which no number of later patients could overcome."""
    return np.array([reference, np.zeros_like(reference)])


def _evidence(deviation: np.ndarray, variance: np.ndarray, change: float) -> np.ndarray:
    likeliest = np.maximum(deviation, change)
    return likeliest * (deviation - likeliest / 2) / variance


def _anscombe(ratio: np.ndarray | float) -> np.ndarray:
    return 1.5 * (np.power(ratio, 2 / 3) - 1)


def _mean(values: np.ndarray, weights: np.ndarray, patient: np.ndarray) -> PeriodScore | None:
    if (count := len(np.unique(patient))) < 5:
        return None
    mean = np.average(values, weights=weights)
    # Widened like Student's t, since a small period's own variance is uncertain.
    variance = _sum_of_squares(weights * (values - mean), patient) / weights.sum() ** 2 * (1 + 8 / (count - 1))
    return PeriodScore(mean, variance, weights.sum())


def _residual_variance(truth: np.ndarray, risk: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """That of a weighted residual if the risks are right, for each unit of weight.

    Censoring and the sampling of controls give events other weights than the rest."""
    of_events, of_others = (
        np.average(weights, weights=weights * rows if weights @ rows else weights) for rows in (truth, 1 - truth)
    )
    return risk * (1 - risk) * (of_events * (1 - risk) + of_others * risk)


def _sum_of_squares(values: np.ndarray, patient: np.ndarray) -> float:
    return float(np.square(np.bincount(patient, values)).sum())
