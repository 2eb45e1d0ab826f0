"""Scoring new patients: every row and the file as a whole are checked, and only what passes gets a prediction."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from cts_core.data.cohort import Cohort
from cts_core.data.matching import categories, typical_values
from cts_core.data.tables import Tables
from cts_core.features.history import score_at_predictions
from cts_core.features.terms import Terms
from cts_core.issues import Issue
from cts_core.messages import Column, Count, Message, Setting, Value
from cts_core.methods.foreign import Foreign
from cts_core.methods.source import Score
from cts_core.models import drivers
from cts_core.models.alignment import Aligned, align, as_in_training
from cts_core.models.card import Card
from cts_core.models.checks import check_file, check_rows, other_codes, reasons, unfit
from cts_core.models.gaps import check_file_gaps, check_row_gaps
from cts_core.models.predictor import Predictor
from cts_core.models.reference import moments, recorded, stay_values
from cts_core.models.refusal import Misfit, blank_as_no, with_remedies
from cts_core.models.scope import outside_scope
from cts_core.models.translation import blanks, named_variables, score_name
from cts_core.settings import casefolded

_MIN_FOR_A_PATTERN = 5
"""Fewer stays than this with one problem never cause the whole file to be refused."""
_FEW_VALUES = 12


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's predictions for new patients, with how their tables were read."""

    model: Predictor
    seen: Tables
    """The patients under the model's names and units, cut at its window."""
    table: pd.DataFrame
    """`id`, `prediction` and `problem`. Each stay has one of the last two, and the other is blank."""
    names: dict[str, str]
    """The file's name for each of the model's variables that it has."""
    missing: list[str]
    """The model's variables whose column is absent or wholly blank. They count as not measured."""
    columns: dict[str, list[str]]
    """The file's variables, each with its distinct values if they are few."""
    notes: list[str]
    gaps: list[str]
    """The variables whose absence kept some stays from a prediction. Name one under `trusted` to do without it."""
    beyond: list[str]
    """The columns whose unit is confirmed, and in which some stays lie beyond the model's range. See `trusted`."""
    typical: dict[str, str]
    """The usual values of each of the file's variables, in words."""

    @property
    def unused(self) -> list[str]:
        """The file's variables that the model does not read."""
        return [name for name in self.columns if name not in self.names.values()]

    @property
    def problems(self) -> pd.Series:
        """For each id that lacks a prediction, the first reason."""
        return self.table[self.table["problem"] != ""].drop_duplicates("id")["problem"]

    def effects(self, rows: np.ndarray | None = None) -> pd.DataFrame:
        """By id and variable, how much higher the prediction is than if that variable were typical.

        `rows` are positions in `table`; by default, all. A stay without a prediction has blank effects."""
        chosen = np.ones(len(self.seen), bool) if rows is None else np.isin(np.arange(len(self.seen)), rows)
        scored = chosen & self.table["prediction"].notna().to_numpy()
        effects = np.full((chosen.sum(), len(self.seen.variables)), np.nan)
        if scored.any():
            effects[scored[chosen]] = drivers.effects(
                self.model.apply, self.seen.where(scored), self.model.card.typical
            )
        return pd.DataFrame(effects, self.seen.stays.index[chosen], [self.names[name] for name in self.seen.variables])

    def drivers(self, count: int = 3) -> pd.DataFrame:
        """The table, with the `count` variables that move each prediction most, and by how much."""
        effects = self.effects()
        table = self.table.copy()
        for rank, column in enumerate(np.argsort(-effects.abs().to_numpy(), axis=1).T[:count], 1):
            table[f"driver_{rank}"] = effects.columns[column].where(table["prediction"].notna())
            table[f"effect_{rank}"] = effects.to_numpy()[np.arange(len(table)), column]
        return table


