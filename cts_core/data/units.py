"""Which unit each column is in, and what to do with values that cannot be in it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cts_core.data.dictionary import Variable, conversion, recognise
from cts_core.data.files import Files
from cts_core.data.selection import Where, matching
from cts_core.data.tables import Tables, take_events
from cts_core.errors import InputError
from cts_core.settings import Settings

OTHER = "other"
"""The unit to declare for a column that is not what its name suggests."""

_SAMPLE = 2000
_MIXED_SHARE = 0.02
# Evidence is counted in squared standard deviations, so that 4 is odds of about 7 to 1.
_MARGIN, _CUSTOM, _EXPECTED = 4.0, 8.0, 12.0
# A cohort's median lies about this many of a patient's standard deviations from the dictionary's.
_BETWEEN_COHORTS = 0.4


class Reading(NamedTuple):
    variable: Variable
    unit: str | None
    """None where the values fit no unit, or several."""


def readings(tables: Tables, expected: Mapping[str, str | None] | None = None) -> dict[str, Reading]:
    """The numeric variables that the dictionary knows by name, each with its unit where that is clear.

    `tables.units` decides first, then the name, then the values, helped by the file's other units and by
    the unit that a column is `expected` to have."""
    found: dict[str, Reading] = {}
    misfits: dict[str, dict[str, float]] = {}
    for name in tables.variables:
        named, declared = recognise(name), tables.units.get(name)
        if not named or declared == OTHER or not tables.is_numeric(name):
            continue
        found[name] = Reading(named.variable, declared and named.variable.unit(declared))
        if found[name].unit or not len(values := _sample(tables, name)):
            continue
        if named.unit:
            found[name] = Reading(named.variable, named.unit if _holds(values, named.variable, named.unit) else None)
        elif named.variable.guess and _is_raw(values, named.variable, name in tables.stays):
            misfits[name] = _misfits(values, named.variable, min(len(values), len(tables)))

    # An infant's height in cm is an adult's in inches.
    ages = [_sample(tables, name) for name, reading in found.items() if reading.variable.key == "age"]
    if any(len(age) and np.median(age) < 16 for age in ages):
        misfits = {name: misfit for name, misfit in misfits.items() if found[name].variable.custom != "body"}

    return found | _weigh(found, misfits, expected or {}, len(tables))


def _weigh(
    found: Mapping[str, Reading],
    misfits: Mapping[str, dict[str, float]],
    expected: Mapping[str, str | None],
    stays: int,
) -> dict[str, Reading]:
    """Decide each unit from its misfit and from the columns that are clear by themselves."""
    clear = {name: unit or _clear_best(misfits.get(name, {})) for name, (_, unit) in found.items()}
    clear = {name: unit for name, unit in clear.items() if found[name].variable.custom and unit}
    as_expected = Counter(expected.get(name) in (None, unit) for name, unit in clear.items())
    if as_expected[False] > max(as_expected[True] - 1, 0):  # The file comes from a laboratory with other customs.
        expected = {}
    decided = {}
    for name, misfit in misfits.items():
        variable = found[name].variable
        units = list(variable.units)
        peers = [other for other in clear if other != name and found[other].variable.custom == variable.custom]
        first = sum(clear[other] == found[other].variable.all_units[0] for other in peers)
        second = len(peers) - first
        favour = dict.fromkeys(units, 0.0) | {expected.get(name) or "": _EXPECTED}
        favour[units[0]] += 0 if variable.custom else _MARGIN
        if max(first, second) > 3 * min(first, second):
            # One patient's extreme value is likelier than one test in another unit than many others.
            favour[units[second > first]] += _CUSTOM * min(abs(first - second), 1 + 3 / stays)
        weighed = {unit: misfit[unit] - favour[unit] for unit in misfit}
        # Converting a few patients' values takes more evidence than leaving them: some people do weigh 170 kg.
        converts = min(weighed, key=weighed.__getitem__, default=None) != units[0]
        decided[name] = Reading(variable, _clear_best(weighed, _MARGIN * (1 + converts / stays)))
    return decided


def _sample(tables: Tables, name: str) -> np.ndarray:
    values = tables.numbers(name)
    return values[:: len(values) // _SAMPLE + 1]


def _is_raw(values: np.ndarray, variable: Variable, static: bool) -> bool:
    """False for flags and grades, such as glucose 1, 2 or 3, and for standardised or logged values."""
    graded = len(values) >= 10 and np.isin(values, np.arange(6 if static else 2)).all()
    negative = values[values < 0]
    centred = variable.possible[0] >= 0 and len(negative) > len(values) / 10 and len(np.unique(negative)) > 2
    return not (graded or centred)


def _holds(values: np.ndarray, variable: Variable, unit: str) -> bool:
    return len(values) < 10 or np.isnan(repair(values, variable, unit).values).mean() <= 0.5


def _rivals(variable: Variable, unit: str) -> list[str]:
    """The units that a single value can be told from this one."""
    return [other for other in variable.units if variable.apart(unit, other, usual=True)]


def _misfits(values: np.ndarray, variable: Variable, stays: int) -> dict[str, float]:
    """For each unit that the values could be in, how badly their median fits it."""
    surprise = {unit: variable.surprise(values, unit) for unit in variable.units}
    misfit, share = {}, {}
    for unit in variable.units:
        own = values[np.all([surprise[unit] <= surprise[other] for other in [unit, *_rivals(variable, unit)]], axis=0)]
        own = own[variable.within(own, unit)]
        if len(own) >= len(values) / 3 and (distance := variable.surprise(np.median(own), unit)) < 3 + 6 / stays:
            misfit[unit], share[unit] = distance**2 / (_BETWEEN_COHORTS**2 + 1 / stays), len(own)
    # A column that mixes two units counts as being in the commoner.
    commonest = max(share, key=share.__getitem__, default=None)
    return {unit: misfit[unit] for unit in misfit if commonest not in _rivals(variable, unit)}


def _clear_best(misfit: Mapping[str, float], margin: float = _MARGIN) -> str | None:
    ranked = sorted(misfit, key=misfit.__getitem__)
    clear = len(ranked) == 1 or (len(ranked) > 1 and misfit[ranked[1]] - misfit[ranked[0]] >= margin)
    return ranked[0] if clear else None


class Repair(NamedTuple):
    values: np.ndarray
    """NaN where impossible."""
    converted: dict[str, np.ndarray]
    """By the unit that they were in, which values were converted."""
    blanked: int = 0


def repair(values: np.ndarray, variable: Variable, unit: str, known: np.ndarray | None = None) -> Repair:
    """Convert values that are clearly in another unit, and blank the impossible rest.

    98.9 among temperatures in °C can only be °F. A creatinine of 88 among mg/dL may be a slip of the finger, so it is
    converted only where such values are common among the `known` ones (by default, all)."""
    low, high = variable.limits(unit)
    impossible = (values < low) | (values > high)
    if not impossible.any():
        return Repair(values, {})
    known = values if known is None else known
    known = known[~np.isnan(known)]
    repaired, converted = np.where(impossible, np.nan, values), {}
    for other in _rivals(variable, unit):
        telling = variable.within(known, other, usual=True) & ~variable.within(known, unit)
        if variable.apart(unit, other):
            foreign = variable.within(values, other)
        elif telling.any() and telling.mean() >= _MIXED_SHARE:
            likelier = variable.surprise(values, other) < variable.surprise(values, unit)
            foreign = variable.within(values, other) & (likelier | impossible)
        else:
            continue
        if foreign.any():
            repaired[foreign] = variable.from_reference(variable.to_reference(values[foreign], other), unit)
            converted[other] = foreign
    return Repair(repaired, converted, int(np.isnan(repaired[impossible]).sum()))


def repair_notes(name: str, before: np.ndarray, after: Repair, variable: Variable, unit: str) -> list[str]:
    total = f"of {np.count_nonzero(~np.isnan(before)):,} values"
    notes = [
        f"'{name}' mixes units: {foreign.sum():,} {total} look like {other} and were converted to {unit}."
        for other, foreign in after.converted.items()
    ]
    if after.blanked:
        low, high = variable.from_reference(variable.possible, unit)
        notes.append(
            f"'{name}' has implausible values: {after.blanked:,} {total} lie outside {low:g} to {high:g} {unit} "
            "and count as missing."
        )
    return notes


class Conversion(Settings):
    """Some stays have a variable in another unit than the rest: an entry of `[cohort.convert]`."""

    where: Where = {}
    """Those stays, as column = value or list."""
    unit: str
    to: str

    def apply(self, files: Files, tables: Tables, name: str) -> Tables:
        (name, unit), (_, to) = _declared(tables, name, self.unit), _declared(tables, name, self.to)
        if not (named := recognise(name)) or OTHER in (unit, to) or not tables.is_numeric(name):
            raise InputError(f"`convert` needs two units of a numeric variable, which '{name}' does not have.")
        chosen = matching(files, tables, self.where)
        if not chosen.any():
            raise InputError(f"No stay meets the `where` of '{name}' under `convert`. Check its column and values.")
        scale, offset = conversion(named.variable, unit, named.variable, to)
        if name in tables.stays:
            tables = tables.with_columns({name: tables.stays[name].mask(chosen, lambda old: old * scale + offset)})
        value, span = tables.events["value"].to_numpy(copy=True), tables.span(name)
        at = span.start + np.flatnonzero(chosen[tables.events["stay"].to_numpy()[span]])
        value[at] = value[at] * scale + offset
        tables = replace(tables, events=tables.events.assign(value=value), units=tables.units | {name: to})
        return tables.noting(f"'{name}' was converted from {unit} to {to} in {chosen.sum():,} stays.")


def clean(tables: Tables, declared: Mapping[str, str], window_hours: float | None = None) -> Tables:
    """Settle each known variable's unit, and repair its values. What comes after the window decides nothing."""
    units = tables.units | dict(_declared(tables, name, unit) for name, unit in declared.items())
    known = replace(tables, units=units, window_hours=window_hours)
    columns, notes, ids = {}, [], tables.stays.index
    converted: dict[str, dict[str, list[str]]] = {}
    implausible: Counter[str] = Counter()
    value, stay = tables.events["value"].to_numpy(copy=True), tables.events["stay"].to_numpy()
    for name, (variable, unit) in readings(known).items():
        if unit is None:
            continue
        if name in units and not _holds(_sample(known, name), variable, unit):
            raise InputError(f"Most values of '{name}' are impossible in {unit}. Correct its entry under `units`.")
        units[name] = unit
        if name in tables.stays:
            before = tables.stays[name].to_numpy()
            after = repair(before, variable, unit)
            columns[name] = after.values
            notes += repair_notes(name, before, after, variable, unit)
            converted[name] = {other: list(ids[foreign]) for other, foreign in after.converted.items()}
            implausible[name] += after.blanked
        if (span := tables.span(name)).stop > span.start and name not in tables.levels:
            after = repair(value[span], variable, unit, known.numbers(name))
            notes += repair_notes(name, value[span], after, variable, unit)
            converted[name] = {other: list(ids[np.unique(stay[span][at])]) for other, at in after.converted.items()}
            implausible[name] += after.blanked
            value[span] = after.values
    kept = ~np.isnan(value)
    value = value[kept]
    return replace(
        tables.with_columns(columns),
        events=take_events(tables.events, kept, value=value) if notes else tables.events,
        units=units,
        converted={name: stays for name, stays in converted.items() if stays},
        implausible=dict(+implausible),
        notes=(*tables.notes, *notes),
    )


def _declared(tables: Tables, name: str, text: str) -> tuple[str, str]:
    name = tables.find(name, "`units`")
    if text == OTHER:
        return name, OTHER
    if not (named := recognise(name)):
        raise InputError(
            f"`units` names '{name}', which is not in the dictionary of variables. Remove the entry; to say what the "
            "column corresponds to in another cohort or a model, use `match`."
        )
    if not (unit := named.variable.unit(text)):
        choices = ", ".join(named.variable.all_units)
        raise InputError(f"'{text}' is not a known unit of '{name}'. Under `units`, choose from: {choices}, {OTHER}.")
    return name, unit
