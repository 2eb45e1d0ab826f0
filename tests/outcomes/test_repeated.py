"""Repeated predictions: when they are made, when they are true, and their measures against a plain loop."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

import cts_core as cts
from cts_core.data.simulated_ward import KEYS, OUTCOME, simulate_ward
from cts_core.evaluation import evaluate
from cts_core.outcomes.repeated import Repeated
from cts_core.stats.bootstrap import Bootstrap, summing, tally
from cts_core.stats.metrics import linear_ranking, ranking
from cts_core.studies.design import design


def plain_loop(stays, scores, threshold, snooze, within=12):
    """The definitions, stay by stay. `scores` has stay_id, hour and score."""
    rows, highest, had_event, leads = [], [], [], []
    alerts = alerted = days = 0
    for stay in stays.itertuples():
        onset, own = stay.deteriorated_hour, scores[scores["stay_id"] == stay.stay_id]
        made = [
            (t, s) for t, s in zip(own["hour"], own["score"], strict=True) if not t >= onset and t <= stay.left_hour
        ]
        if not made:
            continue
        rows += [(round(onset - t, 9) <= within, s) for t, s in made]
        highest.append(max(s for _, s in made))
        had_event.append(not np.isnan(onset))
        leads += [onset - t for t, s in made if s >= threshold and round(onset - t, 9) <= within][:1]
        last = -np.inf
        for t, s in made:
            if s >= threshold and round(t - last, 9) >= snooze:
                alerts, last = alerts + 1, t
        alerted += last > -np.inf
        days += (np.fmin(onset, stay.left_hour) - made[0][0]) / 24
    truth, score = zip(*rows, strict=True)
    return {
        "auroc": roc_auc_score(truth, score),
        "auprc": average_precision_score(truth, score),
        "stay_auroc": roc_auc_score(had_event, highest),
        "detected": len(leads) / sum(had_event),
        "lead_hours": np.median(leads),
        "alerts_per_100_days": 100 * alerts / days,
        "stays_alerted_per_event": alerted / len(leads),
    }


def irregular_ward(count, seed):
    """Scores at odd times, some of them missing, with events after the end of some stays."""
    stays, hours = simulate_ward(count, seed)
    random = np.random.default_rng(seed)
    hours = hours.assign(hour=(hours["hour"] + random.uniform(0, 1.8, len(hours))).round(1)).sample(
        frac=0.8, random_state=0
    )
    stays["left_hour"] = np.fmin(stays["left_hour"], stays["deteriorated_hour"] + random.uniform(-5, 20, count)).clip(6)
    return stays, hours.sort_values(["stay_id", "hour"])


@pytest.mark.parametrize(
    ("score", "threshold", "snooze"), [("vendor_risk", 0.07, 0), ("vendor_risk", 0.02, 5.5), ("warning_points", 4, 8)]
)
def test_the_measures_equal_a_plain_loop(score, threshold, snooze):
    stays, hours = irregular_ward(500, 1)
    shuffled = hours.sample(frac=1, random_state=1)
    keys = KEYS | {"events": shuffled, "rolling": {}, "threshold": threshold, "snooze_hours": snooze}
    results = cts.validate(stays, OUTCOME, score=score, **keys)
    expected = plain_loop(stays, hours.rename(columns={score: "score"}), threshold, snooze)
    assert results.scores.set_index("metric")["estimate"][list(expected)].to_dict() == pytest.approx(expected)
    stored = results.predictions.astype({"id": str}).merge(hours, left_on=["id", "hour"], right_on=["stay_id", "hour"])
    assert len(stored) == len(results.predictions) and stored["prediction"].equals(stored[score])


def tiny(onsets, ends, **keys):
    stays = pd.DataFrame({"id": range(len(onsets)), "age": 60, "onset": onsets, "end": ends})
    pulses = pd.DataFrame(
        [(stay, hour, 80 + hour) for stay in stays["id"] for hour in (0, 5)], columns=["id", "hour", "pulse"]
    )
    outcomes = {"y": {"kind": "event", "column": "onset", "within_hours": 4}}
    usual = {"id": "id", "time": "hour", "end": "end", "window_hours": 2, "rolling": {"every_hours": 2}, "ignore": []}
    cohort = cts.Cohort(**{"stays": stays, "events": pulses, "outcomes": outcomes} | usual | keys)
    return cts.Study(methods="clock", cohort=cohort, target={"outcomes": "y"}, protocol={"kind": "k-fold", "folds": 2})


def test_a_prediction_is_made_before_the_event_and_up_to_the_end():
    outcome = design(tiny([8, np.nan, 2, 9, np.nan], [20, 6, 20, 5, np.nan])).target.predicted["y"]
    made = list(zip(outcome.stay, outcome.hour, outcome.values, strict=True))
    at_the_horizon = [(0, 2, 0), (0, 4, 1), (0, 6, 1)]
    to_the_end = [(1, 2, 0), (1, 4, 0), (1, 6, 0)]
    assert made == [*at_the_horizon, *to_the_end, (3, 2, 0), (3, 4, 0), (4, 2, 0), (4, 4, 0)]
    assert (outcome.n_stays, outcome.events) == (4, 2)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"outcomes": {"y": {"kind": "event", "column": "onset"}}}, "within_hours"),
        ({"rolling": {}}, "does not say when"),
        ({"rolling": {"every_hours": 1e-7}}, "the most is"),
    ],
)
def test_what_cannot_be_predicted_repeatedly_is_refused(keys, message):
    with pytest.raises(cts.InputError, match=message):
        design(tiny([8, np.nan, 9, np.nan], [20] * 4, **keys))


def test_within_hours_counts_from_a_single_prediction_too():
    labels = tiny([6, 6.1, 2, np.nan], [20] * 4, rolling=None).cohort.load().stays["y"]
    np.testing.assert_array_equal(labels, [1, 0, np.nan, 0])


@pytest.mark.slow
def test_nothing_at_or_after_the_event_is_learnt_from():
    stays, hours = simulate_ward(600)
    is_after = hours["hour"] >= hours["stay_id"].map(stays.set_index("stay_id")["deteriorated_hour"])
    changed = hours.assign(
        heart_rate=hours["heart_rate"].mask(is_after, 150), lactate=hours["lactate"].mask(is_after, 9)
    )
    keys = KEYS | {"rolling": {"every_hours": 2}, "methods": ["auto", "linear", "clock"], "kind": "holdout"}
    one, other = (cts.compare(stays, OUTCOME, events=each, **keys).predictions for each in (hours, changed))
    assert is_after.any() and one["prediction"].equals(other["prediction"])


def simulated_outcome(stays=4000, hours=40):
    stay, hour = np.divmod(np.arange(stays * hours), hours)
    to_event = np.where(stay % 5 == 0, hours - hour, np.nan)
    times = {"hour": hour * 1.0, "hours_to_event": to_event, "hours_to_end": hours - hour * 1.0}
    return Repeated(1.0 * (to_event <= 12), stay=stay, within_hours=12, **times)


def test_thinning_keeps_the_event_rate_and_every_event():
    outcome = simulated_outcome()
    rows, thinned = outcome.thinned(0)
    assert len(rows) < len(outcome) / 4 and thinned.events == outcome.events
    assert thinned.mean == pytest.approx(outcome.mean, rel=1e-3)


def test_it_comes_back_from_what_a_run_stores():
    outcome = simulated_outcome(100)
    risks = np.random.default_rng(0).uniform(0, 0.1, len(outcome)) + 0.03 * outcome.values
    again = Repeated.from_columns(pd.DataFrame(outcome.columns()).assign(id=outcome.stay), **outcome.settings())
    pd.testing.assert_frame_equal(evaluate(again, risks, outcome.stay), evaluate(outcome, risks, outcome.stay))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 999))
def test_sums_by_patient_equal_those_of_the_written_out_weights(seed):
    random = np.random.default_rng(seed)
    terms, scale, rows = random.normal(size=(2, 60)), random.uniform(1, 3, (90, 1)), random.permutation(90)[:60]
    sums, counts = summing(*terms), tally(random.integers(5, size=60), 4, terms[0])
    bootstrap = Bootstrap.draw(random.integers(20, size=90), seed, resamples=30)

    def statistic(weights):
        return np.vstack([sums((weights * scale)[rows]), counts((weights * scale)[rows])])

    np.testing.assert_allclose(bootstrap.apply(statistic, by_patient=True), bootstrap.apply(statistic), atol=1e-4)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 999))
def test_the_influences_are_the_slopes_of_the_exact_ranking(seed):
    random = np.random.default_rng(seed)
    truth, risk = 1.0 * (np.arange(50) < 15), random.integers(12, size=50) / 12
    weights = random.uniform(1, 3, 50)
    nudged = weights[:, None] + np.column_stack([np.zeros(50), 1e-3 * np.eye(50)])
    np.testing.assert_allclose(linear_ranking(truth, risk, weights)(nudged), ranking(truth, risk)(nudged), atol=1e-8)


def judged(stays, hours):
    return cts.validate(stays, OUTCOME, score="risk", events=hours, **KEYS | {"rolling": {}, "ignore": []}).verdict()


def late_events(count, seed):
    """Stays of 40 hours whose risk depends on the hour alone, with that true risk as their score."""
    random = np.random.default_rng(seed)
    onset = 160 * np.sqrt(random.random(count))
    stays = pd.DataFrame({"stay_id": range(count), "sex": random.choice(["F", "M"], count), "admitted_year": 2024})
    stays = stays.assign(left_hour=40, deteriorated_hour=np.where(onset <= 52, onset, np.nan))
    hours = pd.DataFrame({"stay_id": np.repeat(range(count), 41), "hour": np.tile(range(41), count)})
    return stays, hours.assign(risk=((hours["hour"] + 12) ** 2 - hours["hour"] ** 2) / (160**2 - hours["hour"] ** 2))


@pytest.mark.slow
def test_a_score_that_only_follows_the_hour_seldom_beats_the_clock():
    assert sum(judged(*late_events(400, seed)).clock.is_beaten for seed in range(10)) <= 2


@pytest.mark.slow
def test_thinning_makes_no_group_fail():
    assert judged(*late_events(30_000, 0)).failing_groups == []


def test_a_date_alone_lets_no_prediction_follow_the_event_and_loses_none_before_the_end():
    dates = {"admitted": "2024-01-01 12:00", "onset": ["2024-01-03", None], "end": "2024-01-03 18:00"}
    stays = pd.DataFrame({"id": [0, 1, 2, 3], "age": 60} | dates | {"onset": dates["onset"] * 2})
    pulses = pd.DataFrame([(stay, hour, 80) for stay in range(4) for hour in (0, 50)], columns=["id", "hour", "pulse"])
    for end, last in {"2024-01-03 18:00": 54, "2024-01-03": 50}.items():
        study = tiny([0] * 4, [0] * 4, stays=stays.assign(end=end), events=pulses, admitted="admitted")
        outcome = design(study).target.predicted["y"]
        assert [outcome.hour[outcome.stay == stay].max() for stay in (0, 1)] == [34, last]


def test_the_order_of_two_scores_at_one_time_does_not_matter():
    stays, hours = late_events(300, 0)
    both = pd.concat([hours, hours.assign(risk=hours["risk"] / 2)])
    alone, first, last = (judged(stays, each).run.predictions for each in (hours, both, both[::-1]))
    assert alone["prediction"].equals(first["prediction"]) and alone["prediction"].equals(last["prediction"])


def test_events_that_no_prediction_can_reach_are_a_concern():
    stays, hours = late_events(400, 0)
    stays["deteriorated_hour"] = stays["deteriorated_hour"].mask(stays.index < 20, 100)
    assert any("count as missed" in concern for concern in judged(stays, hours).concerns)


def test_points_can_be_recalibrated_without_predictors_and_take_no_risk_as_threshold():
    stays, hours = simulate_ward(400)
    keys = KEYS | {"events": hours, "rolling": {}, "score": "warning_points"}
    del keys["ignore"]
    assert cts.validate(stays, OUTCOME, methods=["recalibrated", "clock"], fractions=[1], **keys).problems().empty
    with pytest.raises(cts.InputError, match="whole points"):
        cts.validate(stays, OUTCOME, threshold=0.1, **keys)


@pytest.mark.slow
@pytest.mark.parametrize("still_scored", [0, 1 / 3])
def test_a_score_that_stops_arriving_raises_an_alarm(still_scored):
    stays, hours = simulate_ward(2000)
    lost = stays.loc[(stays["admitted_year"] == 2024) & (stays.index % 3 >= 3 * still_scored), "stay_id"]
    hours = hours.loc[~hours["stay_id"].isin(lost), ["stay_id", "hour", "warning_points"]]
    results = cts.monitor(stays, OUTCOME, score="warning_points", events=hours, **KEYS | {"rolling": {}, "ignore": []})
    changes = results.table("changes")
    assert ("2024", "warning_points", "blank") in set(
        zip(changes["period"], changes["variable"], changes["kind"], strict=True)
    )
