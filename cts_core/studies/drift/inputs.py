"""Checks that need no outcome: each period's inputs and predictions against a reference."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from cts_core.checks.comparison import SAME_HOSPITAL, rescaling
from cts_core.checks.profile import Profile
from cts_core.data.recoding import apply_matches
from cts_core.data.tables import Tables, make_events
from cts_core.features.base import Inputs
from cts_core.methods.base import Fitted
from cts_core.models.card import Card
from cts_core.models.checks import check_file, never_recorded
from cts_core.models.reference import recorded, stay_values
from cts_core.models.translation import Translated
from cts_core.stats.two_sample import distributions_differ, shares_differ

ChangeKind = Literal["blank", "scale", "range", "category", "recorded", "shift"]
FEED_FAULTS = ("blank", "scale", "range", "category")
"""The kinds of change that point to the export or the laboratory, and not to the patients."""
PREDICTIONS, ALERT_RATE = "(predictions)", "(alert rate)"
"""They stand where a variable's name would."""
CHANGES = {"period": str, "variable": str, "kind": str, "now": float, "usual": float, "effect": float, "matters": bool}

_ALPHA = 0.01 / 36
"""The chance of a false alarm in one period, for all the comparisons together: 1% in three years of months."""
_LEAST_SHARE, _LEAST_BLANKS, _LEAST_DISTANCE = 0.3, 0.5, 0.12
"""The smallest changes that count: Cohen's h for a share and for blanks, and Kuiper's distance for numbers."""
_REFERENCE_PERIODS = 12
"""Only the first periods are the reference, so that a slow change cannot take it along."""
_SAMPLE, _LARGEST_REFERENCE = 1000, 20_000


class Change(NamedTuple):
    period: str
    variable: str
    kind: ChangeKind
    now: float = np.nan
    usual: float = np.nan
    """The share of blanks, of new categories or of outlying values; or else the median."""

    @property
    def touched(self) -> float:
        """The share of the stays that a fault of the feed concerns."""
        return 1.0 if self.kind == "scale" or np.isnan(self.now) else self.now - self.usual


@dataclass(frozen=True, eq=False)
class Periods:
    """Row positions among some stays."""

    rows: dict[str, np.ndarray]
    """By period, in order: those that are to be checked."""
    baseline: np.ndarray
    """The fixed reference. If it is empty, the first periods without a change are the reference."""
    patients: np.ndarray
    """A number for every stay."""

    def reference(self, period: str, changed: list[str]) -> np.ndarray:
        if len(self.baseline):
            return self.baseline
        names = list(self.rows)
        sound = [name for name in names[: names.index(period)] if name not in changed][:_REFERENCE_PERIODS]
        return np.concatenate([self.baseline, *(self.rows[name] for name in sound)])

    def changes(
        self,
        name: str,
        values: np.ndarray,
        comparisons: int,
        categories: bool = False,
        converted: np.ndarray | None = None,
    ) -> list[Change]:
        """Of one variable, with NaN for a blank. The false alarms are shared by this many `comparisons`."""
        found: list[Change] = []
        last, usual = np.empty(0), None
        for period, rows in self.rows.items():
            reference = self.reference(period, [change.period for change in found])
            if not (len(rows) and len(reference)):
                continue
            if usual is None or len(reference) != len(last):
                last, usual = reference, self._sample(values, _at_most(reference, _LARGEST_REFERENCE), converted)
            now = self._sample(values, rows, converted)
            if change := _compare(now, usual, categories, _ALPHA / comparisons / 3):
                found.append(Change(period, name, *change))
        return found

    def _sample(self, values: np.ndarray, rows: np.ndarray, converted: np.ndarray | None) -> "_Sample":
        known = rows[~np.isnan(values[rows])]
        patients, with_value = (len(pd.unique(self.patients[each])) for each in (rows, known))
        other_unit = converted[known].mean() if converted is not None and len(known) else 0.0
        return _Sample(np.sort(values[known]), 1 - len(known) / len(rows), patients, with_value, other_unit)


class _Sample(NamedTuple):
    values: np.ndarray
    """Sorted, without the blanks."""
    blank: float
    patients: int
    with_value: int
    converted: float
    """The share that reading had to convert from another unit."""


def input_changes(tables: Tables, periods: Periods) -> list[Change]:
    """Every variable of the tables, in every period."""
    found = []
    for name in tables.variables:
        ids = [each for stays in tables.converted.get(name, {}).values() for each in stays]
        converted = tables.stays.index.isin(ids) if ids else None
        found += periods.changes(
            name, _values(tables, name), len(tables.variables) + 2, not tables.is_numeric(name), converted
        )
    return found


def against_card(card: Card, model: Fitted, tables: Tables, periods: Periods) -> Iterator[Change]:
    """What the model's own codebook shows, even in the first period."""
    matches = next(model.find(Translated)).matches
    # A column that is blank throughout has no match, but it is no less blank for that.
    spelt = {name.casefold(): name for name in tables.variables}
    own = {name: spelt[name.casefold()] for name in card.codebook.columns if name.casefold() in spelt}
    own |= {match["to"]: name for name, match in matches.items()}
    aligned = apply_matches(tables, matches)
    for period, rows in periods.rows.items():
        stays = _take(aligned, _at_most(rows, 2 * _SAMPLE))
        for name in never_recorded(card, stays):
            if name in own or not card.open_cohorts:  # A built-in model has learnt to do without most variables.
                yield Change(period, own.get(name, name), "blank", 1.0, card.codebook.columns[name].blank or 0.0)
        for problem in check_file(card, stays, times_stated=True):
            if problem.variable in own:
                yield Change(period, own[problem.variable], "category" if problem.code == "category" else "scale")


