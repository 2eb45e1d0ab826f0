"""Whom an equation is meant for, and the closed sets of its flags and categories."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from cts_core import InputError, Model, Study, run
from cts_core.models.equation import Equation
from cts_core.review import review
from cts_core.studies.design import design
from tests.cohorts import cohort_of
from tests.sources.test_equation import COX, DEATH, LOGIT, patients, predictions, study_of, total

GROUPS = {
    ("female", "white"): ("white-women", 0.021),
    ("female", "black"): ("black-women", 0.030),
    ("male", "white"): ("white-men", 0.053),
    ("male", "black"): ("black-men", 0.061),
}


def adults(size=400):
    random = np.random.default_rng(1)
    ranges = {"age": (40, 80), "cholesterol": (130, 321), "hdl": (30, 90), "sbp": (100, 180)}
    ranges |= dict.fromkeys(["treated_hypertension", "smoker", "diabetes"], (0, 2))
    frame = pd.DataFrame({"id": range(size)} | {name: random.integers(*each, size) for name, each in ranges.items()})
    frame["sex"] = random.choice(["female", "male"], size)
    frame["race"] = random.choice(["white", "black"], size)
    return frame.assign(died=1 * (random.random(size) < own_risks(frame)))


def own_risks(frame):
    """Each patient's risk by the guideline's formula for their group."""
    risks = np.full(len(frame), np.nan)
    for (sex, race), (name, _) in GROUPS.items():
        equation = Equation.load(f"pooled-cohort-{name}")
        terms = {text.replace("not ", "1 - "): coefficient for text, coefficient in equation.terms.items()}
        sums = sum(coefficient * frame.eval(text) for text, coefficient in terms.items())
        own = 1 - equation.baseline_survival ** np.exp(sums - equation.centre)
        risks = np.where((frame["sex"] == sex) & (frame["race"] == race), own, risks)
    return risks


def question(study, code, column):
    """The study's one question, each of whose answers must settle it."""
    (asked,) = review(study).stops
    assert (asked.code, asked.variable) == (code, column) and asked.remedies
    for remedy in asked.remedies:
        again = review(remedy.settle(study, column)).stops
        assert (code, column) not in [(each.code, each.variable) for each in again], remedy.label
    return asked


def answered(study, asked, label):
    return next(each for each in asked.remedies if each.label == label).settle(study, asked.variable)


@pytest.mark.parametrize(("sex", "race"), GROUPS)
def test_the_one_choice_gives_the_guidelines_worked_examples(sex, race):
    equation = Equation.load("pooled-cohort")
    patient = equation.example.values | {"sex": sex, "race": race}
    name, risk = GROUPS[sex, race]
    assert equation.predict(patient) == pytest.approx(risk, abs=0.0009)
    assert equation.predict(patient) == pytest.approx(Equation.load(f"pooled-cohort-{name}").predict(patient))
    for change in ({"age": 39}, {"cholesterol": 321}, {"hdl": 19}, {"sbp": 201}, {"race": "other"}, {"smoker": 2}):
        assert np.isnan(equation.predict(patient | change))


def test_each_patient_gets_their_own_equation_and_the_rest_are_counted_out(tmp_path):
    frame = adults()
    local = frame.replace({"female": "F", "male": "M", "black": "African American"})
    local.loc[:49, "age"] = 25
    local.loc[50:79, "race"] = "Other"
    study = study_of(tmp_path, "pooled-cohort", local)
    found = review(study)
    assert not found.stops and not any(each.assumed or each.code == "lost-stays" for each in found.findings)
    assert [count for _, count in found.design.target.tables.flow] == [400, 370, 320]
    np.testing.assert_allclose(predictions(study), own_risks(frame)[80:])


def test_a_range_is_in_the_equations_unit(tmp_path):
    frame = adults()
    frame.loc[:9, "cholesterol"] = 340
    frame["cholesterol"] = frame["cholesterol"].clip(lower=135).replace(320, 315) / 38.67
    assert len(design(study_of(tmp_path, "pooled-cohort", frame)).target.tables) == 390


def test_one_groups_equation_keeps_to_that_group_and_states_what_it_assumes(tmp_path):
    frame = adults()
    found = review(study_of(tmp_path, "pooled-cohort-white-men", frame.drop(columns="race")))
    assert not found.stops and len(found.design.target.tables) == (frame["sex"] == "male").sum()
    assert [each.values["values"] for each in found.findings if each.assumed] == [["white"]]
    men = study_of(tmp_path, "pooled-cohort-white-women", frame.drop(columns="race").assign(sex="male"))
    remedies = question(men, "equation-scope", None).remedies
    assert [each.keys for each in remedies] == [{"equation": "pooled-cohort-white-men"}]


