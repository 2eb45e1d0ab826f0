"""The two-hospital sepsis study from a cold cache, against a plain script, and at ten times its size.

Needs CTS_DATA, with plain_study.py and studies/ beside that folder.
"""

import argparse
import ast
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import CTS, measure
from cts_core.studies.study import Study

THREE = "da,fcnn,linear"


def cold(study_file, folder, methods=None):
    command = [*CTS, "run", study_file, "--out", folder / "out", *(["--methods", methods] if methods else [])]
    scores = folder / "out/scores.csv"

    def a_curve():
        return scores.exists() and pd.read_csv(scores).groupby("method")["fraction"].nunique().max() > 1

    return measure(command, folder / "home", a_curve)


def against_plain(study_file, script, work):
    three = cold(study_file, work / "three", THREE)
    print(f"cts run, {THREE:<24}{three}")
    again = cold(study_file, work / "three", THREE)
    print(f"{'the same again':<33}{again}")
    six = cold(study_file, work / "six")
    print(f"{'cts run, all six methods':<33}{six}  first curve after {six.first_seen:.1f} s")
    plain = measure([sys.executable, script, work / "three/out/predictions.parquet"])
    print(f"{'plain script, the same three':<33}{plain}")
    print(f"\nThree methods: {plain.seconds / three.seconds:.1f}x the script's speed (target: 10x)")
    print(f"Six methods: {six.seconds / plain.seconds:.2f} of the script's time (target: at most 1)")
    print(f"First curve: {six.first_seen / plain.seconds:.3f} of the script's time (target: at most 0.1)")

    lines = [line.split(" ", 1) for line in plain.output.splitlines() if line.endswith("}")]
    theirs = pd.DataFrame({float(fraction): ast.literal_eval(scores) for fraction, scores in lines}).T
    scores = pd.read_csv(work / "three/out/scores.csv").query("metric == 'auroc'")
    table = pd.concat(
        {"CTS": scores.pivot(index="fraction", columns="method", values="estimate"), "script": theirs}, axis=1
    )
    table.loc["mean"] = table.mean()
    print(f"\nAUROC on the same test stays (target: a mean within 0.01 of the script's, or above)\n{table.round(3)}")
    scores = pd.read_csv(work / "six/out/scores.csv").query("metric in ('auroc', 'observed_expected')")
    print(f"\nAll six methods\n{scores.pivot_table('estimate', ['metric', 'method'], 'fraction').round(4).to_string()}")
    return three


def multiplied(study_file, folder, times):
    """The study on copies of every stay, with new ids and slightly moved values. Its scores mean nothing."""
    study, random = Study.load(study_file), np.random.default_rng()
    cohort = study.cohort
    folder.mkdir()
    for path in (cohort.stays, cohort.events):
        table = pd.read_csv(path, dtype={cohort.id: str})
        for copy in range(times):
            part = table.assign(**{cohort.id: table[cohort.id] + f"-{copy}"})
            if path == cohort.events:
                measured = table.columns.drop([cohort.id, cohort.time])
                part[measured] = (table[measured] * random.normal(1, 0.01, (len(table), len(measured)))).round(2)
            packing = {"method": "gzip", "compresslevel": 1} if path.suffix == ".gz" else None
            part.to_csv(folder / path.name, mode="a", header=not copy, index=False, compression=packing)
    (folder / "study.toml").write_text(study.relocated(lambda path: path.name).to_toml())
    return folder / "study.toml"


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["plain", "scale"])
    parser.add_argument("--times", type=int, default=10, help="the size of the large cohort")
    options = parser.parse_args(arguments)
    if not os.environ.get("CTS_DATA"):
        print("Skipped: CTS_DATA does not name the folder of open cohorts.")
        return
    beside = Path(os.environ["CTS_DATA"]).resolve().parent
    study_file = beside / "studies/sepsis-two-hospitals.toml"
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        if options.only == "scale":
            usual = cold(study_file, work / "three", THREE)
        else:
            usual = against_plain(study_file, beside / "plain_study.py", work)
        if options.only != "plain":
            large = cold(multiplied(study_file, work / "files", options.times), work / "large", THREE)
            print(f"\n{'The cohort':<33}{usual}\n{f'{options.times} times the cohort':<33}{large}")
            print(f"{large.seconds / usual.seconds:.1f}x the time (target at ten times: 12x, under 8 GB)")


if __name__ == "__main__":
    main(sys.argv[1:])
