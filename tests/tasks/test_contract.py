"""What every task does, and how a study's task is decided."""

import shutil

import numpy as np
import pandas as pd
import pytest

from cts_core import Results, Study, run
from cts_core.cli import main
from cts_core.issues import Issue
from cts_core.messages import Count, Message, Value
from cts_core.report.pdf import compose
from cts_core.studies.drift.monitor import check_unchanged_models
from cts_core.studies.study import Reporting
from cts_core.tasks import task_of
from tests.monitoring import EQUATION, months, watching

LEARNING = {"fractions": [1.0], "repeats": 1}
BY_MONTH = {"kind": "by-period", "period_unit": "month"}
UPDATES = ["as-is", "recalibrated"]
STUDIES = {
    "Validate": {"protocol": {}},
    "Compare": {"methods": UPDATES, "protocol": {"kind": "holdout", **LEARNING}},
    "ValidateAcrossSites": {"protocol": {"kind": "by-site"}},
    "CompareAcrossSites": {"methods": UPDATES, "protocol": {"kind": "by-site", "folds": 2, **LEARNING}},
    "Monitor": {},
    "CompareUpdates": {"methods": UPDATES, "protocol": BY_MONTH | LEARNING},
    "ReplayRemedies": {
        "methods": UPDATES,
        "protocol": BY_MONTH | LEARNING | {"replay": True},
        "target": {"outcomes": ["died"], "where": {"admitted": ["2021-02", "2021-03", "2021-04"]}},
    },
}


def study_for(task: str, folder, stays=None) -> Study:
    study = watching(folder, months(4) if stays is None else stays, EQUATION, {"site": "ward"})
    return study.with_(**STUDIES[task])


def run_command(study: Study, folder) -> Results:
    (folder / "study.toml").write_text(study.to_toml())
    assert main(["run", str(folder / "study.toml"), "--out", str(folder / "out")]) == 0
    return Results(folder / "out")


def with_faulty_feed() -> pd.DataFrame:
    stays = months(4)
    stays.loc[(stays["admitted"] >= "2021-04") & (stays.index % 8 == 0), "marker"] = -999
    return stays


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDIES)
def test_the_command_and_the_report_give_the_tasks_conclusion(tmp_path, capsys, name):
    study = study_for(name, tmp_path)
    results = run_command(study, tmp_path)
    task = task_of(results.study)
    assert type(task).__name__ == name
    assert task_of(study).page == task.page

    conclusion = task.conclusion(results, "died")
    comparison = task.comparison(results, "died")
    assert comparison is None or comparison.headline == conclusion.headline
    printed = capsys.readouterr().out
    assert all(text in printed for text in (conclusion.headline, conclusion.remark, *conclusion.reasons))
    assert conclusion.reliance in printed
    first = compose(results, Reporting(sections=["summary"], suppress_small_counts=False))["summary"][0]
    assert first["advice"] == conclusion.headline
    assert first["remark"] == conclusion.remark
    assert (first["certainty"], first["concerns"]) == (conclusion.certainty, list(conclusion.concerns))
    assert all(text in printed for text in (conclusion.certainty, *conclusion.concerns))
    assert first["figures"] == list(conclusion.figures)
    assert (results.folder / "alarms.csv").exists() == task.raises_alarms


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDIES)
def test_the_command_and_the_report_state_an_assumption_once(tmp_path, capsys, monkeypatch, name):
    cause = Message("Assumed of {stays} stays.", "Their median is {median}.", stays=Count(123), median=Value(4.56))
    monkeypatch.setattr("cts_core.review.audit", lambda plan: [Issue("any", cause, stops=False, assumed=True)])
    results = run_command(study_for(name, tmp_path), tmp_path)
    assert "".join(capsys.readouterr()).count("Assumed of 123 stays.") == 1
    first = compose(results, Reporting(sections=["summary"]))["summary"][0]
    assert "Assumed of about 120 stays." in first["concerns"]


def test_no_update_is_advised_while_the_feed_is_faulty(tmp_path):
    stays = months(4)
    stays.loc[stays["admitted"] >= "2021-04", "marker"] *= 18
    results = run(study_for("CompareUpdates", tmp_path, stays), tmp_path / "out")
    task = task_of(results.study)
    assert task.conclusion(results, "died").status == "inputs changed"
    assert task.comparison(results, "died") is None
    summary = compose(results, Reporting(sections=["summary"]))["summary"]
    assert "The leading option" not in [block.get("title") for block in summary]


def test_checking_a_watched_model_stops_no_more_than_running_it(tmp_path):
    study = study_for("Monitor", tmp_path, with_faulty_feed())
    (tmp_path / "study.toml").write_text(study.to_toml())
    assert main(["check", str(tmp_path / "study.toml")]) == 0
    (tmp_path / "study.toml").write_text(study.with_(protocol={}).to_toml())
    assert main(["check", str(tmp_path / "study.toml")]) == 2


def test_alarms_follow_from_the_stored_tables_alone(tmp_path):
    (tmp_path / "in").mkdir()
    stays = with_faulty_feed()
    stays.loc[stays["admitted"] >= "2021-04", "died"] = np.nan
    results = run(study_for("Monitor", tmp_path / "in", stays), tmp_path / "out")
    shutil.rmtree(tmp_path / "in")
    assert len(results.table("unchanged_predictions")) == len(stays) > len(results.predictions)
    tables = check_unchanged_models(Results(results.folder))
    assert "marker" in set(tables["changes"]["variable"])
    pd.testing.assert_frame_equal(tables["changes"], results.table("changes"))
    pd.testing.assert_frame_equal(tables["monitored"], results.table("monitored"))
    assert tables["checks"]["state"].tolist() == results.table("checks")["state"].tolist()
