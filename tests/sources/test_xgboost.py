"""XGBoost's models as the source, from its files or in memory. Their predictions must be XGBoost's own."""

import json
import pickle
from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st

from cts_core import InputError, Model, Study, run
from cts_core.issues import DataError
from cts_core.methods.boosting import Trees
from cts_core.models.xgboost_file import XGBoostFile
from cts_core.studies.design import design
from tests.sources.foreign import COLUMNS, NUMBERS, ONCE, patients, predicted, study_of


def typed(stays):
    return stays.astype({"sex": "category"}).assign(lactate=stays["lactate"].mask(stays.index % 9 == 0))


THEIRS, OURS = typed(patients(1)), typed(patients(2))
SMALL = {"n_estimators": 8, "max_depth": 3, "n_jobs": 1, "enable_categorical": True}


def classifier(stays=THEIRS, columns=COLUMNS, **options):
    return xgboost.XGBClassifier(**SMALL | options).fit(stays[columns], stays["died"])


def saved(model, folder, name="model.json"):
    model.save_model(folder / name)
    return folder / name


def same(found, expected):
    np.testing.assert_allclose(np.asarray(found, float), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.slow
@settings(max_examples=15)
@given(
    st.sampled_from(["binary:logistic", "reg:squarederror", "reg:absoluteerror"]),
    st.sampled_from(["model.json", "model.ubj"]),
    st.permutations(COLUMNS),
    st.fixed_dictionaries(
        {
            "max_depth": st.integers(1, 6),
            "num_parallel_tree": st.integers(1, 2),
            "base_score": st.none() | st.floats(0.05, 0.9),
            "max_cat_to_onehot": st.sampled_from([1, 4]),
            "early_stopping_rounds": st.sampled_from([None, 1]),
        }
    ),
)
def test_a_file_and_its_object_give_xgboosts_own_predictions(tmp_path_factory, objective, name, columns, options):
    is_risk = objective == "binary:logistic"
    outcome = "died" if is_risk else "days"
    kind = xgboost.XGBClassifier if is_risk else xgboost.XGBRegressor
    model = kind(objective=objective, learning_rate=0.8, **SMALL | options)
    model.fit(THEIRS[columns], THEIRS[outcome], eval_set=[(OURS[columns], OURS[outcome])], verbose=False)
    stays = pd.concat([THEIRS, OURS], ignore_index=True)  # Some of the training values lie exactly on a cut.
    expected = model.predict_proba(stays[columns])[:, 1] if is_risk else model.predict(stays[columns])
    for source in (model, saved(model, tmp_path_factory.mktemp("model"), name)):
        same(predicted(study_of(stays, source, outcome=outcome)), expected)


def test_a_booster_uses_all_its_trees_and_its_file_those_up_to_the_best(tmp_path):
    training, new = (xgboost.DMatrix(each[NUMBERS], each["died"]) for each in (THEIRS, OURS))
    options = {"objective": "binary:logistic", "tree_method": "exact", "gamma": 1, "eta": 1, "nthread": 1}
    booster = xgboost.train(options, training, 30, evals=[(new, "new")], early_stopping_rounds=3, verbose_eval=False)
    assert booster.best_iteration + 1 < booster.num_boosted_rounds()
    same(predicted(study_of(OURS, booster)), booster.predict(new))
    best = booster.predict(new, iteration_range=(0, booster.best_iteration + 1))
    (tmp_path / "model.bin").write_bytes(booster.save_raw("ubj"))
    same(predicted(study_of(OURS, tmp_path / "model.bin")), best)


def test_a_file_without_names_takes_the_stated_order_and_its_other_class_can_be_the_event(tmp_path):
    model = xgboost.XGBClassifier(**SMALL).fit(THEIRS[NUMBERS].to_numpy(), THEIRS["died"])
    path = saved(model, tmp_path)
    with pytest.raises(InputError, match="does not name its columns"):
        design(study_of(OURS, path))
    expected = model.predict_proba(OURS[NUMBERS].to_numpy())
    same(predicted(study_of(OURS[OURS.columns[::-1]], path, columns=NUMBERS)), expected[:, 1])
    same(predicted(study_of(OURS, path, columns=NUMBERS, target={"event": {"died": 0}})), expected[:, 0])


def test_dummy_columns_and_awkward_names_are_mapped(tmp_path):
    def dummies(stays):
        return pd.get_dummies(stays[["sex", "died"]]).assign(**{"Age (y), `true`": stays["age"]})

    names = ["sex_Male", "Age (y), `true`"]
    model = classifier(dummies(THEIRS), names)
    stays = OURS.assign(**{names[1]: OURS["age"]})
    study = study_of(stays, saved(model, tmp_path), columns={"sex_Male": 'sex == "Male"'})
    same(predicted(study), model.predict_proba(dummies(OURS)[names])[:, 1])


def test_categories_that_the_file_does_not_name_need_their_codes(tmp_path):
    model = classifier(columns=["age", "grade"])
    path = saved(model, tmp_path)
    document = json.loads(path.read_text())
    del document["learner"]["gradient_booster"]["model"]["cats"]  # As before XGBoost 3.1.
    path.write_text(json.dumps(document))
    with pytest.raises(DataError, match="which has which code"):
        design(study_of(OURS, path))
    with pytest.raises(InputError, match="what 3 becomes"):
        design(study_of(OURS, path, cohort={"match": {"grade": {"to": "grade", "values": {"1": 0, "2": 1}}}}))
    match = {"grade": {"to": "grade", "values": {"1": 0, "2": 1, "3": 2}}}
    same(predicted(study_of(OURS, path, cohort={"match": match})), model.predict_proba(OURS[["age", "grade"]])[:, 1])


def test_a_new_category_text_for_a_number_and_a_category_like_a_blank_are_questions():
    with pytest.raises(DataError, match="not seen: 'ward' is C in"):
        design(study_of(OURS.assign(ward=OURS["ward"].cat.rename_categories({"A": "C"})), classifier()))
    with pytest.raises(DataError, match="takes 'ventilated' as a number"):
        design(study_of(OURS.assign(ventilated=OURS["sex"]), classifier()))
    model = classifier()
    with pytest.raises(DataError) as error:
        design(study := study_of(OURS.assign(sex=OURS["sex"].str[0]), model))
    answer = error.value.issues[0].remedies[0]
    assert answer.label == "F means Female, M means Male"
    same(predicted(answer.settle(study)), model.predict_proba(OURS[COLUMNS])[:, 1])
    theirs, ours = (each.assign(ward=each["ward"].cat.rename_categories({"ICU": "?"})) for each in (THEIRS, OURS))
    model = classifier(theirs)
    with pytest.raises(DataError) as error:
        design(study := study_of(ours, model))
    same(predicted(error.value.issues[0].remedies[0].settle(study)), model.predict_proba(ours[COLUMNS])[:, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"booster": "dart"}, "DART"), ({"objective": "count:poisson"}, "count:poisson"), ({"missing": 50}, "")],
)
def test_what_trees_cannot_hold_is_refused_as_a_file_and_predicts_as_an_object(options, message, tmp_path):
    model = xgboost.XGBRegressor(**SMALL | options).fit(THEIRS[COLUMNS], THEIRS["days"].abs())
    same(predicted(study_of(OURS, model, outcome="days")), model.predict(OURS[COLUMNS]))
    if message:
        with pytest.raises(InputError, match=message):
            design(study_of(OURS, saved(model, tmp_path), outcome="days"))


