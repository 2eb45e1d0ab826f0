"""Which methods, metrics and groups to show: as a page's user has chosen them, or as the PDF has to."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

from cts_core.data.names import is_demographic
from cts_core.report import clinical, performance
from cts_core.report.exhibit import Exhibit, percent
from cts_core.studies.results import Reportable, Results
from cts_core.studies.results.scores import leading_methods
from cts_core.studies.results.stored import remembered


def borrowed_or_leading(results: Reportable, outcome: str) -> str:
    """The method to show where there is room for one: the borrowed model as it is, or else the leading one."""
    borrowed = [method for method in results.methods if results.manifest.role(method) == "borrowed"]
    return (borrowed or leading_methods(results.record, outcome, 1))[0]


@dataclass(frozen=True)
class Shown:
    """What a page's user has chosen to look at."""

    results: Results
    outcome: str
    metric: str
    methods: tuple[str, ...]
    period: str | None
    threshold: float | None = None
    """With the snooze, what is being tried for an early warning. By default, the study's own."""
    snooze_hours: float | None = None

    @property
    def first_method(self) -> str:
        """The one of `methods` to show where there is room for one."""
        usual = remembered(borrowed_or_leading)(self.results, self.outcome)
        return usual if usual in self.methods else self.methods[0]

    def exhibit(self, make: Callable[..., Exhibit], **choices: Any) -> Exhibit:
        return remembered(make)(self.results, self.outcome, methods=self.methods, period=self.period, **choices)

    def alert_exhibit(self, make: Callable[..., Exhibit], **choices: Any) -> Exhibit:
        """One that follows the threshold and the snooze."""
        return self.exhibit(make, threshold=self.threshold, snooze_hours=self.snooze_hours, **choices)

    def with_every_method(self) -> Self:
        """For tables, which have room for them all."""
        return replace(self, methods=tuple(self.results.methods))


@dataclass(frozen=True)
class Choices:
    """The same choices, made for the PDF."""

    titles: ClassVar[dict[str, str]] = {}
    """Those of the sections that are not called as usual."""

    results: Reportable

    @cached_property
    def scored(self) -> list[str]:
        """The outcomes that have a score to show."""
        return [outcome for outcome in self.results.outcomes if self.results.record.estimates(outcome)]

    @property
    def demographics(self) -> list[str]:
        """The columns by which a report divides its results: any in which the advised model fails, and the usual."""
        results = self.results
        failing = [group.column for outcome in self.scored for group in results.verdict(outcome).failing_groups]
        usual = list(filter(is_demographic, results.record.subgroup_columns))[: 4 if len(results.outcomes) < 3 else 2]
        return list(dict.fromkeys([*failing[:4], *usual]))

    @cached_property
    def with_facts(self) -> list[str]:
        """The methods that report what they borrowed or chose. With several outcomes there is room for only one."""
        facts = self.results.facts(self.results.outcomes[0])
        methods = [method for method in self.results.methods if method in set(facts["method"])]
        return methods if len(self.results.outcomes) == 1 else methods[:1]

    def recommended(self, outcome: str) -> list[str]:
        """The recommended method, or failing that the one with the best estimate."""
        choice = self.results.verdict(outcome).choice
        return [choice.method] if choice else list(self.results.record.estimates(outcome))[:1]

    def shown(self, *outcomes: str) -> list[str]:
        """The methods in a figure: those that the Compare page draws first, or the commonest over several outcomes."""
        votes = Counter(name for each in outcomes for name in performance.first_methods(self.results, each))
        return [method for method in self.results.methods if method in dict(votes.most_common(3))]

    def curve(self, outcome: str, counted: bool = True) -> Exhibit:
        single = len(self.results.record.fractions(outcome)) < 2
        shown = self.results.methods if single else self.shown(*([outcome] if counted else self.scored))
        curve = performance.learning_curve(self.results, outcome, methods=shown, counted=counted)
        if len(shown) < len(self.results.methods):
            return replace(curve, caption=f"{curve.caption} Only the leading methods are drawn.")
        return curve

    def at_the_bedside(self, outcome: str) -> list[Exhibit]:
        """Calibration, and net benefit if the outcome has alerts."""
        shown = self.shown(outcome)
        exhibits = [clinical.calibration(self.results, outcome, methods=shown)]
        if self.results.manifest.kind(outcome).decisions:
            exhibits.append(clinical.net_benefit(self.results, outcome, methods=shown))
        return exhibits

    def further_charts(self, outcome: str) -> list[list[Exhibit]]:
        """Those that follow `at_the_bedside` in the appendix, alone or in pairs."""
        return []

    def threshold(self, outcome: str) -> str:
        """In a few words."""
        return f"risk {percent(self.results.record.threshold(outcome))}"

    def main_metrics(self, outcome: str) -> list[str]:
        """The few by which a committee judges a method."""
        slope = ["calibration_slope"] if "calibration_slope" in self.results.manifest.metrics(outcome) else []
        return [*clinical.main_metrics(self.results, outcome), *self.results.record.applicable(outcome, slope)]

    def scores(self, outcome: str, methods: list[str] | None = None) -> Exhibit:
        return performance.scores(self.results, outcome, methods=methods, metrics=self.main_metrics(outcome))

    def further_scores(self, outcome: str, without: tuple[str, ...]) -> Exhibit:
        kind = self.results.manifest.kind(outcome)
        skipped = [*self.main_metrics(outcome), *without]
        metrics = [name for name in (*kind.calibration_metrics, *kind.headline_metrics) if name not in skipped]
        scores = performance.scores(self.results, outcome, metrics=metrics)
        note = " See “Statistics” for its threshold." if metrics[-1:] == ["balanced_accuracy"] else ""
        return replace(scores, title="Further scores", caption=scores.caption + note)

    def alerts(self, outcome: str, methods: list[str] | None) -> Exhibit:
        return clinical.at_threshold(self.results, outcome, methods=methods, metrics=clinical.ALERT_METRICS)

    def subgroup_gaps(self, outcome: str, column: str) -> Exhibit:
        metrics = clinical.main_metrics(self.results, outcome)
        gaps = clinical.subgroup_gaps(self.results, outcome, column, methods=self.recommended(outcome), metrics=metrics)
        return replace(gaps, table=gaps.table.drop(columns="Method"))

    def subgroups(self, outcome: str, column: str) -> Exhibit:
        """The recommended method's scores in each group."""
        exhibit = clinical.subgroups(self.results, outcome, column, methods=self.recommended(outcome))
        return replace(exhibit, table=exhibit.table.drop(columns="Method"), figure=None)
