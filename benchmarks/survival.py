"""Time to event on simulated cohorts: coverage, the learners' bias, what event times add, speed and memory.

python -m benchmarks.survival [coverage] [learners] [resampling] [twin] [large]
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from lifelines.utils import concordance_index

from benchmarks.measure import CTS, measure
from cts_core import Study, run
from cts_core.evaluation import evaluate
from cts_core.evaluation.scoring import HeldOut, Scorer
from cts_core.methods import cox
from cts_core.methods.ridge import logistic_path
from cts_core.outcomes import time_to_event
from cts_core.outcomes.time_to_event import TimeToEvent

HORIZON, PREDICTORS = 5, [f"x{number}" for number in range(8)]
DEFINITION = {"kind": "time-to-event", "column": "years", "unit": "years", "status": "status", "values": [1]}
DEFINITION |= {"competing": [2], "horizon": HORIZON}


def simulate(count, seed, follow_up=6.0):
    """Half are censored, and death competes. `risk` is the true risk, and `happened` the uncensored result."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, len(PREDICTORS))).round(3)
    ill = 0.09 * np.exp(0.6 * x[:, 0] + 0.4 * x[:, 1] + 0.5 * np.maximum(x[:, 2], 0) - 0.2)
    dead = 0.06 * np.exp(0.5 * x[:, 0] + 0.4 * x[:, 3])
    times = random.exponential(np.array([np.full(count, follow_up), 1 / ill, 1 / dead]))
    stays = pd.DataFrame(x, columns=PREDICTORS).assign(years=times.min(0).round(4), status=times.argmin(0))
    stays["happened"] = 1 * (times[1] <= np.minimum(times[2], HORIZON))
    return stays.assign(risk=ill / (ill + dead) * -np.expm1(-HORIZON * (ill + dead))).rename_axis("id").reset_index()


def outcome_of(stays):
    return TimeToEvent.of(stays["years"], stays["status"], HORIZON)


def study_of(folder, stays, methods, outcome="timed", **protocol):
    stays.to_csv(folder / "stays.csv", index=False)
    cohort = {"stays": folder / "stays.csv", "id": "id", "variables": PREDICTORS, "outcomes": {"timed": DEFINITION}}
    return Study(methods=methods, cohort=cohort, target={"outcomes": outcome}, protocol=protocol)


def coverage(cohorts=600, patients=800):
    """Of the true risks' scores. The population's values come from 300,000 patients, and an alert is a risk of 30%."""

    def scores(outcome, risk):
        return outcome.statistic(risk[None], risk[None] >= 0.3)(np.ones((len(risk), 1)))[0, :, 0]

    censored, whole = simulate(300_000, 0), simulate(300_000, 0, follow_up=1e9)
    truth = pd.Series(scores(outcome_of(whole), whole["risk"].to_numpy()), list(TimeToEvent.metrics))
    # These two depend on how long patients are followed.
    by_time = pd.Series(scores(outcome_of(censored), censored["risk"].to_numpy()), truth.index)
    truth.update(by_time[["c_index", "cox_slope"]])
    found = []
    for seed in range(1, cohorts + 1):
        stays = simulate(patients, seed)
        table = evaluate(outcome_of(stays), stays["risk"], threshold=0.3, seed=seed).set_index("metric")
        found.append(table.assign(bias=table["estimate"] - truth, covered=truth.between(table["low"], table["high"])))
    print(f"{cohorts} cohorts of {patients}; {(censored['status'] == 0).mean():.0%} censored")
    print(pd.concat(found).groupby("metric", sort=False)[["bias", "covered"]].mean().assign(truth=truth).round(3))


def learners(cohorts=6):
    """The error against the true risk, with the event times and with a weighted yes or no at the horizon alone."""

    def logistic(x, follow_up, folds):
        """As a Cox model's coefficients, so that only the loss differs: `log_odds` is replaced below."""
        found = logistic_path(x, time_to_event.TimeToEvent.of(*follow_up[:2], follow_up.time.max()), folds)
        return found.coefficients[:, None], np.array([[found.intercept]]), found.held_out

    weights_only = [
        patch.object(time_to_event, "EARLIER_TIMES", 0),
        patch.object(cox, "cause_specific", logistic),
        patch.object(cox, "log_odds", lambda predictor, intercept: predictor[:, 0] + intercept[0, 0]),
    ]
    found = []
    for loss, patches in {"event times": [], "weights only": weights_only}.items():
        for each in patches:
            each.start()
        for seed in range(cohorts):
            with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, CTS_HOME=scratch, CTS_WORKERS="1"):
                stays, protocol = simulate(3000, 100 + seed), {"fractions": [0.2, 1.0], "repeats": 2}
                study = study_of(Path(scratch), stays, ["linear", "xgboost", "fcnn"], **protocol)
                rows = run(study, Path(scratch) / "run").predictions
            error = rows["prediction"] - stays["risk"].to_numpy()[rows["id"].astype(int)]
            found.append(rows.assign(loss=loss, bias=error, error=error.abs()))
        patch.stopall()
    print(pd.concat(found).groupby(["method", "fraction", "loss"], observed=True)[["bias", "error"]].mean().round(4))


def resampling(patients=10_000, looped=30):
    stays = simulate(patients, 0)
    outcome, risk = outcome_of(stays), stays["risk"].to_numpy()
    started = time.process_time()
    Scorer(np.arange(patients)).score(HeldOut.of(outcome, risk))
    ours, (years, status, *_) = time.process_time() - started, outcome.follow_up
    started = time.process_time()
    for rows in np.random.default_rng(0).integers(patients, size=(looped, patients)):
        concordance_index(years[rows], -risk[rows], status[rows] == 1)
    theirs = (time.process_time() - started) * 1000 / looped
    print(f"1,000 resamples: all metrics {ours:.2f} CPU s; lifelines' C alone {theirs:.0f} s, {theirs / ours:.0f}x")


def timed(patients, methods, outcome, **protocol):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        study = study_of(folder, simulate(patients, 0), methods, outcome, **protocol)
        (folder / "study.toml").write_text(study.to_toml())
        return measure([*CTS, "run", folder / "study.toml", "--out", folder / "run"], folder / "home")


def twin():
    for outcome in ("happened", "timed"):
        cost = timed(5000, ["auto", "linear", "xgboost", "fcnn"], outcome, fractions=[0.1, 0.5, 1.0], repeats=2)
        print(f"{outcome:<10}{cost}")


def large():
    print("400,000 patients", timed(400_000, ["linear", "xgboost"], "timed", fractions=[1.0]))


def main():
    parts = {part.__name__: part for part in (coverage, learners, resampling, twin, large)}
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
