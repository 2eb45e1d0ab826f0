"""What the report says, section by section."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import pandas as pd

from cts_core.data.disclosure import Disclosure
from cts_core.errors import unknown
from cts_core.report import account, clinical, comparisons, drift, equations, patients, performance, relevance, sites
from cts_core.report.codebook import codebook
from cts_core.report.document import Block, bullets, figure, heading, panel, paragraph, table
from cts_core.report.exhibit import Exhibit, percent
from cts_core.report.incidence import incidence
from cts_core.report.layout import PANELS, Layout
from cts_core.report.public import disclosure_of, withholds
from cts_core.report.public.text import without_counts
from cts_core.report.selection import Selection
from cts_core.report.study_file import how_to_repeat
from cts_core.studies.results import Results
from cts_core.studies.results.verdict import WHY
from cts_core.studies.study import Reporting
from cts_core.wording import joined

SECTIONS = {
    "summary": "Summary",
    "patients": "Patients",
    "methods": "Methods",
    "performance": "Performance",
    "clinical": "Calibration and clinical use",
    "subgroups": "Subgroups",
    "sites": "Across sites",
    "drift": "Change over time",
    "relevance": "What the models rely on",
    "audit": "Checks of the data",
    "limits": "Limits",
    "repeat": "Repeating the study",
    "equations": "Appendix: Equations",
    "codebook": "Appendix: Codebook",
    "tripod": "Appendix: TRIPOD+AI",
}
IN_FULL = 2
"""Up to this many outcomes have every exhibit to themselves; more share tables and panels."""
_ON_FIRST_PAGE = 18
_TERMS = 80
"""The most terms of an equation that are printed."""
_FOR_THE_AUTHORS = "to be supplied by the authors"


@dataclass
class Sections:
    """Each section is the method named by its key. One that yields nothing is left out."""

    results: Results
    options: Reporting
    printed: list[str] = field(default_factory=list)
    cited: list[str] = field(default_factory=list)

    @cached_property
    def chosen(self) -> Selection:
        return Selection(self.results)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.results)

    @property
    def disclosure(self) -> Disclosure:
        return disclosure_of(self.results)

    @property
    def wanted(self) -> list[str]:
        for key in self.options.sections:
            if key not in SECTIONS:
                raise unknown("section", key, SECTIONS, "the report")
        return [key for key in SECTIONS if key in (self.options.sections or SECTIONS)]

    def write(self, key: str) -> list[Block]:
        blocks = list(getattr(self, key)())
        if not blocks:
            return []
        self.printed.append(key)
        return [heading(SECTIONS[key], 1), *blocks]

    def references(self) -> list[Block]:
        papers = account.read_asset("papers")
        entries = [paragraph(papers[key]["citation"], account.cite(key, self.cited)) for key in self.cited]
        return [heading("References", 1), *entries] if entries else []

    def summary(self) -> Iterator[Block]:
        results, outcomes = self.results, self.results.outcomes
        yield paragraph(account.question(results))
        if len(outcomes) > IN_FULL:
            verdicts = comparisons.verdicts(results)
            rest = " The section on performance has the other outcomes." if len(outcomes) > _ON_FIRST_PAGE else ""
            yield table(replace(verdicts, caption=verdicts.caption + rest, table=verdicts.table[:_ON_FIRST_PAGE]))
        else:
            for outcome in outcomes:
                verdict = results.verdict(outcome)
                name = f"{outcome}: " if len(outcomes) > 1 else ""
                figures = [f"{label}: {value}. {note}." for label, value, note in verdict.figures()]
                yield panel(name + verdict.headline, [f"{verdict.question()}. {verdict.remark}".strip(), *figures])
                yield paragraph(" ".join(verdict.sentences()), f"{WHY}.")
        for outcome in outcomes[:IN_FULL] if results.periods else []:
            yield paragraph(drift.summary(results, outcome), f"Over time ({outcome}).")
        if len(outcomes) == 1:
            yield from self.layout.show(self.chosen.curve(outcomes[0]))
            if len(results.fractions(outcomes[0])) == 1:
                yield from self.layout.show(self.chosen.scores(outcomes[0]))
        elif len(outcomes) == IN_FULL:
            yield from self.layout.panels(lambda outcome: self.chosen.curve(outcome, counted=False), outcomes)
        elif len(outcomes) <= _ON_FIRST_PAGE / 2 and self.chosen.scored:
            mean = performance.averages(results, methods=self.chosen.shown(*self.chosen.scored))
            if mean.figure:
                yield figure(mean.title, "The mean over the outcomes, for the leading methods, with 95% bands.", [mean])
        yield paragraph(" ".join(self._cautions()), "Read with care.")

    def _cautions(self) -> Iterator[str]:
        if self.results.simulated:
            yield account.SIMULATED
        if note := account.unlabelled(self.results):
            yield note
        if points := len(self.results.manifest.findings):
            yield f"The checks of the data raised {points} {'point' if points == 1 else 'points'}."
        yield account.counts_statement(self.disclosure)

    def patients(self) -> Iterator[Block]:
        steps, sources = self.results.table("flow"), self.results.manifest.sources
        if steps.empty:
            return
        # A source of the local patients themselves would only repeat their numbers.
        repeated = steps["side"].isin([f"source {name}".strip() for name in sources if sources[name].same_patients])
        if steps.loc[~repeated, "excluded"].any():
            yield from self.layout.show(patients.flow(steps[~repeated], self.disclosure))
        else:
            yield paragraph("No stay was excluded.")
        if repeated[steps["side"] != "target"].head(1).any():  # Only the first source is compared with the target.
            steps = steps[steps["side"] == "target"]
        described = patients.characteristics(self.results.table("characteristics"), steps, self.disclosure)
        yield from self.layout.show(patients.outcomes(self.results), described)
        if len(curves := self.results.table("incidence")):
            for outcome, curve in curves.groupby("outcome", sort=False):
                yield from self.layout.show(incidence(curve, outcome, self.disclosure))

    def methods(self) -> Iterator[Block]:
        return account.methods(self.results, self.cited)

    def performance(self) -> Iterator[Block]:
        results, scored = self.results, self.chosen.scored
        if len(results.outcomes) > IN_FULL:
            yield from self._overview()
        else:
            for outcome in scored:
                yield from self.layout.named(outcome, self._performance(outcome))
        if withheld := [outcome for outcome in results.outcomes if withholds(results, outcome)]:
            yield paragraph(f"No score is shown for {joined(withheld)}: a count of the test set is hidden.")
        yield from self.layout.show(performance.impossible_fits(results))

    def clinical(self) -> Iterator[Block]:
        outcomes = self.chosen.scored
        if len(self.results.outcomes) <= IN_FULL:
            for outcome in outcomes:
                yield from self.layout.named(outcome, self._clinical(outcome))
            return
        risks = [outcome for outcome in outcomes if self.results.kind(outcome).decisions]
        yield from self.layout.panels(
            lambda name: clinical.calibration(self.results, name, methods=self.chosen.recommended(name)), outcomes
        )
        yield from self.layout.show(
            self.layout.stacked(
                {name: self.chosen.calibration_scores(name, self.chosen.recommended(name)) for name in risks}
            )
        )
        yield from self.layout.panels(
            lambda name: clinical.net_benefit(self.results, name, methods=self.chosen.recommended(name)), risks
        )
        alerts = {outcome: self.chosen.alerts(outcome, self.chosen.recommended(outcome)) for outcome in risks}
        named = {
            f"{outcome} (risk {percent(self.results.threshold(outcome))})": each for outcome, each in alerts.items()
        }
        yield from self.layout.show(self.layout.stacked(named, "Alerts, at each outcome's threshold"))

    def subgroups(self) -> Iterator[Block]:
        results, outcomes = self.results, self.chosen.scored
        columns = self.options.subgroups or self.chosen.demographics
        for outcome in outcomes[:PANELS]:
            found = {column: self.chosen.subgroups(outcome, column) for column in columns}
            title = f"{results.label(self.chosen.recommended(outcome)[0])} for {outcome}, by subgroup"
            yield from self.layout.show(self.layout.stacked(found, title, "Divided by"))
            gaps = {column: self.chosen.subgroup_gaps(outcome, column) for column in columns}
            yield from self.layout.show(
                self.layout.stacked(gaps, f"Gaps between subgroups for {outcome}", "Divided by")
            )
        if columns and len(outcomes) > PANELS:
            yield paragraph("The other outcomes' subgroups are on the dashboard's Compare page.")

    def sites(self) -> Iterator[Block]:
        for outcome in self.chosen.scored[:PANELS] if self.results.study.protocol.domain == "site" else []:
            yield from self.layout.named(outcome, self.layout.show(*sites.exhibits(self.results, outcome)))

    def drift(self) -> Iterator[Block]:
        return self.layout.show(*drift.exhibits(self.results))

    def relevance(self) -> Iterator[Block]:
        return self.layout.show(*relevance.exhibits(self.results))

    def audit(self) -> Iterator[Block]:
        manifest = self.results.manifest
        findings = [finding["public"] for finding in manifest.findings]
        yield paragraph(
            "First, CTS looked for predictors that give the outcome away, identifiers, patients shared by "
            "source and test set, mismatched units, differences between the groups, and too few events. "
            + ("It raised these points." if findings else "It found nothing, which does not prove the data sound.")
        )
        notes = map(without_counts, manifest.notes) if self.disclosure.protects else manifest.notes
        if points := [*findings, *notes]:
            yield bullets(dict.fromkeys(points))
            yield paragraph("The numbers behind these points are left out here; “cts check” gives them.")

    def limits(self) -> Iterator[Block]:
        yield bullets(account.limits(self.results))

    def repeat(self) -> Iterator[Block]:
        return how_to_repeat(self.results)

    def equations(self) -> Iterator[Block]:
        outcomes = self.results.outcomes
        most = _TERMS if len(outcomes) <= IN_FULL else _TERMS // 4
        for outcome in outcomes:
            for method in equations.methods_with_equation(self.results, outcome):
                yield from self.layout.show(equations.equation(self.results, outcome, method, most))

    def codebook(self) -> Iterator[Block]:
        return self.layout.show(codebook(self.results.table("codebook")))

    def tripod(self) -> Iterator[Block]:
        yield paragraph(
            f"TRIPOD+AI {account.cite('tripod', self.cited)} lists what a paper on a prediction model should report. "
            "This table points to the material that this report offers for each item. It is an aid to the authors, "
            "and no claim that the report meets the guideline; use the guideline's own wording to check a manuscript."
        )
        rows = []
        for number, topic, keys, rest in account.read_asset("tripod")["items"]:
            places = ", ".join(SECTIONS[key] for key in keys if key in self.printed)
            remainder = f"{_FOR_THE_AUTHORS}: {rest}" if places and rest else "" if places else _FOR_THE_AUTHORS
            rows.append((number, topic, places, remainder))
        columns = ["Item", "Topic", "In this report", "Still needed"]
        yield table(Exhibit("TRIPOD+AI items", "The topics are paraphrased.", pd.DataFrame(rows, columns=columns)))

    # One outcome in full

    def _performance(self, outcome: str) -> Iterator[Block]:
        results, shown = self.results, self.chosen.shown(outcome)
        growing = len(results.fractions(outcome)) > 1
        on_first_page = "summary" in self.printed and len(results.outcomes) == 1
        if not on_first_page:
            yield from self.layout.show(self.chosen.curve(outcome))
        if growing:
            yield from self.layout.show(performance.curve_table(results, outcome))
            yield from self.layout.show(replace(comparisons.gains(results, outcome, methods=shown), print_table=True))
        if growing or not on_first_page:
            yield from self.layout.show(self.chosen.scores(outcome))
        yield from self.layout.show(replace(comparisons.differences(results, outcome), figure=None))
        if results.kind(outcome).decisions:
            curves = (draw(results, outcome, methods=shown) for draw in (performance.roc, performance.precision_recall))
            yield from self.layout.pair(outcome, *curves)
        yield from self.layout.show(*(draw(results, outcome) for draw in self._details))

    @property
    def _details(self) -> list[Callable[[Results, str], Exhibit]]:
        protocol = self.results.study.protocol
        # DeLong's test compares single fitted models, so it suits a study without a learning curve.
        single = protocol.tests_everyone and not protocol.domain and protocol.fractions == [1.0]
        found = [comparisons.by_repeat, comparisons.delong] if single else []
        return [*found, comparisons.wilcoxon, partial(comparisons.borrowed, methods=self.chosen.with_facts)]

    def _clinical(self, outcome: str) -> Iterator[Block]:
        results, shown = self.results, self.chosen.shown(outcome)
        calibration = clinical.calibration(results, outcome, methods=shown)
        histogram = clinical.histogram(results, outcome, methods=self.chosen.recommended(outcome))
        if not results.kind(outcome).decisions:
            yield from self.layout.show(calibration, histogram, self.chosen.calibration_scores(outcome, None))
            return
        yield from self.layout.pair(outcome, calibration, clinical.net_benefit(results, outcome, methods=shown))
        yield from self.layout.show(histogram)
        yield from self.layout.show(self.chosen.calibration_scores(outcome, None), self.chosen.alerts(outcome, None))

    # Many outcomes together

    def _overview(self) -> Iterator[Block]:
        results, scored = self.results, self.chosen.scored
        if len(results.outcomes) > _ON_FIRST_PAGE or "summary" not in self.printed:
            yield from self.layout.show(comparisons.verdicts(results))
        yield from self.layout.panels(lambda outcome: self.chosen.curve(outcome, counted=False), scored)
        for metric in dict.fromkeys(map(results.metric, scored)):
            yield from self.layout.show(performance.by_outcome(results, metric=metric))
        yield from self.layout.show(replace(performance.averages(results), figure=None))
        for draw in self._details:
            yield from self.layout.show(
                self.layout.stacked({outcome: draw(results, outcome) for outcome in scored[:PANELS]})
            )
        for outcome in scored if len(scored) <= PANELS else []:
            verdict = results.verdict(outcome)
            yield heading(f"{outcome}: {verdict.headline}", 3)
            yield bullets(verdict.sentences())
