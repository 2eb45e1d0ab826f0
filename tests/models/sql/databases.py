"""Running a query on a table of stays, in SQLite or PostgreSQL."""

import sqlite3
from contextlib import closing
from typing import NamedTuple

import numpy as np
import psycopg

_TYPES = {"f": "double precision", "i": "bigint", "b": "boolean", "M": "timestamp"}


class Database(NamedTuple):
    dialect: str
    url: str = ""

    def connect(self):
        return closing(psycopg.connect(self.url) if self.url else sqlite3.connect(":memory:"))

    def load(self, connection, stays):
        names = ['"' + name.replace('"', '""') + '"' for name in stays]
        types = [_TYPES.get(dtype.kind, "text") for dtype in stays.dtypes]
        connection.execute(f"CREATE TEMP TABLE stays ({', '.join(map(' '.join, zip(names, types, strict=True)))})")
        cells = stays.astype(dict.fromkeys(stays.select_dtypes("datetime"), str)).astype(object)
        rows = cells.where(stays.notna(), None).to_numpy().tolist()
        if not self.url:
            connection.executemany(f"INSERT INTO stays VALUES ({', '.join('?' * len(names))})", rows)
            return
        with connection.cursor().copy("COPY stays FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def rows(self, query, stays):
        with self.connect() as connection:
            self.load(connection, stays)
            cursor = connection.execute(query)
            return [column[0] for column in cursor.description], cursor.fetchall()

    def predictions(self, query, stays):
        """In the order of the stays, whose first column is the id. NULL is NaN."""
        names, rows = self.rows(query, stays)
        assert names == ["id", "prediction"] and len(rows) == len(stays)
        by_id = dict(rows)
        return np.array([by_id[each] for each in stays.iloc[:, 0]], float)
