"""Repeating a study without some of its predictors."""

import pandas as pd
import pytest

from cts_core import Study
from cts_core.errors import InputError
from cts_core.studies.design import design


def study_of(folder, cohort, **keys) -> Study:
    rows = range(200)
    columns = {"age": [40 + n % 37 for n in rows], "marker": [n % 11 / 3 for n in rows], "ward": ["A", "B"] * 100}
    stays = pd.DataFrame(columns | {"risk": [0.1 + n % 7 / 10 for n in rows], "died": [n % 3 // 2 for n in rows]})
    stays.to_csv(folder / "stays.csv", index=False)
    values = {"methods": ["linear"], "cohort": {"stays": folder / "stays.csv", **cohort}}
    return Study(**values | keys, target={"outcomes": ["died"]})


@pytest.mark.parametrize("cohort", [{"variables": ["age", "marker", "ward"]}, {"ignore": ["risk"]}])
def test_a_predictor_is_left_out_however_the_study_names_its_predictors(tmp_path, cohort):
    study = study_of(tmp_path, cohort).without("MARKER")
    assert design(study).target.inputs.variables == ["age", "ward"]
    assert study.without("marker") == study


def test_leaving_out_the_only_variable_lets_no_other_column_in(tmp_path):
    with pytest.raises(InputError, match="No predictor is left"):
        design(study_of(tmp_path, {"variables": ["age"]}).without("age"))


@pytest.mark.parametrize(
    ("methods", "column"), [(["as-is", "recalibrated"], "age"), (["auto"], "risk"), (["auto"], "died")]
)
def test_a_column_that_would_stay_in_use_is_refused(tmp_path, methods, column):
    study = study_of(tmp_path, {"ignore": []}, methods=methods, source={"score": "risk"})
    with pytest.raises(InputError):
        study.without(column)
