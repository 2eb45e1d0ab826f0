"""Outcomes of codes and readmissions, by hand."""

import numpy as np
import pandas as pd
import pytest

from cts_core import Cohort, InputError
from cts_core.outcomes import read_outcome

NAN = np.nan


def cohort(codes, outcome, stays=None, roles=None, **keys):
    """Each of six patients is predicted at noon on 1 March."""
    frame = pd.DataFrame({"mrn": list("abcdef"), "at": "2021-03-01 12:00"} | (stays or {}))
    table = {
        "file": pd.DataFrame(codes, columns=["mrn", "when", "icd"]),
        "patient": "mrn",
        "time": "when",
        "code": "icd",
    }
    definition = {"kind": "code", "within_days": 30} | outcome
    tables = {"dx": table | (roles or {})}
    return Cohort(stays=frame, id="mrn", predict_at="at", tables=tables, outcomes={"y": definition}, **keys)


def outcome_of(cohort):
    return read_outcome(cohort, cohort.load(), "y")


def test_the_first_code_counts_after_the_prediction_and_up_to_the_horizon():
    times = ["2021-03-01 12:00", "2021-03-01 12:01", "2021-03-31 12:00", "2021-03-31 12:01", "2020-01-01 10:00"]
    rows = [(mrn, time, "I21") for mrn, time in zip("abcde", times, strict=True)] + [("e", "2021-03-09 10:00", "I21")]
    outcome = outcome_of(cohort(rows, {"codes": ["I21"]}))
    assert outcome.kind == "binary" and outcome.values.tolist() == [0, 1, 1, 0, 1, 0]


@pytest.mark.parametrize(
    ("listed", "length", "events"),
    [
        (["I21"], None, "ab"),
        (["i21*"], None, "abc"),
        (["I21"], 3, "abc"),
        (["I21.4"], 3, "b"),
        ([410, "I2"], None, "de"),
    ],
)
def test_which_codes_a_listed_one_names(listed, length, events):
    rows = [
        (mrn, "2021-03-02", code)
        for mrn, code in zip("abcdef", ["I21", "I21.4", "I214", "I2", "410.1", "4100"], strict=True)
    ]
    values = outcome_of(cohort(rows, {"codes": listed}, roles={"code_length": length})).values
    assert values.tolist() == [mrn in events for mrn in "abcdef"]


def test_codes_that_no_row_has_are_named():
    rows = [("a", "2021-03-02", "I214"), ("b", "2021-03-02", "I63")]
    with pytest.raises(InputError, match=r"Write 'I21\*'"):
        cohort(rows, {"codes": ["I63", "I21"]}).load()
    with pytest.raises(InputError, match="No row of 'dx' has the outcome's 'K92'"):
        cohort(rows, {"codes": ["K92"]}).load()
    assert [issue.code for issue in cohort(rows, {"codes": ["I63", "K92"]}).load().issues] == ["codes-absent"]


def test_events_without_a_time_are_not_lost_unseen():
    with pytest.raises(InputError, match="have no time"):
        cohort([("a", "2021-03-02", "I21"), ("b", None, "I21")], {"codes": ["I21"]}).load()


def test_follow_up_that_ends_sooner_makes_a_time_to_event():
    rows = [("a", "2021-03-11 12:00", "I21"), ("b", "2021-03-21 12:00", "I21"), ("c", "2021-03-06 12:00", "I21")]
    stays = {
        "seen": ["2022-01-01", "2021-03-16 12:00", "2022-01-01", "2022-01-01", "2021-02-01", "2022-01-01"],
        "death": [None, None, "2021-03-06", "2021-03-04 12:00", None, None],
    }
    outcome = outcome_of(cohort(rows, {"codes": ["I21"]}, stays, followed_until="seen", died="death"))
    assert outcome.kind == "time-to-event" and outcome.horizon == 30
    np.testing.assert_array_equal(outcome.values, [1, 0, 1, 0, NAN, 0])
    np.testing.assert_array_equal(outcome.status, [1, 0, 1, 2, NAN, 0])
    assert outcome.time[:4].tolist() == [10, 15, 5, 3] and outcome.time[5] > 30


