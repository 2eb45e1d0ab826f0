"""Columns that name a stay or a patient, told by their names and by the shape of their values."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from cts_core.data import names
from cts_core.data.dictionary import recognise
from cts_core.data.disclosure import SEVERAL
from cts_core.data.tables import Tables
from cts_core.data.units import OTHER
from cts_core.io.names import words
from cts_core.issues import not_predictors
from cts_core.messages import Column, Message
from cts_core.settings import casefolded

_MIN_VALUES = 20
_FEW_REPEATS = 0.05
"""Up to this share of repeated stays cannot move a result, so they are kept together without a question."""
_MAX_STAYS = 30
"""A value that more stays share is a category, such as a ward."""
_MAX_CANDIDATES, _MAX_COMPARED, _MAX_PAIRS = 20, 80, 1500


def set_aside(tables: Tables, vouched: Collection[str], patient_named: bool, ask: bool = False) -> Tables:
    """Withhold identifiers from the predictors, and look for a patient id unless one is named.

    The `vouched` columns have another role, or were declared to be quantities. With `ask`, even a few repeated
    stays make an open point."""
    measured = [name for name, unit in tables.units.items() if unit != OTHER]
    exempt = casefolded(vouched, tables.withheld, measured)
    candidates = [name for name in _many_valued(tables.stays) if name.casefold() not in exempt]
    patient = None if patient_named else find_patient(tables.stays, candidates)
    patients = _patients(tables, patient) if patient else tables.patients
    one_each = tables.stays.loc[~pd.Index(patients).duplicated(), candidates]
    # Values that could not be read say nothing yet, and withholding their column would hide the question.
    unread = {name for name in tables.doubts if not names.is_identifier(name)}
    identifying = {name for name in candidates if name not in unread and is_identifier(name, one_each[name].dropna())}
    found = tuple(name for name in candidates if name == patient or name in identifying)
    if not found:
        return tables
    tables = replace(tables, identifiers=found, withheld=(*tables.withheld, *found))
    tables = tables.noting(not_predictors(Message("they identify a stay or a patient"), found))
    if not patient:
        return tables
    if ask or pd.Index(patients).duplicated().mean() > _FEW_REPEATS:
        return replace(tables, unnamed_patient=patient)
    return replace(tables, patients=patients).noting(
        Message("The few stays that share a {patient} count as one patient's.", patient=Column(patient))
    )


def _many_valued(stays: pd.DataFrame) -> list[str]:
    """The columns of text or of whole numbers that have too many values to be grades."""
    numbers = stays.select_dtypes("number")
    values = numbers.to_numpy()
    whole = ~(values % 1 > 0).any(axis=0) & (np.fmax.reduce(values, axis=0, initial=0) >= _MIN_VALUES / 2)
    possible = {*numbers.columns[whole], *stays.select_dtypes("category")}
    return [
        name
        for name in stays
        if name in possible and stays[name].nunique() >= (SEVERAL if names.is_identifier(name) else _MIN_VALUES)
    ]


def _patients(tables: Tables, name: str) -> np.ndarray:
    column = tables.stays[name]
    text = column.astype("Int64" if column.dtype.kind == "f" else object).astype("str")
    return np.where(column.isna(), "stay " + tables.stays.index, text).astype(object)


def is_identifier(name: str, values: pd.Series) -> bool:
    """Whether these values, one for each patient, name the patients and do not describe them."""
    counts = values.value_counts()
    distinct = np.count_nonzero(counts) / max(len(values), 1)
    if names.is_identifier(name) and distinct > 0.3:
        return True
    if values.dtype.kind != "f":
        return bool(distinct > 0.7 and counts[counts >= SEVERAL].sum() < 0.1 * len(values))
    if distinct < 0.9 or len(values) < 30 or values.min() < 0:
        return False
    numbers = np.sort(counts.index.to_numpy(float))
    # Measurements that lie this close together would often coincide. Serial numbers never do.
    coincidences = np.minimum(10 / (numbers[10:] - numbers[:-10]), 1).sum() / 2
    if coincidences >= 8 and (counts > 1).sum() <= coincidences / 10:
        return True
    if np.mean(np.diff(values) > 0) > 0.95 and distinct > 0.98:
        return True
    position = (numbers - numbers[0]) / np.ptp(numbers)
    unevenness = np.abs(position - np.linspace(0, 1, len(numbers))).max()
    evenly_spread = unevenness < min(0.15, 1.8 / np.sqrt(len(numbers))) and position.std() > 0.26
    return bool((evenly_spread and np.median(numbers) >= 1e4) or _digits(numbers) >= 7)


def _digits(numbers: np.ndarray) -> int:
    """How many digits the numbers have, or 0 if they differ in that."""
    low, high = (len(str(int(end))) for end in np.quantile(numbers, [0.02, 0.98]))
    return low if low == high else 0


def find_patient(stays: pd.DataFrame, candidates: Collection[str] | None = None) -> str | None:
    """The column that names patients with several stays: it is named so, or its repeats agree on what is stable."""
    if candidates is None:
        candidates = [name for name in _many_valued(stays) if not recognise(name)]
    distinct = {name: stays[name].nunique() for name in candidates}
    repeating = [name for name in candidates if distinct[name] < stays[name].count()]
    repeating.sort(key=lambda name: (not names.is_patient_id(name), not names.is_identifier(name), -distinct[name]))
    by_name = [name for name in repeating if names.is_patient_id(name) or words(name) == ["id"]]
    if by_name and distinct[by_name[0]] >= min(_MIN_VALUES, len(stays) / 10):
        return by_name[0]
    repeating = [name for name in repeating if _in_small_groups(stays[name])][:_MAX_CANDIDATES]
    if not repeating:
        return None
    serial = [name for name in candidates if distinct[name] == len(stays)]
    # Exact copies make every column's repeats agree. The audit keeps those together by itself.
    others = stays.drop(columns=serial).select_dtypes(["number", "category"]).iloc[:, :_MAX_COMPARED]
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~others.duplicated()))
    others = others.iloc[rows]
    scores = {
        name: _agreement(stays[name].iloc[rows], others.drop(columns=name, errors="ignore")) for name in repeating
    }
    best = max(scores.values())
    # Whatever is stable, such as a birth weight, agrees almost as well as the id itself. The id has more values.
    return next(name for name in repeating if scores[name] >= 0.9 * best) if best else None


def _in_small_groups(column: pd.Series) -> bool:
    counts = column.value_counts()
    return bool(column.count() >= len(column) / 2 and counts[counts > _MAX_STAYS].sum() < 0.3 * counts.sum())


def _agreement(column: pd.Series, others: pd.DataFrame) -> float:
    """How much more alike two stays with one value are than two with neighbouring values; 0 unless as for a patient.

    The neighbours are the control: stays of equal weight have a similar body mass index, but so have stays of nearly
    equal weight."""
    codes = pd.factorize(column, sort=True)[0]
    order = np.argsort(codes, kind="stable")[np.count_nonzero(codes < 0) :]
    equal = np.diff(codes[order]) == 0
    if not equal.any() or equal.all():
        return 0.0
    # A few pairs from each value, so that one common value does not speak for all.
    place = pd.Series(codes[order][:-1]).groupby(codes[order][:-1]).cumcount().to_numpy()
    same = np.flatnonzero(equal & (place < max(2, 200 // np.count_nonzero(equal & (place == 0)))))
    same, neighbours = (pairs[:: len(pairs) // _MAX_PAIRS + 1] for pairs in (same, np.flatnonzero(~equal)))

    gains, sureness = {}, {}
    for name, other in others.items():
        numeric = other.dtype.kind == "f"
        values = other.to_numpy() if numeric else np.where(other.isna(), np.nan, other.array.codes)
        known = np.sort(values[:_MAX_PAIRS][~np.isnan(values[:_MAX_PAIRS])])
        near, far = (_distances(values[order[at]], values[order[at + 1]], known, numeric) for at in (same, neighbours))
        chance = _distances(values[: _MAX_PAIRS + 1][1:], values[: _MAX_PAIRS + 1][:-1], known, numeric)
        if min(len(near), len(far), len(chance)) < SEVERAL or not far.std() or far.mean() < 0.6 * chance.mean():
            continue
        gains[name] = 1 - near.mean() / far.mean()
        sureness[name] = (far.mean() - near.mean()) / (far.std() * np.sqrt(1 / len(near) + 1 / len(far)))
    if not gains or any(names.is_sex(str(name)) and gain < 0.5 for name, gain in gains.items()):
        return 0.0
    stable = [sureness[name] for name in gains if gains[name] >= 0.6 and sureness[name] >= 3.5]
    overall = float(np.mean(list(gains.values())))
    broadly = overall >= 0.25 and sum(sure >= 3.5 for sure in sureness.values()) >= 3
    coded = names.is_identifier(str(column.name)) or (column.dtype.kind == "f" and _digits(column.dropna()) >= 4)
    return max(overall, 0.01) if len(stable) >= 2 or broadly or (coded and max(stable, default=0) >= 6) else 0.0


def _distances(one: np.ndarray, two: np.ndarray, known: np.ndarray, numeric: bool) -> np.ndarray:
    """For each pair with both values: whether they differ or, for numbers, by how many places among the `known`."""
    both = ~(np.isnan(one) | np.isnan(two))
    if not numeric:
        return (one[both] != two[both]).astype(float)
    return np.abs(known.searchsorted(one[both]) - known.searchsorted(two[both])).astype(float)
