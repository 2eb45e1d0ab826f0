"""Checking patients against a model's codebook: which rows it cannot vouch for, and whether the file fits at all.

The checks take stays that already have the model's names and units, as `alignment.align` gives them. With
`times_stated`, the unit of their times is not questioned."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from scipy.special import bdtrc

from cts_core.checks.profile import Profile
from cts_core.data.codebook import Entry
from cts_core.data.codebook.codes import missing_codes
from cts_core.data.dictionary import dictionary
from cts_core.data.disclosure import SEVERAL
from cts_core.data.matching import categories
from cts_core.data.outcomes import spelling
from cts_core.data.tables import Tables
from cts_core.issues import Issue
from cts_core.messages import Column, Listing, Message, Setting, Slot, Value
from cts_core.models.card import Card
from cts_core.models.reference import completeness, moments, stay_values, unnamed
from cts_core.models.scales import is_recoded, is_rescaled, known_codes
from cts_core.rounding import with_commas

BY_CHANCE = 1e-4
"""The P value below which a file is taken to differ from training."""
ORDINARY = 0.01
"""Something that at least this share of the training stays had, such as a rare category, is accepted in a new one."""
_MONITORED = 3
"""A stay measured at this many times has a series, as opposed to single values."""
_OTHER_TIME_UNIT = 15
"""Times that differ from training by this factor suggest another unit: days or minutes for hours give 24 or 60."""

ScoringCode = Literal["range", "scale", "category", "score", "gap", "incomplete", "time", "missing-code", "codes"]


def unfit(code: ScoringCode, name: str | None, rows: np.ndarray, template: str, **values: Slot) -> Issue:
    """One reason why a model cannot vouch for some stays.

    Args:
        code: The issue's code.
        name: The variable under the model's name, which fills `{name}`; None if it concerns the whole stay.
        rows: Whether each stay has it.
        template: A clause without a full stop, so that a stay's reasons can be joined in one cell.
        values: What else fills the template.
    """
    cause = Message(template, name=Column(name), **values)
    return Issue(code, cause, (name,) if name else (), rows=rows)


def check_rows(card: Card, tables: Tables, times_stated: bool = False) -> list[Issue]:
    """The problems of single stays, given with their whole records. No stay's result depends on another stay."""
    seen = tables.at_hour(card.window_hours).predictors(tables.variables)
    counts = moments(seen)
    problems = [
        problem for name in seen.variables for problem in _check_variable(card, seen, name, counts >= _MONITORED)
    ]
    too_few = completeness(seen, card.codebook, card.typical) < card.reference.least_complete
    problems.append(unfit("incomplete", None, too_few, "too few of the model's variables have a value"))
    if card.predict_at:
        problems.insert(0, unfit("score", None, ~tables.samples.is_predicted, "its prediction time is not known"))
    if any(roles.patient for roles in card.tables.values()):
        problems.insert(0, unfit("score", None, tables.lack_patient, "its patient is not named, so has no history"))
    if any(entry.series for entry in card.codebook.predictors.values()):
        problems += _check_times(card, counts, tables.record_ends(), times_stated)
    return [problem for problem in problems if problem.rows.any()]


def check_values(card: Card, tables: Tables) -> list[Issue]:
    """The stays with a value that the model does not accept. A series counts by its median over the whole record."""
    monitored = moments(tables) >= _MONITORED
    problems = [problem for name in tables.variables for problem in _check_variable(card, tables, name, monitored)]
    return [problem for problem in problems if problem.rows.any()]


def check_pace(card: Card, tables: Tables) -> Iterator[Issue]:
    """Whether the times seem to be in another unit. Running stays have any length, so the intervals are compared."""
    counts = moments(tables)
    monitored = counts >= _MONITORED
    if not (card.reference.record_hours and monitored.any()):
        return
    stay, hour, _ = tables.event_arrays()
    lengths = tables.record_ends() - tables.earliest(stay, hour)
    pace = np.median(lengths[monitored] / (counts[monitored] - 1))
    usual = card.reference.record_hours / card.reference.moments
    if not usual / _OTHER_TIME_UNIT < pace < usual * _OTHER_TIME_UNIT:
        template = (
            "the measurements are about {pace:.2g} hours apart, and were about {usual:.2g} in training: the times may "
            "be in another unit"
        )
        yield unfit("time", None, np.ones(len(tables), bool), template, pace=Value(pace), usual=Value(usual))


