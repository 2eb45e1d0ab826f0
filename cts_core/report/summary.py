"""The two pages that a committee reads: the answer, then the evidence for it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pandas as pd

from cts_core.report import (
    account,
    clinical,
    committee,
    comparisons,
    drift,
    equations,
    monitoring,
    patients,
    performance,
    sites,
)
from cts_core.report.document import Block, answer, bullets, figure, heading, new_page, paragraph, table
from cts_core.report.exhibit import Exhibit, in_sentence
from cts_core.report.layout import IN_FULL, Layout
from cts_core.report.selection import Selection
from cts_core.studies.drift import is_remedy
from cts_core.studies.results import Results
from cts_core.studies.results.verdict import WHY

ON_FIRST_PAGE = 18
"""The most outcomes whose verdicts fit on the first page."""
_FEW_TERMS = 12


def leads_with_drift(results: Results, outcome: str) -> bool:
    """Whether the answer is how the unchanged model has aged, as on the Drift page, and not the verdict."""
    return bool(results.periods and not is_remedy(results.study) and drift.shown_finding(results, outcome).advice)


def advice(results: Results, outcome: str) -> tuple[str, str]:
    """What to do, and what most needs saying beside it: in a study by period, what has changed."""
    if leads_with_drift(results, outcome):
        found = drift.shown_finding(results, outcome)
        return found.advice, found.headline
    verdict = results.verdict(outcome)
    return verdict.headline, verdict.remark


@dataclass(frozen=True)
class Summary:
    results: Results
    chosen: Selection
    layout: Layout

    def pages(self) -> Iterator[Block]:
        outcomes = self.results.outcomes
        if self.results.study.protocol.monitors and len(outcomes) == 1 and len(self.results.table("monitored")):
            yield from committee.pages(self.layout, outcomes[0])
            return
        if len(outcomes) > IN_FULL:
            yield from self._verdicts()
        else:
            yield from map(self._answer, outcomes)
        if len(outcomes) == 1:
            yield from self._chart(outcomes[0])
            yield from self.why(outcomes[0], WHY)
        elif len(outcomes) <= IN_FULL:
            yield from self.curves()
        yield new_page()
        yield from self._patients()
        if len(outcomes) <= IN_FULL:
            for outcome in outcomes:
                yield from self._best_update(outcome)
        if len(outcomes) == 1:
            yield from self._evidence(outcomes[0])
        elif len(outcomes) <= IN_FULL:
            for outcome in outcomes:
                yield from self.why(outcome, f"{WHY}: {outcome}")
        else:
            yield from self.curves()

    def why(self, outcome: str, title: str) -> Iterator[Block]:
        results = self.results
        sentences = [] if results.study.protocol.monitors else results.verdict(outcome).sentences()
        if remark := advice(results, outcome)[1]:  # It stands under the advice.
            sentences = [each.replace(f" {remark}", "") for each in sentences]
        if leads_with_drift(results, outcome) and (details := drift.shown_finding(results, outcome).details):
            sentences = [f"The source model over time: {in_sentence(' '.join(details))}", *sentences]
        if sentences:
            yield heading(title)
            yield bullets(sentences)

    def curves(self) -> Iterator[Block]:
        """Every outcome's methods, in a panel each."""
        return self.layout.panels(lambda outcome: self.chosen.curve(outcome, counted=False), self.chosen.scored)

    def verdicts(self) -> Exhibit:
        """A row for each outcome: the advice, the advised method's score, and the gain from transfer if it is known."""
        results, gains = self.results, comparisons.verdicts(self.results)
        rows = gains.table.drop(columns=["Verdict", "Comparison"]).dropna(axis=1, how="all")
        rows.insert(1, "Advice", [" ".join(advice(results, name)) for name in results.outcomes])
        rows.insert(2, "Score", list(map(self._score, results.outcomes)))
        caption = "The score is that of the advised method, or of the one that came nearest, with its 95% interval."
        return replace(gains, table=rows, caption=f"{caption} {gains.caption}" if "Gain" in rows else caption)

    def _score(self, outcome: str) -> str:
        figures, metric = self.results.verdict(outcome).figures(), self.results.metric(outcome)
        return f"{self.results.metrics(outcome)[metric].label} {figures[0].value}" if figures else ""

    def _answer(self, outcome: str) -> Block:
        results = self.results
        if leads_with_drift(results, outcome):
            question = monitoring.question(results, outcome)
            figures = monitoring.figures(results, outcome)
        else:
            verdict = results.verdict(outcome)
            question = verdict.question()
            figures = verdict.figures()
        return answer(question, *advice(results, outcome), figures)

    def _best_update(self, outcome: str) -> Iterator[Block]:
        """The verdict's key figures, where those of the unchanged model have the first page."""
        results = self.results
        if leads_with_drift(results, outcome) and not results.study.protocol.monitors:
            verdict = results.verdict(outcome)
            rows = pd.DataFrame(verdict.figures(), columns=["Measure", "Result", "How to read it"])
            yield from self.layout.show(Exhibit("The leading option", f"{verdict.question()}.", rows))

    def _verdicts(self) -> Iterator[Block]:
        results, scored = self.results, self.chosen.scored
        yield paragraph(account.question(results))
        verdicts = self.verdicts()
        rest = " The section on performance has the other outcomes." if len(results.outcomes) > ON_FIRST_PAGE else ""
        yield table(replace(verdicts, caption=verdicts.caption + rest, table=verdicts.table[:ON_FIRST_PAGE]))
        if scored and len(results.outcomes) <= ON_FIRST_PAGE / 2:
            mean = performance.averages(results, methods=self.chosen.shown(*scored))
            if mean.figure:
                yield figure(mean.title, "The mean over the yes/no outcomes, with 95% intervals.", [mean])

    def _chart(self, outcome: str) -> Iterator[Block]:
        """The one that bears most on the question."""
        results = self.results
        if outcome not in self.chosen.scored:
            return iter(())
        if results.periods:
            by_period = (drift.scores(results, outcome, name) for name in clinical.main_metrics(results, outcome))
            return self.layout.pair(*by_period)
        if results.domains:
            method = sites.travelling(results, outcome)
            return self.layout.show(sites.forest(results, outcome, method, results.metric(outcome)))
        if len(results.fractions(outcome)) > 1:
            return self.layout.show(self.chosen.curve(outcome))
        return self.at_the_bedside(outcome)

    def _patients(self) -> Iterator[Block]:
        yield heading("Who was studied")
        yield paragraph(account.in_brief(self.results))
        if len(self.results.table("flow")):
            counts = patients.outcomes(self.results)
            if len(counts.table) > len(self.results.outcomes) + 1:  # A source's many outcomes wait for the appendix.
                own = counts.table[counts.table["Outcome"].isin(self.results.outcomes)]
                counts = replace(counts, table=own.dropna(axis=1, how="all"))
            yield from self.layout.show(counts)

    def _evidence(self, outcome: str) -> Iterator[Block]:
        if outcome in self.chosen.scored:
            yield heading("How the options did" if len(self.results.methods) > 1 else "How it did")
            yield from self.layout.show(self.chosen.scores(outcome))
            yield from self.at_the_bedside(outcome)
            if len(self.results.methods) == 1:
                yield from self._only_method(outcome, self.results.methods[0])

    def _only_method(self, outcome: str, method: str) -> Iterator[Block]:
        """With nothing to compare, there is room for its alerts, and for its equation if that is short."""
        if self.results.kind(outcome).decisions:
            yield from self.layout.show(self.chosen.alerts(outcome, None))
        if method in equations.methods_with_equation(self.results, outcome):
            equation = equations.equation(self.results, outcome, method)
            if len(equation.table) <= _FEW_TERMS and self.results.study.protocol.validates:
                yield from self.layout.show(equation)

    def at_the_bedside(self, outcome: str) -> Iterator[Block]:
        """Calibration, beside net benefit if the outcome has alerts."""
        results, shown = self.results, self.chosen.shown(outcome)
        exhibits = [clinical.calibration(results, outcome, methods=shown)]
        if results.kind(outcome).decisions:
            exhibits.append(clinical.net_benefit(results, outcome, methods=shown))
        return self.layout.pair(*exhibits)
