"""A borrowed model goes by the user's name for it, and that name is safe in a report and in a path."""

from pathlib import Path
from urllib.parse import unquote

import pytest

from cts_core import Study
from cts_core.studies.run_files import model_path
from cts_core.studies.source_names import model_name

EQUATION = {"link": "logit", "intercept": -3.0, "terms": {"age": 0.03}}


def study_with(**keys) -> Study:
    cohort = {"stays": "stays.csv", "id": "ward id", "period": "admitted"}
    return Study(methods=["as-is"], cohort=cohort, target={"outcomes": ["died"]}, **keys)


@pytest.mark.parametrize(
    ("source", "phrase", "label"),
    [
        ({"where": {"hospital": "A"}}, "the hospital A model", "Hospital A model"),
        ({"where": {"site": "St Mary's"}}, "the St Mary's model", "St Mary's model"),
        ({"where": {"admitted": [2018, 2016, 2017]}}, "the 2016 to 2018 model", "2016 to 2018 model"),
        ({"outcomes": ["aki"]}, "the “aki” model", "Model for aki"),
        ({"cohort": {"stays": "other.csv"}}, "the other cohort's model", "Other cohort's model"),
        ({"score": "vendor_risk"}, "the score “vendor_risk”", "vendor_risk"),
        ({"equation": EQUATION}, "the equation", "Equation"),
        ({"equation": EQUATION | {"title": "Lee"}}, "the equation “Lee”", "Lee"),
        ({"model": "home/me/sepsis.cts"}, "the model “sepsis.cts”", "sepsis.cts"),
    ],
)
def test_a_lone_source_is_named_by_what_it_is(source, phrase, label):
    assert model_name(study_with(source=source), "") == (phrase, label)


@pytest.mark.parametrize("where", [{"admitted": "2019-03-14"}, {"ward id": 4711}, {"ventricular_rhythm": "rare"}])
def test_a_name_holds_no_date_id_or_diagnosis(where):
    assert model_name(study_with(source={"where": where}), "").phrase == "the borrowed model"


def test_a_source_with_a_name_keeps_it():
    study = study_with(sources={"North": {"where": {"hospital": "A"}}, "vendor": {"score": "risk"}})
    assert [model_name(study, name).phrase for name in study.sources] == ["the “North” model", "“vendor”"]


def test_the_name_of_a_source_does_not_steer_a_path():
    assert model_path(Path(), "died", "as-is@Lee et al. (1995)").name == "as-is@Lee et al. (1995).cts"
    path = model_path(Path(), "died", "as-is@../NEWS/2")
    assert (path.parent, unquote(path.stem)) == (Path("models/died"), "as-is@../NEWS/2")
