"""Which columns a study uses. What reading doubts about any other column is never asked."""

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

_NO_USE = {"cohort", "ignore", "variables", "trusted", "match", "missing", "text", "numbers", "units", "tables"}
"""Keys that name a column without putting it to use. Each cohort is judged by itself."""


def mentioned(settings: object) -> Iterator[str]:
    """Every text in these settings that could name a column: values, the keys of tables, and names in expressions.

    So a role, rule, derivation, outcome, score or term counts as a use without having to declare it."""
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
    """Reading's questions about these columns. A predictor that nothing else needs can also be left out."""
    if not frames.doubts:
        return []
    required = casefolded(needed)
    optional = casefolded(predictors)
    known = set(frames.variables)
    questions = []
    for name, doubt in frames.doubts.items():
        # A column that has been joined to another cannot be followed, so it counts as used.
        if name.casefold() in required or name not in known:
            questions.append(doubt)
        elif name.casefold() in optional:
            questions.append(replace(doubt, remedies=(*doubt.remedies, leave_out(name))))
    return questions


def require_understood(frames: Frames, needed: Iterable[str] = (), predictors: Iterable[str] = ()) -> None:
    """Raise all of `doubts_about` these columns at once."""
    Ambiguous.raise_any(doubts_about(frames, needed, predictors))
