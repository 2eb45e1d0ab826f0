"""What the Train page proposes for a cohort, from its columns' names and positions. The user sees and can change it."""

import pandas as pd

from cts_core.data.cohort import Cohort
from cts_core.data.definitions import Onset
from cts_core.data.names import after_the_fact, is_outcome_like
from cts_core.data.outcomes import MOST_VALUES
from cts_core.io.omop.reading import OMOP_TABLES
from cts_core.io.vocabulary import says

MAX_GROUPS = 250


def site_column(stays: pd.DataFrame) -> str | None:
    """The column that tells several hospitals apart, if one is named so."""
    for name in stays:
        if not says(name, "name.site") or says(name, "name.body_site") or after_the_fact(name):
            continue
        if 1 < stays[name].nunique() <= min(MAX_GROUPS, len(stays) / 10):
            return name
    return None


def timed_outcomes(cohort: Cohort) -> list[str]:
    """The defined outcomes that can be predicted all through a stay."""
    return [name for name, each in cohort.outcomes.items() if isinstance(each, Onset) and each.within]


def possible_outcomes(cohort: Cohort, stays: pd.DataFrame) -> list[str]:
    """The columns that can be predicted: the likeliest first, and age, sex and the like last."""
    if cohort.rolling:
        return timed_outcomes(cohort)
    two_valued = {name for name in stays if stays[name].nunique() == 2}
    in_words = {name for name in stays.select_dtypes("category") if 2 < stays[name].nunique() <= MOST_VALUES}
    site = site_column(stays)

    def rank(name: str) -> int:
        if name in cohort.outcomes:
            return 0
        if name in two_valued and is_outcome_like(name):
            return 1
        if name == site or _is_demographic(name):
            return 6
        if name in two_valued | in_words and says(name, "name.event"):
            return 2
        if after_the_fact(name):
            return 3
        return 4 if name in two_valued else 5

    coded = {*two_valued, *in_words, *cohort.outcomes}
    names = [name for name in stays if name in coded or stays[name].dtype.kind == "f"]
    # The column that bears a table's name only counts its codes.
    tables = [name for name, table in cohort.tables.items() if table.code] + (list(OMOP_TABLES) if cohort.omop else [])
    names = [name for name in names if name not in tables]
    # Among columns whose names say nothing, outcomes tend to stand last in a table.
    return sorted(names, key=lambda name: (rank(name), -names.index(name) if rank(name) in (2, 4) else 0))


def likeliest_outcome(cohort: Cohort, stays: pd.DataFrame) -> str | None:
    """One that the user has defined, or a yes/no column that is named like an outcome."""
    for name in possible_outcomes(cohort, stays)[:1]:
        named = is_outcome_like(name) or says(name, "name.event")
        if name in cohort.outcomes or (named and stays[name].nunique() == 2 and not _is_demographic(name)):
            return name
    return None


def _is_demographic(name: str) -> bool:
    return says(name, "name.demographic") and not says(name, "name.event")
