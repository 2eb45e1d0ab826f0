import numpy as np
import pytest

from cts_core.errors import InputError
from cts_core.outcomes import read_outcome
from tests.cohorts import cohort_of
from tests.messages import refused

STAYS = {
    "id": list("abcdef"),
    "person": [1, 1, 2, 3, 4, 5],
    "in": ["2020-05-01", "2020-01-01", "2020-01-01", "2020-01-01", "2020-01-01", "2020-01-01"],
    "days": [3, 2, 1, 4, 5, 6],
    "Age (years)": [50, 50, 60, 17.9, None, 65.5],
}


def test_rules_apply_in_order_with_counts(tmp_path):
    include = {"first_stay": True, "min_stay_hours": 24, "min_age": 18, "max_age": 65}
    keys = {"patient": "person", "admitted": "in", "end": "days", "end_unit": "days", "include": include}
    tables = cohort_of(tmp_path, STAYS, **keys).load()
    assert list(tables.stays.index) == ["b", "f"]
    assert [count for _, count in tables.flow] == [6, 5, 4, 2]


def test_without_dates_the_first_stay_is_the_first_row_and_says_so(tmp_path):
    tables = cohort_of(tmp_path, STAYS, patient="person", include={"first_stay": True}).load()
    assert tables.stays.index[0] == "a"
    assert "file's order" in tables.flow[-1][0]


def test_a_rule_without_its_column_is_an_error_unless_from_a_preset(tmp_path):
    with pytest.raises(InputError, match="`end`"):
        cohort_of(tmp_path, STAYS, include={"min_stay_hours": 24}).load()
    tables = cohort_of(tmp_path, STAYS, include={"min_stay_hours": 24, "where_possible": True}).load()
    assert len(tables) == 6
    assert "not applied" in tables.notes[-1]


def test_a_rule_that_nobody_meets_is_named(tmp_path):
    with refused(low=90):
        cohort_of(tmp_path, STAYS, include={"min_age": 90}).load()


def test_completeness_counts_predictors_within_the_window(tmp_path):
    stays = {"id": range(4), "a": [1, 2, 3, None], "b": [1, None, None, 4], "y": [None, None, 0, 1]}
    events = [(0, 1, "drug", 1), *((n, 30, "late", n) for n in range(4)), (0, 2, "late", 7), (1, 2, "late", 8)]
    events += [(n, 3, "pulse", 70 + n) for n in range(4)]
    include = {"max_missing_per_variable": 0.3, "max_missing_per_stay": 0.2}
    tables = cohort_of(tmp_path, stays, events, window_hours=24, include=include).predicting(["y"]).load()
    assert set(tables.incomplete) == {"b", "late"}
    assert list(tables.stays.index) == ["0", "1", "2"]
    assert set(tables.at_hour(24).predictors(["a", "b", "late", "drug"]).variables) == {"a", "drug"}


def test_the_trim_blanks_the_longest_and_leaves_events_alone(tmp_path):
    cohort = cohort_of(tmp_path, {"los": np.arange(100), "died": np.arange(100) // 99}, include={"trim_longest": 0.02})
    tables = cohort.load()
    assert list(np.flatnonzero(~read_outcome(cohort, tables, "los").eligible)) == [98, 99]
    assert read_outcome(cohort, tables, "died").eligible.all()
