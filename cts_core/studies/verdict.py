"""The answer to the user's question, in a few plain sentences."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from cts_core.stats.choice import Choice, choose
from cts_core.stats.comparisons import Contest, contest
from cts_core.stats.estimates import ALPHA, FEW_EVENTS, Estimate
from cts_core.stats.metrics import METRICS
from cts_core.stats.worth import crossings, envelope, patients_to_reach, with_range
from cts_core.studies.record import Record, remembered

NEGLIGIBLE = 0.02
"""A gain too small to matter: in AUROC, or as a share of the mean absolute error."""
CALIBRATED = 0.8, 1.25
"""Observed/expected and the calibration slope are acceptable in this range."""
Count = Callable[[int], str]
Answer = Literal["as-is", "recalibrate", "adapt", "local", "undecided"]
ACTIONS = {
    "as-is": "Use the source model as it is",
    "recalibrate": "Recalibrate the source model",
    "adapt": "Adapt the source model",
    "local": "Train locally",
}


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
class Verdict:
    """What to do for one outcome with one fraction of the local patients. `str` gives the whole text."""

    run: Record
    outcome: str
    fraction: float
    period: str | None = None

    @cached_property
    def choice(self) -> Choice | None:
        """None while no method has a score."""
        if not (scores := self._scores(self.fraction)):
            return None
        return choose(scores, {name: self.run.role(name) for name in scores}, self._negligible, self._miscalibrated)

    @cached_property
    def answer(self) -> Answer:
        choice = self.choice
        if not choice or choice.finding == "few events" or self._no_signal or (choice.finding == "open" and self._both):
            return "undecided"
        role = self.run.role(choice.method)
        if role == "borrowed":
            return "recalibrate" if self._miscalibrated(choice.method) else "as-is"
        return "recalibrate" if role == "recalibrated" else "adapt" if role == "adapted" else "local"

    @property
    def method(self) -> str | None:
        """The recommended method."""
        return self.choice.method if self.choice and self.answer != "undecided" else None

    @property
    def winner(self) -> str | None:
        """The method that has been shown to be ahead, allowing for the choice among methods."""
        return self.choice.winner if self.choice and not self._no_signal else None

    @property
    def headline(self) -> str:
        """One line, with no counts in it."""
        if not (choice := self.choice):
            return self._nothing
        if choice.finding == "few events":
            return f"Too few {self._evidence} to tell."
        if self._no_signal:
            return "No method is shown to predict better than chance."
        if self.answer == "undecided":
            return f"Too few {self._evidence if self.events_needed != np.inf else 'repeats'} to tell whether transfer helps."
        action, name = ACTIONS[self.answer], self.run.label(choice.method)
        return {
            "helps": f"Transfer helps. {action}.",
            "harms": f"Transfer harms. {action}.",
            "does not help": f"Transfer does not help. {action}.",
            "leader": f"{action}: {name} does best." if choice.method == choice.winner else f"{action}.",
            "tie": f"{action}: the best methods do equally well.",
            "open": f"{action}: no method is clearly best.",
            "alone": f"{name} has nothing to be compared with.",
        }[choice.finding]

    def sentences(self, count: Count = "{:,}".format) -> list[str]:
        """What follows the headline. Every observed count of patients or events is written by `count`."""
        if not self.choice:
            return list(self._caveats())
        parts = [self._score(count), self._comparison(), self._option(), self._losers(), self._settling()]
        parts += [self._other_sizes(count), self._worth(count), self._crossing(count), self._caveats()]
        return [sentence for part in parts for sentence in part]

    def __str__(self) -> str:
        return "\n".join([self.headline, *self.sentences()])

    @cached_property
    def events_needed(self) -> float | None:
        """The further test events (patients, for a continuous outcome) that would settle an open comparison.

        Infinite where more repeats are needed instead.
        """
        if not (self.choice and self.choice.finding == "open" and self.choice.main):
            return None
        size = self.run.test_size(self.outcome, self.period)
        have = size.events if self._binary else size.patients
        return _round(max(have * (self.choice.main.growth_needed(self._negligible) - 1), 1))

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

    # What was measured

    @property
    def _binary(self) -> bool:
        return self.run.binary(self.outcome)

    @property
    def _metric(self) -> str:
        return self.run.metric(self.outcome)

    @property
    def _ceiling(self) -> bool:
        return bool(self.run.study.source and self.run.study.source.ceiling)

    @remembered
    def _scores(self, fraction: float) -> dict[str, Estimate]:
        """Higher is better. A source that has seen every label is not an option that anybody has."""
        return {
            method: estimate * METRICS[self._metric].sign
            for method, estimate in self.run.estimates(self.outcome, fraction, None, self.period).items()
            if self.run.role(method) == "local" or not self._ceiling
        }

    def _sides(self, fraction: float) -> tuple[dict[str, Estimate], dict[str, Estimate]]:
        scores = self._scores(fraction)
        local = {method: score for method, score in scores.items() if self.run.role(method) == "local"}
        return {method: score for method, score in scores.items() if method not in local}, local

    @property
    def _both(self) -> bool:
        return all(self._sides(self.fraction))

    @property
    def _negligible(self) -> float:
        return NEGLIGIBLE * (
            1 if self._binary else -max(float(each.value) for each in self._scores(self.fraction).values())
        )

    @cached_property
    def _no_signal(self) -> bool:
        scores = self._scores(self.fraction).values()
        return self._binary and all(score.value - score.margin(ALPHA / 2 / len(scores)) <= 0.5 for score in scores)

    @remembered
    def _intervals(self, method: str) -> dict[str, tuple[float, float, float]]:
        scored = self.run.scored(self.outcome, method, self.fraction, self.period)
        return scored.intervals(self.run.metrics(self.outcome)) if scored else {}

    def _faults(self, method: str) -> Iterator[str]:
        """Where the risks are both certainly and materially off."""
        for metric, words in [
            ("observed_expected", ("run too high", "run too low")),
            ("calibration_slope", ("are too extreme", "are too cautious")),
        ]:
            value, low, high = self._intervals(method).get(metric, [np.nan] * 3)
            if (high < 1 and value < CALIBRATED[0]) or (low > 1 and value > CALIBRATED[1]):
                yield f"{words[int(value > 1)]} ({METRICS[metric].label.lower()} {value:.2f}, {low:.2f} to {high:.2f})"

    def _miscalibrated(self, method: str) -> bool:
        return any(self._faults(method))

    def _patients(self, fractions: list[float]) -> np.ndarray:
        return np.array([max(self.run.sizes(self.outcome, each, self.period).patients, 1) for each in fractions])

    @cached_property
    def _curves(self) -> tuple[dict[float, np.ndarray], dict[float, np.ndarray]]:
        """The best transfer score and the best local one, by fraction."""
        curves: tuple[dict[float, np.ndarray], dict[float, np.ndarray]] = {}, {}
        if self.choice and self.choice.finding != "few events" and not self._no_signal:
            for at, fraction in enumerate(self.run.fractions(self.outcome, self.period)):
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
        """Looking at several sizes is more chances to err, so they share one alpha."""
        others = [fraction for fraction in self._shared if fraction != self.fraction]
        return {fraction: contest(*self._sides(fraction), ALPHA / len(others)) for fraction in others}

    # How it is said

    @property
    def _evidence(self) -> str:
        size = self.run.test_size(self.outcome, self.period)
        if not self._binary:
            return "test patients"
        return "events" if size.events <= size.stays / 2 else "patients without the event"

    @property
    def _nothing(self) -> str:
        if self.run.estimates(self.outcome, self.fraction, None, self.period):
            return "No verdict: this source has seen the local patients' outcomes, and no local method has a score."
        if self.fraction in self.run.fractions(self.outcome, self.period) and self._binary:
            return f"Too few {self._evidence} to tell."
        failed = len(self.run.fits_at(self.outcome, self.fraction, self.period))
        return "No method could be fitted with this many patients." if failed else "No results at this fraction yet."

    @property
    def _measure(self) -> str:
        return "AUROC" if self._binary else "mean absolute error"

    def _number(self, value: float) -> str:
        """Three decimals of an AUROC; for errors, as many as give the best one three digits."""
        decimals = (
            3 if self._binary else int(np.clip(2 - np.floor(np.log10(self._negligible / NEGLIGIBLE + 1e-12)), 0, 8))
        )
        return f"{round(float(value), decimals) + 0:,.{decimals}f}"

    def _gap(self, result: Contest) -> str:
        """Such as "ahead by 0.031 (0.010 to 0.052)"."""
        gain = float(result.gain.value)
        word, low, high = ("ahead", result.low, result.high) if gain >= 0 else ("behind", -result.high, -result.low)
        return f"{word} by {self._number(abs(gain))} (95% interval {self._number(low)} to {self._number(high)})"

    def _score(self, count: Count) -> Iterator[str]:
        assert self.choice
        size, test = (
            self.run.sizes(self.outcome, self.fraction, self.period),
            self.run.test_size(self.outcome, self.period),
        )
        value, low, high = self._intervals(self.choice.method)[self._metric]

        def patients(number: float, events: float, kind: str) -> str:
            return f"{count(int(number))} {kind} patients" + (f" ({count(int(events))} events)" if self._binary else "")

        each = " a period" if self.run.periods and not self.period else ""
        interval = f" (95% interval {self._number(low)} to {self._number(high)})" if np.isfinite(low) else ""
        yield (
            f"With {patients(size.patients, size.events, 'local')}{each} to learn from, "
            f"{self.run.label(self.choice.method)} has {'an' if self._binary else 'a'} {self._measure} of "
            f"{self._number(value)}{interval} on {patients(test.patients, test.events, 'test')}."
        )

    def _comparison(self) -> Iterator[str]:
        assert self.choice
        if not (main := self.choice.main):
            return
        first, second = self.run.label(main.challenger), self.run.label(main.holder)
        subject = f"The best transfer method, {first}," if self._both else first
        rival = "the best local method" if self._both else "the next best method"
        choosing = ", allowing for the choice among methods" if len(self._scores(self.fraction)) > 2 else ""
        yield f"Against {rival}, {second}, {subject[0].lower() + subject[1:] if self._both else subject} is {self._gap(main)}{choosing}."
        if self.choice.finding in ("does not help", "tie"):
            yield f"Any gain is under {self._number(self._negligible)} in {self._measure}, which is too small to matter."
        elif self.choice.finding == "helps" and main.high < self._negligible:
            yield "The gain is real but small."

    def _option(self) -> Iterator[str]:
        assert self.choice
        if self.answer == "undecided":
            return
        method, adapting = self.choice.method, self.choice.adapting
        if adapting:
            doubt = "" if adapting.winner else ", which is not a clear difference"
            yield (
                f"Adapting ({self.run.label(adapting.challenger)}) against not adapting "
                f"({self.run.label(adapting.holder)}) is {self._gap(adapting)}{doubt}."
            )
        borrowed = [name for name in self._scores(self.fraction) if self.run.role(name) == "borrowed"]
        if self.answer != "local" and borrowed and method not in borrowed and self._miscalibrated(borrowed[0]):
            yield f"Left as it is, the source model's risks {' and '.join(self._faults(borrowed[0]))}."
        if self._miscalibrated(method):
            faults = " and ".join(self._faults(method))
            yield f"The risks from {self.run.label(method)} {faults}: recalibrate them before acting on them."

    def _losers(self) -> Iterator[str]:
        """A gain for the best transfer method must not hide that others lose."""
        assert self.choice
        transfer, local = self._sides(self.fraction)
        if self._both and self.choice.main and self.choice.finding != "harms":
            losing = [
                name for name in transfer if contest({name: transfer[name]}, local, ALPHA / len(transfer)).high < 0
            ]
            if losing:
                yield f"Clearly worse than training locally: {_listed([self.run.label(name) for name in losing])}."

    def _settling(self) -> Iterator[str]:
        assert self.choice
        holdout = self.run.study.protocol.kind == "holdout"
        if self.choice.finding == "few events":
            yield f"A comparison needs at least {FEW_EVENTS} {self._evidence} in the test set, and usually 100 or more."
        elif self.events_needed == np.inf:
            yield "Draws of training patients differ too much for this to be settled: run more repeats first."
        elif needed := self.events_needed:
            size = self.run.test_size(self.outcome, self.period)
            what = "test patients"
            if self._binary:
                what = "events among the test patients"
                # Counts under 11 may be hidden, and these two numbers together would give one away.
                if size.events > 10:
                    what += f" (some {_round(needed * size.patients / size.events):,.0f} more patients)"
            yield f"About {needed:,.0f} more {what} would probably settle it, if the difference is as it now seems."
        if holdout and (self.choice.finding == "few events" or self.events_needed not in (None, np.inf)):
            yield "Cross-validation would test on every patient that you already have."

    def _other_sizes(self, count: Count) -> Iterator[str]:
        assert self.choice
        for finding, side in [("helps", 1), ("harms", -1)]:
            clear = {
                each: result for each, result in self._elsewhere.items() if result.winner and side * result.low > 0
            }
            if clear and self.choice.finding != finding:
                sizes = [count(int(size)) for size in self._patients(list(clear))]
                most = max(clear, key=lambda each: side * float(clear[each].gain.value))
                yield (
                    f"Transfer clearly {finding} with {_listed(list(dict.fromkeys(sizes)))} local patients: "
                    f"with {sizes[list(clear).index(most)]} it is {self._gap(clear[most])}."
                )

    def _worth(self, count: Count) -> Iterator[str]:
        if not self.worth:
            if self._shared:
                yield "To see what transfer is worth in local patients, train at further fractions."
            return
        least, most = (count(int(size)) for size in self._patients(list(self._curves[1]))[[0, -1]])
        # With every patient there is no larger local model to match, so also give the smallest size.
        wanted = {self.fraction} | ({self.worth[0].fraction} if self.fraction == self.worth[-1].fraction else set())
        for worth in self.worth:
            if worth.fraction in wanted and (worth.fraction != self.worth[-1].fraction or worth.low == np.inf):
                subject = f"With transfer, {count(int(worth.patients))} local patients"
                span = self._span(worth.low, worth.high, least, most)
                if worth.matched == np.inf:
                    yield f"{subject} do better than {most} without it, the most that were measured{span}."
                elif worth.matched == 0:
                    yield f"{subject} do no better than {least} without it, the fewest that were measured{span}."
                else:
                    yield f"{subject} match about {_round(worth.matched):,.0f} without it{span}."

    def _crossing(self, count: Count) -> Iterator[str]:
        sizes, gains = self._gains
        if len(sizes) < 2:
            return
        least, most = count(int(sizes[0])), count(int(sizes[-1]))
        side, leader, chaser = (
            (-1, "transfer", "local training") if gains[0, 0] > 0 else (1, "local training", "transfer")
        )
        if not self.crossings:
            yield f"The curves do not cross: {leader} has the better estimate from {least} to {most} patients."
            return
        _, low, high = with_range(patients_to_reach(sizes, side * gains, np.zeros(gains.shape[1])))
        first, *later = [f"{_round(size):,.0f}" for size in self.crossings]
        again = f", and they cross again near {_listed(later)}" if later else ""
        yield f"The curves cross at about {first} patients{self._span(low, high, least, most)}, where {chaser} catches up{again}."

    @staticmethod
    def _span(low: float, high: float, least: str, most: str) -> str:
        ends = [
            f"{least} or fewer" if end == 0 else f"beyond {most}" if end == np.inf else f"{_round(end):,.0f}"
            for end in (low, high)
        ]
        return f" (95% range {ends[0]} to {ends[1]})" if ends[0] != ends[1] else ""

    def _caveats(self) -> Iterator[str]:
        run, (transfer, local) = self.run, self._sides(self.fraction)
        roles = {run.role(method) == "local" for method in run.methods}
        if self._ceiling:
            yield "The source has seen these patients' outcomes, so its results are only a ceiling and are never recommended."
        elif not run.borrows:
            yield "The study has no source, so it does not say whether borrowing a model would help."
        elif len(roles) == 1:
            missing = "transfer" if True in roles else "local"
            yield f"The study has no {missing} method, so it does not say whether transfer beats training locally."
        elif bool(transfer) != bool(local):
            yield f"No {'local' if transfer else 'transfer'} method has a score with this many patients."
        if (transfer or local) and run.periods and not self.period:
            used = len(run.averaged_periods(self.outcome, None))
            yield f"Scores are averages over {'all' if used == len(run.periods) else f'{used} of the'} {len(run.periods)} periods."
        if self.choice and self.fraction < 1 and run.study.protocol.repeats == 1:
            yield "With one repeat, the intervals leave out how much one draw of training patients differs from another."
        if run.status["state"] != "finished":
            yield "The study has not finished, so this may change."


def _round(number: float) -> float:
    """Two digits: no more are known."""
    return float(f"{number:.2g}")


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
