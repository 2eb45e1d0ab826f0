"""The Compare page's view of a study by site."""

from collections.abc import Sequence

import streamlit as st

from cts_core.report import sites
from cts_core.studies.results import Results
from cts_core.ui.choices import sticky
from cts_core.ui.widgets import show, show_all


def sites_tab(results: Results, outcome: str, methods: Sequence[str], metric: str, fraction: float) -> None:
    """Forest plots of the chosen metric and of calibration, then the pooled scores."""
    method = methods[0]
    if len(methods) > 1:
        usual = sites.travelling(results, outcome)
        look = {"format_func": results.label, "width": 320}
        method = sticky(st.selectbox, "Method", methods, usual if usual in methods else method, "site method", **look)
    metrics = dict.fromkeys([metric, results.kind(outcome).calibration_metrics[0]])
    forests = [sites.forest(results, outcome, method, each, fraction) for each in metrics]
    show_all(forests, "This method has no score at any site with this share. Try a larger one.", across=2)
    show(sites.pooled(results, outcome, fraction))