def check_file(card: Card, tables: Tables, times_stated: bool = False) -> list[Issue]:
    """The problems that only show across stays: each value could be right, but together they are unlike training."""
    seen = tables.at_hour(card.window_hours).predictors(tables.variables)
    problems = [problem for name in seen.variables for problem in _check_distribution(card, seen, name)]
    problems += _check_code_tables(card, seen)
    if not times_stated:
        problems += _check_record_lengths(card, tables, seen)
    return problems


def _check_distribution(card: Card, seen: Tables, name: str) -> Iterator[Issue]:
    """Whether a variable seems to have other codes or another unit than in training."""
    entry = card.codebook.columns[name]
    profile = card.reference.profiles[name]
    everyone = np.ones(len(seen), bool)
    if is_recoded(card, seen, name):
        yield other_codes(card, name, categories(seen, name), everyone)
    elif entry.categories is not None:
        others = unnamed(seen, name, entry.categories)
        # Where training had no rare categories, each such stay has a problem of its own.
        if profile.rare >= ORDINARY and _exceeds(others.sum(), len(seen), 2 * profile.rare + 0.05):
            yield _unknown_category(name, entry, others)
    elif profile.quartiles:
        yield from _check_missing_codes(seen, name)
        now = Profile.of(stay_values(seen, name))
        if now.quartiles and is_rescaled(card, name, now):
            template = "{name:bare} has a median of {median:.3g}, and {usual:.3g}{unit} in training"
            medians = {"median": Value(now.quartiles[1]), "usual": Value(profile.quartiles[1])}
            yield unfit("scale", name, everyone, template, unit=_unit(entry), **medians)


def _check_code_tables(card: Card, seen: Tables) -> Iterator[Issue]:
    """Whether a table of codes seems to be cut short, or to come from another coding system."""
    everyone = np.ones(len(seen), bool)
    for name, known in card.codes.items():
        if name not in seen.codes:
            continue
        if known.are_lacking(seen.codes[name].take(seen.samples.is_predicted)):
            template = "most stays have no codes in {name:bare}, far more of them than in training"
            yield unfit("codes", name, everyone, template)
        elif known.are_strange(seen.codes[name]):
            template = "most codes of {name:bare} are new to the model, such as {new}, while it knows such as {known}"
            new = [code for code in seen.codes[name].names if code not in known.names][:3]
            examples = {"new": Listing(map(Value, new)), "known": Listing(map(Value, known.names[:3]))}
            yield unfit("codes", name, everyone, template, **examples)


def _check_record_lengths(card: Card, tables: Tables, seen: Tables) -> Iterator[Issue]:
    """Whether the records are so much shorter than in training that their times seem to be in a longer unit."""
    usual = card.reference.record_hours
    if not (usual and card.window_hours):
        return
    ends = tables.record_ends()
    ends = ends[(ends > 0) & (moments(seen) >= _MONITORED)]
    n_short = np.count_nonzero(ends < min(usual, card.window_hours) / 4)
    if _exceeds(n_short, len(ends), 0.5) and np.median(ends) < usual / _OTHER_TIME_UNIT:
        template = (
            "the records end around hour {end:.2g}, and the model's around hour {usual:g}: the times may be in a "
            "longer unit"
        )
        yield unfit("time", None, np.ones(len(tables), bool), template, end=Value(np.median(ends)), usual=Value(usual))


