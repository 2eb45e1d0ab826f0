import pandas as pd
import pytest

from cts_core import Study, run
from cts_core.data.simulated import write_cohort
from cts_core.workspace import jobs, store
from tests.signs import early_and_late_signs
from tests.ui.widgets import choose, words

pytestmark = pytest.mark.slow

MARKUP = "**lactate** <b>"


def test_the_page_leads_with_the_answer_and_every_tab_opens(home, tmp_path, open_page, monkeypatch):
    monkeypatch.setattr(jobs, "start", lambda folder: run(Study.load(folder / jobs.STUDY_FILE), folder))
    cohort = write_cohort(tmp_path, 600)
    pd.read_csv(cohort.events, dtype=str).replace("lactate", MARKUP).to_csv(cohort.events, index=False)
    stays = pd.read_csv(cohort.stays)
    stays.assign(coin=stays.index % 2).to_csv(cohort.stays, index=False)
    study = Study(
        methods=["linear", "hn-lr-1"],
        cohort=cohort.with_(variables=[MARKUP, "sodium", "sex"]),
        target={"outcomes": ["mortality", "coin"]},
        protocol={"kind": "holdout", "fractions": [0.5, 1.0], "repeats": 2},
        settings={"hn-lr-1": {"widths": [16], "epochs": 2}},
    )
    store.start_run(study, "Study")
    page = open_page("5_Relevance.py")
    assert f"relies most on {MARKUP}" in words(page)
    for label in [tab.label for tab in page.tabs]:
        page.session_state["relevance tab"] = label
        assert not page.run().exception and (page.get("plotly_chart") or page.dataframe)
    assert len(page.tabs) == 6
    choose(page, "selectbox", "Outcome", "coin")
    assert "No signal" in words(page)


@pytest.mark.parametrize(("count", "is_shown"), [(400, True), (80, False)])
def test_an_early_warning_is_shown_by_hours_or_says_why_not(home, tmp_path, open_page, monkeypatch, count, is_shown):
    monkeypatch.setattr(jobs, "start", lambda folder: run(Study.load(folder / jobs.STUDY_FILE), folder))
    stays, keys = early_and_late_signs(count)
    files = {"stays": tmp_path / "stays.csv", "events": tmp_path / "events.csv"}
    stays.to_csv(files["stays"], index=False)
    keys["events"].to_csv(files["events"], index=False)
    protocol = {"kind": "holdout", "fractions": [1.0], "repeats": 1, "test_fraction": 0.4}
    study = Study(methods=["linear"], cohort=keys | files, target={"outcomes": ["event"]}, protocol=protocol)
    store.start_run(study, "Study")
    page = open_page("5_Relevance.py")
    assert ("Before the event" in [tab.label for tab in page.tabs]) == is_shown
    assert ("Too few patients were tested" in words(page)) != is_shown
