"""A source cohort that disagrees with the target as only another coding would, and so would seem to do harm."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cts_core.data.outcomes import meaning, spelling
from cts_core.dataset import Dataset
from cts_core.issues import Issue, Remedy, trust
from cts_core.messages import Column, Message, Value
from cts_core.studies.audit.association import auroc, chance_error

_SAMPLE = 4000
_BACKWARDS, _SURE = 0.4, 3
"""An AUROC, and standard errors below chance."""


def reversed_outcomes(source: Dataset, target: Dataset) -> Iterator[Issue]:
    """What raises the risk in the source lowers it in the target, as when 1 is death here and survival there."""
    shared = [name for name in source.inputs.stays.select_dtypes("number") if name in target.inputs.stays]
    shared = [name for name in shared if target.inputs.is_numeric(name)]
    for name, ours in target.outcomes.items():
        theirs = source.outcomes.get(name)
        if not (shared and theirs and theirs.link.is_risk and ours.link.is_risk):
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
            cause = Message(
                "{name} seems to be coded the other way round in the source: what goes with it there goes against "
                "it in the target.",
                "A quick score from the source has an AUROC of {auroc:.2f} in the target.",
                name=Column(name),
                auroc=Value(area),
            )
            yield Issue("reversed-outcome", cause, (name,), tuple(remedies))


def _ranks(dataset: Dataset, columns: list[str], outcome: str) -> tuple[np.ndarray, np.ndarray]:
    """For a sample of the eligible stays: the columns' ranks, centred on 0, and the outcome."""
    values = dataset.outcomes[outcome].values
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(values)))[:_SAMPLE]
    ranks: pd.DataFrame = dataset.inputs.stays[columns].iloc[rows].rank(pct=True)
    return (ranks - ranks.mean()).fillna(0).to_numpy(), values[rows]
