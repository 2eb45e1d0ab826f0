"""Stays that agree on more than chance allows, and so belong on one side of every split."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import pdtrc

from cts_core.data.tables import Tables

_BY_CHANCE = 0.2
"""The largest share of the agreeing stays that chance may explain."""
_FINEST, _MAX_SERIES = 60, 12


def profile(inputs: Tables) -> pd.DataFrame:
    """A row per stay: its columns, and the sum of each of the commonest numeric series."""
    series = inputs.sizes.drop([*inputs.levels, *inputs.stays], errors="ignore").nlargest(_MAX_SERIES).index
    sums = pd.DataFrame({name: inputs.per_stay(name, np.add)[0] for name in series})
    return pd.concat([inputs.stays.reset_index(drop=True), sums], axis=1)


def coded(frame: pd.DataFrame) -> pd.DataFrame:
    """Each value's position among its column's distinct values, in ascending order; -1 for a blank."""
    codes = {name: pd.factorize(column, sort=True)[0] for name, column in frame.items()}
    return pd.DataFrame(codes, index=range(len(frame)), dtype=np.int64)


def copies(frame: pd.DataFrame) -> np.ndarray:
    """For each row, the first row that it is a copy of; otherwise its own position.

    Equal rows are copies only if their values are too rare to coincide. So patients who share an age and a sex stay
    apart, as do rows that are mostly blank."""
    own = np.arange(len(frame))
    codes = coded(frame)
    hashes = np.column_stack([pd.util.hash_array(codes[name].to_numpy() + (i << 32)) for i, name in enumerate(codes)])
    _, first, pattern, size = np.unique(hashes.sum(1), return_index=True, return_inverse=True, return_counts=True)
    repeated = size[pattern] > 1

    # The largest set of rare rows among which equal ones far outnumber those expected.
    chance = _chance_of_a_match(independent(codes))
    order = np.argsort(chance)
    observed, expected = np.cumsum(repeated[order]), np.cumsum(chance[order])
    excess = (expected <= _BY_CHANCE * observed) & (pdtrc(observed // 2 - 1, expected / 2) < 1e-3) & repeated[order]
    if not excess.any():
        return own
    rare = chance <= min(chance[order][excess].max(), 2 * _BY_CHANCE)
    if _pairs_by_chance(codes, hashes, rare) > _BY_CHANCE * equal_pairs(pattern[rare]):
        return own
    return np.where(rare, first[pattern], own)


def copies_among(frame: pd.DataFrame, patients: np.ndarray) -> np.ndarray:
    """As `copies`, where each row's patient is known. That one patient's rows are equal says nothing about others'."""
    if not frame.shape[1]:
        return np.arange(len(frame))
    rows = pd.DataFrame({"values": pd.util.hash_pandas_object(frame, index=False).to_numpy(), "patient": patients})
    same_as, distinct = np.arange(len(frame)), np.flatnonzero(~rows.duplicated())
    if rows["values"].iloc[distinct].duplicated().any():
        same_as[distinct] = distinct[copies(frame.iloc[distinct])]
    return same_as


def independent(codes: pd.DataFrame, explained: float = 0.5) -> pd.DataFrame:
    """The finest columns, without constant ones and those of which coarser ones explain this share of the variance.

    Two patients of one height and weight have the same BMI too, which is no further evidence that they are one."""
    distinct = codes.max() + 1
    codes = codes[distinct[distinct + (codes.min() < 0) > 1].sort_values(kind="stable").index[-_FINEST:]]
    ranks = standard_ranks(codes.iloc[:: 1 + len(codes) // 1500]).to_numpy()
    filled = np.column_stack([np.ones(len(ranks)), np.nan_to_num(ranks)])
    kept: list[int] = []
    for i, column in enumerate(ranks.T):
        known = ~np.isnan(column)
        x, y = filled[np.ix_(known, [0, *(each + 1 for each in kept)])], column[known]
        left = y - x @ np.linalg.solve(x.T @ x + 1e-6 * np.eye(x.shape[1]), x.T @ y)
        if left @ left >= (1 - explained) * (y @ y) * (1 - x.shape[1] / max(len(y), 1)):
            kept.append(i)
    return codes.iloc[:, kept]


def standard_ranks(codes: pd.DataFrame) -> pd.DataFrame:
    """Ranks with mean 0 and variance 1; blanks stay blank."""
    ranks = codes.where(codes >= 0).rank()
    return (ranks - ranks.mean()) / ranks.std().clip(lower=1e-9)


def equal_pairs(values: np.ndarray) -> float:
    sizes = np.bincount(pd.factorize(values)[0])
    return float(sizes @ (sizes - 1) / 2)


def _chance_of_a_match(codes: pd.DataFrame) -> np.ndarray:
    """For each row, the chance that another has all its values if columns are independent. Blanks count for nothing."""
    others = np.full(len(codes), float(len(codes)))
    for _, column in codes.items():
        holders = np.bincount(column + 1)
        others *= np.where(column < 0, 1, holders[column + 1] / len(codes))
    return -np.expm1(-others)


def _pairs_by_chance(codes: pd.DataFrame, hashes: np.ndarray, rows: np.ndarray) -> float:
    """How many equal pairs these rows would hold by chance, judged by the pairs that differ in a single column.

    Where correlated columns make rows coincide, near misses abound. Copying makes none."""
    whole = hashes[rows].sum(1)
    equal, estimates = equal_pairs(whole), [0.0]
    for i, name in enumerate(codes):
        agreeing = np.square(np.bincount(codes[name] + 1) / len(codes)).sum()
        if agreeing < 0.9:
            estimates.append((equal_pairs(whole - hashes[rows, i]) - equal) * agreeing / (1 - agreeing))
    return max(estimates)


def linked(count: int, one: np.ndarray, two: np.ndarray) -> np.ndarray:
    """For each of `count` rows, the first row that these pairs connect it with."""
    group = connected_components(coo_array((np.ones(len(one)), (one, two)), (count, count)), directed=False)[1]
    return np.unique(group, return_index=True)[1][group]


def as_one_patient(patients: np.ndarray, same_as: np.ndarray) -> np.ndarray:
    """Patient ids in which each stay is one patient's with the row named in `same_as`, and with their other stays."""
    patient, ids = pd.factorize(patients)
    return np.asarray(ids, object)[linked(len(ids), patient, patient[same_as])[patient]]
