"""What stands under the advice on every page: how sure it is, and its concerns. Neither is ever folded away."""

from collections.abc import Iterable

import streamlit as st

from cts_core.studies.results.conclusion import HOW_SURE, Conclusion
from cts_core.ui.shared.text import literal


def show_qualifications(conclusion: Conclusion) -> None:
    if conclusion.certainty:
        st.markdown(f"**{HOW_SURE}:** {literal(conclusion.certainty)}")
    show_concerns(conclusion.concerns)


def show_concerns(concerns: Iterable[str]) -> None:
    for concern in concerns:
        st.markdown(f":orange[:material/warning:] {literal(concern)}")
