"""The names that the dashboard proposes for a study and for its sources. The user can type others."""

import textwrap
from pathlib import Path

from cts_core.data.cohort import Cohort
from cts_core.data.selection import Where
from cts_core.data.tables import Tables
from cts_core.models.model import built_in
from cts_core.settings import casefolded
from cts_core.sources import Source
from cts_core.sources.equation import PublishedEquation
from cts_core.sources.model import ModelFile
from cts_core.sources.patients import Patients
from cts_core.sources.score import ExistingScore
from cts_core.studies.source_names import is_confidential, place_name
from cts_core.studies.study import LONGEST_SOURCE_NAME
from cts_core.wording import joined
from cts_core.workspace import proposals, store
from cts_core.workspace.approaches import APPROACHES, VALIDATION, Approach

LONGEST_STUDY_NAME = 120
_MOST_LISTED = 3
"""More outcomes or values than this are counted, and not named."""


def study_name(approach: Approach, outcomes: list[str], sources: list[str], where: str) -> str:
    """The study's question, such as "How well does NEWS predict mortality at hospital B?".

    `sources` are their names, and `where` is the target's `place`.
    """
    what = f"{_listed(outcomes, 'outcomes')} {where}"
    source = _listed(sources, "sources", "or") if sources else ""
    if approach.domain == "site":
        question = f"Does a model of {what} hold up from site to site?"
    elif approach.domain == "period":
        question = f"Does a model of {what} hold over time?"
    elif approach is VALIDATION:
        question = f"How well does {source} predict {what}?"
    elif source:
        question = f"Does borrowing from {source} help to predict {what}?"
    else:
        question = f"How well can we predict {what}?"
    if approach in APPROACHES.values() and approach.preset and not approach.domain:  # It is one of the papers' methods.
        question = f"{approach.label}: {question[0].lower()}{question[1:]}"
    return _shortened(question, LONGEST_STUDY_NAME)


def place(cohort_name: str, cohort: Cohort, tables: Tables, where: Where) -> str:
    """Where the target's patients are: "at hospital B", or else "in" their cohort, by its name."""
    if not where:
        return f"in {cohort_name}"
    if list(where) == [proposals.site_of(cohort, tables)]:
        return f"at {_rows(cohort, tables, where)}"
    return f"in {cohort_name} ({_rows(cohort, tables, where)})"


def source_name(source: Source, cohort: Cohort, tables: Tables) -> str:
    """What a source is: its hospital, cohort, outcomes, equation, column or file. `cohort` is the target's."""
    return _shortened(_identify(source, cohort, tables), LONGEST_SOURCE_NAME) or "the source"


def distinct(name: str, taken: list[str]) -> str:
    """A source's name, with a number if another source has it already."""
    candidate = name
    number = 1
    while candidate.casefold() in casefolded(taken):
        number += 1
        ending = f" ({number})"
        candidate = _shortened(name, LONGEST_SOURCE_NAME - len(ending)) + ending
    return candidate


def _identify(source: Source, cohort: Cohort, tables: Tables) -> str:
    match source:
        case Patients(cohort=Cohort() as other):
            stored = store.owner(other)
            return stored.name if stored else "another cohort"
        case Patients() if source.where:
            return _rows(cohort, tables, source.where)
        case Patients():
            return _listed(source.outcomes, "other outcomes")
        case ExistingScore():
            return source.score
        case PublishedEquation():
            return source.published.title.partition(":")[0] or "the published equation"
        case ModelFile() if source.model in built_in():
            return f"the built-in {source.model} model"
        case ModelFile():
            return Path(source.model).stem
    return "the other sites"


def _rows(cohort: Cohort, tables: Tables, where: Where) -> str:
    """For example, "hospital B", "St Mary's" or "year 2019 and 2020"."""
    column, chosen = next(iter(where.items()))
    values = [str(value) for value in chosen]
    if is_confidential(cohort, where):  # Reports print the names of a study and its sources.
        return "the chosen patients"
    if len(values) > _MOST_LISTED:
        return f"{len(values)} groups by {column}"
    with_site = cohort.with_(site=proposals.site_of(cohort, tables))
    return place_name(with_site, where) or f"{column} {joined(values)}"


def _listed(names: list[str], plural: str, last: str = "and") -> str:
    return f"{len(names)} {plural}" if not 0 < len(names) <= _MOST_LISTED else joined(names, last)


def _shortened(name: str, longest: int) -> str:
    """The name on one line, cut after a word if possible."""
    printable = "".join(character if character.isprintable() else " " for character in name)
    lines = textwrap.wrap(printable, longest - 1) if len(printable) > longest else [printable.strip()]
    return "".join(lines[:1]) + ("…" if len(lines) > 1 else "")
