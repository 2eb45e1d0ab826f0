"""The checks made before training. What could change the answer stops the study; the rest warns."""

from collections.abc import Iterator
from dataclasses import replace

from cts_core.data.codebook import open_points
from cts_core.studies.audit.cautions import few_events, shift, suspect_names
from cts_core.studies.audit.findings import Finding, Remedy, Table, stop_on, study_lines
from cts_core.studies.audit.horizons import censoring, hindsight
from cts_core.studies.audit.leaks import leaks
from cts_core.studies.audit.mismatches import other_codes, unconfirmed_matches, unit_mismatches
from cts_core.studies.audit.omissions import omissions
from cts_core.studies.audit.repeats import repeat_patients, shared_with_source
from cts_core.studies.design import Design

__all__ = ["Finding", "Remedy", "audit", "stop_on"]

_SAMPLE = 2000


def audit(design: Design) -> list[Finding]:
    """Check a study without training anything.

    Args:
        design: The study laid against its data, from `design(study)`.

    Returns:
        Every finding, those that stop the study first. `stop_on` raises one error for all of those.
    """
    cohorts = [side.cohort for side in (design.target, design.source) if side]
    trusted = {name.casefold() for cohort in cohorts for name in cohort.trusted}
    found: dict[str, Finding] = {}
    asked: set[str] = set()
    mentioned: set[str] = set()
    for finding in _findings(design):
        columns = {name.casefold() for name in finding.variables}
        # One question a column at a time: settling it often removes the next.
        if columns & (asked if finding.stops else mentioned):
            continue
        if columns and columns <= trusted:
            finding = _trusted(finding)
        elif finding.remedies and finding.stops:
            advice = " ".join(filter(None, [finding.advice, study_lines(finding, design.study)]))
            finding = replace(finding, advice=advice)
            asked |= columns
        mentioned |= columns
        found.setdefault(finding.public, finding)
    return sorted(found.values(), key=lambda finding: not finding.stops)


def _findings(design: Design) -> Iterator[Finding]:
    target = design.target.inputs.sample(_SAMPLE)
    yield from _open_points(design)
    yield from repeat_patients(design)
    yield from censoring(design.target)
    yield from leaks(design.target)
    if design.source:
        yield from leaks(design.source)
    if design.source and design.study.source and not design.same_patients:
        source = design.source.inputs.sample(_SAMPLE)
        yield from unit_mismatches(design, source, target)
        if design.study.source.cohort:
            yield from other_codes(design, source, target)
            yield from unconfirmed_matches(design, source, target)
            yield from shared_with_source(design)
        yield from shift(design, source, target)
    yield from suspect_names(target)
    yield from omissions(design)
    yield from hindsight(design.target)
    yield from few_events(design)


def _open_points(design: Design) -> Iterator[Finding]:
    """The codebook's questions about the columns that this study uses."""
    source = design.study.source
    for side in filter(None, [design.target, design.source]):
        table: Table = "source.cohort" if side is design.source and source and source.cohort else "cohort"
        used = [*side.inputs.variables, *([side.tables.find(source.score)] if source and source.score else [])]
        for point in open_points(side.cohort, side.tables, side.outcomes, used):
            remedies = tuple(Remedy(each.label, each.keys, each.outcome, table) for each in point.answers)
            cause = point.cause if table == "cohort" else f"In the source cohort: {point.cause}"
            yield Finding(True, cause, point.evidence, "", point.column, remedies, point.kind)


def _trusted(finding: Finding) -> Finding:
    """It stays in the report, so that a reader can judge too."""
    public = f"{finding.public} It was marked as trusted."
    return replace(finding, stops=False, trusted=finding.stops, public=public, advice="", remedies=())
