"""A match, and carrying it out: renaming variables, converting their units and recoding their categories."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from cts_core.data.dictionary import dictionary
from cts_core.data.outcomes import meaning, spelling
from cts_core.data.statuses import BLANK
from cts_core.data.tables import Tables, make_events
from cts_core.data.units import repair, repair_notes
from cts_core.errors import InputError
from cts_core.messages import Column, Message
from cts_core.rounding import significant
from cts_core.settings import Settings


class Match(Settings):
    """What one of a cohort's variables is called elsewhere, and how its values get there."""

    to: str
    scale: float = 1.0
    offset: float = 0.0
    """A number becomes value * scale + offset."""
    values: dict[str, str | float] = {}
    """Categories or codes, and what each becomes, with "" for a blank."""
    series: bool | None = None
    """Make it a measurement at hour 0, or (false) a column holding the first measurement. By default it stays."""
    measure: str | None = None
    unit: str | None = None
    """With `measure`, a key of the dictionary: the unit in which the values' range is checked before conversion."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, values: Any) -> Any:
        return {"to": values} if isinstance(values, str) else values

    @model_validator(mode="after")
    def _known_unit(self) -> Self:
        known = dictionary()[self.measure].all_units if self.measure in dictionary() else []
        if (self.measure or self.unit) and self.unit not in known:
            raise ValueError(
                Message(
                    "The match to {to} needs a {measure:key} of the dictionary with one of its units.",
                    to=Column(self.to),
                )
            )
        return self

    @property
    def converts(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    def followed_by(self, scale: float, offset: float) -> dict[str, Any]:
        """The keys of this match with a further conversion of its numbers."""
        keys = {"to": self.to, "scale": significant(self.scale * scale, 10)}
        total = significant(self.offset * scale + offset, 10)
        return keys | ({"offset": total} if total or self.offset else {})

    def confirmed(self) -> "Match":
        """As a study file says it. Loading a cohort has checked the range already."""
        values = {old: new for old, new in self.values.items() if old != new}
        entry = self.model_copy(update={"values": values, "measure": None, "unit": None})
        return Match(**entry.model_dump(exclude_defaults=True))


def apply_matches(tables: Tables, matches: Mapping[str, Match | Mapping[str, Any]]) -> Tables:
    """Only the matched variables, under their new names. One that the tables lack is skipped."""
    columns: dict[str, Any] = {}
    pieces: dict[str, list[tuple[np.ndarray, np.ndarray, Any]]] = defaultdict(list)
    notes: list[Message] = []
    stay, hour, value = tables.event_arrays()
    series = set(tables.series)
    for name, entry in matches.items():
        match = Match.model_validate(entry)
        found = []
        if name in tables.stays:
            found.append((False, np.arange(len(tables)), np.zeros(len(tables)), tables.stays[name].array))
        if name in series:
            span, text = tables.span(name), tables.levels.get(name)
            values = value[span] if text is None else pd.Categorical.from_codes(value[span].astype(int), text)
            found.append((True, stay[span], hour[span], values))
        for was_series, rows, hours, values in found:
            values = _convert(name, values, match, notes)
            known = ~pd.isna(values)
            if was_series if match.series is None else match.series:
                pieces[match.to].append((rows[known], hours[known], values[known]))
                continue
            if was_series and tables.times is not None:  # Every prediction of the stay will see this one value.
                known &= hours <= tables.earliest(tables.times.stay, tables.times.hour)[rows]
            rows, first = np.unique(rows[known], return_index=True)
            column = pd.Series(values[known][first], rows).reindex(range(len(tables)))
            columns[match.to] = _either(columns[match.to], column) if match.to in columns else column
    stays = pd.DataFrame(columns, index=range(len(tables))).set_axis(tables.stays.index)
    events, levels = _stack(pieces)
    renamed = {name: Match.model_validate(matches[name]).to for name in tables.codes if name in matches}
    codes = {to: tables.codes[name] for name, to in renamed.items() if to in stays}
    tables = replace(tables, units={}, incomplete=(), unrepaired={}, codes=codes)
    return replace(tables, stays=stays, events=events, levels=levels, notes=(*tables.notes, *notes))


def _either(first: pd.Series, second: pd.Series) -> pd.Series:
    return first.astype(object).fillna(second.astype(object)).astype("category" if first.dtype.kind == "O" else float)


def _convert(name: str, values: Any, match: Match, notes: list[Message]) -> Any:
    """Numbers, or a Categorical for text."""
    if match.values:
        codes, distinct = pd.factorize(values)
        by_meaning = {meaning(old): new for old, new in match.values.items()}
        new = [match.values.get(spelling(old), by_meaning.get(meaning(old))) for old in distinct]
        blank = match.values.get(BLANK)
        if all(isinstance(each, float) for each in match.values.values()):
            return np.array([*new, blank], float)[codes]
        text = [spelling(old if each is None else each) for old, each in zip(distinct, new, strict=True)]
        return pd.Categorical([*text, None if blank is None else spelling(blank)])[codes]
    if isinstance(values, pd.Categorical):
        if match.converts or match.unit:
            raise InputError(f"'{name}' holds text, so it cannot be converted to '{match.to}'. Correct the column.")
        return values
    values = np.asarray(values, float)
    if match.measure and match.unit:
        variable = dictionary()[match.measure]
        repaired = repair(values, variable, match.unit)
        notes += repair_notes(name, values, repaired, variable, match.unit)
        values = repaired.values
    return values * match.scale + match.offset if match.converts else values


def _stack(pieces: Mapping[str, list[tuple[np.ndarray, np.ndarray, Any]]]) -> tuple[pd.DataFrame, dict[str, Any]]:
    levels, stacked = {}, []
    for code, (name, parts) in enumerate(pieces.items()):
        stay, hour, value = (np.concatenate([np.asarray(part[i]) for part in parts]) for i in range(3))
        if value.dtype.kind != "f":
            value, names = pd.factorize(value.astype(str), sort=True)
            levels[name] = tuple(map(str, names))
        # Sorted here, one variable at a time, to spare sorting all of them.
        order = np.lexsort((hour, stay)) if len(parts) > 1 else slice(None)
        stacked.append((stay[order], hour[order], np.full(len(stay), code, np.int32), value[order]))
    if not stacked:
        return make_events(), {}
    stay, hour, codes, value = map(np.concatenate, zip(*stacked, strict=True))
    return make_events(stay, hour, pd.Categorical.from_codes(codes, list(pieces)), value), levels
