import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import ElasticNet, LogisticRegression

from cts_core.methods.lasso import lasso
from cts_core.outcomes.links import IDENTITY, LOGIT

ROWS = 200
FOLDS = np.arange(ROWS) % 3


def problem(columns):
    random = np.random.default_rng(0)
    x = (random.normal(size=(ROWS, columns)) + 0.5 * random.normal(size=(ROWS, 1))).astype(np.float32)
    signal = 2 * x[:, 0] - 2 * x[:, 1] - 1
    return x, signal + random.normal(size=ROWS), (random.random(ROWS) < expit(signal)).astype(float)


@pytest.mark.parametrize("ridge", [0, 3])
def test_squared_loss_matches_scikit_learn(ridge):
    x, y, _ = problem(400)
    reference = ElasticNet(0.1 * (1 + ridge), l1_ratio=1 / (1 + ridge), tol=1e-9).fit(x.astype(float), y)
    found = lasso(x, y, FOLDS, IDENTITY, 0.1, ridge, tolerance=1e-3)
    np.testing.assert_allclose(found.coefficients, reference.coef_, atol=2e-3)
    assert found.intercept == pytest.approx(reference.intercept_, abs=2e-3)


def test_log_loss_matches_scikit_learn_and_so_do_the_folds():
    x, _, y = problem(60)

    def reference(rows):
        options = {"l1_ratio": 1, "solver": "saga", "tol": 1e-7, "max_iter": 5000, "random_state": 0}
        return LogisticRegression(C=1 / (0.03 * rows.sum()), **options).fit(x[rows].astype(float), y[rows])

    found = lasso(x, y, FOLDS, LOGIT, 0.03, tolerance=1e-3)
    np.testing.assert_allclose(found.coefficients, reference(FOLDS >= 0).coef_[0], atol=5e-3)
    held = FOLDS == 1
    np.testing.assert_allclose(found.held_out[held], reference(~held).decision_function(x[held]), atol=0.02)


def test_the_chosen_penalty_finds_two_features_among_thousands():
    x, _, y = problem(3000)
    coefficients = lasso(x, y, FOLDS, LOGIT).coefficients
    assert set(np.argsort(-np.abs(coefficients))[:2]) == {0, 1}
    assert np.mean(coefficients == 0) > 0.95


def test_constant_features_give_the_event_rate():
    y = problem(2)[2]
    found = lasso(np.zeros((ROWS, 5), np.float32), y, FOLDS, LOGIT)
    assert not found.coefficients.any()
    assert expit(found.intercept) == pytest.approx(y.mean())
