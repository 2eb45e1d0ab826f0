"""How the patients, and what is recorded about them, change from period to period."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cts_core.data.periods import SOURCE, in_order, periods_of
from cts_core.data.tables import RARE
from cts_core.dataset import Dataset
from cts_core.features.base import Column
from cts_core.features.sparse import Latest, Trim
from cts_core.io.codes import holders
from cts_core.methods.base import Fitted
from cts_core.outcomes import Outcome
from cts_core.sources.base import Training
from cts_core.studies.design import Design

_KEPT = 500


def describe(design: Design) -> dict[str, pd.DataFrame]:
    """The tables that a run by period stores.

    periods: outcome, side, period, stays, patients, events, mean, error. The source has a row for each of its
        periods, and one for all of them. `error` is the standard error of the mean outcome, by patient.
    shift: variable, level, static, period, stays, known, patients, mean, difference, missing. `patients` have the
        category or the number. `difference` is in standard deviations from the source, or from the first period where
        no patients are the source.
    """
    protocol, target = design.study.protocol, design.target
    if protocol.domain != "period":
        return {}
    periods = periods_of(target.tables, target.cohort.period, protocol.period_unit)
    groups = {name: np.flatnonzero(periods == name) for name in in_order(periods)}
    rows = []
    for name, outcome in target.outcomes.items():
        if training := _source_rows(design, name):
            source, learnt, (first, *_) = training
            own = periods_of(source.tables, source.cohort.period, protocol.period_unit)[learnt]
            for period, at in [(SOURCE, learnt), *((each, learnt[own == each]) for each in in_order(own))]:
                rows.append((name, "source", period, *_counts(source.outcomes[first].take(at), source.patients[at])))
        for period, at in groups.items():
            rows.append((name, "target", period, *_counts(outcome.take(at), target.patients[at])))
    columns = ["outcome", "side", "period", "stays", "patients", "events", "mean", "error"]
    if not design.study.awaits_outcomes:  # The patients of a model in use are described before their outcomes arrive.
        groups = {name: _studied(target, at) for name, at in groups.items()}
    tables = {"periods": pd.DataFrame(rows, columns=columns)}
    return tables | {"shift": _shift(design, groups)} if target.inputs.variables else tables


def _studied(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Those of the rows in which some outcome is known."""
    return rows[np.any([outcome.eligible[rows] for outcome in dataset.outcomes.values()], axis=0)]


def _source_rows(design: Design, outcome: str) -> Training | None:
    """What the first source of patients learns from. Every period meets the same source model."""
    models = (source.model(Fitted, outcome, design.splits[0]) for source in design.sources.values())
    return next((each for each in models if isinstance(each, Training)), None)


def _counts(outcome: Outcome, patients: np.ndarray) -> tuple[float, ...]:
    outcome, patients = outcome.take(outcome.eligible), patients[outcome.eligible]
    if not len(outcome):
        return 0, 0, outcome.events, np.nan, np.nan
    residuals = outcome.sample_weights * (outcome.values - outcome.mean)
    error = np.linalg.norm(np.bincount(patients, residuals)) / outcome.sample_weights.sum()
    return len(outcome), len(np.unique(patients)), outcome.events, outcome.mean, float(error)


def _shift(design: Design, groups: dict[str, np.ndarray]) -> pd.DataFrame:
    target, source = Latest().compute(design.target.inputs), None
    columns = target.columns
    training = _source_rows(design, next(iter(design.target.outcomes)))
    if training and training.dataset.inputs is not design.target.inputs:
        source = Latest().compute(training.dataset.inputs).take(training.rows)
        columns = tuple(dict.fromkeys([*columns, *source.columns]))
    names, variable = np.unique([column.variable for column in columns], return_inverse=True)

    def parts() -> Iterator[tuple[str, Any, np.ndarray]]:
        if source and training:
            yield SOURCE, source.select(columns), training.dataset.patients[training.rows]
        for name, rows in groups.items():
            if len(rows):
                yield name, target.take(rows).select(columns), design.target.patients[rows]

    static = {name for dataset in design.datasets for name in dataset.inputs.stays}
    labels = pd.DataFrame({"variable": names[variable], "level": [column.level or "" for column in columns]})
    labels["static"] = labels["variable"].isin(static)
    frames, reference = [], None
    for period, x, patients in parts():
        known, mean, variance = _moments(x, columns, variable)
        reference = reference or (mean, variance)
        with np.errstate(divide="ignore", invalid="ignore"):
            difference = np.where(
                mean == reference[0], 0, (mean - reference[0]) / np.sqrt((variance + reference[1]) / 2)
            )
        found = {
            "known": known,
            "patients": holders(x, patients),
            "mean": mean,
            "difference": difference.clip(-10, 10),
            "missing": 1 - known / x.shape[0],
        }
        frames.append(labels.assign(period=period, stays=x.shape[0], **found))
    table = pd.concat(frames)
    # Of thousands of codes, only those that moved most are of interest.
    moved = table["difference"].abs().groupby(level=0).max().fillna(0) + np.where(labels["static"], np.inf, 0)
    gaps = table["missing"].groupby(level=0)
    kept = moved.nlargest(_KEPT).index.union((gaps.max() - gaps.min()).nlargest(_KEPT // 10).index)
    comparable = table["level"] != RARE  # Each cohort has its own rare categories.
    return table[table.index.isin(kept) & comparable].reset_index(drop=True)


def _moments(x: Any, columns: tuple[Column, ...], variable: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per column: the rows that have its variable, and their mean and variance. A category's mean is its share."""
    category = np.array([column.blank == 0 for column in columns])
    rows, count = np.repeat(np.arange(x.shape[0]), np.diff(x.indptr)), len(category)
    has = sparse.csc_array((np.ones(x.nnz, bool), (rows, variable[x.indices])), (x.shape[0], variable.max() + 1))
    known = np.diff(has.indptr)[variable]
    trim = Trim.fit(x, columns)  # One impossible value would move a mean.
    values = np.where(category[x.indices], 1, x.data.clip(trim.low[x.indices], trim.high[x.indices]))
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = np.bincount(x.indices, values, count) / known
        squares = np.bincount(x.indices, (values - mean[x.indices]) ** 2, count) / known
    return known, mean, np.where(category, mean * (1 - mean), squares)
