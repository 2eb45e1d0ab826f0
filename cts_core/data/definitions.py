"""Outcomes that the user defines: "At hour W, among patients still at risk, predict X between hours A and B"."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import NonNegativeFloat, PositiveFloat, model_validator

from cts_core.data import kdigo
from cts_core.data.gaps import Gap, blank
from cts_core.data.outcomes import event_flags, is_amount, meaning, outcome_column, spelling
from cts_core.data.samples import in_words
from cts_core.data.selection import Value
from cts_core.data.tables import Tables
from cts_core.data.timeline import Timeline, TimeUnit, prediction_hours, static
from cts_core.errors import InputError, unknown
from cts_core.issues import Issue
from cts_core.messages import Column, Message, Setting
from cts_core.settings import Settings

Step = tuple[Message, np.ndarray]
"""A condition in words, and the stays that meet it."""


class Labels(NamedTuple):
    values: np.ndarray
    steps: list[Step]
    """What makes a stay eligible."""

    def column(self) -> np.ndarray:
        """The values, blank where a stay is not eligible."""
        return np.where(np.all([met for _, met in self.steps], axis=0), self.values, np.nan)


class Definition(Settings):
    def model_post_init(self, _: object) -> None:
        self.model_fields_set.add("kind")  # So that a study file written from Python names it.

    @abstractmethod
    def _label(self, tables: Tables, timeline: Timeline) -> Labels: ...

    @abstractmethod
    def _what(self, predicted: np.ndarray) -> str: ...

    def period_at_risk(self) -> str:
        """Words without which the outcome's name would be incomplete, such as "within 5 years"."""
        return ""

    def after_name(self, name: str) -> str:
        """`period_at_risk`, unless the outcome's name has those words already."""
        return "" if self.period_at_risk() in name.casefold() else self.period_at_risk()

    def made_of(self) -> list[str]:
        """The columns that would give the outcome away. Measurements before the window do not."""
        return []

    def questions(self, name: str, tables: Tables) -> list[Issue]:
        """What must be settled before a study can predict it. `name` is its own."""
        return []

    def gaps(self, tables: Tables, timeline: Timeline) -> list[Gap]:
        """The stays whose outcome is unknown because of a blank, other than in the outcome's own column."""
        gaps = timeline.gaps(tables)
        if timeline.ends_later and timeline.sampled(tables).samples.timed:
            gaps.append(blank(tables, timeline.ends_later, "end of the stay"))
        return gaps

    def with_evidence(self, tables: Tables, timeline: Timeline) -> Tables:
        """The tables of all stays, with whatever a stay's outcome takes from the others."""
        return tables

    def had_event(self, tables: Tables, timeline: Timeline) -> np.ndarray:
        """A mask of the stays that are known to have had the event, whether or not they are eligible."""
        return self.label(tables, timeline).values == 1

    def moved(self, old_hour: float, new_hour: float) -> Self:
        """The same outcome, for a prediction that is made at `new_hour` in place of `old_hour`."""
        return self

    def label(self, tables: Tables, timeline: Timeline) -> Labels:
        """The outcome of each sample, and the conditions for being at risk of it at the sample's prediction time."""
        tables = timeline.sampled(tables)
        values, steps = self._label(tables, timeline)
        if tables.samples.timed and timeline.ends_later:
            hour = tables.samples.hour
            goes_on = timeline.hours(tables, timeline.ends_later, timeline.end_unit) > hour
            steps.insert(0, (Message("Stay goes on past {hour}", hour=in_words(hour)), goes_on))
        return Labels(values, steps)

    def sentence(self, timeline: Timeline) -> str:
        predicted = np.empty(0) if timeline.predict_at else np.array([timeline.window_hours or 0])
        when = f"At hour {timeline.window_hours:g}" if timeline.window_hours else "At admission"
        when = f"At each stay's “{timeline.predict_at}”" if timeline.predict_at else when
        return f"{when}, among patients still at risk, predict {self._what(predicted)}."


class Limits(Settings):
    above: float | None = None
    """Values over this are the event, in the file's own unit."""
    below: float | None = None
    """Values under this are the event, in the file's own unit."""
    inclusive: bool = False
    """The limit itself counts too."""

    @model_validator(mode="after")
    def _leave_room(self) -> Self:
        if self.above is not None and self.below is not None and self.above <= self.below:
            raise ValueError(
                Message("With both limits the event is a value outside them, so {above:key} must exceed {below:key}.")
            )
        return self

    @property
    def limited(self) -> bool:
        return self.above is not None or self.below is not None

    def crossed(self, values: np.ndarray) -> np.ndarray:
        above, below = (np.nan if limit is None else limit for limit in (self.above, self.below))
        return (values >= above) | (values <= below) if self.inclusive else (values > above) | (values < below)

    def _limits(self) -> str:
        limits, prefix = {"above": self.above, "below": self.below}, "at or " if self.inclusive else ""
        return " or ".join(f"{prefix}{word} {limit:g}" for word, limit in limits.items() if limit is not None)


