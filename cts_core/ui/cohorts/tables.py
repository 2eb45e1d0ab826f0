"""The tab for a cohort's further tables: what became of each one's rows, and adding, changing and removing them."""

import re
from functools import partial
from itertools import count

import streamlit as st

from cts_core.data.cohort import Cohort
from cts_core.data.tables import Tables
from cts_core.io.frames import Account
from cts_core.ui.cohorts import files
from cts_core.ui.cohorts.change import change, form_key
from cts_core.ui.cohorts.codebook import forgetting
from cts_core.ui.cohorts.database import query_field
from cts_core.ui.cohorts.fields import text_field
from cts_core.ui.cohorts.table_roles import likely_roles, own_tables, table_form, taken_names
from cts_core.ui.shared.queries import show_queries
from cts_core.ui.shared.text import bullets, explained, literal
from cts_core.workspace import database, trial, uploads
from cts_core.workspace.labels import table_in_words
from cts_core.workspace.store import StoredCohort


def more_tables(chosen: StoredCohort, tables: Tables | None) -> None:
    """The “More tables” tab. `tables` is None if the cohort cannot be loaded, which may be a table's fault."""
    cohort = chosen.cohort
    if not cohort.omop and cohort.has_layout():
        st.info("These files are in a standard layout, which takes no further tables.")
        return
    accounts = {account.name: account for account in (tables.accounts if tables is not None else ())}
    added = own_tables(cohort)
    bullets(account.message for name, account in accounts.items() if name not in added)
    for name in added:
        with st.container(border=True, gap="xsmall"), explained():
            _table(chosen, name, accounts.get(name))
    if not added:
        st.markdown(
            "Laboratory results, diagnoses and drugs can stay in tables of their own, linked by stay or by patient. "
            "Each stay sees only the rows that were known at its prediction time."
        )
    files.uploader("Add a table", f"You then say what its columns are. {files.FORMATS}", partial(_add, chosen))
    if cohort.database:
        with st.expander("Or query the database for one"), explained():
            _add_query(chosen)


def _table(chosen: StoredCohort, name: str, account: Account | None) -> None:
    cohort = chosen.cohort
    key = f"{form_key(chosen)}:table:{name}"
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"**{literal(name)}**: {literal(table_in_words(cohort.tables[name]))}.", width="stretch")
        if st.button("Remove", f"{key}:remove", type="tertiary"):
            others = {other: table for other, table in cohort.tables.items() if other != name}
            change(chosen, forgetting(cohort, account.variables if account else ()).with_(tables=others))
    if account:
        st.markdown(literal(account.message))
    panel = st.expander(literal(f"Change or replace {name}"), key=f"{key}:open", on_change="rerun", type="compact")
    if not panel.open:
        return
    with panel:
        with explained():
            table = table_form(cohort, name, key)
            is_changed = table.model_dump() != cohort.tables[name].model_dump()
            with st.container(horizontal=True, vertical_alignment="center"):
                if st.button("Save this table", f"{key}:save", type="primary") and is_changed:
                    change(chosen, cohort.with_(tables=cohort.tables | {name: table}))
                if is_changed:
                    st.markdown(":orange[These changes are not saved yet.]", width="content")
        if not cohort.tables[name].query:
            about = "It takes the place of this table's file. You see what it changes first."
            files.uploader(literal(f"Newer export of {name}"), about, partial(_replace, chosen, name))


def _add(chosen: StoredCohort, file: str, content: bytes) -> None:
    cohort = chosen.cohort
    path = uploads.save_upload(chosen.folder, file, content)
    table = {"file": path, **likely_roles(cohort, path)}
    change(chosen, cohort.with_(tables=cohort.tables | {_free_name(file, cohort): table}))


def _add_query(chosen: StoredCohort) -> None:
    cohort = chosen.cohort
    key = f"{form_key(chosen)}:new table"
    name = text_field("Call the table", "", f"{key}:name", placeholder="for example: labs", max_chars=36, width=320)
    query = query_field("Query for the table", "", key)
    if not query:
        return
    name = _free_name(name, cohort)
    alone = database.one_table(cohort, name, query)
    show_queries(alone)
    if st.button("Read this table", type="primary"):
        with st.spinner("Reading the database"):
            path = database.read_again(chosen, alone).files()[f"tables.{name}"]
        table = {"file": path, "query": query, **likely_roles(cohort, path)}
        change(chosen, cohort.with_(tables=cohort.tables | {name: table}))


def _replace(chosen: StoredCohort, name: str, file: str, content: bytes) -> None:
    path = uploads.save_upload(chosen.folder, file, content)
    change(chosen, trial.with_newer(chosen.cohort, {f"tables.{name}": path}), is_export=True)


def _free_name(file: str, cohort: Cohort) -> str:
    """A name for a table, made from its file's name, that no other table has."""
    name = " ".join(re.findall(r"\w+", files.stem(file)))[:36].strip() or "table"
    candidates = (name if number == 1 else f"{name} {number}" for number in count(1))
    return next(candidate for candidate in candidates if candidate.casefold() not in taken_names(cohort))
