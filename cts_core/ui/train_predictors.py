"""The Train page's list of predictors, which the user has to see and confirm."""

from collections.abc import Collection

import pandas as pd
import streamlit as st

from cts_core.data.cohort import Cohort
from cts_core.data.names import after_the_fact, is_identifier
from cts_core.parts import digest
from cts_core.ui.text import literal
from cts_core.ui.train_choices import Choices, Unfinished
from cts_core.ui.widgets import remember, sticky, table
from cts_core.workspace import store

_MOST_PILLS = 150


def usual_predictors(local: Choices) -> list[str]:
    """Not what is named as hindsight, nor what earlier studies predicted, nor what the last one left out."""
    studies = [run.study for run in store.runs() if run.study.cohort.stays == local.cohort.stays]
    outcomes = [side.outcomes for study in studies for side in (study.target, study.source) if side]
    past = set().union(*outcomes, *(study.cohort.ignore for study in studies[:1]))
    offered = local.cohort.predictors(local.tables)
    return [name for name in offered if not (name in past or after_the_fact(name) or is_identifier(name))]


def predictors_form(local: Choices, start: Collection[str], barred: Collection[str]) -> Cohort | None:
    """The cohort, ignoring all that the user left out; None until they have confirmed the rest."""
    cohort, stays = local.cohort.with_(ignore=[], variables=[]), local.tables.stays
    never = {*barred, *stays.select_dtypes("datetime")}
    offered = [name for name in cohort.predictors(local.tables) if name not in never]
    when = f"by hour {cohort.window_hours:g}" if cohort.window_hours else "when the prediction is made"
    st.markdown(
        f"The highlighted ones are **predictors**. Switch off whatever is not known {when}, such as other outcomes or "
        "diagnoses at discharge: a model that sees the future looks excellent, and fails at the bedside."
    )
    groups = {
        "Columns of the stays": [name for name in offered if name in stays],
        f"Measurements, as known {when}": [name for name in offered if name not in stays],
    }
    kept = {name for label, names in groups.items() if names for name in _choose(label, names, set(start), local.key)}
    if not kept:
        raise Unfinished("Choose at least one predictor.")
    label = f"I confirm that these {len(kept):,} predictors are known {when}"
    if not st.checkbox(label, key=f"{local.key}:confirmed:{digest(sorted(kept))}", persist_state="session"):
        return None
    return cohort.with_(ignore=[name for name in dict.fromkeys([*offered, *local.cohort.ignore]) if name not in kept])


def _choose(label: str, names: list[str], start: set[str], key: str) -> list[str]:
    key = f"{key}:{label}"
    if len(names) > _MOST_PILLS:
        usual = [name for name in names if name not in start]
        dropped = set(sticky(st.multiselect, f"{label}: leave out", names, usual, f"{key}:left out", wrap=True))
        kept = [name for name in names if name not in dropped]
        table(pd.DataFrame({"Predictors": kept}))
        return kept
    look = {"selection_mode": "multi", "format_func": literal, "wrap": True}
    kept = sticky(st.pills, label, names, [name for name in names if name in start], key, **look)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(f"{len(kept)} of {len(names)} are on.", width="content")
        st.button("All on", f"{key}:all", on_click=remember, args=[key, names], type="tertiary")
        st.button("All off", f"{key}:none", on_click=remember, args=[key, []], type="tertiary")
    return kept
