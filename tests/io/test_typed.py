"""Parquet files and DataFrames, whose columns have types."""

import numpy as np
import pandas as pd
import pytest

from cts_core import Cohort
from cts_core.data.simulated import write_cohort
from cts_core.data.tables import Tables
from cts_core.errors import InputError
from cts_core.io import cells, table
from cts_core.io.cohorts import read_cohort
from cts_core.io.format import Roles
from cts_core.io.opening import read_table

TYPED = pd.DataFrame(
    {
        "lactate": [1.234, np.nan, 2.5, np.inf],
        "temperature": np.array([36.6, 37.1, 38.2, 36.9], np.float32),
        "visits": [1, 2, -9, 4],
        "icd9": [4280, 25000, 4280, 410],
        "barcode": [10**17 + 1, 10**17 + 2, 10**17 + 3, 10**17 + 4],
        "admitted": pd.to_datetime(["2021-03-05 10:30", "1900-01-01 00:00", None, "2021-04-06 23:59"]),
        "smoker": [True, False, True, False],
        "ward": pd.Categorical(["a", "b", None, "a"], ["a", "b", "unused"]),
    }
)


def assert_same(one, other):
    pd.testing.assert_frame_equal(one.stays, other.stays)
    pd.testing.assert_frame_equal(one.events, other.events)
    assert one.levels == other.levels
    assert one.patients.tolist() == other.patients.tolist()


@pytest.fixture
def parquet(tmp_path):
    TYPED.to_parquet(tmp_path / "typed.parquet")
    return tmp_path / "typed.parquet"


@pytest.mark.parametrize("layout", ["long", "wide"])
def test_a_cohort_from_dataframes_is_that_of_their_files(tmp_path, layout):
    cohort = write_cohort(tmp_path, 150, layout=layout).with_(
        derived={"old": "age > 65"},
        outcomes={"injury": {"kind": "kdigo", "variable": "creatinine"}},
        include={"first_stay": True, "min_age": 40},
    )
    from_files = cohort.load()
    stays = pd.read_csv(cohort.stays).set_index("stay_id")
    events = pd.read_csv(cohort.events, dtype={"value": str})
    cohort.stays.unlink()
    cohort.events.unlink()

    from_frames = cohort.prepare(Tables.of(read_cohort(stays, events, cohort)))
    assert_same(from_frames, from_files)
    assert from_frames.flow == from_files.flow
    assert from_frames.samples.hour.tolist() == from_files.samples.hour.tolist()


def test_a_table_means_the_same_as_csv_parquet_or_dataframe(parquet):
    csv = parquet.with_suffix(".csv")
    TYPED.assign(smoker=["true", "false"] * 2).to_csv(csv, index=False)
    roles = Roles(missing={"visits": ["-9"]})
    from_csv = read_cohort(csv, None, roles)
    assert_same(read_cohort(parquet, None, roles), from_csv)
    assert_same(read_cohort(TYPED, None, roles), from_csv)
    assert from_csv.stays["temperature"].iloc[0] == 36.6
    assert list(from_csv.stays.select_dtypes("category")) == ["icd9", "barcode", "smoker", "ward"]


def test_numbers_and_dates_are_not_parsed(parquet, monkeypatch):
    parsed = []
    read_numbers = cells.read_numbers
    monkeypatch.setattr(cells, "read_numbers", lambda texts: parsed.extend(texts.to_pylist()) or read_numbers(texts))
    monkeypatch.setattr(table, "read_dates", None)
    Cohort(stays=parquet).read()
    assert set(parsed) - set(map(str, TYPED["barcode"])) == {"inf", "true", "false", "a", "b"}


def test_a_decimal_comma_does_not_concern_stored_numbers(parquet):
    assert read_table(parquet, decimal="comma")["lactate"].iloc[0] == 1.234


def test_a_dataframe_of_mixed_objects_and_periods_is_read_as_it_prints():
    frame = pd.DataFrame({"crp": [5, "<3", 7.5], "quarter": pd.period_range("2019Q1", periods=3, freq="Q")})
    stays = read_cohort(frame, None, Roles()).stays
    assert stays["crp"].tolist() == [5, 3, 7.5]
    assert stays["quarter"].tolist() == ["2019Q1", "2019Q2", "2019Q3"]


@pytest.mark.parametrize("frame", [pd.DataFrame(), pd.DataFrame({"a": []}), pd.DataFrame([[1, 2]], columns=["a", "a"])])
def test_a_dataframe_is_refused_as_its_file_would_be(frame):
    with pytest.raises(InputError):
        read_cohort(frame, None, Roles())
