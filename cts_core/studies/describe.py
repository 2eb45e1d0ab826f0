"""Who is in a study: the flow of stays, and the source beside the target."""

from typing import Any

import numpy as np
import pandas as pd

from cts_core.data import codebook
from cts_core.data.disclosure import SEVERAL
from cts_core.data.rules import ALL_STAYS
from cts_core.data.tables import Tables
from cts_core.dataset import Dataset
from cts_core.message_columns import message_cells, values_column
from cts_core.messages import Message, Setting
from cts_core.studies.design import Design

_MAX_VARIABLES = 150
_MAX_LEVELS = 10
_STATISTICS = ("n", "patients", "count", "mean", "sd", "median", "q1", "q3")


def describe(design: Design) -> dict[str, pd.DataFrame]:
    """The tables that every run stores.

    "characteristics" compares the target with the first source of patients, and divides it by the first outcome that
    has events.
    """
    source = next((dataset.inputs for dataset in design.datasets[1:]), None)
    target = design.target
    columns = codebook.describe(target.cohort, target.tables, list(target.outcomes), target.inputs.variables)
    divided_by = next((name for name, each in target.outcomes.items() if len(each.classes()) == 2), "")
    groups = dict(zip(["nonevent", "event"], target.outcomes[divided_by].classes(), strict=True)) if divided_by else {}
    described = characteristics(target.inputs, source, groups)
    units = {name: entry.unit for name, entry in columns.columns.items()}
    return {
        "flow": flow(design),
        "characteristics": described.assign(unit=described["variable"].map(units).fillna(""), divided_by=divided_by),
        "incidence": pd.concat(each.incidence().assign(outcome=name) for name, each in target.outcomes.items()),
        "codebook": codebook.listing(columns.for_sharing()),
    }


def flow(design: Design) -> pd.DataFrame:
    """A row per step, with the stays that it left out and those that remain. Outcomes branch off at the end."""
    rows = []
    sources = {f"source {name}".strip(): each.dataset for name, each in design.sources.items() if each.dataset}
    for which, dataset in {"target": design.target, **sources}.items():
        common = list(dataset.tables.flow or [(ALL_STAYS, len(dataset.tables))])
        if len(dataset.tables) != common[-1][1]:
            common.append((Message("In the {side}", side=which), len(dataset.tables)))
        rows += _steps(which, "", common, common[0][1])
        for name, found in dataset.outcomes.items():
            rows += _steps(which, name, _eligibility(dataset, name), len(dataset.tables))
            rows[-1]["events"] = found.events
    return pd.DataFrame(
        rows, columns=["side", "outcome", "step", "excluded", "remaining", "events", values_column("step")]
    )


def _steps(which: str, name: str, steps: list[tuple[Message, int]], start: int) -> list[dict[str, Any]]:
    before = [start, *(remaining for _, remaining in steps)]
    return [
        {
            "side": which,
            "outcome": name,
            **message_cells("step", step),
            "excluded": max(had - remaining, 0),
            "remaining": remaining,
        }
        for had, (step, remaining) in zip(before, steps, strict=False)
    ]


def _eligibility(dataset: Dataset, name: str) -> list[tuple[Message, int]]:
    cohort, tables = dataset.cohort, dataset.tables
    column = tables.find(name)
    if column in cohort.outcomes and not cohort.daily:
        conditions = cohort.outcomes[column].label(tables, cohort.timeline).steps
    else:
        conditions = [(Message("Outcome recorded"), tables.stays[column].notna().to_numpy())]
    eligible = dataset.outcomes[name].eligible
    if cohort.rolling:
        conditions.append((Message("Has a prediction before any event"), eligible))
    if cohort.include.trim_longest and (tables.stays[column].notna() & ~eligible).any():
        conditions.append(
            (Message("Not among the largest {share:.0%}", share=Setting(cohort.include.trim_longest)), eligible)
        )
    left = np.logical_and.accumulate([met for _, met in conditions]).sum(axis=1)
    return [(step, int(count)) for (step, _), count in zip(conditions, left, strict=True)]


