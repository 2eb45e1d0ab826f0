"""Converting a variable to the cohort's unit or codes, in the stays that record it differently."""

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
from cts_core.rounding import plain
from cts_core.settings import Settings
from cts_core.wording import joined


class Conversion(Settings):
    """How to convert a variable that some or all stays have in another unit or coding: an entry of `[cohort.convert]`.

    Give `unit` and `to`, or `scale`, or `values`."""

    where: Where = {}
    """The stays to convert, as a column with a value or a list of values, such as `{ hospital = "A" }`. By default,
    all."""
    unit: str | None = None
    """The unit that these stays have in the file."""
    to: str | None = None
    """The unit to convert them to."""
    scale: float | None = None
    """The factor to multiply by, in place of two units, for a variable that is not in the dictionary."""
    offset: float = 0.0
    """The amount to add after multiplying by `scale`."""
    values: dict[str, str | float] = {}
    """Each code in the file and the code that it becomes, with "" for a blank. Other codes stay as they are."""
    sites: dict[str, "Conversion"] = {}
    """By site, a conversion for that site's stays alone, applied after this one. It needs the cohort's `site`."""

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
            steps.append(f"converted ({formula(self.scale, self.offset)})")
        if self.values:
            recodings = (f"{old or 'blank'} → {spelling(new)}" for old, new in self.values.items())
            steps.append(f"recoded ({', '.join(recodings)})")
        steps += [f"{at_site.describe()} at {site}" for site, at_site in self.sites.items()]
        return "; ".join(steps)

    def apply(self, roles: Roles, tables: Tables, name: str, site_column: str | None = None) -> Tables:
        """The tables with the variable `name` converted. `site_column` is the cohort's `site`."""
        name = tables.find(name, Key("convert"))
        if self.unit or self.scale or self.values:
            tables = self.model_copy(update={"sites": {}})._in_chosen_stays(roles, tables, name)
        for site, site_conversion in self.sites.items():
            if not site_column:
                raise InputError(Message("{sites:key} under {convert:key} needs {site:key} under {cohort:section}."))
            at_site = site_conversion.model_copy(update={"where": site_conversion.where | {site_column: [site]}})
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
        scale = self.scale or 1.0
        offset = self.offset
        if self.unit and self.to:
            _, unit = declared_unit(tables, name, self.unit)
            _, to = declared_unit(tables, name, self.to)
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
        affected = chosen if BLANK in self.values else chosen & tables.has_value(name)
        if rescales:
            tables = rescaled(tables, name, chosen, scale, offset)
        if self.values:
            tables = _recoded(tables, name, chosen, self.values)
        return tables.noting(
            Message(
                "{name} was {converted} in {count} stays.",
                name=Column(name),
                converted=self.describe(),
                count=Count(affected.sum()),
            )
        )


def blank_means_no(tables: Tables, names: Iterable[str]) -> list[Remedy]:
    """A remedy that recodes checkbox columns, which hold one value or a blank, as 1 and 0. Empty if there are none."""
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
    rows = span.start + np.flatnonzero(chosen[tables.events["stay"].to_numpy()[span]])
    value[rows] = value[rows] * scale + offset
    return replace(tables, events=tables.events.assign(value=value))


def _recoded(tables: Tables, name: str, chosen: np.ndarray, values: dict[str, str | float]) -> Tables:
    """Replace the codes of the `chosen` stays. The column becomes numeric if every resulting value is a number."""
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


def formula(scale: float, offset: float) -> str:
    """A conversion in words, such as "× 1.8 +32"."""
    if not offset:
        return f"× {plain(scale, 4)}"
    sign = "+" if offset > 0 else ""
    return f"× {plain(scale, 4)} {sign}{plain(offset, 4)}"
