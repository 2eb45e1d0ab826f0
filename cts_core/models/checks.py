"""Checking patients against a model's codebook: which rows it cannot vouch for, and whether the file fits at all.

The checks take stays that already have the model's names and units, as `alignment.align` gives them. With
`times_stated`, the unit of their times is not questioned."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import bdtrc

from cts_core.checks import comparison
from cts_core.checks.comparison import NEW_PATIENTS, RARELY_TESTED, Conversions, possible_conversions, rescaling
from cts_core.checks.profile import Profile
from cts_core.data.codebook import Entry
from cts_core.data.dictionary import dictionary
from cts_core.data.tables import Tables
from cts_core.models.card import Card
from cts_core.models.reference import completeness, moments, recorded, stay_values, unnamed
from cts_core.wording import first_few

_BY_CHANCE = 1e-4
_ORDINARY = 0.01
"""What this share of the training stays had is ordinary."""
_MONITORED = 3
"""A stay measured at this many times has a series, as opposed to single values."""
_OTHER_TIME_UNIT = 15


@dataclass(frozen=True, eq=False)
class Problem:
    """One reason why a model cannot vouch for some stays."""

    kind: Literal["range", "scale", "category", "score", "gap", "incomplete", "time"]
    variable: str | None
    """Under the model's name; None if it concerns the whole stay."""
    rows: np.ndarray
    """Whether each stay has it."""
    text: str


def check_rows(card: Card, tables: Tables, times_stated: bool = False) -> list[Problem]:
    """The problems of single stays, given with their whole records. No stay's result depends on another stay."""
    seen = tables.predictors(tables.variables, card.window_hours)
    counts = moments(seen)
    found = [each for name in seen.variables for each in _values(card, seen, name, counts >= _MONITORED)]
    too_few = completeness(seen, card.codebook, card.typical) < card.reference.least_complete
    found.append(Problem("incomplete", None, too_few, "too few of the model's variables have a value"))
    if any(entry.series for entry in card.codebook.predictors.values()):
        found += _times(card, counts, tables.record_ends(), times_stated)
    return [problem for problem in found if problem.rows.any()]


def check_file(card: Card, tables: Tables, times_stated: bool = False) -> list[Problem]:
    """The problems that only show across stays: each value could be right, but together they are unlike training."""
    seen, everyone = tables.predictors(tables.variables, card.window_hours), np.ones(len(tables), bool)
    found = []
    for name in seen.variables:
        entry, profile = card.codebook.columns[name], card.reference.profiles[name]
        if entry.categories is not None:
            others = unnamed(seen, name, entry.categories)
            # Where training had no rare categories, each such stay has a problem of its own.
            if profile.rare >= _ORDINARY and _exceeds(others.sum(), len(seen), 2 * profile.rare + 0.05):
                found.append(Problem("category", name, others, _unknown(name, entry)))
        elif profile.quartiles:
            now = Profile.of(stay_values(seen, name))
            tolerance = RARELY_TESTED if card.typical.get(name) is None else NEW_PATIENTS
            if now.quartiles and rescaling(profile, now, tolerance, _conversions(entry)):
                usual_median = f"{profile.quartiles[1]:.3g} {entry.unit or ''}".strip()
                text = f"{name} has a median of {now.quartiles[1]:.3g}, and {usual_median} in training"
                found.append(Problem("scale", name, everyone, text))
    ends, usual = tables.record_ends(), card.reference.record_hours
    ends = ends[(ends > 0) & (moments(seen) >= _MONITORED)]
    if usual and card.window_hours and not times_stated:
        short = np.count_nonzero(ends < min(usual, card.window_hours) / 4)
        if _exceeds(short, len(ends), 0.5) and np.median(ends) < usual / _OTHER_TIME_UNIT:
            text = f"the records end around hour {np.median(ends):.2g}, and the model's around hour {usual:g}"
            found.append(Problem("time", None, everyone, f"{text}: the times may be in a longer unit"))
    return found


def never_recorded(card: Card, tables: Tables) -> list[str]:
    """The predictors that no stay has, although most training stays did and chance cannot explain it."""
    return [
        name
        for name, entry in card.codebook.predictors.items()
        if entry.blank is not None and entry.blank < 0.5 and max(entry.blank, 0.01) ** len(tables) < _BY_CHANCE
        if not recorded(tables, name).any()
    ]


