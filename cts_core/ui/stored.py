"""Choosing, renaming and deleting what the workspace holds."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import streamlit as st

from cts_core.errors import InputError
from cts_core.models.model import Model
from cts_core.ui.text import literal
from cts_core.ui.widgets import sticky
from cts_core.workspace import store
from cts_core.workspace.store import Stored

S = TypeVar("S", bound=Stored)


def choose(label: str, everything: Sequence[S], key: str, address: bool = True) -> S:
    """By default the first. With `address`, the choice is also in the page's address, and so survives a reload."""
    by_key = {each.key: each for each in everything}
    asked = st.query_params.get(key)
    default = asked if asked in by_key else everything[0].key
    chosen = sticky(st.selectbox, label, list(by_key), default, key, format_func=labels(everything).get)
    if address and asked != chosen:
        st.query_params[key] = chosen
    return by_key[chosen]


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
    st.text_input(
        "Name", stored.name, 120, key=key, on_change=lambda: rename(st.session_state[key].strip() or stored.name)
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


@st.dialog("Delete for good?")
def confirm_deletion(what: str, delete: Callable[[], None]) -> None:
    st.markdown(f"{literal(what)} This cannot be undone.")
    with st.container(horizontal=True):
        if st.button("Delete for good", type="primary"):
            delete()
            st.cache_resource.clear()  # Patients must not linger in memory either.
            st.cache_data.clear()
            st.rerun()
        if st.button("Keep it"):
            st.rerun()
