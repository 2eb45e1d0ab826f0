"""A simulated hospital whose data lie in several tables, and a cohort on it for readmission at discharge."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from cts_core import Cohort

HEART_FAILURE = "I50"
OTHER_CODES = [f"{letter}{number}" for letter in "EJKN" for number in range(10, 25)]
KEYS = {"id": "stay_id", "patient": "patient_id", "admitted": "admitted", "predict_at": "discharged", "ignore": []}
LABS = {"id": "stay_id", "time": "resulted", "variable": "test", "value": "result"}
DIAGNOSES = {"patient": "patient_id", "time": "coded", "code": "icd", "lookback_days": 365, "code_length": 3}
READMISSION = {"kind": "readmission", "within_days": 30, "ends_with_data": False}


class Hospital(NamedTuple):
    admissions: pd.DataFrame
    labs: pd.DataFrame
    diagnoses: pd.DataFrame

    def cohort(self, folder=None, **keys):
        """From the DataFrames or, with a folder, from CSV files that are written there."""
        tables = self._asdict()
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            for name, frame in tables.items():
                frame.to_csv(folder / f"{name}.csv", index=False)
            tables = {name: folder / f"{name}.csv" for name in tables}
        further = {"labs": LABS | {"file": tables["labs"]}, "diagnoses": DIAGNOSES | {"file": tables["diagnoses"]}}
        given = {"stays": tables["admissions"], "tables": further, "outcomes": {"readmitted": READMISSION}}
        return Cohort(**KEYS | given | keys)


def hospital(patients=600, seed=0):
    """Heart failure and a high creatinine bring a patient back within 30 days. Some rows come after discharge."""
    random = np.random.default_rng(seed)
    admissions, labs, diagnoses = [], [], []

    def later(moment, days):
        return moment + pd.Timedelta(minutes=int(days * 1440))

    for number in range(patients):
        patient = f"P{number:05}"
        age, sex = int(random.integers(40, 90)), random.choice(["female", "male"])
        has_heart_failure = random.random() < 0.3
        admitted = later(pd.Timestamp("2019-01-01"), random.uniform(0, 1400))
        for _ in range(4):
            stay, days, kidney = f"S{len(admissions):06}", random.uniform(1, 9), random.normal()
            discharged = later(admitted, days)
            admissions.append((stay, patient, admitted, discharged, age, sex))
            for day in random.uniform(0, days + 1, 4):
                creatinine = np.exp(0.4 * kidney + random.normal(0, 0.1))
                labs.append((stay, later(admitted, day), "creatinine", round(creatinine, 2)))
                labs.append((stay, later(admitted, day), "sodium", round(random.normal(139, 3))))
            codes = [*random.choice(OTHER_CODES, 3), *[HEART_FAILURE] * has_heart_failure]
            diagnoses += [(patient, later(admitted, days / 2), f"{code}.{random.integers(10)}") for code in codes]
            if random.random() < expit(-2.3 + 2 * has_heart_failure + kidney):
                admitted = later(discharged, random.uniform(1, 29))
            elif random.random() < 0.2:
                admitted = later(discharged, random.uniform(40, 600))
            else:
                break
    return Hospital(
        pd.DataFrame(admissions, columns=["stay_id", "patient_id", "admitted", "discharged", "age", "sex"]),
        pd.DataFrame(labs, columns=["stay_id", "resulted", "test", "result"]),
        pd.DataFrame(diagnoses, columns=["patient_id", "coded", "icd"]),
    )
