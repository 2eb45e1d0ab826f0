"""Watching a model in use, from the study file to the status."""

import shutil

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from cts_core.cli import main
from cts_core.errors import InputError
from cts_core.issues import DataError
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
    assert not drift.finding(watch(tmp_path, later, {"model": str(saved)})).alarm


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


def without_most_of_the_last_month(stays, kept):
    last = since(stays, stays["admitted"].max())
    return stays[~last | (last.cumsum() <= kept)]


@pytest.mark.parametrize("source", ["model", "score"])
def test_an_alarm_stands_until_enough_patients_clear_it(tmp_path, model, source):
    source, stays = {"model": model, "score": SCORE}[source], months(8)
    stays.loc[stays["admitted"].between("2021-06", "2021-08"), "marker"] = np.nan
    results = watch(tmp_path, without_most_of_the_last_month(stays, 3), source)
    found = drift.finding(results)
    assert found.status == "inputs changed" and alarms(results)["period"].iloc[-1] == "2021-08"
    assert values_of(found.headline)["began"] == "2021-06" and values_of(found.certainty) == {"seen": "2021-07"}
    # The months in which the model was starved of its input are not held against it.
    assert drift.finding(watch(tmp_path, stays, source)).status == "fine"


@pytest.mark.parametrize(("source", "column"), [(EQUATION, "marker"), (SCORE, "risk")])
def test_a_model_that_can_no_longer_predict_raises_an_alarm(tmp_path, source, column):
    stays = months(8)
    stays.loc[since(stays, "2021-06"), column] = np.nan
    results = watch(tmp_path, without_most_of_the_last_month(stays, 3), source)
    assert drift.assess(results).changed()["variable"].tolist() == [column]


def test_a_fault_from_the_first_month_on_outlasts_a_tiny_month(tmp_path, model):
    stays = without_most_of_the_last_month(months(3).assign(marker=lambda rows: rows["marker"] * 18), 2)
    assert drift.finding(watch(tmp_path, stays, model)).status == "inputs changed"


def test_a_few_stays_of_the_next_month_leave_a_sound_model_fine(tmp_path):
    assert drift.finding(watch(tmp_path, without_most_of_the_last_month(months(8), 3), SCORE)).status == "fine"


def test_a_small_ward_is_checked_over_several_months(tmp_path):
    stays = months(24, 15)
    stays.loc[since(stays, "2022-05"), "marker"] += 10
    assert "marker" in set(drift.assess(watch(tmp_path, stays)).changed()["variable"])


def test_a_model_that_was_never_better_than_chance_is_not_fit_for_use(tmp_path, capsys):
    (tmp_path / "study.toml").write_text(watching(tmp_path, months(8, since=0, kept=0), SCORE).to_toml())
    assert main(["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out"), "--fail-on-alarm"]) == 3
    found = drift.finding(Results(tmp_path / "out"))
    assert (found.status, found.discrimination) == ("not fit for use", "changed")
    assert found.certainty in capsys.readouterr().out


def test_risks_that_are_too_extreme_but_right_on_average_raise_an_alarm(tmp_path):
    stays = months(6).assign(risk=lambda rows: expit(2 * logit(rows["risk"]) + 1.5).clip(0.001, 0.999))
    state = drift.assess(watch(tmp_path, stays, SCORE))
    assert state.status() == "risks off" and state.check("calibration")["state"] != "alarm"
    check = state.check("slope")
    rows = stays[since(stays, check["since"])]
    fitted = sm.Logit(rows["died"], sm.add_constant(logit(rows["risk"]))).fit(disp=0, cov_type="HC0")
    assert [check["value"], check["error"]] == pytest.approx([fitted.params["risk"], fitted.bse["risk"]], abs=1e-3)


def test_blank_outcomes_that_are_never_filled_do_not_hold_an_alarm_up(tmp_path):
    stays = months(14, since=4, ratio=1.7)
    stays.loc[since(stays, "2021-05") & (stays.index % 5 == 0), "died"] = np.nan
    assert drift.finding(watch(tmp_path, stays, SCORE)).status == "risks off"


def test_one_month_in_percent_does_not_end_the_checks_of_calibration(tmp_path):
    stays = months(12, since=6, ratio=1.8)
    stays.loc[stays["admitted"] == "2021-03-15", "risk"] *= 100
    with pytest.raises(DataError) as error:
        watch(tmp_path, stays, SCORE)
    assert error.value.issues[0].remedies[0].keys == {"scale": "risk"}
    state = drift.assess(watch(tmp_path, stays, SCORE | {"scale": "risk"}))
    statuses = [state.status(period) for period in ("2021-03", "2021-06", "2021-12")]
    assert statuses == ["inputs changed", "fine", "risks off"]
    assert state.changed("2021-03")["unit"].iloc[0] == "100 times the usual ones"


