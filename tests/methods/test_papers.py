"""The papers' own settings, and regression for amounts, against independent references."""

import numpy as np
import pytest
import xgboost
from scipy.special import expit, logit, ndtr
from sklearn.linear_model import LinearRegression, LogisticRegression, QuantileRegressor

from cts_core import Model
from cts_core.data import kdigo
from cts_core.data.daily import Daily
from cts_core.features.base import Column, Features, Inputs
from cts_core.methods import METHODS
from cts_core.methods import linear as regression
from cts_core.methods.base import Context, Draw
from cts_core.methods.boosters import with_rounded_leaves
from cts_core.methods.boosting import _bin_edges
from cts_core.methods.esn import least_squares
from cts_core.methods.ridge import median_path
from cts_core.models.built_in import RECIPES
from cts_core.outcomes.binary import Binary
from cts_core.outcomes.continuous import Continuous
from cts_core.stats.classic import rank_sum
from cts_core.studies.study import presets
from tests.cohorts import tables_of


def preset(name, method):
    return METHODS[method].parse(presets()[name]["settings"][method])


def draw_of(view, x, outcome):
    features = Features(x, tuple(Column(f"x{i}") for i in range(x.shape[1])))
    return Draw(Inputs({view.key: features}, np.arange(len(x))), (outcome,), np.arange(len(x)), 0)


def lengths_of_stay(rows, columns, effect):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, columns)).astype(np.float32)
    return x, np.exp(1 + effect * x[:, 0] + random.normal(size=rows))


def events(rows, columns):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, columns)).astype(np.float32)
    return x, (random.random(rows) < expit(1.5 * x[:, 0] - x[:, 1] - 1)).astype(float)


def test_median_regression_equals_the_exact_linear_programme():
    x, days = lengths_of_stay(600, 4, 0.5)
    y, folds = Continuous(days).scaled().values, np.arange(600) % 3
    found = median_path(x, y, folds, np.array([1e-3]))
    exact = QuantileRegressor(alpha=0).fit(x, y)
    assert np.abs(x @ found.coefficients + found.intercept - y).mean() < 1.002 * np.abs(exact.predict(x) - y).mean()
    np.testing.assert_allclose(found.coefficients, exact.coef_, atol=0.03)
    without = exact.fit(x[folds > 0], y[folds > 0]).predict(x[folds == 0])
    assert np.abs(found.held_out[folds == 0] - without).mean() < 0.04


@pytest.mark.parametrize(("columns", "effect", "most"), [(5, 0.7, 0.95), (5, 0, 1.01), (900, 0, 1.01)])
def test_regression_on_a_skewed_amount_does_not_lose_to_the_median(columns, effect, most):
    x, days = lengths_of_stay(2300, columns, effect)
    draw = draw_of(METHODS["linear"]().view, x, Continuous(days))
    median, mean = (
        METHODS["linear"](squared_loss=squared).fit(draw.take(np.arange(300)), {}).predict(draw.inputs)[300:]
        for squared in (False, True)
    )
    error = np.abs(median - days[300:]).mean()
    assert error < most * np.abs(np.median(days[:300]) - days[300:]).mean()
    assert error < np.abs(mean - days[300:]).mean()
    assert mean.mean() == pytest.approx(days[:300].mean(), rel=0.1)


@pytest.mark.parametrize("name", ["healthnet", "timenet"])
def test_the_papers_regression_is_a_pure_lasso_and_counts_its_features(name, monkeypatch):
    (x, y), method, solved, lasso = events(500, 40), preset(name, "linear"), [], regression.lasso
    monkeypatch.setattr(regression, "lasso", lambda *given, **named: solved.append(lasso(*given, **named)) or solved[0])
    draw = draw_of(method.view, x, Binary(y))
    fitted = method.fit(draw, {})
    reference = LogisticRegression(C=1 / (500 * solved[0].penalty), l1_ratio=1, solver="saga", tol=1e-6, max_iter=2000)
    reference.fit(fitted.scaler(draw.inputs[method.view]), y)
    np.testing.assert_allclose(fitted.coefficients, reference.coef_[0], atol=0.03)
    used = pytest.approx(np.count_nonzero(reference.coef_), abs=2)
    assert fitted.facts() == {"Features offered": 40, "Features used": used}


def test_the_papers_readout_is_least_squares():
    assert preset("echo-state", "esn").readout == "least-squares"
    (x, y), folds = events(600, 12), np.arange(600) % 3
    reference = LinearRegression().fit(x.astype(float), y)
    amount = least_squares(x, Continuous(y), folds)
    np.testing.assert_allclose(x @ amount.coefficients + amount.intercept, reference.predict(x), atol=1e-5)
    event = least_squares(x, Binary(y), folds)
    assert np.corrcoef(x @ event.coefficients, reference.predict(x))[0, 1] == pytest.approx(1)
    assert expit(x @ event.coefficients + event.intercept).mean() == pytest.approx(y.mean(), abs=0.02)


