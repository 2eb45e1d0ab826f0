"""Which rows of a further table each stay may see: those of its stay or patient, within its own span of time."""

from typing import NamedTuple

import numpy as np

from cts_core.errors import InputError
from cts_core.io.threads import threaded
from cts_core.messages import Count, Message

MOST_PAIRS = 100_000_000
_BLOCK = 1 << 16
"""Rows that are paired together: few enough to stay in the processor's cache."""


class Pairs(NamedTuple):
    """Rows beside the stays that see them, in order of row. Several stays of a patient can see the same row."""

    row: np.ndarray
    stay: np.ndarray
    hour: np.ndarray
    """The row's time in hours since that stay's admission."""


class Owners(NamedTuple):
    """The stays of each owner of rows, who is a patient or the stay itself."""

    stays: np.ndarray
    """In order of owner."""
    begin: np.ndarray
    """Where each owner's begin and end among them. The last owner, -1, is nobody."""
    end: np.ndarray

    @classmethod
    def of(cls, owner_of_stay: np.ndarray) -> "Owners":
        counts = np.append(np.bincount(owner_of_stay), 0)
        end = np.cumsum(counts, dtype=np.int32)
        return cls(np.argsort(owner_of_stay, kind="stable").astype(np.int32), (end - counts).astype(np.int32), end)

    def latest(self, hours: np.ndarray) -> np.ndarray:
        """For each owner, the latest of its stays' hours; NaN for nobody."""
        return np.append(np.fmax.reduceat(hours[self.stays], self.begin[:-1]), np.nan)

    def stays_of(self, owner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each position in `owner`, as often as that owner has stays; and beside it those stays."""
        if len(self.stays) == len(self.begin) - 1 and owner.min() >= 0:
            return np.arange(len(owner), dtype=np.int32), self.stays[owner]
        row, position = ranges(self.begin[owner], self.end[owner])
        return row, self.stays[position]


def pair(owners: Owners, owner: np.ndarray, at: np.ndarray, origin: np.ndarray, spans: np.ndarray) -> Pairs:
    """For each stay, its owner's rows within its span.

    Args:
        owners: The stays of each owner.
        owner: Each row's owner; -1 leaves the row out.
        at: Each row's time in hours; NaN leaves it out.
        origin: Each stay's admission on the same clock.
        spans: (2, stays): the first and the last hour since admission that each stay sees, both included.
    """
    first, last = spans

    def in_block(start: int) -> Pairs:
        row, stay = owners.stays_of(owner[start : start + _BLOCK])
        row += start
        hour = since(at[row], origin[stay])
        seen = np.flatnonzero((hour >= first[stay]) & (hour <= last[stay]))
        return Pairs(row[seen], stay[seen], hour[seen])

    blocks = [Pairs(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))]
    count = 0
    for block in threaded(in_block, range(0, len(owner), _BLOCK)):
        blocks.append(block)
        count += len(block.row)
        _require_few_enough(count)
    return Pairs(*threaded(np.concatenate, zip(*blocks, strict=True)))


def since(at: np.ndarray | float, origin: np.ndarray | float) -> np.ndarray:
    """The hours between two times, rounded so that the same interval is always the same number."""
    return np.round(np.subtract(at, origin), 8)


def ranges(start: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All of range(start[i], stop[i]) in a row, each number beside its i."""
    lengths = np.maximum(stop - start, 0)
    owner = np.repeat(np.arange(len(start), dtype=np.int32), lengths)
    offsets = (start - (np.cumsum(lengths) - lengths)).astype(np.int32)
    return owner, np.arange(len(owner), dtype=np.int32) + offsets[owner]


def _require_few_enough(pairs: int) -> None:
    if pairs > MOST_PAIRS:
        raise InputError(
            Message(
                "Together, the stays would see over {most} rows of one table, which is the limit.",
                "Shorten its {lookback_days:key}, or link it by stay.",
                most=Count(MOST_PAIRS),
            )
        )
