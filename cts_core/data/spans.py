"""The unit of time, or the length of time, that a column's name suggests."""

import re

from cts_core.data.follow_up import UNITS
from cts_core.io.names import words
from cts_core.io.vocabulary import says

_NAMED = ("minutes", "hours", "days", "weeks", "months", "years")


def unit_in(name: str) -> str | None:
    """For example "months", from "OS_MONTHS". A unit that follows a number, as in "time_5y", is a horizon's."""
    parts = _parts(name)
    after_numbers = {word for number, word in zip(parts, parts[1:], strict=False) if number.isdecimal()}
    units = {
        _unit(word) for word in parts if word not in after_numbers and (len(word) > 1 or word == parts[-1] != name)
    }
    units.discard(None)
    return units.pop() if len(units) == 1 else None


def hours_in(name: str) -> float | None:
    """For example 720, from "death_30d" or "day30"."""
    parts = _parts(name)
    for one, other in zip(parts, parts[1:], strict=False):
        number, word = (one, other) if one.isdecimal() else (other, one)
        if number.isdecimal() and int(number) and (unit := _unit(word)):
            return int(number) * UNITS[unit]
    return None


def _parts(name: str) -> list[str]:
    return re.findall(r"\d+|[^\d ]+", " ".join(words(name)))


def _unit(word: str) -> str | None:
    return next((unit for unit in _NAMED if says(word, f"unit.{unit}")), None)
