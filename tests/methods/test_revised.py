"""Updating an equation, against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit

from cts_core.features.base import Inputs
from cts_core.features.terms import Terms
from cts_core.methods import cox, revised, ridge, rivals
from cts_core.methods.base import Draw
from cts_core.models.equation import Equation
from cts_core.outcomes.binary import Binary
from cts_core.outcomes.continuous import Continuous
from cts_core.outcomes.time_to_event import TimeToEvent
from tests.cohorts import tables_of

SIZE = 1500
RANDOM = np.random.default_rng(0)
X = np.column_stack([RANDOM.normal(60, 12, SIZE), RANDOM.lognormal(0, 0.5, SIZE), RANDOM.random(SIZE) < 0.3])
PUBLISHED, TRUE = np.array([0.02, 0.6, 0.0]), np.array([0.05, 0.2, 0.9])
LINEAR = (X - X.mean(axis=0)) @ TRUE
EVENTS = Binary(1.0 * (RANDOM.random(SIZE) < expit(LINEAR - 1)))
AMOUNTS = Continuous(LINEAR + 5 + RANDOM.normal(size=SIZE))
EVENT_TIME, OTHER_TIME, LOST = RANDOM.exponential([np.exp(-LINEAR) * 3, np.exp(X[:, 2]) * 4, np.full(SIZE, 6)])


def fit(link, outcome, x=X, method=None):
    tables = tables_of(dict(zip("abc", x.T, strict=True)))
    constant = {"baseline_survival": 0.9} if link == "cox" else {"intercept": -2}
    equation = Equation(link=link, terms=dict(zip("abc", PUBLISHED, strict=True)), **constant)
    published = equation.fitted(Terms.of("abc", tables))
    inputs = Inputs.of(tables, published.views())
    fitted = (method or revised.Revised()).fit(Draw(inputs, (outcome,), np.arange(SIZE), 0), {"source": published})
    return fitted, fitted.predict(inputs)


@pytest.fixture
def penalty(monkeypatch):
    def fix(value):
        def path(x, folds, likelihood, intercept, information, penalties=None, solve=ridge.ridge_path):
            return solve(x, folds, likelihood, intercept, information, np.array([value]))

        for module in (ridge, cox, revised):
            monkeypatch.setattr(module, "ridge_path", path)

    return fix


@pytest.mark.parametrize("strength", [0.001, 200])
@pytest.mark.parametrize(
    ("link", "outcome", "family"),
    [
        ("logit", EVENTS, sm.families.Binomial()),
        ("cox", EVENTS, sm.families.Binomial(sm.families.links.CLogLog())),
        ("identity", AMOUNTS, sm.families.Gaussian()),
    ],
)
def test_it_is_a_ridge_regression_with_the_published_sum_as_its_offset(link, outcome, family, strength, penalty):
    penalty(strength)
    standardised = sm.add_constant((X - X.mean(axis=0)) / X.std(axis=0))
    offset = (X - X.mean(axis=0)) @ PUBLISHED
    model = sm.GLM(outcome.values, standardised, family, offset=offset)
    # statsmodels scales a Gaussian likelihood by its residual variance, which OLS does not.
    model = sm.OLS(outcome.values - offset, standardised) if link == "identity" else model
    found = model.fit_regularized(alpha=np.array([0, 1, 1, 1]) * strength / SIZE, L1_wt=0).params
    fitted, predictions = fit(link, outcome)
    np.testing.assert_allclose(fitted.coefficients[:, 0], PUBLISHED + found[1:] / X.std(axis=0), 0.01, 1e-3)
    np.testing.assert_allclose(predictions, family.link.inverse(standardised @ found + offset), atol=3e-3)


def test_without_a_penalty_it_is_coxs_regression_with_breslows_baseline(penalty):
    penalty(0.001)
    time, event = np.minimum(EVENT_TIME, LOST), EVENT_TIME < LOST
    fitted, risks = fit("cox", TimeToEvent.of(time, event, 2.0))
    time, event = np.minimum(time, 2), event & (time <= 2)
    expected = sm.PHReg(time, X, event).fit().params
    relative = np.exp(X @ expected)
    hazard = sum(1 / relative[time >= each].sum() for each in time[event])
    np.testing.assert_allclose(fitted.coefficients[:, 0], expected, rtol=0.01)
    np.testing.assert_allclose(risks, 1 - np.exp(-hazard * relative), atol=3e-3)


def test_competing_events_get_a_model_of_their_own(penalty):
    penalty(0.001)
    time, status = (pick([LOST, EVENT_TIME, OTHER_TIME], axis=0) for pick in (np.min, np.argmin))
    outcome = TimeToEvent.of(time, status, 2.0)
    fitted, risks = fit("cox", outcome)
    for cause in (1, 2):
        expected = sm.PHReg(np.minimum(time, 2), X, (status == cause) & (time <= 2)).fit().params
        np.testing.assert_allclose(fitted.coefficients[:, cause - 1], expected, rtol=0.02, atol=2e-3)
    assert risks.mean() == pytest.approx(outcome.mean, abs=0.01)


def test_cross_validation_keeps_a_right_equation_and_corrects_a_wrong_one():
    right = Binary(1.0 * (np.random.default_rng(1).random(SIZE) < expit(X @ PUBLISHED - 3)))
    for outcome, truth, within in ((right, PUBLISHED, 0.04), (EVENTS, TRUE, 0.15)):
        assert np.abs((fit("logit", outcome)[0].coefficients[:, 0] - truth) * X.std(axis=0)).max() < within


def test_a_term_that_few_patients_have_keeps_its_coefficient():
    x = np.column_stack([X[:, :2], (EVENTS.values == 1) & (np.cumsum(EVENTS.values) <= 4)])
    assert fit("logit", EVENTS, x)[0].coefficients[2, 0] == pytest.approx(PUBLISHED[2], abs=1e-12)


def test_recalibration_without_shrinkage_is_a_logistic_regression_on_the_published_log_odds(monkeypatch):
    monkeypatch.setattr(rivals, "_SHRINKAGE", 0.0)
    expected = sm.Logit(EVENTS.values, sm.add_constant(X @ PUBLISHED - 2)).fit(disp=False).predict()
    np.testing.assert_allclose(fit("logit", EVENTS, method=rivals.Recalibrated())[1], expected, atol=1e-4)
