"""Bias and coverage under the weights: loss that depends on the predictors, delayed entry, and sampling.

python -m benchmarks.weights [DESIGN ...] [--cohorts N]
"""

import argparse

import numpy as np
import pandas as pd

from cts_core.evaluation import evaluate
from cts_core.outcomes.binary import Binary
from cts_core.outcomes.time_to_event import TimeToEvent

HORIZON, THRESHOLD = 5, 0.3
SHOWN = ["auroc", "brier", "observed_expected", "calibration_slope", "calibration_intercept", "recall", "precision"]


def population(random, size, rate=0.07):
    """Predictors, the true risk by the horizon, and the time and cause of each patient's end. Death competes."""
    x = random.normal(size=(size, 3))
    ill, dead = rate * np.exp(0.7 * x[:, 0] + 0.5 * x[:, 1]), 0.03 * np.exp(0.4 * x[:, 0])
    times = random.exponential([1 / ill, 1 / dead])
    return x, ill / (ill + dead) * -np.expm1(-HORIZON * (ill + dead)), times.min(0), 1 + times.argmin(0)


def observed(time, cause, lost, **arrays):
    return TimeToEvent.of(np.minimum(time, lost), np.where(lost < time, 0, cause), HORIZON, **arrays)


def unequal_loss(random, size=1500):
    """Two in five are lost, the ill sooner: the hazard of loss is 1.8 times higher for each standard deviation."""
    x, risk, time, cause = population(random, size)
    return observed(time, cause, random.exponential(8 * np.exp(-0.6 * x[:, 0]))).lost_by(x), risk


def delayed_entry(random, size=1500, from_start=0.3):
    """Most enter at some time in the first three years, if they last until then."""
    _, risk, time, cause = population(random, size)
    entry = np.where(random.random(size) < from_start, 0, random.uniform(0, 3, size))
    seen = entry < time
    return observed(time, cause, entry + random.exponential(12, size), entry=entry).take(seen), risk[seen]


def all_enter_late(random):
    """Nobody is seen from the very start, so the first events weigh heavily."""
    return delayed_entry(random, from_start=0)


def case_control(random, size=6000):
    """Every case of a rare event, and each other patient with a chance of one in ten."""
    _, risk, time, cause = population(random, size, rate=0.007)
    case = (time <= HORIZON) & (cause == 1)
    chance = np.where(case, 1, 0.1)
    seen = random.random(size) < chance
    return Binary(case * 1.0, case_weights=1 / chance).take(seen), risk[seen]


def two_controls_each(random, size=6000):
    """As `case_control`, but the number of controls is fixed by that of the cases, which resampling cannot know."""
    _, risk, time, cause = population(random, size, rate=0.007)
    case = (time <= HORIZON) & (cause == 1)
    controls = random.choice(np.flatnonzero(~case), 2 * case.sum(), replace=False)
    seen = np.append(np.flatnonzero(case), controls)
    return Binary(case * 1.0, case_weights=np.where(case, 1, (~case).sum() / len(controls))).take(seen), risk[seen]


def survey(random, size=6000):
    """A quarter are sampled, the ill far more often, and some are lost."""
    x, risk, time, cause = population(random, size)
    chance = 0.05 + 0.4 / (1 + np.exp(-2 * x[:, 0]))
    seen = random.random(size) < chance
    return observed(time, cause, random.exponential(12, size), case_weights=1 / chance).take(seen), risk[seen]


def all_three(random, size=7000):
    x, risk, time, cause = population(random, size)
    chance = 0.15 + 0.3 / (1 + np.exp(-2 * x[:, 0]))
    entry = np.where(random.random(size) < 0.3, 0, random.uniform(0, 3, size))
    lost = entry + random.exponential(10 * np.exp(-0.5 * x[:, 0]))
    seen = (random.random(size) < chance) & (entry < time)
    outcome = observed(time, cause, lost, entry=entry, case_weights=1 / chance).take(seen)
    return outcome.lost_by(x[seen]), risk[seen]


DESIGNS = {
    each.__name__: each
    for each in (unequal_loss, delayed_entry, all_enter_late, case_control, two_controls_each, survey, all_three)
}


def coverage(name, cohorts):
    """The truth is from a million patients who are all followed to the horizon."""
    rate, threshold = (0.007, 0.05) if "control" in name else (0.07, THRESHOLD)
    _, risk, time, cause = population(np.random.default_rng(0), 1_000_000, rate)
    everyone = Binary(1.0 * ((time <= HORIZON) & (cause == 1)))
    scores = everyone.statistic(risk[None], risk[None] >= threshold)(np.ones((len(risk), 1)))[0, :, 0]
    truth = pd.Series(scores, list(Binary.metrics))[SHOWN]
    found = []
    for seed in range(1, cohorts + 1):
        outcome, risk = DESIGNS[name](np.random.default_rng(seed))
        table = evaluate(outcome, risk, threshold=threshold, seed=seed).set_index("metric").loc[SHOWN]
        found.append(table.assign(bias=table["estimate"] - truth, covered=truth.between(table["low"], table["high"])))
    print(f"{name}: {cohorts} cohorts of about {len(outcome)}")
    print(pd.concat(found).groupby("metric", sort=False)[["bias", "covered"]].mean().round(3).T.to_string(), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*")
    parser.add_argument("--cohorts", type=int, default=1000)
    options = parser.parse_args()
    for name in options.designs or DESIGNS:
        coverage(name, options.cohorts)


if __name__ == "__main__":
    main()
