"""Watching a model in use, from the study file to the status."""

import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from cts_core.cli import main
from cts_core.errors import InputError
from cts_core.models.model import Model
from cts_core.runner import run
from cts_core.studies import drift
from cts_core.studies.results import Results
from tests.messages import holding, values_of
from tests.monitoring import EQUATION, months, watching

SCORE = {"score": "risk"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    study = watching(folder, months(1, 6000, seed=9)).with_(source=None, methods=["linear"])
    run(study.with_(protocol={"kind": "holdout", "fractions": [1.0]}), folder / "out")
    return {"model": str(folder / "out/models/died/linear.cts")}


def watch(folder, *arguments, **options):
    return run(watching(folder, *arguments, **options), folder / "out", replace=True)


def alarms(results):
    return pd.read_csv(results.folder / "alarms.csv", dtype=str, keep_default_na=False)


def since(stays, month):
    return stays["admitted"] >= month


def test_a_stable_model_is_fine(tmp_path, model):
    results = watch(tmp_path, months(), model)
    found = drift.finding(results)
    assert (found.status, found.headline, found.advice) == ("fine", "No drift is detectable.", "Keep using it.")
    assert alarms(results).empty and list(alarms(results))[:3] == ["period", "kind", "variable"]
    assert len(results.predictions) == 12 * 400


def test_a_collapse_of_the_ranking_is_found_and_the_card_is_quoted(tmp_path, model):
    stays = months(4, since=2, kept=0)
    results = watch(tmp_path, stays, model)
    found, on_card = drift.finding(results), Model.load(model["model"]).card.performance["auroc"][0]
    assert (found.status, found.discrimination) == ("ranking worse", "changed")
    assert alarms(results).query("kind == 'discrimination'")["period"].tolist() == ["2021-03", "2021-04"]
    assert f"{on_card:.3f} on its card" in found.text
    # A figure for two periods is never given as one period's.
    own = [roc_auc_score(rows["truth"], rows["prediction"]) for _, rows in results.predictions.groupby("period")]
    assert drift.assess(results).check("discrimination")["own"] == pytest.approx(own[-1])
    assert drift.assess(results).check("discrimination")["value"] == pytest.approx(np.mean(own[2:]), abs=0.01)
    assert "Over 2021-03 to 2021-04 together its AUROC is" in found.text and "In 2021-04 its AUROC" not in found.text


@pytest.mark.parametrize("source", ["model", "equation", "score"])
def test_faulty_columns_are_named_in_their_first_month_without_any_outcome(tmp_path, model, source):
    stays = months(4).assign(died=np.nan)
    stays.loc[since(stays, "2021-03"), "marker"] *= 18
    stays.loc[since(stays, "2021-04"), "weak"] = np.nan
    results = watch(tmp_path, stays, {"model": model, "equation": EQUATION, "score": SCORE}[source])
    named = alarms(results).loc[lambda rows: ~rows["variable"].str.startswith("(")]
    assert named[["period", "kind", "variable"]].to_numpy().tolist() == [
        ["2021-03", "inputs", "marker"],
        ["2021-04", "inputs", "marker"],
        ["2021-04", "inputs", "weak"],
    ]
    found = drift.finding(results)
    assert (found.status, found.calibration, found.discrimination) == ("inputs changed", "unknown", "unknown")
    assert drift.assess(results).changed()["kind"].tolist()[:2] == ["scale", "blank"]


def test_blank_predictors_call_for_mending_the_feed_and_not_for_recalibration(tmp_path, model):
    stays = months(8, 800)
    stays.loc[since(stays, "2021-04"), ["marker", "second"]] = np.nan
    results = watch(tmp_path, stays, model)
    found = drift.finding(results)
    assert found.calibration == "changed" and found.doubts_data
    assert values_of(found.advice) == {"faulty": [{"name": "marker"}, {"name": "second"}]}
    assert "ecalibrat" not in found.text
    with pytest.raises(InputError, match="marker, second"):
        drift.remedy_study(results)


def test_the_card_shows_a_fault_in_the_very_first_month(tmp_path, model):
    stays = months(1).assign(second=np.nan, marker=lambda rows: rows["marker"] * 18)
    assert set(alarms(watch(tmp_path, stays, model)).query("kind == 'inputs'")["variable"]) == {"marker", "second"}


def test_a_column_that_has_left_the_export_is_named(tmp_path, model):
    assert alarms(watch(tmp_path, months(1).drop(columns="second"), model))["variable"].tolist() == ["second"]


def test_a_new_code_or_category_raises_an_alarm_and_stops_nothing(tmp_path, model):
    stays = months(4)
    stays.loc[since(stays, "2021-04") & (stays.index % 8 == 0), "marker"] = -999
    stays.loc[since(stays, "2021-04") & (stays["ward"] == "west"), "ward"] = "W"
    changed = drift.assess(watch(tmp_path, stays, model)).changed().set_index("variable")["kind"]
    assert (changed["marker"], changed["ward"]) == ("range", "category")


def test_events_that_arrive_before_other_outcomes_raise_no_alarm(tmp_path):
    stays = months()
    stays.loc[since(stays, "2021-09") & (stays["died"] == 0) & (stays.index % 3 > 0), "died"] = np.nan
    results = watch(tmp_path, stays, SCORE)
    found = drift.finding(results)
    assert alarms(results).empty
    assert (found.status, found.calibration, found.inputs) == ("too early to say", "unknown", "none seen")
    assert holding(found.details, periods=["2021-09", "2021-10", "2021-11", "2021-12"])


def test_outcomes_that_are_always_partly_missing_are_still_judged(tmp_path):
    stays = months(8, 1200, since=4, ratio=0.5)
    stays.loc[stays.index % 2 == 0, "died"] = np.nan
    assert drift.finding(watch(tmp_path, stays, SCORE)).status == "risks off"


def test_a_lag_keeps_out_outcomes_that_are_written_as_no_event_until_they_happen(tmp_path):
    stays = months(8)
    stays.loc[since(stays, "2021-07"), "died"] = 0
    assert drift.finding(watch(tmp_path, stays, SCORE)).status == "risks off"
    assert drift.finding(watch(tmp_path, stays, SCORE, outcome_lag=2)).status == "fine"


def test_censored_follow_up_biases_nothing(tmp_path):
    stays, random = months(10, 800), np.random.default_rng(1)
    event = np.where(stays["died"] == 1, random.uniform(1, 90, len(stays)), np.inf)
    until_export = (pd.Timestamp("2021-11-01") - pd.to_datetime(stays["admitted"])).dt.days
    seen = np.minimum(until_export, random.exponential(300, len(stays)))
    stays = stays.drop(columns="died").assign(days=np.minimum(event, seen).round(1), dead=(event <= seen) * 1)
    died = {"kind": "time-to-event", "column": "days", "status": "dead", "unit": "days", "horizon": 90}
    results = watch(tmp_path, stays, SCORE, {"outcomes": {"died": died}})
    assert alarms(results).empty
    assert drift.assess(results).monitored["due"].tolist() == [True] * 7 + [False] * 3
    assert drift.assess(results).checks.query("kind == 'calibration'")["own"].mean() == pytest.approx(1, abs=0.1)


@pytest.mark.slow
def test_a_baseline_takes_the_place_of_the_ideal(tmp_path):
    stays = months(8, 1000, since=0, ratio=0.6)
    assert drift.finding(watch(tmp_path, stays, SCORE)).status == "risks off"
    found = drift.finding(watch(tmp_path, stays, SCORE, baseline=["2021-01", "2021-02", "2021-03"]))
    assert found.status == "fine" and "in the baseline" in found.text
    with pytest.raises(InputError, match="2020"):
        watch(tmp_path, stays, SCORE, baseline=2020)


def test_a_score_in_points_is_watched_by_its_ranking(tmp_path):
    stays = months(6, since=3, kept=0.1).assign(risk=lambda rows: (rows["risk"] * 60).round())
    found = drift.finding(watch(tmp_path, stays[["stay", "admitted", "risk", "died"]], SCORE | {"scale": "points"}))
    assert (found.status, found.calibration) == ("ranking worse", "unknown")


@pytest.mark.slow
def test_a_scheduled_job_goes_on_in_its_folder_and_earlier_alarms_stay(tmp_path, capsys):
    stays, seen = months(12, since=5, ratio=0.5), []
    command = ["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out"), "--fail-on-alarm"]
    for count, status in [(4, 0), (9, 3), (12, 3)]:
        (tmp_path / "study.toml").write_text(watching(tmp_path, stays[: count * 400]).to_toml())
        assert main(command) == status
        seen.append(alarms(Results(tmp_path / "out")))
    pd.testing.assert_frame_equal(seen[1], seen[2].query("period <= '2021-09'"))
    assert "Recalibrate the model" in capsys.readouterr().out
    watching(tmp_path, stays[400:])
    assert main(command) == 2 and "lacks 400 of the stays" in capsys.readouterr().err


