"""A model that can be saved, handed on, and asked about new patients."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from cts_core.data.cohort import Cohort
from cts_core.data.matching import Proposal, propose
from cts_core.data.recoding import Match, apply_matches
from cts_core.data.tables import RARE, Tables
from cts_core.errors import InputError, unknown
from cts_core.features.base import Inputs
from cts_core.methods.base import Fitted
from cts_core.methods.source import ScoreColumn
from cts_core.models import archive, drivers
from cts_core.models.card import Card
from cts_core.models.intake import new_patients
from cts_core.storage import ASSETS


def built_in() -> dict[str, Path]:
    return {path.stem: path for path in sorted(ASSETS.glob("models/*.cts"))}


@dataclass(frozen=True, eq=False)
class Scored:
    """New patients as a model sees them."""

    model: "Model"
    seen: Tables
    """The patients under the model's names and units, cut at its window."""
    table: pd.DataFrame
    """`id` and `prediction`."""
    names: dict[str, str]
    """The file's name for each of the model's variables that it has."""
    missing: list[str]
    """The model's variables that the file lacks. They count as not measured."""
    unused: list[str]
    """The file's variables that the model does not read."""
    notes: list[str]

    def effects(self, rows: np.ndarray | None = None) -> pd.DataFrame:
        """By id and variable, how much higher the prediction is than if that variable were typical."""
        seen = self.seen if rows is None else self.seen.where(np.isin(np.arange(len(self.seen)), rows))
        effects = drivers.effects(self.model.apply, seen, self.model.card.typical)
        return pd.DataFrame(effects, seen.stays.index, [self.names[name] for name in seen.variables])

    def drivers(self, count: int = 3) -> pd.DataFrame:
        """The table, with the variables that move each prediction most and by how much."""
        effects, table = self.effects(), self.table.copy()
        for rank, column in enumerate(np.argsort(-effects.abs().to_numpy(), axis=1).T[:count], 1):
            table[f"driver_{rank}"] = effects.columns[column]
            table[f"effect_{rank}"] = effects.to_numpy()[np.arange(len(table)), column]
        return table


@dataclass(frozen=True, eq=False)
class Model:
    fitted: Fitted
    card: Card

    @classmethod
    def load(cls, name: str | Path) -> Self:
        """Open a model file, or a built-in model by its name."""
        path = built_in().get(str(name), Path(name))
        if not path.is_file():
            if path.suffix:
                raise InputError(f"There is no model file {path}. Check the path.")
            raise unknown("built-in model", str(name), built_in(), "CTS")
        try:
            card, fitted = archive.read(path)
            if not isinstance(fitted, Fitted):
                raise TypeError
            return cls(fitted, Card.model_validate(card))
        except (InputError, OSError):
            raise
        except Exception as error:  # The file comes from elsewhere, so anything at all can be wrong with it.
            raise InputError(f"{path.name} is damaged, or is not a CTS model file. Ask for a new copy.") from error

    def save(self, path: str | Path) -> None:
        archive.write(Path(path), self.card.model_dump(mode="json"), self.fitted)

    def predict(self, stays: str | Path | Cohort, events: str | Path | None = None, **keys: Any) -> pd.DataFrame:
        """`id` and `prediction` for each stay in the files. `keys` are any of `[cohort]` that the files need."""
        return self.score(stays, events, **keys).table

    def score(self, stays: str | Path | Cohort, events: str | Path | None = None, **keys: Any) -> Scored:
        """As `predict`, with what is missing and what drives each prediction."""
        tables, confirmed = new_patients(self.card, stays, events, keys)
        proposal = self.match(tables, confirmed)
        seen = apply_matches(tables, proposal.matches)
        seen = seen.predictors(seen.variables, self.card.window_hours)
        table = pd.DataFrame({"id": tables.stays.index, "prediction": self.apply(seen)})
        names = {match.to: name for name, match in proposal.matches.items()}
        unused = [name for name in tables.variables if name not in proposal.matches]
        return Scored(self, seen, table, names, proposal.missing, unused, [*seen.notes, *proposal.notes])

    def apply(self, tables: Tables) -> np.ndarray:
        """Predictions for stays that already have the model's names, units and window."""
        return self.fitted.predict(Inputs.of(tables, self.fitted.views()))

    def match(self, tables: Tables, confirmed: Mapping[str, Match]) -> Proposal:
        """Which of these variables stands for which of the model's."""
        proposal = propose(tables, self.card.expected, confirmed)
        if not proposal.matches:
            raise InputError(
                f"The model shares no variable with these patients. It reads: {', '.join(proposal.missing[:60])}. "
                f"The files have: {', '.join(tables.variables[:60])}. " + " ".join(proposal.notes)
            )
        if lacking := [view.name for view in self.fitted.find(ScoreColumn) if view.name in proposal.missing]:
            raise InputError(
                f"The model builds on the score '{lacking[0]}', which is not among these patients' variables. "
                "Add that column, or use a model that was trained without it."
            )
        for name, match in proposal.matches.items():
            if RARE in (levels := self.card.expected[match.to].get("levels") or ()):
                values = {own: level if level in levels else RARE for own, level in match.values.items()}
                proposal.matches[name] = match.with_(values=values)
        return proposal
