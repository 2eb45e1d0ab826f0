"""The same work through the dashboard, the command line and the API, on a small and a large simulated input.

    python -m benchmarks.interfaces [tables] [database] [omop] [equation] [warning] [sql]

The command line and the API each start a process with a cold cache. The dashboard's server is running already, and its
time is that of every upload and click in Chromium, each followed by a pause of a quarter of a second. `omop` reads
the synthetic patients in the folder CTS_DATA.
"""

import os
import secrets
import sqlite3
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks import tables as hospital
from benchmarks.measure import CTS, measure
from cts_core import Study
from cts_core.data.simulated_ward import simulate_ward
from tests.browser import Visitor, chromium, serving

VARIABLE = "CTS_BENCHMARK_URL"
QUERY = "SELECT * FROM stays"
TERMS = {f"x{number}": round(0.6 / number, 3) for number in range(1, 11)}
INTERCEPT = -2.0
_CHECK = "import sys; from cts_core import Study; from cts_core.review import review; review(Study.load(sys.argv[1]))"
_RUN = "import sys; from cts_core import Study, run; print(run(Study.load(sys.argv[1]), sys.argv[2]).verdict())"
_EXPORT = "import sys; from cts_core import Model; model = Model.load(sys.argv[1]); model.to_sql('sqlite')"


class Trial:
    """One input in a folder of its own, and the seconds that each interface has taken over it."""

    def __init__(self, folder, browser):
        self.folder = folder
        self.browser = browser
        self.seconds = {}

    @contextmanager
    def dashboard(self):
        with serving(self.folder / "dashboard") as address:
            user = Visitor(self.browser, address)
            user.open()
            yield user
            user.check()
            user.page.close()

    @contextmanager
    def timing_the_page(self):
        started = time.perf_counter()
        yield
        self.seconds["page"] = time.perf_counter() - started

    def time_both(self, command, program):
        self.seconds["command"] = measure([*CTS, *command], self.folder / "command").seconds
        self.seconds["API"] = measure([sys.executable, "-c", *program], self.folder / "api").seconds

    def check(self, **study):
        path = self.written_study(study)
        self.time_both(["check", path], [_CHECK, path])

    def run(self, **study):
        path = self.written_study(study)
        self.time_both(["run", path, "--out", self.folder / "a"], [_RUN, path, self.folder / "b"])

    def written_study(self, study):
        path = self.folder / "study.toml"
        path.write_text(Study(**study).to_toml(), "utf-8")
        return path


def patients(count):
    random = np.random.default_rng(secrets.randbelow(10**6))
    table = pd.DataFrame(random.normal(size=(count, len(TERMS))).round(2), columns=list(TERMS))
    risk = expit(INTERCEPT + table @ pd.Series(TERMS))
    return table.assign(died=1 * (random.random(count) < risk))


def tables(trial, admissions):
    """Admissions with 200 rows each in three further tables, read and linked."""
    folder = trial.folder
    hospital.simulate(folder, admissions, secrets.randbelow(10**6))
    with trial.dashboard() as user:
        user.turn_to("Cohorts")
        with trial.timing_the_page():
            user.upload("The stays", folder / "admissions.csv")
            user.unfold("More about times and sampling")
            user.pick("Time of admission", "admitted")
            user.pick("Each stay's own prediction time", "discharged")
            user.press("Confirm the columns")
            user.tab("More tables")
            for name in hospital.ROWS:
                user.upload("Add a table", folder / f"{name}.csv")
                user.press("Apply the change")
                user.main.get_by_text("Add a table").first.wait_for()
    further = {"labs": {"id": "stay", "variable": "test", "value": "value"}}
    further |= {name: {"patient": "patient", "code": "code"} for name in hospital.LOOKBACK_DAYS}
    cohort = {
        "stays": folder / "admissions.csv",
        "id": "stay",
        "patient": "patient",
        "admitted": "admitted",
        "predict_at": "discharged",
        "tables": {name: roles | {"file": folder / f"{name}.csv", "time": "time"} for name, roles in further.items()},
        "outcomes": {"readmitted": {"kind": "readmission", "within_days": 365, "ends_with_data": False}},
        "ignore": [],
    }
    trial.check(methods=["xgboost"], cohort=cohort, target={"outcomes": "readmitted"})


def database(trial, count):
    """A query of SQLite for the stays."""
    path = trial.folder / "stays.db"
    with closing(sqlite3.connect(path)) as connection:
        patients(count).to_sql("stays", connection, index=False)
    os.environ[VARIABLE] = f"sqlite:///{path}"
    with trial.dashboard() as user:
        user.turn_to("Cohorts")
        user.unfold("Is your data in OMOP")
        user.tick("My own queries")
        user.main.get_by_placeholder("WAREHOUSE_URL").fill(VARIABLE)
        user.fill("Query for the stays", QUERY)
        user.main.get_by_role("heading", level=1).click()
        with trial.timing_the_page():
            user.press("Read the database")
            user.press("Confirm the columns")
            user.sees("Next: ")
    cohort = {"database": VARIABLE, "stays": {"query": QUERY}, "ignore": []}
    trial.check(methods=["linear"], cohort=cohort, target={"outcomes": "died"})


