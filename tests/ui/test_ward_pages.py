"""The Compare and Drift pages of a study with repeated predictions."""

import pytest

from cts_core.data.simulated_ward import OUTCOME, write_ward
from cts_core.runner import run
from cts_core.studies.results import Results
from cts_core.studies.study import Study
from cts_core.workspace import jobs, store
from tests.ui.widgets import choose, press, words

pytestmark = pytest.mark.slow


@pytest.fixture
def start(home, monkeypatch):
    monkeypatch.setattr(jobs, "start", lambda folder: run(Study.load(folder / jobs.STUDY_FILE), folder))
    cohort = store.add_cohort("Ward", lambda folder: write_ward(folder, 600), confirmed=True).cohort
    return lambda **keys: store.start_run(Study(cohort=cohort, target={"outcomes": [OUTCOME]}, **keys))


@pytest.mark.parametrize(
    ("keys", "threshold"),
    [
        ({"methods": ["as-is"], "source": {"score": "warning_points"}}, 6),
        ({"methods": ["linear", "clock"], "protocol": {"kind": "holdout", "fractions": [1.0]}}, 0.05),
        ({"methods": ["as-is"], "source": {"score": "vendor_risk"}, "protocol": {"kind": "by-period"}}, 0.05),
    ],
    ids=["points", "trained", "watched"],
)
def test_a_threshold_and_a_snooze_are_tried_and_then_kept(start, open_page, keys, threshold):
    stored = start(**keys)
    tried = Results(stored.folder).ward_measures(OUTCOME, threshold, 8, methods=keys["methods"][:1]).set_index("metric")
    page = open_page("3_Compare.py")
    choose(page, "select_slider", "Alert from", threshold)
    choose(page, "select_slider", "Snooze", 8.0)
    assert f"Catches {100 * tried.loc['detected', 'estimate']:.0f} of 100" in words(page)
    assert f"**{tried.loc['alerts_per_100_days', 'estimate']:.0f} " in words(page)
    assert store.find_run(stored.key).study.target.snooze_hours == 0

    press(page, "Keep them")
    kept = Results(stored.folder)
    assert (kept.record.threshold(OUTCOME), kept.study.target.snooze_hours) == (threshold, 8)
    assert kept.ward_measures(OUTCOME, methods=keys["methods"][:1]).set_index("metric").equals(tried)
    assert start(**keys).key == stored.key
    assert not page.error
