"""Forms for who is in a cohort and what its columns measure. Each returns the cohort, changed only on a click."""

from typing import Any

import pandas as pd
import streamlit as st

from cts_core.data.cohort import Cohort
from cts_core.data.dictionary import conversion, dictionary, recognise
from cts_core.data.matching import categories, propose, quantity, standard
from cts_core.data.recoding import Match
from cts_core.data.rules import Rules, age_columns
from cts_core.data.tables import Tables
from cts_core.data.units import OTHER
from cts_core.studies.sides import load
from cts_core.ui.outcome_form import end_fields, steps_table
from cts_core.ui.text import explained, literal
from cts_core.ui.widgets import table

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


def units_form(cohort: Cohort, tables: Tables, key: str) -> Cohort:
    """What the dictionary makes of each column, which is also how a built-in model will read it."""
    sample = tables.sample(2000)
    sample = sample.predictors(cohort.predictors(tables), cohort.window_hours)
    matches = propose(sample, standard(), cohort.match).matches
    rows = [_row(name, matches.get(name), tables) for name in sample.variables if name in matches or quantity(name)]
    st.caption(
        f"{len(matches)} of {len(sample.variables)} predictors are recognised. Built-in models read those, and their "
        "values are checked. Your own models use all the others too."
    )
    if rows:
        rows.sort(key=lambda row: (row["Column"] in matches, not (row["Converted from"] or row["Implausible values"])))
        table(pd.DataFrame(rows).astype({"Implausible values": "Int64"}))

    with st.container(border=True), explained():
        first, second, third = st.columns(3)
        options = [name for name in sample.variables if sample.is_numeric(name) or quantity(name) == "sex"]
        name = first.selectbox("Correct or add a column", options, None, key=f"{key}:column")
        if name is None:
            return cohort
        others = {field: {k: v for k, v in getattr(cohort, field).items() if k != name} for field in ("units", "match")}
        field, entry = _correction(name, sample, second, third, f"{key}:{name}")
        if st.button("Save", disabled=entry is None, key=f"{key}:save"):
            load(changed := cohort.with_(**others | {field: others[field] | {name: entry}}))
            return changed
        if (name in cohort.units or name in cohort.match) and st.button("Forget my correction", key=f"{key}:forget"):
            return cohort.with_(**others)
    return cohort


def _row(name: str, match: Match | None, tables: Tables) -> dict[str, Any]:
    unit = (match and match.unit) or tables.units.get(name)
    measure = match.to if match else str(quantity(name))
    label = dictionary()[measure].label if measure in dictionary() else "Sex"
    return {
        "Column": name,
        "Read as": "something else" if unit == OTHER else label if match else f"{label}? Please confirm below",
        "Unit": "" if unit == OTHER else unit or "",
        "Converted from": ", ".join(f"{old} ({len(ids):,})" for old, ids in tables.converted.get(name, {}).items()),
        "Implausible values": tables.implausible.get(name),
    }


def _correction(name: str, sample: Tables, second: Any, third: Any, key: str) -> tuple[str, Any]:
    """The cohort's key to change, and the column's entry under it."""
    if named := recognise(name):
        spelt = {unit: unit for unit in named.variable.all_units} | {OTHER: f"It is not {named.variable.label.lower()}"}
        return "units", second.selectbox("is in", list(spelt), None, spelt.__getitem__, key=f"{key}:unit")
    labels = {each.key: each.label for each in dictionary().values()} | {"sex": "Sex"}
    options = sorted(labels, key=labels.__getitem__)
    likely = options.index("sex") if quantity(name) == "sex" else None
    if not (measure := second.selectbox("is", options, likely, labels.__getitem__, key=f"{key}:measure")):
        return "match", None
    if measure == "sex":
        levels = categories(sample, name)[:20]
        female = third.selectbox("where female is", levels, None, key=f"{key}:female")
        rest = [level for level in levels if level != female]
        male = female and third.selectbox("and male is", rest, 0 if len(rest) == 1 else None, key=f"{key}:m:{female}")
        return "match", Match(to="sex", values={female: "female", male: "male"}) if male else None
    variable = dictionary()[measure]
    if not (unit := third.selectbox("in", variable.all_units, key=f"{key}:{measure}:unit")):
        return "match", None
    to = dictionary()[variable.quantity]
    scale, offset = conversion(variable, unit, to, to.all_units[0])
    return "match", Match(to=to.key, scale=scale, offset=offset, measure=measure, unit=unit)
