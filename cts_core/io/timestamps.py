"""A column of ISO timestamps, read in one step: nearly all its cells differ, so finding distinct ones saves nothing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_DATE_LENGTH = len("2021-03-05")
_MICROSECONDS = 3_600_000_000


class NotTimestamps(Exception):
    """The column has other cells too, and must be typed as any other."""


class Timestamps(NamedTuple):
    hours: np.ndarray
    """Since 1970; NaN for a blank."""
    is_bare: np.ndarray
    """Whether each is a date alone."""
    has_zone: bool | None
    """None if all are blank."""

    @classmethod
    def read(cls, cells: pa.Array) -> "Timestamps":
        """From dates, timestamps, or text such as 2021-03-05 14:30:00, in which all or none have a time zone."""
        if cells.null_count == len(cells):
            return cls(np.full(len(cells), np.nan), np.zeros(len(cells), bool), None)
        is_bare = np.full(len(cells), pa.types.is_date(cells.type))
        if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
            is_bare = pc.equal(pc.binary_length(cells), _DATE_LENGTH).fill_null(False).to_numpy(zero_copy_only=False)
            cells = _parsed(cells)
        elif not (pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)):
            raise NotTimestamps
        microseconds = cells.cast(pa.timestamp("us"), safe=False).cast(pa.int64()).to_numpy(zero_copy_only=False)
        return cls(microseconds / _MICROSECONDS, is_bare, getattr(cells.type, "tz", None) is not None)

    @classmethod
    def concatenate(cls, parts: Sequence["Timestamps"]) -> "Timestamps":
        zones = {part.has_zone for part in parts} - {None}
        if len(zones) != 1:
            raise NotTimestamps
        hours, is_bare, _ = zip(*parts, strict=True)
        return cls(np.concatenate(hours), np.concatenate(is_bare), zones.pop())


def _parsed(texts: pa.Array) -> pa.Array:
    first = texts.drop_null()[:1] if texts.null_count else texts[:1]
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        try:
            first.cast(kind)  # A cast that fails takes long over it.
            return texts.cast(kind)
        except pa.ArrowInvalid:
            continue
    raise NotTimestamps
