"""Predicting all through a stay: the `[cohort.rolling]` table."""

from dataclasses import replace

import numpy as np
from pydantic import PositiveFloat

from cts_core.data.samples import PredictionTimes
from cts_core.data.tables import Tables
from cts_core.data.timeline import Timeline
from cts_core.errors import InputError
from cts_core.messages import Count, Message
from cts_core.settings import Names, Settings

MOST_PREDICTIONS = 50_000_000


class Rolling(Settings):
    """Predictions begin at the cohort's window, and go on until the stay's end or else its last measurement."""

    every_hours: PositiveFloat | None = None
    """The time between two predictions. Left blank, there is one whenever the score is recorded."""
    scores: Names = []
    """The scores over time that a prediction must wait for. A study adds those of its sources."""

    def times(self, tables: Tables, timeline: Timeline) -> PredictionTimes:
        """Every stay's predictions, whether or not it has had an event by then."""
        scores = [name for name in map(tables.find, self.scores) if name not in tables.stays]
        first = np.full(len(tables), timeline.window_hours or 0.0)
        last = last_hours(tables, timeline)
        if self.every_hours:
            _require_few_enough(np.maximum(last - first, 0).sum() / self.every_hours)
            times = PredictionTimes.regular(first, last, self.every_hours)
        elif scores:
            stay, hour, _ = tables.measurements(scores[0])
            is_repeated = np.append((np.diff(stay) == 0) & (np.diff(hour) == 0), False)[: len(stay)]
            times = PredictionTimes(stay, hour).take(~is_repeated & (hour >= first[stay]) & (hour <= last[stay]))
        else:
            raise InputError(
                Message(
                    "The study does not say when to predict.",
                    "Set {every_hours:key} under {cohort.rolling:section}, or name a {score:key} that is measured over "
                    "time.",
                )
            )
        for name in scores:
            stay, hour, _ = tables.measurements(name)
            times = times.take(times.hour >= tables.earliest(stay, hour)[times.stay])
        return times


def last_hours(tables: Tables, timeline: Timeline) -> np.ndarray:
    """The hour up to which each stay is predicted: its end or, where that is not given, its last measurement."""
    last_measured = tables.record_ends()
    if not timeline.end:
        return last_measured
    # Where only the day of the end is known, it is the last measurement of that day.
    earliest, latest = replace(timeline, end=None).event_hours(tables, timeline.end, timeline.end_unit)
    return np.where(np.isnan(earliest), last_measured, np.clip(last_measured, earliest, latest))


def _require_few_enough(count: float) -> None:
    if count > MOST_PREDICTIONS:
        raise InputError(
            Message(
                "That would be {count} predictions, and the most is {most}.",
                "Check the unit of the times and of the stays' end, or raise {every_hours:key}.",
                count=Count(int(min(count, 1e15))),
                most=Count(MOST_PREDICTIONS),
            )
        )
