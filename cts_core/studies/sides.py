"""One side of a study, target or source: its rows, its outcomes, and what a model may see of it."""

import hashlib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from cts_core.data.cohort import Cohort
from cts_core.data.disclosure import SEVERAL
from cts_core.data.outcomes import Outcome, meaning, spelling
from cts_core.data.tables import RARE, Tables
from cts_core.errors import InputError
from cts_core.parts import digest
from cts_core.studies import memory
from cts_core.studies.cache import Cache
from cts_core.studies.study import Value, Where
from cts_core.wording import first_few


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


def matching(cohort: Cohort, tables: Tables, where: Where) -> np.ndarray:
    """Whether each row has one of the listed values in every listed column."""
    chosen = np.ones(len(tables), bool)
    names = {str(cohort.patient).casefold(): tables.patients, str(cohort.id).casefold(): tables.stays.index}
    for name, values in where.items():
        if name.casefold() not in names and tables.find(name) not in tables.stays:
            raise InputError(f"'{name}' is measured over time, so it cannot choose rows. Name a column of the stays.")
        column = pd.Series(names[name.casefold()]) if name.casefold() in names else tables.stays[tables.find(name)]
        codes, distinct = pd.factorize(column, sort=True)
        yes_or_no = all(meaning(each) in ("0", "1") for each in distinct)
        written = meaning if yes_or_no else lambda value: spelling(value).casefold()
        spelt = pd.Index([written(each) for each in distinct], dtype=str)
        wanted = np.zeros(len(distinct) + 1, bool)  # The last stands for a blank.
        for value in values:
            text = written(int(value) if isinstance(value, bool) and column.dtype.kind == "f" else value)
            # A date is in "2019" and in "2019-03".
            hits = spelt.str.match(rf"{re.escape(text)}\b") if column.dtype.kind == "M" else spelt == text
            if not hits.any():
                listed = first_few(map(spelling, distinct), 12)
                raise InputError(f"No stay has {name} = '{spelling(value)}'. Its values are: {listed}.")
            wanted[:-1] |= hits
        chosen &= wanted[codes]
    return chosen
