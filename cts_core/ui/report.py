"""The Report page: what do I give the committee?"""

from functools import partial

import streamlit as st

from cts_core.report.pdf import render_pdf
from cts_core.report.sections import SECTIONS
from cts_core.studies.results import Results
from cts_core.studies.study import Reporting
from cts_core.ui.frame import page
from cts_core.ui.runs import choose_run
from cts_core.ui.text import bullets
from cts_core.ui.widgets import file_name


def report_page() -> None:
    page("Report", "What do I give the committee?")
    if not (results := choose_run()) or results.fits.empty:
        return
    with st.container(border=True):
        st.markdown("A PDF with the verdict on its first page, then the evidence. It holds no patient row, id or date.")
        bullets(f"{outcome}: {results.verdict(outcome).headline}" for outcome in results.outcomes)
        button = st.container()
    report = _reporting(results)
    if results.status["state"] != "finished":
        button.warning("This study has not finished, and every page of its report will say so.")
    button.download_button(
        "Download the PDF",
        partial(render_pdf, results, report),
        file_name(report.title, ".pdf"),
        "application/pdf",
        on_click="ignore",
        type="primary",
        icon=":material/download:",
    )


def _reporting(results: Results) -> Reporting:
    saved = results.study.report

    def kept(name: str) -> dict:
        return {"key": f"report:{results.folder.name}:{name}", "persist_state": "session"}

    left, right = st.columns(2)
    title = left.text_input("Title", saved.title, **kept("title"))
    authors = right.text_input("Authors", saved.authors, placeholder="Who signs the report", **kept("authors"))
    sections = st.pills(
        "Sections",
        list(SECTIONS),
        selection_mode="multi",
        default=saved.sections or list(SECTIONS),
        format_func=SECTIONS.__getitem__,
        help="One that the study has nothing for is left out. TRIPOD+AI is the journals' checklist for such studies.",
        **kept("sections"),
    )
    columns = results.subgroup_columns
    subgroups = st.multiselect(
        "Subgroups",
        columns,
        [name for name in saved.subgroups if name in columns],
        placeholder="Sex, age and the like, where the cohort has them",
        **kept("subgroups"),
    )
    hide = st.toggle("Hide counts from 1 to 10", saved.suppress_small_counts, **kept("hide"))
    st.caption("A count that small could identify a patient. Leave this on if the report will leave your team.")
    return saved.with_(
        title=title.strip() or saved.title,
        authors=authors,
        sections=sections,
        subgroups=subgroups,
        suppress_small_counts=hide,
    )
