"""Whatever was blanked, converted or left out on the way from the files to the models."""

import re
from collections.abc import Iterator

from cts_core.data.caveat import Caveat
from cts_core.data.dictionary import recognise
from cts_core.dataset import Dataset
from cts_core.studies.audit.findings import Finding, listed


def omissions(target: Dataset) -> Iterator[Finding]:
    yield from losses(target)
    inputs = target.inputs
    for name in inputs.variables:
        if (named := recognise(name)) and named.unit and name not in inputs.units and inputs.is_numeric(name):
            public = f"The values of '{name}' do not fit the unit in its name, so their range was not checked."
            yield Finding(False, public, advice="State its unit under `units`.", variable=name)
    for name, outcome in target.outcomes.items():
        if count := (~outcome.eligible).sum():
            public = f"Stays in which '{name}' is blank, or that are not at risk of it, are left out."
            yield Finding(False, public, f"There are {count:,} of {len(outcome.eligible):,}.")


def losses(dataset: Dataset) -> Iterator[Finding]:
    tables, used = dataset.tables, {*dataset.inputs.variables, *dataset.outcomes, *dataset.cohort.match}
    for name in filter(used.__contains__, tables.converted):
        counts = [f"{unit} in {len(stays):,} of the stays" for unit, stays in tables.converted[name].items()]
        evidence = f"Values were converted to {tables.units[name]} from {' and '.join(counts)}."
        yield Finding(False, f"'{name}' mixed units.", evidence)
    if repaired := sorted(filter(used.__contains__, tables.implausible), key=lambda name: -tables.implausible[name]):
        evidence = f"How many: {', '.join(f'{name} {tables.implausible[name]:,}' for name in repaired)}."
        yield Finding(False, f"Implausible values of {listed(repaired, 30)} count as missing.", evidence)
    for note in tables.notes:
        if isinstance(note, Caveat):
            named = [name for name in tables.variables if name in note.columns]
            public = f"{note.summary}: {listed(named)}." if named else f"{note.summary}."
            says_more = not named or re.search(r"\b\d", note.evidence)
            yield Finding(False, public, note.evidence if says_more else "")
    if dates := [name for name in dataset.cohort.predictors(tables) if _is_unused_date(dataset, name)]:
        yield Finding(False, f"Dates are no predictors, so these are left out: {listed(dates)}.")


def _is_unused_date(dataset: Dataset, name: str) -> bool:
    admitted = (dataset.cohort.admitted or "").casefold()
    return name in dataset.tables.stays and dataset.tables.stays[name].dtype.kind == "M" and name.casefold() != admitted
