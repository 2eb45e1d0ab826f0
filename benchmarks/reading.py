"""Files into a cohort, against `pandas.read_csv(dtype=str)`, which only splits the same files into text.

Needs CTS_DATA. Each side runs in a fresh process, and its time leaves out the imports. `--times 10` repeats every
stay under new ids, and leaves pandas out. The aim is at most twice the time of pandas, in under 2 GB.
"""

import argparse
import gzip
import os
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.measure import measure


def cohort(stays, events):
    from cts_core.data.cohort import Cohort
    from cts_core.data.roles import guess_roles

    return lambda: Cohort(stays=stays, events=events, **guess_roles(stays, events)).load()


def tables(stays, events):
    from cts_core.data.files import Files
    from cts_core.data.roles import guess_roles

    return Files(stays=stays, events=events, **guess_roles(stays, events)).read


def pandas(stays, events):
    return lambda: [pd.read_csv(path, dtype=str) for path in (stays, events)]


SIDES = {"pandas": "pandas, as text", "tables": "CTS: typed and linked", "cohort": "CTS: with roles and units too"}


def write(path, content, times):
    """The id is the first column, so a prefix on every row makes new stays."""
    header, _, rows = content.rstrip().partition(b"\n")
    with path.open("wb") as file:
        file.write(header)
        for copy in range(times):
            file.write((b"\n" + rows).replace(b"\n", b"\n%d" % copy if copy else b"\n"))
    return path


def cases(data, folder, times):
    sepsis, mortality = data / "physionet2019", data / "physionet2012"
    stays = write(folder / "stays.csv", (sepsis / "stays.csv").read_bytes(), times)
    hourly = gzip.decompress((sepsis / "hourly.csv.gz").read_bytes())
    yield "PhysioNet 2019, wide CSV", stays, write(folder / "events.csv", hourly, times)
    if times == 1:
        yield "PhysioNet 2019, wide gzip", stays, sepsis / "hourly.csv.gz"
    stays = write(folder / "stays.csv", (mortality / "stays.csv").read_bytes(), times)
    events = pd.read_parquet(mortality / "events.parquet").to_csv(index=False).encode()
    yield "PhysioNet 2012, long CSV", stays, write(folder / "events.csv", events, times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, default=1)
    parser.add_argument("--side", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        work = globals()[options.side[0]](*options.side[1:])
        started, cpu = time.perf_counter(), time.process_time()
        work()
        print(time.perf_counter() - started, time.process_time() - cpu)
        return
    with tempfile.TemporaryDirectory() as folder:
        for title, stays, events in cases(Path(os.environ["CTS_DATA"]), Path(folder), options.times):
            print(f"{title} ({events.stat().st_size / 1e6:,.0f} MB)")
            reference = None
            for side in list(SIDES)[options.times > 1 :]:
                cost = measure([sys.executable, "-m", "benchmarks.reading", "--side", side, stays, events])
                seconds, cpu = map(float, cost.output.split()[-2:])
                reference = seconds if side == "pandas" else reference
                ratio = f"{seconds / reference:5.2f} of pandas' time" if reference else ""
                print(f"  {SIDES[side]:30} {seconds:6.2f} s  {cpu:6.2f} CPU s  {cost.gigabytes:5.2f} GB  {ratio}")


if __name__ == "__main__":
    main()
