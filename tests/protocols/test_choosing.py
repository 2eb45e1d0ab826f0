"""Who is tested where the study does not say, and where nothing is learnt."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from cts_core import InputError, Study, run
from cts_core.studies.design import design
from tests.cohorts import cohort_of


def stays_of(count):
    random = np.random.default_rng(0)
    x = random.normal(size=count).round(3)
    risk = expit(x - 1).round(4)
    died = 1 * (random.random(count) < risk)
    return pd.DataFrame({"id": range(count), "x": x, "risk": risk, "died": died, "year": 2019 + np.arange(count) % 3})


def study_of(folder, count=400, methods=("as-is",), **protocol):
    cohort = cohort_of(folder, stays_of(count), variables=["x"], period="year")
    return Study(
        methods=list(methods), cohort=cohort, target={"outcomes": "died"}, source={"score": "risk"}, protocol=protocol
    )


@pytest.mark.parametrize("protocol", [{}, {"kind": "k-fold"}, {"test_fraction": 0.2}, {"kind": "by-period"}])
def test_a_study_that_learns_nothing_tests_everyone_once(tmp_path, protocol):
    results, stays = run(study_of(tmp_path, **protocol), tmp_path / "run"), stays_of(400)
    assert len(results.predictions) == results.predictions["id"].nunique() == 400
    assert results.record.fractions() == [1.0] and results.record.sizes("died").stays == 0
    if not results.periods:
        scores = results.performance("died").set_index("metric")["estimate"]
        assert scores["auroc"] == pytest.approx(roc_auc_score(stays["died"], stays["risk"]))
        alerts = stays["risk"] >= stays["risk"].mean()
        assert scores["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(stays["died"], alerts))


def test_named_test_rows_are_respected(tmp_path):
    (split,) = design(study_of(tmp_path, 300, test_where={"year": 2020})).splits
    assert (len(split.train), len(split.test)) == (0, 100)


def test_a_source_that_learns_from_the_local_patients_keeps_some_for_training(tmp_path):
    stays = stays_of(400).assign(ill=lambda frame: 1 * (frame["x"] > 0))
    keys = {"cohort": cohort_of(tmp_path, stays, variables=["x"]), "source": {"outcomes": "ill"}}
    assert all(len(split.train) for split in design(Study(methods="as-is", target={"outcomes": "died"}, **keys)).splits)


@pytest.mark.parametrize(
    ("count", "written", "kind"), [(400, {}, "k-fold"), (2000, {}, "holdout"), (400, {"kind": "holdout"}, "holdout")]
)
def test_an_open_protocol_tests_enough_events(tmp_path, count, written, kind):
    assert design(study_of(tmp_path, count, ["linear"], **written)).study.protocol.kind == kind


def test_a_validation_is_rerun_and_extended_on_the_same_patients(tmp_path):
    study, out = study_of(tmp_path, fractions=[1.0], repeats=1, folds=2), tmp_path / "run"
    run(study, out)
    assert not run(study, out).study.protocol.trains
    for methods in (["recalibrated"], ["as-is"]):
        results = run(study.with_(methods=methods), out)
        assert results.methods == ["as-is", "recalibrated"] and results.record.test_size("died").stays == 400
        assert results.study.protocol.kind == "k-fold"


def test_an_open_protocol_extends_an_earlier_holdout(tmp_path):
    run(study_of(tmp_path, methods=["recalibrated"], kind="holdout", fractions=[1.0]), tmp_path / "run")
    results = run(study_of(tmp_path, fractions=[1.0]), tmp_path / "run")
    assert results.record.test_size("died").stays == 120 and len(results.methods) == 2


def test_testing_everyone_leaves_nobody_to_learn_from(tmp_path):
    with pytest.raises(InputError, match="nobody is left to train on"):
        design(study_of(tmp_path, methods=["linear"], test_fraction=1))
