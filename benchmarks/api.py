"""The steps of steps.py through the API. Each imports only what it needs, since imports are timed too."""

import tomllib
from pathlib import Path

MODEL = "results/models/mortality/linear.cts"


def read():
    from cts_core import Cohort

    cohort = Cohort(**tomllib.loads(Path("study.toml").read_text())["cohort"])
    return cohort, cohort.load()


def plan():
    from cts_core import Study
    from cts_core.studies.design import design

    return design(Study.load("study.toml"))


def audit():
    from cts_core.studies.audit import audit

    audit(plan())


def features():
    from cts_core.features.summaries import Summaries

    cohort, tables = read()
    Summaries().compute(tables.at_hour(cohort.window_hours).predictors(cohort.predictors(tables)))


def run(method):
    from cts_core import run

    run(f"{method}.toml", "api", replace=True)


def intervals():
    from cts_core import Results

    results = Results("results")
    results.record.scorer.store = None  # Or it would read the run's own resamples.
    for outcome in results.outcomes:
        for held in results.record.points(outcome).values():
            results.record.scorer.score(held)


def relevance():
    from cts_core import Model
    from cts_core.features.base import Inputs
    from cts_core.methods.base import Draw
    from cts_core.models.relevance import measure

    fitted, design = Model.load(MODEL).fitted, plan()
    outcomes = (design.target.outcomes["mortality"],)
    everyone = Draw(Inputs.of(design.target.inputs, fitted.views()), outcomes, design.target.patients, 0)
    measure(fitted, everyone.take(design.splits[0].test))


def scoring():
    from cts_core import Model

    Model.load(MODEL).predict("stays.csv", "events.csv")


def pdf():
    from cts_core import Results
    from cts_core.report.pdf import write_pdf

    write_pdf(Results("results"), "report.pdf")
