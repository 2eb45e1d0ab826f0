"""Reading the patients that a model is asked about."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from cts_core.data.cohort import Cohort
from cts_core.data.dictionary import recognise
from cts_core.data.files import FurtherTable
from cts_core.data.matching import quantity
from cts_core.data.roles import guess_roles
from cts_core.data.tables import Tables
from cts_core.data.units import read_top_coded_ages
from cts_core.data.usage import mentioned, require_understood
from cts_core.errors import InputError
from cts_core.io.cohorts import TableSource
from cts_core.io.format import Format
from cts_core.io.names import fold, words
from cts_core.io.omop.reading import OMOP_TABLES
from cts_core.issues import merge
from cts_core.messages import Column, Key, Listing, Message
from cts_core.models.card import Card
from cts_core.wording import joined

_OVER_TIME = ["id", "admitted", "time", "variable", "value", "unit", "events_id"]
"""The roles by which stays and their measurements are read."""
_COLUMN_ROLES = {"id", "patient", "time", "variable", "value", "unit", "code"}


def new_patients(
    card: Card, stays: str | TableSource | Cohort, events: str | TableSource | None, keys: dict[str, Any]
) -> tuple[Tables, Cohort]:
    """Read the patients, and return them with the settings that were used.

    Every stay is kept, since outcomes and inclusion rules concern training only."""
    if isinstance(stays, Cohort):
        # A study's `match` and `trusted` are for its source and its audit, not for this model.
        matches = {name: match for name, match in stays.match.items() if match.to in card.codebook.columns}
        cohort = stays.with_(**{"match": matches, "trusted": [], "outcomes": {}} | keys)
    else:
        omop = {"omop": card.reading["omop"]} if "omop" in card.reading else {}
        cohort = Cohort.parse({"stays": stays, "events": events, **omop, **keys}, "the options")
        reading = _reading(card, cohort, keys)
        if isinstance(keys.get("missing"), dict):  # One column's codes add to those that the model knows.
            keys = keys | {"missing": merge(reading.get("missing"), keys["missing"])}
        if card.tables and not cohort.omop:  # Rows are never linked by a column that was only guessed.
            links = {role for roles in card.tables.values() for role in ("id", "patient") if getattr(roles, role)}
            reading |= {role: card.reading[role] for role in links if role in card.reading}
        cohort = cohort.with_(**reading | keys)
    cohort = _with_tables(card, _at_prediction_time(card, _on_schedule(card, cohort, keys)))
    categories = [name for name, entry in card.codebook.columns.items() if entry.type == "category"]
    mapped = [name for name, match in cohort.match.items() if match.to in categories]
    tables = cohort.read_with_doubts(text=[*(name for name in categories if name not in cohort.match), *mapped])
    require_understood(tables, [*mentioned(cohort), *cohort.match, *_may_be_read(card, tables.doubts)])
    _require_prediction_times(cohort, tables)
    tables = cohort.converted(tables)
    stated = {tables.find(name, Key("units")): unit for name, unit in cohort.units.items()}
    tables = read_top_coded_ages(replace(tables, units=tables.units | stated), stated)
    daily = cohort.with_(daily=card.reading.get("daily")).daily
    if daily:
        tables = daily.rows(tables.at_hour(card.window_hours))
    return tables, cohort


def _on_schedule(card: Card, cohort: Cohort, keys: dict[str, Any]) -> Cohort:
    """The cohort with the model's own times of prediction. Only `keys` can ask for others."""
    if not card.rolling:
        return cohort.with_(rolling=None) if cohort.rolling else cohort
    schedule: dict[str, Any] = {"rolling": card.rolling, "window_hours": card.window_hours or None, "daily": None}
    headers = cohort.headers()
    for role in ("admitted", "end"):
        if role in card.reading and fold(card.reading[role]) in headers and not getattr(cohort, role):
            schedule[role] = card.reading[role]
    if "end" in schedule and "end_unit" in card.reading:
        schedule["end_unit"] = card.reading["end_unit"]
    return cohort.with_(**schedule | {key: keys[key] for key in schedule if key in keys})


def _at_prediction_time(card: Card, cohort: Cohort) -> Cohort:
    """The cohort with the model's kind of prediction time, and with the columns that link its further tables."""
    if not (card.predict_at or card.tables or cohort.predict_at or cohort.tables):
        return cohort
    schedule: dict[str, Any] = {}
    if card.predict_at:
        schedule = {"predict_at": cohort.predict_at or card.predict_at, "window_hours": None, "daily": None}
    elif card.window_hours and not card.rolling:
        schedule = {"predict_at": None, "window_hours": card.window_hours, "daily": card.reading.get("daily")}
    headers = cohort.headers()
    roles = {role: card.reading[role] for role in ("id", "patient") if fold(card.reading.get(role, "")) in headers}
    if card.predict_at or card.tables:  # Its features count the hours from this column.
        roles["admitted"] = cohort.admitted or card.reading.get("admitted")
    return cohort.with_(**schedule, **{role: getattr(cohort, role) or name for role, name in roles.items()})


