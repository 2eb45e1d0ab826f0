"""Databases for the tests: a SQLite file, or a schema of the tests' own PostgreSQL server."""

import secrets
from contextlib import contextmanager

import pandas as pd
import pytest
import sqlalchemy as sa

from tests.hospital import DIAGNOSES, LABS

VARIABLE = "CTS_TEST_WAREHOUSE"


class Warehouse:
    """A database that the test may write to, and whose URL is in `VARIABLE`."""

    def __init__(self, url):
        self.url = url
        self.engine = sa.create_engine(url, poolclass=sa.NullPool)

    def put(self, name, frame, **options):
        frame.to_sql(name, self.engine, index=False, if_exists="replace", **options)

    def execute(self, *statements):
        with self.engine.begin() as connection:
            for statement in statements:
                connection.exec_driver_sql(statement, execution_options={"no_parameters": True})

    def read(self, query):
        return pd.read_sql(query, self.engine)


@pytest.fixture
def sqlite(tmp_path, monkeypatch):
    warehouse = Warehouse(f"sqlite:///{tmp_path / 'secret ward#1.db'}")
    warehouse.execute("CREATE TABLE created (id INTEGER)")
    monkeypatch.setenv(VARIABLE, warehouse.url)
    return warehouse


@pytest.fixture
def postgresql(postgres, monkeypatch):
    schema = f"test_{secrets.token_hex(4)}"
    url = postgres.replace("postgresql://cts@", "postgresql+psycopg://cts:hunter2@")
    warehouse = Warehouse(f"{url}?options=-csearch_path%3D{schema}")
    warehouse.execute(f"CREATE SCHEMA {schema}")
    monkeypatch.setenv(VARIABLE, warehouse.url)
    return warehouse


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def warehouse(request):
    return request.getfixturevalue(request.param)


@contextmanager
def connections():
    """A list that gains an entry with each connection to any database."""
    made = []

    def count(*_):
        made.append(True)

    sa.event.listen(sa.Pool, "connect", count)
    try:
        yield made
    finally:
        sa.event.remove(sa.Pool, "connect", count)


def queried(data, warehouse, **keys):
    """Put a simulated hospital's tables into the database, and give its cohort with a query for each."""
    for name, frame in data._asdict().items():
        warehouse.put(name, frame)
    tables = {
        "labs": LABS | {"query": "SELECT * FROM labs"},
        "diagnoses": DIAGNOSES | {"query": "SELECT * FROM diagnoses"},
    }
    stays = {"query": "SELECT * FROM admissions WHERE patient_id <> 'MRN4711'"}
    return data.cohort(**{"database": VARIABLE, "stays": stays, "tables": tables} | keys)
