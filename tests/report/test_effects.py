"""The printed effects of a regression are those of statsmodels, in readable units."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from cts_core import run
from cts_core.models.equation import Equation
from cts_core.report import effects
from cts_core.report.pdf import compose
from cts_core.report.public import public
from cts_core.studies.equations import equation_path
from cts_core.studies.study import Reporting
from tests.studies.test_equations import cohort_in, study_of

VARIABLES = ["age", "ward", "diabetes", "rare"]


def results_of(folder, **settings):
    cohort = cohort_in(folder, variables=VARIABLES)
    study = study_of(cohort, "ill", methods=["regression", "linear"], settings={"regression": settings})
    return pd.read_csv(cohort.stays), run(study, folder / "run")


def test_ratios_are_per_a_round_step_and_against_the_commonest_category(tmp_path):
    stays, results = results_of(tmp_path, knots=0)
    stays = stays[~stays["id"].isin(results.record.tested["id"].astype(int))]
    stays["blank"], stays["tens"] = 1 * stays["age"].isna(), stays["age"].fillna(stays["age"].median()) / 10
    stays["ward"] = stays["ward"].replace("annex", None).fillna("other")
    reference = smf.logit("ill ~ tens + blank + ward + diabetes", stays).fit(disp=0)
    expected = np.exp(reference.conf_int().assign(ratio=reference.params))

    (exhibit,) = effects.ratios(public(results), "ill", "regression")
    table = exhibit.table.set_index("Predictor")
    names = {"age": "tens", "age is blank": "blank", "ward is b, against a": "ward[T.B]", "diabetes": "diabetes"}
    found = table.loc[list(names), ["Odds ratio low", "Odds ratio high", "Odds ratio"]]
    np.testing.assert_allclose(found, expected.loc[list(names.values())], rtol=1e-4)
    assert table.loc["age", "Compared"] == "per 10 years"
    assert "rare" not in table.index and "rare" in exhibit.caption and "annex" not in table.to_string()
    assert not effects.ratios(results, "ill", "linear") and not effects.curves(results, "ill", "linear")


def test_a_curve_compares_two_patients_and_its_band_closes_at_the_median(tmp_path):
    _, results = results_of(tmp_path, knots=4, shrink=False)
    equation = Equation.load(equation_path(results.folder, "ill", "regression"))
    (curve,) = effects.curves(public(results), "ill", "regression")
    table = curve.table.set_index("Value")
    (median,) = table.index[np.isclose(table["Odds ratio low"], table["Odds ratio high"])]
    risks = pd.Series({age: equation.predict({"age": age, "ward": "A", "diabetes": 0}) for age in table.index})
    odds = risks / (1 - risks)
    assert list(table["Odds ratio"]) == pytest.approx(list(odds / odds[median]), rel=1e-4)


@pytest.mark.slow
def test_the_report_prints_the_ratios_the_plots_and_the_equation(tmp_path):
    _, results = results_of(tmp_path)
    blocks = compose(results, Reporting(sections=["equations"]), None)["body"]
    printed = [(block["kind"], block["title"]) for block in blocks if "title" in block]
    assert printed[:4] == [
        ("table", "Odds ratios for ill"),
        ("figure", "Effects on ill"),
        ("figure", "Effect of each number on ill"),
        ("table", "Equation for ill: Regression with intervals"),
    ]
