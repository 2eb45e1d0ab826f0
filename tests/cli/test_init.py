import numpy as np
import pandas as pd
import pytest

from cts_core import Study
from cts_core.cli import main
from cts_core.data.simulated_ward import simulate_ward
from tests.one_table import PER_STAY, hourly


def write_stays(folder):
    draw = np.random.default_rng(0)
    stays = {
        "Fallnummer": range(7000, 7300),
        "Patientennummer": np.arange(300) // 2,
        "Alter": draw.integers(20, 90, 300),
    }
    stays |= {"Schmerz": np.where(np.arange(300) % 9, draw.integers(0, 11, 300), -9), "tot": draw.integers(0, 2, 300)}
    pd.DataFrame(stays | {"Verweildauer": draw.integers(1, 30, 300)}).to_csv(folder / "stays.csv", index=False)
    return ["init", str(folder / "stays.csv"), "--out", str(folder / "studies" / "study.toml"), "--outcome"]


def test_the_file_holds_the_proposals_and_a_line_that_settles_each_open_point(tmp_path):
    assert main([*write_stays(tmp_path), "tot"]) == 0
    path = tmp_path / "studies" / "study.toml"
    cohort = Study.load(path).cohort
    assert (cohort.id, cohort.patient, cohort.ignore) == ("Fallnummer", "Patientennummer", ["Verweildauer"])
    assert main(["check", str(path)]) == 2
    path.write_text(
        path.read_text("utf-8").replace('#     missing.Schmerz = ["-9"]', 'missing.Schmerz = ["-9"]'), "utf-8"
    )
    assert main(["check", str(path)]) == 0


def test_nothing_is_written_for_a_wrong_outcome_or_over_a_file(tmp_path, capsys):
    command, path = write_stays(tmp_path), tmp_path / "studies" / "study.toml"
    assert main([*command, "tod"]) == 2 and "Did you mean 'tot'" in capsys.readouterr().err
    assert not path.exists()
    path.parent.mkdir()
    path.write_text("mine")
    assert main([*command, "tot"]) == 2 and path.read_text() == "mine"


@pytest.mark.parametrize(
    ("score", "methods", "every_hours"),
    [([], ["linear", "xgboost", "clock"], 1), (["--score", "vendor_risk"], ["as-is"], None)],
)
def test_an_early_warning_is_written_and_checked_in_predictions_and_stays(
    tmp_path, capsys, score, methods, every_hours
):
    stays, events = simulate_ward(400)
    stays[["stay_id", "age", "deteriorated_hour"]].to_csv(tmp_path / "stays.csv", index=False)
    events.to_csv(tmp_path / "events.csv", index=False)
    path = tmp_path / "study.toml"
    files = [str(tmp_path / "stays.csv"), "--events", str(tmp_path / "events.csv"), "--out", str(path)]
    assert main(["init", *files, "--outcome", "deteriorated_hour", "--within-hours", "6", *score]) == 0
    study = Study.load(path)
    assert (study.methods, study.cohort.rolling.every_hours, study.cohort.window_hours) == (methods, every_hours, None)
    assert study.cohort.timed_outcome(study.target.outcomes[0]).within == 6
    capsys.readouterr()
    assert main(["check", str(path)]) == 0
    printed = capsys.readouterr().out
    assert f"400 stays, {stays['deteriorated_hour'].count()} events" in printed and "had left before" not in printed


def test_one_table_with_a_row_for_each_hour_is_pointed_out_and_then_read(tmp_path, capsys):
    table = hourly(100)
    table["died"] = table["died"].where(table["hour"] == 30)
    table.to_csv(tmp_path / "hourly.csv", index=False)
    command = ["init", str(tmp_path / "hourly.csv"), "--outcome", "died", "--out"]
    assert main([*command, str(tmp_path / "rows.toml")]) == 0
    assert "add --time" in capsys.readouterr().out

    assert main([*command, str(tmp_path / "stays.toml"), "--time", "hour"]) == 0

    assert "100 stays of 100 patients" in capsys.readouterr().out
    assert Study.load(tmp_path / "stays.toml").cohort.per_stay == PER_STAY
    assert "outcomes = {" not in (tmp_path / "stays.toml").read_text("utf-8")
