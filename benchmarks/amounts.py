"""Local regression on lengths of stay, against the lasso on the mean and against the training patients' median.

The study files are read from the folder `studies` beside CTS_DATA.
"""

import os
import tempfile
from pathlib import Path

import numpy as np

from cts_core import Study, run
from cts_core.methods.base import Fitted
from cts_core.methods.linear import Linear
from cts_core.methods.tabular import Tabular


class Level(Fitted):
    shareable = False

    value: float

    def margin(self, inputs):
        return np.full(len(inputs), self.value)


class Constant(Tabular):
    name = label = "constant"
    about = "The training patients' median, for everyone."

    def fit(self, draw, borrowed):
        return Level(False, float(np.median(draw.y)))


class Mean(Linear):
    name = label = "lasso"

    squared_loss: bool = True


def main():
    studies = Path(os.environ["CTS_DATA"]).parent / "studies"
    physionet, eicu = (Study.load(studies / f"{name}.toml").cohort for name in ("other-outcomes", "phenotypes"))
    diagnoses = Study.load(studies / "phenotypes.toml")
    hindsight = [*diagnoses.target.outcomes, *diagnoses.source.outcomes]
    tasks = [
        (physionet.with_(ignore=[*physionet.ignore, "In-hospital_death", "aki_day2"]), ["Length_of_stay"]),
        (eicu.with_(ignore=hindsight), ["icu_days", "hospital_days"]),
    ]
    protocol = {"fractions": [0.01, 0.1, 1.0], "repeats": 10, "test_fraction": 0.3}
    for cohort, outcomes in tasks:
        methods = ["linear", "lasso", "constant"]
        study = Study(methods=methods, cohort=cohort, target={"outcomes": outcomes}, protocol=protocol)
        with tempfile.TemporaryDirectory() as scratch:
            results = run(study, Path(scratch) / "out")
            errors = results.scores.query("metric == 'mae'")
            print(errors.pivot_table("estimate", ["outcome", "method"], "fraction", observed=True).round(2))
            print(results.record.fits.pivot_table("seconds", "method", "fraction", observed=True).round(2))
            for outcome in outcomes:
                print(results.differences(outcome, 1.0, reference="constant").round(3).to_string())


if __name__ == "__main__":
    main()
