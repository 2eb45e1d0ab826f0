"""The Train page: what do I predict, borrowing from where, with how much data?"""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import streamlit as st

from cts_core.data.selection import matching
from cts_core.methods import METHODS
from cts_core.report import style
from cts_core.report.exhibit import percent
from cts_core.studies.design import Design
from cts_core.studies.study import Protocol, Study, presets
from cts_core.ui import stored
from cts_core.ui.audit_forms import audit_panel
from cts_core.ui.choices import recall, remember, sticky
from cts_core.ui.forms import form
from cts_core.ui.frame import empty, page
from cts_core.ui.loading import design_of, tables_of
from cts_core.ui.runs import FRACTION_HELP, start, study_file_button
from cts_core.ui.text import bullets, explained, first_sentence, headcount, literal
from cts_core.ui.train_choices import Choices, Unfinished
from cts_core.ui.train_predictors import predictors_form, usual_predictors
from cts_core.ui.train_source import Keys, SourceForm, early_periods
from cts_core.workspace import store
from cts_core.workspace.approaches import APPROACHES, Approach, approach_of
from cts_core.workspace.store import StoredCohort

_SMALL_COHORT = 1000
_FEWEST_STAYS = 20
_TESTING = {
    "holdout": "On patients set aside",
    "k-fold": "On every patient in turn (cross-validation)",
    "chosen": "On certain patients",
}


def train_page() -> None:
    page("Train", "What do I predict, and borrowing from where?")
    if not (cohorts := [each for each in store.cohorts() if each.confirmed]):
        empty("A study needs a cohort. Upload one and confirm its columns.", "Cohorts", "Go to the cohorts")
        return
    with explained():
        try:
            _form(cohorts)
        except Unfinished as gap:
            st.info(literal(gap), icon=":material/arrow_upward:")


def _form(cohorts: list[StoredCohort]) -> None:
    _step("1. Your patients and outcome")
    chosen = stored.choose("Cohort", cohorts, "cohort")
    earlier, key = _earlier()
    local = Choices(chosen.cohort, tables_of(chosen.cohort), f"{key}:{chosen.key}")
    target = _target(local, earlier)

    _step("2. What to try")
    approach = _approach(local, earlier)
    preset = _preset(approach, local, earlier)

    periods: Keys = {}
    source: Keys | None
    _step("3. The source: what to borrow from")
    if approach.sources == ("periods",):
        source, periods = early_periods(local, earlier)
    else:
        source = SourceForm(local, target, earlier.source if earlier else None).ask(approach.sources)
    values = {"cohort": chosen.cohort, "target": target, "source": source, "methods": ["linear"]}
    about_source = st.container()

    _step("4. How much data, and which methods")
    key = f"{local.key}:{approach.label}:{preset}"
    main, more = st.container(), st.expander("More settings")
    # Changes to an earlier study apply to it only as long as it keeps its approach and its paper's settings.
    base = earlier if earlier and earlier.preset == preset and approach is _approach_of(earlier) else None
    paper = Study.parse(values | {"preset": preset})
    protocol = (base or paper).protocol
    if not (base or preset or periods) and _is_small(local, target):
        protocol = protocol.with_(kind="k-fold", repeats=3)
    with more:
        protocol = _protocol(protocol, local, periods, key)
    with main:
        plan = design_of(Study.parse(values | {"preset": preset, "protocol": protocol}))
        protocol = protocol.with_(fractions=_fractions(plan, keep_all=bool(base or preset), key=key))
        methods = _methods(plan, approach, base, preset, key)
    with about_source:
        bullets(plan.notes)
    with more:
        settings = _settings(methods, (base or paper).settings, key)

    _step("5. What the models may see")
    lent = source or {}
    barred = [*target["outcomes"], *target["where"], *protocol.test_where]
    barred += [*lent.get("outcomes", []), *lent.get("where", []), lent.get("score")]
    predictors = earlier.cohort.predictors(local.tables) if earlier else usual_predictors(local)
    if cohort := predictors_form(local, predictors, barred):
        _step("6. Check and start")
        values |= {"cohort": cohort, "methods": methods, "protocol": protocol, "settings": settings, "preset": preset}
        _start(Study.parse(values), chosen, approach, local.key)
    else:
        st.button("Start training", type="primary", disabled=True, help="Confirm the predictors first.")


