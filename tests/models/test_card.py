"""A card states only what holds for its model, and nothing in the file rests on fewer than five patients."""

import json
import zipfile
from datetime import date

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from cts_core import Model, Study, __version__, run
from cts_core.features.base import Column, Features
from cts_core.features.scaling import Scaler
from cts_core.features.sparse import Trim
from cts_core.methods.boosting import Trees
from cts_core.methods.tabular import OutcomeScaler
from cts_core.models.card import describe_inputs, describe_labels
from cts_core.outcomes.binary import Binary
from tests.cohorts import cohort_of

ONCE = {"fractions": [1.0], "repeats": 1}


def hospital(count=400):
    random = np.random.default_rng(0)
    x = random.normal(size=count).round(3)
    ids = [f"s{row}" for row in range(count)]
    return pd.DataFrame({"id": ids, "x": x, "died": (random.random(count) < expit(x - 1)).astype(int)})


def model_of(folder, stays, protocol, method="linear", outcome="died", events=(), settings=None, **keys):
    cohort, target = cohort_of(folder, stays, events, **keys), {"outcomes": [outcome]}
    study = Study(methods=[method], cohort=cohort, target=target, protocol=protocol, settings={method: settings or {}})
    return run(study, folder / "out", replace=True), Model.load(folder / f"out/models/{outcome}/{method}.cts")


def test_the_card_gives_the_score_of_that_very_model_with_its_id_date_and_version(tmp_path):
    results, model = model_of(tmp_path, hospital(), {"kind": "holdout", "fractions": [0.5], "repeats": 3})
    own, card = results.predictions.query("repeat == 0"), model.card
    assert card.performance["auroc"][0] == pytest.approx(roc_auc_score(own["truth"], own["prediction"]), abs=1e-3)
    assert card.id == model.fitted.digest()[:12] and card.cts_version == __version__
    assert (date.today() - date.fromisoformat(card.created)).days <= 1
    assert card.stays == 140 and card.events % 10 == 0


def test_a_model_of_every_patient_does_not_show_the_score_of_a_fraction(tmp_path):
    folds = {"kind": "k-fold", "folds": 2, "repeats": 1}
    card = model_of(tmp_path, hospital(), folds | {"fractions": [0.2]})[1].card
    assert card.stays == 400 and not card.performance and "did not test" in card.tested
    results, model = model_of(tmp_path, hospital(), folds | {"fractions": [0.2, 1.0]})
    assert model.card.performance["auroc"][0] == round(
        results.record.estimates("died", fraction=1.0)["linear"].value, 3
    )


@pytest.mark.slow
@pytest.mark.parametrize("method", ["linear", "xgboost"])
def test_one_patients_many_stays_leave_no_name_or_value_in_the_file(tmp_path, method):
    stays = hospital().assign(person=lambda frame: frame["id"].mask(frame.index < 40, "frequent"))
    own = stays["person"] == "frequent"
    stays = stays.assign(
        doctor=np.where(own, "Dr Unique", np.where(stays.index % 2, "A", "B")),
        rare=np.where(own, 4321.5, np.nan),
        dose=np.where(own, 8765.25, 0),
        days=np.where(own, 987.125, 3 + stays["x"].abs()),
    ).drop(columns="died")
    variable = np.where(own, "Private test", "pulse")
    events = pd.DataFrame({"id": stays["id"], "hour": 1, "variable": variable, "value": 60 + stays.index % 30})
    keys = {"patient": "person", "window_hours": 2, "trusted": ["rare", "dose", "doctor", "Private test", "pulse"]}
    keys["missing"] = {"days": [], "dose": [], "rare": []}
    protocol = {"kind": "k-fold", "folds": 2, **ONCE}
    settings = {"trim": True} if method == "xgboost" else {}
    model = model_of(tmp_path, stays, protocol, method, "days", events, settings, **keys)[1]
    text = zipfile.Path(tmp_path / f"out/models/days/{method}.cts", "manifest.json").read_text("utf-8").casefold()
    assert not any(secret in text for secret in ("unique", "private", "frequent", "4321", "8765", "987.1"))
    stored = [each for part in model.fitted.find((Scaler, Trim, OutcomeScaler)) for each in vars(part).values()]
    numbers = np.concatenate([each for each in stored if isinstance(each, np.ndarray)])
    for trees in model.fitted.find(Trees):
        for raw in trees.boosters:
            learner = json.loads(xgboost.Booster(model_file=bytearray(raw)).save_raw("json"))["learner"]
            splits = [tree["split_conditions"] for tree in learner["gradient_booster"]["model"]["trees"]]
            numbers = np.concatenate([numbers, *splits])
    assert not np.isclose(numbers[:, None], [4321.5, 8765.25, 987.125, 2 / 8765.25], rtol=1e-3).any()


def test_a_scaler_and_a_trim_count_patients_and_not_stays():
    values = np.r_[np.arange(300.0), np.full(20, 999)].astype(np.float32)[:, None]
    patients, columns = np.r_[np.arange(300), np.full(20, 300)], (Column("a"),)
    assert Trim.fit(values, columns, patients).high == 296 and Trim.fit(values, columns, patients).low == 4
    values[:297] = np.nan
    assert Scaler.fit(Features(values, columns)).centre == 999
    assert Scaler.fit(Features(values, columns, patients)).centre == 0


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["holdout", "k-fold"])
@pytest.mark.parametrize("threshold", [0.15, 0.3, None])
def test_the_card_gives_each_score_as_on_screen_or_a_true_bound(tmp_path, kind, threshold):
    target = {"outcomes": "died", "threshold": threshold}
    study = Study(
        methods=["linear"], cohort=cohort_of(tmp_path, hospital()), target=target, protocol={"kind": kind, **ONCE}
    )
    results = run(study, tmp_path / "out")
    card = Model.load(tmp_path / "out/models/died/linear.cts").card
    on_screen = results.scores.set_index("metric")["estimate"]
    for metric, (value, _, _) in card.performance.items():
        assert value == pytest.approx(on_screen[metric], abs=5.1e-4)
    for metric, bound in card.bounds.items():
        assert (bound.low or -1) < on_screen[metric] < (bound.high or 2)
    missed = round((1 - on_screen["recall"]) * results.predictions["truth"].sum())
    assert ("recall" in card.bounds) == (1 <= missed <= 10) == ("recall" not in card.performance)
    assert not 1 <= missed <= 10 or {"precision", "accuracy", "balanced_accuracy"} <= card.bounds.keys()


@pytest.mark.parametrize(("events", "stays", "threshold"), [(31, 202, 0.15), (24, 66, None), (8, 200, None)])
def test_the_default_threshold_is_left_out_where_rounding_moves_it(events, stays, threshold):
    assert describe_labels(Binary((np.arange(stays) < events) * 1.0)).get("threshold") == threshold


def test_the_share_of_blanks_is_the_same_for_every_count_up_to_ten(tmp_path):
    stays = {f"x{count}": np.where(np.arange(101) < count, np.nan, np.arange(101.0) / 7) for count in (2, 4, 10, 42)}
    cohort = cohort_of(tmp_path, stays | {"id": range(101)})
    entries = describe_inputs(cohort, cohort.load(), list(stays), None)["codebook"].columns
    assert [entry.blank for entry in entries.values()] == [0.05, 0.05, 0.05, 0.4]
