"""A variable as the ward's model receives it: the unit that it seems to be in, and what a change does to the model.

CTS converts values that are plainly in another unit as it reads them. The ward's model does not, so that is undone."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cts_core.checks.comparison import SAME_HOSPITAL, fitting_units, possible_conversions, round_conversion
from cts_core.data.conversions import rescaled
from cts_core.data.dictionary import conversion, recognise
from cts_core.data.tables import Tables, make_events
from cts_core.features.base import Inputs
from cts_core.methods.base import Fitted
from cts_core.models.reference import recorded, stay_values
from cts_core.models.translation import Translated
from cts_core.studies.drift.changes import Change, at_most

_SAMPLE = 1000


def converted_stays(tables: Tables, name: str) -> np.ndarray | None:
    """A mask of the stays whose values were converted in reading. None if there are none."""
    ids = [each for stays in tables.converted.get(name, {}).values() for each in stays]
    return tables.stays.index.isin(ids) if ids else None


def as_received(tables: Tables, name: str) -> Tables:
    """The tables with this variable's values back in the units in which they were written."""
    for unit, ids in tables.converted.get(name, {}).items():
        tables = _convert(tables, name, tables.stays.index.isin(ids), tables.units[name], unit)
    return tables


def likely_unit(tables: Tables, name: str, rows: np.ndarray, reference: np.ndarray) -> str:
    """What the unusual values among `rows` look like, as in "µmol/L, not mg/dL". Empty if no change of unit fits."""
    values = stay_values(as_received(tables, name), name)
    now, usual = (each[~np.isnan(each)] for each in (values[rows], values[reference]))
    if not len(usual):
        return ""
    least, median, most = np.quantile(usual, [0.01, 0.5, 0.99])
    unusual = now[(now < least) | (now > most)]
    if len(np.unique(unusual)) < 3:  # A few recurring values are codes.
        return ""
    # Where the two ranges overlap, the unusual values are only the tail of those that have moved.
    moved = np.median(now if len(unusual) > len(now) / 4 and not least < np.median(now) < most else unusual)
    if named := recognise(name):
        variable = named.variable
        conversions = possible_conversions(variable, variable.all_units, variable.fitting(median))
        for unit, usual_unit in fitting_units(moved, median, conversions):
            scale, offset = conversions[unit, usual_unit]
            if 1 / SAME_HOSPITAL < (moved * scale + offset) / median < SAME_HOSPITAL:
                return f"{unit}, not {usual_unit}"
    scale, offset = round_conversion(moved, median, SAME_HOSPITAL) or (1.0, 0.0)
    if offset:
        return "°F, not °C" if scale < 1 else "°C, not °F"
    return "" if scale == 1 else f"{1 / scale:g} times the usual ones"


def effect(model: Fitted, tables: Tables, change: Change, rows: np.ndarray, reference: np.ndarray) -> float:
    """How far the change moves a prediction, on average.

    Each stay is given the value of a reference stay: one of the same rank or, for blanks, a random one."""
    random = np.random.default_rng(0)
    name = change.variable
    model = model.map(_without_repairs)
    stays, donors = (take(tables, at_most(each, _SAMPLE)) for each in (rows, reference))
    stays, donors = (_as_the_model_reads(each, name, _written_unit(donors, name)) for each in (stays, donors))
    has, theirs = recorded(stays, name), recorded(donors, name)
    if change.kind in ("blank", "recorded"):
        donor = random.integers(len(donors), size=len(stays))
        swapped = np.flatnonzero(has != theirs[donor])
        donor = donor[swapped]
    else:
        swapped, ranked = (
            np.lexsort((random.random(len(each)), values_of(each, name)))[: known.sum()]
            for each, known in [(stays, has), (donors, theirs)]
        )
        if not len(ranked):
            return np.nan
        donor = ranked[((np.arange(len(swapped)) + 0.5) / max(len(swapped), 1) * len(ranked)).astype(int)]
    now, mended = (
        model.predict(Inputs.of(each, model.views())) for each in (stays, _swap(stays, name, swapped, donors, donor))
    )
    return float(np.abs(now - mended).mean())


def values_of(tables: Tables, name: str) -> np.ndarray:
    """A number for each stay, or NaN. A category counts by its code, and text over time by the last one."""
    if tables.is_numeric(name):
        return stay_values(tables, name)
    if name in tables.stays:
        codes = tables.stays[name].array.codes
        return np.where(codes < 0, np.nan, codes)
    values, events = np.full(len(tables), np.nan), tables.events.iloc[tables.span(name)]
    values[events["stay"].to_numpy()] = events["value"].to_numpy()
    return values


def take(tables: Tables, rows: np.ndarray) -> Tables:
    chosen = np.zeros(len(tables), bool)
    chosen[rows] = True
    return tables.where(chosen)


def _without_repairs(part: Any) -> Any:
    """A model file's view of the cohort, without the check of ranges that would convert the values once more."""
    if not isinstance(part, Translated):
        return part
    matches = {name: {**match, "measure": None, "unit": None} for name, match in part.matches.items()}
    return replace(part, matches=matches)


def _written_unit(tables: Tables, name: str) -> str | None:
    """The unit from which most of these stays were converted, if there is one."""
    converted = tables.converted.get(name, {})
    half = recorded(tables, name).sum() / 2
    return next((unit for unit, ids in converted.items() if tables.stays.index.isin(ids).sum() > half), None)


def _as_the_model_reads(tables: Tables, name: str, usual_unit: str | None) -> Tables:
    """The ward's model takes every value to be in the unit that the feed used to have."""
    received = as_received(tables, name)
    if usual_unit is None:
        return received
    return _convert(received, name, np.ones(len(tables), bool), usual_unit, tables.units[name])


def _convert(tables: Tables, name: str, chosen: np.ndarray, unit: str, to_unit: str) -> Tables:
    named = recognise(name)
    assert named
    scale, offset = conversion(named.variable, unit, named.variable, to_unit)
    return rescaled(tables, name, chosen, scale, offset)


def _swap(tables: Tables, name: str, rows: np.ndarray, donors: Tables, donor: np.ndarray) -> Tables:
    """The tables with one variable of these `rows` taken from the `donor` of each."""
    if name in tables.stays:
        values = tables.stays[name].array.copy()
        values[rows] = donors.stays[name].array[donor]
        tables = tables.with_columns({name: values})
        if name not in tables.codes:
            return tables
        return replace(
            tables, codes=tables.codes | {name: tables.codes[name].given(rows, donors.codes[name].take(donor))}
        )
    events = tables.events
    kept = events[~((events["variable"] == name) & events["stay"].isin(rows))]
    given = donors.events.iloc[donors.span(name)].rename(columns={"stay": "donor"})
    given = pd.DataFrame({"stay": rows, "donor": donor}).merge(given).drop(columns="donor")
    return replace(tables, events=make_events(**dict(pd.concat([kept, given]).items())))
