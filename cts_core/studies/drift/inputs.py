"""Checks that need no outcome: each period's inputs and predictions against a reference."""

from collections.abc import Iterator

import numpy as np

from cts_core.data.recoding import apply_matches
from cts_core.data.tables import Tables
from cts_core.methods.base import Fitted
from cts_core.models.card import Card
from cts_core.models.checks import check_file
from cts_core.models.gaps import never_recorded
from cts_core.models.translation import Translated
from cts_core.studies.drift.changes import CHANGE_FIELDS, ENOUGH, Change, ChangeKind, Periods, at_most
from cts_core.studies.drift.feed import as_received, converted_stays, take, values_of

PREDICTIONS = "(predictions)"
ALERT_RATE = "(alert rate)"
"""In a table of changes, these stand where a variable's name would."""
CHANGES = CHANGE_FIELDS | {"matters": bool}

_SAMPLE = 2000
"""The most stays of a period that are checked against a model's card."""


def input_changes(tables: Tables, periods: Periods) -> list[Change]:
    """The changes of every variable, in the units in which the export delivers it."""
    n_comparisons = len(tables.variables) + 2  # The predictions and the alert rate are compared too.
    changes = []
    for name in tables.variables:
        values = values_of(as_received(tables, name), name)
        converted = converted_stays(tables, name)
        changes += periods.changes(name, values, n_comparisons, not tables.is_numeric(name), converted)
    return changes


def against_card(card: Card, model: Fitted, tables: Tables, periods: Periods) -> Iterator[Change]:
    """The faults that the codebook on the model's card reveals, even in the first period.

    A fault is reported in every later period too, until enough patients have been seen without it.
    """
    matches = next(model.find(Translated)).matches
    # A column that is blank throughout has no match, but it is no less blank for that.
    spelt = {name.casefold(): name for name in tables.variables}
    local_name = {name: spelt[name.casefold()] for name in card.codebook.columns if name.casefold() in spelt}
    local_name |= {match["to"]: name for name, match in matches.items()}
    aligned = apply_matches(tables, matches)

    def faults(period: str, rows: np.ndarray) -> Iterator[Change]:
        stays = take(aligned, at_most(rows, _SAMPLE))
        for name in never_recorded(card, stays):
            # A built-in model has learnt to do without most variables.
            if name in local_name or not card.open_cohorts:
                usual = card.codebook.columns[name].blank or 0.0
                yield Change(period, local_name.get(name, name), "blank", 1.0, usual, period)
        for problem in check_file(card, stays, times_stated=True):
            if problem.variable in local_name:
                kind: ChangeKind = "category" if problem.code in ("category", "codes") else "scale"
                yield Change(period, local_name[problem.variable], kind, seen=period)

    standing: dict[str, Change] = {}
    pending = np.empty(0, int)
    for period, rows in periods.rows.items():
        pending = np.concatenate([pending, rows])
        if periods.count(pending) >= ENOUGH:
            standing = {change.variable: change for change in faults(period, pending)}
            pending = pending[:0]
        if len(rows) < ENOUGH:
            standing |= {change.variable: change for change in faults(period, rows)}
        yield from (change._replace(period=period) for change in standing.values())


def alert_changes(alerts: np.ndarray, name: str, periods: Periods, comparisons: int) -> list[Change]:
    """As `Periods.changes` for a flag, with the rates in place of medians."""
    changes = periods.changes(name, alerts, comparisons, categories=True)
    changed = [change.period for change in changes]
    return [
        change._replace(
            now=np.nanmean(alerts[periods.rows[change.seen]]),
            usual=np.nanmean(alerts[periods.reference(change.seen, changed)]),
        )
        for change in changes
        if change.kind in ("shift", "season")
    ]
