"""Valid sicker wards, and files in a wrong unit or coding, against one model of simulated ordinary patients."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.refusals import Trial
from cts_core.models.refusal import Misfit

MEDIAN_AND_SPREAD = {
    "creatinine": (1.0, 0.35),
    "lactate": (1.4, 0.4),
    "bilirubin": (0.7, 0.5),
    "crp": (15, 1.0),
    "glucose": (120, 0.3),
    "hemoglobin": (12.8, 0.13),
    "weight": (78, 0.2),
    "platelets": (230, 0.35),
    "marker": (20, 0.5),
    "assay": (300, 1.0),
    "probe": (37, 0.02),
}
"""The last three are unknown to the dictionary."""
WARDS = {
    "sepsis": {"lactate": 3, "crp": 8},
    "shock": {"lactate": 5},
    "dialysis": {"creatinine": 6},
    "liver failure": {"bilirubin": 8, "platelets": 0.4},
    "ketoacidosis": {"glucose": 3.5},
    "bleeding": {"hemoglobin": 0.6},
    "haematology": {"platelets": 0.15},
    "bariatric": {"weight": 1.7},
    "high marker": {"marker": 3},
    "high assay": {"assay": 4},
    "a little sicker": {"lactate": 1.4, "creatinine": 1.4, "marker": 1.4},
}
"""By how much each ward's values exceed the usual ones."""
FAULTS = {
    "creatinine in µmol/L": ("creatinine", 88.4, 0),
    "lactate in mg/dL": ("lactate", 9.008, 0),
    "bilirubin in µmol/L": ("bilirubin", 17.1, 0),
    "crp in mg/dL": ("crp", 0.1, 0),
    "glucose in mmol/L": ("glucose", 0.0555, 0),
    "hemoglobin in mmol/L": ("hemoglobin", 0.6206, 0),
    "weight in lb": ("weight", 2.205, 0),
    "marker ÷ 2.8": ("marker", 0.357, 0),
    "marker × 1.6": ("marker", 1.6, 0),
    "assay × 2.5": ("assay", 2.5, 0),
    "probe in °F": ("probe", 1.8, 32),
    "flag as 1/2": ("ventilated", 1, 1),
    "grade from 0": ("killip", 1, -1),
}
"""The column, its scale and its offset."""


def patients(seed: int, count: int, factors: dict[str, float] | None = None) -> pd.DataFrame:
    draw = np.random.default_rng(seed)
    stays = pd.DataFrame({name: draw.lognormal(np.log(m), s, count) for name, (m, s) in MEDIAN_AND_SPREAD.items()})
    stays["ventilated"] = 1 * (draw.random(count) < 0.05)
    stays["killip"] = draw.choice([1, 2, 3, 4], count, p=[0.7, 0.2, 0.07, 0.03])
    risk = expit(np.log(stays["lactate"] * stays["creatinine"] * stays["marker"]) + stays["ventilated"] - 5)
    stays["died"] = 1 * (draw.random(count) < risk)
    for name, factor in (factors or {}).items():
        stays[name] *= factor
    return stays.round(2)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        trial = Trial(Path(scratch))
        units = {"crp": "mg/L", "weight": "kg", "hemoglobin": "g/dL", "bilirubin": "mg/dL"}
        model = trial.train(patients(0, 3000), "died", units=units)

        def scored(stays: pd.DataFrame, **keys: object) -> str:
            return f"{model.predict(**trial.files(stays), **keys)['prediction'].notna().mean():.0%} scored"

        for seed, (ward, factors) in enumerate(WARDS.items(), 1):
            stays = patients(seed, 200, factors)
            try:
                print(f"{ward}: no question, {scored(stays)}")
            except Misfit as misfit:
                asked = [issue.columns[0] for issue in misfit.issues]
                same = scored(stays, units=dict.fromkeys(asked, "same"))
                print(
                    f"{ward}: asked about {asked}; {same} in the same unit, {scored(stays, trusted=asked)} if trusted"
                )
        for seed, (fault, (name, scale, offset)) in enumerate(FAULTS.items(), 100):
            stays = patients(seed, 200)
            try:
                print(f"{fault}: MISSED, {scored(stays.assign(**{name: stays[name] * scale + offset}))}")
            except Misfit as misfit:
                print(f"{fault}: withheld; the first answer is “{misfit.issues[0].remedies[0].label}”")


if __name__ == "__main__":
    main()
