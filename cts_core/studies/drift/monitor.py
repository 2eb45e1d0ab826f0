"""Watching the unchanged source model of a study by period, and the tables in which a run stores what was seen.

Unlike the scores, these checks use every stay that the model has not learnt from, with or without an outcome.

    checks     `performance.CHECKS`, with `outcome`, and with rows of the kind "inputs" too.
    changes    outcome, period, variable, kind, now, usual, effect, matters: each input alarm, by its effect.
    monitored  outcome, period, stays, patients, predicted, known, events, due, baseline, mean, alerts, threshold,
               method.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cts_core.data.export import to_csv
from cts_core.data.periods import before, in_order, periods_of
from cts_core.data.tables import Tables
from cts_core.features.base import Inputs
from cts_core.features.terms import Terms
from cts_core.methods.base import Fitted
from cts_core.methods.gbm import SOURCE_SCORE
from cts_core.methods.source import Score, gives_risks
from cts_core.models.card import Card
from cts_core.models.translation import Translated, score_name
from cts_core.protocols.by_period import ByPeriod
from cts_core.rounding import significant
from cts_core.sources.base import Pretrained, ResolvedSource, Training
from cts_core.stats.sequential import CHARTS, PeriodScore
from cts_core.studies.audit import Finding
from cts_core.studies.design import Design
from cts_core.studies.drift.inputs import (
    ALERT_RATE,
    CHANGES,
    FEED_FAULTS,
    PREDICTIONS,
    Change,
    Periods,
    against_card,
    alert_changes,
    effect,
    input_changes,
)
from cts_core.studies.drift.performance import Watched, references
from cts_core.studies.schedule import Cell, Schedule
from cts_core.threads import one_thread

ALARMS, STAYS = ["period", "kind", "variable", "outcome"], "monitored_stays"

_MAX_SERIES = 300
_MATTERS = 0.15
"""The effect that matters, as a share of the predictions' own mean deviation."""
_SLIGHT, _FEW_STAYS = 0.03, 0.2
"""A faulty feed alarms with less, unless its effect is this slight and it touches under this share of the stays."""
_ABOUT_VALUES = ("missing-code", "impossible", "categories", "mismatch", "score")
"""The kinds of audit finding that a faulty feed can cause."""


