"""What TimeNet's pretraining adds: the shipped encoder beside an untrained one. It needs CTS_DATA."""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from cts_core import Cohort, Study, run
from cts_core.nets import autoencoder, timenet


def physionet2012(data):
    return Cohort(
        stays=data / "physionet2012/stays.csv",
        events=data / "physionet2012/events.parquet",
        id="RecordID",
        time="minute",
        time_unit="minutes",
        variable="Parameter",
        value="Value",
        missing=["-1"],
        window_hours=48,
        ignore=["Survival", "Length_of_stay", "SAPS-I", "SOFA", "aki_day2"],
    )


def error(weights, sets):
    """Of a support vector machine on the features, tuned on the set's training part."""

    def features(series):
        first, last = np.zeros(len(series)), np.full(len(series), series.shape[1] - 1)
        return timenet.encode(weights, autoencoder.stretch(series, first, last, min(series.shape[1], 128))[..., None])

    grid = {"svc__C": [1, 30, 1000], "svc__gamma": [0.0005, 0.005]}
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid, cv=KFold(3, shuffle=True, random_state=0))
    search.fit(features(sets["X_train"]), sets["y_train"])
    return 1 - search.score(features(sets["X_test"]), sets["y_test"])


def ucr(data):
    index = pd.read_csv(data / "ucr/index.csv", index_col="name").query("role == 'test'")
    table = pd.DataFrame({"nearest neighbour": index["error_1nn_euclid"]})
    for name, weights in {"pretrained": timenet.load(), "untrained": timenet.untrained()}.items():
        table[name] = [error(weights, np.load(data / f"ucr/{each}.npz")) for each in index.index]
    print("Test error", pd.concat([table, table.mean().to_frame("Mean").T]).round(3), sep="\n")


def clinical(data):
    study = Study(
        methods=["timenet", "timenet-untrained", "timenet-clinical"],
        cohort=physionet2012(data),
        target={"outcomes": ["In-hospital_death"]},
        protocol={"kind": "holdout", "fractions": [0.05, 1.0], "repeats": 3},
    )
    with tempfile.TemporaryDirectory() as folder:
        results = run(study, folder)
        print(results.scores.query("metric == 'auroc'").drop(columns=["outcome", "period"]).round(3))
        for fraction in study.protocol.fractions:
            areas = results.record.estimates("In-hospital_death", fraction)
            for name in ("timenet", "timenet-clinical"):
                gain = areas[name] - areas["timenet-untrained"]
                print(f"{name} minus untrained at {fraction:.0%}: {gain.value:.3f}", np.round(gain.interval(), 3))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["ucr", "clinical"])
    only = parser.parse_args().only
    if not os.environ.get("CTS_DATA"):
        print("Skipped: CTS_DATA does not name the folder of open cohorts.")
        return
    for part in (ucr, clinical):
        if only in (None, part.__name__):
            part(Path(os.environ["CTS_DATA"]))


if __name__ == "__main__":
    main()
