"""Telling a model what a file's columns are. The answers are keywords of `Model.score`."""

from typing import Any

import streamlit as st

from cts_core.data.dictionary import dictionary
from cts_core.issues import Issue, Remedy
from cts_core.models.card import Card
from cts_core.ui.text import literal


def give(answers: dict[str, Any], _: Issue, remedy: Remedy) -> None:
    """Add a remedy's keys to what the user has said about the files."""
    answers.update(remedy.merged(answers))


def mapping_form(card: Card, names: dict[str, str], columns: dict[str, list[str]], answers: dict[str, Any]) -> None:
    """`names` has the column that each of the model's variables is read from now, and `columns` their few values."""
    first, second, third = st.columns(3)
    variables = sorted(card.codebook.columns, key=lambda name: name in names)
    name = first.selectbox("The model's variable", variables, None)
    if name is None:
        return
    entry, profile, own = card.codebook.columns[name], card.reference.profiles[name], list(columns)
    column = second.selectbox("is my column", own, own.index(names[name]) if names.get(name) in own else None, key=name)
    if column is None:
        return
    match: dict[str, Any] = {"to": name}
    unit, key = None, f"map:{name}:{column}"
    if (levels := entry.categories or profile.codes) and columns[column]:
        for value in columns[column]:
            same = levels.index(value) if value in levels else None  # type: ignore[arg-type]
            label = literal(f"{value} means")
            if (level := third.selectbox(label, levels, same, key=f"{key}:{value}")) is not None:
                match.setdefault("values", {})[value] = level
    elif entry.measure and entry.unit and len(units := dictionary()[entry.measure].all_units) > 1:
        unit = third.selectbox("which is in", units, units.index(entry.unit), key=f"{key}:unit")
    elif entry.type == "number":
        match["scale"] = third.number_input("multiplied by", value=1.0, format="%g", key=f"{key}:scale")

    def apply() -> None:
        others = {old: each for old, each in answers.get("match", {}).items() if each["to"] != name}
        answers["match"] = others | {column: match}
        stated = {old: each for old, each in answers.get("units", {}).items() if old != column}
        answers["units"] = stated | ({column: unit} if unit else {})

    st.button("Use this match", type="primary", on_click=apply)
