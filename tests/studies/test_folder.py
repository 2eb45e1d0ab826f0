"""A finished result is replaced only by a complete new one, and nothing else in its folder is touched."""

import errno
import json
import shutil
from itertools import count
from pathlib import Path

import pytest
from filelock import FileLock

from cts_core import InputError, Results, run, storage
from cts_core.execution import cache
from cts_core.studies.folder import RunFolder
from cts_core.studies.output import Output
from cts_core.studies.run_files import model_path
from cts_core.workspace import jobs
from tests.messages import refused
from tests.watching import contents, drop_inventory


@pytest.fixture(scope="module")
def small(quick):
    return quick.with_(protocol={"kind": "holdout", "fractions": [1.0], "repeats": 1})


@pytest.fixture(scope="module")
def larger(small):
    return small.with_(protocol={"kind": "holdout", "fractions": [0.5, 1.0], "repeats": 1})


@pytest.fixture(scope="module")
def _finished(small, tmp_path_factory):
    return run(small, tmp_path_factory.mktemp("finished")).folder


@pytest.fixture
def out(_finished, tmp_path):
    """A folder with the small study's finished results."""
    return shutil.copytree(_finished, tmp_path / "out")


@pytest.mark.slow
def test_a_cancelled_extension_changes_nothing_even_without_the_cache(larger, out, home):
    before, states = contents(out), []
    cache.clear()

    def cancel(status):
        states.append(status.state)
        assert Results(out).record.fractions() == [1.0]
        if status.step == "Preparing features":
            (out / "cancel").touch()

    results = run(larger, out, cancel)
    assert (states[-1], results.status["state"]) == ("cancelled", "finished")
    assert contents(out, but="cancel") == before
    assert run(larger, out).record.fractions() == [0.5, 1.0]


def test_a_full_disk_at_the_last_file_changes_nothing(larger, out, monkeypatch):
    def full(self):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(out)
    monkeypatch.setattr("cts_core.runner.store_resampled_scores", full)
    with pytest.raises(OSError, match="The disk is full"):
        run(larger, out)
    assert contents(out) == before
    assert jobs.status(out).state == "failed"


def test_a_mistyped_study_leaves_no_mark(small, out):
    before = contents(out)
    with refused(name="'mortalty'", nearest="mortality"):
        run(small.with_(target={"outcomes": "mortalty"}), out)
    assert contents(out) == before
    assert jobs.status(out).state == "finished"


def test_a_kill_at_any_step_of_the_replacement_leaves_the_old_result_or_the_new(small, out, tmp_path, monkeypatch):
    class Killed(BaseException):
        pass

    def killing(operation):
        def step(*arguments, **options):
            if next(steps) >= last_step:
                raise Killed
            return operation(*arguments, **options)

        return step

    other = run(small.with_(target={"outcomes": "aki"}), tmp_path / "other").folder
    old, new, outcomes = contents(out), contents(other), []
    for last_step in count():  # noqa: B007
        folder, steps = RunFolder(shutil.copytree(out, tmp_path / str(last_step))), count()
        shutil.copytree(other, folder.draft, ignore=shutil.ignore_patterns("run-files.json", ".*"))
        with monkeypatch.context() as patch:
            for name in ("rename", "replace", "unlink"):
                patch.setattr(Path, name, killing(getattr(Path, name)))
            try:
                folder.commit(RunFolder(other).identity())
                break
            except Killed:
                pass
        assert folder.progress().state == "finished"
        shutil.rmtree(folder.draft, ignore_errors=True)
        outcomes.append([old, new].index(contents(folder.path)))
    assert outcomes == sorted(outcomes) and set(outcomes) == {0, 1} and len(outcomes) > 10


def test_a_first_run_shows_its_results_while_it_trains(larger, tmp_path, monkeypatch):
    def look(self, descriptions):
        results = Results(tmp_path)
        seen.append((results.status["state"], len(results.predictions) > 0, len(results.scores) > 0))
        finish(self, descriptions)

    seen, finish = [], Output.finish
    monkeypatch.setattr(Output, "finish", look)
    monkeypatch.setattr("cts_core.runner._TICK", 0)
    monkeypatch.setattr("cts_core.runner._WRITING_SHARE", 1)
    assert run(larger, tmp_path).status["state"] == "finished"
    assert seen == [("running", True, True)]


@pytest.mark.parametrize("inventory", [True, False], ids=["format 2", "format 1"])
def test_replacing_a_study_removes_its_files_and_no_others(inventory, small, out):
    if not inventory:
        drop_inventory(out)
    mine = ["models/mortality/my copy.cts", "tables/mine.parquet", "resamples/mine.safetensors", "notes.txt"]
    for name in mine:
        (out / name).write_text("mine")
    run(small.with_(target={"outcomes": "aki"}), out, replace=True)
    assert contents(out).keys() == {*mine, "run-files.json", *RunFolder(out).files()}
    assert not (out / "models/mortality/linear.cts").exists()
    assert {(out / name).read_text() for name in mine} == {"mine"}


@pytest.mark.parametrize("name", ["scores.csv", "tables/flow.parquet", "status.json", "models/mortality/linear.cts"])
def test_a_users_own_file_is_never_replaced(name, small, tmp_path):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine")
    for replace in (False, True):
        with pytest.raises(InputError, match="would replace"):
            run(small, tmp_path, replace=replace)
    assert (tmp_path / name).read_text() == "mine"


def test_an_inventory_cannot_name_a_file_outside_its_folder(larger, out, tmp_path):
    (outside := tmp_path / "outside.txt").write_text("mine")
    inventory = json.loads((out / "run-files.json").read_bytes())
    inventory["files"] += ["../outside.txt", str(outside)]
    (out / "run-files.json").write_text(json.dumps(inventory))
    run(larger, out)
    assert outside.exists()


def test_a_run_cannot_replace_its_own_source_model(small, out):
    before = contents(out)
    borrower = small.with_(methods=["as-is"], source={"model": str(out / "models/mortality/linear.cts")})
    with pytest.raises(InputError, match="which the study reads"):
        run(borrower, out, replace=True)
    assert contents(out) == before


@pytest.mark.slow
def test_a_second_run_in_one_folder_is_refused(small, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(InputError, match="already running"):
        run(small, tmp_path)


def test_a_reader_of_the_status_does_not_end_a_run(small, tmp_path):
    """Only on Windows does an open file stand in the way."""
    readers = []

    def read_for_a_while(status):
        if status.step == "Reading and checking the data":
            readers.append((tmp_path / "status.json").open())
        if status.step == "Writing the results":
            readers[0].close()

    assert run(small, tmp_path, read_for_a_while).status["state"] == "finished"


def test_results_wait_for_a_file_that_a_spreadsheet_holds_open(larger, out, monkeypatch):
    def held(self, destination, replace=Path.replace):
        if destination == out / "scores.csv":
            raise PermissionError(errno.EACCES, "In use", str(self), None, str(destination))
        return replace(self, destination)

    with monkeypatch.context() as patch:
        patch.setattr(storage, "PATIENCE", 0)
        patch.setattr(Path, "replace", held)
        with pytest.raises(InputError, match="scores.csv is open in another program"):
            run(larger, out)
    assert jobs.status(out).state == "finished"
    assert set(Results(out).scores["fraction"]) == {0.5, 1.0}


@pytest.mark.parametrize(("outcome", "name"), [("../a:b", "%2E.%2Fa%3Ab"), ("PRN", "%50RN"), ("control", "control")])
def test_any_outcome_gives_a_folder_that_every_system_allows(outcome, name):
    assert model_path(Path(), outcome, "linear") == Path("models", name, "linear.cts")
