"""Forms for derived columns and for conditions on who is kept. Each returns the cohort, changed only on a click."""

import numpy as np
import pandas as pd
import streamlit as st

from cts_core.data.cohort import Cohort
from cts_core.data.derived import derive
from cts_core.data.expressions import Expression, quote_name, quote_text
from cts_core.data.outcomes import spelling
from cts_core.data.tables import Tables
from cts_core.errors import InputError
from cts_core.execution.loading import load
from cts_core.ui.shared.text import bullets, explained, literal
from cts_core.ui.shared.widgets import table

_EXAMPLES = {
    "weight / (height / 100)**2": "Body mass index, from kg and cm",
    "18 <= age < 65": "A range",
    'disposition not in ("Expired", "Hospice")': "None of these categories",
    'starts_with(diagnosis, "I21", "I22")': "Codes that begin so",
    "`Heart rate` / `Systolic pressure`": "Names with spaces go in backticks",
    'if(sex == "F", 0.7, 0.9)': "One value or another",
    "is_blank(lactate) or lactate < 4": "Blank, or under a limit",
    "discharged - admitted": "Days between two dates",
}
_TESTS = {
    "is not one of": ("in", "not "),
    "is one of": ("in", ""),
    "starts with": ("starts_with", ""),
    "does not start with": ("starts_with", "not "),
    "is recorded": ("is_blank", "not "),
}
"""By its label: the test in the language of expressions, and its negation if it has one."""
_FEW_VALUES = 30


def derived_form(cohort: Cohort, tables: Tables, key: str) -> Cohort:
    """List the derived columns and offer a new one."""
    unused = cohort.left_out(tables)
    for name, text in cohort.derived.items():
        if _listed(f"{name} = {text}", f"{key}:remove:{name}"):
            with explained():
                return _without(cohort, name)
        if name in unused:
            st.caption(literal(unused[name].message))

    key = f"{key}:{len(cohort.derived)}"  # So that the fields are empty again after each addition.
    with st.container(border=True), explained():
        first, second = st.columns([1, 3])
        name = first.text_input("New column", placeholder="bmi", key=f"{key}:name").strip()
        text = second.text_input("is computed as", placeholder=next(iter(_EXAMPLES)), key=f"{key}:text").strip()
        _how_to_write(cohort, tables)
        if not text:
            return cohort
        shown = name or "New column"
        own = tables.stays.drop(columns=list(cohort.outcomes))
        computed = derive(Tables(own, tables.patients, tables.events), {shown: text})
        values = computed.stays[shown]
        bullets([_summary(values), *computed.notes])
        table(computed.stays[[*dict.fromkeys(map(computed.find, Expression(text).columns)), shown]].head(5))
        if st.button("Add this column", type="primary", disabled=not name, key=f"{key}:add"):
            load(changed := cohort.with_(derived=cohort.derived | {name: text}))
            return changed
    return cohort


def keep_form(cohort: Cohort, tables: Tables, key: str) -> Cohort:
    """List the conditions that a stay must meet and offer a new one, picked from lists or typed."""
    conditions = cohort.include.keep
    for position, text in enumerate(conditions):
        if _listed(text, f"{key}:remove:{position}"):
            return _keeping(cohort, [*conditions[:position], *conditions[position + 1 :]])

    key = f"{key}:{len(conditions)}"
    with st.container(border=True), explained():
        picked = _picked_condition(tables, key)
        text = st.text_input(
            "Or write the condition", picked, placeholder="age >= 18 and bmi < 40", key=f"{key}:text:{picked}"
        ).strip()
        _how_to_write(cohort, tables)
        if not text or text in conditions:
            return cohort
        met = Expression(text).holds(tables.stays)
        blank = f" Of those left out, {np.isnan(met).sum():,} have a blank." if np.isnan(met).any() else ""
        st.markdown(f"This keeps **{np.sum(met == 1):,} of {len(met):,}** stays.{blank}")
        if st.button("Add this rule", type="primary", disabled=not np.any(met == 1), key=f"{key}:add"):
            load(changed := _keeping(cohort, [*conditions, text]))
            return changed
    return cohort


