"""A preview of a cohort's files, with the role of each column for the user to confirm."""

from pathlib import Path
from typing import Any

import pandas as pd
import streamlit as st

from cts_core.data.cohort import Cohort
from cts_core.data.roles import guess_one_table, guess_roles
from cts_core.io.cohorts import preview
from cts_core.io.format import Format, Roles
from cts_core.io.opening import SheetKey, as_written
from cts_core.ui.cohorts.fields import split, text_field
from cts_core.ui.cohorts.omop import omop_form
from cts_core.ui.shared.choices import kept, recall
from cts_core.ui.shared.forms import Control, form
from cts_core.ui.shared.text import literal
from cts_core.ui.shared.widgets import table
from cts_core.wording import first_few
from cts_core.workspace.labels import LABELS, OWN_TIMES, ROLES_OF_MEASUREMENTS, ROLES_OF_STAYS

_HELP = {
    "id": "Names each stay. Without one, stays are numbered by row.",
    "patient": "If a patient can have several stays. It keeps each patient on one side of the test.",
    "period": "Only needed to study drift over the years.",
    "site": "Only needed to test each of several sites in turn.",
    "admitted": "Only needed if measurements or outcomes have dates instead of hours.",
    "weights": "Only for a case-control or survey sample: how many patients each stay stands for. Not body weight.",
    "predict_at": "Such as its discharge. Nothing later reaches a model. A date alone means the end of that day.",
    "followed_until": "Only for a readmission or an outcome of codes: the last day on which it would be recorded.",
    "died": "Only for a readmission or an outcome of codes, which death rules out. Blank for those who are alive.",
    "one table": "Tick it if the rows are one stay at different times, such as a row for each hour.",
    "per_stay": "Such as age, hospital and the outcome. Every other column is a measurement, with its row's time.",
    "events_id": "Links each measurement to its stay.",
    "time": "When it was measured: since admission, or as a date and time.",
    "variable": "If the file has a row per measurement. Leave empty if it has a column per variable.",
    "value": "If the file has a row per measurement.",
    "unit": "If the file has a row per measurement, with its unit.",
}
_FORMAT = {
    "decimal": Control(LABELS["decimal"]),
    "dates": Control(LABELS["dates"]),
    "encoding": Control(LABELS["encoding"]),
    "text": Control("Columns that hold codes"),
    "numbers": Control("Columns that hold numbers"),
    "sheet": Control(LABELS["sheet"]),
}
_TIME_UNIT = Control(LABELS["time_unit"], widget=st.radio, look={"horizontal": True})
_WINDOW = Control(
    f"{LABELS['window_hours']}, in hours after admission",
    help="",
    blank="",
    look={"width": 320},
)
USUAL_WINDOW = 24.0
_SEVERAL_ROWS = "This file has several rows for each stay"
_MORE_ROLES = "More about times and sampling"
_MOST_COLUMNS = 200
_MOST_LISTED = 50


def roles_form(cohort: Cohort, guess: bool, key: str) -> Cohort:
    """The cohort as the form now describes it. With `guess`, roles start at the likeliest columns.

    What a single table seldom needs is folded away, unless it is in use.
    """
    if cohort.omop:
        return omop_form(cohort, key)
    has_layout = cohort.has_layout()
    had_measurements = cohort.has_measurements()
    if has_layout:
        st.info("These files are in a standard layout, so the roles of their columns are known.")
    else:
        cohort = cohort.with_(**_roles(cohort, guess, key))
    over_time = has_layout or cohort.has_measurements()
    shows_hour = over_time or cohort.window_hours is not None
    hour = st.container()
    if not has_layout:
        roles = {role: LABELS[role] for role in _seldom_needed(over_time)}
        if not (cohort.rolling or cohort.daily):
            roles |= OWN_TIMES
        in_use = any(getattr(cohort, role) for role in roles)
        with st.expander(_MORE_ROLES, in_use, type="compact"):
            cohort = _with_stay_roles(cohort, roles, key)
            if not shows_hour:
                hour = st.container()
        # After a reload the panel is folded again, and must not hide what was chosen in it.
        chosen = [f"{label}: {getattr(cohort, role)}" for role, label in roles.items() if getattr(cohort, role)]
        if chosen and not in_use:
            st.caption(literal(f"{'. '.join(chosen)}."))
    if cohort.rolling:  # Its times are set in a tab of their own.
        return cohort
    with hour:
        is_new = guess or not (has_layout or had_measurements)
        return _fixed_hour(cohort, USUAL_WINDOW if over_time and is_new else None, key)


