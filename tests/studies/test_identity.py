"""Which studies may run into a folder of finished results."""

import shutil
import zipfile
from pathlib import Path

import pytest

from cts_core import Model, Results, Study, run
from cts_core.data.simulated import write_cohort
from cts_core.studies.design import design
from cts_core.studies.folder import RunFolder
from cts_core.studies.identity import Identity
from cts_core.workspace import store
from tests.messages import refused
from tests.watching import contents

PROTOCOL = {"kind": "holdout", "fractions": [0.5, 1.0], "repeats": 2}
TARGET = {"outcomes": "mortality", "where": {"hospital": "B"}}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    cohort = write_cohort(tmp_path_factory.mktemp("cohort"), stays=400).with_(variables=["age", "lactate"])
    return Study(methods=["linear"], cohort=cohort, target=TARGET, protocol=PROTOCOL)


@pytest.fixture(scope="module")
def folder(first, tmp_path_factory):
    return RunFolder(run(first, tmp_path_factory.mktemp("out")).folder)


def check(study, folder):
    return Identity.of(design(study)).extending(folder, study)


@pytest.mark.parametrize(
    "changes",
    [
        {"methods": ["knn", "linear"], "settings": {"knn": {}}},
        {"protocol": {"kind": "holdout", "fractions": [1, 0.25, 0.5], "repeats": 3, "seed": 0}},
        {"target": {"outcomes": ["Mortality"], "where": {"HOSPITAL": ["B"]}}},
        {"report": {"title": "Another title"}},
    ],
)
def test_more_of_a_study_or_another_spelling_extends_it(changes, first, folder):
    check(first.with_(**changes), folder)


def test_what_a_study_leaves_out_is_kept(first, folder, tmp_path):
    out = shutil.copytree(folder.path, tmp_path / "out")
    results = run(
        first.with_(methods=["naive-bayes"], protocol={"kind": "holdout", "fractions": [0.7], "repeats": 1}), out
    )
    assert (results.methods, results.record.fractions()) == (["linear", "naive-bayes"], [0.5, 0.7, 1.0])
    kept = results.scores.query("method == 'linear' and fraction != 0.7").reset_index(drop=True)
    assert kept.equals(Results(folder.path).scores)


def test_moved_files_explicit_defaults_and_predictors_by_exclusion_are_the_same_study(first, folder, tmp_path):
    moved = first.relocated(lambda path: shutil.copy(path, tmp_path / f"renamed-{path.name}"))
    check(moved.with_(settings={"linear": first.method("linear").model_dump()}), folder)
    others = [name for name in first.cohort.load().variables if name not in first.cohort.variables]
    values = first.cohort.as_written() | {"ignore": others}
    del values["variables"]
    check(first.with_(cohort=values), folder)


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"target": TARGET | {"outcomes": "aki"}}, "target.outcomes"),
        ({"target": TARGET | {"where": {"hospital": "A"}}}, "target.where.hospital"),
        ({"protocol": PROTOCOL | {"seed": 1}}, "protocol.seed"),
        ({"settings": {"linear": {"features": "portable"}}}, "settings.linear"),
    ],
)
def test_another_study_is_refused_with_the_difference(changes, key, first, folder):
    before = contents(folder.path)
    with refused(keys=[key]) as refusal:
        run(first.with_(**changes), folder.path)
    assert "--replace" in str(refusal.value)
    assert contents(folder.path) == before


def test_a_borrowed_model_is_known_by_what_it_computes(first, folder, tmp_path):
    path = Path(shutil.copy(folder.path / "models/mortality/linear.cts", tmp_path))
    borrower = first.with_(methods=["as-is"], target=TARGET | {"where": {"hospital": "A"}}, source={"model": str(path)})
    out = RunFolder(run(borrower, tmp_path / "out").folder)
    model = Model.load(path)
    Model(model.fitted, model.card.with_(about="Reworded.")).save(path)
    check(borrower, out)
    other = run(first.with_(protocol=PROTOCOL | {"seed": 1}), tmp_path / "other")
    shutil.copy(other.folder / "models/mortality/linear.cts", path)
    with refused(files=["linear.cts"]):
        check(borrower, out)


def without_last_row(path):
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))


def test_changed_data_are_refused(first, folder, tmp_path):
    changed = first.relocated(lambda path: shutil.copy(path, tmp_path))
    without_last_row(changed.cohort.events)
    with refused(files=["events.csv"]):
        check(changed, folder)


def test_every_run_of_format_1_can_be_extended_until_its_data_change(home, tmp_path):
    older = write_cohort(tmp_path / "older", stays=500, seed=2)
    with zipfile.ZipFile(Path(__file__).parents[1] / "formats/format-1.zip") as archive:
        archive.extractall(home)
    runs = {stored.name: stored for stored in store.runs()}
    for stored in runs.values():
        check(stored.study, RunFolder(stored.folder))
    study, out = runs["score"].study, runs["score"].folder
    assert run(study.with_(methods=["recalibrated", "linear"]), out).methods == ["recalibrated", "linear"]
    assert Results(out).status["state"] == "finished"

    study, folder = runs["amount"].study, RunFolder(runs["amount"].folder)
    with refused(files=["stays.csv", "events.csv"]):
        check(study.with_(cohort=study.cohort.with_(stays=older.stays, events=older.events)), folder)
    for path in study.files():
        path.write_bytes(path.read_bytes())  # As after a restore: the files are newer than the runs.
    check(study, folder)
    write_cohort(study.cohort.stays.parent, stays=500, seed=1)
    with refused(files=["stays.csv", "events.csv"]):
        check(study, folder)
