import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from cts_core import InputError, Model, Study, run
from cts_core.features.base import Inputs
from cts_core.studies.audit import audit
from cts_core.studies.design import design
from tests.cohorts import cohort_of
from tests.messages import holding, refused, values_of

ONCE = {"kind": "holdout", "fractions": [1.0], "repeats": 1}
LOGIT = {"link": "logit", "intercept": -4, "terms": {"age": 0.04, "log(creatinine)": 0.8, 'sex == "F"': -0.3}}
COX = {"link": "cox", "baseline_survival": 0.9, "centre": 2.4, "terms": LOGIT["terms"]}
DEATH = {"kind": "time-to-event", "column": "days", "unit": "days", "status": "died", "values": [1], "horizon": 365}


def patients(size=400):
    random = np.random.default_rng(0)
    age, creatinine = random.normal(62, 12, size).round(), random.lognormal(0, 0.4, size).round(2)
    frame = pd.DataFrame({"id": range(size), "age": age, "creatinine": creatinine})
    frame["sex"] = random.choice(["F", "M"], size)
    frame["died"] = 1 * (random.random(size) < expit(total(frame) - 3))
    return frame.assign(days=random.integers(1, 700, size), stay=random.gamma(3, 2, size).round(1))


def total(frame):
    return 0.04 * frame["age"] + 0.8 * np.log(frame["creatinine"]) - 0.3 * (frame["sex"] == "F")


def study_of(folder, equation=LOGIT, frame=None, outcome="died", columns=None, **keys):
    cohort = cohort_of(folder, patients() if frame is None else frame, **{"variables": ["age"]} | keys)
    source = {"equation": equation} | ({"columns": columns} if columns else {})
    study = {"methods": ["as-is"], "cohort": cohort, "target": {"outcomes": outcome}, "protocol": ONCE}
    return Study.parse(study | {"source": source})


def predictions(study):
    plan = design(study)
    fitted, tables = plan.sources[""].fitted, plan.target.tables
    return fitted.predict(
        Inputs.of(tables.at_hour(study.cohort.window_hours).predictors(tables.variables), fitted.views())
    )


def test_each_link_gives_what_a_hand_calculation_does(tmp_path):
    sums = total(patients())
    np.testing.assert_allclose(predictions(study_of(tmp_path)), expit(sums - 4))
    cox = study_of(tmp_path, COX, outcome="death", outcomes={"death": DEATH})
    np.testing.assert_allclose(predictions(cox), 1 - 0.9 ** np.exp(sums - 2.4))
    np.testing.assert_allclose(predictions(study_of(tmp_path, LOGIT | {"link": "identity"}, outcome="stay")), sums - 4)


def test_variables_are_mapped_to_columns_and_converted(tmp_path):
    frame = patients()
    local = frame.drop(columns=["creatinine", "sex"]).assign(kr=frame["creatinine"] * 88.4, woman=frame["sex"] == "F")
    equation = LOGIT | {"units": {"creatinine": "mg/dL"}}
    columns = {"creatinine": {"value": "kr", "unit": "umol/l"}, "sex": 'if(woman, "F", "M")'}
    study = study_of(tmp_path, equation, local, columns=columns)
    np.testing.assert_allclose(predictions(study), expit(total(frame) - 4), rtol=1e-3)
    assert holding(design(study).notes, name="kr", unit="umol/l", wanted="mg/dL")
    with refused(variable="creatinine", column="kr", wanted="mg/dL") as unknown:
        design(study_of(tmp_path, equation, local, columns=columns | {"creatinine": "kr"}))
    assert "unit" not in values_of(unknown.value)
    with refused(variable="creatinine", column="kr", wanted="mg/dL", unit="kg"):
        design(study_of(tmp_path, equation, local, columns=columns | {"creatinine": {"value": "kr", "unit": "kg"}}))


def test_a_unit_that_the_cohort_knows_is_converted_unasked(tmp_path):
    frame = patients()
    local = frame.assign(creatinine=frame["creatinine"] * 88.4)
    study = study_of(tmp_path, LOGIT | {"units": {"creatinine": "mg/dL"}}, local)
    np.testing.assert_allclose(predictions(study), expit(total(frame) - 4), rtol=1e-3)