def _step(title: str) -> None:
    st.subheader(title, anchor=False, divider="gray")


def _earlier() -> tuple[Study | None, str]:
    """The study that is being repeated with changes, if any, and a key for this form's widgets."""
    if not (run := next((run for run in store.runs() if run.key == recall("earlier study")), None)):
        return None, "train"
    with st.container(horizontal=True, vertical_alignment="center", border=True):
        st.markdown(f"These are the choices of **{literal(run.name)}**. Change any: its own results are kept.")
        st.button("Start afresh", on_click=remember, args=["earlier study", None])
    return run.study, f"train:{run.key}"


def _target(local: Choices, earlier: Study | None) -> Keys:
    before = earlier.target if earlier else None
    where = local.rows("Your patients", before.where if before else {}, "All in this cohort")
    outcomes = before.outcomes if before else local.likeliest_outcome()
    return {"where": where, **local.outcomes("Outcomes to predict", outcomes, before.event if before else {}, where)}


def _approach_of(study: Study) -> Approach:
    return APPROACHES[approach_of(study.methods, study.protocol.kind == "by-period")]


def _approach(local: Choices, earlier: Study | None) -> Approach:
    offered = {each.label: each for each in APPROACHES.values()}
    reasons = {
        label: each.obstacle(bool(local.tables.series), bool(local.cohort.period)) for label, each in offered.items()
    }
    captions = [
        f"Not for this cohort. {reasons[label]}" if reasons[label] else each.about for label, each in offered.items()
    ]
    default = (_approach_of(earlier) if earlier else APPROACHES["auto"]).label
    look = {"captions": captions, "label_visibility": "collapsed"}
    label = sticky(st.radio, "Approach", list(offered), default, f"{local.key}:approach", **look)
    if reasons[label]:
        raise Unfinished(f"{label} cannot be used with this cohort. {reasons[label]}")
    return offered[label]


def _preset(approach: Approach, local: Choices, earlier: Study | None) -> str | None:
    before = earlier.preset if earlier and approach is _approach_of(earlier) else None
    if not (preset := before or approach.preset):
        return None
    about = "Repeats the published experiment on your patients. The usual settings are quicker, and safer to decide on."
    wanted = st.toggle(
        "Use the paper's own settings", bool(before), f"{local.key}:preset", about, persist_state="session"
    )
    return preset if wanted else None


def _is_small(local: Choices, target: Keys) -> bool:
    """Setting patients aside would then leave too few events to tell anything."""
    return matching(local.cohort, local.tables, target["where"]).sum() < _SMALL_COHORT


def _protocol(start: Protocol, local: Choices, periods: Keys, key: str) -> Protocol:
    """`periods` has the keys that a study of drift has settled already."""
    division = periods or _division(start, local, key)
    size = [] if division.get("test_where") else ["folds" if division["kind"] == "k-fold" else "test_fraction"]
    names = [*size, "repeats", "seed", "fractions"]
    return start.with_(**division, **form(Protocol, f"{key}:protocol:{start.kind}", start.model_dump(), names))


def _division(start: Protocol, local: Choices, key: str) -> Keys:
    default = "chosen" if start.test_where else "k-fold" if start.kind == "k-fold" else "holdout"
    about = "Cross-validation tests on everyone, which a small cohort needs, and takes longer."
    look = {"format_func": _TESTING.get, "horizontal": True, "help": about}
    kind = sticky(st.radio, "Test the models", list(_TESTING), default, f"{key}:kind", **look)
    if kind != "chosen":
        return {"kind": kind, "test_where": {}}
    tested = replace(local, key=f"{key}:tested").rows("Test patients", start.test_where, everyone=None)
    return {"kind": "holdout", "test_where": tested}


