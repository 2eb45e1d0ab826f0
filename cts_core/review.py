"""Collecting every question that must be settled before a study can run, so that the user gets them all at once."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from cts_core.errors import InputError
from cts_core.execution.loading import load
from cts_core.issues import DataError, Issue
from cts_core.settings import casefolded
from cts_core.studies.audit import audit, stop_on
from cts_core.studies.audit.timed import ABOUT_A_STATUS, TimedStatus
from cts_core.studies.design import Design, design
from cts_core.studies.fetched import fetched_study
from cts_core.studies.study import Study
from cts_core.tasks import task_of

_MOST_ROUNDS = 8
_ABOUT_MEANING = (
    *ABOUT_A_STATUS,
    "status-values",
    "equation-coding",
    "equation-column",
    "equation-unit",
    "model-event",
    "time-unit",
    "undeclared-end",
)
_ABOUT_PREDICTIONS = ("score", "reversed-outcome", "certain-risks", "equation-scope")
"""These questions wait until those `_ABOUT_MEANING` are settled, since they depend on the answers."""


class Review(NamedTuple):
    """A study with the issues that were reviewed in its data."""

    study: Study
    design: Design | None
    """None if a question must be answered before the data can be read and split."""
    findings: list[Issue]
    """Those that stop the study come first."""

    @property
    def stops(self) -> list[Issue]:
        return [finding for finding in self.findings if finding.stops]

    def as_begun(self) -> "Review":
        """The review of a stored study that is resumed or extended, which a newer release's checks must not stop.

        Each question about a column becomes an assumption, which the answer states."""
        findings = []
        for finding in self.findings:
            is_question = finding.stops and finding.columns and finding.remedies
            findings.append(replace(finding.as_warning(), assumed=True) if is_question else finding)
        return self._replace(findings=findings)

    def passed(self) -> Design:
        """The design, if nothing stops the study. Otherwise one `DataError` lists every question with its answers."""
        stop_on(self.findings, self.study)
        assert self.design
        return self.design


def review(study: Study, lay_out: Callable[[Study], Design] = design) -> Review:
    """Read a study's data and check it, without training. This is what `cts check` does.

    One fault often hides the next: nothing is audited until the dates can be read, and a weak leak hides behind a
    strong one. So each question is given its likeliest answer on a copy, to find the questions that would follow.
    None of those answers is kept.

    Args:
        study: The study as you wrote it.
        lay_out: The function that loads and splits its data. Leave it as it is, unless you resume a stored run.

    Returns:
        The `findings`, each an `Issue`, with those that stop the study first. `stops` has only those.
    """
    study = fetched_study(study)
    first = _round(study, lay_out)
    latest = first
    questions = first.stops
    for _ in range(_MOST_ROUNDS):
        try:
            answered = _with_likeliest_answers(latest)
            if answered == latest.study:
                break
            latest = _round(answered, design)
        except InputError:
            break  # The likeliest answer may be the wrong one.
        questions += [question for question in latest.stops if _can_be_asked_now(question, questions, study)]
    warnings = [finding for finding in first.findings if not finding.stops]
    return first._replace(findings=[*questions, *warnings])


def _round(study: Study, lay_out: Callable[[Study], Design]) -> Review:
    try:
        laid_out = lay_out(study)
    except DataError as error:
        return Review(study, None, [_with_time_to_event(issue, study) for issue in error.issues])
    return Review(study, laid_out, task_of(laid_out.study).review(laid_out, audit(laid_out)))


def _with_time_to_event(question: Issue, study: Study) -> Issue:
    """Add a time to event to the answers about a status. The audit does so too, but this question precedes it."""
    is_about_source = any(remedy.table.startswith("source") for remedy in question.remedies)
    is_about_target = question.variable in study.target.outcomes and not is_about_source
    if question.code not in ABOUT_A_STATUS or not is_about_target:
        return question
    timed = TimedStatus.find(study.cohort, load(study.cohort), question.columns[0])
    return timed.offered(question) if timed else question


def _with_likeliest_answers(reviewed: Review) -> Study:
    study = reviewed.study
    for question in reviewed.stops:
        if question.remedies:
            study = question.remedies[0].settle(study, question.variable)
    return study


def _can_be_asked_now(question: Issue, asked: list[Issue], study: Study) -> bool:
    """Whether the question is new, and its remedies are valid however the earlier questions are answered."""
    if any(question.code == other.code and question.columns == other.columns for other in asked):
        return False
    if question.code in _ABOUT_PREDICTIONS and any(other.code in _ABOUT_MEANING for other in asked):
        return False
    subjects = casefolded(*(other.columns for other in asked))
    proposed = casefolded(*([remedy.outcome] for other in asked for remedy in other.remedies))
    if casefolded(question.columns) & (subjects | proposed):
        return False
    with suppress(InputError):
        for remedy in question.remedies:
            remedy.settle(study, question.variable)
        return True
    return False
