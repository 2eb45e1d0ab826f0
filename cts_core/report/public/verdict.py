"""The verdict, without exact counts."""

from dataclasses import dataclass
from typing import Self

from cts_core.data.disclosure import LARGEST_HIDDEN, PROTECTED
from cts_core.data.selection import Where
from cts_core.report.public import scores
from cts_core.report.public.text import WITHHELD, impersonal
from cts_core.stats.choice import Choice
from cts_core.studies.results.figures import KeyFigure
from cts_core.studies.results.verdict import Verdict, rows_in_words

_WITHOUT_SCORES = (
    f"The test set has fewer than {LARGEST_HIDDEN + 1} patients, events, or stays without the event. That count is "
    "hidden, and so are the scores, from which it could be worked out. The dashboard shows them."
)


@dataclass(frozen=True)
class PublicVerdict:
    """Stands in for `Verdict`. Its counts are rounded, and a rate that would give one away is a bound.

    Its net benefit is a mean over nine thresholds to two digits, from which no count follows.
    """

    headline: str
    remark: str
    choice: Choice | None
    _question: str
    _figures: list[KeyFigure]
    _sentences: list[str]

    @classmethod
    def of(cls, exact: Verdict) -> Self:
        def rows(where: Where) -> str:
            rules = {name: f"{name} is {values}" for name, values in where.items()}
            private = [name for name, rule in rules.items() if impersonal(exact.run.study, rule) != rule]
            return rows_in_words(where | {name: [WITHHELD] for name in private})

        count, question = PROTECTED.words, exact.question(PROTECTED.words, rows)
        if scores.has_hidden_count(exact.tested):
            return cls("Too few patients or events to show a score.", "", None, question, [], [_WITHOUT_SCORES])
        figures = exact.figures(count, bounded=True)
        return cls(exact.headline, exact.remark, exact.choice, question, figures, exact.sentences(count))

    def question(self) -> str:
        return self._question

    def figures(self) -> list[KeyFigure]:
        return self._figures

    def sentences(self) -> list[str]:
        return self._sentences
