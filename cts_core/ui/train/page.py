"""The Train page: what do I predict, borrowing from where, with how much data?"""

import os

import streamlit as st

from cts_core.data.cohort import Cohort
from cts_core.data.tables import Tables
from cts_core.data.usage import mentioned
from cts_core.protocols import Protocol
from cts_core.sources import Source
from cts_core.sources.score import ExistingScore
from cts_core.studies.design import Design
from cts_core.studies.study import Study
from cts_core.ui.shared import stored, ways_in
from cts_core.ui.shared.choices import forget, kept, recall
from cts_core.ui.shared.frame import empty, page
from cts_core.ui.shared.loading import design_of, prepare_training, tables_of
from cts_core.ui.shared.runs import REPEATED, open_run, study_file_button
from cts_core.ui.shared.study.answers import Answers
from cts_core.ui.shared.study.audit import audit_panel, laid_out
from cts_core.ui.shared.study.predictors import predictors_form, usual_predictors
from cts_core.ui.shared.study.steps import Choices, Keys, step_by_step, with_earlier_answers
from cts_core.ui.shared.text import bullets, literal
from cts_core.ui.shared.widgets import preload_charts
from cts_core.ui.train.alerts import alerts_form, risk_field
from cts_core.ui.train.methods import approach_form, methods_form, preset_form, settings_form
from cts_core.ui.train.protocol import (
    each_site,
    early_periods,
    fractions_form,
    protocol_form,
    site_column,
    typed_fractions,
)
from cts_core.ui.train.sources import sources_form
from cts_core.workspace import store
from cts_core.workspace.approaches import ACROSS_SITES, VALIDATION, Approach, approach_of
from cts_core.workspace.store import StoredCohort


def train_page() -> None:
    page("Train", "What do I predict, and borrowing from where?")
    if not (cohorts := store.cohorts()):
        empty("A study needs a cohort. Upload one and confirm its columns.", "Cohorts", "Upload a cohort")
        return
    prepare_training()
    with step_by_step():
        _form(cohorts)
    preload_charts()


def _form(cohorts: list[StoredCohort]) -> None:
    banner = st.container()
    _step("1. Your patients and outcome")
    row = st.container(horizontal=True)
    with row:
        chosen = stored.choose("Cohort", cohorts, "cohort")
    if not chosen.confirmed:
        empty("This cohort's columns have not been confirmed yet.", "Cohorts", "Confirm them")
        return
    with banner:
        earlier, key = _repeated()
    cohort = with_earlier_answers(chosen.cohort, earlier.cohort) if earlier else chosen.cohort
    local = Choices(cohort, tables_of(cohort), key)
    if across := each_site(local, earlier):
        local, cohort = across, across.cohort
    with row:
        target = _target(local, earlier, everyone=bool(across))
        if not cohort.rolling:
            target |= _kept_thresholds(earlier, target["outcomes"], key)

    _step("2. What to try, and what to borrow from")
    approach = ACROSS_SITES if across else approach_form(local, earlier)
    preset = preset_form(approach, local, earlier)
    division: Keys = {"kind": "by-site"} if across else {}
    before = earlier.named_sources if earlier else {}
    if approach.domain == "period":
        source, division = early_periods(local, earlier)
        sources: dict[str, Source] = {"": source}
    else:
        sources = sources_form(local, target, before, ways_in.offered(approach))
    values: Keys = {"cohort": cohort, "target": target, "preset": preset}
    if earlier and "report" in earlier.model_fields_set:
        values["report"] = earlier.report
    values |= {"sources": sources} if len(sources) > 1 else {"source": sources.get("")}
    if earlier and before and all(_is_among(each, sources) for each in before.values()):
        # The earlier study's matches are to its sources, and would be wrong for another.
        values["cohort"] = cohort.with_(match=earlier.cohort.match | cohort.match)
        local = Choices(values["cohort"], local.tables, key)
    if cohort.rolling and approach is VALIDATION and all(isinstance(each, ExistingScore) for each in sources.values()):
        # A score is judged from its own column on every stay, so no predictor, method or share is left to choose.
        _step("3. When it alerts")
        values |= {"methods": approach.methods, "cohort": cohort.with_(ignore=cohort.ignore)}
        values["target"] = target | alerts_form(Study.parse(values), earlier, key)
        confirmed: Cohort | None = values["cohort"]
    else:
        values |= _training(values, local, approach, division, earlier)
        if cohort.rolling:
            values["target"] = target | alerts_form(Study.parse(values), earlier, key)
        confirmed = _predictors(Study.parse(values), local, earlier)
    if confirmed:
        study, ready = audit_panel(Study.parse(values | {"cohort": confirmed}), f"{key}:audit")
        _start(study, ready, f"{', '.join(target['outcomes'])} in {chosen.name}: {approach.label}"[:120], key)
    else:
        st.button("Start training", type="primary", disabled=True, help="Confirm the predictors first.")


def _predictors(formed: Study, local: Choices, earlier: Study | None) -> Cohort | None:
    """The cohort with the predictors that the user has confirmed, once they have."""
    _step("4. Predictors")
    barred = [*formed.target.outcomes, *formed.target.where, *formed.protocol.test_where]
    sources = [formed.source] if formed.source else formed.sources.values()
    barred += [column for each in sources for column in each.reserved_columns()]
    answered = Answers.about(formed, f"{local.key}:audit").settled(formed).cohort
    barred += answered.excluded() - formed.cohort.excluded()  # Such as a follow-up time, once it defines the outcome.
    predictors = earlier.cohort.predictors(local.tables) if earlier else usual_predictors(local)
    return predictors_form(local, predictors, barred)