def _with_tables(card: Card, cohort: Cohort) -> Cohort:
    """The cohort with each of the model's tables read as in training. Only its columns may have other names."""
    tables = dict(cohort.tables)
    if lacking := [name for name in card.tables if name not in tables and not (cohort.omop and name in OMOP_TABLES)]:
        names = joined(f"'{name}'" for name in lacking)
        raise InputError(
            f"The model also reads the table{'s' * (len(lacking) > 1)} {names}. "
            f"Give each as --table {lacking[0]}=FILE, or in Python as tables={{'{lacking[0]}': frame}}. "
            "A table with a header and no rows says that there are none."
        )
    for name, trained in card.tables.items():
        given = tables.get(name, FurtherTable())
        roles = trained.model_dump(exclude={"sheet"})
        if (given.id and trained.patient) or (given.patient and trained.id):
            link = "stay" if trained.id else "patient"
            raise InputError(f"The model was trained with the table '{name}' linked by {link}. Link it so here too.")
        roles |= given.model_dump(include=_COLUMN_ROLES, exclude_none=True)
        tables[name] = given.with_(**roles)
    return cohort.with_(tables=tables) if tables else cohort


def _require_prediction_times(cohort: Cohort, tables: Tables) -> None:
    if not cohort.predict_at or tables.samples.is_predicted.any():
        return
    columns = dict.fromkeys(name for name in (cohort.predict_at, cohort.admitted) if name)
    raise InputError(
        Message(
            "No stay has its prediction time, for which {columns} must be filled in.",
            "For patients who are still in hospital, name a column with the present time as {predict_at:key}.",
            columns=Listing(map(Column, columns), last="and"),
        )
    )


def _may_be_read(card: Card, names: Iterable[str]) -> list[str]:
    """The names that could be matched to a column of the model: by their spelling, or by the dictionary."""
    spellings = {"".join(words(name)) for name in card.codebook.columns}
    return [name for name in names if "".join(words(name)) in spellings or quantity(name) or recognise(name)]


def _reading(card: Card, cohort: Cohort, keys: dict[str, Any]) -> dict[str, Any]:
    """The keys for reading the files: those of training if the files have the same layout, and otherwise guesses."""
    if cohort.has_layout():
        return {}
    stays, events = cohort.sources()
    headers = cohort.headers()
    columns = [name for name in card.codebook.columns if fold(name) in headers]
    # Under other ids or times, the model's own columns still have its own codes for a missing value.
    codes = {
        "missing": {name: list(card.codebook.columns[name].missing) for name in columns},
        "numbers": [name for name in card.reading.get("numbers", []) if fold(name) in headers],
    }
    if "per_stay" in card.reading and not cohort.events:
        return _one_table(card, headers, keys) | codes | _as_written(card, headers)

    over_time = cohort.has_measurements()
    roles = _OVER_TIME if over_time else ["id"]
    trained = {role: card.reading[role] for role in roles if role in card.reading}
    alike = all(fold(name) in headers for name in trained.values()) and (not over_time or "time" in trained)
    if alike and ("variable" in trained or not over_time or set(map(fold, columns)) - _static(card)):
        guessed = {} if trained else _guess(card, stays, None, keys)
        return guessed | trained | codes | _as_written(card, headers)
    return _guess(card, stays, events, keys) | codes


def _as_written(card: Card, headers: set[str]) -> dict[str, Any]:
    """How the training files wrote times and missing values."""
    unit = {"time_unit": card.reading["time_unit"]} if "time_unit" in card.reading else {}
    missing = card.reading.get("missing", [])
    if isinstance(missing, dict):
        missing = {name: spellings for name, spellings in missing.items() if not name or fold(name) in headers}
    return unit | {"missing": missing}


def _one_table(card: Card, headers: set[str], keys: dict[str, Any]) -> dict[str, Any]:
    """The roles of training, for a model that learnt from one table with a row for each stay and time.

    None is guessed: among a few patients a measurement may happen never to change, and a wrong id would merge stays."""
    roles = {role: card.reading[role] for role in _OVER_TIME if role in card.reading}
    for role, name in roles.items():
        if role not in keys and fold(name) not in headers:
            cause = Message(
                "The model learnt from a table with a row for each stay and time, and this one has no {name}.",
                "Give your column that name.",
                name=Column(name),
            )
            raise InputError(cause)
    needed = headers - {fold(card.outcome)}
    return roles | {"per_stay": [name for name in card.reading["per_stay"] if fold(name) in needed]}


def _guess(card: Card, stays: TableSource, events: TableSource | None, keys: dict[str, Any]) -> dict[str, str]:
    """Guess the columns' roles. In a file of one patient every column looks like an id, so no predictor may be one."""
    guess = guess_roles(stays, events, **_format(keys))
    taken = {*_static(card), fold(keys.get("patient") or "")}
    for role in guess.keys() & ({"id", "patient"} if events is None else {"patient"}):
        if fold(guess[role]) in taken or quantity(guess[role]):
            del guess[role]
    return guess


def _static(card: Card) -> set[str]:
    return {fold(name) for name, entry in card.codebook.columns.items() if entry.static}


def _format(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if key in Format.model_fields or key == "events_sheet"}
