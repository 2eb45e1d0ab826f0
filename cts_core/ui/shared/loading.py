"""Cohorts held in memory between clicks."""

import streamlit as st

from cts_core.data.cohort import Cohort
from cts_core.data.tables import Tables
from cts_core.execution import loading
from cts_core.studies import design
from cts_core.studies.study import Study

BY_CONTENT: dict = {kind: lambda settings: settings.model_dump_json() for kind in (Cohort, Study)}


@st.cache_resource(max_entries=3, hash_funcs=BY_CONTENT, show_spinner="Reading the cohort")
def tables_of(cohort: Cohort) -> Tables:
    return loading.load(cohort)


@st.cache_resource(max_entries=3, hash_funcs=BY_CONTENT, show_spinner="Dividing the patients")
def design_of(study: Study) -> design.Design:
    return design.design(study)
