"""What one row of a pasted table was taken for."""

from dataclasses import dataclass

from cts_core.models.pasted.grid import Row
from cts_core.models.pasted.labels import Term

CONSTANTS = ("intercept", "baseline survival", "centre")


@dataclass(frozen=True)
class Reading:
    """What one row of the pasted text was taken for."""

    row: Row
    role: str
    """One of `CONSTANTS`, or term, heading, reference, note, "not in this model", "left out" or unread."""
    value: float | None = None
    """For a term or the intercept, on the scale of the coefficients."""
    term: Term | None = None
    problem: str | None = None
    """Why the user has to look at it."""
