"""The kernel regression, against known truths and scikit-learn."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel

from cts_core.features.base import Column, Features, Inputs
from cts_core.methods import kernel
from cts_core.methods.base import Draw
from cts_core.methods.discrete_time import DiscreteTime
from cts_core.methods.kernel import Kernel
from cts_core.outcomes.binary import Binary
from cts_core.outcomes.continuous import Continuous
from cts_core.outcomes.time_to_event import TimeToEvent


def draw_of(x, outcome):
    features = Features(x.astype(np.float32), tuple(Column(f"x{at}") for at in range(x.shape[1])))
    rows = np.arange(len(x))
    return Draw(Inputs({Kernel().view.key: features}, rows), (outcome,), rows, 0)


def events(rng, margin):
    return Binary((rng.random(len(margin)) < expit(margin)).astype(float))


def test_the_fourier_features_approximate_a_radial_basis_kernel():
    z = np.random.default_rng(0).normal(size=(200, 4)).astype(np.float32)
    frequencies = kernel._frequencies(z, np.ones(4), seed=0)
    waves = kernel._terms(z, np.zeros(4, bool), frequencies)[:, 4:]
    exact = rbf_kernel(z, gamma=kernel._BANDWIDTH**2 / 2 / z.var(axis=0).sum())
    assert np.abs(waves @ waves.T / frequencies.shape[1] - exact).mean() < 0.05


def test_it_finds_a_bend_and_an_interaction_that_logistic_regression_misses():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 4))
    margin = x[:, 0] + np.abs(x[:, 1]) + x[:, 2] * (1 + 0.7 * x[:, 0]) - 2
    stays = draw_of(x, events(rng, margin))
    training, test = stays.take(np.arange(3000)), stays.take(np.arange(3000, 6000))
    straight = LogisticRegression().fit(x[:3000], training.y).decision_function(x[3000:])
    found = roc_auc_score(test.y, Kernel().fit(training, {}).predict(test.inputs))
    assert roc_auc_score(test.y, straight) + 0.02 < found > roc_auc_score(test.y, margin[3000:]) - 0.025


def test_a_pooled_fit_predicts_with_the_local_intercept_and_slopes():
    rng = np.random.default_rng(0)
    x, is_local = rng.normal(size=(6000, 3)), np.arange(6000) < 2000
    here, there = x[:, 0] - x[:, 1] - 2, x[:, 0] + x[:, 1]
    both = draw_of(x, events(rng, np.where(is_local, here, there)))
    fitted, held_out = Kernel().cross_fit(both, both.folds(4), is_local)
    assert np.abs(fitted.predict(both.inputs) - expit(here)).mean() < 0.035
    assert np.corrcoef(fitted.margin(both.inputs)[is_local], held_out[is_local])[0, 1] > 0.98


def test_it_predicts_an_amount_in_its_own_unit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 3))
    truth = 500 + 40 * x[:, 0]
    stays = draw_of(x, Continuous(truth + 20 * rng.normal(size=2000)))
    assert np.abs(Kernel().fit(stays, {}).predict(stays.inputs) - truth).mean() < 6


def test_it_gives_the_risk_by_the_horizon_under_censoring():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 3))
    hazard = 0.3 * np.exp(0.8 * x[:, 0])
    onset, loss = rng.exponential(1 / hazard), rng.exponential(2, 4000)
    stays = draw_of(x, TimeToEvent.of(np.minimum(onset, loss), onset < loss, horizon=1))
    risks, truth = Kernel().fit(stays, {}).predict(stays.inputs), -np.expm1(-hazard)
    assert np.abs(risks - truth).mean() < 0.04 and risks.mean() == pytest.approx(stays.outcome.mean, abs=0.005)

    loss_of, margins = DiscreteTime(stays.outcome).row_loss, rng.normal(size=(4000, 2))
    numerical = (loss_of(margins + 1e-5)[0] - loss_of(margins - 1e-5)[0]) / 2e-5
    np.testing.assert_allclose(loss_of(margins)[1], numerical, atol=1e-5)


def test_without_a_usable_column_it_predicts_the_event_rate():
    stays = draw_of(np.ones((40, 2)), Binary(np.arange(40) % 4 // 3 * 1.0))
    np.testing.assert_allclose(Kernel().fit(stays, {}).predict(stays.inputs), 0.25, atol=0.01)
