"""Studies on a database: when they connect, what they store, and what a second run does."""

import io
import shutil
import uuid
import zipfile

import numpy as np
import pandas as pd
import pypdf
import pytest
import sqlalchemy as sa
from scipy.special import expit

import cts_core as cts
from cts_core import Results, Study, run
from cts_core.cli import main
from cts_core.data.fetching import fetched
from cts_core.errors import InputError
from cts_core.issues import DataError
from cts_core.report.archive import render_archive
from cts_core.report.pdf import write_pdf
from tests.cdm import simulated_cdm
from tests.databases import VARIABLE, connections, queried
from tests.hospital import LABS, hospital

pytestmark = pytest.mark.slow
STAYS = {"query": "SELECT * FROM stays"}


@pytest.fixture(scope="module")
def data():
    return hospital(250)


def study_of(cohort):
    protocol = {"kind": "holdout", "fractions": [1.0], "repeats": 1}
    return Study(methods=["linear"], cohort=cohort, target={"outcomes": "readmitted"}, protocol=protocol)


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.predictions, expected.predictions, check_exact=True)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def patients(count=900):
    random = np.random.default_rng(0)
    lactate = random.gamma(3, 0.8, count).round(2)
    risk = expit(lactate - 3.5).round(3)
    return pd.DataFrame(
        {
            "stay": [uuid.UUID(int=int(each)) for each in random.integers(2**62, size=count)],
            "mrn": pd.array(np.where(random.random(count) < 0.02, None, 10**16 + np.arange(count)), "Int64"),
            "admitted": (pd.Timestamp("2023-01-01") + pd.to_timedelta(np.arange(count) * 360 // count, "D")).date,
            "triaged": pd.date_range("2023-01-01 08:30", periods=count, freq="9h", tz="UTC"),
            "lactate": lactate,
            "smoker": random.random(count) < 0.3,
            "risk": risk,
            "died": random.random(count) < risk,
        }
    )


def flat(count=900):
    return patients(count)[["stay", "admitted", "lactate", "risk", "died"]].astype({"stay": str})


def test_a_database_gives_the_predictions_of_files(data, warehouse, tmp_path):
    expected = run(study_of(data.cohort(tmp_path / "csv")))
    study = study_of(queried(data, warehouse))
    assert_same(run(study_of(data.cohort())), expected)
    assert_same(run(study), expected)
    assert_same(run(study, tmp_path / "out"), expected)


def test_a_databases_own_types_give_the_predictions_of_a_csv_file(warehouse, tmp_path):
    table = patients(300)
    if warehouse.engine.name == "sqlite":
        table = table.astype({"smoker": int})  # It has no type for true and false.
        warehouse.put("stays", table.astype({"stay": str, "admitted": str, "triaged": str}))
    else:
        warehouse.put("stays", table, dtype={"stay": sa.Uuid, "lactate": sa.Numeric(5, 2)})
    table.to_csv(tmp_path / "stays.csv", index=False)
    keys = {"id": "stay", "patient": "mrn", "variables": ["lactate", "smoker"]}
    from_file = cts.Cohort(stays=tmp_path / "stays.csv", **keys)
    from_database = cts.Cohort(stays=STAYS, database=VARIABLE, **keys)
    dates = ["admitted", "triaged", "lactate"]
    pd.testing.assert_frame_equal(from_database.load().stays[dates], from_file.load().stays[dates])
    np.testing.assert_array_equal(from_database.load().patients, from_file.load().patients)
    assert_same(*(cts.compare(each, "died", methods=["linear"]) for each in (from_database, from_file)))

    stored = fetched(from_database, tmp_path / "rows").stays.read_bytes()
    warehouse.execute("CREATE TABLE sorted AS SELECT * FROM stays ORDER BY lactate")
    reordered = from_database.with_(stays={"query": "SELECT * FROM sorted"})
    assert fetched(reordered, tmp_path / "rows").stays.read_bytes() == stored


def test_a_run_can_be_repeated_without_the_database(data, sqlite, tmp_path, monkeypatch):
    (tmp_path / "study.toml").write_text(study_of(queried(data, sqlite)).to_toml())
    monkeypatch.chdir(tmp_path)
    with connections() as made:
        assert main(["check", "study.toml"]) == 0
        assert len(made) == 1
        assert main(["run", "study.toml", "--out", "out", "--without", "sex"]) == 0
        assert len(made) == 2
        monkeypatch.delenv(VARIABLE)
        first = Results("out")
        assert_same(run(first.study, "again"), first)
        shutil.move("out", "moved")
        assert main(["run", "moved/repeat.toml", "--out", "repeated"]) == 0
        assert_same(Results("repeated"), Results("moved"))
        assert main(["run", "moved/repeat.toml", "--out", "moved"]) == 0
        assert len(list(tmp_path.glob("moved/fetched/*"))) == 3
        assert len(made) == 2


def test_a_second_run_reads_anew(data, sqlite, tmp_path, home):
    study = study_of(queried(data, sqlite))
    out = tmp_path / "out"
    predictions = run(study, out).predictions
    stored = contents(out / "fetched")

    for name, frame in data._asdict().items():
        sqlite.put(name, frame.sample(frac=1, random_state=0))
    (out / "fetched" / "notes.txt").write_text("Mine.")
    pd.testing.assert_frame_equal(run(study, out).predictions, predictions)
    assert contents(out / "fetched") == stored | {"notes.txt": b"Mine."}

    before = contents(out)
    sqlite.execute("UPDATE admissions SET age = age + 1")
    with pytest.raises(InputError, match="would erase"):
        run(study, out)
    sqlite.execute("ALTER TABLE labs RENAME TO results")
    with pytest.raises(InputError, match="'labs'"):
        run(study, out, replace=True)
    sqlite.execute("ALTER TABLE results RENAME TO labs")

    def crash(status):
        if status.step == "Writing the results":
            raise RuntimeError

    with pytest.raises(RuntimeError):
        run(study, out, crash, replace=True)
    assert contents(out) == before

    replaced = run(study, out, replace=True)
    assert set((out / "fetched").iterdir()) == {*replaced.study.files(), out / "fetched" / "notes.txt"}
    assert len(contents(out / "fetched").keys() & stored.keys()) == 2  # Only the stays have changed.
    assert len(list(home.glob("cache/*"))) == 1


def test_damaged_rows_are_stored_again_and_files_take_their_place(data, sqlite, tmp_path):
    study = study_of(queried(data, sqlite))
    out = tmp_path / "out"
    first = run(study, out)
    stored = contents(out / "fetched")
    first.study.cohort.stays.write_bytes(b"PAR1")
    run(study, out)
    assert contents(out / "fetched") == stored
    run(study_of(data.cohort(tmp_path / "csv")), out, replace=True)
    assert not (out / "fetched").exists() and not (out / "repeat.toml").exists()


def test_next_months_check_renews_the_results(sqlite, tmp_path):
    sqlite.put("stays", flat())
    keys = {"database": VARIABLE, "id": "stay", "score": "risk", "period": "admitted", "out": tmp_path / "out"}
    with connections() as made:
        first = cts.monitor({"query": "SELECT * FROM stays WHERE admitted < '2023-12'"}, "died", **keys).periods
        renewed = cts.monitor(STAYS, "died", **keys)
    assert len(made) == 2
    assert renewed.periods == [*first, "2023-12"]
    assert list((tmp_path / "out" / "fetched").iterdir()) == renewed.study.files()


def test_each_question_connects_once_and_leaves_nothing_on_disk(sqlite, tmp_path, home):
    table = flat()
    sqlite.put("stays", table[:400])
    sqlite.put("others", table[400:])
    keys = {"id": "stay", "methods": ["as-is", "linear"]}
    before = contents(tmp_path)
    with connections() as made:
        others = {"query": "SELECT * FROM others"}
        compared = cts.compare(STAYS, "died", ["lactate"], others, database=VARIABLE, **keys)
        assert len(made) == 1
        validated = cts.validate(others, "died", compared.model("died", "linear"), database=VARIABLE, id="stay")
        assert len(made) == 2
        assert_same(run(compared.study), compared)
        assert len(made) == 2
    assert len(validated.predictions) == 500
    assert_same(compared, cts.compare(table[:400], "died", ["lactate"], table[400:], **keys))
    assert contents(tmp_path) == before


def test_a_source_cohort_is_stored_too(sqlite, tmp_path):
    sqlite.put("stays", flat()[:400])
    sqlite.put("others", flat()[400:])
    cohort = cts.Cohort(stays=STAYS, database=VARIABLE, id="stay", variables=["lactate"])
    sources = {"north": {"cohort": cohort.with_(stays={"query": "SELECT * FROM others"})}}
    study = Study(methods=["as-is"], cohort=cohort, target={"outcomes": "died"}, sources=sources)
    with connections() as made:
        first = run(study, tmp_path / "out")
        assert_same(run(tmp_path / "out" / "repeat.toml"), first)
    assert len(made) == 1
    assert len(first.study.files()) == 2


def test_a_study_on_omop_stores_its_cohorts_rows(sqlite, tmp_path):
    cdm = simulated_cdm(800)
    for name, table in cdm.items():
        sqlite.put(name, table)
    outcomes = {"event": {"kind": "code", "codes": [10], "within_days": 365}}
    keys = {"omop": {"cohort": 4}, "cohort": {"outcomes": outcomes}, "ignore": [], "methods": ["linear"]}
    expected = cts.compare(cdm, "event", **keys)
    out = tmp_path / "out"
    assert_same(cts.compare(None, "event", database=VARIABLE, out=out, **keys), expected)
    assert_same(run(out / "repeat.toml"), expected)
    sqlite.execute("UPDATE person SET year_of_birth = year_of_birth - 1")
    replaced = cts.compare(None, "event", database=VARIABLE, **keys).study
    assert run(replaced, out, replace=True).study.files() == list((out / "fetched").iterdir())


def test_what_is_shared_holds_no_url_query_or_path(data, warehouse, tmp_path):
    out = tmp_path / "out"
    results = run(study_of(queried(data, warehouse)), out)
    for content in contents(out).values():
        assert [part for part in (b"hunter2", b"127.0.0.1", b"secret ward") if part in content] == []

    write_pdf(results, tmp_path / "report.pdf")
    report = "".join(page.extract_text() for page in pypdf.PdfReader(tmp_path / "report.pdf").pages)
    assert results.study.cohort.tables["labs"].file.name in report
    archives = [render_archive(results), (out / "models" / "readmitted" / "linear.cts").read_bytes()]
    texts = [report.encode()]
    for archive in (zipfile.ZipFile(io.BytesIO(content)) for content in archives):
        assert not any(name.endswith(".parquet") for name in archive.namelist())
        texts += [archive.read(name) for name in archive.namelist()]
    for part in ("SELECT", "MRN4711", VARIABLE, "fetched", tmp_path.name):
        assert not any(part.encode() in text for text in texts), part
    assert not any(b".parquet" in text for text in texts[-len(archive.namelist()) :])


def test_a_remedy_names_no_stored_rows(data, sqlite, tmp_path):
    cohort = queried(data, sqlite)
    cohort = cohort.with_(tables=cohort.tables | {"again": LABS | {"query": "SELECT * FROM labs"}})
    for start in (lambda: run(study_of(cohort), tmp_path / "out"), lambda: cts.compare(cohort, "readmitted")):
        with pytest.raises(DataError, match="prefix") as raised:
            start()
        assert ".parquet" not in str(raised.value) and "<DataFrame" not in str(raised.value)
    assert not (tmp_path / "out" / "fetched").exists()
