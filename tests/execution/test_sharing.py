"""Methods that share work give what each would give alone."""

import numpy as np
import pandas as pd
from scipy.special import expit

from cts_core import Study, run
from cts_core.execution import cache
from cts_core.methods.boosting import Boosting
from tests.cohorts import cohort_of


def test_the_blend_grows_the_baselines_trees_once_and_changes_no_prediction(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    known, x = random.normal(size=(2, 400))
    stays = {"risk": expit(known), "x": x, "ill": random.random(400) < expit(known + x)}
    study = Study(
        methods=["auto", "recalibrated", "xgboost"],
        cohort=cohort_of(tmp_path, stays),
        target={"outcomes": ["ill"]},
        source={"score": "risk"},
        protocol={"kind": "holdout", "fractions": [0.75], "repeats": 2},
    )
    grown, grow = [], Boosting._cross_fit
    monkeypatch.setattr(Boosting, "_cross_fit", lambda self, *rest: grown.append(self) or grow(self, *rest))
    together = run(study, tmp_path / "together").predictions
    assert grown.count(Boosting()) == 2  # One for each repeat.
    for name in ("recalibrated", "xgboost"):
        cache.clear()
        alone = run(study.with_(methods=[name]), tmp_path / name).predictions
        shared = together[together["method"] == name]
        pd.testing.assert_series_equal(alone["prediction"], shared["prediction"], check_index=False, check_exact=True)
