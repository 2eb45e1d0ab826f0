"""What a run shows for one outcome and one amount of local data, as values. `Verdict` puts them into words."""

from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from cts_core.evaluation import options
from cts_core.evaluation.disclosure import AlertCounts
from cts_core.evaluation.scoring import HeldOut, Scores
from cts_core.methods.base import split_source, with_source
from cts_core.methods.rivals import Recalibrated
from cts_core.protocols.base import ENOUGH_TO_TEST
from cts_core.rounding import significant
from cts_core.stats.choice import Choice, Interval, Negligible, Option, choose
from cts_core.stats.comparisons import best
from cts_core.stats.failures import Failure
from cts_core.studies.results.failures import failing_groups, without
from cts_core.studies.results.recalibration import cross_validated
from cts_core.studies.results.record import Record
from cts_core.studies.results.selection import Selection
from cts_core.studies.results.stored import remembered
from cts_core.studies.results.transfer import ByMethod, LearningCurves, Worth
from cts_core.studies.run_files import model_path

Advice = Literal["as-is", "recalibrate", "adapt", "local", "none", "undecided"]
_ANSWERS: dict[str, Advice] = {"borrowed": "as-is", "recalibrated": "recalibrate", "adapted": "adapt", "local": "local"}
_WITHOUT_METHOD: dict[str, Advice] = {
    "few events": "undecided",
    "unchecked": "undecided",
    "miscalibrated": "recalibrate",
}


class Trial(NamedTuple):
    """A recalibration that the study did not ask for."""

    name: str
    source: str
    """The method whose predictions were recalibrated."""
    option: Option
    mends: bool
    """Whether the model is then fit for use."""
    is_saved: bool


