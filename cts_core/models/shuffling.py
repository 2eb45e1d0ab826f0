"""How much worse a model does when a variable is taken from other stays."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from cts_core.features.base import Column, Features, Inputs
from cts_core.features.sequences import Sequences
from cts_core.methods.base import Fitted

CLOCK = "time since admission"
"""The name under which a repeated prediction's time, which belongs to no variable, is shuffled."""
_GROUPS = 128
_CELLS = 4_000_000
"""The most feature values in one call to a model."""

Scores = Callable[[np.ndarray], np.ndarray]
"""From margins of (copies, rows): (copies, scores). Higher is better, and the first score is the main one."""


def variable_of(column: Column) -> str:
    """The column's variable or, for a repeated prediction's feature that has none, a name that stands for one."""
    return column.subject or CLOCK


class Shuffler:
    """Hands a model the rows with some variables taken from the row at the same place in `donors`."""

    def __init__(
        self,
        fitted: Fitted,
        inputs: Inputs,
        donors: np.ndarray,
        scores: Scores,
        name: Callable[[Column], str] = lambda column: column.subject,
    ) -> None:
        self.fitted = fitted
        self.donors = donors
        self.scores = scores
        self.features = features = {view.key: inputs[view] for view in fitted.views()}
        self.named = {key: each.renamed(lambda column: Column(name(column))) for key, each in features.items()}
        parts = [part for each in self.named.values() for part in (each, each.codes) if part]
        self.variables = np.array(list(dict.fromkeys(n for part in parts for n in part.variables)), str)
        self.together = max(_CELLS // max(sum(each.values.size for each in features.values()), 1), 1)

    def drops(self) -> dict[str, np.ndarray]:
        """Each variable's drop in each score.

        Thousands of codes are shuffled in groups, and only the groups that matter are split."""
        count = len(self.variables)
        found: dict[int, np.ndarray] = {}
        groups = np.array_split(np.arange(count), max(min(count, _GROUPS), 1))
        while groups and count:
            ranked = sorted(zip(self._drops(groups), groups, strict=True), key=lambda pair: -pair[0][0])
            for drop, group in ranked:
                found |= dict.fromkeys(group.tolist(), drop if len(group) == 1 else np.zeros_like(drop))
            wide = [group for drop, group in ranked if len(group) > 1 and drop[0] > 0][: _GROUPS // 4]
            groups = [part for group in wide for part in np.array_split(group, min(len(group), 4))]
        return {name: found[position] for position, name in enumerate(self.variables.tolist())}

    def _drops(self, groups: list[np.ndarray]) -> np.ndarray:
        """(groups, scores): how much is lost when each group of variables is shuffled."""
        groups = [np.empty(0, int), *groups]
        margins = []
        for first in range(0, len(groups), self.together):
            some = groups[first : first + self.together]
            features = {key: self._copies(each, self.named[key], some) for key, each in self.features.items()}
            margins.append(self.fitted.margin(Inputs(features, np.arange(len(some) * len(self.donors)))))
        scores = self.scores(np.concatenate(margins).astype(np.float32).reshape(len(groups), -1))
        return scores[0] - scores[1:]

    def _copies(self, features: Features, named: Features, groups: list[np.ndarray]) -> Features:
        """The rows once for each group, with that group shuffled. `named` has the names by which they are grouped."""
        copies = [named.swapped(self.variables[group].tolist(), self.donors) for group in groups]
        if isinstance(features.values, Sequences):
            values: Any = Sequences.concatenate(copies)
        else:
            values = sparse.vstack(copies, format="csr") if sparse.issparse(features.values) else np.concatenate(copies)
        codes = self._copies(features.codes, named.codes, groups) if features.codes and named.codes else None
        return Features(values, features.columns, codes=codes)
