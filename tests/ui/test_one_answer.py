"""One study has one answer, and a form shows what is saved."""

import random

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from cts_core import Results, Study, run
from cts_core.issues import Issue
from cts_core.messages import Message
from cts_core.studies.results.verdict import conclusion_of
from cts_core.workspace import jobs, store
from tests.studies.results.test_premises import with_findings, with_second_outcome
from tests.tasks.test_contract import study_for
from tests.ui.cohort_page import GLUCOSE, CohortPage, ward
from tests.ui.train_page import keep, start
from tests.ui.widgets import choose, find, plain, press, words

EQUATION = {"link": "logit", "intercept": -4.0, "terms": {"years": 0.04, "sugar": 0.001, "red": 0.1, "years > 80": 0.2}}


@pytest.fixture(autouse=True)
def training(home, monkeypatch):
    """Jobs run in this process. While `training["held"]` is set they do not run, as in a queue."""
    state = {"held": False}

    def start_job(folder):
        if state["held"]:
            jobs.RunFolder(folder).report(jobs.Status())
        else:
            run(folder / jobs.STUDY_FILE, folder)

    monkeypatch.setattr(jobs, "start", start_job)
    return state


def study_of(stored, **keys):
    cohort = stored.cohort.with_(variables=["age", "glucose"])
    protocol = {"kind": "holdout", "fractions": [1.0], "repeats": 1}
    values = {"methods": ["as-is", "linear"], "source": {"score": "risk"}, "protocol": protocol}
    return Study(**{"cohort": cohort, "target": {"outcomes": "mort"}} | values | keys)


def assert_one_answer(open_page, stored):
    results = Results(stored.folder)
    headline = results.verdict("mort").headline
    assert results.study.target.threshold == store.find_run(stored.key).study.target.threshold
    assert plain(open_page("3_Compare.py", run=stored.key).header[0].value) == headline
    assert headline in words(open_page("app.py"))
    assert headline in words(open_page("7_Report.py", run=stored.key))
    recommended = [
        label for label in find(open_page("6_Models.py", run=stored.key).selectbox, "Model").options if "(rec" in label
    ]
    method = results.verdict("mort").method
    assert [results.manifest.label(method) in label for label in recommended] == [True] * len(recommended)


@pytest.mark.slow
def test_a_risk_that_is_only_tried_changes_no_page(open_page):
    stored = store.start_run(study_of(keep("ward", ward())))
    results = Results(stored.folder)
    tried = results.with_threshold(0.95).verdict("mort").headline
    assert tried != results.verdict("mort").headline
    page = open_page("3_Compare.py")
    choose(page, "select_slider", "Alert at a risk of", 0.95)
    assert f"The advice would be: {tried}" in words(page)
    assert plain(page.header[0].value) == results.verdict("mort").headline
    assert_one_answer(open_page, stored)

    press(page, "Keep 95%")
    assert Results(stored.folder).verdict("mort").headline == tried
    assert_one_answer(open_page, stored)


def test_a_repeat_shows_and_keeps_the_risk_the_equation_and_its_columns(open_page, training):
    training["held"] = True
    stored = keep("ward", ward(risk=None))
    equation = EQUATION | {"units": {"sugar": "mg/dL"}}
    source = {"equation": equation, "columns": {"years": "age", "sugar": "glucose", "red": 'team in ("red")'}}
    target = {"outcomes": "mort", "threshold": {"mort": 0.15}}
    first = store.start_run(study_of(stored, source=source, methods=["as-is"], target=target))
    press(open_page("3_Compare.py"), "Repeat with changes")

    page = open_page("2_Train.py", cohort=stored.key)
    assert find(page.text_input, "Alert at a risk of").value == "15"
    assert page.dataframe[0].value["Coefficient"].tolist() == list(EQUATION["terms"].values())
    assert [find(page.selectbox, name).value for name in ("years", "sugar")] == ["age", "glucose"]
    assert find(page.text_input, "Formula").value == 'team in ("red")'
    choose(page, "text_input", "Seed", "7")
    again = start(page)
    assert again.target.threshold == {"mort": 0.15}
    assert again.source.columns == first.study.source.columns
    assert again.source.published.with_(units=equation["units"]) == first.study.source.published


def test_a_repeat_brings_back_nothing_that_was_taken_out_of_the_cohort(open_page, training):
    training["held"] = True
    stored = keep("ward", ward(risk=None))
    high = {"kind": "column", "column": "marker", "above": 5}
    stored = stored.update(cohort=stored.cohort.with_(missing={"age": ["55"]}, outcomes={"high": high}))
    study = study_of(stored, source=None, methods=["linear"])
    store.start_run(study.with_(cohort=study.cohort.with_(missing={"age": ["55"], "glucose": ["7"]})))
    stored.commit(stored.version(stored.cohort.without("high").with_(missing=[])))
    press(open_page("3_Compare.py"), "Repeat with changes")
    again = start(open_page("2_Train.py", cohort=stored.key)).cohort
    assert (again.missing, again.outcomes) == ({"glucose": ["7"]}, {})


