"""Times of measurements as hours since admission: from durations, timestamps, or dates beside their time of day."""

import re
from difflib import SequenceMatcher

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cts_core.errors import InputError
from cts_core.io.dates import read_times_of_day
from cts_core.io.format import Ambiguous, TimeUnit, ask
from cts_core.io.names import fold
from cts_core.io.sheet import SheetColumn
from cts_core.io.table import Clock, Table
from cts_core.messages import Column, Count, Message

_PER_HOUR = {"hours": 1, "minutes": 60, "seconds": 3600, "days": 1 / 24}
_WRITTEN_UNITS = {"hour": "hours", "min": "minutes", "sec": "seconds", "day": "days"}
_DURATION = (
    r"^(?P<sign>-?)(?:(?P<days>\d+) days?,? )?(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?$"
)
LAST_SECOND = 24 - 1 / 3600
"""The last second of a day, in hours."""
A_YEAR = 365 * 24
_TIME_OF_DAY = re.compile(r"(?i)time|zeit|uhr|heure|h?ora\b|tijd|tid\b|godz|tm\b")
_SHARED_LETTERS = 3
"""Two column names are alike if they share a run of at least this many letters."""


def elapsed(table: Table, column: SheetColumn, unit: TimeUnit = "hours") -> np.ndarray:
    """Each row's hours, from numbers or from durations such as 36:15."""
    parts = pc.extract_regex(table.sheet.words(column), _DURATION)
    is_duration = parts.is_valid().to_numpy(zero_copy_only=False)
    if is_duration.any() and not (table.written(column) & ~is_duration).any():
        days, hours, minutes, seconds = (
            pc.utf8_lpad(parts.field(name), 1, "0").cast(pa.float64()).to_numpy()
            for name in ("days", "hours", "minutes", "seconds")
        )
        sign = np.where(pc.equal(parts.field("sign"), "-"), -1, 1)
        values = sign * (((days * 24 + hours) * 60 + minutes) * 60 + seconds) / 3600
        return table.spread(column, np.where(is_duration, values, np.nan))
    values, written_units = table.strict_numbers(column)
    units, which = np.unique(written_units, return_inverse=True)
    per_hour = np.array([_PER_HOUR[_WRITTEN_UNITS.get(written, unit)] for written in units])[which]
    return table.spread(column, values / per_hour)


def since_admission(
    events: Table,
    time: SheetColumn,
    stay: np.ndarray,
    stays: Table,
    admitted: SheetColumn | None,
    unit: TimeUnit | None,
) -> np.ndarray:
    """Each row's hours since its stay's admission, from elapsed times or from dates and times."""
    if events.holds_dates(moment_columns(events, time)[0]):
        return _from_timestamps(events, time, stay, stays, admitted or _ask_for_admission(events, time, stays))
    if admitted is not None and stays.holds_numbers(admitted):  # Both are numbers that count from some other origin.
        if unit is None:
            question = Message(
                "{time} and {admitted} hold plain numbers. In which unit?",
                time=Column(time.name),
                admitted=Column(admitted.name),
            )
            remedies = {name.capitalize(): {"time_unit": name} for name in _PER_HOUR}
            raise Ambiguous([ask("time-unit", question, remedies, time.name, admitted.name)])
        return np.round(elapsed(events, time, unit) - elapsed(stays, admitted, unit)[stay], 6)
    hour = since_start(events, time, unit or "hours")
    require_no_serial_dates(events.name, time.name, hour)
    return hour


def since_start(table: Table, time: SheetColumn, unit: TimeUnit) -> np.ndarray:
    """As `elapsed`, for times since admission. 14:35 is refused if the table has dates, as it is then a time of day."""
    if table.holds_times_of_day(time):
        date = next(filter(table.holds_dates, table.sheet.columns), None)
        if date:
            raise InputError(
                Message(
                    "{time} in {file} holds times of day. Put their dates, such as {date}, into the column before it, "
                    "with no time of their own; or name a column that has both as {time:key}.",
                    time=Column(time.name),
                    file=table.name,
                    date=Column(date.name),
                )
            )
        template = "{time} was read as hours and minutes since admission, not as the time of day."
        table.notes.say(Message(template, time=Column(time.name)))
    return elapsed(table, time, unit)


def require_no_serial_dates(file: str, time: str, hour: np.ndarray) -> None:
    """Raise if all times are over a year after admission, as spreadsheet dates (about 45,000) would be."""
    if len(hour) and np.fmin.reduce(hour) > A_YEAR:
        raise InputError(
            Message(
                "Every time in the column {time} of {file} is over a year after admission. If they are dates that "
                "lost their format, export them as dates; otherwise check {time_unit:key}.",
                time=Column(time),
                file=file,
            )
        )


