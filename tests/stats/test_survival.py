"""The survival estimators against lifelines and plain loops."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.utils import concordance_index

from cts_core.stats.survival import Censoring, censoring_groups, concordance, hazard_slope

seeds = st.integers(0, 10**6)


def followed(seed, count=150, decimals=1, competing=0.0):
    """Times cut at 2, statuses and risks, with ties in both."""
    random = np.random.default_rng(seed)
    x = random.normal(size=count)
    times = random.exponential([[3], [1], [1 / max(competing, 1e-9)]], (3, count)) * [
        np.ones(count),
        np.exp(-x),
        np.ones(count),
    ]
    time = times.min(0).round(decimals)
    risk = (1 - np.exp(-np.exp(x / 2 + random.normal(size=count) / 3) / 2)).round(decimals + 1).clip(0.01, 0.99)
    return np.minimum(time, 2), np.where(time > 2, 0, times.argmin(0)), risk


def weigh(time, status, weights, group=0):
    return Censoring(time, (status == 0) & (time < 2), np.broadcast_to(group, time.shape))(weights)


@given(seeds)
def test_weighted_events_give_the_kaplan_meier_risk_in_every_resample(seed):
    time, status, _ = followed(seed)
    counts = np.random.default_rng(seed).poisson(1, (len(time), 3)) + (time == 2)[:, None] * 1.0
    for count, weights in zip(counts.T, weigh(time, status, counts).T, strict=True):
        fitted = KaplanMeierFitter().fit(*(np.repeat(each, count.astype(int)) for each in (time, status)))
        assert weights @ status / count.sum() == pytest.approx(1 - fitted.predict(2.0))
        assert weights.sum() == pytest.approx(count.sum())


@given(seeds)
def test_with_competing_events_they_give_the_aalen_johansen_risk(seed):
    time, status, _ = followed(seed, competing=0.4)
    free, expected = 1.0, 0.0
    for now in np.unique(time):
        at_risk = (time >= now).sum()
        expected += free * ((time == now) & (status == 1)).sum() / at_risk
        free *= 1 - ((time == now) & (status > 0)).sum() / at_risk
    assert (weigh(time, status, np.ones((len(time), 1)))[:, 0] * (status == 1)).mean() == pytest.approx(expected)


def test_each_group_has_its_own_censoring():
    time, status, _ = followed(0, 400)
    group, ones = np.arange(400) % 2, np.ones((400, 1))
    for rows in (group == 0, group == 1):
        np.testing.assert_allclose(weigh(time, status, ones, group)[rows], weigh(time[rows], status[rows], ones[rows]))


def test_a_year_that_is_not_followed_to_the_horizon_joins_the_year_before():
    year, reached = np.repeat([0, 1, 2], 100), np.arange(300) % 100 < np.repeat([90, 50, 0], 100)
    groups = censoring_groups(year, reached, ~reached)
    assert groups[0] != groups[100] == groups[200]


@given(seeds, st.sampled_from([0.0, 0.4]), st.integers(0, 3))
def test_harrells_c_equals_lifelines(seed, competing, decimals):
    time, status, risk = followed(seed, decimals=decimals, competing=competing)
    expected = concordance_index(np.where(status == 2, 9, time), -risk, status == 1)
    assert concordance(time, status, risk)[0] == pytest.approx(expected)


def test_the_slope_equals_lifelines():
    time, status, risk = followed(1, 500, decimals=9)
    frame = pd.DataFrame({"time": time, "event": status, "x": np.log(-np.log(1 - risk))})
    fitted = CoxPHFitter().fit(frame, "time", "event", robust=True)
    slope, influence = hazard_slope(time, status, risk)
    assert slope == pytest.approx(fitted.params_["x"], abs=1e-3)
    assert np.linalg.norm(influence) == pytest.approx(fitted.standard_errors_["x"], rel=0.02)


@pytest.mark.parametrize("estimator", [concordance, hazard_slope])
def test_influences_follow_real_resamples(estimator):
    time, status, risk = followed(2, 600, decimals=2, competing=0.3)
    (value, influence), rows = estimator(time, status, risk), np.random.default_rng(0).integers(600, size=(40, 600))
    real = np.array([estimator(time[each], status[each], risk[each])[0] for each in rows])
    assert np.std(value + influence[rows].sum(1) - real) < 0.15 * real.std()
