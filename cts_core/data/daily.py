"""Rolling prediction of kidney injury: a cohort's stays become patient-days."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
from pydantic import Field

from cts_core.data.definitions import Definition
from cts_core.data.kdigo import Baseline, onset
from cts_core.data.samples import PredictionTimes, Samples, in_words
from cts_core.data.tables import Tables, make_events
from cts_core.data.timeline import Timeline
from cts_core.errors import InputError
from cts_core.io.pairing import ranges
from cts_core.messages import Column, Message, Section, Setting
from cts_core.settings import Settings

DAY = 24
OUTCOMES = {f"aki_stage{stage}_{hours}h": (stage, hours) for stage in (1, 2, 3) for hours in (24, 48)}
"""The outcome columns that patient-days gain, with their KDIGO stage and horizon."""
DAYS_SO_FAR = "days_so_far"

Rows = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Variable codes, patient-day positions and values."""


class Daily(Settings):
    """The `[cohort.daily]` table. A prediction is made at the cohort's window, and every 24 hours after it."""

    creatinine: str
    """The measurement that holds serum creatinine."""
    last_day: int = Field(7, ge=2, le=60)
    """No prediction looks beyond the end of this day of the stay."""
    drugs: list[str] = []
    """Measurements that record a drug being given. They become days of exposure so far."""
    trends: list[str] = []
    """Measurements, such as blood pressure, that also get their slope over the last 24 hours."""
    onset_day_only: bool = False
    """As in the paper: at 48 hours, only onset on the second day counts, and onset on the first drops the row."""
    baseline: Baseline = "lowest"
    """The lowest creatinine of the last 7 days; or, as in the paper, the last before admission or else the first."""

    def excluded(self) -> set[str]:
        return set(OUTCOMES)

    def rows(self, tables: Tables, ends: np.ndarray | None = None) -> Tables:
        """A sample for each day that a stay's record reaches, with a row that holds only what was known then.

        The first is at the stay's own prediction time, or else at hour 24. A row's measurements all stand at
        hour 0: the latest value of a number, each code seen so far once, and a drug's days of exposure (for drugs
        recorded as text, an entry per day). A stay lasts until its hour in `ends`, or else its last measurement."""
        drugs, trends = ([_series(tables, name) for name in names] for names in (self.drugs, self.trends))
        added = [*OUTCOMES, DAYS_SO_FAR, *(f"{name} trend" for name in trends)]
        if taken := set(added) & set(tables.variables):
            raise InputError(
                Message(
                    "{cohort.daily:section} adds {taken}, which the cohort already has. Rename it there.",
                    taken=Column(min(taken)),
                )
            )
        days = _Days(tables, self.last_day * DAY, ends)
        if not len(days.stay):
            raise InputError(
                Message(
                    "No stay has measurements up to {first} and a day left before the end of day {last_day}, "
                    "so there is no day to predict on. Check {time_unit:key}, {window_hours:key} and {last_day:key}.",
                    first=in_words(days.first),
                    last_day=Setting(self.last_day),
                )
            )
        stays = tables.stays.iloc[days.stay].assign(**{DAYS_SO_FAR: days.hour / DAY}, **self._labels(tables, days))
        stays.index = pd.Index(stays.index + "/day" + (days.number + 1).astype(str).astype(object), name="id")
        names, parts = tables.series, [_carried(tables, drugs, days)]
        for name in dict.fromkeys(trends):
            parts.append(_slopes(tables, name, days, len(names)))
            names.append(f"{name} trend")
        code, row, value = map(np.concatenate, zip(*parts, strict=True))
        events = make_events(row, np.zeros(len(row)), pd.Categorical.from_codes(code, names), value)
        samples = Samples(tables.samples.stay[days.stay], days.hour, tables.window_hours or DAY)
        patients, codes = tables.patients[days.stay], tables.codes_of(days.stay)
        rows = replace(tables, samples=samples, stays=stays, patients=patients, events=events, codes=codes)
        note = Message("Each row is a patient-day, holding the latest values known at that day's prediction time.")
        return rows.noting(note)

    def _labels(self, tables: Tables, days: "_Days") -> dict[str, np.ndarray]:
        """Blank from the onset on, before the first creatinine, and where the horizon passes the last day."""
        first = tables.earliest(*tables.measurements(_series(tables, self.creatinine))[:2])[days.stay]
        onsets = {stage: onset(tables, self.creatinine, stage, self.baseline) for stage in (1, 2, 3)}
        labels = {}
        for name, (stage, horizon) in OUTCOMES.items():
            begins, until = onsets[stage][days.stay], days.hour + horizon
            at_risk = begins > (until - DAY if self.onset_day_only else days.hour)
            eligible = at_risk & (first <= days.hour) & (until <= self.last_day * DAY)
            labels[name] = np.where(eligible, begins <= until, np.nan)
        return labels


