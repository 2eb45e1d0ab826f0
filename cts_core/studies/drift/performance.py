"""Checks that need outcomes: which periods have theirs, and whether calibration or discrimination has changed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from cts_core.methods.gbm import SOURCE_ERROR, SOURCE_SCORE
from cts_core.outcomes import Outcome
from cts_core.stats.sequential import CHARTS, ChartState, PeriodScore, mae, pooled

CHECKS = ["period", "kind", "state", "metric", "since", "until", "value", "error", "reference", "evidence"]
CHECKS += ["own", "own_error"]

_COMPLETE, _MIN_KNOWN = 0.9, 0.25
_HEAVIEST = 10
"""The most patients that one who was followed to the horizon may stand for."""


@dataclass(frozen=True, eq=False)
class Watched:
    """An unchanged model's predictions for some stays, whose outcomes need not be known."""

    outcome: Outcome
    predictions: np.ndarray
    patients: np.ndarray
    """A number for each stay."""
    rows: dict[str, np.ndarray]
    """By period, in order."""
    baseline: list[str] = field(default_factory=list)
    lag: int = 0
    """How many periods later the outcomes of a period are final."""
    references: Mapping[str, PeriodScore] = field(default_factory=dict)
    """By metric, what the model's card or its source says."""
    usual_known: float | None = None
    """The share of stays that had an outcome in earlier periods, which trained the model."""
    calibrated: bool = True
    """False for a score that only ranks patients."""

    def due(self) -> list[str]:
        """The periods whose outcomes have arrived. No period's answer depends on the outcomes of a later one.

        Events are often recorded sooner than their absence, so a period with more blanks than usual has to wait. If
        outcomes are never nearly complete, the usual share is known only from the second period on."""
        due, complete, first = [], [] if self.usual_known is None else [self.usual_known], None
        for period, rows in list(self.rows.items())[: max(len(self.rows) - self.lag, 0)]:
            known = self.outcome.take(rows[self.outcome.eligible[rows]])
            share = len(known) / max(len(rows), 1)
            if share < _MIN_KNOWN * min(complete, default=1):
                continue
            usual = float(np.median(complete)) if complete else first
            if share < _COMPLETE and period not in self.baseline:
                first = first or share
                noise = 2 * np.sqrt((usual or 0) * (1 - (usual or 0)) / len(rows))
                if usual is None or share < _COMPLETE * usual - noise:
                    continue
            complete.append(share)
            weights = known.sample_weights
            if np.isfinite(weights).all() and 0 < weights.max() <= _HEAVIEST:
                due.append(period)
        return due

    def checks(self) -> pd.DataFrame:
        """A row of `CHECKS` for each period and kind, calibration or discrimination.

        `state` is alarm, clear or unknown. `value` and its `error` are pooled from `since` to `until`, and `own` is
        the metric in the period alone."""
        kinds = {"calibration": self.outcome.calibration_metrics[0], "discrimination": next(iter(self.outcome.metrics))}
        due = self.due()
        rows = [row for kind, metric in kinds.items() for row in self._checks(kind, metric, due)]
        return pd.DataFrame(rows, columns=CHECKS)

    def _checks(self, kind: str, metric: str, due: list[str]) -> Iterator[dict[str, Any]]:
        chart, names = CHARTS[metric], list(self.rows)
        usable = due if self.calibrated or kind != "calibration" else []
        readings = {period: found for period in usable if (found := chart.read(*self._arrays(period)))}
        after = names.index(self.baseline[-1]) + 1 if self.baseline else 0
        judged = [period for period in names[after:] if period in readings]
        reference = self.references.get(metric) or (None if chart.ideal is None else PeriodScore(chart.ideal, 0.0))
        if self.baseline:
            own = [readings[period] for period in self.baseline if period in readings]
            reference, judged = (pooled(own), judged) if own else (None, [])
        looks: dict[str, ChartState | None] = {}
        if judged:
            error = mae(*self._arrays(next(iter(readings)))) if chart.in_errors else None
            fixed = bool(self.baseline) or chart.ideal is not None
            found_looks = chart.watch(
                [readings[each] for each in judged], reference, fixed, error.value if error else 1
            )
            looks = dict(zip(judged, found_looks, strict=True))
        latest: dict[str, Any] = {"state": "unknown", "since": "", "until": ""}
        for at, period in enumerate(names):
            final = names[at - self.lag] if at >= self.lag else ""
            if look := looks.get(final):
                latest = {
                    "state": "alarm" if look.alarm else "clear" if look.clear else "unknown",
                    "since": judged[look.start],
                    "until": final,
                    "value": look.reading.value,
                    "error": np.sqrt(look.reading.variance),
                    "reference": look.reference.value,
                    "evidence": look.evidence,
                }
            elif final not in due and latest["state"] == "clear":  # An alarm stands until outcomes end it.
                latest = latest | {"state": "unknown"}
            alone = readings.get(period, PeriodScore(np.nan, np.nan))
            yield latest | {
                "period": period,
                "kind": kind,
                "metric": metric,
                "own": alone.value,
                "own_error": np.sqrt(alone.variance),
            }

    def _arrays(self, period: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        rows = self.rows[period][self.outcome.eligible[self.rows[period]]]
        known = self.outcome.take(rows)
        return known.values, self.predictions[rows], known.sample_weights, pd.factorize(self.patients[rows])[0]


def references(kind: type[Outcome], facts: Mapping[str, float], card: Mapping[str, Any]) -> dict[str, PeriodScore]:
    """By metric, what a model's fit says of it, or its card's `performance`, `stays` and `events`."""
    main, level, found = next(iter(kind.metrics)), kind.calibration_metrics[0], {}
    if SOURCE_SCORE in facts:
        found[main] = PeriodScore(facts[SOURCE_SCORE], facts[SOURCE_ERROR] ** 2)
    for metric, (value, low, high) in (card.get("performance") or {}).items():
        if metric in (main, level) and low is not None and high is not None:
            found[metric] = PeriodScore(value, ((high - low) / 2 / 1.96) ** 2)
    if ideal := CHARTS[level].ideal:
        # A model inherits the sampling error of its own event rate, and that is no drift.
        stays, events = card.get("stays"), card.get("events")
        found[level] = PeriodScore(ideal, 1 / events - 1 / stays if stays and events else 0.0)
    return found
