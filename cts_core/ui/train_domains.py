"""The Train page's choices for a study by site or by period."""

from dataclasses import replace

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
from cts_core.workspace import proposals


def site_column(local: Choices) -> str | None:
    """The column that the cohort names as its site, or else one that looks like it."""
    return local.tables.find(local.cohort.site) if local.cohort.site else proposals.site_column(local.tables.stays)


def each_site(local: Choices, earlier: Study | None) -> Choices | None:
    """If the user wants every site tested, the same choices with the site named in their cohort."""
    before = earlier.cohort.site if earlier and earlier.protocol.domain == "site" else None
    if not (column := before or site_column(local)):
        return None
    label = f"Test each site in turn (by {literal(column)}), to see whether a model travels"
    about = "Every site is tested with a model that has not seen it. You get the range to expect at a new site."
    if not kept(st.toggle, label, bool(before), f"{local.key}:each site", help=about):
        return None
    return replace(local, cohort=local.cohort.with_(site=column))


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
