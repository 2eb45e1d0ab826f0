"""Outcomes and rules that reach beyond the time for which patients were observed."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from cts_core.data.definitions import EventTime
from cts_core.data.timeline import HOURS_IN
from cts_core.dataset import Dataset
from cts_core.issues import Issue, Remedy, trust
from cts_core.messages import Column, Message, Section, Setting, Value
from cts_core.models.card import horizon_of
from cts_core.rounding import significant
from cts_core.studies.design import Design

_CENSORED_SHARE = 0.05
_SAME_HORIZON = 0.015
"""So that 30 days pass for a month."""
_WITHIN_A_STAY = 14 * 24
"""Up to this hour, an outcome that is predicted during a stay is taken to mean "before discharge"."""


def censoring(dataset: Dataset) -> Iterator[Issue]:
    """Patients whose follow-up ends before an outcome's horizon, and who would count as free of the event."""
    timeline = dataset.cohort.timeline
    for name, outcome in dataset.outcomes.items():
        event = dataset.cohort.outcomes.get(name)
        if not (isinstance(event, EventTime) and event.to_hour):
            continue
        column, unit = (event.column, event.unit) if event.only_if else (timeline.end, timeline.end_unit)
        if not column:
            continue
        last_seen = timeline.hours(dataset.tables, column, unit)
        # The margin allows for a five-year visit that was held a little early.
        share = np.mean(((outcome.values == 0) & (last_seen < 0.95 * event.to_hour))[outcome.eligible])
        if share < _CENSORED_SHARE:
            continue
        remedies = [trust(name, label="The event cannot happen after that, as for death in hospital")]
        advice = Message('Define it with kind = "time-to-event", which allows for that, or lower {to_hour:key}.')
        if event.only_if and dataset.tables.is_numeric(dataset.tables.find(column)):
            keys = {"kind": "time-to-event", "column": column, "unit": unit, "status": event.only_if, "values": [1]}
            horizon = significant(event.to_hour / HOURS_IN[unit], 10)
            timed = f"{name}_timed"
            definition = keys | {"horizon": horizon}
            remedies.insert(0, Remedy("Analyse it as a time to event", {"outcomes": {timed: definition}}, timed))
            advice = Message()
        cause = Message(
            "For {name}, patients whose follow-up ({column}) ends before the horizon are censored, but would "
            "count as having no event. Unless the risk ends with their follow-up, it comes out too low.",
            "That is {share:.0%} of the stays.",
            name=Column(name),
            column=Column(column),
            share=Value(share),
        )
        stops = not dataset.tables.samples.timed or event.to_hour > _WITHIN_A_STAY
        yield Issue("censoring", cause, (name,), tuple(remedies), advice, stops)


def other_horizons(design: Design) -> Iterator[Issue]:
    """A source's risks by one time, taken as they are for risks by another."""
    for arm, (name, outcome) in product(design.arms, design.target.outcomes.items()):
        ours = horizon_of(outcome)
        if arm.method.learns or not ours:
            continue
        for source in design.borrows(arm, name):
            theirs = source.card.horizon if source.card else None
            if source.dataset and name in source.dataset.outcomes:
                theirs = horizon_of(source.dataset.outcomes[name])
            if not theirs or np.isclose(theirs.hours, ours.hours, rtol=_SAME_HORIZON):
                continue
            cause = Message(
                "The source gives the risk within {theirs}, but the horizon of {name} is {ours}, so its risks cannot "
                "be used as they are.",
                theirs=str(theirs),
                name=Column(name),
                ours=str(ours),
            )
            advice = Message(
                "Write `horizon = {horizon:g}` under {outcome}, or take '{method}' out of {methods:key}: the methods "
                "that learn allow for the difference.",
                horizon=Setting(ours.length * theirs.hours / ours.hours),
                outcome=Section(f"cohort.outcomes.{name}"),
                method=arm.name,
            )
            yield Issue("horizon", cause, advice=advice)


def hindsight(dataset: Dataset) -> Iterator[Issue]:
    cohort = dataset.cohort
    samples = dataset.tables.samples
    if (samples.hour < (cohort.include.min_stay_hours or 0)).any():
        cause = Message(
            "The rule on stay length looks beyond the prediction time, so the model is not tested on all the patients "
            "whom it would meet."
        )
        yield Issue("rule-looks-ahead", cause, advice=Message("Lower {min_stay_hours:key} to the window."), stops=False)
    for name in dataset.outcomes:
        definition = cohort.outcomes.get(name)
        if definition and definition.kind == "event" and samples.timed and not cohort.end:
            template = "For {name}, patients who had left before the prediction time count as having no event."
            advice = Message("Name the column with each stay's length or end as {end:key}.")
            yield Issue("no-end", Message(template, name=Column(name)), advice=advice, stops=False)
