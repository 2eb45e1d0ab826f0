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
"""The keys of a cohort that hold paths, beside the `file` of each further table."""
_DATABASE_KEYS = ("database", "stays_query", "query", "cdm_schema", "cohort_schema")
_URL = re.compile(r"[A-Za-z][\w+]+://")


def _table(value: Any) -> Any:
    if isinstance(value, pd.DataFrame) or _is_database(value):
        return InMemory.of(value)
    if not isinstance(value, str | os.PathLike) or "\n" in str(value):
        raise ValueError(f"A table must be a path or a DataFrame, but there is {shown(value)}.")
    if _URL.match(str(value)):  # Messages quote paths, and this one may hold a password.
        raise ValueError(
            Message("A table must be a path or a DataFrame, not a URL. For a database, see {database:key}.")
        )
    return value


def _variable(value: Any) -> Any:
    if value is not None and not (isinstance(value, str) and VARIABLE.fullmatch(value)):
        raise ValueError(
            Message(
                "{database:key} must be the name of an environment variable, such as WAREHOUSE_URL.",
                "Put the URL itself in that variable, so that no study file holds it.",
            )
        )
    return value


def _is_database(value: Any) -> bool:
    """Whether it is DataFrames by their tables' names, as OMOP's can be given."""
    return isinstance(value, dict) and bool(value) and all(isinstance(each, pd.DataFrame) for each in value.values())


def _stays(value: Any) -> Any:
    is_query = isinstance(value, Query) or (isinstance(value, dict) and "query" in value)
    return value if value is None else Query.model_validate(value) if is_query else _table(value)


PathOrFrame = Annotated[Path | InMemory, BeforeValidator(_table)]


class Query(Settings):
    query: str
    """A SELECT that gives one row per stay, from the cohort's `database`."""


class FurtherTable(TableRoles):
    """One entry of `[cohort.tables]`."""

    file: PathOrFrame | None = None
    """Its file or DataFrame. Beside a `query`, it holds what that query last gave."""
    query: str | None = None
    """A SELECT that gives it, from the cohort's `database`."""

    @model_validator(mode="before")
    @classmethod
    def _from_file(cls, values: Any) -> Any:
        return values if isinstance(values, dict | cls) else {"file": values}

    @property
    def roles(self) -> TableRoles:
        """All but where it comes from."""
        return TableRoles(**self.model_dump(include=set(TableRoles.model_fields), exclude_unset=True))


class _Paths(Format):
    """A base of its own, so that a study file that CTS writes names the files before their columns."""

    # A query comes first, or it would be written out as text, as a DataFrame is.
    stays: Annotated[Query | Path | InMemory | None, BeforeValidator(_stays)] = None
    """The file, DataFrame or query with one row per stay; or a folder or archive in a standard layout or in OMOP."""
    events: PathOrFrame | None = None
    """Measurements over time: long (see `variable` and `value`), or one column per variable."""
    database: Annotated[str | None, BeforeValidator(_variable)] = None
    """The name of the environment variable that holds the database's SQLAlchemy URL."""
    stays_query: str | None = None
    """The query whose result `stays` holds. CTS sets it when it stores what it has read from a database."""
    omop: Omop | None = None
    """Which cohort of an OMOP database to read."""


class Files(Roles, _Paths):
    """Which files hold a cohort, how they are written (`Format`), and which columns link them (`Roles`)."""

    tables: dict[str, FurtherTable] = {}
    """Further tables by name, such as laboratory results, diagnoses and drugs."""

    @model_validator(mode="after")
    def _has_sources(self) -> Self:
        if self.stays is None and not (self.omop and self.database):
            raise ValueError(Message("{name} is required; add it.", name=Column("stays")))
        written = [self.stays_query, *(table.query for table in self.tables.values())]
        if not self.database and (isinstance(self.stays, Query) or any(query is not None for query in written)):
            raise ValueError(Message("A query needs {database:key}: the environment variable with the database's URL."))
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
        return bool(self.omop) or cohorts.in_layout(
            *(each for each in (self.stays, self.events) if isinstance(each, Path))
        )

    def headers(self) -> set[str]:
        """The names of the files' columns, as `io.names.fold` spells them. A standard layout has none."""
        return set() if self.omop else cohorts.headers(*self.sources(), self)

    def sources(self) -> tuple[cohorts.TableSource, cohorts.TableSource | None]:
        """The stays and the measurements, each as a path or a DataFrame."""
        return _source(self.stays), self.events and _source(self.events)

    def read(self, text: Collection[str] = ()) -> Tables:
        """The stays and their measurements, as the files have them. Raises `Ambiguous` if any column is in doubt.

        Args:
            text: Columns that are categories, if the files have them. A model passes those that it knows, so that a
                code is read the same in a file of one row as among thousands.
        """
        tables = self.read_with_doubts(text)
        Ambiguous.raise_any(tables.doubts.values())
        return tables

    def read_with_doubts(self, text: Collection[str] = ()) -> Tables:
        """As `read`, but the questions about single columns travel with the tables, to be asked where one is used."""
        sources = {name: _further_source(name, table) for name, table in self.tables.items() if self._is_own(name)}
        further = self.reach()._replace(tables=sources)
        stays, events = self.sources()
        if self.omop:
            overrides = {name: table.roles for name, table in self.tables.items() if not self._is_own(name)}
            return Tables.of(read_omop(stays, events, self.omop, self, text, further, overrides))
        return Tables.of(cohorts.read_cohort(stays, events, self, text, further if sources or further.sought else None))

    def reach(self) -> Further:
        """How far in time the further tables are read."""
        return Further()

    def _is_own(self, name: str) -> bool:
        """Whether a further table is the user's, and not one that OMOP gives."""
        table = self.tables[name]
        return not (self.omop and name in OMOP_TABLES and table.file is None and table.query is None)


def _further_source(name: str, table: FurtherTable) -> Source:
    if table.file is None and table.query is None:
        template = "{table} needs a {file:key} or a {query:key}."
        raise InputError(Message(template, table=Section(f"cohort.tables.{name}")))
    return Source(_source(table.file), table.roles)


def _source(table: Path | InMemory | Query | None) -> cohorts.TableSource:
    if not isinstance(table, Path | InMemory):
        raise InputError("The cohort has yet to be read from its database.")
    return table.value if isinstance(table, InMemory) else table
