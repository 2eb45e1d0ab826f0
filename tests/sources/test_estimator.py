"""A fitted object of another library as the source. Its predictions must be that library's own."""

import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from cts_core import InputError, Results, run
from cts_core.issues import DataError
from cts_core.review import review
from cts_core.studies.design import design
from cts_core.studies.readback import read_back
from tests.sources.foreign import COLUMNS, NUMBERS, patients, predicted, study_of

THEIRS, OURS = patients(1), patients(2)


def pipeline(stays=THEIRS, y=None, imputes=True, unknown="ignore", columns=COLUMNS):
    numbers = make_pipeline(SimpleImputer(), StandardScaler()) if imputes else StandardScaler()
    steps = ColumnTransformer([("n", numbers, NUMBERS), ("c", OneHotEncoder(handle_unknown=unknown), COLUMNS[2:])])
    return make_pipeline(steps, LogisticRegression()).fit(stays[columns], stays["died"] if y is None else y)


def on_numbers(estimator, y=THEIRS["died"]):
    return estimator.fit(THEIRS[NUMBERS], y)


def risks(model, stays=OURS):
    return model.predict_proba(stays[list(model.feature_names_in_)])[:, 1]


def same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def settled(study, answer=0):
    with pytest.raises(DataError) as error:
        design(study)
    issue = error.value.issues[0]
    return issue, issue.remedies[answer].settle(study, issue.variable)


class Rule:
    """A hand-written model, which keeps the last table that it was given."""

    seen = None

    def __init__(self, names=None):
        if names:
            self.feature_names_in_ = names

    def predict(self, frame):
        Rule.seen = frame
        return expit(0.04 * frame["age"].astype(float).fillna(50) - 3)


class OnArrays:
    def __init__(self, function):
        self.function = function

    def predict(self, x):
        return self.function(x[:, 0] * 0.04 + x[:, 1] * 0.6 - 4)


def test_a_pipeline_gets_its_columns_by_name_from_a_frame_or_a_file(tmp_path):
    model = pipeline(THEIRS.astype({"grade": int}))
    stays = OURS[OURS.columns[::-1]].assign(lactate=OURS["lactate"].mask(OURS.index % 7 == 0))
    stays.to_csv(tmp_path / "stays.csv", index=False)
    same(predicted(study_of(stays, model)), risks(model, stays))
    same(predicted(study_of(tmp_path / "stays.csv", model)), risks(model, stays))


CELLS = {
    "int8": st.integers(-5, 100),
    "Int64": st.none() | st.integers(0, 9),
    "float32": st.floats(0, 500, width=32, allow_subnormal=False) | st.just(np.nan),
    "bool": st.booleans(),
    "boolean": st.none() | st.booleans(),
    "str": st.sampled_from(["Male", "male", " male", "?", "n/a", "NA", "two  words", None]),
    "object": st.sampled_from(["1", "2", "30", None]),
    "category": st.sampled_from([3, 1, 20, None]),
}


@pytest.mark.slow
@settings(max_examples=12)
@given(
    st.fixed_dictionaries({kind: st.lists(cells, min_size=5, max_size=5) for kind, cells in CELLS.items()}), st.data()
)
def test_a_model_gets_the_users_very_table(cells, data):
    stays = pd.DataFrame({kind: pd.Series(values * 8, dtype=kind) for kind, values in cells.items()})
    stays = stays.assign(age=[*range(30, 68), 300, -4], died=[0, 1] * 20)
    names = data.draw(st.permutations([*CELLS, "age"]))
    predicted(study_of(stays.set_axis(stays.index[::-1]), Rule(names)))
    pd.testing.assert_frame_equal(Rule.seen, stays[names], check_exact=True)


