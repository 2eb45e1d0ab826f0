"""A further table, such as laboratory results or diagnoses, as each stay knows it at its own prediction time.

Rows are chosen by their owner and their time before any value is read, so a later row cannot change a predictor."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from cts_core.errors import InputError
from cts_core.io import linking
from cts_core.io.codes import Codes, cut, named_by
from cts_core.io.format import Roles, TableRoles
from cts_core.io.frames import Account, Frames
from cts_core.io.moments import Moments, StayClock, last_of
from cts_core.io.names import fold
from cts_core.io.numbers import matches
from cts_core.io.pairing import Owners, Pairs, pair, since
from cts_core.io.sheet import SheetColumn
from cts_core.io.table import Table
from cts_core.io.times import joined_columns, moment_columns
from cts_core.issues import columns_unread
from cts_core.messages import Column, Message, Section, Value

_CODE = r"[A-Za-z]{0,3}\d[\w.]+"
_SEVERAL_CODES = rf"^[\[{{('\"]*{_CODE}['\"]?((\s*[;,|]\s*['\"]?| +){_CODE}['\"]?)+[\]}});,| ]*$"


class Sightings(NamedTuple):
    """What a table of codes says about an outcome."""

    hour: np.ndarray
    """For each stay, the first of the codes after its prediction time; infinite if there is none, NaN if unknown."""
    untimed: int
    """The rows with such a code and no time."""
    rows: int


class LinkedTable:
    """One table beside a cohort's stays.

    Args:
        name: What the cohort calls it.
        table: Its cells.
        own: The roles of its columns.
        roles: Those of the cohort.
        stays: The cohort's stays.
        clock: Their times.
        labels: What to call its codes, if not by themselves.
    """

    def __init__(
        self,
        name: str,
        table: Table,
        own: TableRoles,
        roles: Roles,
        stays: Frames,
        clock: StayClock,
        labels: Mapping[str, str],
    ) -> None:
        _require_roles(name, own, roles)
        self.name = name
        self.table = table
        self.own = own
        self.roles = roles
        self.stays = stays
        self.clock = clock
        self.labels = labels
        self.link = table[own.id or own.patient or ""]
        owner_of_stay, ids = pd.factorize(stays.stays.index if own.id else pd.Index(stays.patients, dtype="str"))
        self.owners = Owners.of(owner_of_stay)
        self.owner = linking.link(table, self.link, ids, "stay" if own.id else "patient")
        self.time_columns = moment_columns(table, table[own.time]) if own.time else []
        self.hour = clock.hour if own.time else np.nan_to_num(clock.hour)
        self.counted_in = ""
        self.at, self.origin, self.is_late = self._times()

    def _times(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's time and each stay's admission, on one clock; and whether a row is too late for all its stays.

        A row without a time is put at the prediction."""
        if not self.own.time:
            return np.zeros(len(self.table)), -self.hour, np.zeros(len(self.table), bool)
        moments = Moments.read(self.table, self.table[self.own.time], self.roles)
        origin = self.clock.origin_of(moments, self.own.time, self.table.name, by_stay=bool(self.own.id))
        if not (moments.is_dated or np.isnan(moments.at).all()):
            self.clock.require_admission(self.roles)
            self.counted_in = self.roles.time_unit
        last_prediction = self.owners.latest(origin + self.hour)[self.owner]
        is_earlier = moments.at <= last_prediction
        at = moments.latest(is_earlier if is_earlier.any() else ~np.isnan(moments.at))
        return at, origin, ~(at <= last_prediction)

    def read(self, repeats: bool, followed: Collection[str]) -> tuple[Frames, Account]:
        """What the stays know of it, and what became of its rows.

        Later rows are kept where they are needed: for a stay that is predicted repeatedly, and for the variables that
        an outcome `followed`. They are cut off with all other measurements, by `Tables.predictors`."""
        own = self.own
        predicts_on = repeats and bool(own.id and own.time and not own.code)
        keeps_later = predicts_on or (not own.code and self._holds_any(followed))
        first = since(self.hour, 24 * (own.lookback_days or np.inf))
        last = self.hour + np.inf if keeps_later or not own.time else self.hour
        pairs = pair(self.owners, self.owner, self.at, self.origin, np.array([first, last]))
        if own.code:
            part = self._codes(pairs)
        elif own.time or own.variable:
            part = self._measurements(pairs if own.time else pairs._replace(hour=self.hour[pairs.stay]))
        else:
            part = self._columns(pairs)
        seen = pairs.row[pairs.hour <= self.hour[pairs.stay]] if keeps_later and not predicts_on else pairs.row
        return part, self._account(seen, part)

    def _holds_any(self, variables: Collection[str]) -> bool:
        if not (variables and self.own.time):
            return False
        names = self.table.names(self.table[self.own.variable]).categories if self.own.variable else self.table.columns
        beginnings = tuple(fold(self._prefixed(name)) for name in names)  # A unit may follow.
        return any(fold(variable).startswith(beginnings) for variable in variables)

    def _prefixed(self, name: str) -> str:
        return f"{self.own.prefix} {name}" if self.own.prefix else name

    def _part(self, **found: object) -> Frames:
        return replace(Frames(self.stays.stays[[]], self.stays.patients), **found)  # type: ignore[arg-type]

    @cached_property
    def codes(self) -> pd.Index:
        """The different codes in the table, as they are written."""
        assert self.own.code
        column = self.table[self.own.code]
        texts = self.table.sheet.texts(column)
        if (are_lists := matches(texts, _SEVERAL_CODES)).any():
            raise InputError(
                Message(
                    "{column} has several codes in one cell, as in {example}. Give each code a row of its own.",
                    column=Column(column.name),
                    example=Value(self.table.example(column, are_lists)),
                )
            )
        return pd.Index(texts, dtype="str")

    @cached_property
    def _code_of_row(self) -> np.ndarray:
        """A position among `codes`; -1 for a blank."""
        assert self.own.code
        column = self.table[self.own.code]
        position = np.where(self.table.present(column), np.arange(len(self.codes), dtype=np.int32), -1)
        return column.per_row(position, len(self.table))

    def _codes(self, pairs: Pairs) -> Frames:
        """The codes that each stay has, and their number as a column that bears the table's name."""
        own = self.own
        names = cut(self.codes.str.upper(), own.code_length)
        labels = pd.Index([self.labels.get(code) for code in names])
        excluded = named_by(own.exclude, self.codes, own.code_length) | labels.isin(own.exclude)
        names = pd.Categorical(names.where(~excluded))
        code = np.append(names.codes, np.int8(-1))[self._code_of_row[pairs.row]]
        codes = Codes.of(pairs.stay, code, names.categories, len(self.stays))
        codes = replace(codes, labels=dict(self.labels))
        counts = pd.DataFrame({self.name: codes.counts.astype(float)}, self.stays.stays.index)
        return self._part(stays=counts, codes={self.name: codes}, labels={self.name: "Number of codes"})

    def _measurements(self, pairs: Pairs) -> Frames:
        own = self.own
        long_columns = [self.table[name] for name in (own.variable, own.value, own.unit) if name]
        if own.variable:
            self._note_unread(long_columns)
        else:
            linking.refuse_long(self.table)
        seen = self.table.take(pairs.row, long_columns or self._other_columns())
        variables = linking.long(seen, *seen.sheet.columns) if own.variable else linking.wide(seen, ())
        renamed = (each.named(self._prefixed(each.cells.name)) for each in variables)
        events, levels = linking.measurements(seen, renamed, pairs.stay, pairs.hour)
        series = events["variable"].cat.categories
        doubts = {name: doubt for name, doubt in seen.doubts.items() if name in series}
        return self._part(events=events, levels=levels, doubts=doubts, losses=dict(seen.losses))

    def _columns(self, pairs: Pairs) -> Frames:
        """A table without times and with a column for each variable adds columns to the stays."""
        again = pairs.stay[pd.Index(pairs.stay).duplicated()]
        if len(again):
            first, second = (Value(self.table.sheet.place(row)) for row in pairs.row[pairs.stay == again[0]][:2])
            raise InputError(
                Message(
                    "{table} has no times, so it needs one row for each {link}, but has {first} and {second}.",
                    "Name its {time:key}, its {code:key}, or its {variable:key} and {value:key}.",
                    table=self.table.name,
                    link=Column(self.link.name),
                    first=first,
                    second=second,
                )
            )
        row = np.full(len(self.stays), -1, np.int32)
        row[pairs.stay] = pairs.row
        columns = self._other_columns()
        seen = self.table.take(row, columns, [self._prefixed(column.name) for column in columns])
        frame = seen.frame(seen.sheet.columns).assign(**joined_columns(seen)).set_axis(self.stays.stays.index)
        return self._part(stays=frame, doubts=dict(seen.doubts), losses=dict(seen.losses))

    def _other_columns(self) -> list[SheetColumn]:
        ids = [self.table.find(name) for name in (self.roles.id, self.roles.patient) if name]
        return linking.others(self.table, [self.link, *self.time_columns, *ids])

    def _note_unread(self, used: list[SheetColumn]) -> None:
        if unread := [column.name for column in self._other_columns() if column not in used]:
            what = Message("Columns of {file} that were not read", file=self.table.name)
            self.table.notes.say(columns_unread(what, unread))

    def _account(self, seen_rows: np.ndarray, part: Frames) -> Account:
        is_seen = np.zeros(len(self.table), bool)
        is_seen[seen_rows] = True
        is_linked = self.owner >= 0
        is_timed = is_linked & ~np.isnan(self.at)
        is_late = is_timed & ~is_seen & self.is_late
        return Account(
            self.name,
            self.own,
            tuple(part.variables),
            rows=len(self.table),
            linked=int(np.count_nonzero(is_linked)),
            untimed=int(np.count_nonzero(is_linked & ~is_timed)),
            too_old=int(np.count_nonzero(is_timed & ~is_seen & ~is_late)),
            too_late=int(np.count_nonzero(is_late)),
            counted_in=self.counted_in,
        )

    def first_after(self, listed: Collection[str]) -> Sightings:
        """When each stay first has one of these codes, after its prediction time."""
        is_listed = np.append(named_by(listed, self.codes, self.own.code_length), False)[self._code_of_row]
        rows = np.flatnonzero(is_listed)
        spans = np.array([np.nextafter(self.hour, np.inf), self.hour + np.inf])
        pairs = pair(self.owners, self.owner[rows], self.at[rows], self.origin, spans)
        first = np.full(len(self.stays), np.inf)
        np.minimum.at(first, pairs.stay, pairs.hour)
        if self.own.patient:
            first[self.stays.lack_patient] = np.nan
        is_listed &= self.owner >= 0
        return Sightings(first, int(np.isnan(self.at[is_listed]).sum()), int(is_listed.sum()))

    def last_hours(self) -> np.ndarray:
        """The last time in the table, in hours since each stay's admission. Infinite if its times are no dates."""
        if not (self.clock.admission and self.origin.any()):
            return np.full(len(self.stays), np.inf)
        return since(last_of(self.at), self.origin)


def _require_roles(name: str, own: TableRoles, roles: Roles) -> None:
    """Checked on reading, since a model fills in the roles of the tables that it is given."""
    lacks = []
    if not (own.id or own.patient):
        lacks.append(Message("Name the column that links it: {id:key} for the stay, or {patient:key}."))
    if own.id and not roles.id:
        lacks.append(Message("It is linked by stay, so name the stays' own {id:key} column too."))
    if own.patient and not (roles.patient or fold(own.patient) == fold(roles.id or "")):
        lacks.append(Message("It is linked by patient, so name the stays' own {patient:key} column too."))
    if not (own.time or own.known_at_prediction):
        lacks.append(
            Message(
                "Name its {time:key} column, so that no later row reaches a model.",
                "If all of it is known when the prediction is made, say so with {known_at_prediction:key}.",
            )
        )
    if own.exclude and not own.code:
        lacks.append(Message("It has no codes to {exclude:key}. List its variables under {ignore:key} instead."))
    if bool(own.variable) != bool(own.value):
        lacks.append(Message("A table of values needs {variable:key} and {value:key}; one of codes, {code:key}."))
    if lacks:
        raise InputError(Message("{table} cannot be read yet.", *lacks, table=Section(f"cohort.tables.{name}")))
