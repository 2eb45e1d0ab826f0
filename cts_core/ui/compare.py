"""The Compare page: does transfer help me, by how much, and how sure is that?"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import streamlit as st

from cts_core.report import clinical, comparisons, performance
from cts_core.report.equations import methods_with_equation
from cts_core.report.exhibit import Exhibit, percent
from cts_core.studies.results import Results
from cts_core.studies.results.record import remembered
from cts_core.studies.results.verdict import WHY, Verdict
from cts_core.ui.choices import sticky
from cts_core.ui.equations import equations_panel
from cts_core.ui.frame import link, page
from cts_core.ui.runs import choose_outcome, choose_run, fraction_slider
from cts_core.ui.sites import sites_tab
from cts_core.ui.text import bullets, explained, first_sentence, for_page, headcount, literal
from cts_core.ui.widgets import show, show_all, tabs
from cts_core.workspace import store

_SLIDER_STOPS = {0.01, 0.02, 0.05, 0.1, 0.15, 0.25, 0.5, 0.75, 1.0}
_TOO_FEW = "The methods shown have too few events, or no fit, at this share. Try a larger one."


@dataclass(frozen=True)
class _View:
    """What the user has chosen to look at."""

    results: Results
    outcome: str
    metric: str
    methods: tuple[str, ...]
    period: str | None

    def exhibit(self, make: Callable[..., Exhibit], **choices: Any) -> Exhibit:
        return remembered(make)(self.results, self.outcome, methods=self.methods, period=self.period, **choices)

    def show(self, make: Callable[..., Exhibit], **choices: Any) -> None:
        show(self.exhibit(make, **choices))


@explained()
def compare_page() -> None:
    page("Compare", "Does transfer help me, and how sure is that?")
    if results := choose_run():
        outcome = choose_outcome(results)
        _comparison(results, outcome)
        show(performance.impossible_fits(results, outcome))


@st.fragment
@explained()
def _comparison(results: Results, outcome: str) -> None:
    answer = st.container(border=True, key="verdict")
    if results.kind(outcome).decisions:
        results = _with_threshold(results, outcome)
    verdict = results.verdict(outcome)
    so_far = "" if results.status["state"] == "finished" else "So far: "
    with answer:
        st.header(so_far + literal(verdict.headline), anchor=False)
        st.markdown(literal(f"{verdict.question()}. {verdict.remark}"))
        words, picture = st.columns([2, 3], gap="medium")
        with st.expander(WHY):
            bullets(remembered(Verdict.sentences)(verdict))
    with words:
        for label, value, note in remembered(Verdict.figures)(verdict):
            st.markdown(f"{literal(label)}: **{literal(value)}**  \n:small[:gray[{literal(note)}]]")
        link("Report", "Get the report")
        link(*(("Drift", "See the drift") if results.periods else ("Models", "Score new patients")))
    if results.fractions(outcome):
        view = _choose_view(results, outcome)
        with picture:
            view.show(performance.learning_curve, metric=view.metric)
        _at_one_fraction(view)


def _with_threshold(results: Results, outcome: str) -> Results:
    """The results at the risk that the user chooses, who can make it the study's own."""
    usual = results.threshold(outcome)
    risks = sorted({usual, 0.001, 0.002, 0.005, *(step / 100 for step in range(1, 100))})
    about = "You would act on a patient whose risk is at least this. The advice and every table follow it."
    slider, button = st.columns([3, 1], gap="medium", vertical_alignment="center")
    with slider:
        key = f"threshold:{outcome}"
        risk = sticky(st.select_slider, "Alert at a risk of", risks, usual, key, format_func=percent, help=about)
    if risk == usual:
        return results
    if button.button(f"Keep {percent(risk)} for this study", help="The report and the models' cards then use it too."):
        store.find_run(results.folder.name).extend(thresholds={outcome: risk})
        st.rerun()
    return results.with_threshold(risk, outcome)


