"""How often units are inferred rightly from unlabelled columns, on the open cohorts as published and in SI units."""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from cts_core.data.cohort import Cohort
from cts_core.data.dictionary import conversion
from cts_core.data.recoding import Match, apply_matches
from cts_core.data.units import readings


def cohorts(folder):
    long = {"time": "minute", "time_unit": "minutes", "variable": "Parameter", "value": "Value", "missing": ["-1"]}
    yield Cohort(stays=folder / "eicu/stays.csv", events=folder / "eicu/hourly.csv.gz", id="stay_id", time="hour")
    yield Cohort(
        stays=folder / "physionet2012/stays.csv", events=folder / "physionet2012/events.parquet", id="RecordID", **long
    )
    yield Cohort(stays=folder / "nhanes/adults.csv.gz", id="seqn")


def main():
    counts, wrong = Counter(), Counter()
    for cohort in cohorts(Path(os.environ["CTS_DATA"])):
        tables = cohort.read().sample(2000)
        tables = tables.predictors(tables.variables, 24)
        known = {name: reading for name, reading in readings(tables).items() if reading.unit}
        for custom in ("US", "SI"):
            truth, matches = {}, {}
            for name, (variable, unit) in known.items():
                truth[name] = variable.all_units[1] if custom == "SI" and variable.custom == "laboratory" else unit
                scale, offset = conversion(variable, unit, variable, truth[name])
                matches[name] = Match(to=name, scale=scale, offset=offset)
            written = replace(apply_matches(tables, matches), window_hours=24)
            for size, groups in [(1, 300), (100, 20)]:
                for group in range(groups):
                    part = written.where(np.arange(len(written)) // size == group)
                    for name, (variable, unit) in readings(part).items():
                        if len(variable.units) > 1 and len(part.numbers(name)):
                            verdict = "unclear" if unit is None else "right" if unit == truth[name] else "wrong"
                            counts[size, custom, verdict] += 1
                            wrong[size, custom, name] += verdict == "wrong"
    for size, custom in dict.fromkeys(key[:2] for key in counts):
        found = ", ".join(f"{counts[size, custom, each]:,} {each}" for each in ("right", "unclear", "wrong"))
        print(f"Files of {size} stays in {custom} units: {found}")
    print("Wrong:", dict(+wrong))


if __name__ == "__main__":
    main()