def test_a_series_is_read_by_a_statistic_up_to_the_prediction_time(tmp_path):
    events = [(row, hour, "lactate", value) for row in range(400) for hour, value in [(1, 1.2 + row % 2), (30, 9)]]
    equation = {"link": "logit", "intercept": 0, "terms": {"`lactate (highest)` > 1.2": 1}}
    found = predictions(study_of(tmp_path, equation, events=events, window_hours=24))
    np.testing.assert_allclose(found, expit(np.arange(400) % 2))
    with pytest.raises(InputError, match="set the prediction time"):
        design(study_of(tmp_path, equation, events=events))
    with pytest.raises(InputError, match=r"which value it takes.*`lactate \(last\)`"):
        design(study_of(tmp_path, equation | {"terms": {"lactate": 1}}, events=events, window_hours=24))


def test_patients_with_a_blank_term_are_left_out_and_counted(tmp_path):
    frame = patients()
    frame.loc[:29, "creatinine"] = np.nan
    tables = design(study_of(tmp_path, frame=frame)).target.tables
    assert tables.flow[-1] == ("Has the values that the equation needs", 370)
    filling = LOGIT | {"terms": {"if_blank(creatinine, 1)": 0.5}}
    assert len(design(study_of(tmp_path, filling, frame)).target.tables) == 400


@pytest.mark.parametrize(
    ("equation", "outcome", "message"),
    [
        (LOGIT | {"terms": {"died": 1}}, "died", "reads 'died', which is an outcome"),
        (COX | {"terms": {"days": 1}}, "death", "reads 'days', which is an outcome"),
        (COX | {"terms": {"weeks": 1}}, "death", "reads 'days', which is an outcome"),
        (LOGIT, "stay", "gives a risk, but the outcome 'stay' is an amount"),
        (LOGIT | {"link": "identity"}, "died", "gives an amount"),
        (COX | {"horizon": 5}, "death", "by 5 years, but the horizon of 'death' is 365 days"),
        (COX | {"link": "logit"}, "died", "belongs to the link 'cox'"),
        (LOGIT | {"link": "cox"}, "death", "needs `baseline_survival`"),
        (LOGIT | {"terms": {"agee": 1}}, "died", "agee"),
        (LOGIT | {"terms": {'sex == "female"': 1}}, "died", "No stay has 'female'"),
        (LOGIT | {"terms": {"age +": 1}}, "died", "cannot be read"),
        (
            LOGIT | {"example": {"values": {"age": 100, "creatinine": 1, "sex": "M"}, "result": 0.4}},
            "died",
            "gives 0.5",
        ),
        ("framingam", "died", "framingam"),
    ],
)
def test_mistakes_are_refused(equation, outcome, message, tmp_path):
    with pytest.raises(InputError, match=message):
        design(study_of(tmp_path, equation, None, outcome, outcomes={"death": DEATH}, derived={"weeks": "days / 7"}))


def test_the_audit_checks_columns_that_only_the_equation_reads(tmp_path):
    frame = patients()
    frame["bill"], frame["grade"] = frame["died"] * 50 + frame["stay"], np.where(frame["id"] % 9, frame["stay"], -999)
    assert not any(each.stops for each in audit(design(study_of(tmp_path, frame=frame))))
    findings = audit(design(study_of(tmp_path, LOGIT | {"terms": {"bill": 0.1, "grade": 0.1}}, frame)))
    stops = {each.variable: each for each in findings if each.stops}
    assert stops.keys() == {"bill", "grade"}
    assert (stops["grade"].code, stops["grade"].values["codes"]) == ("missing-code", ["-999"])
    assert "cannot simply be left out" in stops["bill"].advice
    assert not any("ignore" in remedy.keys for remedy in stops["bill"].remedies)


def test_a_saved_equation_scores_new_patients_but_none_with_a_blank_term(tmp_path):
    results = run(study_of(tmp_path), tmp_path / "run")
    new = patients()[:20].assign(id=range(1000, 1020)).drop(columns=["died", "days", "stay"])
    new.loc[0, "creatinine"] = np.nan
    new.to_csv(tmp_path / "new.csv", index=False)
    scored = Model.load(results.folder / "models" / "died" / "as-is.cts").predict(tmp_path / "new.csv")
    np.testing.assert_allclose(scored["prediction"], expit(total(new) - 4))
    assert "creatinine" in scored["problem"][0]
