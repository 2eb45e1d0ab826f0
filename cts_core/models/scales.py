"""Whether a variable has another unit or other codes than in a model's training, and which conversion would fit."""

import numpy as np

from cts_core.checks import comparison
from cts_core.checks.comparison import (
    NEW_PATIENTS,
    RARELY_TESTED,
    UNKNOWN_UNIT,
    Conversions,
    has_moved,
    possible_conversions,
    recoded,
    rescaling,
    round_conversion,
)
from cts_core.checks.profile import Profile
from cts_core.data.codebook import Entry
from cts_core.data.dictionary import dictionary
from cts_core.data.matching import categories, is_number
from cts_core.data.outcomes import spelling
from cts_core.data.tables import Tables
from cts_core.models.card import Card

_MOST_GRADES = 7
"""A column of whole numbers with at most this many values is taken for a grade, such as an ASA class."""
_MANY_UNKNOWN = 0.25
"""With this share of unknown codes, a column is taken to be coded otherwise than in training."""
_ANOTHER_WARD = 1.5
"""The factor by which two medians may still differ after the right conversion."""


def is_rescaled(card: Card, name: str, now: Profile) -> bool:
    """Whether a variable differs from training as another unit would. With no known unit, a smaller shift counts."""
    entry, profile = card.codebook.columns[name], card.reference.profiles[name]
    if card.typical.get(name) is None:
        return rescaling(profile, now, RARELY_TESTED, _conversions(entry)) is not None
    if not entry.unit and has_moved(profile, now, UNKNOWN_UNIT):
        return True
    return rescaling(profile, now, NEW_PATIENTS, _conversions(entry)) is not None


def known_codes(card: Card, name: str) -> list[str]:
    """The values of a category, a flag or a grade in training. Any other variable has none."""
    entry, profile = card.codebook.columns[name], card.reference.profiles[name]
    if entry.categories is not None or profile.codes:
        return list(entry.categories or map(spelling, profile.codes or ()))
    if entry.unit or entry.series or entry.low is None or entry.high is None:
        return []
    if entry.low == entry.high == 0:  # A flag that too few had for the card to name both its values.
        return ["0", "1"]
    are_whole = all(value % 1 == 0 for value in (entry.low, entry.high, *(profile.quartiles or ())))
    grades = range(int(entry.low), int(entry.high) + 1)
    return list(map(str, grades)) if are_whole and 1 < len(grades) <= _MOST_GRADES else []


def is_recoded(card: Card, seen: Tables, name: str) -> bool:
    """Whether numbered codes have shifted, so that even those that the model knows mean something else.

    The 1 of 1/2 is not the 1 of 0/1. A word keeps its meaning, and an unknown code is a problem of its stay anyway."""
    known = known_codes(card, name)
    if not known or name not in seen.stays:
        return False
    codes = categories(seen, name)
    if not (recoded(known, codes) and set(known) & set(codes) and all(map(is_number, [*known, *codes]))):
        return False
    if card.codebook.columns[name].categories is None and not card.reference.profiles[name].codes:
        # It may as well be a count, of which sicker patients have more.
        shifted = [{spelling(float(code) + step) for code in known} for step in (-1, 1)]
        return len(codes) >= min(len(known), 3) and any(set(codes) <= shifted_codes for shifted_codes in shifted)
    is_unknown = ~seen.stays[name].dropna().astype(object).map(spelling).isin(known)
    lacks_commonest = spelling(card.typical.get(name)) in set(known) - set(codes)
    return lacks_commonest or (len(codes) <= len(known) and is_unknown.mean() >= _MANY_UNKNOWN)


def fitting_units(values: np.ndarray, entry: Entry, median: float) -> list[str]:
    """The other units in which these values would come close to the model's `median`, the closest first."""
    if not len(values):
        return []
    return [unit for unit, _ in comparison.fitting_units(np.median(values), median, _conversions(entry))]


def fitting_factor(values: np.ndarray, entry: Entry, median: float) -> tuple[float, float] | None:
    """The scale and offset of a change of unit that brings these values close to the model's `median`, if any does."""
    if not len(values):
        return None
    conversions = dict(_conversions(entry))
    if entry.measure and not entry.unit:
        variable = dictionary()[entry.measure]
        conversions |= possible_conversions(variable, variable.all_units, variable.all_units)
    fitting = comparison.fitting_units(np.median(values), median, conversions)
    return conversions[fitting[0]] if fitting else round_conversion(np.median(values), median, _ANOTHER_WARD)


def _conversions(entry: Entry) -> Conversions:
    """From every other unit of the variable to the model's."""
    if not (entry.measure and entry.unit):
        return {}
    variable = dictionary()[entry.measure]
    return possible_conversions(variable, variable.all_units, [entry.unit])
