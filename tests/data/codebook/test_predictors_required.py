from unittest.mock import patch

import pytest

from cts_core import Cohort, Study, run
from cts_core.errors import InputError
from cts_core.report.codebook import codebook
from tests.data.codebook.test_open_points import clean_cohort


def test_a_new_study_must_name_its_predictors_but_a_stored_one_still_extends(tmp_path):
    clean_cohort(0, 200).to_csv(tmp_path / "stays.csv", index=False)
    cohort, protocol = Cohort(stays=tmp_path / "stays.csv"), {"kind": "holdout", "fractions": [1.0], "repeats": 1}
    study = Study(methods=["linear"], cohort=cohort, target={"outcomes": ["y"]}, protocol=protocol)
    with pytest.raises(InputError, match=r"ignore = \[\]"):
        run(study, tmp_path / "out")
    assert not (tmp_path / "out").exists()

    with patch("cts_core.runner.require_predictors"):  # As format 1 ran it.
        run(study, tmp_path / "out")
    extended = run(study.with_(protocol=protocol | {"fractions": [0.5]}), tmp_path / "out")
    assert set(extended.scores["fraction"]) == {0.5, 1.0}
    printed = codebook(extended.table("codebook"), extended.table("characteristics")).table.set_index("Column")
    assert (printed.loc["y", "Role"], printed.loc["c1", "Categories"]) == ("Outcome", "u, v")
