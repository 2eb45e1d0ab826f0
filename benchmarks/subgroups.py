"""How often a failing group is named, and how often a group is named in a fair cohort. On simulated cohorts."""

import argparse

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from cts_core.stats.failures import Tested, failing_risks

STAYS, RATE = 2000, 0.2
"""A tenth of the patients then has about 40 events."""


def cohort(random, strength, fault=None, stays_each=1):
    """True risks, and 30 groups: six of ethnicity, the bands of a strong predictor, and ten flags, some predictive."""
    patients = np.arange(STAYS) // stays_each
    age = random.normal(size=STAYS)[patients]
    flags = (random.random((STAYS, 10)) < np.linspace(0.1, 0.5, 10))[patients]
    ethnicity = random.choice(6, STAYS, p=[0.1, 0.5, 0.2, 0.1, 0.05, 0.05])[patients]
    signal = 0.7 * age + flags[:, :3] @ [0.8, 0.5, -0.5] + 0.6 * random.normal(size=STAYS)[patients]
    signal *= strength / signal.std()
    risks = expit(signal + brentq(lambda shift: expit(signal + shift).mean() - RATE, -20, 20))
    truth = 1.0 * (random.random(STAYS)[patients] < risks)
    minority = np.flatnonzero(ethnicity == 0)
    if fault == "no discrimination":
        risks[minority] = random.permutation(risks[minority])
    elif fault == "risks a third as high":
        risks[minority] /= 3
    columns = {"ethnicity": ethnicity, "age": np.digitize(age, [-1, 0, 1])} | dict(enumerate(flags.T))
    groups = {
        (str(name), str(level)): np.flatnonzero(column == level)
        for name, column in columns.items()
        for level in np.unique(column)
    }
    enough = {key: rows for key, rows in groups.items() if 10 * stays_each < truth[rows].sum() < len(rows) - 10}
    return Tested(truth, risks, np.ones(STAYS), patients), enough


def share_named(trials, seed, strength, fault=None, stays_each=1):
    """With a fault, the share of cohorts in which its group is named. Without one, in which any group is."""
    random = np.random.default_rng(seed)
    named = 0
    for _ in range(trials):
        failures = failing_risks(*cohort(random, strength, fault, stays_each))
        named += any(not fault or failure[:2] == ("ethnicity", "0") for failure in failures)
    return named / trials


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--seed", type=int, default=1000)
    options = parser.parse_args()
    settings = {"fair": {}, "fair, 3 stays each": {"stays_each": 3}}
    settings |= {fault: {"fault": fault} for fault in ("no discrimination", "risks a third as high")}
    for area, strength in {0.7: 0.8, 0.75: 1.05, 0.8: 1.4}.items():
        shares = (
            f"{name} {share_named(options.trials, options.seed, strength, **keys):.1%}"
            for name, keys in settings.items()
        )
        print(f"AUROC about {area}: {'; '.join(shares)}", flush=True)


if __name__ == "__main__":
    main()
