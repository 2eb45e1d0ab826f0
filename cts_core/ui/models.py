"""The Models page: choosing a model, reading its card, and handing it on."""

from pathlib import Path
from urllib.parse import unquote

import streamlit as st

from cts_core.models.card import Card
from cts_core.models.model import Model, built_in
from cts_core.report import models as exhibits
from cts_core.report import style
from cts_core.ui import stored
from cts_core.ui.choices import sticky
from cts_core.ui.frame import empty, link, page
from cts_core.ui.scoring import scoring_panel
from cts_core.ui.text import bullets, explained, literal
from cts_core.ui.widgets import file_name, show, tabs
from cts_core.workspace import store

_OWN, _BUILT_IN, _RECEIVED = "From my studies", "Built in", "From another hospital"


def models_page() -> None:
    page("Models", "Can I score new patients, or hand it to another hospital?")
    choosers = {_OWN: _own, _BUILT_IN: _built_in, _RECEIVED: _received}
    first = _OWN if any(_trained(run) for run in store.runs()) else _BUILT_IN
    kind = sticky(st.radio, "Which model?", list(choosers), first, "model kind", horizontal=True)
    with explained():
        if path := choosers[kind]():
            model = _load(path)
            _summary(model.card)
            contents = {
                "Score new patients": lambda: scoring_panel(model),
                "Model card": lambda: _card(model.card),
                "Hand it on": lambda: _export(path, model.card),
            }
            tabs(contents, "model tab")


def _trained(run: store.StoredRun) -> list[Path]:
    return sorted(
        run.folder.glob("models/*/*.cts"), key=lambda path: (path.parent.name, path.stem != "auto", path.stem)
    )


def _own() -> Path | None:
    if not (runs := [run for run in store.runs() if _trained(run)]):
        empty("A study leaves its models here when it finishes.", "Train", "Train a study")
        return None
    with st.container(horizontal=True):
        paths = _trained(stored.choose("Study", runs, "run"))
        return st.selectbox(
            "Model", paths, format_func=lambda path: f"{unquote(path.parent.name)}: {style.label(path.stem)}"
        )


def _built_in() -> Path | None:
    return st.selectbox("Model", built_in().values(), format_func=lambda path: _load(path).card.outcome.capitalize())


def _received() -> Path | None:
    upload = st.file_uploader("A model file (.cts)", help="Opening it runs no code. It can also be a source in Train.")
    if upload and st.session_state.get("model received") != upload.file_id:
        stored.receive_model(upload.name, upload.getvalue())
        st.session_state["model received"] = upload.file_id
    if not (paths := store.models()):
        return None
    with st.container(horizontal=True, vertical_alignment="bottom"):
        path = st.selectbox("Model", paths, format_func=lambda path: f"{path.stem} ({len(paths) - paths.index(path)})")
        if st.button("Delete", icon=":material/delete:"):
            stored.confirm_deletion(f"This removes the model file “{path.name}”.", path.unlink)
    return path


def _summary(card: Card) -> None:
    when = f"at hour {card.window_hours:g}" if card.window_hours else "from one row per patient"
    learnt = f" It learnt from {card.stays:,} stays" if card.stays else ""
    learnt += f", {card.events:,} with the event." if card.stays and card.events else "." * bool(learnt)
    what = f"the risk of “{card.outcome}”" if card.binary else f"“{card.outcome}”"
    st.markdown(f"**This model predicts {literal(what)} {when}.**{learnt}")
    if card.simulated:
        st.caption(":orange-badge[Simulated data] It learnt from made-up patients: never use it on real ones.")


def _card(card: Card) -> None:
    st.markdown(literal(card.about))
    bullets([*card.limits, *card.credit])
    show(exhibits.performance(card))
    show(exhibits.variables(card))


def _export(path: Path, card: Card) -> None:
    st.markdown(
        "The file holds the model and its card, and no patient row or id. Another hospital can score its own patients "
        "with it, or adapt it to them. A model still reflects the patients that it learnt from, so share it under "
        "your hospital's rules."
    )
    name = file_name(f"{card.outcome} {card.method}", ".cts")
    st.download_button("Download the model file", path.read_bytes, name, type="primary", on_click="ignore")
    link("Train", "Use a model as the source of a study")


def _load(path: Path) -> Model:
    return _cached(path, path.stat().st_mtime_ns)


@st.cache_resource(max_entries=8, show_spinner=False)
def _cached(path: Path, changed: int) -> Model:
    return Model.load(path)
