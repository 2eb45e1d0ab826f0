"""Diagnoses, procedures and drugs: thousands of codes, of which each stay has a few."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

WILDCARD = "*"


@dataclass(frozen=True, eq=False)
class Codes:
    """Which codes of one table each stay has by its prediction time."""

    names: tuple[str, ...]
    held: sparse.csr_array
    """(stays, names), which stores a 1 where the stay has the code."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """What a reader knows a code by, if not by itself. Two hospitals may call one concept differently."""

    @classmethod
    def of(cls, stay: np.ndarray, code: np.ndarray, names: pd.Index, stays: int) -> Self:
        """From each row's position among the stays and among the names, where -1 is none. Unused names are left out."""
        cells = np.sort(stay.astype(np.int64) << 32 | code)  # A code of -1 makes the whole number negative.
        cells = cells[cells.searchsorted(0) :]
        cells = cells[np.append(True, cells[1:] != cells[:-1])[: len(cells)]]
        starts = cells.searchsorted(np.arange(stays + 1, dtype=np.int64) << 32).astype(np.int32)
        code = cells.astype(np.int32)
        is_used = np.zeros(len(names), bool)
        is_used[code] = True
        column = (np.cumsum(is_used, dtype=np.int32) - 1)[code]
        held = sparse.csr_array((np.ones(len(column), np.float32), column, starts), (stays, is_used.sum()))
        return cls(tuple(names[is_used]), held)

    def label(self, name: str) -> str:
        return self.labels.get(name, name)

    @property
    def counts(self) -> np.ndarray:
        """How many different codes each stay has."""
        return np.diff(self.held.indptr)

    def take(self, rows: np.ndarray) -> Self:
        """Some of the stays, given by a mask or by their positions."""
        return replace(self, held=self.held[rows])

    def commonest(self, holders: np.ndarray, least: int) -> Self:
        """The codes that have at least so many `holders`, in descending order of those."""
        order = np.argsort(-holders, kind="stable")[: np.count_nonzero(holders >= least)]
        names = tuple(self.names[position] for position in order)
        return replace(self, names=names, held=self.held[:, order].sorted_indices())

    def cleared(self, rows: np.ndarray) -> Self:
        """The same, but the stays in this mask have no codes."""
        return replace(self, held=sparse.diags_array(~rows, dtype=np.float32, format="csr") @ self.held)

    def given(self, rows: np.ndarray, other: Self) -> Self:
        """The same, but these rows have the codes of the `other` stays, which go by the same names."""
        count = self.held.shape[0]
        source = np.arange(count)
        source[rows] = count + np.arange(len(rows))
        return replace(self, held=sparse.vstack([self.held, other.held], format="csr")[source])

    def share_among(self, names: Collection[str]) -> tuple[int, int]:
        """How many of all the stays' codes are among these, and how many there are."""
        return int(pd.Index(self.names).isin(names)[self.held.indices].sum()), self.held.nnz

    def shared_by(self, least: int, rows: np.ndarray, patients: np.ndarray) -> Self:
        """The codes that so many patients have in these rows, the commonest first. `patients` has each stay's."""
        return self.commonest(holders(self.held[rows], patients[rows]), least)


def holders(x: sparse.csr_array, patients: np.ndarray) -> np.ndarray:
    """For each column of `x`, how many patients have a stored value in it. `patients` has a number for each row."""
    patient = np.unique(patients, return_inverse=True)[1].astype(np.int32)
    rows = np.arange(len(patient), dtype=np.int32)
    rows_of_patient = sparse.csr_array((np.ones(len(patient), bool), (patient, rows)), (len(rows), len(rows)))
    stored = sparse.csr_array((np.ones(x.nnz, bool), x.indices, x.indptr), x.shape)
    return np.bincount((rows_of_patient @ stored).indices, minlength=x.shape[1])


def code_name(table: str, code: str) -> str:
    """What one code is called among the predictors."""
    return f"{table}: {code}"


def split_code_name(name: str) -> tuple[str, str]:
    """The table and the code; which is empty if the name is no `code_name`."""
    table, _, code = name.partition(": ")
    return table, code


def cut(codes: pd.Index, length: int | None) -> pd.Index:
    """Each code's first characters."""
    return codes if length is None else codes.str.slice(0, length).str.rstrip(".")


def named_by(listed: Iterable[str], codes: pd.Index, length: int | None = None) -> np.ndarray:
    """A mask of the codes that any of the `listed` ones names, in any letter case.

    I21 names itself, I21.4, and whatever is cut to it. I21* names every code that begins so."""
    wanted = [code.strip().upper() for code in listed]
    codes = codes.str.upper()
    beginnings = tuple(code.removesuffix(WILDCARD) for code in wanted if code.endswith(WILDCARD))
    before_dot = codes.str.replace(r"\..*", "", regex=True)
    named = codes.isin(wanted) | before_dot.isin(wanted) | cut(codes, length).isin(wanted)
    return named | codes.str.startswith(beginnings) if beginnings else named


class Sought(NamedTuple):
    """The codes whose first row after the prediction time is an outcome."""

    codes: Sequence[str]
    table: str | None