def test_a_model_of_another_kind_of_outcome_is_refused(tmp_path):
    several = xgboost.XGBClassifier(**SMALL).fit(THEIRS[NUMBERS], THEIRS["ward"].cat.codes)
    amounts = xgboost.XGBRegressor(**SMALL).fit(THEIRS[NUMBERS], THEIRS["died"])
    for model, outcome, message in [
        (several, "died", "several"),
        (amounts, "died", "regressor"),
        (classifier(), "days", "classifier"),
    ]:
        with pytest.raises(InputError, match=message):
            design(study_of(OURS, saved(model, tmp_path), outcome=outcome))
    with pytest.raises(InputError, match="not fitted"):
        design(study_of(OURS, xgboost.XGBClassifier()))


@cache
def content(form):
    return bytes(classifier(n_estimators=2).get_booster().save_raw(form))


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a.json", lambda: b"", "damaged"),
        ("a.json", lambda: b'{"resourceType": "Patient"}', "not a model that XGBoost has saved"),
        ("a.json", lambda: b"[" * 100_000, "damaged"),
        ("a.json", lambda: content("json")[:-40], "damaged"),
        ("a.ubj", lambda: content("ubj")[:900], "damaged"),
        ("a.json", lambda: content("json").replace(b'"left_children":[1,3', b'"left_children":[1,1'), "damaged"),
        ("a.json", lambda: content("json").replace(b'"split_indices":[', b'"split_indices":[9'), "damaged"),
        ("a.json", lambda: pickle.dumps(classifier()), "a pickle"),
        ("a.pkl", lambda: pickle.dumps(classifier()), r"never opened.*save_model.*scores.*Python"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_or_foreign_file_is_explained(name, make, message, tmp_path):
    (tmp_path / name).write_bytes(make())
    with pytest.raises(InputError, match=message):
        design(study_of(OURS, tmp_path / name))


@pytest.mark.parametrize("form", ["json", "ubj"])
def test_no_changed_byte_crashes_xgboost(form):
    random = np.random.default_rng(0)
    survivors = 0
    for _ in range(300):
        changed = bytearray(content(form))
        changed[random.integers(len(changed))] = random.choice(list(b"019-\x00\x7f\xff"))
        with suppress(InputError):
            file = XGBoostFile.parse(bytes(changed), "a")
            booster = xgboost.Booster(model_file=bytearray(file.booster()))
            assert np.isfinite(booster.inplace_predict(np.ones((2, file.n_features)))).all()
            survivors += 1
    assert 0 < survivors < 300


@pytest.mark.slow
def test_a_study_file_continues_the_trees_and_its_models_open_again(tmp_path):
    model = classifier()
    stays = OURS.astype({"grade": int})
    stays.to_csv(tmp_path / "stays.csv", index=False)
    saved(model, tmp_path, "theirs.ubj")
    keys = {"cohort": {"stays": "stays.csv", "variables": COLUMNS}, "target": {"outcomes": "died"}, "protocol": ONCE}
    study = Study(methods=["as-is", "adapted-gbm", "transfer-gbm"], source={"model": "theirs.ubj"}, **keys)
    (tmp_path / "study.toml").write_text(study.to_toml())
    results = run(tmp_path / "study.toml", tmp_path / "run")
    (tmp_path / "theirs.ubj").unlink()
    for method, own in results.predictions.groupby("method", observed=True):
        loaded = Model.load(tmp_path / "run" / "models" / "died" / f"{method}.cts")
        same(loaded.predict(stays.iloc[own["id"].astype(int) - 1])["prediction"], own["prediction"])
        assert loaded.card.parent == "the model theirs.ubj"
    expected = model.predict_proba(OURS[COLUMNS])[:, 1]
    same(results.model("died", "as-is").predict(stays)["prediction"], expected)
    adapted = results.model("died", "adapted-gbm").fitted
    assert (
        isinstance(adapted.parent, Trees) and adapted.parent.digest() == results.model("died", "as-is").fitted.digest()
    )
