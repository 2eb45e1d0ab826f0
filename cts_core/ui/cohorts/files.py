"""Giving a stored cohort its files: the first upload, the measurements, and a newer export."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import streamlit as st

from cts_core.data.codebook import Codebook
from cts_core.data.cohort import Cohort
from cts_core.data.roles import guess_roles
from cts_core.errors import InputError
from cts_core.storage import write_text
from cts_core.ui.cohorts import omop
from cts_core.ui.cohorts.change import change, form_key
from cts_core.ui.cohorts.fields import text_field
from cts_core.ui.cohorts.roles import USUAL_WINDOW
from cts_core.ui.cohorts.table_roles import own_tables
from cts_core.ui.shared import address, stored, ways_in
from cts_core.ui.shared.text import explained, literal
from cts_core.workspace import store, trial, uploads
from cts_core.workspace.labels import ROLES_OF_MEASUREMENTS
from cts_core.workspace.store import StoredCohort

FORMATS = "CSV, Excel, Parquet, SPSS, Stata or SAS, zipped or not."
_SUFFIXES = re.compile(r"(?i)(\.(csv|tsv|psv|txt|rpt|xlsx?|parquet|z?sav|dta|sas7bdat|xpt|gz|tgz|tar|zip))+$")


def uploader(label: str, about: str, keep: Callable[[str, bytes], None]) -> None:
    """An upload box whose file goes to `keep` at once, since a reload would lose it. A new key then empties the box."""
    n_uploads = st.session_state.get("uploads", 0)
    if file := st.file_uploader(label, key=f"upload:{label}:{n_uploads}", help=about):
        st.session_state["uploads"] = n_uploads + 1
        with explained():
            keep(file.name, file.getvalue())
            st.rerun()


def add_cohort(name: str, content: bytes) -> None:
    def fill(folder: Path) -> Cohort:
        path = uploads.save_upload(folder, name, content)
        with suppress(InputError):  # It is not an archive of OMOP tables.
            return omop.first_cohort(path)
        cohort = Cohort(stays=path)
        return cohort.with_(rolling={}) if ways_in.taken().repeats else cohort

    address.put(cohort=store.add_cohort(stem(name), fill).key)


def stem(name: str) -> str:
    """A file's name without the endings that say its format."""
    return _SUFFIXES.sub("", name) or name


def measurements(chosen: StoredCohort) -> None:
    """An upload box for the measurements, or the means to take them away."""

    def keep(name: str, content: bytes) -> None:
        cohort = chosen.cohort.with_(events=uploads.save_upload(chosen.folder, name, content))
        change(chosen, _with_likely_roles(cohort) if chosen.confirmed else cohort)

    if not chosen.cohort.events:
        about = f"Vital signs and laboratory results: a row per measurement, or a column per variable. {FORMATS}"
        label = "Measurements over time, if you have them"
        if chosen.cohort.rolling:
            label = "Scores and measurements over time"
        uploader(label, about, keep)
    elif st.button("Use no measurements, or another file", type="tertiary", icon=":material/close:"):
        if chosen.confirmed:
            _remove_measurements(chosen)
        else:
            _confirm_removal(chosen)


def _with_likely_roles(cohort: Cohort) -> Cohort:
    """The cohort with the likeliest roles for its new measurements. The user sees them before they apply."""
    written = cohort.model_dump(include={"decimal", "dates", "sheet", "encoding", "events_sheet"})
    guessed = {}
    with suppress(InputError):  # Trying the change says what is wrong with the file.
        guessed = guess_roles(*cohort.sources(), **written)
    roles = {role: column for role, column in guessed.items() if role not in cohort.as_written()}
    cohort = cohort.with_(**roles)
    return cohort if cohort.rolling else cohort.at_hour(cohort.window_hours or USUAL_WINDOW)


def _remove_measurements(chosen: StoredCohort) -> None:
    change(chosen, chosen.cohort.with_(**dict.fromkeys(["events", "events_sheet", *ROLES_OF_MEASUREMENTS])))


@st.dialog("Remove the measurements?")
def _confirm_removal(chosen: StoredCohort) -> None:
    """Ask first, since a cohort that is not confirmed yet has no previous version to go back to."""
    name = chosen.cohort.files()["events"].name
    st.markdown(f"{literal(name)} will be taken out of this cohort. You can then upload another.")
    with st.container(horizontal=True):
        if st.button("Remove them", type="primary"):
            _remove_measurements(chosen)
        if st.button("Keep them"):
            st.rerun()


def data_dictionary(chosen: StoredCohort) -> None:
    """An upload box for the data dictionary of a REDCap export."""

    def keep(name: str, content: bytes) -> None:
        change(chosen, chosen.cohort.with_(data_dictionary=uploads.save_upload(chosen.folder, name, content)))

    about = "It gives the fields their labels, and the coded answers their words. A new one replaces the last."
    uploader("REDCap's data dictionary, if the stays come from REDCap", about, keep)


def keep_codebook(chosen: StoredCohort, codebook: Codebook) -> None:
    """Save the codebook in the cohort's folder, if it has changed."""
    path = chosen.folder / "codebook.json"
    content = codebook.model_dump_json(indent=1)
    if not path.is_file() or path.read_text("utf-8") != content:
        write_text(path, content)


def newer_export(chosen: StoredCohort) -> None:
    st.markdown(
        "The newer files take over this cohort's codebook, outcomes and rules. You see what they change before "
        "anything is replaced, and can go back afterwards."
    )
    labels = {"stays": "Newer archive of the OMOP tables" if chosen.cohort.omop else "Newer stays"}
    if chosen.cohort.events:
        labels["events"] = "Newer measurements"
    labels |= {f"tables.{name}": literal(f"Newer {name}") for name in own_tables(chosen.cohort)}
    if chosen.cohort.tables and len(labels) > 1:
        st.caption("All are needed, or the new stays would have no rows. One alone is replaced under “More tables”.")
    places = cycle(st.columns(2))
    given = {
        key: next(places).file_uploader(label, key=f"{form_key(chosen)}:newer:{key}") for key, label in labels.items()
    }
    if st.button("Replace with a newer export", type="primary", disabled=not all(given.values())):
        files = {key: file for key, file in given.items() if file}
        paths = {key: uploads.save_upload(chosen.folder, file.name, file.getvalue()) for key, file in files.items()}
        change(chosen, trial.with_newer(chosen.cohort, paths), is_export=True)
    if chosen.cohort.omop:
        with st.container(horizontal=True, vertical_alignment="bottom"):
            typed = text_field("Or a newer folder of the OMOP tables", "", f"{form_key(chosen)}:newer:folder")
            wanted = st.button("Replace with this folder")
        if wanted:
            stored.release_memory()  # The same folder may hold other files by now.
            change(chosen, trial.with_newer(chosen.cohort, {"stays": omop.folder_at(typed)}), is_export=True)
