"""A cohort or a run in a workspace of an earlier format: its entry.json, and a run's study file."""

from collections.abc import Callable
from typing import Any

from cts_core.migrations import steps_from, studies

Entry = dict[str, Any]


def entry(values: Entry, stored_format: int) -> Entry:
    """The content of an entry.json, in today's format."""
    for step in steps_from(stored_format, _STEPS):
        values = step(values)
    return studies.keys(values, stored_format)


def study(values: Entry, stored_format: int) -> Entry:
    """The keys in a stored run's study file, in today's format. `stored_format` is that of the entry beside it.

    Format 1 took every column as a predictor unless told otherwise, which is now said by an empty `ignore`. The release
    of format 2 still wrote 1 into entries, so this goes by content.
    """
    values = studies.keys(values, stored_format)
    if not values["cohort"].get("variables"):
        values = values | {"cohort": {"ignore": []} | values["cohort"]}
    return values


def _unchanged(values: Entry) -> Entry:
    return values


_STEPS: dict[int, Callable[[Entry], Entry]] = {
    1: _unchanged,  # The release of format 2 still wrote 1 here.
    2: _unchanged,  # All that format 3 adds is optional, such as a cohort's previous version and its waiting change.
}
