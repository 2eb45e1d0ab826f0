"""Time to an event: the outcome that a follow-up time and a status define, with censoring and competing events."""

from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat, model_validator

from cts_core.data.definitions import Definition, Labels, Step, among
from cts_core.data.outcomes import event_flags, meaning, spelling
from cts_core.data.samples import in_words
from cts_core.data.selection import Value
from cts_core.data.tables import Tables
from cts_core.data.timeline import HOURS_IN, Timeline, prediction_hours, static
from cts_core.errors import InputError
from cts_core.messages import Column, Count, Message
from cts_core.settings import Settings, as_list
from cts_core.wording import joined

CENSORED, EVENT, COMPETING = 0, 1, 2
UNITS = {**HOURS_IN, "weeks": 7 * 24.0, "months": 365.25 * 2, "years": 365.25 * 24}
"""Each unit of follow-up, in hours."""


class FollowUp(NamedTuple):
    time: np.ndarray
    """In the definition's unit."""
    status: np.ndarray
    """`CENSORED`, `EVENT` or `COMPETING` at that time."""
    steps: list[Step]


class Timed(Settings):
    """An event with a time and a status of its own."""

    column: str
    """The time to the event or to the last contact, or the date of it."""
    status: str
    """The column that says how follow-up ended."""
    values: Annotated[list[Value], as_list] = []
    """The values of the status that are the event; by default 1, yes or true. Any other is censored."""

    def happened(self, tables: Tables) -> np.ndarray:
        column = static(tables, self.status)
        if self.values:
            return among(column, self.values)
        if column.nunique() > 2:
            raise InputError(
                Message(
                    "{status} has more than two values. Name those that are the event as {values:key}.",
                    status=Column(self.status),
                )
            )
        return event_flags(column)[0] == 1


class TimeToEventDefinition(Timed, Definition):
    kind: Literal["time-to-event"] = "time-to-event"
    unit: Literal["seconds", "minutes", "hours", "days", "weeks", "months", "years"]
    """The unit of the follow-up and of the horizon."""
    horizon: PositiveFloat
    """The risk is that of the event by this time."""
    since: str | None = None
    """Where follow-up is a date, the date to count from; by default, the cohort's admission."""
    competing: Annotated[list[Value | Timed], as_list] = Field(default=[])
    """What rules the event out, such as death: values of the status, or events with columns of their own."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if both := {meaning(each) for each in self.values or [1]} & set(map(meaning, self._competing_values)):
            raise ValueError(f"The status '{min(both)}' cannot be both the event and a competing event.")
        return self

    @property
    def _competing_values(self) -> list[Value]:
        return [each for each in self.competing if not isinstance(each, Timed)]

    @property
    def _competing_columns(self) -> list[Timed]:
        return [each for each in self.competing if isinstance(each, Timed)]

    def made_of(self) -> list[str]:
        return [name for each in (self, *self._competing_columns) for name in (each.column, each.status)]

    def sentence(self, timeline: Timeline) -> str:
        return super().sentence(timeline).replace("At admission", "At the start of follow-up", 1)

    def period_at_risk(self) -> str:
        length, unit = self.horizon, str(self.unit)
        if unit == "days" and length % 365.25 == 0:
            length, unit = length / 365.25, "years"
        return f"within {length:g} {unit.removesuffix('s') if length == 1 else unit}"

    def _what(self, predicted: np.ndarray) -> str:
        rivals = [_is(self.status, self._competing_values)] if self._competing_values else []
        rivals += [_is(each.status, each.values) for each in self._competing_columns]
        competing = f", with {joined(rivals)} as a competing event" if rivals else ""
        within = self.period_at_risk()
        return f"the risk of {_is(self.status, self.values)} {within}, followed up by {self.column}{competing}"

    def _label(self, tables: Tables, timeline: Timeline) -> Labels:
        time, status, steps = self.follow_up(tables, timeline)
        return Labels((status == EVENT) & (time <= self.horizon), steps)

    def follow_up(self, tables: Tables, timeline: Timeline) -> FollowUp:
        """Each stay's first event, or its censoring. Of two events at one time, the outcome's own counts."""
        predicted = prediction_hours(timeline.sampled(tables))
        start = predicted / UNITS[self.unit]
        if (self.horizon <= start).any():
            raise InputError(f"Its horizon, {self.horizon:g} {self.unit}, is not after the prediction time. Raise it.")
        time, column = self._times(tables, timeline, self.column), static(tables, self.status)
        status, recorded = np.where(self.happened(tables), EVENT, CENSORED), column.notna().to_numpy()
        if self._competing_values:
            status[among(column, self._competing_values)] = COMPETING
        for rival in self._competing_columns:
            own, happened = self._times(tables, timeline, rival.column), rival.happened(tables)
            time = np.where(np.isnan(time) & (status == CENSORED), own, time)  # A time may be given for events only.
            first = happened & ((own < time) | ((own == time) & (status == CENSORED)))
            time, status = np.where(first, own, time), np.where(first, COMPETING, status)
            recorded = recorded & static(tables, rival.status).notna().to_numpy() & ~(happened & np.isnan(own))
        self._check_times(time[recorded], status[recorded])
        steps = [(Message("Follow-up and its status recorded"), recorded & ~np.isnan(time))]
        if start.any():
            steps.append((Message("Still at risk at {hour}", hour=in_words(predicted)), time > start))
        return FollowUp(time, status, steps)

    def _times(self, tables: Tables, timeline: Timeline, name: str) -> np.ndarray:
        column = static(tables, name)
        if column.dtype.kind == "f":
            time = column.to_numpy()
        else:
            time = timeline.hours(tables, name, "hours", self.since) / UNITS[self.unit]
        if count := int((time < 0).sum()):
            raise InputError(
                Message(
                    "{name} ends before follow-up starts in {count} of the stays. Correct them, or list a code for an "
                    "unknown time under {missing:key}.",
                    name=Column(name),
                    count=Count(count),
                )
            )
        return time

    def _check_times(self, time: np.ndarray, status: np.ndarray) -> None:
        """Leaving out whoever has no time would drop the patients without the event, and so raise the risk."""
        blank = pd.Series(np.isnan(time)).groupby(status == CENSORED).mean()
        if blank.get(True, 0) > blank.get(False, 0) + 0.2:
            raise InputError(
                f"'{self.column}' is blank for {blank[True]:.0%} of the patients without the event. Name a column that "
                "holds their last contact too, or derive one, as in if_blank(event_time, last_contact)."
            )


def _is(status: str, values: list[Value]) -> str:
    return f"{status} = {' or '.join(map(spelling, values))}" if values else status
