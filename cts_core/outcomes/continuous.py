"""An amount, such as the length of a stay."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from cts_core.data.cohort import Cohort
from cts_core.data.outcomes import is_amount, outcome_column
from cts_core.data.selection import Value
from cts_core.data.tables import Tables
from cts_core.messages import Message
from cts_core.outcomes.base import Outcome, Scaling, Words
from cts_core.outcomes.links import IDENTITY
from cts_core.stats.bootstrap import Statistic
from cts_core.stats.metrics import CONTINUOUS, continuous_metrics


class Continuous(Outcome):
    """`values` are in the column's own unit."""

    kind = "continuous"
    link = IDENTITY
    words = Words(
        "an amount",
        "value",
        "mean",
        "mean absolute error",
        "patients",
        negligible="2% of the",
        calibration="A method trained on absolute error aims at the median, which lies below a skewed outcome's mean.",
    )
    metrics = CONTINUOUS
    headline_metrics = ("mae", "rmse", "r2")
    calibration_metrics = ("bias",)

    @classmethod
    def read(cls, cohort: Cohort, tables: Tables, name: str, event: Value | None) -> Self | None:
        column = outcome_column(tables, name)
        if not is_amount(column, event):
            return None
        values = column.to_numpy(float, copy=True)
        if share := cohort.include.trim_longest:
            values[values > np.nanquantile(values, 1 - share)] = np.nan
        return cls(values, name)

    def summary(self) -> str:
        return f"median {np.nanmedian(self.values):.3g}"

    def classes(self) -> list[np.ndarray]:
        return [self.eligible]

    def strata(self, patient_means: np.ndarray) -> np.ndarray:
        return np.digitize(patient_means, np.quantile(patient_means, [0.25, 0.5, 0.75]))

    def shortfall(self, patients: np.ndarray) -> Message | None:
        if self.effective_size(patients) < 5:
            return Message("Too few patients at this fraction: training needs at least five.")
        return None

    def scaling(self) -> Scaling:
        centre = np.nanmedian(self.values)
        spread = np.nanmean(np.abs(self.values - centre))
        return Scaling(centre, spread or 1.0, np.nanmin(self.values), np.nanmax(self.values))

    def null_margin(self) -> float:
        return 0.0  # Scaling has put the median there.

    def statistic(self, predictions: np.ndarray, alerts: np.ndarray) -> Statistic:
        return continuous_metrics(self.values, predictions)

    @classmethod
    def negligible(cls, scores: Iterable[float]) -> float:
        return 0.02 * min(scores)
