"""Patients who could end up on both sides of a split."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cts_core.data.lookalikes import lookalikes
from cts_core.data.overlap import shared_patients, twins
from cts_core.studies.audit.findings import Finding, Remedy
from cts_core.studies.design import Design


def repeat_patients(design: Design) -> Iterator[Finding]:
    """Stays that look like one patient's, in a cohort that names no patient."""
    target = design.target
    if target.cohort.patient or target.tables.unnamed_patient or target.cohort.lookalikes == "same patient":
        return
    stays = pd.concat([target.inputs.stays, target.tables.stays.select_dtypes("datetime")], axis=1)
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


def shared_with_source(design: Design) -> Iterator[Finding]:
    assert design.source
    source, target = design.source.tables, design.target.tables
    tested = np.unique(np.concatenate([split.test for split in design.splits]))
    shared = pd.Index(target.patients).isin(shared_patients(source, target))
    if count := len(set(target.patients[tested][shared[tested]])):
        public = "Some tested patients are in the source cohort too, and are kept out of it."
        yield Finding(False, public, f"There are {count:,}.")
    if count := (twins(source, target) & ~shared)[tested].sum():
        public = "Some tested stays have an exact twin in the source under another id, which flatters transfer."
        advice = "If they are the same patients, give both cohorts one `patient` column or take them out of the source."
        yield Finding(False, public, f"There are {count:,}.", advice)
