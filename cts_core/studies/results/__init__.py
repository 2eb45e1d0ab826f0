"""Every table that follows from a run's predictions.

Arguments that the tables share:
    fraction  None is the largest that has been scored.
    methods   None is all of them. A method with no fit there has no rows.
    metric    None is the outcome's main one: AUROC, or the mean absolute error.
    period    None, in a study by period, averages scores over the periods, and pools the rows of curves and subgroups.
    group     (column, level), as `Results.groups` names them: only those test patients.
`estimate` is the mean over repeats, and `low` and `high` are its 95% interval. What cannot be estimated is NaN.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from cts_core.errors import InputError, unknown
from cts_core.evaluation import curves
from cts_core.evaluation.scoring import HeldOut
from cts_core.outcomes.binary import Binary
from cts_core.stats.classic import DeLong, wilcoxon
from cts_core.stats.comparisons import corrected_p, shared_tail, sidak
from cts_core.stats.estimates import FEW_EVENTS, Estimate
from cts_core.stats.metrics import BINARY, METRICS
from cts_core.studies.points import SIZES
from cts_core.studies.results.evidence import Worth
from cts_core.studies.results.record import Group, Record, remembered
from cts_core.studies.results.verdict import Verdict

Methods = Sequence[str] | None
INTERVAL = ["estimate", "low", "high"]
SPREAD = ["repeats", "spread", "lowest", "highest"]
NOT_ESTIMABLE = "not estimable: too few events"
NOT_FOR_DECISIONS = (
    "Not for decisions: this test counts every bootstrap resample as a new patient, "
    "so it finds differences between equally good methods."
)


class Results(Record):
    """What a study found. It reads lazily, and can be opened while the study runs."""

    @remembered
    def verdict(self, outcome: str | None = None, fraction: float | None = None, period: str | None = None) -> Verdict:
        """Borrow, adapt, train locally or collect more, in a few plain sentences."""
        outcome = outcome or self.outcomes[0]
        return Verdict(self, outcome, self.fraction(outcome, fraction, period), period)

    def worth(self, outcome: str, period: str | None = None) -> pd.DataFrame:
        """fraction, patients, matched, low, high: the local patients who match the best transfer method without it.

        Nothing is extrapolated: 0 stands for fewer than were measured, and infinity for more.
        """
        return pd.DataFrame(self.verdict(outcome, None, period).worth, columns=Worth._fields)

    def learning_curve(
        self, outcome: str, metric: str | None = None, methods: Methods = None, period: str | None = None
    ) -> pd.DataFrame:
        """method, fraction, n_labelled, n_patients, n_events, estimate, low, high, repeats, spread, lowest, highest.

        The last three show how much one draw differs from another: the standard deviation and range of the
        repeats' scores. The sizes are of one draw (stays, patients, events).
        """
        metric, rows = self.metric(outcome, metric), []
        for method, fraction in product(self._chosen(methods), self.fractions(outcome, period)):
            if (table := self._performance(outcome, method, fraction, period)) is not None:
                rows.append((method, fraction, *self.sizes(outcome, fraction, period), *table[metric]))
        return pd.DataFrame(rows, columns=["method", "fraction", *SIZES, *INTERVAL, *SPREAD])

    def performance(
        self, outcome: str, fraction: float | None = None, methods: Methods = None, period: str | None = None
    ) -> pd.DataFrame:
        """method, metric, estimate, low, high, repeats, spread, lowest, highest: every metric at one fraction."""
        fraction = self.fraction(outcome, fraction, period)
        tables = {
            method: self._performance(outcome, method, fraction, period) or {} for method in self._chosen(methods)
        }
        rows = [(method, metric, *row) for method, table in tables.items() for metric, row in table.items()]
        return pd.DataFrame(rows, columns=["method", "metric", *INTERVAL, *SPREAD])

    def leading(self, outcome: str, count: int = 5) -> list[str]:
        """The methods to show first: the best of each role, then the next best, judged over the whole curve."""
        curve = self.learning_curve(outcome)
        curve["merit"] = curve["estimate"] * METRICS[self.metric(outcome)].sign
        merit = curve.pivot(index="method", columns="fraction", values="merit")
        ranked = list(merit.fillna(merit.min()).mean(axis=1).sort_values(ascending=False, kind="stable").index)
        first = {self.role(method): method for method in reversed(ranked)}.values()
        chosen = list(dict.fromkeys([*sorted(first, key=ranked.index), *ranked, *self.methods]))[:count]
        return [method for method in self.methods if method in chosen]

    def differences(
        self,
        outcome: str,
        fraction: float | None = None,
        metric: str | None = None,
        methods: Methods = None,
        period: str | None = None,
        reference: str | None = None,
    ) -> pd.DataFrame:
        """method, reference, estimate (method minus reference), low, high, p_value, better (a name, or "").

        Every transfer method against every local one; all pairs if there is only one kind; or all against
        `reference`. The intervals hold together with 95% confidence, and the p-values are corrected to match.
        """
        metric = self.metric(outcome, metric)
        estimates = self.estimates(outcome, fraction, metric, period)
        gaps = {(a, b): estimates[a] - estimates[b] for a, b in self._pairs(list(estimates), methods, reference)}
        tail, rows = shared_tail(list(gaps.values()), sides=2), []
        for (method, other), gap in gaps.items():
            low, high = (METRICS[metric].possible(float(end)) for end in gap.interval(tail=tail))
            ahead = METRICS[metric].sign * ((low > 0) - (high < 0)) * (gap.effective_size >= FEW_EVENTS)
            p = corrected_p(gap, tail) if np.isfinite(low) else np.nan
            rows.append((method, other, float(gap.value), low, high, p, {1: method, -1: other, 0: ""}[ahead]))
        return pd.DataFrame(rows, columns=["method", "reference", *INTERVAL, "p_value", "better"])

    def wilcoxon(
        self, outcome: str, fraction: float | None = None, metric: str | None = None, period: str | None = None
    ) -> pd.DataFrame:
        """method, reference, estimate, p_value (Bonferroni), note. Empty unless the preset is "da-itl"."""
        estimates = self.estimates(outcome, fraction, metric, period) if self.preset == "da-itl" else {}
        pairs, rows = self._pairs(list(estimates)), []
        for method, other in pairs:
            gap = estimates[method] - estimates[other]
            p = min(1.0, wilcoxon(gap.value + gap.bootstrap_deviations) * len(pairs))
            rows.append((method, other, float(gap.value), p, NOT_FOR_DECISIONS))
        return pd.DataFrame(rows, columns=["method", "reference", "estimate", "p_value", "note"])

    def by_repeat(
        self, outcome: str, fraction: float | None = None, methods: Methods = None, period: str | None = None
    ) -> pd.DataFrame:
        """method, repeat (from 0), auroc, low, high (DeLong), seconds (summed over folds), problem."""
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
        self, outcome: str, fraction: float | None = None, methods: Methods = None, period: str | None = None
    ) -> pd.DataFrame:
        """repeat, method, reference, estimate (difference in AUROC), p_value (Dunn-Sidak, within a repeat), problem."""
        areas = self._areas(outcome, fraction, methods, period)
        pairs, rows = list(combinations(areas, 2)), []
        for method, other in pairs:
            for repeat in areas[method].keys() & areas[other].keys():
                gap = areas[method][repeat] - areas[other][repeat]
                rows.append((repeat, method, other, gap.value, sidak(gap.p, len(pairs)), gap.problem))
        table = pd.DataFrame(rows, columns=["repeat", "method", "reference", "estimate", "p_value", "problem"])
        return table.sort_values("repeat", kind="stable", ignore_index=True)

    def over_outcomes(
        self, fraction: float | None = None, methods: Methods = None, period: str | None = None
    ) -> pd.DataFrame:
        """method, fraction, metric (auroc, auprc), average (micro, macro, weighted), estimate, low, high, outcomes.

        Over the binary outcomes, if there are several; here None is every fraction. Micro pools all predictions,
        macro is the plain mean, and weighted counts each outcome by its test events. A method has rows only
        where it was scored on all of them.
        """
        rows: list[tuple[Any, ...]] = []
        for method, share, outcomes, pooled in self._pooled_outcomes(fraction, methods, period):
            parts = [scored.estimate for name in outcomes if (scored := self.scored(name, method, share, period))]
            averages = {
                "micro": self.scorer.score(pooled).estimate,
                "macro": Estimate.mean(parts),
                "weighted": Estimate.mean(parts, [self.test_size(name, period).events for name in outcomes]),
            }
            for metric, (name, average) in product(["auroc", "auprc"], averages.items()):
                estimate = average[list(BINARY).index(metric)]
                ends = map(float, estimate.interval("share"))
                rows.append((method, share, metric, name, float(estimate.value), *ends, len(outcomes)))
        return pd.DataFrame(rows, columns=["method", "fraction", "metric", "average", *INTERVAL, "outcomes"])

    def roc(
        self,
        outcome: str,
        fraction: float | None = None,
        methods: Methods = None,
        period: str | None = None,
        group: Group | None = None,
    ) -> pd.DataFrame:
        """method, false_positive_rate, sensitivity: the mean curve over repeats."""
        tables = {method: curves.roc(held) for method, held in self._risks(outcome, fraction, methods, period, group)}
        return _by_method(tables, ["false_positive_rate", "sensitivity"])

    def precision_recall(
        self,
        outcome: str,
        fraction: float | None = None,
        methods: Methods = None,
        period: str | None = None,
        group: Group | None = None,
    ) -> pd.DataFrame:
        """method, recall, precision: the mean curve over repeats."""
        risks = self._risks(outcome, fraction, methods, period, group)
        return _by_method({method: curves.precision_recall(held) for method, held in risks}, ["recall", "precision"])

    def calibration(
        self,
        outcome: str,
        fraction: float | None = None,
        methods: Methods = None,
        period: str | None = None,
        group: Group | None = None,
    ) -> pd.DataFrame:
        """method, n, events, predicted, observed, low, high: up to ten bins of equal size, lowest predictions first.

        `n` and `events` are means over repeats. For a continuous outcome, `events` is NaN.
        """
        estimable = self._estimable(outcome, fraction, methods, period, group)
        tables = {method: self._calibration(held) for method, held in estimable}
        return _by_method(tables, ["n", "events", "predicted", "observed", "low", "high"])

    def net_benefit(
        self,
        outcome: str,
        fraction: float | None = None,
        methods: Methods = None,
        period: str | None = None,
        group: Group | None = None,
    ) -> pd.DataFrame:
        """method, threshold, estimate, low, high, treat_all: the decision curve. Treating nobody is zero."""
        risks = self._risks(outcome, fraction, methods, period, group)
        tables = {method: self._net_benefit(held, min(0.9, 5 * self.threshold(outcome))) for method, held in risks}
        return _by_method(tables, ["threshold", *INTERVAL, "treat_all"])

    def at_threshold(
        self,
        outcome: str,
        threshold: float | None = None,
        fraction: float | None = None,
        methods: Methods = None,
        period: str | None = None,
        group: Group | None = None,
    ) -> pd.DataFrame:
        """method, metric (sensitivity, specificity, ppv, npv, alerts per 100, net_benefit), estimate, low, high.

        An alert is a risk of at least `threshold`; None is `Results.threshold`.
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
        period: str | None = None,
        threshold: float | None = None,
    ) -> pd.DataFrame:
        """group, n, events, method, metric, estimate, low, high, note: every level of a column, blanks included.

        It has the outcome's metrics, and for a binary one those of `at_threshold`, which take the place of any
        with the same name. Where events are few, the numbers are NaN and `note` says so.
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

    def prepare(self) -> None:
        """Store the resampled scores that the tables need, and drop those of predictions that have been replaced."""
        needed = [held for outcome in self.outcomes for held in self.points(outcome).values()]
        needed += [pooled for *_, pooled in self._pooled_outcomes(None, None, None)]
        self.scorer.keep_only(needed)

    def _chosen(self, methods: Methods) -> list[str]:
        for method in methods or []:
            if method not in self.methods:
                raise unknown("method", method, self.methods, "this run")
        return self.methods if methods is None else list(methods)

    def _pairs(self, scored: list[str], methods: Methods = None, reference: str | None = None) -> list[tuple[str, str]]:
        shown = [method for method in self._chosen(methods) if method in scored]
        if reference:
            references = [each for each in self._chosen([reference]) if each in scored]
            return list(product([method for method in shown if method != reference], references))
        local = [method for method in shown if self.role(method) == "local"]
        return list(product([method for method in shown if method not in local], local)) or list(combinations(shown, 2))

    @remembered
    def _performance(
        self, outcome: str, method: str, fraction: float, period: str | None, group: Group | None = None
    ) -> dict[str, tuple[float, ...]] | None:
        if not (scored := self.scored(outcome, method, fraction, period, group)):
            return None
        repeats = pd.DataFrame(scored.by_repeat)
        spread = np.transpose([repeats.std(), repeats.min(), repeats.max()])
        intervals = scored.intervals(self.metrics(outcome))
        return {
            name: (*ends, len(repeats), *apart) for (name, ends), apart in zip(intervals.items(), spread, strict=True)
        }

    def _estimable(
        self, outcome: str, fraction: float | None, methods: Methods, period: str | None, group: Group | None
    ) -> Iterator[tuple[str, HeldOut]]:
        fraction = self.fraction(outcome, fraction, period)
        for method in self._chosen(methods):
            held = self.held_out(outcome, method, fraction, period, group)
            if held and self.scorer.effective_size(held) >= (FEW_EVENTS if group else 1):
                yield method, held

    def _risks(
        self, outcome: str, fraction: float | None, methods: Methods, period: str | None, group: Group | None
    ) -> Iterator[tuple[str, HeldOut]]:
        """An outcome without decisions has none of their tables."""
        if self.kind(outcome).decisions:
            yield from self._estimable(outcome, fraction, methods, period, group)

    @remembered
    def _calibration(self, held: HeldOut) -> pd.DataFrame:
        return curves.calibration(self.scorer, held)

    @remembered
    def _net_benefit(self, held: HeldOut, highest_threshold: float) -> pd.DataFrame:
        return curves.net_benefit(self.scorer, held, np.linspace(0, highest_threshold, 31))

    def _areas(
        self, outcome: str, fraction: float | None, methods: Methods, period: str | None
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

    def _pooled_outcomes(
        self, fraction: float | None, methods: Methods, period: str | None
    ) -> Iterator[tuple[str, float, list[str], HeldOut]]:
        outcomes = [name for name in self.outcomes if self.kind(name) is Binary and self.fractions(name, period)]
        outcomes = [name for name in outcomes if 0 < (size := self.test_size(name, period)).events < size.stays]
        if len(outcomes) < 2:
            return
        for method, share in product(self._chosen(methods), [fraction] if fraction else self.fractions(None, period)):
            parts = [held for name in outcomes if (held := self.held_out(name, method, share, period))]
            if len(parts) == len(outcomes) and (pooled := HeldOut.pool(parts)):
                yield method, share, outcomes, pooled


def _by_method(tables: dict[str, pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    frames = [table.assign(method=method)[["method", *columns]] for method, table in tables.items()]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=["method", *columns])
