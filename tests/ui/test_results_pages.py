import json
import shutil

import numpy as np
import pandas as pd
import pytest

from cts_core.runner import run
from cts_core.storage import APP_ROOT
from cts_core.studies.results import Results
from cts_core.studies.study import Study
from cts_core.workspace import demo, jobs, store
from tests.ui.widgets import choose, find, press, words

pytestmark = pytest.mark.slow

PAGES = ["app.py", *sorted(path.name for path in APP_ROOT.glob("pages/*.py"))]


def train_here(folder):
    run(Study.load(folder / jobs.STUDY_FILE), folder)


@pytest.fixture(scope="module")
def trained_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CTS_HOME", str(folder := tmp_path_factory.mktemp("trained")))
        patch.setattr(jobs, "start", train_here)
        study = Study(
            methods=["pooled", "linear"],
            cohort=demo.cohort(500).cohort.with_(variables=["age", "sex", "lactate", "creatinine"]),
            target={"outcomes": ["mortality", "icu_days"], "where": {"hospital": "B"}},
            source={"where": {"hospital": "A"}},
            protocol={"fractions": [0.01, 0.5, 1.0], "repeats": 2, "test_fraction": 0.5},
        )
        store.start_run(study, "First study")
    return folder


@pytest.fixture
def stored(trained_home, home, monkeypatch):
    shutil.copytree(trained_home, home)
    monkeypatch.setattr(jobs, "start", train_here)
    return store.runs()[0]


@pytest.mark.parametrize("file", PAGES)
def test_every_page_of_an_empty_workspace_says_what_to_do(home, open_page, file):
    page = open_page(file)
    assert page.title and not page.error
    assert page.main.get("page_link") or page.main.get("file_uploader") or page.main.radio


@pytest.mark.parametrize("file", PAGES)
def test_every_page_opens_on_a_finished_study(stored, open_page, file):
    page = open_page(file)
    assert page.title and not page.error


def test_compare_leads_with_the_verdict_and_explains_what_could_not_be_fitted(stored, open_page):
    page = open_page("3_Compare.py")
    assert words(page).startswith(Results(stored.folder).verdict("mortality").headline)
    assert "Simulated data" in words(page)
    choose(page, "select_slider", "Share", 0.01)
    assert "Too few events at this fraction" in page.warning[0].value


@pytest.mark.parametrize("outcome", ["mortality", "icu_days"])
def test_every_tab_and_metric_shows_something(stored, open_page, outcome):
    page = open_page("3_Compare.py")
    choose(page, "selectbox", "Outcome", outcome)
    for metric, about in Results(stored.folder).manifest.metrics(outcome).items():
        choose(page, "selectbox", "Any metric", metric)
        assert f"{about.label} as local data grow" in words(page) and not page.error
        assert find(page.segmented_control, "Metric").value == metric
    for label in [tab.label for tab in page.tabs]:
        page.session_state["compare tabs"] = label
        assert not page.run().exception and not page.error
        assert [tab.label for tab in page.tabs if tab.get("download_button") or tab.info] == [label]


def test_the_slider_shows_the_scores_of_its_fraction(stored, open_page):
    page = open_page("3_Compare.py")
    scores = Results(stored.folder).scores.query("metric == 'auroc' and method == 'linear'").set_index("fraction")
    for fraction in (0.5, 1.0):
        choose(page, "select_slider", "Share", fraction)
        assert page.tabs[0].dataframe[0].value["AUROC"][1].startswith(f"{scores['estimate'][fraction]:.3f}")


def test_a_fraction_that_is_missing_can_be_added_to_the_same_study(stored, open_page):
    page = open_page("3_Compare.py")
    choose(page, "select_slider", "Share", 0.75)
    press(page, "Train 75% only")
    assert [each.study.protocol.fractions for each in store.runs()] == [[0.01, 0.5, 0.75, 1.0]]
    assert "At 75%, each model learnt from" in words(page)


def test_an_interrupted_study_is_marked_and_can_be_resumed(stored, open_page):
    jobs.Status("running").write(stored.folder / "status.json")
    page = open_page("3_Compare.py")
    assert words(page).startswith("So far")
    press(page, "Resume training")
    assert stored.status().state == "finished" and "So far" not in words(page)


def test_a_study_can_be_renamed_reopened_and_deleted(stored, open_page):
    choose(open_page("3_Compare.py"), "text_input", "Name", "Ward 7")
    page = open_page("app.py")
    assert f"run={stored.key}" in find(page.get("page_link"), "**Ward 7").proto.query_string
    assert Results(stored.folder).verdict("mortality").headline[1:] in words(page)

    page = open_page("3_Compare.py")
    press(page, "Delete this study")
    press(page, "Delete for good")
    assert not stored.folder.exists() and "There is no study yet" in words(page)


@pytest.fixture
def newer(stored):
    return store.start_run(
        stored.study.with_(methods=["linear"], protocol={"fractions": [0.5, 1], "repeats": 1}), "New"
    )


@pytest.mark.parametrize("file", ["3_Compare.py", "4_Drift.py", "5_Relevance.py", "7_Report.py"])
def test_the_address_chooses_the_study_and_every_link_carries_it(stored, newer, open_page, file):
    page = open_page(file, run=stored.key)
    assert find(page.selectbox, "Study").value == stored.key
    assert all(f"run={stored.key}" in link.proto.query_string for link in page.get("page_link"))
    choose(page, "selectbox", "Study", newer.key)
    assert page.query_params == {"run": newer.key}
    assert all(f"run={newer.key}" in link.proto.query_string for link in page.get("page_link"))

    stored.delete()
    page = open_page(file, run=stored.key)
    assert words(page).startswith("**Clinical") and "study at this address has been deleted" in words(page)
    assert find(page.selectbox, "Study").value is None and not page.button


