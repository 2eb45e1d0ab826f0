"""A first guess at which column is which, for the user to confirm."""

import re
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from cts_core.data.dictionary import recognise
from cts_core.data.files import Files
from cts_core.data.identifiers import find_patient
from cts_core.data.names import is_patient_id
from cts_core.errors import InputError
from cts_core.io import linking
from cts_core.io.cohorts import TableSource, preview
from cts_core.io.names import fold, is_id_name
from cts_core.io.numbers import UNIT, matches
from cts_core.io.sheet import SheetColumn
from cts_core.io.structure import ROW_NAMES
from cts_core.io.table import Table

# Each role's usual names as patterns over lower-case words, the likeliest first.
_STAY = (r"stay", r"encounter|visit|episode|admission|hadm|case|record|csn")
_STAY_NUMBER = (r"^(stay|encounter|case|record|visit|fall)( ?n\w+)?$",)
_ADMITTED = (r"in ?time|(icu|unit) ?adm", r"adm|arriv|start|aufnahme|ingres|entr[eé]e|opname")
_BIRTH = (r"birth|\bdob\b|born|geb|naiss|nacim|nasc",)
_TIME = (r"^(hours?|minutes?|time|t|h|min)$", r"chart|taken|collect|offset|iculos", r"hour|minute|time|date|second|day")
_VARIABLE = (r"^(variable|parameter|lab ?name|label|test( name)?|analyte|name)$", r"^(item|code|concept|measure|lab)")
_VALUE = (r"^(value|result|lab ?result)$", r"^(value ?num|numeric value|val)$|(result|measurement) value")
_UNIT = (r"^((value |result )?units?|(value ?)?uom|unit of measure(ment)?)$",)
_CODE = (
    r"\b(icd|atc|cpt|opcs|snomed)\w* code",
    r"\bcode\b|\b(icd|atc|cpt|opcs|snomed)",
    r"diagnos|procedure|drug|medic",
)
_KNOWN_FROM = (r"result|store|report|verif",)
_MAX_COLUMNS, _MIN_PATIENTS = 200, 20
_MOSTLY_DISTINCT, _FEW_REPEATS = 0.9, 5
_TIME_UNITS = {"minutes": r"\bmin|offset", "seconds": r"\bsec", "days": r"\bdays?\b"}


def guess_roles(stays: str | TableSource, events: str | TableSource | None = None, **options: Any) -> dict[str, str]:
    """Settings of `Files` that name columns. A role with no likely column is left out; a layout needs none."""
    files = Files.parse({"stays": stays, "events": events, **options}, "the options")
    if files.has_layout():
        return {}
    stays, events = files.sources()
    static = preview(stays, files, head_only=False)
    candidates = _id_candidates(static)
    roles: dict[str, SheetColumn | None] = {"id": next((c for c in candidates if _looks_like_id(static, c)), None)}
    if events is not None:
        measured = preview(events, files, "events_sheet")
        roles |= _shared_id(static, candidates, measured)
        roles |= _measurement_roles(measured, roles.get("events_id"))
        if (time := roles["time"]) and (measured.holds_dates(time) or measured.holds_times_of_day(time)):
            roles["admitted"] = _admission(static)
    roles["patient"] = _patient(static, roles["id"])

    guess = {role: column.name for role, column in roles.items() if column}
    if fold(guess.get("events_id", "")) == fold(guess.get("id", "")):
        guess.pop("events_id", None)
    if "time" in guess and "admitted" not in roles:
        units = [unit for unit, pattern in _TIME_UNITS.items() if re.search(pattern, _words(guess["time"]))]
        guess["time_unit"] = units[0] if units else "hours"
    return guess


def guess_admission(cohort: Files) -> str | None:
    """The column of the stays that holds the date of admission, if any seems to."""
    column = _admission(preview(cohort.sources()[0], cohort))
    return column.name if column else None