def test_implausible_values_reach_the_model_but_codes_for_a_blank_do_not():
    stays = OURS.assign(age=[150, 999, *OURS["age"][2:]], sex=["unknown", *OURS["sex"][1:]])
    study = study_of(stays, Rule(["age", "sex"]), cohort={"missing": {"age": ["999"], "sex": ["unknown"]}})
    plan = design(study)
    assert plan.target.inputs.stays["age"].iloc[:2].isna().all() and "as recorded" in " ".join(plan.notes)
    predicted(study)
    assert Rule.seen["age"][0] == 150 and np.isnan(Rule.seen["age"][1]) and pd.isna(Rule.seen["sex"][0])


@pytest.mark.slow
def test_other_libraries_and_wrappers():
    from imblearn.pipeline import make_pipeline as with_sampler
    from imblearn.under_sampling import RandomUnderSampler

    categorical = ["age", "ward", "grade", "ventilated"]
    for model in (
        on_numbers(with_sampler(RandomUnderSampler(random_state=0), LogisticRegression())),
        HistGradientBoostingClassifier(max_iter=5).fit(THEIRS[categorical], THEIRS["died"]),
        on_numbers(DecisionTreeClassifier(max_depth=6, random_state=0)),
    ):
        same(predicted(study_of(OURS, model)), risks(model))


@pytest.mark.slow
def test_statsmodels_with_a_formula_a_frame_or_an_array():
    import statsmodels.api as sm

    model = sm.formula.logit("died ~ age + np.log(lactate) + sex * ventilated + C(grade)", THEIRS).fit(disp=0)
    same(predicted(study_of(OURS, model)), model.predict(OURS))
    x, new = sm.add_constant(THEIRS[NUMBERS]), sm.add_constant(OURS[NUMBERS])
    model = sm.GLM(THEIRS["died"], x, sm.families.Binomial()).fit()
    same(predicted(study_of(OURS, model)), model.predict(new))
    model = sm.OLS(THEIRS["days"].to_numpy(), x.to_numpy()).fit()
    same(predicted(study_of(OURS, model, outcome="days", columns=NUMBERS)), model.predict(new))
    with pytest.raises(InputError, match="not fitted"):
        design(study_of(OURS, sm.Logit(THEIRS["died"], x)))


def test_columns_that_a_pipeline_drops_are_not_needed():
    model = pipeline(columns=list(THEIRS.columns[::-1]))
    search = GridSearchCV(model, {}, cv=2).fit(THEIRS, THEIRS["died"])
    for each in (model, search):
        study = study_of(OURS.drop(columns="days"), each)
        same(predicted(study), risks(each))
        assert sorted(study.source.columns_read(study.cohort)) == sorted(COLUMNS)


def test_names_units_and_codes_are_mapped_by_match_or_by_columns():
    model = pipeline()
    stays = OURS.drop(columns=["age", "sex"]).assign(decades=OURS["age"] / 10, male=1 * (OURS["sex"] == "Male"))
    match = {"decades": {"to": "age", "scale": 10}, "male": {"to": "sex", "values": {"1": "Male", "0": "Female"}}}
    columns = {"age": "decades * 10", "sex": 'if(male, "Male", "Female")'}
    cohort = {"variables": ["decades"]}
    for study in (
        study_of(stays, model, cohort=cohort | {"match": match}),
        study_of(stays, model, cohort=cohort, columns=columns),
    ):
        same(predicted(study), risks(model))
        assert study.source.columns_read(study.cohort) == ["decades", "lactate", "male", *COLUMNS[3:]]


def test_a_statistic_of_a_series_ends_at_the_prediction_time():
    model = on_numbers(LogisticRegression())
    stays = OURS.drop(columns="lactate").assign(id=OURS.index)
    early = pd.DataFrame({"id": OURS.index, "hour": 2, "lactate": OURS["lactate"].round(2)})
    cohort = {"events": pd.concat([early, early.assign(hour=30, lactate=9.0)]), "id": "id", "time": "hour"}
    cohort["window_hours"] = 24
    with pytest.raises(InputError, match="the model must say which value"):
        design(study_of(stays, model, cohort=cohort))
    study = study_of(stays, model, cohort=cohort, columns={"lactate": "lactate (highest)"})
    same(predicted(study), risks(model, OURS.round(2)))


