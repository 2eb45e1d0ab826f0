import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.linear_model import LinearRegression, LogisticRegression

from cts_core.evaluation import curves, evaluate, options
from cts_core.evaluation.scoring import HeldOut, Scorer
from cts_core.outcomes.binary import Binary
from cts_core.outcomes.continuous import Continuous
from cts_core.outcomes.time_to_event import TimeToEvent


def miscalibrated(rows, seed=0):
    """The true risks, the outcomes, and predictions that are too high and bent."""
    random = np.random.default_rng(seed)
    odds = random.normal(-1, 1.2, rows)
    return expit(odds), 1.0 * (random.random(rows) < expit(odds)), expit(0.5 + odds + 0.3 * np.tanh(odds))


def harrells_terms(x, values):
    """The textbook's restricted cubic spline, with four knots."""
    knots = np.quantile(values, [0.05, 0.35, 0.65, 0.95], method="nearest")
    cube = [np.maximum(x - knot, 0) ** 3 for knot in knots]
    width = knots[3] - knots[2]
    bends = [cube[at] - (cube[2] * (knots[3] - knots[at]) - cube[3] * (knots[2] - knots[at])) / width for at in (0, 1)]
    return np.column_stack([x, *bends])


def scores_of(outcome, risk):
    return evaluate(outcome, risk).set_index("metric")


def test_the_intercept_index_and_curve_equal_independent_fits():
    _, truth, risk = miscalibrated(1500)
    scores, odds = scores_of(Binary(truth), risk)["estimate"], logit(risk)
    shift = brentq(lambda each: (expit(odds + each) - truth).sum(), -5, 5)
    assert scores["calibration_intercept"] == pytest.approx(shift, abs=1e-6)
    fit = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10).fit(harrells_terms(odds, odds), truth)
    assert scores["ici"] == pytest.approx(
        np.abs(fit.predict_proba(harrells_terms(odds, odds))[:, 1] - risk).mean(), abs=1e-5
    )
    curve = curves.calibration_curve(Scorer(np.arange(1500)), HeldOut.of(Binary(truth), risk))
    expected = fit.predict_proba(harrells_terms(logit(curve["predicted"].to_numpy()), odds))[:, 1]
    assert curve["observed"].to_numpy() == pytest.approx(expected, abs=1e-5)


def test_the_curve_of_an_amount_equals_least_squares():
    predicted = np.random.default_rng(0).normal(50, 10, 400)
    truth = predicted**2 / 50 + np.random.default_rng(1).normal(0, 5, 400)
    curve = curves.calibration_curve(Scorer(np.arange(400)), HeldOut.of(Continuous(truth), predicted))
    fit = LinearRegression().fit(harrells_terms(predicted, predicted), truth)
    assert curve["observed"].to_numpy() == pytest.approx(fit.predict(harrells_terms(curve["predicted"], predicted)))


def test_the_band_and_the_intervals_cover_the_truth():
    true_risk, _, risk = miscalibrated(200_000)
    truths = {
        "ici": np.abs(risk - true_risk).mean(),
        "calibration_intercept": brentq(lambda each: (expit(logit(risk) + each) - true_risk).sum(), -5, 5),
    }
    order, held, inside = np.argsort(risk), [], []
    for seed in range(1, 41):
        _, truth, predicted = miscalibrated(600, seed)
        scores = scores_of(Binary(truth), predicted)
        held += [scores["low"][name] <= value <= scores["high"][name] for name, value in truths.items()]
        curve = curves.calibration_curve(Scorer(np.arange(600)), HeldOut.of(Binary(truth), predicted))
        true = np.interp(curve["predicted"], risk[order], true_risk[order])
        inside.append(np.mean((curve["low"] <= true) & (true <= curve["high"])))
    assert np.mean(held) >= 0.88 and 0.9 <= np.mean(inside) < 1


def test_censoring_does_not_pass_for_miscalibration():
    random = np.random.default_rng(0)
    hazard = np.exp(random.normal(-0.7, 0.8, 6000))
    event, lost = random.exponential(1 / hazard), random.exponential(1.2, 6000)
    outcome, risk = TimeToEvent.of(np.minimum(event, lost), event <= lost, 1.0), 1 - np.exp(-hazard)
    scores = scores_of(outcome, risk)["estimate"]
    assert abs(scores["calibration_intercept"]) < 0.08 and scores["ici"] < 0.02
    scorer, held = Scorer(np.arange(6000)), HeldOut.of(outcome, risk)
    curve = curves.calibration_curve(scorer, held)
    assert np.abs(curve["observed"] - curve["predicted"]).max() < 0.05
    option = options.option(scorer, held, scorer.score(held), "borrowed", 0.5)
    assert not option.faults and option.benefit_at_threshold == pytest.approx(
        np.mean((risk >= 0.5) * (2 * risk - 1)), abs=0.015
    )


@pytest.mark.parametrize("levels", [[0.3], [0.1, 0.5], [0.0, 0.2, 1.0]])
def test_a_score_with_few_values_has_the_index_of_its_groups(levels):
    random = np.random.default_rng(0)
    risk, truth = random.choice(levels, 600), 1.0 * (random.random(600) < 0.25)
    expected = sum(np.mean(risk == each) * abs(truth[risk == each].mean() - each) for each in levels)
    assert scores_of(Binary(truth), risk)["estimate"]["ici"] == pytest.approx(expected, abs=1e-4)


def test_the_histogram_holds_every_stay():
    _, truth, risk = miscalibrated(500)
    bins = curves.histogram(HeldOut.of(Binary(truth), risk))
    assert bins["n"].tolist() == np.histogram(risk, [*bins["start"], 1])[0].tolist() and bins["end"].max() < risk.max()


def test_a_perfect_models_index_has_an_interval_from_0_to_a_little():
    intervals = []
    for seed in range(20):
        random = np.random.default_rng(seed)
        risk = expit(random.normal(-1.5, 1.2, 600))
        intervals.append(scores_of(Binary(1.0 * (random.random(600) < risk)), risk).loc["ici"])
    low, high = pd.DataFrame(intervals)[["low", "high"]].to_numpy(float).T
    assert (low == 0).sum() >= 17 and high.max() < 0.09
