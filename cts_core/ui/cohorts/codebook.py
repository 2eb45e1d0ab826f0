"""The codebook on the Cohorts page: its open points, a row per column, and a way to correct any of them."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from cts_core.data import names
from cts_core.data.codebook import Codebook, Entry, describe, listing, open_points
from cts_core.data.cohort import Cohort
from cts_core.data.dictionary import conversion, dictionary, recognise
from cts_core.data.matching import categories, quantity
from cts_core.data.recoding import Match
from cts_core.data.tables import Tables
from cts_core.data.units import OTHER
from cts_core.issues import Issue, Remedy, leave_out
from cts_core.settings import casefolded
from cts_core.ui.shared.issues import show_issues
from cts_core.ui.shared.loading import BY_CONTENT, tables_of
from cts_core.ui.shared.text import explained
from cts_core.ui.shared.widgets import table

_LATER = "An outcome, or known only later?"
_TYPES = {"number": "A number", "category": "Categories or codes"}
_ABOUT_A_COLUMN = ("missing", "text", "numbers", "units", "convert", "match", "ignore", "trusted")


def as_described(cohort: Cohort) -> Tables:
    """The cohort's tables, for describing what predictions see. Repeated ones see whole records in the end."""
    tables = tables_of(cohort)
    return tables.at_hour(None) if cohort.rolling else tables


@st.cache_resource(max_entries=4, hash_funcs=BY_CONTENT, show_spinner="Going through the columns")
def review(cohort: Cohort) -> tuple[Codebook, list[Issue]]:
    """The cohort's codebook, and the points that are still open."""
    tables, trusted = as_described(cohort), casefolded(cohort.trusted)
    points = [point for point in open_points(cohort, tables) if point.columns[0].casefold() not in trusted]
    return describe(cohort, tables), points


def codebook_form(cohort: Cohort, tables: Tables, key: str) -> Cohort:
    """The cohort, changed only on a click."""
    codebook, points = review(cohort)
    if pressed := show_issues(points, key):
        return pressed[1].apply(cohort)
    asked = {point.columns[0] for point in points}
    remarks = {name: _remark(name, entry, cohort, tables) for name, entry in codebook.columns.items()}
    remarks |= dict.fromkeys(asked, "Answer the question above")
    rows = listing(codebook)
    rows.insert(1, "To check", rows["Column"].map(remarks))
    rows.loc[rows["To check"] == _LATER, "Known at prediction"] = "?"
    rows = rows.iloc[sorted(rows.index, key=lambda at: (rows["Column"][at] not in asked, not rows["To check"][at]))]
    table(rows.loc[:, (rows != "").any()], widths={"To check": 230})
    st.caption(
        "A column whose unit is unknown is used as it stands: it is not converted, and no built-in model reads it."
    )

    with st.container(border=True), explained():
        options = [name for name in rows["Column"] if name in tables.variables and name not in cohort.outcomes]
        name = st.selectbox("Correct a column", options, None, key=f"{key}:column", width=360)
        if name is not None:
            return _corrected(cohort, tables, name, codebook.columns[name], f"{key}:{name}")
    return cohort


def _remark(name: str, entry: Entry, cohort: Cohort, tables: Tables) -> str:
    if match := cohort.match.get(name):
        return f"Read as {match.to}" + (f", times {match.scale:.4g}" if match.converts else "")
    if converted := cohort.convert.get(name):
        return f"Is {converted.describe()}"
    if entry.role != "predictor":
        return ""
    if entry.static and names.after_the_fact(name):
        return _LATER
    if entry.measure and not entry.unit:
        return "Which unit?"
    repairs = [f"{len(stays):,} converted from {unit}" for unit, stays in tables.converted.get(name, {}).items()]
    if name in tables.implausible:
        repairs.append(f"{tables.implausible[name]:,} impossible, read as missing")
    return "; ".join(repairs)


