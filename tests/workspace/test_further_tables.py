"""A stored cohort's further tables: their files, a trial of changing them, and a study's answers about them."""

import shutil

import pytest

from cts_core.studies.study import Study
from cts_core.ui.shared.study.steps import with_earlier_answers
from cts_core.workspace import jobs, store, trial, uploads
from tests.hospital import hospital


@pytest.fixture
def stored(home, monkeypatch):
    monkeypatch.setattr(jobs, "start", lambda folder: None)
    return store.add_cohort("Simulated hospital", hospital(150).cohort, simulated=True, confirmed=True)


def with_table(cohort, name, **keys):
    return cohort.with_(tables=cohort.tables | {name: cohort.tables[name].with_(**keys)})


def test_a_moved_workspace_finds_its_tables(stored, home, monkeypatch):
    stored.commit(stored.version(with_table(stored.cohort, "diagnoses", code_length=1)))
    moved = shutil.move(home, home.with_name("moved"))
    monkeypatch.setenv("CTS_HOME", str(moved))
    (found,) = store.cohorts()
    assert len(found.files()) == 3 and all(path.is_relative_to(moved) for path in found.files())
    assert "I50" in found.previous.cohort.load().codes["diagnoses"].names


def test_a_tables_file_is_kept_while_a_version_or_a_run_needs_it(stored):
    labs = stored.cohort.tables["labs"].file
    run = store.start_run(Study(methods=["linear"], cohort=stored.cohort, target={"outcomes": "readmitted"}))
    stored = stored.commit(stored.version(stored.cohort.with_(tables={"diagnoses": stored.cohort.tables["diagnoses"]})))
    stored.delete_previous()
    assert labs.exists()
    run.delete()
    assert not labs.exists() and stored.cohort.tables["diagnoses"].file.exists()
    stored.delete()
    assert not stored.folder.exists()


def test_a_trial_shows_changes_to_tables_times_and_follow_up(stored):
    changed = with_table(stored.cohort, "diagnoses", lookback_days=2).with_(followed_until="discharged", outcomes={})
    effects = {each.about: each for each in trial.effects(stored, stored.version(changed))}
    assert "365 days" in effects["Table “diagnoses”"].before and "2 days" in effects["Table “diagnoses”"].after
    assert "too old" in effects["Rows of “diagnoses”"].after and not effects["Rows of “labs”"].alters
    assert effects["Date on which follow-up ends"].after == "discharged" and "Table “labs”" not in effects

    fixed = stored.version(stored.cohort.with_(predict_at=None, window_hours=24))
    effects = {each.about: each for each in trial.effects(stored, fixed)}
    assert effects["Prediction time"][1:] == ("each stay's own, in discharged", "hour 24")
    assert effects["Rows of “labs”"].alters and trial.needs_a_decision(stored, fixed)


def test_a_newer_table_that_leaves_stays_without_rows_is_asked_about(stored):
    admissions, labs, diagnoses = hospital(150)

    def lost_rows(name, rows):
        path = uploads.save_upload(stored.folder, "newer.csv", rows.to_csv(index=False).encode())
        version = stored.version(trial.with_newer(stored.cohort, {f"tables.{name}": path}), is_export=True)
        return [point.values for point in trial.questions(stored, version) if point.code == "lost-rows"]

    known = labs.merge(admissions).query("resulted <= discharged")
    (counts,) = lost_rows("labs", labs.query("resulted >= '2022'"))
    had, kept = known["stay_id"].nunique(), known.query("resulted >= '2022'")["stay_id"].nunique()
    assert (counts["had"], counts["lost"]) == (had, had - kept)
    (counts,) = lost_rows("diagnoses", diagnoses.query("patient_id >= 'P00020'"))
    assert counts["lost"] == (admissions["patient_id"] < "P00020").sum()
    assert not lost_rows("labs", labs[::-1])


def test_a_repeat_keeps_the_studys_answers_about_a_table_and_nothing_that_the_cohort_has_dropped(stored):
    stored = stored.commit(stored.version(with_table(stored.cohort, "diagnoses", exclude=["E10"])))
    answered = with_table(stored.cohort, "diagnoses", exclude=["E10", "I50"])
    store.start_run(Study(methods=["linear"], cohort=answered, target={"outcomes": "readmitted"}))
    diagnoses = stored.cohort.tables["diagnoses"].with_(exclude=[], lookback_days=None)
    now = stored.commit(stored.version(stored.cohort.with_(tables={"diagnoses": diagnoses}))).cohort

    repeated = with_earlier_answers(now, store.runs()[0].study_to_repeat().cohort)
    assert list(repeated.tables) == ["diagnoses"]
    assert repeated.tables["diagnoses"].model_dump() == diagnoses.with_(exclude=["I50"]).model_dump()
