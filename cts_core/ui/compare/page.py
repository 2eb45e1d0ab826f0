"""The Compare page: the question, the advice, one chart and the key figures. The details follow in tabs."""

from dataclasses import replace
from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from cts_core.message_columns import messages_in
from cts_core.messages import Message
from cts_core.report import performance
from cts_core.report.exhibit import Exhibit, percent
from cts_core.report.selection import Shown
from cts_core.studies.results import Results
from cts_core.studies.results.conclusion import WHY
from cts_core.studies.results.premises import concerns, removable
from cts_core.studies.results.stored import remembered
from cts_core.studies.results.verdict import Verdict
from cts_core.tasks import Conclusion, Task, task_of
from cts_core.ui.compare.counts import who_was_counted
from cts_core.ui.compare.details import detail_tabs
from cts_core.ui.compare.ward import tried_figures, try_alerts
from cts_core.ui.shared.answer import show_concerns, show_qualifications
from cts_core.ui.shared.choices import remember, showing, sticky
from cts_core.ui.shared.frame import empty, link, page
from cts_core.ui.shared.runs import choose_outcome, choose_run, fraction_slider, start
from cts_core.ui.shared.text import bullets, explained, literal
from cts_core.ui.shared.widgets import chart, download, is_blank, key_figure, show
from cts_core.workspace import store

_SLIDER_STOPS = {0.01, 0.02, 0.05, 0.1, 0.15, 0.25, 0.5, 0.75, 1.0}
_CALIBRATION = "calibration"
"""Offered among the metrics where the answer is about calibration."""
_STARTS_A_STUDY = "Starts a new study. This one's results are kept."


@explained()
def compare_page() -> None:
    page("Compare", "Which model should I use?")
    if results := choose_run():
        outcome = choose_outcome(results)
        task = task_of(results.study)
        if comparison := task.comparison(results, outcome):
            _comparison(task, comparison, results, outcome)
        else:
            _scores_alone(task, results, outcome)
        show(performance.impossible_fits(results, outcome))


def _scores_alone(task: Task, results: Results, outcome: str) -> None:
    """The scores of a study whose answer is on another page."""
    empty(task.without_comparison, task.page, "See its status, and what to do")
    show_concerns(concerns(results.record, outcome))
    if results.record.fractions(outcome):
        detail_tabs(task, _choose_view(task, results, outcome), results.record.fraction(outcome))


@st.fragment
@explained()
def _comparison(task: Task, conclusion: Conclusion, results: Results, outcome: str) -> None:
    # The places are laid out first, so that the words can be filled in before the slower chart.
    with st.container(border=True, key="verdict", gap="xsmall"):
        advice = st.container(gap=None)
        picture, side = st.columns([5, 2], gap="medium")
        why = st.container()
    figures = side.container(gap="xsmall")
    actions = side.container(gap=None)
    has_scores = any(results.record.estimates(outcome, fraction) for fraction in results.record.fractions(outcome))
    with actions:
        _actions(task, results, outcome, has_scores)
    with advice:
        _advice(task, conclusion, results, outcome)
    if conclusion.reasons:
        with why.expander(WHY):
            bullets(conclusion.reasons)
    if conclusion.remark and task.remark_is_about_chart:
        figures.markdown(literal(conclusion.remark))
    if not has_scores:
        return

    key_figures = list(conclusion.figures)
    with picture, st.container(gap="xsmall"):
        view = _choose_view(task, results, outcome)
        if results.record.is_repeated(outcome) and not task.charts_a_metric(results, outcome):
            view = try_alerts(view)
            key_figures[1:] = tried_figures(view)
        chart_place = st.container()
        caption_place = st.container()
        with st.container(gap=None):
            fraction = _choose_fraction(view) if task.learns else 1.0
            if fraction:
                st.markdown(literal(who_was_counted(view, fraction)))
        _first_chart(task.chart(view, fraction), chart_place, caption_place)
    with figures:
        for figure in key_figures:
            key_figure(*figure)
    if fraction:
        detail_tabs(task, view, fraction)