def score(model: Predictor, tables: Tables, cohort: Cohort, times_stated: bool = False) -> Predictions:
    """Score `tables`, which were read as `cohort` says, or raise `Misfit`.

    `cohort.match` maps their columns, and `cohort.trusted` waives the checks on some. With `times_stated`, the
    unit of the measurements' times is not questioned."""
    card = model.card
    aligned = align(card, tables, cohort.match)
    seen = as_in_training(card, aligned.tables, equation_variables(model))
    refused = list(_refused_values(model, seen))
    margin = partial(_margin_unless_refused, model) if refused else model.margin
    row_issues = [
        *refused,
        *check_scores(model, seen),
        *check_rows(card, aligned.tables, times_stated),
    ]
    file_issues = check_whole_file(card, aligned, times_stated)
    # A stay that is nearly empty is reported as such, and not for each variable that it lacks.
    filled = reasons([issue for issue in row_issues if issue.code == "incomplete"], len(seen)) == ""
    if filled.any():
        row_issues += check_row_gaps(card, seen, margin, filled, card.codebook.predictors)
        file_issues += check_file_gaps(card, seen, margin)
    row_issues = unless_trusted(row_issues, aligned, cohort.trusted)
    file_issues = unless_trusted(file_issues, aligned, cohort.trusted)

    problems = reasons(row_issues, len(seen))
    can_score = problems == ""
    columns = columns_of(tables)
    typical = {name: typical_values(tables, name) for name in columns}
    extreme = [issue for issue in row_issues if is_extreme(issue, aligned, seen)]
    file_issues += patterns(card, aligned, [issue for issue in row_issues if issue not in extreme])
    if file_issues or not can_score.any():
        raise Misfit(with_remedies(card, aligned, file_issues or row_issues), aligned.names, columns, typical)
    predictions = np.full(len(seen), np.nan)
    predictions[can_score] = model.apply(seen.where(can_score))
    table = pd.DataFrame({"id": seen.stays.index, "prediction": predictions, "problem": problems.astype(str)})
    missing = [name for name in card.codebook.predictors if name not in aligned.names]
    gaps = [issue.variable for issue in row_issues if issue.variable and is_gap(issue, seen)]
    return Predictions(
        model=model,
        seen=seen,
        table=table,
        names=aligned.names,
        missing=missing,
        columns=columns,
        notes=[*seen.notes, *_cautions(model, seen, can_score), *(issue.message for issue in aligned.unclear)],
        gaps=list(dict.fromkeys(gaps)),
        beyond=[aligned.names[issue.columns[0]] for issue in extreme],
        typical=typical,
    )


def check_whole_file(card: Card, aligned: Aligned, times_stated: bool) -> list[Issue]:
    """The problems that only show across stays, apart from those that the user's stated units have settled."""
    everyone = np.ones(len(aligned.tables), bool)
    issues = [other_codes(card, name, codes, everyone) for name, (_, codes) in aligned.uncoded.items()]
    issues += check_file(card, aligned.tables, times_stated)
    return [issue for issue in issues if not (issue.code == "scale" and issue.variable in aligned.stated)]


def patterns(card: Card, aligned: Aligned, row_issues: list[Issue]) -> list[Issue]:
    """The problems of single stays that so many have that they put the whole file in doubt."""
    common = [issue for issue in row_issues if _is_pattern(issue, aligned.tables)]
    return common + [issue for issue in row_issues if _is_unticked(issue, card, aligned)]


def equation_variables(model: Predictor) -> list[str]:
    """The variables that the equations within a model read."""
    by_name = [view for view in model.fitted.views() if any(view.find(Terms))]
    return [name for view in by_name for name in named_variables(view) or ()]


def _cautions(model: Predictor, seen: Tables, scored: np.ndarray) -> Iterator[Message]:
    """What a reader should know about some of the stays that did get a prediction."""
    card = model.card
    for name in {score_name(part) for part in model.fitted.find(Score)}:
        if blank := np.count_nonzero(scored & ~recorded(seen, name)):
            template = "Stays without {name}, for which the model takes its median, as it did in training: {count}."
            yield Message(template, name=Column(name), count=Count(blank))
    if card.method != "built-in" and card.reference.record_hours:
        usual = card.reference.moments
        if sparse := np.count_nonzero(scored & (moments(seen) < usual / 5)):
            template = "Stays measured far less often than in training (about {usual:g} times), so less sure: {count}."
            yield Message(template, usual=Value(usual), count=Count(sparse))


