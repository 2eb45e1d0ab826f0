"""The audit on the Train page: a question with buttons for each finding, and who is in the study."""

import json
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

from cts_core.issues import Issue, Remedy
from cts_core.parts import digest
from cts_core.report import patients
from cts_core.sources import Source
from cts_core.studies.audit import audit
from cts_core.studies.describe import describe
from cts_core.studies.design import design
from cts_core.studies.study import Study
from cts_core.tasks import task_of
from cts_core.ui.shared.choices import recall, remember
from cts_core.ui.shared.issues import show_issues
from cts_core.ui.shared.study.predictors import leave_out
from cts_core.ui.shared.text import counted, explained, literal
from cts_core.ui.shared.widgets import show


def audit_panel(study: Study, key: str) -> tuple[Study, bool]:
    """The study with the user's answers, and whether it may start.

    An answer holds for this cohort and these outcomes, and for as long as the sources that it was given about are in
    the study, whatever they are called. Under another source, a conversion or a scale would be wrong.
    """
    key = f"{key}:answers:{digest(str(study.cohort.stays), study.target.outcomes)}"
    sources = {name: _identity(source) for name, source in study.named_sources.items()}
    answers = [answer for answer in recall(key, []) if set(answer["sources"]) <= set(sources.values())]
    if answers:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(literal(" ".join(map(_in_words, answers))), width="content")
            others = [answer for answer in recall(key) if answer != answers[-1]]
            st.button("Undo", f"{key}:undo", on_click=remember, args=(key, others), type="tertiary")

    with explained():
        for answer in answers:
            study = _settled(study, answer, sources)
        what = study.model_dump_json(exclude={"protocol": {"fractions", "repeats"}, "report": True})
        findings, tables = _examine(what, study)
        stops = [finding for finding in findings if finding.stops]
        give = partial(_answer, key, sources)
        show_issues(stops, key, give)
        warnings = [finding for finding in findings if not finding.stops]
        label = (
            "Nothing else in the checks stops this study" if stops else "The checks found nothing that stops this study"
        )
        label += f" ({counted(len(warnings), 'note')})" if warnings else ""
        with st.expander(label, any(warning.remedies for warning in warnings), icon=":material/check:"):
            show_issues(warnings, key, give)
            if st.toggle("Show who is in this study", key=f"{key}:who"):
                show(patients.flow(tables["flow"]), key)
                show(patients.characteristics(tables["characteristics"], tables["flow"]), key)
        return study, not stops
    return study, False


@st.cache_data(max_entries=8, ttl=600, show_spinner="Checking the study for leaks")
def _examine(what: str, _study: Study) -> tuple[list[Issue], dict[str, pd.DataFrame]]:
    plan = design(_study)
    return task_of(plan.study).review(plan, audit(plan)), describe(plan)


def _identity(source: Source) -> str:
    """What a source is, apart from its name and from how its cohort's columns are matched."""
    keys = source.as_written() | {"cohort": [str(cohort.stays) for cohort in source.cohorts()]}
    return digest(json.dumps(keys, sort_keys=True))


def _answer(key: str, sources: dict[str, str], finding: Issue, remedy: Remedy) -> None:
    if remedy.table == "cohort" and set(remedy.keys) == {"ignore"}:
        leave_out(*remedy.keys["ignore"])  # Its switch in the list of predictors then shows it, and undoes it.
        return
    about = [sources[remedy.source]] if remedy.source else list(sources.values())
    remember(key, [*recall(key, []), {"column": finding.variable, "remedy": asdict(remedy), "sources": about}])


def _settled(study: Study, answer: dict[str, Any], sources: dict[str, str]) -> Study:
    """The study with this answer given, to its source under that source's present name."""
    remedy = Remedy(**answer["remedy"])
    if remedy.table == "cohort":
        return remedy.settle(study, answer["column"])
    for name, identity in sources.items():
        if identity in answer["sources"]:
            study = replace(remedy, source=name).settle(study, answer["column"])
    return study


def _in_words(answer: dict[str, Any]) -> str:
    label = answer["remedy"]["label"]
    return f"'{answer['column']}': {label}." if answer["column"] else f"{label}."
