"""A cohort from a database is the cohort that its files would be."""

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest

from cts_core import Cohort, Study
from cts_core.data.fetching import fetched, needs_fetching, omop_cohorts, queries
from cts_core.errors import InputError
from cts_core.execution import cache
from cts_core.execution.loading import load
from cts_core.parts import digest
from cts_core.review import review
from tests.cdm import simulated_cdm
from tests.databases import VARIABLE, connections, queried
from tests.hospital import LABS, hospital

BLEEDING = {"bleeding": {"kind": "code", "codes": [192671], "within_days": 365}}


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.stays, expected.stays)
    pd.testing.assert_frame_equal(found.events, expected.events)
    np.testing.assert_array_equal(found.patients, expected.patients)
    assert digest(found.codes) == digest(expected.codes)


def test_queries_give_the_frames_of_files(warehouse, tmp_path):
    data = hospital(60)
    cohort = queried(data, warehouse)
    expected = data.cohort(tmp_path / "csv").load()
    assert_same(data.cohort().load(), expected)
    assert_same(cohort.load(), expected)
    assert_same(fetched(cohort, tmp_path / "stored").load(), expected)


def test_fetching_keeps_the_queries_and_reads_anew(sqlite, tmp_path):
    data = hospital(20)
    cohort = queried(data, sqlite)
    first = fetched(cohort, tmp_path / "rows")
    assert Cohort.parse(cohort.as_written()) == cohort and Cohort.parse(first.as_written()) == first
    assert needs_fetching(cohort) and not needs_fetching(first)
    assert queries(first) == queries(cohort) and list(queries(cohort)) == ["stays", "labs", "diagnoses"]
    assert sorted(first.paths()) == sorted((tmp_path / "rows").iterdir())
    sqlite.execute("UPDATE admissions SET age = age + 1")
    assert first.load().stays["age"].tolist() == data.admissions["age"].tolist()
    assert fetched(first, None).load().stays["age"].tolist() == (data.admissions["age"] + 1).tolist()


def test_a_review_reads_the_database(sqlite):
    data = hospital(60)
    study = Study(methods=["linear"], cohort=queried(data, sqlite), target={"outcomes": "readmitted"})
    assert len(review(study).design.target.tables) == len(data.admissions)


def test_files_and_queries_mix(sqlite, tmp_path):
    data = hospital(20)
    sqlite.put("labs", data.labs)
    files = data.cohort(tmp_path)
    mixed = files.with_(database=VARIABLE, tables=files.tables | {"labs": LABS | {"query": "SELECT * FROM labs"}})
    read = fetched(mixed, tmp_path / "rows")
    assert read.stays == files.stays and read.stays_query is None
    assert_same(read.load(), files.load())


def test_a_table_may_be_empty_but_not_the_stays(warehouse, tmp_path):
    cohort = queried(hospital(20), warehouse)
    warehouse.execute("DELETE FROM labs")
    assert fetched(cohort, tmp_path / "rows").load().events.empty
    warehouse.execute("DELETE FROM admissions")
    with pytest.raises(InputError, match="the stays gives no rows"):
        cohort.load()


def test_a_failure_leaves_nothing_behind(sqlite, tmp_path, monkeypatch):
    cohort = queried(hospital(20), sqlite)
    write = pyarrow.parquet.write_table

    def fill_the_disk(rows, path):
        if "icd" in rows.column_names:
            raise OSError(28, "No space left on device")
        write(rows, path)

    monkeypatch.setattr(pyarrow.parquet, "write_table", fill_the_disk)
    with pytest.raises(InputError, match="No space"):
        fetched(cohort, tmp_path / "new" / "rows")
    sqlite.execute("DROP TABLE diagnoses")
    with pytest.raises(InputError, match="'diagnoses'"):
        fetched(cohort, tmp_path / "new" / "rows")
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    "keys",
    [
        {"stays": {"query": "SELECT 1"}, "database": "postgresql://alice:hunter2@ward/db"},
        {"stays": {"query": "SELECT 1"}, "database": "host=ward password=hunter2"},
        {"stays": "postgresql://alice:hunter2@ward/db"},
        {"stays": {"query": "SELECT 1"}},
        {"stays": "stays.csv", "tables": {"labs": {"query": "SELECT 1"}}},
    ],
)
def test_a_query_needs_the_name_of_a_variable(keys):
    with pytest.raises(InputError, match="database") as raised:
        Cohort.parse(keys)
    assert "hunter2" not in f"{raised.value} {raised.value.__context__}"


