"""Finding which columns a study uses, so that questions about how to read a column are asked only for those."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from pydantic import BaseModel

from cts_core.data.expressions import Expression
from cts_core.errors import InputError
from cts_core.io.format import Ambiguous
from cts_core.io.frames import Frames
from cts_core.issues import Issue, leave_out
from cts_core.settings import casefolded

_NO_USE = {
    "cohort",
    "ignore",
    "variables",
    "trusted",
    "match",
    "missing",
    "text",
    "numbers",
    "per_stay",
    "units",
    "tables",
}
"""The keys that name a column without using it. A nested `cohort` is checked separately."""


def mentioned(settings: object) -> Iterator[str]:
    """Every text in these settings that could name a column: values, the keys of tables, and names in expressions.

    In this way a role, rule, derivation, outcome, score or term counts as using a column without declaring it."""
    if isinstance(settings, BaseModel):
        for key, value in settings:
            if key in settings.model_fields_set and key not in _NO_USE:
                yield from mentioned(value)
    elif isinstance(settings, Mapping):
        yield from mentioned([*settings.keys(), *settings.values()])
    elif isinstance(settings, list | tuple):
        for item in settings:
            yield from mentioned(item)
    elif isinstance(settings, str):
        yield settings
        with suppress(InputError):
            yield from Expression(settings).columns


def doubts_about(frames: Frames, needed: Iterable[str] = (), predictors: Iterable[str] = ()) -> list[Issue]:
    """The questions on how to read these columns. For one that is only a predictor, leaving it out is an answer too."""
    if not frames.doubts:
        return []
    required = casefolded(needed)
    optional = casefolded(predictors)
    known = set(frames.variables)
    questions = []
    for name, question in frames.doubts.items():
        # A column that was merged into another cannot be traced, so it counts as used.
        if name.casefold() in required or name not in known:
            questions.append(question)
        elif name.casefold() in optional:
            questions.append(replace(question, remedies=(*question.remedies, leave_out(name))))
    return questions


def require_understood(frames: Frames, needed: Iterable[str] = (), predictors: Iterable[str] = ()) -> None:
    """Raise `Ambiguous` with every question that `doubts_about` returns, if there is any."""
    Ambiguous.raise_any(doubts_about(frames, needed, predictors))
