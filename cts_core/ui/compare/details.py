"""The Compare page's details, at one share of the training patients. A tab that cannot apply is left out."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import streamlit as st

from cts_core.data.names import is_sex
from cts_core.methods.base import split_source
from cts_core.report import clinical, comparisons, effects, equations, performance
from cts_core.report.selection import Shown
from cts_core.studies.equations import equation_path
from cts_core.studies.results.stored import remembered
from cts_core.tasks import Task
from cts_core.ui.compare.ward import alerts_tab
from cts_core.ui.shared.choices import sticky
from cts_core.ui.shared.text import bullets, literal
from cts_core.ui.shared.widgets import file_name, show, show_all, show_panels, tabs

_SCORES_ACROSS = 5
"""More scores with their intervals would not fit side by side on a laptop."""
_TOO_FEW = "The methods shown have too few events, or no fit, at this share. Try a larger one."


def detail_tabs(task: Task, view: Shown, fraction: float) -> None:
    results, outcome = view.results, view.outcome
    if not results.record.estimates(outcome, fraction, None, view.period):
        st.info("There are too few events here for any score.")
        return
    alerts = results.manifest.kind(outcome).decisions
    is_repeated = results.record.is_repeated(outcome)
    offered: list[tuple[str, Callable[[Shown, float], None], object]] = [
        (task.domain_tab, partial(_domains, task), task.domain_tab),
        ("On the ward", alerts_tab, is_repeated),
        ("Scores", _scores, True),
        ("Calibration", _calibration, not results.manifest.in_points(outcome)),
        ("Each prediction" if is_repeated else "Alerts", _alerts, alerts),
        ("ROC and precision-recall", _curves, alerts),
        ("Subgroups", _subgroups, results.record.subgroup_columns),
        ("All outcomes", _all_outcomes, len(results.outcomes) > 1),
        ("Equations", _equations, equations.methods_with_equation(results, outcome)),
        ("Details", _details, True),
    ]
    tabs({name: partial(content, view, fraction) for name, content, applies in offered if applies}, "compare tabs")


def _domains(task: Task, view: Shown, fraction: float) -> None:
    """The scores pooled over the sites, then one method's at each site."""
    overall = st.container()
    method = _choose_method(view, view.first_method, "site method")
    pooled, *of_method = task.domain_exhibits(view, fraction, method)
    with overall:
        show(pooled)
    for exhibit in of_method:
        show(exhibit)


def _scores(view: Shown, fraction: float) -> None:
    kind = view.results.manifest.kind(view.outcome)
    metrics = dict.fromkeys([*kind.headline_metrics, kind.calibration_metrics[0], view.metric])
    show(view.with_every_method().exhibit(performance.scores, fraction=fraction, metrics=tuple(metrics)))
    shown = {split_source(name).name for name in view.methods}
    with_each_source = tuple(name for name in view.results.methods if split_source(name).name in shown)
    show(
        replace(view, methods=with_each_source).exhibit(comparisons.differences, fraction=fraction, metric=view.metric)
    )


def _calibration(view: Shown, fraction: float) -> None:
    show_all([view.exhibit(make, fraction=fraction) for make in (clinical.calibration, clinical.histogram)], _TOO_FEW)
    metrics = view.results.manifest.kind(view.outcome).calibration_metrics
    show(view.with_every_method().exhibit(performance.scores, fraction=fraction, metrics=metrics))


def _alerts(view: Shown, fraction: float) -> None:
    at_threshold = view.with_every_method().exhibit(clinical.at_threshold, threshold=view.threshold, fraction=fraction)
    show_all([at_threshold, view.exhibit(clinical.net_benefit, fraction=fraction)], _TOO_FEW)


def _curves(view: Shown, fraction: float) -> None:
    curves = [view.exhibit(curve, fraction=fraction) for curve in (performance.roc, performance.precision_recall)]
    show_all(curves, _TOO_FEW, across=2)