def is_one_table(cohort: Cohort, key: str) -> bool:
    """Whether the form with this key says that the file of stays holds the measurements too."""
    return cohort.events is None and recall(f"{key}:one", cohort.per_stay is not None)


def _seldom_needed(over_time: bool) -> list[str]:
    return ["weights"] if over_time else ["admitted", "weights"]


def timing_form(cohort: Cohort, key: str) -> Cohort:
    """Only the fields for the prediction time, for a cohort that has not needed one before."""
    labels = {role: LABELS[role] for role in ("predict_at", "admitted")}
    return _fixed_hour(_with_stay_roles(cohort, labels, key), None, key)


def _with_stay_roles(cohort: Cohort, labels: dict[str, str], key: str) -> Cohort:
    """The cohort with the columns of the stays that are chosen for these roles."""
    stays, _ = head(cohort.files()["stays"], as_it_is_written(cohort), "sheet")
    chosen = _choose(labels, stays, cohort.model_dump(), key)
    changed = {role: column for role, column in chosen.items() if column != getattr(cohort, role)}
    if chosen.get("predict_at"):
        cohort = cohort.at_hour(None)
    return cohort.with_(**changed)


def _fixed_hour(cohort: Cohort, usual: float | None, key: str) -> Cohort:
    if cohort.predict_at:
        return cohort
    start = {"window_hours": cohort.window_hours or usual}
    timing = form(Cohort, key, start, {"window_hours": _WINDOW}, across=None, lapses=True)
    st.caption("When the prediction would be made at the bedside. Nothing measured later reaches a model.")
    return cohort.at_hour(timing["window_hours"])


def as_it_is_written(cohort: Cohort) -> dict[str, Any]:
    """The keys that are needed to open one of its files."""
    return cohort.model_dump(include={"decimal", "dates", "sheet", "events_sheet", "encoding"})


def format_form(cohort: Cohort, key: str) -> Cohort:
    """The few things about how files are written that reading cannot always tell."""
    by_column = dict(cohort.missing) if isinstance(cohort.missing, dict) else {"": cohort.missing}
    everywhere = "; ".join(by_column.pop("", []))
    about = "Blank cells, N/A, NULL and the like are missing already. Give one column's own codes in the codebook."
    look = {"placeholder": "for example: -1; 999", "help": about, "width": 420}
    typed = split(text_field("Values that mean missing in every column", everywhere, f"{key}:missing", **look), ";")
    written = form(Format, key, cohort.model_dump(), _FORMAT)
    if typed == split(everywhere, ";"):
        return cohort.with_(**written)
    if not by_column:
        return cohort.with_(**written, missing=typed)
    if typed:
        by_column[""] = typed
    return cohort.with_(**written, missing=by_column)


def _roles(cohort: Cohort, guess: bool, key: str) -> dict[str, Any]:
    """Preview each file, and ask for the roles of its columns, except those that are seldom needed."""
    written = as_it_is_written(cohort)
    start = cohort.model_dump()
    files = cohort.files()
    if guess:
        guessed = _guess(files["stays"], files.get("events"), written)
        stated = {role for role in cohort.model_fields_set if start[role]}
        start |= {role: column for role, column in guessed.items() if role not in stated}
    stays = show_head("The stays", files["stays"], written, "sheet")
    if guess and not start["period"]:
        start["period"] = next((name for name in stays if name.casefold() == "year"), None)
    was_one_table = cohort.per_stay is not None
    if cohort.events is None and kept(st.checkbox, _SEVERAL_ROWS, was_one_table, f"{key}:one", help=_HELP["one table"]):
        return _roles_in_one_table(files["stays"], written, stays, start, key)
    roles = _stay_roles(stays, start, cohort.events is not None, key)
    if was_one_table:
        return roles | dict.fromkeys(["per_stay", *ROLES_OF_MEASUREMENTS])
    if cohort.events is None:
        return roles
    measured = show_head("The measurements", files["events"], written, "events_sheet")
    roles |= _measurement_roles(
        ROLES_OF_MEASUREMENTS, measured, start | {"events_id": start["events_id"] or start["id"]}, key
    )
    if roles["events_id"] == roles["id"]:
        roles["events_id"] = None
    return roles


