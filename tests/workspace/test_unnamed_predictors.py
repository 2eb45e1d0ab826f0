from unittest.mock import patch

import pytest

from cts_core import Cohort, Study, run
from cts_core.errors import InputError
from cts_core.workspace import jobs, store
from tests.data.codebook.test_open_points import clean_cohort


def test_a_new_run_must_name_its_predictors_but_an_unstarted_one_of_format_1_resumes(tmp_path, monkeypatch):
    monkeypatch.setenv("CTS_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(jobs, "start", lambda folder: None)
    clean_cohort(0, 200).to_csv(tmp_path / "stays.csv", index=False)
    cohort, protocol = Cohort(stays=tmp_path / "stays.csv"), {"kind": "holdout", "fractions": [1.0]}
    study = Study(methods=["linear"], cohort=cohort, target={"outcomes": ["y"]}, protocol=protocol)
    with pytest.raises(InputError, match=r"ignore = \[\]"):
        store.start_run(study)
    assert not store.runs()

    with patch.object(store, "require_predictors"):
        stored = store.start_run(study)
    (stored.folder / jobs.STUDY_FILE).write_text(study.to_toml())  # As format 1 stored it.
    store.find_run(stored.key).resume()
    assert run(stored.folder / jobs.STUDY_FILE, stored.folder).status["state"] == "finished"
