import tempfile

import numpy as np
import pandas as pd
import psutil
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import cts_core as cts
from cts_core.studies.drift import alarms
from tests.patients import PREDICTORS, simulated_patients


def score_of(results, method, metric="auroc"):
    return results.performance(results.outcomes[0]).set_index(["method", "metric"]).loc[(method, metric), "estimate"]


def test_a_score_is_validated_on_every_patient(patients):
    results = cts.validate(patients, "died", score="risk")
    assert score_of(results, "as-is") == pytest.approx(roc_auc_score(patients["died"], patients["risk"]))
    assert results.verdict().answer == "as-is"


def test_a_column_that_the_model_does_not_read_is_not_judged(patients):
    with_leak = patients.assign(palliated=patients["died"] * 3.5)
    assert cts.validate(with_leak, "died", score="risk").verdict().answer == "as-is"


@pytest.fixture(scope="module")
def their_pipeline(other_hospital):
    columns = make_column_transformer((SimpleImputer(), ["age", "lactate"]), (OneHotEncoder(), ["sex", "ward"]))
    pipeline = make_pipeline(columns, LogisticRegression(max_iter=1000))
    return pipeline.fit(other_hospital[["ward", "lactate", "sex", "age"]], other_hospital["died"])


def test_a_pipeline_is_validated_on_its_own_risks(patients, their_pipeline):
    results = cts.validate(patients.assign(palliated=patients["died"] * 3.5), "died", model=their_pipeline)
    risks = their_pipeline.predict_proba(patients[their_pipeline.feature_names_in_])[:, 1]
    assert np.sort(results.predictions["prediction"]) == pytest.approx(np.sort(risks))


def test_a_model_of_cts_is_validated_on_its_own_risks(patients, other_hospital):
    model = cts.compare(other_hospital, "died", PREDICTORS, methods="linear", folds=2).model("died", "linear")
    results = cts.validate(patients.assign(palliated=patients["died"] * 3.5), "died", model=model)
    assert np.sort(results.predictions["prediction"]) == pytest.approx(np.sort(model.predict(patients)["prediction"]))


@pytest.mark.slow
def test_a_pipeline_is_blended_and_monitored(patients, their_pipeline):
    compared = cts.compare(patients, "died", PREDICTORS, their_pipeline, folds=2)
    assert compared.facts("died").set_index("fact").loc["Weight of the source as it is", "value"] > 0
    watched = cts.monitor(patients, "died", their_pipeline, period="admitted", period_unit="quarter")
    assert len(watched.predictions) == len(patients) and len(watched.periods) == 4


@pytest.mark.slow
def test_frames_give_the_numbers_of_files(patients, other_hospital, tmp_path):
    keys = {"methods": ["as-is", "linear"], "fractions": [1.0], "folds": 2}
    from_frames = cts.compare(patients, "died", PREDICTORS, other_hospital, **keys)
    patients.to_csv(tmp_path / "ours.csv", index=False)
    other_hospital.to_csv(tmp_path / "theirs.csv", index=False)
    study = cts.Study(
        methods=keys["methods"],
        cohort={"stays": tmp_path / "ours.csv", "variables": PREDICTORS},
        target={"outcomes": "died"},
        source={"cohort": {"stays": tmp_path / "theirs.csv"}},
        protocol={"fractions": [1.0], "folds": 2},
    )
    from_files = cts.run(study, tmp_path / "run")
    pd.testing.assert_frame_equal(from_frames.scores, from_files.scores)
    pd.testing.assert_frame_equal(from_frames.predictions, from_files.predictions)


@pytest.mark.slow
def test_nothing_is_written_and_no_worker_starts(patients, home, tmp_path, monkeypatch):
    monkeypatch.delenv("CTS_WORKERS")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before, seen = set(psutil.Process().children()), set()
    study = cts.Study(
        methods=["linear", "xgboost"],
        cohort={"stays": patients, "variables": PREDICTORS},
        target={"outcomes": "died"},
        protocol={"fractions": [1.0]},
    )
    results = cts.run(study, progress=lambda _: seen.update(psutil.Process().children(), tmp_path.rglob("*")))
    results.model("died", "linear").predict(patients)
    cts.monitor(patients, "died", score="risk", period="admitted")._repr_html_()
    assert seen - before == set() and list(tmp_path.rglob("*")) == []


