"""What reading decided or counted."""

from collections.abc import Iterator

from cts_core.wording import first_few


class Notes:
    """Sentences for the user. A rule that met a thousand columns is still one sentence."""

    def __init__(self) -> None:
        self._cases: dict[str, dict[str, None]] = {}

    def say(self, sentence: str) -> None:
        self._cases.setdefault(sentence, {})

    def count(self, rule: str, column: str, cells: int, example: str) -> None:
        """Record that a rule was applied to some cells of a column."""
        case = f"{column} ({cells:,}, such as '{shortened(example)}')"
        self._cases.setdefault(rule, {})[case] = None

    def __iter__(self) -> Iterator[str]:
        for rule, cases in self._cases.items():
            yield f"{rule}: {first_few(cases)}." if cases else rule


def shortened(text: str) -> str:
    return text if len(text) <= 40 else text[:37] + "..."
