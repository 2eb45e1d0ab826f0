"""The settings that name a cohort's files."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated

from cts_core.data.tables import Tables
from cts_core.io import cohorts
from cts_core.io.format import Ambiguous, Format, Roles
from cts_core.io.input_files import files_in
from cts_core.settings import one_line

FILE_KEYS = ("stays", "events", "data_dictionary")
"""The keys of a cohort that hold paths."""


class _Paths(Format):
    """A base of its own, so that a study file that CTS writes names the files before their columns."""

    stays: Annotated[Path, one_line]
    """The file with one row per stay; or a folder or archive in a standard layout, such as MEDS."""
    events: Annotated[Path | None, one_line] = None
    """Measurements over time: long (see `variable` and `value`), or one column per variable."""


class Files(Roles, _Paths):
    """Which files hold a cohort, how they are written (`Format`), and which columns link them (`Roles`)."""

    def paths(self) -> list[Path]:
        """Every file that reading may open."""
        return [file for key in FILE_KEYS if (path := getattr(self, key)) for file in files_in(path)]

    def has_layout(self) -> bool:
        """Whether the files are in a standard layout, in which no column needs naming."""
        return cohorts.in_layout(self.stays, self.events)

    def headers(self) -> set[str]:
        """The names of the files' columns, as `io.names.fold` spells them. A standard layout has none."""
        return cohorts.headers(self.stays, self.events, self)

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
        return Tables.of(cohorts.read_cohort(self.stays, self.events, self, text))
