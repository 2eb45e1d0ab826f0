"""Sampling weights, delayed entry and unequal loss, against copies of rows, lifelines and counts of pairs."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter
from scipy.special import expit

from cts_core import InputError
from cts_core.evaluation import curves, evaluate
from cts_core.evaluation.scoring import HeldOut, Scorer
from cts_core.outcomes.binary import Binary
from cts_core.outcomes.continuous import Continuous
from cts_core.outcomes.time_to_event import TimeToEvent
from cts_core.stats.loss import LossModel

HORIZON = 5


def followed(size, seed=0, late=0.0, loss=0.0, competing=1e-12):
    """`late` is the share that enters late, and `loss` the effect of x on the log hazard of being lost."""
    random = np.random.default_rng(seed)
    x = random.normal(size=size)
    ill = 0.08 * np.exp(0.8 * x)
    entry = np.where(random.random(size) < late, random.uniform(0, 3, size), 0)
    times = random.exponential([8 * np.exp(-loss * x), 1 / ill, np.full(size, 1 / competing)])
    times[0] = np.minimum(entry + times[0], 20)
    risk = ill / (ill + competing) * -np.expm1(-HORIZON * (ill + competing))
    stays = pd.DataFrame({"x": x, "risk": risk, "entry": entry, "time": times.min(0), "status": times.argmin(0)})
    stays["weight"] = random.integers(1, 5, size) * 1.0
    return stays[stays["entry"] < stays["time"]].reset_index(drop=True)


def outcome_of(stays, **arrays):
    return TimeToEvent.of(stays["time"], stays["status"], HORIZON, **arrays)


def estimates(outcome, risk, **options):
    return evaluate(outcome, np.asarray(risk), threshold=0.3, **options).set_index("metric")["estimate"]


@pytest.mark.parametrize("kind", ["binary", "continuous", "time-to-event", "late"])
def test_a_weight_counts_as_that_many_copies_whatever_its_scale(kind):
    stays = followed(400, late=0.5 * (kind == "late"), competing=0.05)
    outcome = {
        "binary": Binary(1.0 * (stays["status"] == 1).to_numpy()),
        "continuous": Continuous(stays["time"].to_numpy()),
    }.get(kind) or outcome_of(stays, entry=stays["entry"])
    risk, copies = stays["risk"].to_numpy(), np.repeat(np.arange(len(stays)), stays["weight"].astype(int))
    expected = estimates(outcome.take(copies), risk[copies])
    for scale in (1e-4, 1e5):
        found = estimates(outcome, risk, weights=scale * stays["weight"])
        # The curve's knots are placed by the rows.
        pd.testing.assert_series_equal(
            found.drop("ici", errors="ignore"), expected.drop("ici", errors="ignore"), atol=1e-4
        )
        assert found.get("ici", 0) == pytest.approx(expected.get("ici", 0), abs=0.01)
    weighted = outcome.sampled(stays["weight"].to_numpy())
    assert weighted.mean == pytest.approx(outcome.take(copies).mean)
    assert weighted.scaling() == pytest.approx(outcome.take(copies).scaling())


def test_the_calibration_of_a_case_control_sample_is_the_cohorts():
    random = np.random.default_rng(0)
    risk = expit(random.normal(-3.5, 1, 100_000))
    case = random.random(len(risk)) < risk
    seen = case | (random.random(len(risk)) < 0.05)
    outcome = Binary(case * 1.0, case_weights=np.where(case, 1.0, 20)).take(seen)
    held, scorer = HeldOut.of(outcome, risk[seen]), Scorer(np.arange(seen.sum()))
    bins, curve = curves.calibration(scorer, held), curves.calibration_curve(scorer, held)
    np.testing.assert_allclose(bins["observed"], bins["predicted"], rtol=0.2)
    common = curve.query("0.01 < predicted < 0.15")
    np.testing.assert_allclose(common["observed"], common["predicted"], rtol=0.15)
    assert bins["events"].sum() == case.sum()
    assert 0.5 < outcome.sample_weights[outcome.values == 1].mean() < 1  # A case still teaches about as much.


def test_unequal_weights_make_patients_worth_fewer():
    outcome = Binary(np.repeat([0.0, 1], [100, 20]), case_weights=np.r_[np.ones(110), np.full(10, 9.0)])
    assert outcome.effective_size(np.arange(120)) == round(100**2 / 820)


def test_with_delayed_entry_the_risk_and_the_cox_slope_are_lifelines():
    stays = followed(800, late=0.7)
    stays[["entry", "time"]] = np.ceil(stays[["entry", "time"]] * 1e6) / 1e6
    outcome = outcome_of(stays, entry=stays["entry"]).sampled(stays["weight"].to_numpy())
    curve = KaplanMeierFitter().fit(stays["time"], stays["status"], entry=stays["entry"], weights=stays["weight"])
    assert outcome.mean == pytest.approx(1 - curve.predict(HORIZON))
    incidence = outcome.incidence(5)
    np.testing.assert_allclose(incidence["event"], 1 - curve.predict(incidence["time"]), atol=1e-9)
    assert incidence["at_risk"][2] == ((stays["entry"] < 2) & (stays["time"] >= 2)).sum()

    cut = stays.assign(status=stays["status"] * (stays["time"] <= HORIZON), x=np.log(-np.log1p(-stays["risk"])))
    cox = CoxPHFitter().fit(cut, "time", "status", formula="x", entry_col="entry", weights_col="weight")
    assert estimates(outcome, stays["risk"])["cox_slope"] == pytest.approx(cox.params_["x"], abs=1e-4)


def test_harrells_c_compares_an_event_with_those_who_had_entered():
    stays = followed(300, late=0.7)
    time, entry, risk, weight = stays[["time", "entry", "risk", "weight"]].to_numpy().T
    event = (stays["status"] == 1).to_numpy() & (time <= HORIZON)
    pairs = (event * weight)[:, None] * weight * (time[:, None] < time) * (entry < time[:, None])
    found = estimates(outcome_of(stays), risk, entry=entry, weights=weight)
    assert found["c_index"] == pytest.approx(pairs[risk[:, None] > risk].sum() / pairs.sum())


def test_true_risks_are_calibrated_once_entry_is_allowed_for():
    stays = followed(12_000, late=0.8, competing=0.05)
    assert estimates(outcome_of(stays), stays["risk"])["observed_expected"] < 0.9
    scores = estimates(outcome_of(stays), stays["risk"], entry=stays["entry"])
    assert scores[["observed_expected", "calibration_slope", "cox_slope"]].between(0.9, 1.1).all()


def test_nobody_seen_near_the_start_gives_no_estimate():
    stays = followed(500, late=1).query("entry > 1")
    outcome = outcome_of(stays, entry=stays["entry"])
    assert outcome.problem() and outcome.shortfall(np.arange(len(stays)))
    assert outcome.effective_size(np.arange(len(stays))) == 0


def test_the_model_of_loss_is_lifelines_stratified_cox_model(monkeypatch):
    monkeypatch.setattr("cts_core.stats.loss._RIDGE", 0)
    stays = followed(600, late=0.5, loss=0.7)
    stays = stays.assign(flag=1.0 * (stays["x"] > 0), lost=stays["status"] == 0, site=stays.index % 2)
    model = LossModel(*(stays[name].to_numpy() for name in ["time", "lost", "site", "entry", "weight"]))
    hazard = model.relative_hazard(stays[["flag"]].to_numpy())
    columns = stays[["time", "lost", "site", "entry", "weight", "flag"]]
    cox = CoxPHFitter().fit(columns, "time", "lost", entry_col="entry", weights_col="weight", strata="site")
    assert np.log(hazard.max() / hazard.min()) == pytest.approx(cox.params_["flag"], abs=1e-4)


def test_loss_is_modelled_where_it_depends_on_risk_and_seldom_elsewhere():
    stays = followed(8000, loss=0.7)
    outcome = outcome_of(stays)
    assert estimates(outcome, stays["risk"])["observed_expected"] < 0.92
    scores = estimates(outcome.lost_by(stays[["x"]].to_numpy()), stays["risk"])
    assert scores["observed_expected"] == pytest.approx(1, abs=0.04)
    noise = np.random.default_rng(0).normal(size=(100, 300, 8))
    modelled = [outcome_of(followed(300, seed)).lost_by(x).is_lost_unequally for seed, x in enumerate(noise)]
    assert sum(modelled) <= 2


def test_a_year_that_rules_out_reaching_the_horizon_is_left_out_of_the_model():
    stays, year = followed(3000), np.random.default_rng(1).uniform(0, 10, 3000)
    ends = np.minimum(stays["time"].where(stays["status"] == 1, np.inf), 10 - year)
    outcome = TimeToEvent.of(ends, ends == stays["time"], HORIZON)
    assert outcome.lost_by(np.column_stack([year, stays["x"]])).mean == pytest.approx(outcome.mean)


def test_one_lost_patient_leaves_the_slope_as_it_was():
    stays = followed(1500).query("status == 1 or time > 5")
    one = stays.assign(time=stays["time"].mask(stays.index == stays["time"].idxmax(), 4.0))
    before, after = (estimates(outcome_of(each), each["risk"]) for each in (stays, one))
    slopes = ["calibration_slope", "cox_slope"]
    np.testing.assert_allclose(after[slopes], before[slopes], atol=0.02)


@pytest.mark.parametrize(
    "options", [{"weights": [1, 0, 1]}, {"weights": [1, np.nan, 1]}, {"weights": [1]}, {"entry": [0, 6, 0]}]
)
def test_unusable_weights_and_entries_are_refused(options):
    with pytest.raises(InputError):
        evaluate(TimeToEvent.of([1, 6, 7], [1, 0, 0], HORIZON), np.array([0.5, 0.2, 0.1]), **options)
