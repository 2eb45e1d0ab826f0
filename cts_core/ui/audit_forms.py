"""The audit on the Train page: its findings, a button for each remedy, and who is in the study."""

from typing import Any

import pandas as pd
import streamlit as st

from cts_core.report import patients
from cts_core.studies.audit import Finding, audit
from cts_core.studies.describe import describe
from cts_core.studies.design import design
from cts_core.studies.study import Study
from cts_core.ui.text import explained, literal
from cts_core.ui.widgets import show

Remedy = tuple[str, dict[str, Any]]
"""What was done, in words, and the entries that it adds to the cohort."""


def audit_panel(study: Study, key: str) -> tuple[Study, bool]:
    """The study with the user's remedies, and whether it may start."""
    # A remedy holds for one pair of cohorts and rows: under another source, a conversion would be wrong.
    scope = study.model_dump_json(include={"cohort": {"stays"}, "source": {"cohort": {"stays"}, "where": True}})
    remedies: list[Remedy] = st.session_state.setdefault(f"{key}:remedies", {}).setdefault(scope, [])
    for _, entries in remedies:
        study = _remedied(study, entries)
    if remedies:
        text, button = st.columns([5, 1], vertical_alignment="center")
        text.caption(literal(" ".join(words for words, _ in remedies)))
        button.button("Undo", f"{key}:undo", on_click=remedies.__delitem__, args=(-1,), type="tertiary")

    with explained():
        what = study.model_dump_json(exclude={"protocol": {"fractions", "repeats"}, "report": True})
        findings, tables = _examine(what, study)
        stops = [finding for finding in findings if finding.stops]
        for position, finding in enumerate(stops):
            st.error(literal(f"{finding.public} {finding.evidence}"), icon=":material/block:")
            _buttons(finding, remedies, f"{key}:stop:{position}")
        warnings = [finding for finding in findings if not finding.stops]
        if not stops:
            st.success("No leak and no unit mismatch was found that would stop this study.", icon=":material/check:")
        if warnings:
            to_decide = any(finding.variable and finding.advice for finding in warnings)
            with st.expander(f"Worth knowing before you train ({len(warnings)})", to_decide):
                for position, finding in enumerate(warnings):
                    st.markdown(literal(f"{finding.public} {finding.evidence}"))
                    if finding.advice:
                        _buttons(finding, remedies, f"{key}:warning:{position}")
        if st.toggle("Show who is in this study", key=f"{key}:who"):
            show(patients.flow(tables["flow"]), key)
            show(patients.characteristics(tables["characteristics"], tables["flow"]), key)
        return study, not stops
    return study, False


@st.cache_data(max_entries=8, ttl=600, show_spinner="Checking the study for leaks")
def _examine(what: str, _study: Study) -> tuple[list[Finding], dict[str, pd.DataFrame]]:
    plan = design(_study)
    return audit(plan), describe(plan)


def _buttons(finding: Finding, remedies: list[Remedy], key: str) -> None:
    if not (name := finding.variable):
        return
    offers: dict[str, Remedy] = {
        "Convert": (f"'{name}' is converted.", finding.conversion),
        "Leave it out": (f"'{name}' is left out.", {"ignore": [name]}),
        "Mark as trusted": (f"'{name}' is trusted.", {"trusted": [name]}),
    }
    with st.container(horizontal=True):
        for label, remedy in offers.items():
            if remedy[1]:
                about = "It is right as it is, and known at the prediction time." if "trusted" in remedy[1] else None
                st.button(label, f"{key}:{label}", about, remedies.append, (remedy,))


def _remedied(study: Study, entries: dict[str, Any]) -> Study:
    ((name, added),) = entries.items()
    if name == "match" and study.source and (other := study.source.cohort):
        return study.with_(source=study.source.with_(cohort=other.with_(match=other.match | added)))
    had = getattr(study.cohort, name)
    return study.with_(cohort=study.cohort.with_(**{name: had | added if isinstance(added, dict) else [*had, *added]}))
