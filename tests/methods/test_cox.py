import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from scipy.special import expit

from cts_core.methods import cox
from cts_core.outcomes.time_to_event import TimeToEvent


def followed(competing):
    random = np.random.default_rng(0)
    x = random.normal(size=(1500, 3)).astype(np.float32)
    rates = [np.full(1500, 0.2), 0.2 * np.exp(x @ [1, -0.5, 0]), competing * np.exp(x[:, 2])]
    times = random.exponential(1 / np.array(rates)) ** np.array([[1], [0.7], [1.3]])  # Hazards of different shapes.
    return x, TimeToEvent.of(times.min(0), times.argmin(0), 3)


def reference(x, outcome, cause, monkeypatch):
    monkeypatch.setattr(cox.ridge_path, "__defaults__", (np.array([1e-4]),))
    time, status, *_ = outcome.follow_up
    frame = pd.DataFrame(x.astype(float)).assign(time=time, event=status == cause)
    return CoxPHFitter().fit(frame, "time", "event"), frame


def test_without_a_penalty_coefficients_and_risks_are_lifelines(monkeypatch):
    x, outcome = followed(1e-12)
    fitted, frame = reference(x, outcome, 1, monkeypatch)
    coefficients, baseline, _ = cox.cause_specific(x, outcome.follow_up, np.arange(1500) % 3)
    np.testing.assert_allclose(coefficients[:, 0], fitted.params_, atol=5e-3)
    expected = 1 - fitted.predict_survival_function(frame, [3]).iloc[0]
    np.testing.assert_allclose(expit(cox.log_odds(x @ coefficients, baseline)), expected, atol=3e-3)


def test_with_a_competing_event_the_risk_is_the_cumulative_incidence_of_lifelines_hazards(monkeypatch):
    x, outcome = followed(0.2)
    hazards = []
    for cause in (1, 2):
        fitted, frame = reference(x, outcome, cause, monkeypatch)
        hazards.append(fitted.predict_cumulative_hazard(frame[:50]).to_numpy())
    free = np.exp(-np.vstack([np.zeros(50), sum(hazards)[:-1]]))
    expected = (free * np.diff(hazards[0], axis=0, prepend=0)).sum(0)
    coefficients, baseline, held_out = cox.cause_specific(x, outcome.follow_up, np.arange(1500) % 3)
    np.testing.assert_allclose(expit(cox.log_odds(x[:50] @ coefficients, baseline)), expected, atol=0.01)
    assert expit(held_out).mean() == pytest.approx(outcome.mean, abs=0.02)
