"""Which files hold a cohort, and how to read them."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np

from cts_core.data.layouts import is_layout, read_layout
from cts_core.data.layouts.bundle import Bundle
from cts_core.data.losses import columns_unread, not_predictors
from cts_core.data.reading import linking, redcap
from cts_core.data.reading.format import Format
from cts_core.data.reading.input_files import InputFile, files_in, input_files
from cts_core.data.reading.moments import joined_columns, moment_columns
from cts_core.data.reading.names import fold
from cts_core.data.reading.notes import Notes
from cts_core.data.reading.opening import check_names, open_sheet
from cts_core.data.reading.sheet import SheetColumn
from cts_core.data.reading.table import Table
from cts_core.data.reading.times import TimeUnit, since_admission
from cts_core.data.tables import Tables
from cts_core.errors import InputError
from cts_core.messages import Message
from cts_core.settings import one_line

FILE_KEYS = ("stays", "events", "data_dictionary")
"""The keys of a cohort that hold paths."""


class Files(Format):
    stays: Annotated[Path, one_line]
    """The file with one row per stay; or a folder or archive in a standard layout, such as MEDS."""
    events: Annotated[Path | None, one_line] = None
    """Measurements over time: long (see `variable` and `value`), or one column per variable."""
    id: str | None = None
    """The column that names each stay; without it, stays are numbered by row."""
    patient: str | None = None
    """The column that names the patient, where a patient can have several stays."""
    admitted: str | None = None
    """The column with the time of admission, which measurements with timestamps are counted from."""
    time: str | None = None
    """The measurements' time column."""
    time_unit: TimeUnit = "hours"
    """The unit of the time column, counted from admission."""
    variable: str | None = None
    """In a long file, the column that says what was measured."""
    value: str | None = None
    """In a long file, the column with the result."""
    unit: str | None = None
    """In a long file, the column with the result's unit, which becomes part of the variable's name."""
    events_id: str | None = None
    """The measurements' column that names the stay, if it is not named like the stays' own."""
    events_sheet: str | None = None
    """The sheet with the measurements, in a workbook that has several."""

    def paths(self) -> list[Path]:
        """Every file that reading may open."""
        return [file for key in FILE_KEYS if (path := getattr(self, key)) for file in files_in(path)]

    def has_layout(self) -> bool:
        """Whether the files are in a standard layout, in which no column needs naming."""
        return any(is_layout(input_files(path)) for path in (self.stays, self.events) if path)

    def read(self, text: Collection[str] = ()) -> Tables:
        """The stays and their measurements.

        Columns in `text`, if the files have them, are categories. A model passes those that it knows, so that a
        code is read the same in a file of one row as among thousands."""
        notes = Notes()
        stays, events = input_files(self.stays), input_files(self.events) if self.events else []
        if is_layout(stays) or is_layout(events):
            name = self.stays.name if is_layout(stays) or not self.events else self.events.name
            tables = read_layout(Bundle(name, stays + events, self, notes, text, self.admitted))
        else:
            tables = self._read_tables(stays[0], events[0] if events else None, notes, text)
        if self.events or tables.series:
            linking.count_unmeasured(len(tables), tables.events, notes)
        roles = [name for name in (self.id, self.patient, self.time, self.value) if name]
        check_names(self, [*tables.variables, *roles], "the cohort")
        return tables.noting(*notes)

    def _read_tables(
        self, stays_file: InputFile, events_file: InputFile | None, notes: Notes, text: Collection[str]
    ) -> Tables:
        stays = Table(open_sheet(stays_file, self, notes), self, notes, text)
        id_, patient, admitted = (stays[name] if name else None for name in (self.id, self.patient, self.admitted))
        ids = linking.stay_ids(stays, id_)
        columns = linking.others(stays, [id_, patient])
        frame = stays.frame(columns).assign(**joined_columns(stays)).set_axis(ids)
        withheld = tuple(name for name in stays.sheet.withheld if name in frame)
        if withheld:
            notes.say(not_predictors(Message("REDCap keeps identifiers or a form's status there"), withheld))
        tables = Tables(frame, linking.patient_ids(stays, patient, ids), withheld=withheld, labels=stays.sheet.labels)
        if stays.sheet.repeating and self.time:
            events_file = events_file or stays_file
        if events_file is None:
            redcap.note_unread(stays.sheet, notes)
            return tables

        if not self.id or not self.time or bool(self.variable) != bool(self.value):
            raise InputError(
                Message(
                    "To read {file}, name the stays' {id:key} column and the measurements' {time:key} column. A long "
                    "file needs both {variable:key} and {value:key} as well.",
                    file=str(events_file),
                )
            )
        events = Table(open_sheet(events_file, self, notes, "events_sheet"), self, notes, text)
        if not any(map(events.find, stays.sheet.repeating)):
            redcap.note_unread(stays.sheet, notes)
        link, time = events[self.events_id or self.id], events[self.time]
        stay = linking.link(events, link, ids)
        unit = self.time_unit if "time_unit" in self.model_fields_set else None
        hour = since_admission(events, time, stay, stays, admitted, unit)
        roles = [link, *moment_columns(events, time), *(events.find(name) for name in (self.id, self.patient) if name)]
        for other in redcap.other_dates(events, time) if stays.sheet.repeating else ():
            hour = np.where(np.isnan(hour), since_admission(events, other, stay, stays, admitted, unit), hour)
            roles += moment_columns(events, other)
        if self.variable and self.value:
            named = [events[self.variable], events[self.value], *([events[self.unit]] if self.unit else [])]
            variables = linking.long(events, *named)
            _note_unread(events, [*roles, *named])
        else:
            _refuse_long(events)
            variables = linking.wide(events, roles)
        measured, levels = linking.measurements(events, variables, stay, hour)
        labels, withheld = tables.labels | events.sheet.labels, (*withheld, *events.sheet.withheld)
        return replace(tables, events=measured, levels=levels, labels=labels, withheld=withheld)


def _note_unread(events: Table, used: list[SheetColumn | None]) -> None:
    if unread := [column.name for column in linking.others(events, used)]:
        events.notes.say(columns_unread(Message("Columns of {file} that were not read", file=events.name), unread))


def _refuse_long(events: Table) -> None:
    """Read as wide, a long file would make one variable of all its results."""
    names = {fold(name): name for name in events.columns}
    if "value" in names and names.keys() & {"variable", "parameter", "code", "name", "label", "item", "itemid"}:
        raise InputError(
            Message(
                "{file} has a row for each measurement. Name its {variable:key} and {value:key} columns.",
                file=events.name,
            )
        )