def check_scores(model: Predictor, seen: Tables) -> Iterator[Issue]:
    """For a model that builds on a score or an equation: the stays out of its scope, or without valid values.

    Where the stays are predicted repeatedly, the issues' rows are predictions."""
    for needed, rows in outside_scope(model.fitted, seen).items():
        yield unfit("score", None, rows, "the equation is only for patients with {needed}", needed=needed)
    for what, rows in blanks(model.fitted, seen).items():
        if rows.all() or not model.card.fills_blank_scores:
            yield unfit("score", None, rows, "{what} has no value", what=what)
    risks = {score_name(part): part for part in model.fitted.find(Score) if part.link.is_risk and not part.points}
    for name, part in risks.items():
        values = stay_values(seen, name) if seen.times is None else score_at_predictions(seen, name)
        most, example = (100, 25) if part.percent else (1, 0.25)
        if (rows := (values < 0) | (values > most)).any():
            template = "{name:bare} is not a risk from 0 to {most}, such as {example} for 25%"
            yield unfit("score", name, rows, template, most=Setting(most), example=Setting(example))


def _refused_values(model: Predictor, seen: Tables) -> Iterator[Issue]:
    """The stays with a value that another library's estimator cannot take, and that would make it fail for all."""
    for part in model.fitted.find(Foreign):
        features = part.view.compute(seen)
        for fault in part.faults(features.values):
            what = "is missing, which the model cannot take" if fault.value is None else "is new to the model"
            yield unfit("score", features.columns[fault.position].variable, fault.rows, "{name:bare} " + what)


def _margin_unless_refused(model: Predictor, tables: Tables) -> np.ndarray:
    possible = reasons(list(_refused_values(model, tables)), len(tables)) == ""
    margins = np.zeros(len(tables))
    if possible.any():
        margins[possible] = model.margin(tables.where(possible))
    return margins


def unless_trusted(problems: list[Issue], aligned: Aligned, trusted: Collection[str]) -> list[Issue]:
    """The problems that remain when the checks on the `trusted` columns are waived."""
    folded = casefolded(trusted)
    waived = {name for name, column in aligned.names.items() if column.casefold() in folded}
    waived |= {name for name, (column, _) in aligned.uncoded.items() if column.casefold() in folded}
    return [
        issue
        for issue in problems
        if issue.code == "score" or not (issue.variable in waived or (issue.variable or "").casefold() in folded)
    ]


def _is_unticked(issue: Issue, card: Card, aligned: Aligned) -> bool:
    """Whether many stays lack a flag that is yes in all the others."""
    return issue.code == "gap" and issue.rows.mean() > 0.25 and bool(blank_as_no(card, aligned, issue.columns[0]))


def is_gap(problem: Issue, seen: Tables) -> bool:
    """Whether the problem is a missing value, or an impossible one that counts as missing, like a cholesterol of 0."""
    if problem.code == "range" and problem.variable in seen.variables:
        return not recorded(seen, problem.variable)[problem.rows].any()
    return problem.code == "gap"


def is_extreme(problem: Issue, aligned: Aligned, seen: Tables) -> bool:
    """Whether the problem is a possible value beyond the model's range, in a unit that the user has confirmed.

    Such stays get no prediction, but they do not suggest that the rest of the file is wrong."""
    if problem.code != "range" or problem.variable not in aligned.confirmed or problem.variable not in seen.variables:
        return False
    return bool(recorded(seen, problem.variable)[problem.rows].mean() > 0.5)


def _is_pattern(problem: Issue, tables: Tables) -> bool:
    """Whether most values of a variable, or most times, are wrong. That puts the rest in doubt; gaps do not."""
    if problem.code == "gap" or (problem.variable is None and problem.code != "time"):
        return False
    n_checked = recorded(tables, problem.variable).sum() if problem.variable else len(tables)
    return bool(problem.rows.sum() >= max(_MIN_FOR_A_PATTERN, n_checked / 2))


def columns_of(tables: Tables) -> dict[str, list[str]]:
    """The file's variables, each with its distinct values if they are few."""
    columns = {}
    for name in tables.variables:
        few = name in tables.levels or (name in tables.stays and tables.stays[name].nunique() <= _FEW_VALUES)
        columns[name] = categories(tables, name)[:_FEW_VALUES] if few else []
    return columns