@pytest.mark.parametrize("start", ["2021-03", "2021-07"])
def test_another_unit_is_named_with_its_effect_before_any_conversion(tmp_path, start):
    """From March on, the new unit is that of most stays, and so the one that CTS converts the others to."""
    stays = months(8).assign(creatinine=lambda rows: np.exp(0.3 * rows.pop("second")).round(2))
    equation = {"link": "logit", "intercept": -7.75, "terms": {"marker": 0.1, "log(creatinine)": 1.0}}
    margin = -7.75 + 0.1 * stays["marker"] + np.log(stays["creatinine"])
    stays.loc[since(stays, start), "creatinine"] *= 88.4
    source = {"equation": equation | {"units": {"creatinine": "mg/dL"}}}
    results = watch(tmp_path, stays.assign(died=np.nan), source)
    change = drift.assess(results).changed().iloc[0]
    assert (change["variable"], change["unit"]) == ("creatinine", "µmol/L, not mg/dL")
    assert change["effect"] == pytest.approx((expit(margin + np.log(88.4)) - expit(margin))[-400:].mean(), abs=0.01)
    assert holding(drift.finding(results).concerns, began=start, unit=change["unit"])


def test_a_model_file_does_not_convert_the_unit_for_the_ward(tmp_path):
    def measured(stays):
        return stays.assign(creatinine=np.exp(0.3 * stays["second"]).round(2)).drop(columns="second")

    study = watching(tmp_path, measured(months(1, 6000, seed=9))).with_(source=None, methods=["linear"])
    run(study.with_(protocol={"kind": "holdout", "fractions": [1.0]}), tmp_path / "first")
    stays = measured(months(4))
    stays.loc[since(stays, "2021-04"), "creatinine"] *= 88.4
    results = watch(tmp_path, stays, {"model": str(tmp_path / "first/models/died/linear.cts")})
    assert drift.assess(results).changed()["effect"].iloc[0] > 0.2


def seasons(count, swing=0.6):
    stays = months(count).assign(died=np.nan).drop(columns="risk")
    return stays.assign(marker=stays["marker"] + 10 * swing * np.cos(stays.index // 400 * np.pi / 6))


def test_seasons_raise_no_alarm_but_are_doubted_in_the_first_year(tmp_path):
    results = watch(tmp_path, seasons(26))
    state = drift.assess(results)
    assert alarms(results).empty
    assert [state.check("inputs", period)["state"] for period in ("2021-07", "2022-07")] == ["unknown", "clear"]


@pytest.mark.parametrize("start", ["2021-05", "2022-05"])
def test_a_lasting_shift_is_not_taken_for_the_season(tmp_path, start):
    stays = seasons(31, swing=0.4)
    stays.loc[since(stays, start), "marker"] += 8
    states = drift.assess(watch(tmp_path, stays)).checks.query("kind == 'inputs' and period >= '2022-05'")["state"]
    assert "alarm" in set(states) and "clear" not in set(states)


def test_a_model_that_lacks_most_of_its_inputs_is_refused(tmp_path, model):
    with pytest.raises(DataError) as error:
        watch(tmp_path, months(3).drop(columns=["marker", "second", "weak"]), model)
    assert error.value.issues[0].code == "model-inputs"


def test_a_group_in_which_a_watched_model_fails_is_named(tmp_path):
    stays = months(12).assign(sex=lambda rows: np.where(rows.index % 10, "M", "F"))
    is_female = stays["sex"] == "F"
    stays.loc[is_female, "died"] = np.random.default_rng(0).permutation(stays.loc[is_female, "died"])
    found = drift.finding(watch(tmp_path, stays, SCORE))
    assert "sex is F" in found.advice and "sex is F" in found.concerns[0]


def test_the_option_is_refused_where_no_alarm_could_be_raised(tmp_path, capsys):
    study = watching(tmp_path, months(1)).with_(protocol={})
    (tmp_path / "study.toml").write_text(study.to_toml())
    assert main(["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out"), "--fail-on-alarm"]) == 2
    assert "would never fail" in capsys.readouterr().err


def test_a_case_control_sample_of_a_stable_model_raises_no_alarm_under_its_weights(tmp_path):
    stays = months(12, 1500)
    stays = stays.assign(w=np.where(stays["died"], 1, 4))[(stays["died"] == 1) | (np.arange(len(stays)) % 4 == 0)]
    study = watching(tmp_path, stays, SCORE)
    results = run(study.with_(cohort=study.cohort.with_(weights="w")), tmp_path / "out")
    assert drift.finding(results).status == "fine"
