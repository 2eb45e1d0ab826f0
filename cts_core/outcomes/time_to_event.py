"""The risk of an event by a horizon, where patients are lost to follow-up or have a competing event first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from cts_core import messages
from cts_core.data.cohort import Cohort
from cts_core.data.follow_up import CENSORED, COMPETING, EVENT, TimeToEventDefinition
from cts_core.data.periods import periods_of
from cts_core.data.selection import Value
from cts_core.data.tables import Tables
from cts_core.errors import InputError
from cts_core.issues import DataError
from cts_core.messages import Message, Setting
from cts_core.outcomes.base import FollowUp
from cts_core.outcomes.binary import Binary
from cts_core.rounding import significant
from cts_core.stats import survival
from cts_core.stats.bootstrap import Statistic, summing
from cts_core.stats.metrics import BINARY, TIME_TO_EVENT, binary_metrics

EARLIER_TIMES = 3
"""How many times before the horizon the discrete-time loss looks at."""


@dataclass(frozen=True, eq=False, kw_only=True)
class TimeToEvent(Binary):
    """`values` are 1 for an event by the horizon and 0 otherwise, also for a censored stay, whose weight is 0."""

    kind = "time-to-event"
    has_censoring = True
    words = Binary.words._replace(
        noun="the time to an event",
        observed="cumulative incidence",
        scoring="For a time to an event, models give the absolute risk by the horizon. Scores weight each patient "
        "whose result is known by the inverse probability of not having been censored, estimated by Kaplan-Meier "
        "within each site and period, and again in every resample. A competing event counts as no event.",
        calibration="The observed risks allow for censoring and competing events.",
    )
    metrics = TIME_TO_EVENT
    headline_metrics = ("auroc", "c_index", "balanced_accuracy")

    time: np.ndarray
    status: np.ndarray
    """0 for censored, 1 for the event and 2 for a competing event, at that time."""
    stratum: np.ndarray
    """A number for each site and period, within which censoring is estimated."""
    horizon: float
    unit: str = ""

    @classmethod
    def of(cls, time: Any, status: Any, horizon: float, stratum: Any = 0, **settings: Any) -> Self:
        """From each stay's follow-up time and status. A stay with a blank in either is not eligible."""
        time, status = np.asarray(time, float), np.asarray(status, float)
        values = np.where(np.isnan(time + status), np.nan, (status == EVENT) & (time <= horizon))
        stratum = np.broadcast_to(stratum, time.shape).astype(float)
        return cls(values, time=time, status=status, stratum=stratum, horizon=horizon, **settings)

    @classmethod
    def read(cls, cohort: Cohort, tables: Tables, name: str, event: Value | None) -> Self | None:
        if not isinstance(definition := cohort.outcomes.get(name), TimeToEventDefinition):
            return None
        if cohort.daily:
            raise InputError(f"'{name}' is a time to an event, which patient-days cannot have. Remove one of the two.")
        if questions := definition.questions(name, tables):
            raise DataError(questions)
        time, status, *_ = definition.follow_up(tables, cohort.timeline)
        site, period = (pd.factorize(periods_of(tables, each, "year"))[0] for each in (cohort.site, cohort.period))
        status = np.where(definition.label(tables, cohort.timeline).column() >= 0, status, np.nan)
        return cls.of(
            time, status, definition.horizon, site * (period.max() + 1) + period, name=name, unit=definition.unit
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Each part keeps its own censoring."""
        apart = [replace(part, stratum=part.stratum * len(parts) + number) for number, part in enumerate(parts)]
        return super().concatenate(apart)

    def columns(self) -> dict[str, np.ndarray]:
        truth = np.where(self.censored, np.nan, self.values)
        return {"truth": truth, "time": self.time, "status": self.status, "stratum": self.stratum}

    @classmethod
    def from_columns(cls, columns: pd.DataFrame | Mapping[str, np.ndarray], **settings: Any) -> Self:
        return cls.of(columns["time"], columns["status"], stratum=columns["stratum"], **settings)

    @property
    def censored(self) -> np.ndarray:
        """Whether each stay was lost before the horizon, so that its result is not known."""
        return (self.status == CENSORED) & (self.time < self.horizon)

    @property
    def followed(self) -> np.ndarray:
        """Whether each stay is known to have reached the horizon without any event."""
        return self.eligible & ((self.time > self.horizon) | ((self.time == self.horizon) & (self.status == CENSORED)))

    @property
    def follow_up(self) -> FollowUp:
        """The times and statuses, with whatever came after the horizon left unknown."""
        status = np.where(self.followed, CENSORED, self.status)
        return FollowUp(np.minimum(self.time, self.horizon), status, np.full(len(self), -np.inf), self.sampling_weights)

    @property
    def mean(self) -> float:
        """The cumulative incidence at the horizon."""
        return (
            float(np.nansum(self.sample_weights * self.values) / self.eligible.sum()) if self.eligible.any() else np.nan
        )

    def classes(self) -> list[np.ndarray]:
        return [self.eligible & ~self.censored & (self.values == 0), self.values == 1]

    def effective_size(self, patients: np.ndarray) -> int:
        return super().effective_size(patients) if self._estimable else 0

    def problem(self) -> Message | None:
        followed, censored = self.followed.sum(), self.censored.sum()
        if censored and followed < max(survival.FOLLOWED, survival.FOLLOWED_SHARE * (followed + censored)):
            enough = np.sort(self.time[self.eligible])[-max(survival.FOLLOWED, self.eligible.sum() // 20) :][0]
            return Message(
                "is followed to its horizon of {horizon:g} {unit} in too few patients",
                ". Check the unit, or choose a horizon of up to about {enough:g} {unit}",
                horizon=Setting(self.horizon),
                unit=self.unit,
                enough=messages.Value(significant(enough, 2)),
            )
        return super().problem()

    def summary(self) -> str:
        lost = f"{self.events:,.0f} events, and {self.censored.sum():,} lost before the horizon"
        return f"{lost} (risk {self.mean:.1%})" if self._estimable else lost

    def shortfall(self, patients: np.ndarray) -> Message | None:
        if not self._estimable:
            return Message("Too few patients at this fraction: none is followed to the horizon.")
        return super().shortfall(patients)

    def auxiliary(self) -> tuple[Self, ...]:
        """The same event by earlier times, which divide the events evenly. Together they are a discrete-time loss."""
        times = self.time[self.values == 1]
        earlier = np.quantile(times, np.arange(1, EARLIER_TIMES + 1) / (EARLIER_TIMES + 1), method="lower")
        return tuple(self.of(self.time, self.status, at, self.stratum) for at in earlier)

    def weigh(self, weights: np.ndarray) -> np.ndarray:
        if not self._estimable:
            return np.full_like(weights, np.nan)
        return self._censoring(weights) if self.censored.any() else weights

    def statistic(self, predictions: np.ndarray, alerts: np.ndarray) -> Statistic:
        """Those of a binary outcome under censoring weights that each resample estimates afresh, and Harrell's C."""
        at_horizon = binary_metrics(self.values, predictions, alerts, self.sample_weights)
        time, status, *_ = self.follow_up
        by_time = {"c_index": survival.concordance}
        if self.censored.any():
            by_time["calibration_slope"] = survival.hazard_slope
        found = [[estimator(time, status, risk) for risk in predictions] for estimator in by_time.values()]
        estimates = np.array([[value for value, _ in fits] for fits in found])[..., None]
        sums = summing(predictions, *(np.array([influence for _, influence in fits]) for fits in found))

        def statistic(weights: np.ndarray) -> np.ndarray:
            (expected, *influences), weighted = sums(weights), self.weigh(weights)
            values = dict(zip(BINARY, at_horizon(weighted).swapaxes(0, 1), strict=True))
            values |= dict(zip(by_time, estimates + influences, strict=True))
            # Every patient has a risk, so those that are expected need no weights.
            observed = self.values.astype(weighted.dtype) @ weighted
            values["observed_expected"] = observed / np.where(expected > 0, expected, np.nan)
            return np.stack([values[name] for name in self.metrics], 1) + 0 * observed

        return statistic

    def incidence(self, points: int = 50) -> pd.DataFrame:
        """unit, time, at_risk, event, competing: the Aalen-Johansen estimates from 0 to the horizon."""
        known = self.take(self.eligible)
        grid = np.linspace(0, self.horizon, points + 1)
        time, status, *_ = known.follow_up
        table = {"unit": self.unit, "time": grid, "at_risk": len(time) - np.searchsorted(np.sort(known.time), grid)}
        for name, code in {"event": EVENT, "competing": COMPETING}.items():
            steps = np.bincount(np.searchsorted(grid, time), known.sample_weights * (status == code), len(grid))
            table[name] = np.cumsum(steps) / len(time)
        return pd.DataFrame(table)

    @cached_property
    def _estimable(self) -> bool:
        """The risk by the horizon is unknown if the patient who was followed longest was lost before it."""
        return not self.censored.any() or self.time[self.censored].max() < self.time[self.eligible].max()

    @cached_property
    def _censoring(self) -> survival.Censoring:
        groups = survival.censoring_groups(self.stratum, self.followed, self.censored)
        return survival.Censoring(self.follow_up.time, self.censored, groups)
