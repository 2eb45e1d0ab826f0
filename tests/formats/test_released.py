"""What a released CTS stored opens whole, and gives the same numbers. `store.py` writes each format's fixture."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cts_core import Model, Results, run
from cts_core.data.disclosure import PublicWording
from cts_core.migrations import FORMAT
from cts_core.report.pdf import write_pdf
from cts_core.studies.status import Status
from cts_core.workspace import jobs, store
from tests.watching import contents

FIXTURES = sorted(Path(__file__).parent.glob("format-*.zip"))
pytestmark = pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)


@pytest.fixture
def pinned(fixture, home):
    with zipfile.ZipFile(fixture) as archive:
        archive.extractall(home)
    return json.loads((home / "pinned.json").read_bytes())


def test_the_workspace_lists_everything(pinned):
    (cohort,) = store.cohorts()
    assert store.unreadable() == [] and len(cohort.cohort.load()) == 500
    assert {run.key: run.name for run in cohort.runs()} == {key: run["name"] for key, run in pinned["runs"].items()}
    assert {run.status().state for run in store.runs()} == {"finished"}
    settings = pinned.get("cohort", {})  # Format 1 had no derived columns.
    assert cohort.cohort.model_dump(mode="json", include=set(settings)) == settings


@pytest.mark.slow
def test_runs_give_their_scores_and_a_report(pinned, home, tmp_path):
    for key, expected in pinned["runs"].items():
        results = Results(home / "runs" / key)
        curve = results.learning_curve(results.outcomes[0])[list(expected["curve"])]
        pd.testing.assert_frame_equal(curve, pd.DataFrame(expected["curve"]), check_dtype=False, atol=1e-5)
        assert len(results.predictions) == expected["predictions"]
        assert len(results.relevance) or results.study.awaits_outcomes
        for name, totals in expected.get("tables", {}).items():
            table = results.table(name)
            assert len(table) == totals["rows"], name
            sums = table[list(totals["sums"])].replace([np.inf, -np.inf], 0).sum()
            assert sums.to_dict() == pytest.approx(totals["sums"]), name
        write_pdf(results, tmp_path / "report.pdf")
        assert (tmp_path / "report.pdf").stat().st_size > 20_000


def test_findings_keep_their_words_and_their_evidence_stays_out_of_reports(pinned, home):
    for key in pinned["runs"]:
        stored = json.loads((home / "runs" / key / "run.json").read_bytes())["findings"]
        findings = Results(home / "runs" / key).manifest.findings
        assert [issue.message for issue in findings] == [finding["message"] for finding in stored]
        assert [PublicWording().say(issue.summary) for issue in findings] == [finding["public"] for finding in stored]


@pytest.mark.slow
def test_models_give_their_risks(pinned, home):
    (stays,), (events,) = home.glob("cohorts/*/stays.csv"), home.glob("cohorts/*/events.csv")
    for name, expected in pinned["models"].items():
        risks = Model.load(home / name).predict(stays, events).set_index("id")["prediction"]
        np.testing.assert_allclose(risks[list(expected)], list(expected.values()), atol=1e-4, err_msg=name)


@pytest.mark.slow
def test_every_family_opens_in_a_process_that_has_imported_nothing_else(pinned, home):
    script = "import sys; from cts_core import Model; print(len([Model.load(path) for path in sys.argv[1:]]))"
    paths = [str(home / name) for name in pinned["models"]]
    assert subprocess.check_output([sys.executable, "-c", script, *paths], text=True).strip() == str(len(paths))


@pytest.mark.slow
def test_opening_changes_no_file(pinned, home):
    before = contents(home / "runs")
    for stored in store.runs():
        results = Results(stored.folder)
        assert results.manifest.format == FORMAT
        assert all(
            "site" in table
            for table in (results.scores, results.record.fits, results.predictions, results.record.tested)
        )
    for name in pinned["models"]:
        Model.load(home / name)
    assert contents(home / "runs") == before


@pytest.mark.slow
def test_a_run_is_extended_and_then_stored_in_todays_format(pinned):
    (stored,) = [stored for stored in store.runs() if stored.name == "score"]
    extended = run(stored.study.with_(methods=["linear"]), stored.folder)
    assert extended.methods == ["recalibrated", "linear"]
    assert extended.status["state"] == "finished"
    assert json.loads((stored.folder / "run.json").read_bytes())["format"] == FORMAT


@pytest.mark.slow
def test_an_interrupted_run_resumes(pinned, monkeypatch):
    (stored,) = [stored for stored in store.runs() if stored.name == "score"]
    Status(done=1, total=2).write(stored.folder / "status.json")
    (stored.folder / "relevance.csv").unlink()
    assert stored.status().state == "interrupted"
    monkeypatch.setattr(jobs, "start", lambda folder: run(folder / jobs.STUDY_FILE, folder))
    stored.resume()
    assert stored.status().state == "finished"


def test_a_card_says_what_its_release_did_otherwise(pinned, fixture, home):
    card = Model.load(home / min(pinned["models"])).card
    first = fixture.stem == "format-1"
    assert (card.counts_rounded, card.fills_blank_scores) == (not first, first)
