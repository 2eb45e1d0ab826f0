import json
import shutil
import sys

import psutil
import pytest

from cts_core import Cohort, InputError, Results, Study, run
from cts_core.data.simulated import write_cohort
from cts_core.execution import cache, loading
from cts_core.workspace import demo, jobs, store, uploads
from tests.messages import refused
from tests.watching import cached, contents


@pytest.fixture(autouse=True)
def _in_this_process(home, monkeypatch):
    monkeypatch.setattr(jobs, "start", lambda folder: run(folder / jobs.STUDY_FILE, folder))


def add(name, seed=0):
    return store.add_cohort(name, lambda folder: write_cohort(folder, stays=300, seed=seed), simulated=True)


def study_of(stored, **keys):
    protocol = {"kind": "holdout", "fractions": [0.5], "repeats": 2}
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
    stored = store.add_cohort(name, lambda folder: Cohort(stays=uploads.save_upload(folder, name, b"a\n1\n")))
    assert stored.cohort.stays.resolve().parent.parent == stored.folder
    assert stored.cohort.stays.read_bytes() == b"a\n1\n"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows keeps a user's data folder private by other means")
def test_only_the_owner_can_read_the_workspace(home):
    add("Cohort")
    assert home.stat().st_mode & 0o777 == 0o700


def test_a_failed_upload_leaves_nothing(home):
    def fill(folder):
        uploads.save_upload(folder, "stays.csv", b"a\n1\n")
        raise InputError("Unreadable.")

    with pytest.raises(InputError):
        store.add_cohort("Cohort", fill)
    assert not list(home.glob("cohorts/*"))


def test_a_newer_or_damaged_entry_is_explained_and_hides_no_other():
    newer, damaged, sound = add("Newer"), add("Damaged"), add("Sound")
    entry = json.loads((newer.folder / "entry.json").read_bytes())
    (newer.folder / "entry.json").write_text(json.dumps(entry | {"format": 99}))
    (damaged.folder / "entry.json").write_text("{")
    assert store.cohorts() == [sound]
    assert sorted("format 99" in message for message in store.unreadable()) == [False, True]
    with pytest.raises(InputError, match="not in the workspace"):
        store.find_cohort(f"../cohorts/{sound.key}")


@pytest.mark.slow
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
    first = uploads.add_model("theirs.cts", b"one")
    assert uploads.add_model("again.cts", b"one") == first
    assert uploads.add_model("theirs.cts", b"two") != first
    assert len(uploads.models()) == 2


@pytest.mark.slow
def test_changed_data_start_another_run_and_cannot_extend_the_first(tmp_path):
    stored = store.add_cohort("By path", lambda _: write_cohort(tmp_path / "mine", stays=300))
    first = store.start_run(study_of(stored))
    assert store.start_run(study_of(stored)) == first
    before = contents(first.folder)
    write_cohort(tmp_path / "mine", stays=300, seed=1)
    second = store.start_run(study_of(stored))
    assert second != first and store.start_run(study_of(stored)) == second
    with refused(files=["stays.csv", "events.csv"]):
        first.extend(fractions=[0.3])
    first.cancel()
    assert contents(first.folder) == before


def with_events(stored, content):
    return stored.version(stored.cohort.with_(events=uploads.save_upload(stored.folder, "new.csv", content)))


def uploaded(stored):
    return sorted(path.name for path in stored.folder.rglob("*.csv"))


def test_a_replaced_file_stays_while_the_previous_version_or_a_run_needs_it(home):
    stored = add("Cohort").update(confirmed=True)
    old, used = stored.cohort.events, store.start_run(study_of(stored))
    changed = stored.commit(with_events(stored, old.read_bytes()))
    assert (changed.key, changed.previous.cohort, changed.runs()) == (stored.key, stored.cohort, [used])
    assert (changed.simulated, changed.previous.simulated) == (False, True)
    assert store.find_cohort(stored.key) == changed

    changed = changed.update(previous=None)
    assert used.extend(fractions=[0.3]).status().state == "finished"
    used.delete()
    assert not old.exists()

    assert stored.update(name="From a stale tab").cohort == changed.cohort
    changed = changed.commit(changed.version(changed.cohort.with_(events=None)))
    assert uploaded(stored) == ["new.csv", "stays.csv"]
    next_version = changed.version(changed.cohort.at_hour(12))
    assert [path.name for path in changed.lost_with(next_version)] == ["new.csv"]
    changed.commit(next_version)
    assert uploaded(stored) == ["stays.csv"]


