"""The Cohorts page: was my file understood, and who is in it?"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

import pandas as pd
import streamlit as st

from cts_core.data.cohort import Cohort
from cts_core.data.fetching import queries
from cts_core.data.tables import Tables
from cts_core.execution import cache
from cts_core.io import download
from cts_core.io.format import Ambiguous
from cts_core.parts import digest
from cts_core.report import patients
from cts_core.report.exhibit import Exhibit
from cts_core.rounding import plain
from cts_core.storage import home
from cts_core.studies import describe
from cts_core.ui.cohorts import files
from cts_core.ui.cohorts.change import (
    asking,
    change,
    commit,
    discard,
    form_key,
    previous_version,
    removals,
    waiting_change,
    with_answer,
)
from cts_core.ui.cohorts.codebook import as_described, codebook_form, review
from cts_core.ui.cohorts.daily import daily_form
from cts_core.ui.cohorts.database import newer_rows
from cts_core.ui.cohorts.elsewhere import from_elsewhere
from cts_core.ui.cohorts.expressions import derived_form, keep_form
from cts_core.ui.cohorts.outcomes import outcome_form
from cts_core.ui.cohorts.roles import format_form, is_one_table, roles_form
from cts_core.ui.cohorts.rolling import rolling_form
from cts_core.ui.cohorts.rules import inclusion_form
from cts_core.ui.cohorts.table_roles import own_tables, tables_form
from cts_core.ui.cohorts.tables import more_tables
from cts_core.ui.shared import address, stored, ways_in
from cts_core.ui.shared.frame import link, page
from cts_core.ui.shared.loading import BY_CONTENT, tables_of
from cts_core.ui.shared.text import bullets, counted, explained, literal
from cts_core.ui.shared.widgets import show, tabs
from cts_core.wording import joined
from cts_core.workspace import proposals, store
from cts_core.workspace.labels import schedule
from cts_core.workspace.store import StoredCohort

_UNREADABLE = "The cohort cannot be read, as said above. See “Files and roles”, “Newer export” or “Previous version”."
# A cohort with measurements has eleven tabs, which Streamlit's spacing would cut off on a laptop.
_STYLE = '<style>[role="tablist"] { flex-wrap: wrap; gap: 0 0.7rem !important; }</style>'


def cohorts_page() -> None:
    page("Cohorts", "Was my file understood, and who is in it?")
    st.html(_STYLE)
    if not (cohorts := store.cohorts()):
        _add()
        return
    link_asks_to_add = "add" in st.query_params
    with st.container(horizontal=True, vertical_alignment="bottom"):
        chosen = stored.choose("Cohort", cohorts, "cohort")
        _manage(chosen)
        adding = st.toggle("Add another cohort", link_asks_to_add, key=f"adding:{chosen.key}:{link_asks_to_add}")
    if adding:
        _add()
    elif chosen.confirmed:
        _confirmed_cohort(chosen)
    else:
        if not chosen.cohort.omop:
            st.info("Check what each column is, then confirm. If this is the wrong file, delete it under Manage.")
        _files_and_roles(chosen)
    _storage()
    if chosen.waiting and not st.session_state["dialog open"]:
        waiting_change(chosen)


def _storage() -> None:
    panel = st.expander("Storage", key="storage", on_change="rerun", type="compact")
    if panel.open:
        panel.markdown(
            f"Cohorts and studies are kept in {literal(home())}. Intermediate results there take "
            f"{cache.size() / 1e6:,.0f} MB, and at most {plain(cache.limit() / 1e9, 6)} GB. "
            "Clearing them loses no result."
        )
        busy = any(run.status().active for run in store.runs())
        panel.button("Clear intermediate results", on_click=cache.clear, disabled=busy)


def _add() -> None:
    st.markdown(
        "A **cohort** is a table of stays: what was known about each patient, and the outcome. "
        "It has a row for each stay, or for each stay and time."
    )
    if needs := ways_in.taken().needs:
        st.info(needs)
    about = f"{files.FORMATS} Or an archive in the MEDS, YAIB, PhysioNet or MIMIC benchmark layout."
    files.uploader("The stays", about, files.add_cohort)
    st.caption(f"{files.FORMATS} Files are kept on this computer until you delete them.")
    with st.expander("No file at hand?", type="compact"):
        link("Home", "Run the demo, or get example files")
        st.markdown(f"Or fetch real, open ICU data from {literal(download.ADDRESS)}. {literal(download.CREDIT)}")
        if st.button("Download PhysioNet 2012", help="The only time that CTS uses the internet. It sends no data."):
            with explained():
                _fetch_example()
    from_elsewhere()


def _fetch_example() -> None:
    bar = st.progress(0.0, "Downloading")

    def fill(folder: Path) -> Cohort:
        return Cohort(stays=download.download_physionet2012(folder, bar.progress), window_hours=24)

    address.put(cohort=store.add_cohort("PhysioNet 2012", fill, confirmed=True).key)
    st.rerun()


def _manage(chosen: StoredCohort) -> None:
    with st.popover("Manage", icon=":material/edit:", key=f"manage:{chosen.key}"):
        stored.rename_field(chosen, lambda name: chosen.update(name=name))
        if st.button("Delete this cohort", icon=":material/delete:"):
            studies = ", ".join(f"“{run.name}”" for run in chosen.runs())
            also = f" Its studies go too, with their models: {studies}." if studies else ""
            what = f"This removes the files of “{chosen.name}” and all that was computed from them.{also}"
            stored.confirm_deletion(what, chosen.delete)


def _asking(chosen: StoredCohort, key: str) -> AbstractContextManager[None]:
    return asking(key, lambda keys: change(chosen, with_answer(chosen.cohort, keys)))


def _files_and_roles(chosen: StoredCohort) -> None:
    """The files and the roles of their columns, with a button that confirms or saves them."""
    cohort = chosen.cohort
    key = f"{form_key(chosen)}:roles"
    roles = st.container()
    measurements = st.container()
    if not cohort.omop:  # The standard says how its tables are written.
        with st.expander("How the files are written", type="compact"), explained():
            cohort = format_form(cohort, f"{key}:{digest(cohort.model_dump_json())}")
            files.data_dictionary(chosen)
        if not is_one_table(cohort, key):
            with measurements:
                files.measurements(chosen)
    buttons = st.container()
    with roles, _asking(chosen, key):
        cohort = roles_form(cohort, not chosen.confirmed, key)
        if not chosen.confirmed:  # It has tables only if a study file brought them.
            cohort = tables_form(cohort, list(own_tables(cohort)), key)
        with buttons:
            if chosen.confirmed:
                _save(chosen, cohort, key)
            else:
                _confirm(chosen, cohort, key)


def _confirm(chosen: StoredCohort, cohort: Cohort, key: str) -> None:
    """Confirm the cohort's first version. If reading it raises a question, the click still counts after the answer."""
    if st.button("Use this cohort" if cohort.omop else "Confirm the columns", type="primary"):
        st.session_state[f"{key}:confirming"] = True
    if st.session_state.pop(f"{key}:confirming", False):
        with _asking(chosen, f"{key}:confirm"):
            try:
                commit(chosen, chosen.version(cohort))
            except Ambiguous:
                st.session_state[f"{key}:confirming"] = True
                raise
            st.rerun()


