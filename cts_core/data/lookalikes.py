"""Repeat patients whom no column names: stays that differ, yet are far more alike than strangers are."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from cts_core.data.copies import coded, copies, equal_pairs, independent, linked, standard_ranks
from cts_core.data.dictionary import recognise
from cts_core.data.names import is_sex
from cts_core.data.tables import Tables

_MIN_ROWS = 60
_SHARE = 0.06
"""The share of the stays that must be repeats. Fewer could not move a result much."""
_STRANGERS = 0.75
"""Stays that differ by this share of what chance gives are not one patient's."""
_LONG_RUN = 10
_SEEDS, _PAIRS = 5, 20_000
_NEIGHBOURS, _QUERIES = 40, 300
_MAX_CELLS = 5_000_000
"""So many distances are held at a time."""


class Lookalikes(NamedTuple):
    how: str
    """What gives them away, as a phrase that follows "stays"."""
    share: float
    """The share of the stays that have a lookalike."""
    same_as: np.ndarray
    """For each row, the first row of the same patient."""


def compared(inputs: Tables, tables: Tables) -> pd.DataFrame:
    """What a patient is recognised by: the predictors that have one value a stay, and dates such as that of birth."""
    return pd.concat([inputs.stays, tables.stays.select_dtypes("datetime")], axis=1)


def lookalikes(frame: pd.DataFrame, complete: bool = True) -> Lookalikes | None:
    """Look for repeat patients in a table with a row per stay.

    Unless `complete`, the slowest search links only a sample of the rows, which is enough to tell that there are some.
    """
    if len(frame) < _MIN_ROWS or frame.shape[1] < 2:
        return None
    codes = independent(coded(frame), 0.95)
    if codes.shape[1] < 3:
        return None
    found = _near_copies(codes, complete), _sharing_columns(codes), _in_runs(codes) or _equal_to_next(codes)
    plausible = [each for each in found if each and not _are_strangers(frame, each.same_as)]
    return max(plausible, key=lambda each: each.share, default=None)


def _are_strangers(frame: pd.DataFrame, same_as: np.ndarray) -> bool:
    """Whether linked stays differ in age and sex about as much as any two do, as in a batch of forms entered together.

    False where the table has neither."""
    (rows,) = np.nonzero(same_as != np.arange(len(frame)))
    ratios = []
    for name, column in frame.items():
        named = recognise(str(name))
        if len(rows) and (is_sex(str(name)) or (named and named.variable.key == "age")):
            codes = pd.factorize(column, sort=True)[0]
            one, two = codes[rows], codes[same_as[rows]]
            known = (one >= 0) & (two >= 0)
            one, two = one[known], two[known]
            if by_chance := np.abs(one - np.random.default_rng(0).permutation(two)).sum():
                ratios.append(np.abs(one - two).sum() / by_chance)
    return bool(ratios) and min(ratios) > _STRANGERS


def _has_partner(same_as: np.ndarray) -> float:
    return float(np.mean(np.bincount(same_as)[same_as] > 1))


def _sharing_columns(codes: pd.DataFrame) -> Lookalikes | None:
    """Stays that agree exactly on what does not change, such as date of birth, sex and height."""
    codes = independent(codes)
    values, pairs = codes.to_numpy(), len(codes) * (len(codes) - 1) / 2
    agreeing = np.array([equal_pairs(column[column >= 0]) for column in values.T]) / pairs
    seeds = [i for i in np.argsort(agreeing) if _SHARE * len(codes) / 2 <= agreeing[i] * pairs and agreeing[i] < 0.1]
    for seed in seeds[:_SEEDS]:
        one, two = _pairs_with_equal(values[:, seed])
        chosen = _agreeing_together(((values[one] == values[two]) & (values[one] >= 0)), agreeing, seed)
        stable = codes.iloc[:, sorted(chosen)]
        if len(chosen) >= 3 and np.count_nonzero(stable.max() >= 20) >= 2:
            same_as = copies(stable.where(stable >= 0))
            # Large groups are hospitals or wards, described by several columns.
            small = np.bincount(same_as)[same_as] <= max(10, min(len(codes) / 20, 50))
            same_as = np.where(small, same_as, np.arange(len(codes)))
            if (share := _has_partner(same_as)) >= _SHARE:
                names = ", ".join(f"'{name}'" for name in stable.columns[::-1][:6])
                return Lookalikes(
                    f"agree exactly on {names}" + (" and more" if len(chosen) > 6 else ""), share, same_as
                )
    return None


