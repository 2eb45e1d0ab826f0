"""Turn an open cohort, as its publisher gives it, into the tables that benchmarks/studies/ reads.

README.md, in this folder, says where to get each cohort's files.
"""

import argparse
from pathlib import Path

from benchmarks.prepare import breast, physionet2012, physionet2019

COHORTS = {"physionet2012": physionet2012, "physionet2019": physionet2019, "breast": breast}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.prepare", description=__doc__)
    parser.add_argument("cohort", choices=COHORTS)
    parser.add_argument("downloads", type=Path, help="the folder with the publisher's files")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "data", help="default: benchmarks/data")
    options = parser.parse_args()
    try:
        tables = COHORTS[options.cohort].prepare(options.downloads)
    except FileNotFoundError as error:
        parser.error(f"{error}. benchmarks/prepare/README.md lists the files.")
    folder = options.out / options.cohort
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        if name.endswith(".parquet"):
            table.to_parquet(folder / name, index=False)
        else:
            table.to_csv(folder / name, index=False, float_format="%.15g")
        print(f"Wrote {folder / name}: {len(table):,} rows")
