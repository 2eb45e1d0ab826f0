"""An XGBoost file as the source on the Train page."""

import numpy as np
import pytest
import xgboost

from cts_core.workspace import jobs, uploads
from tests.sources.foreign import patients, predicted
from tests.ui.train_page import keep, start
from tests.ui.widgets import choose, words

STAYS = patients(1).drop(columns="days")
X = STAYS[["age", "lactate"]].assign(male=STAYS["sex"] == "Male")


@pytest.fixture
def page(open_page, home, monkeypatch):
    monkeypatch.setattr(jobs, "start", lambda folder: None)
    keep("ours", STAYS)
    page = open_page("2_Train.py")
    choose(page, "multiselect", "Outcomes to predict", ["died"])
    choose(page, "radio", "Borrow from", "file")
    return page


@pytest.mark.slow
@pytest.mark.parametrize(
    ("x", "chosen"),
    [
        (X, {"male": 'sex == "Male"'}),
        (X.to_numpy(float), {"Input 1": "age", "Input 2": "lactate", "Input 3": 'sex == "Male"'}),
    ],
    ids=["named", "unnamed"],
)
def test_its_inputs_are_asked_for_unless_they_are_found_by_name(page, x, chosen):
    model = xgboost.XGBClassifier(n_estimators=5, max_depth=2, n_jobs=1).fit(x, STAYS["died"])
    choose(page, "file_uploader", "Model file", ("theirs.ubj", bytes(model.get_booster().save_raw()), "text/plain"))
    assert f"Choose the column for {', '.join(chosen)}." in words(page)
    for name, column in chosen.items():
        choose(page, "selectbox", name, column)
    study = start(page)
    assert study.source.columns == chosen and not uploads.models()  # The Models page scores with CTS's files only.
    np.testing.assert_allclose(predicted(study), model.predict_proba(x)[:, 1], rtol=1e-5)


def test_another_programs_json_is_refused_and_not_kept(page):
    choose(page, "file_uploader", "Model file", ("other.json", b'{"a": 1}', "application/json"))
    assert "other.json is damaged, or is not a model" in words(page) and not uploads.models([".json"])
