import pytest

from cts_core.workspace import jobs, store
from tests.studies.audit.test_meanings import TIMED, in_words, patients
from tests.ui.train_page import keep, start
from tests.ui.widgets import choose, find, press, words


@pytest.fixture
def stored(home, monkeypatch):
    monkeypatch.setattr(jobs, "start", lambda folder: None)
    return keep("clinic", in_words(patients()).drop(columns="risk"))


def test_a_status_in_words_becomes_a_time_to_event_with_one_click(stored, open_page):
    page = open_page("2_Train.py")
    choose(page, "multiselect", "Outcomes to predict", ["vital"])
    assert "'Deceased' (" in words(page)
    press(page, "Predict the risk within 5 years")
    study = start(page)
    outcome = study.cohort.outcomes[study.target.outcomes[0]]
    assert (outcome.column, outcome.values, outcome.censored) == ("years", ["Dead", "Deceased"], ["Alive"])


def test_a_value_without_a_meaning_is_asked_about_and_the_study_is_read_back(stored, open_page):
    stored.update(cohort=stored.cohort.with_(outcomes={"death": TIMED | {"values": ["Dead"]}}))
    page = open_page("2_Train.py")
    press(page, "'Deceased' is the event")
    choose(page, "checkbox", "I confirm", True)
    assert f"{patients()['vital'].sum()} had the event" in words(page)
    press(page, "Undo")
    assert find(page.button, "'Deceased' is the event") and not store.runs()
