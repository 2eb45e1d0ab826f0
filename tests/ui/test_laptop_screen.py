"""What has to be within reach on a laptop's screen, in Chromium."""

import pandas as pd
import pytest
from playwright.sync_api import expect

from benchmarks import pages
from cts_core.data.simulated import write_cohort
from cts_core.runner import run
from cts_core.studies.study import Study
from cts_core.workspace import demo, jobs, store
from tests.browser import CHROMIUM

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH")


def test_a_risk_for_an_alert_can_be_kept_without_scrolling(visit, home, monkeypatch):
    monkeypatch.setattr(jobs, "start", lambda folder: run(Study.load(folder / jobs.STUDY_FILE), folder))
    cohort = demo.cohort(600).cohort.with_(variables=["age", "lactate"])
    study = Study(methods=["linear"], cohort=cohort, target={"outcomes": "mortality"}, protocol={"fractions": [1]})
    store.start_run(study, "Ward")

    user = visit(home, "Compare")
    user.press("Change the risk for an alert")
    user.page.get_by_test_id("stPopoverBody").get_by_role("slider").press("ArrowRight")
    user.settle()
    expect(user.page.get_by_role("button", name="for this study")).to_be_in_viewport(ratio=1)
    expect(user.page.get_by_text("The advice would be")).to_be_in_viewport(ratio=1)


def test_a_question_on_train_is_answered_until_training_can_start(visit, home, tmp_path):
    stays = pd.read_csv(write_cohort(tmp_path, 400).stays)[["stay_id", "patient_id", "age", "mortality"]]
    stays.assign(marker=stays["mortality"] + stays["age"] / 1000).to_csv(tmp_path / "ward.csv", index=False)

    user = visit(home, "Cohorts")
    user.add_cohort(tmp_path / "ward.csv")
    user.turn_to("Train")
    user.tick("No source")
    user.tick("I confirm")
    start = user.main.get_by_role("button", name="Start training")
    expect(start).to_be_disabled()
    pages.leave_out_what_stops(user)
    expect(start).to_be_enabled()
