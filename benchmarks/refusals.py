"""How many sound patients of the open cohorts get no prediction, from models of their own or of other hospitals."""

import os
import tempfile
from pathlib import Path

import pandas as pd

from cts_core import InputError, Model, Study, run


class Trial:
    """Trains and scores on samples of one cohort, which are written to a scratch folder."""

    def __init__(self, folder, events=None):
        self.folder, self.events = folder, events

    def files(self, stays):
        stays.to_csv(self.folder / "stays.csv", index=False)
        if self.events is None:
            return {"stays": self.folder / "stays.csv"}
        self.events[self.events["stay_id"].isin(stays["stay_id"])].to_csv(self.folder / "events.csv", index=False)
        return {"stays": self.folder / "stays.csv", "events": self.folder / "events.csv"}

    def train(self, stays, outcome, **keys):
        cohort = self.files(stays) | {"ignore": [], "trusted": list(stays.columns.drop(outcome))} | keys
        protocol = {"kind": "k-fold", "fractions": [1.0], "repeats": 1}
        study = Study(methods=["linear"], cohort=cohort, target={"outcomes": [outcome]}, protocol=protocol)
        run(study, self.folder / "results", replace=True)
        return Model.load(self.folder / f"results/models/{outcome}/linear.cts")

    def report(self, label, model, stays, **keys):
        try:
            problems = model.predict(**self.files(stays), **keys)["problem"]
        except InputError as refusal:
            print(f"{label}: refused. {str(refusal).splitlines()[1]}")
            return
        found = problems[problems != ""]
        print(f"{label}: {len(found) / len(stays):.2%} of {len(stays):,}", *found.mode().head(1), sep="; ")


def shuffled(path):
    return pd.read_csv(path).sample(frac=1, random_state=0)


def main():
    data = Path(os.environ["CTS_DATA"])
    with tempfile.TemporaryDirectory() as scratch:
        trial = Trial(Path(scratch))
        adults = shuffled(data / "nhanes/adults.csv.gz").drop(columns=["seqn", "statin"])
        early = adults.query("year < 2004").dropna(subset="death_5y").drop(columns="year")
        model = trial.train(early[:1000], "death_5y")
        trial.report("NHANES, same years", model, early[1000:6000])
        trial.report("NHANES, 2013 to 2016", model, adults.query("year > 2012")[:5000])

        gusto = shuffled(data / "gusto/patients.csv.gz").drop(columns=["grpl", "grps", "tpa"])
        model = trial.train(gusto.query("regl == 1").drop(columns="regl")[:1000], "day30")
        trial.report("GUSTO-I, other regions", model, gusto.query("regl != 1")[:10_000])

        heart = dict(list(pd.read_csv(data / "heart/patients.csv").groupby("hospital")))
        model = trial.train(heart.pop("cleveland").drop(columns="hospital"), "disease", missing={"chol": ["0"]})
        for name, patients in heart.items():
            trial.report(f"Heart, {name}", model, patients)

        trial = Trial(Path(scratch), pd.read_csv(data / "physionet2019/hourly.csv.gz"))
        stays = shuffled(data / "physionet2019/stays.csv").drop(columns=["sepsis_hour", "last_hour"])
        a, b = (stays[stays["hospital"] == name].drop(columns="hospital") for name in "AB")
        own = trial.train(b[:2000], "sepsis_after_24h", id="stay_id", time="hour", window_hours=24, trusted=[])
        sexes = {"match": {"Gender": {"to": "sex", "values": {"0": "female", "1": "male"}}}}
        for name, model, keys in (("model of B", own, {}), ("icu-sepsis", Model.load("icu-sepsis"), sexes)):
            trial.report(f"PhysioNet 2019 B, {name}", model, b[2000:4000], **keys)
            trial.report(f"PhysioNet 2019 A, {name}", model, a[:2000], **keys)

        trial = Trial(Path(scratch), pd.read_csv(data / "eicu/hourly.csv.gz"))
        trial.report("eICU, icu-mortality", Model.load("icu-mortality"), pd.read_csv(data / "eicu/stays.csv"))


if __name__ == "__main__":
    main()
