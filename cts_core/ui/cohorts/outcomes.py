"""The sentence that defines an outcome: "At hour W, among patients still at risk, predict X between hours A and B"."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from cts_core.data import names
from cts_core.data.cohort import Cohort
from cts_core.data.definitions import MeasuredOnset
from cts_core.data.followed import FirstCode, FollowedOnset
from cts_core.data.matching import categories, quantity
from cts_core.data.tables import Tables
from cts_core.data.timeline import HOURS_IN
from cts_core.data.units import OTHER
from cts_core.errors import InputError
from cts_core.messages import Message
from cts_core.outcomes import Outcome, read_outcome
from cts_core.rounding import significant
from cts_core.ui.cohorts import follow_up, followed, omop
from cts_core.ui.shared.controls import PageWording
from cts_core.ui.shared.issues import show_issues
from cts_core.ui.shared.loading import tables_of
from cts_core.ui.shared.text import explained, for_page, literal
from cts_core.ui.shared.widgets import table
from cts_core.workspace import proposals
from cts_core.workspace.labels import LABELS

_KINDS = {
    "kdigo": "kidney injury (KDIGO)",
    "threshold": "a measurement crossing a limit",
    "event": "an event with a known time",
    "time-to-event": "the risk of an event within a time, with follow-up",
    "stay": "the length of stay",
    "column": "certain values of a column",
    "code": "the first of some codes, such as a diagnosis",
    "readmission": "the next admission",
}
_TIMED = ("event", "threshold", "kdigo")
_FOLLOWED = ("code", "readmission")
_USUAL_WITHIN = 12.0


def outcome_form(cohort: Cohort, tables: Tables, key: str) -> Cohort:
    """List the defined outcomes and offer a new one. The cohort changes only on a click."""
    for name, definition in cohort.outcomes.items():
        text, button = st.columns([6, 1], vertical_alignment="center")
        text.markdown(f"**{literal(name)}**: {literal(definition.sentence(cohort.timeline))}")
        if cohort.omop and isinstance(definition, FirstCode):
            text.caption(literal(omop.concepts_in_words(cohort, definition.codes)))
        if questions := definition.questions(name, tables):
            if pressed := show_issues(questions, f"{key}:{name}"):
                return pressed[1].apply(cohort)
        elif cohort.rolling and name not in proposals.timed_outcomes(cohort):
            text.caption("It does not count from each prediction, so it cannot be predicted all through a stay.")
        elif name in tables.stays:
            text.caption(_counted(cohort, tables, name))
        if button.button("Remove", key=f"{key}:remove:{name}", type="tertiary"):
            return cohort.without(name)
    if cohort.daily:
        st.caption("This cohort predicts kidney injury day by day, with outcomes of its own.")
        return cohort

    with st.container(border=True), explained():
        own = tables.stays.drop(columns=[*cohort.outcomes, *tables.codes])
        measured = [name for name in tables.series if name not in tables.levels]
        kinds = [kind for kind in _FIELDS if measured or kind not in ("kdigo", "threshold")]
        kinds = [*followed.kinds(cohort, tables), *kinds]
        window, kind = _what_and_when(cohort, kinds, key)
        if kind is None:
            return cohort
        key = f"{key}:{kind}"
        changes: dict[str, Any] = {}
        if kind in _FOLLOWED:
            entry, suggestion, changes = followed.fields(kind, cohort, tables, key)
        else:
            entry, suggestion = _FIELDS[kind](replace(tables, stays=own), measured, key)
        if entry is None:
            return cohort
        if kind == "code" and cohort.rolling:
            entry["within_hours"] = within_field("within (hours)", key)
        if kind in _TIMED:
            if cohort.rolling or cohort.predict_at:  # A fixed hour would come before some of the predictions.
                entry["within_hours"] = within_field("within (hours)", key)
            else:
                entry |= _horizon(window or 0.0, key)
            changes |= end_fields(cohort, own, key)
        name = st.text_input("Name this outcome", suggestion, key=f"{key}:name:{suggestion}").strip() or suggestion
        if name in cohort.outcomes:
            st.caption("An outcome of this name is defined above. For another, change the name.")
            return cohort
        changed = cohort.at_hour(None if changes.get("predict_at") else window)
        changed = changed.with_(outcomes=changed.outcomes | {name: {"kind": kind, **entry}}, **changes)
        _preview(name, changed, tables)
        if st.button("Add this outcome", type="primary", key=f"{key}:add"):
            return changed
    return cohort


def _what_and_when(cohort: Cohort, kinds: list[str], key: str) -> tuple[float | None, str | None]:
    """The prediction time, and the kind of outcome once one is chosen."""
    if cohort.rolling:
        timed = [kind for kind in (*_TIMED, "code") if kind in kinds]
        start = None if proposals.timed_outcomes(cohort) else 0
        label = "All through the stay, until it happens, predict"
        look: dict[str, Any] = {"placeholder": "Choose what to predict", "key": f"{key}:timed kind"}
        return cohort.window_hours, st.selectbox(label, timed, start, _KINDS.__getitem__, **look)
    first, second = st.columns([1, 2])
    window = None
    if cohort.predict_at:
        about = "Each stay's own prediction time. It is set under “Files and roles”."
        first.text_input("At the time in", cohort.predict_at, help=about, disabled=True)
    else:
        window = first.number_input(
            "At hour",
            0.5,
            value=cohort.window_hours,
            step=1.0,
            format="%g",
            placeholder="admission",
            help="The prediction time, for all of this cohort's outcomes. Nothing later reaches a model.",
            key=f"{key}:window:{cohort.window_hours}",
        )
    kind = second.selectbox(
        "among patients still at risk, predict",
        kinds,
        0 if cohort.omop and not cohort.outcomes else None,
        _KINDS.__getitem__,
        placeholder="Choose what to predict",
        help="Patients who have had the event by then are left out, and so are those known to have left.",
        key=f"{key}:kind",
    )
    return window, kind


def within_field(label: str, key: str) -> float:
    """The `within_hours` of an outcome that is predicted repeatedly."""
    about = "A prediction is right if the event follows it within this time."
    return st.number_input(
        label, 0.1, value=_USUAL_WITHIN, step=1.0, format="%g", help=about, key=f"{key}:within", width=400
    )


def end_fields(cohort: Cohort, stays: pd.DataFrame, key: str) -> dict[str, Any]:
    """The cohort's `end` and `end_unit`."""
    options, (first, second) = _times(stays), st.columns([2, 1])
    current = next((at for at, name in enumerate(options) if name.casefold() == str(cohort.end).casefold()), None)
    about = "It tells who is still there at the prediction time."
    if cohort.rolling:
        about = "Predictions go on until then. Where it is not known, they end with the last measurement."
    end = first.selectbox(
        LABELS["end"],
        options,
        current,
        placeholder="Not known",
        help=f"{about} It is never a predictor.",
        key=f"{key}:end:{cohort.end}",
    )
    if end is None:
        return {"end": None}
    return {"end": end, "end_unit": _unit(stays, end, second, f"{key}:end", cohort.end_unit if cohort.end else None)}


