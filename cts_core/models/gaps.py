"""Which missing variables matter to a model: those that it seldom lacked in training, and that move its predictions."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from cts_core.data.tables import Tables, make_events
from cts_core.issues import Issue
from cts_core.models.card import Card
from cts_core.models.checks import BY_CHANCE, unfit
from cts_core.models.reference import recorded

_MAX_CATEGORIES = 8
"""How many categories are tried in place of a missing one."""
_SAMPLE = 50
"""On how many stays the effect of a missing variable is measured."""

Margin = Callable[[Tables], np.ndarray]


def check_row_gaps(
    card: Card, seen: Tables, margin: Margin, among: np.ndarray, names: Iterable[str]
) -> Iterator[Issue]:
    """Which stays `among` these lack one of `names` that every training stay had, and that moves their prediction."""
    for name in names:
        if not card.reference.profiles[name].complete:
            continue
        lacking = among & ~recorded(seen, name)
        if not lacking.any():
            continue
        matters = lacking.copy()
        matters[lacking] = _largest_effect(card, seen.where(lacking), name, margin) > card.tolerance
        if matters.any():
            yield unfit("gap", name, matters, "{name:bare} is missing, which it never was in training")


def check_file_gaps(card: Card, seen: Tables, margin: Margin) -> Iterator[Issue]:
    """The variables that the whole file lacks, which most training stays had and which move most predictions."""
    for name in never_recorded(card, seen):
        # An error in every prediction is tolerated less than one in a few.
        if np.median(_largest_effect(card, seen.sample(_SAMPLE), name, margin)) > card.tolerance / 2:
            yield unfit("gap", name, np.ones(len(seen), bool), "{name:bare} is missing, and the model relies on it")


def never_recorded(card: Card, tables: Tables) -> list[str]:
    """The predictors that no stay has, although most training stays did and chance cannot explain it."""
    return [
        name
        for name, entry in card.codebook.predictors.items()
        if entry.blank is not None and entry.blank < 0.5 and max(entry.blank, 0.01) ** len(tables) < BY_CHANCE
        if not recorded(tables, name).any()
    ]


def _largest_effect(card: Card, tables: Tables, name: str, margin: Margin) -> np.ndarray:
    """How far an ordinary value of the variable, in place of the gap, could move each stay's margin."""
    if not (values := ordinary_values(card, name)):
        return np.zeros(len(tables))
    static = card.codebook.columns[name].static
    margins = np.array([margin(_filled(tables, name, value, static)) for value in values])
    return np.abs(margins - margin(tables)).max(axis=0)


def ordinary_values(card: Card, name: str) -> tuple[float | str, ...]:
    """The values that are tried in place of a gap, to see whether it matters."""
    entry, profile = card.codebook.columns[name], card.reference.profiles[name]
    values: tuple[float | str, ...] = (entry.categories or ())[:_MAX_CATEGORIES] or profile.codes or ()
    if not values and entry.low is not None and entry.high is not None:
        # Quartiles leave out zeros, and there are none for a variable that can be negative.
        values = profile.quartiles[::2] if profile.quartiles and entry.low > 0 else (entry.low, entry.high)
    return values


def _filled(tables: Tables, name: str, value: float | str, static: bool) -> Tables:
    """Stays that lack the variable, each given this value."""
    size = len(tables)
    is_text = isinstance(value, str)
    if static:
        return tables.with_columns({name: pd.Categorical([value] * size) if is_text else value})
    added = make_events(np.arange(size), np.zeros(size), [name] * size, np.full(size, 0.0 if is_text else value))
    events = pd.concat([tables.events, added])
    levels = tables.levels | {name: (str(value),)} if is_text else tables.levels
    return replace(tables, events=make_events(**{column: events[column] for column in events}), levels=levels)
