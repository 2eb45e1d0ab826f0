"""The two failures that are explained to the user instead of shown as a traceback."""

import difflib
from collections.abc import Iterable

from cts_core.wording import first_few


class InputError(ValueError):
    """A user's mistake. The message says what is wrong, where, and how to fix it."""


class CannotFit(Exception):
    """One fit is impossible, for the reason given. The rest of the study goes on."""


def unknown(kind: str, name: str, known: Iterable[str], where: str) -> InputError:
    """The error for a name that is not among the known ones, with the nearest as a hint."""
    names = list(known)
    nearest = difflib.get_close_matches(name, names, n=1)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {first_few(names, 30)}."
    return InputError(f"There is no {kind} '{name}' in {where}. {hint}")
