import tomllib

import numpy as np
import pandas as pd

from cts_core.data.codebook import Codebook, describe
from cts_core.data.cohort import Cohort
from cts_core.issues import Remedy


def test_a_codebook_holds_nothing_of_fewer_than_five_patients(tmp_path):
    patient = np.r_[np.zeros(14, int), np.arange(1, 87)]
    frame = pd.DataFrame({"stay": range(100), "who": patient, "died": np.arange(100) % 2})
    frame["ward"] = np.where(patient == 0, "private room", np.where(patient % 2, "north", "south"))
    frame["age"] = np.where(patient == 0, 111, 20 + patient % 50)
    frame["rare"] = np.where(patient < 3, 7.25, np.nan)
    frame.to_csv(tmp_path / "stays.csv", index=False)
    cohort = Cohort(stays=tmp_path / "stays.csv", id="stay", patient="who", missing={"age": ["-9"]})

    codebook = describe(cohort, cohort.load(), ["died"])

    assert [entry.role for entry in codebook.columns.values()] == ["id", "patient", "outcome", *["predictor"] * 3]
    assert codebook.columns["ward"].categories == ("north", "south")
    age = codebook.columns["age"]
    assert (age.unit, age.missing, age.low, age.high) == ("years", ("-9",), 22, 66)
    assert codebook.columns["rare"].high is None
    assert Codebook.model_validate_json(codebook.model_dump_json()) == codebook


def test_an_answer_adds_to_what_the_cohort_says(tmp_path):
    cohort = Cohort(stays=tmp_path, missing=["-1"], text=["a"])
    answer = Remedy("", {"missing": {"pack years": ["999"]}, "text": ["b"]})
    wanted = {"missing": {"": ["-1"], "pack years": ["999"]}, "text": ["a", "b"]}
    assert tomllib.loads("\n".join(answer.lines(cohort))) == wanted
    assert answer.apply(cohort).model_dump(include=set(wanted)) == wanted
