import pytest

from cts_core.workspace import demo, store
from tests.ui.widgets import choose, find, press, words


@pytest.fixture
def page(home, open_page):
    return open_page("1_Cohorts.py")


def upload(app, label, name, content):
    choose(app, "file_uploader", label, (name, content, "text/csv"))


@pytest.mark.parametrize("layout", ["long", "wide"])
def test_the_example_files_become_a_cohort_with_the_guessed_roles(page, layout):
    upload(page, "The stays", "ward.csv", demo.example_file("stays", 60))
    upload(page, "Measurements", "labs.csv", demo.example_file(layout, 60))
    assert not store.cohorts()[0].confirmed
    press(page, "Confirm the columns")

    (stored,) = store.cohorts()
    cohort = stored.cohort
    assert (cohort.id, cohort.patient, cohort.period, cohort.window_hours) == ("stay_id", "patient_id", "year", 24)
    assert (cohort.time, cohort.variable) == ("hour", "variable" if layout == "long" else None)
    assert stored.confirmed and page.header[0].value.startswith("60 stays")


def test_an_upload_survives_a_reload_before_it_is_confirmed(page, open_page):
    upload(page, "The stays", "ward.csv", b"id,age,died\n007,61,0\n7,72,1\n")
    assert open_page("1_Cohorts.py").dataframe[0].value["id"].tolist() == ["007", "7"]


def test_an_ambiguous_file_gets_a_question_whose_answer_is_kept(page):
    upload(page, "The stays", "ward.csv", b"id,admitted,died\n1,05/03/2021,0\n2,06/04/2021,1\n")
    assert "Is the day or the month first?" in words(page)
    press(page, "The month is first")
    press(page, "Confirm the columns")
    assert store.cohorts()[0].cohort.load().stays["admitted"].dt.month.tolist() == [5, 6]


def test_a_broken_file_is_explained_and_can_be_deleted(page):
    upload(page, "The stays", "ward.csv", b"id,age\n1,61\n2,72,9\n3,50\n")
    assert "line 3" in words(page)
    press(page, "Delete this cohort")
    assert store.cohorts()
    press(page, "Delete for good")
    assert not store.cohorts()


def test_a_repeated_stay_id_is_named(page):
    upload(page, "The stays", "ward.csv", b"stay_id,age\n41,61\n41,72\n42,50\n")
    press(page, "Confirm the columns")
    assert "41" in page.error[0].value


def test_a_value_can_mean_missing_in_one_column_only(page):
    upload(page, "The stays", "ward.csv", b"chol,died\n0,0\n210,1\n190,0\n")
    choose(page, "text_input", "Values that mean missing", "0")
    choose(page, "text_input", "Only in these columns", "chol")
    press(page, "Confirm the columns")
    assert store.cohorts()[0].cohort.load().stays.isna().sum().to_dict() == {"chol": 1, "died": 0}


def test_every_tab_opens_and_stays_can_become_patient_days(home, open_page):
    stored = demo.cohort(60)
    page = open_page("1_Cohorts.py")
    for tab in [tab.label for tab in page.tabs]:
        page.session_state[f"cohort tabs:{stored.key}"] = tab
        assert not page.run().exception and not page.error
    assert find(page.selectbox, "Creatinine").value == "creatinine"
    page.session_state[f"cohort tabs:{stored.key}"] = "Daily prediction"
    press(page, "Predict every day")
    assert "patient-days" in words(page)


def test_the_real_example_is_fetched_only_on_a_click_and_a_failure_leaves_nothing(home, open_page, monkeypatch):
    asked = []

    def unreachable(address, **options):
        asked.append(address)
        raise OSError("no network")

    monkeypatch.setattr("urllib.request.urlopen", unreachable)
    page = open_page("1_Cohorts.py")
    assert not asked
    press(page, "Download PhysioNet 2012")
    assert len(asked) == 1 and "could not be downloaded (no network)" in words(page)
    assert not store.cohorts()
