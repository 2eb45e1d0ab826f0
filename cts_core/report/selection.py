"""Which methods, metrics and groups to show: as a page's user has chosen them, or as the PDF has to."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

from cts_core.data.names import is_demographic
from cts_core.methods.base import split_source
from cts_core.report import clinical, performance
from cts_core.report.exhibit import Exhibit, percent
from cts_core.studies.results import Reportable, Results
from cts_core.studies.results.scores import leading_methods
from cts_core.studies.results.stored import remembered
from cts_core.workspace.approaches import APPROACHES

_FIRST_CURVES = 3
"""A chart starts with this many methods, unless more are needed to show the answer."""


def first_methods(results: Reportable, outcome: str) -> list[str]:
    """The methods that a chart draws first, in the study's order.

    They always include the advised method, the method after which the study's approach is named, the best local
    method and the best unchanged model. Where one source beats another in calibration, they include that other, before
    and after its recalibration. The next best fill any room that is left.
    """
    choice = results.verdict(outcome).choice
    by_merit = _by_merit(results, outcome)
    if choice:
        # The verdict's own pick of each kind comes first, so that the chart shows what its sentences compare.
        compared = [choice.transfer.reference, choice.transfer.method] if choice.transfer else []
        by_merit = list(dict.fromkeys([choice.method, *compared, *by_merit]))

    best_of_role: dict[str, str] = {}
    best_of_method: dict[str, str] = {}  # A method has several entries where the study has several sources.
    for name in by_merit:
        best_of_role.setdefault(results.manifest.role(name), name)
        best_of_method.setdefault(split_source(name).name, name)
    namesakes = [approach.methods[0] for approach in APPROACHES.values()]
    chosen = {choice.method} if choice else set()
    chosen |= {best_of_method[name] for name in namesakes if name in best_of_method}
    chosen |= {best_of_role[role] for role in ("local", "borrowed") if role in best_of_role}
    if choice and results.manifest.role(choice.method) == "borrowed" and is_about_calibration(results, outcome):
        chosen |= _before_and_after(results, results.verdict(outcome).miscalibrated_sources[:1])
    others = [name for name in by_merit if name not in chosen]
    chosen.update(others[: max(_FIRST_CURVES - len(chosen), 0)])
    return [name for name in results.methods if name in chosen]


def _before_and_after(results: Reportable, unchanged: list[str]) -> set[str]:
    """These unchanged models, and the recalibrations of their sources."""
    entries = results.manifest.methods
    sources = [entries[name].sources for name in unchanged]
    recalibrated = {
        name for name, entry in entries.items() if entry.role == "recalibrated" and entry.sources in sources
    }
    return {*unchanged, *recalibrated}


def _by_merit(results: Reportable, outcome: str) -> list[str]:
    """All methods, in the order in which `leading_methods` takes them up."""
    counts = range(1, len(results.methods) + 1)
    return list(dict.fromkeys(name for count in counts for name in leading_methods(results.record, outcome, count)))


def is_about_calibration(results: Reportable, outcome: str) -> bool:
    """Whether the answer turns on calibration, which a chart of AUROC cannot show.

    It does where the advice is to recalibrate. It also does where the choice is between a model and its recalibration,
    or among such models of which one is miscalibrated. Across sites, those two ask mainly how the sites differ.
    """
    verdict = results.verdict(outcome)
    choice = verdict.choice
    if not choice or choice.obstacle in ("few events", "chance") or results.manifest.in_points(outcome):
        return False
    if choice.obstacle == "miscalibrated" or results.manifest.role(choice.method) == "recalibrated":
        return True
    if results.study.protocol.domain == "site":
        return False
    roles = sorted(map(results.manifest.role, results.methods))
    if roles == ["borrowed", "recalibrated"]:
        return True
    return set(roles) <= {"borrowed", "recalibrated"} and bool(verdict.miscalibrated_sources)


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
    """One period or site; None for all."""
    calibration: bool = False
    """Whether the leading chart shows calibration, in place of `metric`."""
    threshold: float | None = None
    """The threshold that is being tried for an early warning. By default, the study's."""
    snooze_hours: float | None = None
    """The snooze that is being tried with it."""

    @property
    def first_method(self) -> str:
        """The one of `methods` to show where there is room for one."""
        usual = remembered(borrowed_or_leading)(self.results, self.outcome)
        return usual if usual in self.methods else self.methods[0]

    def exhibit(self, make: Callable[..., Exhibit], **choices: Any) -> Exhibit:
        """What `make` gives for the chosen outcome, methods and period. It is computed once."""
        return remembered(make)(self.results, self.outcome, methods=self.methods, period=self.period, **choices)

    def alert_exhibit(self, make: Callable[..., Exhibit], **choices: Any) -> Exhibit:
        """As `exhibit`, at the chosen threshold and snooze."""
        return self.exhibit(make, threshold=self.threshold, snooze_hours=self.snooze_hours, **choices)

    def with_every_method(self) -> Self:
        """For tables, which have room for them all."""
        return replace(self, methods=tuple(self.results.methods))


