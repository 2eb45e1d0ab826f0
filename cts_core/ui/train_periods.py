"""The Train page's choice of the early periods, which are the source in a study of drift."""

import numpy as np
import streamlit as st

from cts_core.data.periods import in_order, periods_of
from cts_core.protocols import Protocol
from cts_core.sources import Source
from cts_core.sources.patients import Patients
from cts_core.studies.study import Study
from cts_core.ui.choices import kept, sticky
from cts_core.ui.text import literal
from cts_core.ui.train_choices import Choices, Keys, Unfinished


def early_periods(local: Choices, earlier: Study | None) -> tuple[Source, Keys]:
    """For a study of drift: the source, and the keys of `[protocol]`."""
    column, before = local.tables.find(str(local.cohort.period)), earlier.protocol if earlier else Protocol.parse({})
    unit = "year"
    if local.tables.stays[column].dtype.kind == "M":
        units = ["year", "quarter", "month"]
        unit = sticky(st.radio, "Group dates by", units, before.period_unit, f"{local.key}:unit", horizontal=True)
    periods = periods_of(local.tables, column, unit)
    if len(names := in_order(periods)) < 2:
        raise Unfinished(f"All stays are from one {unit}. A study of drift needs stays from at least two.")
    written = periods if unit != "quarter" else periods_of(local.tables, column, "month")  # `where` knows no quarters.
    source = earlier.source if earlier else None
    taken = list(map(str, source.where.get(column, []))) if isinstance(source, Patients) else []
    usual = in_order(periods[np.isin(written, taken)]) or names[: max(len(names) // 4, 1)]
    label = f"The original model learns from {literal(names[0])} up to and including"
    last = sticky(st.selectbox, label, names[:-1], usual[-1], f"{local.key}:last period")
    about = "Update on the periods so far and test on the next, as a hospital would have lived it."
    replay = kept(st.toggle, "Replay period by period", before.replay, f"{local.key}:replay", help=about)
    early = np.isin(periods, names[: names.index(last) + 1])
    return Patients(where={column: in_order(written[early])}), {
        "kind": "by-period",
        "period_unit": unit,
        "replay": replay,
    }
