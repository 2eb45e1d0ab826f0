"""The Drift page: is the model ageing, and what repairs it?"""

from functools import partial

import streamlit as st

from cts_core.report import drift
from cts_core.studies.results import Results
from cts_core.studies.results.record import remembered
from cts_core.ui.choices import sticky
from cts_core.ui.frame import empty, link, page
from cts_core.ui.runs import choose_fraction, choose_outcome, choose_run, start
from cts_core.ui.text import bullets, explained, literal
from cts_core.ui.widgets import show_all, tabs


@explained()
def drift_page() -> None:
    page("Drift", "Is the model ageing, and what repairs it?")
    if not (results := choose_run()):
        return
    if not results.periods:
        message = (
            "This study is not divided into periods. To see drift, give your cohort a column with the year or date, "
            "and train a study with the early years as the source."
        )
        empty(message, "Train", "Train a study over the years")
        return
    outcome = choose_outcome(results)
    _finding(results, outcome)
    contents = {"Scores": _scores, "Patients": _patients, "Variables": _variables}
    tabs({name: partial(content, results, outcome) for name, content in contents.items()}, "drift tabs")


@explained()
def _finding(results: Results, outcome: str) -> None:
    finding, protocol = remembered(drift.finding)(results, outcome), results.study.protocol
    with st.container(border=True, key="verdict"):
        st.header(literal(finding.headline), anchor=False)
        bullets(finding.details)
        with st.container(horizontal=True, gap="medium", vertical_alignment="center"):
            link("Report", "Get the report")
            if protocol.replay:
                st.caption("A replay: each update knew only the periods before the one that tested it.")
            elif len(results.periods) > 1:
                _offer_replay(results)


def _offer_replay(results: Results) -> None:
    about = "A new study: update on the periods so far and test on the next one, as your hospital would have lived it."
    if st.button("Replay the periods in order", icon=":material/fast_forward:", help=about, type="tertiary"):
        protocol = results.study.protocol.with_(replay=True, fractions=[1.0], repeats=2, test_where={})
        start(results.study.with_(protocol=protocol), f"Replay: {', '.join(results.outcomes)}")


@st.fragment
@explained()
def _scores(results: Results, outcome: str) -> None:
    left, right = st.columns([2, 3], gap="large")
    with left:
        fraction = choose_fraction(results, outcome)
    with right:
        leading, key = remembered(drift.leading)(results, outcome), "drift methods"
        look = {"format_func": results.label, "placeholder": "The leading methods"}
        methods = tuple(sticky(st.multiselect, "Methods shown", results.methods, leading, key, **look) or leading)
    scores = [
        remembered(drift.scores)(results, outcome, name, fraction, methods) for name in drift.metrics(results, outcome)
    ]
    others = [remembered(exhibit)(results, outcome, fraction) for exhibit in (drift.gap, drift.weights)]
    show_all([*scores, *others], "No period has enough events for a score.", across=2)


def _patients(results: Results, outcome: str) -> None:
    show_all([drift.events(results, outcome), drift.characteristics(results)], "The periods are not described yet.")


def _variables(results: Results, outcome: str) -> None:
    exhibits = [remembered(exhibit)(results) for exhibit in (drift.shift, drift.missingness)]
    show_all(exhibits, "No variable could be compared between the periods.", across=2)
