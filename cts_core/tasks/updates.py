"""Is a model ageing, and which update repairs it? Updates learn and are tested period by period."""

from dataclasses import replace

from cts_core.report.exhibit import Exhibit
from cts_core.studies import drift
from cts_core.studies.results import Reportable, Results
from cts_core.studies.results.conclusion import Conclusion
from cts_core.tasks.base import verdict_of
from cts_core.tasks.compare import Compare
from cts_core.tasks.monitor.over_time import NextStep, OverTime


class CompareUpdates(OverTime, Compare):
    without_comparison = "No update is advised until the data have been checked. The scores are below."

    def conclusion(self, results: Reportable, outcome: str) -> Conclusion:
        """Where it advises an update, it also says how sure that is, and what qualifies it."""
        conclusion = super().conclusion(results, outcome)
        comparison = self.comparison(results, outcome)
        if not comparison:
            return conclusion
        return replace(
            conclusion,
            certainty=comparison.certainty or conclusion.certainty,
            concerns=tuple(dict.fromkeys([*conclusion.concerns, *comparison.concerns])),
            predictors=comparison.predictors,
        )

    def comparison(self, results: Reportable, outcome: str) -> Conclusion | None:
        """The verdict is the advice, unless the data must be mended first. No update repairs a faulty feed."""
        return None if drift.finding(results, outcome).doubts_data else verdict_of(results, outcome)

    def next_step(self, results: Results, outcome: str) -> NextStep | None:
        if results.study.protocol.replay:
            return "save the new model"
        return "replay the periods" if len(results.periods) > 1 else None

    def period_tabs(self, results: Results, outcome: str) -> list[str]:
        return ["Updates", *super().period_tabs(results, outcome)]


class ReplayRemedies(OverTime, Compare):
    """The updates are replayed on the periods since an alarm. The change is known, so the answer is the best update."""

    def conclusion(self, results: Reportable, outcome: str) -> Conclusion:
        return verdict_of(results, outcome)

    def next_step(self, results: Results, outcome: str) -> NextStep | None:
        return "save the new model"

    def notice(self, results: Results, outcome: str) -> str:
        return ""

    def period_charts(self, results: Reportable, outcome: str) -> list[Exhibit]:
        return []

    def period_tabs(self, results: Results, outcome: str) -> list[str]:
        return ["Updates"]
