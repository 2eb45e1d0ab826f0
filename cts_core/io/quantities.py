"""A column as numbers: its decimal mark, and the limits, flags and units that are written beside them."""

import numpy as np

from cts_core.io.cells import Cells
from cts_core.io.format import ask
from cts_core.io.numbers import Numbers, needed_marks
from cts_core.io.sheet import SheetColumn
from cts_core.messages import Column, Message, Value

_FAR_OUT = 1000


def read_quantities(cells: Cells, column: SheetColumn, present: np.ndarray) -> np.ndarray:
    """The entries as numbers. Whatever is not read as it stands is counted."""
    numbers, entries = cells.numbers, column.entries
    values = plain_values(cells, column, present)
    read = ~np.isnan(values)
    cells.count("words among numbers were read as missing", column, present & ~read, lossy=True)
    limits = read & numbers.is_limit[entries]
    cells.count("values given as a limit were read as the limit itself", column, limits, lossy=True)
    flagged = read & numbers.is_flagged[entries]
    cells.count("a laboratory's flags beside numbers were dropped", column, flagged)
    if (with_unit := read & (numbers.unit[entries] > 0)).any():
        unit, bare = numbers.unit[column.first(with_unit)[1]], read & ~with_unit
        other = with_unit & (numbers.unit[entries] != unit)
        if numbers.units[unit] == "ml":  # Beside 500 mL, 2 L is no low result.
            other |= bare & flagged
        if numbers.units[unit] == "%" and np.median(values[with_unit]) > 5:  # Beside 45%, 0.6 may be 60%.
            other |= bare & (values > 0) & (values < 1)
        if other.any():
            cause = Message(
                "{column} is written in several units: {example} and {other_example}. Convert them to one unit.",
                column=Column(column.name),
                example=Value(cells.example(column, with_unit)),
                other_example=Value(cells.example(column, other)),
            )
            answers = {"They are categories": {"text": [*cells.form.text, column.name]}}
            cells.doubt(ask("several-units", cause, answers, column.name))
        if numbers.units[unit] == "%" and not bare.any():
            cells.percentages.append(column.name)
        cells.count("units beside numbers were dropped", column, with_unit)
    size = np.abs(values)
    if (sized := size > 0).sum() > 1 and size[sized].max() > _FAR_OUT * size[sized].min():
        usual = np.quantile(size[sized], 0.65, weights=column.counts[sized], method="inverted_cdf")
        cells.count(f"some values are over {_FAR_OUT:,} times the usual size", column, size > _FAR_OUT * usual)
    return values


def plain_values(cells: Cells, column: SheetColumn, present: np.ndarray) -> np.ndarray:
    """The `present` entries as numbers, under the column's decimal mark."""
    point, comma = cells.numbers.point[column.entries], cells.numbers.comma[column.entries]
    unclear = present & (point != comma) & ~np.isnan(point) & ~np.isnan(comma)
    by_comma = unclear.any() and (cells.form.decimal or _decimal(cells, column, present, unclear)) == "comma"
    return np.where(present, np.where(np.isnan(point) | (unclear & by_comma), comma, point), np.nan)


def _decimal(cells: Cells, column: SheetColumn, present: np.ndarray, unclear: np.ndarray) -> str:
    """The decimal mark of a column with a number like 1,234. The column decides, else the file, else custom."""
    numbers, entries, separator = cells.numbers, column.entries, cells.sheet.separator
    marks = needed_marks(numbers, entries[present])
    if not marks and separator and len(cells.decimal_marks) == 1:
        marks = cells.decimal_marks
    marks = marks or _customary_marks(numbers, entries[unclear], entries[present & ~unclear], separator)
    if len(marks) != 1:
        question = Message(
            "{column} holds {example}. Which is the decimal mark in this file?",
            column=Column(column.name),
            example=Value(cells.example(column, unclear)),
        )
        remedies = {"A point, as in 1,234.5": {"decimal": "point"}, "A comma, as in 1.234,5": {"decimal": "comma"}}
        cells.doubt(ask("decimal-mark", question, remedies, column.name))
        return "point"
    return next(iter(marks))


def _customary_marks(numbers: Numbers, unclear: np.ndarray, clear: np.ndarray, separator: str) -> set[str]:
    """The mark that a column's `unclear` entries most likely have, where nothing in the file shows it."""
    with_point = np.abs(numbers.point[unclear]) < np.abs(numbers.comma[unclear])
    if with_point.all() and separator != ";":
        return {"point"}
    if with_point.any():
        return set()
    if (np.abs(numbers.point[clear]) >= 100).any():  # Beside 950, 1,234 is over a thousand.
        return {"point"}
    return {"comma"} if separator == ";" else set()
