"""Which rows of a further table each stay may see: those of its stay or patient, within its own span of time."""

from typing import NamedTuple

import numpy as np

from cts_core.errors import InputError
from cts_core.messages import Count, Message

MOST_PAIRS = 100_000_000
_SECONDS = 3600


class Pairs(NamedTuple):
    """Stays beside the rows that they see, in order of stay. One row can be seen by several stays of its patient."""

    stay: np.ndarray
    row: np.ndarray

    def where(self, chosen: np.ndarray) -> "Pairs":
        return self if chosen.all() else Pairs(self.stay[chosen], self.row[chosen])


def pair(owner: np.ndarray, at: np.ndarray, stay_owner: np.ndarray, first: np.ndarray, last: np.ndarray) -> Pairs:
    """For each stay, its owner's rows from its `first` hour up to and including its `last`, in order of time.

    Args:
        owner: A number for each row's stay or patient; -1 leaves the row out.
        at: Each row's time in hours; NaN leaves it out.
        stay_owner: The same number for each stay.
        first: For each stay, an hour on the rows' clock. It may be infinite, and NaN gives the stay no rows.
        last: Likewise.
    """
    rows = np.flatnonzero((owner >= 0) & ~np.isnan(at)).astype(np.int32)
    if not len(rows):
        return Pairs(rows, rows)
    # Owner and second make one integer, which sorts far faster than two keys. The exact times decide at the end.
    start, end = np.nanmin(at) - 1, np.nanmax(at) + 1
    per_hour = min(_SECONDS, 2.0**62 / (stay_owner.max() + 1) / (end - start + 1))
    span = int((end - start) * per_hour) + 1

    def key(owners: np.ndarray, hours: np.ndarray) -> np.ndarray:
        return owners.astype(np.int64) * span + ((hours - start) * per_hour).astype(np.int64)

    keys = key(owner[rows], at[rows])
    if (keys[1:] < keys[:-1]).any():
        order = _stable_order(keys)
        rows, keys = rows[order], keys[order]
    begin = keys.searchsorted(key(stay_owner, np.nan_to_num(first.clip(start, end), nan=end)))
    stop = keys.searchsorted(key(stay_owner, np.nan_to_num(last.clip(start, end), nan=start)), "right")
    _require_few_enough(np.maximum(stop - begin, 0).sum())
    stay, position = ranges(begin, stop)
    row = rows[position]
    hour = at[row]
    return Pairs(stay, row).where((hour >= first[stay]) & (hour <= last[stay]))


def ranges(start: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All of range(start[i], stop[i]) in a row, each number beside its i."""
    lengths = np.maximum(stop - start, 0)
    owner = np.repeat(np.arange(len(start), dtype=np.int32), lengths)
    offsets = (start - (np.cumsum(lengths) - lengths)).astype(np.int32)
    return owner, np.arange(len(owner), dtype=np.int32) + offsets[owner]


def _stable_order(keys: np.ndarray) -> np.ndarray:
    """As a stable argsort, which NumPy does not vectorise: a quick one, then each tie's rows by their position."""
    order = np.argsort(keys)
    ordered = keys[order]
    rank = np.cumsum(np.append(False, ordered[1:] != ordered[:-1]))
    return np.sort(rank << 32 | order).astype(np.int32)


def _require_few_enough(pairs: int) -> None:
    if pairs > MOST_PAIRS:
        raise InputError(
            Message(
                "The stays would see {count} rows of one table in all, and the most is {most}.",
                "Shorten its {lookback_days:key}, or link it by stay.",
                count=Count(int(pairs)),
                most=Count(MOST_PAIRS),
            )
        )
