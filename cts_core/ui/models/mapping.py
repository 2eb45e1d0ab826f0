"""The form that says which column of an uploaded file is one of a model's variables, and in what unit or codes."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from cts_core.data.dictionary import dictionary
from cts_core.data.matching import around
from cts_core.models.card import Card
from cts_core.models.scales import known_codes
from cts_core.ui.shared.numbers import number_field
from cts_core.ui.shared.text import explained, literal


@explained()
def mapping_form(
    card: Card, names: dict[str, str], columns: dict[str, list[str]], typical: dict[str, str], answers: dict[str, Any]
) -> None:
    """Match one variable. Nothing is saved, since the file is not.

    Args:
        names: The column that each of the model's variables is read from now.
        columns: The file's columns, each with its distinct values if they are few.
        typical: Each column's usual values in words, which are shown beside the model's.
        answers: What the user has said about the files. A click adds the match to it.
    """
    first, second, third = st.columns(3)
    variables = [name for name in card.codebook.columns if name not in card.codes]
    variables.sort(key=lambda name: name in names)
    name = first.selectbox("The model's variable", variables, None)
    if name is None:
        return
    options = list(columns)
    current = options.index(names[name]) if names.get(name) in options else None
    column = second.selectbox("is my column", options, current, key=name)
    if column is None:
        return
    entry = card.codebook.columns[name]
    profile = card.reference.profiles[name]
    trained = ", ".join(known_codes(card, name)) or (profile.quartiles and around(profile.quartiles, entry.unit))
    first.caption(literal(f"In training: {trained or entry.unit or 'no unit is known'}"))
    second.caption(literal(f"In your file: {typical.get(column, 'no values')}"))

    key = f"map:{name}:{column}"
    match: dict[str, Any] = {"to": name}
    unit = None
    levels = entry.categories or profile.codes
    units = dictionary()[entry.measure].all_units if entry.measure and entry.unit else ()
    with third:
        if levels and columns[column]:
            if meanings := _meanings(columns[column], levels, key):
                match["values"] = meanings
        elif entry.unit and len(units) > 1:
            unit = st.selectbox("which is in", units, units.index(entry.unit), key=f"{key}:unit")
        elif entry.type == "number":
            match["scale"] = number_field("multiplied by", 1.0, f"{key}:scale", required=True, private=True)
    # The model's own unit is only the box's default, and not a statement, so the values are still checked.
    stated_unit = None if unit == entry.unit else unit
    if st.button("Use this match", type="primary"):
        _add_match(answers, column, match, stated_unit)
        st.rerun()


def _meanings(values: list[str], levels: Sequence[Any], key: str) -> dict[str, Any]:
    """The model's level for each of the column's values for which one is chosen."""
    meanings = {}
    for value in values:
        same = levels.index(value) if value in levels else None
        level = st.selectbox(literal(f"{value} means"), levels, same, key=f"{key}:{value}")
        if level is not None:
            meanings[value] = level
    return meanings


def _add_match(answers: dict[str, Any], column: str, match: dict[str, Any], unit: str | None) -> None:
    """Record the match, in place of any earlier one for that variable."""
    matches = {name: earlier for name, earlier in answers.get("match", {}).items() if earlier["to"] != match["to"]}
    answers["match"] = matches | {column: match}
    answers["units"] = {name: earlier for name, earlier in answers.get("units", {}).items() if name != column}
    if unit:
        answers["units"][column] = unit
