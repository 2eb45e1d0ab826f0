"""What a user can say about how files are written, and the questions that ask for it."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from cts_core.errors import InputError
from cts_core.settings import Settings, one_line

Spelling = Annotated[str, Field(coerce_numbers_to_str=True)]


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


class Ambiguous(InputError):
    """A file that can be read in several ways. Each answer has a label, and the settings that it changes."""

    def __init__(self, question: str, answers: dict[str, dict[str, Any]] | None = None) -> None:
        self.question, self.answers = question, answers or {}
        choices = [
            f"{key} = {json.dumps(value, ensure_ascii=False)} ({label})"
            for label, changes in self.answers.items()
            for key, value in changes.items()
        ]
        super().__init__(f"{question} Set {' or '.join(choices)}." if choices else question)
