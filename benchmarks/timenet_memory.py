"""The memory that TimeNet needs at its paper's size, 42,000 stays by 13,680 features, on simulated stays."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import CTS, measure
from cts_core import Results, Study

VARIABLES, HOURS = 38, 48


def write_study(folder, stays):
    """Five variables are measured hourly and the rest twice a day. The first three carry the outcome."""
    random, parts = np.random.default_rng(0), []
    level = random.normal(size=(VARIABLES, stays))
    for number, own in enumerate(level):
        stay, hour = np.nonzero(random.random((stays, HOURS)) < (0.9 if number < 5 else 1 / 12))
        value = (own[stay] + 0.5 * random.normal(size=len(stay))).round(1)
        parts.append(pd.DataFrame({"id": stay, "hour": hour + 1, "variable": f"test {number}", "value": value}))
    pd.concat(parts).to_parquet(folder / "events.parquet", index=False)
    died = level[:3].sum(axis=0) + 1.5 * random.logistic(size=stays) > 4
    pd.DataFrame({"id": range(stays), "died": died.astype(int)}).to_parquet(folder / "stays.parquet")
    files = {"stays": "stays.parquet", "events": "events.parquet"}
    study = Study(
        methods=["timenet"],
        cohort={
            **files,
            "ignore": [],
            "id": "id",
            "time": "hour",
            "variable": "variable",
            "value": "value",
            "window_hours": HOURS,
        },
        target={"outcomes": ["died"]},
        protocol={"fractions": [1.0], "test_fraction": 0.15},
    )
    (folder / "study.toml").write_text(study.to_toml())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stays", type=int, default=42_000)
    stays = parser.parse_args().stays
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_study(folder, stays)
        cost = measure([*CTS, "run", folder / "study.toml", "--out", folder / "run"], folder / "home")
        offered = Results(folder / "run").facts("died").set_index("fact").loc["Features offered", "value"]
    print(f"{stays:,} stays by {offered:,.0f} features: {cost}")
    print(f"That is {cost.gigabytes / (4e-9 * stays * offered):.1f} times the features themselves.")


if __name__ == "__main__":
    main()
