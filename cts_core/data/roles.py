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
from cts_core.io import linking, one_table
from cts_core.io.cohorts import TableSource, preview
from cts_core.io.names import fold
from cts_core.io.numbers import UNIT, matches
from cts_core.io.sheet import SheetColumn
from cts_core.io.structure import ROW_NAMES
from cts_core.io.table import Table
from cts_core.io.vocabulary import entries, is_id_name

_MAX_COLUMNS = 200
"""The most columns among which an unnamed patient id is looked for."""
_MIN_PATIENTS = 20
"""A column with fewer distinct values is a category, such as inpatient or outpatient, whatever its name."""
_MOSTLY_DISTINCT = 0.9
_FEW_REPEATS = 5
"""A column named like a stay id is proposed despite fewer repeats than this, so that reading reports them."""


def guess_roles(stays: str | TableSource, events: str | TableSource | None = None, **options: Any) -> dict[str, str]:
    """The keys of `Files` that name columns. A role with no likely column is left out; a standard layout has none."""
    files = Files.parse({"stays": stays, "events": events, **options}, "the options")
    if files.has_layout():
        return {}
    stays, events = files.sources()
    stays_table = preview(stays, files, head_only=False)
    candidates = _id_candidates(stays_table)
    stay_id = next((column for column in candidates if _looks_like_id(stays_table, column)), None)
    roles: dict[str, SheetColumn | None] = {"id": stay_id}
    if events is not None:
        events_table = preview(events, files, "events_sheet")
        roles |= _shared_id(stays_table, candidates, events_table)
        roles |= _measurement_roles(events_table, roles.get("events_id"))
        if _is_dated(events_table, roles["time"]):
            roles["admitted"] = _admission(stays_table)
    roles["patient"] = _patient(stays_table, roles["id"])

    guess = _as_keys(roles)
    if fold(guess.get("events_id", "")) == fold(guess.get("id", "")):
        guess.pop("events_id", None)
    return guess


def guess_one_table(files: Files) -> dict[str, Any]:
    """As `guess_roles`, with `per_stay`, if the stays have a row for each time. A stated `id` and `time` are kept."""
    table = preview(files.sources()[0], files, head_only=False)
    link = table[files.id] if files.id else _repeating_id(table)
    if link is None:
        return {"per_stay": []}
    time = table[files.time] if files.time else None
    of_stays = one_table.unchanging(table, link, linking.others(table, [link, time]))
    stays, measurements = one_table.divide(table, link, of_stays)
    roles = {"id": link, "patient": _patient(stays, stays[link.name])}
    roles |= _measurement_roles(table.with_sheet(measurements), link, time)
    if _is_dated(table, roles["time"]):
        roles["admitted"] = _admission(stays)
    return {**_as_keys(roles), "per_stay": [column.name for column in of_stays]}


def is_named_for(name: str, role: str) -> bool:
    """Whether a column's name fits one of the role's patterns under `[role]` in `assets/words.toml`."""
    return any(re.search(pattern, _words(name)) for pattern in entries(f"role.{role}"))


def _is_dated(table: Table, column: SheetColumn | None) -> bool:
    return column is not None and (table.holds_dates(column) or table.holds_times_of_day(column))


def _as_keys(roles: dict[str, SheetColumn | None]) -> dict[str, str]:
    """The name of each column that was found. A time that is not measured from `admitted` also gets its unit."""
    keys = {role: column.name for role, column in roles.items() if column}
    if "time" in keys and "admitted" not in roles:
        units = [unit for unit in ("minutes", "seconds", "days") if is_named_for(keys["time"], unit)]
        keys["time_unit"] = units[0] if units else "hours"
    return keys


def _repeating_id(table: Table) -> SheetColumn | None:
    """The stay id of a table with several rows for each stay: the most finely divided of the columns named like one."""
    repeating = [column for column in table.sheet.columns if len(column.entries) < len(table)]
    named = [
        column
        for column in repeating
        if is_id_name(column.name) or is_patient_id(column.name) or _named([column], "stay")
    ]
    undated = [column for column in named if not table.holds_dates(column)]
    return max(undated, key=lambda column: len(column.entries), default=None)


def guess_admission(cohort: Files) -> str | None:
    """The column of the stays that holds the date of admission, if any seems to."""
    column = _admission(preview(cohort.sources()[0], cohort))
    return column.name if column else None


