"""TransferGBM, its rivals and the classic learners, on tables whose truth is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

from cts_core.data.tables import Tables
from cts_core.features.base import Column, Inputs
from cts_core.features.sparse import Latest, Trim
from cts_core.features.summaries import SUMMARIES
from cts_core.methods import METHODS
from cts_core.methods.base import Context, Draw
from cts_core.methods.gbm import SOURCE_ERROR, SOURCE_SCORE, WEIGHTS
from cts_core.methods.source import Score, ScoreColumn
from cts_core.outcomes.binary import Binary
from cts_core.outcomes.continuous import Continuous
from cts_core.sources.patients import Patients

OLD, OTHER = {"a": 1.5, "b": -1.0, "c": 0.7}, {"d": 1.5, "e": -1.0, "a": -0.7}
CONTEXT = Context(Binary, False, Patients.offers, (Binary.link,), same_outcome=True)


def patients(count, seed, weights=OLD, intercept=-1.5, columns="abcde", binary=True):
    random = np.random.default_rng(seed)
    stays = pd.DataFrame(random.standard_normal((count, 6)), columns=list("abcdef"))
    margin = intercept + stays[list(weights)].to_numpy() @ list(weights.values())
    y = random.random(count) < expit(margin) if binary else 10 + margin + random.standard_normal(count)
    tables = Tables(stays[list(columns)], np.arange(count).astype(str))
    inputs = Inputs.of(tables, [SUMMARIES["default"], Latest(), ScoreColumn(columns[0])])
    return Draw(inputs, ((Binary if binary else Continuous)(y.astype(float)),), np.arange(count), seed)


def borrow(method, source, context=CONTEXT):
    origins = method.origins(context)
    return dict.fromkeys(origins, next(iter(origins.values())).method.fit(source, {}))


def fit(name, draw, borrowed, **settings):
    return METHODS[name](**settings).fit(draw, borrowed)


def auroc(fitted, test):
    return roc_auc_score(test.y, fitted.predict(test.inputs))


def observed_expected(fitted, test):
    return test.y.sum() / fitted.predict(test.inputs).sum()


@pytest.fixture(scope="module")
def borrowed():
    return borrow(METHODS["transfer-gbm"](), patients(4000, 0))


def test_the_source_knows_its_own_auroc(borrowed):
    facts = borrowed["source"].facts()
    assert facts[SOURCE_SCORE] == pytest.approx(auroc(borrowed["source"], patients(20_000, 1)), abs=0.02)
    assert 0.003 < facts[SOURCE_ERROR] < 0.012


def test_the_adapted_model_differs_from_its_source_and_learns_the_change(borrowed):
    weights = OLD | {"d": 1.2}
    draw, test = patients(1000, 1, weights), patients(5000, 2, weights)
    adapted, source = fit("adapted-gbm", draw, borrowed), borrowed["source"]
    assert np.std(adapted.margin(test.inputs) - source.margin(test.inputs)) > 0.3
    assert auroc(adapted, test) > auroc(source, test) + 0.02


def test_a_code_that_few_patients_have_never_reaches_the_model():
    stays = pd.DataFrame({"code": pd.Categorical(["rare"] * 12 + ["usual"] * 88), "a": np.arange(100.0)})
    inputs = Inputs.of(Tables(stays, np.arange(100).astype(str)), [Latest()])
    draw = Draw(inputs, (Binary(np.arange(100.0) % 2),), np.arange(100) // 3, 0)
    assert fit("xgboost", draw, {}, features="latest").columns == (Column("code", "is usual"), Column("a"))


def test_the_stack_leans_on_the_adapted_trees_without_shift(borrowed):
    adapted, refitted = (fit("transfer-gbm", patients(500, 1), borrowed).facts()[name] for name in WEIGHTS)
    assert adapted > 0.7 and refitted < 0.3


def test_the_stack_leans_on_the_refitted_trees_under_total_shift(borrowed):
    draw, test = patients(1500, 1, OTHER), patients(5000, 2, OTHER)
    stacked = fit("transfer-gbm", draw, borrowed)
    adapted, refitted = (stacked.facts()[name] for name in WEIGHTS)
    assert refitted > adapted
    assert auroc(stacked, test) > 0.82 > 0.5 > auroc(borrowed["source"], test)


def test_shared_work_changes_no_prediction(borrowed):
    together, test = patients(300, 1), patients(100, 2)
    for name in ("transfer-gbm", "adapted-gbm", "refitted-gbm"):
        shared, alone = fit(name, together, borrowed), fit(name, replace(together), borrowed)
        np.testing.assert_array_equal(shared.predict(test.inputs), alone.predict(test.inputs))
    assert len({trees for trees, _ in together.memo.values()}) == 2


@pytest.mark.parametrize("features", ["default", "latest"])
def test_variables_may_appear_and_vanish(features):
    borrowed = borrow(METHODS["transfer-gbm"](features=features, trials=1), patients(1500, 0))
    weights = OLD | {"f": 2.0}
    draw, test = patients(1000, 1, weights, columns="acdef"), patients(3000, 2, weights, columns="fedca")
    adapted, refitted = (fit(name, draw, borrowed) for name in ("adapted-gbm", "refitted-gbm"))
    assert Column("f") in refitted.columns and Column("f") not in adapted.columns
    assert auroc(borrowed["source"], test) > 0.68
    assert auroc(fit("transfer-gbm", draw, borrowed), test) > auroc(adapted, test) + 0.08


def test_the_papers_stack_is_a_logistic_regression_on_training_risks(borrowed):
    draw = patients(400, 1)
    risks = np.column_stack(
        [fit(name, draw, borrowed).predict(draw.inputs) for name in ("adapted-gbm", "refitted-gbm")]
    )
    expected = LogisticRegression().fit(risks, draw.y).predict_proba(risks)[:, 1]
    np.testing.assert_allclose(fit("transfer-gbm", draw, borrowed, stacking="in-sample").predict(draw.inputs), expected)


@pytest.mark.parametrize("name", ["transfer-gbm", "adapted-gbm", "recalibrated", "pooled"])
def test_updates_repair_a_changed_event_rate(name, borrowed):
    draw, test = patients(2000, 1, intercept=0), patients(10_000, 2, intercept=0)
    lent = borrow(METHODS[name](), patients(4000, 0)) if name == "pooled" else borrowed
    assert observed_expected(borrowed["source"], test) > 1.6
    assert observed_expected(fit(name, draw, lent), test) == pytest.approx(1, abs=0.06)


def test_recalibration_is_logistic_regression_on_the_log_odds(borrowed):
    draw = patients(6000, 1, {name: weight / 2 for name, weight in OLD.items()})
    margin = borrowed["source"].margin(draw.inputs)[:, None]
    expected = LogisticRegression(C=np.inf).fit(margin, draw.y).predict_proba(margin)[:, 1]
    np.testing.assert_allclose(fit("recalibrated", draw, borrowed).predict(draw.inputs), expected, atol=0.005)


def test_a_score_on_which_fewer_points_are_worse_is_turned_round():
    draw = patients(500, 1, {"a": -2})
    assert auroc(fit("recalibrated", draw, {"source": Score(True, ScoreColumn("a"), True, 0, 1)}), draw) > 0.8


@pytest.mark.parametrize("features", ["default", "latest"])
def test_pooling_helps_a_small_sample_and_keeps_no_rows(features):
    draw, test = patients(60, 1), patients(4000, 2)
    method = METHODS["pooled"](features=features)
    pooled = method.fit(draw, borrow(method, patients(1500, 0, columns="fcba")))
    assert auroc(pooled, test) > auroc(fit("xgboost", draw, {}), test) + 0.02
    assert pooled.shareable and pooled.parent is None


def test_a_continuous_outcome_is_adapted_too():
    context = replace(CONTEXT, kind=Continuous, source_links=(Continuous.link,))
    borrowed = borrow(METHODS["transfer-gbm"](trials=1), patients(1000, 0, binary=False), context)
    draw, test = (patients(400, seed, intercept=1.5, binary=False) for seed in (1, 2))
    old, new = (
        np.abs(each.predict(test.inputs) - test.y).mean()
        for each in (borrowed["source"], fit("transfer-gbm", draw, borrowed))
    )
    assert old > 2.5 and new < 1


@given(seed=st.integers(0, 1000), rows=st.integers(1, 400))
def test_the_trim_blanks_the_outer_percents_in_both_layouts(seed, rows):
    x = np.random.default_rng(seed).standard_normal((rows, 2)).astype(np.float32)
    columns = (Column("a"), Column("b", "count", "count"))
    dense, compact = Trim.fit(x, columns)(x), Trim.fit(sparse.csr_array(x), columns)(sparse.csr_array(x))
    np.testing.assert_array_equal(dense, compact.toarray())
    assert np.isnan(dense).sum(0).tolist() == [2 * (rows // 100), 0]
    assert np.nanmax(dense[:, 0]) == np.sort(x[:, 0])[-1 - rows // 100]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["decision-tree", "random-forest", "knn", "svm", "naive-bayes"])
def test_classic_learners_give_calibrated_risks(name):
    fitted, test = fit(name, patients(1500, 1), {}), patients(6000, 2)
    slope = LogisticRegression(C=np.inf).fit(fitted.margin(test.inputs)[:, None], test.y).coef_[0, 0]
    assert auroc(fitted, test) > 0.8
    assert observed_expected(fitted, test) == pytest.approx(1, abs=0.1)
    assert slope == pytest.approx(1, abs=0.2)
    assert not fitted.shareable


def test_the_sampled_kernel_ranks_as_well_as_the_exact_one():
    def curved(seed):
        draw = patients(1500, seed)
        x = draw.inputs[Latest()].values.toarray()
        y = np.random.default_rng(seed + 9).random(1500) < expit(x[:, 0] ** 2 - 2 + x[:, 1] * x[:, 2])
        return x, replace(draw, outcomes=(Binary(y.astype(float)),))

    (x, draw), (new, test) = curved(1), curved(2)
    exact = roc_auc_score(test.y, SVC(class_weight="balanced").fit(x, draw.y).decision_function(new))
    assert auroc(fit("svm", draw, {}), test) > exact - 0.015 > 0.7
