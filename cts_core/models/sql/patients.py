"""Made-up patients with the model's own predictions, by which a query is verified where it is to run.

They are drawn from the model's card alone, so none is a real patient."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cts_core.data.codebook import Entry
from cts_core.models.alignment import align, as_in_training
from cts_core.models.card import Card
from cts_core.models.checks import check_rows, reasons
from cts_core.models.gaps import check_row_gaps
from cts_core.models.intake import new_patients
from cts_core.models.predictor import Predictor
from cts_core.models.scoring import check_scores, equation_variables
from cts_core.models.sql.query import refusal
from cts_core.models.sql.reading import id_column, table_columns
from cts_core.rounding import significant

_DRAWN = 500
_KEPT = 20
"""Of the patients that are drawn, this many are kept: first those that get a prediction."""
_MOST_CATEGORIES = 20
_DAY = pd.Timestamp("2020-01-01")


def made_up_patients(model: Predictor) -> pd.DataFrame:
    """The table that the query reads, with the `expected_prediction`, or else the `expected_problem`.

    Ordinary patients come first. The first of them then recurs with each category, each blank and each stray value."""
    if reason := refusal(model):
        raise reason
    random = np.random.default_rng(0)
    drawn = pd.DataFrame({name: _drawn(model.card, name, random) for name in table_columns(model.card)})
    is_withheld = stay_by_stay(model, _numbered(model.card, drawn))["problem"] != ""
    ordinary = drawn.iloc[np.argsort(is_withheld.to_numpy(), kind="stable")[:_KEPT]].to_dict("records")
    varied = [ordinary[0] | change for change in _changes(model.card)]
    patients = _numbered(model.card, pd.DataFrame([*ordinary, *varied]))
    return patients.join(stay_by_stay(model, patients).add_prefix("expected_"))


def stay_by_stay(model: Predictor, stays: pd.DataFrame) -> pd.DataFrame:
    """Each stay's `prediction` or `problem`, as scoring gives them, but without the checks of the whole table."""
    card = model.card
    numbers = [name for name, entry in table_columns(card).items() if entry.type == "number"]
    tables, _ = new_patients(card, stays, None, {"id": id_column(card), "numbers": numbers})
    aligned = align(card, tables, {}).tables
    seen = as_in_training(card, aligned, equation_variables(model))
    gaps = check_row_gaps(card, seen, model.margin, np.ones(len(seen), bool), card.codebook.predictors)
    problems = reasons([*check_scores(model, seen), *check_rows(card, aligned), *gaps], len(seen))
    predictions = np.full(len(seen), np.nan)
    can_score = problems == ""
    if can_score.any():
        predictions[can_score] = model.apply(seen.where(can_score))
    return pd.DataFrame({"prediction": predictions, "problem": problems.astype(str)}, stays.index)


def _numbered(card: Card, stays: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({id_column(card): np.arange(1, len(stays) + 1), **stays})


def _drawn(card: Card, name: str, random: np.random.Generator) -> Any:
    entry, profile = card.codebook.columns[name], card.reference.profiles[name]
    if entry.type == "date":  # The card does not say whether two dates lie days or decades apart.
        return _DAY - pd.to_timedelta(np.round(10 ** random.uniform(0, 4.6, _DRAWN)), "D")
    if entry.type == "category" or profile.codes:
        return random.choice(entry.categories or profile.codes or ["other"], _DRAWN)
    marks = [mark for mark in (entry.low, *(profile.quartiles or ()), entry.high) if mark is not None] or [0.0, 1.0]
    values = np.interp(random.random(_DRAWN), np.linspace(0, 1, len(marks)), sorted(marks))
    if all(mark % 1 == 0 for mark in marks) and max(marks) - min(marks) > 1:
        return values.round()
    return [significant(value, 4) for value in values]


def _changes(card: Card) -> Iterator[dict[str, Any]]:
    columns = table_columns(card)
    for name, entry in columns.items():
        yield from ({name: level} for level in (entry.categories or ())[:_MOST_CATEGORIES])
        yield {name: None}
        yield from ({name: value} for value in _strays(entry, card.reference.profiles[name].limits))
    yield dict.fromkeys(columns)


def _strays(entry: Entry, limits: tuple[float, float] | None) -> list[str | float]:
    """A category that the model does not know, or a number beyond its range."""
    if entry.type == "category":
        return ["unheard of"]
    return [significant(2 * limits[1] - limits[0], 3)] if limits else []
