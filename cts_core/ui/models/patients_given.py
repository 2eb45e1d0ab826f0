"""Where the patients to be scored come from: an upload for each of the model's tables, or a stored cohort."""

from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from cts_core.data.cohort import Cohort
from cts_core.data.files import FurtherTable
from cts_core.io.omop.reading import OMOP_TABLES
from cts_core.issues import merge
from cts_core.models.card import Card
from cts_core.models.model import Model
from cts_core.models.scoring import Predictions
from cts_core.parts import digest
from cts_core.ui.shared import stored
from cts_core.ui.shared.numbers import Accepts, number_field
from cts_core.ui.shared.text import literal
from cts_core.wording import joined
from cts_core.workspace import store, uploads
from cts_core.workspace.labels import LABELS, table_in_words

_UPLOADS = "Files that I upload"
_STORED = "A cohort on the Cohorts page"
_COHORT_ID = Accepts(whole=True, at_least=0)


@dataclass(frozen=True)
class Uploads:
    files: dict[str, UploadedFile]
    """By the keys of `Cohort.files`."""
    keys: dict[str, Any] = field(default_factory=dict)

    @property
    def identity(self) -> str:
        return digest([upload.file_id for upload in self.files.values()], repr(self.keys))

    def score(self, model: Model, answers: dict[str, Any], scratch: Path) -> Predictions:
        paths = {key: uploads.save_upload(scratch, file.name, file.getvalue()) for key, file in self.files.items()}
        stays = paths.pop("stays")
        events = paths.pop("events", None)
        tables = {key.removeprefix("tables."): {"file": path} for key, path in paths.items()}
        keys = self.keys | ({"tables": tables} if tables else {})
        return model.score(stays, events, **merge(keys, answers))


@dataclass(frozen=True)
class FromCohort:
    cohort: Cohort

    @property
    def identity(self) -> str:
        return digest(self.cohort.model_dump_json())

    def score(self, model: Model, answers: dict[str, Any], scratch: Path) -> Predictions:
        # The cohort's own `match` and `trusted` are for its studies, so an answer replaces them and does not add.
        said: dict[str, Any] = self.cohort.as_written() | {"match": {}, "trusted": []}
        return model.score(self.cohort, **{key: merge(said.get(key), value) for key, value in answers.items()})


def patients_given(card: Card) -> Uploads | FromCohort | None:
    """Ask for the patients to score. Returns None until every table that the model reads is there."""
    if card.tables and st.radio("Score", [_UPLOADS, _STORED], horizontal=True, key=f"given:{card.id}") == _STORED:
        return _stored_cohort(card)
    return _uploads(card)


def _own_tables(card: Card) -> list[str]:
    """The model's further tables, apart from those that OMOP gives."""
    return [name for name in card.tables if not ("omop" in card.reading and name in OMOP_TABLES)]


def _uploads(card: Card) -> Uploads | None:
    places = cycle(st.columns(2))
    keys = {}
    is_one_table = "per_stay" in card.reading
    if "omop" in card.reading:
        about = "A zip or tar file. For a folder or a database, add it as a cohort, and score that."
        files = {"stays": next(places).file_uploader("New patients, as an archive of OMOP tables", help=about)}
        with next(places):
            trained_on = card.reading["omop"]["cohort"]
            number = number_field(LABELS["omop"], trained_on, f"omop:{card.id}", _COHORT_ID, required=True, width=200)
        keys["omop"] = {"cohort": number}
    else:
        about = "One patient is enough. No outcome is needed."
        label = "New patients, a row for each time" if is_one_table else "New patients, a row each"
        files = {"stays": next(places).file_uploader(label, help=about)}
    over_time = any(entry.series for entry in card.codebook.columns.values()) or card.rolling
    in_further_tables = card.tables and "time" not in card.reading
    if over_time and not (is_one_table or in_further_tables):
        about = "All that has been measured so far, with its times." if card.rolling else "Optional."
        files["events"] = next(places).file_uploader("Their measurements over time", help=about)
    needed = {"stays", "events"}.intersection(files) if card.rolling else {"stays"}
    for name in _own_tables(card):
        about = f"With the same columns as in training: {table_in_words(card.tables[name])}."
        files[f"tables.{name}"] = next(places).file_uploader(literal(f"Their {name}"), help=literal(about))
        needed.add(f"tables.{name}")
    if all(files[key] for key in needed):
        return Uploads({key: upload for key, upload in files.items() if upload}, keys)
    if _own_tables(card):
        st.caption(
            "Every table is needed. If these patients have no rows in one, upload its header alone. "
            "If your columns have other names, add the files as a cohort, and score that."
        )
    elif card.rolling:
        st.caption(_how_far(card))
    return None


def _how_far(card: Card) -> str:
    end = card.reading.get("end")
    until = f"its end in “{literal(end)}” or, where that is blank or absent, " if end else ""
    return (
        "Upload the patients to see where each stay stands now, and one patient's risk over time. "
        f"A stay is predicted until {until}its last measurement."
    )


def _under_the_models_names(card: Card, cohort: Cohort, key: str) -> Cohort:
    """A table is named after its file, so the user says which of the cohort's are those that the model reads."""
    tables = dict(cohort.tables)
    places = cycle(st.columns(3))
    for name in _own_tables(card):
        spare = _spare(card, tables)
        if name in tables or not spare:
            continue
        label = literal(f"The model's “{name}” is the table")
        if chosen := next(places).selectbox(label, spare, None, key=f"{key}:table:{name}"):
            tables[name] = tables.pop(chosen)
    # An outcome of codes would still name its table in the old way, and scoring needs none.
    return cohort if tables.keys() == cohort.tables.keys() else cohort.with_(tables=tables, outcomes={})


def _spare(card: Card, tables: dict[str, FurtherTable]) -> list[str]:
    """The user's tables that the model does not read under their names."""
    return [name for name, table in tables.items() if table.file and name not in card.tables]


def _stored_cohort(card: Card) -> FromCohort | None:
    cohorts = {saved.key: saved for saved in store.cohorts() if saved.confirmed}
    names = stored.labels(list(cohorts.values()))
    key = st.selectbox("Cohort to score", list(cohorts), None, names.__getitem__, key=f"scored:{card.id}", width=420)
    if key is None:
        return None
    cohort = cohorts[key].cohort
    cohort = _under_the_models_names(card, cohort, f"scored:{card.id}:{key}")
    has = {*cohort.tables, *(OMOP_TABLES if cohort.omop else ())}
    if lacking := [f"“{name}”" for name in card.tables if name not in has]:
        advice = "Add each in “More tables” on the Cohorts page."
        if _spare(card, cohort.tables):
            advice = "Choose each above, or add it in “More tables” on the Cohorts page."
        if "omop" in card.reading and not cohort.omop:
            advice = "The model learnt from OMOP, so choose a cohort in OMOP."
        st.info(literal(f"This cohort lacks the model's {joined(lacking)}. {advice}"))
        return None
    if cohorts[key].simulated:
        st.caption(":orange-badge[Simulated data] These patients are made up.")
    st.caption("Its tables are read with the model's look-backs and code lengths, whatever the cohort's own are.")
    return FromCohort(cohort)
