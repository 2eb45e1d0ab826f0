"""A preview of a cohort's files, with the role of each column for the user to confirm."""

from pathlib import Path
from typing import Any, get_args

import pandas as pd
import streamlit as st

from cts_core.data.cohort import Cohort
from cts_core.data.roles import guess_roles
from cts_core.io.format import Format, TimeUnit
from cts_core.io.opening import read_table
from cts_core.ui.shared.choices import kept, sticky
from cts_core.ui.shared.forms import form
from cts_core.ui.shared.text import literal
from cts_core.ui.shared.widgets import table

_STAYS = {
    "id": ("Stay id", "Names each stay. Without one, stays are numbered by row."),
    "patient": ("Patient id", "If a patient can have several stays. It keeps each patient on one side of the test."),
    "period": ("Year or date", "Only needed to study drift over the years."),
    "site": ("Hospital or region", "Only needed to test each of several sites in turn."),
    "admitted": ("Time of admission", "Only needed if measurements or outcomes have dates instead of hours."),
}
MEASUREMENT_ROLES = {
    "events_id": ("Stay id in this file", "Links each measurement to its stay."),
    "time": ("Time", "When it was measured: since admission, or as a date and time."),
    "variable": (
        "What was measured",
        "If the file has a row per measurement. Leave empty if it has a column per variable.",
    ),
    "value": ("Result", "If the file has a row per measurement."),
    "unit": ("Unit of the result", "If the file has a row per measurement, with its unit."),
}
_FORMAT = {
    "decimal": "Decimal mark",
    "dates": "Order of day and month",
    "encoding": "Text encoding",
    "text": "Columns that hold codes",
    "numbers": "Columns that hold numbers",
    "sheet": "Sheet of the workbook",
}
USUAL_WINDOW = 24.0


def roles_form(cohort: Cohort, guess: bool, key: str) -> Cohort:
    """The cohort as the form now describes it. With `guess`, roles start at the likeliest columns."""
    layout = cohort.has_layout()
    if layout:
        st.info("These files are in a standard layout, so the roles of their columns are known.")
    roles = {} if layout else _roles(cohort, guess, key)
    over_time = layout or cohort.events is not None
    start = cohort.window_hours or (USUAL_WINDOW if over_time and guess else None)
    look = {"min_value": 0.5, "value": None, "step": 1.0, "format": "%g", "width": 320}
    label = "Prediction time, in hours after admission"
    window = kept(st.number_input, label, start, f"{key}:window:{start}", **look)
    st.caption("When the prediction would be made at the bedside. Nothing measured later reaches a model.")
    return cohort.with_(**roles).at_hour(window)


def format_form(cohort: Cohort, key: str) -> Cohort:
    """The few things about how files are written that reading cannot always tell."""
    by_column = dict(cohort.missing) if isinstance(cohort.missing, dict) else {"": cohort.missing}
    everywhere = "; ".join(by_column.pop("", []))
    about = "Blank cells, N/A, NULL and the like are missing already. Give one column's own codes in the codebook."
    look = {"placeholder": "for example: -1; 999", "help": about, "width": 420}
    typed = _split(
        kept(st.text_input, "Values that mean missing in every column", everywhere, f"{key}:missing", **look)
    )
    written = form(Format, key, cohort.model_dump(), _FORMAT)
    if typed == _split(everywhere):
        return cohort.with_(**written)
    return cohort.with_(**written, missing=by_column | ({"": typed} if typed else {}) if by_column else typed)


def _roles(cohort: Cohort, guess: bool, key: str) -> dict[str, Any]:
    written = cohort.model_dump(include={"decimal", "dates", "sheet", "encoding"})
    start = cohort.model_dump()
    if guess:
        guessed = _guess(cohort.stays, cohort.events, written | {"events_sheet": cohort.events_sheet})
        start |= guessed | {role: start[role] for role in guessed if role in cohort.model_fields_set and start[role]}
    stays = _preview("The stays", cohort.stays, written)
    if guess and not start["period"]:
        start["period"] = next((name for name in stays if name.casefold() == "year"), None)
    roles = _choose(_STAYS, stays, start, key)
    if cohort.events is None:
        return roles
    measured = _preview("The measurements", cohort.events, written | {"sheet": cohort.events_sheet})
    roles |= _choose(MEASUREMENT_ROLES, measured, start | {"events_id": start["events_id"] or start["id"]}, key)
    if roles["events_id"] == roles["id"]:
        roles["events_id"] = None
    if roles["time"] and measured[roles["time"]].dtype.kind != "M":
        label, unit = "That time is counted in", start["time_unit"]
        roles["time_unit"] = sticky(st.radio, label, get_args(TimeUnit), unit, f"{key}:time:{unit}", horizontal=True)
    return roles


def _preview(title: str, path: Path, written: dict[str, Any]) -> pd.DataFrame:
    head, rows = _head(path, written)
    st.markdown(f"**{title}**: {literal(path.name)} has {rows:,} rows and {head.shape[1]:,} columns. It begins:")
    table(head.iloc[:, :200])
    return head


def _choose(roles: dict[str, tuple[str, str]], head: pd.DataFrame, start: dict[str, Any], key: str) -> dict[str, Any]:
    spelt, chosen = {name.casefold(): name for name in head.columns}, {}
    for column, (role, (label, about)) in zip(st.columns(len(roles)), roles.items(), strict=True):
        first = spelt.get((start[role] or "").casefold(), "")
        look = {"format_func": lambda name: name or "(none)", "help": about}
        chosen[role] = (
            sticky(column.selectbox, label, ["", *head.columns], first, f"{key}:{role}:{first}", **look) or None
        )
    return chosen


def _split(typed: str) -> list[str]:
    return [part.strip() for part in typed.split(";") if part.strip()]


@st.cache_data(max_entries=8, show_spinner="Reading the file")
def _head(path: Path, written: dict[str, Any]) -> tuple[pd.DataFrame, int]:
    whole = read_table(path, **written)
    return whole.head(4).astype(dict.fromkeys(whole.select_dtypes("category"), "str")), len(whole)


@st.cache_data(max_entries=8, show_spinner="Looking at the columns")
def _guess(stays: Path, events: Path | None, written: dict[str, Any]) -> dict[str, str]:
    return guess_roles(stays, events, **written)
