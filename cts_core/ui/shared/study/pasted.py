"""The part of the equation's form in which a table of coefficients is pasted."""

import numpy as np
import pandas as pd
import streamlit as st

from cts_core.models.equation import Equation
from cts_core.models.pasted import read_pasted
from cts_core.outcomes import read_outcome
from cts_core.ui.shared.choices import kept, sticky
from cts_core.ui.shared.study.steps import Choices, Keys, Unfinished
from cts_core.ui.shared.text import literal
from cts_core.ui.shared.widgets import table
from cts_core.wording import first_few

LINKS = {"logit": "Logistic", "cox": "Cox", "identity": "Linear"}
_RATIOS = {"logit": "Odds ratio", "cox": "Hazard ratio"}
_EXAMPLE = "Intercept   -5.1\nage   0.04\nlog(creatinine)   0.7\nFemale sex   -0.2"


def ask_pasted(local: Choices, target: Keys, earlier: Equation | None, key: str) -> Equation:
    """The equation that the user pastes. The box starts with the `earlier` one."""
    left, right = st.columns(2, gap="medium")
    about = "A line for each term: its name or formula, then its coefficient, odds ratio or hazard ratio."
    with left:
        look = {"placeholder": _EXAMPLE, "height": 200, "help": about}
        start = _typed(earlier) if earlier else ""
        text = kept(st.text_area, "Table of coefficients", start, f"{key}:table", **look)
    if not text.strip():
        raise Unfinished("Paste the paper's table of coefficients, or type a line for each term.")
    pasted, name = read_pasted(text), target["outcomes"][0]
    outcome = read_outcome(local.cohort, local.tables, name, target["event"].get(name))
    with st.container(horizontal=True, gap="medium"):
        links = ["logit", "cox"] if outcome.link.is_risk else ["identity"]
        timed = pasted.baseline_survival or (outcome.has_censoring and pasted.intercept is None)
        look = {"format_func": LINKS.get, "horizontal": True}
        link = sticky(st.radio, "Regression", links, links[-1 if timed else 0], f"{key}:link", **look)
        ratio = _RATIOS.get(link)
        scales = ["Coefficients", f"{ratio}s"] if ratio else ["Coefficients"]
        told = None if pasted.ratios is None and scales[1:] else scales[-1 if pasted.ratios else 0]
        scale = sticky(st.radio, "The numbers are", scales, told, f"{key}:scale:{told}", horizontal=True)
        if scale is None:
            raise Unfinished("Say whether the numbers are coefficients or ratios.")
        terms = pasted.coefficients(scale != scales[0])
        with right:
            table(listing(terms, ratio))
            if pasted.skipped:
                st.caption(literal(f"Skipped, for want of a number or as references: {first_few(pasted.skipped)}"))
        if link == "cox":
            about = "The chance of no event by your outcome's horizon, for a patient at the centre."
            keys = {"baseline_survival": _number(key, "Baseline survival", pasted.baseline_survival, about)}
            about = "The paper's mean sum of the terms, if its formula subtracts one. Otherwise 0."
            keys["centre"] = _number(key, "Centre", earlier.centre if earlier else 0.0, about)
        else:
            # Among ratios, a positive constant is the baseline odds.
            given, is_odds = pasted.intercept, scale != scales[0] and (pasted.intercept or 0) > 0
            about = "On the scale of the coefficients. If none was published, enter 0 and use the recalibrated model."
            keys = {"intercept": _number(key, "Intercept", float(np.log(given)) if given and is_odds else given, about)}
    return Equation.parse({"link": link, "terms": terms, **keys}, "the equation")


def _number(key: str, label: str, default: float | None, about: str) -> float:
    look = {"format": "%g", "help": about, "width": 170, "value": None}
    if (number := kept(st.number_input, label, default, f"{key}:{label}:{default}", **look)) is None:
        raise Unfinished(f"Enter the equation's {label.lower()}. {about}")
    return float(number)


def constant(equation: Equation) -> dict[str, float | None]:
    if equation.link == "cox":
        return {"Baseline survival": equation.baseline_survival}
    return {"Intercept": equation.intercept}


def _typed(equation: Equation) -> str:
    """The equation as a table that `read_pasted` reads back; nothing if it has parts that a table cannot hold."""
    if equation.baseline_hazards or equation.recalibration or equation.limits:
        return ""
    rows = {"Term": "Coefficient", **constant(equation), **equation.terms}
    return "\n".join(f"{term}\t{number}" for term, number in rows.items())


def listing(terms: dict[str, float], ratio: str | None) -> pd.DataFrame:
    rows = pd.DataFrame({"Term, as read": list(terms), "Coefficient": list(terms.values())})
    return rows.assign(**{ratio: np.exp(rows["Coefficient"].clip(upper=700))}) if ratio else rows
