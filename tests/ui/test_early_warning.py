"""Predictions all through a stay, on Home, Cohorts, Train and Models."""

import numpy as np
import pytest

import cts_core as cts
from cts_core.data.simulated import write_cohort
from cts_core.data.simulated_ward import KEYS, OUTCOME, simulate_ward, write_ward
from cts_core.methods import METHODS
from cts_core.report.models import over_time
from cts_core.studies.results import Results
from cts_core.workspace import demo, jobs, store, uploads
from tests.browser import CHROMIUM
from tests.ui.cohort_page import CohortPage
from tests.ui.home.test_page import leads_to
from tests.ui.train_page import start
from tests.ui.widgets import choose, find, press, words

pytestmark = pytest.mark.slow
TRAIN = "2_Train.py"


@pytest.fixture
def idle(home, monkeypatch):
    monkeypatch.setattr(jobs, "start", lambda folder: None)


def keep_ward(**keys):
    return store.add_cohort("Ward", lambda folder: write_ward(folder, 500).with_(**keys), confirmed=True)


def test_a_cohort_is_switched_with_its_outcomes_and_back(idle, open_page):
    fixed = {OUTCOME: {"kind": "event", "column": "deteriorated_hour", "to_hour": 48}}
    keep_ward(rolling=None, window_hours=24, outcomes=fixed)
    page = CohortPage(open_page)
    page.open("Early warning")
    page.choose("text_input", "Hours between predictions", 4)
    page.choose("text_input", "The events that are defined already", 8)
    page.press("Predict all through a stay")
    assert page.effects()["Prediction time"] == ("hour 24", "every 4 hours, from hour 4")
    page.press("Apply the change")
    cohort = page.stored.cohort
    assert (cohort.rolling.every_hours, cohort.window_hours, cohort.timed_outcome(OUTCOME).within) == (4, None, 8)
    page.open("Early warning")
    page.press("Go back to one prediction a stay")
    page.press("Apply the change")
    assert (page.stored.cohort.rolling, page.stored.cohort.window_hours) == (None, 24)


def test_an_outcome_within_hours_is_defined_and_counted_by_stay(idle, open_page):
    keep_ward(outcomes={})
    page = CohortPage(open_page)
    page.open("Define an outcome")
    page.choose("selectbox", "whose time is in", "deteriorated_hour")
    page.choose("text_input", "within (hours)", 6)
    assert f"500 stays at risk, {simulate_ward(500)[0]['deteriorated_hour'].count()} events" in words(page.app)
    page.press("Add this outcome")
    assert page.stored.cohort.timed_outcome("deteriorated_hour event").within == 6


@pytest.mark.parametrize(
    ("score", "label", "typed", "threshold"),
    [("warning_points", "Alert from (points)", 5, 5), ("vendor_risk", "Alert at a risk", 5, 0.05)],
)
def test_a_timed_score_is_judged_with_a_threshold_in_its_own_terms(idle, open_page, score, label, typed, threshold):
    ward = keep_ward(rolling={}, window_hours=None)
    assert leads_to(open_page("app.py"), "An early warning") == ("Train", {"have": "warning", "cohort": ward.key})
    page = open_page(TRAIN, have="warning")
    choose(page, "selectbox", "Your patients", "")
    choose(page, "selectbox", "Column with the score", score)
    choose(page, "text_input", label, typed)
    choose(page, "text_input", "Snooze", 8)
    press(page, "Start training")
    study = store.runs()[0].study
    assert (study.methods, study.source.score) == (["as-is"], score)
    assert (study.target.threshold_for(OUTCOME), study.target.snooze_hours) == (threshold, 8)


def test_training_offers_only_what_predicts_repeatedly_and_proposes_the_clock(idle, open_page):
    keep_ward()
    page = open_page(TRAIN)
    choose(page, "multiselect", "Your patients: hospital is", ["B"])
    assert find(page.multiselect, "Outcomes to predict").options == [OUTCOME]
    assert not {"A built-in model", "An equation"} & set(find(page.radio, "Borrow from").options)
    assert METHODS["timenet"].label not in find(page.multiselect, "Methods").options
    assert {"auto", "clock"} <= set(start(page).methods)


