"""The distinct values of a table's columns, each as its source stores it: text, a number or a date."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cts_core.io.dates import Dates, at_midnight
from cts_core.io.timestamps import local

_TEXT = pa.large_string()
LONGEST_NUMBER = 1e15
"""A number this large is treated as a code, since a float would round its digits."""
_FIRST_DAY, _LAST_DAY = np.datetime64("0001-01-02"), np.datetime64("9999-12-30")


class _Typed(NamedTuple):
    """Numbers or dates from one column of a source that has types."""

    entries: np.ndarray
    """Their positions in `Distinct`, in ascending order."""
    stored: pa.Array
    values: np.ndarray
    """As float64, or as datetime64 in UTC."""


@dataclass(frozen=True, eq=False)
class Distinct:
    """The distinct values of every column, one column after another. A position among them is called an entry.

    A CSV file has only text. Parquet, SPSS, Stata, SAS and DataFrames also have numbers and dates. Those are never
    parsed, and are turned into text only for an id, a category or a message."""

    words: pa.Array
    """Each entry's text, trimmed; empty for a number or a date."""
    typed: tuple[_Typed, ...] = ()

    @classmethod
    def of(cls, columns: Iterable[pa.Array]) -> Self:
        """From the distinct values of each column, of any type."""
        words = [pa.array([], _TEXT)]
        typed = []
        start = 0
        for stored in columns:
            values, usable = _native(stored)
            if values is None:
                words.append(_as_text(stored))
            else:
                # Unusable values, such as NaN or an id of 18 digits, are handled as text.
                others = _as_text(stored.filter(~usable))
                words.append(pc.replace_with_mask(pa.repeat(pa.scalar("", _TEXT), len(stored)), ~usable, others))
                typed.append(_Typed(start + np.flatnonzero(usable), stored.filter(usable), values[usable]))
            start += len(stored)
        return cls(_trimmed(pa.concat_arrays(words)), tuple(typed))

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        words = []
        typed: list[_Typed] = []
        start = 0
        for part in parts:
            words.append(part.words)
            typed += [column._replace(entries=column.entries + start) for column in part.typed]
            start += len(part)
        return cls(pa.concat_arrays(words), tuple(typed))

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def is_typed(self) -> np.ndarray:
        """Whether the source stores each entry as a number or a date."""
        return self._owner >= 0

    @cached_property
    def is_date(self) -> np.ndarray:
        """Whether the source stores each entry as a date."""
        return np.array([*(column.values.dtype.kind == "M" for column in self.typed), False])[self._owner]

    @cached_property
    def numbers(self) -> np.ndarray:
        """The value of each entry that the source stores as a number; NaN for the others."""
        numbers = np.full(len(self), np.nan)
        for column in self.typed:
            if column.values.dtype.kind == "f":
                numbers[column.entries] = column.values
        return numbers

    def dates(self, entries: np.ndarray) -> Dates | None:
        """These entries as `Dates`, if they are all stored as dates in one column. Otherwise None."""
        if not len(entries) or not self.is_date[entries].all() or np.ptp(self._owner[entries]):
            return None
        column = self.typed[self._owner[entries[0]]]
        positions = column.entries.searchsorted(entries)
        values = column.values[positions]
        has_time = pa.types.is_timestamp(column.stored.type)
        has_zone = has_time and column.stored.type.tz is not None
        local_times = local(column.stored.take(positions)).to_numpy() if has_zone else values
        return Dates(
            day_first=values,
            month_first=values,
            has_time=np.full(len(entries), has_time),
            has_zone=np.full(len(entries), has_zone),
            has_short_year=np.full(len(entries), False),
            is_midnight=at_midnight(local_times),
        )

    def texts(self, entries: np.ndarray) -> pa.Array:
        """These entries as text, with numbers and dates spelled out."""
        texts = self.words.take(entries)
        if not self.typed:
            return texts
        owners = self._owner[entries]
        for owner in np.unique(owners[owners >= 0]):
            column = self.typed[owner]
            stored = column.stored.take(column.entries.searchsorted(entries[owners == owner]))
            texts = pc.replace_with_mask(texts, owners == owner, _as_text(stored))
        return texts

    def text(self, entry: int) -> str:
        if self.typed and self.is_typed[entry]:
            return self.texts(np.array([entry]))[0].as_py()
        return self.words[entry].as_py()

    @cached_property
    def _owner(self) -> np.ndarray:
        """For each entry, the position of its column in `typed`; -1 for text."""
        owner = np.full(len(self), -1, np.int32)
        for position, column in enumerate(self.typed):
            owner[column.entries] = position
        return owner


def _native(stored: pa.Array) -> tuple[np.ndarray | None, np.ndarray]:
    """A column as floats or datetimes (None if it is text), and a mask of the values that those represent exactly."""
    kind = stored.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        dates = stored.to_numpy(zero_copy_only=False)
        if pa.types.is_timestamp(kind) and kind.unit == "ns":
            dates = dates + np.timedelta64(500, "ns")  # So that it is rounded to a microsecond, not cut.
        days = dates.astype("datetime64[D]")
        return dates.astype("datetime64[us]"), (days >= _FIRST_DAY) & (days <= _LAST_DAY)
    if pa.types.is_integer(kind) or pa.types.is_float64(kind):
        numbers = stored.to_numpy().astype(float)
    elif pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        # A single-precision 36.6 cast directly would become 36.599998. Going through text keeps it 36.6.
        numbers = stored.cast(pa.string()).cast(pa.float64()).to_numpy()
    else:
        return None, np.zeros(0, bool)
    return numbers + 0.0, np.abs(numbers) < LONGEST_NUMBER  # Adding zero turns -0.0 into 0.0.


def _as_text(values: pa.Array) -> pa.Array:
    if pa.types.is_duration(values.type):
        hours = pa.array(values.to_numpy(zero_copy_only=False) / np.timedelta64(1, "h"))
        return pc.binary_join_element_wise(hours.cast(pa.string()), "hours", " ").cast(_TEXT)
    if pa.types.is_timestamp(values.type) and values.type.tz:  # On Windows, Arrow may have no database of zones.
        return pa.array(values.to_pandas().astype("str"), _TEXT)
    if pa.types.is_floating(values.type):  # Arrow would write a long whole number, perhaps an id, with an exponent.
        numbers = values.to_numpy()
        whole = (np.trunc(numbers) == numbers) & (np.abs(numbers) < np.float64(2**53))
        digits = pa.array(np.where(whole, numbers, 0).astype(np.int64)).cast(_TEXT)
        return pc.if_else(whole, digits, values.cast(_TEXT))
    return values.cast(_TEXT)


def _trimmed(texts: pa.Array) -> pa.Array:
    texts = pc.utf8_trim_whitespace(texts)
    if pc.any(pc.starts_with(texts, "'")).as_py():  # Exports put an apostrophe before what looks like a formula.
        texts = pc.replace_substring_regex(texts, r"^'([=+\-@])", r"\1")
    return texts