def test_the_experiment_on_source_outcomes_keeps_the_papers_other_settings():
    tuned = preset("healthnet", "hn-l1").model_dump()
    paper = {"widths": (300,), "depth": 2, "batch": 128, "dropout": 0.3, "rate": 1e-4, "strength": 0.01}
    assert tuned.items() >= (paper | {"anchored": False}).items()
    for method in ("hn-l1", "hn-l1-k2", "hn-l1-k5"):
        assert preset("healthnet-outcomes", method).model_dump() == tuned
    assert preset("healthnet-outcomes", "timenet") == preset("timenet", "timenet")
    assert presets()["healthnet-outcomes"]["source"] == presets()["healthnet"]["source"]


def test_the_papers_trees_are_xgboosts_own_but_for_their_cuts_and_rounding():
    (x, y), method = events(400, 12), preset("transfer-gbm", "refitted-gbm")
    x = x.round(1)  # More values than 32 bins hold, and few enough for each to have one of 256.
    method = method.with_(features="default", trim=False, trials=1, folds=2)
    source = method.origins(Context(Binary, False))["source"].method
    draw = draw_of(source.views({})[0], x, Binary(y))
    trained = source.fit(draw, {})
    refitted = method.fit(draw, {"source": trained, "trees": trained.trees})
    rows, start = draw.folds(2) != 0, np.full(400, logit(y.mean()))
    edges = xgboost.QuantileDMatrix(_bin_edges(x.astype(np.float32), draw.patients, 256))
    taught = xgboost.QuantileDMatrix(x[rows], y[rows], base_margin=start[rows], ref=edges)
    tuned = {"objective": "binary:logistic", "max_depth": 2, "eta": 0.1, "nthread": 1}
    for trees in (trained.trees, refitted):
        booster = xgboost.Booster(model_file=bytearray(trees.boosters[0]))
        reference = xgboost.train(tuned, taught, booster.num_boosted_rounds()).save_raw("ubj")
        reference = xgboost.Booster(model_file=bytearray(with_rounded_leaves(reference, 0.1 / 32)))
        ours, theirs = (each.inplace_predict(x, base_margin=start) for each in (booster, reference))
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_the_rank_sum_test_equals_the_textbook_formula():
    first = np.random.default_rng(0).normal(size=200)
    for second in (first + 0.001, first + 0.3):
        wins = (first[:, None] > second).sum()
        z = (wins - 200 * 200 / 2) / np.sqrt(200 * 200 * 401 / 12)
        assert rank_sum(first, second) == pytest.approx(2 * ndtr(-abs(z)))
    assert rank_sum(np.ones(9), np.ones(9)) == 1


def test_kidney_injury_against_the_papers_baseline():
    def stage(record):
        *earlier, (now, value) = record
        baseline = [record[0][1], *(each for hour, each in record if hour <= 0)][-1]
        injured = 2 * value >= 3 * baseline or any(now - hour <= 48 and value - each >= 30 for hour, each in earlier)
        return 3 if value >= 3 * baseline or (injured and value >= 400) else 2 if value >= 2 * baseline else injured

    random = np.random.default_rng(0)
    hours = [np.sort(random.choice(np.arange(-48, 168, 12), 5, replace=False)) for _ in range(200)]
    values = random.integers(5, 45, (200, 5)) * 10  # Hundredths of a mg/dL, so that the reference is exact.
    records = [list(zip(*each, strict=True)) for each in zip(hours, values, strict=True)]
    wanted = [stage(record[:count]) for record in records for count in range(1, 6)]
    measured = np.repeat(np.arange(200), 5), np.concatenate(hours).astype(float), values.ravel() / 100
    assert list(kdigo.stages(*measured, "admission")) == wanted != list(kdigo.stages(*measured))


@pytest.mark.parametrize(("baseline", "injured"), [("lowest", 1), ("admission", 0)])
def test_patient_days_use_the_baseline_that_is_asked_for(baseline, injured):
    falls_and_returns = [(0, hour, "creatinine", value) for hour, value in [(1, 1.0), (20, 0.6), (90, 1.0)]]
    days = Daily(creatinine="creatinine", baseline=baseline).rows(tables_of({"age": [70]}, falls_and_returns))
    assert list(days.stays["aki_stage1_24h"]) == [0, 0, injured]


def test_the_sepsis_model_says_that_its_label_precedes_onset():
    (limit,) = RECIPES["icu-sepsis"].limits
    assert "six hours before onset" in limit and limit in Model.load("icu-sepsis").card.limits
