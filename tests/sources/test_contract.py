"""What every kind of source must do. A new kind adds its keys to the fixture `keys`, and is tested by the rest."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from cts_core import InputError, Study, run
from cts_core.sources import SOURCES, Source
from cts_core.studies.design import design
from tests.cohorts import cohort_of

every_kind = pytest.mark.parametrize("kind", sorted(SOURCES))
NEEDS = {"as-is": "predictions", "recalibrated": "predictions", "adapted-gbm": "weights", "pooled": "rows"}
NEEDS |= {"revised": "coefficients"}
ONCE = {"kind": "holdout", "fractions": [1.0], "repeats": 1}
PROTOCOL = {"sites": {"kind": "by-site"}}
"""What a kind needs of the protocol, if anything."""


def patients(seed):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, 500)).round(3)
    risk = expit(1.5 * x - 1)
    ids = [f"{seed}-{row}" for row in range(500)]
    return pd.DataFrame({"id": ids, "x": x, "z": z, "vendor": risk.round(4), "ill": 1 * (random.random(500) < risk)})


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    stays = patients(0).assign(hospital=["A", "B"] * 250)
    cohort = cohort_of(tmp_path_factory.mktemp("local"), stays, variables=["x", "z"], site="hospital")
    return Study(methods=["linear"], cohort=cohort, target={"outcomes": "ill"}, protocol=ONCE)


@pytest.fixture(scope="module")
def keys(local, tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    cohort = cohort_of(folder, patients(1), variables=["x", "z"])
    run(local.with_(cohort=cohort, methods=["xgboost"]), folder / "run")
    return {
        "patients": {"cohort": cohort.as_written()},
        "model": {"model": str(folder / "run" / "models" / "ill" / "xgboost.cts")},
        "score": {"score": "vendor"},
        "equation": {"equation": {"link": "logit", "intercept": -1, "terms": {"x": 1.5}}},
        "sites": {"other_sites": True},
    }


@every_kind
def test_it_is_known_by_its_keys_and_survives_the_study_file(kind, local, keys, tmp_path):
    study = local.with_(source=keys[kind])
    assert type(study.source) is SOURCES[kind] is type(Source(**keys[kind])) and study.source.describe(str)
    (tmp_path / "study.toml").write_text(study.to_toml(), "utf-8")
    assert Study.load(tmp_path / "study.toml").model_dump() == study.model_dump()
    assert all(path.is_file() for path in study.files())


@pytest.mark.parametrize(
    ("keys", "message"),
    [({}, "exactly one"), ({"model": "a", "score": "b"}, "exactly one"), ({"scor": "b"}, "not a known key")],
)
def test_keys_of_no_kind_or_of_two_are_refused(keys, message, local):
    with pytest.raises(InputError, match=message):
        local.with_(source=keys)


@every_kind
def test_a_preset_that_refines_a_source_of_patients_goes_with_any_kind(kind, local, keys):
    assert type(local.with_(preset="healthnet", source=keys[kind]).source) is SOURCES[kind]


@every_kind
@pytest.mark.parametrize("method", NEEDS)
def test_a_method_runs_exactly_if_the_source_offers_what_it_needs(kind, method, local, keys):
    study = local.with_(source=keys[kind], methods=[method], protocol=ONCE | PROTOCOL.get(kind, {}))
    if NEEDS[method] in SOURCES[kind].offers:
        plan = design(study)
        assert plan.borrows(plan.arms[0], "ill") == [plan.sources[""]]
    else:
        with pytest.raises(InputError, match=rf"\({method}\) cannot run"):
            design(study)


@pytest.mark.slow
def test_several_sources_are_compared_on_the_same_patients_as_each_alone(local, keys, tmp_path):
    methods, keys = ["recalibrated", "pooled", "linear"], {kind: keys[kind] for kind in keys if kind not in PROTOCOL}
    together = run(local.with_(sources=keys, methods=methods), tmp_path / "together")
    assert together.methods == [*(f"recalibrated@{kind}" for kind in keys), "pooled@patients", "linear"]
    assert together.manifest.label("recalibrated@score") == "score, recalibrated"
    for kind in keys:
        alone = run(local.with_(source=keys[kind], methods=["recalibrated"]), tmp_path / kind)
        own = together.predictions.query(f"method == 'recalibrated@{kind}'")
        np.testing.assert_allclose(own["prediction"], alone.predictions["prediction"])
        assert alone.performance("ill").set_index("metric").loc["auroc", "estimate"] > 0.6


def test_excluding_target_events_means_nothing_for_an_amount(local):
    source = {"outcomes": ["ill"], "exclude_target_events": True}
    plan = design(local.with_(target={"outcomes": "z"}, source=source))
    assert [len(rows) for rows in plan.sources[""].rows.values()] == [len(plan.splits[0].train)]
