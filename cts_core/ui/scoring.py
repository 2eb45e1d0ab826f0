"""Scoring new patients on the Models page. Their files are read and not kept."""

import tempfile
from pathlib import Path
from typing import Any

import streamlit as st

from cts_core.data.reading.format import Ambiguous
from cts_core.models.model import Model, Scored
from cts_core.report import models as exhibits
from cts_core.storage import home
from cts_core.ui.text import bullets, literal
from cts_core.ui.widgets import download, show
from cts_core.workspace import store


def scoring_panel(model: Model) -> None:
    left, right = st.columns(2)
    stays = left.file_uploader("New patients, a row each", help="One patient is enough. No outcome is needed.")
    over_time = any(variable["series"] for variable in model.card.codebook.expected().values())
    events = right.file_uploader("Their measurements over time", help="Optional.") if over_time else None
    if not stays:
        return
    answers = st.session_state.setdefault(f"answers {stays.file_id}", {})
    try:
        scored = _scored(model, [upload for upload in (stays, events) if upload], answers)
    except Ambiguous as doubt:
        st.warning(literal(doubt.question))
        for label, changes in doubt.answers.items():
            st.button(literal(label), on_click=answers.update, args=(changes,))
        return

    if scored.missing:
        known = f"{len(scored.names)} of the model's {len(scored.names) + len(scored.missing)} variables"
        st.warning(literal(f"The files have {known}. These count as not measured: {', '.join(scored.missing)}."))
    with st.expander("How the files were read"):
        bullets(
            [*scored.notes, *(f"“{own}” is read as “{name}”." for name, own in scored.names.items() if own != name)]
        )
        _unit_form(scored, model, answers)
    _predictions(scored, model.card.binary)


def _scored(model: Model, uploads: list[Any], answers: dict[str, Any]) -> Scored:
    key = (model, [upload.file_id for upload in uploads], repr(answers))
    if st.session_state.get("scored", (None,))[0] != key:
        with st.spinner("Scoring"), tempfile.TemporaryDirectory(dir=home()) as folder:
            paths = [store.save_upload(Path(folder), upload.name, upload.getvalue()) for upload in uploads]
            st.session_state["scored"] = key, model.score(*paths, **answers)
    return st.session_state["scored"][1]


def _unit_form(scored: Scored, model: Model, answers: dict[str, Any]) -> None:
    """For a variable that was left out because its name or unit is unclear."""
    if not (scored.missing and scored.unused):
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        own = st.selectbox("My column", scored.unused)
        name = st.selectbox("is the model's", scored.missing)
        unit = model.card.codebook.expected()[name].get("unit")
        if st.button(literal(f"Match them; mine is in {unit}" if unit else "Match them")):
            answers["match"] = answers.get("match", {}) | {own: name}
            st.rerun()


def _predictions(scored: Scored, binary: bool) -> None:
    left, right = st.columns([2, 3])
    with left:
        st.subheader("Risks" if binary else "Predictions", anchor=False)
        value = (
            st.column_config.ProgressColumn("Risk", format="%.1f%%", min_value=0, max_value=100)
            if binary
            else st.column_config.NumberColumn("Prediction", format="%.2f")
        )
        shown = scored.table.assign(prediction=scored.table["prediction"] * (100 if binary else 1))
        st.dataframe(shown, hide_index=True, column_config={"id": "Stay", "prediction": value})
        download(scored.table, "risks" if binary else "predictions")
    with right:
        ids = scored.table["id"].tolist()
        highest = int(scored.table["prediction"].argmax())
        row = st.selectbox("Explain the stay", range(len(ids)), highest, format_func=ids.__getitem__)
        show(exhibits.drivers(scored, row, binary))
