"""The settings that name a cohort's files."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import pandas as pd
from pydantic import BeforeValidator, model_validator

from cts_core.data.tables import Tables
from cts_core.errors import InputError, shown
from cts_core.in_memory import InMemory
from cts_core.io import cohorts
from cts_core.io.database import VARIABLE
from cts_core.io.format import Ambiguous, Format, Roles, TableRoles
from cts_core.io.input_files import files_in
from cts_core.io.joining import Further, Source
from cts_core.io.omop.reading import OMOP_TABLES, read_omop
from cts_core.io.omop.schema import Omop
from cts_core.messages import Column, Message, Section
from cts_core.settings import OWN_NAME, Settings, spelt_as

FILE_KEYS = ("stays", "events", "data_dictionary")
"""The keys of a cohort that hold paths. Each further table's `file` holds one too."""
_DATABASE_KEYS = ("database", "stays_query", "query", "cdm_schema", "cohort_schema")
_URL = re.compile(r"[A-Za-z][\w+]+://")


def _validate_table(value: Any) -> Any:
    if isinstance(value, pd.DataFrame) or _is_dict_of_frames(value):
        return InMemory.of(value)
    if not isinstance(value, str | os.PathLike) or "\n" in str(value):
        raise ValueError(f"A table must be a path or a DataFrame, but there is {shown(value)}.")
    if _URL.match(str(value)):  # Messages quote paths, and this one may hold a password.
        raise ValueError(
            Message("A table must be a path or a DataFrame, not a URL. For a database, see {database:key}.")
        )
    return value


def _validate_database(value: Any) -> Any:
    if value is not None and not (isinstance(value, str) and VARIABLE.fullmatch(value)):
        raise ValueError(
            Message(
                "{database:key} must be the name of an environment variable, such as WAREHOUSE_URL.",
                "Put the URL itself in that variable, so that no study file holds it.",
            )
        )
    return value


def _is_dict_of_frames(value: Any) -> bool:
    """Whether the value maps table names to DataFrames, which is one way to give OMOP's tables."""
    return isinstance(value, dict) and bool(value) and all(isinstance(table, pd.DataFrame) for table in value.values())


def _validate_stays(value: Any) -> Any:
    if value is None:
        return None
    is_query = isinstance(value, Query) or (isinstance(value, dict) and "query" in value)
    return Query.model_validate(value) if is_query else _validate_table(value)


PathOrFrame = Annotated[Path | InMemory, BeforeValidator(_validate_table)]


class Query(Settings):
    """The stays as a database query, in place of a file."""

    query: str
    """A single SELECT that gives one row per stay, run on the cohort's `database`. Use ORDER BY, since the order of the
    rows decides the splits."""


class FurtherTable(TableRoles):
    """A table of results, codes or patient details to join to the stays: an entry of `[cohort.tables]`.

    Each stay sees only the rows that were known by its prediction time. Give `variable` and `value` for results, or
    `code` for codes. With none of these, every other column is a variable."""

    file: PathOrFrame | None = None
    """The file or DataFrame that holds the table. If the table has a `query`, CTS sets this to the rows last
    fetched."""
    query: str | None = None
    """A single SELECT that gives the table, in place of a file. It is run on the cohort's `database`."""

    @model_validator(mode="before")
    @classmethod
    def _from_file(cls, values: Any) -> Any:
        return values if isinstance(values, dict | cls) else {"file": values}

    @property
    def roles(self) -> TableRoles:
        """Its settings without `file` and `query`."""
        return TableRoles(**self.model_dump(include=set(TableRoles.model_fields), exclude_unset=True))


class _Paths(Format):
    """A separate base class only so that a study file written by CTS lists the files before their columns."""

    # `Query` must come first in the union, or pydantic would serialise it as text, as it does a DataFrame.
    stays: Annotated[Query | Path | InMemory | None, BeforeValidator(_validate_stays)] = None
    """The table with one row per stay: a file, a DataFrame or `{ query = "SELECT ..." }`. It can also be a folder or
    archive in a standard layout (PhysioNet, YAIB, MIMIC-III benchmark, MEDS) or in OMOP."""
    events: PathOrFrame | None = None
    """The table of measurements over time, with a row per measurement (see `variable` and `value`) or a column per
    variable. It needs `id`, `time` and a prediction time."""
    database: Annotated[str | None, BeforeValidator(_validate_database)] = None
    """The name of the environment variable that holds the database's SQLAlchemy URL. The URL itself is never stored."""
    stays_query: str | None = None
    """The query from which the `stays` file was made. CTS sets this when it stores rows from a database."""
    omop: Omop | None = None
    """Which cohort to read, if the data are in the OMOP common data model."""