def _from_timestamps(
    events: Table, time: SheetColumn, stay: np.ndarray, stays: Table, admitted: SheetColumn
) -> np.ndarray:
    taken = timestamps(events, time)
    start = timestamps(stays, admitted)
    if taken.has_zone != start.has_zone:
        raise InputError(
            f"Only one of '{time.name}' in {events.name} and '{admitted.name}' in {stays.name} gives a time zone. "
            "Export both in the same way."
        )
    hour = (taken.values - start.values[stay]) / np.timedelta64(1, "h")
    if not start.has_time:
        events.notes.say(
            Message(
                "{admitted} has no time of day, so hours count from the midnight that starts the day.",
                admitted=Column(admitted.name),
            )
        )
    if not taken.has_time:  # Placed at midnight, a result would be used up to a day before it was known.
        events.notes.say(
            Message(
                "{time} has no time of day, so each measurement counts from the end of its day.", time=Column(time.name)
            )
        )
        hour += LAST_SECOND
    early = np.count_nonzero((stay >= 0) & (hour < 0))
    if early:
        events.notes.say(
            Message(
                "Rows of {file} from before admission, which are kept: {count}.", file=events.name, count=Count(early)
            )
        )
    return hour


def _ask_for_admission(events: Table, time: SheetColumn, stays: Table) -> SheetColumn:
    seen = Message("{time} in {events} holds dates or times of day", time=Column(time.name), events=events.name)
    dated = [column.name for column in stays.sheet.columns if stays.holds_dates(column)]
    if not dated:
        lack = ", but no column says when each stay began. Add one to {stays}, and name it as {admitted:key}."
        raise InputError(Message(seen, lack, stays=stays.name))
    question = Message(seen, ". Which column of {stays} holds the time of admission?", stays=stays.name)
    answers = {f"The column {name}": {"admitted": name} for name in dated}
    raise Ambiguous([ask("admission", question, answers, time.name)])


def _pairs(table: Table) -> dict[SheetColumn, SheetColumn]:
    """For each column of dates without times, the column that holds their times of day, if there is one.

    The two must be adjacent, or named alike as `admit_date` and `admit_time` are. The most similar names pair first."""
    columns = table.sheet.columns
    dated = [at for at, column in enumerate(columns) if table.holds_dates(column)]
    near = {at + side for at in dated for side in (-1, 1)}
    candidates = [
        (_shared(columns[at].name, time.name), position - at == 1, at, position)
        for position, time in enumerate(columns if dated else [])
        if (position in near or _TIME_OF_DAY.search(time.name)) and table.holds_times_of_day(time)
        for at in dated
    ]
    time_of_date: dict[SheetColumn, SheetColumn] = {}
    for shared, _, at, position in sorted(candidates, reverse=True):
        date, time = columns[at], columns[position]
        related = abs(position - at) == 1 or (shared and _TIME_OF_DAY.search(time.name))
        if (
            related
            and date not in time_of_date
            and time not in time_of_date.values()
            and not table.clock(date).has_time
        ):
            time_of_date[date] = time
    return time_of_date


def moment_columns(table: Table, column: SheetColumn) -> list[SheetColumn]:
    """The column, or a date and a time of day if it is one of such a pair."""
    if not (table.holds_dates(column) or table.holds_times_of_day(column)):
        return [column]
    return next(([date, time] for date, time in _pairs(table).items() if column in (date, time)), [column])


def timestamps(table: Table, column: SheetColumn) -> Clock:
    """Each row's date and time. If the time of day has its own column and is blank there, the result is NaT."""
    date, *rest = moment_columns(table, column)
    clock = table.clock(date)
    if date.name in table.doubts:
        raise Ambiguous([table.doubts[date.name]])
    values = _joined(table, date, rest[0]) if rest else table.spread(date, clock.values)
    is_bare, is_midnight = np.zeros((2, len(table)), bool)
    if not rest:
        is_bare[date.rows] = clock.is_bare[date.codes]
        is_midnight[date.rows] = clock.is_midnight[date.codes]
    return Clock(values, clock.has_time or bool(rest), clock.has_zone, is_bare, is_midnight)


def joined_columns(table: Table) -> dict[str, np.ndarray]:
    """For both columns of each (date, time of day) pair, the two combined; the date alone where the time is blank."""
    columns = {}
    for date, time in _pairs(table).items():
        joined = _joined(table, date, time)
        columns[date.name] = np.where(np.isnat(joined), table.spread(date, table.clock(date).values), joined)
        columns[time.name] = columns[date.name]
        if date.name in table.doubts:
            table.doubts[time.name] = table.doubts[date.name]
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
    return table.spread(date, table.clock(date).values) + table.spread(time, read_times_of_day(table.sheet.texts(time)))


def _shared(first: str, second: str) -> int:
    """The length of the longest substring that two names share, or 0 if it is under `_SHARED_LETTERS`."""
    size = SequenceMatcher(None, fold(first), fold(second)).find_longest_match().size
    return size if size >= _SHARED_LETTERS else 0