def _check_missing_codes(seen: Tables, name: str) -> Iterator[Issue]:
    """Values that may stand for "not recorded", such as many ages of 99.

    A 0 is left to the check of the model's range, since a small file has too few other values to judge it by."""
    if name not in seen.stays or not len(seen):
        return
    values = seen.stays[name].to_numpy()
    codes = [code for code in missing_codes(values) if code and np.sum(values == code) >= SEVERAL]
    if codes:
        template = "{name:bare} is {codes}, which may be a code for 'not recorded'"
        listed = Listing(map(spelling, codes), last="or")
        yield unfit("missing-code", name, np.isin(values, codes), template, codes=listed)


def other_codes(card: Card, name: str, codes: Sequence[str], rows: np.ndarray) -> Issue:
    """The file has these `codes` for the variable, and nobody has said which of the model's they stand for."""
    template = "{name:bare} is coded {codes} here, and was coded {known} in training"
    known = Listing(map(Value, known_codes(card, name)))
    return unfit("category", name, rows, template, codes=Listing(map(Value, codes)), known=known)


def reasons(problems: Sequence[Issue], size: int) -> np.ndarray:
    """Each stay's problems as one text, which is empty where it has none."""
    texts = np.full(size, "", object)
    for problem in problems:
        texts[problem.rows] += f"{problem.cause}; "
    return np.array([text.removesuffix("; ") for text in texts], object)


def span(limits: tuple[float, float]) -> str:
    """A range in words. Rounding removes the tiny margin by which the dictionary widens its limits."""
    return " to ".join(with_commas(round(limit, 5), 6) for limit in limits)


def _check_variable(card: Card, seen: Tables, name: str, monitored: np.ndarray) -> Iterator[Issue]:
    """The stays whose value is an unknown category, or lies outside the model's range."""
    entry, profile = card.codebook.columns[name], card.reference.profiles[name]
    if entry.categories is not None:
        if profile.rare < ORDINARY:
            yield _unknown_category(name, entry, unnamed(seen, name, entry.categories))
    elif profile.codes:
        values = stay_values(seen, name)
        one, other = profile.codes
        wrong = ~np.isnan(values) & ~np.isin(values, profile.codes)
        template = "{name:bare} is neither {one:g} nor {other:g}"
        yield unfit("category", name, wrong, template, one=Value(one), other=Value(other))
    elif profile.limits:
        values = stay_values(seen, name)
        low, high = profile.limits
        outside = ((values < low) | (values > high)) & ~_excused(values, entry, profile, monitored)
        template = "{name:bare} is outside the model's range of {limits}{unit}"
        yield unfit("range", name, outside, template, limits=Value(span(profile.limits)), unit=_unit(entry))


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


def _check_times(card: Card, counts: np.ndarray, ends: np.ndarray, stated: bool) -> Iterator[Issue]:
    """The stays with no measurements in time. `counts` has how often each was measured, and `ends` until when."""
    reference = card.reference
    if reference.unmeasured < ORDINARY:
        yield unfit("incomplete", None, ends == -np.inf, "nothing was measured over time")
    if window := card.window_hours:
        too_late = (counts == 0) & (ends > window) & (reference.unmeasured < 10 * ORDINARY)
        yield unfit("time", None, too_late, "all the measurements lie after hour {hour:g}", hour=Setting(window))
        stretched = (ends > _OTHER_TIME_UNIT * max(window, reference.record_hours or 0)) & ~too_late
        template = "nearly all the measurements lie after hour {hour:g}: the times may be in a shorter unit"
        rows = stretched & (counts < reference.moments / 2) & (not stated)
        yield unfit("time", None, rows, template, hour=Setting(window))


def _unknown_category(name: str, entry: Entry, rows: np.ndarray) -> Issue:
    template = "{name:bare} has a category that the model does not know (it knows {known})"
    return unfit("category", name, rows, template, known=Listing(map(Value, entry.categories or ())))


def _unit(entry: Entry) -> str:
    """The variable's unit with a space before it, to follow a number in a message."""
    return f" {entry.unit}" if entry.unit else ""


def _exceeds(count: int | np.integer, total: int, share: float) -> bool:
    """Whether `count` of `total` is more than chance would give at this share."""
    return bool(count > 0 and share < 1 and bdtrc(int(count) - 1, total, share) < BY_CHANCE)
