"""When an early warning raises an alert: the Train page's threshold and snooze."""

import streamlit as st

from cts_core.studies.study import Study
from cts_core.ui.shared.choices import kept
from cts_core.ui.shared.loading import design_of
from cts_core.ui.shared.study.audit import laid_out
from cts_core.ui.shared.study.steps import Keys
from cts_core.ui.shared.text import literal


def alerts_form(study: Study, earlier: Study | None, key: str) -> Keys:
    """The `threshold` and `snooze_hours` of a study that predicts all through a stay."""
    usual_points = _usual_points(study, key)
    outcomes = study.target.outcomes
    thresholds = {}
    with st.container(horizontal=True):
        for outcome in outcomes:
            before = earlier.target.threshold_for(outcome) if earlier else None
            which = f", for {literal(outcome)}" if len(outcomes) > 1 else ""
            if usual_points is None:
                threshold = risk_field(before, which, f"{key}:alert:{outcome}")
            else:
                score = study.source.reserved_columns() if study.source else []
                threshold = _points_field(before, usual_points, which, f"{key}:points:{score}:{outcome}")
            if threshold:
                thresholds[outcome] = threshold
        about = "After an alert, the same stay raises no other for this long. At 0, every high prediction is an alert."
        start = float(earlier.target.snooze_hours) if earlier else 0.0
        look = {"min_value": 0.0, "step": 1.0, "format": "%g", "width": 240, "help": about}
        snooze = kept(st.number_input, "Snooze after an alert (hours)", start, f"{key}:snooze", **look)
    return {"threshold": thresholds or None, "snooze_hours": snooze}


def risk_field(before: float | None, which: str, key: str) -> float | None:
    """A threshold that is typed as a percentage. `which` ends the label."""
    start = round(100 * before, 8) if before and before < 1 else None
    look = {"min_value": 0.01, "max_value": 99.99, "step": 1.0, "format": "%g", "value": None, "width": 240}
    about = "The risk from which on you would act. Left empty, it is the event rate."
    typed = kept(
        st.number_input, "Alert at a risk of (%)" + which, start, key, help=about, placeholder="the event rate", **look
    )
    return round(typed / 100, 10) if typed else None


def _points_field(before: float | None, usual: float, which: str, key: str) -> float | None:
    look = {"min_value": 0.01, "step": 1.0, "format": "%g", "value": None, "width": 240}
    about = f"The points from which on your ward acts. Left empty, it is {usual:g}, which few of the scores exceed."
    return kept(
        st.number_input, "Alert from (points)" + which, before, key, help=about, placeholder=f"{usual:g}", **look
    )


def _usual_points(study: Study, key: str) -> float | None:
    """If the study judges a score in its own points, those that raise an alert unless the user says."""
    if any(study.method(name).learns for name in study.methods):
        return None
    return design_of(laid_out(study, f"{key}:audit")).target.points_threshold
