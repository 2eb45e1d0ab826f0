"""Switching a cohort to predictions all through a stay, as an early warning makes them."""

from typing import Any

import streamlit as st

from cts_core.data.cohort import Cohort
from cts_core.data.definitions import Onset
from cts_core.data.tables import Tables
from cts_core.ui.cohorts.outcomes import end_fields, within_field
from cts_core.ui.cohorts.roles import USUAL_WINDOW
from cts_core.workspace.labels import LABELS

_AT_INTERVALS, _AT_SCORES = "Every so many hours", "Whenever a score is recorded"


def rolling_form(cohort: Cohort, tables: Tables, key: str) -> Cohort:
    """The cohort, changed only on a click."""
    st.markdown(
        "Predict again and again through each stay, from what is known by then, whether an event will follow within "
        "so many hours. This is how an early warning works."
    )
    with st.container(border=True):
        changed = _scheduled(cohort, key)
        changed = changed.with_(**end_fields(changed, tables.stays.drop(columns=list(cohort.outcomes)), key))
        changed = _counted_from_each_prediction(changed, key)
        with st.container(horizontal=True):
            if st.button("Save these times" if cohort.rolling else "Predict all through a stay", type="primary"):
                return changed
            if cohort.rolling and st.button("Go back to one prediction a stay"):
                return cohort.with_(rolling=None, window_hours=USUAL_WINDOW)
    return cohort


def _scheduled(cohort: Cohort, key: str) -> Cohort:
    before = cohort.rolling
    about = "A score's own times suit judging that score. To train a model, predict every so many hours."
    start = 1 if before and not before.every_hours else 0
    when = st.radio("Predict", [_AT_INTERVALS, _AT_SCORES], start, help=about, horizontal=True, key=f"{key}:when")
    row = st.container(horizontal=True)
    look: dict[str, Any] = {"min_value": 0.01, "step": 1.0, "format": "%g", "width": 240}
    every = None
    if when == _AT_INTERVALS:
        usual = before.every_hours if before and before.every_hours else 1.0
        every = row.number_input(LABELS["every_hours"], value=usual, key=f"{key}:every", **look)
    first = row.number_input(
        "First prediction at hour",
        value=cohort.window_hours if before else None,
        placeholder="as early as possible",
        key=f"{key}:first",
        **look,
    )
    return cohort.with_(rolling={"every_hours": every} if every else {}, window_hours=first)


def _counted_from_each_prediction(cohort: Cohort, key: str) -> Cohort:
    """The cohort, in which the events that counted between fixed hours count within a time of each prediction."""
    fixed = {name: each for name, each in cohort.outcomes.items() if isinstance(each, Onset) and not each.within}
    if not fixed:
        return cohort
    hours = within_field("The events that are defined already count within (hours)", key)
    moved = {name: each.with_(from_hour=None, to_hour=None, within_hours=hours) for name, each in fixed.items()}
    return cohort.with_(outcomes=cohort.outcomes | moved)
