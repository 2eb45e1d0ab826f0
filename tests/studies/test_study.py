"""Studies from their files to their results."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from cts_core import InputError, Study, run
from cts_core.cli import main
from cts_core.cli._options import method_names
from cts_core.outcomes.binary import Binary
from cts_core.protocols.base import _entry_ranks
from cts_core.storage import APP_ROOT, ASSETS
from cts_core.studies.design import design
from tests.cohorts import cohort_of
from tests.messages import refused


def patients(count=400, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, 4)).round(2)
    risk = expit(x[:, 0] + x[:, 1] - 1)
    columns = {name: x[:, place] for place, name in enumerate("abcd")}
    outcomes = {name: (random.random(count) < risk).astype(int) for name in ("ill", "worse")}
    return {
        "id": [f"{seed}-{row}" for row in range(count)],
        "site": ["here", "there"] * (count // 2),
        **columns,
        **outcomes,
    }


@pytest.fixture
def study(tmp_path):
    return Study(
        methods=["da", "as-is", "linear"],
        cohort=cohort_of(tmp_path, patients(), ignore=["worse"]),
        target={"outcomes": ["ill"]},
        source={"where": {"site": "there"}},
        protocol={"kind": "holdout", "fractions": [0.01, 0.5, 1], "repeats": 2},
    )


def test_a_run_leaves_the_documented_files(study, tmp_path):
    results = run(study, tmp_path / "out")
    predictions, scores = (
        pd.read_parquet(tmp_path / "out/predictions.parquet"),
        pd.read_csv(tmp_path / "out/scores.csv"),
    )
    assert list(predictions) == [
        "outcome",
        "method",
        "period",
        "fraction",
        "repeat",
        "id",
        "truth",
        "prediction",
        "site",
    ]
    assert list(scores) == [
        "outcome",
        "method",
        "period",
        "fraction",
        "n_labelled",
        "metric",
        "estimate",
        "low",
        "high",
        "site",
    ]
    assert list(pd.read_csv(tmp_path / "out/relevance.csv")) == ["outcome", "method", "variable", "relevance"]
    assert {path.name for path in tmp_path.glob("out/models/ill/*.cts")} == {"da.cts", "as-is.cts", "linear.cts"}
    assert predictions.groupby(["method", "fraction"])["repeat"].nunique().to_dict() == {
        ("as-is", 0.01): 2,
        **{(method, 0.5): 2 for method in study.methods},
        **{(method, 1.0): 1 for method in study.methods},
    }
    assert predictions["id"].nunique() == 60 and all(int(each[2:]) % 2 == 0 for each in predictions["id"])
    impossible = results.record.fits[results.record.fits["problem"] != ""]
    assert set(impossible["fraction"]) == {0.01} and impossible["problem"].str.contains("Too few events").all()


@pytest.mark.slow
def test_warm_and_cold_caches_agree_and_additions_change_no_other_number(study, tmp_path, monkeypatch):
    monkeypatch.setenv("CTS_HOME", str(tmp_path / "cold"))
    cold = run(study, tmp_path / "first").predictions
    pd.testing.assert_frame_equal(run(study, tmp_path / "again").predictions, cold)
    monkeypatch.setenv("CTS_HOME", str(tmp_path / "other"))
    larger = study.with_(
        methods=["fcnn", *study.methods], protocol={"kind": "holdout", "fractions": [0.01, 0.3, 0.5, 1], "repeats": 2}
    )
    found = run(larger, tmp_path / "larger").predictions.query("method != 'fcnn' and fraction != 0.3")
    np.testing.assert_array_equal(found["prediction"], cold["prediction"])


@pytest.mark.slow
@pytest.mark.parametrize("smote", [False, True])
def test_noise_with_five_near_identical_rows_a_patient_scores_about_a_half(tmp_path, smote):
    random = np.random.default_rng(1)
    x = np.repeat(random.normal(size=(300, 12)), 5, axis=0) + random.normal(0, 0.01, (1500, 12))
    stays = {f"x{place}": column for place, column in enumerate(x.T)}
    stays |= {"id": range(1500), "who": np.repeat(range(300), 5), "ill": np.repeat(random.random(300) < 0.25, 5)}
    study = Study(
        methods=["fcnn", "linear", *["xgboost", "auto"] * (not smote)],
        cohort=cohort_of(tmp_path, stays, patient="who"),
        target={"outcomes": ["ill"]},
        protocol={"kind": "k-fold", "folds": 3, "fractions": [1], "repeats": 1},
        settings={"fcnn": {"smote": smote}, "linear": {"smote": smote}},
    )
    scores = run(study, tmp_path / "out").scores.query("metric == 'auroc'")
    assert len(scores) == len(study.methods) and scores["estimate"].between(0.38, 0.62).all()


def test_another_cohort_and_outcome_together(study, tmp_path):
    other = cohort_of(
        tmp_path, {name.upper(): values for name, values in patients(seed=1).items()}, name="other", id="ID"
    )
    both = study.with_(methods=["itl"], source={"cohort": other.with_(ignore=["ILL"]), "outcomes": ["WORSE"]})
    assert run(both, tmp_path / "out").scores.query("metric == 'auroc' and fraction == 1")["estimate"].item() > 0.6


def test_pretraining_on_another_outcome_never_sees_a_test_patient(study):
    plan = design(study.with_(methods=["itl"], source={"outcomes": ["worse"]}, protocol={"kind": "k-fold"}))
    assert plan.sources[""].same_patients and "worse" not in plan.target.inputs.variables
    for split in plan.splits:
        assert (
            not set(plan.sources[""].rows[split]) & set(split.test)
            and len(plan.sources[""].rows[split]) + len(split.test) == 400
        )


def test_the_papers_preset_runs(study, tmp_path):
    brief = {"search": 1, "epochs": 3}
    paper = study.with_(preset="da-itl", methods=["da", "fcnn", "linear"], settings={"da": brief, "fcnn": brief})
    assert paper.method("da").smote and paper.method("fcnn").imputation == "iterative"
    assert set(run(paper, tmp_path / "out").predictions["method"]) == {"da", "fcnn", "linear"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target": {"outcomes": ["il"]}}, "no column 'il'.*Did you mean 'ill'"),
        ({"target": {"outcomes": ["ill"], "where": {"site": "hear"}}}, "No stay has site = 'hear'"),
        ({"target": {"outcomes": ["ill"], "where": {"ill": 1}}, "source": None, "methods": ["linear"]}, "one class"),
        ({"target": {"outcomes": ["ill"], "where": {"site": "there"}}}, "seen every label"),
        ({"source": {"outcomes": ["ILL"]}}, "seen every label"),
        ({"target": {"outcomes": ["ill"], "event": {"il": 0}}}, "no outcome 'il'.*Did you mean 'ill'"),
        ({"source": None}, r"\(da\) cannot run.*needs a source"),
        ({"methods": ["xgbost"]}, "Did you mean 'xgboost'"),
        ({"protocol": {"repeat": 3}}, "'protocol.repeat' is not a known key"),
        ({"protocol": {"fractions": [10]}}, "`protocol.fractions` is 10"),
        ({"settings": {"linear": {"depth": 3}}}, "'depth' is not a known key"),
    ],
)
def test_mistakes_are_named_before_training(study, change, message):
    with pytest.raises(InputError, match=message):
        design(study.with_(**change))


@pytest.mark.parametrize("name", ["Lee et al. (1995)", "Smith, 2020", "NEWS/2", "St Mary's {old} @ 5%", "अपोलो"])
def test_a_source_may_have_any_printable_name(study, name):
    named = study.with_(source=None, sources={name: study.source, "Lee": study.source}, methods=["as-is"])
    assert list(Study.parse(tomllib.loads(named.to_toml())).sources) == [name, "Lee"]
    assert [arm.name for arm in design(named).arms] == [f"as-is@{name}", "as-is@Lee"]
    assert method_names(f"linear,as-is@{name} da@Lee", named.sources) == ["linear", f"as-is@{name}", "da@Lee"]


@pytest.mark.parametrize("names", [[""], [" a"], ["a\nb"], ["a" * 41], ["Lee", "LEE"]])
def test_a_source_needs_a_short_name_of_its_own(study, names):
    with pytest.raises(InputError, match="name of its own"):
        study.with_(source=None, sources=dict.fromkeys(names, study.source))


def test_an_outcome_is_one_outcome_in_any_letter_case(study):
    source = {"where": {"site": "there"}, "outcomes": ["Ill"]}
    plan = design(study.with_(target={"outcomes": ["ill", "ILL"], "event": {"ILL": 0}}, source=source))
    assert list(plan.target.outcomes) == ["ill"] and plan.context("ill", "").same_outcome
    assert plan.target.outcomes["ill"].event == plan.sources[""].dataset.outcomes["ill"].event == "0"


def test_ids_may_be_listed_though_they_are_never_predictors(study):
    for keys in ({"ignore": ["ID", "worse"]}, {"variables": ["id", *"abcd"]}):
        assert design(study.with_(cohort=study.cohort.with_(**keys))).target.inputs.variables == [*"abcd"]


def test_a_registry_that_holds_the_local_stays_lends_none_of_their_labels(study, tmp_path):
    registry = cohort_of(tmp_path, pd.concat([pd.DataFrame(patients(seed=seed)) for seed in (0, 1)]), name="registry")
    (rows,) = design(study.with_(source={"cohort": registry})).sources[""].rows.values()
    assert rows.tolist() == [*range(400, 800)]
    with pytest.raises(InputError, match="seen every label"):
        design(study.with_(source={"cohort": study.cohort}))


def test_a_rule_on_gaps_needs_no_column_of_the_other_cohort(study, tmp_path):
    rule, stays = {"max_missing_per_stay": 0.5}, pd.DataFrame(patients(seed=1))
    other = cohort_of(tmp_path, stays[[*"abcd"]].assign(died=stays["ill"]), name="other", include=rule)
    plan = design(study.with_(cohort=study.cohort.with_(include=rule), source={"cohort": other, "outcomes": ["died"]}))
    assert plan.sources[""].dataset.inputs.variables == [*"abcd"]


@pytest.mark.parametrize("spelt", [("no", "yes"), (0, 1), ("FALSE", "TRUE")])
@pytest.mark.parametrize("value", [True, 1, "yes"])
def test_yes_chooses_rows_however_it_is_written(study, tmp_path, spelt, value):
    cohort = cohort_of(tmp_path, patients() | {"lent": [spelt[0]] * 300 + [spelt[1]] * 100})
    assert len(design(study.with_(cohort=cohort, source={"where": {"lent": value}})).datasets[1].tables) == 100


def test_a_bare_toml_date_chooses_rows(study, tmp_path):
    cohort = cohort_of(tmp_path, patients() | {"day": ["2020-01-05"] * 100 + ["2020-01-06"] * 300})
    (split,) = design(study.with_(cohort=cohort, protocol=tomllib.loads("test_where.day = 2020-01-05"))).splits
    assert len(split.test) == 50


def test_a_name_that_would_not_be_ignored_is_refused(study):
    with refused(name="'wors'", nearest="worse"):
        design(study.with_(cohort=study.cohort.with_(ignore=["wors"])))
    assert "a" not in design(study.with_(cohort=study.cohort.with_(ignore=["worse", "a "]))).target.inputs.variables


def test_a_source_without_a_shared_variable_is_refused(study, tmp_path):
    other = cohort_of(tmp_path, {"z": np.linspace(0, 1, 40), "ill": [0, 1] * 20}, name="other")
    with refused(theirs=["z"], ours=["site", "a", "b", "c", "d"]):
        design(study.with_(source={"cohort": other}))


def test_measurements_need_a_prediction_time(study, tmp_path):
    cohort = cohort_of(tmp_path, patients(), [("0-0", 50, "pulse", 80)])
    with pytest.raises(InputError, match="window_hours"):
        design(study.with_(cohort=cohort))


def test_a_study_file_round_trips_and_a_mistake_in_it_exits_with_2(study, tmp_path, capsys):
    path = tmp_path / "study.toml"
    path.write_text(study.relocated(lambda file: file.name).to_toml())
    assert Study.load(path) == study
    path.write_text("colour = 1\n" + study.to_toml())
    assert main(["run", str(path), "--out", str(tmp_path / "out")]) == 2
    assert "'colour' is not a known key" in capsys.readouterr().err


@given(st.integers(0, 10**6), st.integers(20, 300), st.floats(0.05, 0.5), st.floats(0.05, 1))
def test_draws_are_stratified_whole_patients_in_any_row_order(seed, count, rate, fraction):
    random = np.random.default_rng(seed)
    ids, y = np.repeat(np.arange(count).astype(str).astype(object), 2), np.repeat(random.random(count) < rate, 2) * 1.0
    shares, order = _entry_ranks(ids, Binary(y), seed), random.permutation(2 * count)
    drawn = shares <= fraction
    assert (drawn[::2] == drawn[1::2]).all() and abs(drawn.sum() / 2 - fraction * count) <= 0.51
    assert abs(y[drawn].sum() - fraction * y.sum()) / 2 <= 1.01
    np.testing.assert_array_equal(_entry_ranks(ids[order], Binary(y[order]), seed), shares[order])


def test_the_manual_lists_every_departure_that_the_report_prints():
    manual = (APP_ROOT / "docs/reference/papers.md").read_text("utf-8")
    for paper in tomllib.loads((ASSETS / "papers.toml").read_text("utf-8")).values():
        assert all(" | ".join(row) in manual for row in paper["departures"])
