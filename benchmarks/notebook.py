"""What a notebook waits for in a warm process: `validate` and `compare` on simulated DataFrames.

python -m benchmarks.notebook
"""

import time

import numpy as np
from sklearn.metrics import roc_auc_score

import cts_core as cts
from tests.patients import PREDICTORS, simulated_patients


def seconds(call):
    """The median of three calls on fresh patients, after one that pays for the imports."""
    times = []
    for seed in np.random.default_rng().integers(2**30, size=4):
        started = time.perf_counter()
        call(int(seed))
        times.append(time.perf_counter() - started)
    return np.median(times[1:])


def validate(seed):
    cts.validate(simulated_patients(2000, seed), "died", score="risk").verdict()


def bootstrap_loop(seed):
    patients = simulated_patients(2000, seed)
    died, risk = patients["died"].to_numpy(), patients["risk"].to_numpy()
    for rows in np.random.default_rng(seed).integers(2000, size=(1000, 2000)):
        roc_auc_score(died[rows], risk[rows])


def compare(seed, source=None):
    cts.compare(simulated_patients(1000, seed), "died", PREDICTORS, source).verdict()


def main():
    other_hospital = simulated_patients(3000, seed=1, shift=0.5)
    calls = {
        "validate, 2,000 patients": validate,
        "A scikit-learn loop for the AUROC's interval alone": bootstrap_loop,
        "compare, 1,000 patients": compare,
        "compare, with 3,000 source patients": lambda seed: compare(seed, other_hospital),
    }
    for title, call in calls.items():
        print(f"{title:<54}{seconds(call):.2f} s", flush=True)


if __name__ == "__main__":
    main()
