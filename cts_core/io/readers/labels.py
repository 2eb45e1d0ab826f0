"""What a file says about its own columns: their labels, the meaning of their codes, and its codes for missing."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from cts_core.io.distinct import Distinct
from cts_core.io.format import Format
from cts_core.io.names import fold
from cts_core.io.notes import Notes
from cts_core.io.sheet import Sheet, SheetColumn
from cts_core.messages import Column, Listing, Message
from cts_core.wording import first_few

_NO_ANSWER = re.compile(
    r"(?i)missing|unknown|refused|declined|n/a|no answer|do(n['’]?t| not) know"
    r"|not (known|applicable|available|recorded|done|measured|asked|answered|assessed|stated)"
)


@dataclass(frozen=True)
class Described:
    """One column, as its file describes it."""

    label: str = ""
    values: Mapping[str, str] = field(default_factory=dict)
    """The words for each code."""


def labelled(sheet: Sheet, described: Mapping[str, Described], form: Format, notes: Notes) -> Sheet:
    """The sheet with its labels, and with words in place of the codes of each column that has words for them all.

    A yes/no column stays 0 and 1, as does any column listed under `numbers`. Among numbers, a code whose words say
    that there is no answer is missing."""
    described = {fold(name): about for name, about in described.items()}
    columns = []
    distinct = [sheet.distinct]
    labels = {}
    worded = []
    size = len(sheet.distinct)
    for column in sheet.columns:
        about = described.get(fold(column.name), Described())
        label = about.label
        if about.values:
            codes = sheet.texts(column).to_pylist()
            unanswered = {code for code, words in about.values.items() if _NO_ANSWER.fullmatch(words)}
            answers = about.values.keys() - unanswered
            is_category = answers and not answers <= {"0", "1"} and about.values.keys() >= set(codes)
            if is_category and fold(column.name) not in map(fold, form.numbers):
                distinct.append(Distinct(pa.array([about.values[code] for code in codes], pa.large_string())))
                column = replace(column, entries=size + np.arange(len(codes)))
                size += len(codes)
                worded.append(column.name)
            else:
                column = without_codes(sheet, column, np.array([code in unanswered for code in codes], bool), notes)
                key = first_few(f"{code} = {words}" for code, words in about.values.items())
                label = f"{label or column.name} ({key})"
        columns.append(column)
        if label:
            labels[column.name] = label
    if worded:
        notes.say(
            Message(
                "In {file}, codes were read as the categories that they stand for: {worded:bare}.",
                file=sheet.name,
                worded=Listing(map(Column, worded)),
            )
        )
    return replace(sheet, columns=columns, distinct=Distinct.concatenate(distinct), labels=sheet.labels | labels)


def without_codes(sheet: Sheet, column: SheetColumn, missing: np.ndarray, notes: Notes) -> SheetColumn:
    """The column without the entries that the file itself marks as `missing`."""
    if not missing.any():
        return column
    example = sheet.distinct.text(column.entries[missing.argmax()])
    rule = f"In {sheet.name}, codes that the file gives for no answer were read as missing"
    notes.count(rule, column.name, column.counts[missing].sum(), example, lossy=True)
    return column.part(~missing[column.codes])
