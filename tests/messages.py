"""Assertions on what a message holds, whatever its words are."""

from contextlib import contextmanager

import pytest

from cts_core.errors import InputError
from cts_core.messages import Message


def values_of(message):
    """The typed values of a message or an error. Those of a listed message stand in its place."""

    def plain(value):
        if isinstance(value, list):
            return [values_of(item) if isinstance(item, Message) else item for item in value]
        return value

    return {name: plain(value) for name, value in Message.of(message).values.items()}


def holding(messages, /, **values):
    """The messages that have all these values."""
    return [message for message in messages if _picked(message, values) == values]


@contextmanager
def refused(code=None, /, *columns, error=InputError, **values):
    """Expect an error with these values. Given a code, it must have that one issue, about exactly these columns."""
    __tracebackhide__ = True
    assert code or values, "Any InputError would pass."
    with pytest.raises(error) as caught:
        yield caught
    message = caught.value
    if code:
        issues = caught.value.issues
        found = [(issue.code, issue.columns) for issue in issues]
        assert found == [(code, columns)], found
        message = issues[0].message
    assert _picked(message, values) == values, f"Expected {values}, but got {values_of(message)}."


def _picked(message, names):
    return {name: value for name, value in values_of(message).items() if name in names}
