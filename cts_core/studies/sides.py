"""One side of a study, target or source: its rows, its outcomes, and what a model may see of it."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from cts_core.data.cohort import Cohort
from cts_core.data.disclosure import SEVERAL
from cts_core.data.outcomes import Outcome
from cts_core.data.selection import Value
from cts_core.data.tables import RARE, Tables
from cts_core.errors import InputError
from cts_core.execution import memory
from cts_core.execution.cache import Cache
from cts_core.parts import digest


@dataclass(frozen=True, eq=False)
class Side:
    cohort: Cohort
    tables: Tables
    """The chosen rows, with every column and whole stays."""
    inputs: Tables
    """The same rows' predictors, cut at the window."""
    outcomes: dict[str, Outcome]

    @cached_property
    def key(self) -> str:
        inputs = self.inputs
        return digest(inputs.stays, inputs.events, inputs.levels, inputs.window_hours, inputs.patients)

    @cached_property
    def patients(self) -> np.ndarray:
        """A number per row, equal for one patient's stays."""
        return pd.factorize(self.tables.patients)[0]


def load(cohort: Cohort) -> Tables:
    """The cohort's tables, read once for any given file content and settings."""
    contents = []
    for path in cohort.paths():
        if not path.is_file():
            return cohort.load()  # The reader knows best what to say.
        with path.open("rb") as file:
            contents.append(hashlib.file_digest(file, "sha256").digest())
    memory.require(3 * sum(path.stat().st_size for path in cohort.paths()), "its files", "Use fewer rows or columns")
    # The choice of predictors changes the rows only under a rule on missing values.
    choice = set() if cohort.include.count_gaps else {"ignore", "variables", "period"}
    reading = cohort.model_dump_json(exclude={"trusted", "match", *choice})
    return Cache(cohort).keep(digest("tables", reading, contents), cohort.load)


def side(
    cohort: Cohort, tables: Tables, chosen: np.ndarray, outcomes: Mapping[str, Value | None], barred: Collection[str]
) -> Side:
    """`outcomes` gives each one's event, if named. The `barred` columns are no predictors, if the cohort has them."""
    window = cohort.window_hours or tables.window_hours
    # These need not be variables: ids are kept apart, and a barred column may be the other cohort's.
    exempt = {name.casefold() for name in (*barred, cohort.id, cohort.patient) if name}
    allowed = {tables.find(name) for name in cohort.variables or tables.variables if name.casefold() not in exempt}
    for name in cohort.ignore:
        if name.casefold() not in exempt:
            tables.find(name)
    never = {name.casefold() for name in (*barred, *cohort.excluded())}
    rows = tables.where(chosen)
    inputs = rows.predictors({name for name in allowed if name.casefold() not in never}, window)
    if window is None and (inputs.events["hour"] > 0).any():
        raise InputError(
            "The cohort has measurements over time but no prediction time, so a model would see the whole stay. "
            "Set `window_hours`, for example to 24."
        )
    if not inputs.variables:
        raise InputError("No predictor is left. Check `ignore`, `variables` and `window_hours`.")
    found = {name: cohort.outcome(tables, tables.find(name), event).where(chosen) for name, event in outcomes.items()}
    return Side(cohort, rows, inputs, found)


def known_from(inputs: Tables, rows: np.ndarray) -> Tables:
    """The inputs without what these rows cannot teach: series that they lack, and their rare categories.

    So test rows never shape the features, and free text such as a name never reaches a model file."""
    stays, patients = inputs.stays.copy(), pd.factorize(inputs.patients)[0][rows]
    for name in stays.select_dtypes("category"):
        holders = pd.Series(patients).groupby(stays[name].array[rows], observed=False).nunique()
        stays[name] = stays[name].cat.set_categories(holders.index[holders >= SEVERAL].tolist())
    taught = np.zeros(len(inputs), bool)
    taught[rows] = True
    codes = inputs.events["variable"].array.codes[taught[inputs.events["stay"].to_numpy()]]
    unseen = set(np.array(inputs.series, object)[np.bincount(codes, minlength=len(inputs.series)) == 0])
    inputs = _pooling_rare_levels(replace(inputs, stays=stays), taught)
    return inputs.predictors(set(inputs.variables) - unseen, inputs.window_hours) if unseen else inputs


def _pooling_rare_levels(inputs: Tables, taught: np.ndarray) -> Tables:
    if not inputs.levels:
        return inputs
    stay, value = inputs.events["stay"].to_numpy(), inputs.events["value"].to_numpy(copy=True)
    patient, levels = pd.factorize(inputs.patients)[0], {}
    for name, known in inputs.levels.items():
        span = inputs.span(name)
        codes = value[span].astype(int)
        holders = np.unique((patient[stay[span]] * len(known) + codes)[taught[stay[span]]]) % len(known)
        common = np.bincount(holders, minlength=len(known)) >= SEVERAL
        value[span] = np.where(common, np.cumsum(common) - 1, common.sum())[codes]
        levels[name] = (*np.array(known, object)[common], RARE)
    return replace(inputs, events=inputs.events.assign(value=value), levels=levels)
