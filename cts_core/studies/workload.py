"""Whether a study is worth starting workers for. They start before its data is read, so this goes by its settings."""

from cts_core.data.cohort import Cohort
from cts_core.studies.study import Study

_LEAST_BYTES = 200e3
"""The fixed cost of a fit, expressed as bytes of data."""
_MOST_WORK = 40e6
"""Fits times bytes. Up to here a study takes a few seconds, which workers would spend on their imports."""
_MANY = 10
"""A guess at a study's number of periods or sites, and at how many times slower measurements over time are."""


def needs_no_workers(study: Study) -> bool:
    """Whether the study is small, trains nothing, or holds an object that cannot be sent to another process."""
    if not all(held.picklable for held in study.in_memory()):
        return True
    if trains_nothing(study):
        return True
    size = _LEAST_BYTES + sum(map(_bytes, study.cohorts()))
    if study.cohort.has_measurements() or study.cohort.tables or study.cohort.has_layout():
        size *= _MANY
    return _fits(study) * size <= _MOST_WORK


def trains_nothing(study: Study) -> bool:
    """Whether the study only tests finished models."""
    return not (study.trains_a_source or any(study.method(name).learns for name in study.methods))


def _fits(study: Study) -> int:
    """Roughly how many fits the study makes."""
    protocol = study.protocol
    if protocol.domain:
        splits = _MANY
    elif protocol.tests_everyone or protocol.is_open:
        splits = protocol.folds
    else:
        splits = 1
    draws = sum(protocol.repeats or (1 if fraction == 1 else protocol.most_repeats) for fraction in protocol.fractions)
    learners = sum(study.method(name).learns for name in study.methods)
    return len(study.target.outcomes) * splits * max(learners * draws, 1)


def _bytes(cohort: Cohort) -> int:
    held = [table.value for table in cohort.in_memory()]
    frames = [frame for value in held for frame in (value.values() if isinstance(value, dict) else [value])]
    files = [path for path in cohort.paths() if path.is_file()]
    return sum(8 * frame.size for frame in frames) + sum(path.stat().st_size for path in files)