def reasons(problems: Sequence[Problem], size: int) -> np.ndarray:
    """Each stay's problems as one text, which is empty where it has none."""
    texts = np.full(size, "", object)
    for problem in problems:
        texts[problem.rows] += problem.text + "; "
    return np.array([text.removesuffix("; ") for text in texts], object)


def span(limits: tuple[float, float]) -> str:
    """A range in words, without the hair's breadth by which the dictionary widens its limits."""
    return " to ".join(f"{round(limit, 5) + 0:,.6g}" for limit in limits)


def fitting_units(values: np.ndarray, entry: Entry, median: float) -> list[str]:
    """The other units in which these values would come close to the model's `median`, the closest first."""
    if not len(values):
        return []
    return [unit for unit, _ in comparison.fitting_units(np.median(values), median, _conversions(entry))]


def _conversions(entry: Entry) -> Conversions:
    """From every other unit of the variable to the model's."""
    if not (entry.measure and entry.unit):
        return {}
    variable = dictionary()[entry.measure]
    return possible_conversions(variable, variable.all_units, [entry.unit])


def _values(card: Card, seen: Tables, name: str, monitored: np.ndarray) -> Iterator[Problem]:
    entry, profile = card.codebook.columns[name], card.reference.profiles[name]
    if entry.categories is not None:
        if profile.rare < _ORDINARY:
            yield Problem("category", name, unnamed(seen, name, entry.categories), _unknown(name, entry))
    elif profile.codes:
        values, (one, other) = stay_values(seen, name), profile.codes
        wrong = ~np.isnan(values) & ~np.isin(values, profile.codes)
        yield Problem("category", name, wrong, f"{name} is neither {one:g} nor {other:g}")
    elif profile.limits:
        values, (low, high) = stay_values(seen, name), profile.limits
        outside = ((values < low) | (values > high)) & ~_excused(values, entry, profile, monitored)
        limits = f"{span(profile.limits)} {entry.unit or ''}".strip()
        yield Problem("range", name, outside, f"{name} is outside the model's range of {limits}")


def _excused(values: np.ndarray, entry: Entry, profile: Profile, monitored: np.ndarray) -> np.ndarray:
    """Where a value lies outside the range as some did in training, and is treated as they were.

    That is the 0 of an arrest, a code such as -1, and among repeated measurements a reading that is impossibly low in
    any unit, as when ionised calcium is filed under total calcium."""
    if not (entry.measure and entry.unit):
        return np.zeros(len(values), bool)
    variable = dictionary()[entry.measure]
    other_unit = np.any([variable.within(values, unit, usual=True) for unit in variable.all_units], axis=0)
    stray = (values <= 0) | (monitored & entry.series & ~other_unit)
    blank = (values < variable.limits(entry.unit)[0]) & stray & profile.has_errors
    return blank | ((values == 0) & bool(variable.zero))


def _times(card: Card, counts: np.ndarray, ends: np.ndarray, stated: bool) -> Iterator[Problem]:
    reference = card.reference
    if reference.unmeasured < _ORDINARY:
        yield Problem("incomplete", None, ends == -np.inf, "nothing was measured over time")
    if window := card.window_hours:
        too_late = (counts == 0) & (ends > window) & (reference.unmeasured < 10 * _ORDINARY)
        yield Problem("time", None, too_late, f"all the measurements lie after hour {window:g}")
        stretched = (ends > _OTHER_TIME_UNIT * max(window, reference.record_hours or 0)) & ~too_late
        text = f"nearly all the measurements lie after hour {window:g}: the times may be in a shorter unit"
        yield Problem("time", None, stretched & (counts < reference.moments / 2) & (not stated), text)


def _unknown(name: str, entry: Entry) -> str:
    return f"{name} has a category that the model does not know (it knows {first_few(entry.categories or (), 8)})"


def _exceeds(count: int | np.integer, total: int, share: float) -> bool:
    """Whether `count` of `total` is more than chance would give at this share."""
    return bool(count > 0 and share < 1 and bdtrc(int(count) - 1, total, share) < _BY_CHANCE)
