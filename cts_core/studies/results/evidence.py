"""What a run shows for one outcome and one amount of local data. `Verdict` puts it into words."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from cts_core.stats.choice import Choice, choose
from cts_core.stats.comparisons import Contest
from cts_core.stats.estimates import ALPHA, Estimate
from cts_core.stats.metrics import METRICS
from cts_core.stats.worth import crossings, envelope, patients_to_reach, with_range
from cts_core.studies.results.record import Record, remembered

NEGLIGIBLE = 0.02
"""A gain too small to matter: in AUROC, or as a share of the mean absolute error."""
CALIBRATED = 0.8, 1.25
"""Observed/expected and the calibration slope are acceptable in this range."""

Answer = Literal["as-is", "recalibrate", "adapt", "local", "undecided"]
Scores = dict[str, Estimate]
_ANSWERS: dict[str, Answer] = {"borrowed": "as-is", "recalibrated": "recalibrate", "adapted": "adapt", "local": "local"}


class Worth(NamedTuple):
    """The local patients who, without transfer, match `patients` with it.

    0 stands for fewer than the smallest size measured, and infinity for more than the largest.
    """

    fraction: float
    patients: float
    matched: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Evidence:
    run: Record
    outcome: str
    fraction: float
    period: str | None = None

    @cached_property
    def choice(self) -> Choice | None:
        """None while no method has a score."""
        if not (scores := self._scores(self.fraction)):
            return None
        roles = {method: self.run.role(method) for method in scores}
        return choose(scores, roles, self._negligible, lambda method: bool(self._faults(method)))

    @cached_property
    def answer(self) -> Answer:
        if not (choice := self.choice) or not self._informative or (choice.finding == "open" and self._both):
            return "undecided"
        answer = _ANSWERS[self.run.role(choice.method)]
        return "recalibrate" if answer == "as-is" and self._faults(choice.method) else answer

    @property
    def method(self) -> str | None:
        """The recommended method."""
        return self.choice.method if self.choice and self.answer != "undecided" else None

    @property
    def winner(self) -> str | None:
        """The method that has been shown to be ahead, allowing for the choice among methods."""
        return self.choice.winner if self.choice and self._informative else None

    @cached_property
    def events_needed(self) -> float | None:
        """The further test events (patients, for a continuous outcome) that would settle an open comparison.

        Infinite where more repeats are needed instead.
        """
        if not (self.choice and self.choice.main and self.choice.finding == "open" and self._informative):
            return None
        size = self.run.test_size(self.outcome, self.period)
        have = size.events if self._binary else size.patients
        return rounded(np.ceil(max(have * (self.choice.main.growth_needed(self._negligible) - 1), 1)))

    @cached_property
    def worth(self) -> list[Worth]:
        """At each fraction with a transfer method, if the local learning curve has two points or more."""
        transfer, local = self._curves
        if len(local) < 2:
            return []
        sizes, curve = self._patients(list(local)), np.array(list(local.values()))
        return [
            Worth(fraction, self._patients([fraction])[0], *with_range(patients_to_reach(sizes, curve, score)))
            for fraction, score in transfer.items()
        ]

    @cached_property
    def crossings(self) -> list[float]:
        """The numbers of patients at which the best transfer and the best local method change places."""
        sizes, gains = self._gains
        return crossings(sizes, gains[:, 0]) if len(sizes) else []

    @property
    def _binary(self) -> bool:
        return self.run.binary(self.outcome)

    @property
    def _metric(self) -> str:
        return self.run.metric(self.outcome)

    @property
    def _ceiling(self) -> bool:
        return self.run.study.is_ceiling

    @remembered
    def _scores(self, fraction: float) -> Scores:
        """Higher is better. A source that has seen every label is not an option that anybody has."""
        return {
            method: estimate * METRICS[self._metric].sign
            for method, estimate in self.run.estimates(self.outcome, fraction, None, self.period).items()
            if self.run.role(method) == "local" or not self._ceiling
        }

    def _sides(self, fraction: float) -> tuple[Scores, Scores]:
        """The transfer methods and the local ones."""
        scores = self._scores(fraction)
        local = {method: score for method, score in scores.items() if self.run.role(method) == "local"}
        return {method: score for method, score in scores.items() if method not in local}, local

    @property
    def _both(self) -> bool:
        return all(self._sides(self.fraction))

    @property
    def _negligible(self) -> float:
        errors = (-float(score.value) for score in self._scores(self.fraction).values())
        return self.run.kind(self.outcome).negligible(errors)

    @cached_property
    def _informative(self) -> bool:
        """Whether there are events enough, and some method ranks patients better than chance."""
        if not self.choice or self.choice.finding == "few events":
            return False
        scores = self._scores(self.fraction).values()
        return not self._binary or any(each.interval("share", ALPHA / 2 / len(scores))[0] > 0.5 for each in scores)

    @remembered
    def _intervals(self, method: str) -> dict[str, tuple[float, float, float]]:
        scored = self.run.scored(self.outcome, method, self.fraction, self.period)
        return scored.intervals(self.run.metrics(self.outcome)) if scored else {}

    def _faults(self, method: str) -> dict[str, tuple[float, float, float]]:
        """The measures of calibration that are both certainly and materially off."""
        return {
            metric: (value, low, high)
            for metric, (value, low, high) in self._intervals(method).items()
            if METRICS[metric].ideal == 1 and (high < 1 and value < CALIBRATED[0] or low > 1 and value > CALIBRATED[1])
        }

    def _patients(self, fractions: list[float]) -> np.ndarray:
        return np.array([max(self.run.sizes(self.outcome, each, self.period).patients, 1) for each in fractions])

    @cached_property
    def _curves(self) -> tuple[dict[float, np.ndarray], dict[float, np.ndarray]]:
        """The best transfer score and the best local one, by fraction."""
        curves: tuple[dict[float, np.ndarray], dict[float, np.ndarray]] = {}, {}
        for at, fraction in enumerate(self.run.fractions(self.outcome, self.period) if self._informative else []):
            for side, scores in enumerate(self._sides(fraction)):
                if scores:
                    curves[side][fraction] = envelope(scores, seed=2 * at + side)
        return curves

    @property
    def _shared(self) -> list[float]:
        transfer, local = self._curves
        return [fraction for fraction in transfer if fraction in local]

    @cached_property
    def _gains(self) -> tuple[np.ndarray, np.ndarray]:
        transfer, local = self._curves
        return self._patients(self._shared), np.array([transfer[each] - local[each] for each in self._shared])

    @cached_property
    def _elsewhere(self) -> dict[float, Contest]:
        """The other fractions with a clear winner. Each is one more chance to err, so they share one alpha."""
        contests = {each: Contest(*self._sides(each), ALPHA / len(self._shared)) for each in self._shared}
        return {each: result for each, result in contests.items() if each != self.fraction and result.winner}

    @property
    def _losers(self) -> list[str]:
        """The transfer methods that are clearly worse than the best local one."""
        transfer, local = self._sides(self.fraction)
        alpha = ALPHA / max(len(transfer), 1)
        return [name for name, score in transfer.items() if local and Contest({name: score}, local, alpha).high < 0]


def rounded(number: float) -> float:
    """Two digits: no more are known."""
    return float(f"{number:.2g}")
