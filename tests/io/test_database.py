"""Queries on SQLite and on a real PostgreSQL: their types, that they change nothing, and what their errors say."""

import logging
import socket
import sys
import uuid
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pytest

from cts_core.errors import InputError
from cts_core.io import database, input_files, postgres
from cts_core.io.database import reading
from cts_core.io.rows import fingerprint
from tests.databases import VARIABLE

WHAT = "the table 'labs'"


def rows(query):
    with reading(VARIABLE, WHAT) as opened:
        return opened.rows(query, WHAT)


def refusal(query="SELECT 1 AS one"):
    """The message, which names the table and has no other exception behind it."""
    with pytest.raises(InputError) as raised:
        rows(query)
    assert raised.value.__context__ is None and raised.value.__cause__ is None
    assert "'labs'" in str(raised.value)
    return str(raised.value)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(database, "_BATCH_CELLS", 1)  # Which leaves 500 rows.
    monkeypatch.setattr(postgres, "_BATCH_BYTES", 1000)


@pytest.fixture(params=["copy", "cursor"])
def either_way(request, postgresql, monkeypatch, small_batches):
    """PostgreSQL by COPY, and by the cursor that other drivers use."""
    monkeypatch.setattr(postgres.Copy, "is_possible", request.param == "copy")
    return postgresql


@pytest.mark.slow
def test_postgresql_types_survive_batches_of_nulls(either_way):
    key = uuid.uuid4()
    columns = {
        "whole": ("9007199254740993::bigint", 9007199254740993),
        "amount": ("1.250::numeric", 1.25),
        "long_id": ("123456789012345678901::numeric", "123456789012345678901"),
        "single": ("36.6::real", 36.6),
        "born": ("DATE '2021-03-05'", date(2021, 3, 5)),
        "taken": ("TIMESTAMP '2021-03-05 10:30:00.5'", datetime(2021, 3, 5, 10, 30, 0, 500_000)),
        "zoned": ("TIMESTAMPTZ '2021-03-05 10:30+05:30'", datetime(2021, 3, 5, 5, tzinfo=UTC)),
        "flag": ("false", False),
        "key": (f"'{key}'::uuid", str(key)),
        "note": ("""E'007, "µ"\\nNULL'""", '007, "µ"\nNULL'),
        "blank": ("NULL::integer", None),
    }
    selected = ", ".join(f"CASE WHEN n > 1100 THEN {sql} END AS {name}" for name, (sql, _) in columns.items())
    found = rows(f"SELECT {selected} FROM generate_series(1, 1200) n ORDER BY n").to_pylist()
    assert found == [dict.fromkeys(columns)] * 1100 + [{name: value for name, (_, value) in columns.items()}] * 100


@pytest.mark.slow
def test_postgresql_settings_change_no_value(postgresql, monkeypatch):
    options = "-cDateStyle%3DGerman%20-cTimeZone%3DAsia/Kolkata&client_encoding=latin1"
    monkeypatch.setenv(VARIABLE, postgresql.url.replace("options=", f"options={options}&application_name="))
    found = rows("SELECT DATE '2021-03-05' AS day, TIMESTAMPTZ '2021-03-05 23:00Z' AS zoned, 'µ' AS unit")
    assert list(found.to_pylist()[0].values()) == [date(2021, 3, 5), datetime(2021, 3, 5, 23, tzinfo=UTC), "µ"]


@pytest.mark.slow
def test_intervals_endless_dates_and_lone_nulls(postgresql):
    assert rows("SELECT INTERVAL '1 day 2 hours' AS stay")["stay"].to_pylist() == [timedelta(hours=26)]
    ends = rows("SELECT day FROM (VALUES (DATE '2021-03-05'), (NULL), ('infinity')) AS v (day)")
    assert ends["day"].to_pylist() == ["2021-03-05", None, "infinity"]


def test_sqlite_columns_of_mixed_types(sqlite, small_batches):
    counted = "WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 1200) "
    found = rows(
        counted + "SELECT iif(n > 1100, 0.5, 2) AS numbers, iif(n > 1100, '<0.1', 2.0) AS words, "
        "iif(n > 1100, 7, NULL) AS late, iif(n > 1100, 0.5, 9007199254740993) AS long FROM c"
    )
    assert found.to_pydict() == {
        "numbers": [2.0] * 1100 + [0.5] * 100,
        "words": ["2"] * 1100 + ["<0.1"] * 100,
        "late": [None] * 1100 + [7] * 100,
        "long": ["9007199254740993"] * 1100 + ["0.5"] * 100,
    }
    assert found["late"].type == pa.int64()


def test_a_query_is_plain_text(warehouse):
    found = rows("-- It's a comment; no more.\nSELECT '5% %s :name ?; x' AS text, 7 % 4 AS rest -- Another.\n;")
    assert found.to_pylist() == [{"text": "5% %s :name ?; x", "rest": 3}]


