"""A model or an equation is not tested on its own training patients, and nobody else is taken for them."""

import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from cts_core import Study, run
from cts_core.models.equation import Equation
from cts_core.models.training_stays import recognised, table_of
from cts_core.studies.design import design
from tests.cohorts import cohort_of, tables_of
from tests.messages import refused

ALL = {"kind": "k-fold", "folds": 2, "fractions": [1.0], "repeats": 1}


def hospital(seed, count=300, prefix=""):
    rng = np.random.default_rng(seed)
    stays = pd.DataFrame({"id": [f"{prefix}{n + 1}" for n in range(count)], "age": rng.integers(20, 95, count)})
    stays["sex"] = rng.choice(["F", "M"], count)
    stays["mass"] = rng.normal(78, 15, count).round(1)
    stays["marker"] = rng.lognormal(0, 0.4, count).round(2)
    stays["pulse"] = rng.normal(85, 15, count).round()
    stays["died"] = (rng.random(count) < expit((stays["age"] - 70) / 20)).astype(int)
    return stays


def known(trained, stays):
    one, two = (tables_of(each.drop(columns=["id", "died"]), ids=each["id"]) for each in (trained, stays))
    return recognised(table_of(one, np.arange(len(one))), two)


@pytest.mark.parametrize("seed", range(20))
def test_training_stays_are_found_among_others_whatever_their_rounding_and_order(seed):
    rng = np.random.default_rng(seed)
    trained = hospital(seed, 600, "a")
    again = trained.sample(rng.choice([2, 5, 40, 600]), random_state=seed).round({"mass": 0, "marker": 1})
    stays = pd.concat([again, hospital(seed + 100, 200, "b")]).sample(frac=1, random_state=seed)
    stays["id"] = stays["id"].str.upper()
    np.testing.assert_array_equal(known(trained, stays), stays["id"].str.startswith("A"))


@pytest.mark.parametrize("seed", range(60))
def test_another_hospital_that_numbers_its_stays_is_not_taken_for_them(seed):
    rng = np.random.default_rng(seed)
    variables = list(rng.permutation(["age", "sex", "mass", "marker", "pulse"])[: rng.integers(1, 6)])
    sizes = rng.choice([12, 60, 400, 2000], 2) if seed % 3 else [500, 500]
    cohorts = [hospital(2 * seed + at, size)[["id", "died", *variables]] for at, size in enumerate(sizes)]
    if seed % 2:
        cohorts = [each.sort_values(variables).assign(id=each["id"].to_numpy()) for each in cohorts]
    assert not known(*cohorts).any()


def test_coarse_values_confirm_a_whole_cohort_and_a_converted_variable_does_not_hide_it():
    trained = hospital(0)
    coarse = trained[["id", "died", "sex"]]
    assert known(coarse, coarse).all()
    assert known(trained, trained.assign(marker=trained["marker"] * 88.4, id="00" + trained["id"])).all()


def study_of(folder, stays, source=None, method="as-is", name="new", **keys):
    cohort = cohort_of(folder, stays, name=name, **keys)
    return Study(methods=[method], cohort=cohort, target={"outcomes": "died"}, source=source, protocol=ALL)


@pytest.fixture
def models(home, tmp_path):
    """The folder with the models of a run in the workspace."""
    run(study_of(tmp_path, hospital(0, prefix="stay"), method="linear", name="old"), home / "runs" / "first")
    return home / "runs" / "first" / "models" / "died"


def test_a_run_in_the_workspace_is_found_from_any_copy_of_its_model_or_equation(models, tmp_path):
    keys = Equation.load(models / "linear.toml").as_written()
    typed = {"link": "logit", "intercept": round(keys["intercept"], 3)}
    typed["terms"] = {term: float(f"{value:.3g}") for term, value in reversed(keys["terms"].items())}
    sources = [{"model": str(shutil.copy(models / "linear.cts", tmp_path / "theirs.cts"))}, {"equation": typed}]
    sources += [{"equation": str(shutil.copy(models / "linear.toml", tmp_path))}, {"equation": keys}]
    stays = pd.concat([hospital(0, prefix="stay")[:7].round({"mass": 0}), hospital(1, 100)])
    for source in sources:
        with refused(count=7, stays=107):
            design(study_of(tmp_path, stays, source))
        design(study_of(tmp_path, hospital(1, prefix="stay"), source))
    with refused(count=7, stays=107):
        renamed = stays.rename(columns=lambda name: name if name in ("id", "died") else f"{name}_0")
        columns = {name: {"value": f"{name}_0", "unit": keys["units"].get(name)} for name in stays.columns[1:-1]}
        design(study_of(tmp_path, renamed, {"equation": keys, "columns": columns}))


def test_the_stays_behind_a_borrowed_equation_count_too_and_no_file_holds_an_id(models, tmp_path):
    source = {"equation": str(models / "linear.toml")}
    run(study_of(tmp_path, hospital(1, prefix="other"), source, "recalibrated", "second"), tmp_path / "out")
    model = tmp_path / "out/models/died/recalibrated.cts"
    for seed, prefix in enumerate(["stay", "other"]):
        with refused(count=300, stays=300):
            design(study_of(tmp_path, hospital(seed, prefix=prefix), {"model": str(model)}))
    with zipfile.ZipFile(model) as archive:
        content = b"".join(map(archive.read, archive.namelist())) + model.with_suffix(".toml").read_bytes()
    assert b"stay12" not in content and b"other12" not in content


def test_a_published_equation_may_be_validated_again_where_it_was_updated(home, tmp_path):
    source = {"equation": {"link": "logit", "intercept": -3.5, "terms": {"age": 0.05}}}
    study = study_of(tmp_path, hospital(0), source)
    run(study.with_(methods=["as-is", "recalibrated", "revised"]), home / "runs" / "first")
    assert len(design(study).target.tables) == 300


def test_a_watched_equation_leaves_out_its_training_stays(models, tmp_path):
    stays = pd.concat([hospital(0, prefix="stay"), hospital(1, 600)], ignore_index=True)
    stays["year"] = 2020 + stays.index % 3
    study = study_of(tmp_path, stays, {"equation": str(models / "linear.toml")}, period="year")
    plan = design(study.with_(protocol={"kind": "by-period"}))
    assert list(plan.target.tables.stays.index) == list(stays["id"][300:])


def test_a_run_outside_the_workspace_is_found_from_a_copy_of_its_equation(home, tmp_path):
    run(study_of(tmp_path, hospital(0), method="linear", name="old"), tmp_path / "out")
    copy = shutil.copy(tmp_path / "out/models/died/linear.toml", tmp_path / "theirs.toml")
    with refused(count=300, stays=300):
        design(study_of(tmp_path, hospital(0), {"equation": str(copy)}))