@pytest.mark.slow
def test_patients_that_the_model_learnt_from_are_left_out_and_counted(tmp_path):
    stays = months(10, 600)
    study = watching(tmp_path, stays[:2400]).with_(source=None, methods=["linear"])
    run(study.with_(protocol={"kind": "k-fold", "fractions": [1.0], "repeats": 1, "folds": 2}), tmp_path / "first")
    results = watch(tmp_path, stays, {"model": str(tmp_path / "first/models/died/linear.cts")})
    assert not set(results.predictions["id"]) & set(stays["stay"][:2400])
    assert 2400 <= results.table("flow")["excluded"].sum() <= 3000
    assert drift.finding(results).status == "fine"


@pytest.mark.slow
def test_the_best_remedy_is_saved_and_names_its_parent(tmp_path, model):
    results = watch(tmp_path, months(7, 800, since=4, ratio=0.45), model)
    assert drift.remedy_study(results).target.where == {"admitted": ["2021-05", "2021-06", "2021-07"]}
    saved = tmp_path / "new.cts"
    options = ["--out", str(tmp_path / "replay"), "--save", str(saved), "--methods", "recalibrated"]
    assert main(["remedy", str(results.folder), *options]) == 0
    assert Model.load(model["model"]).card.id in Model.load(saved).card.parent
    later = months(6, 800, seed=3, since=0, ratio=0.45)
    assert drift.finding(watch(tmp_path, later, {"model": str(saved)})).status == "fine"


