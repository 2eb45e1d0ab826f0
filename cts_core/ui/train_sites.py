"""The Train page's choice to test each hospital or region in turn."""

from dataclasses import replace

import streamlit as st

from cts_core.studies.study import Study
from cts_core.ui.choices import kept
from cts_core.ui.text import literal
from cts_core.ui.train_choices import Choices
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