@dataclass(frozen=True, eq=False)
class Monitor:
    design: Design

    def excusing(self, findings: list[Finding]) -> list[Finding]:
        """The audit's findings. A column that goes wrong while a model is in use raises an alarm, and stops nothing."""
        doubts = [each for each in findings if each.stops and each.kind in _ABOUT_VALUES]
        if not (doubts and self.design.study.protocol.monitors):
            return findings
        changed = {change.variable for change in self._changes}
        return [
            replace(each, stops=False, advice="", remedies=()) if each in doubts and each.variable in changed else each
            for each in findings
        ]

    def write(self, folder: Path, schedule: Schedule) -> None:
        """Add the tables and alarms.csv to a run whose fits are done."""
        if not self.design.study.protocol.over_time:
            return
        found = [tables for name in self.design.target.outcomes if (tables := self._watch(name, schedule))]
        tables = (
            {name: pd.concat([each[name] for each in found], ignore_index=True) for name in found[0]} if found else {}
        )
        if self.design.study.protocol.monitors:
            loaded = self.design.loaded
            tables[STAYS] = pd.DataFrame({"id": loaded.tables.stays.index[loaded.chosen]})
        for name, table in tables.items():
            table.to_parquet(folder / "tables" / f"{name}.parquet")
        listed = list_alarms(tables["checks"], tables["changes"]) if found else pd.DataFrame(columns=ALARMS)
        (folder / "alarms.csv").write_text(to_csv(listed), "utf-8", newline="")

    def _watch(self, name: str, schedule: Schedule) -> dict[str, pd.DataFrame] | None:
        cells = {cell.arm: cell for cell in schedule.cells if cell.outcome == name and cell.method.role == "borrowed"}
        applied = [
            (cell, *found)
            for cell in cells.values()
            for key in cell.origins.values()
            if (found := schedule.scheduler.applied(key))
        ]
        if not applied:
            return None
        cell, model, predictions = min(applied, key=lambda each: SOURCE_SCORE not in each[1].facts())
        (source,) = self.design.borrows(cell.arm, name)
        watched = self._watched(cell, source, model, predictions)
        threshold = (
            self._threshold(watched, source.card) if watched.outcome.decisions and watched.calibrated else np.nan
        )
        with one_thread():
            changes = self._input_alarms(model, source.card, watched, threshold)
        compared = [bool(source.card or len(self._periods.reference(each, []))) for each in self._periods.rows]
        states = pd.Series(np.where(compared, "clear", "unknown"), list(self._periods.rows)).reindex(self._names)
        states = states.fillna("unknown").mask(states.index.isin(changes["period"]), "alarm")
        inputs = pd.DataFrame({"period": self._names, "kind": "inputs", "state": states.to_numpy()})
        tables = {
            "checks": pd.concat([inputs, watched.checks()], ignore_index=True),
            "changes": changes,
            "monitored": self._summary(watched, threshold).assign(method=cell.arm.name),
        }
        return {key: table.assign(outcome=name) for key, table in tables.items()}

    def _watched(self, cell: Cell, source: ResolvedSource, model: Fitted, predictions: np.ndarray) -> Watched:
        target, protocol = self.design.target, self._protocol
        outcome, new = target.outcomes[cell.outcome], np.ones(len(predictions), bool)
        card = source.card.model_dump(include={"performance", "stays", "events"}) if source.card else {}
        known, usual_known = references(type(outcome), model.facts(), card), None
        if isinstance(training := source.model(Fitted, cell.outcome, self.design.splits[0]), Training):
            known |= _level_in_training(model, training)
            # Tested patients are never in the source. Of the others, it may have some.
            new = ~pd.Index(target.tables.patients).isin(training.dataset.tables.patients[training.rows])
            new[np.concatenate([split.test for split in self.design.splits])] = True
            if len(self._source_rows):
                usual_known = training.dataset.outcomes[training.outcomes[0]].eligible.mean()
        periods = periods_of(target.tables, target.cohort.period, protocol.period_unit)
        rows = _rows_by_period(periods, new, self._names)
        baseline, lag = protocol.baseline_among(self._names), protocol.outcome_lag
        return Watched(
            outcome, predictions, target.patients, rows, baseline, lag, known, usual_known, gives_risks(model)
        )

    def _input_alarms(self, model: Fitted, card: Card | None, watched: Watched, threshold: float) -> pd.DataFrame:
        periods, changes = self._periods, {(each.period, each.variable): each for each in self._changes}
        if card and not watched.baseline:
            for each in against_card(card, model, self._tables, periods):
                known = changes.get((each.period, each.variable))
                changes[each.period, each.variable] = known if known and known.kind in FEED_FAULTS else each
        # What goes into a score is not known, so every predictor is watched, though its effect cannot be told.
        scores, read = {score_name(each) for each in model.find(Score)}, _reads(model)
        first = next((rows for rows in watched.rows.values() if len(rows)), np.empty(0, int))
        spread = np.abs(watched.predictions[first] - watched.predictions[first].mean()).mean()
        rows, alarmed = [], set()
        for change in sorted(changes.values(), key=lambda each: self._names.index(each.period)):
            moved = np.nan
            if read is None or change.variable in read:
                changed = [period for period, variable in changes if variable == change.variable]
                if len(reference := periods.reference(change.period, changed)):
                    moved = effect(model, self._tables, change, periods.rows[change.period], reference)
            elif not (scores or change.kind == "blank" and card):
                continue
            matters = bool(np.isnan(moved) or moved > _MATTERS * spread)
            slight = moved == 0 or (moved <= _SLIGHT * spread and change.touched < _FEW_STAYS)
            # An alarm stays on for as long as its change does, though the effect is measured with some noise.
            if matters or (change.kind in FEED_FAULTS and not slight) or (change.variable, change.kind) in alarmed:
                alarmed.add((change.variable, change.kind))
                rows.append((*change, moved, matters))
        rows.sort(key=lambda row: -np.nan_to_num(row[-2]))
        rows += [(*change, np.nan, True) for change in self._prediction_changes(watched, threshold)]
        rows.sort(key=lambda row: self._names.index(row[0]))
        return pd.DataFrame(rows, columns=list(CHANGES)).astype(CHANGES)

    def _prediction_changes(self, watched: Watched, threshold: float) -> list[Change]:
        baseline = np.concatenate([np.empty(0, int), *(watched.rows[name] for name in watched.baseline)])
        periods = Periods({name: watched.rows[name] for name in self._periods.rows}, baseline, watched.patients)
        comparisons = len(self._tables.variables) + 2
        found = [each._replace(kind="shift") for each in periods.changes(PREDICTIONS, watched.predictions, comparisons)]
        if np.isfinite(threshold):
            found += alert_changes((watched.predictions >= threshold).astype(float), ALERT_RATE, periods, comparisons)
        return found

    def _threshold(self, watched: Watched, card: Card | None) -> float:
        """The card's, or else the mean risk in the first period."""
        first = next(rows for rows in watched.rows.values() if len(rows))
        return (card and card.threshold) or significant(watched.predictions[first].mean(), 2)

    def _summary(self, watched: Watched, threshold: float) -> pd.DataFrame:
        due, rows, stays = watched.due(), [], self._all_rows
        for period, at in watched.rows.items():
            predictions, outcome = pd.Series(watched.predictions[at]), watched.outcome.take(at)
            row: dict[str, Any] = {"period": period, "stays": len(stays[period]), "predicted": len(at)}
            row["patients"] = len(pd.unique(self._periods.patients[stays[period]]))
            row |= {"known": int(outcome.eligible.sum()), "events": outcome.events, "due": period in due}
            row |= {
                "baseline": period in watched.baseline,
                "mean": predictions.mean() if watched.calibrated else np.nan,
            }
            alerts = (predictions >= threshold).sum() if np.isfinite(threshold) else np.nan
            rows.append(row | {"alerts": alerts, "threshold": threshold})
        return pd.DataFrame(rows)

    @property
    def _protocol(self) -> ByPeriod:
        assert isinstance(protocol := self.design.study.protocol, ByPeriod)
        return protocol

    @cached_property
    def _tables(self) -> Tables:
        """All the cohort's stays, with the variables that a source model may read."""
        target, tables = self.design.target, self.design.loaded.tables
        names = {*target.inputs.stays, *target.inputs.sizes.nlargest(_MAX_SERIES).index, *tables.incomplete}
        for source in self.design.sources.values():
            if isinstance(source, Pretrained):
                names |= _reads(source.fitted) or set()
        return replace(tables, incomplete=()).predictors(names, target.inputs.window_hours)

    @cached_property
    def _period_of(self) -> np.ndarray:
        return periods_of(self.design.loaded.tables, self.design.target.cohort.period, self._protocol.period_unit)

    @cached_property
    def _names(self) -> list[str]:
        return in_order(pd.unique(self._period_of[self.design.loaded.chosen]))

    @cached_property
    def _all_rows(self) -> dict[str, np.ndarray]:
        return _rows_by_period(self._period_of, self.design.loaded.chosen, self._names)

    @cached_property
    def _source_rows(self) -> np.ndarray:
        """Those from before the first period. Another hospital's patients differ without anything having changed."""
        taken = np.flatnonzero(self.design.loaded.taken)
        return taken if before(self._period_of[taken], self._names[0]).all() else taken[:0]

    @cached_property
    def _periods(self) -> Periods:
        rows, baseline = self._all_rows, self._protocol.baseline_among(self._names)
        later = self._names[self._names.index(baseline[-1]) + 1 :] if baseline else self._names
        reference = np.concatenate([rows[name] for name in baseline]) if baseline else self._source_rows
        return Periods({name: rows[name] for name in later}, reference, pd.factorize(self._tables.patients)[0])

    @cached_property
    def _changes(self) -> list[Change]:
        return input_changes(self._tables, self._periods)


