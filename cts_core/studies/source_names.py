"""What answers and charts call a source's model: by its hospital, period, outcome, score column, equation or file."""

import re
from pathlib import PureWindowsPath
from typing import NamedTuple

from cts_core.data.cohort import Cohort
from cts_core.data.disclosure import singles_out
from cts_core.data.periods import in_order
from cts_core.data.selection import Where
from cts_core.io.vocabulary import says
from cts_core.sources import Source
from cts_core.sources.equation import PublishedEquation
from cts_core.sources.model import ModelFile
from cts_core.sources.other_sites import OtherSites
from cts_core.sources.patients import Patients
from cts_core.sources.score import ExistingScore
from cts_core.studies.study import Study
from cts_core.wording import joined

_MOST_VALUES = 2
"""A name lists at most this many hospitals or outcomes. More would not fit a chart's legend."""
_LONGEST_TITLE = 30
"""Likewise, a longer title or file name is left out. The study's question gives it in full."""


class ModelName(NamedTuple):
    """A model's name in two forms. Both may be printed in a report, so neither holds a patient's id or a date."""

    phrase: str
    """For use within a sentence: "the hospital A model"."""
    label: str
    """For a legend or a table: "Hospital A model"."""


_UNNAMED = ModelName("the borrowed model", "Borrowed model")


def model_name(study: Study, source_name: str) -> ModelName:
    """The name of the model that comes from one of `study.named_sources`."""
    source = study.named_sources[source_name]
    if source_name:
        if "rows" in source.offers and not source_name.casefold().endswith("model"):
            return ModelName(f"the “{source_name}” model", f"{source_name} model")
        return ModelName(f"“{source_name}”", source_name)
    return _default_name(source, study.cohort)


def place_name(cohort: Cohort, where: Where) -> str:
    """The hospital or ward that `where` chooses, such as "St Mary's" or "hospital A". Empty if it chooses otherwise."""
    if len(where) != 1:
        return ""
    ((column, values),) = where.items()
    if column != cohort.site and not says(column, "name.place"):
        return ""
    names = joined(map(str, values), "or")
    is_word = re.search(r"[^\W\d_]{3}", str(values[0]))  # A code such as "A" or "73" needs its column's name.
    return names if is_word else f"{column} {names}"


def is_confidential(cohort: Cohort, where: Where) -> bool:
    """Whether `where` chooses rows by ids or dates, which a report must not print."""
    id_columns = [name for name in (cohort.id, cohort.patient) if name]
    return any(singles_out(column, values, id_columns) for column, values in where.items())


def _default_name(source: Source, target: Cohort) -> ModelName:
    match source:
        case ExistingScore():
            return _titled("score", source.score)
        case PublishedEquation(equation=str(file)):
            return _titled("equation", PureWindowsPath(file).name)
        case PublishedEquation():
            return _titled("equation", source.published.title or "")
        case ModelFile():
            is_in_memory = source.model.startswith("<")
            return _titled("model", "" if is_in_memory else PureWindowsPath(source.model).name)
        case OtherSites():
            return ModelName("the other sites' model", "Other sites' model")
        case Patients():
            return _trained_on(source, source.cohort or target)
    return _UNNAMED


def _titled(noun: str, title: str) -> ModelName:
    if 0 < len(title) <= _LONGEST_TITLE:
        return ModelName(f"the {noun} “{title}”", title)
    return ModelName(f"the {noun}", noun.capitalize())


def _trained_on(source: Patients, cohort: Cohort) -> ModelName:
    if origin := _origin(source.where, cohort):
        return ModelName(f"the {origin} model", f"{origin[0].upper()}{origin[1:]} model")
    if source.cohort:
        return ModelName("the other cohort's model", "Other cohort's model")
    if 0 < len(source.outcomes) <= _MOST_VALUES and not source.where:
        quoted = joined(f"“{outcome}”" for outcome in source.outcomes)
        return ModelName(f"the {quoted} model", f"Model for {joined(source.outcomes)}")
    if source.outcomes and not source.where:
        return ModelName("the model for the other outcomes", "Model for the other outcomes")
    return _UNNAMED


def _origin(where: Where, cohort: Cohort) -> str:
    """The periods or the place that `where` chooses; empty if it chooses otherwise, or by ids or dates."""
    if len(where) != 1:
        return ""
    ((column, values),) = where.items()
    texts = [str(value) for value in values]
    if not texts or is_confidential(cohort, where):
        return ""
    if column == cohort.period:
        periods = in_order(texts)
        if len(periods) <= _MOST_VALUES:
            return joined(periods)
        return f"{periods[0]} to {periods[-1]}"
    return place_name(cohort, where) if len(texts) <= _MOST_VALUES else ""
