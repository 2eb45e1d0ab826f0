"""The Drift page: is the model ageing, and what repairs it?"""

from functools import partial

import streamlit as st

from cts_core.data.files import FILE_KEYS
from cts_core.report import drift, monitoring
from cts_core.report.committee import render_committee_pdf
from cts_core.report.exhibit import Exhibit
from cts_core.studies.drift import assess, best_remedy, is_remedy, remedy_study
from cts_core.studies.results import Results
from cts_core.studies.results.stored import remembered
from cts_core.studies.results.verdict import WHY
from cts_core.ui.choices import sticky
from cts_core.ui.frame import empty, link, page
from cts_core.ui.loading import tables_of
from cts_core.ui.runs import choose_fraction, choose_outcome, choose_run, start
from cts_core.ui.text import bullets, explained, literal
from cts_core.ui.train_choices import with_earlier_answers
from cts_core.ui.watch_form import watch_form
from cts_core.ui.widgets import file_name, key_figure, make_and_download, show, show_all, tabs
from cts_core.workspace import store

_BADGES = {"fine": "green", "too early to say": "gray"}


@explained()
def drift_page() -> None:
    page("Drift", "Is the model ageing, and what repairs it?")
    if "watch" in st.query_params:
        watch_form()
        return
    results = choose_run()
    if results and results.study.protocol.over_time:
        _study(results)
    elif results or not store.runs():
        if results:
            message = (
                "This study is not divided into periods. To see drift, train one with the early years as the source."
            )
            empty(message, "Train", "Train a study over the years")
        link("Drift", "Watch a model that is in use", watch="1")


def _study(results: Results) -> None:
    outcome, protocol = choose_outcome(results), results.study.protocol
    if protocol.monitors and results.status["state"] != "finished":
        return  # A status is given only once every check has been made.
    if is_remedy(results.study):
        _remedies(results, outcome)
        _scores(results, outcome)
        return
    _newer_export(results)
    charts = remembered(monitoring.charts)(results, outcome)
    _answer(results, outcome, charts[:1])
    for chart in charts[1:]:
        show(chart)
    contents = {"Checks": _checks, "Updates": _scores, "Patients": _patients, "Variables": _variables}
    absent = {"Checks": assess(results, outcome).checks.empty, "Updates": protocol.monitors}
    absent |= dict.fromkeys(["Patients", "Variables"], results.table("shift").empty)
    names = [name for name in contents if not absent[name]]
    names.sort(key=lambda name: name != "Updates")
    tabs({name: partial(contents[name], results, outcome) for name in names}, "drift tabs")


@explained()
def _answer(results: Results, outcome: str, charts: list[Exhibit]) -> None:
    finding, state = remembered(drift.finding)(results, outcome), assess(results, outcome)
    with st.container(border=True, key="verdict", gap="xsmall"):
        st.caption(literal(monitoring.question(results, outcome)))
        if len(state.checks):
            st.badge(finding.status.capitalize(), color=_BADGES.get(finding.status, "red"))  # type: ignore[arg-type]
        st.header(literal(finding.headline), anchor=False)
        st.markdown(literal(finding.advice))
        picture, side = st.columns([5, 2], gap="medium")
        with picture, st.container(gap=None):
            show_all(charts, "There is nothing to draw yet.")
        with side, st.container(gap="xsmall"):
            for figure in monitoring.figures(results, outcome):
                key_figure(*figure)
            _actions(results, outcome)
        with st.expander(WHY, expanded=state.checks.empty):
            bullets(finding.details)
            st.caption(monitoring.method_note(results, outcome))


def _remedies(results: Results, outcome: str) -> None:
    verdict, finished = results.verdict(outcome), results.status["state"] == "finished"
    with st.container(border=True, key="verdict", gap="xsmall"):
        st.caption(literal(f"Which remedy predicts “{outcome}” best, in a replay of the latest periods?"))
        st.header(("" if finished else "So far: ") + literal(verdict.headline), anchor=False)
        st.markdown(literal(verdict.remark))
        with st.container(horizontal=True, gap="large"):
            for figure in verdict.figures():
                key_figure(*figure)
        _new_model(results, outcome)
        with st.expander(WHY):
            bullets(verdict.sentences())


def _new_model(replay: Results, outcome: str) -> None:
    if replay.status["state"] == "finished" and (best := best_remedy(replay, outcome)):
        method, path = best
        about = "The best update in this replay. It is also on the Models page, and its card names its parent."
        name = file_name(f"{outcome} {method} {replay.periods[-1]}", ".cts")
        make_and_download("Download the new model", path.read_bytes, name, type="primary", help=about)


def _actions(results: Results, outcome: str) -> None:
    protocol, state = results.study.protocol, assess(results, outcome)
    if protocol.replay:
        _new_model(results, outcome)
    elif protocol.monitors and state.remedy() in ("recalibrate", "update"):
        about = "Replays the updates on the periods since the change, and saves the best as a new model."
        if st.button("Try the remedies", icon=":material/healing:", type="primary", help=about):
            with explained():
                start(remedy_study(results, outcome), f"Remedies: {outcome}, up to {state.period}")
    elif not protocol.monitors and len(results.periods) > 1:
        about = "A new study: update on the periods so far and test on the next, as your hospital would have lived it."
        if st.button("Replay the periods in order", icon=":material/fast_forward:", help=about):
            replay = protocol.with_(replay=True, fractions=[1.0], repeats=2, test_where={})
            start(results.study.with_(protocol=replay), f"Replay: {', '.join(results.outcomes)}")
    if len(state.monitored):
        make = partial(render_committee_pdf, results, outcome)
        make_and_download("Two pages for the committee", make, file_name(f"{outcome} {state.period}", ".pdf"))
    link("Drift", "Watch another model" if protocol.monitors else "Watch a model in use", watch="1")


def _newer_export(results: Results) -> None:
    """If the cohort has been given other files since, offer to check those with the same choices."""
    study = results.study
    stored = store.owner(study.cohort)
    if not (stored and study.protocol.monitors):
        return
    files = [path for key in FILE_KEYS if (path := getattr(stored.cohort, key))]
    checked = (results.folder / "run.json").stat().st_mtime
    if all(path in study.files() and (not path.exists() or path.stat().st_mtime <= checked) for path in files):
        return
    with st.container(horizontal=True, vertical_alignment="center", border=True):
        st.markdown(f"**{literal(stored.name)}** has a newer export. The status below is that of the earlier one.")
        if st.button("Check the newer export", type="primary"):
            run = store.find_run(results.folder.name)
            cohort = with_earlier_answers(stored.cohort, run.study_to_repeat().cohort)
            ignore = [name for name in study.cohort.ignore if name in tables_of(cohort).variables]
            start(study.with_(cohort=cohort.with_(ignore=ignore, match=study.cohort.match)), run.name)


def _checks(results: Results, outcome: str) -> None:
    tables = [monitoring.changed_inputs(results, outcome), monitoring.statuses(results, outcome)]
    shown = [each.title for each in remembered(monitoring.charts)(results, outcome)]
    charts = [each(results, outcome) for each in (monitoring.evidence, monitoring.predictions, monitoring.alert_rate)]
    if any(len(each.table) for each in tables):
        show_all(tables, "")
    if charts := [each for each in charts if len(each.table) and each.title not in shown]:
        show_all(charts, "", across=2)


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
