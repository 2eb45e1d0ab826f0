"""Checks that need no outcome: each period's inputs and predictions against a reference."""

from collections.abc import Iterator

import numpy as np

from cts_core.data.recoding import apply_matches
from cts_core.data.tables import Tables
from cts_core.methods.base import Fitted
from cts_core.models.card import Card
from cts_core.models.checks import check_file, never_recorded
from cts_core.models.translation import Translated
from cts_core.studies.drift.changes import CHANGE_FIELDS, ENOUGH, Change, ChangeKind, Periods, at_most
from cts_core.studies.drift.feed import as_received, converted_stays, take, values_of

PREDICTIONS, ALERT_RATE = "(predictions)", "(alert rate)"
"""They stand where a variable's name would."""
CHANGES = CHANGE_FIELDS | {"matters": bool}

_SAMPLE = 2000


def input_changes(tables: Tables, periods: Periods) -> list[Change]:
    """Every variable of the tables, in every period, as the feed delivers it."""
    changes = []
    for name in tables.variables:
        values = values_of(as_received(tables, name), name)
        converted = converted_stays(tables, name)
        changes += periods.changes(name, values, len(tables.variables) + 2, not tables.is_numeric(name), converted)
    return changes


def against_card(card: Card, model: Fitted, tables: Tables, periods: Periods) -> Iterator[Change]:
    """What the model's own codebook shows, even in the first period. It stands until enough patients are free of it."""
    matches = next(model.find(Translated)).matches
    # A column that is blank throughout has no match, but it is no less blank for that.
    spelt = {name.casefold(): name for name in tables.variables}
    own = {name: spelt[name.casefold()] for name in card.codebook.columns if name.casefold() in spelt}
    own |= {match["to"]: name for name, match in matches.items()}
    aligned = apply_matches(tables, matches)

    def faults(period: str, rows: np.ndarray) -> Iterator[Change]:
        stays = take(aligned, at_most(rows, _SAMPLE))
        for name in never_recorded(card, stays):
            if name in own or not card.open_cohorts:  # A built-in model has learnt to do without most variables.
                usual = card.codebook.columns[name].blank or 0.0
                yield Change(period, own.get(name, name), "blank", 1.0, usual, period)
        for problem in check_file(card, stays, times_stated=True):
            if problem.variable in own:
                kind: ChangeKind = "category" if problem.code in ("category", "codes") else "scale"
                yield Change(period, own[problem.variable], kind, seen=period)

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
