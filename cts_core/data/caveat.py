"""Notes on data that were lost, left out or read in a doubtful way."""

from collections.abc import Iterable
from typing import Self, SupportsInt

from cts_core.wording import first_few


class Caveat(str):
    """A note that the audit repeats as a warning. It reads as any other note, and also keeps its parts apart."""

    summary: str
    """What happened, without any patient's value, so that a report may print it."""
    evidence: str
    """Counts and examples, for the user's own screen."""
    columns: tuple[str, ...]
    """Those to which it happened."""

    def __new__(cls, text: str, summary: str = "", evidence: str = "", columns: Iterable[str] = ()) -> Self:
        note = super().__new__(cls, text)
        note.summary, note.evidence, note.columns = summary or text.removesuffix("."), evidence, tuple(columns)
        return note

    @classmethod
    def detailed(cls, summary: str, details: str, columns: Iterable[str] = ()) -> Self:
        return cls(f"{summary}: {details}.", summary, f"In detail: {details}.", columns)

    @classmethod
    def naming(cls, summary: str, columns: Iterable[str]) -> Self:
        columns = list(columns)
        return cls.detailed(summary, first_few(columns), columns)

    @classmethod
    def counting(cls, summary: str, count: SupportsInt) -> Self:
        return cls(f"{summary}: {int(count):,}.", summary, f"How many: {int(count):,}.")
