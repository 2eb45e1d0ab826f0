"""Simulated patients with every kind of column and outcome, and models of them."""

import numpy as np

import cts_core as cts
from tests.patients import simulated_patients

PREDICTORS = ["age", "sex", "lactate", "ward", "diabetes", "temperature", "bmi"]
DERIVED = {"bmi": "weight / (height / 100)**2"}
SURVIVAL = {
    "kind": "time-to-event",
    "column": "years",
    "unit": "years",
    "status": "status",
    "values": ["dead"],
    "competing": ["transplant"],
    "horizon": 2,
}


def patients(count, seed=0, shift=0.0):
    random = np.random.default_rng(seed + 100)
    stays = simulated_patients(count, seed, shift)
    stays.insert(0, "id", seed * 1_000_000 + np.arange(count))
    stays["temperature"] = random.normal(37.2, 0.8, count).round(1)
    stays["weight"] = random.normal(80, 14, count).clip(40).round(1)
    stays["height"] = random.normal(170, 9, count).round()
    stays.loc[random.random(count) < 0.1, "weight"] = np.nan
    stays["days"] = (2 + 8 * stays["risk"] + random.gamma(2, 1, count)).round(1)
    times = random.exponential([1 / stays["risk"], np.full(count, 8), np.full(count, 6)])
    stays["years"] = times.min(axis=0).clip(0.01, 5).round(2)
    stays["status"] = np.array(["dead", "transplant", "alive"])[times.argmin(axis=0)]
    return stays


def with_faults(stays):
    """Most stays are sound. The others have a blank, another spelling or unit, or a value that the model never saw."""
    faults = [
        ("age", np.nan),
        ("age", 400),
        ("sex", None),
        ("sex", "female"),
        ("ward", None),
        ("ward", " MEDICAL "),
        ("ward", "maternity"),
        ("lactate", 5000),
        ("temperature", np.nan),
        ("temperature", 101.3),
        ("height", 0),
        ("height", np.nan),
    ]
    stays = stays.astype({"sex": "str"})
    for at, (name, value) in enumerate(faults):
        stays.loc[[at, at + len(faults)], name] = value
    stays.loc[2 * len(faults), stays.columns[1:].drop("diabetes")] = None
    return stays


def study(stays, outcome, methods, predictors=PREDICTORS, **keys):
    usual = {"id": "id", "derived": DERIVED, "outcomes": {"survival": SURVIVAL}, "kind": "holdout", "repeats": 1}
    keys = usual | keys
    return cts.compare(stays, outcome, predictors, methods=methods, **keys)