class Evidence(Selection):
    @property
    def periods(self) -> list[str]:
        """The periods or sites that are judged; empty if the study has none."""
        return self.run.averaged_periods(self.outcome, self.period) if self.run.domains else []

    @property
    def contenders(self) -> list[str]:
        """The methods among which the verdict chooses."""
        return self.run.methods

    def caught(self, held: HeldOut) -> tuple[float, float]:
        """How many events these predictions find at the threshold, and how many they miss."""
        counts = AlertCounts.of(held, self.threshold)
        return counts.true_positives, counts.false_negatives

    @cached_property
    def options(self) -> dict[str, Option]:
        """The methods that have a score, and that a hospital could use."""
        found = {}
        for method in self._scores(self.fraction):
            scores = self.scored(method)
            if scores and (held := self.held_out(method)):
                found[method] = self._option(method, held, scores)
        return found

    def _option(self, method: str, held: HeldOut, scores: Scores) -> Option:
        scorer = self.run.scorer
        role = self.run.manifest.role(method)
        option = options.option(scorer, held, scores, role, self.threshold)
        lacking = self._unestimated(scores)
        if lacking and len(self.periods) > 1:
            # One small period without a slope leaves the mean without one. All their rows together can still be judged.
            together = scorer.score(held)
            faults = options.option(scorer, held, together, role, self.threshold).faults
            option = replace(
                option, faults={**option.faults, **{name: faults[name] for name in lacking if name in faults}}
            )
            lacking = [name for name in self._unestimated(together) if name in lacking]
        return replace(option, calibration_checked=not lacking)

    def _unestimated(self, scores: Scores) -> list[str]:
        """The measures by which calibration is judged that have no estimate or no interval."""
        estimates = scores.by_metric(self.kind.metrics)
        judged = [name for name in self.kind.calibration_metrics if name in (*options.CALIBRATED, "bias")]
        return [name for name in judged if not np.isfinite(estimates[name].interval()).all()]

    @cached_property
    def negligible(self) -> Negligible:
        held = self.held_out(next(iter(self.options)))
        assert held
        return options.negligible(held.outcome, self.options.values())

    @cached_property
    def choice(self) -> Choice | None:
        """None while no method has a score."""
        return choose(self.options, self.negligible) if self.options else None

    @property
    def answer(self) -> Advice:
        if not (choice := self.choice):
            return "undecided"
        if choice.obstacle:
            return _WITHOUT_METHOD.get(choice.obstacle, "none")
        return _ANSWERS[self.run.manifest.role(choice.method)]

    @property
    def method(self) -> str | None:
        """The method to use now; None if none is fit for use."""
        return self.choice.method if self.choice and not self.choice.obstacle else None

    @property
    def model(self) -> str | None:
        """The name of the model file with which to follow the advice: the method's, or a recalibration's."""
        trial = self.recalibration if self.answer == "recalibrate" else None
        return trial.name if trial and trial.is_saved else self.method

    @property
    def winner(self) -> str | None:
        """The method that has been shown to be ahead of the others, allowing for the choice among methods."""
        return self.choice.winner if self.choice else None

    @cached_property
    def events_needed(self) -> float | None:
        """The further test events (patients, for an amount) that would settle advice that is still open.

        Infinite where more repeats are needed instead.
        """
        if not (self.choice and self.choice.regret and self.choice.certainty == "open"):
            return None
        have = self.tested.events if self.kind.link.is_risk else self.tested.patients
        growth = self.choice.regret.growth_needed(self.negligible.benefit)
        return significant(np.ceil(max(have * (growth - 1), 1)), 2)

    @cached_property
    def curves(self) -> LearningCurves:
        """Empty unless some method predicts better than chance."""
        curves = LearningCurves({}, {}, {})
        if self.choice and self.choice.obstacle not in ("few events", "chance"):
            for fraction in self.fractions:
                curves.patients[fraction] = max(self.at_fraction(fraction).trained.patients, 1)
                for method, score in self._scores(fraction).items():
                    curve = curves.local if self.run.manifest.role(method) == "local" else curves.transfer
                    curve.setdefault(fraction, {})[method] = score
        return curves

    @cached_property
    def worth(self) -> list[Worth]:
        """What local patients are worth at each fraction: with the advised method, or else the best that borrows."""
        if self.method and self.advises_borrowing:
            return self.curves.worth(self.method)
        return self.curves.worth(self.choice.transfer.method) if self.choice and self.choice.transfer else []

    @property
    def advises_borrowing(self) -> bool:
        return self.method is not None and self.run.manifest.role(self.method) != "local"

    @property
    def typical_worth(self) -> Worth:
        """The worth at `fraction`. The largest has no larger local model to match, so there it is the smallest's."""
        return next((each for each in self.worth[:-1] if each.fraction == self.fraction), self.worth[0])

    @cached_property
    def failing_groups(self) -> list[Failure]:
        """The subgroups in which the advised method clearly fails, or the one that is to be recalibrated."""
        if not self.choice or self.choice.obstacle not in (None, "miscalibrated"):
            return []
        return self.sole_faults or failing_groups(self, self.choice.method, not self.options[self.choice.method].faults)

    @cached_property
    def sole_faults(self) -> list[Failure]:
        """The failing groups that account for all of a source model's miscalibration. Recalibration would spread it."""
        if not self.choice or self.choice.obstacle != "miscalibrated":
            return []
        method = self.choice.method
        failures = failing_groups(self, method)
        rest = without(self, method, failures) if failures else None
        if not rest:
            return []
        scorer = self.run.scorer
        return [] if options.option(scorer, rest, scorer.score(rest), "borrowed", self.threshold).faults else failures

    @cached_property
    def recalibration(self) -> Trial | None:
        """The best miscalibrated source model, recalibrated by cross-validation, unless the study does that itself."""
        run = self.run
        off = {name: each.score for name, each in self.options.items() if each.role == "borrowed" and each.faults}
        if not off or run.domains or "recalibrated" in map(run.manifest.role, run.methods):
            return None
        if not self.choice or self.choice.obstacle in ("few events", "chance") or self.sole_faults:
            return None
        source = best(off)
        unchanged = self.held_out(source)
        held = cross_validated(unchanged, run.scorer.patients[unchanged.rows]) if unchanged else None
        if not held:
            return None
        option = options.option(run.scorer, held, run.scorer.score(held), "recalibrated", self.threshold)
        name = with_source(Recalibrated.name, split_source(source).source)
        mends = not (option.faults or choose({name: option}, self.negligible).obstacle)
        return Trial(name, source, option, mends, model_path(run.folder, self.outcome, name).is_file())

    @property
    def crossings(self) -> list[float]:
        return self.curves.crossings

    @remembered
    def intervals(self, method: str) -> dict[str, Interval]:
        """The method's every metric."""
        scored = self.scored(method)
        return {name: Interval(*ends) for name, ends in scored.intervals(self.kind.metrics).items()} if scored else {}

    @remembered
    def _scores(self, fraction: float) -> ByMethod:
        """Higher is better. A source that has seen every label is not an option that anybody has."""
        sign = self.kind.metrics[self.metric].sign
        return {
            method: estimate * sign
            for method, estimate in self.at_fraction(fraction).estimates.items()
            if method in self.contenders and not self._is_ceiling(method)
        }

    def _is_ceiling(self, method: str) -> bool:
        sources = self.run.study.named_sources
        used = self.run.manifest.methods[method].sources or sources
        return self.run.manifest.role(method) != "local" and any(
            sources[name].is_ceiling for name in used if name in sources
        )


def latest_periods(run: Record, outcome: str) -> tuple[str, ...] | None:
    """Advice is for now, so it rests on as few of the latest periods as hold enough events. None without periods."""
    scored = run.averaged_periods(outcome, None) if run.periods else []
    for count in range(1, len(scored)):
        stays, patients, events = run.test_size(outcome, latest := tuple(scored[-count:]))
        if (min(events, stays - events) if run.manifest.kind(outcome).link.is_risk else patients) >= ENOUGH_TO_TEST:
            return latest
    return None