def test_a_file_opened_by_path_is_never_removed(tmp_path):
    stored = store.add_cohort("By path", lambda _: write_cohort(tmp_path / "mine", stays=50), confirmed=True)
    stored.commit(stored.version(stored.cohort.with_(events=None))).update(previous=None)
    assert stored.cohort.events.exists()


def test_a_version_that_cannot_be_loaded_is_never_committed(home):
    stored = demo.cohort(50)
    before = uploaded(stored)
    stored = stored.update(waiting=with_events(stored, b"a\n1\n"))
    with pytest.raises(InputError):
        stored.commit(stored.waiting)
    after = stored.discard()
    assert (after.cohort, after.previous, after.waiting, uploaded(after)) == (stored.cohort, None, None, before)


def test_a_stale_tab_cannot_commit_over_a_newer_version():
    stale = demo.cohort(50)
    stale.commit(stale.version(stale.cohort.at_hour(12)))
    with pytest.raises(InputError, match="another tab"):
        stale.commit(stale.version(stale.cohort.at_hour(6)))
    with pytest.raises(InputError, match="another tab"):
        stale.delete_previous()
    now = store.find_cohort(stale.key)
    assert (now.cohort.window_hours, now.previous.cohort) == (12, stale.cohort)


def test_all_versions_go_with_the_cohort(home):
    stored = add("Cohort").update(confirmed=True)
    loading.load(stored.cohort)
    stored = stored.commit(with_events(stored, stored.cohort.events.read_bytes()))
    stored.update(waiting=with_events(stored, b"a\n1\n"))
    stored.delete()
    assert not list(home.glob("*/*"))


def test_no_change_reaches_a_later_demo():
    original = demo.cohort(50)
    original.commit(original.version(original.cohort.at_hour(3)))
    later = demo.cohort(50)
    assert later.key != original.key and later.cohort.window_hours == original.cohort.window_hours


def test_a_cancelled_threshold_leaves_the_study_file(monkeypatch):
    stored = store.start_run(study_of(add("Cohort")))
    before = (stored.folder / jobs.STUDY_FILE).read_text()
    monkeypatch.setattr(jobs, "start", lambda folder: None)
    assert stored.extend(thresholds={"mortality": 0.15}).study.target.threshold_for("mortality") == 0.15
    stored.cancel()
    assert (stored.folder / jobs.STUDY_FILE).read_text() == before


def test_the_form_that_started_a_study_finds_it_after_a_risk_was_kept():
    study = study_of(add("Cohort"))
    first = store.start_run(study).extend(thresholds={"mortality": 0.15})
    assert store.start_run(study) == first


@pytest.mark.slow
def test_another_name_is_another_study():
    study = study_of(add("Cohort"))
    first = store.start_run(study, "First")
    assert store.start_run(study, "A proposed name") == store.start_run(study, "First", by_name=True) == first
    store.start_run(study, "Second", by_name=True)
    assert [each.name for each in store.runs()] == ["Second", "First"]


def test_a_cohort_that_cannot_be_deleted_keeps_its_runs(monkeypatch):
    def held_open(path):
        raise PermissionError(13, "In use", str(path))

    stored = add("Cohort")
    kept = store.start_run(study_of(stored))
    monkeypatch.setattr("cts_core.storage.PATIENCE", 0)
    monkeypatch.setattr(shutil, "rmtree", held_open)
    with pytest.raises(InputError, match="open in another program"):
        stored.delete()
    assert stored.runs() == [kept] and stored.cohort.stays.exists() and len(Results(kept.folder).scores)


def test_a_cohort_that_a_page_holds_in_memory_can_be_deleted(home, monkeypatch):
    """Windows cannot delete a mapped file."""
    monkeypatch.setattr(cache, "_LARGE", 0)
    stored = add("Cohort")
    held = loading.load(stored.cohort)
    if psutil.LINUX:
        assert not [each for each in psutil.Process().memory_maps() if str(home) in each.path]
    stored.delete()
    assert len(held) == 300 and not list(home.glob("*/*"))
