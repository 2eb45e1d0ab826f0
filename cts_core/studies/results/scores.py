"""The tables of scores and of their differences. `Results` describes the arguments that they share."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from cts_core.errors import unknown
from cts_core.evaluation.scoring import HeldOut
from cts_core.outcomes.binary import Binary
from cts_core.stats.comparisons import corrected_p, shared_tail
from cts_core.stats.estimates import FEW_EVENTS, Estimate
from cts_core.stats.metrics import BINARY, METRICS
from cts_core.studies.points import SIZES
from cts_core.studies.results.record import Group, Period, Record
from cts_core.studies.results.stored import remembered

Methods = Sequence[str] | None
INTERVAL = ["estimate", "low", "high"]
SPREAD = ["repeats", "spread", "lowest", "highest"]


class ScoreTables(Record):
    def learning_curve(
        self, outcome: str, metric: str | None = None, methods: Methods = None, period: Period = None
    ) -> pd.DataFrame:
        """One metric at every fraction.

        Columns: method, fraction, n_labelled, n_patients, n_events, estimate, low, high, repeats, spread, lowest,
        highest. The sizes are those of one draw. The last three show how much one draw differs from another: the
        standard deviation and range of the repeats' scores.
        """
        metric, rows = self.metric(outcome, metric), []
        for method, fraction in product(self._chosen(methods), self.fractions(outcome, period)):
            if (table := self._performance(outcome, method, fraction, period)) is not None:
                rows.append((method, fraction, *self.sizes(outcome, fraction, period), *table[metric]))
        return pd.DataFrame(rows, columns=["method", "fraction", *SIZES, *INTERVAL, *SPREAD])

    def performance(
        self, outcome: str, fraction: float | None = None, methods: Methods = None, period: Period = None
    ) -> pd.DataFrame:
        """Every metric at one fraction. Columns: method, metric, estimate, low, high, then as in `learning_curve`."""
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
        period: Period = None,
        reference: str | None = None,
    ) -> pd.DataFrame:
        """Paired differences between methods, whose intervals hold together with 95% confidence.

        Columns: method, reference, estimate (method minus reference), low, high, p_value (corrected to match), better
        (a method's name, or empty). Every transfer method is compared with every local one, and with itself under each
        other source. If there is only one kind, all pairs are; with `reference`, all methods against that one.
        """
        metric = self.metric(outcome, metric)
        estimates = self.estimates(outcome, fraction, metric, period)
        gaps = {(a, b): estimates[a] - estimates[b] for a, b in self._pairs(list(estimates), methods, reference)}
        tail, rows = shared_tail(list(gaps.values()), sides=2), []
        for (method, other), gap in gaps.items():
            low, high = (METRICS[metric].possible(float(end)) for end in gap.interval(tail=tail))
            sign, better = METRICS[metric].sign, ""
            if sign and gap.effective_size >= FEW_EVENTS and (low > 0 or high < 0):
                better = method if sign * low > 0 else other
            p = corrected_p(gap, tail) if np.isfinite(low) else np.nan
            rows.append((method, other, float(gap.value), low, high, p, better))
        return pd.DataFrame(rows, columns=["method", "reference", *INTERVAL, "p_value", "better"])

    def over_outcomes(
        self, fraction: float | None = None, methods: Methods = None, period: Period = None
    ) -> pd.DataFrame:
        """AUROC and AUPRC averaged over the binary outcomes, if there are several; by default at every fraction.

        Columns: method, fraction, metric, average, estimate, low, high, outcomes. The "micro" average pools all
        predictions, "macro" is the plain mean, and "weighted" counts each outcome by its test events. A method has rows
        only where it was scored on all the outcomes.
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
        if not 0 < len(local) < len(shown):
            return list(combinations(shown, 2))
        between_sources = [(a, b) for a, b in combinations(shown, 2) if a.partition("@")[0] == b.partition("@")[0]]
        return [*product([method for method in shown if method not in local], local), *between_sources]

    @remembered
    def _performance(
        self, outcome: str, method: str, fraction: float, period: Period, group: Group | None = None
    ) -> dict[str, tuple[float, ...]] | None:
        if not (scored := self.scored(outcome, method, fraction, period, group)):
            return None
        repeats = pd.DataFrame(scored.by_repeat)
        spread = np.transpose([repeats.std(), repeats.min(), repeats.max()])
        intervals = scored.intervals(self.metrics(outcome))
        return {
            name: (*ends, len(repeats), *apart) for (name, ends), apart in zip(intervals.items(), spread, strict=True)
        }

    def _pooled_outcomes(
        self, fraction: float | None, methods: Methods, period: Period
    ) -> Iterator[tuple[str, float, list[str], HeldOut]]:
        outcomes = [name for name in self.outcomes if self.kind(name) is Binary and self.fractions(name, period)]
        outcomes = [name for name in outcomes if 0 < (size := self.test_size(name, period)).events < size.stays]
        if len(outcomes) < 2:
            return
        for method, share in product(self._chosen(methods), [fraction] if fraction else self.fractions(None, period)):
            parts = [held for name in outcomes if (held := self.held_out(name, method, share, period))]
            if len(parts) == len(outcomes) and (pooled := HeldOut.pool(parts)):
                yield method, share, outcomes, pooled