class FromColumn(Limits, Definition):
    kind: Literal["column"] = "column"
    column: str
    values: list[Value] = []
    """The values that count as the event."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.values and self.limited:
            raise ValueError(
                Message("An outcome from a column takes {values:key} or limits ({above:key}, {below:key}), not both.")
            )
        return self

    def made_of(self) -> list[str]:
        return [self.column]

    def _what(self, predicted: np.ndarray) -> str:
        if condition := self._limits() or " or ".join(map(spelling, self.values)):
            return f"whether {self.column} is {condition}"
        return self.column

    def _label(self, tables: Tables, timeline: Timeline) -> Labels:
        column = static(tables, self.column)
        if self.values:
            values = among(column, self.values)
        elif self.limited:
            if column.dtype.kind != "f":
                raise InputError(
                    Message(
                        "{column} does not hold numbers. Choose {values:key} in place of a limit.",
                        column=Column(self.column),
                    )
                )
            values = self.crossed(column.to_numpy())
        else:
            values = column.to_numpy() if is_amount(outcome_column(tables, self.column)) else event_flags(column)[0]
        return Labels(values, [(Message("Outcome recorded"), column.notna().to_numpy())])


class LengthOfStay(Definition):
    kind: Literal["stay"] = "stay"
    column: str
    """The stay's length, or its date of discharge."""
    unit: TimeUnit = "days"
    since: str | None = None
    """For a date of discharge, the date to count from; by default, the cohort's admission."""
    longer_than_days: PositiveFloat | None = None
    """Predict whether the stay is longer than this. Without it, the length itself is predicted, in days."""

    def made_of(self) -> list[str]:
        return [self.column]

    def _what(self, predicted: np.ndarray) -> str:
        days = self.longer_than_days
        return f"whether the stay lasts more than {days:g} days" if days else "the length of stay in days"

    def _label(self, tables: Tables, timeline: Timeline) -> Labels:
        hours = timeline.hours(tables, self.column, self.unit, self.since)
        predicted = tables.samples.hours(otherwise=0)
        steps = [
            (Message("Length of stay recorded"), ~np.isnan(hours)),
            (Message("Not discharged by {hour}", hour=in_words(predicted)), hours > predicted),
        ]
        return Labels(hours > round(self.longer_than_days * 24, 9) if self.longer_than_days else hours / 24, steps)


