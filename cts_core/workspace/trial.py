"""Trying a change to a cohort on a copy: what it would do, and what has to be asked first."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cts_core.checks.exports import lost_stays, rescaled
from cts_core.data.codebook import changes, describe, renewed
from cts_core.data.cohort import Cohort
from cts_core.data.matching import join_units
from cts_core.data.recoding import Match
from cts_core.data.rules import ALL_STAYS
from cts_core.data.tables import Tables
from cts_core.data.usage import doubts_about
from cts_core.errors import InputError
from cts_core.execution.loading import load
from cts_core.io.frames import Account
from cts_core.issues import Issue, Remedy
from cts_core.messages import Column, Count, Message
from cts_core.outcomes import read_outcome
from cts_core.rounding import plain
from cts_core.settings import casefolded
from cts_core.workspace import proposals
from cts_core.workspace.labels import LABELS, ROLES_OF_MEASUREMENTS, ROLES_OF_STAYS, schedule, table_in_words
from cts_core.workspace.store import StoredCohort, Version

NONE = "none"
_FILES = {"stays": "File of stays", "events": "File of measurements", "data_dictionary": "Data dictionary"}

Facts = dict[str, str]
"""What is true of one version of a cohort, in words, by what it is about."""


class Effect(NamedTuple):
    """One fact about a cohort, before and after a change. It is empty where it does not apply."""

    about: str
    before: str
    after: str

    @property
    def alters(self) -> bool:
        """Whether something that was there is different or gone. A new outcome or column alters nothing."""
        return bool(self.before) and self.before != self.after


def effects(stored: StoredCohort, version: Version) -> list[Effect]:
    """The settings that the version changes, then all counts, outcomes, rules and matches, changed or not.

    Raises `InputError` if the version cannot be loaded.
    """
    tables = load(version.cohort)
    outcomes = _outcomes_in_use(stored, version.cohort, tables)
    try:
        before = _counts(stored.cohort, load(stored.cohort), outcomes)
    except InputError:
        before = {"Stays": "cannot be read"}
    settings = _side_by_side(_settings(stored.cohort), _settings(version.cohort))
    changed = [effect for effect in settings if effect.before != effect.after]
    return [*changed, *_side_by_side(before, _counts(version.cohort, tables, outcomes))]


def with_newer(cohort: Cohort, files: dict[str, Path]) -> Cohort:
    """The cohort with newer files, by the keys of `Cohort.files`."""
    try:
        return renewed(cohort, **files)
    except InputError:  # Trying the change says what is wrong with the file.
        return cohort.with_files(files)


def needs_a_decision(stored: StoredCohort, version: Version) -> bool:
    """Whether the version has to be shown before it is committed. One that alters nothing has nothing to show."""
    if version.cohort.files() != stored.cohort.files() or stored.lost_with(version):
        return True
    return any(effect.alters for effect in effects(stored, version))


def questions(stored: StoredCohort, version: Version) -> list[Issue]:
    """What a newer export changes that the user has not yet agreed to: at most one question about a column.

    Questions about reading the files are asked before any other, since the version may not load until they are settled.
    """
    if not version.is_export:
        return []
    try:
        codebook = describe(stored.cohort, load(stored.cohort))
    except InputError:
        return []  # There is nothing to compare it with.
    before = join_units(stored.cohort.read_with_doubts(), stored.cohort.units)
    now = join_units(version.cohort.read_with_doubts(), version.cohort.units)
    issues = [
        *_newly_unclear(version.cohort, before, now),
        *lost_stays(before, now),
        *_lost_rows(before, now),
        *rescaled(stored.cohort, codebook, before, now),
    ]
    unanswered = _unanswered(issues, version)
    if unanswered:
        return unanswered
    issues = list(changes(codebook, describe(version.cohort, load(version.cohort))))
    computed = stored.cohort.outcomes | stored.cohort.derived  # They only change with the files' own columns.
    return _unanswered([issue for issue in issues if issue.variable not in computed], version)


def raises_no_question(stored: StoredCohort, version: Version) -> bool:
    """Whether a newer export loads, differs in nothing that the user must be asked about, and deletes no file."""
    try:
        load(version.cohort)
        return not (questions(stored, version) or stored.lost_with(version))
    except InputError:
        return False


def _newly_unclear(cohort: Cohort, before: Tables, now: Tables) -> list[Issue]:
    """The questions about predictors that could be read without one in the older files."""
    offered = casefolded(cohort.variables or now.variables) - casefolded(cohort.ignore, before.doubts)
    return doubts_about(now, predictors=offered)


def _lost_rows(before: Tables, now: Tables) -> Iterator[Issue]:
    """A question for each further table that has lost the rows of some stays, as when only one month was exported."""
    newer = {account.name: account for account in now.accounts}
    for account in before.accounts:
        if account.name not in newer:
            continue
        had = _stays_with_rows(before, account).intersection(now.stays.index)
        lost = len(had.difference(_stays_with_rows(now, newer[account.name])))
        if lost:
            cause = Message(
                "The newer {table} takes the place of the last one, and is not added to it.",
                "Of the {had} stays that had rows in it by their prediction time, {lost} would have none.",
                table=Column(account.name),
                had=Count(len(had)),
                lost=Count(lost),
            )
            yield Issue("lost-rows", cause, (account.name,), (Remedy("Go on without those rows", {}),))


def _stays_with_rows(tables: Tables, account: Account) -> pd.Index:
    if account.name in tables.codes:
        return tables.stays.index[tables.codes[account.name].counts > 0]
    has_rows = np.zeros(len(tables), bool)
    for name in account.variables:
        if name in tables.stays:
            has_rows |= tables.stays[name].notna().to_numpy()
        else:
            has_rows[tables.event_arrays(name)[0]] = True
    return tables.stays.index[has_rows]


def answered(version: Version, issue: Issue, answer: Remedy) -> Version:
    """The version with this answer to one of its questions."""
    return replace(version, cohort=answer.apply(version.cohort), answered=(*version.answered, _topic(issue)))


def outcome_counts(cohort: Cohort, tables: Tables, name: str, event: Any = None) -> str:
    """For example, "580 stays at risk, 52 events (9.0%)"."""
    if tables.stays[name].isna().all():
        return "no stay is at risk"
    outcome = read_outcome(cohort, tables, name, event)
    return f"{outcome.eligible.sum():,} stays at risk, {outcome.summary()}"


def _topic(issue: Issue) -> str:
    """What an issue is about, as `Version.answered` stores it."""
    return f"{issue.code}:{issue.variable or ''}"


def _unanswered(issues: list[Issue], version: Version) -> list[Issue]:
    return [issue for issue in issues if _topic(issue) not in version.answered]


def _side_by_side(before: Facts, after: Facts) -> list[Effect]:
    return [Effect(about, before.get(about, ""), after.get(about, "")) for about in before | after]


def _outcomes_in_use(stored: StoredCohort, cohort: Cohort, tables: Tables) -> dict[str, Any]:
    """The columns that the cohort's studies predict, each with its event. Without a study, the likeliest outcome."""
    outcomes = {name: study.target.event.get(name) for study in stored.studies() for name in study.target.outcomes}
    likeliest = proposals.likeliest_outcome(cohort.with_(outcomes={}), tables.stays.drop(columns=list(cohort.outcomes)))
    return outcomes or ({likeliest: None} if likeliest else {})


