"""The tables of the papers' own tests. `Results` describes the arguments that they share."""

from itertools import combinations

import pandas as pd

from cts_core.outcomes.binary import Binary
from cts_core.stats.classic import DeLong, rank_sum
from cts_core.stats.comparisons import sidak
from cts_core.studies.results.record import Period
from cts_core.studies.results.scores import Methods, ScoreTables

NOT_FOR_DECISIONS = (
    "Not for decisions: this test counts every bootstrap resample as a new patient, "
    "so it finds differences between equally good methods."
)
# The paper's seven fractions, by its five metrics for an event and two for an amount.
_EVENT_COMPARISONS, _AMOUNT_COMPARISONS = 35, 14


class PaperTables(ScoreTables):
    def wilcoxon(
        self, outcome: str, fraction: float | None = None, metric: str | None = None, period: Period = None
    ) -> pd.DataFrame:
        """The rank-sum test of the "da-itl" preset; empty under any other.

        Columns: method, reference, estimate, p_value, note. The p-values have Bonferroni's correction for the paper's
        35 comparisons, or 14 for an amount.
        """
        estimates = self.estimates(outcome, fraction, metric, period) if self.preset == "da-itl" else {}
        scores = {method: each.value + each.bootstrap_deviations for method, each in estimates.items()}
        comparisons, rows = _AMOUNT_COMPARISONS if "mae" in self.metrics(outcome) else _EVENT_COMPARISONS, []
        for method, other in self._pairs(list(estimates)):
            gap = estimates[method] - estimates[other]
            p = min(1.0, rank_sum(scores[method], scores[other]) * comparisons)
            rows.append((method, other, float(gap.value), p, NOT_FOR_DECISIONS))
        return pd.DataFrame(rows, columns=["method", "reference", "estimate", "p_value", "note"])

    def by_repeat(
        self, outcome: str, fraction: float | None = None, methods: Methods = None, period: Period = None
    ) -> pd.DataFrame:
        """Each repeat's AUROC with DeLong's interval.

        Columns: method, repeat (from 0), auroc, low, high, seconds (summed over folds), problem.
        """
        fraction = self.fraction(outcome, fraction, period)
        fits = self.fits_at(outcome, fraction, period)
        seconds = fits.groupby(["method", "repeat"], observed=True)["seconds"].sum()
        rows = [
            (method, repeat, area.value, *area.interval(), seconds[method, repeat], area.problem)
            for method, areas in self._areas(outcome, fraction, methods, period).items()
            for repeat, area in areas.items()
        ]
        return pd.DataFrame(rows, columns=["method", "repeat", "auroc", "low", "high", "seconds", "problem"])

    def delong(
        self, outcome: str, fraction: float | None = None, methods: Methods = None, period: Period = None
    ) -> pd.DataFrame:
        """DeLong's test of every pair of methods, within each repeat.

        Columns: repeat, method, reference, estimate (the difference in AUROC), p_value (Dunn-Sidak), problem.
        """
        areas = self._areas(outcome, fraction, methods, period)
        pairs, rows = list(combinations(areas, 2)), []
        for method, other in pairs:
            for repeat in areas[method].keys() & areas[other].keys():
                gap = areas[method][repeat] - areas[other][repeat]
                rows.append((repeat, method, other, gap.value, sidak(gap.p, len(pairs)), gap.problem))
        table = pd.DataFrame(rows, columns=["repeat", "method", "reference", "estimate", "p_value", "problem"])
        return table.sort_values("repeat", kind="stable", ignore_index=True)

    def _areas(
        self, outcome: str, fraction: float | None, methods: Methods, period: Period
    ) -> dict[str, dict[int, DeLong]]:
        fraction = self.fraction(outcome, fraction, period)
        return {
            method: {
                int(repeat): DeLong.of(held.outcome.values, risk, self.scorer.patients[held.rows])
                for repeat, risk in zip(held.repeats, held.predictions, strict=True)
            }
            for method in self._chosen(methods)
            if self.kind(outcome) is Binary and (held := self.held_out(outcome, method, fraction, period))
        }
