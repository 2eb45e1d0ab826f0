"""Several tables: simulated admissions with 200 rows each in three tables become features, by CTS and by pandas.

python -m benchmarks.tables [ADMISSIONS ...]

By default 10,000 and 100,000 admissions, as CSV and as Parquet. Both sides start a process and read the files.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.measure import measure

TESTS, DIAGNOSES, DRUGS = 40, 12_000, 1_500
ROWS = {"labs": 140, "diagnoses": 20, "drugs": 40}
LOOKBACK_DAYS = {"diagnoses": 730, "drugs": 180}


def simulate(folder, admissions, seed=0):
    """Times are to the second, and the rows of each table are in no order."""
    random = np.random.default_rng(seed)
    admitted = np.datetime64("2018-01-01") + random.integers(0, 5 * 365 * 86400, admissions).astype("m8[s]")
    seconds = random.integers(86400, 12 * 86400, admissions)
    patient = random.integers(0, admissions * 3 // 4, admissions) + 10_000_000
    tables = {
        "admissions": {
            "stay": np.arange(admissions) + 20_000_000,
            "patient": patient,
            "admitted": admitted,
            "discharged": admitted + seconds.astype("m8[s]"),
            "age": random.integers(18, 95, admissions),
        }
    }
    for name, per_stay in ROWS.items():
        stay = random.integers(0, admissions, per_stay * admissions)
        time = admitted[stay] + (1.1 * seconds[stay] * random.random(len(stay))).astype("m8[s]")
        if name == "labs":
            test = random.integers(0, TESTS, len(stay))
            value = np.round((test + 1) * random.lognormal(0, 0.3, len(stay)), 1)
            names = pa.array([f"test {number}" for number in range(TESTS)])
            tables[name] = {"stay": stay + 20_000_000, "time": time, "test": names.take(test), "value": value}
            continue
        count = DIAGNOSES if name == "diagnoses" else DRUGS
        codes = pa.array([f"{chr(65 + number % 26)}{number // 26:03}.{number % 7}" for number in range(count)])
        code = codes.take((count * random.random(len(stay)) ** 3).astype(int))
        time = time.astype("M8[D]") if name == "diagnoses" else time
        tables[name] = {"patient": patient[stay], "time": time, "code": code}
    for name, columns in tables.items():
        table = pa.table(columns)
        pyarrow.csv.write_csv(table, folder / f"{name}.csv", pyarrow.csv.WriteOptions(quoting_style="none"))
        table.to_pandas(date_as_object=False).to_parquet(folder / f"{name}.parquet")


def with_cts(folder, suffix):
    from cts_core import Cohort
    from cts_core.features.summaries import SUMMARIES

    tables = {"labs": {"id": "stay", "variable": "test", "value": "value"}}
    tables |= {name: {"patient": "patient", "code": "code", "lookback_days": d} for name, d in LOOKBACK_DAYS.items()}
    cohort = Cohort(
        stays=folder / f"admissions.{suffix}",
        id="stay",
        patient="patient",
        admitted="admitted",
        predict_at="discharged",
        tables={name: roles | {"file": folder / f"{name}.{suffix}", "time": "time"} for name, roles in tables.items()},
    )
    loaded = cohort.load()
    features = SUMMARIES["default"].compute(loaded.predictors(cohort.predictors(loaded)))
    counts = [position for position, column in enumerate(features.columns) if column.detail == "count"]
    return int(features.values[:, counts].sum(dtype=float)), features.codes.values.nnz


def with_pandas(folder, suffix):
    """The same nine statistics of each test, and the same codes."""
    from scipy import sparse

    def read(name, *dates):
        path = folder / f"{name}.{suffix}"
        return pd.read_csv(path, parse_dates=list(dates)) if suffix == "csv" else pd.read_parquet(path)

    stays = read("admissions", "admitted", "discharged").reset_index(names="row")
    labs = read("labs", "time").merge(stays[["stay", "discharged"]])
    labs = labs[labs["time"] <= labs["discharged"]].sort_values("time")
    values = labs.groupby(["stay", "test"])["value"]
    summaries = values.agg(["min", "max", "first", "last", "count"])
    summaries = summaries.join(values.quantile([0.05, 0.25, 0.5, 0.75, 0.95]).unstack())
    summaries["IQR"] = summaries.pop(0.75) - summaries.pop(0.25)
    summaries = summaries.unstack().reindex(stays["stay"])
    del labs, values
    blocks = []
    for name, days in LOOKBACK_DAYS.items():
        rows = read(name, "time").merge(stays[["patient", "row", "discharged"]])
        if name == "diagnoses":
            rows["time"] += pd.Timedelta(days=1, seconds=-1)
        rows = rows[rows["time"].between(rows["discharged"] - pd.Timedelta(days=days), rows["discharged"])]
        code, names = pd.factorize(rows["code"])
        blocks.append(sparse.csr_array((np.ones(len(rows)), (rows["row"], code)), (len(stays), len(names))))
    return int(summaries["count"].sum(axis=None)), sparse.hstack(blocks).nnz


def main():
    if sys.argv[1:2] in (["with_cts"], ["with_pandas"]):
        print(*globals()[sys.argv[1]](Path(sys.argv[2]), sys.argv[3]))
        return
    for admissions in map(int, sys.argv[1:] or [10_000, 100_000]):
        with tempfile.TemporaryDirectory() as folder:
            simulate(Path(folder), admissions)
            for suffix in ("csv", "parquet"):
                sides = ("with_cts", "with_pandas")
                ours, theirs = (measure([sys.executable, "-m", __spec__.name, side, folder, suffix]) for side in sides)
                assert ours.output == theirs.output, (ours.output, theirs.output)
                ratio = theirs.seconds / ours.seconds
                print(f"{admissions:>7,} {suffix:<8} CTS {ours}   pandas {theirs}   {ratio:.1f} times as fast")


if __name__ == "__main__":
    main()