def _advice(task: Task, conclusion: Conclusion, results: Results, outcome: str) -> None:
    """The question, the advice and what qualifies it, with a button for each study that they suggest."""
    so_far = "" if results.status["state"] == "finished" else "So far: "
    st.markdown(literal(conclusion.heading))
    st.header(so_far + literal(conclusion.headline), anchor=False)
    if conclusion.remark and not task.remark_is_about_chart:
        st.markdown(literal(conclusion.remark))
    show_qualifications(conclusion)
    if conclusion.reliance:
        st.markdown(literal(conclusion.reliance))
        _offer_repeats(results, removable(results.record, conclusion.predictors))
    verdict = results.verdict(outcome)
    could_repair = verdict.miscalibrated_sources and not verdict.sole_faults
    advises_a_source = verdict.answer in ("recalibrate", "as-is")  # Of several, one may be fit for use as it is.
    if could_repair and advises_a_source and not results.record.has_role("recalibrated"):
        _offer_recalibration(results)


def _actions(task: Task, results: Results, outcome: str, has_scores: bool) -> None:
    if has_scores and results.manifest.kind(outcome).decisions and not results.record.is_repeated(outcome):
        _try_threshold(results, outcome)
    link("Report", "Get the report")
    if task.page != "Compare":
        link(task.page, f"See the {task.page.lower()}")
    elif any(results.folder.glob("models/*/*.cts")):
        link("Models", "Score new patients")


def _offer_repeats(results: Results, predictors: list[str]) -> None:
    """A button for each of the predictors, which repeats the study without it."""
    with st.container(horizontal=True, gap="medium"):
        for name in predictors:
            label = literal(f"Repeat without {name}")
            if st.button(label, f"without:{name}", _STARTS_A_STUDY, type="tertiary", icon=":material/replay:"):
                run = store.find_run(results.folder.name)
                start(run.study.without(name), f"{run.name} (without {name})")


def _offer_recalibration(results: Results) -> None:
    st.space("xsmall")
    if st.button("Compare it with the recalibrated model", help=_STARTS_A_STUDY):
        run = store.find_run(results.folder.name)
        methods = list(dict.fromkeys([*run.study.methods, "recalibrated"]))
        start(run.study.with_(methods=methods), f"{run.name} (recalibrated)")


def _try_threshold(results: Results, outcome: str) -> None:
    """Show what another risk for an alert would give. The study's answer changes only if the user keeps that risk."""
    usual = results.record.threshold(outcome)
    risks = sorted({usual, 0.001, 0.002, 0.005, *(step / 100 for step in range(1, 100))})
    with st.popover("Change the risk for an alert", icon=":material/notifications:", type="tertiary"):
        about = "You would act on a patient whose risk is at least this. Trying one here changes nothing."
        key = f"threshold:{results.folder.name}:{outcome}:{usual}"
        top = st.container(width=660, horizontal=True, vertical_alignment="center", gap="medium")
        risk = top.select_slider("Alert at a risk of", risks, usual, percent, key, about, width=440)
        # Its room is kept from the start, so that the popover opens upwards if it would outgrow the screen.
        effect = st.container(width=660, height=56, border=False)
        if risk == usual:
            effect.caption("Move the slider to see what the advice would be at another risk.")
            return
        run = store.find_run(results.folder.name)
        finished = run.status().state == "finished"
        about = "Every page, the report and the models' cards then use it." if finished else "Once it has finished."
        tried = results.with_threshold(risk, outcome).verdict(outcome)
        usual_figures = remembered(Verdict.figures)(results.verdict(outcome))
        changed = [figure for figure in remembered(Verdict.figures)(tried) if figure not in usual_figures]
        lines = [
            f"The advice would be: {tried.headline}",
            *(f"{figure.value}. {figure.note}." for figure in changed[:1]),
        ]
        effect.markdown(literal(" ".join(lines)))
        if top.button(f"Keep {percent(risk)} for this study", type="primary", disabled=not finished, help=about):
            run.extend(thresholds={outcome: risk})
            st.rerun()


