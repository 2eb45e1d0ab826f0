"""A cohort in memory."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from cts_core.data.samples import NEVER, PredictionTimes, Samples
from cts_core.errors import InputError, unknown
from cts_core.io.codes import Codes
from cts_core.io.frames import Frames
from cts_core.messages import Message, Slot

RARE = "(rare)"
"""The category into which the rare values of a text measurement are pooled."""
_UNTIMED = Samples.at(pd.Index([]), None)


def make_events(stay: Any = (), hour: Any = (), variable: Any = (), value: Any = ()) -> pd.DataFrame:
    """A table of measurements with the types and the order of `Tables.events`. Ties keep their order."""
    variable = pd.Categorical(variable)
    stay = np.asarray(stay, np.int32)
    hour = np.asarray(hour, np.float64)
    value = np.asarray(value, np.float64)
    series = variable.codes.astype(np.int64) << 32 | stay
    step = np.diff(series)
    in_order = ((step > 0) | ((step == 0) & (np.diff(hour) >= 0))).all()
    order = slice(None) if in_order else np.lexsort((hour, series))
    columns = {"stay": stay[order], "hour": hour[order], "variable": variable[order], "value": value[order]}
    return pd.DataFrame(columns, copy=False)


def take_events(events: pd.DataFrame, kept: np.ndarray, **replaced: np.ndarray) -> pd.DataFrame:
    """The `kept` rows, using half the memory of `events[kept]`. `replaced` gives columns that are already subset."""
    if kept.dtype == bool and kept.all() and not replaced:
        return events.copy(deep=False)
    columns = {name: replaced[name] if name in replaced else events[name].array[kept] for name in events}
    return pd.DataFrame(columns, copy=False)


@dataclass(frozen=True, eq=False)
class Tables(Frames):
    """A cohort's frames, with its prediction times and the results of cleaning and of the inclusion rules."""

    samples: Samples = _UNTIMED
    """For each row of `stays`, its stay and its prediction time. By default each row is one stay, with no time."""

    times: PredictionTimes | None = None
    """The prediction times, if each row is predicted repeatedly. `samples` then holds each row's last one."""

    units: dict[str, str] = field(default_factory=dict)
    """The unit of each variable for which it is known."""

    converted: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """For each variable with mixed units, the ids of the stays that were converted, by their original unit."""

    implausible: dict[str, int] = field(default_factory=dict)
    """How many of a variable's values were impossible, and count as missing."""

    unrepaired: dict[str, pd.Series] = field(default_factory=dict)
    """For each column of the stays, the original values that cleaning converted or blanked, by stay id."""

    flow: tuple[tuple[Message, int], ...] = ()
    """Each step of inclusion, with the stays left after it."""

    incomplete: tuple[str, ...] = ()
    """Variables that are missing too often to be predictors."""

    identifiers: tuple[str, ...] = ()
    """Columns that were detected to identify a stay or a patient, and have no role in the cohort."""

    unnamed_patient: str | None = None
    """The identifier that seems to be a patient id with repeats, if the user has not yet confirmed that."""

    def __post_init__(self) -> None:
        if self.samples is _UNTIMED:
            object.__setattr__(self, "samples", Samples.at(self.stays.index, None))
        if len(self.samples) != len(self.stays):
            raise ValueError("Each row of the stays needs one sample.")

    @classmethod
    def of(cls, frames: Frames) -> Self:
        """The frames as they were read, before any cleaning."""
        tables = cls(**{item.name: getattr(frames, item.name) for item in fields(Frames)})
        if frames.predicted is None:
            return tables
        return replace(tables, samples=Samples(frames.stays.index, frames.predicted.fillna(NEVER).to_numpy()))

    @property
    def window_hours(self) -> float | None:
        """See `Samples.window_hours`. Use `samples` to cut measurements or to time an outcome."""
        return self.samples.window_hours

    @property
    def sizes(self) -> pd.Series:
        """The number of measurements of each series."""
        variable = self.events["variable"].array
        starts = variable.codes.searchsorted(np.arange(len(variable.categories), dtype=variable.codes.dtype))
        return pd.Series(np.diff(starts, append=len(variable)), variable.categories)

    def find(self, name: str, where: Slot = "the study") -> str:
        """The files' spelling of a variable's name in any letter case. `where` names the setting, for an error."""
        if name in self.stays or name in self.events["variable"].cat.categories:
            return name
        alike = [known for known in self.variables if known.casefold() == name.casefold()]
        if len(alike) != 1:
            raise unknown("column", name, self.variables, Message("the cohort, as {where} expects", where=where))
        return alike[0]

    def is_numeric(self, name: str) -> bool:
        return self.stays[name].dtype.kind == "f" if name in self.stays else name not in self.levels

    def is_date(self, name: str) -> bool:
        return name in self.stays and self.stays[name].dtype.kind == "M"

    def span(self, name: str) -> slice:
        """Where a variable's measurements lie in `events`."""
        variable = self.events["variable"].array
        if name not in variable.categories:
            return slice(0, 0)
        code = variable.codes.dtype.type(variable.categories.get_loc(name))
        return slice(int(variable.codes.searchsorted(code)), int(variable.codes.searchsorted(code, "right")))

    def event_arrays(self, name: str | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The stay, hour and value of every measurement, or of those of one variable."""
        span = slice(None) if name is None else self.span(name)
        stay, hour, value = (self.events[column].to_numpy()[span] for column in ("stay", "hour", "value"))
        return stay, hour, value

    def measurements(self, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `event_arrays`, for a name given by the user. Raises `InputError` unless it is a numeric series."""
        name = self.find(name)
        if name not in self.events["variable"].cat.categories or name in self.levels:
            raise InputError(f"'{name}' is not a number measured over time. Name one from the file of measurements.")
        return self.event_arrays(name)

    def numbers(self, name: str) -> np.ndarray:
        """All the values that a numeric variable takes by the prediction times."""
        if name in self.stays:
            return self.stays[name].dropna().to_numpy()
        stay, hour, value = self.measurements(name)
        return value[self.samples.knows(stay, hour)] if self.samples.timed else value

    def per_stay(self, name: str, combine: np.ufunc) -> tuple[np.ndarray, np.ndarray]:
        """A variable's measurements reduced by `combine` within each stay (NaN if it has none), and their number."""
        span = self.span(name)
        count = np.bincount(self.events["stay"].to_numpy()[span], minlength=len(self))
        combined = np.full(len(self), np.nan)
        measured = count > 0
        starts = np.cumsum(count) - count
        combined[measured] = combine.reduceat(self.events["value"].to_numpy()[span], starts[measured])
        return combined, count

    def has_value(self, name: str) -> np.ndarray:
        """A mask of the stays in which a variable is recorded, in its column or as a measurement."""
        measured = self.per_stay(name, np.add)[1] > 0
        return measured | self.stays[name].notna().to_numpy() if name in self.stays else measured

    def earliest(self, stay: np.ndarray, hour: np.ndarray) -> np.ndarray:
        """For every stay, the earliest of the hours given for it, or infinity if there is none."""
        first = np.full(len(self), np.inf)
        # `asarray` restores NumPy's own float dtype. With an unpickled one, `at` is many times slower.
        np.minimum.at(first, stay, np.asarray(hour, float))
        return first

    def record_ends(self) -> np.ndarray:
        """The hour of each stay's last measurement; minus infinity where there is none."""
        last = np.full(len(self), -np.inf)
        np.maximum.at(last, self.events["stay"].to_numpy(), self.events["hour"].to_numpy(float))
        return last

    def sample(self, size: int) -> Self:
        """A reproducible random sample of at most this many stays."""
        return self.where(np.random.default_rng(0).permutation(len(self)) < size)

    def with_columns(self, columns: Mapping[str, Any]) -> Self:
        stays = self.stays.copy(deep=False)
        for name, values in columns.items():
            stays[name] = values
        unrepaired = {name: values for name, values in self.unrepaired.items() if name not in columns}
        return replace(self, stays=stays, unrepaired=unrepaired)

    def without_repairs(self) -> Self:
        """A copy in which the stays' columns have their values from before cleaning. Measurements stay cleaned."""
        recorded = {name: values.reindex(self.stays.index) for name, values in self.unrepaired.items()}
        return self.with_columns(
            {name: recorded[name].fillna(self.stays[name]) for name in recorded if name in self.stays}
        )

    def where(self, chosen: np.ndarray) -> Self:
        """The stays for which `chosen` is true, with their measurements."""
        if chosen.all():
            return self
        position = (np.cumsum(chosen) - 1).astype(np.int32)
        stay = self.events["stay"].to_numpy()
        kept = chosen[stay]
        events = take_events(self.events, kept, stay=position[stay[kept]])
        times = None if self.times is None else self.times.of_stays(chosen)
        rows = {"stays": self.stays[chosen], "patients": self.patients[chosen], "samples": self.samples.take(chosen)}
        return replace(self, events=events, times=times, codes=self.codes_of(chosen), **rows)

    def codes_of(self, rows: np.ndarray) -> dict[str, Codes]:
        """`codes` for some of the rows, given by a mask or by their positions."""
        return {name: codes.take(rows) for name, codes in self.codes.items()}

    def predicted_at(self, times: PredictionTimes) -> Self:
        """The same rows, predicted at these times. A row that has no prediction sees no measurement."""
        last = np.full(len(self), NEVER)
        is_last = times.are_last()
        last[times.stay[is_last]] = times.hour[is_last]
        return replace(self, times=times, samples=replace(self.samples, hour=last))

    def predictions_of(self, rows: np.ndarray) -> np.ndarray:
        """The positions of these rows' predictions, which are the rows themselves unless prediction is repeated."""
        return rows if self.times is None else self.times.positions(rows)

    @property
    def row_of_prediction(self) -> np.ndarray:
        """For each prediction, the position of its row."""
        return np.arange(len(self)) if self.times is None else self.times.stay

    def at_hour(self, window_hours: float | None) -> Self:
        """The same rows, each predicted at this hour. Later measurements are not removed until `predictors`.

        Repeated predictions keep their times, and so do samples derived from this `window_hours`, such as
        patient-days."""
        if window_hours == self.window_hours or self.times is not None:
            return self
        return replace(self, samples=Samples.at(self.samples.stay, window_hours))

    def predictors(self, variables: Collection[str]) -> Self:
        """Only these variables, without the measurements after each sample's prediction time, and without dates."""
        stay, hour, _ = self.event_arrays()
        return self._restricted(variables, self.samples.knows(stay, hour))

    def whole_records(self, variables: Collection[str]) -> Self:
        """As `predictors`, but with the measurements after the prediction time too."""
        return self._restricted(variables, True)

    def _restricted(self, variables: Collection[str], known: np.ndarray | bool) -> Self:
        variables = set(variables) - {*self.incomplete, *self.withheld}
        stays = self.stays[[name for name in self.stays if name in variables]].select_dtypes(["number", "category"])
        variable = self.events["variable"].array
        events = take_events(self.events, variable.categories.isin(list(variables))[variable.codes] & known)
        seen = replace(self, events=events).sizes.to_numpy() > 0
        events["variable"] = events["variable"].cat.set_categories(variable.categories[seen])
        levels = {name: self.levels[name] for name in variable.categories[seen] if name in self.levels}
        codes = {name: codes for name, codes in self.codes.items() if name in stays}
        return replace(self, stays=stays, events=events, levels=levels, codes=codes)
