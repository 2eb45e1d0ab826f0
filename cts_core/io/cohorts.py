"""A cohort's frames from its table of stays and its table of measurements, or from a standard layout."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from cts_core.errors import InputError
from cts_core.io import linking, one_table
from cts_core.io.format import Roles
from cts_core.io.frames import Frames, Given
from cts_core.io.input_files import InputFile, input_files
from cts_core.io.joining import Further, opening, with_tables
from cts_core.io.layouts import is_layout, read_layout
from cts_core.io.layouts.bundle import Bundle
from cts_core.io.moments import StayClock
from cts_core.io.names import fold
from cts_core.io.notes import Notes
from cts_core.io.opening import SheetKey, check_names, open_sheet
from cts_core.io.readers import redcap
from cts_core.io.sheet import Sheet, SheetColumn
from cts_core.io.table import Table
from cts_core.io.times import joined_columns, moment_columns, since_admission
from cts_core.issues import columns_unread
from cts_core.messages import Message

TableSource: TypeAlias = Path | pd.DataFrame
"""Where a table comes from. A path may also lead to a whole cohort in a standard layout."""


def read_cohort(
    stays: TableSource,
    events: TableSource | None,
    roles: Roles,
    text: Collection[str] = (),
    further: Further | None = None,
) -> Frames:
    """Read a cohort's tables, type their columns and link them.

    A question about how to read a variable is not raised, but returned in `Frames.doubts`.

    Args:
        stays: The table with a row per stay.
        events: The measurements over time, if there are any.
        roles: How the tables are written, and which columns link them.
        text: Further columns that are categories. Unlike those in `roles.text`, they need not exist.
        further: The further tables, if there are any.
    """
    notes = Notes()
    stays_files = _files(stays)
    events_files = _files(events)
    if is_layout(stays_files) or is_layout(events_files):
        path = stays if is_layout(stays_files) else events
        assert isinstance(path, Path)
        if further or roles.predict_at:
            template = "{file} is in a standard layout, which takes no further tables and no {predict_at:key}."
            raise InputError(Message(template, file=path.name))
        frames = read_layout(Bundle(path.name, stays_files + events_files, roles, notes, text, roles.admitted))
    else:
        with opening(further, roles, text) as opened:
            sheet = open_sheet(_table_in(stays, stays_files), roles, notes)
            stays_table = Table(sheet, roles, notes, text, defers=True)
            if roles.per_stay is not None:
                events = stays
                stays_table, measurements = one_table.divide_by_roles(stays_table, roles)
                frames = _with_measurements(_stays(stays_table, roles), stays_table, measurements, roles, text)
            else:
                if events is None and stays_table.sheet.repeating and roles.time:  # A REDCap export holds both tables.
                    events = stays
                    events_files = stays_files
                events_source = None if events is None else _table_in(events, events_files)
                frames = _stays_and_measurements(stays, stays_table, events_source, roles, text)
            if further or roles.predict_at:
                clock = StayClock.read(stays_table, roles, further.hour if further else None)
                if events is not None:
                    clock.require_admission(roles)
                if roles.predict_at:
                    frames = replace(frames, predicted=pd.Series(clock.hour, frames.stays.index))
                if further:
                    frames = with_tables(frames, further, opened, roles, clock, notes)
    if events is not None or frames.series:
        linking.count_unmeasured(len(frames), frames.events, notes)
    linking_columns = [name for name in (roles.id, roles.patient, roles.time, roles.value) if name]
    if further:
        linking_columns += [source.roles.value for source in further.tables.values() if source.roles.value]
    check_names(roles, [*frames.variables, *linking_columns], "the cohort")
    return frames.noting(*notes)


def in_layout(*sources: TableSource | None) -> bool:
    """Whether any of these is a whole cohort in a standard layout, and not one table."""
    return any(is_layout(_files(source)) for source in sources)


def preview(source: TableSource, roles: Roles, key: SheetKey = "sheet", head_only: bool = True) -> Table:
    """One table, to look at its columns before the cohort is read. With `head_only`, later rows may be left out."""
    notes = Notes()
    return Table(open_sheet(_table_in(source, _files(source)), roles, notes, key, head_only), roles, notes, defers=True)


def headers(stays: TableSource, events: TableSource | None, roles: Roles) -> set[str]:
    """The folded names of the columns of both tables. A standard layout has none."""
    sources: dict[SheetKey, TableSource | None] = {"sheet": stays, "events_sheet": events}
    names: set[str] = set()
    for key, source in sources.items():
        if source is not None and not in_layout(source):
            names.update(map(fold, preview(source, roles, key).columns))
    return names


def _files(source: TableSource | None) -> list[InputFile]:
    return input_files(source) if isinstance(source, Path) else []


def _table_in(source: TableSource, files: list[InputFile]) -> InputFile | pd.DataFrame:
    return source if isinstance(source, pd.DataFrame) else files[0]


def _stays_and_measurements(
    source: TableSource, stays: Table, events: InputFile | pd.DataFrame | None, roles: Roles, text: Collection[str]
) -> Frames:
    """The frames of the stays, which were opened from `source`, and of the table of measurements if there is one."""
    frames = _stays(stays, roles)
    if isinstance(source, pd.DataFrame):
        rows = pd.Series(stays.sheet.origins, frames.stays.index)
        frames = replace(frames, given=Given(source, rows, frames.stays))
    if events is None:
        redcap.note_unread(stays.sheet, stays.notes)
        return frames
    return _with_measurements(frames, stays, open_sheet(events, roles, stays.notes, "events_sheet"), roles, text)


def _stays(table: Table, roles: Roles) -> Frames:
    id_column = table[roles.id] if roles.id else None
    patient_column = table[roles.patient] if roles.patient else None
    if roles.admitted:
        table[roles.admitted]  # Raises if the column is absent.
    ids = linking.stay_ids(table, id_column)
    frame = table.frame(linking.others(table, [id_column, patient_column]))
    frame = frame.assign(**joined_columns(table)).set_axis(ids)
    withheld = tuple(name for name in table.sheet.withheld if name in frame)
    redcap.note_withheld(replace(table.sheet, withheld=withheld), table.notes)
    patients = linking.patient_ids(table, patient_column, ids)
    return Frames(
        frame,
        patients,
        withheld=withheld,
        labels=table.sheet.labels,
        percentages=tuple(table.percentages),
        doubts=dict(table.doubts),
        losses=dict(table.losses),
    )


def _with_measurements(frames: Frames, stays: Table, sheet: Sheet, roles: Roles, text: Collection[str]) -> Frames:
    events = Table(sheet, roles, stays.notes, text, defers=True)
    if not roles.id or not roles.time or bool(roles.variable) != bool(roles.value):
        raise InputError(
            Message(
                "To read {file}, name the stays' {id:key} column and the measurements' {time:key} column. A long "
                "file needs both {variable:key} and {value:key} as well.",
                file=events.name,
            )
        )
    if not any(map(events.find, stays.sheet.repeating)):
        redcap.note_unread(stays.sheet, stays.notes)
    link = events[roles.events_id or roles.id]
    time = events[roles.time]
    stay = linking.link(events, link, frames.stays.index)
    hour, time_columns = _hours(events, time, stay, stays, roles)
    used = [link, *time_columns, *(events.find(name) for name in (roles.id, roles.patient) if name)]
    if roles.variable and roles.value:
        long_columns = [events[name] for name in (roles.variable, roles.value, roles.unit) if name]
        variables = linking.long(events, *long_columns)
        _note_unread(events, [*used, *long_columns])
    else:
        linking.refuse_long(events)
        variables = linking.wide(events, used)
    measured, levels = linking.measurements(events, variables, stay, hour)
    series = measured["variable"].cat.categories
    return replace(
        frames,
        doubts=frames.doubts | {name: question for name, question in events.doubts.items() if name in series},
        losses=frames.losses | events.losses,
        events=measured,
        levels=levels,
        labels=frames.labels | events.sheet.labels,
        withheld=(*frames.withheld, *events.sheet.withheld),
    )


def _hours(
    events: Table, time: SheetColumn, stay: np.ndarray, stays: Table, roles: Roles
) -> tuple[np.ndarray, list[SheetColumn]]:
    """Each measurement's hours since admission, and the columns that they come from."""
    admitted = stays[roles.admitted] if roles.admitted else None
    unit = roles.time_unit if "time_unit" in roles.model_fields_set else None
    hour = since_admission(events, time, stay, stays, admitted, unit)
    columns = moment_columns(events, time)
    if stays.sheet.repeating:  # In REDCap, each repeating instrument has a date of its own.
        for other in redcap.other_dates(events, time):
            hour = np.where(np.isnan(hour), since_admission(events, other, stay, stays, admitted, unit), hour)
            columns += moment_columns(events, other)
    return hour, columns


def _note_unread(events: Table, used: list[SheetColumn | None]) -> None:
    unread = [column.name for column in linking.others(events, used)]
    if unread:
        events.notes.say(columns_unread(Message("Columns of {file} that were not read", file=events.name), unread))
