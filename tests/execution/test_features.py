"""Slow features, computed piece by piece as the workers do it."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from cts_core import run
from cts_core.dataset import Dataset
from cts_core.execution.cache import DiskCache
from cts_core.execution.features import FeatureStore
from cts_core.execution.workers import perform
from cts_core.features.grid import Grid
from cts_core.features.scaling import Scaler
from cts_core.methods.timenet import EncodedChannel, TimeNetFeatures
from cts_core.methods.timenet_variants import WholeStayFeatures
from cts_core.nets import timenet
from tests.cohorts import tables_of
from tests.watching import assert_same


@pytest.fixture
def dataset(quick):
    random, count = np.random.default_rng(0), 40
    events = [
        (stay, random.uniform(0, 20), name, random.normal() if name == "pulse" else random.integers(2))
        for stay in range(count)
        for name in ["pulse", "rhythm"] * random.integers(6)
    ]
    stays = {"age": random.normal(size=count), "sex": random.choice(["f", "m"], count)}
    tables = tables_of(stays, events, ids=[f"secret-{stay}" for stay in range(count)])
    tables = replace(tables, levels={"rhythm": ("sinus", "other")})
    return Dataset(quick.cohort, tables.at_hour(8), tables.at_hour(8).predictors(tables.variables), {}, tables.patients)


@pytest.fixture
def scaler(dataset):
    return Scaler.fit(Grid().compute(dataset.inputs))


@pytest.fixture
def cache(quick, home):
    return DiskCache(quick.cohort)


@pytest.mark.parametrize("kind", [TimeNetFeatures, WholeStayFeatures])
def test_the_pieces_add_up_to_the_view_and_name_no_stay(kind, dataset, scaler, cache, monkeypatch):
    view, store = kind(scaler, timenet.load()), FeatureStore(cache, dataset)
    expected = view.compute(dataset.tables if view.whole else dataset.inputs)
    for key, task in store.tasks(view).items():
        assert b"secret" not in pickle.dumps(task)
        cache.put(key, perform(task)[key])
    monkeypatch.setattr(timenet, "encode", lambda *_: pytest.fail("The coordinator encoded."))
    found = store.inputs([view])[view]
    assert found.columns == expected.columns
    np.testing.assert_allclose(found.values, expected.values, atol=1e-5)
    assert not FeatureStore(cache, dataset).tasks(view)


def test_only_a_channel_that_is_scaled_otherwise_is_encoded_again(dataset, scaler, cache):
    pulse = [(column.variable, column.detail) for column in scaler.columns].index(("pulse", "value"))
    other = replace(scaler, centre=scaler.centre + (np.arange(len(scaler.columns)) == pulse))
    store = FeatureStore(cache, dataset)
    first, second = (store.tasks(TimeNetFeatures(each, timenet.load())) for each in (scaler, other))
    assert (len(first), len(second.keys() - first.keys())) == (6, 1)  # The static columns, and five channels.


@pytest.mark.slow
def test_folds_share_channels_show_progress_and_do_not_depend_on_the_workers(quick, tmp_path, monkeypatch):
    study = quick.with_(
        methods=["timenet"],
        cohort=quick.cohort.with_(variables=["age", "heart_rate", "lactate"], window_hours=6),
        protocol={"kind": "k-fold", "folds": 2, "fractions": [1.0], "repeats": 1},
        settings={"timenet": {"penalty": 0.05}},
    )
    compute, computed, steps = EncodedChannel.compute, [], []
    with monkeypatch.context() as patch:
        patch.setattr(EncodedChannel, "compute", lambda view, rows: computed.append(view) or compute(view, rows))
        patch.setattr("cts_core.runner._TICK", 0)
        patch.setenv("CTS_HOME", str(tmp_path / "first"))
        alone = run(study, tmp_path / "alone", lambda status: steps.append(status.step))
    channels = {view.scaler.columns for view in computed}
    assert len({view.key for view in computed}) == len(computed) < 3 * len(channels)  # Two folds and the final model.
    assert len({step for step in steps if step.startswith("Computing features")}) > 2
    monkeypatch.setenv("CTS_HOME", str(tmp_path / "second"))
    monkeypatch.setenv("CTS_WORKERS", "2")
    assert_same(run(study, tmp_path / "two"), alone)