def _is_among(source: Source, sources: dict[str, Source]) -> bool:
    return any(source.as_written() == each.as_written() for each in sources.values())


def _step(title: str) -> None:
    st.markdown(f"#### {title}", anchors=False)


def _repeated() -> tuple[Study | None, str]:
    """The study that is being repeated with changes, if any, and a key for this form's choices."""
    if not (run := next((run for run in store.runs() if run.key == recall(REPEATED)), None)):
        return None, "train"
    with st.container(horizontal=True, vertical_alignment="center", border=True):
        st.markdown(f"This starts from the choices of **{literal(run.name)}**. Change any: its own results are kept.")
        st.button("Start afresh", on_click=forget, args=[REPEATED])
    return run.study_to_repeat(), f"{REPEATED}:form"


def _target(local: Choices, earlier: Study | None, everyone: bool) -> Keys:
    if earlier:
        where, outcomes, events = earlier.target.where, earlier.target.outcomes, earlier.target.event
    else:
        # Which hospital is the user's own cannot be guessed: only the column is proposed.
        site = site_column(local)
        where, outcomes, events = {site: []} if site else {}, local.likeliest_outcome(), {}
    predicted = local.outcomes("Outcomes to predict", outcomes, events)
    if everyone:
        return {"where": where if earlier and earlier.protocol.domain == "site" else {}, **predicted}
    where = local.rows("Your patients", where, "All in this cohort", barred=predicted["outcomes"])
    return {"where": where, **predicted}


def _kept_thresholds(earlier: Study | None, outcomes: list[str], key: str) -> Keys:
    """The `threshold` of the study that is being repeated, with a field for each outcome that had one."""
    thresholds = {}
    for outcome in outcomes:
        if risk := earlier and earlier.target.threshold_for(outcome):
            which = f", for {literal(outcome)}" if len(outcomes) > 1 else ""
            if typed := risk_field(risk, which, f"{key}:alert:{outcome}"):
                thresholds[outcome] = typed
    return {"threshold": thresholds} if earlier and earlier.target.threshold else {}


def _without_doubts(outline: Study, tables: Tables) -> Cohort:
    """The cohort without the columns that reading has questions about. Those wait until the predictors are chosen."""
    cohort = outline.cohort
    if not tables.doubts:
        return cohort
    others = set(cohort.predictors(tables)) - {*tables.doubts, *mentioned(outline)}
    if all(map(tables.is_date, others)):
        return cohort  # No predictor would be left.
    return cohort.with_(ignore=[*cohort.ignore, *tables.doubts])


def _training(values: Keys, local: Choices, approach: Approach, division: Keys, earlier: Study | None) -> Keys:
    """The `protocol`, `methods` and `settings` of a study that has these other `values`."""
    about_source = st.container()
    _step("3. How much data, and which methods")
    preset = values["preset"]
    key = f"{local.key}:{approach.label}:{preset}"
    (left, right), sizes, more = st.columns([2, 3], gap="medium"), st.container(), st.expander("More settings")
    # Changes to an earlier study apply to it only as long as it keeps its approach and its paper's settings.
    base = earlier if earlier and earlier.preset == preset and approach is approach_of(earlier) else None
    outline = Study.parse(values | {"methods": ["linear"], "protocol": division})
    outline = outline.with_(cohort=_without_doubts(outline, local.tables))
    start = base or outline
    # The form is laid out for methods that learn. If none is chosen, the study tests every patient by itself.
    protocol = start.protocol if start.protocol.trains else outline.protocol

    def design_with(protocol: Protocol) -> Design:
        with about_source:
            return design_of(laid_out(outline.with_(protocol=protocol), f"{local.key}:audit"))

    if protocol.is_open and not division:
        protocol = design_with(protocol).study.protocol
    with more:
        protocol = protocol_form(protocol, local, division, key)
        if typed := typed_fractions(key):
            protocol = protocol.with_(fractions=typed)
    plan = design_with(protocol)
    with about_source:
        bullets(plan.notes)
    with left:
        fractions, sentence = fractions_form(plan, keep_all=bool(base or preset or typed), key=key)
    with right:
        methods = methods_form(plan, approach, base, preset, key)
    learns = any(plan.study.method(name).learns for name in methods)
    if not learns and not design_of(plan.study.with_(methods=methods)).study.protocol.trains:
        sentence = "These methods learn nothing from your patients, so all are tested, and the share does not apply."
    sizes.caption(sentence)
    with more:
        settings = settings_form(methods, start.settings, key)
    return {"protocol": protocol.with_(fractions=fractions), "methods": methods, "settings": settings}


def _start(study: Study, ready: bool, usual_name: str, key: str) -> None:
    if cluster := os.environ.get("CTS_CLUSTER"):
        st.warning(f"Training sends patient data to the cluster at {literal(cluster)}.")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        look = {"placeholder": usual_name, "max_chars": 120}
        typed = kept(st.text_input, "Name of the study", "", f"{key}:name", **look).strip()
        wanted = st.button("Start training", type="primary", disabled=not ready, icon=":material/play_arrow:")
        study_file_button(study, typed or usual_name)
    if wanted:
        run = store.start_run(study, typed or usual_name, by_name=bool(typed))
        forget(f"{key}:name")
        forget(REPEATED)
        open_run(run)