def test_a_run_without_stored_checks_gives_the_same_finding(tmp_path):
    results = watch(tmp_path, months(6, since=3, ratio=0.4), SCORE)
    shutil.copytree(results.folder, tmp_path / "old")
    (tmp_path / "old/run-files.json").unlink()
    for name in ("checks", "changes", "monitored"):
        (tmp_path / f"old/tables/{name}.parquet").unlink()
    old = drift.finding(Results(tmp_path / "old"))
    assert (old.headline, old.inputs) == (drift.finding(results).headline, "unknown")


def test_an_amount_is_watched_too(tmp_path):
    stays = months(8).assign(risk=lambda rows: rows["marker"] / 10)
    stays["died"] = stays["risk"] + np.random.default_rng(0).exponential(1, len(stays))
    assert drift.finding(watch(tmp_path, stays, SCORE)).status == "fine"
    stays.loc[since(stays, "2021-07"), "died"] -= 0.7
    assert drift.finding(watch(tmp_path, stays, SCORE)).calibration == "changed"


def test_the_option_is_refused_where_no_alarm_could_be_raised(tmp_path, capsys):
    study = watching(tmp_path, months(1)).with_(protocol={})
    (tmp_path / "study.toml").write_text(study.to_toml())
    assert main(["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out"), "--fail-on-alarm"]) == 2
    assert "would never fail" in capsys.readouterr().err
