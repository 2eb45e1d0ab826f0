"""The two failures that are explained to the user instead of shown as a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A user's mistake. The message says what is wrong, where, and how to fix it."""


class CannotFit(Exception):
    """One fit is impossible, for the reason given. The rest of the study goes on."""


def unknown(kind: str, name: str, known: Iterable[str], where: str) -> InputError:
    """The error for a name that is not among the known ones, with the nearest as a hint."""
    names = list(known)
    nearest = difflib.get_close_matches(name, names, n=1)
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {listed}."
    return InputError(f"There is no {kind} '{name}' in {where}. {hint}")
