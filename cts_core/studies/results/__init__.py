"""Every table that follows from a run's predictions."""

import pandas as pd

from cts_core.studies.results.clinical import ClinicalTables
from cts_core.studies.results.evidence import latest_periods
from cts_core.studies.results.papers import NOT_FOR_DECISIONS, PaperTables
from cts_core.studies.results.record import Period
from cts_core.studies.results.scores import INTERVAL, Methods
from cts_core.studies.results.sites import SiteTables
from cts_core.studies.results.stored import remembered
from cts_core.studies.results.transfer import Worth
from cts_core.studies.results.verdict import Verdict

NOT_ESTIMABLE = "not estimable: too few events"
__all__ = ["INTERVAL", "NOT_ESTIMABLE", "NOT_FOR_DECISIONS", "Methods", "Results"]


class Results(ClinicalTables, PaperTables, SiteTables):
    """What a study found. `run` returns one, and `Results(folder)` opens a stored run, even while it is running.

    Each file is read once, when first needed, so open the folder again to see a running study's progress.

    Args:
        folder: The run's folder.
        threshold: An alert threshold, or one for each outcome, in place of the study's own.

    The methods that return a table share these arguments:
        outcome: One of `outcomes`.
        fraction: The share of the local training patients. By default, the largest that has been scored.
        methods: By default, all. A method with no fit at that fraction has no rows.
        metric: By default the outcome's main one: AUROC, or the mean absolute error.
        period: One of `periods` or `sites`. By default scores are averaged over the periods, or pooled over the
            sites with random effects, and curves and subgroups use all their rows together.
        group: A column and one of its `groups`, to use only those test patients.

    In every table, `estimate` is the mean over repeats, and `low` and `high` are its 95% interval. What cannot be
    estimated is NaN.
    """

    _variant: "Results | None" = None
    """What `with_threshold` last gave. Only one is kept, as each holds the predictions."""

    @remembered
    def verdict(self, outcome: str | None = None, fraction: float | None = None, period: Period = None) -> Verdict:
        """Which option to use now, or that none is fit for use.

        Args:
            outcome: By default, the first.
            fraction: By default, the largest that has been scored.
            period: By default, a study by period is judged on its latest periods.

        Returns:
            The `answer`, the `method` to use, and the `headline`. `str` gives the whole text.
        """
        outcome = outcome or self.outcomes[0]
        period = period or latest_periods(self, outcome)
        return Verdict(self, outcome, self.fraction(outcome, fraction, period), period)

    def with_threshold(self, risk: float, outcome: str | None = None) -> "Results":
        """The same run with this alert threshold, for one outcome or for all. Nothing is trained or stored."""
        target = self.study.target.with_threshold(risk, outcome)
        if not (self._variant and self._variant.study.target == target):
            self._variant = Results(self.folder, target.threshold)
        return self._variant

    def worth(self, outcome: str, period: Period = None) -> pd.DataFrame:
        """How many local patients are needed, without transfer, to match the best transfer method.

        Columns: fraction, patients, matched, low, high. Nothing is extrapolated: 0 stands for fewer than were
        measured, and infinity for more.
        """
        return pd.DataFrame(
            Verdict(self, outcome, self.fraction(outcome, None, period), period).worth, columns=Worth._fields
        )
