"""Choosing, renaming and deleting what the workspace holds."""

import gc
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import streamlit as st

from cts_core.errors import InputError
from cts_core.models.model import Model
from cts_core.models.xgboost_file import SUFFIXES, XGBoostFile, is_xgboost
from cts_core.ui.shared import address, choices
from cts_core.ui.shared.text import explained, literal
from cts_core.workspace import store, uploads
from cts_core.workspace.entries import Stored
from cts_core.workspace.naming import LONGEST_STUDY_NAME

S = TypeVar("S", bound=Stored)


def choose(label: str, everything: Sequence[S], name: str, missing: str = "") -> S:
    """The cohort or study that is `name` in the address, by default the first. Later choices on the page belong to it.

    If the address asks for another, the page shows `missing` and stops.
    """
    missing = missing or f"The {label.lower()} at this address has been deleted. Choose another."
    names = labels(everything)
    by_key = {stored.key: stored for stored in everything}
    chosen = by_key[address.select(label, {key: names[key] for key in by_key}, name, missing)]
    choices.belong_to(chosen.folder)
    return chosen


def labels(everything: Sequence[Stored]) -> dict[str, str]:
    """A distinct label for each key. Equal names are numbered from the oldest on, so adding one changes no label."""
    seen: Counter[str] = Counter()
    by_key = {}
    for stored in sorted(everything, key=lambda stored: stored.created):
        seen[stored.name] += 1
        number = seen[stored.name]
        by_key[stored.key] = f"{stored.name} ({number})" if number > 1 else stored.name
    return by_key


def rename_field(stored: Stored, rename: Callable[[str], Any]) -> None:
    def changed(name: str) -> None:
        rename(name.strip() or stored.name)

    choices.showing(st.text_input, ["Name"], stored.name, f"name:{stored.key}", changed, max_chars=LONGEST_STUDY_NAME)


def receive_model(name: str, content: bytes) -> Path:
    """Keep an uploaded model file, unless it cannot be opened."""
    path = uploads.add_model(name, content)
    try:
        Model.load(path)
    except InputError:
        path.unlink()
        raise
    return path


def receive_source_model(name: str, content: bytes) -> Path:
    """Keep an uploaded model file of CTS or of XGBoost, unless it cannot be opened."""
    suffix = Path(name).suffix.lower()
    if not is_xgboost(suffix, content):
        return receive_model(name, content)
    XGBoostFile.parse(content, name)
    return uploads.add_model(name, content, suffix if suffix in SUFFIXES else SUFFIXES[0])


def release_memory() -> None:
    """Empty the caches before a deletion. No patient must stay in memory, and Windows cannot delete a mapped file."""
    st.cache_resource.clear()
    st.cache_data.clear()
    gc.collect()


@st.dialog("Delete for good?", on_dismiss="rerun")
@explained()
def confirm_deletion(what: str, delete: Callable[[], object]) -> None:
    st.session_state["dialog open"] = True  # Redrawing the page would close it, so arriving results wait.
    st.markdown(f"{literal(what)} This cannot be undone.")
    with st.container(horizontal=True):
        if st.button("Delete for good", type="primary"):
            release_memory()
            delete()
            remaining = {stored.key for stored in [*store.runs(), *store.cohorts()]}
            address.put(**{name: None for name, key in address.current().items() if key not in remaining})
            st.rerun()
        if st.button("Keep it"):
            st.rerun()