def characteristics(
    target: Tables, source: Tables | None = None, groups: dict[str, np.ndarray] | None = None
) -> pd.DataFrame:
    """A row per number or category, with the standardised difference. A series counts by each stay's mean.

    `n` and `count` are stays: those with a value, and those in the category. `patients` counts the patients in the
    category or, for a number, with a value. `groups` are masks of the target's stays: each gets the same columns as
    the target, and its `total`.
    """
    groups = groups or {}
    patients = {
        "target": pd.factorize(target.patients)[0],
        "source": pd.factorize(source.patients)[0] if source else [],
    }
    series = target.sizes.loc[lambda size: size.rank(method="first", ascending=False) <= _MAX_VARIABLES].index
    rows, theirs = [], set(source.variables if source else [])
    for name in dict.fromkeys([*target.stays.columns[:_MAX_VARIABLES], *series]):
        for level in _levels(target, name):
            row: dict[str, Any] = {"variable": name, "level": level}
            for which, tables in {"target": target, "source": source if name in theirs else None}.items():
                alike = tables and tables.is_numeric(name) == target.is_numeric(name)
                values = _values(tables, name, level) if tables and alike else np.empty(0)
                parts = {which: np.ones(len(values), bool)} | (groups if which == "target" else {})
                for part, members in parts.items():
                    known = members & ~np.isnan(values)
                    if tables:
                        row |= {f"{part}_{key}": value for key, value in _summary(values[known], bool(level)).items()}
                    holders = np.take(patients[which], np.flatnonzero(known & (values == 1) if level else known))
                    row[f"{part}_patients"] = np.count_nonzero(np.bincount(holders.astype(int)))
            rows.append(row)
    columns = ["variable", "level", *(f"{part}_{key}" for part in ("target", "source", *groups) for key in _STATISTICS)]
    table = pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(columns[2:], float))
    table = table.assign(**{f"{part}_total": members.sum() for part, members in groups.items()})
    spread = np.sqrt((table["target_sd"] ** 2 + table["source_sd"] ** 2) / 2)
    difference = table["target_mean"] - table["source_mean"]
    return table.assign(smd=(difference / spread).where(difference != 0, 0.0))


def _levels(tables: Tables, name: str) -> list[str]:
    """The categories to count; one empty one for a number."""
    if name in tables.stays and not tables.is_numeric(name):
        return sorted(map(str, tables.stays[name].value_counts().loc[lambda count: count > 0].index[:_MAX_LEVELS]))
    if name in tables.levels and name not in tables.stays:
        holders = tables.events.iloc[tables.span(name)].groupby("value")["stay"].nunique()
        return sorted(tables.levels[name][int(at)] for at in holders[holders >= SEVERAL].nlargest(_MAX_LEVELS).index)
    values = tables.numbers(name)
    return ["1"] if len(values) and ((values == 0) | (values == 1)).all() else [""]


def _values(tables: Tables, name: str, level: str) -> np.ndarray:
    """A number per stay, NaN if it has none; for a category, whether the stay is in it."""
    if name in tables.stays:
        column = tables.stays[name]
        values = (column == (1 if tables.is_numeric(name) else level)).where(column.notna()) if level else column
        return values.to_numpy(float, na_value=np.nan)
    if not level:
        total, count = tables.per_stay(name, np.add)
        return total / np.where(count > 0, count, np.nan)
    levels, events = tables.levels.get(name), tables.events.iloc[tables.span(name)]
    position = 1 if levels is None else levels.index(level) if level in levels else -1
    return np.bincount(events["stay"][events["value"] == position], minlength=len(tables)) > 0


def _summary(values: np.ndarray, category: bool) -> dict[str, float]:
    if not len(values):
        return {"n": 0}
    common = {"n": len(values), "mean": values.mean()}
    if category:
        return common | {"sd": values.std(), "count": values.sum()}
    q1, median, q3 = np.quantile(values, [0.25, 0.5, 0.75])
    return common | {"sd": values.std(ddof=1) if len(values) > 1 else 0.0, "q1": q1, "median": median, "q3": q3}
