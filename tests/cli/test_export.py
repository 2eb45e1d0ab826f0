import re

import numpy as np
import pandas as pd
import pytest
import sqlglot

import cts_core as cts
from cts_core.cli import main
from tests.models.sql.cohort import patients, study
from tests.models.sql.databases import Database


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return study(
        patients(400), "died", ["fcnn", "linear", "xgboost", "knn"], out=tmp_path_factory.mktemp("run") / "out"
    )


def export(results, method, out, dialect="sqlite"):
    model = results.folder / "models" / "died" / f"{method}.cts"
    return main(["export", str(model), "--to", "sql", "--dialect", dialect, "--out", str(out)])


def test_the_query_comes_with_patients_that_test_it(results, tmp_path):
    assert export(results, "xgboost", tmp_path / "died.sql") == 0
    stays = pd.read_csv(tmp_path / "died.test-patients.csv")
    found = Database("sqlite").predictions((tmp_path / "died.sql").read_text("utf-8"), stays)
    np.testing.assert_allclose(found, stays["expected_prediction"], rtol=0, atol=1e-5)


def test_sql_server_gets_one_statement_that_says_it_is_untested(results, tmp_path, capsys):
    assert export(results, "linear", tmp_path / "died.sql", "SQL Server") == 0
    query = (tmp_path / "died.sql").read_text("utf-8")
    assert len(sqlglot.parse(query, "tsql")) == 1
    assert "untested" in query and "untested" in capsys.readouterr().err


def test_a_network_is_refused_with_the_models_that_can_and_what_they_give_up(results, tmp_path, capsys):
    assert export(results, "fcnn", tmp_path / "died.sql") == 2
    message = capsys.readouterr().err
    auroc = results.performance("died").query("metric == 'auroc'").set_index("method")["estimate"]
    changes = {method: float(change) for method, change in re.findall(r"\((\w+)\): AUROC (\S+)", message)}
    assert changes == pytest.approx({each: auroc[each] - auroc["fcnn"] for each in ("linear", "xgboost")}, abs=6e-4)
    assert not list(tmp_path.iterdir())
    with pytest.raises(cts.InputError) as raised:
        results.to_sql("sqlite", method="fcnn")
    assert str(raised.value) in message


def test_a_model_of_measurements_over_time_is_refused(tmp_path, capsys):
    assert main(["export", "icu-mortality", "--dialect", "postgres", "--out", str(tmp_path / "icu.sql")]) == 2
    assert "measurements over time" in capsys.readouterr().err


def test_the_model_file_is_never_overwritten(results):
    path = results.folder / "models" / "died" / "linear.cts"
    before = path.read_bytes()
    assert export(results, "linear", path) == 2 and path.read_bytes() == before
