"""The Models page: choosing a model, scoring patients with it, reading its card, and handing it on."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import streamlit as st

from cts_core.errors import InputError
from cts_core.models.card import Card
from cts_core.models.model import Model, built_in
from cts_core.parts import digest
from cts_core.report import models as exhibits
from cts_core.report import style
from cts_core.rounding import plain
from cts_core.studies.manifest import Manifest
from cts_core.studies.results import Results
from cts_core.studies.run_files import model_path
from cts_core.ui.models.patient import patient_form
from cts_core.ui.models.scoring import scoring_panel
from cts_core.ui.models.sql import sql_panel
from cts_core.ui.shared import address, stored
from cts_core.ui.shared.answer import show_concerns
from cts_core.ui.shared.choices import showing
from cts_core.ui.shared.frame import empty, link, page
from cts_core.ui.shared.text import bullets, counted, explained, literal
from cts_core.ui.shared.widgets import file_name, show
from cts_core.workspace import store, uploads
from cts_core.workspace.labels import schedule, table_in_words

# In the address, a model is one of these words, alone for the first of its kind or followed by a dot and a digest.
_KINDS = {"own": "From my studies", "built-in": "Built in", "received": "From another hospital"}


def models_page() -> None:
    page("Models", "Can I score new patients, or hand it to another hospital?")
    kind = address.current().get("model", "").partition(".")[0]
    if kind not in _KINDS:
        kind = "own" if "run" in address.current() or any(run.models() for run in store.runs()) else "built-in"
    look = {"format_func": _KINDS.get, "horizontal": True}
    showing(st.radio, ["Which model?", list(_KINDS)], kind, "model kind", lambda new: address.put(model=new), **look)
    with explained():
        choosers = {"own": _own, "built-in": _built_in, "received": _received}
        path = choosers[kind]()
        if not path:
            return
        model = _load(path)
        _summary(model.card)
        contents: dict[str, Callable[[], None]] = {}
        if model.card.rolling:  # It reads the patient's course, which a form of single values cannot give.
            contents["Score running stays"] = partial(scoring_panel, model)
        else:
            contents["Score new patients"] = partial(scoring_panel, model)
            contents["One patient"] = partial(patient_form, model)
        contents["Model card"] = partial(_card, model.card)
        contents["Hand it on"] = partial(_export, path, model)
        # All are drawn, since Streamlit forgets the uploads and fields of a tab that is not.
        for tab, content in zip(st.tabs(list(contents), key="model tab"), contents.values(), strict=True):
            with tab, explained():
                content()


def _key(kind: str, path: Path) -> str:
    return f"{kind}.{digest(path.parent.name, path.name)[:10]}"


def _select(kind: str, labels: dict[Path, str]) -> Path | None:
    """The model in the address, by default the first."""
    paths = {_key(kind, path): path for path in labels}
    asked = address.current().get("model", kind)
    if asked == kind:
        asked = next(iter(paths))
    key = asked if asked in paths else None
    look = {"format_func": lambda option: labels[paths[option]]}
    box = f"model:{digest(list(labels.values()), list(paths))}"
    showing(st.selectbox, ["Model", list(paths)], key, box, lambda new: address.put(model=new), **look)
    if key is None:
        st.warning("The model at this address no longer exists. Choose another.")
    return paths.get(key or "")


def _own() -> Path | None:
    runs = store.runs()
    if not any(run.models() for run in runs):
        empty("A study leaves its models here when it finishes.", "Train", "Train a study")
        return None
    with st.container(horizontal=True):
        asked = address.current().get("run")
        run = stored.choose("Study", [run for run in runs if run.key == asked or run.models()], "run")
        if not (paths := run.models()):
            st.info("This study has left no model: it has not finished, or its methods keep patients' rows.")
            return None
        best, warnings = _advice(run.folder, max(path.stat().st_mtime_ns for path in paths))
        labels = {path: f"{_label(path)} (recommended)" for path in best if path in paths}
        labels |= {path: _label(path) for path in paths if path not in best}
        path = _select("own", labels)
    show_concerns(warnings.get(path, []) if path else [])
    return path


def _label(path: Path) -> str:
    """A study's model by its outcome and its method, under the name that the study's other pages give it."""
    method = unquote(path.stem)
    try:
        entry = Manifest.read(path.parents[2]).methods.get(method)
    except InputError:
        entry = None
    return f"{unquote(path.parent.name)}: {entry.label if entry else style.label(method)}"


@st.cache_data(max_entries=8, show_spinner=False)
def _advice(folder: Path, changed: int) -> tuple[list[Path], dict[Path, list[str]]]:
    """The model that each outcome's verdict recommends, and the warnings about any of the study's models."""
    try:
        results = Results(folder)
        verdicts = [results.verdict(outcome) for outcome in results.outcomes]
        recommended = {model_path(folder, each.outcome, each.model): each for each in verdicts if each.model}
        warnings: dict[Path, list[str]] = {
            model_path(folder, verdict.outcome, method): [verdict.caution(method)]
            for verdict in verdicts
            for method, option in verdict.options.items()
            if option.faults
        }
        for path, verdict in recommended.items():
            warnings.setdefault(path, []).extend(verdict.concerns)
    except InputError:  # Damaged results are named on the other pages, and leave the models usable.
        return [], {}
    return list(recommended), warnings


def _built_in() -> Path | None:
    paths = sorted(built_in().values(), key=lambda path: path.stem != "icu-mortality")
    return _select("built-in", {path: _load(path).card.outcome.capitalize() for path in paths})


def _received() -> Path | None:
    upload = st.file_uploader("A model file (.cts)", help="Opening it runs no code. It can also be a source in Train.")
    if upload and st.session_state.get("model received") != upload.file_id:
        address.put(model=_key("received", stored.receive_model(upload.name, upload.getvalue())))
        st.session_state["model received"] = upload.file_id
        st.rerun()
    if not (paths := uploads.models()):
        return None
    with st.container(horizontal=True, vertical_alignment="bottom"):
        path = _select("received", {path: f"{path.stem} ({len(paths) - at})" for at, path in enumerate(paths)})
        if path and st.button("Delete", icon=":material/delete:"):
            stored.confirm_deletion(f"This removes the model file “{path.name}”.", path.unlink)
    return path


def _summary(card: Card) -> None:
    when = f"at hour {plain(card.window_hours, 6)}" if card.window_hours else "from one row per patient"
    if card.predict_at:
        when = f"at each stay's own time, in “{literal(card.predict_at)}”"
    if card.rolling:
        when = f"all through a stay: {literal(schedule(card.rolling, card.window_hours))}"
    events = f", {card.events:,} with the event" if card.events else ""
    about = "about " if card.counts_rounded else ""
    learnt = f" It learnt from {about}{card.stays:,} stays{events}." if card.stays else ""
    st.markdown(f"**This model predicts {literal(card.predicts)}, {when}.**{learnt}")
    if card.simulated:
        st.caption(":orange-badge[Simulated data] It learnt from made-up patients: never use it on real ones.")


def _card(card: Card) -> None:
    made = f", made on {card.created} with CTS {card.cts_version}" if card.created else ""
    st.caption(literal(f"Model {card.id}{made}." + (f" It borrows from {card.parent}." if card.parent else "")))
    st.markdown(literal(card.about))
    why_untested = "" if card.performance else card.tested
    bullets(filter(None, [*card.limits, *card.credit, card.weighting, why_untested]))
    if card.tables:
        st.markdown("**The tables that it reads**, for new patients as in training:")
        bullets(_table_on_card(card, name) for name in card.tables)
    show(exhibits.performance(card))
    if card.bounds:
        labels = exhibits.metric_labels(card)
        st.caption("These are given only within limits, since they would give away a count from 1 to 10:")
        bullets([f"{labels.get(name, name)}: {bound.text()}" for name, bound in card.bounds.items()])
    show(exhibits.variables(card))


def _table_on_card(card: Card, name: str) -> str:
    known = f" It knows {counted(len(card.codes[name].names), 'code')}." if name in card.codes else ""
    return f"{name}: {table_in_words(card.tables[name])}.{known}"


def _export(path: Path, model: Model) -> None:
    card = model.card
    st.markdown(
        "The file holds the model and its card, and no patient row or id. Another hospital can score its own patients "
        "with it, or adapt it to them. A model still reflects the patients that it learnt from, so share it under "
        "your hospital's rules."
    )
    name = file_name(f"{card.outcome} {card.method} {card.id}", ".cts")
    st.download_button("Download the model file", path.read_bytes, name, type="primary", on_click="ignore")
    if (equation := path.with_suffix(".toml")).is_file():
        name = file_name(f"{card.outcome} equation {card.id}", ".toml")
        st.download_button("Download it as an equation", equation.read_bytes, name, on_click="ignore")
    link("Train", "Use a model as the source of a study")
    sql_panel(path, model)


def _load(path: Path) -> Model:
    return _cached(path, path.stat().st_mtime_ns)


@st.cache_resource(max_entries=8, show_spinner=False)
def _cached(path: Path, changed: int) -> Model:
    return Model.load(path)
