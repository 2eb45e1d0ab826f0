"""What a model says about itself. It holds no patient row, id or date."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd

from cts_core.data.cohort import Cohort
from cts_core.data.disclosure import LARGEST_HIDDEN
from cts_core.data.matching import expected
from cts_core.data.outcomes import Outcome
from cts_core.data.tables import Tables
from cts_core.models.drivers import typical
from cts_core.parts import digest
from cts_core.settings import Settings

RESEARCH_ONLY = "For research, not a medical device."
ROLES = {"id", "admitted", "time", "time_unit", "variable", "value", "unit", "events_id"}


class Card(Settings):
    outcome: str
    binary: bool
    event: str | None = None
    method: str
    about: str
    window_hours: float | None = None
    stays: int | None = None
    """How many labelled stays it was trained on. Like `events`, it is left out when from 1 to 10."""
    events: int | None = None
    threshold: float | None = None
    performance: dict[str, tuple[float, float | None, float | None]] = {}
    """By metric, the estimate and its 95% interval on held-out patients."""
    limits: tuple[str, ...] = (RESEARCH_ONLY,)
    credit: tuple[str, ...] = ()
    simulated: bool = False
    expected: dict[str, dict[str, Any]]
    """The variables that it reads, with their units and categories."""
    typical: dict[str, float | str | None] = {}
    """Each variable's median or commonest category, against which a prediction is explained."""
    reading: dict[str, Any] = {}
    """The keys with which its own cohort's files were read."""
    open_cohorts: tuple[str, ...] = ()
    """The public cohorts that it, or the model that it started from, has learnt from."""
    rows_digest: str = ""
    """One digest of all its cohort's stay ids and outcomes together, by which that cohort is known again."""
    source_digests: tuple[str, ...] = ()
    """The same for the cohorts that it borrowed from, however many hands the model has passed through."""

    @property
    def digests(self) -> list[str]:
        return list(filter(None, [self.rows_digest, *self.source_digests]))

    @classmethod
    def of(
        cls, cohort: Cohort, inputs: Tables, outcome: Outcome, pool: np.ndarray, rows: np.ndarray,
        scores: pd.DataFrame, parent: Self | None, source_digests: Iterable[str] = (), **described: Any,
    ) -> Self:  # fmt: skip
        """For a model trained on these `rows` of the `pool`. It inherits its `parent`'s limits and credit."""
        events = int(outcome.values[rows].sum()) if outcome.binary else None
        if events is not None and min(events, len(rows) - events) <= LARGEST_HIDDEN:
            events, described["threshold"] = None, float(f"{described['threshold']:.1g}")
        known = scores.set_index("metric")[["estimate", "low", "high"]].dropna(subset="estimate").astype(float)
        known = known[np.isfinite(known["estimate"])].round(3).replace([np.inf, -np.inf, np.nan], None)
        described["simulated"] |= bool(parent and parent.simulated)
        return cls(
            outcome=outcome.name,
            binary=outcome.binary,
            event=outcome.event,
            window_hours=inputs.window_hours,
            stays=len(rows) if len(rows) > LARGEST_HIDDEN else None,
            events=events,
            performance={metric: tuple(row) for metric, *row in known.itertuples()},
            expected=expected(inputs),
            typical=typical(inputs.where(np.isin(np.arange(len(inputs)), pool[:: 1 + len(pool) // 2000]))),
            reading=cohort.model_dump(
                mode="json", include=ROLES | {"missing", "daily"}, exclude_unset=True, exclude_none=True
            ),
            rows_digest=rows_digest(inputs, outcome) if len(rows) else "",
            source_digests=(*source_digests, *(parent.digests if parent else ())),
            **(parent.model_dump(include={"limits", "credit", "open_cohorts"}) if parent else {}),
            **described,
        )


def rows_digest(tables: Tables, outcome: Outcome) -> str:
    ordered = pd.Series(outcome.values, tables.stays.index).dropna().sort_index()
    return digest(ordered.index, ordered.to_numpy())