def label_days(days: Tables, stays: Tables, outcomes: Mapping[str, Definition], timeline: Timeline) -> Tables:
    """The patient-days with each defined outcome as of the day's own prediction time. After an onset it is blank."""
    stay = stays.stays.index.get_indexer(days.samples.stay)
    columns = {name: np.full(len(days), np.nan) for name in outcomes}
    for hour in np.unique(days.samples.hour).tolist():
        rows = days.samples.hour == hour
        for name, definition in outcomes.items():
            that_day = definition.moved(timeline.window_hours or 0, hour)
            with suppress(InputError):  # The hours in which the event counts are over.
                columns[name][rows] = that_day.label(stays, replace(timeline, window_hours=hour)).column()[stay[rows]]
    return days.with_columns(columns)


class _Days:
    """The prediction times of every stay, in order of stay and time."""

    def __init__(self, tables: Tables, censor: float, ends: np.ndarray | None) -> None:
        first = tables.samples.hours(otherwise=DAY)
        end = np.maximum(tables.record_ends(), first - DAY)
        end = end if ends is None else np.where(np.isfinite(ends), ends, end)
        self.first = first
        times = PredictionTimes.regular(first, np.minimum(end, censor - DAY), DAY)
        self.stay = times.stay
        self.hour = times.hour
        self.count = np.bincount(times.stay, minlength=len(tables)).astype(np.int32)
        self.start = (np.cumsum(self.count) - self.count).astype(np.int32)
        self.number = np.arange(len(times), dtype=np.int32) - self.start[times.stay]

    def knowing(self, stay: np.ndarray, hour: np.ndarray) -> np.ndarray:
        """The number of the stay's first prediction that may know of something at this hour."""
        return np.clip(np.ceil((hour - self.first[stay]) / DAY), 0, 2**30).astype(np.int32)


def _series(tables: Tables, name: str) -> str:
    if (found := tables.find(name, Section("cohort.daily"))) not in tables.series:
        raise InputError(
            Message(
                "{cohort.daily:section} needs {name} as a measurement over time, but it is a column of the stays.",
                name=Column(name),
            )
        )
    return found


def _carried(tables: Tables, drugs: list[str], days: _Days) -> Rows:
    events = tables.events
    code, (stay, hour, value) = events["variable"].array.codes, tables.event_arrays()
    names = events["variable"].cat.categories
    text, drug = names.isin(list(tables.levels))[code], names.isin(drugs)[code]

    # A code counts once, and a drug once a day. A dose of zero is no exposure.
    kept = text | ~drug | (value > 0)
    once = np.flatnonzero(kept & (text | drug))
    what = {
        "code": code[once],
        "stay": stay[once],
        "level": value[once] * text[once],
        "day": hour[once] // DAY * drug[once],
    }
    kept[once] = ~pd.DataFrame(what).duplicated().to_numpy()
    code, stay, hour, value, text, drug = (column[kept] for column in (code, stay, hour, value, text, drug))

    opens = np.r_[True, (np.diff(code) != 0) | (np.diff(stay) != 0)][: len(code)]
    position = np.arange(len(code))
    value = np.where(drug & ~text, position - np.maximum.accumulate(position * opens) + 1, value)
    # A number holds until the next one is known; a code holds to the end.
    known, last = days.knowing(stay, hour), days.count[stay]
    event, number = ranges(known, np.where(text | np.roll(opens, -1), last, np.minimum(np.roll(known, -1), last)))
    return code[event], days.start[stay[event]] + number, value[event]


def _slopes(tables: Tables, name: str, days: _Days, code: int) -> Rows:
    """The least-squares change per hour over the 24 hours before each prediction, given two different times."""
    stay, hour, value = tables.measurements(name)
    number = days.knowing(stay, hour)
    inside = (number < days.count[stay]) & (hour > days.first[stay] - DAY)
    row, hour, value = (days.start[stay] + number)[inside], hour[inside], value[inside]
    offset = hour - np.bincount(row, hour)[row] / np.bincount(row)[row]
    spread = np.bincount(row, offset**2)
    rows = np.flatnonzero(spread > 1e-9).astype(np.int32)
    return np.full(len(rows), code, np.int32), rows, np.bincount(row, offset * value)[rows] / spread[rows]
