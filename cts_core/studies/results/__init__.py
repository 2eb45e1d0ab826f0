"""Every table that follows from a run's predictions.

Arguments that the tables share:
    fraction  None is the largest that has been scored.
    methods   None is all of them. A method with no fit there has no rows.
    metric    None is the outcome's main one: AUROC, or the mean absolute error.
    period    None, in a study by period, averages scores over the periods, and pools the rows of curves and subgroups.
              In a study by site it names a site, and None pools the sites with random effects.
    group     (column, level), as `Results.groups` names them: only those test patients.
`estimate` is the mean over repeats, and `low` and `high` are its 95% interval. What cannot be estimated is NaN.
"""

import pandas as pd

from cts_core.studies.results.clinical import ClinicalTables
from cts_core.studies.results.evidence import latest_periods
from cts_core.studies.results.papers import NOT_FOR_DECISIONS, PaperTables
from cts_core.studies.results.record import Period, remembered
from cts_core.studies.results.scores import INTERVAL, Methods
from cts_core.studies.results.sites import SiteTables
from cts_core.studies.results.transfer import Worth
from cts_core.studies.results.verdict import Verdict

NOT_ESTIMABLE = "not estimable: too few events"
__all__ = ["INTERVAL", "NOT_ESTIMABLE", "NOT_FOR_DECISIONS", "Methods", "Results"]


class Results(ClinicalTables, PaperTables, SiteTables):
    """What a study found. It reads lazily, and can be opened while the study runs."""

    _variant: "Results | None" = None
    """What `with_threshold` last gave. Only one is kept, as each holds the predictions."""

    @remembered
    def verdict(self, outcome: str | None = None, fraction: float | None = None, period: Period = None) -> Verdict:
        """Which option to use now, or that none is fit for use. A study by period is judged on its latest periods."""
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
        """fraction, patients, matched, low, high: the local patients who match the best transfer method without it.

        Nothing is extrapolated: 0 stands for fewer than were measured, and infinity for more.
        """
        return pd.DataFrame(
            Verdict(self, outcome, self.fraction(outcome, None, period), period).worth, columns=Worth._fields
        )