def _picked_condition(tables: Tables, key: str) -> str:
    """The condition that the user's choices spell; empty until they are complete."""
    first, second, third = st.columns([2, 2, 3])
    name = first.selectbox("Keep only stays where", list(tables.stays), None, placeholder="Column", key=f"{key}:column")
    if name is None:
        return ""
    column, quoted, key = tables.stays[name], quote_name(name), f"{key}:{name}"
    if column.dtype.kind == "M" or (column.dtype.kind == "f" and column.nunique() > _FEW_VALUES):
        return _picked_range(column, tables.units.get(name), [second, third], key)
    test, negation = _TESTS[second.selectbox("Test", list(_TESTS), key=f"{key}:test")]
    if test == "is_blank":
        return f"{negation}is_blank({quoted})"
    if test == "starts_with":
        typed = third.text_input("Beginnings, with commas between", placeholder="I21, I22", key=f"{key}:prefixes")
        prefixes = ", ".join(quote_text(each.strip()) for each in typed.split(",") if each.strip())
        return f"{negation}starts_with({quoted}, {prefixes})" if prefixes else ""
    levels = [spelling(value) for value in column.dropna().value_counts().index[:500]]
    values = third.multiselect("Values", levels, key=f"{key}:values")
    listed = ", ".join(values if column.dtype.kind == "f" else map(quote_text, values))
    return f"{quoted} {negation}in ({listed})" if values else ""


def _picked_range(column: pd.Series, unit: str | None, places: list, key: str) -> str:
    name, parts = quote_name(str(column.name)), []
    if column.dtype.kind == "M":
        span = {"min_value": column.min().date(), "max_value": column.max().date()}
        if first := places[0].date_input("is on or after", None, **span, key=f"{key}:from"):
            parts.append(f'{name} >= "{first}"')
        if last := places[1].date_input("and before", None, **span, key=f"{key}:to"):
            parts.append(f'{name} < "{last}"')
        return " and ".join(parts)
    for place, label, operator in zip(places, ("is at least", "and at most"), (">=", "<="), strict=True):
        label += f" ({literal(unit)})" if unit else ""
        if (limit := place.number_input(label, value=None, format="%g", key=f"{key}:{operator}")) is not None:
            parts.append(f"{name} {operator} {spelling(limit)}")
    return " and ".join(parts)


def _listed(text: str, key: str) -> bool:
    """Show one line with a button to remove it, and say whether that was pressed."""
    line, button = st.columns([6, 1], vertical_alignment="center")
    line.code(text, language=None, wrap_lines=True)
    return button.button("Remove", key=key, type="tertiary")


def _how_to_write(cohort: Cohort, tables: Tables) -> None:
    with st.expander("Examples, and this cohort's columns"):
        table(pd.DataFrame({"Write": list(_EXAMPLES), "For": list(_EXAMPLES.values())}))
        names = [quote_name(name) for name in tables.stays if name not in cohort.outcomes]
        st.code(", ".join(names[:300]), language=None, wrap_lines=True)


def _summary(values: pd.Series) -> str:
    known = values.dropna()
    if not len(known):
        return "It is blank for every stay."
    if known.dtype.kind == "f" and known.isin([0, 1]).all():
        spread = f"It is true (1) for {known.sum():,.0f} of {len(known):,} stays"
    elif known.dtype.kind == "f":
        spread = f"Its median is {known.median():.4g}, and it runs from {known.min():.4g} to {known.max():.4g}"
    else:
        spread = f"It has {known.nunique():,} different values"
    return f"{spread}. Blank: {len(values) - len(known):,}."


def _keeping(cohort: Cohort, conditions: list[str]) -> Cohort:
    return cohort.with_(include=cohort.include.with_(keep=conditions))


def _without(cohort: Cohort, name: str) -> Cohort:
    changed = cohort.without(name)
    try:
        load(changed)
    except InputError:
        raise InputError(f"'{name}' is used by another column, a rule or an outcome. Remove that first.") from None
    return changed
