"""What every page has: its title, its question, and the way to the others."""

import streamlit as st

from cts_core.storage import APP_ROOT
from cts_core.ui.widgets import remember

_PAGES = {
    "Home": ("app.py", "home"),
    "Cohorts": ("pages/1_Cohorts.py", "groups"),
    "Train": ("pages/2_Train.py", "play_circle"),
    "Compare": ("pages/3_Compare.py", "monitoring"),
    "Drift": ("pages/4_Drift.py", "history"),
    "Relevance": ("pages/5_Relevance.py", "grid_on"),
    "Models": ("pages/6_Models.py", "deployed_code"),
    "Report": ("pages/7_Report.py", "description"),
}
# Drawn here, because the browser would fetch a named icon for its tab from Google.
_ICON = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16">
<path d="M2 13Q4 4 14 3" fill="none" stroke="#1f7fc4" stroke-width="3" stroke-linecap="round"/></svg>"""
_STYLE = """<style>
[data-testid="stMainBlockContainer"] { padding: 1.5rem 2.5rem 4rem; max-width: 80rem; }
[data-testid="stCaptionContainer"] { opacity: 0.8; }
[data-testid="stHeader"] { background: transparent; pointer-events: none; }
[data-testid="stHeader"] button { pointer-events: auto; }
</style>"""


def page(title: str, question: str) -> None:
    """Set a page up. Each page calls this itself, because a deep link runs it without app.py."""
    st.set_page_config(f"{title} · CTS", _ICON, "wide", initial_sidebar_state=230)
    st.html(_STYLE)
    remember("page", title)
    with st.sidebar:
        st.markdown("**Clinical Transfer Studies**")
        for name in _PAGES:
            link(name, name)
        st.caption("For research; not a medical device.")
    st.title(question, anchor=False)


def link(title: str, label: str) -> None:
    """A link to the page with this title."""
    st.page_link(_address(title), label=label, icon=f":material/{_PAGES[title][1]}:")


def go(title: str) -> None:
    st.switch_page(_address(title))


def empty(message: str, title: str, label: str) -> None:
    """For a page with nothing to show: say what to do next, and link there."""
    st.info(message)
    link(title, label)


def _address(title: str) -> st.Page:
    return st.Page(APP_ROOT / _PAGES[title][0], default=title == "Home")
