import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logit
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression

from cts_core.stats import bootstrap, curves
from cts_core.stats.bootstrap import Bootstrap, accumulate
from cts_core.stats.calibration import calibration_slope
from cts_core.stats.classic import DeLong
from cts_core.stats.metrics import BINARY, CONTINUOUS, binary_metrics, continuous_metrics

seeds = st.integers(0, 10_000)


def sample(seed, rows=300, decimals=8, gain=1.0):
    """Few decimals make ties."""
    random = np.random.default_rng(seed)
    truth = (random.random(rows) < 0.3).astype(float)
    return truth, expit(random.normal(size=rows) + gain * truth - 1).round(decimals).clip(0.01, 0.99)


def slope_of(truth, risk):
    return LogisticRegression(C=np.inf, tol=1e-10).fit(logit(risk)[:, None], truth).coef_[0, 0]


def resamples(boot):
    """The rows as they are, then the rows of each resample."""
    rows = np.arange(len(boot.patient))
    return [rows, *(np.repeat(rows, counts) for counts in boot.counts[boot.patient].T)]


@given(seeds, st.sampled_from([0, 1, 2, 8]), st.sampled_from([-1, 1]), st.sampled_from([0.3, 1.0]))
def test_binary_metrics_equal_scikit_learns_in_every_resample(seed, decimals, gain, threshold):
    truth, risks = sample(seed, decimals=decimals, gain=gain)
    boot = Bootstrap.draw(np.arange(len(truth)) // 3, seed, resamples=2)
    ours = boot.apply(binary_metrics(truth, risks[None], risks[None] >= threshold))[0]
    for column, rows in enumerate(resamples(boot)):
        y, risk, alert = truth[rows], risks[rows], risks[rows] >= threshold
        expected = {
            "auroc": reference.roc_auc_score(y, risk),
            "auprc": reference.average_precision_score(y, risk),
            "balanced_accuracy": reference.balanced_accuracy_score(y, alert),
            "accuracy": reference.accuracy_score(y, alert),
            "precision": reference.precision_score(y, alert, zero_division=0),
            "recall": reference.recall_score(y, alert),
            "specificity": reference.recall_score(y, alert, pos_label=0),
            "brier": reference.brier_score_loss(y, risk),
            "log_loss": reference.log_loss(y, risk),
            "observed_expected": y.sum() / risk.sum(),
        }
        found = dict(zip(BINARY, ours[:, column], strict=True))
        tolerance = 1e-5 if column else 1e-12  # Resamples are scored in single precision.
        assert {name: found[name] for name in expected} == pytest.approx(expected, abs=tolerance, rel=tolerance)


@given(seeds, st.sampled_from([1, 1e6]))
def test_continuous_metrics_equal_scikit_learns_in_every_resample(seed, unit):
    random = np.random.default_rng(seed)
    truth = unit * (1000 + random.exponential(size=200))
    predictions = truth + unit * random.normal(0.5, size=200)
    boot = Bootstrap.draw(np.arange(200), seed, resamples=2)
    ours = boot.apply(continuous_metrics(truth, predictions[None]))[0]
    for column, rows in enumerate(resamples(boot)):
        y, predicted = truth[rows], predictions[rows]
        expected = {
            "mae": reference.mean_absolute_error(y, predicted),
            "mse": reference.mean_squared_error(y, predicted),
            "rmse": reference.root_mean_squared_error(y, predicted),
            "r2": reference.r2_score(y, predicted),
            "bias": (predicted - y).mean(),
        }
        assert dict(zip(CONTINUOUS, ours[:, column], strict=True)) == pytest.approx(expected, rel=1e-4, abs=1e-5)


@given(seeds, st.sampled_from([0.02, 1, 4]))
def test_calibration_slope_is_the_logistic_regression(seed, stretch):
    truth, risk = sample(seed)
    risk = expit(stretch * logit(risk))
    slope, pulls = calibration_slope(truth, risk)
    assert slope + pulls.sum() == pytest.approx(slope_of(truth, risk), rel=1e-4)


def test_resampled_slopes_follow_refitted_ones():
    truth, risk = sample(0, rows=2000)
    boot = Bootstrap.draw(np.arange(2000), 0, resamples=20)
    ours = boot.apply(binary_metrics(truth, risk[None], risk[None] > 0.3))[0, list(BINARY).index("calibration_slope")]
    refitted = np.array([slope_of(truth[rows], risk[rows]) for rows in resamples(boot)])
    assert np.abs(ours - refitted).max() < 0.25 * refitted.std()


@pytest.mark.parametrize("risk", [[0.1, 0.2, 0.8, 0.9], [0.3] * 4, [0, 0, 1, 1]])
def test_separated_or_constant_risks_have_no_slope(risk):
    assert np.isnan(calibration_slope(np.array([0.0, 0, 1, 1]), np.array(risk))[0])


def test_a_patients_rows_are_resampled_together():
    boot = Bootstrap.draw(np.array([7, 3, 7, 9, 3]), 0)
    weights = boot.apply(lambda weights: weights)
    assert (weights[0] == weights[2]).all() and (weights[1] == weights[4]).all()
    assert (weights[[0, 1, 3]].sum(0) == 3).all() and weights.shape == (5, 1001)


def test_blocks_of_resamples_change_nothing(monkeypatch):
    truth, risk = sample(1, decimals=2)
    statistic = binary_metrics(truth, risk[None], risk[None] > 0.3)
    whole = Bootstrap.draw(np.arange(300), 0).apply(statistic)
    monkeypatch.setattr(bootstrap, "BLOCK", 300 * 70)
    np.testing.assert_allclose(Bootstrap.draw(np.arange(300), 0).apply(statistic), whole, atol=1e-5)


@given(st.integers(1, 70))
def test_running_sums(rows):
    counts = np.random.default_rng(rows).integers(5, size=(rows, 40))
    assert (accumulate(counts.copy()) == counts.cumsum(0)).all()


@given(seeds, st.sampled_from([1, 8]))
def test_curves_enclose_their_metrics(seed, decimals):
    truth, risk = sample(seed, decimals=decimals)
    area = np.trapezoid(curves.roc(truth, risk, np.ones(len(risk))), curves.GRID)
    assert area == pytest.approx(reference.roc_auc_score(truth, risk), abs=0.003)
    area = curves.precision_recall(truth, risk, np.ones(len(risk)))[1:].mean()
    assert area == pytest.approx(reference.average_precision_score(truth, risk), abs=0.01)


def test_calibration_bins_equal_scikit_learns():
    truth, risk = sample(2, rows=1000)
    (*_, predicted), observed = curves.calibration(truth, risk, 10)
    expected = calibration_curve(truth, risk, n_bins=10, strategy="quantile")
    np.testing.assert_allclose([observed(np.ones((1000, 1)))[:, 0], predicted], expected)


def test_decisions_follow_the_confusion_matrix():
    truth, risk = sample(3, decimals=1)
    thresholds, ones = np.array([0.2, 0.3, 0.5]), np.ones((300, 1))
    benefits = curves.net_benefit(truth, risk, thresholds)(ones)[:, 0]
    for threshold, benefit in zip(thresholds, benefits, strict=True):
        tn, fp, fn, tp = reference.confusion_matrix(truth, risk >= threshold).ravel()
        net = (tp - fp * threshold / (1 - threshold)) / 300
        expected = [tp / (tp + fn), tn / (tn + fp), tp / (tp + fp), tn / (tn + fn), (tp + fp) / 300, net]
        np.testing.assert_allclose(curves.decisions(truth, risk[None], threshold)(ones)[0, :, 0], expected)
        assert benefit == pytest.approx(net)


@given(seeds, st.sampled_from([1, 8]))
def test_delong_equals_its_definition_over_all_pairs(seed, decimals):
    truth, first = sample(seed, 120, decimals)
    second = np.random.default_rng(seed + 1).random(120) + first

    def wins(risk):
        return (np.sign(risk[truth == 1, None] - risk[truth == 0]) + 1) / 2

    ours = [DeLong.of(truth, risk, np.arange(120)) for risk in (first, second)]
    for found, pairs in [(ours[0], wins(first)), (ours[0] - ours[1], wins(first) - wins(second))]:
        variance = sum(pairs.mean(axis).var(ddof=1) / pairs.shape[1 - axis] for axis in (0, 1))
        assert (found.value, found.error) == pytest.approx((pairs.mean(), variance**0.5))


def test_delong_at_100_000_rows_matches_theory_and_is_never_flipped():
    random = np.random.default_rng(0)
    truth = np.repeat([0, 1], 50_000)
    area = DeLong.of(truth, random.normal(size=100_000) - truth, np.arange(100_000))
    exact = stats.norm.cdf(-(0.5**0.5))
    both = stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]]).cdf([-(0.5**0.5)] * 2)
    assert area.error == pytest.approx(np.sqrt(2 * (both - exact**2) / 50_000), rel=0.02)
    assert area.interval()[0] < exact < area.interval()[1] < 0.5


def test_delong_counts_a_patient_once_and_needs_two_events():
    truth, risk = sample(4)
    once = DeLong.of(truth, risk, np.arange(300))
    assert DeLong.of(truth.repeat(5), risk.repeat(5), np.arange(1500) // 5).error == pytest.approx(once.error)
    alone = DeLong.of(np.eye(300)[0], risk, np.arange(300))
    assert alone.problem == "too few events" and np.isnan(alone.interval()).all()
