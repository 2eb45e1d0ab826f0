"""Figures, tables and tabs, shown the same way on every page."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd
import streamlit as st

from cts_core.data.export import to_csv
from cts_core.report.exhibit import Exhibit
from cts_core.ui.text import explained, literal

# Plotly's tool bar is left out: it has links to outside sites.
_CHART = {"displayModeBar": False}


def show(exhibit: Exhibit, key: str = "") -> None:
    """A figure, or else its table, with a caption and a download. `key` tells apart exhibits with one title."""
    if exhibit.table.empty:  # It does not apply to this study.
        return
    key = f"{key}:{exhibit.title}"
    st.subheader(literal(exhibit.title), anchor=False)
    if exhibit.figure is not None:
        st.plotly_chart(exhibit.figure, key=f"figure:{key}", config=_CHART, alt=exhibit.title)
    if exhibit.figure is None or exhibit.print_table:
        table(exhibit.readable())
    with st.container(horizontal=True, wrap=False):
        st.caption(literal(exhibit.caption), wrap=True)
        download(exhibit.table, exhibit.title, key)


def table(frame: pd.DataFrame) -> None:
    st.dataframe(frame, hide_index=True, placeholder="", height="content" if len(frame) <= 16 else 520)


def download(frame: pd.DataFrame, name: str, key: str = "") -> None:
    st.download_button(
        "Table",
        lambda: to_csv(frame),
        file_name(name, ".csv"),
        "text/csv",
        key=f"download:{key or name}",
        help="Download the numbers as CSV.",
        on_click="ignore",
        type="tertiary",
        icon=":material/download:",
    )


def file_name(name: str, suffix: str) -> str:
    return (re.sub(r"\W+", "-", name.lower()).strip("-")[:80] or "cts") + suffix


def tabs(contents: Mapping[str, Callable[[], object]], key: str) -> None:
    """Tabs of which only the open one is computed."""
    for tab, content in zip(st.tabs(list(contents), key=key, on_change="rerun"), contents.values(), strict=True):
        if tab.open:
            with tab, explained():
                content()


def sticky(widget: Callable[..., Any], label: str, options: Sequence[Any], default: Any, key: str, **look: Any) -> Any:
    """A choice that follows `default` until the user makes it, and then holds on every page while it is on offer."""
    chosen = recall(key, default)
    if isinstance(chosen, list):  # What the user took out must not come back because another entry went away.
        offered = set(options)
        chosen = chosen and ([each for each in chosen if each in offered] or default)
    elif chosen not in options:
        chosen = default
    # The browser sends its values back with every redraw of a progress bar. So that none is taken for a choice, and
    # no choice is overwritten on its way, a new default makes a new widget, and a value is sent only if it differs.
    own = f"{key}:{default}:{recall('page')}"
    if own not in st.session_state or st.session_state[own] != chosen:
        st.session_state[own] = chosen
    return widget(label, options, key=own, on_change=lambda: remember(key, st.session_state[own]), **look)


def remember(key: str, value: Any) -> None:
    st.session_state[f"chosen {key}"] = value


def recall(key: str, default: Any = None) -> Any:
    return st.session_state.get(f"chosen {key}", default)