def _pairs_with_equal(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A random sample of the pairs of rows that have the same value."""
    order = np.argsort(column, kind="stable")
    order = order[column[order] >= 0]
    later = np.searchsorted(column[order], column[order], "right") - np.arange(len(order)) - 1
    ends = np.cumsum(later)
    pair = np.random.default_rng(0).choice(ends[-1], min(ends[-1], _PAIRS), replace=False)
    first = np.searchsorted(ends, pair, "right")
    return order[first], order[first + ends[first] - pair]


def _agreeing_together(equal: np.ndarray, agreeing: np.ndarray, seed: int) -> list[int]:
    """Add columns for as long as the pairs that agree on all of them exceed chance more surely than before."""
    chosen, expected, best = [seed], float(len(equal)), 0.0
    while True:
        observed = np.maximum(equal.sum(axis=0), 1e-9)
        surprise = observed * np.log(observed / np.maximum(expected * agreeing, 1e-300))
        surprise[chosen] = surprise[agreeing > 0.7] = 0
        if surprise[column := int(surprise.argmax())] <= best:
            return chosen if best > 10 else []
        chosen.append(column)
        equal, expected, best = equal[equal[:, column]], expected * agreeing[column], surprise[column]


def _near_copies(codes: pd.DataFrame, complete: bool) -> Lookalikes | None:
    """Stays with a neighbour much nearer than the density of their other neighbours predicts."""
    ranks = standard_ranks(codes.loc[:, (codes.max() >= 15) & ((codes < 0).mean() < 0.3)])
    rows = np.flatnonzero(ranks.isna().mean(axis=1) <= 0.25)
    if ranks.shape[1] < 5 or len(rows) < _MIN_ROWS:
        return None
    points = ranks.fillna(0).to_numpy(np.float32)[rows]
    queries = np.random.default_rng(0).permutation(len(rows))
    one, two = _too_near(points, queries[:_QUERIES])
    if (share := len(set(one)) / min(len(rows), _QUERIES)) < 2 * _SHARE:
        return None
    if complete:
        blocks = np.array_split(queries, 1 + len(queries) // (_QUERIES + 1))
        one, two = np.concatenate([_too_near(points, block) for block in blocks], axis=1)
    return Lookalikes("are nearly the same in all their numbers", share, linked(len(codes), rows[one], rows[two]))


def _too_near(points: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """The pairs (query, neighbour), as an array of shape (2, pairs)."""
    lengths = np.square(points).sum(axis=1)
    nearest, distance = np.empty((len(queries), _NEIGHBOURS), int), np.empty((len(queries), _NEIGHBOURS), np.float32)
    step = max(1, _MAX_CELLS // len(points))
    for block in (slice(start, start + step) for start in range(0, len(queries), step)):
        squared = lengths[queries[block], None] + lengths - 2 * points[queries[block]] @ points.T
        squared[np.arange(len(squared)), queries[block]] = np.inf
        nearest[block] = np.argpartition(squared, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]
        distance[block] = np.sqrt(np.take_along_axis(squared, nearest[block], axis=1).clip(1e-6))
    half, farthest = np.median(distance, axis=1), distance.max(axis=1, keepdims=True)
    # Twice as many strangers lie within the farthest distance as within the median one, which gives the dimension.
    dimension = min(np.log(2) / max(np.median(np.log(farthest[:, 0] / half)), 1e-6), points.shape[1])
    query, neighbour = np.nonzero(_NEIGHBOURS * (distance / farthest) ** dimension < 0.01)
    return np.array([queries[query], nearest[query, neighbour]])


def _in_runs(codes: pd.DataFrame) -> Lookalikes | None:
    """Short runs of similar rows, as in a file sorted by patient. Sorting by a column or a hospital gives long ones."""
    ranks = standard_ranks(codes).fillna(0).to_numpy()
    near_and_far = [(ranks[lag:] * ranks[:-lag]).mean(axis=0) for lag in (1, _LONG_RUN)]
    stable = near_and_far[0] - near_and_far[1].clip(0) > max(0.25, 4 / np.sqrt(len(codes)))
    if np.count_nonzero(stable & (codes.max() >= 10)) < 3 or stable.mean() < 0.25:
        return None
    to_next, to_stranger = (np.square(ranks[lag:, stable] - ranks[:-lag, stable]).sum(axis=1) for lag in (1, _LONG_RUN))
    # Generous, since linking two strangers costs little, and parting one patient's stays leaks.
    (rows,) = np.nonzero(to_next < np.quantile(to_stranger, 0.15))
    same_as = linked(len(codes), rows, rows + 1)
    return Lookalikes("come in short runs of similar rows", _has_partner(same_as), same_as)


def _equal_to_next(codes: pd.DataFrame) -> Lookalikes | None:
    """Short runs of rows with one age and sex, say: too few columns to know a patient by, but for the order."""
    values = codes.to_numpy()
    near, far = ((values[lag:] == values[:-lag]) & (values[lag:] >= 0) for lag in (1, _LONG_RUN))
    excess = (near.mean(axis=0) - far.mean(axis=0)) / np.maximum(1 - far.mean(axis=0), 0.2)
    steps = np.sign(np.diff(values, axis=0))
    unsorted = np.abs(steps.sum(axis=0)) < 0.3 * np.abs(steps).sum(axis=0)
    stable = (excess > max(0.25, 5 / np.sqrt(len(codes)))) & unsorted
    if stable.sum() < 2 or values[:, stable].max() < 20 or far[:, stable].all(axis=1).mean() > 0.03:
        return None
    (rows,) = np.nonzero(near[:, stable].all(axis=1))
    same_as = linked(len(codes), rows, rows + 1)
    names = ", ".join(f"'{name}'" for name in codes.columns[stable][:6])
    share = _has_partner(same_as)
    return Lookalikes(f"agree with the next row on {names}", share, same_as) if share >= 4 * _SHARE else None
