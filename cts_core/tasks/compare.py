"""Borrow a model, adapt it, or train one's own? Methods learn from some local patients and are tested on others."""

from collections.abc import Callable

from cts_core.report import comparisons
from cts_core.report.exhibit import Exhibit
from cts_core.studies.results import Results
from cts_core.tasks.base import Task


class Compare(Task):
    def tests(self, results: Results) -> list[Callable[[Results, str], Exhibit]]:
        """DeLong's test compares single fitted models, so it suits cross-validation without a learning curve."""
        protocol = results.study.protocol
        if protocol.tests_everyone and protocol.fractions == [1.0]:
            return [comparisons.by_repeat, comparisons.delong]
        return []