def guess_table_roles(source: str | TableSource, cohort: Files) -> dict[str, str]:
    """The keys of a further table that name its columns. A link by stay is preferred to one by patient."""
    table = preview(Files.parse({"stays": source}, "the options").sources()[0], cohort.with_(sheet=None))
    links = {role: table.find(name) for role in ("id", "patient") if (name := getattr(cohort, role))}
    link = next(((role, column) for role, column in links.items() if column), None)
    columns = linking.others(table, links.values())
    dates = list(filter(table.holds_dates, columns))
    time = _named(dates, "known_from") or next(iter(dates), None) or _named(columns, "time")
    columns = [column for column in columns if column is not time and column not in dates]
    roles = dict([link] if link else []) | {"time": time}
    value = _named(columns, "value")
    variable = _named(columns, "variable")
    if not (value and variable) and not _named(columns, "code"):
        variable, value = _names_and_results(table, columns)
    if value and variable:
        roles |= {"variable": variable, "value": value, "unit": _unit(table, columns, variable)}
    else:
        roles["code"] = _named(columns, "code")
    return {role: column.name for role, column in roles.items() if column}


def _id_candidates(table: Table) -> list[SheetColumn]:
    """The columns that could be the stay id, the likeliest first.

    A column named like an id is included even if a value repeats, so that the repeat is reported to the user."""
    columns = [
        column
        for column in table.sheet.columns
        if len(column.entries) > _MOSTLY_DISTINCT * len(table) or is_id_name(column.name)
    ]

    def likelihood(column: SheetColumn) -> tuple[bool, ...]:
        named = is_id_name(column.name) and column.name != ROW_NAMES
        of_stays = named and bool(_named([column], "stay"))
        return len(column.entries) == len(table) and named, of_stays, named, column.name != ROW_NAMES

    return sorted(columns, key=likelihood, reverse=True)


def _looks_like_id(table: Table, column: SheetColumn) -> bool:
    if len(column.entries) == len(table):
        first_and_text = column is table.sheet.columns[0] and not table.holds_numbers(column)
        named = is_id_name(column.name) or is_patient_id(column.name) or _named([column], "stay_number")
        return bool(named or (first_and_text and not table.holds_dates(column)))
    repeats = len(column.rows) - len(column.entries)
    return _named_like_stay(column) and repeats < max(_FEW_REPEATS, (1 - _MOSTLY_DISTINCT) * len(table))


def _named_like_stay(column: SheetColumn) -> bool:
    return is_id_name(column.name) and (fold(column.name) == "id" or bool(_named([column], "stay")))


def _shared_id(stays: Table, candidates: list[SheetColumn], events: Table) -> dict[str, SheetColumn]:
    """The id columns that link the two tables: one that both have, or else two whose values agree."""
    for column in candidates:
        if same := events.find(column.name):
            return {"id": column, "events_id": same}
    for column in candidates[:3]:
        for other in sorted(events.sheet.columns[:20], key=lambda other: not is_id_name(other.name)):
            if len(other.entries) and pd.Index(events.ids(other)).isin(stays.ids(column)).mean() > 0.5:
                return {"id": column, "events_id": other}
    return {}


def _patient(table: Table, id_: SheetColumn | None) -> SheetColumn | None:
    columns = linking.others(table, [id_])
    many = [column for column in columns if len(column.entries) >= min(_MIN_PATIENTS, len(table) / 10)]
    named = [column for column in many if is_patient_id(column.name)]
    if not id_:  # A stay id that repeats groups its rows as a patient id would.
        named += filter(_named_like_stay, many)
    if named:
        return named[0]
    try:
        return table.columns.get(find_patient(table.frame(columns[:_MAX_COLUMNS], "keep")) or "")
    except InputError:  # Reading the cohort will say what is wrong.
        return None


def _admission(table: Table) -> SheetColumn | None:
    """The date column named like an admission; or else the first complete one, if there are at most two."""
    dates = list(filter(table.holds_dates, table.sheet.columns))
    named = _named(dates, "admitted")
    if named:
        return named
    complete = [column for column in dates if len(column.rows) == len(table) and not _named([column], "birth")]
    return complete[0] if 1 <= len(complete) <= 2 else None


