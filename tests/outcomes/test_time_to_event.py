import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter

from cts_core import InputError, Model, Study, run
from cts_core.evaluation import evaluate
from cts_core.outcomes import read_outcome
from cts_core.outcomes.binary import Binary
from cts_core.outcomes.time_to_event import TimeToEvent
from cts_core.studies.design import design
from tests.cohorts import cohort_of

KEYS = {
    "kind": "time-to-event",
    "column": "years",
    "unit": "years",
    "status": "status",
    "values": ["ill"],
    "horizon": 5,
}


def simulate(count, seed, follow_up=6.0):
    """Half the patients are censored, death competes, and `risk` is the true risk of illness by year 5."""
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, count)).round(3)
    ill, dead = 0.1 * np.exp(0.8 * x), 0.06 * np.exp(0.6 * z)
    times = random.exponential(np.array([np.broadcast_to(follow_up, count), 1 / ill, 1 / dead]))
    risk = ill / (ill + dead) * -np.expm1(-5 * (ill + dead))
    status = np.array(["lost", "ill", "dead"])[times.argmin(0)]
    return pd.DataFrame({"x": x, "z": z, "years": times.min(0).round(4), "status": status, "risk": risk})


def outcome_of(folder, stays, cohort_keys=(), **keys):
    cohort = cohort_of(folder, stays, outcomes={"y": KEYS | keys}, **dict(cohort_keys))
    return read_outcome(cohort, cohort.load(), "y")


def test_without_censoring_the_metrics_are_the_binary_ones():
    stays = simulate(500, 0, follow_up=1e9)
    timed = TimeToEvent.of(stays["years"], stays["status"].map({"ill": 1, "dead": 2}), 5)
    ours, binary = (evaluate(each, stays["risk"]).set_index("metric") for each in (timed, Binary(timed.values)))
    pd.testing.assert_frame_equal(ours.drop(["c_index", "cox_slope"]), binary, atol=1e-5)


def test_the_true_risks_are_calibrated_though_half_are_censored(tmp_path):
    stays = simulate(8000, 1)
    outcome = outcome_of(tmp_path, stays, competing=["dead"])
    scores = evaluate(outcome, stays["risk"]).set_index("metric")
    assert 0.45 < (stays["status"] == "lost").mean() < 0.55 and outcome.values.mean() < 0.8 * stays["risk"].mean()
    assert outcome.mean == pytest.approx(stays["risk"].mean(), abs=0.015)
    assert scores.loc[["observed_expected", "calibration_slope"], "estimate"].between(0.93, 1.07).all()


def test_censoring_is_estimated_within_each_site(tmp_path):
    short, long = simulate(8000, 2, follow_up=3.0), simulate(8000, 3, follow_up=50.0)
    stays = pd.concat([short.query("x > 0").assign(place="A"), long.query("x < 0").assign(place="B")])
    by_site, pooled = (outcome_of(tmp_path, stays, keys, competing=["dead"]) for keys in ({"site": "place"}, {}))
    assert abs(by_site.mean - stays["risk"].mean()) < 0.015 < abs(pooled.mean - stays["risk"].mean())


def test_the_curve_is_kaplan_meiers_with_its_numbers_at_risk(tmp_path):
    stays = simulate(400, 4)
    curve, fitted = outcome_of(tmp_path, stays, censored=["lost", "dead"]).incidence(5), KaplanMeierFitter()
    np.testing.assert_allclose(
        curve["event"], 1 - fitted.fit(stays["years"], stays["status"] == "ill").predict(range(6))
    )
    assert curve["at_risk"].tolist() == [(stays["years"] >= year).sum() for year in range(6)]


def test_dates_and_columns_for_each_event_give_the_same_outcome(tmp_path):
    stays = simulate(300, 5).assign(days=lambda rows: np.ceil(rows["years"] * 365.25))
    start = pd.Timestamp("2010-01-01") + pd.to_timedelta(np.arange(300), "D")
    ill = stays["status"] == "ill"
    stays = stays.assign(start=start, end=start + pd.to_timedelta(stays["days"], "D"), ill=1 * ill)
    stays = stays.assign(died=1 * (stays["status"] != "lost"), death_day=stays["days"] + 100 * ill)
    plain = outcome_of(tmp_path, stays, column="days", unit="days", horizon=1826.25, competing=["dead"])
    dated = outcome_of(tmp_path, stays, column="end", since="start", competing="dead")
    death = {"column": "death_day", "status": "died"}
    apart = outcome_of(
        tmp_path, stays, column="days", unit="days", horizon=1826.25, status="ill", values=[], competing=[death]
    )
    for other in (dated, apart):
        np.testing.assert_array_equal(other.status, plain.status)
        assert other.mean == pytest.approx(plain.mean)


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        ({}, {"horizon": 60}, "in too few patients. Check the unit, or choose a horizon of up to about"),
        ({}, {"values": ["il"]}, "Did you mean 'ill'"),
        ({}, {"competing": ["ILL"]}, "both the event and a competing event"),
        ({"years": lambda rows: rows["years"] - 1}, {}, "ends before follow-up starts"),
        ({}, {"censored": ["dead"]}, "both a competing event and censored"),
    ],
)
def test_mistakes_are_named(change, keys, message, tmp_path):
    keys = KEYS | {"competing": ["dead"]} | keys
    with pytest.raises(InputError, match=message):
        cohort = cohort_of(tmp_path, simulate(300, 6).assign(**change), outcomes={"y": keys}, variables=["x"])
        design(Study(methods=["linear"], cohort=cohort, target={"outcomes": "y"}))


def test_learners_give_unbiased_absolute_risks_and_models_that_repeat_them(tmp_path):
    stays = simulate(4000, 7).rename_axis("id").reset_index()
    cohort = cohort_of(tmp_path, stays, outcomes={"y": KEYS | {"competing": ["dead"]}}, variables=["x", "z"])
    methods = ["linear", "xgboost", "fcnn"]
    study = Study(
        methods=methods, cohort=cohort, target={"outcomes": "y"}, protocol={"kind": "holdout", "fractions": [1.0]}
    )
    predictions = run(study, tmp_path / "run").predictions
    censored = (predictions["status"] == 0) & (predictions["time"] < 5)
    assert censored.any() and predictions["truth"].isna().equals(censored)
    for method, rows in predictions.groupby("method", observed=True):
        errors = rows["prediction"].to_numpy() - stays["risk"].to_numpy()[rows["id"].astype(int)]
        assert abs(errors.mean()) < 0.025 and np.abs(errors).mean() < (0.025 if method == "linear" else 0.06), method
        again = Model.load(tmp_path / "run" / "models" / "y" / f"{method}.cts").predict(cohort.stays).set_index("id")
        np.testing.assert_allclose(again.loc[rows["id"], "prediction"], rows["prediction"], atol=1e-5)