@pytest.mark.slow
def test_a_column_that_may_be_the_sex_is_asked_about_and_so_are_its_codes(tmp_path):
    frame = adults().assign(race="white")
    local = frame.drop(columns="sex").assign(gender=1 + (frame["sex"] == "female"))
    study = study_of(tmp_path, "pooled-cohort-white-men", local)
    study = answered(study, review(study).stops[0], "It is the column 'gender'")
    study = answered(study, question(study, "equation-coding", "gender"), "2 means female; 1 means male")
    np.testing.assert_allclose(predictions(study), own_risks(frame)[frame["sex"] == "male"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("no", "yes", "label"),
    [
        ([2], 1, "1 means yes; 2 means no"),
        ([0, 1], 2, "2 means yes; 0 and 1 mean no"),
        (["never", "former"], "current", "current means yes; former and never mean no"),
    ],
)
def test_a_flag_with_other_values_is_a_question_whose_answer_recodes_it(tmp_path, no, yes, label):
    frame = adults()
    local = frame.assign(smoker=np.where(frame["smoker"], yes, np.resize(no, len(frame))))
    study = study_of(tmp_path, "pooled-cohort", local)
    study = answered(study, question(study, "equation-coding", "smoker"), label)
    np.testing.assert_allclose(predictions(study), own_risks(frame))


@pytest.mark.slow
def test_a_race_without_a_meaning_is_a_question_unless_it_is_outside_the_target(tmp_path):
    frame = adults()
    frame.loc[:39, "race"] = "Asian"
    study = study_of(tmp_path, "pooled-cohort", frame)
    asked = question(study, "equation-coding", "race")
    assert len(predictions(answered(study, asked, "Asian means other"))) == 360
    as_white = predictions(answered(study, asked, "Asian means white"))
    np.testing.assert_allclose(as_white, own_risks(frame.replace("Asian", "white")))
    (lost,) = review(answered(study, asked, "Asian means not recorded")).stops
    assert (lost.code, lost.columns) == ("lost-stays", ("race",))
    assert not review(study.with_(target={"outcomes": ["died"], "where": {"race": ["white", "black"]}})).stops


def test_1_and_2_under_a_bare_term_are_asked_about_though_no_flag_is_declared(tmp_path):
    frame = patients().assign(smoker=np.resize([1, 2, 2], 400))
    equation = LOGIT | {"terms": LOGIT["terms"] | {"smoker": 0.3}}
    study = study_of(tmp_path, equation, frame)
    asked = question(study, "equation-coding", "smoker")
    for label, values in {
        "1 means yes; 2 means no": 2 - frame["smoker"],
        asked.remedies[-1].label: frame["smoker"],
    }.items():
        np.testing.assert_allclose(predictions(answered(study, asked, label)), expit(total(frame) - 4 + 0.3 * values))
    assert not review(study_of(tmp_path, LOGIT | {"terms": {"smoker == 1": 0.3, "age": 0.04}}, frame)).stops


def test_a_stay_whose_scope_is_not_known_is_lost_and_not_counted_out(tmp_path):
    frame = patients().assign(statin=np.resize([0, 0, 1, np.nan], 400))
    (lost,) = review(study_of(tmp_path, LOGIT | {"applies_to": "not statin"}, frame)).stops
    assert (lost.code, lost.columns, lost.values["lost"], lost.values["stays"]) == ("lost-stays", ("statin",), 100, 300)


def test_another_spelling_a_unit_and_a_horizon_are_questions(tmp_path):
    frame = patients()
    expected = expit(total(frame) - 4)
    study = study_of(tmp_path, frame=frame.replace({"F": "Female", "M": "Male"}))
    study = question(study, "equation-spelling", "sex").remedies[0].settle(study)
    np.testing.assert_allclose(predictions(study), expected)
    local = frame.drop(columns="creatinine").assign(kr=frame["creatinine"] * 88.4)
    study = study_of(tmp_path, LOGIT | {"units": {"creatinine": "mg/dL"}}, local, columns={"creatinine": "kr"})
    study = question(study, "equation-unit", "kr").remedies[0].settle(study)
    np.testing.assert_allclose(predictions(study), expected, rtol=1e-3)
    study = study_of(tmp_path, COX | {"horizon": 1.5}, outcome="death", outcomes={"death": DEATH})
    question(study, "equation-horizon", "death")


@pytest.mark.parametrize("keys", [{"flags": ["smoker"]}, {"ranges": {"age": [79, 40]}}, {"applies_to": "age >"}])
def test_a_mistake_in_the_scope_is_refused(keys):
    with pytest.raises(InputError):
        Equation.parse(LOGIT | keys)


@pytest.mark.slow
def test_saved_models_and_written_equations_keep_the_scope(tmp_path):
    frame = adults(800)
    frame = frame.assign(diabetes=2 - frame["diabetes"], sex=frame["sex"].str[0].str.upper())
    columns = {"diabetes": {"value": "diabetes", "values": {"1": "yes", "2": "no"}}}
    study = study_of(tmp_path, "pooled-cohort", frame, columns=columns)
    methods = ["as-is", "recalibrated", "revised"]
    models = run(study.with_(methods=methods), tmp_path / "run").folder / "models" / "died"
    new = frame[:30].drop(columns="died").assign(id=range(1000, 1030))
    for row, (name, value) in enumerate({"age": 25, "race": "Asian", "smoker": 2, "diabetes": 0}.items()):
        new.loc[row, name] = value
    new.to_csv(tmp_path / "new.csv", index=False)
    for method in methods:
        scored = Model.load(models / f"{method}.cts").predict(tmp_path / "new.csv")
        assert scored["prediction"].isna().tolist() == [True] * 4 + [False] * 26
        assert "age from 40 to 79" in scored["problem"][0]
        written = Equation.load(models / f"{method}.toml")
        assert (written.horizon, written.ranges["age"]) == (10, (40, 79))
        assert written.flags == ["treated_hypertension", "smoker"] and written.categories["diabetes"] == ["1", "2"]
        by_hand = [written.predict(patient) for patient in new.to_dict("records")]
        np.testing.assert_allclose(by_hand, scored["prediction"], atol=1e-5)

    (tmp_path / "elsewhere").mkdir()
    others = frame[:300].assign(id=range(2000, 2300), sbp=frame["sbp"] + 1, age=frame["age"] - 5)
    cohort = cohort_of(tmp_path / "elsewhere", others, variables=list(new)[1:])
    study = Study(methods=["as-is"], cohort=cohort, target={"outcomes": ["died"]})
    again = design(study.with_(source={"equation": str(models / "as-is.toml")}))
    assert len(again.target.tables) == (others["age"] >= 40).sum()
    with pytest.raises(InputError, match="age from 40 to 79"):
        design(study.with_(source={"model": str(models / "as-is.cts")}))
