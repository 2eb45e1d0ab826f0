"""Giving each column of a table its type, judged over all its values."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from cts_core.errors import InputError
from cts_core.io.cells import ICD9, Cells
from cts_core.io.dates import Dates, read_dates
from cts_core.io.format import Ambiguous, Format, ask
from cts_core.io.frames import TOLERATED_LOSS
from cts_core.io.names import find, fold, match
from cts_core.io.notes import Notes
from cts_core.io.numbers import matches, read_pressures
from cts_core.io.quantities import plain_values, read_quantities
from cts_core.io.sheet import Sheet, SheetColumn
from cts_core.io.threads import threaded
from cts_core.io.vocabulary import is_date_name, is_id_name
from cts_core.issues import Issue, Remedy, merge, trust
from cts_core.messages import Column, Count, Message, Value

_COMPACT_DATE = re.compile(r"(19|2[0-2])\d\d[01]\d[0-3]\d")
_MOST_MISTAKES = 20
"""If a date column has more distinct non-dates than this, it is not proposed to read them as missing."""

Mixed = Literal["ask", "keep", "count"]
"""What to do with a column of numbers that has some words: ask, keep it as text, or count the words as missing."""


@dataclass(frozen=True)
class Clock:
    """Dates and times, and how they were written."""

    values: np.ndarray
    has_time: bool
    has_zone: bool
    is_bare: np.ndarray
    """Whether each was written as a date without a time."""
    is_midnight: np.ndarray
    """Whether each is at midnight in its own time zone."""


class Table(Cells):
    """A sheet with typed columns. Most methods return a value per entry of a column, which `spread` expands to rows."""

    def __init__(
        self, sheet: Sheet, form: Format, notes: Notes, text: Collection[str] = (), defers: bool = False
    ) -> None:
        super().__init__(sheet, form, notes, defers)
        self.name = sheet.name
        self.columns = {column.name: column for column in sheet.columns}
        self._as_text = set(map(fold, [*form.text, *text, *sheet.categories]))
        self._as_numbers = set(map(fold, form.numbers))
        self._read_dates: dict[SheetColumn, Dates] = {}

    def __len__(self) -> int:
        return len(self.sheet)

    def __getitem__(self, name: str) -> SheetColumn:
        """The column of that name, in any letter case."""
        return self.columns[match(name, self.columns, self.name)]

    def find(self, name: str) -> SheetColumn | None:
        return self.columns.get(find(name, self.columns) or "")

    def spread(self, column: SheetColumn, values: Any) -> Any:
        return column.spread(values, len(self))

    def take(self, rows: np.ndarray, columns: Sequence[SheetColumn], names: Sequence[str] = ()) -> "Table":
        """A table of these columns and rows, renamed to any `names`. A row may repeat, and -1 gives a blank one."""
        taken = list(threaded(lambda column: column.take(rows, len(self)), columns))
        if names:
            taken = [replace(column, name=name) for column, name in zip(taken, names, strict=True)]
        origins = self.sheet.origins[rows] if len(self) else np.zeros_like(rows)
        return self.with_sheet(replace(self.sheet, columns=taken, origins=origins))

    def with_sheet(self, sheet: Sheet) -> "Table":
        """A table of other cells, which are read by the same settings."""
        return Table(sheet, self.form, self.notes, self._as_text, self.defers)

    def frame(self, columns: Iterable[SheetColumn], mixed: Mixed = "ask") -> pd.DataFrame:
        typed = {
            name: self.spread(column, values)
            for column in columns
            for name, values in self.variables(column, mixed).items()
        }
        return pd.DataFrame(typed, index=pd.RangeIndex(len(self)))

    def variables(self, column: SheetColumn, mixed: Mixed, within: str = "") -> dict[str, Any]:
        """The column's typed entries under its name; or, for pressures such as 120/80, two variables."""
        is_pressure = self.is_pressure[column.entries]
        if self.mostly(column, is_pressure) and fold(column.name) not in self._as_text:
            present = self.present(column, within)
            parts = read_pressures(self.sheet.texts(column), column.counts * present)
            named = {f"{column.name} {part}": values for part, values in parts.items()}
            if named and not any(map(self.find, named)):
                self.count("pressures were read as a systolic and a diastolic variable", column, is_pressure)
                self.count("words among numbers were read as missing", column, present & ~is_pressure, lossy=True)
                for name in named:
                    self._account_for_words(column, name, present & self.written(column), is_pressure, ())
                return {
                    name: np.where(present & ~self.is_declared(name, values), values, np.nan)
                    for name, values in named.items()
                }
        return {column.name: self.typed(column, mixed, within)}

    def typed(self, column: SheetColumn, mixed: Mixed, within: str = "") -> Any:
        """The column's entries as numbers, dates or categories. In a long file, `within` names the column of values."""
        name = fold(column.name)
        present = self.present(column, within)
        written = present & self.written(column)
        if name in self._as_numbers:
            is_numeric = True
        elif name in self._as_text:
            is_numeric = False
        elif not written.any():  # It has no values. A study reads it as numbers, and `cts read` keeps any text.
            is_numeric = mixed != "keep" or not present.any()
        elif self.holds_dates(column):
            return self.clock(column, within).values
        else:
            like_dates = self.is_date[column.entries]
            if self.mostly(column, like_dates):
                self.count("what looks like dates could not be read as such, and was kept as text", column, like_dates)
            is_numeric = self._is_numeric(column, written, mixed)
            if is_numeric and fold(within) not in self._as_numbers:
                answers = self._numbers_or_codes(column, Message()).remedies
                self._account_for_words(column, column.name, written, self.is_number[column.entries], answers)
        if is_numeric:
            return read_quantities(self, column, present)
        return self._categories(column, present, merge=mixed != "keep")

    def names(self, column: SheetColumn) -> pd.Categorical:
        """The entries as the names of variables or units: always text, and not affected by the cohort's `missing`."""
        return self._categories(column, ~self.is_missing[column.entries], merge=True)

    def ids(self, column: SheetColumn) -> pd.api.extensions.ExtensionArray:
        """The entries as ids, exactly as written, so 007, 07 and 7 are different."""
        texts = self.sheet.texts(column)
        among_numbers = self.is_number[column.entries].any()
        absent = ~self.written(column) if among_numbers else self.is_missing[column.entries]
        if matches(texts, r"^\d+\.0$")[~absent].all():  # Integers that some program has saved as floats.
            texts = pc.replace_substring_regex(texts, r"\.0$", "")
        rounded = matches(texts, r"^\d[.,]\d+E\+\d\d$")
        if rounded.any():
            raise InputError(
                f"A spreadsheet has rounded the ids in '{column.name}', as in {self.example(column, rounded)}. "
                "Export the file again with that column as text."
            )
        return pd.array(pc.if_else(absent, None, texts), "str")

    def strict_numbers(self, column: SheetColumn) -> tuple[np.ndarray, np.ndarray]:
        """The entries of a column that must be numeric, such as a time, and the unit beside each. A word raises."""
        numbers = self.numbers
        entries = column.entries
        written = self.present(column, general=False) & self.written(column)
        plain = self.is_number[entries] & ~numbers.is_limit[entries] & ~numbers.is_flagged[entries]
        wrong = written & ~plain
        if wrong.any():
            raise InputError(f"'{column.name}' must hold numbers, but has {self.example(column, wrong)}. Correct it.")
        values = plain_values(self, column, written)
        if column.name in self.doubts:
            raise Ambiguous([self.doubts[column.name]])
        return values, np.array(numbers.units)[numbers.unit[entries]]

    def flags(self, column: SheetColumn) -> np.ndarray:
        """Each row's label as a number, where true is 1 and false 0."""
        texts = self.sheet.words(column)
        written = self.written(column)
        if matches(texts, "(?i)^(true|false)$")[written].all():
            return self.spread(column, np.where(written, matches(texts, "(?i)^true$"), np.nan))
        return self.spread(column, self.strict_numbers(column)[0])

    def holds_dates(self, column: SheetColumn) -> bool:
        """Whether most of its cells are dates. 20210305 counts only in a column that is named like a date."""
        compact = is_date_name(column.name) and any(
            map(_COMPACT_DATE.match, self.sheet.distinct.texts(column.entries[:5]).to_pylist())
        )
        if not (compact or self.mostly(column, self.is_date[column.entries])):
            return False
        dates = self._dates(column)
        return self.mostly(column, ~(np.isnat(dates.day_first) & np.isnat(dates.month_first)))

    def holds_times_of_day(self, column: SheetColumn) -> bool:
        return self.mostly(
            column, matches(self.sheet.words(column), r"(?i)^([01]?\d|2[0-3])(:\d\d){1,2}(\.\d+)? ?([ap]m)?$")
        )

    def clock(self, column: SheetColumn, within: str = "") -> Clock:
        """The entries as dates. One order of day and month is used for the whole column."""
        written = self.present(column, within) & self.written(column)
        dates = self._dates(column)
        wrong = written & np.isnat(dates.day_first) & np.isnat(dates.month_first)
        if wrong.any():
            self.record_question(self._no_dates(column, wrong))
        written = written & ~wrong
        not_day_first = written & np.isnat(dates.day_first)
        not_month_first = written & np.isnat(dates.month_first)
        if not_day_first.any() and not_month_first.any():
            cause = Message(
                "{column} has the day first in {example}, but the month first in {other_example}. Write all its "
                "dates in one way.",
                column=Column(column.name),
                example=Value(self.example(column, not_month_first)),
                other_example=Value(self.example(column, not_day_first)),
            )
            self.record_question(Issue("mixed-dates", cause, (column.name,)))
        order = "month-first" if not_day_first.any() else "day-first"
        unclear = written & (dates.day_first != dates.month_first)
        if unclear.any():
            if not not_day_first.any() and not not_month_first.any():
                order = self.form.dates or self._order(column, unclear)
            self.count(f"dates were read with the {order.replace('-', ' ')}", column, unclear)
        zoned = written & dates.has_zone
        local = written & ~dates.has_zone
        if zoned.any() and local.any():
            cause = Message(
                "{column} has a time zone in {example}, but none in {other_example}. Write all its times in one way.",
                column=Column(column.name),
                example=Value(self.example(column, zoned)),
                other_example=Value(self.example(column, local)),
            )
            self.record_question(Issue("mixed-dates", cause, (column.name,)))
        self.count("times with a zone were converted to UTC", column, zoned)
        self.count("two-digit years were read as the latest such year so far", column, written & dates.has_short_year)
        values = dates.day_first if order == "day-first" else dates.month_first
        # A database writes a date without a time as 00:00:00.
        midnights = written.sum() > 2 and dates.is_midnight[written].all()
        has_time = dates.has_time[written].any() and not midnights
        values = np.where(written, values, np.datetime64("NaT"))
        return Clock(values, has_time, zoned.any(), ~dates.has_time, dates.is_midnight)

    def _no_dates(self, column: SheetColumn, wrong: np.ndarray) -> Issue:
        cause = Message(
            "{column} must hold dates, but has {example}.",
            "Cells that are not dates: {count}.",
            "Correct them, if you can.",
            column=Column(column.name),
            example=Value(self.example(column, wrong)),
            count=Count(column.counts[wrong].sum()),
        )
        if wrong.sum() > _MOST_MISTAKES:
            return Issue("no-date", cause, (column.name,))
        spellings = self.sheet.texts(column).filter(wrong).to_pylist()
        missing = merge(self.form.missing, {column.name: spellings})
        return ask("no-date", cause, {"These dates are not known": {"missing": missing}}, column.name)

    def _account_for_words(
        self, column: SheetColumn, name: str, written: np.ndarray, read: np.ndarray, answers: tuple[Remedy, ...]
    ) -> None:
        """Record a loss for the variable `name`, if too many of the `written` entries were not `read` as numbers."""
        words = written & ~read
        lost = column.counts[words].sum()
        total = column.counts[written].sum()
        if lost <= TOLERATED_LOSS * total or column.name in self.doubts:
            return
        cause = Message(
            "Many values of {column} are words, and would count as missing.",
            "That is {count} of {total}, such as {example}.",
            column=Column(name),
            count=Count(lost),
            total=Count(total),
            example=Value(self.example(column, words)),
        )
        answers = answers or (trust(name, label="The words are missing values"),)
        self.losses[name] = Issue("words-lost", cause, (name,), answers)

    def present(self, column: SheetColumn, within: str = "", general: bool = True) -> np.ndarray:
        """A mask of the entries that are not missing, by the usual spellings or by the cohort's `missing`.

        With `general=False`, the list of missing values for all columns is not applied."""
        missing = self.is_missing[column.entries]
        for name in {fold(column.name), fold(within or column.name), "" if general else None}:
            if name in self.declared:
                declared = self.declared[name][column.entries]
                self.count("values listed as missing-value codes were read as missing", column, declared & ~missing)
                missing = missing | declared
        return ~missing

    def _categories(self, column: SheetColumn, present: np.ndarray, merge: bool) -> pd.Categorical:
        """With `merge`, spellings that differ only in letter case are one category, under the commonest of them."""
        texts = [unicodedata.normalize("NFC", text) for text in self.sheet.texts(column).filter(present).to_pylist()]
        texts = [" ".join(text.split()) for text in texts] if merge else texts
        keys = [fold(text).rstrip(".") for text in texts] if merge else texts
        plain = [text.lower() == key for text, key in zip(texts, keys, strict=True)]
        by_rarity = sorted(zip(column.counts[present].tolist(), plain, texts, keys, strict=True))
        usual = {key: text for _, _, text, key in by_rarity}
        position = {key: code for code, key in enumerate(sorted(usual))}
        codes = np.full(len(present), -1)
        respelled = np.zeros(len(present), bool)
        codes[present] = [position[key] for key in keys]
        respelled[present] = [usual[key] != text for key, text in zip(keys, texts, strict=True)]
        self.count("spellings that differ only in letter case were read as one", column, respelled)
        return pd.Categorical.from_codes(codes, pd.Index([usual[key] for key in position], dtype="str"))

    def _is_numeric(self, column: SheetColumn, written: np.ndarray, mixed: Mixed) -> bool:
        """Whether to read the column as numbers. Records a question or a note where that is not obvious."""
        numbers = self.numbers
        entries = column.entries
        counts = column.counts
        numeric = written & self.is_number[entries]
        limits = numeric & numbers.is_limit[entries]
        if limits.sum() > 1:
            grades = limits & matches(self.sheet.words(column), r"^\d ?\+$")
            if grades.sum() > 1:  # A scale has only one open end, so 1+ beside 2+ are grades and not limits.
                numeric = numeric & ~grades
        exact = numeric & ~numbers.is_limit[entries] & ~numbers.is_flagged[entries]
        words = written & ~numeric
        codes = numeric & numbers.is_code[entries]
        if mixed != "count" and codes.any():
            self.count("columns with leading zeros or very long numbers were kept as text", column, codes)
            return False
        if mixed != "count" and self._holds_diagnoses(column, written):
            if mixed == "ask" and "icd" not in fold(column.name):
                evidence = Message("writes one number in two ways, as 250.0 and 250.00")
                self.record_question(self._numbers_or_codes(column, evidence))
            self.count("columns of diagnosis codes were kept as text", column, written)
            return False
        if not words.any():
            # A spreadsheet counts days from 1900, so 20,000 to 60,000 are the years 1954 to 2064.
            serial = is_date_name(column.name) & (np.abs(numbers.point[entries] - 40_000) < 20_000)
            self.count("numbers in a column named like a date may be dates that lost their format", column, serial)
            if mixed == "ask" and serial.any():
                question = Message(
                    "{column} holds {example}, which looks like a date that lost its format. If it is, export it as a "
                    "date.",
                    column=Column(column.name),
                    example=Value(self.example(column, exact)),
                )
                remedies = {"It is a number": {"numbers": [*self.form.numbers, column.name]}}
                self.record_question(ask("serial-date", question, remedies, column.name))
            # A column of only limits is bands, such as <65 and >=65. One of only flagged values, such as 1H and 1L, is
            # codes.
            return exact.any() or numeric.sum() == 1 or mixed == "count"
        if counts[exact].sum() < counts[words].sum() and exact.sum() <= max(20, words.sum()):
            return False
        if mixed == "ask" and not is_id_name(column.name):
            evidence = Message("holds numbers, but also {example}", example=Value(self.example(column, words)))
            self.record_question(self._numbers_or_codes(column, evidence))
            return True
        if mixed == "keep":
            self.count("columns of numbers with words among them were kept as text", column, words)
        return mixed == "count"

    def _numbers_or_codes(self, column: SheetColumn, evidence: Message) -> Issue:
        answers = {
            "Numbers; words are missing values": {"numbers": [*self.form.numbers, column.name]},
            "Categories or codes": {"text": [*self.form.text, column.name]},
        }
        question = Message("The column {column} {doubt}. What is it?", column=Column(column.name), doubt=evidence)
        return ask("numbers-or-codes", question, answers, column.name)

    def _holds_diagnoses(self, column: SheetColumn, written: np.ndarray) -> bool:
        """Whether it holds ICD-9 codes, judged by its name or by its having both 250.0 and 250.00, say."""
        if "icd" in fold(column.name):
            return bool(matches(self.sheet.texts(column), ICD9)[written].all())
        if not self.is_icd9[column.entries][written].all():
            return False
        texts = self.sheet.texts(column)
        dotted = written & matches(texts, r"\.")
        values = self.numbers.point[column.entries][dotted]
        return len(np.unique(values)) < len(set(texts.filter(dotted)))

    def _dates(self, column: SheetColumn) -> Dates:
        if column not in self._read_dates:
            self._read_dates[column] = self.sheet.distinct.dates(column.entries) or read_dates(self.sheet.texts(column))
        return self._read_dates[column]

    def _order(self, column: SheetColumn, unclear: np.ndarray) -> str:
        """The order of day and month that the file's other date columns prove. If they do not, it asks."""
        orders = set()
        for dates in map(self._dates, filter(self.holds_dates, self.sheet.columns)):
            day_first = ~np.isnat(dates.day_first)
            month_first = ~np.isnat(dates.month_first)
            if (day_first & ~month_first).any():
                orders.add("day-first")
            if (month_first & ~day_first).any():
                orders.add("month-first")
        if len(orders) != 1:
            question = Message(
                "{column} holds dates such as {example}. Is the day or the month first?",
                column=Column(column.name),
                example=Value(self.example(column, unclear)),
            )
            remedies = {"The day is first": {"dates": "day-first"}, "The month is first": {"dates": "month-first"}}
            self.record_question(ask("date-order", question, remedies, column.name))
            return "day-first"
        return orders.pop()
