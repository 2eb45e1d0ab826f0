"""Making a model from elsewhere read this cohort's own columns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cts_core.data.matching import Proposal, propose
from cts_core.data.recoding import Match, apply_matches
from cts_core.data.tables import RARE, Tables
from cts_core.errors import InputError
from cts_core.features.base import Column, Features, View
from cts_core.features.terms import Terms
from cts_core.methods.base import Fitted
from cts_core.methods.equation import FittedEquation
from cts_core.methods.source import Score, ScoreColumn
from cts_core.models.predictor import Predictor


class Translated(View):
    """A model's view of a cohort that has other names and units. Its columns bear the cohort's names."""

    tag = "Translated"

    view: View
    matches: dict[str, dict[str, Any]]
    window_hours: float | None

    def compute(self, tables: Tables) -> Features:
        tables = apply_matches(tables, self.matches)
        features = self.view.compute(tables.predictors(tables.variables, self.window_hours))
        names = _own_names(self.matches)
        return replace(features, columns=tuple(_renamed(column, names) for column in features.columns))


def translate(model: Predictor, inputs: Tables, confirmed: Mapping[str, Match]) -> tuple[Fitted, tuple[str, ...]]:
    """The model as a source for these predictors, and what the user should know about the fit between them."""
    proposal, window = _match(model, inputs, confirmed), model.card.window_hours
    matches = {name: match.model_dump(exclude_defaults=True) for name, match in proposal.matches.items()}
    names = _own_names(matches)

    def change(item: Any) -> Any:
        if isinstance(item, View):
            return Translated(item, matches, window)
        return _renamed(item, names) if isinstance(item, Column) else item

    notes = [f"The source model reads: {', '.join(matches)}.", *proposal.notes]
    if proposal.missing:
        notes.append(f"The source model also knows these, which the cohort lacks: {', '.join(proposal.missing)}.")
    if window and inputs.window_hours and window != inputs.window_hours:
        notes.append(f"The source model predicts at hour {window:g}, and this study at hour {inputs.window_hours:g}.")
    fitted = model.fitted.map(change)
    if lacking := blanks(fitted, inputs):
        what, blank = next(iter(lacking.items()))
        raise InputError(
            f"The source model needs {what}, which {blank.sum():,} of the {len(blank):,} stays lack. Leave those stays "
            "out with an inclusion rule, or use the score or the equation itself as the source."
        )
    return fitted, tuple(notes)


def blanks(fitted: Fitted, tables: Tables) -> dict[str, np.ndarray]:
    """Each score or equation's term that the model cannot do without and some stays lack, with a mask of them."""
    found = {}
    for view in [part.view for part in fitted.find(Fitted) if isinstance(part, Score | FittedEquation)]:
        features = view.compute(tables)
        for column, values in zip(features.columns, features.values.T, strict=True):
            if (blank := np.isnan(values)).any():
                found[f"the term {column.detail}" if column.detail else f"the score '{column.variable}'"] = blank
    return found


def named_variables(view: View) -> list[str] | None:
    """The variables that a view reads, in the cohort for which the model was last adapted.

    None for a view that reads whatever predictors it is given."""
    if isinstance(view, Translated):
        inner = named_variables(view.view)
        own = _own_names(view.matches)
        return list(view.matches) if inner is None else [own.get(name, name) for name in inner]
    if isinstance(view, Terms):
        return view.variables
    return [view.name] if isinstance(view, ScoreColumn) else None


def variables_read(fitted: Fitted, predictors: list[str]) -> list[str]:
    """What a model needs of a cohort with these predictors. One that rests on a score alone needs nothing else."""
    named = [named_variables(view) for view in fitted.views()]
    read = list(dict.fromkeys(name for each in named for name in (predictors if each is None else each)))
    return [name for name in predictors if name in read] + [name for name in read if name not in predictors]


def score_name(score: Score) -> str:
    """The column that a score is read from."""
    (name,) = named_variables(score.view) or []
    return name


def _match(model: Predictor, tables: Tables, confirmed: Mapping[str, Match]) -> Proposal:
    """Which of these variables stands for which of the model's."""
    codebook = model.card.codebook
    proposal = propose(tables, codebook.expected(), confirmed)
    if lacking := [name for name in map(score_name, model.fitted.find(Score)) if name in proposal.missing]:
        raise InputError(
            f"The model builds on the score '{lacking[0]}', which is not among these patients' variables. "
            "Add that column, or use a model that was trained without it."
        )
    if not proposal.matches:
        raise InputError(
            f"The model shares no variable with these patients. It reads: {', '.join(proposal.missing[:60])}. "
            f"The files have: {', '.join(tables.variables[:60])}. " + " ".join(proposal.notes)
        )
    for name, match in proposal.matches.items():
        entry = codebook.columns[match.to]
        if entry.series and entry.categories is not None:
            values = {own: level if level in entry.categories else RARE for own, level in match.values.items()}
            proposal.matches[name] = match.with_(values=values)
    return proposal


def _own_names(matches: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    # A model's variable that only shares its name with one of the cohort's must not be taken for it.
    return {name: f"{name} (source)" for name in matches} | {
        match["to"]: name for name, match in reversed([*matches.items()])
    }


def _renamed(column: Column, names: Mapping[str, str]) -> Column:
    return replace(column, variable=names.get(column.variable, column.variable))
