"""Bringing a variable to the cohort's own unit, in the stays that have it in another."""

from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import model_validator

from cts_core.data.dictionary import conversion, recognise
from cts_core.data.selection import Where, matching
from cts_core.data.tables import Tables
from cts_core.data.units import OTHER, declared_unit
from cts_core.errors import InputError
from cts_core.io.format import Roles
from cts_core.messages import Column, Count, Key, Message
from cts_core.settings import Settings


class Conversion(Settings):
    """Stays that have a variable in another unit than the cohort uses: an entry of `[cohort.convert]`."""

    where: Where = {}
    """Those stays, as column = value or list; by default, all."""
    unit: str | None = None
    """The unit in the file."""
    to: str | None = None
    """The unit that the cohort uses."""
    scale: float | None = None
    offset: float = 0.0
    """In place of two units, for a variable that is not in the dictionary: a value becomes value * scale + offset."""

    @model_validator(mode="after")
    def _units_or_scale(self) -> Self:
        if (self.unit is None) != (self.to is None) or (self.unit is None) == (not self.scale):
            raise ValueError(Message("An entry of {convert:key} needs either {unit:key} and {to:key}, or {scale:key}."))
        return self

    def describe(self) -> str:
        if not self.scale:
            return f"converted from {self.unit} to {self.to}"
        return f"converted (× {self.scale:.4g}" + (f", {self.offset:+.4g})" if self.offset else ")")

    def apply(self, roles: Roles, tables: Tables, name: str) -> Tables:
        name = tables.find(name, Key("convert"))
        if not tables.is_numeric(name):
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
        if (scale, offset) == (1, 0):
            return tables
        if name in tables.stays:
            tables = tables.with_columns({name: tables.stays[name].mask(chosen, lambda old: old * scale + offset)})
        value, span = tables.events["value"].to_numpy(copy=True), tables.span(name)
        at = span.start + np.flatnonzero(chosen[tables.events["stay"].to_numpy()[span]])
        value[at] = value[at] * scale + offset
        tables = replace(tables, events=tables.events.assign(value=value))
        return tables.noting(
            Message(
                "{name} was {converted} in {count} stays.",
                name=Column(name),
                converted=self.describe(),
                count=Count(chosen.sum()),
            )
        )
