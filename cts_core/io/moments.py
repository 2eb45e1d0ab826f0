"""Dates whose time of day stands in another column."""

import re
from difflib import SequenceMatcher

import numpy as np

from cts_core.io.dates import read_times_of_day
from cts_core.io.names import fold
from cts_core.io.sheet import SheetColumn
from cts_core.io.table import Clock, Table
from cts_core.messages import Column, Message

_TIME_OF_DAY = re.compile(r"(?i)time|zeit|uhr|heure|h?ora\b|tijd|tid\b|godz|tm\b")
_SHARED_LETTERS = 3


def pairs(table: Table) -> dict[SheetColumn, SheetColumn]:
    """For each column of bare dates that has one, the column with their time of day.

    The two are neighbours, or are named alike, as `admit_date` and `admit_time` are. The likest names pair first."""
    columns = table.sheet.columns
    dated = [at for at, column in enumerate(columns) if table.holds_dates(column)]
    near = {at + side for at in dated for side in (-1, 1)}
    candidates = [
        (_shared(columns[at].name, time.name), position - at == 1, at, position)
        for position, time in enumerate(columns if dated else [])
        if (position in near or _TIME_OF_DAY.search(time.name)) and table.holds_times_of_day(time)
        for at in dated
    ]
    found: dict[SheetColumn, SheetColumn] = {}
    for shared, _, at, position in sorted(candidates, reverse=True):
        date, time = columns[at], columns[position]
        related = abs(position - at) == 1 or (shared and _TIME_OF_DAY.search(time.name))
        if related and date not in found and time not in found.values() and not table.clock(date).has_time:
            found[date] = time
    return found


def moment_columns(table: Table, column: SheetColumn) -> list[SheetColumn]:
    """The column, or a date and a time of day if it is one of such a pair."""
    if not (table.holds_dates(column) or table.holds_times_of_day(column)):
        return [column]
    return next(([date, time] for date, time in pairs(table).items() if column in (date, time)), [column])


def moments(table: Table, column: SheetColumn) -> Clock:
    """Each row's date and time. Where the time of day has a column and is blank, the moment is not known."""
    date, *rest = moment_columns(table, column)
    clock = table.clock(date)
    values = _joined(table, date, rest[0]) if rest else table.spread(date, clock.values)
    return Clock(values, clock.has_time or bool(rest), clock.has_zone)


def joined_columns(table: Table) -> dict[str, np.ndarray]:
    """For both columns of each pair, the date with its time of day, or without one where that is blank."""
    columns = {}
    for date, time in pairs(table).items():
        joined = _joined(table, date, time)
        columns[date.name] = np.where(np.isnat(joined), table.spread(date, table.clock(date).values), joined)
        columns[time.name] = columns[date.name]
    return columns


def _joined(table: Table, date: SheetColumn, time: SheetColumn) -> np.ndarray:
    table.notes.say(
        Message(
            "In {file}, {date} and {time} were read as one date and time.",
            file=table.name,
            date=Column(date.name),
            time=Column(time.name),
        )
    )
    return table.spread(date, table.clock(date).values) + table.spread(time, read_times_of_day(table.texts(time)))


def _shared(first: str, second: str) -> int:
    """The length of the longest run of letters that two names share, if it is long enough to mean something."""
    size = SequenceMatcher(None, fold(first), fold(second)).find_longest_match().size
    return size if size >= _SHARED_LETTERS else 0
