"""The Train page: the form in which a study is set up, checked and started."""

import os
from dataclasses import replace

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
from cts_core.ui.shared.study.audit import audit_panel, with_answers
from cts_core.ui.shared.study.predictors import predictors_form, usual_predictors
from cts_core.ui.shared.study.steps import Choices, Keys, step_by_step, with_earlier_answers
from cts_core.ui.shared.text import bullets, literal
from cts_core.ui.shared.widgets import preload_charts
from cts_core.ui.train.alerts import alerts_form, earlier_thresholds
from cts_core.ui.train.methods import approach_form, methods_form, preset_form, settings_form
from cts_core.ui.train.protocol import each_site, early_periods, fractions_form, protocol_form, typed_fractions
from cts_core.ui.train.sources import sources_form
from cts_core.workspace import naming, proposals, store
from cts_core.workspace.approaches import ACROSS_SITES, VALIDATION, Approach, approach_of
from cts_core.workspace.store import StoredCohort


def train_page() -> None:
    page("Train", "What do I want to predict, and how?")
    cohorts = store.cohorts()
    if not cohorts:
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
    by_site = each_site(local, earlier)
    local = by_site or local
    with row:
        target = _target(local, earlier, everyone=bool(by_site))
        if not cohort.rolling:
            target |= earlier_thresholds(earlier, target["outcomes"], key)

    _step("2. What to try")
    approach = ACROSS_SITES if by_site else approach_form(local, earlier)
    preset = preset_form(approach, local, earlier)
    sources, division = _sources(local, target, approach, earlier)
    if earlier and _keeps_sources(earlier, sources):
        # The earlier study's matches are to its own sources, and would be wrong for another.
        local = replace(local, cohort=local.cohort.with_(match=earlier.cohort.match | local.cohort.match))
    values: Keys = {"cohort": local.cohort, "target": target, "preset": preset}
    values |= {"sources": sources} if len(sources) > 1 else {"source": sources.get("")}
    if earlier and "report" in earlier.model_fields_set:
        values["report"] = earlier.report

    only_scores = all(isinstance(source, ExistingScore) for source in sources.values())
    confirmed: Cohort | None
    if cohort.rolling and approach is VALIDATION and only_scores:
        # A score is judged from its own column on every stay, so no predictor, method or share is left to choose.
        _step("3. When it alerts")
        confirmed = local.cohort.with_(ignore=local.cohort.ignore)
        values |= {"methods": approach.methods, "cohort": confirmed}
        values["target"] = target | alerts_form(Study.parse(values), earlier, key)
    else:
        values |= _training(values, local, approach, division, earlier)
        if cohort.rolling:
            values["target"] = target | alerts_form(Study.parse(values), earlier, key)
        confirmed = _predictors(Study.parse(values), local, earlier)
    if not confirmed:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.button("Start training", type="primary", disabled=True, icon=":material/play_arrow:")
            st.caption("Confirm the predictors first.")
        return

    study, ready = audit_panel(Study.parse(values | {"cohort": confirmed}), f"{key}:audit")
    source_names = [name or naming.source_name(source, local.cohort, local.tables) for name, source in sources.items()]
    place = naming.place(chosen.name, local.cohort, local.tables, target["where"])
    _start(study, ready, naming.study_name(approach, target["outcomes"], source_names, place), key)


def _sources(local: Choices, target: Keys, approach: Approach, earlier: Study | None) -> tuple[dict[str, Source], Keys]:
    """The sources by name, and the keys of the protocol that the approach fixes."""
    if approach.domain == "period":
        source, division = early_periods(local, earlier)
        return {"": source}, division
    question = "What to check" if approach is VALIDATION else "Borrow from"
    sources = sources_form(local, target, earlier.named_sources if earlier else {}, ways_in.offered(approach), question)
    return sources, {"kind": "by-site"} if approach is ACROSS_SITES else {}


def _keeps_sources(earlier: Study, sources: dict[str, Source]) -> bool:
    """Whether the earlier study has sources, and all of them are among these."""
    present = [source.as_written() for source in sources.values()]
    before = [source.as_written() for source in earlier.named_sources.values()]
    return bool(before) and all(source in present for source in before)


