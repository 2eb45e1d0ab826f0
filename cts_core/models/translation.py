"""Making a model from elsewhere read this cohort's own columns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cts_core.data.matching import Proposal, propose
from cts_core.data.recoding import Match, apply_matches
from cts_core.data.tables import RARE, Tables
from cts_core.errors import InputError
from cts_core.features.base import Column, Features, View
from cts_core.methods.base import Fitted
from cts_core.methods.source import Score, ScoreColumn

if TYPE_CHECKING:
    from cts_core.models.model import Model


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


def translate(model: "Model", inputs: Tables, confirmed: Mapping[str, Match]) -> tuple[Fitted, tuple[str, ...]]:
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
    return model.fitted.map(change), tuple(notes)


def score_name(score: Score) -> str:
    """The column that a score is read from, in the cohort for which the model was last adapted."""

    def name_in(view: View) -> str:
        if isinstance(view, Translated):
            inner = name_in(view.view)
            return _own_names(view.matches).get(inner, inner)
        assert isinstance(view, ScoreColumn)
        return view.name

    return name_in(score.view)


def _match(model: "Model", tables: Tables, confirmed: Mapping[str, Match]) -> Proposal:
    """Which of these variables stands for which of the model's."""
    codebook = model.card.codebook
    proposal = propose(tables, codebook.expected(), confirmed)
    if not proposal.matches:
        raise InputError(
            f"The model shares no variable with these patients. It reads: {', '.join(proposal.missing[:60])}. "
            f"The files have: {', '.join(tables.variables[:60])}. " + " ".join(proposal.notes)
        )
    if lacking := [name for name in map(score_name, model.fitted.find(Score)) if name in proposal.missing]:
        raise InputError(
            f"The model builds on the score '{lacking[0]}', which is not among these patients' variables. "
            "Add that column, or use a model that was trained without it."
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