def alert_changes(alerts: np.ndarray, name: str, periods: Periods, comparisons: int) -> list[Change]:
    """As `Periods.changes` for a flag, with the rates in place of medians."""
    found = [each for each in periods.changes(name, alerts, comparisons, categories=True) if each.kind == "shift"]
    changed = [each.period for each in found]
    rows = [(periods.rows[each.period], periods.reference(each.period, changed)) for each in found]
    return [
        each._replace(now=np.nanmean(alerts[now]), usual=np.nanmean(alerts[usual]))
        for each, (now, usual) in zip(found, rows, strict=True)
    ]


def effect(model: Fitted, tables: Tables, change: Change, rows: np.ndarray, reference: np.ndarray) -> float:
    """How far the change moves a prediction, on average.

    Each stay is given the value of a reference stay: one of the same rank or, for blanks, a random one."""
    random, name = np.random.default_rng(0), change.variable
    stays, donors = (_take(tables, _at_most(each, _SAMPLE)) for each in (rows, reference))
    has, theirs = recorded(stays, name), recorded(donors, name)
    if change.kind in ("blank", "recorded"):
        donor = random.integers(len(donors), size=len(stays))
        swapped = np.flatnonzero(has != theirs[donor])
        donor = donor[swapped]
    else:
        swapped, ranked = (
            np.lexsort((random.random(len(each)), _values(each, name)))[: known.sum()]
            for each, known in [(stays, has), (donors, theirs)]
        )
        if not len(ranked):
            return np.nan
        donor = ranked[((np.arange(len(swapped)) + 0.5) / max(len(swapped), 1) * len(ranked)).astype(int)]
    now, mended = (
        model.predict(Inputs.of(each, model.views())) for each in (stays, _swap(stays, name, swapped, donors, donor))
    )
    return float(np.abs(now - mended).mean())


def _compare(now: _Sample, usual: _Sample, categories: bool, alpha: float) -> tuple[ChangeKind, float, float] | None:
    """The first change that is found, the most specific first."""

    def differs(share: np.ndarray | float, other: np.ndarray | float) -> bool:
        sizes = now.with_value, usual.with_value
        return bool(shares_differ(np.asarray(share), sizes[0], np.asarray(other), sizes[1], _LEAST_SHARE, alpha).any())

    blanks = np.array(now.blank), now.patients, np.array(usual.blank), usual.patients
    if shares_differ(*blanks, _LEAST_BLANKS, alpha):
        return "blank" if now.blank > usual.blank else "recorded", now.blank, usual.blank
    if not (len(now.values) and len(usual.values)):
        return None
    if differs(now.converted, usual.converted):
        return "scale", np.nan, np.nan
    levels, counts = np.unique(usual.values, return_counts=True)
    if categories or len(levels) <= 2 < len(usual.values) / 10:
        # As many new ones are to be expected as the reference has had only once (Good and Turing).
        new, expected = 1 - np.isin(now.values, levels).mean(), (counts == 1).sum() / counts.sum()
        if new > expected and differs(new, expected):
            return "category", new, expected
        held = np.searchsorted(now.values, levels, "right") - np.searchsorted(now.values, levels)
        return ("shift", np.nan, np.nan) if differs(held / len(now.values), counts / counts.sum()) else None
    (low, middle, high), (first, median, third) = (np.quantile(each.values, [0.25, 0.5, 0.75]) for each in (now, usual))
    if distributions_differ(now.values, now.with_value, usual.values, usual.with_value, _LEAST_DISTANCE, alpha):
        moved = rescaling(Profile.of(usual.values), Profile.of(now.values), SAME_HOSPITAL)
        stretched = len(levels) > 20 and third > first and not 0.4 < (high - low) / (third - first) < 2.5
        return "scale" if moved or stretched else "shift", middle, median
    least, most = np.quantile(usual.values, [0.01, 0.99])
    far, ever = (np.mean(np.abs(each.values - (least + most) / 2) > 2 * (most - least)) for each in (now, usual))
    return ("range", far, ever) if far > ever and differs(far, ever) else None


def _values(tables: Tables, name: str) -> np.ndarray:
    """A number for each stay, or NaN. A category counts by its code, and text over time by the last one."""
    if tables.is_numeric(name):
        return stay_values(tables, name)
    if name in tables.stays:
        codes = tables.stays[name].array.codes
        return np.where(codes < 0, np.nan, codes)
    values, events = np.full(len(tables), np.nan), tables.events.iloc[tables.span(name)]
    values[events["stay"].to_numpy()] = events["value"].to_numpy()
    return values


def _at_most(rows: np.ndarray, count: int) -> np.ndarray:
    """A random sample. Every so many rows would not do, as a file can alternate between kinds of patient."""
    return rows if len(rows) <= count else np.random.default_rng(0).choice(rows, count, replace=False)


def _take(tables: Tables, rows: np.ndarray) -> Tables:
    chosen = np.zeros(len(tables), bool)
    chosen[rows] = True
    return tables.where(chosen)


def _swap(tables: Tables, name: str, rows: np.ndarray, donors: Tables, donor: np.ndarray) -> Tables:
    """The tables with one variable of these `rows` taken from the `donor` of each."""
    if name in tables.stays:
        values = tables.stays[name].array.copy()
        values[rows] = donors.stays[name].array[donor]
        return tables.with_columns({name: values})
    events = tables.events
    kept = events[~((events["variable"] == name) & events["stay"].isin(rows))]
    given = donors.events.iloc[donors.span(name)].rename(columns={"stay": "donor"})
    given = pd.DataFrame({"stay": rows, "donor": donor}).merge(given).drop(columns="donor")
    return replace(tables, events=make_events(**dict(pd.concat([kept, given]).items())))
