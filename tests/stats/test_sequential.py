import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from cts_core.stats import sequential, two_sample
from cts_core.stats.classic import DeLong
from cts_core.stats.sequential import CHARTS, LIMIT, PeriodScore

EXACTLY_RIGHT = PeriodScore(1.0, 0.0)


def month(random, size=400, ratio=1.0):
    risk = expit(-2.75 + 1.3 * random.standard_normal(size))
    return (random.random(size) < ratio * risk) * 1.0, risk, np.ones(size), np.arange(size)


def alarms(metric, readings, reference=None):
    return [bool(look and look.alarm) for look in CHARTS[metric].watch(readings, reference, reference is not None)]


def test_the_auroc_and_its_error_equal_independent_ones():
    truth, risk, weights, patients = month(np.random.default_rng(0), 3000)
    risk = risk.round(2)
    reading = sequential.auroc(truth, risk, weights, patients)
    assert reading.value == pytest.approx(roc_auc_score(truth, risk))
    assert np.sqrt(reading.variance) == pytest.approx(DeLong.of(truth, risk, patients).error, rel=0.01)
    weighted = sequential.auroc(truth, risk, 1 + risk, patients).value
    assert weighted == pytest.approx(roc_auc_score(truth, risk, sample_weight=1 + risk))


@pytest.mark.parametrize(
    "read", [sequential.auroc, sequential.observed_expected, sequential.bias, sequential.slope_score]
)
def test_repeating_each_patients_stay_adds_no_precision(read):
    once = month(np.random.default_rng(0), 2000)
    assert read(*(np.tile(each, 3) for each in once)).variance == pytest.approx(read(*once).variance, rel=0.03)


@pytest.mark.parametrize("read", [sequential.weighted_observed_expected, sequential.slope_score])
def test_a_sample_of_controls_is_weighted_back_and_its_variance_is_right(read):
    random = np.random.default_rng(0)
    readings = []
    for _ in range(400):
        truth, risk, _, patients = month(random, 2000)
        kept = (truth == 1) | (random.random(len(truth)) < 0.2)
        readings.append(read(truth[kept], risk[kept], np.where(truth, 1.0, 5.0)[kept], patients[kept]))
    values, variances, _ = np.array(readings).T
    assert values.mean() == pytest.approx(1, abs=0.02)
    assert variances.mean() == pytest.approx(values.var(), rel=0.2)


def test_with_a_known_reference_it_is_pages_cusum():
    values, change = 0.8 + 0.04 * np.random.default_rng(0).standard_normal(60).clip(-1.9), CHARTS["auroc"].change
    total, expected = 0.0, []
    for value in values:
        total = max(0, total + change * (0.8 - value - change / 2) / 0.04**2)
        expected.append(total)
    looks = CHARTS["auroc"].watch([PeriodScore(value, 0.04**2) for value in values], PeriodScore(0.8, 0), fixed=True)
    assert 0 < max(expected) < LIMIT
    np.testing.assert_allclose([look.evidence for look in looks], expected, atol=1e-9)


def test_false_alarms_are_rare_and_a_change_is_found_soon():
    random = np.random.default_rng(0)
    stable, changed = ([sequential.observed_expected(*month(random, ratio=r)) for _ in range(800)] for r in (1, 0.7))
    series = [[stable[at] for at in random.integers(800, size=36)] for _ in range(100)]
    assert np.mean([any(alarms("observed_expected", each, EXACTLY_RIGHT)) for each in series]) <= 0.05
    delays = [alarms("observed_expected", changed[at : at + 16], EXACTLY_RIGHT).index(True) for at in range(0, 800, 16)]
    assert np.median(delays) + 1 <= 4


@pytest.mark.parametrize("seed", range(5))
def test_no_look_depends_on_a_later_period(seed):
    random = np.random.default_rng(seed)
    readings = [
        PeriodScore(value, 0.001, 30) for value in np.repeat([0.8, 0.65, 0.8], 6) + 0.03 * random.normal(size=18)
    ]
    whole = CHARTS["auroc"].watch(readings, None)
    assert all(CHARTS["auroc"].watch(readings[:count], None) == whole[:count] for count in range(1, 18))
    assert whole[11].alarm and not whole[17].alarm


@pytest.mark.parametrize("slope", [0.6, 0.8, 1, 1.4])
def test_the_slopes_score_is_close_to_the_fitted_slope(slope):
    _, risk, weights, patients = month(random := np.random.default_rng(0), 20_000)
    truth = (random.random(len(risk)) < expit(slope * (logit(risk) + 2) - 2)) * 1.0
    fitted = sm.Logit(truth, sm.add_constant(logit(risk))).fit(disp=0).params[1]
    assert sequential.slope_score(truth, risk, weights, patients).value == pytest.approx(fitted, abs=0.13)


def test_a_check_passes_only_when_the_change_is_ruled_out():
    def passes(value, error):
        return CHARTS["observed_expected"].watch([PeriodScore(value, error**2)], EXACTLY_RIGHT, fixed=True)[0].clear

    assert passes(1.0, 0.15) and passes(0.85, 0.05)
    assert not passes(1.0, 0.3) and not passes(0.75, 0.15)


def test_an_alarm_outlasts_a_period_with_few_patients():
    readings = [PeriodScore(0.6, 0.025, 40)] * 6
    assert alarms("observed_expected", [*readings, PeriodScore(1.0, 0.3, 3)], EXACTLY_RIGHT)[-1]
    assert not alarms("observed_expected", [*readings, PeriodScore(1.0, 0.005, 200)], EXACTLY_RIGHT)[-1]


def test_a_small_change_raises_no_alarm_however_sure_it_is():
    assert not any(alarms("observed_expected", [PeriodScore(0.93, 1e-8)] * 60, EXACTLY_RIGHT))
    assert not any(alarms("auroc", [PeriodScore(0.78, 1e-8)] * 60, PeriodScore(0.8, 1e-8)))


def test_an_uncertain_reference_is_not_taken_for_exact():
    readings = [PeriodScore(0.73, 0.001)] * 36
    assert any(alarms("auroc", readings, PeriodScore(0.8, 0))) and not any(
        alarms("auroc", readings, PeriodScore(0.8, 0.04**2))
    )


def test_kuipers_statistic_is_the_sum_of_the_two_one_sided_distances():
    one, other = np.sort(np.random.default_rng(0).normal(0, [[1], [2]], (2, 300)).round(1))
    sides = [stats.ks_2samp(one, other, side, method="asymp").statistic for side in ("less", "greater")]
    assert two_sample.kuiper(one, other) == pytest.approx(sum(sides))
