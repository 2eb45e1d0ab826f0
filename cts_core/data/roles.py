"""A first guess at which column is which, for the user to confirm."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from cts_core.data.files import Files
from cts_core.data.layouts import is_layout
from cts_core.data.reading import linking
from cts_core.data.reading.names import fold, is_id_name
from cts_core.data.reading.notes import Notes
from cts_core.data.reading.numbers import UNIT, matches
from cts_core.data.reading.opening import open_sheet
from cts_core.data.reading.sheet import Column
from cts_core.data.reading.sources import sources
from cts_core.data.reading.structure import ROW_NAMES
from cts_core.data.reading.table import Table

# Each role's usual names as patterns over lower-case words, the likeliest first.
_STAY = (r"stay", r"encounter|visit|episode|admission|hadm|case|record|csn")
_PATIENT = (r"^(unique ?)?(patient|subject|person|pat|pt)( ?(id|no|nr|number|key|code))?$|\bmrn\b|uniquepid",)
_ADMITTED = (r"in ?time|(icu|unit) ?adm", r"adm|arriv|start")
_TIME = (r"^(hours?|minutes?|time|t|h|min)$", r"chart|taken|collect|offset|iculos", r"hour|minute|time|date|second|day")
_VARIABLE = (r"^(variable|parameter|lab ?name|label|test( name)?|analyte|name)$", r"^(item|code|concept|measure|lab)")
_VALUE = (r"^(value|result|lab ?result)$", r"^(value ?num|numeric value|val)$|(result|measurement) value")
_UNIT = (r"^((value |result )?units?|(value ?)?uom|unit of measure(ment)?)$",)
_TIME_UNITS = {"minutes": r"\bmin|offset", "seconds": r"\bsec", "days": r"\bdays?\b"}


def guess_roles(stays: str | Path, events: str | Path | None = None, **options: Any) -> dict[str, str]:
    """Settings of `Files` that name columns. A role with no likely column is left out; a layout needs none."""
    files = Files.parse({"stays": stays, "events": events, **options}, "the options")
    stays_files, events_files = sources(files.stays), sources(files.events) if files.events else []
    if is_layout(stays_files) or is_layout(events_files):
        return {}
    notes = Notes()
    static = Table(open_sheet(stays_files[0], files, notes), files, notes)
    candidates = _id_candidates(static)
    roles: dict[str, Column | None] = {"id": next((c for c in candidates if _looks_like_id(static, c)), None)}
    if events_files:
        measured = Table(open_sheet(events_files[0], files, notes, "events_sheet", glance=True), files, notes)
        roles |= _shared_id(static, candidates, measured)
        roles |= _measurement_roles(measured, roles.get("events_id"))
        if (time := roles["time"]) and (measured.holds_dates(time) or measured.holds_times_of_day(time)):
            roles["admitted"] = _named(filter(static.holds_dates, static.sheet.columns), _ADMITTED)
    roles["patient"] = _named((c for c in static.sheet.columns if c is not roles["id"]), _PATIENT)

    guess = {role: column.name for role, column in roles.items() if column}
    if fold(guess.get("events_id", "")) == fold(guess.get("id", "")):
        guess.pop("events_id", None)
    if "time" in guess and "admitted" not in roles:
        units = [unit for unit, pattern in _TIME_UNITS.items() if re.search(pattern, _words(guess["time"]))]
        guess["time_unit"] = units[0] if units else "hours"
    return guess


def _id_candidates(table: Table) -> list[Column]:
    """The columns that could be the stay id, the likeliest first.

    One that is named like it comes first even with a repeat, so that the repeat is reported and not trained on."""
    columns = [c for c in table.sheet.columns if len(c.entries) > 0.9 * len(table) or is_id_name(c.name)]

    def likelihood(column: Column) -> tuple[bool, ...]:
        named = is_id_name(column.name) and column.name != ROW_NAMES
        of_stays = named and bool(_named([column], _STAY))
        return len(column.entries) == len(table) and named, of_stays, named, column.name != ROW_NAMES

    return sorted(columns, key=likelihood, reverse=True)


def _looks_like_id(table: Table, column: Column) -> bool:
    if len(column.entries) == len(table):
        first_and_text = column is table.sheet.columns[0] and not table.holds_numbers(column)
        named = is_id_name(column.name) or _named(
            [column], (*_PATIENT, r"^(stay|encounter|case|record|visit)( n\w+)?$")
        )
        return bool(named or (first_and_text and not table.holds_dates(column)))
    return is_id_name(column.name) and (fold(column.name) == "id" or bool(_named([column], _STAY)))


def _shared_id(static: Table, candidates: list[Column], measured: Table) -> dict[str, Column]:
    """A column that both files have, or else two whose values agree."""
    for column in candidates:
        if same := measured.find(column.name):
            return {"id": column, "events_id": same}
    for column in candidates[:3]:
        for other in sorted(measured.sheet.columns[:20], key=lambda other: not is_id_name(other.name)):
            if len(other.entries) and pd.Index(measured.ids(other)).isin(static.ids(column)).mean() > 0.5:
                return {"id": column, "events_id": other}
    return {}


def _measurement_roles(table: Table, link: Column | None) -> dict[str, Column | None]:
    columns = linking.others(table, [link])
    time = _named(columns, _TIME) or next(filter(table.holds_dates, columns), None)
    columns = [c for c in columns if c is not time and not table.holds_dates(c) and not table.holds_times_of_day(c)]
    variable, value = _named(columns, _VARIABLE), _named(columns, _VALUE)
    if not (variable and value) and len(columns) == 2:  # Names beside results, whatever they are called.
        variable, value = sorted(columns, key=table.holds_numbers)
        if table.holds_numbers(variable) or not table.holds_numbers(value) or len(value.rows) < 0.9 * len(table):
            variable = None
    if not (variable and value):
        return {"time": time}
    # A column named 'unit' may just as well hold wards.
    unit = _named((c for c in columns if matches(table.texts(c), f"^({UNIT})$").any()), _UNIT)
    return {"time": time, "variable": variable, "value": value, "unit": unit}


def _named(columns: Iterable[Column], patterns: Iterable[str]) -> Column | None:
    names = {column: _words(column.name) for column in columns}
    return next((c for pattern in patterns for c, name in names.items() if re.search(pattern, name)), None)


def _words(name: str) -> str:
    return fold(re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name))
