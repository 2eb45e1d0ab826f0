"""What reading decided or counted."""

from collections.abc import Iterator

from cts_core.data.caveat import Caveat
from cts_core.wording import first_few


class Notes:
    """Sentences for the user. A rule that met a thousand columns is still one sentence."""

    def __init__(self) -> None:
        self._cases: dict[str, dict[str, str]] = {}
        """By sentence or rule, each case in words with its column."""
        self._lossy: set[str] = set()

    def say(self, sentence: str) -> None:
        self._cases.setdefault(sentence, {})

    def count(self, rule: str, column: str, cells: int, example: str, lossy: bool = False) -> None:
        """Record that a rule was applied to some cells of a column. A `lossy` rule makes a `Caveat`."""
        case = f"{column} ({cells:,}, such as '{shortened(example)}')"
        self._cases.setdefault(rule, {})[case] = column
        if lossy:
            self._lossy.add(rule)

    def __iter__(self) -> Iterator[str]:
        for rule, cases in self._cases.items():
            if rule in self._lossy:
                yield Caveat.detailed(rule, first_few(cases), cases.values())
            else:
                yield f"{rule}: {first_few(cases)}." if cases else rule


def shortened(text: str) -> str:
    return text if len(text) <= 40 else text[:37] + "..."
