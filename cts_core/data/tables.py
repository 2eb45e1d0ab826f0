"""A cohort in memory."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd


def make_events(stay: Any = (), hour: Any = (), variable: Any = (), value: Any = ()) -> pd.DataFrame:
    """Measurements in the form that `Tables.events` promises. Ties keep the order that they came in."""
    variable = pd.Categorical(variable)
    stay, hour, value = np.asarray(stay, np.int32), np.asarray(hour, np.float64), np.asarray(value, np.float64)
    series = variable.codes.astype(np.int64) << 32 | stay
    step = np.diff(series)
    in_order = ((step > 0) | ((step == 0) & (np.diff(hour) >= 0))).all()
    order = slice(None) if in_order else np.lexsort((hour, series))
    columns = {"stay": stay[order], "hour": hour[order], "variable": variable[order], "value": value[order]}
    return pd.DataFrame(columns, copy=False)


@dataclass(frozen=True, eq=False)
class Tables:
    """Stays and their measurements, typed and linked."""

    stays: pd.DataFrame
    """A row per stay, indexed by its id as text. Columns are float64, category (text) or datetime64.

    The id and patient columns are not among them."""

    patients: np.ndarray
    """The patient id of each stay, as text; the stay's own id where no patient column is named."""

    events: pd.DataFrame = field(default_factory=make_events)
    """`stay` (row position), `hour` (since admission), `variable` (category) and `value` (never NaN).

    Sorted by variable code, stay and hour."""

    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For each variable measured as text, its categories; its `value` is a position among them."""

    window_hours: float | None = None
    """The hour at which the measurements were cut, if they were."""

    notes: tuple[str, ...] = ()
    """What reading decided or counted, in sentences for the user."""

    def __len__(self) -> int:
        return len(self.stays)

    @property
    def series(self) -> list[str]:
        """The variables that are measured over time."""
        return list(self.events["variable"].cat.categories)

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys([*self.stays.columns, *self.series]))

    def where(self, chosen: np.ndarray) -> Self:
        """The stays for which `chosen` is true, with their measurements."""
        if chosen.all():
            return self
        position = (np.cumsum(chosen) - 1).astype(np.int32)
        events = self.events[chosen[self.events["stay"].to_numpy()]].reset_index(drop=True)
        events["stay"] = position[events["stay"].to_numpy()]
        return replace(self, stays=self.stays[chosen], patients=self.patients[chosen], events=events)

    def predictors(self, variables: Collection[str], window_hours: float | None) -> Self:
        """Only these variables, as known at the prediction time. Dates are never predictors."""
        stays = self.stays[[name for name in self.stays if name in variables]].select_dtypes(["number", "category"])
        variable = self.events["variable"].array
        known = variable.categories.isin(list(variables))[variable.codes]
        if window_hours is not None:
            known &= self.events["hour"].to_numpy() <= window_hours
        events = self.events[known].reset_index(drop=True)
        seen = np.bincount(events["variable"].array.codes, minlength=len(variable.categories)) > 0
        events["variable"] = events["variable"].cat.set_categories(variable.categories[seen])
        levels = {name: self.levels[name] for name in variable.categories[seen] if name in self.levels}
        return replace(self, stays=stays, events=events, levels=levels, window_hours=window_hours)
