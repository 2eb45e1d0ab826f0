"""Bringing a variable to the cohort's own unit or codes, in the stays that have it otherwise."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from cts_core.data.dictionary import conversion, recognise
from cts_core.data.outcomes import meaning, spelling
from cts_core.data.selection import Where, matching
from cts_core.data.statuses import BLANK
from cts_core.data.tables import Tables
from cts_core.data.units import OTHER, declared_unit
from cts_core.errors import InputError
from cts_core.io.format import Roles
from cts_core.issues import Remedy
from cts_core.messages import Column, Count, Key, Message
from cts_core.settings import Settings
from cts_core.wording import joined


class Conversion(Settings):
    """Stays that have a variable in another unit or coding than the cohort uses: an entry of `[cohort.convert]`."""

    where: Where = {}
    """Those stays, as column = value or list; by default, all."""
    unit: str | None = None
    """The unit in the file."""
    to: str | None = None
    """The unit that the cohort uses."""
    scale: float | None = None
    offset: float = 0.0
    """In place of two units, for a variable that is not in the dictionary: a value becomes value * scale + offset."""
    values: dict[str, str | float] = {}
    """Codes in the file, and what each becomes, with "" for a blank. Any other code stays as it is."""
    sites: dict[str, "Conversion"] = {}
    """By site, a conversion of that site's stays alone. It follows the entry's own."""

    @model_validator(mode="after")
    def _says_how(self) -> Self:
        has_units = self.unit is not None
        says_nothing = not (has_units or self.scale or self.values or self.sites)
        if has_units != (self.to is not None) or (has_units and self.scale) or says_nothing:
            template = (
                "An entry of {convert:key} needs either {unit:key} and {to:key}, or {scale:key}, or {values:key}."
            )
            raise ValueError(Message(template))
        return self

    def describe(self) -> str:
        steps = [f"converted from {self.unit} to {self.to}"] if self.unit else []
        if self.scale:
            steps.append(f"converted (× {self.scale:.4g}" + (f", {self.offset:+.4g})" if self.offset else ")"))
        if self.values:
            recodings = (f"{old or 'blank'} → {spelling(new)}" for old, new in self.values.items())
            steps.append(f"recoded ({', '.join(recodings)})")
        steps += [f"{each.describe()} at {site}" for site, each in self.sites.items()]
        return "; ".join(steps)

    def apply(self, roles: Roles, tables: Tables, name: str, site_column: str | None = None) -> Tables:
        """The tables with the variable `name` converted. `site_column` is the cohort's `site`."""
        name = tables.find(name, Key("convert"))
        if self.unit or self.scale or self.values:
            tables = self.model_copy(update={"sites": {}})._in_chosen_stays(roles, tables, name)
        for site, each in self.sites.items():
            if not site_column:
                raise InputError(Message("{sites:key} under {convert:key} needs {site:key} under {cohort:section}."))
            at_site = each.model_copy(update={"where": each.where | {site_column: [site]}})
            tables = at_site.apply(roles, tables, name)
        return tables

    def _in_chosen_stays(self, roles: Roles, tables: Tables, name: str) -> Tables:
        if not (self.values or tables.is_numeric(name)):
            raise InputError(Message("{convert:key} needs a numeric variable, which {name} is not.", name=Column(name)))
        chosen = matching(roles, tables, self.where)
        if not chosen.any():
            raise InputError(
                Message(
                    "No stay meets the {where:key} of {name} under {convert:key}. Check its column and values.",
                    name=Column(name),
                )
            )
        scale, offset = self.scale or 1.0, self.offset
        if self.unit and self.to:
            unit, to = (declared_unit(tables, name, each)[1] for each in (self.unit, self.to))
            named = recognise(name)
            if not named or OTHER in (unit, to):
                raise InputError(
                    Message(
                        "{convert:key} needs two units of a numeric variable, which {name} does not have.",
                        name=Column(name),
                    )
                )
            scale, offset = conversion(named.variable, unit, named.variable, to)
            tables = replace(tables, units=tables.units | {name: to})
        rescales = (scale, offset) != (1, 0) and tables.is_numeric(name)
        if not (rescales or self.values):
            return tables
        if rescales:
            tables = rescaled(tables, name, chosen, scale, offset)
        if self.values:
            tables = _recoded(tables, name, chosen, self.values)
        return tables.noting(
            Message(
                "{name} was {converted} in {count} stays.",
                name=Column(name),
                converted=self.describe(),
                count=Count(chosen.sum()),
            )
        )


def blank_means_no(tables: Tables, names: Iterable[str]) -> list[Remedy]:
    """The answer for those of these columns that hold one value or a blank, as a box that is ticked does."""
    columns = [tables.stays[name] for name in names if name in tables.stays]
    ticks = {
        str(column.name): column.dropna().iloc[0] for column in columns if column.nunique() == 1 and column.hasnans
    }
    recoded = {name: {"values": {spelling(tick): 1, BLANK: 0}} for name, tick in ticks.items() if meaning(tick) != "0"}
    if not recoded:
        return []
    listed = joined([f"'{name}'" for name in recoded], "or")
    return [Remedy(f"A blank {listed} means no, and an entry means yes", {"convert": recoded})]


def rescaled(tables: Tables, name: str, chosen: np.ndarray, scale: float, offset: float) -> Tables:
    """The tables with the variable's values times `scale` plus `offset`, in the `chosen` stays."""
    if name in tables.stays:
        tables = tables.with_columns({name: tables.stays[name].mask(chosen, lambda old: old * scale + offset)})
    value = tables.events["value"].to_numpy(copy=True)
    span = tables.span(name)
    at = span.start + np.flatnonzero(chosen[tables.events["stay"].to_numpy()[span]])
    value[at] = value[at] * scale + offset
    return replace(tables, events=tables.events.assign(value=value))


def _recoded(tables: Tables, name: str, chosen: np.ndarray, values: dict[str, str | float]) -> Tables:
    """The column holds numbers afterwards if every new code is a number, and no word is left in it."""
    if name not in tables.stays:
        template = "{values:key} under {convert:key} needs a column of the stays, and {name} is measured over time."
        raise InputError(Message(template, name=Column(name)))
    codes = tables.stays[name].astype(object).map(spelling, na_action="ignore")
    if BLANK in values:
        codes = codes.astype(object).mask(chosen & codes.isna(), BLANK)
    new_codes = {old: spelling(new) for old, new in values.items()}
    codes = codes.mask(chosen & codes.isin(new_codes), codes.map(new_codes))
    numbers = pd.to_numeric(codes, errors="coerce").astype(float)
    is_numeric = numbers.count() == codes.count() and all(isinstance(new, float) for new in values.values())
    return tables.with_columns({name: numbers if is_numeric else codes.astype("str").astype("category")})
