"""The recommended method on 24 transfer tasks, beside AutoGluon, a plain blend and a pooled regression.

    python -m benchmarks.league [--half development] [--autogluon PYTHON] [--keep FOLDER]

The rivals get the source's and the labelled local rows together, with a site column. The blend is plain_blend.py, if
that lies beside CTS_DATA. AutoGluon needs an environment of its own (`pip install
"autogluon.tabular[lightgbm,catboost]"`); `--keep` saves its slow fits for the next run.
"""

import argparse
import json
import os
import runpy
import subprocess
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.league_tasks import draws, tasks
from cts_core import Study
from cts_core.features.base import Inputs
from cts_core.methods.base import Draw
from cts_core.studies.design import design
from cts_core.threads import one_thread


def pooled(table, rows):
    """The rivals' training and test tables."""
    table = table.assign(site=np.where(table["part"] == "source", "source", "local"))
    train = table[(table["part"] == "source") | table.index.isin(rows)]
    return train.drop(columns="part"), table[table["part"] == "test"].drop(columns=["part", "y"])


def regression(train, test):
    x = pd.get_dummies(pd.concat([train.drop(columns="y"), test]), dtype=float).dropna(axis=1, how="all")
    search = LogisticRegressionCV(
        Cs=np.geomspace(1e-3, 10, 9), l1_ratios=[0], scoring="neg_log_loss", max_iter=500, use_legacy_attributes=False
    )
    model = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler(), search)
    return model.fit(x[: len(train)], train["y"]).predict_proba(x[len(train) :])[:, 1]


class Entrant:
    """A method of CTS on one task, fitted as a study would fit it."""

    def __init__(self, table, method, folder):
        table.to_csv(folder / "stays.csv", index=False)
        cohort = {"stays": folder / "stays.csv", "ignore": []}
        target, source = {"outcomes": "y", "where": {"part": ["train", "test"]}}, {"where": {"part": "source"}}
        protocol = {"test_where": {"part": "test"}}
        plan = design(Study(methods=[method], cohort=cohort, target=target, source=source, protocol=protocol))
        (arm,), (split,), started = plan.arms, plan.splits, time.process_time()
        self.method, self.borrowed, self.first_local = arm.method, {}, (table["part"] == "source").sum()
        for role, (origin, source) in plan.origins(arm, "y").items():
            dataset, rows, _ = plan.starting_point(origin, source, "y", split)
            self.borrowed[role] = origin.method.fit(everyone(dataset, ["y"], origin.method.views({})).take(rows), {})
        self.source_seconds = time.process_time() - started
        views = [*self.method.views(self.borrowed), *(view for each in self.borrowed.values() for view in each.views())]
        self.local = everyone(plan.target, ["y"], views)
        self.test = self.local.take(split.test).inputs

    def risks(self, rows, seed):
        return self.method.fit(replace(self.local.take(rows - self.first_local), seed=seed), self.borrowed).predict(
            self.test
        )


def everyone(dataset, outcomes, views):
    labels = tuple(dataset.outcomes[name] for name in outcomes)
    return Draw(Inputs.of(dataset.inputs, views), labels, dataset.patients, 0)


def timed(work, *arguments):
    started = time.process_time()
    return work(*arguments), time.process_time() - started


def autogluon(table, rows, folder, python):
    if python and not (folder / "autogluon.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for name, part in zip(("train", "test"), pooled(table, rows), strict=True):
            part.to_csv(folder / f"{name}.csv", index=False)
        subprocess.run([python, "-P", Path(__file__).with_name("league_autogluon.py"), folder], check=True)
    if not (folder / "autogluon.json").exists():
        return {}
    found = json.loads((folder / "autogluon.json").read_text())
    return {"AutoGluon": (found["risks"], found["seconds"])}


def scripted(script, table, rows):
    source, test = (table[table["part"] == part].drop(columns="part") for part in ("source", "test"))
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return script(source, table.loc[rows].drop(columns="part"), test)


def play(name, table, scratch, options, script):
    auto, as_is = (Entrant(table, method, scratch) for method in ("auto", "as-is"))
    truth = table.loc[table["part"] == "test", "y"]
    for (size, repeat), rows in draws(table, options.repeats).items():
        found = {
            "auto": timed(auto.risks, rows, repeat),
            "as-is": timed(as_is.risks, rows, repeat),
            "pooled regression": timed(regression, *pooled(table, rows)),
        }
        if script:
            found["plain blend"] = timed(scripted, script, table, rows)
        found |= autogluon(table, rows, (options.keep or scratch) / f"{name}, {len(rows)}, {repeat}", options.autogluon)
        for method, (risks, seconds) in found.items():
            scores = {"auroc": roc_auc_score(truth, risks), "log_loss": log_loss(truth, risks), "seconds": seconds}
            scores["with source"] = (
                seconds + {"auto": auto, "as-is": as_is}[method].source_seconds
                if method in ("auto", "as-is")
                else seconds
            )
            yield {"task": name, "size": size, "method": method, **scores}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=["development", "report"], default="report")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--autogluon", metavar="PYTHON")
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, one_thread():
        os.environ["CTS_HOME"] = scratch
        data = Path(os.environ["CTS_DATA"]).resolve()
        path = data.parent / "plain_blend.py"
        script = runpy.run_path(path)["risks"] if path.exists() else None
        chosen = tasks(data)[options.half]
        rows = [row for name, table in chosen.items() for row in play(name, table, Path(scratch), options, script)]
    by_task = pd.DataFrame(rows).groupby(["size", "method", "task"]).mean()
    print(by_task["auroc"].unstack("method").round(3).to_string())
    print(by_task.groupby(["size", "method"]).mean().round(4).to_string())
    behind = by_task.xs("as-is", level="method")["auroc"] - by_task.xs("auto", level="method")["auroc"]
    print(f"At worst auto is {behind.max():.4f} behind as-is, on {behind.idxmax()}.")


if __name__ == "__main__":
    main()