def _save(chosen: StoredCohort, cohort: Cohort, key: str) -> None:
    unsaved = cohort.model_dump() != chosen.cohort.model_dump()
    with st.container(horizontal=True, vertical_alignment="center"):
        # Never disabled: a click must count even while the field that it leaves is still being sent.
        if st.button("Save the changes", f"{key}:save", type="primary") and unsaved:
            change(chosen, cohort)
        if unsaved:
            st.button("Show what is saved", on_click=discard, args=[chosen])
            st.markdown(":orange[These changes are not saved yet.]", width="content")


def _confirmed_cohort(chosen: StoredCohort) -> None:
    """The cohort in a sentence, or why it cannot be loaded; and in either case its tabs."""
    cohort = chosen.cohort
    tables = None
    with _asking(chosen, "reading"):
        tables = tables_of(cohort)
    if tables is not None:
        _overview(chosen, tables)
    elif smaller := removals(cohort, form_key(chosen)):
        change(chosen, smaller)

    def edit(*forms: Callable[[Cohort, Tables, str], Cohort]) -> None:
        if tables is None:
            st.info(_UNREADABLE)
            return
        for form in forms:
            changed = form(cohort, tables, f"{form_key(chosen)}:{form.__name__}")
            if changed.model_dump() != cohort.model_dump():
                change(chosen, changed)

    contents: dict[str, Callable[[], object]] = {
        "Codebook": partial(edit, codebook_form),
        "Who is in it": lambda: st.info(_UNREADABLE) if tables is None else show(_characteristics(cohort)),
        "Define an outcome": partial(edit, outcome_form),
        "Inclusion rules": partial(edit, inclusion_form, keep_form),
        "Derived columns": partial(edit, derived_form),
        "Files and roles": partial(_files_and_roles, chosen),
        "More tables": partial(more_tables, chosen, tables),
    }
    can_repeat = tables is not None and tables.series and not cohort.predict_at
    if cohort.rolling or (can_repeat and not cohort.daily):
        contents["Early warning"] = partial(edit, rolling_form)
    if can_repeat and not cohort.rolling:
        contents["Daily prediction"] = partial(edit, daily_form)
    contents["Newer export"] = partial(newer_rows if queries(cohort) else files.newer_export, chosen)
    contents["Previous version"] = partial(previous_version, chosen)
    tabs(contents, f"cohort tabs:{chosen.key}", "Define an outcome" if _lacks_an_event(cohort) else None)


