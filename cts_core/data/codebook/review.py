"""Going through a cohort's columns for open points."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from cts_core.data.codebook.points import OpenPoint
from cts_core.data.tables import Tables

if TYPE_CHECKING:
    from cts_core.data.cohort import Cohort


def open_points(
    cohort: "Cohort", tables: Tables, outcomes: Collection[str] = (), predictors: Collection[str] | None = None
) -> list[OpenPoint]:
    """Whatever is doubtful about these outcomes and predictors (by default, all that the cohort offers)."""
    return []