def test_a_model_without_names_takes_the_stated_order():
    model = LogisticRegression().fit(THEIRS[NUMBERS].to_numpy(), THEIRS["died"])
    stays = OURS[OURS.columns[::-1]]
    same(predicted(study_of(stays, model, columns=NUMBERS)), model.predict_proba(OURS[NUMBERS].to_numpy())[:, 1])
    own = OnArrays(expit)
    same(predicted(study_of(stays, own, columns=NUMBERS)), own.predict(OURS[NUMBERS].to_numpy()))
    own.lock = threading.Lock()  # It cannot be pickled or copied.
    same(predicted(study_of(stays, own, columns=NUMBERS)), own.predict(OURS[NUMBERS].to_numpy()))


def test_the_event_is_found_among_the_classes_or_asked_for():
    words = {0: "survived", 1: "died"}
    model = on_numbers(LogisticRegression(), THEIRS["died"].map(words))
    of_death = model.predict_proba(OURS[NUMBERS])[:, 0]
    stays = OURS.assign(died=OURS["died"].map(words))
    same(predicted(study_of(stays, model, target={"event": {"died": "died"}})), of_death)
    issue, study = settled(study_of(OURS, model), answer=1)
    assert issue.code == "model-event"
    same(predicted(study), of_death)
    # The 1 of an outcome coded 1 and 2 is not the model's.
    study = study_of(OURS.assign(died=OURS["died"] + 1), pipeline(), target={"event": {"died": 1}})
    assert settled(study)[0].code == "model-event"


