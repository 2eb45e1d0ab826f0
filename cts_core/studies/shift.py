"""How the patients, and what is recorded about them, change from period to period."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cts_core.data.periods import SOURCE, in_order, periods_of
from cts_core.data.tables import RARE
from cts_core.features.base import Column
from cts_core.features.sparse import Latest, Trim
from cts_core.studies.design import Design
from cts_core.studies.sides import Side

_KEPT = 500


def describe(design: Design) -> dict[str, pd.DataFrame]:
    """The tables that a run by period stores.

    periods: outcome, side, period, stays, patients, events, mean, error. The source has a row for each of its
        periods, and one for all of them. `error` is the standard error of the mean outcome, by patient.
    shift: variable, level, static, period, stays, known, mean, difference, missing. `difference` is in standard
        deviations from the source, or from the first period where no patients are the source.
    """
    protocol, target = design.study.protocol, design.target
    if protocol.kind != "by-period":
        return {}
    periods = periods_of(target.tables, target.cohort.period, protocol.period_unit)
    groups = {name: np.flatnonzero(periods == name) for name in in_order(periods)}
    rows = []
    for name, outcome in target.outcomes.items():
        if (source := design.source) and (lent := design.splits[0].source) is not None:
            own, y = periods_of(source.tables, source.cohort.period, protocol.period_unit), source.outcomes
            values = y[design.source_outcomes(name)[0]]
            for period, at in [(SOURCE, lent), *((each, lent[own[lent] == each]) for each in in_order(own[lent]))]:
                rows.append((name, "source", period, *_counts(values.values[at], source.patients[at], values.binary)))
        for period, at in groups.items():
            rows.append((name, "target", period, *_counts(outcome.values[at], target.patients[at], outcome.binary)))
    columns = ["outcome", "side", "period", "stays", "patients", "events", "mean", "error"]
    return {
        "periods": pd.DataFrame(rows, columns=columns),
        "shift": _shift(design, {name: _studied(target, at) for name, at in groups.items()}),
    }


def _studied(side: Side, rows: np.ndarray) -> np.ndarray:
    """Those of the rows in which some outcome is known."""
    return rows[np.any([outcome.eligible[rows] for outcome in side.outcomes.values()], axis=0)]


def _counts(y: np.ndarray, patients: np.ndarray, binary: bool) -> tuple[float, ...]:
    y, patients = y[~np.isnan(y)], patients[~np.isnan(y)]
    if not len(y):
        return 0, 0, 0 if binary else np.nan, np.nan, np.nan
    error = np.linalg.norm(np.bincount(patients, y - y.mean())) / len(y)
    return len(y), len(np.unique(patients)), y.sum() if binary else np.nan, y.mean(), float(error)


def _shift(design: Design, groups: dict[str, np.ndarray]) -> pd.DataFrame:
    target, source = Latest().compute(design.target.inputs), None
    columns = target.columns
    if design.source and (lent := design.splits[0].source) is not None and not design.same_patients:
        source = Latest().compute(design.source.inputs).take(_studied(design.source, lent))
        columns = tuple(dict.fromkeys([*columns, *source.columns]))
    names, variable = np.unique([column.variable for column in columns], return_inverse=True)

    def parts() -> Iterator[tuple[str, Any]]:
        if source:
            yield SOURCE, source.select(columns)
        yield from ((name, target.take(rows).select(columns)) for name, rows in groups.items() if len(rows))

    static = {*design.target.inputs.stays, *(design.source.inputs.stays if design.source else ())}
    labels = pd.DataFrame({"variable": names[variable], "level": list(map(_level, columns))})
    labels["static"] = labels["variable"].isin(static)
    frames, reference = [], None
    for period, x in parts():
        known, mean, variance = _moments(x, columns, variable)
        reference = reference or (mean, variance)
        with np.errstate(divide="ignore", invalid="ignore"):
            difference = np.where(
                mean == reference[0], 0, (mean - reference[0]) / np.sqrt((variance + reference[1]) / 2)
            )
        found = {
            "known": known,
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
    comparable = table["level"] != RARE  # Each side has its own rare categories.
    return table[table.index.isin(kept) & comparable].reset_index(drop=True)


def _level(column: Column) -> str:
    return column.detail.partition(" ")[2]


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
