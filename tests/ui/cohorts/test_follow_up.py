import numpy as np
import pandas as pd
import pytest

from cts_core.data.cohort import Cohort
from cts_core.ui.cohorts.outcomes import outcome_form
from tests.ui.forms import PREDICT, Form, editing


@pytest.fixture
def form(tmp_path):
    """Progression and death each have a time in months and a status."""
    progression, death, lost = np.random.default_rng(0).exponential([[90], [120], [200]], (3, 300)).round() + 1
    last = np.minimum(death, lost)
    columns = {"ptime": np.minimum(progression, last), "progressed": 1 * (progression <= last)}
    columns |= {"futime": last, "died": 1 * (death <= lost), "age": np.arange(300) % 40 + 40}
    pd.DataFrame(columns).to_csv(tmp_path / "stays.csv", index=False)
    form = Form(editing, outcome_form, cohort=Cohort(stays=tmp_path / "stays.csv"))
    answers = {PREDICT: "time-to-event", "Follow-up ends at": "ptime", "with the status in": "progressed"}
    for label, value in (answers | {"where the event is": ["1"], "Predict the risk within": 5}).items():
        form.set(label, value)
    return form


def can_add(form):
    return "Add this outcome" in [button.label for button in form.app.button]


def test_the_unit_of_follow_up_is_never_guessed_and_the_horizon_is_converted_to_it(form):
    assert not can_add(form)
    form.set("which is counted in", "months")
    assert form.app.get("plotly_chart")
    form.press("Add this outcome")
    outcome = form["cohort"].outcomes["progressed within 5 years"]
    assert (outcome.column, outcome.unit, outcome.horizon, outcome.competing) == ("ptime", "months", 60, [])


def test_a_competing_event_with_its_own_columns_must_be_complete(form):
    form.set("which is counted in", "months")
    form.set("A competing event has columns of its own", True)
    answers = {"Its follow-up ends at": "futime", "with its status in": "died", "where that event is": ["1"]}
    for label, value in answers.items():
        assert not can_add(form)
        form.set(label, value)
    form.press("Add this outcome")
    (rival,) = form["cohort"].outcomes["progressed within 5 years"].competing
    assert (rival.column, rival.status) == ("futime", "died")


def test_a_horizon_past_all_follow_up_is_refused(form):
    form.set("which is counted in", "days")
    assert form.app.error and not can_add(form)
