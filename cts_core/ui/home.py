"""The home page: what CTS is for, the demo, and the way back to earlier studies."""

from functools import partial

import streamlit as st

from cts_core.ui import stored
from cts_core.ui.frame import link, page
from cts_core.ui.runs import open_run, start
from cts_core.ui.text import literal
from cts_core.workspace import demo, store

_EXAMPLES: dict[demo.Example, str] = {
    "stays": "One row per stay",
    "long": "Measurements: a row for each",
    "wide": "Measurements: a column per variable",
}
_STATES = {"finished": "green", "running": "blue", "queued": "blue", "failed": "red"}
_RECENT = 8


def home_page() -> None:
    page("Home", "Borrow a model, adapt it, or train your own?")
    st.markdown(
        "With few patients, a model from elsewhere may beat one of your own, or it may not. Reusing what was learnt "
        "elsewhere, the **source**, is called **transfer**. CTS tries both ways on your patients, says which is "
        "better and how sure that is, and writes the report."
    )
    for problem in store.unreadable():
        st.warning(literal(problem))
    left, right = st.columns(2, border=True)
    with left:
        st.subheader("See it work", anchor=False)
        st.markdown(f"{demo.DEMO.about} The patients are simulated.")
        with st.container(horizontal=True, vertical_alignment="bottom"):
            wanted = st.button("Run the demo", type="primary", icon=":material/play_arrow:")
            about = "The size of the simulated cohort, over both hospitals. Larger takes longer."
            stays = st.number_input("Simulated stays", 300, 100_000, demo.STAYS, 500, help=about, width=170)
    with right:
        st.subheader("Use your own patients", anchor=False)
        st.markdown("One table with a row per stay is enough. It stays on this computer.")
        link("Cohorts", "Upload a cohort", add="1")
        with st.popover("Example files", icon=":material/download:", type="tertiary"):
            for layout, label in _EXAMPLES.items():
                content = partial(demo.example_file, layout)
                st.download_button(label, content, f"simulated-{layout}.csv", "text/csv", on_click="ignore")
    if wanted:
        _run(demo.DEMO, stays)
    _studies()
    _papers(stays)


def _run(experiment: demo.Experiment, stays: int) -> None:
    with st.spinner("Simulating the cohort"):
        study = demo.study(experiment, demo.cohort(stays).cohort)
    start(study, f"{experiment.title}, {stays:,} simulated stays", experiment.page)


def _studies() -> None:
    if runs := store.runs():
        st.header("Your studies", anchor=False)
        training = any(run.status().active for run in runs[:_RECENT])
        st.fragment(_recent, run_every=2 if training else None)()


def _recent() -> None:
    runs = store.runs()
    names = stored.labels(runs)
    with st.container(gap=None):
        for run in runs[:_RECENT]:
            state = run.status().state
            with st.container(horizontal=True, vertical_alignment="center"):
                if st.button(
                    literal(names[run.key]), f"open:{run.key}", type="tertiary", icon=":material/folder_open:"
                ):
                    open_run(run)
                st.caption(f":{_STATES.get(state, 'orange')}-badge[{state}] {run.created:%d %b %Y, %H:%M}")
    if len(runs) > _RECENT:
        link("Compare", f"All {len(runs)} studies")


def _papers(stays: int) -> None:
    st.header("The published experiments", anchor=False)
    st.caption("Each follows its paper, on the simulated cohort. Some take several minutes.")
    for position, experiment in enumerate(demo.PAPERS):
        if position % 4 == 0:
            columns = st.columns(4)
        with columns[position % 4]:
            if st.button(experiment.title, icon=":material/play_arrow:", width="stretch"):
                _run(experiment, stays)
            st.caption(experiment.about)