def test_only_loading_connects(sqlite, home, tmp_path):
    cohort = queried(hospital(20), sqlite)
    with connections() as made:
        assert not cohort.has_layout() and queries(cohort) and cohort.paths() == []
        cache.forget(cohort)
        for unfetched in (cohort, cohort.with_(events=tmp_path / "absent.csv")):
            with pytest.raises(InputError, match="not been read"):
                load(unfetched)
        assert made == []
        cohort.load()
        assert len(made) == 1
    assert [path for path in home.rglob("*") if path.is_file()] == []


@pytest.fixture
def cdm():
    return simulated_cdm()


@pytest.mark.parametrize("spelt", [str.lower, str.upper])
def test_omop_gives_the_frames_of_its_files_from_the_cohorts_rows_alone(warehouse, cdm, spelt, tmp_path):
    for name, table in cdm.items():
        warehouse.put(spelt(name), table.sample(frac=1, random_state=0).rename(columns=spelt))
    assert omop_cohorts(VARIABLE) == {4: 40, 5: 40}
    cohort = Cohort(database=VARIABLE, omop={"cohort": 4})
    stored = fetched(cohort, tmp_path / "rows")
    assert queries(stored) == queries(cohort)

    rows = {path.stem: pd.read_parquet(path).rename(columns=str.lower) for path in stored.paths()}
    assert rows.keys() == cdm.keys()
    assert {each % 2 for table in rows.values() for each in table.get("person_id", [])} == {0}
    assert "person_source_value" not in rows["person"]
    assert sorted(rows["concept"]["concept_id"]) == [10, 11, 12, 20, 21]
    assert sorted(rows["concept_ancestor"]["ancestor_concept_id"]) == [10, 11, 12]

    outcomes = {"event": {"kind": "code", "codes": [10], "within_days": 365}}  # Defined only after the fetch.
    expected = Cohort(stays=cdm, omop={"cohort": 4}, outcomes=outcomes).load()
    assert 0 < expected.stays["event"].sum() < 40
    assert_same(stored.with_(outcomes=outcomes).load(), expected)
    assert_same(cohort.with_(outcomes=outcomes).load(), expected)


@pytest.mark.slow
def test_omop_in_schemas_of_its_own(postgresql, cdm):
    postgresql.execute('CREATE SCHEMA "Cdm54"', "CREATE SCHEMA atlas_results")
    for name, table in cdm.items():
        postgresql.put(name, table, schema="atlas_results" if name == "cohort" else "Cdm54")
    omop = {"cohort": 4, "cdm_schema": "cdm54", "cohort_schema": "ATLAS_RESULTS"}
    assert omop_cohorts(VARIABLE, "atlas_results") == {4: 40, 5: 40}
    assert_same(Cohort(database=VARIABLE, omop=omop).load(), Cohort(stays=cdm, omop={"cohort": 4}).load())
    with pytest.raises(InputError, match=r"no table COHORT.*cohort_schema"):
        Cohort(database=VARIABLE, omop={"cohort": 4, "cdm_schema": "cdm54"}).load()


def test_what_omop_lacks_is_named(sqlite, cdm):
    for name, table in cdm.items():
        sqlite.put(name, table)
    with pytest.raises(InputError, match=r"no rows of cohort 9.*4.*5"):
        Cohort(database=VARIABLE, omop={"cohort": 9}).load()
    sqlite.execute("ALTER TABLE person DROP COLUMN year_of_birth")
    with pytest.raises(InputError, match=r"PERSON has no column.*year_of_birth"):
        Cohort(database=VARIABLE, omop={"cohort": 4}).load()


def test_omops_queries_are_shown_without_a_database():
    shown = queries(Cohort(database="UNSET", omop={"cohort": 4, "cdm_schema": "cdm", "cohort_schema": "results"}))
    assert "FROM cdm.death" in shown["death"]
    assert all("FROM results.cohort WHERE cohort_definition_id = 4" in query for query in shown.values())
    assert queries(Cohort(stays="omop", database="UNSET", omop={"cohort": 4})) == {}


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_teaching_database_gives_the_frames_of_its_folder(warehouse, real_data, tmp_path):
    for path in (real_data / "omop").glob("*.parquet"):
        warehouse.put(path.stem, pd.read_parquet(path))
    found = fetched(Cohort(database=VARIABLE, omop={"cohort": 4}, outcomes=BLEEDING), tmp_path).load()
    assert found.stays["bleeding"].sum() == 479
    assert_same(found, Cohort(stays=real_data / "omop", omop={"cohort": 4}, outcomes=BLEEDING).load())