def test_a_repeat_can_correct_one_coefficient(open_page, training):
    training["held"] = True
    stored = keep("ward", ward(risk=None))
    equation = {"link": "logit", "intercept": -4.0, "terms": {"age": 0.4, "age > 80": -0.2}}
    store.start_run(study_of(stored, source={"equation": equation}, methods=["as-is"]))
    press(open_page("3_Compare.py"), "Repeat with changes")
    page = open_page("2_Train.py", cohort=stored.key)
    choose(page, "selectbox", "Which equation", "Type or paste one")
    choose(page, "text_area", "Table of", find(page.text_area, "Table of").value.replace("0.4", "0.04"))
    published = start(page).source.published
    assert (published.intercept, published.terms) == (-4, {"age": 0.04, "age > 80": -0.2})


def test_an_answer_follows_its_source_through_a_new_name_but_not_to_another_column(open_page, training):
    training["held"] = True
    keep("ward", ward(vendor=lambda table: table["risk"] * 100, points=lambda table: table["age"] // 3))
    page = open_page("2_Train.py")
    choose(page, "multiselect", "Outcomes to predict", ["mort"])
    choose(page, "radio", "Approach", "Check a model as it is")
    choose(page, "radio", "What to check", "score")
    choose(page, "selectbox", "Column with the score", "risk")
    press(page, "Add another source")
    [each for each in page.radio if each.label == "What to check"][1].set_value("score").run()

    def second_score(column):
        [each for each in page.selectbox if each.label == "Column with the score"][1].set_value(column).run()

    second_score("vendor")
    choose(page, "checkbox", "I confirm", True)
    press(page, "It is in percent")
    choose(page, "text_input", "Name of source 2", "theirs")
    assert "It is in percent." in words(page)
    second_score("points")
    assert "It is in percent." not in words(page)
    second_score("vendor")
    assert start(page).sources["theirs"].scale == "percent"


def test_a_match_lapses_when_its_unit_is_corrected(open_page, training):
    donor = keep("donor", ward(seed=1, glucose=None, glu=ward(seed=1)["glucose"] * GLUCOSE))
    local = keep("ward", ward())

    def train():
        page = open_page("2_Train.py", cohort=local.key)
        choose(page, "multiselect", "Outcomes to predict", ["mort"])
        choose(page, "radio", "Borrow from", "cohort")
        choose(page, "selectbox", "Source cohort", donor.key)
        return page

    press(train(), "Confirm these matches")
    assert train().dataframe[0].value["State"].tolist() == ["confirmed"]
    local.commit(local.version(local.cohort.with_(units={"glucose": "other"})))
    assert not [each for each in train().dataframe if "confirmed" in list(each.value.get("State", []))]


class Workspace:
    """A user who edits, reloads and cancels at random, and a record of what they have agreed to."""

    def __init__(self, open_page, training, seed):
        self.draw, self.open_page, self.training = random.Random(seed), open_page, training
        self.page = CohortPage(open_page)
        self.page.add(ward(400), outcomes={"high": {"kind": "column", "column": "glucose", "above": 8.05}})
        self.run = store.start_run(study_of(self.page.stored))
        self.saved, self.previous = {"site": "", "rows": 400, "hour": None}, None
        self.threshold = None

    def step(self):
        actions = [self.set_site, self.set_hour, self.export, self.bad_export, self.go_back, self.try_risk]
        self.draw.choice(actions)()
        if self.draw.random() < 0.5:
            self.page.reload()

    def decide(self, **changes):
        """Apply or discard whatever is waiting, perhaps after a reload."""
        if not self.page.stored.waiting:
            return
        if self.draw.random() < 0.3:
            self.page.reload()
        if not changes or self.draw.random() < 0.4:
            self.page.press("Discard the change")
            return
        for answer in ("Go on without", "It is now in mg/dL", "It is in mmol/L again"):
            if self.page.can(answer):
                self.page.press(answer)
        self.page.press("Apply the change")
        self.previous, self.saved = self.saved, self.saved | changes

    def set_site(self):
        site = self.draw.choice(["", "team", "age"])
        self.page.open("Files and roles")
        self.page.choose("selectbox", "Hospital or region", site)
        self.page.press("Save the changes")
        self.decide(site=site)

    def set_hour(self):
        hour = self.draw.choice([None, 12.0, 24.0])
        self.page.open("Files and roles")
        self.page.choose("text_input", "Prediction time", f"{hour:g}" if hour else "")
        if self.page.can("Show what is saved") and self.draw.random() < 0.3:
            self.page.press("Show what is saved")
            return
        self.page.press("Save the changes")
        self.decide(hour=hour)

    def export(self):
        rows, factor = self.draw.choice([100, 400]), self.draw.choice([1, GLUCOSE])
        self.page.export(ward(400, glucose=lambda table: table["glucose"] * factor).head(rows))
        self.decide(rows=rows)

    def bad_export(self):
        self.page.export(self.draw.choice([ward(glucose=None), b"id,age\n1,2,3\n", b"\x00\x01", ward(id=1)]))
        assert not self.page.can("Apply the change")
        self.decide()

    def go_back(self):
        self.page.open("Previous version")
        if self.previous:
            self.page.press("Go back")
            self.previous, self.saved = self.saved, self.previous

    def try_risk(self):
        risk = self.draw.choice([each for each in (0.02, 0.15, 0.95) if each != self.threshold])
        page = self.open_page("3_Compare.py")
        choose(page, "select_slider", "Alert at a risk of", risk)
        ending = self.draw.choice(["leave", "keep", "cancel"])
        if ending == "leave":
            return
        self.training["held"] = ending == "cancel"
        press(page, "Keep ")
        if ending == "cancel":
            press(self.open_page("3_Compare.py"), "Keep the finished results")
        else:
            self.threshold = risk

    def check(self):
        cohort = self.page.stored.cohort
        stays = cohort.load().stays
        assert {"site": cohort.site or "", "rows": len(stays), "hour": cohort.window_hours} == self.saved
        assert stays["high"].sum() == ward(400).head(len(stays))["glucose"].gt(8.05).sum()
        self.page.open("Files and roles")
        assert len(self.page.app.tabs) == 9 and not self.page.app.error
        assert self.page.value("selectbox", "Hospital or region") == self.saved["site"]
        hour = self.page.value("text_input", "Prediction time")
        assert (float(hour) if hour else None) == self.saved["hour"]
        needed = self.page.stored.files() | set(self.run.study.files())
        assert set(self.page.stored.folder.rglob("*.csv")) == needed
        assert Results(self.run.folder).study.target.threshold_for("mort") == self.threshold
        assert_one_answer(self.open_page, self.run)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in (1, 2))])
