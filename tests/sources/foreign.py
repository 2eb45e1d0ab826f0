"""Patients with columns of every type, and a source model's predictions for them as CTS makes them."""

import numpy as np
import pandas as pd
from scipy.special import expit

from cts_core import Study
from cts_core.features.base import Inputs
from cts_core.studies.design import design

NUMBERS = ["age", "lactate"]
COLUMNS = [*NUMBERS, "sex", "ward", "ventilated", "grade"]
ONCE = {"kind": "holdout", "fractions": [1.0], "repeats": 1}


def patients(seed, size=400):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": random.integers(20, 90, size),
            "lactate": random.lognormal(0.5, 0.5, size),
            "sex": random.choice(["Female", "Male"], size),
            "ward": pd.Categorical(random.choice(["ICU", "B", "A"], size), ["ICU", "B", "A"]),
            "ventilated": random.random(size) < 0.3,
            "grade": pd.Categorical(random.choice([1, 2, 3], size)),
        }
    )
    margin = 0.04 * frame["age"] + 0.6 * frame["lactate"] + 0.7 * (frame["sex"] == "Male") + (frame["ward"] == "ICU")
    margin += frame["ventilated"] + 0.8 * (frame["grade"] == 2) - 5.5
    return frame.assign(died=1 * (random.random(size) < expit(margin)), days=5 + margin + random.normal(size=size))


def study_of(stays, model, methods=("as-is",), outcome="died", cohort=None, target=None, **keys):
    return Study.parse(
        {
            "methods": list(methods),
            "cohort": {"stays": stays, "variables": ["age"]} | (cohort or {}),
            "target": {"outcomes": outcome} | (target or {}),
            "source": {"model": model, **keys},
            "protocol": {} if list(methods) == ["as-is"] else ONCE,
        }
    )


def predicted(study):
    plan = design(study)
    fitted = plan.sources[""].fitted
    return fitted.predict(Inputs.of(plan.target.tables, fitted.views()))
