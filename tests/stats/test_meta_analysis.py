"""Random-effects pooling, against statsmodels and the formulas written out."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logit
from statsmodels.stats.meta_analysis import combine_effects

from cts_core.stats.estimates import Estimate
from cts_core.stats.meta_analysis import Pooled, RandomEffects


def sites(seed, count=12, tau=0.3):
    random = np.random.default_rng(seed)
    variances = random.uniform(0.05, 0.3, count) ** 2
    return random.normal(1, np.sqrt(tau**2 + variances)), variances


def estimate(value, error, seed, events=100_000):
    noise = stats.zscore(np.random.default_rng(seed).normal(size=200))
    return Estimate.of(np.append(value, value + error * noise)[None, None], events)


@given(st.integers(0, 10**6), st.integers(2, 40), st.sampled_from([0, 0.1, 1]))
def test_the_variance_between_sites_solves_the_reml_equation(seed, count, tau):
    y, v = sites(seed, count, tau)
    model = RandomEffects.fit(y, v)
    w = 1 / (v + model.tau2)
    assert model.mean == pytest.approx(np.average(y, weights=w))
    update = np.average((y - model.mean) ** 2 - v, weights=w**2) + 1 / w.sum()
    assert model.tau2 == pytest.approx(max(update, 0), abs=1e-6)


def test_with_equal_variances_it_is_statsmodels_and_a_t_test():
    """Then REML and Paule and Mandel's estimator are the same."""
    y, v = sites(1)[0], np.full(12, 0.02)
    model, theirs = RandomEffects.fit(y, v), combine_effects(y, v, method_re="iterated", use_t=True, atol=1e-12)
    ours = model.mean, model.tau2, model.error, model.i2, model.p_value
    expected = theirs.mean_effect_re, theirs.tau2, theirs.sd_eff_w_re_hksj, theirs.i2, theirs.test_homogeneity().pvalue
    assert ours == pytest.approx(expected, rel=1e-5)
    assert model.error == pytest.approx(stats.sem(y))


def test_a_share_is_pooled_as_log_odds_with_the_hartung_knapp_interval():
    y = sites(2)[0]
    parts = {(str(at),): estimate(p, 0.1 * p * (1 - p), at) for at, p in enumerate(expit(y))}
    pooled = Pooled.across(parts, ["share"])[0]
    assert logit(pooled.value) == pytest.approx(y.mean(), rel=1e-4)
    assert logit(pooled.interval("share")) == pytest.approx(stats.ttest_1samp(y, 0).confidence_interval(), rel=1e-4)
    assert pooled.models[0].new_site("share") == pytest.approx(expit(pooled.models[0].new_site()))
    assert (pooled * -1).interval() == pytest.approx(-np.array(pooled.interval())[::-1])


@pytest.mark.parametrize("count", [3, 4, 12, 300])
def test_among_exactly_known_sites_the_range_is_a_t_interval(count):
    y = sites(0, count)[0]
    scale = np.sqrt(count * y.var() / (count - 2) * (1 + 1 / count))
    expected = stats.t.interval(0.95, count - 2, y.mean(), scale)
    assert RandomEffects.fit(y, np.full(count, 1e-10)).new_site() == pytest.approx(expected, rel=2e-3)


def test_a_difference_of_pooled_scores_stays_paired():
    y = sites(3)[0]
    first, second = (
        Pooled.across({(str(at),): estimate(value + gain, 0.1, at) for at, value in enumerate(y)}, ["any"])[0]
        for gain in (0.01, 0)
    )
    assert first.margin() > 0.1
    assert (first - second).interval() == pytest.approx((0.01, 0.01), abs=1e-4)


def test_a_perfect_score_gets_little_weight_and_a_blank_one_none():
    parts = {(str(at),): estimate(0.8, 0.02, at, 100) for at in range(5)}
    parts |= {("perfect",): estimate(1.0, 0, 0, 5), ("blank",): estimate(np.nan, 0, 0, 0)}
    pooled = Pooled.across(parts, ["share"])[0]
    assert 0 == pooled.models[0].weights[-1] < pooled.models[0].weights[-2] < 0.01
    assert pooled.value == pytest.approx(0.8, abs=0.002) and np.isfinite(pooled.bootstrap_deviations).all()


def test_two_sites_give_no_range_for_a_third():
    assert np.isnan(RandomEffects.fit(*sites(0, 2)).new_site()).all()


@pytest.mark.parametrize(("count", "tau"), [(10, 0.2), (10, 0.6), (30, 0.1)])
def test_the_range_holds_a_new_site_about_95_times_in_100(count, tau):
    ranges = np.array([RandomEffects.fit(*sites(seed, count, tau)).new_site() for seed in range(300)])
    assert 0.92 <= np.diff(stats.norm.cdf(ranges, 1, tau)).mean() <= 0.97
