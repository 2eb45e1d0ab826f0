import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from cts_core.data import simulated
from cts_core.data.simulated import NOISE, OUTCOMES, PHENOTYPES, PLANTED, simulate, true_mortality_risk, write_cohort
from cts_core.errors import InputError
from cts_core.parts import digest


@pytest.fixture(scope="module")
def tables():
    return simulate(8000, seed=1)


def test_the_seed_fixes_the_cohort():
    assert digest(simulate(50, 3)) == digest(simulate(50, 3)) != digest(simulate(50, 4))


def test_it_has_two_hospitals_eight_years_and_repeat_stays(tables):
    assert set(tables.stays["hospital"]) == {"A", "B"}
    assert tables.stays["year"].nunique() == 8
    assert len(set(tables.patients)) < len(tables)
    assert len(PHENOTYPES) == 25
    assert tables.stays.index.str.startswith(simulated.ID_PREFIX).all()
    assert {name for weights in PLANTED.values() for name in weights} | set(NOISE) <= set(tables.variables)


def test_deaths_follow_the_true_risk_and_become_rarer(tables):
    risk, died = true_mortality_risk(8000, seed=1), tables.stays["mortality"]
    for _, group in died.groupby(pd.qcut(risk, 5), observed=True):
        assert group.mean() == pytest.approx(risk[group.index].mean(), abs=0.035)
    by_year = died.groupby(tables.stays["year"]).mean()
    assert by_year.iloc[0] > 1.8 * by_year.iloc[-1]


def test_planted_variables_predict_and_noise_does_not(tables):
    def auroc(variable):
        early = tables.events[(tables.events["variable"] == variable) & (tables.events["hour"] <= 24)]
        level = early.groupby("stay")["value"].mean()
        return roc_auc_score(tables.stays["mortality"].iloc[level.index], level)

    assert auroc("lactate") > 0.7
    assert auroc("magnesium") == pytest.approx(0.5, abs=0.035)


@pytest.mark.parametrize("layout", ["long", "wide"])
def test_the_files_read_back_as_the_same_cohort(tmp_path, layout):
    cohort = write_cohort(tmp_path, 60, seed=2, layout=layout)
    made, read = simulate(60, 2), cohort.load()
    assert set(OUTCOMES) <= cohort.excluded()
    assert list(read.patients) == list(made.patients)
    np.testing.assert_array_equal(read.stays[list(OUTCOMES)], made.stays[list(OUTCOMES)])

    def entries(tables):
        rows = tables.events.itertuples(index=False)
        return sorted((v, s, h, tables.levels[v][int(x)] if v in tables.levels else x) for s, h, v, x in rows)

    assert entries(read) == entries(made)


def test_an_impossible_size_is_refused():
    with pytest.raises(InputError, match="between 1 and"):
        simulate(0)
