"""A column of existing scores as the source."""

from collections.abc import Callable

from cts_core.data.selection import Where
from cts_core.methods.source import Score
from cts_core.sources.base import Local, Pretrained, ResolvedSource, Source


class ExistingScore(Source):
    kind = "score"
    offers = frozenset({"predictions"})

    score: str
    """A column that holds an existing risk score."""

    def reserved_columns(self) -> list[str]:
        return [self.score]

    def describe(self, rows: Callable[[Where], str]) -> str:
        return f"the existing score “{self.score}”"

    def resolve(self, local: Local) -> ResolvedSource:
        target = local.target
        fitted = Score.of(target.tables, self.score, target.first_outcome.binary, local.splits[0].train)
        return Pretrained(settings=self, fitted=fitted)
