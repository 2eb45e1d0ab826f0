import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from cts_core.data import kdigo
from cts_core.data.cohort import Cohort
from cts_core.data.definitions import Kdigo
from cts_core.errors import InputError
from cts_core.outcomes import read_outcome
from cts_core.studies.study import Study
from tests.cohorts import cohort_of, tables_of
from tests.messages import refused

NAN = np.nan


def outcome(tables, name, event=None):
    return read_outcome(Cohort(stays="stays.csv"), tables, name, event)


@pytest.mark.parametrize("column", [[0, 1, None], ["no", "YES", None], ["False", "true", None], ["N", "Y", None]])
def test_the_event_is_one_yes_or_true(column):
    found = outcome(tables_of({"Died": column}), "died")
    assert found.link.is_risk
    assert_array_equal(found.values, [0, 1, NAN])


@pytest.mark.parametrize(("column", "event"), [(["alive", "dead"], "Dead"), ([1, 2], 2), ([1, 0], False)])
def test_other_events_are_named(column, event):
    assert_array_equal(outcome(tables_of({"y": column}), "y", event).values, [0, 1])


@pytest.mark.parametrize(
    ("column", "event", "code", "values"),
    [
        (["alive", "dead"], None, "which-event", {}),
        ([1, 2], None, "which-event", {}),
        (["alive", "dead"], "died", None, {"name": "y", "named": "died"}),
        (["yes", "no", "unknown"], None, "outcome-values", {"name": "y"}),
    ],
)
def test_an_unclear_outcome_is_explained(column, event, code, values):
    with refused(code, "y", **values):
        outcome(tables_of({"y": column}), "y", event)


def test_other_numbers_are_regression():
    assert not outcome(tables_of({"y": [1, 2, 3.5]}), "y").link.is_risk


def reference_stages(hours, hundredths):
    """The guideline, in whole numbers so that nothing is rounded."""
    found, held = [], None
    for now, value in zip(hours, hundredths, strict=True):
        earlier = [(now - hour, old) for hour, old in zip(hours, hundredths, strict=True) if 0 < now - hour <= 168]
        one = any(2 * value >= 3 * old or (gap <= 48 and value - old >= 30) for gap, old in earlier)
        baselines = [old for _, old in earlier] if one else []
        if held and (value - held >= 30 or 2 * value >= 3 * held):
            baselines = [held, *(old for _, old in earlier)]
        held = min(baselines, default=None)
        found.append(0 if not held else 3 if value >= min(3 * held, 400) else 2 if value >= 2 * held else 1)
    return found


def test_seven_days_limit_the_diagnosis_but_not_the_stage():
    def last_stage(days, values):
        return kdigo.stages(np.zeros(len(days), int), 24.0 * np.array(days), np.array(values))[-1]

    assert last_stage(range(15), np.linspace(1, 3.4, 15)) == 3
    assert last_stage(range(61), np.linspace(1, 3.4, 61)) == 0  # Too slow to be acute.
    assert last_stage([0, 1, 2, 20, 40], [1, 1.4, 1.1, 2, 3.4]) == 0  # The injury had passed.


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"window_hours": 24, "end": "out"}, [1, NAN, NAN, 1, 0]),
        ({"window_hours": 24}, [NAN, NAN, NAN, 1, 0]),
        ({}, [1, 1, 1, 1, 0]),
    ],
)
def test_an_event_dated_to_the_day_is_not_put_at_midnight(tmp_path, keys, expected):
    (tmp_path / "stays.csv").write_text(
        "in,out,on\n"
        "2022-03-01 09:00,2022-03-02 20:00,2022-03-02\n"  # At hour 35, when the stay ends.
        "2022-03-01 09:00,2022-03-01 20:00,2022-03-01\n"
        "2022-03-01 09:00,2022-03-08 12:00,2022-03-02\n"  # Between hours 15 and 39.
        "2022-03-01 09:00,2022-03-08 12:00,2022-03-05\n"
        "2022-03-01 09:00,2022-03-08 12:00,\n"
    )
    outcomes = {"y": {"kind": "event", "column": "on"}}
    cohort = Cohort(stays=tmp_path / "stays.csv", admitted="in", outcomes=outcomes, **keys)
    assert_array_equal(cohort.load().stays["y"], expected)


@given(st.lists(st.dictionaries(st.integers(-2, 25), st.integers(3, 45), max_size=10), min_size=1, max_size=4))
def test_kdigo_stages_follow_the_guideline(stays):
    rows = [(stay, 12 * at, 10 * values[at]) for stay, values in enumerate(stays) for at in sorted(values)]
    stay, hour, value = np.array(rows, int).reshape(-1, 3).T
    wanted = [stage for at in range(len(stays)) for stage in reference_stages(hour[stay == at], value[stay == at])]
    assert list(kdigo.stages(stay, hour.astype(float), value / 100)) == wanted


CREATININE = {
    "a": [(1, 0.4), (30, 0.7)],  # A rise of exactly 0.3.
    "b": [(1, 1.0), (48, 1.2), (60, 3.0)],  # Too late.
    "c": [(1, 1.0), (24, 1.6), (30, 1.7)],  # Injured already.
    "d": [(30, 1.0), (40, 2.0)],  # No baseline.
    "e": [(1, 1.0)],  # Not measured again.
    "f": [(1, 1.0), (30, 1.0), (30, 1.4)],  # One moment, averaged.
    "g": [(1, 1.0), (48, 1.3)],
}