def test_a_study_without_times_is_told_which_controls_to_set(idle, open_page):
    keep_ward(rolling={}, window_hours=None)
    page = open_page(TRAIN)
    choose(page, "selectbox", "Your patients", "")
    choose(page, "radio", "Borrow from", "nothing")
    assert "“Hours between predictions”" in words(page) and "every_hours" not in words(page)


def test_an_ordinary_table_meets_none_of_it(idle, open_page):
    store.add_cohort("Plain", lambda folder: write_cohort(folder, 300).with_(events=None), confirmed=True)
    title, address = leads_to(open_page("app.py"), "An early warning")
    assert (title, address["add"]) == ("Cohorts", "1")
    assert "Early warning" not in [tab.label for tab in open_page("1_Cohorts.py").tabs]
    page = open_page(TRAIN)
    choose(page, "selectbox", "Your patients", "")
    assert "Time since admission (clock)" not in find(page.multiselect, "Methods").options
    assert not [field for field in page.text_input if field.label.startswith(("Alert", "Snooze"))]


def test_the_demo_runs_on_a_simulated_ward_of_its_own(idle, open_page):
    press(open_page("app.py"), "Try an early warning")
    (ward,) = store.cohorts()
    assert ward.is_demo and store.runs()[0].study == demo.study(demo.WARNING, ward.cohort)
    assert ward.cohort.rolling.every_hours == 2


def test_running_stays_are_listed_by_their_latest_risk_and_one_is_followed(home, open_page, tmp_path):
    stays, events = simulate_ward(500)
    keys = {"rolling": {"every_hours": 2}, "kind": "holdout", "fractions": [1.0], "repeats": 1, "threshold": 0.02}
    model = cts.compare(stays, OUTCOME, events=events, methods=["linear"], **keys, **KEYS).model(OUTCOME, "linear")
    model.save(tmp_path / "warning.cts")
    uploads.add_model("warning.cts", (tmp_path / "warning.cts").read_bytes())
    stays, events = simulate_ward(6, seed=1)
    page = open_page("6_Models.py", model="received")
    assert "every 2 hours, from hour 2" in words(page) and "One patient" not in [tab.label for tab in page.tabs]
    for label, table in [("New patients", stays), ("Their measurements", events)]:
        choose(page, "file_uploader", label, (f"{label}.csv", table.to_csv(index=False).encode(), "text/csv"))

    scored = model.score(stays, events)
    latest = scored.table.groupby("id")["prediction"].last().sort_values(ascending=False)
    assert page.dataframe[0].value["id"].tolist() == latest.index.tolist()
    np.testing.assert_allclose(page.dataframe[0].value["prediction"], 100 * latest)
    stay = find(page.selectbox, "Follow the stay").value
    risks, threshold = over_time(scored, stay).figure.data
    assert stay == latest.index[0] and list(threshold.y) == [2, 2]
    np.testing.assert_allclose(risks.y, 100 * scored.table.query("id == @stay")["prediction"])


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH")
@pytest.mark.exhaustive
def test_a_newcomer_with_stays_and_timed_scores_gets_the_score_judged(visit, home, tmp_path):
    stays, events = simulate_ward(500)
    stays[["stay_id", "deteriorated_hour"]].to_csv(tmp_path / "stays.csv", index=False)
    events[["stay_id", "hour", "warning_points"]].to_csv(tmp_path / "scores.csv", index=False)
    user = visit(home)
    user.follow("An early warning")
    user.upload("The stays", tmp_path / "stays.csv")
    user.upload("Scores and measurements over time", tmp_path / "scores.csv")
    user.sees("Stay id in this file")
    user.press("Confirm the columns")
    user.pick("whose time is in", "deteriorated_hour")
    user.press("Add this outcome")
    user.follow("Next: judge the score")
    user.type("Alert from (points)", 5)
    user.press("Start training")
    user.wait_for_training()
    user.check()

    onset = events["stay_id"].map(stays.set_index("stay_id")["deteriorated_hour"])
    is_timely = (onset - events["hour"]).round(9).between(0, 12, inclusive="right") & (events["warning_points"] >= 5)
    caught = events["stay_id"][is_timely].nunique() / stays["deteriorated_hour"].count()
    scores = Results(store.runs()[0].folder).scores.set_index("metric")
    assert scores["estimate"]["detected"] == pytest.approx(caught, abs=1e-4)
