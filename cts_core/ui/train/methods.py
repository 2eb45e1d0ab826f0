"""The Train page's choices of approach and methods, and of each method's own settings."""

from typing import Any

import streamlit as st

from cts_core.messages import Message
from cts_core.methods import METHODS
from cts_core.methods.base import split_source
from cts_core.methods.clock import Clock
from cts_core.report import style
from cts_core.studies.design import Design
from cts_core.studies.study import Study, presets
from cts_core.ui.shared import ways_in
from cts_core.ui.shared.choices import kept, recall, remember, sticky
from cts_core.ui.shared.forms import form
from cts_core.ui.shared.frame import link
from cts_core.ui.shared.study.steps import Choices, Keys
from cts_core.ui.shared.text import Unfinished, literal
from cts_core.ui.train.setting_labels import controls
from cts_core.workspace.approaches import APPROACHES, VALIDATION, Approach, approach_of


def approach_form(local: Choices, earlier: Study | None) -> Approach:
    """The chosen approach. If the cohort cannot use it, the form ends with the reason."""
    approaches = [APPROACHES["auto"], VALIDATION, *APPROACHES.values()]
    offered = {approach.label: approach for approach in approaches if approach.repeats or not local.cohort.rolling}
    before = approach_of(earlier).label if earlier else ""
    default = before if before in offered else ways_in.taken().approach.label
    glossary = "\n\n".join(f"**{label}**: {approach.about}" for label, approach in offered.items())
    key = f"{local.key}:approach{ways_in.taken().label}"  # An earlier choice must not override a new way in.
    approach = offered[sticky(st.radio, "Approach", list(offered), default, key, horizontal=True, help=glossary)]
    reason = approach.obstacle(bool(local.tables.series), bool(local.cohort.period))
    if reason:
        missing = "Name the column with the year" if approach.domain else "Add measurements over time"
        link("Cohorts", f"{missing}, on the Cohorts page")
        refusal = Message("{approach} cannot be used with this cohort.", approach=approach.label)
        raise Unfinished(Message(refusal, reason))
    st.caption(approach.about)
    return approach


def preset_form(approach: Approach, local: Choices, earlier: Study | None) -> str | None:
    """The name of the paper's settings, if the user wants them."""
    before = earlier.preset if earlier and approach is approach_of(earlier) else None
    preset = before or approach.preset
    if not preset or local.cohort.rolling:  # The papers predict once a stay.
        return None
    about = "Repeats the published experiment on your patients. The usual settings are quicker, and safer to decide on."
    wanted = kept(st.toggle, "Use the paper's own settings", bool(before), f"{local.key}:preset", help=about)
    return preset if wanted else None


def methods_form(plan: Design, approach: Approach, base: Study | None, preset: str | None, key: str) -> list[str]:
    """The chosen methods, among those that can run. At first they are those of `base`, the preset or the approach."""
    refusals = {name: _refusal(name, plan, base or plan.study) for name in METHODS}
    main_method = approach.methods[0]
    if refusals[main_method]:
        refusal = Message("{approach} cannot be used with these choices.", approach=approach.label)
        raise Unfinished(Message(refusal, Message.of(refusals[main_method])))

    if base:
        wanted = [split_source(name).name for name in base.methods]
    elif preset:
        wanted = [main_method, *presets()[preset]["methods"]]
    else:
        wanted = _usual_methods(plan, approach)
    possible = [name for name in dict.fromkeys([*wanted, *METHODS]) if not refusals[name]]
    default = [name for name in possible if name in wanted]
    key = f"{key}:methods"
    shown = [name for name in recall(key, default) if name in possible]
    glossary = "\n\n".join(f"**{style.label(name)}**: {literal(METHODS[name].about)}" for name in shown)
    look = {"format_func": style.label, "help": glossary, "wrap": True}
    chosen = sticky(st.multiselect, "Methods", possible, default, key, **look)
    if not chosen:
        raise Unfinished("Choose at least one method.")
    if plan.sources and approach.baselines and not any(METHODS[name].role == "local" for name in chosen):
        st.warning(
            "Without a method that learns from your patients alone, the study cannot say whether transfer helps."
        )
    return chosen


def _refusal(name: str, plan: Design, study: Study) -> str | None:
    """Why the method, with the study's settings, can run for no outcome and no source. None if it can for some."""
    arms = plan.arms_of(name, study.method(name))
    reasons = [plan.refusal(arm, outcome) for arm in arms for outcome in plan.target.outcomes]
    return reasons[0] if all(reasons) else None


def _usual_methods(plan: Design, approach: Approach) -> list[str]:
    """The approach's methods with their baselines."""
    usual = [*approach.methods, *approach.baselines]
    if approach.baselines and plan.target.cohort.rolling:
        usual.append(Clock.name)
    contexts = [plan.context(outcome, source) for outcome in plan.target.outcomes for source in plan.sources]
    same_patients = all(context.same_patients for context in contexts)
    same_outcome = all(context.same_outcome for context in contexts)
    if contexts and same_patients and not same_outcome:
        # A model of another outcome is no fair stand-in for one of this outcome.
        return [name for name in usual if METHODS[name].role not in ("borrowed", "recalibrated")]
    return usual


def settings_form(methods: list[str], start: dict[str, Keys], is_rolling: bool, key: str) -> dict[str, Keys]:
    """By method, the settings that differ from its defaults. One method's form is shown at a time."""
    settings = {name: recall(f"{key}:settings:{name}", start.get(name, {})) for name in methods}
    tunable = [name for name in methods if METHODS[name].model_fields]
    look: dict[str, Any] = {"format_func": style.label, "index": None, "placeholder": "Choose a method"}
    name = sticky(st.selectbox, "Change a method's own settings", tunable, None, f"{key}:tuned", **look)
    if name:
        typed = form(METHODS[name], f"{key}:{name}", start.get(name), controls(METHODS[name], is_rolling))
        method = METHODS[name].parse(typed, f"the settings of {style.label(name)}")
        settings[name] = method.model_dump(mode="json", include=set(typed), exclude_none=True)
        remember(f"{key}:settings:{name}", settings[name])
    return {name: values for name, values in settings.items() if values}
