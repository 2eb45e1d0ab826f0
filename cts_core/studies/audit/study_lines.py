"""Stopping a study, with the lines of its file that would settle each issue."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

from cts_core.issues import DataError, Issue, Remedy, Spelling, as_toml, merge
from cts_core.messages import Message
from cts_core.studies.study import Study


def stop_on(findings: Iterable[Issue], study: Study) -> None:
    """Raise one `DataError` with every issue that stops the study."""
    stops = [finding for finding in findings if finding.stops]
    if stops:
        heading = Message("The audit stopped this study before training.")
        raise DataError(stops, heading, in_study(study), "\n".join(joint_lines(stops, study)))


def in_study(study: Study) -> Spelling:
    """Write remedies as lines for this study's file, with what its tables say already."""
    written = study.as_written()
    return lambda remedy: as_toml(remedy, remedy.table_in(written))


def joint_lines(findings: Iterable[Issue], study: Study) -> list[str]:
    """One line for the first remedies that set the same key, since TOML refuses a key that comes twice."""
    written = study.as_written()
    by_key: dict[tuple[str, ...], list[Remedy]] = {}
    for remedy in (finding.remedies[0] for finding in findings if finding.stops and finding.remedies):
        for key, value in remedy.keys.items():
            if isinstance(value, list) or key in remedy.replaces(remedy.table_in(written)):
                by_key.setdefault((*remedy.path, key), []).append(remedy)
    lines = []
    for (*_, key), remedies in by_key.items():
        if len(remedies) > 1:
            keys = {key: reduce(merge, (remedy.keys[key] for remedy in remedies))}
            together = replace(remedies[0], label="The first answers together", keys=keys)
            lines += [f"    {line}" for line in as_toml(together, together.table_in(written))]
    return ["A key can be set only once, so answers that share one go on one line.", *lines] if lines else []
