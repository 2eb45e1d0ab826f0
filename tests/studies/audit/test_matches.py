"""Matches made by hand, and codes that differ, against a source cohort, a source model and the last export."""

import numpy as np
import pandas as pd
import pytest

from cts_core import Study, run
from cts_core.checks.exports import rescaled
from cts_core.data.codebook import describe
from cts_core.review import review
from cts_core.studies.design import design
from tests.cohorts import cohort_of

pytestmark = pytest.mark.slow


def patients(seed, count=400):
    draw = np.random.default_rng(seed)
    columns = {
        "age": draw.normal(60, 12, count).round(1),
        "probe": draw.normal(37, 0.8, count).round(),
        "sex": draw.choice(["F", "M"], count),
        "shock": 1 * (draw.random(count) < 0.2),
        "died": 1 * (draw.random(count) < 0.3),
    }
    return pd.DataFrame(columns)


def fahrenheit(stays):
    return stays.assign(t1=stays["probe"] * 1.8 + 32).drop(columns="probe"), {"match": {"t1": "probe"}}


def numbered_sex(stays):
    return stays.assign(sex=stays["sex"].map({"M": 1, "F": 2})), {}


def numbered_gender(stays):
    return numbered_sex(stays)[0].rename(columns={"sex": "gender"}), {}


def shifted_flag(stays):
    return stays.assign(shock=stays["shock"] + 1), {}


CHANGES = pytest.mark.parametrize("change", [fahrenheit, numbered_sex, numbered_gender, shifted_flag])


def study_of(cohort, source=None, method="as-is"):
    protocol = {"fractions": [1.0], "repeats": 1}
    return Study(methods=[method], cohort=cohort, target={"outcomes": ["died"]}, source=source, protocol=protocol)


def after_first_answer(study):
    """There must be one question, which each of its answers settles."""
    (question,) = review(study).stops
    answered = [remedy.settle(study, question.variable) for remedy in question.remedies]
    assert not any(review(each).stops for each in answered)
    return answered[0]


@CHANGES
def test_a_source_cohort_is_brought_to_the_targets_scale_and_codes(tmp_path, change):
    theirs = patients(1)
    stays, keys = change(theirs)
    source = {"cohort": cohort_of(tmp_path, stays, name="source", **keys)}
    study = after_first_answer(study_of(cohort_of(tmp_path, patients(0)), source))
    read = design(study).sources[""].dataset.inputs.stays
    assert read["sex"].tolist() == theirs["sex"].tolist()
    np.testing.assert_allclose(read[["probe", "shock"]], theirs[["probe", "shock"]], atol=1e-4)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    run(study_of(cohort_of(folder, patients(0)), method="linear"), folder / "out")
    return {"model": str(folder / "out/models/died/linear.cts")}


@CHANGES
def test_a_source_model_reads_the_target_as_it_was_trained(tmp_path, model, change):
    stays, keys = change(patients(1))
    study = after_first_answer(study_of(cohort_of(tmp_path, stays, **keys), model))
    clean = study_of(cohort_of(tmp_path, patients(1), name="clean"), model)
    risks = [run(each, tmp_path / name).predictions["prediction"] for name, each in (("a", study), ("b", clean))]
    np.testing.assert_allclose(*risks, atol=1e-4)


@pytest.mark.parametrize("first_id", [0, 1000])
def test_a_newer_export_is_brought_back_to_the_cohorts_codes(tmp_path, first_id):
    stays = patients(0).assign(id=range(400))
    old = cohort_of(tmp_path, stays)
    new = cohort_of(tmp_path, numbered_sex(stays)[0].assign(id=stays["id"] + first_id), name="newer")
    (question,) = rescaled(old, describe(old, old.load()), old.read(), new.read())
    assert question.remedies[0].apply(new).load().stays["sex"].tolist() == stays["sex"].tolist()