@pytest.mark.parametrize(("name", "factor"), [("crea", 1), ("Kreatinin (µmol/l)", 88.4), ("LAB17", 88.4)])
def test_kdigo_eligibility_in_either_unit(tmp_path, name, factor):
    events = [(stay, hour, name, value * factor) for stay, series in CREATININE.items() for hour, value in series]
    definition = {"kind": "kdigo", "variable": name, "to_hour": 48}
    cohort = cohort_of(tmp_path, {"id": list(CREATININE)}, events, window_hours=24, outcomes={"aki": definition})
    assert_array_equal(cohort.load().stays["aki"], [1, 0, NAN, NAN, NAN, 0, 1])
    assert cohort.excluded() == {"aki"}


def test_a_threshold_counts_only_its_first_crossing(tmp_path):
    events = [(1, 5, "MAP", 60), (1, 30, "MAP", 50), (2, 30, "MAP", 64), (3, 30, "MAP", 65), (4, 5, "MAP", 80)]

    def label(**keys):
        definition = {"kind": "threshold", "variable": "map", "below": 65, **keys}
        return cohort_of(tmp_path, {"id": [1, 2, 3, 4]}, events, window_hours=24, outcomes={"y": definition}).load()

    assert_array_equal(label().stays["y"], [NAN, 1, 0, NAN])
    assert_array_equal(label(inclusive=True, unmeasured="no event").stays["y"], [NAN, 1, 1, 0])


def test_event_times_lengths_of_stay_and_columns(tmp_path):
    start = pd.Timestamp("2020-01-01 08:00")
    stays = {
        "in": [start] * 5,
        "out": [start + pd.Timedelta(hours=hours) for hours in (12, 36, 72, 100, 100)],
        "shock_day": [None, 1.25, 0.5, 3, None],
        "status": ["Home", "Died", "Hospice", "Died", None],
        "died": [1, 1, 0, 1, 0],
    }
    outcomes = {
        "shock": {"kind": "event", "column": "shock_day", "unit": "days", "to_hour": 48},
        "early death": {"kind": "event", "column": "out", "only_if": "died", "to_hour": 96},
        "days": {"kind": "stay", "column": "out"},
        "long": {"kind": "stay", "column": "out", "longer_than_days": 3},
        "bad": {"kind": "column", "column": "status", "values": ["died", "hospice"]},
    }
    cohort = cohort_of(tmp_path, stays, window_hours=24, admitted="in", end="out", outcomes=outcomes)
    found = cohort.load().stays
    assert_array_equal(found["shock"], [NAN, 1, NAN, 0, 0])
    assert_array_equal(found["early death"], [NAN, 1, 0, 0, 0])
    assert_array_equal(found["days"], [NAN, 1.5, 3, 100 / 24, 100 / 24])
    assert_array_equal(found["long"], [NAN, 0, 0, 1, 1])
    assert_array_equal(found["bad"], [NAN, 1, 1, 1, NAN])
    assert cohort.excluded() == {*outcomes, "out", "shock_day", "died", "status"}


@pytest.mark.parametrize(
    ("name", "definition", "complaint"),
    [
        ("y", {"kind": "kdigo", "variable": "crea", "from_hour": 12}, "before the prediction"),
        ("y", {"kind": "kdigo", "variable": "crea", "to_hour": 24}, "Raise `to_hour`"),
        ("y", {"kind": "kdigo", "variable": "creat"}, "Did you mean 'crea'"),
        ("y", {"kind": "kdigo", "variable": "age"}, "not a number measured over time"),
        ("y", {"kind": "threshold", "variable": "crea"}, "needs `above` or `below`"),
        ("y", {"kind": "column", "column": "age", "values": [3]}, "no value '3'"),
        ("y", {"kind": "event", "column": "age", "until": 3}, "until"),
        ("y", {"kind": "death"}, "kdigo"),
        ("Age", {"kind": "kdigo", "variable": "crea"}, "already has a column"),
    ],
)
def test_a_wrong_definition_is_explained(tmp_path, name, definition, complaint):
    with pytest.raises(InputError, match=complaint):
        cohort_of(
            tmp_path, {"id": [1], "age": [50]}, [(1, 1, "crea", 1)], window_hours=24, outcomes={name: definition}
        ).load()


def test_a_definition_survives_the_study_file(tmp_path):
    cohort = Cohort(stays=tmp_path / "stays.csv", outcomes={"aki": Kdigo(variable="crea", stage=2)}, match={"a": "b"})
    study = Study(methods=["linear"], cohort=cohort, target={"outcomes": ["aki"]})
    (tmp_path / "study.toml").write_text(study.to_toml())
    assert Study.load(tmp_path / "study.toml").cohort == cohort


def test_kdigo_reproduces_the_published_cohort(real_data):
    folder = real_data / "physionet2012"
    keys = {"id": "RecordID", "time": "minute", "time_unit": "minutes", "variable": "Parameter", "value": "Value"}
    built = {"built": {"kind": "kdigo", "variable": "Creatinine", "to_hour": 48}}
    cohort = Cohort(
        stays=folder / "stays.csv",
        events=folder / "events.parquet",
        missing=["-1"],
        window_hours=24,
        outcomes=built,
        **keys,
    )
    stays = cohort.load().stays
    assert (stays["built"].count(), stays["built"].sum()) == (6706, 948)
    assert_array_equal(stays["built"], stays["aki_day2"])


def test_an_event_time_reproduces_the_published_cohort(real_data):
    built = {"built": {"kind": "event", "column": "sepsis_hour"}}
    path = real_data / "physionet2019" / "stays.csv"
    stays = Cohort(stays=path, id="stay_id", window_hours=24, end="last_hour", outcomes=built).load().stays
    assert tuple(stays.loc[stays["hospital"] == "B", "built"].agg(["count", "sum"])) == (14359, 615)
    assert_array_equal(stays["built"], stays["sepsis_after_24h"])
