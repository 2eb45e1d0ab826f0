"""The Relevance page."""

import streamlit as st

from cts_core.report import relevance
from cts_core.studies.results import Results
from cts_core.ui.frame import page
from cts_core.ui.runs import choose_outcome, choose_run
from cts_core.ui.text import literal
from cts_core.ui.widgets import show, sticky, tabs


def relevance_page() -> None:
    page("Relevance", "What does it rely on?")
    if not (results := choose_run()):
        return
    if methods := relevance.methods(results):
        _answer(results, methods)
    elif results.status["state"] == "finished":
        st.info("No model of this study could be both fitted and tested, so there is nothing to show.")
    else:
        st.info("Relevance appears here when training has finished.")


@st.fragment
def _answer(results: Results, methods: list[str]) -> None:
    with st.container(horizontal=True):
        outcome = choose_outcome(results)
        method = sticky(st.selectbox, "Method", methods, methods[0], "explained method", format_func=results.label)
    st.markdown(f"#### {literal(relevance.finding(results, outcome, method))}", anchors=False)
    contents = {"This outcome": lambda: show(relevance.bars(results, outcome, method))}
    if len(results.outcomes) > 1:
        contents["All outcomes"] = lambda: show(relevance.heatmap(results, method))
    if len(methods) > 1:
        contents["All methods"] = lambda: show(relevance.by_method(results, outcome))
    contents["Stability"] = lambda: show(relevance.overview(results, outcome))
    if frozen := relevance.state_methods(results):
        chosen = method if method in frozen else frozen[0]
        contents["HealthNet's weights"] = lambda: show(relevance.state_weights(results, chosen))
    if not (sparsity := relevance.sparsity(results)).table.empty:
        contents["Sparsity"] = lambda: show(sparsity)
    tabs(contents, "relevance tab")
