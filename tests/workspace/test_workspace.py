import json
import shutil

import pytest

from cts_core import Cohort, InputError, Results, Study, run
from cts_core.data.simulated import write_cohort
from cts_core.execution import cache
from cts_core.workspace import jobs, store
from tests.watching import cached


@pytest.fixture(autouse=True)
def _in_this_process(home, monkeypatch):
    monkeypatch.setattr(jobs, "start", lambda folder: run(folder / jobs.STUDY_FILE, folder))


def add(name, seed=0):
    return store.add_cohort(name, lambda folder: write_cohort(folder, stays=300, seed=seed), simulated=True)


def study_of(stored, **keys):
    protocol = {"fractions": [0.5], "repeats": 2}
    return Study(
        cohort=stored.cohort, target={"outcomes": "mortality"}, protocol=protocol, **{"methods": "linear"} | keys
    )


def test_a_cohort_and_its_run_survive_moving_the_workspace(home, tmp_path, monkeypatch):
    first, second = add("First"), add("Second")
    first = first.update(name="Größe <b>", cohort=first.cohort.with_(window_hours=12), confirmed=True)
    store.start_run(study_of(first)).rename("Twelve hours")
    assert store.cohorts() == [second, first]

    monkeypatch.setenv("CTS_HOME", str(shutil.move(home, tmp_path / "moved")))
    found = store.find_cohort(first.key)
    assert (found.name, found.confirmed, found.cohort.window_hours) == ("Größe <b>", True, 12)
    assert len(found.cohort.load()) == 300
    assert [(each.name, each.status().state) for each in found.runs()] == [("Twelve hours", "finished")]


@pytest.mark.parametrize("name", ["../../up.csv", "C:\\Users\\me\\a.csv", "..", "", "é" * 400 + ".csv", "a\0b.csv"])
def test_an_uploads_name_cannot_steer_its_path(name):
    stored = store.add_cohort(name, lambda folder: Cohort(stays=store.save_upload(folder, name, b"a\n1\n")))
    assert stored.cohort.stays.resolve().parent.parent == stored.folder
    assert stored.cohort.stays.read_bytes() == b"a\n1\n"


def test_only_the_owner_can_read_the_workspace(home):
    add("Cohort")
    assert home.stat().st_mode & 0o777 == 0o700


def test_a_failed_upload_leaves_nothing(home):
    def fill(folder):
        store.save_upload(folder, "stays.csv", b"a\n1\n")
        raise InputError("Unreadable.")

    with pytest.raises(InputError):
        store.add_cohort("Cohort", fill)
    assert not list(home.glob("cohorts/*"))


def test_a_newer_or_damaged_entry_is_explained_and_hides_no_other():
    newer, damaged, sound = add("Newer"), add("Damaged"), add("Sound")
    entry = json.loads((newer.folder / "entry.json").read_text())
    (newer.folder / "entry.json").write_text(json.dumps(entry | {"format": 2}))
    (damaged.folder / "entry.json").write_text("{")
    assert store.cohorts() == [sound]
    assert sorted("format 2" in message for message in store.unreadable()) == [False, True]
    with pytest.raises(InputError, match="not in the workspace"):
        store.find_cohort(f"../cohorts/{sound.key}")


def test_deleting_a_cohort_removes_all_that_came_from_it_and_nothing_else(home):
    doomed, other = add("Doomed"), add("Other", seed=1)
    kept = store.start_run(study_of(other))
    before = set(home.rglob("*"))
    own = store.start_run(study_of(doomed))
    model = str(own.folder / "models/mortality/linear.cts")
    store.start_run(study_of(other, methods="pooled", source={"cohort": doomed.cohort}))
    store.start_run(study_of(other, methods="as-is", source={"model": model}))
    assert len(doomed.runs()) == 3

    own.delete()  # Its borrower still holds what it learnt.
    doomed.delete()
    assert (store.cohorts(), store.runs()) == ([other], [kept])
    assert set(home.rglob("*")) <= before
    assert kept.status().state == "finished"
    with pytest.raises(InputError, match="deleted"):
        own.resume()


def test_deleting_a_cohort_opened_by_path_keeps_the_users_files(tmp_path):
    stored = store.add_cohort("By path", lambda _: write_cohort(tmp_path / "mine", stays=300))
    store.start_run(study_of(stored))
    stored.delete()
    assert stored.cohort.stays.exists()
    assert (store.runs(), cache.size()) == ([], 0)


def test_extending_a_run_fits_only_what_is_new(home):
    stored = store.start_run(study_of(add("Cohort")))
    entries, scores = cached(home), Results(stored.folder).scores
    stored = stored.extend(fractions=[0.3])
    assert entries.items() <= cached(home).items()
    assert len(cached(home)) == len(entries) + 2
    extended = Results(stored.folder).scores
    assert set(extended["fraction"]) == {0.3, 0.5}
    assert extended.query("fraction == 0.5").reset_index(drop=True).equals(scores)
    assert store.runs() == [stored]


def test_the_same_model_file_is_kept_once():
    first = store.add_model("theirs.cts", b"one")
    assert store.add_model("again.cts", b"one") == first
    assert store.add_model("theirs.cts", b"two") != first
    assert len(store.models()) == 2
