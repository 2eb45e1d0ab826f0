"""The four GBM methods on the statin study from a cold cache, against a plain XGBoost script with the same fits.

Needs CTS_DATA, with studies/ beside that folder. The script has the same settings, test patients and number of draws,
and uses XGBoost's own threads. It runs twice: growing each booster once, and growing TransferGBM's again as a script
that takes one method at a time would. Unlike CTS it makes no intervals, relevance or model files.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import CTS, measure

FOUR = "transfer-gbm,transported-gbm,adapted-gbm,refitted-gbm"


def plain(data, tested, again):
    import xgboost
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss, roc_auc_score
    from sklearn.model_selection import StratifiedKFold, train_test_split

    table = pd.read_csv(data / "nhanes/adults.csv.gz").dropna(subset="statin")
    x = pd.get_dummies(table.drop(columns=["seqn", "year", "statin", "death_5y"])).to_numpy(np.float32)
    y, year = table["statin"].to_numpy(), table["year"].to_numpy()
    test = table["seqn"].astype(str).isin(pd.read_parquet(tested)["id"]).to_numpy()
    fixed = {"objective": "binary:logistic", "lambda": 10, "colsample_bytree": 0.25, "subsample": 0.8, "max_bin": 32}

    def margin(boosters, rows, start=None):
        matrix = xgboost.DMatrix(x[rows], base_margin=None if start is None else start[rows])
        return np.mean([booster.predict(matrix, output_margin=True) for booster in boosters], axis=0)

    def cross_fit(rows, settings, start=None):
        boosters, held_out = [], np.zeros(len(rows))
        for own, held in StratifiedKFold(4, shuffle=True, random_state=0).split(rows, y[rows]):
            train, check = (
                xgboost.DMatrix(x[part], y[part], base_margin=None if start is None else start[part])
                for part in (rows[own], rows[held])
            )
            stopping = {"evals": [(check, "held")], "early_stopping_rounds": 20, "verbose_eval": False}
            booster = xgboost.train(fixed | settings, train, 1000, **stopping)
            boosters.append(booster[: booster.best_iteration + 1])
            held_out[held] = boosters[-1].predict(check, output_margin=True)
        return boosters, held_out

    old = np.flatnonzero(year <= 2001)
    grid = [{"max_depth": d, "eta": r, "min_child_weight": w} for d, r, w in [(2, 0.1, 1), (4, 0.07, 1), (6, 0.07, 5)]]
    tried = [(settings, *cross_fit(old, settings)) for settings in grid]
    losses = np.array([log_loss(y[old], 1 / (1 + np.exp(-held_out))) for *_, held_out in tried])
    settings, source, _ = tried[np.argmax(losses <= 1.005 * losses.min())]
    transported, scores = margin(source, np.arange(len(y))), []
    for period in np.unique(year[year > 2001]):
        pool, new = (np.flatnonzero((year == period) & (test == side)) for side in (False, True))
        for fraction in (0.25, 0.5, 0.75, 1.0):
            for repeat in range(3):
                draw = {"train_size": fraction, "stratify": y[pool], "random_state": repeat}
                rows = train_test_split(pool, **draw)[0] if fraction < 1 else pool
                start = transported + np.log(y[rows].mean() / np.mean(1 / (1 + np.exp(-transported[rows]))))
                for _ in range(1 + again):
                    adapted, refitted = (cross_fit(rows, settings | {"seed": repeat}, each) for each in (start, None))
                stack = LogisticRegression().fit(np.c_[adapted[1], refitted[1]], y[rows])
                both = np.c_[margin(adapted[0], new, start), margin(refitted[0], new)]
                margins = stack.decision_function(both), transported[new], *both.T
                scores.append([fraction, *(roc_auc_score(y[new], each) for each in margins)])
    print(pd.DataFrame(scores, columns=["fraction", *FOUR.split(",")]).groupby("fraction").mean().round(4))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plain", type=Path, metavar="TESTED", help="run only the script, on a run's tested.parquet")
    parser.add_argument("--again", action="store_true", help="let the script grow TransferGBM's boosters again")
    options, data = parser.parse_args(), Path(os.environ["CTS_DATA"])
    if options.plain:
        plain(data, options.plain, options.again)
        return
    with tempfile.TemporaryDirectory() as work:
        study, out = data.parent / "studies/statin-drift.toml", Path(work, "out")
        ours = measure([*CTS, "run", study, "--out", out, "--methods", FOUR], home=Path(work, "home"))
        script = [sys.executable, "-m", "benchmarks.drift", "--plain", out / "tested.parquet"]
        theirs, apart = measure(script), measure([*script, "--again"])
        scores = pd.read_csv(out / "scores.csv").query("metric == 'auroc'")
    for name, cost in {"cts run": ours, "script, each booster once": theirs, "script, method by method": apart}.items():
        print(f"{name:<27}{cost}")
    print(f"\n{theirs.seconds / ours.seconds:.1f}x the script's speed with the same fits (target: 2x)")
    print(f"{apart.seconds / ours.seconds:.1f}x its speed when it takes one method at a time")
    print(f"\nAUROC over the periods, CTS\n{scores.pivot_table('estimate', 'fraction', 'method').round(4)}")
    print(f"\nThe script\n{theirs.output}")


if __name__ == "__main__":
    main()
