"""Pasted text as rows and columns."""

from typing import NamedTuple

from cts_core.models.pasted.cells import Cell
from cts_core.models.pasted.headings import Column


class Row(NamedTuple):
    line: int
    text: str
    label: str = ""
    cells: tuple[Cell, ...] = ()
    """One for each column; none if the line is not part of the table's body."""
    indent: int = 0
    group: str = ""
    """The variable, where a column of its own names it."""
    place: str = "body"
    """Or "caption", "heading", or "repeat" for a second table of the same model."""


class Grid(NamedTuple):
    columns: list[Column]
    rows: list[Row]
    is_formula: bool = False


def one_line(line: str) -> str:
    """A line as it is quoted to the user."""
    return " ".join(line.replace("|", " ").split())
