"""Gaps that a model never met in training. It cannot vouch for a stay whose prediction hangs on such a value."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from cts_core.data.tables import Tables, make_events
from cts_core.issues import Issue
from cts_core.models.card import Card
from cts_core.models.checks import never_recorded, unfit
from cts_core.models.reference import recorded

Margin = Callable[[Tables], np.ndarray]

_MAX_CATEGORIES = 8
_SAMPLE = 50


def check_row_gaps(card: Card, seen: Tables, margin: Margin, among: np.ndarray) -> Iterator[Issue]:
    """Which stays `among` these lack a variable that every training stay had, and that moves their prediction."""
    for name in card.codebook.predictors:
        if card.reference.profiles[name].complete and (rows := among & ~recorded(seen, name)).any():
            rows[rows.copy()] = _largest_effect(card, seen.where(rows), name, margin) > card.tolerance
            if rows.any():
                yield unfit("gap", name, rows, "{name:bare} is missing, which it never was in training")


def check_file_gaps(card: Card, seen: Tables, margin: Margin) -> Iterator[Issue]:
    """The variables that the whole file lacks, which most training stays had and which move most predictions."""
    for name in never_recorded(card, seen):
        # An error in every prediction is tolerated less than one in a few.
        if np.median(_largest_effect(card, seen.sample(_SAMPLE), name, margin)) > card.tolerance / 2:
            yield unfit("gap", name, np.ones(len(seen), bool), "{name:bare} is missing, and the model relies on it")


def _largest_effect(card: Card, tables: Tables, name: str, margin: Margin) -> np.ndarray:
    """How far an ordinary value of the variable, in place of the gap, could move each stay's margin."""
    entry, profile = card.codebook.columns[name], card.reference.profiles[name]
    values: tuple[float | str, ...] = (entry.categories or ())[:_MAX_CATEGORIES] or profile.codes or ()
    if not values and entry.low is not None and entry.high is not None:
        # Quartiles leave out zeros, and there are none for a variable that can be negative.
        values = profile.quartiles[::2] if profile.quartiles and entry.low > 0 else (entry.low, entry.high)
    if not values:
        return np.zeros(len(tables))
    margins = np.array([margin(_filled(tables, name, value, entry.static)) for value in values])
    return np.abs(margins - margin(tables)).max(axis=0)


def _filled(tables: Tables, name: str, value: float | str, static: bool) -> Tables:
    """Stays that lack the variable, each given this value."""
    size, text = len(tables), isinstance(value, str)
    if static:
        return tables.with_columns({name: pd.Categorical([value] * size) if text else value})
    added = make_events(np.arange(size), np.zeros(size), [name] * size, np.full(size, 0.0 if text else value))
    events = pd.concat([tables.events, added])
    levels = tables.levels | {name: (str(value),)} if text else tables.levels
    return replace(tables, events=make_events(**{column: events[column] for column in events}), levels=levels)
