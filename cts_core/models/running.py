"""Scoring running stays, with a model that predicts all through one.

Nothing that is measured later may change or withhold an earlier prediction. So a stay is judged by its static columns
alone, and measurements over time only by what they show about the whole file."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from cts_core.data.cohort import Cohort
from cts_core.data.matching import typical_values
from cts_core.data.rolling import Rolling, last_hours
from cts_core.data.samples import PredictionTimes
from cts_core.data.tables import Tables
from cts_core.issues import Issue
from cts_core.messages import Column, Count, Listing, Message
from cts_core.models import drivers, scoring
from cts_core.models.alignment import Aligned, align, as_in_training
from cts_core.models.checks import check_pace, check_values, reasons, unfit
from cts_core.models.gaps import check_file_gaps, check_row_gaps
from cts_core.models.predictor import Predictor
from cts_core.models.refusal import Misfit, with_remedies
from cts_core.models.scoring import Predictions
from cts_core.models.translation import as_matched, timed_scores
from cts_core.settings import casefolded


class RunningPredictions(Predictions):
    """Its `table` has a row for each prediction, with the `hour`. A stay that has none yet has one row, without."""

    def effects(self, rows: np.ndarray | None = None) -> pd.DataFrame:
        """By id and hour, how much higher the prediction is than if a variable had been typical all through the stay.

        `rows` are positions in `table`; by default, all. A row without a prediction has blank effects."""
        table = self.table
        chosen = np.ones(len(table), bool) if rows is None else np.isin(np.arange(len(table)), rows)
        scored = chosen & table["prediction"].notna().to_numpy()
        effects = np.full((chosen.sum(), len(self.seen.variables)), np.nan)
        if scored.any():
            asked = _only(self.seen, scored[table["hour"].notna()])
            effects[scored[chosen]] = drivers.effects(self.model.apply, asked, self.model.card.typical)
        index = pd.MultiIndex.from_frame(table.loc[chosen, ["id", "hour"]])
        return pd.DataFrame(effects, index, [self.names[name] for name in self.seen.variables])


def score_running(model: Predictor, tables: Tables, cohort: Cohort, times_stated: bool = False) -> RunningPredictions:
    """As `scoring.score`, at every time at which `cohort.rolling` predicts."""
    card = model.card
    rolling = _schedule(model, cohort)
    lacking = [name for name in rolling.scores if name.casefold() not in casefolded(tables.variables)]
    times = PredictionTimes(np.empty(0, int), np.empty(0)) if lacking else rolling.times(tables, cohort.timeline)
    aligned = align(card, tables.predicted_at(times), cohort.match)
    columns = scoring.columns_of(tables)
    typical = {name: typical_values(tables, name) for name in columns}

    def misfit(issues: list[Issue]) -> Misfit:
        return Misfit(with_remedies(card, aligned, issues), aligned.names, columns, typical)

    if lacking:
        everyone = np.ones(len(tables), bool)
        raise misfit([unfit("score", name, everyone, "the score {name:bare} is missing") for name in lacking])
    seen = as_in_training(card, aligned.tables)

    value_issues = scoring.unless_trusted(check_values(card, aligned.tables), aligned, cohort.trusted)
    series_issues = [issue for issue in value_issues if issue.variable in aligned.tables.series]
    stay_issues = [issue for issue in value_issues if issue.variable not in aligned.tables.series]
    stay_issues += scoring.unless_trusted(list(_static_gaps(model, seen)), aligned, cohort.trusted)
    prediction_issues = [issue for issue in scoring.check_scores(model, seen) if issue.rows.any()]
    by_stay = [*stay_issues, *(_by_stay(issue, seen) for issue in prediction_issues)]

    extreme = [issue for issue in value_issues if scoring.is_extreme(issue, aligned, seen)]
    file_issues = scoring.unless_trusted(_file_issues(model, aligned, seen, times_stated), aligned, cohort.trusted)
    file_issues += scoring.patterns(
        card, aligned, [issue for issue in [*by_stay, *series_issues] if issue not in extreme]
    )
    problems = reasons(stay_issues, len(seen))
    if file_issues or (problems != "").all():
        raise misfit(file_issues or stay_issues)

    problems = problems[times.stay]
    for issue in prediction_issues:
        problems[issue.rows & (problems == "")] = str(issue.cause)
    predictions = np.full(len(times), np.nan)
    can_score = problems == ""
    if can_score.any():
        predictions[can_score] = model.apply(_only(seen, can_score))
    made = pd.DataFrame({"hour": times.hour, "prediction": predictions, "problem": problems}, times.stay)
    waiting = pd.DataFrame({"problem": _why_waiting(tables, times, rolling, cohort)})
    table = pd.concat([made, waiting]).sort_index(kind="stable").astype({"problem": str})
    table.insert(0, "id", seen.stays.index[table.index])
    gaps = [issue.variable for issue in stay_issues if issue.variable and scoring.is_gap(issue, seen)]
    return RunningPredictions(
        model=model,
        seen=seen,
        table=table.reset_index(drop=True),
        names=aligned.names,
        missing=[name for name in card.codebook.predictors if name not in aligned.names],
        columns=columns,
        notes=[*seen.notes, *_cautions(series_issues), *(issue.message for issue in aligned.unclear)],
        gaps=list(dict.fromkeys(gaps)),
        beyond=[aligned.names[issue.columns[0]] for issue in extreme if issue in stay_issues],
        typical=typical,
    )


def _schedule(model: Predictor, cohort: Cohort) -> Rolling:
    """When to predict, with the scores that are waited for under the file's names.

    A study waits for its sources' scores. A model needs only those that it reads, and one that sets its times."""
    rolling = cohort.rolling or Rolling()
    sets_times = [] if rolling.every_hours else rolling.scores
    scores = [*sets_times, *timed_scores(model)]
    return rolling.with_(scores=as_matched(scores, cohort.match))


