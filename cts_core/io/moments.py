"""The times of stays and of further tables' rows, all in hours on one clock."""

from typing import NamedTuple

import numpy as np

from cts_core.errors import InputError
from cts_core.io.dates import at_midnight
from cts_core.io.format import Ambiguous, Roles, ask
from cts_core.io.names import words
from cts_core.io.pairing import since
from cts_core.io.sheet import SheetColumn
from cts_core.io.table import Table
from cts_core.io.times import A_YEAR, LAST_SECOND, moment_columns, require_no_serial_dates, since_start, timestamps
from cts_core.messages import Column, Message, Slot


class Moments(NamedTuple):
    """A column of dates or of plain numbers."""

    at: np.ndarray
    """Each row's hours since 1970, or its number in hours; NaN for a blank."""
    is_dated: bool
    has_zone: bool = False
    is_bare: np.ndarray | bool = False
    """Whether each was written as a date alone."""
    is_midnight: np.ndarray | bool = False
    """Whether each is at midnight in its own time zone."""

    @classmethod
    def read(cls, table: Table, column: SheetColumn, roles: Roles) -> "Moments":
        if times := table.sheet.times:
            rows = table.sheet.origins if len(table) < len(times.hours) else slice(None)
            return cls(times.hours[rows], True, bool(times.has_zone), times.is_bare[rows], times.is_midnight[rows])
        if not table.holds_dates(moment_columns(table, column)[0]):
            _require_stated_unit(column.name, roles)
            return cls(since_start(table, column, roles.time_unit), is_dated=False)
        clock = timestamps(table, column)
        return cls(cls.of_dates(clock.values).at, True, clock.has_zone, clock.is_bare, clock.is_midnight)

    @classmethod
    def of_dates(cls, dates: np.ndarray) -> "Moments":
        hours = (dates - np.datetime64(0, "us")) / np.timedelta64(1, "h")
        return cls(hours, is_dated=True, is_midnight=at_midnight(dates))

    def latest(self, judged: np.ndarray) -> np.ndarray:
        """Each moment as late as it can be: a date alone is the end of its day.

        Databases and DataFrames give such a date as midnight, so midnight is a date alone where most of the `judged`
        rows have it."""
        mostly = 2 * np.count_nonzero(self.is_midnight & judged) > np.count_nonzero(judged)
        is_date = self.is_midnight if mostly else self.is_bare
        return self.at + LAST_SECOND * is_date if np.any(is_date) else self.at


def last_of(hours: np.ndarray) -> float:
    """When the data end: their latest time, but for a few that follow after a year's gap, as a mistyped year does."""
    known = hours[~np.isnan(hours)]
    if not len(known):
        return -np.inf
    latest = np.sort(known[known >= np.quantile(known, 0.99, method="lower")])
    gaps = np.flatnonzero(np.diff(latest) > A_YEAR)
    return float(latest[gaps[0] if len(gaps) else -1])


def _require_stated_unit(column: str, roles: Roles) -> None:
    """Numbers are hours by default, which would let later rows through if they are days."""
    named = [unit for unit in ("days", "minutes", "seconds") if {unit, unit[:-1], unit[:3]} & set(words(column))]
    if named and "time_unit" not in roles.model_fields_set:
        question = Message("{column} holds plain numbers. In which unit?", column=Column(column))
        answers = {unit.capitalize(): {"time_unit": unit} for unit in (*named, "hours")}
        raise Ambiguous([ask("time-unit", question, answers, column)])


class StayClock(NamedTuple):
    """When each stay begins and when it is predicted."""

    admission: Moments | None
    """None if the stays have no such column, so that all times count from their admission already."""
    hour: np.ndarray
    """The prediction time in hours since then; NaN where it is not known."""
    column: str = ""
    """The column that the hours count from."""

    @classmethod
    def read(cls, stays: Table, roles: Roles, hour: float | None) -> "StayClock":
        """`hour` is the prediction time of all stays, if they have none of their own."""
        start = roles.admitted
        admission = Moments.read(stays, stays[start], roles) if start else None
        if not roles.predict_at:
            return cls(admission, np.full(len(stays), np.nan if hour is None else hour), start or "")
        own = Moments.read(stays, stays[roles.predict_at], roles)
        if own.is_dated and admission is None:
            start, admission = roles.predict_at, own
        clock = cls(admission, np.zeros(len(stays)), start or "")
        origin = clock.origin_of(own, roles.predict_at, stays.name, by_stay=True)
        return clock._replace(hour=since(own.latest(~np.isnan(own.at)), origin))

    def require_admission(self, roles: Roles) -> None:
        """For times that count from admission, which only its date can set beside a date of prediction."""
        if self.column and not roles.admitted:
            template = "{column} holds dates, so the stays' dates of admission are needed too, as {admitted:key}."
            raise InputError(Message(template, column=Column(self.column)))

    def origin_of(self, moments: Moments, column: str, table: str, by_stay: bool) -> np.ndarray:
        """Each stay's admission on the clock of a column. Its rows belong to one stay, or else to a patient."""
        admission = self.admission
        values: dict[str, Slot] = {"column": Column(column), "table": table, "start": Column(self.column)}
        if np.isnan(moments.at).all():
            return np.zeros(len(self.hour))
        if admission and admission.is_dated == moments.is_dated:
            if admission.has_zone != moments.has_zone:
                template = "Only one of {column} in {table} and {start} gives a time zone. Export both in the same way."
                raise InputError(Message(template, **values))
            return admission.at
        if moments.is_dated:
            template = "{column} in {table} holds dates. Name the stays' dates of admission as {admitted:key}."
            raise InputError(Message(template, **values))
        require_no_serial_dates(table, column, moments.at)
        if not by_stay:
            template = (
                "{column} in {table} holds plain numbers, which cannot be placed among a patient's stays. "
                "Export it as dates, or link the table by stay."
            )
            raise InputError(Message(template, **values))
        return np.zeros(len(self.hour))
