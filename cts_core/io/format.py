"""What a user can say about how tables are written and linked, and the questions that ask for it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from cts_core.issues import DataError, Issue, Remedy
from cts_core.messages import Message
from cts_core.settings import Settings, as_list, one_line

TimeUnit = Literal["hours", "minutes", "seconds", "days"]
Spelling = Annotated[str, Field(coerce_numbers_to_str=True)]

_ABOUT_THE_FILE = ("date-order", "decimal-mark")


class Format(Settings):
    missing: list[Spelling] | dict[str, list[Spelling]] = []
    """Further spellings of a missing value: one list for all columns, or a list per column."""
    text: list[str] = []
    """Columns that hold categories or codes, even where they look like numbers."""
    numbers: list[str] = []
    """Columns that hold numbers. Words in them are counted and read as missing."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark, where the file does not show whether 1,234 is about one or about a thousand."""
    dates: Literal["day-first", "month-first"] | None = None
    """The order of day and month, where the file does not show whether 05/03/2021 is in March or in May."""
    sheet: str | None = None
    """The sheet to read, in a workbook that has several; or the repeating instrument of a REDCap export."""
    encoding: str | None = None
    """The text encoding, if it is not UTF-8, UTF-16 or Windows-1252; for example cp1251."""
    data_dictionary: Annotated[Path | None, one_line] = None
    """The data dictionary of a REDCap export, for its labels, choices and identifiers."""


class Roles(Format):
    """Which columns link a cohort's tables: the stay, the patient, the time and the result."""

    id: str | None = None
    """The column that names each stay; without it, stays are numbered by row."""
    patient: str | None = None
    """The column that names the patient, where a patient can have several stays."""
    admitted: str | None = None
    """The column with the time of admission, which measurements with timestamps are counted from."""
    predict_at: str | None = None
    """The column with each stay's own prediction time, such as its discharge. A date alone is the end of that day."""
    time: str | None = None
    """The measurements' time column."""
    time_unit: TimeUnit = "hours"
    """The unit of the time column, counted from admission."""
    variable: str | None = None
    """In a long file, the column that says what was measured."""
    value: str | None = None
    """In a long file, the column with the result."""
    unit: str | None = None
    """In a long file, the column with the result's unit, which becomes part of the variable's name."""
    events_id: str | None = None
    """The measurements' column that names the stay, if it is not named like the stays' own."""
    events_sheet: str | None = None
    """The sheet with the measurements, in a workbook that has several."""


class TableRoles(Settings):
    """What the columns of a further table are. With neither `variable` nor `code`, each other column is a variable."""

    id: str | None = None
    """Its column that names the stay."""
    patient: str | None = None
    """Its column that names the patient, in place of `id`. A stay then sees the patient's earlier rows too."""
    time: str | None = None
    """Its column with the time at which each row became known. A date alone is the end of that day."""
    known_at_prediction: bool = False
    """It has no times, and all of it is known when the prediction is made."""
    variable: str | None = None
    """Its column that says what was measured."""
    value: str | None = None
    """Its column with the result."""
    unit: str | None = None
    """Its column with the result's unit, which becomes part of the variable's name."""
    code: str | None = None
    """Its column of diagnoses, procedures or drugs, in place of `variable` and `value`."""
    lookback_days: PositiveFloat | None = None
    """How far back from the prediction a stay sees. By default it sees all history."""
    code_length: PositiveInt | None = None
    """Codes are cut to so many characters."""
    exclude: Annotated[list[Spelling], as_list] = []
    """Codes that are no predictors."""
    prefix: str | None = None
    """A word to put before its variables' names, where another table has the same ones."""
    sheet: str | None = None
    """The sheet to read, in a workbook that has several."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.id and self.patient:
            raise ValueError(Message("A table is linked by {id:key} or by {patient:key}, not by both."))
        if self.code and (self.variable or self.value or self.unit):
            raise ValueError(Message("A table has a {code:key}, or a {variable:key} and a {value:key}, not both."))
        if self.known_at_prediction and (self.time or self.lookback_days):
            raise ValueError(
                Message("With {known_at_prediction:key}, a table has no {time:key} and no {lookback_days:key}.")
            )
        return self


def ask(code: str, cause: Message, answers: dict[str, dict[str, Any]], *columns: str) -> Issue:
    """An issue about how to read a file.

    Args:
        code: The issue's code.
        cause: What is unclear.
        answers: By its label, the keys that each way of reading sets. Each replaces what the key holds now.
        columns: Those that it is about.
    """
    return Issue(code, cause, columns, tuple(Remedy(*answer) for answer in answers.items()))


class Ambiguous(DataError):
    """A file that can be read in several ways."""

    @classmethod
    def raise_any(cls, questions: Iterable[Issue]) -> None:
        """Raise these questions, if there are any. One that is settled for the whole file is asked only once."""
        asked: dict[object, Issue] = {}
        for issue in questions:
            asked.setdefault(issue.code if issue.code in _ABOUT_THE_FILE else (issue.code, issue.columns), issue)
        if asked:
            raise cls(asked.values(), "Some columns cannot be read as they stand." if len(asked) > 1 else "")

    @property
    def answers(self) -> dict[str, dict[str, Any]]:
        """For the first question, the keys to set for each way of reading, by its label."""
        return {remedy.label: remedy.keys for remedy in self.issues[0].remedies}