def _choose_view(results: Results, outcome: str) -> _View:
    glossary = "\n\n".join(
        f"**{literal(method.label)}**: {literal(first_sentence(method.about))}"
        for method in results.manifest.methods.values()
    )
    left, right = st.columns([1, 4])
    with left:
        metrics = {name: metric.label for name, metric in results.metrics(outcome).items()}
        metric = sticky(
            st.selectbox, "Metric", list(metrics), results.metric(outcome), "metric", format_func=metrics.get
        )
        period = _choose_domain(results)
    with right:
        leading, key = remembered(Results.leading)(results, outcome), "methods"
        look = {"format_func": results.label, "help": glossary, "placeholder": "The leading methods", "wrap": True}
        chosen = sticky(st.multiselect, "Methods shown", results.methods, leading, key, **look) or leading
    return _View(results, outcome, metric, tuple(name for name in results.methods if name in chosen), period)


def _choose_domain(results: Results) -> str | None:
    """One of the periods or sites into which the protocol divides its results; None for all of them."""
    if not (domain := results.study.protocol.domain):
        return None
    look = {"format_func": lambda name: name or f"Over all {domain}s"}
    return sticky(st.selectbox, domain.capitalize(), ["", *results.domains], "", "domain", **look) or None


@st.fragment
@explained()
def _at_one_fraction(view: _View) -> None:
    results, outcome = view.results, view.outcome
    validates = results.study.protocol.validates
    st.header("In detail" if validates else "With this much local data", anchor=False, divider="gray")
    planned, trained = results.study.protocol.fractions, results.fractions(outcome, view.period)
    fraction = 1.0
    if not validates:
        fraction = fraction_slider(sorted(_SLIDER_STOPS | set(planned)), max(trained, default=planned[-1]))
    if fraction not in trained:
        _untrained(results, outcome, fraction)
        return
    headline = results.verdict(outcome, fraction, view.period).headline
    st.markdown(f"**{literal(headline)}** {_who_was_tested(view, fraction)}")
    alerts = results.kind(outcome).decisions
    contents = {
        **({"Sites": _sites} if results.study.protocol.domain == "site" else {}),
        "Scores": _scores,
        **({"ROC and precision-recall": _curves} if alerts else {}),
        "Calibration": _calibration,
        **({"Alerts": _alerts} if alerts else {}),
        **({"Subgroups": _subgroups} if results.subgroup_columns else {}),
        **({"All outcomes": _all_outcomes} if len(results.outcomes) > 1 else {}),
        **({"Equations": _equations} if methods_with_equation(results, outcome) else {}),
        "Details": _details,
    }
    tabs({name: partial(content, view, fraction) for name, content in contents.items()}, "compare tabs")


def _who_was_tested(view: _View, fraction: float) -> str:
    size, tested = (
        view.results.sizes(view.outcome, fraction, view.period),
        view.results.test_size(view.outcome, view.period),
    )
    learnt, test = headcount(size.stays, size.events), headcount(tested.stays, tested.events)
    protocol = view.results.study.protocol
    if protocol.validates:
        return f"Every eligible patient was tested ({test})."
    if protocol.tests_everyone:
        return (
            f"All your patients ({test}) were tested in turn, each by a model that had not seen them. "
            f"At {percent(fraction)}, each model learnt from some of the rest ({learnt})."
        )
    if protocol.domain and not view.period:
        return (
            f"At {percent(fraction)}, each model learnt from some patients (on average {learnt}) and was tested on "
            f"others (over all {protocol.domain}s, {test})."
        )
    return f"At {percent(fraction)}, each model learnt from some patients ({learnt}) and was tested on others ({test})."


