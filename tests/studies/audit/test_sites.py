"""Sites that record a column in another way stop a study by site, and sound sites do not."""

import tomllib

import numpy as np
import pandas as pd
import pytest

from cts_core import Study
from cts_core.data.periods import before, in_order
from cts_core.issues import as_toml
from cts_core.review import review
from tests.cohorts import cohort_of


def patients(n_sites=6, size=200, seed=0):
    draw = np.random.default_rng(seed)
    count = n_sites * size
    columns = {
        "hospital": np.repeat([f"H{site}" for site in range(n_sites)], size),
        "marker": draw.lognormal(0, 0.4, count).round(3),
        "skewed": np.where(draw.random(count) < 0.2, 100, 1) * draw.lognormal(0, 0.2, count).round(2),
        "probe": draw.normal(37, 0.7, count).round(1),
        "weight": draw.normal(78, 13, count).round(1),
        "creatinine": draw.lognormal(0, 0.3, count).round(2),
        "sex": draw.choice(["F", "M"], count),
        "shock": 1 * (draw.random(count) < 0.1),
        "grade": draw.choice([1, 2, 3, 4], count, p=[0.7, 0.2, 0.07, 0.03]),
        "visits": draw.poisson(0.7, count),
        "died": 1 * (draw.random(count) < 0.3),
    }
    return pd.DataFrame(columns)


def study_of(folder, stays):
    cohort = cohort_of(folder, stays, site="hospital")
    return Study(methods=["as-is"], cohort=cohort, target={"outcomes": ["died"]}, protocol={"kind": "by-site"})


def changed(stays, name, change, *sites):
    column = stays[name].astype(object)
    return stays.assign(**{name: column.mask(stays["hospital"].isin(sites), stays[name].map(change))})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "change", "code"),
    [
        ("marker", lambda value: value * 88.4, "site-scale"),
        ("marker", lambda value: value / 1000, "site-scale"),
        ("probe", lambda value: value * 1.8 + 32, "site-scale"),
        ("weight", lambda value: value * 2.20462, "site-scale"),
        ("sex", {"M": "1", "F": "2"}, "site-codes"),
        ("sex", {"M": "M", "F": "W"}, "site-codes"),
        ("shock", {0: 1, 1: 2}, "site-codes"),
        ("grade", {1: 0, 2: 1, 3: 2, 4: 3}, "site-codes"),
    ],
)
def test_every_answer_settles_it_and_the_first_restores_the_values(tmp_path, name, change, code):
    stays = patients()
    study = study_of(tmp_path, changed(stays, name, change, "H1", "H4"))
    (question,) = review(study).stops
    assert (question.code, question.columns, question.values["sites"]) == (code, (name,), ["H1", "H4"])
    for remedy in question.remedies:
        assert not review(remedy.settle(study, name)).stops
    typed = tomllib.loads("\n".join(as_toml(question.remedies[0])))
    restored = study.cohort.with_(**typed).load().stays[name]
    assert restored.tolist() == (stays[name].tolist() if name == "sex" else pytest.approx(stays[name].tolist(), 0.15))


@pytest.mark.slow
def test_sites_in_two_other_units_are_one_question(tmp_path):
    stays = changed(patients(), "marker", lambda value: value * 100, "H0")
    study = study_of(tmp_path, changed(stays, "marker", lambda value: value / 10, "H5"))
    (question,) = review(study).stops
    assert not review(question.remedies[0].settle(study)).stops


@pytest.mark.slow
def test_a_small_site_whose_values_are_all_impossible_is_converted_and_not_blanked(tmp_path):
    study = study_of(tmp_path, changed(patients(80, 25), "creatinine", lambda value: value * 88.4, "H7"))
    (question,) = review(study).stops
    assert question.remedies[0].settle(study).cohort.load().stays["creatinine"].notna().all()


@pytest.mark.slow
@pytest.mark.parametrize(("n_sites", "size"), [(2, 300), (30, 40), (500, 8)])
def test_sound_sites_ask_nothing(tmp_path, n_sites, size):
    stays = patients(n_sites, size, seed=n_sites)
    draw = np.random.default_rng(1)
    stays["marker"] *= np.repeat(draw.lognormal(0, 0.15, n_sites), size)
    stays["beds"] = np.repeat(draw.integers(50, 2000, n_sites), size)
    if n_sites > 3:
        stays["ward"] = stays["hospital"] + draw.choice(["a", "b"], len(stays))
    assert not [stop for stop in review(study_of(tmp_path, stays)).stops if stop.code.startswith("site")]


def test_codes_that_are_one_number_are_two_sites_periods_or_patients(tmp_path):
    codes = ["1.1", "1.10", "1.2", "1.9"]
    stays = {"hospital": codes, "wave": codes, "person": codes, "marker": codes}
    tables = cohort_of(tmp_path, stays, site="hospital", period="wave", patient="person").load()
    assert tables.stays["hospital"].tolist() == tables.stays["wave"].tolist() == list(tables.patients) == codes
    assert tables.is_numeric("marker")
    assert in_order(codes) == ["1.1", "1.2", "1.9", "1.10"]
    assert before(np.array(codes), "1.9").tolist() == [True, False, True, False]