@pytest.mark.parametrize(
    ("model", "keys", "message"),
    [
        (RandomForestClassifier(), {}, "not fitted"),
        (make_pipeline(StandardScaler(), LogisticRegression()), {}, "not fitted"),
        (LogisticRegression, {}, "fitted object"),
        (THEIRS, {}, "fitted object"),
        (on_numbers(LinearSVC()), {}, "no `predict_proba`"),
        (on_numbers(LinearRegression()), {}, "regressor"),
        (on_numbers(DecisionTreeClassifier(), THEIRS["grade"]), {}, "3 classes"),
        (on_numbers(LogisticRegression()), {"outcome": "days"}, "classifier"),
        (on_numbers(LogisticRegression()), {"columns": ["age", "days"]}, "names its own columns"),
        (on_numbers(LogisticRegression()), {"columns": {"agee": "age"}}, "Did you mean 'age'"),
        (on_numbers(LogisticRegression()), {"event": {"died": "dead"}}, "no class 'dead'"),
        (LinearRegression().fit(np.eye(2), [0, 1]), {"outcome": "days"}, "does not name its columns"),
        (LinearRegression().fit(np.eye(2), [0, 1]), {"outcome": "days", "columns": ["age"]}, "takes 2 columns"),
        (OnArrays(np.sign), {"columns": NUMBERS}, "outside 0 to 1"),
        (OnArrays(lambda margin: margin > 0), {"columns": NUMBERS}, "classes and not risks"),
        (OnArrays(lambda margin: np.full((len(margin), 3), 1 / 3)), {"columns": NUMBERS}, "3 numbers"),
        (Rule(["age", "urea", "crp"]), {}, "'urea', 'crp', which the cohort lacks"),
        (Rule(["age", "died"]), {}, "The model reads 'died', which is an outcome"),
        (Rule(["sex"]), {}, "KeyError: 'age'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_would_need_a_guess_is_refused(model, keys, message):
    with pytest.raises(InputError, match=message):
        design(study_of(OURS, model, **keys))


def test_the_value_on_which_a_model_fails_is_named_and_its_stays_can_be_left_out():
    model = pipeline(imputes=False, unknown="error")
    stays = OURS.assign(lactate=OURS["lactate"].mask(OURS.index < 6), sex=OURS["sex"].mask(OURS.index >= 393, "Other"))
    issue, study = settled(study_of(stays, model))
    assert (issue.code, issue.variable, issue.values["count"]) == ("model-blanks", "lactate", 6)
    issue, study = settled(study)
    assert (issue.code, issue.variable, issue.values["count"]) == ("model-codes", "sex", 7) and "Other" in issue.cause
    same(predicted(study), risks(model, OURS[6:393]))


@pytest.mark.slow
def test_the_audit_stops_a_model_that_runs_backwards_and_names_columns_without_effect():
    (stop,) = review(study_of(OURS, pipeline(y=1 - THEIRS["died"]))).stops
    assert stop.code == "reversed-outcome"
    assert not review(stop.remedies[0].settle(study_of(OURS, pipeline(y=1 - THEIRS["died"])))).stops
    findings = review(study_of(OURS.assign(sex=OURS["sex"].str[0]), pipeline())).findings
    assert [each.columns for each in findings if each.code == "model-ignores"] == [("sex",)]
    assert "model-ignores" not in [each.code for each in review(study_of(OURS, pipeline())).findings]


def test_the_read_back_gives_its_columns_its_event_and_its_risks():
    sentence = read_back(design(study_of(OURS, pipeline())))[-1]
    assert all(part in sentence for part in ("age runs from 20 to 89", "class 1 is the event", "the risks run"))


def test_a_method_that_needs_more_than_predictions_says_so():
    with pytest.raises(InputError, match=r"\(transfer-gbm\) cannot run"):
        design(study_of(OURS, pipeline(), ["transfer-gbm"]))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    model = pipeline(imputes=False, unknown="error")
    study = study_of(OURS, model, ["as-is", "recalibrated", "auto"], cohort={"variables": COLUMNS})
    return model, run(study, tmp_path_factory.mktemp("run"))


@pytest.mark.slow
def test_a_run_tests_recalibrates_and_blends_it(finished):
    model, results = finished
    own = results.predictions.query("method == 'as-is'")
    same(own["prediction"], risks(model)[own["id"].astype(int) - 1])
    new = patients(3, 60)
    recalibrated = results.model("died", "recalibrated")
    expected = expit(recalibrated.fitted.shares[0] * logit(risks(model, new)) + recalibrated.fitted.intercept)
    same(recalibrated.predict(new)["prediction"], expected)
    assert results.model("died", "auto").predict(new)["prediction"].between(0, 1).all()


@pytest.mark.slow
def test_a_new_patient_whom_it_cannot_take_gets_a_problem_and_the_others_a_risk(finished):
    model, results = finished
    new = patients(3, 60)
    new.loc[0, "lactate"] = np.nan
    new.loc[1, "sex"] = "Other"
    scored = results.model("died", "as-is").score(new)
    assert "lactate is missing" in scored.table["problem"][0] and "sex" in scored.table["problem"][1]
    same(scored.table["prediction"][2:], risks(model, new[2:]))
    assert scored.effects().notna().all(axis=1).tolist() == [False] * 2 + [True] * 58


@pytest.mark.slow
def test_its_models_are_not_saved_and_the_run_says_so_without_a_digest(finished, tmp_path):
    _, results = finished
    stored = Results(results.folder)
    assert not list(results.folder.glob("models/*/*.cts")) and "no model file" in " ".join(stored.manifest.notes)
    with pytest.raises(InputError, match="another library"):
        results.model("died", "recalibrated").save(tmp_path / "model.cts")
    assert results.model("died", "auto").card.parent == stored.study.source.describe(str) == "the fitted Pipeline"
    with pytest.raises(InputError, match="object in a Python program"):
        design(stored.study.with_(cohort=results.study.cohort))


@pytest.mark.slow
def test_a_model_that_no_file_can_hold_is_a_source_in_its_turn(finished):
    recalibrated = finished[1].model("died", "recalibrated")
    new = patients(4)
    study = study_of(new, recalibrated, cohort={"variables": COLUMNS})
    same(run(study).predictions["prediction"], recalibrated.apply(design(study).target.inputs))
    with pytest.raises(InputError, match="failed on these patients"):
        design(study_of(new, recalibrated))
