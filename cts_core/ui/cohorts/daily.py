"""Turning a cohort's stays into patient-days, for a prediction of kidney injury on every day."""

import streamlit as st

from cts_core.data.cohort import Cohort
from cts_core.data.daily import Daily
from cts_core.data.matching import quantity
from cts_core.data.tables import Tables
from cts_core.ui.shared.choices import sticky
from cts_core.ui.shared.forms import form


def daily_form(cohort: Cohort, tables: Tables, key: str) -> Cohort:
    """The cohort, changed only on a click."""
    st.markdown(
        "Predict again every 24 hours, from what is known by then, whether kidney injury (KDIGO stage 1, 2 or 3, by "
        "creatinine) will begin within 24 or 48 hours. Each row is then a patient-day, and six outcomes are added."
    )
    if cohort.daily:
        return cohort.with_(daily=None) if st.button("Go back to one prediction a stay") else cohort
    numeric = [name for name in tables.series if tables.is_numeric(name)]
    likely = next((name for name in numeric if quantity(name) == "creatinine"), None)
    first, second, third = st.columns(3)
    about = {name: field.description for name, field in Daily.model_fields.items()}
    chosen = {
        "creatinine": sticky(
            first.selectbox, "Creatinine", numeric, likely, f"{key}:creatinine", index=None, help=about["creatinine"]
        ),
        "drugs": sticky(second.multiselect, "Drugs", tables.series, [], f"{key}:drugs", help=about["drugs"]),
        "trends": sticky(third.multiselect, "Trends", numeric, [], f"{key}:trends", help=about["trends"]),
        **form(Daily, key, only=["last_day", "baseline", "onset_day_only"]),
    }
    wanted = st.button("Predict every day", disabled=not chosen["creatinine"])
    return cohort.with_(daily=chosen) if wanted else cohort
