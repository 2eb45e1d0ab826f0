"""Every regression is written as an equation, which gives the same predictions when it is read back."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from cts_core import Study, run
from cts_core.features.base import Inputs
from cts_core.models.equation import Equation
from cts_core.report import equations
from cts_core.report.public import public
from cts_core.studies.design import design
from cts_core.studies.equations import equation_path
from tests.cohorts import cohort_of

ONCE = {"kind": "holdout", "fractions": [1.0], "repeats": 1}
FOLLOWED = {"kind": "time-to-event", "column": "days", "unit": "days", "status": "end", "values": ["died"]}
DEFINED = {
    "death": FOLLOWED | {"horizon": 30, "censored": ["lost", "moved"]},
    "death first": FOLLOWED | {"horizon": 30, "competing": ["moved"]},
}
VARIABLES = ["age", "Body weight", "creatinine", "ward", "diabetes", "rare", "pulse", "rhythm"]
TERMS = {"if_blank(age, 60)": 0.02, 'if_blank(ward == "B", 0)': 0.3, "if_blank(`pulse (last)`, 80)": 0.01}
PUBLISHED = {
    "ill": {"link": "logit", "intercept": -3, "terms": TERMS},
    "cost": {"link": "identity", "intercept": 3, "terms": TERMS},
    **dict.fromkeys(DEFINED, {"link": "cox", "baseline_survival": 0.95, "terms": TERMS}),  # noqa: RUF024
}


def cohort_in(folder, seed=0, size=400, change=lambda stays: stays, **keys):
    random = np.random.default_rng(seed)
    age, pulse, creatinine = (
        random.normal(62, 12, size).round(),
        random.normal(85, 15, size),
        random.lognormal(0, 0.3, size),
    )
    ward, diabetes = random.choice(["A", "B", 'C "2"'], size, p=[0.5, 0.3, 0.2]), 1 * (random.random(size) < 0.3)
    risk = 0.05 * (age - 62) + 0.03 * (pulse - 85) + 0.8 * (ward == "B") + 0.7 * diabetes + creatinine - 1
    times = random.exponential([60 * np.exp(-risk), np.full(size, 90), np.full(size, 120)])
    stays = pd.DataFrame({"id": np.arange(size) + 1000 * seed, "age": age, "ward": ward, "diabetes": diabetes})
    stays["Body weight"], stays["creatinine"] = random.normal(80, 12, size).round(1), creatinine.round(2)
    stays["ill"], stays["cost"] = 1 * (random.random(size) < expit(risk - 1)), risk + random.gamma(4, 1, size)
    stays["days"], stays["end"] = times.min(axis=0).round(2), np.array(["died", "moved", "lost"])[times.argmin(axis=0)]
    stays["rare"] = 1 * (np.arange(size) < 4)
    stays.loc[:1, "ward"] = "annex"
    for name in ("age", "ward", "creatinine"):
        stays.loc[random.random(size) < 0.1, name] = None
    events = []
    for row, stay in enumerate(stays["id"]):
        hours = random.uniform(0, 30, random.integers(0, 5)).round(1)
        events += [(stay, hour, "pulse", round(pulse[row] + random.normal(0, 5))) for hour in hours]
        events += [(stay, hour, "rhythm", random.choice(["sinus", "af"]) if row % 130 else "paced") for hour in hours]
    return cohort_of(folder, change(stays), events, **{"variables": VARIABLES, "window_hours": 24} | keys)


def study_of(cohort, outcome, **keys):
    cohort = cohort.with_(outcomes={outcome: DEFINED[outcome]} if outcome in DEFINED else {})
    return Study.parse({"cohort": cohort, "target": {"outcomes": outcome}, "protocol": ONCE} | keys)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return cohort_in(tmp_path_factory.mktemp("cohort"))


def assert_reads_back(study, results, method):
    (outcome,) = results.outcomes
    source = {"equation": Equation.load(equation_path(results.folder, outcome, method))}
    with pytest.MonkeyPatch.context() as patch:  # A workspace that knows its run would refuse these patients.
        patch.setenv("CTS_HOME", str(results.folder.parent / "another workspace"))
        plan = design(study.with_(methods=["as-is"], source=source))
    fitted, tables = plan.sources[""].fitted, plan.target.inputs
    whole = plan.target.tables.at_hour(24).predictors(tables.variables)
    again = pd.Series(fitted.predict(Inputs.of(whole, fitted.views())), tables.stays.index)
    stored = results.predictions.query("method == @method").set_index("id")["prediction"]
    assert len(again) == 400 and stored.std() > 0.03
    np.testing.assert_allclose(again[stored.index], stored, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("outcome", PUBLISHED)
def test_each_regression_reads_back_with_the_same_predictions(outcome, cohort, tmp_path):
    methods = ["as-is", "recalibrated", "revised", "linear", "regression"]
    study = study_of(cohort, outcome, methods=methods, source={"equation": PUBLISHED[outcome]})
    results = run(study, tmp_path)
    assert equations.methods_with_equation(results, outcome) == methods
    for method in methods:
        assert_reads_back(study, results, method)
        assert len(equations.equation(public(results), outcome, method).table) >= 3


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"bends": True, "features": "rich"}, {"features": "subwindows"}])
def test_so_do_other_summaries_and_bent_slopes(settings, cohort, tmp_path):
    study = study_of(cohort, "ill", methods=["linear"], settings={"linear": settings})
    assert_reads_back(study, run(study, tmp_path), "linear")


@pytest.mark.slow
@pytest.mark.parametrize("outcome", PUBLISHED)
def test_so_do_splines_whose_table_has_plain_numbers_and_the_intercept_or_baseline(outcome, cohort, tmp_path):
    study = study_of(cohort, outcome, methods=["regression"], settings={"regression": {"knots": 4}})
    results = run(study, tmp_path)
    assert_reads_back(study, results, "regression")
    table = equations.equation(public(results), outcome, "regression").table.set_index("Predictor")
    equation = Equation.load(equation_path(tmp_path, outcome, "regression"))
    printed = table["Coefficient"].str.replace("−", "-").astype(float)
    if equation.link != "cox":
        assert printed["Intercept"] == pytest.approx(equation.intercept, rel=1e-5)
    elif equation.baseline_hazards:
        assert printed["Baseline hazard, interval 2"] == pytest.approx(equation.baseline_hazards[1][0], rel=1e-5)
    else:
        assert printed["Baseline survival at 30 days"] == pytest.approx(equation.baseline_survival, rel=1e-5)
    assert list(table.loc[["age", "creatinine″"], "Unit"]) == ["years", "mg/dL"]
    assert not re.search(r"tanh|if_blank|\de[-+−]\d", table.to_string())


def test_a_published_equation_is_printed_with_its_units_and_without_exponents(cohort, tmp_path):
    terms = {"if_blank(age, 60)**2": 0.00001, "if_blank(age / creatinine, 60)": -2e-7}
    source = {"equation": {"link": "logit", "intercept": -0.5, "terms": terms}}
    results = run(study_of(cohort, "ill", methods=["as-is"], source=source), tmp_path)
    table = equations.equation(results, "ill", "as-is").table
    assert list(table["Coefficient"]) == ["−0.5", "0.00001", "−0.0000002"]
    assert list(table["Unit"]) == ["", "years", "age in years, creatinine in mg/dL"]


@pytest.mark.parametrize(("method", "settings"), [("linear", {}), ("regression", {"knots": 3})])
def test_a_recalibrated_model_file_is_written_in_the_local_names_and_units(method, settings, cohort, tmp_path):
    run(study_of(cohort, "ill", methods=[method], settings={method: settings}), tmp_path / "elsewhere")

    def localise(stays):
        stays = stays.drop(columns="Body weight").rename(columns={"ward": "unit of care"})
        return stays.assign(creatinine=stays["creatinine"] * 88.4).replace({"unit of care": {"B": "Birch"}})

    variables = ["age", "creatinine", "unit of care", "diabetes", "pulse"]
    match = {"unit of care": {"to": "ward", "values": {"Birch": "B"}}}
    local = cohort_in(tmp_path, 1, change=localise, variables=variables, match=match)
    source = {"model": str(tmp_path / "elsewhere" / "models" / "ill" / f"{method}.cts")}
    study = study_of(local, "ill", methods=["recalibrated"], source=source)
    results = run(study, tmp_path / "here")
    assert_reads_back(study, results, "recalibrated")
    assert Equation.load(equation_path(results.folder, "ill", "recalibrated")).units["creatinine"] == "µmol/L"


def test_the_printed_ratios_are_those_between_two_patients_and_rare_terms_stay_out_of_the_report(cohort, tmp_path):
    results = run(
        study_of(cohort.with_(variables=["age", "ward", "diabetes", "rare"]), "ill", methods=["linear"]), tmp_path
    )
    table = equations.equation(results, "ill", "linear").table.set_index("Predictor")
    equation = Equation.load(equation_path(tmp_path, "ill", "linear"))
    age = float(table.loc["age", "Per"].removeprefix("1 year, at "))
    usual = {"age": age, "ward": "A", "diabetes": 0, "rare": 0}
    changes = {"age": {"age": age + 1}, "diabetes": {"diabetes": 1}, "ward is b, against a": {"ward": "B"}}
    for row, change in changes.items():
        one, other = equation.predict(usual | change), equation.predict(usual)
        assert float(table.loc[row, "Odds ratio"]) == pytest.approx(one / (1 - one) * (1 - other) / other, abs=6e-4)
    printed = equations.equation(public(results), "ill", "linear")
    assert "rare" in table.index and "rare" not in printed.table.to_string() and "not printed: 1" in printed.caption
    assert "annex" not in equation.to_toml()