def _times(tables: Tables) -> PredictionTimes:
    assert tables.times is not None
    return tables.times


def _has_prediction(tables: Tables) -> np.ndarray:
    return np.bincount(tables.row_of_prediction, minlength=len(tables)) > 0


def _only(seen: Tables, chosen: np.ndarray) -> Tables:
    """The predictions in this mask, and only the stays that have one of them."""
    tables = seen.predicted_at(_times(seen).take(chosen))
    return tables.where(_has_prediction(tables))


def _by_stay(issue: Issue, seen: Tables) -> Issue:
    """The issue with a mask of stays in place of its mask of predictions."""
    return replace(issue, rows=np.bincount(seen.row_of_prediction[issue.rows], minlength=len(seen)) > 0)


def _static_gaps(model: Predictor, seen: Tables) -> Iterator[Issue]:
    """The stays with a blank in a static column that matters, as judged at the stay's first prediction."""
    card = model.card
    first = seen.predicted_at(_times(seen).take(_times(seen).are_first()))
    first = first.predictors(first.variables)
    static = [name for name, entry in card.codebook.predictors.items() if not entry.series]
    return check_row_gaps(card, first, model.margin, _has_prediction(first), static)


def _file_issues(model: Predictor, aligned: Aligned, seen: Tables, times_stated: bool) -> list[Issue]:
    card = model.card
    whole = aligned.tables.predicted_at(_at_the_end(aligned.tables))
    issues = scoring.check_whole_file(card, replace(aligned, tables=whole), times_stated=True)
    if not times_stated:
        issues += check_pace(card, aligned.tables)
    if len(_times(seen)):
        issues += check_file_gaps(card, _only(seen, _times(seen).are_last()), model.margin)
    return issues


def _at_the_end(tables: Tables) -> PredictionTimes:
    """One time for each stay, by which all its measurements are known."""
    return PredictionTimes(np.arange(len(tables)), np.maximum(tables.record_ends(), 0))


def _why_waiting(tables: Tables, times: PredictionTimes, rolling: Rolling, cohort: Cohort) -> pd.Series:
    """By row position, why a stay has no prediction."""
    first = cohort.timeline.window_hours or 0.0
    why = np.full(len(tables), f"it has no {' or no '.join(rolling.scores)} to predict from yet", object)
    last = last_hours(tables, cohort.timeline)
    why[last < first] = f"it has not reached hour {first:g}, when predictions begin"
    why[np.isinf(last)] = "nothing has been measured yet"
    return pd.Series(why).drop(np.unique(times.stay))


def _cautions(series_issues: list[Issue]) -> Iterator[Message]:
    """Point out unusual measurements. They withhold no prediction here, since they may come after it."""
    if series_issues:
        yield Message(
            "Stays with measurements unlike those in training ({names:bare}), so less sure: {count}.",
            names=Listing([Column(issue.variable) for issue in series_issues], most=6),
            count=Count(np.any([issue.rows for issue in series_issues], axis=0).sum()),
        )
