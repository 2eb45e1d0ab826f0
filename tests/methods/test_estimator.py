import threading

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import cts_core as cts
from tests.patients import PREDICTORS, simulated_patients

PATIENTS = simulated_patients(900)
BY_NAME = make_pipeline(
    make_column_transformer(
        (OneHotEncoder(categories=[["F", "M"]]), ["sex"]),
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ["age", "lactate"]),
    ),
    LogisticRegression(),
)


def compare(*methods, outcome="died", **keys):
    predictors = [name for name in PREDICTORS if name != outcome]
    return cts.compare(PATIENTS, outcome, predictors, methods=methods, **{"kind": "holdout"} | keys)


def test_a_pipeline_gets_the_columns_as_they_are():
    results = compare(("mine", BY_NAME))
    tested = results.predictions["id"].astype(int) - 1
    training = PATIENTS.drop(tested)
    expected = clone(BY_NAME).fit(training, training["died"])
    np.testing.assert_allclose(
        results.predictions["prediction"], expected.predict_proba(PATIENTS)[tested, 1], atol=1e-5
    )
    scored = results.model("died", "mine").predict(PATIENTS)["prediction"]
    np.testing.assert_allclose(scored, expected.predict_proba(PATIENTS)[:, 1], atol=1e-5)
    assert not hasattr(BY_NAME[-1], "coef_")


@pytest.mark.slow
def test_estimators_that_take_no_text_or_blanks_or_give_no_risks():
    forest = RandomForestClassifier(20, min_samples_leaf=10)
    methods = ("forest", forest), LogisticRegression(max_iter=1000), ("svm", make_pipeline(StandardScaler(), SVC()))
    results = compare(*methods)
    assert results.methods == ["forest", "LogisticRegression", "svm"] and results.problems().empty
    assert (results.scores.query("metric == 'auroc'")["estimate"] > 0.6).all()
    assert compare(*methods).predictions.equals(results.predictions)


def test_flags_and_numbered_categories_keep_their_types():
    stays = PATIENTS.assign(grade=(PATIENTS["age"] // 30).astype(int).astype("category"))
    flags = FunctionTransformer(lambda frame: np.column_stack([frame["grade"] == 2, frame["diabetes"] == np.True_]))
    pipeline = make_pipeline(flags, LogisticRegression())
    results = cts.compare(stays, "died", ["grade", "diabetes"], methods=[("mine", pipeline)], kind="holdout")
    tested = results.predictions["id"].astype(int) - 1
    expected = clone(pipeline).fit(stays.drop(tested), stays["died"].drop(tested)).predict_proba(stays)[tested, 1]
    np.testing.assert_allclose(results.predictions["prediction"], expected, atol=1e-5)


def test_a_regressor_predicts_an_amount():
    results = compare(("ridge", Ridge()), outcome="age")
    assert results.predictions["prediction"].mean() == pytest.approx(64, abs=3)


def test_an_estimator_that_fails_leaves_the_others(tmp_path):
    broken = make_pipeline(make_column_transformer(("passthrough", ["absent"])), LogisticRegression())
    results = compare(("broken", broken), ("mine", BY_NAME), out=tmp_path)
    assert "absent" in results.problems()["problem"].item() and "absent" in str(results)
    assert cts.Results(tmp_path).verdict().method == "mine"
    with pytest.raises(cts.InputError, match="cannot"):
        results.model().save(tmp_path / "mine.cts")


def test_one_that_cannot_be_pickled_is_fitted_in_this_process(monkeypatch):
    monkeypatch.delenv("CTS_WORKERS")
    lock = threading.Lock()
    locked = make_pipeline(FunctionTransformer(lambda frame: lock and frame[["age"]]), LogisticRegression())
    assert compare(("locked", locked), fractions=[0.5, 1], repeats=2).problems().empty


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ([Ridge()], "needs a classifier"),
        ([RandomForestClassifier], "must be an estimator"),
        ([("../up", SVC())], "a name of its own"),
        ([("auto", SVC())], "a name of its own"),
        ([SVC(), SVC()], "Two methods"),
    ],
)
def test_mistakes_are_named(methods, message):
    with pytest.raises(cts.InputError, match=message):
        compare(*methods)