@pytest.mark.parametrize(
    "query",
    [
        "COMMIT; DELETE FROM labs",
        "SELECT 1; COMMIT; DELETE FROM labs; COMMIT",
        "DELETE FROM labs RETURNING id",
        "WITH gone AS (DELETE FROM labs RETURNING id) SELECT * FROM gone",
        "WITH one AS (SELECT 1) DELETE FROM labs RETURNING id",
        "DROP TABLE labs",
        "",
    ],
)
@pytest.mark.parametrize("is_checked", [True, False])
def test_no_query_changes_anything(warehouse, query, is_checked, monkeypatch):
    """The transaction holds even where the check of the query's text would let one through."""
    warehouse.execute("CREATE TABLE labs (id INTEGER)", "INSERT INTO labs VALUES (1)")
    if not is_checked:
        monkeypatch.setattr(database, "_one_select", lambda query, *_: query)
    refusal(query)
    assert warehouse.read("SELECT id FROM labs")["id"].tolist() == [1]


@pytest.mark.slow
def test_a_select_cannot_write_through_a_function(either_way, monkeypatch):
    either_way.execute("CREATE SEQUENCE visits")  # A rollback would not undo its step.
    monkeypatch.setenv(VARIABLE, either_way.url + "&autocommit=true")
    assert "read-only" in refusal("SELECT nextval('visits')")
    assert not either_way.read("SELECT is_called FROM visits")["is_called"][0]


def test_all_queries_see_one_snapshot(warehouse):
    if warehouse.engine.name == "sqlite":
        warehouse.execute("PRAGMA journal_mode = WAL")  # Or a reader would keep the writer waiting.
    warehouse.execute("CREATE TABLE labs (id INTEGER)", "INSERT INTO labs VALUES (1)")
    with reading(VARIABLE, WHAT) as opened:
        first = opened.rows("SELECT id FROM labs", WHAT)
        warehouse.execute("INSERT INTO labs VALUES (2)")
        assert opened.rows("SELECT id FROM labs", WHAT) == first
    assert len(rows("SELECT id FROM labs")) == 2


def test_a_missing_sqlite_file_is_not_created(tmp_path, monkeypatch):
    for url in (f"sqlite:///{tmp_path}/ward.db", f"sqlite:///file:{tmp_path}/ward.db?mode=rwc&uri=true"):
        monkeypatch.setenv(VARIABLE, url)
        assert "ward" not in refusal()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("", "is not set"),
        ("alice hunter2", "no SQLAlchemy URL"),
        ("postgresql://alice:hunter2@127.0.0.1:hunter2/ward", "no SQLAlchemy URL"),
        ("hunter2://alice:hunter2@127.0.0.1:{port}/ward", "no driver"),
        ("mysql+pymysql://alice:hunter2@127.0.0.1:{port}/ward", "needs the driver pymysql"),
        ("postgresql+psycopg://alice:hunter2@127.0.0.1:{port}/ward", "no connection"),
    ],
)
def test_no_error_or_log_holds_the_url(url, said, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setitem(sys.modules, "pymysql", None)
    with socket.socket() as deaf:  # It holds a port, and does not listen.
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv(VARIABLE, url.format(port=deaf.getsockname()[1]))
        message = refusal()
    assert said in message and VARIABLE in message
    assert [part for part in ("alice", "hunter2", "127.0.0.1", "ward") if part in message + caplog.text] == []


@pytest.mark.slow
def test_a_lost_connection(either_way, caplog):
    ends_itself = "CASE WHEN n = 5000 THEN pg_terminate_backend(pg_backend_pid()) END"
    message = refusal(f"SELECT n, {ends_itself} AS ended FROM generate_series(1, 100000) n")
    assert "was lost" in message
    assert caplog.text == ""


def test_a_failed_query_gives_the_reason_but_not_its_text(warehouse):
    message = refusal("SELECT id FROM labz WHERE mrn = 'M4711'")
    assert "labz" in message and "M4711" not in message


@pytest.mark.slow
def test_the_reason_is_cleared_of_the_url(postgresql):
    message = refusal("SELECT (current_user || ' ' || host(inet_server_addr()))::integer")
    assert "integer" in message and "cts" not in message and "127.0.0.1" not in message


def test_columns_need_names_of_their_own(warehouse):
    assert "two columns called 'ID'" in refusal('SELECT 1 AS id, 2 AS "ID"')


def test_an_endless_result_stops_at_the_limit(warehouse, monkeypatch, small_batches):
    monkeypatch.setattr(input_files, "MAX_BYTES", 100_000)
    assert "over the limit" in refusal(
        "WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) SELECT n FROM c"
    )


def test_a_fingerprint_ignores_only_the_order_of_rows():
    table = pa.table({"id": [1, 2, None], "code": ["a", None, "b"]})
    assert fingerprint(table) == fingerprint(table.take([2, 0, 1]))
    others = [
        table.take([0, 1, 2, 2]),
        table.rename_columns(["id", "icd"]),
        table.set_column(1, "code", pa.array(["b", None, "a"])),
        table.set_column(0, "id", pa.array([1, 2, 0])),
        table.slice(0, 0),
    ]
    assert len({fingerprint(each) for each in [table, *others]}) == 6