class Onset(Definition):
    """Something that first happens at a known hour."""

    from_hour: NonNegativeFloat | None = None
    """The event counts after this hour; by default, the prediction time."""
    to_hour: PositiveFloat | None = None
    """The event counts up to and including this hour; by default, to the end of the record."""
    within_hours: PositiveFloat | None = None
    """The event counts for so many hours after each prediction."""
    within_days: PositiveFloat | None = None
    """The same in days."""

    @model_validator(mode="after")
    def _one_horizon(self) -> Self:
        if self.within and (self.to_hour or self.from_hour is not None or (self.within_hours and self.within_days)):
            raise ValueError(
                Message(
                    "Give one of {within_hours:key} and {within_days:key}, and no {from_hour:key} or {to_hour:key}."
                )
            )
        return self

    @property
    def within(self) -> float:
        """In hours; 0 if the event counts between fixed hours."""
        return self.within_hours or 24 * (self.within_days or 0)

    def period_at_risk(self) -> str:
        if self.within_days:
            return f"within {self.within_days:g} day{'s' * (self.within_days != 1)}"
        return f"within {self.within:g} hour{'s' * (self.within != 1)}" if self.within else ""

    @abstractmethod
    def onsets(self, tables: Tables, timeline: Timeline) -> Labels:
        """The hour of each stay's event, which is infinite if it had none, and the conditions for knowing that."""

    def label(self, tables: Tables, timeline: Timeline) -> Labels:
        """Under repeated prediction, it is whether the stay had the event at any time after its first prediction."""
        if not timeline.repeats:
            return super().label(tables, timeline)
        onset, steps = self.onsets(tables, timeline)
        first = np.full(len(tables), timeline.window_hours)
        at_risk = (Message("No event by {hour}", hour=in_words(first)), ~(onset <= first))
        return Labels(np.isfinite(onset), [*steps, at_risk])

    def gaps(self, tables: Tables, timeline: Timeline) -> list[Gap]:
        """Repeated predictions go on to the last measurement where a stay's end is blank."""
        return [] if timeline.repeats else super().gaps(tables, timeline)

    def sentence(self, timeline: Timeline) -> str:
        if not timeline.repeats:
            return super().sentence(timeline)
        return f"All through the stay, until it happens, predict {self._what(np.zeros(1))}."

    def moved(self, old_hour: float, new_hour: float) -> Self:
        """It starts when it did, unless that is before the new prediction, or it counts from each prediction."""
        if self.within:
            return self
        start = old_hour if self.from_hour is None else self.from_hour
        return self.with_(from_hour=start if start > new_hour else None)

    def _horizon(self, tables: Tables) -> tuple[np.ndarray, np.ndarray]:
        """For each sample, the hour after which the event counts, and the hour up to which it does."""
        predicted = prediction_hours(tables)
        start = predicted if self.from_hour is None else np.full(len(tables), self.from_hour)
        stop = predicted + self.within if self.within else np.full(len(tables), self.to_hour or np.inf)
        if (start < predicted).any():
            template = "It starts at hour {start:g}, before the prediction at {window:g}. Raise {from_hour:key}."
            raise InputError(Message(template, start=Setting(self.from_hour), window=Setting(predicted.max())))
        if (stop <= start).any():
            template = "It ends at hour {stop:g}, but starts only at hour {start:g}. Raise {to_hour:key}."
            raise InputError(Message(template, stop=Setting(self.to_hour), start=Setting(start.max())))
        return start, stop

    def _when(self, predicted: np.ndarray) -> str:
        """The hours in which the event counts, in words, for samples with these prediction times."""
        if self.within:
            return self.period_at_risk()
        starts = np.unique(self.from_hour or predicted)
        if not self.to_hour:
            return f"after {in_words(starts)}"
        if len(starts) == 1:
            return f"between hours {starts[0]:g} and {self.to_hour:g}"
        return f"between the prediction time and hour {self.to_hour:g}"

    def _from_onsets(self, onset: np.ndarray, start: np.ndarray, stop: np.ndarray) -> Labels:
        at_risk = (Message("No event by {hour}", hour=in_words(start)), ~(onset <= start))
        return Labels(np.isfinite(onset) & (onset <= stop), [at_risk])


class EventTime(Onset):
    kind: Literal["event"] = "event"
    column: str
    """When the event happened, as a date or a time since admission; blank if it never did."""
    unit: TimeUnit = "hours"
    only_if: str | None = None
    """A yes/no column, where the time is filled in for everyone: death, say, with the time of discharge."""

    def made_of(self) -> list[str]:
        return [self.column, self.only_if] if self.only_if else [self.column]

    def gaps(self, tables: Tables, timeline: Timeline) -> list[Gap]:
        gaps = super().gaps(tables, timeline)
        if not self.only_if:
            return gaps
        time = blank(tables, self.column, "time of the event")
        untimed = time._replace(lacking=time.lacking & self.had_event(tables, timeline))
        return [*gaps, blank(tables, self.only_if, "status"), untimed]

    def had_event(self, tables: Tables, timeline: Timeline) -> np.ndarray:
        if self.only_if:
            return event_flags(outcome_column(tables, self.only_if))[0] == 1
        return super().had_event(tables, timeline)

    def _what(self, predicted: np.ndarray) -> str:
        event = f"{self.only_if} (timed by {self.column})" if self.only_if else f"the event timed by {self.column}"
        return f"{event} {self._when(predicted)}"

    def onsets(self, tables: Tables, timeline: Timeline) -> Labels:
        """An event of which only the day is known is put at that day's beginning, so that no prediction follows it.

        For a single prediction, one on the day on which the stay ends is put at that end."""
        onset = timeline.event_hours(tables, self.column, self.unit)[0]
        if timeline.repeats:
            onset = timeline.hours(tables, self.column, self.unit)
        recorded = ~np.isnan(onset) | static(tables, self.column).isna().to_numpy()
        if self.only_if:
            if is_amount(column := outcome_column(tables, self.only_if)):
                raise InputError(
                    Message(
                        "{only_if:key} needs a yes/no column, but {only_if} has many values.",
                        only_if=Column(self.only_if),
                    )
                )
            flag = event_flags(column)[0]
            recorded = (flag == 0) | ((flag == 1) & ~np.isnan(onset))
            onset = np.where(flag == 1, onset, np.nan)
        steps = [] if recorded.all() else [(Message("Outcome and its time recorded"), recorded)]
        return Labels(np.where(np.isnan(onset), np.inf, onset), steps)

    def _label(self, tables: Tables, timeline: Timeline) -> Labels:
        start, stop = self._horizon(tables)
        onset, known = self.onsets(tables, timeline)
        latest = timeline.event_hours(tables, self.column, self.unit)[1]
        on_the_day = (onset <= start) & (latest > start)
        values, steps = self._from_onsets(np.where(on_the_day, np.minimum(latest, stop), onset), start, stop)
        day_is_unclear = on_the_day & (start > 0)  # What happens on the day of admission comes after it.
        if day_is_unclear.any():
            step = Message("No event on the day of {hour}, as its time of day is not known", hour=in_words(start))
            steps.append((step, ~day_is_unclear))
        return Labels(values, [*known, *steps])


