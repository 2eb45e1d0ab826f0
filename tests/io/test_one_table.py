"""One table with a row for each stay and time must read as the same patients do in two tables."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cts_core as cts
from cts_core.data.export import events_table, stays_table
from cts_core.data.files import Files
from cts_core.data.roles import guess_one_table
from cts_core.errors import InputError
from tests.one_table import PER_STAY, hourly, two_tables

ROLES = {"id": "stay_id", "time": "hour"}


def assert_same(one, two):
    pd.testing.assert_frame_equal(stays_table(one), stays_table(two))
    pd.testing.assert_frame_equal(events_table(one), events_table(two))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), count=st.integers(1, 12), kept=st.sampled_from(["first", "last", "all"]))
def test_rows_in_any_order_and_values_in_any_row_read_as_two_tables(seed, count, kept):
    table = hourly(count, seed).sample(frac=1, random_state=seed).reset_index(drop=True)
    stays, events = two_tables(table)
    if kept != "all":
        table[PER_STAY] = table[PER_STAY].mask(table.duplicated("stay_id", keep=kept), axis=0)

    one = Files(stays=table, per_stay=PER_STAY, **ROLES).read()

    assert_same(one, Files(stays=stays, events=events, **ROLES).read())


def test_a_file_with_a_row_for_each_result_and_dates(tmp_path):
    (tmp_path / "all.csv").write_text(
        "stay_id,admitted,age,taken,test,result\n"
        "1,2024-03-01 08:00,70,2024-03-01 10:00,lactate,2.5\n"
        "1,2024-03-01 08:00,70,2024-03-02 08:30,creatinine,1.1\n"
        "2,2024-03-05 20:00,55,2024-03-05 21:00,lactate,1.0\n"
    )
    files = Files(stays=tmp_path / "all.csv")

    tables = files.with_(**guess_one_table(files)).read()

    assert tables.stays["age"].tolist() == [70, 55]
    assert [list(values) for values in tables.event_arrays("lactate")] == [[0, 1], [2, 1], [2.5, 1]]
    assert [list(values) for values in tables.event_arrays("creatinine")] == [[0], [24.5], [1.1]]


def test_the_proposal_leaves_a_single_late_test_among_the_measurements():
    table = hourly(30)
    table["troponin"] = table["died"].where(table["hour"] == 30)
    table.insert(0, "patient_id", table["stay_id"].str[:-1])

    guess = guess_one_table(Files(stays=table))

    assert guess == ROLES | {"patient": "patient_id", "time_unit": "hours", "per_stay": ["patient_id", *PER_STAY]}
    tables = cts.Cohort(stays=table, window_hours=24, **guess).load()
    assert "troponin" not in tables.predictors(tables.variables).variables


@pytest.mark.parametrize(
    ("content", "keys", "cause"),
    [
        ("1,0,70\n1,1,71\n", {}, "'70' in line 2 of all.csv and '71' in line 3"),
        ("1,0,70\n,1,70\n", {}, "line 3 of all.csv has no id"),
        ("1,0,70\n1,1,70\n", {"per_stay": ["aeg"]}, "aeg"),
        ("1,0,70\n1,1,70\n", {"time": None}, "`time`"),
        ("1,0,70\n1,1,70\n", {"events": "labs.csv"}, "Remove `events`"),
        ("1,0,70\n1,1,70\n", {"per_stay": None}, "`per_stay`"),
    ],
)
def test_a_mistake_is_named(tmp_path, content, keys, cause):
    (tmp_path / "all.csv").write_text("stay_id,hour,age\n" + content)
    with pytest.raises(InputError, match=cause):
        Files.parse({"stays": tmp_path / "all.csv", "per_stay": ["age"]} | ROLES | keys).read()


def test_a_model_scores_one_patient_as_it_does_among_many(tmp_path):
    table = hourly(200)
    cohort = cts.Cohort(stays=table, per_stay=PER_STAY, window_hours=24, variables=["age", "pulse", "marker"], **ROLES)
    protocol = {"fractions": [1], "repeats": 1}
    cts.run(cts.Study(methods=["linear"], cohort=cohort, target={"outcomes": "died"}, protocol=protocol), tmp_path)
    model = cts.Model.load(next(tmp_path.glob("models/died/*.cts")))
    new = table.drop(columns="died")
    is_first = new["stay_id"] == new["stay_id"].iloc[0]
    new.loc[is_first, "marker"] = 1.5  # It must not be taken for a column of the stay.

    together = model.predict(new)["prediction"]

    np.testing.assert_allclose(model.predict(*two_tables(new))["prediction"], together)
    np.testing.assert_allclose(model.predict(new[is_first])["prediction"], together[:1], rtol=1e-6)
    assert together.notna().all()
    renamed = new.rename(columns={"hour": "hours"}).assign(died=new["hour"] > 9)
    np.testing.assert_allclose(model.predict(renamed, time="hours")["prediction"], together)
    with pytest.raises(InputError, match="has no 'hour'"):
        model.predict(renamed)


def test_compare_reads_the_sources_table_as_it_does_the_local_one():
    keys = ROLES | {"per_stay": PER_STAY, "window_hours": 24, "methods": ["as-is"]}
    theirs = hourly(200, seed=1).assign(stay_id=lambda table: "their " + table["stay_id"])
    results = cts.compare(hourly(150), "died", ["age", "pulse"], source=theirs, **keys)
    assert results.scores.query("metric == 'auroc'")["estimate"].min() > 0.8


@pytest.mark.parametrize("name", ["encounter", "admission_no", "visit", "stay_id"])
def test_the_stay_is_not_mistaken_for_the_patient(name):
    table = hourly(30).assign(patient_id=lambda table: table["stay_id"].str[:-1]).rename(columns={"stay_id": name})
    assert guess_one_table(Files(stays=table))["id"] == name


def test_no_category_is_proposed_as_the_id():
    assert "id" not in guess_one_table(Files(stays=hourly(30).drop(columns="stay_id")))
