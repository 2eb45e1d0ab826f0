"""A cohort in one table with a row for each stay and time, divided into its stays and its measurements."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from cts_core.errors import InputError
from cts_core.io import linking
from cts_core.io.format import Roles
from cts_core.io.sheet import Sheet, SheetColumn
from cts_core.io.table import Table
from cts_core.messages import Column, Message, Value


def divide_by_roles(table: Table, roles: Roles) -> tuple[Table, Sheet]:
    """As `divide`. The stays get the columns under `per_stay`, and those whose role belongs to a stay."""
    if not roles.id or not roles.time:
        template = "{file} has several rows for each stay. Say which columns are its {id:key} and its {time:key}."
        raise InputError(Message(template, file=table.name))
    names = [roles.patient, roles.admitted, roles.predict_at, *(roles.per_stay or [])]
    return divide(table, table[roles.id], [table[name] for name in names if name])


def divide(table: Table, link: SheetColumn, of_stays: Collection[SheetColumn]) -> tuple[Table, Sheet]:
    """A table of the columns `of_stays` with a row for each stay, and a sheet of the others. Both have the `link`."""
    stay, first_rows = _stays(table, link)
    kept = [column for column in table.sheet.columns if column is link or column in of_stays]
    columns = [column.take(_rows_with_value(table, column, stay, first_rows), len(table)) for column in kept]
    stays = replace(table.sheet, columns=columns, origins=table.sheet.origins[first_rows])
    measurements = replace(table.sheet, columns=[link, *linking.others(table, kept)])
    return table.with_sheet(stays), measurements


def unchanging(table: Table, link: SheetColumn, columns: Iterable[SheetColumn]) -> list[SheetColumn]:
    """The columns whose cell is the same in all the rows of each stay.

    A blank counts as another cell, since a test that is done once in a stay must keep its time."""
    stay, first_rows = _stays(table, link)

    def never_changes(column: SheetColumn) -> bool:
        entry = column.per_row(np.arange(len(column.entries)), len(table))
        return bool((entry == entry[first_rows][stay]).all())

    return list(filter(never_changes, columns))


def _stays(table: Table, link: SheetColumn) -> tuple[np.ndarray, np.ndarray]:
    """Each row's stay, numbered in order of appearance, and each stay's first row."""
    stay = pd.factorize(linking.row_ids(table, link))[0]
    return stay, np.unique(stay, return_index=True)[1]


def _rows_with_value(table: Table, column: SheetColumn, stay: np.ndarray, first_rows: np.ndarray) -> np.ndarray:
    """For each stay, a row in which the column is filled, or else its first. Raises if two of its rows disagree."""
    is_filled = ~table.is_missing[column.entries][column.codes]
    rows = column.rows[is_filled]
    entries = column.codes[is_filled]
    stays, first, position = np.unique(stay[rows], return_index=True, return_inverse=True)
    differs = entries != entries[first][position]
    if differs.any():
        cell = differs.argmax()
        raise _two_values(table, column, rows[first[position[cell]]], rows[cell])
    chosen = first_rows.copy()
    chosen[stays] = rows[first]
    return chosen


def _two_values(table: Table, column: SheetColumn, row: int, other_row: int) -> InputError:
    return InputError(
        Message(
            "{column} must have one value for each stay, but one stay has '{value}' in {place} and '{other}' in "
            "{other_place}. Correct it or, if it changes over time, take it out of {per_stay:key}.",
            column=Column(column.name),
            value=Value(table.sheet.cell(column, row)),
            place=Value(table.sheet.place(row)),
            other=Value(table.sheet.cell(column, other_row)),
            other_place=Value(table.sheet.place(other_row)),
        )
    )