def guess_table_roles(source: str | TableSource, cohort: Files) -> dict[str, str]:
    """The keys of a further table that name its columns. It is linked by stay if it can be."""
    table = preview(Files.parse({"stays": source}, "the options").sources()[0], cohort.with_(sheet=None))
    links = {role: table.find(name) for role in ("id", "patient") if (name := getattr(cohort, role))}
    link = next(((role, column) for role, column in links.items() if column), None)
    columns = linking.others(table, links.values())
    dates = list(filter(table.holds_dates, columns))
    time = _named(dates, _KNOWN_FROM) or next(iter(dates), None) or _named(columns, _TIME)
    columns = [column for column in columns if column is not time and column not in dates]
    roles = dict([link] if link else []) | {"time": time}
    value, variable = _named(columns, _VALUE), _named(columns, _VARIABLE)
    if not (value and variable) and not _named(columns, _CODE):
        variable, value = _names_and_results(table, columns)
    if value and variable:
        roles |= {"variable": variable, "value": value, "unit": _unit(table, columns, variable)}
    else:
        roles["code"] = _named(columns, _CODE)
    return {role: column.name for role, column in roles.items() if column}


def _id_candidates(table: Table) -> list[SheetColumn]:
    """The columns that could be the stay id, the likeliest first.

    One that is named like it comes first even with a repeat, so that the repeat is reported and not trained on."""
    columns = [c for c in table.sheet.columns if len(c.entries) > _MOSTLY_DISTINCT * len(table) or is_id_name(c.name)]

    def likelihood(column: SheetColumn) -> tuple[bool, ...]:
        named = is_id_name(column.name) and column.name != ROW_NAMES
        of_stays = named and bool(_named([column], _STAY))
        return len(column.entries) == len(table) and named, of_stays, named, column.name != ROW_NAMES

    return sorted(columns, key=likelihood, reverse=True)


def _looks_like_id(table: Table, column: SheetColumn) -> bool:
    if len(column.entries) == len(table):
        first_and_text = column is table.sheet.columns[0] and not table.holds_numbers(column)
        named = is_id_name(column.name) or is_patient_id(column.name) or _named([column], _STAY_NUMBER)
        return bool(named or (first_and_text and not table.holds_dates(column)))
    repeats = len(column.rows) - len(column.entries)
    return _named_like_stay(column) and repeats < max(_FEW_REPEATS, (1 - _MOSTLY_DISTINCT) * len(table))


def _named_like_stay(column: SheetColumn) -> bool:
    return is_id_name(column.name) and (fold(column.name) == "id" or bool(_named([column], _STAY)))


def _shared_id(static: Table, candidates: list[SheetColumn], measured: Table) -> dict[str, SheetColumn]:
    """A column that both files have, or else two whose values agree."""
    for column in candidates:
        if same := measured.find(column.name):
            return {"id": column, "events_id": same}
    for column in candidates[:3]:
        for other in sorted(measured.sheet.columns[:20], key=lambda other: not is_id_name(other.name)):
            if len(other.entries) and pd.Index(measured.ids(other)).isin(static.ids(column)).mean() > 0.5:
                return {"id": column, "events_id": other}
    return {}


def _patient(table: Table, id_: SheetColumn | None) -> SheetColumn | None:
    columns = linking.others(table, [id_])
    # A few values in many rows are a category, such as inpatient and outpatient, whatever the name.
    many = [column for column in columns if len(column.entries) >= min(_MIN_PATIENTS, len(table) / 10)]
    named = [column for column in many if is_patient_id(column.name)]
    if not id_:  # An id that comes on many rows holds them together as a patient's does.
        named += filter(_named_like_stay, many)
    if named:
        return named[0]
    try:
        return table.columns.get(find_patient(table.frame(columns[:_MAX_COLUMNS], "keep")) or "")
    except InputError:  # Reading the cohort will say what is wrong.
        return None


def _admission(table: Table) -> SheetColumn | None:
    """The date that is named so, or else the only one that every stay has, or the first of two such."""
    dates = list(filter(table.holds_dates, table.sheet.columns))
    complete = [c for c in dates if len(c.rows) == len(table) and not _named([c], _BIRTH)]
    return _named(dates, _ADMITTED) or (complete[0] if 1 <= len(complete) <= 2 else None)