class MeasuredOnset(Onset):
    """An onset that only a measurement can show."""

    variable: str
    unmeasured: Literal["not eligible", "no event"] = "not eligible"
    """What a stay counts as when nothing was measured between the two hours."""

    @abstractmethod
    def _first_hours(self, tables: Tables) -> np.ndarray:
        """When each stay's measurements first show it; infinite if they never do."""

    def onsets(self, tables: Tables, timeline: Timeline) -> Labels:
        is_measured = np.bincount(tables.measurements(self.variable)[0], minlength=len(tables)) > 0
        step = Message("{name:bare} measured", name=Column(self.variable))
        return Labels(self._first_hours(tables), [(step, is_measured)] if self.unmeasured == "not eligible" else [])

    def _label(self, tables: Tables, timeline: Timeline) -> Labels:
        onset = self._first_hours(tables)
        start, stop = self._horizon(tables)
        values, steps = self._from_onsets(onset, start, stop)
        if self.unmeasured == "not eligible":
            stay, hour, _ = tables.measurements(self.variable)
            between = (hour > start[stay]) & (hour <= stop[stay])
            step = Message("{name:bare} measured {when}", name=Column(self.variable), when=self._when(start))
            steps.append((step, np.bincount(stay[between], minlength=len(tables)) > 0))
        return Labels(values, steps)


class Threshold(Limits, MeasuredOnset):
    kind: Literal["threshold"] = "threshold"

    @model_validator(mode="after")
    def _has_limit(self) -> Self:
        if not self.limited:
            raise ValueError(
                Message(
                    "The threshold outcome on {variable} needs {above:key} or {below:key}.",
                    variable=Column(self.variable),
                )
            )
        return self

    def _what(self, predicted: np.ndarray) -> str:
        return f"a first {self.variable} {self._limits()} {self._when(predicted)}"

    def _first_hours(self, tables: Tables) -> np.ndarray:
        stay, hour, value = tables.measurements(self.variable)
        crossed = self.crossed(value)
        return tables.earliest(stay[crossed], hour[crossed])


class Kdigo(MeasuredOnset):
    kind: Literal["kdigo"] = "kdigo"
    stage: Literal[1, 2, 3] = 1
    """The event is reaching at least this stage."""

    def _what(self, predicted: np.ndarray) -> str:
        return f"kidney injury of at least KDIGO stage {self.stage}, by {self.variable}, {self._when(predicted)}"

    def _first_hours(self, tables: Tables) -> np.ndarray:
        return kdigo.onset(tables, self.variable, self.stage)

    def _label(self, tables: Tables, timeline: Timeline) -> Labels:
        values, steps = super()._label(tables, timeline)
        predicted = tables.samples.hours(otherwise=0)
        stay, hour, _ = tables.measurements(self.variable)
        step = Message("{name:bare} measured by {hour}", name=Column(self.variable), hour=in_words(predicted))
        return Labels(values, [(step, tables.earliest(stay, hour) <= predicted), *steps])


def has_value(column: pd.Series, values: Sequence[Value]) -> np.ndarray:
    """Whether each stay has one of the values, however it is written."""
    codes, distinct = pd.factorize(column)
    wanted = {meaning(value) for value in values}
    return np.array([*(meaning(value) in wanted for value in distinct), False])[codes]


def among(column: pd.Series, values: Sequence[Value]) -> np.ndarray:
    """As `has_value`, but a value that no stay has is a mistake."""
    distinct = column.dropna().unique()
    for value in values:
        if meaning(value) not in map(meaning, distinct):
            raise unknown("value", spelling(value), map(spelling, distinct), f"the column '{column.name}'")
    return has_value(column, values)
