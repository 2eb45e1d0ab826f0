"""Inclusion rules: the `[cohort.include]` table of a study file."""

from collections.abc import Collection
from dataclasses import replace
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeFloat, PositiveFloat

from cts_core.data.derived import check_categories, per_stay
from cts_core.data.dictionary import recognise
from cts_core.data.expressions import ExpressionText
from cts_core.data.selection import as_list
from cts_core.data.tables import Tables
from cts_core.data.timeline import Timeline, static
from cts_core.errors import InputError
from cts_core.issues import not_predictors, rows_lost
from cts_core.messages import Column, Message, Setting
from cts_core.settings import Settings

ALL_STAYS = Message("Stays in the file")


class _NoColumn(InputError):
    """The cohort lacks what a rule needs."""


class Rules(Settings):
    first_stay: bool = Field(False, title="Only each patient's first stay")
    """By `order`, else by the date of admission, else by the order in the file."""
    order: str | None = Field(None, title="Stays are ordered by")
    """A column of numbers or dates that puts a patient's stays in order."""
    min_age: NonNegativeFloat | None = Field(None, title="Youngest age")
    """In years. Stays with no age are left out."""
    max_age: PositiveFloat | None = Field(None, title="Oldest age")
    """In years. Stays with no age are left out."""
    age: str | None = Field(None, title="Age column")
    """Needed only if the dictionary does not know the column's name."""
    min_stay_hours: NonNegativeFloat | None = Field(None, title="Stay longer than (hours)")
    """Needs the cohort's `end` column."""
    keep: Annotated[list[ExpressionText], as_list] = []
    """Conditions that a stay must meet, each a step of the flow chart. A stay for which one is blank is left out."""
    max_missing_per_variable: float | None = Field(None, ge=0, lt=1)
    """A variable that is missing for a larger share of stays, within the window, is no predictor."""
    max_missing_per_stay: float | None = Field(None, ge=0, lt=1)
    """A stay that lacks a larger share of the remaining predictors is left out."""
    trim_longest: float | None = Field(None, gt=0, lt=0.5)
    """Leave out this share of each numeric outcome's largest values. It needs the future, so it flatters the error."""
    where_possible: bool = False
    """Skip, with a note, a rule whose column the cohort lacks. For presets."""

    @property
    def count_gaps(self) -> bool:
        return self.max_missing_per_variable is not None or self.max_missing_per_stay is not None

    def implied_columns(self, tables: Tables) -> list[str]:
        """The columns that a rule reads without naming them."""
        limits_age = self.min_age is not None or self.max_age is not None
        return age_columns(tables) if limits_age and not self.age else []

    def apply(self, tables: Tables, timeline: Timeline, predictors: Collection[str]) -> Tables:
        """The stays that meet every rule, with the count after each in `flow`."""
        tables = everyone = replace(tables, flow=((ALL_STAYS, len(tables)),))
        for rule in (self._first, self._long_enough, self._of_age):
            try:
                tables = rule(tables, timeline)
            except _NoColumn as lack:
                if not self.where_possible:
                    raise
                tables = tables.noting(Message(lack.message, "The rule was not applied."))
        tables = self._meeting_conditions(tables, everyone)
        return self._complete(tables, predictors) if self.count_gaps else tables

    def _first(self, tables: Tables, timeline: Timeline) -> Tables:
        if not self.first_stay:
            return tables
        remark = ""
        order = np.arange(len(tables))
        if pd.Index(tables.patients).is_unique:
            remark = "(no patient id repeats)"
        elif name := self.order or timeline.admitted:
            if (column := static(tables, name)).dtype.kind not in "fM":
                raise InputError(
                    Message(
                        "{name} holds text, which cannot order stays. Name numbers or dates as {order:key}.",
                        name=Column(name),
                    )
                )
            order = np.argsort(column.to_numpy(), kind="stable")
        else:
            remark = "(in the file's order)"
        first = np.empty(len(tables), bool)
        first[order] = ~pd.Index(tables.patients[order]).duplicated()
        return _keep(tables, Message("Each patient's first stay", remark), first)

    def _long_enough(self, tables: Tables, timeline: Timeline) -> Tables:
        if self.min_stay_hours is None:
            return tables
        if (ends := timeline.ends(tables)) is None:
            raise _NoColumn(
                Message("The rule on stay length needs the column with each stay's length or end, named as {end:key}.")
            )
        step = Message("Stay longer than {hours:g} hours", hours=Setting(self.min_stay_hours))
        return _keep(tables, step, ends > self.min_stay_hours)

    def _of_age(self, tables: Tables, timeline: Timeline) -> Tables:
        if self.min_age is None and self.max_age is None:
            return tables
        names = [self.age] if self.age else age_columns(tables)
        if len(names) != 1 or static(tables, names[0]).dtype.kind != "f":
            raise _NoColumn(
                Message("The rule on age needs one column of ages as numbers, named as {age:key} beside the rule.")
            )
        age = static(tables, names[0]).to_numpy()
        named, unit = recognise(names[0]), tables.units.get(tables.find(names[0]))
        if named and unit in named.variable.stated:
            age = named.variable.to_reference(age, unit)
        low, high = self.min_age or 0, self.max_age or np.inf
        step = Message(
            "Aged {low:g}", "to {high:g}" if self.max_age else "or over", low=Setting(low), high=Setting(high)
        )
        # Someone of 65.5 is aged 65.
        return _keep(tables, step, (age >= low) & ((np.floor(age) if float(high).is_integer() else age) <= high))

    def _meeting_conditions(self, tables: Tables, everyone: Tables) -> Tables:
        """Spellings are checked against `everyone`, as an earlier rule may have left out all of a category."""
        for text in self.keep:
            condition = per_stay(text, tables)
            step = condition.as_message(tables.identifiers)
            met = condition.holds(tables.stays)
            tables = tables.noting(*check_categories(condition, everyone))
            if blank := np.isnan(met).sum():
                what = Message("Stays left out by the rule '{rule}' because of a blank", rule=step)
                tables = tables.noting(rows_lost(what, blank))
            tables = _keep(tables, step, met == 1)
        return tables

    def _complete(self, tables: Tables, predictors: Collection[str]) -> Tables:
        known = tables.predictors(predictors)
        gaps, counted, incomplete = np.zeros(len(tables)), 0, []
        limit = self.max_missing_per_variable
        for name in known.variables:
            missing = known.stays[name].isna().to_numpy() if name in known.stays else np.ones(len(tables), bool)
            if name not in known.stays and (name in known.levels or np.ptp(known.numbers(name)) == 0):
                continue  # A drug, a device or a code that is not recorded was not given: that is no gap.
            missing = missing & (known.per_stay(name, np.add)[1] == 0)
            if limit is not None and missing.mean() > limit:
                incomplete.append(name)
            else:
                gaps, counted = gaps + missing, counted + 1
        if incomplete:
            reason = Message("they are missing for over {limit:.0%} of stays", limit=Setting(limit))
            note = not_predictors(reason, incomplete)
            tables = replace(tables, incomplete=tuple(incomplete)).noting(note)
        if (share := self.max_missing_per_stay) is None:
            return tables
        step = Message("At least {share:.0%} of the predictors recorded", share=Setting(1 - share))
        return _keep(tables, step, gaps <= share * counted + 1e-9)


def age_columns(tables: Tables) -> list[str]:
    return [name for name in tables.stays if (named := recognise(name)) and named.variable.key == "age"]


def _keep(tables: Tables, step: Message, chosen: np.ndarray) -> Tables:
    if not chosen.any():
        raise InputError(
            Message(
                "No stay meets the rule '{step}'. Relax it under {cohort.include:section}, or check its column.",
                step=step,
            )
        )
    return replace(tables.where(chosen), flow=(*tables.flow, (step, int(chosen.sum()))))
