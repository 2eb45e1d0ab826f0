"""`regression`: its time against a statsmodels or lifelines script, and its held-out scores beside `linear`.

python -m benchmarks.regression [speed] [accuracy]

`accuracy` reads the open cohorts in the folder that CTS_DATA names.
"""

import os
import sys
import tempfile
import time
import timeit
from pathlib import Path
from unittest.mock import patch

import numpy as np
import patsy
import statsmodels.api as sm
from lifelines import CoxPHFitter
from threadpoolctl import threadpool_limits

from benchmarks.league_tasks import GUSTO
from benchmarks.survival import HORIZON, PREDICTORS, simulate
from cts_core import Study, run
from cts_core.features.base import Features, Inputs
from cts_core.features.summaries import static_columns
from cts_core.methods.base import Draw
from cts_core.methods.regression import ClassicalRegression
from cts_core.outcomes.binary import Binary
from cts_core.outcomes.time_to_event import TimeToEvent

KNOTS = 4


def with_cts(stays, timed):
    """From a DataFrame to intervals and shrunk risks."""
    method = ClassicalRegression(knots=KNOTS)
    columns, values = zip(*static_columns(stays[PREDICTORS]), strict=True)
    inputs = Inputs({method.view.key: Features(np.array(values, np.float32).T, columns)}, np.arange(len(stays)))
    outcome = (
        TimeToEvent.of(stays["years"], stays["died"], HORIZON) if timed else Binary(1.0 * stays["happened"].values)
    )
    analysis = method.analyse(Draw(inputs, (outcome,), np.arange(len(stays)), 0))
    (estimates,) = analysis.estimates
    return estimates.contrast(np.eye(len(estimates.coefficients))), analysis.fitted.predict(inputs)


def with_script(stays, timed):
    """The same model. Its Cox risks are shrunk without a new baseline, which spares it a second fit."""
    knots = stays[PREDICTORS].quantile([0.05, 0.35, 0.65, 0.95]).to_dict("list")
    spline = "cr({}, knots=[{}, {}], lower_bound={}, upper_bound={}, constraints='center')"
    formula = " + ".join(spline.format(name, b, c, a, d) for name, (a, b, c, d) in knots.items())
    x = patsy.dmatrix(formula, stays, return_type="dataframe")
    if timed:
        event = (stays["died"] == 1) & (stays["years"] <= HORIZON)
        frame = x.drop(columns="Intercept").assign(years=stays["years"].clip(upper=HORIZON), event=event)
        fit = CoxPHFitter().fit(frame, "years", "event")
        test = fit.log_likelihood_ratio_test()
        relative = fit.predict_partial_hazard(frame) ** (1 - test.degrees_freedom / test.test_statistic)
        return fit.confidence_intervals_, 1 - fit.baseline_survival_.iloc[-1, 0] ** relative
    fit = sm.Logit(stays["happened"], x).fit(disp=0)
    offset = (1 - fit.df_model / fit.llr) * fit.fittedvalues
    again = sm.GLM(stays["happened"], x["Intercept"], sm.families.Binomial(), offset=offset).fit()
    return fit.conf_int(), again.fittedvalues


@threadpool_limits.wrap(limits=1)
def speed():
    print(f"{len(PREDICTORS)} splines of {KNOTS} knots; the best of three, in CPU seconds on one thread, imports aside")
    for patients in (500, 100_000):
        stays = simulate(patients, 0).eval("died = 1 * (status == 1)")
        for timed in (False, True):
            ours, theirs = (
                min(timeit.repeat(lambda: fit(stays, timed), timer=time.process_time, number=1, repeat=3))  # noqa: B023
                for fit in (with_cts, with_script)
            )
            gap = np.abs(with_cts(stays, timed)[1] - with_script(stays, timed)[1]).mean()
            name = f"{'Cox' if timed else 'logistic'}, {patients:,} patients"
            print(f"{name:<28}CTS {ours:.3f}  script {theirs:.3f}  {theirs / ours:.1f}x  risks differ by {gap:.4f}")


def accuracy():
    if not os.environ.get("CTS_DATA"):
        print("Skipped: CTS_DATA does not name the folder of open cohorts.")
        return
    data = Path(os.environ["CTS_DATA"])
    recurrence = {"kind": "time-to-event", "column": "days", "unit": "days", "status": "event", "values": [1]}
    breast = {
        "stays": data / "breast/both.csv",
        "id": "id",
        "variables": ["age", "meno", "size", "grade", "nodes", "pgr", "er", "hormon"],
        "outcomes": {"recurrence": recurrence | {"horizon": 1826.25}},
    }
    gusto = {"stays": data / "gusto/patients.csv.gz", "variables": GUSTO}
    heart = {"stays": data / "heart/patients.csv", "missing": {"chol": ["0"]}, "ignore": []}
    studies = {
        "GUSTO-I": (gusto, {"outcomes": "day30"}),
        "GUSTO-I, region 1": (gusto, {"outcomes": "day30", "where": {"regl": 1}}),
        "Breast cancer, Germany": (breast, {"outcomes": "recurrence", "where": {"cohort": "gbsg"}}),
        "Heart disease, Cleveland": (heart, {"outcomes": "disease", "where": {"hospital": "cleveland"}}),
        "Heart disease, Long Beach": (heart, {"outcomes": "disease", "where": {"hospital": "va"}}),
    }
    protocol = {"kind": "k-fold", "folds": 5, "fractions": [1.0], "repeats": 1}
    for name, (cohort, target) in studies.items():
        with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, CTS_HOME=scratch, CTS_WORKERS="1"):
            study = Study(methods=["regression", "linear"], cohort=cohort, target=target, protocol=protocol)
            results = run(study, Path(scratch) / "run")
            scores = results.scores.pivot_table("estimate", "method", "metric", observed=True)
            print(
                f"\n{name}: {results.record.test_size(target['outcomes'])}",
                *results.record.fits["problem"].dropna().unique(),
            )
            print(scores[["auroc", "calibration_slope", "observed_expected", "brier"]].round(3))


def main():
    parts = {part.__name__: part for part in (speed, accuracy)}
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
