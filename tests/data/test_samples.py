from dataclasses import replace

import numpy as np
import pytest

from cts_core import Cohort
from cts_core.data.daily import Daily
from cts_core.data.samples import Samples
from cts_core.features.grid import Grid
from cts_core.features.summaries import SUMMARIES
from tests.cohorts import tables_of

HOURS = [6.0, 20.0]
CREATININE = [(1, 0.8), (6, 0.9), (10, 2.0), (20, 2.1), (30, 2.2), (60, 2.3)]


def twins(**columns):
    """Two stays with the same record."""
    events = [(stay, hour, "creatinine", value) for stay in (0, 1) for hour, value in CREATININE]
    return tables_of({"age": [70, 70], **columns}, events)


def at_own_hours(tables):
    return replace(tables, samples=Samples(tables.samples.stay, np.array(HOURS)))


def prepared(tables, **keys):
    return Cohort.parse({"stays": "never opened.csv", **keys}).prepare(tables)


def test_each_sample_sees_only_its_own_past():
    inputs = at_own_hours(twins()).predictors(["creatinine"])
    assert inputs.events.groupby("stay")["hour"].agg(list).tolist() == [[1, 6], [1, 6, 10, 20]]
    assert inputs.where(np.array([False, True])).samples.hour.tolist() == [20]


@pytest.mark.parametrize("view", [*SUMMARIES.values(), Grid(steps=4)])
def test_a_view_gives_each_sample_what_it_would_get_in_a_cohort_of_its_hour(view):
    together = view.compute(at_own_hours(twins()).predictors(["age", "creatinine"])).values
    for row, hour in enumerate(HOURS):
        alone = view.compute(twins().at_hour(hour).predictors(["age", "creatinine"])).values
        np.testing.assert_array_equal(together[row], alone[row])


@pytest.mark.parametrize(
    "definition",
    [
        {"kind": "threshold", "variable": "creatinine", "above": 1.5},
        {"kind": "kdigo", "variable": "creatinine"},
        {"kind": "event", "column": "time"},
        {"kind": "stay", "column": "time", "unit": "hours", "longer_than_days": 0.25},
        {"kind": "time-to-event", "column": "time", "status": "died", "unit": "hours", "horizon": 48},
    ],
    ids=lambda definition: definition["kind"],
)
def test_an_event_at_hour_10_is_ahead_of_one_sample_and_behind_the_other(definition):
    tables = prepared(at_own_hours(twins(time=[10, 10], died=[1, 1])), outcomes={"y": definition})
    np.testing.assert_array_equal(tables.stays["y"], [1, np.nan])


def test_a_rule_counts_what_is_missing_at_each_samples_time():
    tables = tables_of({"age": [70, 70]}, [(0, 10, "lactate", 1.0), (1, 10, "lactate", 2.0), (1, 12, "lactate", 3.0)])
    kept = prepared(at_own_hours(tables), include={"max_missing_per_stay": 0.1})
    assert kept.samples.hour.tolist() == [20]


def test_patient_days_are_samples_of_their_stays():
    tables = at_own_hours(twins())
    days = Daily(creatinine="creatinine").rows(tables)
    assert days.samples.hour.tolist() == [6, 30, 54, 20, 44]
    assert days.samples.stay.tolist() == tables.stays.index.repeat([3, 2]).tolist()
    assert days.events["value"].tolist() == [0.9, 2.2, 2.2, 2.1, 2.2]
    assert days.at_hour(days.window_hours) is days