def _times(stays: pd.DataFrame) -> list[str]:
    """The columns that can hold a time, lengths of stay first."""
    columns = [name for name in stays if stays[name].dtype.kind in "fM"]
    return sorted(columns, key=lambda name: not names.is_stay_length(name))


def _unit(stays: pd.DataFrame, column: str, place: Any, key: str, current: str | None = None) -> str:
    if stays[column].dtype.kind == "M":
        return "hours"
    guess = current or names.time_unit(column)
    return str(place.selectbox("counted in", list(HOURS_IN), list(HOURS_IN).index(guess), key=f"{key}:unit:{column}"))


def _horizon(window: float, key: str) -> dict[str, Any]:
    first, second = st.columns(2)
    start = first.number_input("between hour", window, value=window, step=1.0, format="%g", key=f"{key}:from:{window}")
    stop = second.number_input(
        "and hour", 0.5, value=None, step=1.0, format="%g", placeholder="the end of the record", key=f"{key}:to"
    )
    return ({"from_hour": start} if start != window else {}) | ({"to_hour": stop} if stop else {})


Entry = tuple[dict[str, Any] | None, str]
"""The definition's keys (None until enough is chosen), and a name to suggest."""


def _kdigo(_: Tables, measured: list[str], key: str) -> Entry:
    first, second = st.columns(2)
    stage = first.selectbox(
        "of at least stage",
        [1, 2, 3],
        help="1: creatinine up by 0.3 mg/dL (26.5 µmol/L) in 48 hours, or 1.5-fold in 7 days. 2: twofold. "
        "3: threefold, or a rise to 4 mg/dL (353.6 µmol/L).",
        key=f"{key}:stage",
    )
    likely = next((at for at, name in enumerate(measured) if quantity(name) == "creatinine"), None)
    variable = second.selectbox("by the creatinine in", measured, likely, key=f"{key}:variable")
    return {"variable": variable, "stage": stage} if variable else None, f"Kidney injury, stage {stage}"


_SIDES = {
    "above": ("above", False),
    "at or above": ("above", True),
    "below": ("below", False),
    "at or below": ("below", True),
}
"""By its label, the key for a limit, and whether the limit itself counts."""


def _limit(tables: Tables, name: str, places: Any, key: str) -> tuple[dict[str, Any], str]:
    side = places[0].selectbox("is", list(_SIDES), key=f"{key}:side")
    limit = places[1].number_input("this value, in the file's unit", value=None, format="%g", key=f"{key}:limit")
    if len(values := tables.at_hour(None).numbers(name)):
        low, middle, high = (f"{significant(each, 3):g}" for each in np.percentile(values, [5, 50, 95]))
        unit = tables.units.get(name, OTHER)
        in_unit = "The unit is not known." if unit == OTHER else f"The unit is **{literal(unit)}**."
        places[1].markdown(f"{in_unit} The median is {middle}, and 9 in 10 values are from {low} to {high}.")
    if limit is None:
        return {}, ""
    direction, inclusive = _SIDES[side]
    return {direction: limit} | ({"inclusive": True} if inclusive else {}), f"{side} {limit:g}"


