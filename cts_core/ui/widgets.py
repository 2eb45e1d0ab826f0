"""Figures, tables and tabs, shown the same way on every page."""

import re
from collections.abc import Callable, Mapping

import pandas as pd
import streamlit as st

from cts_core.data.export import to_csv
from cts_core.report.exhibit import Exhibit
from cts_core.ui import address, choices
from cts_core.ui.choices import recall, sticky  # noqa: F401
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


def remember(key: str, value: str) -> None:
    if key == "cohort":  # Until the Cohorts page uses the address itself.
        address.put(cohort=value)
    else:
        choices.remember(key, value)
