"""Which files hold a cohort, and how to read them."""

from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from cts_core.data.tables import Tables, make_events
from cts_core.settings import Settings


class Files(Settings):
    stays: Path
    """The file with one row per stay."""
    events: Path | None = None
    """Measurements over time: long (see `variable` and `value`), or one column per variable."""
    id: str | None = None
    """The column that names each stay; without it, stays are numbered by row."""
    patient: str | None = None
    """The column that names the patient, where a patient can have several stays."""
    time: str | None = None
    """The measurements' time column."""
    time_unit: Literal["hours", "minutes"] = "hours"
    """The unit of the time column, counted from admission."""
    variable: str | None = None
    """In a long file, the column that says what was measured."""
    value: str | None = None
    """In a long file, the column with the result."""
    missing: list[str] | dict[str, list[str]] = []
    """Further spellings of a missing value: one list for all columns, or a list per column."""

    def read(self) -> Tables:
        def table(path: Path) -> pd.DataFrame:
            if path.suffix == ".parquet":
                return pd.read_parquet(path).astype({self.id: str})
            return pd.read_csv(path, na_values=self.missing, dtype={self.id: str, self.patient: str}, engine="c")

        stays = table(self.stays)
        stays.index = pd.Index(stays.pop(self.id) if self.id else map(str, range(1, len(stays) + 1)), name="id")
        patients = (stays.pop(self.patient) if self.patient else stays.index).to_numpy(object)
        stays = stays.astype({c: float if stays[c].dtype.kind in "if" else "category" for c in stays})
        if self.events is None:
            return Tables(stays, patients)
        events = table(self.events)
        stay = stays.index.get_indexer(events.pop(self.id))
        hour = events.pop(self.time).to_numpy(float) / (60 if self.time_unit == "minutes" else 1)
        if self.variable:
            events = events[keep := (events[self.value].astype(float) != -1).to_numpy()]
            return Tables(stays, patients, make_events(stay[keep], hour[keep], events[self.variable], events[self.value]))
        values = events.to_numpy(float).T
        column, row = np.nonzero(~np.isnan(values))
        variable = pd.Categorical.from_codes(column, events.columns)
        return Tables(stays, patients, make_events(stay[row], hour[row], variable, values[column, row]))
