from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cts_core.data.cohort import Cohort
from cts_core.data.daily import OUTCOMES, Daily
from cts_core.data.simulated import DRUGS, simulate
from cts_core.data.tables import Tables, make_events
from cts_core.errors import InputError
from cts_core.features.base import Column
from cts_core.features.sparse import Latest
from tests.messages import refused

SIMULATED = Daily(creatinine="creatinine", drugs=[*DRUGS, "procedure"], trends=["systolic_pressure"])


def one_stay(*creatinine, end=200):
    hours, values = zip(*creatinine, strict=True)
    events = make_events([0] * (len(hours) + 1), [*hours, end], ["creatinine"] * len(hours) + ["pulse"], [*values, 80])
    return Tables(pd.DataFrame({"age": [60.0]}, ["s"]), np.array(["p"], object), events)


def labels(tables, outcome, **settings):
    return Daily(creatinine="creatinine", **settings).rows(tables).stays[outcome].fillna(-1).tolist()


def features(days):
    """Each row's entries, by id."""
    table = Latest().compute(days.at_hour(None).predictors(set(days.variables) - set(OUTCOMES)))
    rows = np.split(np.arange(table.values.nnz), table.values.indptr[1:-1])
    return {
        name: {table.columns[table.values.indices[at]]: float(table.values.data[at]) for at in row}
        for name, row in zip(days.stays.index, rows, strict=True)
    }


def test_the_onset_day_is_positive_and_later_days_are_dropped():
    stay = one_stay((2, 0.8), (60, 0.8), (80, 1.3), (110, 1.7))
    assert labels(stay, "aki_stage1_24h") == [0, 0, 1, -1, -1, -1]
    assert labels(stay, "aki_stage1_48h") == [0, 1, 1, -1, -1, -1]
    assert labels(stay, "aki_stage1_48h", onset_day_only=True) == [0, 1, -1, -1, -1, -1]
    assert labels(stay, "aki_stage2_24h") == [0, 0, 0, 1, -1, -1]
    assert labels(stay, "aki_stage3_48h") == [0, 0, 0, 0, 0, -1]


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        ({"kind": "event", "column": "onset"}, [1, 1, -1, -1, -1, -1]),
        ({"kind": "event", "column": "onset", "to_hour": 48}, [0, -1, -1, -1, -1, -1]),
        ({"kind": "event", "column": "onset", "from_hour": 30}, [1, 1, -1, -1, -1, -1]),
        ({"kind": "threshold", "variable": "creatinine", "above": 1.5}, [1, 1, 1, 1, -1, -1]),
    ],
)
def test_a_defined_outcome_is_not_at_risk_after_its_onset(definition, expected):
    stay = one_stay((2, 0.8), (110, 1.7)).with_columns({"onset": [60.0]})
    cohort = Cohort(stays="s.csv", window_hours=24, outcomes={"y": definition}, daily={"creatinine": "creatinine"})
    assert cohort.prepare(stay).stays["y"].fillna(-1).tolist() == expected


def test_onset_at_the_prediction_time_is_already_known():
    assert labels(one_stay((40, 0.8), (72, 1.3)), "aki_stage1_24h") == [-1, 1, -1, -1, -1, -1]


def test_rows_end_with_the_record_or_the_last_day():
    assert labels(one_stay((2, 0.8), end=50), "aki_stage1_24h") == [0, 0]
    assert labels(one_stay((2, 0.8)), "aki_stage1_24h", last_day=4) == [0, 0, 0]


def test_a_known_length_of_stay_says_who_is_still_there():
    days = Daily(creatinine="Creatinine").rows(one_stay((2, 0.8), end=30), ends=np.array([75.0]))
    assert list(days.stays.index) == ["s/day1", "s/day2", "s/day3"]


def test_days_agree_with_the_simulated_injuries():
    stays = simulate(400)
    days = SIMULATED.rows(stays)
    stay = days.stays.index.str.split("/").str[0]
    positives = days.stays["aki_stage1_24h"].groupby(stay).sum()
    np.testing.assert_array_equal(positives[stays.stays.index], stays.stays["aki"])
    assert list(days.patients) == list(pd.Series(stays.patients, stays.stays.index)[stay])


@given(seed=st.integers(0, 10_000), first=st.sampled_from([6, 24, 30]))
def test_features_equal_a_plain_loop_over_what_was_known(seed, first):
    stays = simulate(2, seed)
    stays = replace(stays, stays=stays.stays[["age", "sex"]])
    daily = SIMULATED.with_(drugs=["procedure", "insulin"])
    for name, found in features(daily.rows(stays.at_hour(first))).items():
        stay, day = name.split("/day")
        now, static = first + 24 * (int(day) - 1), stays.stays.loc[stay]
        expected = {Column("age"): static["age"], Column("sex", f"is {static['sex']}"): 1}
        expected[Column("days_so_far")] = now / 24
        known = stays.events[(stays.events["stay"] == stays.stays.index.get_loc(stay)) & (stays.events["hour"] <= now)]
        seen = {}
        for _, hour, variable, value in known.itertuples(index=False):
            level = stays.levels[variable][int(value)] if variable in stays.levels else None
            column = Column(variable, f"count {level}" if level else "last")
            seen.setdefault(column, set()).add(hour // 24)
            expected[column] = len(seen[column]) if variable in daily.drugs else 1 if level else value
        recent = known[(known["variable"] == "systolic_pressure") & (known["hour"] > now - 24)]
        if len(recent) > 1:
            expected[Column("systolic_pressure trend", "last")] = np.polyfit(recent["hour"], recent["value"], 1)[0]
        assert found == pytest.approx(expected, rel=1e-5, abs=1e-6)


def test_a_row_is_unchanged_by_anything_after_its_prediction_time():
    stays = simulate(80)
    later = (stays.events["hour"] > 48).to_numpy()
    text = stays.events["variable"].isin(stays.levels).to_numpy()
    scrambled = stays.events.assign(value=np.where(later, np.where(text, 0, 7), stays.events["value"]))
    before, after = features(SIMULATED.rows(stays)), features(SIMULATED.rows(replace(stays, events=scrambled)))
    assert {name[-4:] for name in before if before[name] != after[name]} == {"day3", "day4", "day5", "day6"}


def test_a_measured_zero_is_not_a_gap():
    stay = one_stay((2, 0.8))
    assert Latest().compute(replace(stay, stays=stay.stays * 0)).values.nnz == 3


def test_mistakes_are_named():
    tables = simulate(30)
    with refused(name="'creatinin'", nearest="creatinine"):
        SIMULATED.with_(creatinine="creatinin").rows(tables)
    with refused(kind="column", name="'aspirin'"):
        SIMULATED.with_(drugs=["aspirin"]).rows(tables)
    with pytest.raises(InputError, match="'procedure' is not a number"):
        SIMULATED.with_(trends=["procedure"]).rows(tables)


def test_records_shorter_than_a_day_are_explained():
    with refused(hour=24, last_day=7):
        labels(one_stay((2, 0.8), end=5), "aki_stage1_24h")