def _lacks_an_event(cohort: Cohort) -> bool:
    if cohort.omop:  # None of its own columns is an outcome.
        return not cohort.outcomes
    return bool(cohort.rolling) and not proposals.timed_outcomes(cohort)


def _overview(chosen: StoredCohort, tables: Tables) -> None:
    codebook, questions = review(chosen.cohort)
    files.keep_codebook(chosen, codebook)
    with st.container(border=True):
        st.header(_summary(tables, chosen), anchor=False)
        bullets([*_settings(chosen.cohort, tables), *tables.notes])
        if questions:
            st.warning(f"The codebook has {counted(len(questions), 'question')} that could change a study's answer.")
        if chosen.cohort.rolling and not tables.series:
            st.info("Next, add the scores or measurements over time, under “Files and roles”.")
        elif _lacks_an_event(chosen.cohort):
            what = "the warning is for" if chosen.cohort.rolling else "is to be predicted"
            st.info(f"Next, say which event {what}, under “Define an outcome”.")
        else:
            ways_in.next_step(chosen.key)


def _summary(tables: Tables, chosen: StoredCohort) -> str:
    row = ("simulated " if chosen.simulated else "") + ("patient-day" if chosen.cohort.daily else "stay")
    rows = f"{counted(len(tables), row)} of {counted(len(pd.unique(tables.patients)), 'patient')}"
    parts = [counted(tables.stays.shape[1] - len(tables.codes), "column")]
    if tables.codes:
        parts.append(counted(sum(len(codes.names) for codes in tables.codes.values()), "different code"))
    if tables.series:
        parts.append(f"{counted(len(tables.events), 'measurement')} of {counted(len(tables.series), 'variable')}")
    return f"{rows}, with {joined(parts)}."


def _settings(cohort: Cohort, tables: Tables) -> Iterator[str]:
    if cohort.rolling:
        when = schedule(cohort.rolling, cohort.window_hours)
        yield f"Each stay is predicted {when}. A prediction sees only what was measured by then."
    elif cohort.predict_at:
        yield f"Each stay is predicted at its own time, in '{cohort.predict_at}': nothing later reaches a model."
    elif cohort.window_hours:
        yield f"Predictions are made at hour {plain(cohort.window_hours, 6)}: nothing measured later reaches a model."
    if not cohort.patient and not cohort.has_layout() and pd.Index(tables.patients).is_unique:
        yield "No patient id is named, so every stay counts as a different patient."


@st.cache_resource(max_entries=4, hash_funcs=BY_CONTENT, show_spinner=False)
def _characteristics(cohort: Cohort) -> Exhibit:
    tables = as_described(cohort)
    rows = describe.characteristics(tables.predictors(tables.variables))
    return patients.characteristics(rows, pd.DataFrame({"side": ["target"], "outcome": "", "remaining": len(tables)}))
