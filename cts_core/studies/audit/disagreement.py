"""A source cohort that disagrees with the target as only another coding would, and so would seem to do harm."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cts_core.data.outcomes import meaning, spelling
from cts_core.data.tables import Tables
from cts_core.dataset import Dataset
from cts_core.studies.audit.association import auroc, chance_error
from cts_core.studies.audit.findings import Finding, Remedy, leave_out, trust

_MIN_VALUES = 20
_YEARS = 1900, 2100
_SAMPLE = 4000
_BACKWARDS, _SURE = 0.4, 3
"""An AUROC, and standard errors below chance."""


def separate_ranges(source: Tables, target: Tables) -> Iterator[Finding]:
    """Numbers of unknown unit whose usual values do not overlap: kilograms and pounds, or standardised values."""
    for name in source.stays.columns.intersection(target.stays.columns):
        if not (source.is_numeric(name) and target.is_numeric(name)) or (name in source.units and name in target.units):
            continue
        values = source.numbers(name), target.numbers(name)
        if min(len(np.unique(each)) for each in values) < _MIN_VALUES:
            continue
        theirs, ours = (np.quantile(each, [0.1, 0.9]) for each in values)
        years = all(_YEARS[0] < end < _YEARS[1] for end in (*theirs, *ours))
        if (theirs[1] < ours[0] or ours[1] < theirs[0]) and not years:
            yield Finding(
                True,
                f"The usual values of '{name}' in source and target do not overlap, as if its units differed.",
                "They are {:.4g} to {:.4g} in the source, and {:.4g} to {:.4g} in the target.".format(*theirs, *ours),
                "If so, give its `scale` and `offset` under [source.cohort.match].",
                name,
                (leave_out(name), trust(name, label="The patients differ that much")),
                "mismatch",
            )


def reversed_outcomes(source: Dataset, target: Dataset) -> Iterator[Finding]:
    """What raises the risk in the source lowers it in the target, as when 1 is death here and survival there."""
    shared = [name for name in source.inputs.stays.select_dtypes("number") if name in target.inputs.stays]
    shared = [name for name in shared if target.inputs.is_numeric(name)]
    for name, ours in target.outcomes.items():
        theirs = source.outcomes.get(name)
        if not (shared and theirs and theirs.binary and ours.binary):
            continue
        (x, y), (local_x, local_y) = _ranks(source, shared, name), _ranks(target, shared, name)
        if not (len(y) and len(local_y)):
            continue
        area = auroc(local_x @ (x.T @ (y - y.mean())), local_y)
        if area < min(_BACKWARDS, 0.5 - _SURE * chance_error(local_y)):
            values = {spelling(value) for value in source.tables.stays[theirs.name].dropna().unique().tolist()}
            others = [value for value in values if meaning(value) != meaning(theirs.event)]
            remedies = [trust(name, label="It means the same in both")]
            if len(others) == 1:
                label = f"In the source, {others[0]} is the event"
                remedies.insert(0, Remedy(label, {"event": {name: others[0]}}, table="source"))
            yield Finding(
                True,
                f"'{name}' seems to be coded the other way round in the source: what goes with it there goes against "
                "it in the target.",
                f"A quick score from the source has an AUROC of {area:.2f} in the target.",
                "",
                name,
                tuple(remedies),
                "reversed-outcome",
            )


def _ranks(dataset: Dataset, columns: list[str], outcome: str) -> tuple[np.ndarray, np.ndarray]:
    """For a sample of the eligible stays: the columns' ranks, centred on 0, and the outcome."""
    values = dataset.outcomes[outcome].values
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(values)))[:_SAMPLE]
    ranks: pd.DataFrame = dataset.inputs.stays[columns].iloc[rows].rank(pct=True)
    return (ranks - ranks.mean()).fillna(0).to_numpy(), values[rows]
