"""A fourth kind of outcome in one file: counts, by Poisson regression. Run it with a folder to check a study of it."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from cts_core import Model, Study, run
from cts_core.outcomes.base import Scaling
from cts_core.outcomes.continuous import Continuous
from cts_core.outcomes.links import Link
from cts_core.report.pdf import write_pdf
from tests.cohorts import cohort_of


class Log(Link):
    name = "log"
    floor = 0
    tree_objective = "count:poisson"

    def margin(self, prediction):
        return np.log(np.maximum(prediction, 1e-2))

    def inverse(self, margin):
        return np.exp(margin)

    def deviance(self, margin, y):
        return np.exp(margin) - y * margin

    def variance(self, mean):
        return mean

    def network_loss(self, margin, y):
        return margin.exp() - y * margin


class Count(Continuous):
    kind = "count"
    link = Link.of("log")
    learnt_as = "continuous"

    @classmethod
    def read(cls, cohort, tables, name, event):
        return super().read(cohort, tables, name, event) if name.startswith("number_of") else None

    def scaling(self):
        return Scaling(0, 1, -10, 10)

    def null_margin(self):
        return self.link.constant_margin(self.mean)


def check(folder: Path) -> None:
    random = np.random.default_rng(0)
    x = random.normal(size=800).round(3)
    mean = np.exp(0.5 + 0.6 * x)
    stays = pd.DataFrame({"id": np.arange(800), "x": x, "number_of_falls": random.poisson(mean)})
    cohort = cohort_of(folder, stays, variables=["x"])
    methods = ["linear", "xgboost", "fcnn", "decision-tree", "auto"]
    protocol = {"fractions": [1.0], "repeats": 1}
    study = Study(methods=methods, cohort=cohort, target={"outcomes": "number_of_falls"}, protocol=protocol)
    results = run(study, folder / "run")
    assert results.manifest.kind("number_of_falls") is Count

    assert set(results.predictions["method"]) == set(methods)
    for method, rows in results.predictions.groupby("method", observed=True):
        relative_error = np.abs(np.log(rows["prediction"] / mean[rows["id"].astype(int)]))
        assert relative_error.median() < 0.2, (method, relative_error.median())

    model = Model.load(folder / "run/models/number_of_falls/auto.cts")
    assert model.fitted.link is Count.link
    assert np.corrcoef(model.predict(cohort)["prediction"].fillna(mean.mean()), mean)[0, 1] > 0.8
    write_pdf(results, folder / "report.pdf")


if __name__ == "__main__":
    check(Path(sys.argv[1]))