def test_random_edits_reloads_and_cancels_lose_nothing(open_page, training, seed):
    workspace = Workspace(open_page, training, seed)
    for _ in range(10):
        workspace.step()
        workspace.check()


@pytest.mark.slow
def test_one_click_repeats_a_study_without_a_predictor_that_it_rests_on(open_page, tmp_path):
    first = store.start_run(with_second_outcome(tmp_path), "Ward")
    results = Results(first.folder)
    page = open_page("3_Compare.py")
    assert conclusion_of(results.verdict()).reliance in words(page)
    press(page, "Repeat without relapse")
    again = store.runs()[0]
    assert (again.name, again.study.cohort.ignore) == ("Ward (without relapse)", ["relapse"])
    assert find(page.selectbox, "Study").value == again.key


@pytest.mark.slow
@pytest.mark.parametrize("task", ["Validate", "Monitor", "CompareUpdates"])
def test_every_page_with_the_answer_states_what_is_assumed(open_page, tmp_path, task):
    stored = store.start_run(study_for(task, tmp_path))
    with_findings(Results(stored.folder), Issue("any", Message("All were followed."), stops=False, assumed=True))
    for file in ["app.py", "3_Compare.py", *(["4_Drift.py"] if task != "Validate" else [])]:
        assert "All were followed." in words(open_page(file)), file


@pytest.mark.slow
def test_models_says_that_the_recommended_model_is_miscalibrated(open_page):
    draw = np.random.default_rng(0)
    marker = draw.normal(size=2000)
    is_tested = np.arange(2000) < 1000
    died = draw.random(2000) < expit(1.5 * marker - np.where(is_tested, 2, 1))
    stays = pd.DataFrame({"marker": marker, "part": np.where(is_tested, "test", "train"), "died": 1 * died})
    cohort = keep("ward", stays).cohort.with_(variables=["marker"])
    protocol = {"test_where": {"part": "test"}, "fractions": [1.0]}
    stored = store.start_run(Study(methods=["linear"], cohort=cohort, target={"outcomes": "died"}, protocol=protocol))
    assert "recalibrate them before quoting them" in words(open_page("6_Models.py", run=stored.key))


@pytest.mark.slow
def test_models_warns_of_a_miscalibrated_model_that_is_not_recommended(open_page):
    draw = np.random.default_rng(0)
    marker = draw.normal(size=2000)
    stays = pd.DataFrame({"marker": marker, "died": 1 * (draw.random(2000) < expit(1.5 * marker - 2))})
    cohort = keep("ward", stays).cohort.with_(variables=["marker"])
    sources = {
        name: {"equation": {"link": "logit", "intercept": intercept, "terms": {"marker": 1.5}}}
        for name, intercept in {"right": -2, "high": -1}.items()
    }
    stored = store.start_run(Study(methods=["as-is"], cohort=cohort, target={"outcomes": "died"}, sources=sources))
    page = open_page("6_Models.py", run=stored.key)
    assert "before quoting them" not in words(page)
    (models,) = (box for box in page.selectbox if box.label == "Model")
    assert "before quoting them" in words(models.select_index(1).run())