def _untrained(results: Results, outcome: str, fraction: float) -> None:
    run = store.find_run(results.folder.name)  # Its study includes what is still being added to the results.
    if problems := results.fits_at(outcome, fraction)["problem"].unique().tolist():
        st.warning(literal(f"Nothing could be trained with {percent(fraction)}. {' '.join(problems)}"))
    elif fraction in run.study.protocol.fractions:
        st.info(f"Training has not reached {percent(fraction)} yet.")
    else:
        st.info(f"This study has not been trained with {percent(fraction)}. Adding it repeats no finished fit.")
        if st.button(f"Train {percent(fraction)} only", type="primary"):
            run.extend(fractions=[fraction])
            st.rerun()


def _sites(view: _View, fraction: float) -> None:
    sites_tab(view.results, view.outcome, view.methods, view.metric, fraction)


def _scores(view: _View, fraction: float) -> None:
    kind = view.results.kind(view.outcome)
    main = [*kind.headline_metrics, kind.calibration_metrics[0]]
    view.show(performance.scores, fraction=fraction, metrics=tuple(dict.fromkeys([*main, view.metric])))
    shown = {name.partition("@")[0] for name in view.methods}
    with_each_source = tuple(name for name in view.results.methods if name.partition("@")[0] in shown)
    replace(view, methods=with_each_source).show(comparisons.differences, fraction=fraction, metric=view.metric)


def _curves(view: _View, fraction: float) -> None:
    curves = [view.exhibit(curve, fraction=fraction) for curve in (performance.roc, performance.precision_recall)]
    show_all(curves, _TOO_FEW, across=2)


def _calibration(view: _View, fraction: float) -> None:
    view.show(clinical.calibration, fraction=fraction)
    view.show(clinical.histogram, fraction=fraction)
    view.show(performance.scores, fraction=fraction, metrics=view.results.kind(view.outcome).calibration_metrics)


def _alerts(view: _View, fraction: float) -> None:
    at_threshold = view.exhibit(clinical.at_threshold, fraction=fraction)
    show_all([at_threshold, view.exhibit(clinical.net_benefit, fraction=fraction)], _TOO_FEW)


def _subgroups(view: _View, fraction: float) -> None:
    columns = view.results.subgroup_columns
    usual = next((name for name in columns if name.casefold() in ("sex", "gender")), columns[0])
    best = view.results.verdict(view.outcome).method
    left, middle, _ = st.columns([1, 1, 2], gap="medium")
    with left:
        column = sticky(st.selectbox, "Divide patients by", columns, usual, "subgroup")
    with middle:
        first = best if best in view.methods else view.methods[0]
        method = sticky(st.selectbox, "Method", view.methods, first, "subgroup method", format_func=view.results.label)
    view = replace(view, methods=(method,))
    scores = view.exhibit(clinical.subgroups, column=column, fraction=fraction)
    show_all([scores], "No group has enough patients and events for a score. Divide the patients by something else.")
    view.show(clinical.subgroup_gaps, column=column, fraction=fraction)


def _all_outcomes(view: _View, fraction: float) -> None:
    each = performance.by_outcome(view.results, fraction, view.metric, view.methods, view.period)
    metric = "auprc" if view.metric == "auprc" else "auroc"
    show_all([each, performance.averages(view.results, fraction, metric, view.methods, view.period)], _TOO_FEW)


def _equations(view: _View, fraction: float) -> None:
    equations_panel(view.results, view.outcome)


def _details(view: _View, fraction: float) -> None:
    show(remembered(comparisons.gains)(view.results, view.outcome, view.metric, view.methods))
    view.show(comparisons.borrowed)
    view.show(performance.scores, fraction=fraction)
    view.show(comparisons.by_repeat, fraction=fraction)
    view.show(comparisons.delong, fraction=fraction)
    show(comparisons.wilcoxon(view.results, view.outcome, fraction, view.metric, view.period))
    manifest = view.results.manifest
    if remarks := [*manifest.notes, *(finding["message"] for finding in manifest.findings)]:
        st.subheader("Noted before training", anchor=False)
        bullets(map(for_page, remarks))
