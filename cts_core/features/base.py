"""What a method is given to learn from."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from scipy import sparse

from cts_core.data.tables import Tables
from cts_core.features.sequences import Sequences
from cts_core.parts import Part

Kind = Literal["number", "recorded", "statistic", "category", "given", "count", "mask"]
_BLOCK = 50_000


@dataclass(frozen=True, slots=True)
class Column:
    """One feature. Its variable and label identify it, and its other fields say what it means."""

    variable: str
    """The clinical variable, under the file's own name."""
    detail: str = ""
    """A label for what was taken from it, such as "median", "count" or "is female"."""
    kind: Kind = field(default="number", compare=False)
    """A `number` of the stay, or whether that is `recorded`; a `statistic` of a series; whether, or how much of the
    time, the variable has a `category`; whether a drug is `given`; a `count`; or the `mask` of the measured steps."""
    level: str | None = field(default=None, compare=False)
    """The category, in lower case, that the feature flags or counts."""

    @property
    def is_value(self) -> bool:
        """Whether it holds a patient's value, as opposed to a flag or a count."""
        return self.kind in ("number", "statistic")

    @property
    def is_flag(self) -> bool:
        return self.kind in ("recorded", "category", "given")

    @property
    def blank(self) -> float:
        """The value for a stay in which the variable was never seen."""
        return np.nan if self.is_value else 0.0


def category(variable: str, level: object, suffix: str = "") -> Column:
    """The flag of one of a variable's categories."""
    level = str(level).casefold()
    return Column(variable, f"is {level}{suffix}", "category", level)


@dataclass(frozen=True, eq=False)
class Features:
    values: Any
    """float32, (stays, columns) or (stays, steps, columns); `Sequences`; or a CSR array, whose gaps are blanks.

    Until rows are taken from them, they may also be `OnDemand`."""
    columns: tuple[Column, ...]
    patients: np.ndarray | None = None
    """A number per stay, equal for stays of one patient. Without it, each stay is a patient."""

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, values=self.values[rows], patients=None if self.patients is None else self.patients[rows])

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(column.variable for column in self.columns))

    def swapped(self, variables: Collection[str], donors: np.ndarray) -> Any:
        """The values, with each stay's `variables` taken from the stay at its place in `donors`."""
        chosen = np.isin(self._owners, list(variables))
        if isinstance(self.values, Sequences):
            return self.values.swapped(chosen, donors)
        if sparse.issparse(self.values):
            # Arithmetic would drop the stored zeros, and a gap means a missing value.
            both = sparse.hstack([self.values, self.values[donors]], format="csr")
            return both[:, np.arange(len(chosen)) + len(chosen) * chosen]
        values = self.values.copy()
        values[..., chosen] = self.values[..., chosen][donors]
        return values

    @cached_property
    def _owners(self) -> np.ndarray:
        return np.array([column.variable for column in self.columns], str)

    def select(self, columns: Sequence[Column]) -> Any:
        """These columns in this order, so that a model reads any cohort by name. Absent ones are blank."""
        if tuple(columns) == self.columns:
            return self.values
        known = {column: position for position, column in enumerate(self.columns)}
        positions = np.array([known.get(column, -1) for column in columns], dtype=int)
        if sparse.issparse(self.values):
            empty = sparse.csr_array((self.values.shape[0], 1), dtype=np.float32)
            return sparse.hstack([self.values, empty], format="csr")[:, positions]
        values = self.values if self.columns else np.zeros((*self.values.shape[:-1], 1), np.float32)
        values = np.take(values, positions, axis=-1)
        absent = np.flatnonzero(positions < 0)
        values[..., absent] = [columns[position].blank for position in absent.tolist()]
        return values

    def varying(self) -> tuple[Column, ...]:
        """The columns that are not the same for every stay."""
        if sparse.issparse(self.values):
            return tuple(self.columns[position] for position in np.unique(self.values.indices))
        first, blank = self.values[:1], np.isnan(self.values[:1])
        differs = np.where(blank, ~np.isnan(self.values), self.values != first)
        return tuple(self.columns[i] for i in np.flatnonzero(differs.any(axis=tuple(range(differs.ndim - 1)))))


class View(Part):
    """A way of turning stays into numbers. A stay's numbers depend on that stay alone."""

    repeats: ClassVar[bool] = False
    """Whether it has a row for each prediction, where the stays are predicted repeatedly."""

    @property
    def whole(self) -> bool:
        """True for the rare view that the user has asked to read past the predictors, such as a score column."""
        return False

    @abstractmethod
    def compute(self, tables: Tables) -> Features: ...

    @cached_property
    def key(self) -> str:
        return f"{self.digest()}-{self.revision}"


class Piece(NamedTuple):
    """Some of a slow view's columns, as a view of their own."""

    view: View
    variables: frozenset[str]
    """All that it reads. A worker is sent nothing else."""


class SlowView(View):
    """A view that passes the stays through a fitted model, and so is worth spreading over workers."""

    @abstractmethod
    def pieces(self) -> list[Piece]:
        """The pieces whose columns, side by side, are this view's. One that several views share is computed once."""


@dataclass(frozen=True, eq=False)
class Inputs:
    """Some stays, under each view that a method asked for: `inputs[view]` gives their features."""

    features: Mapping[str, Features]
    """By view key."""
    rows: np.ndarray
    patients: np.ndarray | None = None
    """The patient of each of these rows, which the features then carry."""

    @classmethod
    def of(cls, tables: Tables, views: Sequence[View]) -> Self:
        return cls({view.key: view.compute(tables) for view in views}, np.arange(len(tables.row_of_prediction)))

    @cached_property
    def margins(self) -> dict[Part, np.ndarray]:
        """What models have predicted for these very stays; see `Fitted.shared_margin`."""
        return {}

    @property
    def blocks(self) -> list[Self]:
        """The same rows in pieces, so that predicting takes bounded memory."""
        return [self] if len(self) <= _BLOCK else self._pieces

    @cached_property
    def _pieces(self) -> list[Self]:
        return [self.take(rows) for rows in np.split(np.arange(len(self)), range(_BLOCK, len(self), _BLOCK))]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, view: View) -> Features:
        return replace(self.features[view.key].take(self.rows), patients=self.patients)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, rows=self.rows[rows], patients=None if self.patients is None else self.patients[rows])
