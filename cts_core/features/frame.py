"""The columns of a model from another library, as that model would get them outside CTS."""

from typing import Any

import numpy as np
import pandas as pd

from cts_core.data.expressions import Expression, quote_name
from cts_core.data.tables import Tables
from cts_core.features.base import Features
from cts_core.features.terms import Terms
from cts_core.parts import Part


class RawTerms(Terms):
    """Terms of the values as they were recorded. A model in use gets an implausible value too, so its test must."""

    tag = "RawTerms"

    def frame(self, tables: Tables) -> pd.DataFrame:
        return super().frame(tables.without_repairs())


class Cells(Part):
    """How a column's values, as CTS reads them, become the user's own again: True for "true", or 3 for "3"."""

    tag = "Cells"

    originals: dict[Any, Any]
    verbatim: bool = False
    """Whether to prefer a DataFrame's very cells, since reading merges "male" with "Male", and blanks "?"."""

    def restore(self, name: str, column: pd.Series, tables: Tables) -> np.ndarray:
        """The user's value for each of these stays, whose column `name` holds `column`."""
        codes, distinct = pd.factorize(column)
        originals = [self.originals.get(value, value) for value in distinct]
        values = np.array([*originals, np.nan], object)[codes]
        both = tables.given.column(name) if self.verbatim and tables.given else None
        if both is None:
            return values
        both = both.reindex(tables.stays.index).astype(object)
        now = column.to_numpy(object)
        read = both["read"].to_numpy()
        # A value that has been replaced since, as when a variable's effect is measured, is no longer that cell.
        unchanged = (now == read) | (pd.isna(now) & pd.isna(read))
        return np.where(unchanged, both["cell"].to_numpy(), values)


class Frame(RawTerms):
    """A column for each expression, in which text stays text. Its values are objects, unless all are numbers."""

    tag = "Frame"

    cells: dict[str, Cells] | None = None
    """By name, the columns that reading did not leave as they were."""

    def compute(self, tables: Tables) -> Features:
        frame = self.frame(tables)
        values = np.column_stack([self._values(term, frame, tables) for term in self.expressions])
        return Features(values, self.columns)

    def _values(self, term: Expression, frame: pd.DataFrame, tables: Tables) -> np.ndarray:
        for name in term.columns:
            if self.cells and name in self.cells and term.text == quote_name(name):
                return self.cells[name].restore(name, frame[name], tables)
        values = term.evaluate(frame)
        return values.to_numpy(float if values.dtype.kind == "f" else object)
