"""The two pages on a model in use."""

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader

from cts_core.cli import main
from cts_core.report.layout import Layout
from cts_core.report.pdf import compose
from cts_core.report.public import public
from cts_core.runner import run
from cts_core.studies.study import Reporting
from cts_core.tasks.monitor import committee, exhibits
from tests.monitoring import months, watching


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """Two years. June 2021 has 60 stays, and the last month has three."""
    folder, stays = tmp_path_factory.mktemp("watched"), months(24, 403, since=18, ratio=0.5)
    place = stays.index % 403
    stays = stays[
        ((stays["admitted"] != "2021-06-15") | (place < 60)) & ((stays["admitted"] < "2022-12") | (place < 3))
    ]
    return run(watching(folder, stays), folder / "out")


@pytest.mark.slow
def test_the_committee_gets_two_pages_that_name_no_tiny_period(watched, tmp_path):
    assert main(["report", str(watched.folder), "--committee", "--out", str(tmp_path / "two.pdf")]) == 0
    first, second = (page.extract_text() for page in PdfReader(tmp_path / "two.pdf").pages)
    assert "Model in use: risks off" in first and "Recalibrate the model" in first
    assert "How alarms are raised" in second and "Signature" in second and "How sure" in first
    assert "2022-12" not in first + second and "403" not in first + second


def test_they_are_also_the_summary_of_the_full_report(watched):
    summary = compose(watched, Reporting(sections=["summary"]))["summary"]
    assert summary == list(committee.pages(Layout(public(watched)), "died"))


def test_a_period_with_few_events_has_no_public_score(watched):
    exact, shown = (
        exhibits.check_chart(each, "died", "calibration").table.set_index("Period")["Observed/expected"]
        for each in (watched, public(watched))
    )
    assert np.isfinite(exact["2021-06"]) and pd.isna(shown["2021-06"])
    assert shown["2021-07"] == pytest.approx(exact["2021-07"], abs=0.005)


def test_the_full_report_can_be_written_before_any_outcome_is_known(tmp_path):
    results = run(watching(tmp_path, months(2, 100).assign(died=np.nan)), tmp_path / "out")
    for options in ([], ["--committee"]):
        assert main(["report", str(results.folder), "--out", str(tmp_path / "report.pdf"), *options]) == 0