def test_the_share_and_the_authors_belong_to_their_study_and_survive_a_reload(stored, newer, open_page):
    page = open_page("3_Compare.py", run=stored.key)
    choose(page, "select_slider", "Share", 0.5)
    choose(page, "selectbox", "Study", newer.key)
    assert find(page.select_slider, "Share").value == 1
    assert find(open_page("3_Compare.py", run=stored.key).select_slider, "Share").value == 0.5

    choose(open_page("7_Report.py", run=stored.key), "text_input", "Authors", "Ward 7")
    authors = [find(open_page("7_Report.py", run=each.key).text_input, "Authors").value for each in (stored, newer)]
    assert authors == ["Ward 7", ""]


def test_cross_validation_does_not_read_as_more_patients_than_there_are(stored, open_page):
    protocol = {"kind": "k-fold", "folds": 2, "fractions": [1], "repeats": 1}
    folded = store.start_run(stored.study.with_(methods=["linear"], protocol=protocol))
    text, size = words(open_page("3_Compare.py")), Results(folded.folder).record.test_size("mortality")
    assert f"All your patients ({size.stays} stays, {size.events} events) were tested in turn" in text
    assert "cross-validation" in text and "tested on others" not in text


def test_compare_draws_three_methods_at_first_and_others_on_request(stored, open_page):
    def drawn():
        labels = json.loads(page.get("plotly_chart")[0].proto.spec)["layout"]["annotations"]
        return {label["text"].replace("<br>", " ") for label in labels}

    results = Results(stored.extend(methods=["as-is", "recalibrated"]).folder)
    page = open_page("3_Compare.py")
    choose(page, "segmented_control", "Metric", "auroc")
    assert len(drawn()) == 3
    assert {results.manifest.label(results.verdict().choice.method), results.manifest.label("linear")} <= drawn()
    choose(page, "pills", "Methods shown", results.methods)
    assert drawn() == set(map(results.manifest.label, results.methods))
    choose(page, "segmented_control", "Metric", "balanced_accuracy")
    assert "Balanced accuracy as local data grow" in words(open_page("3_Compare.py"))


def test_a_validation_shows_calibration_and_offers_the_recalibration_that_it_advises(
    home, open_page, tmp_path, monkeypatch
):
    monkeypatch.setattr(jobs, "start", train_here)
    random = np.random.default_rng(0)
    risk = random.beta(1.5, 3, 600)
    table = {"age": random.integers(40, 90, 600), "vendor": risk, "died": 1 * (random.random(600) < risk / 2)}
    pd.DataFrame(table).to_csv(tmp_path / "stays.csv", index=False)
    cohort = {"stays": tmp_path / "stays.csv", "variables": ["age"]}
    store.start_run(Study(methods=["as-is"], cohort=cohort, target={"outcomes": "died"}, source={"score": "vendor"}))
    page = open_page("3_Compare.py")
    assert "Perfect calibration" in page.get("plotly_chart")[0].proto.spec
    assert [slider.label for slider in page.select_slider] == ["Alert at a risk of"]
    press(page, "Compare it with the recalibrated model")
    page = open_page("3_Compare.py")
    assert page.header[0].value.startswith("Recalibrate")
    assert "Perfect calibration" in page.get("plotly_chart")[0].proto.spec
    choose(page, "segmented_control", "Metric", "auroc")
    assert "Perfect calibration" not in page.get("plotly_chart")[0].proto.spec


def test_recalibration_is_offered_for_one_source_while_another_is_advised(home, open_page, tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "start", train_here)
    random = np.random.default_rng(0)
    risk = random.beta(1.5, 3, 1200)
    table = {"age": random.integers(40, 90, 1200), "ours": risk / 2, "vendor": risk}
    pd.DataFrame(table).assign(died=1 * (random.random(1200) < risk / 2)).to_csv(tmp_path / "stays.csv", index=False)
    cohort = {"stays": tmp_path / "stays.csv", "variables": ["age"]}
    sources = {name: {"score": name} for name in ("ours", "vendor")}
    store.start_run(Study(methods=["as-is"], cohort=cohort, target={"outcomes": "died"}, sources=sources))
    page = open_page("3_Compare.py")
    assert page.header[0].value == "Use “ours” as it is."
    press(page, "Compare it with the recalibrated model")
    assert "recalibrated@vendor" in Results(store.runs()[0].folder).methods


def test_no_sections_is_no_report(stored, open_page):
    page = open_page("7_Report.py")
    choose(page, "pills", "Sections", [])
    assert find(page.button, "Download the PDF").disabled and "at least one" in words(page)


def test_a_study_stops_saying_that_it_is_unfinished(stored, open_page):
    jobs.Status("running").write(stored.folder / "status.json")
    pages = [open_page("3_Compare.py"), open_page("7_Report.py")]
    stored.resume()
    for page in pages:
        assert "So far" not in words(page.run()) and "not finished" not in words(page)


def test_training_can_be_cancelled_from_the_page(home, open_page):
    study = demo.study(demo.DEMO, demo.cohort(1000).cohort)
    started = store.start_run(study.with_(protocol=study.protocol.with_(repeats=50)))
    try:
        press(page := open_page("3_Compare.py"), "Cancel")
        assert started.status().state == "cancelled"
        assert find(page.button, "Resume training")
    finally:
        started.cancel()
