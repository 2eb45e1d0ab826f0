"""Validating an equation on 100,000 simulated patients, against a scikit-learn bootstrap script.

python -m benchmarks.validation
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score

from cts_core import Study, run
from cts_core.stats.bootstrap import RESAMPLES

PATIENTS, INTERCEPT = 100_000, -2.5
TERMS = {f"x{at}": round(0.6 - 0.05 * at, 2) for at in range(10)}
LOOPED = 40
"""The resamples on which the script is timed. Its time is scaled up to all of them."""


def write(path):
    random = np.random.default_rng(0)
    stays = pd.DataFrame(random.normal(size=(PATIENTS, len(TERMS))).round(3), columns=list(TERMS))
    died = random.random(PATIENTS) < expit(stays @ pd.Series(TERMS) + INTERCEPT)
    stays.assign(died=died.astype(int)).to_csv(path, index_label="id")


def script(path):
    """The seconds for an AUROC alone, and for four usual measures; and the AUROC."""
    stays, random = pd.read_csv(path), np.random.default_rng(0)
    odds, y = (stays[list(TERMS)] @ pd.Series(TERMS)).to_numpy() + INTERCEPT, stays["died"].to_numpy()
    risk, seconds, scores = expit(odds), np.zeros(2), []
    for _ in range(LOOPED):
        started, rows = time.process_time(), random.integers(len(y), size=len(y))
        area = roc_auc_score(y[rows], risk[rows])
        ranked = time.process_time()
        slope = LogisticRegression(C=np.inf).fit(odds[rows, None], y[rows]).coef_[0, 0]
        scores.append((area, slope, brier_score_loss(y[rows], risk[rows]), y[rows].sum() / risk[rows].sum()))
        seconds += np.array([ranked, time.process_time()]) - started
    return *(seconds * RESAMPLES / LOOPED), roc_auc_score(y, risk)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(CTS_HOME=scratch, CTS_WORKERS="1")  # A cold cache, and all the work in this process.
        write(path := Path(scratch) / "stays.csv")
        study = Study(
            methods=["as-is"],
            cohort={"stays": path, "id": "id", "variables": list(TERMS)},
            target={"outcomes": ["died"]},
            source={"equation": {"link": "logit", "intercept": INTERCEPT, "terms": TERMS}},
        )
        started = time.process_time()
        results = run(study, Path(scratch) / "run")
        verdict = str(results.verdict())
        ours = time.process_time() - started
        area = results.performance("died")["estimate"][0]
        alone, four, theirs = script(path)
    print(verdict.splitlines()[0])
    print(
        f"CTS, from the file to the verdict: {ours:.1f} s of CPU. The script: {four:.0f} s for four measures "
        f"({ours / four:.2f}; target under 0.2), {alone:.0f} s for AUROC alone ({ours / alone:.2f}). "
        f"The AUROCs differ by {abs(area - theirs):.0e}."
    )


if __name__ == "__main__":
    main()
