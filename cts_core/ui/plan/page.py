"""The Plan page: how many patients must I label?"""

from typing import Any

import streamlit as st

from cts_core.report import planning
from cts_core.storage import home
from cts_core.studies.planning import Assumptions, forecast, plan
from cts_core.studies.planning.criteria import DEVELOP, VALIDATE
from cts_core.studies.planning.learning_curve import learners
from cts_core.ui.shared.choices import belong_to, kept, sticky
from cts_core.ui.shared.frame import page
from cts_core.ui.shared.runs import choose_outcome, choose_run
from cts_core.ui.shared.text import bullets, explained, literal
from cts_core.ui.shared.widgets import show, tabs

_EVENT, _TIME, _AMOUNT = _KINDS = ["An event", "A time to an event", "An amount"]
_HEADINGS = {DEVELOP: "To develop a new model", VALIDATE: "To validate an existing model"}


def plan_page() -> None:
    page("Plan", "How many patients must I label?")
    tabs({"Before any is labelled": _from_assumptions, "With a study in hand": _from_study}, "plan tabs")


@explained()
def _from_assumptions() -> None:
    belong_to(home())  # There is no cohort or study to keep them with.
    found = plan(**_assumptions())
    for column, (purpose, heading) in zip(st.columns(2, gap="medium", border=True), _HEADINGS.items(), strict=True):
        with column:
            st.markdown(f"{heading}, label")
            st.header(found.headcount(purpose), anchor=False)
            show(planning.criteria(found, purpose))
    bullets(found.notes)


def _assumptions() -> dict[str, float]:
    kind = sticky(st.radio, "I predict", _KINDS, _EVENT, "plan:kind", horizontal=True)
    given = {}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if kind == _AMOUNT:
            given["r2"] = _number("r2", "Expected R²", 0.3, 0.001, 0.999, 0.05)
            given["mean"] = _number("mean", "Mean", 10.0, None, None, 1.0)
            given["sd"] = _number("sd", "Standard deviation", 5.0, 1e-6, None, 1.0)
        else:
            label = "Patients with the event (%)" if kind == _EVENT else "Risk by the horizon (%)"
            given["rate"] = _number("rate", label, 10.0, 0.01, 99.9, 1.0, help=None) / 100
            if kind == _TIME:
                given["horizon"] = _number("horizon", "Horizon", 5.0, 0.001, None, 1.0)
                given["follow_up"] = _number("follow_up", "Mean follow-up", 4.0, 0.001, None, 1.0)
            if sticky(st.selectbox, "Earlier papers give", ["An AUROC", "An R²"], "An AUROC", "plan:by") == "An AUROC":
                given["auroc"] = _number("auroc", "Expected AUROC", 0.8, 0.51, 0.99, 0.01)
            else:
                given["r2"] = _number("r2", "Expected Cox-Snell R²", 0.1, 0.001, 0.999, 0.01)
        given["predictors"] = _number("predictors", "Candidate predictors", 20, 1, 1_000_000, 1, format="%d")
    with st.expander("More settings"), st.container(horizontal=True, vertical_alignment="bottom"):
        for name, usual, most in [("calibration", 0.2, 2.0), ("discrimination", 0.1, 0.5)]:
            given[f"{name}_width"] = _number(f"{name}_width", f"Interval width for {name}", usual, 0.01, most, 0.01)
        if kind != _AMOUNT:
            look = {"value": None, "placeholder": "the event rate"}
            if threshold := _number("threshold", "Alert at a risk of (%)", None, 0.01, 99.9, 1.0, **look):
                given["threshold"] = threshold / 100
    return given


def _number(name: str, label: str, usual: Any, least: Any, most: Any, step: float, **look: Any) -> float:
    look = {"help": Assumptions.model_fields[name].description, "format": "%g"} | look
    return kept(
        st.number_input, label, usual, f"plan:{name}:{usual}", min_value=least, max_value=most, step=step, **look
    )


@explained()
def _from_study() -> None:
    if not (results := choose_run()):
        return
    with st.container(horizontal=True):
        outcome, method = choose_outcome(results), None
        if methods := learners(results, outcome):
            method = sticky(st.selectbox, "Method", methods, methods[0], "planned method", format_func=results.label)
    found = forecast(results, outcome, method)
    answer, *doubts = planning.outlook(results, found)
    st.markdown(f"#### {literal(answer)}", anchors=False)
    for doubt in doubts:
        st.warning(literal(doubt))
    show(planning.extended_curve(results, found))
