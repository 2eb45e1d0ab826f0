"""Follow-up times that cannot be what a time to event takes them for."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cts_core.data import spans
from cts_core.data.follow_up import CENSORED, UNITS, TimeToEventDefinition
from cts_core.dataset import Dataset
from cts_core.issues import Issue, Remedy, trust
from cts_core.messages import Column, Count, Message, Value
from cts_core.outcomes.time_to_event import TimeToEvent
from cts_core.rounding import significant

LONGEST = 100 * UNITS["years"]
"""In hours. Nobody is followed for longer."""
_FEWEST = 10


def durations(dataset: Dataset) -> Iterator[Issue]:
    for name, outcome in dataset.outcomes.items():
        definition = dataset.cohort.outcomes.get(outcome.name)
        if isinstance(definition, TimeToEventDefinition) and isinstance(outcome, TimeToEvent):
            column = dataset.tables.stays[dataset.tables.find(definition.column)]
            yield from _unit(outcome.name or name, definition, column, outcome.time[outcome.eligible])
            yield from intervals(dataset, column, outcome.eligible & (outcome.status != CENSORED))


def intervals(dataset: Dataset, end: pd.Series, has_event: np.ndarray) -> Iterator[Issue]:
    """Rows that divide one patient's follow-up between them. `end` is the time up to which each row runs."""
    patient = pd.factorize(dataset.patient_ids)[0]
    order = np.lexsort((end.to_numpy(), patient))
    continues = patient[order][1:] == patient[order][:-1]
    earlier, later = order[:-1][continues], order[1:][continues]
    if len(later) < _FEWEST:
        return
    stays = dataset.tables.stays
    ends = end.to_numpy()
    goes_on = ends[later] > ends[earlier]
    starts = (stays[name].to_numpy() for name in stays if stays[name].dtype == end.dtype)
    is_chain = any(np.mean(goes_on & (start[later] == ends[earlier])) >= 0.8 for start in starts)
    # Without a column of starts, it shows in that nothing but a patient's longest time ever ends in an event.
    ends_in_event = has_event[later].sum() >= 2 * _FEWEST and not has_event[earlier].any() and goes_on.all()
    if is_chain or ends_in_event:
        cause = Message(
            "The rows seem to be intervals of one patient's follow-up, each running up to {end}. Each would count as "
            "a patient who was followed from the start.",
            "{rows} rows continue another.",
            end=Column(end.name),
            rows=Count(len(later)),
        )
        advice = Message("Save a row per patient: the predictors of the first interval, and the end of the last.")
        remedy = trust(str(end.name), label="No: each row is a stay with a follow-up of its own")
        yield Issue("intervals", cause, (str(end.name),), (remedy,), advice)


def _unit(outcome: str, definition: TimeToEventDefinition, column: pd.Series, time: np.ndarray) -> Iterator[Issue]:
    name = str(column.name)
    is_date = column.dtype.kind == "M"
    named = None if is_date else spans.unit_in(name)
    too_long = time * UNITS[definition.unit] > LONGEST
    if too_long.any():
        cause = Message(
            "By {name}, some patients were followed for over 100 years.",
            "That is {count} of them, and the longest is {years:,.0f} years.",
            name=Column(name),
            count=Count(too_long.sum()),
            years=Value(time.max() * UNITS[definition.unit] / UNITS["years"]),
        )
        horizon = definition.horizon * UNITS[definition.unit]
        units = [] if is_date else ["months", "days", "hours"]
        units = [unit for unit in units if horizon <= time.max() * UNITS[unit] <= LONGEST]
        units.sort(key=lambda unit: unit != named)
        remedies = tuple(_counted_in(outcome, definition, unit) for unit in units[:2])
        advice = Message("If such a value stands for 'still alive', replace it with the time of the last contact.")
        yield Issue("follow-up-length", cause, (name,), remedies, advice)
    elif named and named != definition.unit:
        cause = Message(
            "{name} is taken to be in {unit}, but by its name it is in {named}.",
            name=Column(name),
            unit=definition.unit,
            named=named,
        )
        remedies = (_counted_in(outcome, definition, named), trust(name, label=f"No, it is in {definition.unit}"))
        yield Issue("follow-up-unit", cause, (name,), remedies)


def _counted_in(outcome: str, definition: TimeToEventDefinition, unit: str) -> Remedy:
    """The horizon keeps its length."""
    horizon = significant(definition.horizon * UNITS[definition.unit] / UNITS[unit], 10)
    label = f"It is in {unit}, and the risk is {definition.period_at_risk()}"
    return Remedy(label, {"outcomes": {outcome: {"unit": unit, "horizon": horizon}}})
