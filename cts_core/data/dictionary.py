"""Common clinical variables: their names, units and ranges, from `assets/dictionary.toml`."""

import tomllib
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from cts_core.io.names import words
from cts_core.rounding import significant
from cts_core.storage import ASSETS

_FILLERS = {"serum", "plasma", "blood", "level", "value", "result", "lab", "vital", "unk", "per", "at", "on", "of"}
_STATISTICS = {"mean", "avg", "average", "median", "min", "minimum", "lowest", "max", "maximum", "highest", "worst"}
_MOMENTS = {"first", "last", "initial", "admission", "admit", "adm", "day1", "d1", "24h", "first24h"}
_SYNONYMS = {"avg": "mean", "average": "mean", "minimum": "min", "lowest": "min", "maximum": "max", "highest": "max"}
_Z_99 = 2.326
# How many of a patient's standard deviations a cohort's median can lie from the dictionary's: where units compete,
# and where there is one.
_FURTHEST, _FURTHEST_ALONE = 1.8, 3.0
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Variable:
    """An entry of the dictionary, whose file explains the fields."""

    key: str
    label: str
    names: list[str]
    units: dict[str, Any]
    usual: tuple[float, float, float]
    possible: tuple[float, float]
    stated: dict[str, Any] = field(default_factory=dict)
    medians: dict[str, list[float]] = field(default_factory=dict)
    adults: bool = False
    zero: bool = False
    static: bool = False
    total: bool = False
    like: str | None = None

    @property
    def quantity(self) -> str:
        """The same for entries that convert into each other."""
        return self.like or self.key

    @property
    def all_units(self) -> list[str]:
        return [*self.units, *self.stated]

    def unit(self, text: str) -> str | None:
        """The dictionary's spelling of one of this variable's units."""
        wanted = _compact(words(text))
        return next((unit for unit in self.all_units if wanted in _unit_spellings(unit)), None)

    def factor(self, unit: str) -> tuple[float, float]:
        """(a, b) such that a value in `unit` is a * reference + b."""
        factor = (self.units | self.stated)[unit]
        return (factor[0], factor[1]) if isinstance(factor, list) else (factor, 0.0)

    def to_reference(self, values: Any, unit: str) -> Any:
        scale, offset = self.factor(unit)
        return (values - offset) / scale

    def from_reference(self, values: Any, unit: str) -> Any:
        scale, offset = self.factor(unit)
        return np.asarray(values) * scale + offset

    def limits(self, unit: str, usual: bool = False) -> tuple[float, float]:
        low, *_, high = self.from_reference(self.usual if usual else self.possible, unit)
        return low - _ROUNDING, high + _ROUNDING

    def within(self, values: Any, unit: str, usual: bool = False) -> np.ndarray:
        low, high = self.limits(unit, usual)
        return (values >= low) & (values <= high)

    def apart(self, unit: str, other: str, usual: bool = False) -> bool:
        """Whether no number is possible (or usual) in both units."""
        one, two = self.limits(unit, usual), self.limits(other, usual)
        return one[1] < two[0] or two[1] < one[0]

    def fitting(self, median: float, few: bool = False) -> list[str]:
        """The units in which a cohort could have this median. That of `few` patients can be any possible value."""
        found = [unit for unit, (low, high) in self.medians.items() if low <= median <= high]
        furthest = _FURTHEST_ALONE if len(self.units) == 1 else _FURTHEST
        for unit in self.units:
            if unit in self.medians and (unit in found or not few):
                continue
            if self.within(median, unit) if few and len(self.units) > 1 else self.surprise(median, unit) <= furthest:
                found.append(unit)
        return found

    def surprise(self, values: Any, unit: str) -> Any:
        """How many standard deviations from the usual median, taking each side as log-normal where it can be."""
        values, usual = self.to_reference(values, unit), np.array(self.usual, float)
        if usual[0] > 0:
            values, usual = np.log(np.maximum(values, 1e-12)), np.log(usual)
        low, middle, high = usual
        return _Z_99 * np.maximum((values - middle) / (high - middle), (middle - values) / (middle - low))


class Named(NamedTuple):
    variable: Variable
    unit: str | None
    """The unit that the name states."""
    qualifiers: frozenset[str]
    """Such as max, in `heart_rate_max`."""


@cache
def _file() -> dict[str, Any]:
    return tomllib.loads((ASSETS / "dictionary.toml").read_text("utf-8"))


@cache
def dictionary() -> dict[str, Variable]:
    entries = _file()["variables"]
    return {key: Variable(key, **entries.get(entry.get("like"), {}) | entry) for key, entry in entries.items()}


def _compact(parts: list[str]) -> str:
    return "".join(part for part in parts if part not in _FILLERS)


@cache
def _unit_spellings(unit: str) -> set[str]:
    return {_compact(words(text)) for text in [unit, *_file()["spellings"].get(unit, [])]}


@cache
def _by_name() -> dict[str, Variable]:
    return {_compact(words(name)): each for each in dictionary().values() for name in [each.key, *each.names]}


@lru_cache(4096)
def recognise(name: str) -> Named | None:
    """What a column is, if its whole name is accounted for: 'Glucose (urine)' and 'hr_count' are not known."""
    parts = words(name)
    qualifiers = [part for part in parts if part in _STATISTICS | _MOMENTS]
    # 'mean' belongs to the name in 'mean_bp_max'.
    for dropped in ([], qualifiers[1:], qualifiers):
        kept = [part for part in parts if part not in dropped]
        for split in range(min(len(kept), 8), 0, -1):
            if not (variable := _by_name().get(_compact(kept[:split]))):
                continue
            rest = kept[split:]
            if len(rest) > 1 and rest[0] == "in":  # As in 'weight in kg'. Alone, 'in' means inches.
                rest = rest[1:]
            unit = variable.unit(" ".join(rest))
            if unit or not _compact(rest) or _by_name().get(_compact(rest)) is variable:
                return Named(variable, unit, frozenset(_SYNONYMS.get(part, part) for part in dropped))
    return None


def conversion(variable: Variable, unit: str, to_variable: Variable, to_unit: str) -> tuple[float, float]:
    """The scale and offset that turn a value in one unit into the other."""
    (scale, offset), (to_scale, to_offset) = variable.factor(unit), to_variable.factor(to_unit)
    return significant(to_scale / scale, 10), significant(to_offset - offset * to_scale / scale, 10)
