"""What reading decided or counted."""

from collections.abc import Iterator
from dataclasses import dataclass

from cts_core.issues import Issue, loss
from cts_core.messages import Column, Count, Listing, Message, Value


@dataclass(frozen=True)
class _Rule:
    words: str
    lossy: bool


class Notes:
    """Sentences for the user, and warnings of losses. A rule that met a thousand columns is still one sentence."""

    def __init__(self) -> None:
        self._said: dict[str | _Rule, str | Issue | dict[Message, str]] = {}
        """In order, each note by its text, and each rule with its cases and their columns."""

    def say(self, note: str | Issue) -> None:
        self._said.setdefault(note.message if isinstance(note, Issue) else note, note)

    def count(self, rule: str, column: str, cells: int, example: str, lossy: bool = False) -> None:
        """Record that a rule was applied to some cells of a column. A `lossy` rule makes a warning."""
        case = Message(
            "{column:bare}",
            "({cells}, such as '{example}')",
            column=Column(column),
            cells=Count(cells),
            example=Value(shortened(example)),
        )
        cases = self._said.setdefault(_Rule(rule, lossy), {})
        assert isinstance(cases, dict)
        cases[case] = column

    def __iter__(self) -> Iterator[str | Issue]:
        for key, said in self._said.items():
            if isinstance(said, dict):
                assert isinstance(key, _Rule)
                rule = Message("{rule}", rule=key.words)
                issue = loss("values-lost", rule, Listing(said), dict.fromkeys(said.values()))
                yield issue if key.lossy else issue.message
            else:
                yield said

    def messages(self) -> tuple[str, ...]:
        """Every note and warning as text."""
        return tuple(note.message if isinstance(note, Issue) else note for note in self)


def shortened(text: str) -> str:
    return text if len(text) <= 40 else text[:37] + "..."
