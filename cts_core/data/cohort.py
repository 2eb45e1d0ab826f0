"""A cohort as the user describes it: the `[cohort]` table of a study file."""

from pydantic import PositiveFloat

from cts_core.data.files import Files
from cts_core.data.tables import Tables


class Cohort(Files):
    window_hours: PositiveFloat | None = None
    """The prediction time, in hours since admission. Nothing later reaches a model."""
    period: str | None = None
    """The column with the year or date."""
    ignore: list[str] = []
    """Variables to leave out of the predictors."""
    variables: list[str] = []
    """The only variables to use as predictors."""

    def load(self) -> Tables:
        """The cohort's stays and all their measurements."""
        return self.read()

    def excluded(self) -> set[str]:
        """The variables that are never predictors."""
        return {*self.ignore, *filter(None, [self.period])}