def _measurement_roles(table: Table, link: SheetColumn | None) -> dict[str, SheetColumn | None]:
    columns = linking.others(table, [link])
    time = _named(columns, _TIME) or next(filter(table.holds_dates, columns), None)
    columns = [c for c in columns if c is not time and not table.holds_dates(c) and not table.holds_times_of_day(c)]
    variable, value = _named(columns, _VARIABLE), _named(columns, _VALUE)
    if not (variable and value) and len(columns) == 2:  # Names beside results, whatever they are called.
        variable, value = sorted(columns, key=table.holds_numbers)
        if table.holds_numbers(variable) or not table.holds_numbers(value) or len(value.rows) < 0.9 * len(table):
            variable = None
    if not (variable and value):
        variable, value = _names_and_results(table, columns)
    if not (variable and value):
        return {"time": time}
    return {"time": time, "variable": variable, "value": value, "unit": _unit(table, columns, variable)}


def long_roles(files: Files, series: Collection[str]) -> dict[str, str]:
    """`variable`, `value` and `unit`, if the measurements, read as these `series`, have a row for each result."""
    _, events = files.sources()
    if events is None or files.has_layout():
        return {}
    table = preview(events, files, "events_sheet")
    columns = [column for column in table.sheet.columns if column.name in series]
    variable, value = _names_and_results(table, columns)
    if not (variable and value):
        return {}
    roles = {"variable": variable, "value": value, "unit": _unit(table, columns, variable)}
    return {role: column.name for role, column in roles.items() if column}


def _names_and_results(table: Table, columns: list[SheetColumn]) -> tuple[SheetColumn | None, SheetColumn | None]:
    """A column that names tests, and the one with their results: the first separates the second's distribution."""
    filled = [c for c in columns if len(c.rows) >= 0.5 * len(table) and len(c.entries) > 1]
    results = [c for c in filled if table.holds_numbers(c) and not _holds_codes(table, c) and not is_id_name(c.name)]
    labels = [c for c in filled if c not in results and len(c.entries) <= len(table) / 3 and not _holds_units(table, c)]
    # Beside a result there are at most its text and its reference limits. More columns of numbers are a wide file.
    if not labels or not 1 <= len(results) <= 4:
        return None, None
    value = max(results, key=lambda column: len(column.entries))
    numbers = table.spread(value, np.asarray(pd.to_numeric(_decimal_points(table, value), errors="coerce"), float))
    ranks = pd.Series(numbers).rank()

    def likelihood(label: SheetColumn) -> tuple[bool, float]:
        known = np.array([recognise(text) is not None for text in table.sheet.texts(label).to_pylist()])
        within = ranks.groupby(table.spread(label, np.arange(len(label.entries), dtype=float))).transform("mean")
        by_chance = len(label.entries) / len(table)
        separation = 1 - (ranks - within).var() / max(ranks.var(), 1e-9) - by_chance
        return bool(known.sum() >= 2 and label.counts[known].sum() > len(label.rows) / 2), round(separation, 2)

    variable = max(labels, key=likelihood)
    named_tests, separation = likelihood(variable)
    # A device can decide a flow, but a flow's name says what it measures.
    return (variable, value) if named_tests or (separation >= 0.5 and not recognise(value.name)) else (None, None)


def _decimal_points(table: Table, column: SheetColumn) -> pd.Series:
    return table.sheet.texts(column).to_pandas().str.replace(",", ".")


def _holds_codes(table: Table, column: SheetColumn) -> bool:
    return bool(matches(table.sheet.texts(column), r"^\d{4,}$").all())


def _holds_units(table: Table, column: SheetColumn) -> bool:
    return bool(column.counts[matches(table.sheet.words(column), f"^({UNIT})$")].sum() > len(column.rows) / 2)


def _unit(table: Table, columns: list[SheetColumn], variable: SheetColumn) -> SheetColumn | None:
    """A column named 'unit' may just as well hold wards, so its values decide."""
    possible = [c for c in columns if c is not variable and matches(table.sheet.words(c), f"^({UNIT})$").any()]
    return _named(possible, _UNIT) or next((c for c in possible if _holds_units(table, c)), None)


def _named(columns: Iterable[SheetColumn], patterns: Iterable[str]) -> SheetColumn | None:
    names = {column: _words(column.name) for column in columns}
    return next((c for pattern in patterns for c, name in names.items() if re.search(pattern, name)), None)


def _words(name: str) -> str:
    return fold(re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name))