def _fractions(plan: Design, keep_all: bool, key: str) -> list[float]:
    outcome, planned = next(iter(plan.target.outcomes.values())), plan.study.protocol.fractions
    pools = [outcome.values[split.pool] for split in plan.splits if len(split.test)]
    stays = np.mean([np.count_nonzero(~np.isnan(pool)) for pool in pools])
    events = np.mean([np.nansum(pool) for pool in pools]) if outcome.binary else np.nan
    enough = [each for each in planned if keep_all or each * stays >= _FEWEST_STAYS] or planned[-1:]
    low, high = st.select_slider(
        "Share of your training patients",
        sorted({*planned, *Protocol().fractions}),
        (enough[0], enough[-1]),
        percent,
        f"{key}:fractions:{planned}:{enough}",
        FRACTION_HELP,
        persist_state="session",
    )
    fractions = sorted({low, high, *(each for each in planned if low <= each <= high)})
    sizes = "; ".join(f"**{percent(each)}** ({headcount(each * stays, each * events)})" for each in fractions)
    each_period = " in each period" * (plan.study.protocol.kind == "by-period")
    st.caption(f"To show what more patients would buy, every method learns{each_period} from about: {sizes}.")
    return fractions


def _methods(plan: Design, approach: Approach, base: Study | None, preset: str | None, key: str) -> list[str]:
    def obstacle(name: str) -> str | None:
        reasons = [plan.obstacle((base or plan.study).method(name), outcome) for outcome in plan.target.outcomes]
        return reasons[0] if all(reasons) else None

    obstacles, own = {name: obstacle(name) for name in METHODS}, approach.methods[0]
    if obstacles[own]:
        raise Unfinished(f"{approach.label} cannot be used with these choices. {obstacles[own]}")
    usual = [*approach.methods, *approach.baselines]
    if not all(plan.context(outcome).same_outcome for outcome in plan.target.outcomes) and plan.same_patients:
        usual = [name for name in usual if METHODS[name].role not in ("borrowed", "recalibrated")]
    wanted = base.methods if base else [own, *presets()[preset]["methods"]] if preset else usual
    possible = [name for name in dict.fromkeys([*wanted, *METHODS]) if not obstacles[name]]
    default = [name for name in possible if name in wanted]
    chosen = sticky(st.multiselect, "Methods", possible, default, f"{key}:methods", format_func=style.label)
    if not chosen:
        raise Unfinished("Choose at least one method.")
    st.caption(
        "  \n".join(f"**{style.label(name)}**: {literal(first_sentence(METHODS[name].about))}" for name in chosen)
    )
    if plan.study.source and not any(METHODS[name].role == "local" for name in chosen):
        st.warning(
            "Without a method that learns from your patients alone, the study cannot say whether transfer helps."
        )
    return chosen


def _settings(methods: list[str], start: dict[str, Keys], key: str) -> dict[str, Keys]:
    settings = {name: recall(f"{key}:settings:{name}", start.get(name, {})) for name in methods}
    tunable = [name for name in methods if METHODS[name].model_fields]
    look: dict[str, Any] = {"format_func": style.label, "index": None, "placeholder": "Choose a method"}
    if name := sticky(st.selectbox, "Change a method's own settings", tunable, None, f"{key}:tuned", **look):
        typed = form(METHODS[name], f"{key}:{name}", start.get(name))
        method = METHODS[name].parse(typed, f"the settings of {style.label(name)}")
        settings[name] = method.model_dump(mode="json", include=set(typed), exclude_none=True)
        remember(f"{key}:settings:{name}", settings[name])
    return {name: values for name, values in settings.items() if values}


def _start(study: Study, cohort: StoredCohort, approach: Approach, key: str) -> None:
    study, ready = audit_panel(study, f"{key}:audit")
    usual = f"{', '.join(study.target.outcomes)} in {cohort.name}: {approach.label}"[:120]
    name = st.text_input("Name of the study", usual).strip() or usual
    if cluster := os.environ.get("CTS_CLUSTER"):
        st.warning(f"Training sends patient data to the cluster at {literal(cluster)}.")
    with st.container(horizontal=True):
        wanted = st.button("Start training", type="primary", disabled=not ready, icon=":material/play_arrow:")
        study_file_button(study, name)
    if wanted:
        remember("earlier study", None)
        start(study, name, "Drift" if study.protocol.kind == "by-period" else "Compare")