def _corrected(cohort: Cohort, tables: Tables, name: str, entry: Entry, key: str) -> Cohort:
    """Fields for one column. Saving replaces only what they changed."""
    plain = _without(cohort, name, _ABOUT_A_COLUMN)
    key += f":{entry.model_dump_json()}"
    first, second, third = st.columns(3, vertical_alignment="bottom")
    changed = cohort
    if entry.type in _TYPES and name not in cohort.derived:
        kind = first.selectbox(
            "It holds", list(_TYPES), list(_TYPES).index(entry.type), _TYPES.__getitem__, key=f"{key}:type"
        )
        if kind != entry.type or (entry.role == "identifier" and first.checkbox("It is a quantity", key=f"{key}:real")):
            declared = {"numbers" if kind == "number" else "text": [name]}
            changed = Remedy("", declared).apply(_without(changed, name, ("text", "numbers", "units")))
        own = cohort.missing.get(name, []) if isinstance(cohort.missing, dict) else []
        typed = second.text_input(
            "Codes for a missing value", "; ".join(own), placeholder="-9; 999", key=f"{key}:codes"
        )
        if (codes := [code.strip() for code in typed.split(";") if code.strip()]) != own:
            changed = _without(changed, name, ["missing"])
            changed = Remedy("", {"missing": {name: codes}}).apply(changed) if codes else changed
    if entry.role == "predictor" or name in cohort.ignore:
        known = third.checkbox("Known at the prediction time", name not in cohort.ignore, key=f"{key}:known")
        changed = _without(changed, name, ["ignore"]) if known else leave_out(name).apply(changed)
    if (entry.type == "number" or quantity(name) == "sex") and (meaning := _meaning(name, tables, entry, key)):
        changed = Remedy("", meaning).apply(_without(changed, name, ("units", "match")))
    with st.container(horizontal=True):
        if st.button("Save", type="primary", disabled=changed.model_dump() == cohort.model_dump(), key=f"{key}:save"):
            return changed
        if plain.model_dump() != cohort.model_dump() and st.button("Forget what I said about it", key=f"{key}:forget"):
            return plain
    return cohort


def forgetting(cohort: Cohort, names: Sequence[str]) -> Cohort:
    """The cohort without what was said about these variables, which are about to go."""
    for name in names:
        cohort = _without(cohort, name, (*_ABOUT_A_COLUMN, "variables"))
    return cohort


def _without(cohort: Cohort, name: str, keys: Sequence[str]) -> Cohort:
    """The cohort with nothing about this column under these keys."""
    kept: dict[str, Any] = {}
    for key in set(keys) & cohort.model_fields_set:
        declared = getattr(cohort, key)
        if isinstance(declared, dict):
            kept[key] = {other: each for other, each in declared.items() if other.casefold() != name.casefold()}
        elif key != "missing":
            kept[key] = [other for other in declared if other.casefold() != name.casefold()]
    return cohort.with_(**kept)


def _meaning(name: str, tables: Tables, entry: Entry, key: str) -> dict[str, Any]:
    """The cohort's keys for the column's unit, or for the clinical variable that it is; empty until one is chosen."""
    first, second, third = st.columns(3)
    if named := recognise(name):
        spelt = {unit: unit for unit in named.variable.all_units} | {OTHER: f"It is not {named.variable.label.lower()}"}
        look: dict[str, Any] = {"placeholder": entry.unit or "unknown", "key": f"{key}:unit"}
        unit = first.selectbox("Its unit", list(spelt), None, spelt.__getitem__, **look)
        return {"units": {name: unit}} if unit else {}
    labels = {each.key: each.label for each in dictionary().values()} | {"sex": "Sex"}
    options = sorted(labels, key=labels.__getitem__)
    likely = options.index("sex") if quantity(name) == "sex" else None
    about = "Only needed so that a built-in model can read it."
    if not (
        measure := first.selectbox("It measures", options, likely, labels.__getitem__, key=f"{key}:measure", help=about)
    ):
        return {}
    if measure == "sex":
        levels = categories(tables, name)[:20]
        female = second.selectbox("Female is", levels, None, key=f"{key}:female")
        rest = [level for level in levels if level != female]
        male = female and third.selectbox("Male is", rest, 0 if len(rest) == 1 else None, key=f"{key}:male:{female}")
        return {"match": {name: Match(to="sex", values={female: "female", male: "male"})}} if male else {}
    variable = dictionary()[measure]
    only = 0 if len(variable.all_units) == 1 else None
    if not (unit := second.selectbox("Its unit", variable.all_units, only, key=f"{key}:{measure}:unit")):
        return {}
    to = dictionary()[variable.quantity]
    scale, offset = conversion(variable, unit, to, to.all_units[0])
    return {"match": {name: Match(to=to.key, scale=scale, offset=offset, measure=measure, unit=unit)}}
