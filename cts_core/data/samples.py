"""The table of samples: for each row of a cohort, which stay it describes and when its prediction is made."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from cts_core.messages import Message, Setting


@dataclass(frozen=True, eq=False)
class Samples:
    """One prediction a row. A sample may know what was measured up to and including its hour, and nothing later.

    Most cohorts have one sample a stay, all at the same hour. Patient-days have several a stay."""

    stay: pd.Index
    """The id of the stay that each sample is taken from."""
    hour: np.ndarray
    """Each sample's prediction time, in hours since admission. Infinity stands for none: the whole record is known."""
    window_hours: float | None = None
    """The study file's key from which the hours follow. It goes on a model's card and sets the width of a grid, which
    must not depend on who is in the table. No measurement is cut by it."""

    @classmethod
    def at(cls, stays: pd.Index, hour: float | None) -> Self:
        """One sample for each stay, all at this hour."""
        return cls(stays, np.full(len(stays), np.inf if hour is None else hour, float), hour)

    def __len__(self) -> int:
        return len(self.hour)

    @property
    def timed(self) -> bool:
        """Whether every sample has a prediction time."""
        return bool(np.isfinite(self.hour).all())

    def hours(self, otherwise: float) -> np.ndarray:
        """Each sample's prediction time, or `otherwise` where it has none."""
        return np.where(np.isfinite(self.hour), self.hour, otherwise)

    def hour_of(self, rows: np.ndarray, otherwise: float = np.inf) -> np.ndarray | float:
        """As `hours`, for the samples at these positions, such as those of millions of measurements.

        Where all samples share one time it is a single number, which broadcasts and costs no memory."""
        if self._shared_hour is None:
            return self.hours(otherwise)[rows]
        return self._shared_hour if np.isfinite(self._shared_hour) else otherwise

    def knows(self, rows: np.ndarray, hour: np.ndarray) -> np.ndarray:
        """For each measurement, given by its sample's position and its hour, whether the prediction may use it."""
        return hour <= self.hour_of(rows)

    def take(self, rows: np.ndarray) -> Self:
        """Some of the samples, given by a mask or by their positions."""
        return replace(self, stay=self.stay[rows], hour=self.hour[rows])

    @cached_property
    def _shared_hour(self) -> float | None:
        is_shared = len(self) and (self.hour == self.hour[0]).all()
        return float(self.hour[0]) if is_shared else None


def in_words(hours: np.ndarray) -> Message:
    """The samples' prediction times within a sentence: "hour 24" if they are all the same."""
    if len(hours) and (hours == hours[0]).all():
        return Message("hour {hour:g}", hour=Setting(hours[0]))
    return Message("the prediction time")
