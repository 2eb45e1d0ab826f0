"""A model that predicts all through a stay scores running stays, and serves as another study's source."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cts_core as cts
from cts_core.cli import main
from cts_core.data.simulated_ward import KEYS, OUTCOME, simulate_ward
from cts_core.errors import InputError
from cts_core.models.refusal import Misfit
from cts_core.models.sql.errors import NoSql

pytestmark = [pytest.mark.xdist_group("running"), pytest.mark.slow]
STAYS, EVENTS = simulate_ward(700)
ONCE = {"kind": "holdout", "fractions": [1.0], "repeats": 1}
EVERY_2 = {"rolling": {"every_hours": 2}, **KEYS}


def ward(count, seed=1):
    """Other patients, of whose events nothing is known."""
    stays, events = simulate_ward(count, seed)
    return stays.drop(columns="deteriorated_hour"), events


@pytest.fixture(scope="module")
def results():
    methods = ["linear", "xgboost", "clock", "recalibrated"]
    return cts.compare(STAYS, OUTCOME, events=EVENTS, score="vendor_risk", methods=methods, **EVERY_2, **ONCE)


@pytest.fixture(scope="module")
def model(results):
    return results.model(OUTCOME, "linear")


@pytest.mark.parametrize("method", ["linear", "xgboost", "clock", "recalibrated"])
def test_scoring_gives_the_studys_own_predictions(results, method):
    tested = results.predictions.query("method == @method")
    scored = results.model(OUTCOME, method).predict(STAYS.drop(columns="deteriorated_hour"), EVENTS)
    both = tested.merge(scored, on=["id", "hour"], validate="1:1")
    assert list(scored) == ["id", "hour", "prediction", "problem"]
    assert len(both) == len(tested) > 1000
    np.testing.assert_allclose(both["prediction_y"], both["prediction_x"], rtol=1e-5)


def test_dates_and_text_over_time_are_scored_as_in_the_study():
    admitted = pd.Timestamp("2023-01-01 08:00")
    stays = STAYS.assign(admitted=admitted)
    for name in ("left_hour", "deteriorated_hour"):
        stays[name] = admitted + pd.to_timedelta((60 * stays[name]).round(), "min")
    events = EVENTS.assign(hour=admitted + pd.to_timedelta(EVENTS["hour"], "h"))
    events["rhythm"] = np.where(events["heart_rate"] > 100, "fast", "usual")
    keys = KEYS | {"admitted": "admitted", "window_hours": 1, "rolling": {"every_hours": 3}}
    results = cts.compare(stays, OUTCOME, events=events, methods=["linear", "clock"], **keys, **ONCE)
    for method, measured in [("linear", events), ("clock", None)]:
        tested = results.predictions.query("method == @method")
        both = tested.merge(results.model(OUTCOME, method).score(stays, measured).table, on=["id", "hour"])
        assert len(both) == len(tested)
        np.testing.assert_allclose(both["prediction_y"], both["prediction_x"], rtol=1e-5)


def test_predictions_run_to_the_end_or_else_to_the_last_measurement(model):
    stays, events = ward(4)
    first, second, third, fourth = stays["stay_id"]
    stays["left_hour"] = [9, np.nan, 1, np.nan]
    events = events[(events["hour"] <= 4) & (events["stay_id"] != fourth)]
    scored = model.predict(stays, events)
    hours = scored.dropna(subset="prediction").groupby("id")["hour"].agg(list).to_dict()
    assert hours == {first: [2, 4, 6, 8], second: [2, 4]}
    waiting = scored[scored["hour"].isna()].set_index("id")["problem"]
    assert "hour 2" in waiting[third] and "nothing has been measured" in waiting[fourth]
    assert model.predict(stays.drop(columns="left_hour"), events)["hour"].max() == 4
    assert model.predict(stays.rename(columns={"left_hour": "out"}), events, end="out")["hour"].max() == 8


def test_a_stay_is_withheld_for_its_static_columns_on_every_row(model):
    stays, events = ward(12)
    stays.loc[0, "age"] = 400
    scored = model.predict(stays, events)
    is_first = scored["id"] == stays["stay_id"][0]
    assert is_first.sum() > 5 and scored["problem"][is_first].str.startswith("age is outside").all()
    assert scored["prediction"].isna().equals(is_first)


def test_a_file_in_other_units_or_times_is_refused(model):
    stays, events = ward(40)
    in_minutes = events.assign(hour=60 * events["hour"])
    with pytest.raises(Misfit, match="times may be in another unit"):
        model.predict(stays, in_minutes)
    pd.testing.assert_frame_equal(model.predict(stays, in_minutes, time_unit="minutes"), model.predict(stays, events))
    with pytest.raises(Misfit, match="lactate"):
        model.predict(stays, events.assign(lactate=9 * events["lactate"]))


def test_a_static_variable_that_comes_over_time_counts_only_if_the_first_prediction_knows_it(model):
    stays, events = ward(6)
    ages = events["stay_id"].map(stays.set_index("stay_id")["age"])
    is_late = events["stay_id"] == stays["stay_id"][0]
    events_with_age = events.assign(age=ages.where(events["hour"] == np.where(is_late, 10, 0)))
    scored = model.predict(stays.drop(columns="age"), events_with_age, trusted=["age"])
    expected = model.predict(stays.assign(age=stays["age"][1:]), events, trusted=["age"])
    pd.testing.assert_frame_equal(scored, expected)


@settings(max_examples=12)
@given(
    seed=st.integers(0, 1000),
    hour=st.sampled_from([2, 3, 6, 11]),
    method=st.sampled_from(["linear", "xgboost", "recalibrated"]),
)
def test_later_measurements_change_no_earlier_prediction(results, seed, hour, method):
    model = results.model(OUTCOME, method)
    stays, events = ward(12, seed)
    random = np.random.default_rng(seed)
    is_later = (events["hour"] > hour) & events["stay_id"].isin(stays["stay_id"][:3])
    later = events[is_later].sample(frac=random.random(), random_state=seed)
    later = pd.concat([later, later.assign(hour=later["hour"] + 0.5)])
    for name in events.columns[2:]:
        later[name] *= random.choice([0, 0.5, 1, 3, 1000, np.nan], len(later))
    before = model.predict(stays, events).query("hour <= @hour")
    after = model.predict(stays, pd.concat([events[~is_later], later])).query("hour <= @hour")
    assert before["prediction"].notna().all()
    pd.testing.assert_frame_equal(after.reset_index(drop=True), before.reset_index(drop=True))


def test_a_timed_score_is_scored_whenever_it_is_recorded():
    judged = cts.validate(STAYS, OUTCOME, score="vendor_risk", events=EVENTS, rolling={}, **KEYS)
    stays, events = ward(8)
    events = events[["stay_id", "hour", "vendor_risk"]].iloc[::3].reset_index(drop=True)
    events.loc[1, "vendor_risk"] = 1.5
    scored = judged.model(OUTCOME, "as-is").predict(stays, events)
    assert scored["hour"].tolist() == events["hour"].tolist()
    np.testing.assert_allclose(scored["prediction"], events["vendor_risk"].mask(events.index == 1))
    assert "not a risk" in scored["problem"][1]


def test_an_effect_is_the_change_from_a_typical_value(model):
    stays, events = ward(3)
    scored = model.score(stays, events)
    usual = model.predict(stays, events.assign(heart_rate=model.card.typical["heart_rate"]))
    expected = scored.table["prediction"] - usual["prediction"]
    np.testing.assert_allclose(scored.effects()["heart_rate"], expected, atol=1e-9)
    np.testing.assert_allclose(scored.effects(np.array([30]))["heart_rate"], expected[30], atol=1e-9)


def test_the_command_writes_a_row_for_each_prediction(model, tmp_path):
    stays, events = ward(5)
    paths = {name: str(tmp_path / name) for name in ("model.cts", "stays.csv", "events.csv", "out.csv")}
    model.save(paths["model.cts"])
    stays.to_csv(paths["stays.csv"], index=False)
    events.to_csv(paths["events.csv"], index=False)
    options = ["--events", paths["events.csv"], "--out", paths["out.csv"], "--drivers", "1"]
    main(["predict", paths["model.cts"], paths["stays.csv"], *options])
    written = pd.read_csv(paths["out.csv"])
    assert list(written) == ["id", "hour", "prediction", "problem", "driver_1", "effect_1"]
    np.testing.assert_allclose(written["prediction"], model.predict(stays, events)["prediction"], rtol=1e-4)


def test_it_has_no_sql(results):
    with pytest.raises(NoSql, match="all through a stay"):
        results.model(OUTCOME, "clock").to_sql("sqlite")


@pytest.mark.parametrize("method", ["xgboost", "recalibrated"])
def test_as_a_source_it_predicts_what_it_scores(results, method):
    model = results.model(OUTCOME, method)
    stays, events = simulate_ward(400, seed=2)
    stays["stay_id"] += "x"
    events["stay_id"] += "x"
    events["vendor_risk"] = events["vendor_risk"].where(events["hour"] >= 6)
    judged = cts.validate(stays, OUTCOME, model=model, events=events, **EVERY_2 | {"ignore": []})
    both = judged.predictions.query("method == 'as-is'").merge(model.predict(stays, events), on=["id", "hour"])
    assert len(both) > 5000
    np.testing.assert_allclose(both["prediction_x"], both["prediction_y"], rtol=1e-5)


def test_as_a_source_it_can_be_recalibrated_and_adapted(tmp_path):
    keys = {"methods": ["fcnn", "xgboost"], "settings": {"fcnn": {"epochs": 3}}}
    theirs = cts.compare(STAYS, OUTCOME, events=EVENTS, **keys, **EVERY_2, **ONCE)
    stays, events = simulate_ward(700, seed=3)
    renamed = events.rename(columns={"heart_rate": "pulse"})
    for source, method in [("fcnn", "da"), ("xgboost", "transfer-gbm"), ("xgboost", "recalibrated")]:
        theirs.model(OUTCOME, source).save(path := tmp_path / f"{source}.cts")
        ours = cts.compare(stays, OUTCOME, events=renamed, model=path, methods=[method], **EVERY_2, **ONCE)
        both = ours.predictions.merge(ours.model(OUTCOME, method).predict(stays, renamed), on=["id", "hour"])
        assert len(both) == len(ours.predictions)
        np.testing.assert_allclose(both["prediction_x"], both["prediction_y"], rtol=1e-4)


def test_as_a_source_it_is_refused_on_its_own_patients_and_where_a_stay_is_predicted_once(model):
    with pytest.raises(InputError, match="was trained on"):
        cts.validate(STAYS, OUTCOME, model=model, events=EVENTS, **EVERY_2)
    stays, events = simulate_ward(400, seed=2)
    with pytest.raises(InputError, match="predicts all through a stay"):
        cts.validate(stays, OUTCOME, model=model, events=events, window_hours=12, **KEYS)
