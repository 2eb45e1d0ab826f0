"""OMOP from files, on a tiny simulated database and on Eunomia."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cts_core import Cohort, InputError, Study, run
from cts_core.features.base import codes_of
from cts_core.outcomes import read_outcome
from tests.io.test_further import codes_seen

BLEEDING = {"bleeding": {"kind": "code", "codes": [100], "within_days": 365}}
TABLES = {
    "cohort": """cohort_definition_id,subject_id,cohort_start_date,cohort_end_date
        4,3,2020-06-01,2020-06-01
        4,1,2020-06-01,2020-06-01
        4,2,2020-06-01,2020-06-01
        4,4,2020-06-01,2020-06-01
        5,9,2020-06-01,2020-06-01""",
    "person": """person_id,gender_concept_id,year_of_birth,month_of_birth,day_of_birth,race_concept_id
        1,8507,1950,6,1,0
        2,8532,1950,6,2,0
        3,8532,1980,,,0
        4,0,1990,1,1,0""",
    "observation_period": """person_id,observation_period_start_date,observation_period_end_date
        1,2010-01-01,2022-01-01
        2,2010-01-01,2020-06-11
        2,2020-07-01,2022-01-01
        3,2010-01-01,2020-06-21
        4,2021-01-01,2022-01-01""",
    "death": """person_id,death_date
        3,2020-06-21""",
    "condition_occurrence": """person_id,condition_concept_id,condition_start_date,condition_start_datetime
        1,101,2021-06-01,2021-06-01 00:00:00
        1,200,2019-01-01,
        1,0,2019-01-01,
        2,100,2020-08-01,
        2,200,2020-06-01,2020-06-01 00:00:00
        3,200,2020-06-02,2020-06-02 00:00:00
        9,200,2019-01-01,""",
    "measurement": "person_id,measurement_concept_id,measurement_date,"
    """value_as_number,unit_concept_id,operator_concept_id,value_as_concept_id
        1,300,2020-05-01,1.5,400,4172703,
        2,300,2020-05-01,0.5,,4171756,0
        3,301,2020-05-01,,,,500""",
    "concept": """concept_id,concept_name,concept_code
        100,Bleeding,1
        101,Bleeding ulcer,2
        200,Asthma,3
        300,Marker,4
        301,Culture,5
        400,milligram per deciliter,mg/dL
        500,Positive,6""",
    "concept_ancestor": """ancestor_concept_id,descendant_concept_id
        100,101""",
}


@pytest.fixture
def folder(tmp_path):
    for name, text in TABLES.items():
        header, *rows = map(str.strip, text.splitlines())
        (tmp_path / f"{name.upper()}.csv").write_text("\n".join([header.upper(), *rows]))
    return tmp_path


def test_the_predictors_bear_their_concepts_names(folder):
    tables = Cohort(stays=folder, omop={"cohort": 4}).load()
    assert tables.stays.index.tolist() == ["1-1", "2-1", "3-1", "4-1"]
    assert tables.stays["age"].tolist() == [70, 69, 39, 30]
    assert tables.stays["sex"].tolist()[:3] == ["MALE", "FEMALE", "FEMALE"] and pd.isna(tables.stays["sex"].iloc[3])
    assert codes_seen(tables, "conditions") == [{"Asthma"}, {"Asthma"}, set(), set()]
    assert codes_seen(tables, "tests") == [{"Marker"}, {"Marker"}, {"Culture, Positive"}, set()]
    assert tables.series == ["Marker (mg/dL)"] and tables.events["value"].tolist() == [1.5, 0.5]
    assert [(issue.code, issue.values["count"]) for issue in tables.issues] == [("rows-lost", 1), ("values-lost", 1)]


def test_descendants_count_and_observation_and_death_end_follow_up(folder):
    cohort = Cohort(stays=folder, omop={"cohort": 4}, outcomes=BLEEDING)
    tables = cohort.load()
    outcome = read_outcome(cohort, tables, "bleeding")
    np.testing.assert_array_equal(outcome.status, [1, 0, 2, np.nan])
    assert tables.followed[cohort.outcomes["bleeding"].sought].meaning == "That is 'Bleeding', with all descendants."
    assert outcome.time[:3].tolist() == [365, 10, 20]
    assert set(cohort.predictors(tables)) - {"cohort_start_date"} == {
        "age",
        "sex",
        "conditions",
        "tests",
        "Marker (mg/dL)",
    }


def test_a_look_back_and_an_ignored_concept(folder):
    cohort = Cohort(
        stays=folder, omop={"cohort": 4}, tables={"conditions": {"lookback_days": 30}}, ignore=["tests: Marker"]
    )
    tables = cohort.load()
    assert codes_seen(tables, "conditions") == [set(), {"Asthma"}, set(), set()]
    assert tables.codes["tests"].names == ("301.500",)


def test_a_concept_is_the_same_feature_under_another_name(folder):
    before = codes_of(Cohort(stays=folder, omop={"cohort": 4}).load())
    (folder / "CONCEPT.csv").write_text((folder / "CONCEPT.csv").read_text().replace("Asthma", "Bronchial asthma"))
    after = codes_of(Cohort(stays=folder, omop={"cohort": 4}).load())
    assert after.columns == before.columns and after.columns[0].subject == "conditions: Bronchial asthma"


def test_dataframes_and_parquet_are_read_alike(folder, tmp_path_factory):
    frames = {path.stem: pd.read_csv(path) for path in folder.iterdir()}
    other = tmp_path_factory.mktemp("parquet")
    for name, frame in frames.items():
        frame.rename(columns=str.lower).to_parquet(other / f"{name.lower()}.parquet")
    first, *rest = (
        Cohort(stays=each, omop={"cohort": 4}, outcomes=BLEEDING).load() for each in (folder, frames, other)
    )
    for tables in rest:
        pd.testing.assert_frame_equal(tables.stays, first.stays)
        pd.testing.assert_frame_equal(tables.events, first.events)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda folder: (folder / "PERSON.csv").unlink(), "lack PERSON"),
        (lambda folder: (folder / "CONCEPT_ANCESTOR.csv").unlink(), "descendants would be missed"),
        (
            lambda folder: (folder / "CONCEPT_ANCESTOR.csv").write_text(TABLES["concept_ancestor"].split()[0]),
            "or empty",
        ),
        (lambda folder: (folder / "DEATH.csv").write_text("person_id\n1"), "DEATH has no column death_date"),
        (lambda folder: (folder / "DEATH.csv").write_text("person_id,death_date\n1,3/4/20"), "death_date of DEATH"),
        (lambda folder: (folder / "death.tsv").write_text("person_id\tdeath_date"), "DEATH is there twice"),
    ],
)
def test_a_faulty_export_is_named(folder, change, cause):
    change(folder)
    with pytest.raises(InputError, match=cause):
        Cohort(stays=folder, omop={"cohort": 4}, outcomes=BLEEDING).load()


def test_an_unknown_cohort_lists_the_known_ones(folder):
    with pytest.raises(InputError, match="It has the cohorts 4, 5"):
        Cohort(stays=folder, omop={"cohort": 1}).load()
    with pytest.raises(InputError, match="`omop`"):
        Cohort(stays=folder).load()


@pytest.mark.slow
@pytest.mark.skipif("CTS_DATA" not in os.environ, reason="CTS_DATA is not set")
def test_bleeding_in_eunomia_is_found_and_its_model_scores_the_folder():
    data = Path(os.environ["CTS_DATA"], "omop")
    study = Study.load(Path(__file__).parents[2] / "benchmarks/studies/omop-bleeding.toml").relocated(lambda _: data)
    results = run(study.with_(methods=["xgboost"], protocol={"kind": "holdout", "fractions": [1.0]}))
    assert study.cohort.load().stays["bleeding"].agg(["count", "sum"]).tolist() == [2630, 479]
    assert results.relevance["variable"].iloc[0] == "conditions: Peptic ulcer"
    risks = results.model("bleeding", "xgboost").predict(data).set_index("id")["prediction"]
    tested = results.predictions.set_index("id")["prediction"]
    np.testing.assert_allclose(risks[tested.index], tested, atol=1e-5)