def test_follow_up_can_end_with_the_data():
    rows = [("a", "2021-03-11 12:00", "I21"), ("z", "2021-03-21 12:00", "J18")]
    assert outcome_of(cohort(rows, {"codes": ["I21"], "ends_with_data": True})).time.tolist() == [10, *[20] * 5]


def admissions(**keys):
    rows = [
        ("a", "2021-03-20 10:00", "2021-03-25 10:00", 17),
        ("a", "2021-01-01 10:00", "2021-01-05 10:00", 70),
        ("a", "2021-02-04 10:00", "2021-02-08 10:00", 70),
        ("b", "2021-01-01 10:00", "2021-03-01 10:00", 70),
        ("b", "2021-03-10 10:00", "2021-03-12 10:00", 17),
        ("c", "2021-01-01 10:00", "2021-01-09 10:00", 70),
        ("c", "2021-01-08 10:00", None, 70),
    ]
    stays = pd.DataFrame(rows, columns=["mrn", "in", "out", "age"])
    outcomes = {"y": {"kind": "readmission", "within_days": 30}}
    return Cohort(stays=stays, **{"patient": "mrn", "admitted": "in", "predict_at": "out", "outcomes": outcomes} | keys)


def test_the_next_admission_counts_from_the_prediction():
    np.testing.assert_array_equal(outcome_of(admissions(end="out")).values, [0, 1, 0, 1, 0, NAN, NAN])


def test_a_stay_that_a_rule_leaves_out_is_still_a_readmission():
    np.testing.assert_array_equal(outcome_of(admissions(include={"min_age": 18})).values, [1, 0, 1, NAN, NAN])


def test_a_readmission_needs_the_patients():
    with pytest.raises(InputError, match="`patient`"):
        admissions(patient=None).load()


def test_a_later_result_defines_an_outcome_and_is_no_predictor():
    labs = pd.DataFrame({"mrn": list("aab"), "when": ["2021-03-01 11:00", "2021-03-02 11:00", "2021-03-02 11:00"]})
    table = {"file": labs.assign(test="lactate", result=[1, 6, 2]), "patient": "mrn", "time": "when"}
    outcome = {"kind": "threshold", "variable": "lactate", "above": 4, "within_hours": 48}
    tables = {"labs": table | {"variable": "test", "value": "result"}}
    loaded = cohort([], {"codes": ["X"]}).with_(tables=tables, outcomes={"y": outcome}).load()
    np.testing.assert_array_equal(loaded.stays["y"][:3], [1, 0, NAN])
    assert loaded.predictors(["lactate"]).events["value"].tolist() == [1]
    assert loaded.accounts[0].too_late == 2


def test_a_death_that_is_dated_to_the_day_of_the_prediction_is_not_at_risk():
    stays = {"death": ["2021-03-01", "2021-03-02", "2021-03-01 12:01", None, None, None]}
    outcome = outcome_of(cohort([("d", "2021-03-05", "I21")], {"codes": ["I21"]}, stays, died="death"))
    np.testing.assert_array_equal(outcome.values, [NAN, 0, 0, 1, 0, 0])


def test_a_stay_without_a_patient_has_no_known_outcome():
    named = admissions()
    stays = named.stays.value.assign(mrn=["a", "a", "a", None, "b", "c", "c"])
    np.testing.assert_array_equal(outcome_of(named.with_(stays=stays)).values[:5], [0, 1, 0, NAN, 0])


def test_a_mistyped_year_does_not_prolong_follow_up():
    days = pd.date_range(end="2021-03-11 12:00", periods=200)
    rows = [("a", day, "I21") for day in [*days, pd.Timestamp("2091-03-01 10:00")]]
    outcome = {"codes": ["I21"], "ends_with_data": True, "within_days": 365}
    assert outcome_of(cohort(rows, outcome)).time[1] == 10
    assert outcome_of(cohort([*rows, ("b", pd.Timestamp("2021-12-26 12:00"), "I21")], outcome)).time[2] == 300


def test_codes_that_never_follow_within_a_stay_point_to_the_link():
    with pytest.raises(InputError, match="link the table by `patient`"):
        cohort([("a", "2021-02-27", "I21")], {"codes": ["I21"]}, roles={"patient": None, "id": "mrn"}).load()
