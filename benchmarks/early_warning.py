"""Early warnings: the hourly sepsis study, its cross-validation, a large timed score, and the intervals' coverage.

python -m benchmarks.early_warning study | folds | score | coverage

The first two need CTS_DATA, and time plain_hourly.py if it lies beside that folder.
Utility is the score of the PhysioNet 2019 challenge, and belongs to this benchmark alone.
`score` also times seismometer, if SEISMOMETER_PYTHON names a Python that has it.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import cts_core as cts
from benchmarks.measure import CTS, measure
from cts_core.data.simulated_ward import KEYS, OUTCOME, simulate_ward
from cts_core.stats.metrics import REPEATED

FOLDS = 5
BY_STAY = list(REPEATED)[-5:]


def hourly_study():
    study = cts.Study.load(Path(__file__).parent / "studies/sepsis-hourly.toml")
    return study.relocated(lambda path: Path(os.environ["CTS_DATA"], "physionet2019", path.name))


def gains(model, stays, study, folder):
    """For each hour of these stays, from `cts predict`: its risk, and what an alert gains over none."""
    stays.to_csv(folder / "stays.csv", index=False)
    hours = pd.read_csv(study.cohort.events)
    hours[hours["stay_id"].isin(stays["stay_id"])].to_csv(folder / "hours.csv", index=False)
    measure([*CTS, "predict", model, folder / "stays.csv", "--events", folder / "hours.csv", "--out", folder / "p.csv"])
    risks = pd.read_csv(folder / "p.csv", usecols=["id", "hour", "prediction"]).merge(
        hours[["stay_id", "hour"]].rename(columns={"stay_id": "id"})
    )
    to_onset = risks["id"].map(stays.set_index("stay_id")["onset_hour"]) - risks["hour"]
    gain = np.interp(to_onset, [-3, 6, 12, 12.3], [2, 1, 0, -0.05])
    gain = np.select([to_onset.isna(), to_onset < -3], [-0.05, 0], gain)
    return pd.DataFrame({"risk": risks["prediction"].fillna(0), "gain": gain})


def best_threshold(hours):
    ranked = hours.sort_values("risk", ascending=False)
    return ranked["risk"].iloc[ranked["gain"].cumsum().argmax()]


def utility(hours, threshold):
    return hours.loc[hours["risk"] >= threshold, "gain"].sum() / hours["gain"].clip(lower=0).sum()


def study(folder):
    whole = hourly_study()
    if (script := Path(os.environ["CTS_DATA"]).resolve().parent / "plain_hourly.py").is_file():
        print("the script", cost := measure([sys.executable, script]), cost.output, sep="\n")
    plain = whole.with_(methods=["as-is", "xgboost", "pooled"])
    for name, each in {"three methods": plain, "as written": whole}.items():
        (folder / "study.toml").write_text(each.to_toml())
        print(name, measure([*CTS, "run", folder / "study.toml", "--out", folder / name], folder / f"home {name}"))
        scores = cts.Results(folder / name).scores.query("metric == 'auroc'")
        print(scores.pivot_table("estimate", "method", "fraction").round(3))
    tested = pd.read_csv(whole.cohort.stays).query("hospital == 'B' and part == 'test'")
    for method in ("auto", "xgboost", "clock"):
        hours = gains(folder / f"as written/models/sepsis/{method}.cts", tested, whole, folder)
        print(f"Utility of {method}, at its best threshold: {utility(hours, best_threshold(hours)):.3f}")


def folds(folder):
    """Each fold's threshold is the best for the other folds' held-out predictions."""
    whole = hourly_study()
    stays = pd.read_csv(whole.cohort.stays).drop(columns="part")
    stays["fold"] = np.random.default_rng(0).permutation(len(stays)) % FOLDS
    stays.to_csv(folder / "folds.csv", index=False)
    cohort = whole.cohort.with_(stays=folder / "folds.csv")
    held_out = []
    for fold in range(FOLDS):
        protocol = {"fractions": [1], "test_where": {"fold": fold}}
        cts.run(
            cts.Study(methods="auto", cohort=cohort, target={"outcomes": "sepsis"}, protocol=protocol),
            folder / str(fold),
        )
        held_out.append(gains(folder / f"{fold}/models/sepsis/auto.cts", stays[stays["fold"] == fold], whole, folder))
    thresholds = [best_threshold(pd.concat(held_out[:fold] + held_out[fold + 1 :])) for fold in range(FOLDS)]
    utilities = list(map(utility, held_out, thresholds))
    print(f"Utility {np.mean(utilities):.3f}; by fold {np.round(utilities, 3)}")


def score(folder, count=325_000):
    """Some ten million simulated scores, from two CSV files to the answer."""
    stays, hours = simulate_ward(count)
    stays.to_csv(folder / "stays.csv", index=False)
    hours[["stay_id", "hour", "vendor_risk"]].to_csv(folder / "scores.csv", index=False)
    cohort = KEYS | {"stays": folder / "stays.csv", "events": folder / "scores.csv", "rolling": {}, "ignore": []}
    target = {"outcomes": OUTCOME, "threshold": 0.1, "snooze_hours": 8}
    judged = cts.Study(methods="as-is", cohort=cohort, target=target, source={"score": "vendor_risk"})
    (folder / "study.toml").write_text(judged.to_toml())
    cost = measure([*CTS, "run", folder / "study.toml", "--out", folder / "out"], folder / "home")
    print(f"{len(hours):,} scores: {cost}\n{cost.output}")
    if python := os.environ.get("SEISMOMETER_PYTHON"):
        theirs = measure([python, Path(__file__).with_name("early_warning_seismometer.py"), folder])
        print(f"seismometer: {theirs}\n{theirs.output}")


def coverage(_, cohorts=600, count=1500):
    """How often the 95% intervals of simulated cohorts hold the value of a very large one."""

    def scores(count, seed):
        stays, hours = simulate_ward(count, seed)
        keys = KEYS | {"events": hours, "rolling": {}, "threshold": 0.1, "snooze_hours": 8}
        return cts.validate(stays, OUTCOME, score="vendor_risk", **keys).scores.set_index("metric")

    truth = scores(150_000, cohorts)["estimate"]
    held = [truth.between(each["low"], each["high"]) for each in (scores(count, seed) for seed in range(cohorts))]
    print(pd.DataFrame(held)[["auroc", "auprc", *BY_STAY]].mean().round(3))


def main():
    parts = {"study": study, "folds": folds, "score": score, "coverage": coverage}
    for name in sys.argv[1:] or parts:
        if name in ("study", "folds") and not os.environ.get("CTS_DATA"):
            print("Skipped: CTS_DATA does not name the folder of open cohorts.")
            continue
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["CTS_HOME"] = scratch
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()
