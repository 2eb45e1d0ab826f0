"""What an answer rests on, what it assumes, and that it advises nothing unchecked."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from cts_core import Results, Study, run
from cts_core.cli import main
from cts_core.issues import Issue
from cts_core.messages import Column, Message
from cts_core.report.pdf import compose
from cts_core.stats.choice import choose
from cts_core.studies.results.premises import removable
from cts_core.studies.results.verdict import conclusion_of
from cts_core.studies.study import Reporting
from tests.runs import write_run

EQUATION = {"link": "logit", "intercept": -3.0, "terms": {"age": 0.03, "marker": 0.1}}


def with_second_outcome(folder, **keys) -> Study:
    random = np.random.default_rng(0)
    age, marker = random.uniform(40, 90, 600).round(), random.normal(size=600).round(2)
    relapse = random.random(600) < 0.4
    died = random.random(600) < expit(0.07 * (age - 65) + 0.3 * marker + 2.2 * relapse - 1.5)
    stays = {"age": age, "marker": marker, "relapse": relapse * 1, "risk": expit(0.03 * age - 3), "died": died * 1}
    pd.DataFrame(stays).to_csv(folder / "stays.csv", index=False)
    cohort = {"stays": folder / "stays.csv", "variables": ["age", "marker", "relapse"]}
    protocol = {"kind": "holdout", "fractions": [1.0], "repeats": 1}
    return Study(**{"methods": ["linear"]} | keys, cohort=cohort, target={"outcomes": ["died"]}, protocol=protocol)


def with_findings(results: Results, *findings: Issue) -> Results:
    (results.folder / "run.json").write_text(
        results.manifest.model_copy(update={"findings": findings, "versions": {"cts": "1"}}).model_dump_json()
    )
    return Results(results.folder)


def with_predictions(results: Results, change) -> Results:
    results.predictions.assign(prediction=change).to_parquet(results.folder / "predictions.parquet")
    return Results(results.folder)


@pytest.mark.slow
def test_the_command_names_a_second_outcome_and_repeats_the_study_without_it(tmp_path, capsys):
    (tmp_path / "study.toml").write_text(with_second_outcome(tmp_path).to_toml())
    command = ["run", str(tmp_path / "study.toml"), "--out"]
    assert main([*command, str(tmp_path / "with")]) == 0
    verdict = Results(tmp_path / "with").verdict()
    assert {"relapse", "age"} <= set(verdict.predictors)
    reliance = conclusion_of(verdict).reliance
    assert reliance.values == {"first": verdict.predictors[0], "others": verdict.predictors[1:]}
    assert reliance in capsys.readouterr().out

    assert main([*command, str(tmp_path / "without"), "--without", "relapse"]) == 0
    assert set(Results(tmp_path / "without").relevance["variable"]) == {"age", "marker"}
    assert main([*command, str(tmp_path / "typo"), "--without", "relaps"]) == 2


def test_leaving_one_column_out_does_not_vouch_for_the_others(tmp_path):
    study = with_second_outcome(tmp_path).with_(cohort={"stays": tmp_path / "stays.csv"})
    (tmp_path / "study.toml").write_text(study.to_toml())
    assert main(["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out"), "--without", "risk"]) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "methods", "expected"),
    [
        ({"score": "risk"}, ["linear"], ["age", "relapse"]),
        ({"equation": EQUATION}, ["as-is", "linear"], ["relapse", "risk"]),
        ({"equation": EQUATION}, ["linear"], []),
    ],
)
def test_what_a_finished_model_reads_cannot_be_taken_out(tmp_path, source, methods, expected):
    results = run(with_second_outcome(tmp_path, source=source, methods=methods), tmp_path / "out")
    assert removable(results, ["age", "relapse", "risk"]) == expected


def test_a_run_without_relevance_still_answers(tmp_path):
    verdict = write_run(tmp_path, {"linear": 1}, fractions=[1.0]).verdict()
    assert (verdict.method, verdict.predictors, verdict.concerns) == ("linear", [], ())


def test_an_assumption_stands_beside_the_advice_with_trusted_data(tmp_path):
    trusted = Issue("leak", Message("Trusted."), stops=False, trusted=True)
    assumed = Issue("any", Message("Assumed."), stops=False, assumed=True)
    verdict = with_findings(write_run(tmp_path, {"linear": 1}, fractions=[1.0]), trusted, assumed).verdict()
    _, how_sure, trust, assumption, *_ = str(verdict).splitlines()
    assert how_sure.startswith("How sure") and trust.endswith("Trusted.") and assumption == "Caution: Assumed."


@pytest.mark.slow
def test_an_assumption_about_one_outcome_is_stated_for_that_one(tmp_path):
    results = write_run(tmp_path, {"linear": 1}, fractions=[1.0], outcomes=["death", "aki", "sepsis"])
    about_death = Issue("any", Message("{status} is assumed.", status=Column("Death")), stops=False, assumed=True)
    results = with_findings(results, about_death)
    assert [len(results.verdict(outcome).concerns) for outcome in results.outcomes] == [1, 0, 0]
    summary = compose(results, Reporting(sections=["summary"]))["summary"]
    assert summary[1]["text"] == results.verdict("death").concerns[0]


@pytest.mark.parametrize("method", ["as-is", "linear"])
def test_a_method_without_a_calibration_slope_is_not_advised(tmp_path, method):
    results = write_run(tmp_path, {method: 1}, fractions=[1.0])
    verdict = with_predictions(results, lambda rows: np.where(rows["truth"], 0.95, 0.01)).verdict()
    assert (verdict.answer, verdict.method, verdict.choice.obstacle) == ("undecided", None, "unchecked")
    assert verdict.headline.values["tests"] == ["calibration"] and "nan" not in str(verdict)


def test_one_period_without_a_slope_does_not_withhold_the_advice(tmp_path):
    results = write_run(tmp_path, {"linear": 1}, stays=400, fractions=[1.0], periods=[*"1234"])

    def separated_in_the_last(rows):
        return rows["prediction"].mask(rows["period"] == "4", np.where(rows["truth"], 0.5, 0.1))

    verdict = with_predictions(results, separated_in_the_last).verdict()
    assert np.isnan(verdict.intervals("linear")["calibration_slope"].estimate) and verdict.method == "linear"


def test_a_checked_method_is_advised_before_a_better_one_whose_benefit_is_unknown(tmp_path):
    verdict = write_run(tmp_path, {"auto": 0.1, "linear": 1}, fractions=[1.0]).verdict()
    unknown = replace(verdict.options["auto"], benefit_at_threshold=np.nan)
    assert choose(verdict.options | {"auto": unknown}, verdict.negligible).method == "linear"
    assert choose({"auto": unknown}, verdict.negligible).obstacle == "unchecked"


def test_a_local_model_whose_risks_are_off_is_not_advised_as_it_stands(tmp_path):
    verdict = write_run(tmp_path, {"linear": 0.3}, fractions=[1.0], shift={"linear": 0.7}).verdict()
    assert verdict.method == "linear" and verdict.headline.values == {"method": "“LINEAR”", "prediction": "risk"}
