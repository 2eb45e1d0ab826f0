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
from cts_core.workspace import store
from cts_core.workspace.store import Stored

S = TypeVar("S", bound=Stored)


def choose(label: str, everything: Sequence[S], name: str, missing: str = "") -> S:
    """The cohort or study that is `name` in the address, by default the first. Later choices on the page belong to it.

    If the address asks for another, the page shows `missing` and stops.
    """
    missing = missing or f"The {label.lower()} at this address has been deleted. Choose another."
    names = labels(everything)
    key = address.select(label, {each.key: names[each.key] for each in everything}, name, missing)
    chosen = next(each for each in everything if each.key == key)
    choices.belong_to(chosen.folder)
    return chosen


def labels(everything: Sequence[Stored]) -> dict[str, str]:
    """By key. Namesakes are numbered from the oldest on, so that a newcomer changes no label."""
    seen: Counter[str] = Counter()
    found = {}
    for each in sorted(everything, key=lambda each: each.created):
        seen[each.name] += 1
        found[each.key] = each.name + (f" ({seen[each.name]})" if seen[each.name] > 1 else "")
    return found


def rename_field(stored: Stored, rename: Callable[[str], Any]) -> None:
    key = f"name:{stored.key}"
    choices.showing(
        st.text_input, ["Name"], stored.name, key, lambda name: rename(name.strip() or stored.name), max_chars=120
    )


def receive_model(name: str, content: bytes) -> Path:
    """Keep an uploaded model file, unless it cannot be opened."""
    path = store.add_model(name, content)
    try:
        Model.load(path)
    except InputError:
        path.unlink()
        raise
    return path


def receive_source_model(name: str, content: bytes) -> Path:
    """As `receive_model`, but it may be XGBoost's too."""
    suffix = Path(name).suffix.lower()
    if not is_xgboost(suffix, content):
        return receive_model(name, content)
    XGBoostFile.parse(content, name)
    return store.add_model(name, content, suffix if suffix in SUFFIXES else SUFFIXES[0])


def release_memory() -> None:
    """Before files are deleted: their patients must not linger, and Windows cannot delete a file that is mapped."""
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
            left = {each.key for each in [*store.runs(), *store.cohorts()]}
            address.put(**{name: None for name, key in address.current().items() if key not in left})
            st.rerun()
        if st.button("Keep it"):
            st.rerun()