def _settings(cohort: Cohort) -> Facts:
    files = cohort.files()
    facts = {label: files[key].name if key in files else NONE for key, label in _FILES.items()}
    if cohort.omop:
        facts[LABELS["omop"]] = str(cohort.omop.cohort)
    if cohort.database:
        facts[LABELS["database"]] = cohort.database
        facts["Query for the stays"] = cohort.stays_query or NONE
    for key in [*ROLES_OF_STAYS, "end", "followed_until", "died"]:
        facts[LABELS[key]] = getattr(cohort, key) or NONE
    for key in [*ROLES_OF_MEASUREMENTS, "time_unit"]:
        facts[f"Measurements: {LABELS[key]}"] = getattr(cohort, key) or NONE
    facts[LABELS["per_stay"]] = "all" if cohort.per_stay is None else ", ".join(cohort.per_stay) or NONE
    facts[LABELS["window_hours"]] = f"hour {cohort.window_hours:g}" if cohort.window_hours else NONE
    if cohort.rolling:
        facts[LABELS["window_hours"]] = schedule(cohort.rolling, cohort.window_hours)
    if cohort.predict_at:
        facts[LABELS["window_hours"]] = f"each stay's own, in {cohort.predict_at}"
    for name, table in cohort.tables.items():
        if isinstance(table.file, Path):
            facts[f"File of “{name}”"] = table.file.name
        if table.query:
            facts[f"Query for “{name}”"] = table.query
        facts[f"Table “{name}”"] = table_in_words(table)
    for name, definition in cohort.outcomes.items():
        facts[f"Outcome “{name}” means"] = definition.sentence(cohort.timeline)
    facts |= {f"Derived column “{name}”": text for name, text in cohort.derived.items()}
    return facts


def _counts(cohort: Cohort, tables: Tables, outcomes: dict[str, Any]) -> Facts:
    facts = {"Stays": f"{len(tables):,}", "Patients": f"{len(set(tables.patients)):,}"}
    if tables.series:
        stay, hour, _ = tables.event_arrays()
        known = len(hour) if cohort.rolling else tables.samples.knows(stay, hour).sum()
        facts["Measurements by the prediction time"] = f"{known:,}"
    facts |= {f"Rows of “{account.name}”": _rows_used(account) for account in tables.accounts}
    for name in dict.fromkeys([*cohort.outcomes, *outcomes]):
        if name in tables.stays:
            try:
                facts[f"Outcome “{name}”"] = outcome_counts(cohort, tables, name, outcomes.get(name))
            except InputError:
                facts[f"Outcome “{name}”"] = "its values cannot be read as an outcome"
    facts |= {f"Rule: {step}": f"leaves {left:,} stays" for step, left in tables.flow if step != ALL_STAYS}
    facts |= dict(_readings(cohort, tables))
    return facts


def _rows_used(account: Account) -> str:
    unused = {
        "not linked": account.rows - account.linked,
        "without a time": account.untimed,
        "too old": account.too_old,
        "too late": account.too_late,
    }
    reasons = [f"{count:,} {reason}" for reason, count in unused.items() if count]
    return "; ".join([f"{account.used:,} of {account.rows:,} used", *reasons])


def _readings(cohort: Cohort, tables: Tables) -> Iterator[tuple[str, str]]:
    """How each column that is converted, matched or repaired is read."""
    for name, conversion in cohort.convert.items():
        yield f"Conversion of “{name}”", conversion.describe()
    for name, match in cohort.match.items():
        yield f"Match of “{name}”", _in_words(match)
    for name, count in tables.implausible.items():
        yield f"Impossible values of “{name}”", f"{count:,}, read as missing"


def _in_words(match: Match) -> str:
    return match.to + (f", times {plain(match.scale, 4)}" if match.converts else "")
