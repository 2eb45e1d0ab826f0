"""No result is reused unless all its code and settings are in its key."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

from cts_core import Study, run
from cts_core.execution import code
from cts_core.execution.cache import DiskCache
from cts_core.features.base import Column, Features, View
from cts_core.methods import METHODS
from cts_core.methods.base import Fitted, Method
from cts_core.methods.blend import Blend
from cts_core.parts import PARTS
from tests.cohorts import cohort_of

OUTSIDE = {}


class Level(View):
    def compute(self, tables):
        return Features(np.full((len(tables), 1), OUTSIDE["view"], np.float32), (Column("x"),))


class Shifted(Fitted):
    view: View
    shift: float

    def margin(self, inputs):
        return inputs[self.view].values[:, 0] + self.shift + OUTSIDE["model"]


class Plugin(Method):
    label = about = "A plugin."

    def views(self, borrowed):
        return [Level()]

    def fit(self, draw, borrowed):
        return Shifted(True, Level(), OUTSIDE["method"])


@pytest.mark.parametrize("changed", ["method", "view", "model"])
def test_a_change_outside_a_plugins_classes_reaches_a_finished_run(changed, home, tmp_path, monkeypatch):
    monkeypatch.setattr(Plugin, "name", "plugin", raising=False)
    monkeypatch.setitem(METHODS, "plugin", Plugin)
    rng = np.random.default_rng(0)
    cohort = cohort_of(tmp_path, {"x": rng.normal(size=200), "y": rng.integers(0, 2, 200)})
    protocol = {"kind": "holdout", "fractions": [1.0]}
    study = Study(methods=["plugin", "linear"], cohort=cohort, target={"outcomes": "y"}, protocol=protocol)
    OUTSIDE.update(method=0.0, view=0.0, model=0.0)
    before = run(study, tmp_path / "out").record.fits.query("method == 'linear'")["seconds"].tolist()
    OUTSIDE[changed] = -1.0
    results = run(study, tmp_path / "out")
    np.testing.assert_allclose(results.predictions.query("method == 'plugin'")["prediction"], expit(-1), rtol=1e-6)
    assert results.record.fits.query("method == 'linear'")["seconds"].tolist() == before


def test_only_what_comes_with_cts_is_reused():
    own = [kind for kind in [*METHODS.values(), *PARTS.values()] if kind.__module__.startswith("cts_core.")]
    used = [kind for kind in own if not kind.__abstractmethods__]
    of_other_libraries = {"cts_core.methods.estimator", "cts_core.methods.foreign"}
    assert {kind.__module__ for kind in used if not code._is_shipped(kind)} == of_other_libraries
    assert not code.is_shipped(type("Dropped", (), {"__module__": "cts_core.methods.dropped_in"})())
    assert not code.is_shipped(Blend(True, (Shifted(True, Level(), 0.0),), np.ones(1)))


def test_a_change_to_any_of_its_files_renews_every_entry(home, monkeypatch):
    cache, read = DiskCache(Path("stays.csv")), Path.read_bytes
    cache.put("key", 1)
    monkeypatch.setattr("cts_core.execution.cache.code_digest", code.code_digest.__wrapped__)
    assert cache.get("key") == 1
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path) + b"#" * (path.name == "survival.py"))
    assert cache.get("key") is None