def list_alarms(checks: pd.DataFrame, changes: pd.DataFrame) -> pd.DataFrame:
    """period, kind, variable, outcome: a row for each period in which an alarm is on, the earliest first."""
    others = checks[(checks["state"] == "alarm") & (checks["kind"] != "inputs")].assign(variable="")
    rows = pd.concat([changes.assign(kind="inputs")[ALARMS], others[ALARMS]])
    place = pd.Index(in_order(checks["period"])).get_indexer(rows["period"])
    return rows.iloc[np.argsort(place, kind="stable")].reset_index(drop=True)


def _level_in_training(model: Fitted, training: Training) -> dict[str, PeriodScore]:
    """The reference for the calibration of a model that was trained in this study."""
    dataset, rows, (name, *_) = training
    learnt = np.isin(np.arange(len(dataset.inputs)), rows) & dataset.outcomes[name].eligible
    outcome = dataset.outcomes[name].take(learnt)
    if known := references(type(outcome), {}, {"stays": len(outcome), "events": outcome.events}):
        return known
    with one_thread():
        predictions = model.predict(Inputs.of(dataset.inputs.where(learnt), model.views()))
    metric = outcome.calibration_metrics[0]
    reading = CHARTS[metric].read(outcome.values, predictions, outcome.sample_weights, dataset.patients[learnt])
    return {metric: reading} if reading else {}


def _reads(model: Fitted) -> set[str] | None:
    """The cohort's variables that a given model reads. None for one that was trained on all of them."""
    if views := list(model.find(Translated, nested=False)):
        return {name for view in views for name in view.matches}
    names = {name for terms in model.find(Terms) for name in terms.variables}
    return names | {score_name(each) for each in model.find(Score)} or None


def _rows_by_period(periods: np.ndarray, chosen: np.ndarray, names: list[str]) -> dict[str, np.ndarray]:
    number = np.where(chosen, pd.Index(names).get_indexer(periods), -1)
    return {name: np.flatnonzero(number == at) for at, name in enumerate(names)}
