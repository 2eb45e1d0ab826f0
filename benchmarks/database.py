"""Two million laboratory results from PostgreSQL and from SQLite, against `pandas.read_sql`.

It starts a PostgreSQL server of its own, as the tests do. CTS's time includes storing the rows as Parquet.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import sqlalchemy as sa

from benchmarks.measure import measure

VARIABLE = "CTS_BENCHMARK_URL"
QUERY = "SELECT * FROM labs"
LABS = """
CREATE TABLE labs AS SELECT n / 20 AS stay, TIMESTAMP '2020-01-01' + n * INTERVAL '1 minute' AS taken,
  'test ' || mod(n, 40) AS test, round((100 * random())::numeric, 2) AS value
FROM generate_series(1, 2000000) AS n
"""


def with_cts(folder):
    from cts_core.data.fetching import fetched
    from cts_core.data.files import Files

    return lambda: fetched(Files(stays={"query": QUERY}, database=VARIABLE), folder)


def with_pandas(_):
    return lambda: pd.read_sql(QUERY, os.environ[VARIABLE])


SIDES = {"pandas": with_pandas, "CTS": with_cts}


def compare(name, url):
    os.environ[VARIABLE] = url
    for side in SIDES:
        cost = measure([sys.executable, "-m", "benchmarks.database", "--side", side])
        print(f"{name:<12}{side:<8}{float(cost.output):6.1f} s  {cost.gigabytes:5.2f} GB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    side = parser.parse_args().side
    with tempfile.TemporaryDirectory() as folder:
        if side:
            read = SIDES[side](Path(folder))
            started = time.perf_counter()
            read()
            print(time.perf_counter() - started)
            return
        from tests.postgres import serving

        sqlite = f"sqlite:///{folder}/labs.db"
        with serving() as postgresql:
            with sa.create_engine(postgresql).begin() as connection:
                connection.exec_driver_sql(LABS)
            compare("PostgreSQL", postgresql)
            pd.read_sql(QUERY, postgresql).to_sql("labs", sqlite, index=False, chunksize=100_000)
        compare("SQLite", sqlite)


if __name__ == "__main__":
    main()
