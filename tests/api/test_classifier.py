import numpy as np
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import cts_core as cts
from tests.patients import PREDICTORS

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def theirs(other_hospital):
    numbers = make_column_transformer((SimpleImputer(), ["age", "lactate"]))
    return make_pipeline(numbers, LogisticRegression()).fit(other_hospital[PREDICTORS], other_hospital["died"])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks():
    checks = check_estimator(cts.TransferClassifier(), on_fail=None)
    assert len(checks) > 50
    assert {each["check_name"] for each in checks if each["status"] != "passed"} <= {"check_array_api_input"}


@pytest.mark.parametrize("kind", ["rows", "estimator", "model"])
def test_thirty_patients_with_a_source_do_nearly_as_well_as_the_truth(patients, other_hospital, theirs, compared, kind):
    rows = other_hospital[PREDICTORS[::-1]], other_hospital["died"]
    source = {"rows": rows, "estimator": theirs, "model": compared.model("died", "as-is")}[kind]
    few, rest = patients[:30], patients[30:]
    classifier = clone(cts.TransferClassifier(source)).fit(few[PREDICTORS], few["died"])
    auroc = roc_auc_score(rest["died"], classifier.predict_proba(rest[PREDICTORS])[:, 1])
    assert auroc > roc_auc_score(rest["died"], rest["risk"]) - 0.04


def test_a_fitted_source_gives_its_own_risks(patients, theirs):
    classifier = cts.TransferClassifier(theirs, "as-is").fit(patients[PREDICTORS], patients["died"])
    np.testing.assert_allclose(
        classifier.predict_proba(patients[PREDICTORS]), theirs.predict_proba(patients), atol=1e-6
    )


def test_in_a_pipeline_and_cross_validation(patients, other_hospital):
    columns = ["age", "lactate"]
    source = other_hospital[columns].to_numpy(), other_hospital["died"].map({0: "no", 1: "yes"})
    pipeline = make_pipeline(SimpleImputer(), cts.TransferClassifier(source))
    y = patients["died"].map({0: "no", 1: "yes"})
    assert cross_val_score(pipeline, patients[columns], y, scoring="roc_auc", cv=2, error_score="raise").mean() > 0.7


def test_a_source_that_a_scaler_has_not_reached_is_not_used(patients, other_hospital):
    X, y = patients[["age", "lactate"]], patients["died"]
    source = other_hospital[["age", "lactate"]], other_hospital["died"]
    with pytest.warns(UserWarning, match="The source was not used"):
        with_source = make_pipeline(StandardScaler(), cts.TransferClassifier(source)).fit(X, y)
    without = make_pipeline(StandardScaler(), cts.TransferClassifier()).fit(X, y)
    np.testing.assert_array_equal(with_source.predict_proba(X), without.predict_proba(X))


def test_the_source_needs_the_same_labels(patients, other_hospital):
    source = other_hospital[["age"]], other_hospital["died"] + 1
    with pytest.raises(ValueError, match="same two labels"):
        cts.TransferClassifier(source).fit(patients[["age"]], patients["died"])


def test_a_blank_changes_no_other_risk_and_another_coding_is_refused(patients):
    stays = patients[["sex", "diabetes"]].assign(grade=(patients["age"] // 30).astype(int).astype("category"))
    classifier = cts.TransferClassifier(method="linear").fit(stays, patients["died"])
    with_blank = stays.assign(grade=stays["grade"].astype(float).mask(stays.index == 0))
    np.testing.assert_allclose(classifier.predict_proba(with_blank)[1:], classifier.predict_proba(stays)[1:])
    for column, coded in {"sex": stays["sex"].map({"F": "woman", "M": "man"}), "diabetes": "no"}.items():
        with pytest.raises(cts.InputError, match=column):
            classifier.predict_proba(stays.assign(**{column: coded}))
