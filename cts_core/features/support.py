"""How many patients a stored number rests on. A model file holds none that rests on fewer than `SEVERAL`."""

import numpy as np
import pandas as pd

from cts_core.data.disclosure import SEVERAL, several


def few_have(x: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """For each column of `x`, which is (rows, columns), whether fewer than `SEVERAL` patients have a value."""
    known = ~np.isnan(x)
    counts, most_rows = known.sum(axis=0), np.unique(patients, return_counts=True)[1].max(initial=1)
    few = counts < SEVERAL
    for column in np.flatnonzero(~few & (counts <= (SEVERAL - 1) * most_rows)):
        few[column] = not several(patients[known[:, column]])
    return few


def first_of_several(patients: np.ndarray) -> int:
    """The position at which the rows so far come from `SEVERAL` patients; their number if they never do."""
    firsts = np.flatnonzero(~pd.Index(patients).duplicated())
    return int(firsts[SEVERAL - 1]) if len(firsts) >= SEVERAL else len(patients)


def extremes(values: np.ndarray, patients: np.ndarray) -> tuple[float, float]:
    """Stand-ins for the least and the greatest value: the mean at each end over the `SEVERAL` furthest patients."""
    known = ~np.isnan(values)
    values, patient = values[known], np.unique(patients[known], return_inverse=True)[1]
    found = []
    for sign in (-1, 1):
        furthest = np.full(patient.max() + 1, -np.inf)
        np.maximum.at(furthest, patient, sign * values)
        found.append(sign * float(np.sort(furthest)[-SEVERAL:].mean()))
    return found[0], found[1]
