"""Giving a stored cohort its files: the first upload, the measurements, and a newer export."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import streamlit as st

from cts_core.data.codebook import Codebook, changes, renewed
from cts_core.data.cohort import Cohort
from cts_core.data.reading.format import Ambiguous
from cts_core.errors import InputError
from cts_core.storage import write_text
from cts_core.ui import address
from cts_core.ui.codebook_form import ask, review
from cts_core.ui.loading import tables_of
from cts_core.ui.text import explained, literal
from cts_core.workspace import store
from cts_core.workspace.store import StoredCohort

FORMATS = "CSV, Excel, Parquet, SPSS, Stata or SAS, zipped or not."
_SUFFIXES = re.compile(r"(?i)(\.(csv|tsv|psv|txt|rpt|xlsx?|parquet|z?sav|dta|sas7bdat|xpt|gz|tgz|tar|zip))+$")
_CODEBOOK, _EARLIER_CODEBOOK = "codebook.json", "codebook-before-export.json"
_MEASUREMENT_KEYS = ("events", "time", "variable", "value", "unit", "events_id", "events_sheet")


def uploader(label: str, about: str, keep: Callable[[str, bytes], None]) -> None:
    """The file is kept at once, since a reload would lose it. A new key then empties the widget."""
    key = f"upload:{label}:{st.session_state.get('uploads', 0)}"

    def arrived() -> None:
        if file := st.session_state[key]:
            st.session_state["uploads"] = st.session_state.get("uploads", 0) + 1
            with explained():
                keep(file.name, file.getvalue())

    st.file_uploader(label, key=key, help=about, on_change=arrived)


def add_cohort(name: str, content: bytes) -> None:
    def fill(folder: Path) -> Cohort:
        return Cohort(stays=store.save_upload(folder, name, content))

    address.put(cohort=store.add_cohort(_SUFFIXES.sub("", name) or name, fill).key)


def measurements(chosen: StoredCohort) -> None:
    """An upload box for the measurements, or the means to take them away."""

    def keep(name: str, content: bytes) -> None:
        _replace(chosen, lambda folder: chosen.cohort.with_(events=store.save_upload(folder, name, content)))

    if not chosen.cohort.events:
        about = f"Vital signs and laboratory results: a row per measurement, or a column per variable. {FORMATS}"
        uploader("Measurements over time, if you have them", about, keep)
    elif st.button("Use no measurements, or another file", type="tertiary", icon=":material/close:"):
        _confirm_removal(chosen)


@st.dialog("Remove the measurements?")
def _confirm_removal(chosen: StoredCohort) -> None:
    assert chosen.cohort.events
    st.markdown(
        f"{literal(chosen.cohort.events.name)} will be taken out of this cohort, and deleted unless a study still "
        "needs it. Finished studies stay as they are. You can then upload another file."
    )
    with st.container(horizontal=True):
        if st.button("Remove them", type="primary"):
            _replace(chosen, lambda _: chosen.cohort.with_(**dict.fromkeys(_MEASUREMENT_KEYS)))
            st.rerun()
        if st.button("Keep them"):
            st.rerun()


def data_dictionary(chosen: StoredCohort) -> None:
    """An upload box for the data dictionary of a REDCap export."""

    def keep(name: str, content: bytes) -> None:
        _replace(chosen, lambda folder: chosen.cohort.with_(data_dictionary=store.save_upload(folder, name, content)))

    about = "It gives the fields their labels, and the coded answers their words. A new one replaces the last."
    uploader("REDCap's data dictionary, if the stays come from REDCap", about, keep)


def _replace(chosen: StoredCohort, fill: Callable[[Path], Cohort]) -> StoredCohort:
    replaced = chosen.replace_files(fill)
    address.put(cohort=replaced.key)  # The demo's cohort is copied, not changed.
    st.cache_resource.clear()  # The old file's patients must not linger in memory.
    st.cache_data.clear()
    return replaced


def keep_codebook(chosen: StoredCohort, codebook: Codebook, name: str = _CODEBOOK) -> None:
    path, content = chosen.folder / name, codebook.model_dump_json(indent=1)
    if not path.is_file() or path.read_text("utf-8") != content:
        write_text(path, content)


def newer_export(chosen: StoredCohort) -> None:
    st.markdown(
        "The newer files take over this cohort's codebook, outcomes and rules, and you are asked only about what "
        "changed. Earlier studies stay as they are."
    )
    labels = {"stays": "Newer stays"} | ({"events": "Newer measurements"} if chosen.cohort.events else {})
    uploads = {
        key: place.file_uploader(label, key=f"newer:{key}:{chosen.cohort.stays}")
        for place, (key, label) in zip(st.columns(2), labels.items(), strict=False)
    }
    if not st.button("Replace with a newer export", type="primary", disabled=not all(uploads.values())):
        return

    def fill(folder: Path) -> Cohort:
        paths = {key: store.save_upload(folder, file.name, file.getvalue()) for key, file in uploads.items() if file}
        newer = renewed(chosen.cohort, **paths)
        with suppress(Ambiguous):  # The page asks that next.
            tables_of(newer)
        return newer

    before = review(chosen.cohort)[0]
    try:
        replaced = _replace(chosen, fill)
    except InputError as mistake:
        raise InputError(f"Nothing was replaced. {mistake}") from None
    keep_codebook(replaced, before, _EARLIER_CODEBOOK)
    st.rerun()


def is_renewing(chosen: StoredCohort) -> bool:
    """Whether a newer export has come, and what it changed has not all been answered."""
    return not chosen.confirmed and (chosen.folder / _EARLIER_CODEBOOK).is_file()


def what_changed(chosen: StoredCohort) -> None:
    """Ask about each change. The cohort can be trained on again once none is left."""
    path, now = chosen.folder / _EARLIER_CODEBOOK, review(chosen.cohort)[0]
    before = Codebook.model_validate_json(path.read_bytes())
    if not (points := list(changes(before, now))):
        chosen.update(confirmed=True)
        path.unlink()
        st.toast("The newer export has taken the place of the last one.")
        st.rerun()
    st.info("The newer export differs from the last one. Everything else has been kept.")
    if pressed := ask(points, f"changes:{chosen.key}"):
        point, answer = pressed
        cohort = answer.apply(chosen.cohort)
        settled = review(cohort)[0].columns.get(point.column)
        columns = {name: entry for name, entry in before.columns.items() if name != point.column}
        chosen.update(cohort=cohort)
        keep_codebook(
            chosen, Codebook(columns=columns | ({point.column: settled} if settled else {})), _EARLIER_CODEBOOK
        )
        st.rerun()
