"""Stored trees hold no patient's value and no count of patients."""

import json

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.special import expit

from cts_core import Model
from cts_core.data.tables import Tables
from cts_core.features.base import Inputs
from cts_core.methods.base import Draw
from cts_core.methods.boosters import with_rounded_leaves, without_statistics
from cts_core.methods.boosting import Boosting, Trees
from cts_core.models.model import built_in
from cts_core.outcomes.binary import Binary
from cts_core.outcomes.continuous import Continuous

STATISTICS = ("sum_hessian", "loss_changes", "base_weights")


def trees_of(raw):
    document = json.loads(xgboost.Booster(model_file=bytearray(raw)).save_raw("json"))
    return document["learner"]["gradient_booster"]["model"]["trees"]


def fitted_on(stays, outcome, patients, **settings):
    method = Boosting(**settings)
    inputs = Inputs.of(Tables(stays, patients.astype(str)), [method.view])
    return method.fit(Draw(inputs, (outcome,), patients, 0), {}), inputs


@pytest.mark.slow
@pytest.mark.parametrize("features", ["default", "latest"])
@pytest.mark.parametrize("bins", [2, 32, 256])
@pytest.mark.parametrize("seed", range(4))
def test_trees_cut_between_patients_and_keep_no_counts(seed, bins, features):
    rng = np.random.default_rng(seed)
    count = rng.integers(100, 700)
    stays = pd.DataFrame({"age": rng.integers(18, 95, count) * 1.0, "load": rng.lognormal(9, 2, count).round()})
    stays["load"] = stays["load"].mask(rng.random(count) < 0.4)
    margin = (stays["age"].to_numpy() - 60) / 15 + 2 * stays["load"].isna().to_numpy() - 1
    outcome = Binary((rng.random(count) < expit(margin)) * 1.0) if seed % 2 else Continuous(rng.normal(margin))
    patients = rng.integers(0, count // 2, count) if seed < 2 else np.arange(count)
    fitted, _ = fitted_on(stays, outcome, patients, bins=bins, features=features)

    n_cuts = 0
    for tree in (tree for raw in fitted.boosters for tree in trees_of(raw)):
        assert not np.any([tree[name] for name in STATISTICS])
        for child, column, cut in zip(
            tree["left_children"], tree["split_indices"], tree["split_conditions"], strict=True
        ):
            values = stays[fitted.columns[column].variable].to_numpy()
            if child < 0:
                assert cut / (0.07 / 32) == pytest.approx(round(cut / (0.07 / 32)), abs=1e-3)
            elif abs(cut) < 1e29:
                assert cut not in values
                assert min(len(set(patients[values < cut])), len(set(patients[values > cut]))) >= 5
                n_cuts += 1
    assert n_cuts > 10
    for raw in fitted.boosters:
        learner = json.loads(xgboost.Booster(model_file=bytearray(raw)).save_raw("json"))["learner"]
        assert json.loads(learner["learner_model_param"]["base_score"]) == [0.5]


def test_a_value_beyond_all_in_training_is_not_taken_for_a_blank():
    rng = np.random.default_rng(0)
    blank = rng.random(400) < 0.5
    stays = pd.DataFrame({"load": np.where(blank, np.nan, rng.random(400))})
    fitted, _ = fitted_on(stays, Binary(blank * 1.0), np.arange(400))
    new = Tables(pd.DataFrame({"load": [np.nan, -1e9, 0.5, 1e9]}), np.array(list("abcd")))
    np.testing.assert_allclose(fitted.predict(Inputs.of(new, fitted.views())), [1, 0, 0, 0], atol=0.05)


def test_removing_statistics_keeps_predictions_and_rounding_moves_each_leaf_by_half_a_step():
    x = np.random.default_rng(0).normal(size=(200, 3))
    booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(x, x[:, 0]), 1)
    raw, expected = booster.save_raw("ubj"), booster.inplace_predict(x)
    stripped = xgboost.Booster(model_file=bytearray(without_statistics(raw)))
    rounded = xgboost.Booster(model_file=bytearray(with_rounded_leaves(raw, 0.01)))
    np.testing.assert_array_equal(stripped.inplace_predict(x), expected)
    assert 0.003 < np.abs(rounded.inplace_predict(x) - expected).max() <= 0.00501


@pytest.mark.parametrize("name", built_in())
def test_the_built_in_models_keep_no_counts(name):
    for raw in next(Model.load(name).fitted.find(Trees)).boosters:
        assert not any(any(tree[each]) for tree in trees_of(raw) for each in STATISTICS)
