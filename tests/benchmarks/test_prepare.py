"""The preparation of the open cohorts gives the tables behind the manual's results."""

import pandas as pd
import pytest

from benchmarks.prepare import breast, physionet2012, physionet2019


def assert_same(made, prepared):
    made, prepared = (table.reset_index(drop=True) for table in (made, prepared))
    pd.testing.assert_frame_equal(made, prepared, check_dtype=False, check_names=False, rtol=1e-12)


@pytest.fixture
def publishers(real_data):
    def folder(name):
        if not (real_data / name / "original").exists():
            pytest.skip(f"CTS_DATA has no {name}/original with the publisher's files")
        return real_data / name

    return folder


@pytest.mark.slow
def test_physionet_2012(publishers):
    folder = publishers("physionet2012")
    made = physionet2012.prepare(folder / "original")
    stays, events = pd.read_csv(folder / "stays.csv"), pd.read_parquet(folder / "events.parquet")
    ids = made["stays.csv"]["RecordID"]
    assert_same(made["stays.csv"], stays[stays["RecordID"].isin(ids)])
    assert_same(made["events.parquet"], events[events["RecordID"].isin(ids)])
    assert (
        physionet2012.kidney_injury(events).reindex(stays["RecordID"]).equals(stays.set_index("RecordID")["aki_day2"])
    )


@pytest.mark.slow
def test_physionet_2019(publishers):
    folder = publishers("physionet2019")
    made = physionet2019.prepare(folder / "original")
    for name, table in made.items():
        prepared = pd.read_csv(folder / name, engine="pyarrow")
        assert_same(table, prepared[prepared["stay_id"].isin(table["stay_id"])])
    stays = pd.read_csv(folder / "stays.csv")
    assert physionet2019.sepsis_after_24h(stays).equals(stays["sepsis_after_24h"])


def test_breast(real_data):
    assert_same(breast.prepare(real_data / "breast")["both.csv"], pd.read_csv(real_data / "breast/both.csv"))


def test_kidney_injury_needs_a_first_rise_on_day_two():
    courses = {
        1: [(60, 0.4), (1500, 0.7)],
        2: [(60, 1.0), (1500, 1.2)],
        3: [(60, 1.0), (600, 1.3), (1500, 2.0)],
        4: [(60, 1.0)],
    }
    rows = [(stay, minute, "Creatinine", value) for stay, course in courses.items() for minute, value in course]
    events = pd.DataFrame(rows, columns=["RecordID", "minute", "Parameter", "Value"])
    assert physionet2012.kidney_injury(events).fillna(-1).tolist() == [1, 0, -1, -1]