def _first_chart(exhibit: Exhibit, chart_place: DeltaGenerator, caption_place: DeltaGenerator) -> None:
    if is_blank(exhibit):
        chart_place.info("There are too few events here for this chart.")
        return
    with chart_place:
        chart(exhibit, "first")
    with caption_place, st.container(horizontal=True, wrap=False):
        st.caption(literal(f"{exhibit.title}. {exhibit.caption}"), wrap=True)
        download(exhibit.table, exhibit.title, "first")


def _choose_view(task: Task, results: Results, outcome: str) -> Shown:
    """The controls above the chart, and what they are set to."""
    view = task.first_view(results, outcome)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        if task.charts_a_metric(results, outcome):
            buttons = st.container(width="content")
            view = _choose_measure(view, buttons, st.popover("Methods, metrics", type="tertiary"))
        return replace(view, period=_choose_domain(results))


def _choose_measure(view: Shown, buttons: DeltaGenerator, popover: DeltaGenerator) -> Shown:
    """A button for each of the usual measures, and a popover with all methods and metrics."""
    results = view.results
    metrics = results.manifest.metrics(view.outcome)
    labels = {_CALIBRATION: "Calibration"} if view.calibration else {}
    first = [*labels, *results.manifest.kind(view.outcome).headline_metrics]
    labels |= {name: metrics[name].label for name in results.record.applicable(view.outcome, metrics)}
    default = _CALIBRATION if view.calibration else view.metric
    with popover:
        if len(results.methods) > 1:
            view = replace(view, methods=tuple(_choose_methods(results, list(view.methods))))
        chosen = sticky(st.selectbox, "Any metric", list(labels), default, "metric", format_func=labels.get)
    offered = list(dict.fromkeys([*first, chosen]))
    look = {"format_func": labels.get, "required": True, "label_visibility": "collapsed"}
    showing(buttons.segmented_control, ["Metric", offered], chosen, "main", partial(remember, "metric"), **look)
    return view if chosen == _CALIBRATION else replace(view, metric=chosen, calibration=False)


def _choose_methods(results: Results, first: list[str]) -> list[str]:
    glossary = "\n\n".join(
        f"**{literal(method.label)}**: {literal(method.about)}" for method in results.manifest.methods.values()
    )
    look = {
        "format_func": lambda name: literal(results.manifest.label(name)),
        "help": glossary,
        "selection_mode": "multi",
    }
    chosen = sticky(st.pills, "Methods shown", results.methods, first, "methods", **look) or first
    return [name for name in results.methods if name in chosen]


def _choose_domain(results: Results) -> str | None:
    """One of the periods or sites into which the protocol divides its results; None for all of them."""
    domain = results.study.protocol.domain
    if not domain:
        return None
    look = {"format_func": lambda name: name or f"All {domain}s", "label_visibility": "collapsed", "width": 150}
    return sticky(st.selectbox, domain.capitalize(), ["", *results.record.domains], "", "domain", **look) or None


def _choose_fraction(view: Shown) -> float | None:
    """The share that the details are about; None, after saying why, if it has no results."""
    results = view.results
    planned = results.study.protocol.fractions
    trained = results.record.fractions(view.outcome, view.period)
    fraction = fraction_slider(sorted(_SLIDER_STOPS | set(planned)), max(trained, default=planned[-1]))
    if fraction in trained:
        return fraction
    run = store.find_run(results.folder.name)  # Its study includes what is still being added to the results.
    problems = dict.fromkeys(messages_in(results.record.fits_at(view.outcome, fraction), "problem"))
    if problems:
        st.warning(literal(Message("Nothing could be trained with {share}.", *problems, share=percent(fraction))))
    elif fraction in run.study.protocol.fractions:
        st.info(f"Training has not reached {percent(fraction)} yet.")
    else:
        st.info(f"This study has not been trained with {percent(fraction)}. Adding it repeats no finished fit.")
        if st.button(f"Train {percent(fraction)} only", type="primary"):
            run.extend(fractions=[fraction])
            st.rerun()
    return None