def _threshold(tables: Tables, measured: list[str], key: str) -> Entry:
    first, *others = st.columns(3)
    if not (variable := first.selectbox("the first time that", measured, None, key=f"{key}:variable")):
        return None, ""
    limit, words = _limit(tables, variable, others, key)
    return {"variable": variable, **limit} if limit else None, f"{variable} {words}"


def _event(tables: Tables, _: list[str], key: str) -> Entry:
    stays = tables.stays
    first, second, third = st.columns([2, 1, 2])
    about = "A date, or the time since admission. Blank where the event never happened."
    if not (column := first.selectbox("whose time is in", _times(stays), None, help=about, key=f"{key}:column")):
        return None, ""
    entry = {"column": column, "unit": _unit(stays, column, second, key)}
    flags = [name for name in stays if stays[name].nunique() == 2]
    about = "For a time that everyone has: death, say, timed by the discharge."
    flag = third.selectbox("only where this is yes", flags, None, placeholder="always", help=about, key=f"{key}:flag")
    return entry | ({"only_if": flag} if flag else {}), f"{flag or column} event"


def _stay(tables: Tables, _: list[str], key: str) -> Entry:
    stays = tables.stays
    first, second, third = st.columns([2, 1, 2])
    options = _times(stays)
    likely = 0 if options and names.is_stay_length(options[0]) else None
    if not (column := first.selectbox("from the length or discharge date in", options, likely, key=f"{key}:column")):
        return None, ""
    entry: dict[str, Any] = {"column": column, "unit": _unit(stays, column, second, key)}
    days = third.number_input(
        "longer than (days)", 0.1, value=None, step=1.0, format="%g", placeholder="the length itself", key=f"{key}:days"
    )
    return entry | ({"longer_than_days": days} if days else {}), f"Stay over {days:g} days" if days else "Days of stay"


def _column(tables: Tables, _: list[str], key: str) -> Entry:
    stays = tables.stays
    first, *others = st.columns(3)
    options = [name for name in stays if stays[name].dtype.kind != "M"]
    if not (column := first.selectbox("whether", options, None, key=f"{key}:column")):
        return None, ""
    if stays[column].dtype.kind == "f" and stays[column].nunique() > 12:
        limit, words = _limit(tables, column, others, key)
        return {"column": column, **limit} if limit else None, f"{column} {words}"
    levels = categories(tables, column)[:500]
    values = others[0].multiselect("is one of", levels, key=f"{key}:values:{column}")
    return {"column": column, "values": values} if values else None, f"{column} is {' or '.join(values)}"


_FIELDS = {
    "time-to-event": follow_up.fields,
    "kdigo": _kdigo,
    "threshold": _threshold,
    "event": _event,
    "stay": _stay,
    "column": _column,
}


def _preview(name: str, cohort: Cohort, tables: Tables) -> None:
    definition = cohort.outcomes[name]
    # Rows after the prediction time are read only for an outcome that needs them.
    if isinstance(definition, FollowedOnset) or (tables.accounts and isinstance(definition, MeasuredOnset)):
        tables = tables_of(cohort)
    try:
        labels = definition.label(tables, cohort.timeline)
    except InputError as mistake:
        wording = PageWording("Cohorts", here={"window_hours": "At hour", "to_hour": "and hour"})
        raise InputError(Message("This outcome cannot be defined. {why}", why=wording.say(mistake))) from None
    st.markdown(f"**{literal(definition.sentence(cohort.timeline))}**  \n{_counted(cohort, tables, name)}")
    follow_up.preview(_outcome(cohort, tables, name))
    steps, left = [step for step, _ in labels.steps], np.logical_and.accumulate([met for _, met in labels.steps])
    table(steps_table([("In the cohort", len(tables)), *zip(steps, left.sum(axis=1), strict=True)]))


def steps_table(steps: list[tuple[str, int]]) -> pd.DataFrame:
    frame = pd.DataFrame([(for_page(step), stays) for step, stays in steps], columns=["Step", "Stays"])
    return frame.assign(**{"Left out": (-frame["Stays"].diff()).astype("Int64")})


def _outcome(cohort: Cohort, tables: Tables, name: str) -> Outcome | None:
    """The defined outcome, unless no stay is at risk."""
    column = cohort.outcomes[name].label(tables, cohort.timeline).column()
    return None if np.isnan(column).all() else read_outcome(cohort, tables.with_columns({name: column}), name)


def _counted(cohort: Cohort, tables: Tables, name: str) -> str:
    outcome = _outcome(cohort, tables, name)
    return f"{outcome.eligible.sum():,} stays at risk, {outcome.summary()}." if outcome else "No stay is at risk."
