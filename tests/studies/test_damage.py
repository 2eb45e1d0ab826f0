"""Damage to a run's folder is named, and running the study again repairs it."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from cts_core import InputError, Results, Study, run
from cts_core.cli import main
from cts_core.workspace import jobs
from tests.watching import assert_same, drop_inventory


@pytest.fixture(scope="module")
def small(quick):
    return quick.with_(cohort=quick.cohort.with_(variables=["age", "lactate"]), protocol={"fractions": [1.0]})


@pytest.fixture(scope="module")
def sound(small, tmp_path_factory):
    return run(small, tmp_path_factory.mktemp("sound"))


@pytest.fixture(params=["inventory", "no inventory"])
def out(request, sound, tmp_path):
    out = shutil.copytree(sound.folder, tmp_path / "out")
    if request.param == "no inventory":
        drop_inventory(out)
    return out


def cut(path):
    path.write_bytes(path.read_bytes()[:50])


def empty(path):
    path.write_bytes(b"")


def foreign(path):
    pd.DataFrame({"a": [1]}).to_parquet(path)


def read_everything(folder):
    results = Results(folder)
    return results.status, results.scores, results.relevance, results.table("flow"), str(results.verdict())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("status.json", empty),
        ("predictions.parquet", Path.unlink),
        ("predictions.parquet", foreign),
        ("fits.parquet", Path.unlink),
        ("tested.parquet", cut),
        ("tables/flow.parquet", Path.unlink),
        ("scores.csv", cut),
        ("relevance.csv", empty),
    ],
)
def test_a_damaged_file_is_named_and_written_again(name, damage, small, sound, out):
    damage(out / name)
    with pytest.raises(InputError, match=f"{(out / name).name} is (damaged|missing)"):
        read_everything(out)
    assert_same(run(small, out), sound)


def test_truncated_resamples_change_no_number_and_are_written_again(small, sound, out):
    before = {path: path.read_bytes() for path in out.glob("resamples/*")}
    for path in before:
        cut(path)
    assert before and str(Results(out).verdict()) == str(sound.verdict())
    run(small, out)
    assert {path: path.stat().st_size for path in before} == {path: len(each) for path, each in before.items()}


@pytest.mark.parametrize("content", ["", "[]", "{}", '{"format": 1, "outcomes": 3}', '{"format": 2}'])
def test_a_wrong_manifest_gives_no_report_and_loses_no_result(content, small, sound, out, capsys):
    (out / "run.json").write_text(content)
    assert main(["report", str(out), "--out", str(out / "report.pdf")]) == 2
    assert "run.json is damaged" in capsys.readouterr().err
    with pytest.raises(InputError, match="would erase"):
        run(small.with_(target={"outcomes": "aki"}), out)


def test_another_runs_manifest_is_noticed(small, out, tmp_path):
    other = run(small.with_(target={"outcomes": "aki"}), tmp_path / "other")
    shutil.copy(other.folder / "run.json", out)
    with pytest.raises(InputError, match="not from the same run"):
        read_everything(out)


def test_missing_predictions_give_no_report(out, capsys):
    (out / "predictions.parquet").unlink()
    assert main(["report", str(out), "--out", str(out / "report.pdf")]) == 2
    assert "predictions.parquet is missing" in capsys.readouterr().err
    assert not (out / "report.pdf").exists()


@pytest.mark.parametrize(("name", "damage"), [("status.json", empty), ("run.json", cut), ("fits.parquet", Path.unlink)])
def test_the_dashboard_is_told_of_damage_so_that_it_offers_a_rerun(name, damage, out):
    damage(out / name)
    status = jobs.status(out)
    assert status.state == "failed" and name in status.message


@pytest.mark.parametrize("path", [r"C:\Users\me\stays.csv", r"data\stays.csv", r"C:\new\table.csv"])
def test_a_windows_path_in_double_quotes_is_explained(path, tmp_path):
    (tmp_path / "study.toml").write_text(f'methods = "linear"\ntarget.outcomes = "died"\ncohort.stays = "{path}"')
    with pytest.raises(InputError, match="Write a Windows path in single quotes"):
        Study.load(tmp_path / "study.toml")
