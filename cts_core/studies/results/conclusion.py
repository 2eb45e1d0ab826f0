"""A study's answer in words, as every medium shows it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from cts_core.messages import Column, Listing, Message, Wording

WHY = "Why, and how sure"


class KeyFigure(NamedTuple):
    label: Message
    value: Message
    note: Message
    """How to read the value."""

    def worded(self, wording: Wording) -> "KeyFigure":
        return KeyFigure(*map(wording.fixed, self))


@dataclass(frozen=True)
class Conclusion:
    """A study's answer for one outcome. Home, its page, the CLI and the PDF all show this."""

    question: Message
    headline: Message
    """What to do, in one line with no count in it."""
    remark: Message
    """What most needs saying beside that; it may be empty."""
    figures: tuple[KeyFigure, ...]
    reasons: tuple[Message, ...]
    """Why, and how sure it is."""
    status: str = ""
    """Where the answer is about an unchanged model over time, its status, such as "risks off"."""
    assumptions: tuple[Message, ...] = ()
    """What the study assumed about the data, and which may not hold."""
    predictors: tuple[str, ...] = ()
    """Those that the result rests on most, the chief one first."""

    @property
    def reliance(self) -> Message:
        """The sentence that names those predictors; empty without any."""
        if not self.predictors:
            return Message()
        first, *others = map(Column, self.predictors)
        return Message(
            "The result rests most on {first:bare}",
            ", then {others:bare}. Each" if others else ". It",
            "must be known when the prediction is made.",
            first=first,
            others=Listing(others, last="and"),
        )

    @property
    def premises(self) -> tuple[Message, ...]:
        """What the answer takes for granted. Every medium shows it in plain sight, after the remark."""
        return tuple(filter(None, [*self.assumptions, self.reliance]))

    def worded(self, wording: Wording) -> Self:
        return type(self)(
            question=wording.fixed(self.question),
            headline=wording.fixed(self.headline),
            remark=wording.fixed(self.remark),
            figures=tuple(figure.worded(wording) for figure in self.figures),
            reasons=tuple(map(wording.fixed, self.reasons)),
            status=self.status,
            assumptions=tuple(map(wording.fixed, self.assumptions)),
            predictors=self.predictors,
        )

    def __str__(self) -> str:
        """The advice, its premises, the question, the key figures, then why."""
        lines = [f"{self.headline} {self.remark}".strip(), *self.premises, f"{self.question}."]
        lines += [f"  {label}: {value}. {note}." for label, value, note in self.figures]
        if self.reasons:
            lines.append(f"{WHY}:")
            lines += [f"- {reason}" for reason in self.reasons]
        return "\n".join(lines)
