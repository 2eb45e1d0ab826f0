"""What the values of an outcome's column mean: an event, its absence, or an amount."""

import re

import numpy as np
import pandas as pd

from cts_core.data.tables import Tables
from cts_core.errors import InputError
from cts_core.io.vocabulary import says
from cts_core.issues import DataError, Issue, Remedy, as_toml, not_recorded
from cts_core.messages import Column, Count, Key, Listing, Message, Value
from cts_core.wording import joined, toml_line

MOST_VALUES = 12
"""A column with more distinct values than this is not treated as a status."""
_YES = {"1", "yes", "true", "y", "t", "ja", "oui", "si", "sí", "sì", "sim", "tak", "checked"}
_NO = {"0", "no", "false", "n", "f", "nein", "nee", "nej", "non", "não", "nie", "unchecked"}
YES_OR_NO = tuple(sorted(_YES | _NO))
_NUMBERED = re.compile(r"^\d\s*[.:=)-]\s*(?=[^\W\d]{2})")
"""The code before a label, as in "1. Yes"."""
_UNKNOWN = re.compile(r"-\d+|9+")


def spelling(value: object) -> str:
    """A cell or a study file's value as text, so that 1, 1.0 and '1' are one value."""
    return f"{value:.15g}" if isinstance(value, float) else str(value).strip()


def outcome_column(tables: Tables, name: str) -> pd.Series:
    """The named column of the stays, checked for use as an outcome."""
    column_name = tables.find(name, Key("outcomes"))
    if column_name not in tables.stays:
        raise InputError(
            Message(
                "{name} is measured over time. Define an outcome from it under {cohort.outcomes:section}.",
                "If it has one value for each stay, put it among the stays' columns, or under {per_stay:key}.",
                name=Column(name),
            )
        )
    column = tables.stays[column_name]
    if column.dtype.kind == "M":
        raise InputError(
            Message(
                "The outcome {name} holds dates. Define it as an event time under {cohort.outcomes:section}.",
                name=Column(name),
            )
        )
    return column


def is_amount(column: pd.Series, event: object = None) -> bool:
    """Whether the column is a continuous outcome: it has over two distinct numbers, and no `event` is named."""
    return event is None and column.dtype.kind == "f" and column.nunique() > 2


def event_flags(column: pd.Series, event: object = None) -> tuple[np.ndarray, str]:
    """1, 0 or NaN for each stay, and the column's spelling of the event, which is by default 1, yes or true."""
    codes, distinct = pd.factorize(column, sort=True)
    spelt = [spelling(value) for value in distinct]
    event = _event(column, spelt, event)
    is_event = np.array([meaning(value) == meaning(event) for value in spelt], float)
    return np.append(is_event, np.nan)[codes], event


def meaning(value: object) -> str:
    """A canonical form for comparing values: lower case, with "1" for any kind of yes and "0" for any kind of no."""
    value = spelling(value).casefold()
    word = _NUMBERED.sub("", value)
    if word in _YES:
        return "1"
    return "0" if word in _NO else value


def value_counts(column: pd.Series) -> dict[str, int]:
    """The number of stays with each value, in the values' order. Spellings of one value count as one."""
    counts: dict[str, int] = {}
    first_spelling: dict[str, str] = {}
    for value, count in column.value_counts().sort_index().items():
        if count:
            spelt = first_spelling.setdefault(meaning(value), spelling(value))
            counts[spelt] = counts.get(spelt, 0) + count
    return counts


def with_counts(column: pd.Series) -> Listing:
    """For example, "'Alive' (262), 'Dead' (200)"."""
    items = [
        Message("'{value}' ({count})", value=Value(value), count=Count(count))
        for value, count in value_counts(column).items()
    ]
    return Listing(items, most=MOST_VALUES)


def if_blank_is_no(column: pd.Series) -> Message:
    """For a checkbox column, which has one value or a blank, advice on making an event of it. Otherwise empty."""
    if column.nunique() != 1 or column.notna().all() or meaning(column.dropna().iloc[0]) == "0":
        return Message()
    new = re.sub(r"\W+", "_", f"{column.name}_recorded")
    return Message(
        'If a blank means no, predict "{new:bare}" under {outcomes:key}, and add under {cohort:section}:\n'
        "    derived.{line}",
        new=Column(new),
        line=toml_line(new, f"not is_blank(`{column.name}`)"),
    )


def _event(column: pd.Series, values: list[str], named: object) -> str:
    """Which of the column's `values` is the event: the `named` one, or a yes. Raises if that is not clear."""
    name = str(column.name)
    meanings = {meaning(value): value for value in values}
    listed = Listing(Value(f"'{value}'") for value in values)
    if len(meanings) > 2:
        cause = Message(
            "The outcome {name} has more than two values. Which are the event, and is any not known?",
            "It has {counts}.",
            name=Column(name),
            counts=with_counts(column),
        )
        advice = Message(
            "List any that mean 'not known' under {missing:key}, or say which are the event under "
            "{cohort.outcomes:section}."
        )
        raise DataError([Issue("outcome-values", cause, (name,), _choices(name, meanings), advice)], spell=as_toml)
    if not meanings:  # No outcome has been recorded yet.
        return "1" if named is None else spelling(named)
    if named is not None:
        wanted = meaning(named)
        if wanted not in meanings:
            template = "The outcome {name} is never '{named}'. Name one of its values: {listed}."
            raise InputError(Message(template, name=Column(name), named=spelling(named), listed=listed))
        return meanings[wanted]
    if set(meanings) <= {"0", "1"}:
        return meanings.get("1", "1")
    if len(meanings) == 1:
        template = "The outcome {name} is {listed} for every stay, so there is nothing to predict."
        raise InputError(Message(template, if_blank_is_no(column), name=Column(name), listed=listed))
    cause = Message(
        "Which value of the outcome {name} is the event?",
        "It has {counts}.",
        name=Column(name),
        counts=with_counts(column),
    )
    if not says(values[1], "status.censored"):  # Of two codes, the higher is more often the event.
        values.reverse()
    remedies = tuple(Remedy(f"'{value}' is the event", {"event": {name: value}}, table="target") for value in values)
    raise DataError([Issue("which-event", cause, (name,), remedies)], spell=as_toml)


def _choices(name: str, meanings: dict[str, str]) -> tuple[Remedy, ...]:
    """The remedies that turn a column with a few values into a yes/no outcome."""
    strays = [value for key, value in meanings.items() if key not in ("0", "1")]
    if len(meanings) > MOST_VALUES:
        return ()
    if len(strays) == len(meanings) - 2:
        return (Remedy("Only a yes and a no are recorded", {"missing": {name: strays}}),)
    unknown = [value for value in meanings.values() if _UNKNOWN.fullmatch(value) or says(value, "status.unknown")]
    remedies = [not_recorded(name, unknown)] if unknown else []
    known = [value for value in meanings.values() if value not in unknown] or list(meanings.values())
    deaths = [value for value in known if says(value, "status.death")]
    together = [deaths] if 0 < len(deaths) < len(known) else []
    single = [[value] for value in known if [value] not in together]
    for values in [*together, *single]:
        outcome = re.sub(r"\W+", "_", f"{name}_is_{values[0]}")
        definition = {"kind": "column", "column": name, "values": values}
        listed = joined([f"'{value}'" for value in values], "or")
        remedies.append(
            Remedy(f"{listed} is the event, and every other value is not", {"outcomes": {outcome: definition}}, outcome)
        )
    return tuple(remedies)
