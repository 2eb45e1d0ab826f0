"""The settings that name a cohort's files."""

import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, Self

import pandas as pd
from pydantic import BeforeValidator

from cts_core.data.tables import Tables
from cts_core.errors import shown
from cts_core.in_memory import InMemory
from cts_core.io import cohorts
from cts_core.io.format import Ambiguous, Format, Roles
from cts_core.io.input_files import files_in

FILE_KEYS = ("stays", "events", "data_dictionary")
"""The keys of a cohort that hold paths."""


def _table(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return InMemory.of(value)
    if not isinstance(value, str | os.PathLike) or "\n" in str(value):
        raise ValueError(f"A table must be a path or a DataFrame, but there is {shown(value)}.")
    return value


PathOrFrame = Annotated[Path | InMemory, BeforeValidator(_table)]


class _Paths(Format):
    """A base of its own, so that a study file that CTS writes names the files before their columns."""

    stays: PathOrFrame
    """The file or DataFrame with one row per stay; or a folder or archive in a standard layout, such as MEDS."""
    events: PathOrFrame | None = None
    """Measurements over time: long (see `variable` and `value`), or one column per variable."""


class Files(Roles, _Paths):
    """Which files hold a cohort, how they are written (`Format`), and which columns link them (`Roles`)."""

    def files(self) -> dict[str, Path]:
        """The paths that it names, by key. A DataFrame has none."""
        return {key: path for key in FILE_KEYS if isinstance(path := getattr(self, key), Path)}

    def paths(self) -> list[Path]:
        """Every file that reading may open."""
        return [file for path in self.files().values() for file in files_in(path)]

    def relocated(self, move: Callable[[Path], Any]) -> Self:
        """A copy in which `move` has been applied to every path."""
        return self.with_(**{key: str(move(path)) for key, path in self.files().items()})

    def has_layout(self) -> bool:
        """Whether the files are in a standard layout, in which no column needs naming."""
        return cohorts.in_layout(*self.sources())

    def headers(self) -> set[str]:
        """The names of the files' columns, as `io.names.fold` spells them. A standard layout has none."""
        return cohorts.headers(*self.sources(), self)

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
        return Tables.of(cohorts.read_cohort(*self.sources(), self, text))


def _source(table: Path | InMemory) -> cohorts.TableSource:
    return table.value if isinstance(table, InMemory) else table
