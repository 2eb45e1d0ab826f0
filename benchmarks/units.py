"""How often units are inferred rightly from unlabelled columns, on the open cohorts as published and in SI units."""

import os
from collections import Counter
from pathlib import Path

import numpy as np

from cts_core.data.cohort import Cohort
from cts_core.data.dictionary import conversion, recognise
from cts_core.data.recoding import Match, apply_matches
from cts_core.data.units import known_units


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
        tables = tables.at_hour(24).predictors(tables.variables)
        known = {
            name: reading for name, reading in known_units(tables).items() if reading.unit and not recognise(name).unit
        }
        for written_in in ("the published units", "the other usual units"):
            truth, matches = {}, {}
            for name, (variable, unit) in known.items():
                others = [other for other in variable.units if other != unit]
                truth[name] = others[0] if others and written_in != "the published units" else unit
                scale, offset = conversion(variable, unit, variable, truth[name])
                matches[name] = Match(to=name, scale=scale, offset=offset)
            written = apply_matches(tables, matches).at_hour(24)
            for group in range(20):
                part = written.where(np.arange(len(written)) // 100 == group)
                for name, (variable, unit) in known_units(part).items():
                    if len(variable.units) > 1 and len(part.numbers(name)):
                        verdict = "unknown" if unit is None else "right" if unit == truth[name] else "wrong"
                        counts[written_in, verdict] += 1
                        wrong[written_in, name] += verdict == "wrong"
    for written_in in dict.fromkeys(key[0] for key in counts):
        found = ", ".join(f"{counts[written_in, each]:,} {each}" for each in ("right", "unknown", "wrong"))
        print(f"Files of 100 stays in {written_in}: {found}")
    print("Wrong:", dict(+wrong))


if __name__ == "__main__":
    main()