def _roles_in_one_table(
    path: Path, written: dict[str, Any], rows: pd.DataFrame, start: dict[str, Any], key: str
) -> dict[str, Any]:
    """The roles in a table with a row for each stay and time. Until they are saved, they start at the likeliest."""
    is_new = start["per_stay"] is None
    if is_new:
        start = start | {"patient": None} | _guess_one_table(path, written)
    roles = _stay_roles(rows, start, True, key)
    if is_new and roles["id"] and roles["id"] != start["id"]:
        start = start | {"per_stay": _guess_one_table(path, written | {"id": roles["id"]})["per_stay"]}
    labels = {role: label for role, label in ROLES_OF_MEASUREMENTS.items() if role != "events_id"}
    roles |= _measurement_roles(labels, rows, start, key)
    control = Control(LABELS["per_stay"], _HELP["per_stay"], list(rows.columns), look={"wrap": True})
    roles |= form(Cohort, key, {"per_stay": start["per_stay"]}, {"per_stay": control}, across=None, lapses=True)
    measured = [name for name in rows if name not in [*roles.values(), *roles["per_stay"]]]
    if measured and not roles["variable"]:
        advice = "If the outcome is among them, add it above."
        st.markdown(literal(f"Measured over time: {first_few(measured, _MOST_LISTED)}. {advice}"))
    return roles


def _stay_roles(rows: pd.DataFrame, start: dict[str, Any], over_time: bool, key: str) -> dict[str, Any]:
    labels = {role: label for role, label in ROLES_OF_STAYS.items() if role not in _seldom_needed(over_time)}
    return _choose(labels, rows, start, key)


def _measurement_roles(labels: dict[str, str], rows: pd.DataFrame, start: dict[str, Any], key: str) -> dict[str, Any]:
    roles = _choose(labels, rows, start, key)
    if roles["time"] and rows[roles["time"]].dtype.kind != "M":
        roles |= form(Cohort, key, {"time_unit": start["time_unit"]}, {"time_unit": _TIME_UNIT}, lapses=True)
    return roles


def show_head(title: str, path: Path, written: dict[str, Any], key: SheetKey) -> pd.DataFrame:
    """Show a file's size and its first rows, and return those."""
    first, rows = head(path, written, key)
    size = f"{rows:,} rows and {first.shape[1]:,} columns"
    st.markdown(f"**{literal(title)}**: {literal(path.name)} has {size}. It begins:")
    shown = first.iloc[:, :_MOST_COLUMNS].copy()
    for name in shown.select_dtypes("datetime"):
        shown[name] = shown[name].astype("str")  # As text, a date is shown without a time of 00:00:00.
    table(shown)
    return first


def _choose(roles: dict[str, str], rows: pd.DataFrame, start: dict[str, Any], key: str) -> dict[str, Any]:
    """A row of boxes, one for each of these roles (with its label), that offer the file's columns."""
    columns = list(rows.columns)
    as_in_file = {name.casefold(): name for name in columns}
    proposed = {role: as_in_file.get((start[role] or "").casefold()) for role in roles}
    controls = {role: Control(label, _HELP[role], columns, blank="(none)") for role, label in roles.items()}
    across = 3 if roles.keys() & OWN_TIMES.keys() else len(roles)  # Those roles have long labels.
    return form(Cohort, key, proposed, controls, across=across, lapses=True)


@st.cache_data(max_entries=8, show_spinner="Reading the file")
def head(path: Path, written: dict[str, Any], key: SheetKey) -> tuple[pd.DataFrame, int]:
    """A file's first rows, and its number of rows. An ambiguous column raises no question until it is used."""
    read = preview(path, Roles.parse(written, "the options"), key, head_only=False)
    whole, _ = as_written(read.sheet, read.form, read.notes)
    return whole.head(4).astype(dict.fromkeys(whole.select_dtypes("category"), "str")), len(whole)


@st.cache_data(max_entries=8, show_spinner="Looking at the columns")
def _guess(stays: Path, events: Path | None, written: dict[str, Any]) -> dict[str, str]:
    return guess_roles(stays, events, **written)


@st.cache_data(max_entries=8, show_spinner="Looking at the columns")
def _guess_one_table(stays: Path, stated: dict[str, Any]) -> dict[str, Any]:
    return guess_one_table(Cohort(stays=stays, **stated))
