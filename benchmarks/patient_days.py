"""The memory that the four GBM methods need at the TransferGBM paper's size, from files to results.

The simulated cohort gains procedure codes and drugs with long-tailed frequencies. They predict nothing.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import CTS, measure
from cts_core.data.simulated import DRUGS, OUTCOMES, simulate
from cts_core.studies.study import Study


def write_study(folder, patients, features):
    tables, random = simulate(round(patients / 0.85)), np.random.default_rng(0)
    stays, events = tables.stays.assign(patient=tables.patients), tables.events
    numbers = events[~events["variable"].isin(tables.levels)]
    parts = [numbers.assign(value=numbers["value"].astype("category").cat.rename_categories(str))]
    for name, kinds, per_stay in [("code", features - features // 10, 20), ("drug", features // 10, 10)]:
        stay, frequency = np.repeat(np.arange(len(stays)), per_stay), 1 / (np.arange(kinds) + 20)
        hour = (random.random(len(stay)) ** 2 * 24 * stays["icu_days"].to_numpy()[stay]).round(2)
        codes = random.choice(kinds, len(stay), p=frequency / frequency.sum())
        value = pd.Categorical.from_codes(codes, [f"{name}-{number}" for number in range(kinds)])
        parts.append(pd.DataFrame({"stay": stay, "hour": hour, "variable": name, "value": value}))
    events = pd.concat([part.astype({"variable": str, "value": str}) for part in parts])
    events.assign(id=stays.index[events.pop("stay")]).to_parquet(folder / "events.parquet", index=False)
    stays.reset_index().to_parquet(folder / "stays.parquet")
    roles = {"id": "id", "patient": "patient", "time": "hour", "variable": "variable", "value": "value"}
    daily = {"creatinine": "creatinine", "drugs": ["drug", *DRUGS], "trends": ["systolic_pressure"]}
    files = {"stays": "stays.parquet", "events": "events.parquet"}
    study = Study(
        methods=["transfer-gbm", "transported-gbm", "adapted-gbm", "refitted-gbm"],
        cohort={**files, **roles, "period": "year", "ignore": list(OUTCOMES), "daily": daily},
        target={"outcomes": ["aki_stage1_48h"]},
        source={"where": {"year": [2015, 2016]}},
        protocol={"kind": "by-period", "fractions": [1.0], "repeats": 1, "test_fraction": 0.2},
    )
    (folder / "study.toml").write_text(study.to_toml())
    print(f"{len(set(tables.patients)):,} simulated patients, {len(stays):,} stays, {len(events):,} measurements")
    print(f"{events.loc[events['variable'].isin(['code', 'drug']), 'value'].nunique():,} codes and drugs")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=140_000)
    parser.add_argument("--features", type=int, default=28_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        write_study(work, options.patients, options.features)
        cost = measure([*CTS, "run", work / "study.toml", "--out", work / "out"], home=work / "home")
        days = pd.read_parquet(work / "out/tables/flow.parquet")["remaining"].max()
    print(f"{days:,} patient-days\n\n{cost.output}\ncts run {cost}\n{cost.gigabytes / 8:.2f} of the 8 GB allowed")


if __name__ == "__main__":
    main()