class Files(Roles, _Paths):
    """Which files hold a cohort, how they are written (`Format`), and which columns link them (`Roles`)."""

    tables: dict[str, FurtherTable] = {}
    """Further tables to join to the stays, each under its own name: laboratory results, diagnoses, drugs and so on."""

    @model_validator(mode="after")
    def _has_sources(self) -> Self:
        if self.stays is None and not (self.omop and self.database):
            raise ValueError(Message("{name} is required; add it.", name=Column("stays")))
        written = [self.stays_query, *(table.query for table in self.tables.values())]
        if not self.database and (isinstance(self.stays, Query) or any(query is not None for query in written)):
            raise ValueError(Message("A query needs {database:key}: the environment variable with the database's URL."))
        if self.per_stay is not None and self.events is not None:
            raise ValueError(
                Message("With {per_stay:key}, the table of stays holds the measurements too. Remove {events:key}.")
            )
        if self.omop and isinstance(self.stays, Query):
            raise ValueError(
                Message("With {omop:key}, the stays are the rows of the table COHORT. Remove their query.")
            )
        for name in self.tables:
            if not OWN_NAME.fullmatch(name) or spelt_as(name, list(self.tables)) != name:
                raise ValueError(
                    f"The table {shown(name)} needs a name of its own, of up to 40 letters, digits, - and _."
                )
        return self

    def files(self) -> dict[str, Path]:
        """The paths that it names, by key; that of a further table is `tables.NAME`. A DataFrame has none."""
        named = {key: getattr(self, key) for key in FILE_KEYS}
        named |= {f"tables.{name}": table.file for name, table in self.tables.items()}
        return {key: path for key, path in named.items() if isinstance(path, Path)}

    def paths(self) -> list[Path]:
        """Every file that reading may open."""
        return [file for path in self.files().values() for file in files_in(path)]

    def with_files(self, files: Mapping[str, Any]) -> Self:
        """A copy with other paths or DataFrames, by the keys of `files`."""
        changes = {key: file for key, file in files.items() if key in FILE_KEYS}
        if files.keys() - changes.keys():
            changes["tables"] = {
                name: table.with_(file=files.get(f"tables.{name}", table.file)) for name, table in self.tables.items()
            }
        return self.with_(**changes)

    def relocated(self, move: Callable[[Path], Any]) -> Self:
        """A copy in which `move` has been applied to every path."""
        return self.with_files({key: str(move(path)) for key, path in self.files().items()})

    def without_database(self) -> Self:
        """A fetched cohort as one of plain files: without its queries, its variable's name and its schemas."""
        if not self.database:
            return self
        values = self.as_written()
        for table in (values, values.get("omop", {}), *values.get("tables", {}).values()):
            for key in _DATABASE_KEYS:
                table.pop(key, None)
        return self.parse(values)

    def has_layout(self) -> bool:
        """Whether the files are in a standard layout, in which no column needs naming."""
        paths = [source for source in (self.stays, self.events) if isinstance(source, Path)]
        return bool(self.omop) or cohorts.in_layout(*paths)

    def has_measurements(self) -> bool:
        """Whether it names measurements over time: in a table of their own, or in that of the stays."""
        return self.events is not None or self.per_stay is not None

    def headers(self) -> set[str]:
        """The names of the files' columns, as `io.names.fold` spells them. A standard layout has none."""
        return set() if self.omop else cohorts.headers(*self.sources(), self)

    def sources(self) -> tuple[cohorts.TableSource, cohorts.TableSource | None]:
        """The stays and the measurements, each as a path or a DataFrame."""
        return _source(self.stays), self.events and _source(self.events)

    def read(self, text: Collection[str] = ()) -> Tables:
        """Read the stays and their measurements. Raises `Ambiguous` if a column can be read in several ways.

        Args:
            text: Columns to read as categories, if the files have them. A model passes its categorical predictors,
                so that a code is read the same way in a file of one row as in a file of thousands.
        """
        tables = self.read_with_doubts(text)
        Ambiguous.raise_any(tables.doubts.values())
        return tables

    def read_with_doubts(self, text: Collection[str] = ()) -> Tables:
        """As `read`, but an ambiguous column gets its likeliest reading, and its question is kept in `doubts`."""
        sources = {
            name: _further_source(name, table) for name, table in self.tables.items() if self._is_users_table(name)
        }
        further = self.reach()._replace(tables=sources)
        stays, events = self.sources()
        if self.omop:
            overrides = {name: table.roles for name, table in self.tables.items() if not self._is_users_table(name)}
            return Tables.of(read_omop(stays, events, self.omop, self, text, further, overrides))
        return Tables.of(cohorts.read_cohort(stays, events, self, text, further if sources or further.sought else None))

    def reach(self) -> Further:
        """Which rows of the further tables are needed: up to which hour, and which later ones define an outcome."""
        return Further()

    def _is_users_table(self, name: str) -> bool:
        """Whether the user supplies this further table. Otherwise the entry only adjusts one of OMOP's."""
        table = self.tables[name]
        return not (self.omop and name in OMOP_TABLES and table.file is None and table.query is None)


def _further_source(name: str, table: FurtherTable) -> Source:
    if table.file is None and table.query is None:
        template = "{table} needs a {file:key} or a {query:key}."
        raise InputError(Message(template, table=Section(f"cohort.tables.{name}")))
    return Source(_source(table.file), table.roles)


def _source(table: Path | InMemory | Query | None) -> cohorts.TableSource:
    if not isinstance(table, Path | InMemory):
        raise InputError("The cohort has not been read from its database yet.")
    return table.value if isinstance(table, InMemory) else table