def _measurement_roles(
    table: Table, link: SheetColumn | None, time: SheetColumn | None = None
) -> dict[str, SheetColumn | None]:
    columns = linking.others(table, [link])
    time = time or _named(columns, "time") or next(filter(table.holds_dates, columns), None)
    columns = [column for column in columns if column is not time and not _is_dated(table, column)]
    variable = _named(columns, "variable")
    value = _named(columns, "value")
    if not (variable and value) and len(columns) == 2:  # A column of text and one of numbers, whatever their names.
        variable, value = sorted(columns, key=table.holds_numbers)
        if table.holds_numbers(variable) or not table.holds_numbers(value) or len(value.rows) < 0.9 * len(table):
            variable = None
    if not (variable and value):
        variable, value = _names_and_results(table, columns)
    if not (variable and value):
        return {"time": time}
    return {"time": time, "variable": variable, "value": value, "unit": _unit(table, columns, variable)}


def long_roles(files: Files, series: Collection[str]) -> dict[str, str]:
    """`variable`, `value` and `unit`, if the measurements that were read as these `series` have a row per result."""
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
    """A column of test names and the column of their results, whose variance the names largely explain."""
    filled = [column for column in columns if len(column.rows) >= 0.5 * len(table) and len(column.entries) > 1]
    results = [
        column
        for column in filled
        if table.holds_numbers(column) and not _holds_codes(table, column) and not is_id_name(column.name)
    ]
    labels = [
        column
        for column in filled
        if column not in results and len(column.entries) <= len(table) / 3 and not _holds_units(table, column)
    ]
    # A long file has at most a result, its text and its two reference limits. A file with more numeric columns is wide.
    if not labels or not 1 <= len(results) <= 4:
        return None, None
    value = max(results, key=lambda column: len(column.entries))
    numbers = table.spread(value, np.asarray(pd.to_numeric(_decimal_points(table, value), errors="coerce"), float))
    ranks = pd.Series(numbers).rank()

    def likelihood(label: SheetColumn) -> tuple[bool, float]:
        """Whether most of its rows name known tests, and the adjusted R² of the results' ranks on it."""
        known = np.array([recognise(text) is not None for text in table.sheet.texts(label).to_pylist()])
        names_tests = known.sum() >= 2 and label.counts[known].sum() > len(label.rows) / 2
        group_means = ranks.groupby(table.spread(label, np.arange(len(label.entries), dtype=float))).transform("mean")
        by_chance = len(label.entries) / len(table)
        explained = 1 - (ranks - group_means).var() / max(ranks.var(), 1e-9) - by_chance
        return bool(names_tests), round(explained, 2)

    variable = max(labels, key=likelihood)
    names_tests, explained = likelihood(variable)
    # A column with a clinical name is one variable, even if another explains it, as a device explains oxygen flow.
    if names_tests or (explained >= 0.5 and not recognise(value.name)):
        return variable, value
    return None, None


def _decimal_points(table: Table, column: SheetColumn) -> pd.Series:
    return table.sheet.texts(column).to_pandas().str.replace(",", ".")


def _holds_codes(table: Table, column: SheetColumn) -> bool:
    return bool(matches(table.sheet.texts(column), r"^\d{4,}$").all())


def _holds_units(table: Table, column: SheetColumn) -> bool:
    return bool(column.counts[matches(table.sheet.words(column), f"^({UNIT})$")].sum() > len(column.rows) / 2)


def _unit(table: Table, columns: list[SheetColumn], variable: SheetColumn) -> SheetColumn | None:
    """The column with the results' units. Its values must show that, since a column named 'unit' may hold wards."""
    possible = [
        column
        for column in columns
        if column is not variable and matches(table.sheet.words(column), f"^({UNIT})$").any()
    ]
    return _named(possible, "unit") or next((column for column in possible if _holds_units(table, column)), None)


def _named(columns: Iterable[SheetColumn], role: str) -> SheetColumn | None:
    """The column whose name best fits a role, by the patterns under `[role]` in `assets/words.toml`."""
    names = {column: _words(column.name) for column in columns}
    for pattern in entries(f"role.{role}"):
        for column, name in names.items():
            if re.search(pattern, name):
                return column
    return None


def _words(name: str) -> str:
    return fold(re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name))
