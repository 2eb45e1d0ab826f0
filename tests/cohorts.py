"""Small made-up cohorts, in memory or as files."""

import pandas as pd

from cts_core.data.cohort import Cohort
from cts_core.data.tables import Tables, make_events


def tables_of(stays, events=(), ids=None):
    """`events` are (row, hour, variable, value)."""
    frame = pd.DataFrame(stays).apply(lambda column: column.astype(float if column.dtype.kind in "if" else "category"))
    frame.index = pd.Index([str(each) for each in (range(1, len(frame) + 1) if ids is None else ids)], name="id")
    return Tables(frame, frame.index.to_numpy(object), make_events(*zip(*events, strict=True)))


def cohort_of(folder, stays, events=(), name="stays", **keys):
    """`events` are (id, hour, variable, value)."""
    frame = pd.DataFrame(stays)
    frame.to_csv(folder / f"{name}.csv", index=False)
    files = {"stays": folder / f"{name}.csv"} | ({"id": "id"} if "id" in frame else {})
    if len(events):
        files |= {"events": folder / f"{name}-events.csv", "time": "hour", "variable": "variable", "value": "value"}
        pd.DataFrame(events, columns=["id", "hour", "variable", "value"]).to_csv(files["events"], index=False)
    return Cohort.parse(files | {"ignore": []} | keys)
