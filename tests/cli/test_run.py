import io
import os
import subprocess
import sys

import pytest

from cts_core import Results, Study
from cts_core.cli import main
from cts_core.data.simulated import write_cohort
from cts_core.execution import cache
from cts_core.storage import APP_ROOT


@pytest.fixture
def study_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort, protocol = write_cohort(tmp_path, stays=300), {"kind": "holdout", "fractions": [0.5, 1.0], "repeats": 2}
    study = Study(methods=["fcnn"], cohort=cohort, target={"outcomes": "mortality"}, protocol=protocol)
    (tmp_path / "study.toml").write_text(study.relocated(lambda path: path.name).to_toml())
    return tmp_path / "study.toml"


def test_run_shows_progress_and_ends_with_the_verdict(study_file, capsys, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    assert main(["run", "study.toml", "--out", "out", "--methods", "linear"]) == 0
    results = Results("out")
    assert results.methods == ["linear"]
    assert capsys.readouterr().out.strip() == f"mortality: {results.verdict()}"
    assert "3/3 fits" in terminal.getvalue()


def test_impossible_fits_are_explained(study_file, capsys):
    study = Study.load(study_file).with_(
        methods=["linear"], protocol={"kind": "holdout", "fractions": [0.005], "repeats": 1}
    )
    study_file.write_text(study.to_toml())
    assert main(["run", "study.toml", "--out", "out"]) == 0
    printed = capsys.readouterr()
    assert "linear were impossible at 0.5%. Too few" in printed.err and "no method could be fitted" in printed.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.toml --out out", "absent.toml cannot be read"),
        ("study.toml --out out --methods liner", "Did you mean 'linear'?"),
        ("study.toml --out out --methods ,", "--methods is empty"),
        ("study.toml --out out --methods da", "cannot run in this study"),
        ("study.toml --out stays.csv", "is a file"),
        ("study.toml --out out --cluster nowhere", "not like tls://"),
    ],
)
def test_a_mistake_ends_with_status_2_and_one_message(arguments, message, study_file, capsys):
    assert main(["run", *arguments.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_bad_setting_is_named(study_file, capsys, monkeypatch):
    monkeypatch.setenv("CTS_WORKERS", "many")
    assert main(["run", "study.toml", "--out", "out"]) == 2
    assert "CTS_WORKERS is 'many'" in capsys.readouterr().err


def test_the_cache_is_cleared_and_results_stay(study_file, home, capsys):
    main(["run", "study.toml", "--out", "out", "--methods", "linear"])
    assert cache.size() > 0
    assert main(["cache", "--clear"]) == 0
    assert cache.size() == 0
    assert "0.00 GB, of at most 20 GB" in capsys.readouterr().out
    assert len(Results("out").scores)


def test_app_serves_the_packaged_dashboard_with_its_cluster(monkeypatch):
    monkeypatch.setenv("CTS_CLUSTER", "")
    monkeypatch.setattr(os, "execv", lambda _, command: sys.exit(command))
    monkeypatch.setattr(subprocess, "call", sys.exit)  # As on Windows.
    with pytest.raises(SystemExit) as started:
        main(["app", "--port", "8600", "--cluster", "tls://127.0.0.1:8786"])
    assert started.value.code[-2:] == [str(APP_ROOT / "app.py"), "--server.port=8600"]
    assert os.environ["CTS_CLUSTER"] == "tls://127.0.0.1:8786"


@pytest.mark.slow
def test_another_study_needs_replace(study_file, capsys):
    assert main(["run", "study.toml", "--out", "out", "--methods", "linear"]) == 0
    assert main(["run", "study.toml", "--out", "out", "--methods", "naive-bayes"]) == 0
    assert Results("out").methods == ["linear", "naive-bayes"]
    study_file.write_text(Study.load(study_file).with_(methods=["linear"], target={"outcomes": "aki"}).to_toml())
    assert main(["run", "study.toml", "--out", "out"]) == 2
    assert "it differs in `target.outcomes`" in capsys.readouterr().err
    assert main(["run", "study.toml", "--out", "out", "--replace"]) == 0
    assert (Results("out").methods, Results("out").outcomes) == (["linear"], ["aki"])


def test_a_windows_1252_console_shows_what_it_can(study_file, monkeypatch):
    monkeypatch.setattr(sys, "stderr", console := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert main(["run", "größe≥65.toml", "--out", "out"]) == 2
    assert "größe" in console.buffer.getvalue().decode("cp1252")