def _subgroups(view: Shown, fraction: float) -> None:
    columns = view.results.record.subgroup_columns
    failing = [group.column for group in view.results.verdict(view.outcome).failing_groups]
    usual = next(chain(failing, filter(is_sex, columns), columns))
    with st.container(horizontal=True):
        column = sticky(st.selectbox, "Divide patients by", columns, usual, "subgroup", width=320)
        method = _choose_method(view, view.results.verdict(view.outcome).method, "subgroup method")
    view = replace(view, methods=(method,))
    scores = view.exhibit(clinical.subgroups, column=column, fraction=fraction)
    gaps = view.exhibit(clinical.subgroup_gaps, column=column, fraction=fraction)
    too_small = "No group has enough patients and events for a score. Divide the patients by something else."
    show_all([scores.without("Method")], too_small)
    show(gaps.without("Method"))


def _choose_method(view: Shown, usual: str | None, key: str) -> str:
    methods = view.results.methods
    if len(methods) == 1:
        return methods[0]
    default = usual or view.methods[0]
    return sticky(st.selectbox, "Method", methods, default, key, format_func=view.results.manifest.label, width=480)


def _all_outcomes(view: Shown, fraction: float) -> None:
    by_outcome = performance.by_outcome(view.results, fraction, view.metric, view.methods, view.period)
    metric = "auprc" if view.metric == "auprc" else "auroc"
    show_all([by_outcome, performance.averages(view.results, fraction, metric, view.methods, view.period)], _TOO_FEW)


def _details(view: Shown, fraction: float) -> None:
    if len(view.results.record.fractions(view.outcome)) > 1:
        show(remembered(comparisons.gains)(view.results, view.outcome, view.metric, view.methods))
    view = view.with_every_method()
    show(view.exhibit(comparisons.borrowed))
    kind = view.results.manifest.kind(view.outcome)
    in_other_tabs = (*kind.headline_metrics, *kind.calibration_metrics)
    further = tuple(name for name in kind.metrics if name not in in_other_tabs)
    for first in range(0, len(further), _SCORES_ACROSS):
        scores = view.exhibit(performance.scores, fraction=fraction, metrics=further[first : first + _SCORES_ACROSS])
        show(replace(scores, title="Further scores, continued" if first else "Further scores"))
    show(view.exhibit(comparisons.by_repeat, fraction=fraction))
    show(view.exhibit(comparisons.delong, fraction=fraction))
    show(comparisons.wilcoxon(view.results, view.outcome, fraction, view.metric, view.period))
    manifest = view.results.manifest
    if manifest.read_back:
        st.subheader("How the data were read", anchor=False)
        bullets(manifest.read_back)
    remarks = [*manifest.notes, *(finding.message for finding in manifest.findings)]
    if remarks:
        st.subheader("Noted in the checks of the data", anchor=False)
        bullets(remarks)


def _equations(view: Shown, fraction: float) -> None:
    """The equation of one of the final models, with its file to download."""
    results = view.results
    outcome = view.outcome
    methods = equations.methods_with_equation(results, outcome)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        look: dict[str, Any] = {
            "format_func": results.manifest.label,
            "width": 480,
            "help": "Its final model, whatever the share above.",
        }
        advised = results.verdict(outcome).method
        first = advised if advised in methods else methods[0]
        method = sticky(st.selectbox, "Equation of", methods, first, "equation", **look)
        path = equation_path(results.folder, outcome, method)
        if path.is_file():
            about = "Another hospital can load it on Train, as “An equation”, and gets the same predictions."
            look = {"help": about, "on_click": "ignore", "icon": ":material/download:"}
            st.download_button("Equation file", path.read_bytes, file_name(f"{outcome} {method}", ".toml"), **look)
    if advised and advised not in methods:
        st.caption(literal(f"The advised model, “{results.manifest.label(advised)}”, has no equation."))
    for ratios in effects.ratios(results, outcome, method):
        show(ratios)
    show(effects.forest(results, outcome, method))
    show_panels("Effect of each number", effects.curves(results, outcome, method))
    show(equations.equation(results, outcome, method))
