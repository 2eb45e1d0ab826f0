"""Patients who appear in two cohorts."""

import numpy as np
import pandas as pd

from cts_core.data.copies import copies_among
from cts_core.data.matching import quantity
from cts_core.data.outcomes import meaning
from cts_core.data.tables import Tables

_FEW = 20


def shared_patients(source: Tables, target: Tables) -> np.ndarray:
    """The patient ids that stand for the same person in both cohorts.

    Row and serial numbers collide by chance, so the patients' values must agree more than their neighbours' do."""
    rows = [_first_rows(tables) for tables in (source, target)]
    ids = rows[1].index.intersection(rows[0].index, sort=False)
    if not len(ids):
        return ids.to_numpy(object)
    one, two = _comparable(source.stays.iloc[rows[0][ids]], target.stays.iloc[rows[1][ids]])
    agree, differ = _compare(one, two)
    identical = agree.any(axis=1) & ~differ.any(axis=1)
    if len(ids) < _FEW or not one.shape[1]:
        # Too little to measure chance on: believe the ids unless they count rows.
        return ids[identical | (not (_counts_rows(source) or _counts_rows(target)))].to_numpy(object)

    # Neighbours share whatever the files are sorted by, which makes them the fair measure of chance.
    agree_by_chance, differ_by_chance = _compare(one, np.roll(two, 1, axis=0))
    compared = np.maximum((agree | differ).sum(axis=0), 1)
    chance = (agree_by_chance.sum(axis=0) + 1) / ((agree_by_chance | differ_by_chance).sum(axis=0) + 2)
    excess = agree.sum(axis=0) / compared - chance
    if (excess > np.maximum(0.5 * (1 - chance), 4 * np.sqrt(chance * (1 - chance) / compared))).any():
        return ids.to_numpy(object)  # One numbering, so a patient whose weight has changed is shared too.
    by_chance = (agree_by_chance.any(axis=1) & ~differ_by_chance.any(axis=1)).sum()
    return ids[identical & (identical.sum() > by_chance + 3 * np.sqrt(by_chance + 1))].to_numpy(object)


def twins(source: pd.DataFrame, target: pd.DataFrame, patients: np.ndarray) -> np.ndarray:
    """For each source row, a target row that it is a copy of in the columns that both have; otherwise -1.

    `patients` are those of the target's rows, and then of the source's."""
    shared = [name for name in target if name in source and source[name].dtype.kind == target[name].dtype.kind]
    both = pd.concat([target[shared], source[shared]], ignore_index=True)
    same_as = copies_among(both, patients)[len(target) :]
    return np.where(same_as < len(target), same_as, -1)


def _first_rows(tables: Tables) -> pd.Series:
    rows = pd.Series(np.arange(len(tables)), pd.Index(tables.patients, dtype=object))
    return rows[~rows.index.duplicated()]


def _counts_rows(tables: Tables) -> bool:
    numbers = pd.to_numeric(pd.Series(tables.patients), errors="coerce")
    return bool(numbers.notna().all() and numbers.max() - numbers.min() < 2 * len(tables))


def _comparable(source: pd.DataFrame, target: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The columns that both have, as numbers that are equal where the values mean the same."""
    theirs, ours = ({quantity(name) or name.casefold(): frame[name] for name in frame} for frame in (source, target))
    columns = []
    for key in ours:
        if key in theirs and (kind := ours[key].dtype.kind) == theirs[key].dtype.kind:
            both = pd.concat([theirs[key], ours[key]], ignore_index=True)
            codes, distinct = pd.factorize(both)
            if kind == "O":
                distinct = pd.factorize(np.array([meaning(value) for value in distinct], object))[0]
            columns.append(np.append(distinct if kind == "O" else np.arange(len(distinct)), np.nan)[codes])
    values = np.array(columns, float).reshape(len(columns), len(source) + len(target)).T
    return values[: len(source)], values[len(source) :]


def _compare(one: np.ndarray, two: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return one == two, (one < two) | (one > two)
