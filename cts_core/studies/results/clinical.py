"""The tables of curves, alerts and subgroups. `Results` describes the arguments that they share."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import pandas as pd

from cts_core.errors import InputError
from cts_core.evaluation import curves
from cts_core.evaluation.scoring import HeldOut
from cts_core.stats.comparisons import shared_tail
from cts_core.stats.estimates import FEW_EVENTS, Estimate
from cts_core.studies.results.record import Group, Period
from cts_core.studies.results.scores import INTERVAL, Methods, ScoreTables
from cts_core.studies.results.stored import remembered


class ClinicalTables(ScoreTables):
    def roc(
        self,
        outcome: str,
        fraction: float | None = None,
        methods: Methods = None,
        period: Period = None,
        group: Group | None = None,
    ) -> pd.DataFrame:
        """Each method's ROC curve, averaged over repeats. Columns: method, false_positive_rate, sensitivity."""
        tables = {method: curves.roc(held) for method, held in self._risks(outcome, fraction, methods, period, group)}
        return _by_method(tables, ["false_positive_rate", "sensitivity"])

    def precision_recall(
        self,
        outcome: str,
        fraction: float | None = None,
        methods: Methods = None,
        period: Period = None,
        group: Group | None = None,
    ) -> pd.DataFrame:
        """Each method's precision-recall curve, averaged over repeats. Columns: method, recall, precision."""
        risks = self._risks(outcome, fraction, methods, period, group)
        return _by_method({method: curves.precision_recall(held) for method, held in risks}, ["recall", "precision"])

    def calibration(
        self,
        outcome: str,
        fraction: float | None = None,
        methods: Methods = None,
        period: Period = None,
        group: Group | None = None,
    ) -> pd.DataFrame:
        """The observed against the predicted outcome, in up to ten bins of equal size, lowest predictions first.

        Columns: method, n, events, predicted, observed, low, high. `n` and `events` are means over repeats. For a
        continuous outcome, `events` is NaN.
        """
        estimable = self._estimable(outcome, fraction, methods, period, group)
        tables = {method: self._calibration(held) for method, held in estimable}
        return _by_method(tables, ["n", "events", "predicted", "observed", "low", "high"])

    def calibration_curve(
        self,
        outcome: str,
        fraction: float | None = None,
        methods: Methods = None,
        period: Period = None,
        group: Group | None = None,
    ) -> pd.DataFrame:
        """A smooth calibration curve with its pointwise 95% band. Columns: method, predicted, observed, low, high."""
        estimable = self._estimable(outcome, fraction, methods, period, group)
        tables = {method: self._calibration_curve(held) for method, held in estimable}
        return _by_method(tables, ["predicted", "observed", "low", "high"])

    def histogram(
        self,
        outcome: str,
        fraction: float | None = None,
        methods: Methods = None,
        period: Period = None,
        group: Group | None = None,
    ) -> pd.DataFrame:
        """How many stays have each prediction, as a mean over repeats. Columns: method, start, end, n."""
        estimable = self._estimable(outcome, fraction, methods, period, group)
        return _by_method({method: curves.histogram(held) for method, held in estimable}, ["start", "end", "n"])

    def net_benefit(
        self,
        outcome: str,
        fraction: float | None = None,
        methods: Methods = None,
        period: Period = None,
        group: Group | None = None,
    ) -> pd.DataFrame:
        """The decision curve (treating nobody is 0). Columns: method, threshold, estimate, low, high, treat_all."""
        risks = self._risks(outcome, fraction, methods, period, group)
        highest = max(min(0.9, 5 * self.threshold(outcome)), self.threshold(outcome))
        tables = {method: self._net_benefit(held, highest) for method, held in risks}
        return _by_method(tables, ["threshold", *INTERVAL, "treat_all"])

    def at_threshold(
        self,
        outcome: str,
        threshold: float | None = None,
        fraction: float | None = None,
        methods: Methods = None,
        period: Period = None,
        group: Group | None = None,
    ) -> pd.DataFrame:
        """Sensitivity, specificity, PPV, NPV, alerts per 100 patients and net benefit at an alert threshold.

        Columns: method, metric, estimate, low, high. An alert is a risk of at least `threshold`, which is by default
        `Results.threshold`.
        """
        threshold = self.threshold(outcome) if threshold is None else threshold
        if not 0 <= threshold < 1:
            raise InputError(f"The threshold is {threshold}. Give a risk from 0 to below 1, such as 0.1 for 10%.")
        risks = self._risks(outcome, fraction, methods, period, group)
        tables = {method: curves.at_threshold(self.scorer, held, threshold) for method, held in risks}
        return _by_method(tables, ["metric", *INTERVAL])

    def subgroups(
        self,
        outcome: str,
        column: str,
        fraction: float | None = None,
        methods: Methods = None,
        period: Period = None,
        threshold: float | None = None,
    ) -> pd.DataFrame:
        """The scores in every level of `column`, blanks included.

        Columns: group, n, events, method, metric, estimate, low, high, note. It has the outcome's metrics, and for a
        binary one those of `at_threshold`, which take the place of any with the same name. Where events are few, the
        numbers are NaN and `note` says so.
        """
        fraction, kind, rows = self.fraction(outcome, fraction, period), self.kind(outcome), []
        names = list(kind.metrics | kind.decisions)
        present = [method for method in self._chosen(methods) if self.held_out(outcome, method, fraction, period)]
        for level in self.groups(column):
            group = column, level
            size = self.test_size(outcome, period, group)
            found: dict[tuple[str, str], Sequence[float]] = {}
            for method, _ in self._estimable(outcome, fraction, present, period, group):
                table = self._performance(outcome, method, fraction, period, group) or {}
                found |= {(method, name): row[:3] for name, row in table.items()}
            alerts = self.at_threshold(outcome, threshold, fraction, present, period, group)
            found |= {(method, name): row for method, name, *row in alerts.itertuples(index=False)}
            for key in product(present if size.stays else [], names):
                note = "" if key in found else f"not estimable: too few {kind.words.scarce}"
                rows.append((level, size.stays, size.events, *key, *found.get(key, [np.nan] * 3), note))
        return pd.DataFrame(rows, columns=["group", "n", "events", "method", "metric", *INTERVAL, "note"])

    def subgroup_gaps(
        self,
        outcome: str,
        column: str,
        fraction: float | None = None,
        methods: Methods = None,
        period: Period = None,
        threshold: float | None = None,
    ) -> pd.DataFrame:
        """Each level of `column` against its largest, the reference. Levels with few events are left out.

        Columns: group, reference, method, metric, estimate (group minus reference), low, high. For one method and
        metric, the intervals hold together with 95% confidence.
        """
        kind, rows = self.kind(outcome), []
        threshold = self.threshold(outcome) if threshold is None else threshold
        sizes = {level: self.test_size(outcome, period, (column, level)).stays for level in self.groups(column)}
        scores: dict[str, dict[str, dict[str, Estimate]]] = {}
        for level in sizes:
            for method, held in self._estimable(outcome, fraction, methods, period, (column, level)):
                found = self.scorer.score(held).by_metric(kind.metrics)
                if kind.decisions:
                    found |= curves.decisions(self.scorer, held, threshold)
                scores.setdefault(method, {})[level] = found
        for method, by_level in scores.items():
            reference = max(by_level, key=lambda level: sizes[level])
            for metric, base in by_level.pop(reference).items():
                gaps = {level: found[metric] - base for level, found in by_level.items()}
                tail, unit = shared_tail(list(gaps.values()), sides=2), curves.unit_of(metric)
                for level, gap in gaps.items():
                    ends = (unit * float(end) for end in (gap.value, *gap.interval(tail=tail)))
                    rows.append((level, reference, method, metric, *ends))
        return pd.DataFrame(rows, columns=["group", "reference", "method", "metric", *INTERVAL])

    def _estimable(
        self, outcome: str, fraction: float | None, methods: Methods, period: Period, group: Group | None
    ) -> Iterator[tuple[str, HeldOut]]:
        fraction = self.fraction(outcome, fraction, period)
        for method in self._chosen(methods):
            held = self.held_out(outcome, method, fraction, period, group)
            if held and self.scorer.effective_size(held) >= (FEW_EVENTS if group else 1):
                yield method, held

    def _risks(
        self, outcome: str, fraction: float | None, methods: Methods, period: Period, group: Group | None
    ) -> Iterator[tuple[str, HeldOut]]:
        """An outcome without decisions has none of their tables."""
        if self.kind(outcome).decisions:
            yield from self._estimable(outcome, fraction, methods, period, group)

    @remembered
    def _calibration(self, held: HeldOut) -> pd.DataFrame:
        return curves.calibration(self.scorer, held)

    @remembered
    def _calibration_curve(self, held: HeldOut) -> pd.DataFrame:
        return curves.calibration_curve(self.scorer, held)

    @remembered
    def _net_benefit(self, held: HeldOut, highest_threshold: float) -> pd.DataFrame:
        return curves.net_benefit(self.scorer, held, np.linspace(0, highest_threshold, 31))


def _by_method(tables: dict[str, pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    frames = [table.assign(method=method)[["method", *columns]] for method, table in tables.items()]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=["method", *columns])
