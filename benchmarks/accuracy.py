"""The recommended method against its rivals on the open cohorts, and the built-in models on other hospitals.

The study files are read from the folder `studies` beside CTS_DATA. Name studies to run only those.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from cts_core import Model, Study, run

SEPSIS = "sepsis-two-hospitals"


def studies(data, scratch):
    """Each study by name, made when asked for."""

    def shared(name):
        return Study.load(data.parent / "studies" / f"{name}.toml")

    def swapped():
        study = shared(SEPSIS)
        return study.with_(target=study.target.with_(where=study.source.where), source={"where": study.target.where})

    def shuffled():
        study = shared(SEPSIS)
        stays, outcome = pd.read_csv(study.cohort.stays, dtype=str), study.target.outcomes[0]
        lent = (stays["hospital"] == "A") & stays[outcome].notna()
        stays.loc[lent, outcome] = np.random.default_rng(0).permutation(stays.loc[lent, outcome])
        stays.to_csv(scratch / "shuffled.csv", index=False)
        fractions = [each for each in study.protocol.fractions if each >= 0.1]
        cohort = study.cohort.with_(stays=scratch / "shuffled.csv")
        return study.with_(cohort=cohort, protocol=study.protocol.with_(fractions=fractions))

    names = [SEPSIS, "other-outcomes", "heart-small", "phenotypes", "mortality-benchmark"]
    return {name: lambda name=name: shared(name) for name in names} | {"swapped": swapped, "shuffled": shuffled}


def curves(study, seeds, out):
    """Mean scores over the seeds, and over the outcomes that share a metric."""
    scores = pd.concat(
        run(study.with_(protocol=study.protocol.with_(seed=seed)), out, replace=True).scores for seed in seeds
    )
    table = scores.pivot_table("estimate", ["metric", "method"], "fraction", observed=True)
    for metric in [each for each in ("auroc", "auprc", "mae", "observed_expected") if each in table.index]:
        print(table.loc[[metric]].round(3).to_string())
        own, others = table.loc[metric].loc["auto"], table.loc[metric].drop("auto")
        if metric in ("auroc", "mae") and len(others):
            lead = own - others.max() if metric == "auroc" else 1 - own / others.min()
            print("auto's lead over the best other:", *lead.round(4))


def built_in(data, scratch):
    """On eICU, from the hourly series and from each variable's first value alone."""
    stays, hourly = pd.read_csv(data / "eicu/stays.csv"), pd.read_csv(data / "eicu/hourly.csv.gz")
    first = hourly.query("hour <= 24").drop(columns="hour").groupby("stay_id").first()
    stays.join(first, on="stay_id").to_csv(scratch / "first.csv", index=False)
    forms = {"series": [data / "eicu/stays.csv", data / "eicu/hourly.csv.gz"], "first values": [scratch / "first.csv"]}
    for name, outcome in {
        "icu-aki": "acute_renal_failure",
        "icu-sepsis": "sepsis",
        "hospital-stay": "hospital_days",
    }.items():
        model = Model.load(name)
        for form, files in forms.items():
            found = model.predict(*files)["prediction"].dropna()
            truth, form = stays[outcome][found.index], f"{form}, {len(found):,} of {len(stays):,} scored"
            if model.card.binary:
                print(f"{name}, {outcome}, {form}: AUROC {roc_auc_score(truth, found):.3f}")
            else:
                errors = [(truth - each).abs().mean() for each in (found, truth.median())]
                rank = truth.corr(found, method="spearman")
                print(f"{name}, {form}: MAE {errors[0]:.2f} (local median {errors[1]:.2f}), Spearman {rank:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--fractions", type=float, nargs="+")
    parser.add_argument("--methods", nargs="+")
    options = parser.parse_args()
    if not os.environ.get("CTS_DATA"):
        return print("Skipped: CTS_DATA does not name the folder of open cohorts.")
    data = Path(os.environ["CTS_DATA"]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        known = studies(data, Path(scratch))
        for name in options.names or [*known, "built-in"]:
            print(f"\n{name}", flush=True)
            if name == "built-in":
                built_in(data, Path(scratch))
                continue
            study = known[name]()
            protocol = study.protocol.with_(fractions=options.fractions or study.protocol.fractions)
            study = study.with_(protocol=protocol, methods=options.methods or study.methods)
            curves(study, options.seeds, Path(scratch) / name)
    return None


if __name__ == "__main__":
    main()