def test_with_a_folder_the_workspace_gets_only_its_path(patients, home, tmp_path):
    results = cts.validate(patients, "died", score="risk", out=tmp_path / "run")
    assert [path.read_text() for path in home.rglob("*") if path.is_file()] == [str(tmp_path / "run")]
    assert cts.Results(tmp_path / "run").verdict().headline == results.verdict().headline


def test_a_category_of_numbers_is_no_number(patients):
    codes = patients["ward"].map({"cardiac": 10, "medical": 20, "surgical": 30}).astype("category")
    results = cts.compare(patients.assign(ward=codes), "died", ["age", "ward"], methods="linear", folds=2)
    assert set(results.model("died", "linear").card.codebook.columns["ward"].categories) == {"10", "20", "30"}


def test_the_frame_is_left_as_it_was(patients):
    copy = patients.copy()
    cts.validate(patients, "died", score="risk")
    pd.testing.assert_frame_equal(patients, copy)


def test_a_stop_lists_its_issues_with_keywords_that_settle_them(patients):
    frame = patients.assign(status=np.where(patients["died"], "Dead", "Alive"), palliated=patients["died"] * 3.5)
    keys = {"ignore": ["died", "risk"], "methods": "linear", "folds": 2}
    with pytest.raises(cts.DataError) as stop:
        cts.compare(frame, "status", **keys)
    assert [issue.variable for issue in stop.value.issues] == ["status", "palliated"]
    lines = str(stop.value).splitlines()
    first_answers = [lines[at + 1].strip() for at, line in enumerate(lines) if line.startswith("- ")]
    for answer in first_answers:
        keys |= eval(f"dict({answer}\n)")
    assert keys["ignore"] == ["died", "risk", "palliated"]
    assert cts.compare(frame, "status", **keys).verdict().answer == "local"


def test_a_stop_in_the_source_is_settled_by_a_keyword_too(patients, other_hospital):
    theirs = other_hospital.assign(age=other_hospital["age"].mask(other_hospital.index < 80, 999))
    with pytest.raises(cts.DataError, match=r"source_cohort=\{'units': \{'age': 'years'\}\}"):
        cts.compare(patients, "died", PREDICTORS, theirs)


def test_other_patients_are_read_like_the_local_ones(patients, other_hospital):
    keys = {
        "derived": {"died_without_diabetes": "died and diabetes == 0"},
        "id": "stay",
        "methods": "pooled",
        "folds": 2,
    }
    ours, theirs = patients.assign(stay=patients.index), other_hospital.assign(stay=other_hospital.index + 1000)
    results = cts.compare(ours, "died_without_diabetes", ["age", "lactate"], theirs, **keys)
    assert results.study.source.cohort.id == "stay" and score_of(results, "pooled") > 0.6


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "predictors="),
        ({"ignore": [], "fraction": 1}, "Did you mean 'fractions'"),
        ({"ignore": [], "seed": 1, "protocol": {"seed": 2}}, "`seed` is given twice"),
        ({"predictors": ["agee"]}, "Did you mean 'age'"),
    ],
)
def test_mistakes_are_named(patients, keys, message):
    with pytest.raises(cts.InputError, match=message):
        cts.compare(patients, "died", **keys)


def test_there_must_be_something_to_validate(patients):
    with pytest.raises(cts.InputError, match="score="):
        cts.validate(patients, "died")


@pytest.mark.slow
def test_monitoring_finds_the_month_in_which_risks_went_wrong():
    frame = simulated_patients(6000)
    late = frame["admitted"] >= "2024-10-01"
    frame["died"] = frame["died"].mask(late, simulated_patients(6000, shift=1.2)["died"])
    results = cts.monitor(frame.assign(discharged_to=frame["died"] * 2.0), "died", score="risk", period="admitted")
    assert results.periods[0] == "2024-01" and results.conclusion().status == "risks off"
    assert alarms(results)["period"].min() == "2024-10"


def test_periods_may_be_years(patients):
    frame = patients.assign(year=2020 + patients.index % 2)
    assert cts.monitor(frame, "died", score="risk", period="year").periods == ["2020", "2021"]


def test_bands_dates_as_categories_and_an_index_of_names_are_read(patients):
    stays = patients.assign(
        band=pd.cut(patients["age"], [0, 50, 70, 120]), admitted=patients["admitted"].astype("category")
    )
    results = cts.compare(stays, "died", pd.Index(["band"]), methods=["linear"], kind="holdout", random_state=3)
    assert results.predictions["prediction"].round(5).nunique() == 3 and results.study.protocol.seed == 3
    assert len(cts.monitor(stays, "died", score="risk", period="admitted").periods) == 12
