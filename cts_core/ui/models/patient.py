"""One patient, typed in, with the prediction and its drivers. Nothing that is typed is stored."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from cts_core.data.codebook import Entry
from cts_core.data.cohort import Cohort
from cts_core.data.dictionary import dictionary
from cts_core.data.samples import Samples
from cts_core.data.tables import Tables
from cts_core.models.card import Card
from cts_core.models.model import Model
from cts_core.models.refusal import Misfit
from cts_core.models.scoring import score
from cts_core.report import models as exhibits
from cts_core.ui.shared.text import bullets, literal
from cts_core.ui.shared.widgets import show
from cts_core.wording import joined

_SHOWN, _MOST = 10, 80
Typed = tuple[float | str | None, str | None]
"""A value, and the unit that was chosen for it."""


def patient_form(model: Model) -> None:
    card = model.card
    if lack := _beyond_a_form(card):
        st.info(literal(f"{lack} Score even one patient under “Score new patients”."))
        return
    left, right = st.columns([3, 2], gap="large")
    with left, st.form(f"patient {card.id}", border=False):
        names = _asked(card)
        typed = _fields(card, names[:_SHOWN])
        if names[_SHOWN:]:
            with st.expander(f"{len(names[_SHOWN:])} more variables"):
                typed |= _fields(card, names[_SHOWN:])
        st.form_submit_button("Calculate", type="primary")
    typed = {name: (value, unit) for name, (value, unit) in typed.items() if value is not None}
    with right:
        if not typed:
            st.caption("Fill in what is known, leave the rest empty, and press Calculate. Nothing is stored.")
            return
        try:
            scored = score(model, _tables(typed, card), Cohort(stays=""))
        except Misfit as misfit:
            st.warning("The model cannot vouch for this patient. Fill in or correct what is named here.")
            bullets(issue.cause for issue in misfit.issues)
            return
        value = scored.table["prediction"].item()
        label = card.predicts[0].upper() + card.predicts[1:]
        st.metric(literal(label), card.link.format(value))
        if card.stays and card.events:
            st.caption(f"Among the patients that it learnt from, {card.events / card.stays:.0%} had the event.")
        if card.method != "built-in" and any(card.codebook.columns[name].series for name in typed):
            st.warning("This model learnt from repeated measurements. For a dependable result, upload them all.")
        show(exhibits.drivers(scored, 0, card.binary), "patient")


def _beyond_a_form(card: Card) -> str:
    """Why single typed values would give a wrong risk, if they would."""
    if card.codes:
        tables = joined(f"“{name}”" for name in card.codes)
        return f"This model reads the codes in {tables}. A form without them would pass for a patient who has none."
    if card.predict_at and any(entry.series for entry in card.codebook.columns.values()):
        return "This model reads each stay's course up to its own prediction time, which single values cannot give."
    return ""


def _asked(card: Card) -> list[str]:
    """What most training stays had comes first, and of that, what is known once."""
    entries = {name: entry for name, entry in card.codebook.columns.items() if name not in card.derived}
    named = [name for name, entry in entries.items() if entry.type == "number" or entry.categories]

    place = {key: number for number, key in enumerate(dictionary())}  # It begins with the vital signs.

    def order(name: str) -> tuple[bool, bool, int]:
        entry = entries[name]
        return card.typical.get(name) is None, entry.series, place.get(entry.measure or "", 0) if entry.series else 0

    return sorted(named, key=order)[:_MOST]


def _fields(card: Card, names: list[str]) -> dict[str, Typed]:
    typed = {}
    for start in range(0, len(names), 2):
        for column, name in zip(st.columns(2, vertical_alignment="bottom"), names[start : start + 2], strict=False):
            with column:
                entry, key = card.codebook.columns[name], f"patient {card.id}:{name}"
                typed[name] = _field(name, entry, card.reference.profiles[name].codes, key)
    return typed


def _field(name: str, entry: Entry, codes: tuple[float, float] | None, key: str) -> Typed:
    variable = dictionary().get(entry.measure or "")
    label = entry.label or (variable.label if variable and variable.key == name else name)
    options: tuple[Any, ...] | None = entry.categories or codes
    if options:
        spelt = str if entry.categories else "{:g}".format
        return st.selectbox(literal(label), options, None, spelt, key, placeholder=""), None
    if not (variable and entry.unit and len(variable.units) > 1):
        label += f" ({entry.unit})" if entry.unit and entry.unit not in label else ""
        return st.number_input(literal(label), value=None, format="%g", key=key), None
    units = list(dict.fromkeys([entry.unit, *variable.units]))
    row = st.container(horizontal=True, gap="xxsmall", vertical_alignment="bottom", wrap=False)
    value = row.number_input(literal(label), value=None, format="%g", key=key)
    look: dict[str, Any] = {"key": f"{key}:unit", "label_visibility": "collapsed", "width": 112}
    return value, row.selectbox(literal(f"Unit of {label}"), units, **look)


def _tables(typed: dict[str, Typed], card: Card) -> Tables:
    stays = pd.DataFrame({name: [value] for name, (value, _) in typed.items()}, pd.Index(["1"], name="id"))
    stays = stays.astype({name: "category" for name, (value, _) in typed.items() if isinstance(value, str)})
    units = {name: unit for name, (_, unit) in typed.items() if unit}
    tables = Tables(stays, np.array(["1"], object), units=units)
    # It needs a prediction time of its own. With nothing measured over time, any will do.
    return replace(tables, samples=Samples(stays.index, np.zeros(1))) if card.predict_at else tables
