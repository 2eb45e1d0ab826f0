"""The checks made before training. A fault that could change the answer stops the study, and any other warns."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from cts_core.data.codebook import open_points
from cts_core.data.tables import Tables
from cts_core.dataset import Dataset
from cts_core.errors import InputError
from cts_core.issues import DataError, Issue
from cts_core.messages import Message, Section
from cts_core.models.card import horizon_of
from cts_core.settings import casefolded
from cts_core.sources.foreign import ForeignSource
from cts_core.sources.patients import SourcePatients
from cts_core.sources.score import ExistingScore
from cts_core.studies.audit.candidates import candidate_faults
from cts_core.studies.audit.cautions import few_events, shift, suspect_names
from cts_core.studies.audit.duplicates import repeat_patients, shared_with_source
from cts_core.studies.audit.durations import durations
from cts_core.studies.audit.equations import equation_variables, for_equations, with_variables
from cts_core.studies.audit.foreign import foreign_faults
from cts_core.studies.audit.horizons import censoring, hindsight, named_horizons, other_horizons
from cts_core.studies.audit.leaks import leaks
from cts_core.studies.audit.ledger import lost_source_stays, lost_stays
from cts_core.studies.audit.mismatches import other_codes, unconfirmed_matches, unit_mismatches
from cts_core.studies.audit.model_inputs import model_mismatches
from cts_core.studies.audit.omissions import losses, omissions
from cts_core.studies.audit.repeated import repeated_times
from cts_core.studies.audit.reversed_outcomes import reversed_outcomes
from cts_core.studies.audit.sampling import undeclared_sampling
from cts_core.studies.audit.scores import score_faults
from cts_core.studies.audit.sites import site_mismatches
from cts_core.studies.audit.stays import late_start, rows_of_one_stay
from cts_core.studies.audit.study_lines import stop_on
from cts_core.studies.audit.tables import other_tables, past_the_data, transfers
from cts_core.studies.audit.timed import TimedOutcomes
from cts_core.studies.design import Design, design
from cts_core.studies.study import Study
from cts_core.wording import toml_key

__all__ = ["audit", "require_predictors", "stop_on"]

_SAMPLE = 2000
"""The number of stays on which source and target are compared."""
_IN_SOURCE_COHORT = "In the source cohort"


def audit(design: Design) -> list[Issue]:
    """Check a study without training anything.

    Args:
        design: The study with its data loaded and split, from `design(study)`.

    Returns:
        Every finding, those that stop the study first. `stop_on` raises one error for all of those.
    """
    trusted = casefolded(*(dataset.cohort.trusted for dataset in design.datasets))
    by_summary: dict[str, Issue] = {}
    asked: set[str] = set()
    mentioned: set[str] = set()
    for finding in _findings(design):
        columns = casefolded(finding.columns)
        # Ask one question per column, since settling it often removes the next. Warn once per column, too.
        covered = asked if finding.stops else mentioned
        if columns & covered:
            continue
        if columns and columns <= trusted:
            finding = _trusted(finding)
        elif finding.remedies and finding.stops:
            asked |= columns
        mentioned |= columns
        by_summary.setdefault(finding.summary, finding)
    return sorted(by_summary.values(), key=lambda finding: not finding.stops)


def require_predictors(study: Study) -> None:
    """Stop a study that has neither `variables` nor `ignore`. The error lists its other open questions too."""
    if study.cohort.names_predictors:
        return
    cause = Message("The study does not say which columns are known at the time of prediction.")
    advice = Message(
        "Under {cohort:section}, list them as {variables:key}, or list the others as {ignore:key}. Write `ignore = []` "
        "if every column is known by then."
    )
    try:
        others = audit(design(study))
    except DataError as error:
        others = list(error.issues)
    except InputError as mistake:
        others = [Issue("refused", mistake.message)]
    stop_on([Issue("predictors-unnamed", cause, advice=advice), *others], study)


def _findings(design: Design) -> Iterator[Issue]:
    """Run every check. The order matters: only the first question about a column is asked."""
    target = design.target
    scores = {
        name: source.settings for name, source in design.sources.items() if isinstance(source.settings, ExistingScore)
    }
    score_columns = [target.tables.find(score.score) for score in scores.values()]
    in_equations = equation_variables(design)
    target_as_read = with_variables(target, in_equations)
    points = list(for_equations(_open_points(target_as_read, score_columns), in_equations))
    timed = TimedOutcomes(target, (source.horizon for source in design.sources.values()))
    yield from rows_of_one_stay(target)
    yield from late_start(target)
    yield from repeated_times(target)
    yield from timed.offered(point for point in points if point.code != "categories")
    yield from repeat_patients(target)
    yield from durations(target)
    yield from censoring(target)
    yield from timed.intervals()
    yield from timed.offered(for_equations(leaks(target_as_read), in_equations))
    in_sources = {*in_equations, *score_columns}
    yield from for_equations(site_mismatches(with_variables(target, in_sources)), in_sources)
    yield from lost_stays(design)
    yield from past_the_data(target)
    yield from transfers(target)
    # These come after the leaks, since it does not matter how to read a column that must be left out.
    yield from (point for point in points if point.code == "categories")
    yield from other_horizons(design)
    yield from named_horizons(design)
    for name, score in scores.items():
        yield from _of_source(name, score_faults(score, target))
    yield from model_mismatches(design)
    for name, source in design.sources.items():
        yield from _of_source(name, candidate_faults(name, design))
        yield from _of_source(name, other_tables(source, target))
        if isinstance(source, ForeignSource):
            yield from _of_source(name, foreign_faults(source, target))
    sample = target.inputs.sample(_SAMPLE)
    for name, source in design.sources.items():
        if isinstance(source, SourcePatients):
            yield from _of_source(name, _source_patients(name, source, design, sample))
    yield from timed.assumptions()
    yield from undeclared_sampling(target)
    yield from suspect_names(sample)
    yield from omissions(target)
    yield from hindsight(target)
    yield from few_events(design)


def _source_patients(name: str, source: SourcePatients, design: Design, sample: Tables) -> Iterator[Issue]:
    """Check a source's patients by themselves, and then against `sample`, a sample of the target's predictors."""
    target = design.target
    dataset = source.dataset
    is_other_cohort = bool(source.settings.cohort)
    about_rows = [*_open_points(dataset), *durations(dataset), *censoring(dataset), *lost_source_stays(dataset)]
    if is_other_cohort:
        about_rows += [*past_the_data(dataset), *transfers(dataset)]
        timed = TimedOutcomes(dataset, map(horizon_of, target.outcomes.values()))
        about_rows = [*repeated_times(dataset), *timed.offered(about_rows), *timed.intervals(), *timed.assumptions()]
        about_rows = [_prefixed(_IN_SOURCE_COHORT, finding.redirected(table="source.cohort")) for finding in about_rows]
    yield from about_rows
    yield from leaks(dataset)
    if source.same_patients:
        return
    source_sample = dataset.inputs.sample(_SAMPLE)
    matches = Section(f"sources.{toml_key(name)}.cohort.match" if name else "source.cohort.match")
    yield from unit_mismatches(source, target.cohort, source_sample, sample, matches)
    if is_other_cohort:
        yield from other_codes(dataset, source_sample, sample, matches)
        is_used_as_is = any(arm.method.role == "borrowed" for arm in design.arms)
        yield from reversed_outcomes(dataset, target, is_used_as_is)
        yield from unconfirmed_matches(dataset, target, source_sample, sample, matches)
        yield from (_prefixed(_IN_SOURCE_COHORT, loss) for loss in losses(dataset))
    yield from shared_with_source(source)
    yield from shift(dataset, target, source_sample, sample)


def _of_source(name: str, findings: Iterable[Issue]) -> Iterator[Issue]:
    """The findings, with the source's name in their messages and remedies, if it has one."""
    for finding in findings:
        yield _prefixed(name, finding.redirected(source=name)) if name else finding


def _prefixed(place: str, finding: Issue) -> Issue:
    return replace(finding, cause=Message("{place}: {cause}", place=place, cause=finding.cause))


def _open_points(dataset: Dataset, scores: Iterable[str] = ()) -> list[Issue]:
    """The codebook's questions about the columns that this study uses."""
    return open_points(dataset.cohort, dataset.tables, dataset.outcomes, [*dataset.inputs.variables, *scores])


def _trusted(finding: Issue) -> Issue:
    """The finding as a warning. It stays in the report, so that a reader can judge it too."""
    cause = Message(finding.cause, "It was marked as trusted.")
    return replace(finding.as_warning(), cause=cause, trusted=finding.stops)
