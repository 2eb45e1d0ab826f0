"""`regression` against statsmodels and lifelines, and what it does where they would give nonsense."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines import CoxPHFitter
from scipy.special import expit

from cts_core.errors import CannotFit
from cts_core.features.base import Features, Inputs
from cts_core.features.summaries import static_columns
from cts_core.methods.base import Draw
from cts_core.methods.regression import ClassicalRegression
from cts_core.methods.regression.coding import Blank, Number, OtherLevel
from cts_core.outcomes.binary import Binary
from cts_core.outcomes.continuous import Continuous
from cts_core.outcomes.time_to_event import TimeToEvent
from cts_core.stats import regression
from cts_core.stats.survival import RiskSets

SIZE, HORIZON = 600, 5


def patients(size=SIZE, seed=0):
    """Their predictors, and their true linear predictor. All values are exact in single precision."""
    random = np.random.default_rng(seed)
    stays = pd.DataFrame({"age": random.normal(62, 12, size), "urea": random.lognormal(2, 0.4, size)})
    stays = stays.astype(np.float32).astype(float).assign(smoker=1.0 * (random.random(size) < 0.3))
    stays["ward"] = pd.Categorical(random.choice(["a", "b", "c"], size, p=[0.2, 0.5, 0.3]))
    truth = 0.002 * (stays["age"] - 55) ** 2 + 0.06 * stays["urea"] + 0.6 * stays["smoker"] + (stays["ward"] == "a")
    return stays, truth.to_numpy() - 1.5


def binary(truth):
    return Binary(1.0 * (np.random.default_rng(1).random(len(truth)) < expit(truth)))


def followed(truth, competing=0.0, decimals=12):
    rates = np.array([np.full(len(truth), 0.1), 0.15 * np.exp(truth), competing * np.exp(truth / 2) + 1e-12])
    times = np.random.default_rng(2).exponential(1 / rates)
    return TimeToEvent.of(times.min(axis=0).round(decimals) + 0.01, times.argmin(axis=0), HORIZON)


def draw_of(stays, outcome, ids=None):
    columns, values = zip(*static_columns(stays), strict=True)
    features = Features(np.array(values, np.float32).T, columns)
    inputs = Inputs({ClassicalRegression().view.key: features}, np.arange(len(stays)))
    return Draw(inputs, (outcome,), np.arange(len(stays)) if ids is None else ids, 0)


def analyse(stays, outcome, ids=None, **settings):
    return ClassicalRegression(**settings).analyse(draw_of(stays, outcome, ids))


def by_hand(stays, analysis):
    """The terms, with the splines by Harrell's equation 2.25 at the fit's own knots."""
    terms = {}
    for number in analysis.fitted.codings[:2]:
        x, t = stays[number.variable], number.knots
        terms[number.variable] = x
        for j, knot in enumerate(t[:-2]):
            own, last_but_one, last = ((x - each).clip(0) ** 3 for each in (knot, t[-2], t[-1]))
            bend = own - (last_but_one * (t[-1] - knot) - last * (t[-2] - knot)) / (t[-1] - t[-2])
            terms[f"{number.variable}{j}"] = bend / (t[-1] - t[0]) ** 2
    return pd.DataFrame(terms).assign(smoker=stays["smoker"], **{each: 1.0 * (stays["ward"] == each) for each in "ac"})


def table_of(estimates):
    return np.column_stack(estimates.contrast(np.eye(len(estimates.coefficients))))


def assert_equals_statsmodels(estimates, reference):
    expected = np.column_stack([reference.params, reference.conf_int(), reference.pvalues])
    np.testing.assert_allclose(table_of(estimates), expected, rtol=1e-4, atol=1e-6)


def lifelines(x, outcome, cause=1, **options):
    time, status, entry, weights = outcome.follow_up
    frame = x.assign(time=time, event=status == cause, entry=entry.clip(0), weight=weights)
    frame["patient"] = options.pop("ids", 0)
    used = [*x, "time", "event", *(name for key, name in options.items() if key.endswith("_col"))]
    return CoxPHFitter().fit(
        frame[used], "time", "event", fit_options={"precision": 1e-12, "r_precision": 1e-14}, **options
    )


def assert_equals_lifelines(estimates, reference):
    expected = reference.summary[["coef", "coef lower 95%", "coef upper 95%", "p"]]
    np.testing.assert_allclose(table_of(estimates)[1:], expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("knots", [0, 3, 5])
def test_logistic_regression_equals_statsmodels_and_is_shrunk_by_its_chi_square(knots):
    stays, truth = patients()
    outcome = binary(truth)
    analysis = analyse(stays, outcome, knots=knots)
    x = by_hand(stays, analysis)
    reference = sm.Logit(outcome.values, sm.add_constant(x)).fit(disp=0)
    assert x.shape[1] == 3 + 2 * max(knots - 1, 1)
    assert_equals_statsmodels(analysis.estimates[0], reference)

    both = reference.wald_test("a, c", scalar=True)
    assert analysis.estimates[0].joint_p(slice(-2, None)) == pytest.approx(both.pvalue, rel=1e-3)
    factor = (reference.llr - reference.df_model) / reference.llr
    offset = factor * x @ reference.params.iloc[1:]
    again = sm.GLM(outcome.values, np.ones(SIZE), sm.families.Binomial(), offset=offset).fit()
    inputs = draw_of(stays, outcome).inputs
    np.testing.assert_allclose(analysis.fitted.predict(inputs), again.fittedvalues, atol=1e-5)
    unshrunk = analyse(stays, outcome, knots=knots, shrink=False).fitted
    np.testing.assert_allclose(unshrunk.predict(inputs), reference.predict(), atol=1e-5)


def test_linear_regression_equals_statsmodels():
    stays, truth = patients(200)
    outcome = Continuous(truth + np.random.default_rng(3).normal(size=200))
    analysis = analyse(stays, outcome)
    reference = sm.OLS(outcome.values, sm.add_constant(by_hand(stays, analysis))).fit()
    assert_equals_statsmodels(analysis.estimates[0], reference)
    assert analysis.estimates[0].joint_p(slice(2, 4)) == pytest.approx(reference.f_test("age0, age1").pvalue)
    mean = outcome.values.mean()
    expected = mean + (1 - 1 / reference.fvalue) * (reference.fittedvalues - mean)
    found = analysis.fitted.predict(draw_of(stays, outcome).inputs)
    np.testing.assert_allclose(found, expected.clip(*analysis.fitted.limits), atol=1e-6)


@pytest.mark.filterwarnings("ignore:cov_type")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("amount", [False, True])
def test_several_stays_of_a_patient_and_sampling_weights_get_the_sandwich(amount, weighted):
    stays, truth = patients()
    random = np.random.default_rng(4)
    outcome = Continuous(truth + random.normal(size=SIZE)) if amount else binary(truth)
    weights, ids = random.uniform(1, 9, SIZE) ** weighted, np.arange(SIZE) // (1 if weighted else 3)
    analysis = analyse(stays, replace(outcome, case_weights=weights if weighted else None), ids)
    family = sm.families.Gaussian() if amount else sm.families.Binomial()
    model = sm.GLM(outcome.values, sm.add_constant(by_hand(stays, analysis)), family, var_weights=weights)
    options = {"cov_type": "HC0"} if weighted else {"cov_type": "cluster"}
    reference = model.fit(**options, cov_kwds={} if weighted else {"groups": ids, "use_correction": False})
    assert analysis.robust
    assert_equals_statsmodels(analysis.estimates[0], reference)


def test_copies_of_each_stay_are_no_further_evidence():
    stays, truth = patients()
    outcome, rows = binary(truth), np.repeat(np.arange(SIZE), 4)
    once, copied = analyse(stays, outcome, knots=0), analyse(stays.iloc[rows], outcome.take(rows), rows, knots=0)
    np.testing.assert_allclose(table_of(copied.estimates[0])[:, 1:3], table_of(once.estimates[0])[:, 1:3], atol=0.07)
    assert copied.fitted.shrinkage == pytest.approx(once.fitted.shrinkage, abs=0.01)


@pytest.mark.parametrize("decimals", [0, 12])
def test_cox_regression_equals_lifelines_with_and_without_ties(decimals):
    stays, truth = patients()
    outcome = followed(truth, decimals=decimals)
    analysis = analyse(stays, outcome, shrink=False)
    x = by_hand(stays, analysis)
    reference = lifelines(x, outcome)
    assert_equals_lifelines(analysis.estimates[0], reference)
    test = reference.log_likelihood_ratio_test()
    assert analysis.estimates[0].shrinkage == pytest.approx(1 - test.degrees_freedom / test.test_statistic)
    if decimals:  # With ties, lifelines' baseline is Breslow's although its coefficients are Efron's.
        risk = 1 - reference.predict_survival_function(x, [HORIZON]).iloc[0]
        np.testing.assert_allclose(analysis.fitted.predict(draw_of(stays, outcome).inputs), risk, atol=1e-4)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("weighted", [False, True])
def test_the_cox_sandwich_equals_lifelines(weighted):
    stays, truth = patients()
    weights, ids = np.random.default_rng(4).uniform(1, 9, SIZE), np.arange(SIZE) // 3
    outcome = replace(followed(truth), case_weights=weights if weighted else None)
    analysis = analyse(stays, outcome, None if weighted else ids)
    options = {"weights_col": "weight", "robust": True} if weighted else {"cluster_col": "patient", "ids": ids}
    assert_equals_lifelines(analysis.estimates[0], lifelines(by_hand(stays, analysis), outcome, **options))


@pytest.mark.filterwarnings("ignore:It appears your weights")
@pytest.mark.parametrize("weighted", [False, True])
def test_delayed_entry_equals_lifelines_and_its_sandwich_the_infinitesimal_jackknife(weighted):
    stays, truth = patients(300)
    random = np.random.default_rng(5)
    outcome = followed(truth).entering(random.uniform(0, 2, 300))
    outcome = replace(outcome, case_weights=random.uniform(1, 3, 300) if weighted else None)
    stays, outcome = stays[outcome.eligible].reset_index(drop=True), outcome.take(outcome.eligible)
    analysis = analyse(stays, outcome, knots=0, shrink=False)
    (estimates,) = analysis.estimates
    x = by_hand(stays, analysis)
    reference = lifelines(x, outcome, entry_col="entry", weights_col="weight")
    np.testing.assert_allclose(estimates.coefficients[1:], reference.params_, rtol=1e-3)
    if not weighted:
        assert_equals_lifelines(estimates, reference)
        return
    # Each stay's influence, from a small change in its weight.
    time, status, entry, weights = outcome.follow_up
    sets, influences = RiskSets(time, status == 1, entry), []
    for change in 1e-2 * np.diag(weights):
        nudged = regression.cox(x.to_numpy(), regression.Efron(sets, status == 1, weights + change))
        influences.append((nudged.coefficients - estimates.coefficients) / 1e-2)
    errors = np.sqrt(np.square(influences).sum(axis=0))
    np.testing.assert_allclose(np.sqrt(estimates.covariance.diagonal()), errors, rtol=0.01)


def test_competing_events_get_a_model_of_their_own_and_the_risks_are_right_on_average():
    stays, truth = patients(1500)
    outcome = followed(truth, competing=0.1)
    analysis = analyse(stays, outcome, knots=3)
    for cause, estimates in enumerate(analysis.estimates, 1):
        assert_equals_lifelines(estimates, lifelines(by_hand(stays, analysis), outcome, cause))
    assert cause == 2
    assert analysis.fitted.predict(draw_of(stays, outcome).inputs).mean() == pytest.approx(outcome.mean, abs=0.01)

    few = analyse(stays, followed(truth, competing=0.001), knots=3)
    assert len(few.estimates) == 1 and few.fitted.baseline[:, 1].sum() > 0


@pytest.mark.parametrize(("events", "knots", "blanks"), [(89, 0, 0), (90, 0, 1), (120, 3, 1), (150, 4, 1)])
def test_terms_are_added_while_each_keeps_fifteen_events_whoever_had_them(events, knots, blanks):
    stays, truth = patients()
    stays.loc[:59, "urea"] = np.nan
    for order in (np.argsort(truth + np.random.default_rng(0).normal(size=SIZE)), np.arange(SIZE)):
        codings = analyse(stays, Binary(1.0 * np.isin(np.arange(SIZE), order[-events:]))).fitted.codings
        assert [len(each.knots) for each in codings if isinstance(each, Number)] == [knots, knots, 0]
        assert sum(isinstance(each, Blank) for each in codings) == blanks


def test_too_many_terms_give_a_reason_instead_of_a_fit():
    stays, _ = patients()
    with pytest.raises(CannotFit, match="5 terms need 10 patients with the event, and there are 9"):
        analyse(stays, Binary(1.0 * (np.arange(SIZE) < 9)))
    with pytest.raises(CannotFit, match="No predictor varies"):
        analyse(stays[["smoker"]] * 0, Binary(1.0 * (np.arange(SIZE) < 90)))


@pytest.mark.parametrize("kind", [binary, followed])
def test_a_category_without_events_gets_a_finite_ratio_and_leaves_the_others_alone(kind):
    stays, truth = patients()
    spared = np.arange(SIZE) < 30
    outcome = kind(np.where(spared, -30, truth))
    (estimates,) = analyse(stays.assign(spared=1.0 * spared), outcome, knots=0).estimates
    (without,) = analyse(stays[~spared], outcome.take(~spared), knots=0).estimates
    assert list(estimates.separated) == [False] * 5 + [True]
    assert -7 < table_of(estimates)[-1, 1] < table_of(estimates)[-1, 2] < 0
    np.testing.assert_allclose(estimates.coefficients[1:-1], without.coefficients[1:], rtol=0.05, atol=0.01)


@pytest.mark.parametrize("timed", [False, True])
def test_a_number_that_decides_the_outcome_still_gives_risks(timed):
    stays, _ = patients()
    old = 1.0 * (stays["age"] > 70).to_numpy()
    outcome = TimeToEvent.of(np.where(old, 300 / stays["age"], 9), old, HORIZON) if timed else Binary(old)
    analysis = analyse(stays, outcome)
    risk = analysis.fitted.predict(draw_of(stays, outcome).inputs)
    assert analysis.estimates[0].separated[0] and np.isfinite(table_of(analysis.estimates[0])).all()
    assert risk[old == 1].mean() > 0.8 and risk[old == 0].mean() < 0.1


def test_a_predictor_that_repeats_others_is_left_out_and_named():
    stays, truth = patients()
    more = stays.assign(months=(12 * stays["age"]).round(), on_b=1.0 * (stays["ward"] == "b"), country=1.0)
    plain, analysis = analyse(stays, binary(truth)), analyse(more, binary(truth))
    assert (analysis.specification.redundant, analysis.specification.constant) == (["months", "on_b"], ["country"])
    np.testing.assert_allclose(analysis.fitted.coefficients, plain.fitted.coefficients)


def test_noise_is_shrunk_away():
    stays, _ = patients()
    outcome = Binary(1.0 * (np.arange(SIZE) % 2))
    stays = stays.iloc[np.arange(SIZE) // 2]  # Each patient has a twin with the other outcome.
    np.testing.assert_allclose(analyse(stays, outcome).fitted.predict(draw_of(stays, outcome).inputs), 0.5)


@pytest.mark.parametrize("seed", range(5))
def test_the_model_holds_no_value_or_category_of_a_few_patients(seed):
    stays, truth = patients(120, seed)
    ids = np.maximum(np.arange(120), 19)  # The first patient has twenty stays, and extreme values.
    stays.loc[:19, "age"] = 117.0
    stays["ward"] = stays["ward"].cat.add_categories("annex").mask(ids <= 21, "annex")
    fitted = analyse(stays.assign(rare=1.0 * (ids <= 22)), Continuous(truth), ids, knots=5).fitted
    age, urea = fitted.codings[:2]
    assert age.knots[-1] < 100 and all(each % 1 == 0 for each in (age.median, *age.knots))
    assert not np.isin([urea.median, *urea.knots], stays["urea"]).any()
    assert "annex" not in repr(fitted) and "rare" not in repr(fitted) and not any(fitted.find(OtherLevel))
