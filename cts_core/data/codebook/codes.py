"""Numbers that are not quantities: codes for "not recorded", and numbered categories."""

import numpy as np
import pandas as pd

_NEGATIVE_CODES = [-1, -2, -3, -4, -5, -6, -7, -8, -9, -9.9, -66, -77, -88, -98, -99, -99.9]
_NEGATIVE_CODES += [-777, -888, -998, -999, -999.9, -8888, -9999, -99999]
_NINES = [99, 99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, 99999, 999999, 9999999]
_HIGH_CODES = [*_NINES, 7, 8, 9, 9.9, 9.99, 77, 88, 97, 98, 777, 888, 997, 998, 7777, 8888, 9997, 9998, 77777, 88888]
MAX_CATEGORIES = 60


def missing_codes(values: np.ndarray) -> list[float]:
    """The values that seem to stand for "not recorded": they recur, and stand apart from all the others."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    found = np.zeros(len(distinct), bool)
    if len(distinct) < 3:
        return []
    for find in (_high_codes, _negative_codes, _far_ends, _spikes, _zero):
        rest = np.flatnonzero(~found)
        if len(rest) >= 3:
            found[rest[find(distinct[rest], counts[rest])]] = True
    return distinct[found].tolist()


def _high_codes(distinct: np.ndarray, counts: np.ndarray) -> list[int]:
    """Such as 999 above ages, or 8 and 9 above answers of 1 to 5."""
    start = len(distinct)
    while start > 2 and distinct[start - 1] in _HIGH_CODES:
        start -= 1
    for at in range(start, len(distinct)):
        code, top, count = distinct[at], distinct[at - 1], counts[at:].sum()
        gap, spread = code - top, top - distinct[0]
        # In a long tail, gaps are wide and each value comes once or twice.
        recurs = count >= max(3, counts.sum() / 1000) and gap >= 3 * np.diff(distinct[:at][-10:]).mean()
        if code < 10:
            recurs &= gap >= spread or count > counts[at - 1]
        else:  # Ages that stop at 98 or 99 end in a few values like these.
            recurs &= gap > spread / 5 or (gap >= 5 and count >= max(8, counts.sum() / 30))
        if recurs or (code >= 99 and gap > 3 * spread):
            return list(range(at, len(distinct)))
    return []


def _negative_codes(distinct: np.ndarray, counts: np.ndarray) -> list[int]:
    """Such as -9 below values that are never negative, or -99 far below any others."""
    coded = int(np.argmin([*np.isin(distinct, _NEGATIVE_CODES), False]))
    for end in range(min(coded, len(distinct) - 2), 0, -1):
        rest, count = distinct[end:], counts[:end].sum()
        gap = rest[0] - distinct[end - 1]
        if rest[0] < 0:
            apart = gap > np.ptp(rest) or (gap > np.ptp(rest) / 3 and count >= 5)
        elif gap > 1 or rest[0] > 0:
            apart = count >= 2 or gap > np.ptp(rest)
        else:  # A scale may run through 0, as from -2 to 2, and a count of days may start at -1.
            apart = end == 1 and count >= max(5, counts.sum() / 100) and (rest[-1] > 2 or count < counts[1:].min() / 2)
        if apart:
            return list(range(end))
    return []


def _far_ends(distinct: np.ndarray, counts: np.ndarray) -> list[int]:
    """Any other value that recurs far beyond the rest, such as -32768."""
    if len(distinct) < 8:
        return []
    gaps = np.diff(distinct)
    ends = {0: (gaps[0], gaps[1:].sum()), -1: (gaps[-1], gaps[:-1].sum())}
    often = max(3, counts.sum() / 200)
    return [at for at, (gap, spread) in ends.items() if distinct[at] and gap > 2 * spread and counts[at] >= often]


def _spikes(distinct: np.ndarray, counts: np.ndarray) -> list[int]:
    """Such as 999 among triglycerides, which is possible, but is many times commoner than the values around it."""
    spikes = []
    for at in np.flatnonzero(np.isin(distinct, [*_NINES, -1, -9, -99])) if len(distinct) >= 20 else []:
        around = np.r_[counts[max(at - 5, 0) : at], counts[at + 1 : at + 6], counts[abs(distinct - distinct[at]) == 1]]
        share = 1 / 30 if distinct[at] == distinct[-1] == 99 else 1 / 100  # Ages are often capped at 99.
        if counts[at] >= max(8, share * counts.sum(), 5 * around.max()):
            spikes.append(int(at))
    return spikes


def _zero(distinct: np.ndarray, counts: np.ndarray) -> list[int]:
    """0 in a measurement whose other values keep well away from it, such as a cholesterol."""
    if distinct[0] != 0 or len(distinct) < 15 or not max(5, counts.sum() / 100) <= counts[0] < counts.sum() / 2:
        return []
    lowest, low, high = np.quantile(distinct[1:], [0.01, 0.25, 0.75], weights=counts[1:], method="inverted_cdf")
    return [0] if lowest > high - low else []


def cost_of_order(values: np.ndarray, truth: np.ndarray, significance: float) -> float:
    """How much of their link to the outcome whole numbers lose by being read in order; 0 unless that is significant.

    The link is the correlation of the outcome's ranks with their mean at each value. Read in order, those means can
    only rise or only fall."""
    from scipy.optimize import isotonic_regression
    from scipy.special import chdtrc

    known = ~(np.isnan(values) | np.isnan(truth))
    distinct, codes, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    if not 3 <= len(distinct) <= min(MAX_CATEGORIES, known.sum() / 10) or (distinct % 1).any():
        return 0.0
    ranks = pd.Series(truth[known]).rank().to_numpy()
    if not ranks.std():
        return 0.0
    means = np.bincount(codes, (ranks - ranks.mean()) / ranks.std()) / counts
    fits = [isotonic_regression(means, weights=counts, increasing=rising).x for rising in (True, False)]
    if len(distinct) > 10:  # A quantity, such as a score, may be worst or best in its middle.
        position = np.cumsum(counts) / known.sum()
        fits.append(np.polynomial.Polynomial.fit(position, means, 4, w=np.sqrt(counts))(position))
    unexplained = min(counts @ (means - fit) ** 2 for fit in fits)
    if chdtrc(len(distinct) - 2, unexplained) > significance:
        return 0.0
    ordered = counts @ means**2 - unexplained
    by_chance = len(distinct) - 2
    free, ordered = np.sqrt(np.maximum([ordered + unexplained - by_chance, ordered], 0) / known.sum())
    return float(free - ordered)
