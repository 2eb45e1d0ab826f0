"""Patients who could end up on both sides of a split."""

from collections.abc import Iterator

import pandas as pd

from cts_core.data.lookalikes import compared, lookalikes
from cts_core.dataset import Dataset
from cts_core.sources.patients import SourcePatients
from cts_core.studies.audit.findings import Finding, Remedy


def repeat_patients(target: Dataset) -> Iterator[Finding]:
    """Copies, and stays that look like one patient's in a cohort that names no patient."""
    if count := len(pd.unique(target.patient_ids)) - len(pd.unique(target.patients)):
        alike = "copies or lookalikes" if target.cohort.lookalikes == "same patient" else "exact copies"
        public = f"Some stays are {alike} of others. They count as one patient's, and stay on one side of every split."
        yield Finding(False, public, f"That makes {count:,} fewer patients.")
    if target.cohort.patient or target.tables.unnamed_patient or target.cohort.lookalikes == "same patient":
        return
    stays = compared(target.inputs, target.tables)
    if not (found := lookalikes(stays[~pd.Index(target.tables.patients).duplicated()], complete=False)):
        return
    public = (
        f"Many stays {found.how}, as if patients came more than once, but no column names the patient. "
        "A model that is tested on patients whom it has learnt from looks better than it is."
    )
    evidence = f"That is about {found.share:.0%} of the stays."
    if target.cohort.lookalikes:
        yield Finding(False, f"{public} They were declared to be different patients.", evidence, trusted=True)
        return
    remedies = (
        Remedy("Treat such stays as one patient's", {"lookalikes": "same patient"}),
        Remedy("They are different patients", {"lookalikes": "different patients"}),
    )
    advice = "It is best to add the patient id to the file, and name it as `patient`."
    yield Finding(True, public, evidence, advice, remedies=remedies, kind="patient")


def shared_with_source(source: SourcePatients) -> Iterator[Finding]:
    if source.settings.cohort and (count := len(set(source.dataset.patients[source.local & ~source.twins]))):
        public = "Some local patients are in the source cohort too, and are kept out of it when they are tested."
        yield Finding(False, public, f"There are {count:,}.")
    if count := source.twins.sum():
        public = "Some source stays are exact twins of local stays under another id. "
        if any(source.twins[rows].any() for rows in source.rows.values()):
            public += "Those of tested patients are left out, but the others give the source local outcomes to learn."
        else:
            public += "They are left out of the source."
        yield Finding(False, public, f"There are {count:,} of {len(source.twins):,}.")
