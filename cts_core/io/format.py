"""The settings that say how a cohort's tables are written and linked, and the error that asks for one."""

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
"""The codes of the questions that one answer settles for every column of a file."""


class Format(Settings):
    """How the files are written. These keys are needed only where a file could be read in several ways."""

    missing: list[Spelling] | dict[str, list[Spelling]] = []
    """Further codes for a missing value: one list for all columns, such as `["-1"]`, or a list per column, such as
    `{ chol = ["0"] }`. Blanks, N/A and NULL are always missing."""
    text: list[str] = []
    """Columns that hold categories or codes, even if they look like numbers."""
    numbers: list[str] = []
    """Columns that hold quantities, even if they look like codes or ids. Words in them are counted and read as
    missing."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark, if the file does not show whether 1,234 is about one or about a thousand."""
    dates: Literal["day-first", "month-first"] | None = None
    """The order of day and month, if the file does not show whether 05/03/2021 is in March or in May."""
    sheet: str | None = None
    """The sheet with the stays, in a workbook that has several. In a REDCap export, the repeating instrument whose
    instances are the stays."""
    encoding: str | None = None
    """The text encoding, such as cp1251, if it is not UTF-8, UTF-16 or Windows-1252."""
    data_dictionary: Annotated[Path | None, one_line] = None
    """The data dictionary of a REDCap export of raw data. It supplies the labels and choices, and marks identifiers."""


class Roles(Format):
    """Which columns link a cohort's tables: the stay, the patient, the time and the result."""

    id: str | None = None
    """The column with the stay id, which links the stays to their measurements. It is read as text, so 007 and 7
    differ. Without it, stays are numbered by row."""
    patient: str | None = None
    """The column with the patient id, if a patient can have several stays. One patient's stays are never split between
    training and testing."""
    admitted: str | None = None
    """The column with the date and time of admission. Other dates are counted in hours from it."""
    predict_at: str | None = None
    """The column with each stay's own prediction time, such as its discharge, in place of one hour for all stays. It
    holds dates or times since admission. A date without a time means the end of that day."""
    time: str | None = None
    """The measurements' column that says when each was taken: a time since admission, a duration such as 36:15, or a
    date and time."""
    time_unit: TimeUnit = "hours"
    """The unit of times that are given as plain numbers since admission."""
    variable: str | None = None
    """If the measurements have a row for each result, the column that says what was measured."""
    value: str | None = None
    """If the measurements have a row for each result, the column with the result."""
    unit: str | None = None
    """If the measurements have a row for each result, the column with its unit. The unit becomes part of the variable's
    name, so two units are never mixed."""
    per_stay: list[str] | None = None
    """For one table with a row for each stay and time, given as `stays` and without `events`: the columns that
    describe the whole stay, such as age and the outcome. All others are measurements. It needs `id` and `time`."""
    events_id: str | None = None
    """The measurements' column with the stay id, if its name differs from that in the table of stays."""
    events_sheet: str | None = None
    """The sheet with the measurements, in a workbook that has several. In a REDCap export, the only repeating
    instrument to read."""


class TableRoles(Settings):
    """What the columns of a further table are. With neither `variable` nor `code`, each other column is a variable."""

    id: str | None = None
    """The table's column with the stay id. Each stay then sees only its own rows."""
    patient: str | None = None
    """The table's column with the patient id, in place of a stay id. Each stay then sees the patient's earlier rows
    too."""
    time: str | None = None
    """The column with the time at which each row became known: that of a result, not of its order. A date without a
    time means the end of that day."""
    known_at_prediction: bool = False
    """Declares that the table has no times and that all of it is known when the prediction is made."""
    variable: str | None = None
    """In a table of results, the column that says what was measured."""
    value: str | None = None
    """In a table of results, the column with the result."""
    unit: str | None = None
    """In a table of results, the column with the unit, which becomes part of the variable's name."""
    code: str | None = None
    """In a table of codes, the column with the diagnosis, procedure or drug, one to a cell. Each code that enough
    training patients have becomes a yes/no predictor."""
    lookback_days: PositiveFloat | None = None
    """Use only the rows from this many days before the prediction. By default, all earlier rows are used."""
    code_length: PositiveInt | None = None
    """Shorten codes to this many characters. With 3, I21.4 becomes I21."""
    exclude: Annotated[list[Spelling], as_list] = []
    """Codes to leave out of the predictors. I21 includes I21.4, and I21* is every code that begins with I21."""
    prefix: str | None = None
    """A word to put before the names of the table's variables, if another table has the same names."""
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
    """A question about how to read a file, as an issue.

    Args:
        code: The issue's code.
        cause: What is unclear.
        answers: For each answer's label, the keys that it sets. Each replaces what the key holds now.
        columns: The columns that the question is about.
    """
    return Issue(code, cause, columns, tuple(Remedy(*answer) for answer in answers.items()))


class Ambiguous(DataError):
    """A file can be read in several ways, and the user must say which is right."""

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
