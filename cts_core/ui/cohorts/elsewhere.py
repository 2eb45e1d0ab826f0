"""Adding a cohort that is no single table: OMOP's files, or a database. Only a click connects to one."""

from pathlib import Path
from typing import Any

import streamlit as st

from cts_core.data import fetching
from cts_core.data.cohort import Cohort
from cts_core.io.omop.schema import Omop
from cts_core.ui.cohorts import files, omop
from cts_core.ui.cohorts.database import query_field, variable_field
from cts_core.ui.shared import address
from cts_core.ui.shared.choices import belong_to
from cts_core.ui.shared.queries import show_queries
from cts_core.ui.shared.text import explained
from cts_core.workspace import database, store, uploads
from cts_core.workspace.labels import LABELS
from cts_core.workspace.store import StoredCohort

_KEY = "elsewhere"


def from_elsewhere() -> None:
    """Nothing that is typed here is saved before the cohort is, since it might be a URL with its password."""
    belong_to(None)
    panel = st.expander("Is your data in OMOP, or in a database?", key=_KEY, on_change="rerun", type="compact")
    if not panel.open:
        return
    ways = {
        "OMOP files": _omop_files,
        "An OMOP database": _omop_database,
        "My own queries": _own_query,
        "A study file with queries": _study_file,
    }
    with panel, explained():
        way = st.radio("Read from", list(ways), horizontal=True, key=f"{_KEY}:way")
        ways[way]()


def _open(stored: StoredCohort) -> None:
    address.put(cohort=stored.key)
    st.rerun()


def _omop_files() -> None:
    def keep(name: str, content: bytes) -> None:
        def fill(folder: Path) -> Cohort:
            return omop.first_cohort(uploads.save_upload(folder, name, content))

        address.put(cohort=store.add_cohort(files.stem(name), fill).key)

    st.caption("Version 5.3 or 5.4, with a CSV or Parquet file for each table, COHORT among them.")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        about = "Its whole path, on the computer that runs CTS. Its files are read where they are, and never changed."
        typed = st.text_input("Folder of the OMOP tables", help=about, key=f"{_KEY}:folder")
        wanted = st.button("Open the folder", type="primary")
    if wanted:
        with explained():
            folder = omop.folder_at(typed)
            _open(store.add_cohort(folder.name, lambda _: omop.first_cohort(folder)))
    files.uploader("Or an archive of them", "A zip or tar file.", keep)


def _omop_database() -> None:
    first, second, third = st.columns([3, 2, 2], vertical_alignment="bottom")
    with first:
        variable = variable_field(None, _KEY)
    schemas: dict[str, Any] = {}
    for place, name, blank in ((second, "cdm_schema", "the default"), (third, "cohort_schema", "the same")):
        if typed := place.text_input(LABELS[name], placeholder=blank, key=f"{_KEY}:{name}").strip():
            schemas[name] = typed
    if not variable:
        return
    settings = Omop.parse({"cohort": 0, **schemas}, "the schemas")
    cohort = Cohort.parse({"database": variable, "omop": settings}, "this form")
    sizes_key = f"{_KEY}:cohorts:{variable}:{settings.schema_of('cohort')}"
    if st.button("List its cohorts", help="Connects, and counts the rows of the COHORT table by cohort."):
        with st.spinner("Counting the cohorts"):
            st.session_state[sizes_key] = fetching.omop_cohorts(variable, settings.schema_of("cohort"))
    if sizes_key not in st.session_state:
        return
    if not st.session_state[sizes_key]:
        st.info("Its COHORT table has no rows. Generate a cohort first, for example in ATLAS.")
        return
    with st.container(width=360):
        chosen = omop.choose_cohort(st.session_state[sizes_key], None, sizes_key)
    _read(cohort.with_(omop=settings.with_(cohort=chosen)), f"OMOP cohort {chosen}")


def _own_query() -> None:
    variable = variable_field(None, _KEY)
    query = query_field("Query for the stays", "", _KEY)
    st.caption("It gives a row per stay. Queries for laboratory results or diagnoses come later, under “More tables”.")
    if variable and query:
        _read(Cohort.parse({"database": variable, "stays": {"query": query}}, "this form"), "Stays from the database")


def _study_file() -> None:
    about = "Its cohort is taken: the queries, roles, outcomes and rules. Opening it runs nothing."
    if upload := st.file_uploader("The study file (.toml)", help=about, key=f"{_KEY}:study"):
        _read(database.cohort_in(upload.getvalue()), Path(upload.name).stem)


def _read(cohort: Cohort, name: str) -> None:
    show_queries(cohort)
    if st.button("Read the database", type="primary"):
        with st.spinner("Reading the database"):
            stored = database.add_cohort(name, cohort)
        _open(stored)
