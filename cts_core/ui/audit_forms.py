"""The audit on the Train page: a question with buttons for each finding, and who is in the study."""

from dataclasses import asdict
from typing import Any

import pandas as pd
import streamlit as st

from cts_core.parts import digest
from cts_core.report import patients
from cts_core.studies.audit import Finding, Remedy, audit
from cts_core.studies.describe import describe
from cts_core.studies.design import design
from cts_core.studies.drift.monitor import Monitor
from cts_core.studies.study import Study
from cts_core.ui.choices import recall, remember
from cts_core.ui.text import counted, explained, literal
from cts_core.ui.train_predictors import leave_out
from cts_core.ui.widgets import show

_SCOPE: dict[str, Any] = {
    "cohort": {"stays"},
    "target": {"outcomes"},
    "source": {"cohort": {"stays"}, "where": True, "score": True},
}
"""What an answer holds for: under another source, a conversion would be wrong."""


def audit_panel(study: Study, key: str) -> tuple[Study, bool]:
    """The study with the user's answers, and whether it may start."""
    key = f"{key}:{digest(study.model_dump_json(include=_SCOPE))}"
    answers = recall(key, [])
    if answers:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(literal(" ".join(_in_words(**answer) for answer in answers)), width="content")
            st.button("Undo", f"{key}:undo", on_click=remember, args=(key, answers[:-1]), type="tertiary")

    with explained():
        for answer in answers:
            study = Remedy(**answer["remedy"]).settle(study, answer["column"])
        what = study.model_dump_json(exclude={"protocol": {"fractions", "repeats"}, "report": True})
        findings, tables = _examine(what, study)
        stops = [finding for finding in findings if finding.stops]
        for finding in stops:
            st.error(literal(f"{finding.public} {finding.evidence}"), icon=":material/help:")
            _buttons(finding, key)
        warnings = [finding for finding in findings if not finding.stops]
        label = (
            "Nothing else in the checks stops this study" if stops else "The checks found nothing that stops this study"
        )
        label += f" ({counted(len(warnings), 'note')})" if warnings else ""
        with st.expander(label, any(each.remedies for each in warnings), icon=":material/check:"):
            for finding in warnings:
                st.markdown(literal(f"{finding.public} {finding.evidence}"))
                _buttons(finding, key)
            if st.toggle("Show who is in this study", key=f"{key}:who"):
                show(patients.flow(tables["flow"]), key)
                show(patients.characteristics(tables["characteristics"], tables["flow"]), key)
        return study, not stops
    return study, False


@st.cache_data(max_entries=8, ttl=600, show_spinner="Checking the study for leaks")
def _examine(what: str, _study: Study) -> tuple[list[Finding], dict[str, pd.DataFrame]]:
    plan = design(_study)
    return Monitor(plan).excusing(audit(plan)), describe(plan)


def _buttons(finding: Finding, key: str) -> None:
    if not finding.remedies:
        return
    with st.container(horizontal=True):
        for remedy in finding.remedies:
            own = f"{key}:{digest(finding.public, remedy.label)}"
            st.button(literal(remedy.label), own, on_click=_answer, args=(key, finding.variable, remedy))


def _answer(key: str, column: str | None, remedy: Remedy) -> None:
    if remedy.table == "cohort" and set(remedy.keys) == {"ignore"}:
        leave_out(*remedy.keys["ignore"])  # Its switch in the list of predictors then shows it, and undoes it.
    else:
        remember(key, [*recall(key, []), {"column": column, "remedy": asdict(remedy)}])


def _in_words(column: str | None, remedy: dict[str, Any]) -> str:
    return f"'{column}': {remedy['label']}." if column else f"{remedy['label']}."
