"""The form for who is in a cohort. It returns the cohort, changed only on a click."""

from typing import Any

import streamlit as st

from cts_core.data.cohort import Cohort
from cts_core.data.rules import Rules, age_columns
from cts_core.data.tables import Tables
from cts_core.execution.loading import load
from cts_core.ui.cohorts.outcomes import end_fields, steps_table
from cts_core.ui.shared.text import explained, literal
from cts_core.ui.shared.widgets import table

_SHARES = {
    "max_missing_per_variable": ("Drop variables missing in over (%)", "Of stays, up to the prediction time."),
    "max_missing_per_stay": ("Drop stays that lack over (%)", "Of the variables that remain."),
    "trim_longest": ("Drop the longest stays (%)", "From numeric outcomes only. It flatters the error."),
}


def inclusion_form(cohort: Cohort, tables: Tables, key: str) -> Cohort:
    rules = cohort.include
    table(steps_table(list(tables.flow)))
    if tables.incomplete:
        st.caption(literal(f"Missing too often to be predictors: {', '.join(tables.incomplete)}."))

    def number(place: Any, name: str, label: str, about: str | None, most: float | None = None) -> float | None:
        factor, value = (100 if most else 1), getattr(rules, name)
        start = None if value is None else float(value * factor)
        look = {"step": 1.0, "format": "%g", "placeholder": "no rule", "help": about, "key": f"{key}:{name}:{value}"}
        typed = place.number_input(label, 0.0, most, start, **look)
        return None if typed is None else round(typed / factor, 9)

    with st.container(border=True), explained():
        first = st.checkbox(
            "Only each patient's first stay",
            rules.first_stay,
            help="By the date of admission if the cohort has one, or else in the file's order.",
            key=f"{key}:first:{rules.first_stay}",
        )
        chosen: dict[str, Any] = {"first_stay": first}
        for place, name in zip(st.columns(3), ("min_age", "max_age", "min_stay_hours"), strict=True):
            chosen[name] = number(place, name, str(Rules.model_fields[name].title), None)
        if (chosen["min_age"] or chosen["max_age"]) and (rules.age or len(age_columns(tables)) != 1):
            numbers = list(tables.stays.select_dtypes("number"))
            at = numbers.index(rules.age) if rules.age in numbers else None
            chosen["age"] = st.selectbox("The column with the age in years", numbers, at, key=f"{key}:age")
        own = tables.stays.drop(columns=list(cohort.outcomes))
        end = end_fields(cohort, own, key) if chosen["min_stay_hours"] is not None else {}
        for place, (name, (label, about)) in zip(st.columns(3), _SHARES.items(), strict=True):
            chosen[name] = number(place, name, label, about, 49.0 if name == "trim_longest" else 99.0)
        include = Rules.parse(rules.model_dump() | chosen, "the rules").model_dump(exclude_defaults=True)
        changed = cohort.with_(include=include, **end)
        if st.button("Apply the rules", disabled=changed.model_dump() == cohort.model_dump(), key=f"{key}:apply"):
            load(changed)  # A cohort that cannot be loaded is never handed back to be stored.
            return changed
    return cohort
