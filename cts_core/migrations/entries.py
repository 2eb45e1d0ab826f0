"""A cohort or a run in a workspace of an earlier format: its entry.json, and a run's study file."""

from collections.abc import Callable
from typing import Any

from cts_core.data.cohort import Cohort
from cts_core.migrations import steps_from

Entry = dict[str, Any]


def entry(values: Entry, stored_format: int) -> Entry:
    """The content of an entry.json, in today's format."""
    for step in steps_from(stored_format, _STEPS):
        values = step(values)
    return values


def studied_cohort(cohort: Cohort) -> Cohort:
    """The cohort in a stored run's study file, as a study of today would describe it.

    Format 1 took every column as a predictor unless told otherwise, which is now said by an empty `ignore`. A study
    file has no format number, and the entry beside it is written anew when the run is renamed, so this goes by content.
    """
    return cohort if cohort.names_predictors else cohort.with_(ignore=[])


def _unchanged(values: Entry) -> Entry:
    return values


_STEPS: dict[int, Callable[[Entry], Entry]] = {
    1: _unchanged,  # The release of format 2 still wrote 1 here.
    2: _unchanged,  # All that format 3 adds is optional, such as a cohort's previous version and its waiting change.
}
