"""Whether each row is a stay of its own, and whether its hours count from its start."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cts_core.data import names
from cts_core.data.roles import is_named_for
from cts_core.dataset import Dataset
from cts_core.issues import Issue, Remedy, trust
from cts_core.messages import Column, Count, Message

_MANY_ROWS = 5
"""Few patients have the same uncommon outcome in each of so many separate stays."""
_TOLERATED_SHARE = 0.25
_FEW_FALLS = 0.1
"""A patient's hours start again with each stay."""


def rows_of_one_stay(target: Dataset) -> Iterator[Issue]:
    """Stop where an id has many rows with one outcome, as when a row for each hour is read as a stay."""
    cohort = target.cohort
    if cohort.daily or cohort.per_stay is not None:
        return
    stays = target.tables.stays
    ids = {name: stays[name].to_numpy(object) for name in stays if names.is_identifier(name)}
    if cohort.patient:
        ids[cohort.patient] = target.patient_ids
    others = stays.drop(columns=[*ids, *target.tables.identifiers], errors="ignore")
    for name, values in ids.items():
        if _share_repeating(values, target.first_outcome.values) <= _TOLERATED_SHARE:
            continue
        time = _rising(others, values)
        if time:
            cause = Message(
                "Many rows share one {name} and its outcome while {time} rises, as if they were one stay over time.",
                "As separate stays, they would count that outcome many times, and let a model see the end of the stay.",
                name=Column(name),
                time=Column(time),
            )
            advice = Message("If they are one stay, say so with {per_stay:key}.")
            keys = {"trusted": [name]} if cohort.patient else {"trusted": [name], "patient": name}
            yield Issue("one-stay", cause, (name,), (Remedy("They are separate stays of one patient", keys),), advice)
            return


def _rising(stays: pd.DataFrame, ids: np.ndarray) -> str | None:
    """The first column that rises several times within the rows of an id, and hardly ever falls."""
    ranks = stays.select_dtypes(["number", "datetime"]).rank()
    steps = ranks.groupby(ids, sort=False).diff()
    rises = (steps > 0).sum()
    falls = (steps < 0).sum()
    is_rising = (rises >= 2 * len(pd.unique(ids))) & (falls <= _FEW_FALLS * rises)
    return next(iter(is_rising.index[is_rising]), None)


def _share_repeating(ids: np.ndarray, outcome: np.ndarray) -> float:
    """Of the ids that ever have an outcome other than the commonest, the share with it in each of many rows."""
    rows = pd.DataFrame({"id": ids, "outcome": outcome}).dropna()
    if rows["id"].is_unique:
        return 0.0
    groups = rows.groupby("id", sort=False)["outcome"].agg(["size", "min", "max"])
    commonest = rows["outcome"].mode().iloc[0]
    uncommon = groups[(groups["min"] != commonest) | (groups["max"] != commonest)]
    repeats = (uncommon["size"] >= _MANY_ROWS) & (uncommon["min"] == uncommon["max"])
    return float(repeats.mean()) if len(uncommon) else 0.0


def late_start(target: Dataset) -> Iterator[Issue]:
    """Stop where most measurements precede the supposed admission, as they do a discharge."""
    cohort = target.cohort
    if not cohort.admitted or is_named_for(cohort.admitted, "admitted"):
        return
    if cohort.predict_at or cohort.tables:  # Then earlier rows are expected.
        return
    _, hour, _ = target.tables.event_arrays()
    early = np.count_nonzero(hour < 0)
    if 2 * early > len(hour):
        cause = Message(
            "Most measurements are from before {name}, which is taken for the time of admission.",
            "If it is a later time, such as the discharge, a model would see the whole stay.",
            "That is {early} of {total}.",
            name=Column(cohort.admitted),
            early=Count(early),
            total=Count(len(hour)),
        )
        advice = Message("If so, name the right column as {admitted:key}.")
        answer = trust(cohort.admitted, label="They are the patients' history")
        yield Issue("late-start", cause, (cohort.admitted,), (answer,), advice)
