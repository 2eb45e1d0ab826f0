"""The query gives what `Model.predict` gives, in a real database."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from xgboost import XGBClassifier

import cts_core as cts
from cts_core.methods.kernel import KernelRegression
from tests.models.sql.cohort import patients, study, with_faults

LOCAL = ["linear", "regression", "xgboost"]
BORROWING = ["as-is", "recalibrated", "transported-gbm", "transfer-gbm", "pooled"]
EQUATION = {
    "link": "logit",
    "intercept": -5.2,
    "terms": {"age": 0.05, "log(lactate)": 1.1, 'sex == "M"': 0.4, "max(age - 70, 0)": 0.01},
    "applies_to": "age >= 30",
}
WHOLE_TERMS = {"include": {"keep": ["not is_blank(lactate)"]}}


def assert_same(database, model, stays):
    expected = model.predict(stays)["prediction"].to_numpy()
    found = database.predictions(model.to_sql(database.dialect), stays)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)
    assert np.isfinite(expected).mean() > 0.7
    return expected


@pytest.fixture(scope="module")
def new_stays():
    return with_faults(patients(300, seed=1))


@pytest.fixture(scope="module", params=["died", "days", "survival"])
def local(request):
    return study(patients(700), request.param, LOCAL)


@pytest.fixture(scope="module")
def borrowing():
    return study(patients(400), "died", BORROWING, source=patients(900, seed=2, shift=0.5))


@pytest.mark.parametrize("method", LOCAL)
def test_a_local_model(database, local, method, new_stays):
    expected = assert_same(database, local.model(method=method), new_stays)
    assert np.isnan(expected).sum() >= 3


@pytest.mark.parametrize("method", BORROWING[2:])
def test_trees_that_borrow(database, borrowing, method, new_stays):
    assert_same(database, borrowing.model(method=method), new_stays)


@pytest.mark.parametrize("method", ["as-is", "recalibrated", "revised"])
def test_an_equation_and_its_repairs(database, method, new_stays):
    results = study(patients(150), "died", [method], ["age", "sex", "lactate"], equation=EQUATION, **WHOLE_TERMS)
    expected = assert_same(database, results.model(method=method), new_stays)
    assert np.isnan(expected[new_stays["age"] < 30]).all()


def test_a_blend_of_an_equation_trees_and_regressions(database, new_stays):
    results = study(patients(300), "died", ["auto"], ["age", "sex", "lactate"], equation=EQUATION, **WHOLE_TERMS)
    model = results.model(method="auto")
    shares = np.array([0.0 if any(member.find(KernelRegression)) else 0.2 for member in model.fitted.members])
    assert np.count_nonzero(shares) >= 3
    assert_same(database, replace(model, fitted=replace(model.fitted, shares=shares)), new_stays)


@pytest.mark.parametrize("method", ["as-is", "recalibrated"])
def test_a_score(database, method, new_stays):
    results = study(patients(400), "died", [method], ["age"], score="risk")
    assert_same(
        database, results.model(method=method), new_stays.assign(risk=new_stays["risk"].mask(np.eye(300)[40] > 0, 7))
    )


def test_another_hospitals_booster_gives_xgboosts_own_risks(database, tmp_path):
    theirs, new = patients(900, seed=2), with_faults(patients(200, seed=1))
    columns = ["age", "lactate", "weight", "temperature"]
    booster = XGBClassifier(n_estimators=20, max_depth=12, min_child_weight=0).fit(theirs[columns], theirs["died"])
    booster.save_model(tmp_path / "theirs.json")
    model = cts.validate(patients(400), "died", str(tmp_path / "theirs.json"), id="id").model(method="as-is")
    found = assert_same(database, model, new)
    scored = np.isfinite(found) & (new["temperature"] < 50).to_numpy()  # Scoring converts degrees Fahrenheit.
    np.testing.assert_allclose(found[scored], booster.predict_proba(new[columns])[scored, 1], atol=1e-5)


def test_the_test_patients_get_their_stated_predictions(database, local):
    model = local.model(method="xgboost")
    stays = model.test_patients()
    found = database.predictions(model.to_sql(database.dialect), stays)
    np.testing.assert_allclose(found, stays["expected_prediction"], rtol=0, atol=1e-5)
    assert np.isfinite(found[:20]).all() and np.isnan(found).any()
    assert ((stays["expected_problem"] != "") == np.isnan(found)).all()


def test_a_table_of_text_gives_the_same(database, local, new_stays):
    model = local.model(method="linear")
    as_text = new_stays.astype("str").assign(id=new_stays["id"])
    query = model.to_sql(database.dialect)
    np.testing.assert_allclose(database.predictions(query, as_text), database.predictions(query, new_stays))


def test_names_and_categories_stay_text(database):
    stays = patients(500)
    wards = {"cardiac": "it's; DROP TABLE stays; --", "medical": 'Ä "B" \\ %s', "surgical": "=1+1 /* é"}
    names = {"ward": 'ward"; SELECT 1 --', "age": "select", "lactate": "lactate\n(mmol/L) */"}
    stays = stays.assign(
        ward=stays["ward"].map(wards), died=stays["died"] | (stays["ward"] == "medical") & stays["diabetes"]
    )
    stays = stays.rename(columns=names | {"died": "died\nDROP TABLE stays"})
    results = cts.compare(stays, stays.columns[8], list(names.values()), methods=["linear"], id="id")
    model = results.model(method="linear")
    stays = stays.rename(columns=lambda name: " ".join(name.split()))
    assert_same(database, model, stays)


def test_ids_that_repeat_keep_their_own_rows(database, local):
    model = local.model(method="linear")
    stays = patients(5, seed=1)
    _, rows = database.rows(model.to_sql(database.dialect), stays.assign(id=7))
    np.testing.assert_allclose(sorted(risk for _, risk in rows), sorted(model.predict(stays)["prediction"]), atol=1e-5)


def test_a_missing_column_is_an_error_and_not_a_blank(database, local):
    with pytest.raises(Exception, match="lactate"):
        database.rows(
            local.model(method="linear").to_sql(database.dialect), pd.DataFrame(patients(5)).drop(columns="lactate")
        )