@dataclass(frozen=True)
class Choices:
    """What the PDF shows, since its reader cannot choose as a page's user does."""

    titles: ClassVar[dict[str, str]] = {}
    """By key, the titles of sections that differ from those in `SECTIONS`."""

    results: Reportable

    @cached_property
    def scored(self) -> list[str]:
        """The outcomes that have a score to show."""
        return [outcome for outcome in self.results.outcomes if self.results.record.estimates(outcome)]

    @property
    def demographics(self) -> list[str]:
        """The columns for the section on subgroups: those with a group in which the model fails, then sex, age etc."""
        results = self.results
        failing = [group.column for outcome in self.scored for group in results.verdict(outcome).failing_groups]
        usual = list(filter(is_demographic, results.record.subgroup_columns))
        room = 4 if len(results.outcomes) < 3 else 2
        return list(dict.fromkeys([*failing[:4], *usual[:room]]))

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
        firsts = [remembered(first_methods)(self.results, outcome) for outcome in outcomes]
        votes = Counter(name for methods in firsts for name in methods)
        commonest = dict(votes.most_common(max(map(len, firsts), default=0)))
        return [method for method in self.results.methods if method in commonest]

    def curve(self, outcome: str, is_panel: bool = False) -> Exhibit:
        """The learning curve. As one panel among the outcomes', it has the same methods as the others."""
        if len(self.results.record.fractions(outcome)) < 2:  # A forest plot has room for them all.
            shown = self.results.methods
        else:
            shown = self.shown(*self.scored) if is_panel else self.shown(outcome)
        curve = performance.learning_curve(self.results, outcome, methods=shown, counted=not is_panel)
        if len(shown) < len(self.results.methods):
            return replace(curve, caption=f"{curve.caption} Only the leading methods are drawn.")
        return curve

    def calibration(self, outcome: str) -> list[Exhibit]:
        """Calibration, and net benefit if the outcome has alerts."""
        shown = self.shown(outcome)
        exhibits = [clinical.calibration(self.results, outcome, methods=shown)]
        if self.results.manifest.kind(outcome).decisions:
            exhibits.append(clinical.net_benefit(self.results, outcome, methods=shown))
        return exhibits

    def at_the_bedside(self, outcome: str) -> list[Exhibit]:
        """The one or two charts that say most about using the model on patients."""
        return self.calibration(outcome)

    def further_charts(self, outcome: str) -> list[list[Exhibit]]:
        """The charts that follow `at_the_bedside` in the appendix, alone or in pairs."""
        return []

    def threshold(self, outcome: str) -> str:
        """The outcome's threshold for an alert, in a few words."""
        return f"risk {percent(self.results.record.threshold(outcome))}"

    def main_metrics(self, outcome: str) -> list[str]:
        """The few metrics by which a committee judges a method."""
        slope = ["calibration_slope"] if "calibration_slope" in self.results.manifest.metrics(outcome) else []
        return [*clinical.main_metrics(self.results, outcome), *self.results.record.applicable(outcome, slope)]

    def scores(self, outcome: str, methods: list[str] | None = None) -> Exhibit:
        return performance.scores(self.results, outcome, methods=methods, metrics=self.main_metrics(outcome))

    def further_scores(self, outcome: str, without: tuple[str, ...]) -> Exhibit:
        """A table of the metrics that `scores` leaves out, apart from those in `without`."""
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
        return gaps.without("Method")

    def subgroups(self, outcome: str, column: str) -> Exhibit:
        """The recommended method's scores in each group."""
        exhibit = clinical.subgroups(self.results, outcome, column, methods=self.recommended(outcome))
        return replace(exhibit.without("Method"), figure=None)
