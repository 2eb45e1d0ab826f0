"""How often an extended learning curve holds the score that more patients really give, on GUSTO-I.

Needs CTS_DATA. Small studies of a logistic regression are drawn from the cohort, and compared with larger ones.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from benchmarks.sites import STUDY
from cts_core import Study
from cts_core.evaluation.scoring import HeldOut, Scorer
from cts_core.outcomes.binary import Binary
from cts_core.stats.extrapolation import extend

FRACTIONS, MULTIPLES = np.array([0.1, 0.25, 0.5, 0.75, 1]), np.array([2, 3, 10])
TESTED, REPEATS = 1500, 4


def backtest(x, y, patients, studies):
    random, training, testing = np.random.RandomState(patients), np.arange(1, len(y), 2), np.arange(0, len(y), 2)

    def drawn(rows, size):
        return (
            rows
            if size == len(rows)
            else train_test_split(rows, train_size=size, stratify=y[rows], random_state=random)[0]
        )

    def risks(rows, tested):
        return LogisticRegression(C=0.3, solver="newton-cholesky").fit(x[rows], y[rows]).predict_proba(x[tested])[:, 1]

    def true_score(size):
        return np.mean([roc_auc_score(y[testing], risks(drawn(training, size), testing)) for _ in range(15)])

    truth, sizes, rows = [true_score(size) for size in patients * MULTIPLES], (patients * FRACTIONS).astype(int), []
    for _ in range(studies):
        pool, tested, scores = drawn(training, patients), drawn(testing, TESTED), []
        scorer = Scorer(tested)
        for size in sizes:
            risk = np.array([risks(drawn(pool, size), tested) for _ in range(1 if size == patients else REPEATS)])
            held = HeldOut(Binary(1.0 * y[tested]), np.arange(TESTED), np.arange(len(risk)), risk, risk > y.mean())
            scores.append(scorer.score(held).estimate[0])
        low, middle, high = np.quantile(extend(sizes, scores, patients * MULTIPLES), [0.025, 0.5, 0.975], axis=1)
        found = {"held": (low <= truth) & (truth <= high), "error": middle - truth, "width": high - low}
        rows.append(pd.DataFrame(found, pd.Index(MULTIPLES, name="times")))
    return pd.concat(rows).groupby("times").mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=50, help="for each size")
    studies = parser.parse_args().studies
    patients = pd.read_csv(Path(os.environ["CTS_DATA"]) / "gusto" / "patients.csv.gz")
    x = pd.get_dummies(patients[Study.load(STUDY).cohort.variables], drop_first=True).to_numpy(float)
    x, y = (x - x.mean(0)) / x.std(0), patients["day30"].to_numpy()
    print(pd.concat({size: backtest(x, y, size, studies) for size in (400, 1500)}, names=["patients"]).round(3))


if __name__ == "__main__":
    main()
