"""A file's columns, each typed over all of its values."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cts_core.data.reading.dates import Dates, look_like_dates, read_dates
from cts_core.data.reading.format import Ambiguous, Format
from cts_core.data.reading.names import fold, match
from cts_core.data.reading.notes import Notes, shortened
from cts_core.data.reading.numbers import Numbers, matches, read_numbers
from cts_core.data.reading.sheet import Column, Sheet
from cts_core.errors import InputError

_MISSING = r"(?i)^(n/a|n\.a\.?|#n/a|<na>|[(\[]?null[)\]]?|nan|nat|\?+|\\N|#(div/0!|value!|ref!|num!|null!|name\?))$"
# Any of these can be a real category or name: NA is sodium, and None a kind of oxygen support.
_NO_FIGURE = r"(?i)^(na|none|missing|unknown|not (available|recorded|done|measured)|n/?d|[-–—._*]+|[+-]?inf(inity)?)$"
_ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|mrn|csn|seqn)|(stay|patient|subject|record|case|encounter)id)$|[a-z]I[Dd]$")
_FAR_OUT = 1000

Mixed = Literal["ask", "keep", "count"]
"""What becomes of a column of numbers with words among them: a question, text, or numbers with gaps."""


@dataclass(frozen=True)
class Clock:
    """The date and time of each entry of a column."""

    values: np.ndarray
    has_time: bool
    has_zone: bool


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.search(name))


class Table:
    """Gives columns their meaning. Methods return a value per entry of the column, which `spread` puts into rows."""

    def __init__(self, sheet: Sheet, form: Format, notes: Notes, text: Collection[str] = ()) -> None:
        self.sheet, self.form, self.notes = sheet, form, notes
        self.name = sheet.name
        self.columns = {column.name: column for column in sheet.columns}
        self._as_text = set(map(fold, [*form.text, *text]))
        self._as_numbers = set(map(fold, form.numbers))
        self._read_dates: dict[Column, Dates] = {}

    def __len__(self) -> int:
        return len(self.sheet)

    def __getitem__(self, name: str) -> Column:
        """The column of that name, in any letter case."""
        return self.columns.get(name) or self.columns[match(name, self.columns, self.name)]

    def find(self, name: str) -> Column | None:
        return next((column for column in self.sheet.columns if fold(column.name) == fold(name)), None)

    def spread(self, column: Column, values: Any) -> Any:
        return column.spread(values, len(self))

    def frame(self, columns: Iterable[Column]) -> pd.DataFrame:
        """These columns, typed for a study."""
        typed = {column.name: self.spread(column, self.typed(column, "ask")) for column in columns}
        return pd.DataFrame(typed, index=pd.RangeIndex(len(self)))

    def typed(self, column: Column, mixed: Mixed, within: str = "") -> Any:
        """Numbers, dates or categories. `within` names the column that this one is a part of."""
        name, entries, counts = fold(column.name), column.entries, column.counts
        present = ~self.missing(column, within)
        if name in self._as_text:
            return self._categories(column, present, mixed)
        written = present & ~self._no_figure[entries]
        numeric = written & self._is_number[entries]
        if name in self._as_numbers:
            return self.numbers(column, present)
        if not written.any():  # Only a study needs a type for a column that shows none.
            return self._categories(column, present, mixed) if mixed == "keep" else self.numbers(column, present)
        if 2 * counts[written & self._is_date[entries]].sum() > counts[written].sum() and self._dated(column, written):
            return self.clock(column, within).values

        exact, words = numeric & ~self._numbers.is_limit[entries], written & ~numeric
        if mixed != "count" and (codes := numeric & self._numbers.is_code[entries]).any():
            self._count("columns with leading zeros or very long numbers were kept as text", column, codes)
            return self._categories(column, present, mixed)
        if not words.any():  # Several limits and nothing else are bands, such as <65 and >=65.
            is_numeric = exact.any() or numeric.sum() == 1
        else:
            is_numeric = counts[exact].sum() >= counts[words].sum() or exact.sum() > max(20, words.sum())
            is_numeric &= mixed == "count" or not is_id_name(column.name)
        if is_numeric and words.any() and mixed == "ask":
            raise Ambiguous(
                f"The column '{column.name}' holds numbers, but also {self._example(column, words)}. What is it?",
                {
                    "numbers; words are missing values": {"numbers": [*self.form.numbers, column.name]},
                    "categories or codes": {"text": [*self.form.text, column.name]},
                },
            )
        if is_numeric and words.any() and mixed == "keep":
            self._count("columns of numbers with words among them were kept as text", column, words)
            is_numeric = False
        return self.numbers(column, present) if is_numeric else self._categories(column, present, mixed)

    def missing(self, column: Column, within: str = "") -> np.ndarray:
        """Which entries say that there is no value, in a usual way or in the user's."""
        missing = self._missing[column.entries]
        for name in {"", fold(column.name), fold(within)} & self._declared.keys():
            declared = self._declared[name][column.entries]
            self._count("values named as missing were read so", column, declared & ~missing)
            missing = missing | declared
        return missing

    def written(self, column: Column) -> np.ndarray:
        """Which entries of a column of numbers or dates are not a usual way to say that there is none."""
        return ~self._missing[column.entries] & ~self._no_figure[column.entries]

    def names(self, column: Column) -> pd.Categorical:
        """The entries as names of things: never numbers, and missing only in the usual ways."""
        return self._categories(column, ~self._missing[column.entries], "ask")

    def ids(self, column: Column) -> pd.api.extensions.ExtensionArray:
        """The entries as ids, spelled as they are: 007, 07 and 7 are three."""
        texts, absent = self.sheet.texts.take(column.entries), self._missing[column.entries]
        if self._is_number[column.entries].any():
            absent = absent | self._no_figure[column.entries]
        if matches(texts, r"^\d+\.0$")[~absent].all():  # Whole numbers that passed through a program as decimals.
            texts = pc.replace_substring_regex(texts, r"\.0$", "")
        return pd.array(pc.if_else(absent, None, texts), "str")

    def numbers(self, column: Column, present: np.ndarray) -> np.ndarray:
        """The entries as numbers. Whatever is not read as it stands is counted."""
        numbers, entries = self._numbers, column.entries
        values = self._values(column, present)
        read = ~np.isnan(values)
        self._count("words among numbers were read as missing", column, present & ~read)
        self._count("values given as a limit were read as the limit itself", column, read & numbers.is_limit[entries])
        if (with_unit := read & (numbers.unit[entries] > 0)).any():
            other = with_unit & (numbers.unit[entries] != numbers.unit[column.first(with_unit)[1]])
            if other.any():
                raise InputError(
                    f"'{column.name}' is written in several units: {self._example(column, with_unit)} and "
                    f"{self._example(column, other)}. Convert them to one unit."
                )
            self._count("units beside numbers were dropped", column, with_unit)
        self._flag_far_out(column, values)
        return values

    def strict_numbers(self, column: Column) -> tuple[np.ndarray, np.ndarray]:
        """The entries of a column in which a word is a mistake, such as a time, and the unit beside each."""
        written = self.written(column)
        wrong = written & (~self._is_number[column.entries] | self._numbers.is_limit[column.entries])
        if wrong.any():
            raise InputError(f"'{column.name}' must hold numbers, but has {self._example(column, wrong)}. Correct it.")
        return self._values(column, written), np.array(self._numbers.units)[self._numbers.unit[column.entries]]

    def flags(self, column: Column) -> np.ndarray:
        """Each row's label as a number, where true is 1 and false 0."""
        texts = self.sheet.texts.take(column.entries)
        if matches(texts, "(?i)^(true|false)$")[written := self.written(column)].all():
            return self.spread(column, np.where(written, matches(texts, "(?i)^true$"), np.nan))
        return self.spread(column, self.strict_numbers(column)[0])

    def holds_numbers(self, column: Column) -> bool:
        return 2 * column.counts[self._is_number[column.entries]].sum() > column.counts[self.written(column)].sum()

    def holds_dates(self, column: Column) -> bool:
        return 2 * column.counts[self._is_date[column.entries]].sum() > column.counts[self.written(column)].sum()

    def clock(self, column: Column, within: str = "") -> Clock:
        """The entries as dates. One order of day and month holds for the whole column."""
        written = ~self.missing(column, within) & ~self._no_figure[column.entries]
        dates = self._dates(column)
        not_day_first, not_month_first = written & np.isnat(dates.day_first), written & np.isnat(dates.month_first)
        if (wrong := not_day_first & not_month_first).any():
            raise InputError(
                f"'{column.name}' holds dates, but also {self._example(column, wrong)}, which is none. "
                "Correct it, or list it under `missing`."
            )
        if not_day_first.any() and not_month_first.any():
            raise InputError(
                f"'{column.name}' has the day first in {self._example(column, not_month_first)}, but the month first "
                f"in {self._example(column, not_day_first)}. Write all its dates in one way."
            )
        order = "month-first" if not_day_first.any() else "day-first"
        if (unclear := written & (dates.day_first != dates.month_first)).any():
            if not not_day_first.any() and not not_month_first.any():
                order = self.form.dates or self._order(column, unclear)
            self._count(f"dates were read with the {order.replace('-', ' ')}", column, unclear)
        zoned = written & dates.has_zone
        if zoned.any() and (local := written & ~dates.has_zone).any():
            raise InputError(
                f"'{column.name}' has a time zone in {self._example(column, zoned)}, but none in "
                f"{self._example(column, local)}. Write all its times in one way."
            )
        self._count("two-digit years were read as the latest such year so far", column, written & dates.has_short_year)
        values = np.where(written, dates.day_first if order == "day-first" else dates.month_first, np.datetime64("NaT"))
        return Clock(values, bool(dates.has_time[written].any()), bool(zoned.any()))

    def _categories(self, column: Column, present: np.ndarray, mixed: Mixed) -> pd.Categorical:
        """Spellings that differ only in letter case are one category, under the commonest of them."""
        texts = np.array(self.sheet.texts.take(column.entries).to_pylist(), object)
        if mixed == "keep":
            return pd.Categorical(np.where(present, texts, None))
        keys = np.array([fold(text) for text in texts[present]], object)
        spellings = np.array([unicodedata.normalize("NFC", text) for text in texts[present]], object)
        commonest_last = np.lexsort((pd.factorize(spellings, sort=True)[0], column.counts[present]))
        usual = dict(zip(keys[commonest_last], spellings[commonest_last], strict=True))
        position = {key: code for code, key in enumerate(sorted(usual))}
        codes, respelled = np.full(len(texts), -1), np.zeros(len(texts), bool)
        codes[present] = [position[key] for key in keys]
        respelled[present] = [usual[key] != spelling for key, spelling in zip(keys, spellings, strict=True)]
        self._count("spellings that differ only in letter case were read as one", column, respelled)
        return pd.Categorical.from_codes(codes, pd.Index([usual[key] for key in position], dtype="str"))

    def _values(self, column: Column, present: np.ndarray) -> np.ndarray:
        point, comma = self._numbers.point[column.entries], self._numbers.comma[column.entries]
        unclear = present & (point != comma) & ~np.isnan(point) & ~np.isnan(comma)
        comma_first = unclear.any() and self._decimal(column, present, unclear) == "comma"
        values = np.where(np.isnan(point) | (unclear & comma_first), comma, point)
        values[~present] = np.nan
        return values

    def _decimal(self, column: Column, present: np.ndarray, unclear: np.ndarray) -> str:
        """The decimal mark of a column that holds a number like 1,234. The column decides, or else the file."""
        if self.form.decimal:
            return self.form.decimal
        entries, separator = column.entries[present], self.sheet.separator
        marks = self._marks(entries) or (self._file_marks if separator else set())
        small = self._numbers.point[column.entries[unclear]] < self._numbers.comma[column.entries[unclear]]
        if len(marks) != 1 and not self._marks(entries):
            whole = self._numbers.point[column.entries[present & ~unclear]]
            if small.all():  # Written with a point.
                marks = set() if separator == ";" else {"point"}
            elif separator == ";" and not small.any():
                marks = {"comma"}
            else:  # Beside 950, a 1,234 is a thousand and more.
                marks = {"point"} if not small.any() and (np.abs(whole) >= 100).any() else set()
        if len(marks) != 1:
            raise Ambiguous(
                f"'{column.name}' holds {self._example(column, unclear)}. Which is the decimal mark in this file?",
                {"a point, as in 1,234.5": {"decimal": "point"}, "a comma, as in 1.234,5": {"decimal": "comma"}},
            )
        return next(iter(marks))

    def _marks(self, entries: np.ndarray) -> set[str]:
        """The decimal marks without which some of these entries would be no numbers."""
        point, comma = ~np.isnan(self._numbers.point[entries]), ~np.isnan(self._numbers.comma[entries])
        return {mark for mark, only in (("point", point & ~comma), ("comma", comma & ~point)) if only.any()}

    @cached_property
    def _file_marks(self) -> set[str]:
        return set().union(*(self._marks(column.entries) for column in filter(self.holds_numbers, self.sheet.columns)))

    def _order(self, column: Column, unclear: np.ndarray) -> str:
        """The order of day and month that the file's other columns show."""
        orders = set()
        for dates in map(self._dates, filter(self.holds_dates, self.sheet.columns)):
            day_first, month_first = ~np.isnat(dates.day_first), ~np.isnat(dates.month_first)
            orders |= {"day-first"} if (day_first & ~month_first).any() else set()
            orders |= {"month-first"} if (month_first & ~day_first).any() else set()
        if len(orders) != 1:
            raise Ambiguous(
                f"'{column.name}' holds dates such as {self._example(column, unclear)}. Is the day or the month first?",
                {"the day is first": {"dates": "day-first"}, "the month is first": {"dates": "month-first"}},
            )
        return orders.pop()

    def _dated(self, column: Column, written: np.ndarray) -> bool:
        """Whether what looks like dates mostly is: 10-20-30 is not."""
        dates = self._dates(column)
        real = written & ~(np.isnat(dates.day_first) & np.isnat(dates.month_first))
        return 2 * column.counts[real].sum() >= column.counts[written].sum()

    def _dates(self, column: Column) -> Dates:
        if column not in self._read_dates:
            self._read_dates[column] = read_dates(self.sheet.texts.take(column.entries))
        return self._read_dates[column]

    def _flag_far_out(self, column: Column, values: np.ndarray) -> None:
        size = np.abs(values)
        sized = size > 0
        if sized.sum() > 2 and size[sized].max() > _FAR_OUT * size[sized].min():
            usual = np.quantile(size[sized], 0.7, weights=column.counts[sized], method="inverted_cdf")
            self._count(
                f"some values are over {_FAR_OUT:,} times their column's usual size", column, size > _FAR_OUT * usual
            )

    def _count(self, rule: str, column: Column, chosen: np.ndarray) -> None:
        if chosen.any():
            example = self.sheet.texts[column.entries[chosen.argmax()]].as_py()
            self.notes.count(f"In {self.name}, {rule}", column.name, column.counts[chosen].sum(), example)

    def _example(self, column: Column, chosen: np.ndarray) -> str:
        row, entry = column.first(chosen)
        return f"'{shortened(self.sheet.texts[entry].as_py())}' ({self.sheet.place(row)})"

    # What follows is worked out once for all the distinct cells of the file.

    @cached_property
    def _numbers(self) -> Numbers:
        return read_numbers(self.sheet.texts)

    @cached_property
    def _is_number(self) -> np.ndarray:
        return ~(np.isnan(self._numbers.point) & np.isnan(self._numbers.comma))

    @cached_property
    def _is_date(self) -> np.ndarray:
        return look_like_dates(self.sheet.texts)

    @cached_property
    def _missing(self) -> np.ndarray:
        return matches(self.sheet.texts, _MISSING)

    @cached_property
    def _no_figure(self) -> np.ndarray:
        return matches(self.sheet.texts, _NO_FIGURE)

    @cached_property
    def _declared(self) -> dict[str, np.ndarray]:
        """For each column under `missing` ("" for all), which texts it names. -1 also names -1.0."""
        lists = self.form.missing if isinstance(self.form.missing, dict) else {"": self.form.missing}
        declared = {}
        for name, spellings in lists.items():
            if spellings:
                named = pc.utf8_lower(pa.array([spelling.strip() for spelling in spellings], pa.large_string()))
                same = pc.is_in(pc.utf8_lower(self.sheet.texts), named).to_numpy(zero_copy_only=False)
                value = np.where(np.isnan(self._numbers.point), self._numbers.comma, self._numbers.point)
                declared[fold(name)] = same | (np.isin(value, read_numbers(named).point) & ~self._numbers.is_limit)
        return declared