def _predictors(formed: Study, local: Choices, earlier: Study | None) -> Cohort | None:
    """The cohort with the predictors that the user has confirmed, once they have."""
    _step("4. Predictors")
    barred = [*formed.target.outcomes, *formed.target.where, *formed.protocol.test_where]
    sources = [formed.source] if formed.source else formed.sources.values()
    barred += [column for source in sources for column in source.reserved_columns()]
    answered = Answers.about(formed, f"{local.key}:audit").applied_to(formed).cohort
    barred += answered.excluded() - formed.cohort.excluded()  # Such as a follow-up time, once it defines the outcome.
    predictors = earlier.cohort.predictors(local.tables) if earlier else usual_predictors(local)
    return predictors_form(local, predictors, barred)


def _step(title: str) -> None:
    st.markdown(f"#### {title}", anchors=False)


def _repeated() -> tuple[Study | None, str]:
    """The study that is being repeated with changes, if any, and a key for this form's choices."""
    run = next((run for run in store.runs() if run.key == recall(REPEATED)), None)
    if not run:
        if recall(REPEATED):
            st.info("The study that you were repeating has been deleted, so this form starts afresh.")
            forget(REPEATED)
        return None, "train"
    with st.container(horizontal=True, vertical_alignment="center", border=True):
        st.markdown(f"This starts from the choices of **{literal(run.name)}**. Change any: its own results are kept.")
        st.button("Start afresh", on_click=forget, args=[REPEATED])
    return run.study_to_repeat(), f"{REPEATED}:form"


def _target(local: Choices, earlier: Study | None, everyone: bool) -> Keys:
    """The keys of `[target]`. With `everyone`, the user is not asked which patients are theirs."""
    if earlier:
        where = earlier.target.where
        predicted = local.outcomes("Outcomes to predict", earlier.target.outcomes, earlier.target.event)
    else:
        # Which hospital is the user's own cannot be guessed: only the column is proposed.
        site = proposals.site_of(local.cohort, local.tables)
        where = {site: []} if site else {}
        predicted = local.outcomes("Outcomes to predict", local.likeliest_outcome(), {})
    if everyone:
        return {"where": where if earlier and earlier.protocol.domain == "site" else {}, **predicted}
    where = local.rows("Your patients", where, "All in this cohort", barred=predicted["outcomes"])
    return {"where": where, **predicted}


def _without_unclear_columns(outline: Study, tables: Tables) -> Cohort:
    """The cohort without the columns whose values raise a question. It is asked once they are chosen as predictors."""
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
    left, right = st.columns([2, 3], gap="medium")
    sizes = st.container()
    more = st.expander("More settings")
    # Changes to an earlier study apply to it only as long as it keeps its approach and its paper's settings.
    base = earlier if earlier and earlier.preset == preset and approach is approach_of(earlier) else None
    outline = Study.parse(values | {"methods": ["linear"], "protocol": division})
    outline = outline.with_(cohort=_without_unclear_columns(outline, local.tables))
    start = base or outline
    # The form is laid out for methods that learn. If none is chosen, the study tests every patient by itself.
    protocol = start.protocol if start.protocol.trains else outline.protocol

    def design_with(protocol: Protocol) -> Design:
        with about_source:
            return design_of(with_answers(outline.with_(protocol=protocol), f"{local.key}:audit"))

    if protocol.is_open and not division:
        protocol = design_with(protocol).study.protocol
    with more:
        protocol = protocol_form(protocol, local, division, key)
        typed = typed_fractions(key)
    if typed:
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
        settings = settings_form(methods, start.settings, bool(local.cohort.rolling), key)
    return {"protocol": protocol.with_(fractions=fractions), "methods": methods, "settings": settings}


def _start(study: Study, ready: bool, usual_name: str, key: str) -> None:
    cluster = os.environ.get("CTS_CLUSTER")
    if cluster:
        st.warning(f"Training sends patient data to the cluster at {literal(cluster)}.")
    look = {"placeholder": usual_name, "max_chars": naming.LONGEST_STUDY_NAME}
    typed = kept(st.text_input, "Name of the study", "", f"{key}:name", **look).strip()
    with st.container(horizontal=True):
        wanted = st.button("Start training", type="primary", disabled=not ready, icon=":material/play_arrow:")
        study_file_button(study, typed or usual_name)
    if wanted:
        run = store.start_run(study, typed or usual_name, by_name=bool(typed))
        forget(f"{key}:name")
        forget(REPEATED)
        open_run(run)