def omop(trial, _):
    """A cohort from a folder of OMOP's tables."""
    folder = Path(os.environ["CTS_DATA"], "omop").resolve()
    with trial.dashboard() as user:
        user.turn_to("Cohorts")
        user.unfold("Is your data in OMOP")
        user.fill("Folder of the OMOP tables", folder)
        with trial.timing_the_page():
            user.press("Open the folder")
            user.press("Use this cohort")
            user.sees("Next, say which event")
    outcomes = {"bleeding": {"kind": "code", "codes": [192671], "within_days": 365}}
    cohort = {"stays": folder, "omop": {"cohort": 4}, "outcomes": outcomes, "ignore": []}
    trial.check(methods=["linear"], cohort=cohort, target={"outcomes": "bleeding"})


def equation(trial, count):
    """A pasted equation of ten terms, from the file to the verdict."""
    path = trial.folder / "stays.csv"
    patients(count).to_csv(path, index=False)
    pasted = "\n".join(f"{term}\t{value}" for term, value in ({"Term": "Coefficient"} | TERMS).items())
    with trial.dashboard() as user:
        user.follow("A published model")
        with trial.timing_the_page():
            user.add_cohort(path)
            user.follow("Next: enter the model")
            user.fill("Table of coefficients", f"{pasted}\nIntercept\t{INTERCEPT}")
            user.main.get_by_role("heading", level=1).click()
            user.start_training()
            user.wait_for_training()
    source = {"equation": {"link": "logit", "intercept": INTERCEPT, "terms": TERMS}}
    trial.run(methods=["as-is"], cohort={"stays": path, "ignore": []}, target={"outcomes": "died"}, source=source)


def warning(trial, count):
    """A ward's score, recorded about 30 times a stay, from two files to the verdict."""
    stays, events = simulate_ward(count, secrets.randbelow(10**6))
    files = {"stays": trial.folder / "stays.csv", "events": trial.folder / "scores.csv"}
    stays[["stay_id", "deteriorated_hour"]].to_csv(files["stays"], index=False)
    events[["stay_id", "hour", "warning_points"]].to_csv(files["events"], index=False)
    with trial.dashboard() as user:
        user.follow("An early warning")
        with trial.timing_the_page():
            user.upload("The stays", files["stays"])
            user.upload("Scores and measurements over time", files["events"])
            user.sees("Stay id in this file")
            user.press("Confirm the columns")
            user.pick("whose time is in", "deteriorated_hour")
            user.press("Add this outcome")
            user.follow("Next: judge the score")
            user.press("Start training")
            user.wait_for_training()
    outcomes = {"worse": {"kind": "event", "column": "deteriorated_hour", "within_hours": 12}}
    cohort = files | {"id": "stay_id", "time": "hour", "rolling": {}, "outcomes": outcomes, "ignore": []}
    trial.run(methods=["as-is"], cohort=cohort, target={"outcomes": "worse"}, source={"score": "warning_points"})


def sql(trial, count):
    """The query of boosted trees that have learnt from this many patients."""
    path = trial.folder / "stays.csv"
    patients(count).to_csv(path, index=False)
    study = {"methods": ["xgboost"], "cohort": {"stays": path, "ignore": []}, "target": {"outcomes": "died"}}
    written = trial.written_study(study | {"protocol": {"kind": "holdout", "fractions": [1.0]}})
    measure([*CTS, "run", written, "--out", trial.folder / "out"], trial.folder / "training")
    model = trial.folder / "out/models/died/xgboost.cts"
    with trial.dashboard() as user:
        user.turn_to("Models")
        user.tick("From another hospital")
        user.upload("model file", model)
        with trial.timing_the_page():
            user.tab("Hand it on")
            user.tick("SQLite")
            user.download("Download the SQL query", trial.folder / "page.sql")
    trial.time_both(["export", model, "--dialect", "sqlite", "--out", trial.folder / "model.sql"], [_EXPORT, model])


SIZES = {
    tables: (1000, 20_000),
    database: (2000, 200_000),
    omop: (2694,),
    equation: (2000, 100_000),
    warning: (1000, 50_000),
    sql: (1000, 50_000),
}


def main():
    names = sys.argv[1:] or [work.__name__ for work in SIZES]
    with chromium() as browser:
        for work, sizes in SIZES.items():
            if work.__name__ not in names:
                continue
            if work is omop and not os.environ.get("CTS_DATA"):
                print("Skipped: omop, since CTS_DATA does not name the folder of open cohorts.")
                continue
            for size in sizes:
                with tempfile.TemporaryDirectory() as scratch:
                    trial = Trial(Path(scratch), browser)
                    work(trial, size)
                times = ", ".join(f"{interface} {seconds:.1f} s" for interface, seconds in trial.seconds.items())
                print(f"{work.__name__}, {size:,} stays: {times}", flush=True)


if __name__ == "__main__":
    main()
