"""Does a finished model work here? Nothing is learnt from the local patients, so all of them are tested."""

from cts_core.report import equations
from cts_core.report.exhibit import Exhibit
from cts_core.studies.results import Results
from cts_core.tasks.base import Task

_FEW_TERMS = 12


class Validate(Task):
    def summary_extras(self, results: Results, outcome: str) -> list[Exhibit]:
        return short_equation(results, outcome)


def short_equation(results: Results, outcome: str) -> list[Exhibit]:
    """The equation that the study's only method tested, if it is one and is short enough for the summary."""
    (method,) = results.methods
    if method not in equations.methods_with_equation(results, outcome):
        return []
    equation = equations.equation(results, outcome, method)
    return [equation] if len(equation.table) <= _FEW_TERMS else []
