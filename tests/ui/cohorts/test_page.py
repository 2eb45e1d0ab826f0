import pandas as pd
import pytest

from cts_core.workspace import demo, store
from tests.one_table import PER_STAY, hourly
from tests.ui.cohort_page import CohortPage, ward
from tests.ui.forms import PREDICT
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
    press(page, "Confirm the columns")
    assert store.cohorts()[0].confirmed
    press(page, "The month is first")
    assert store.cohorts()[0].cohort.load().stays["admitted"].dt.month.tolist() == [5, 6]


def test_a_redcap_export_is_its_own_measurements(page):
    export = (
        b"record_id,redcap_repeat_instrument,redcap_repeat_instance,admitted,lab_date,creatinine\n"
        b"1,,,2023-01-02 09:00,,\n1,labs,1,,2023-01-02 14:00,0.9\n"
        b"2,,,2023-01-03 09:00,,\n2,labs,1,,2023-01-03 15:00,1.2\n"
    )
    upload(page, "The stays", "export.csv", export)
    upload(page, "Measurements", "export.csv", export)
    press(page, "Confirm the columns")
    assert store.cohorts()[0].cohort.load().events["hour"].tolist() == [5, 6]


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
    press(page, "Confirm the columns")
    choose(page, "selectbox", "Correct a column", "chol")
    choose(page, "text_input", "Codes for a missing value", "0")
    press(page, "Save")
    assert store.cohorts()[0].cohort.load().stays.isna().sum().to_dict() == {"chol": 1, "died": 0}


def test_every_tab_opens_and_stays_can_become_patient_days(home, open_page):
    stored = demo.cohort(60)
    page = open_page("1_Cohorts.py")
    for tab in [tab.label for tab in page.tabs]:
        page.session_state[f"cohort tabs:{stored.key}"] = tab
        assert not page.run().exception and not page.error
    page.session_state[f"cohort tabs:{stored.key}"] = "Daily prediction"
    assert find(page.run().selectbox, "Creatinine").value == "creatinine"
    page.session_state[f"cohort tabs:{stored.key}"] = "Daily prediction"
    press(page, "Predict every day")
    press(page, "Apply the change")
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


def export(rows=120, **columns):
    base = {"id": range(rows), "age": 30 + pd.RangeIndex(rows) % 50, "pain": pd.RangeIndex(rows) % 11}
    frame = pd.DataFrame(base | {"old": 1.5, "died": pd.RangeIndex(rows) % 2}).assign(**columns)
    frame.loc[::9, "pain"] = -9
    return frame.dropna(axis=1, how="all").to_csv(index=False).encode()


def test_an_open_point_comes_first_and_a_button_settles_it(page):
    upload(page, "The stays", "st. mary 2.0.csv", export())
    press(page, "Confirm the columns")
    assert page.dataframe[0].value["Column"].iloc[0] == "pain" and "1 question" in words(page)
    press(page, "-9 means not recorded")
    (stored,) = store.cohorts()
    assert (stored.name, stored.cohort.missing) == ("st. mary 2.0", {"pain": ["-9"]})
    assert "question" not in words(page) and '"-9"' in (stored.folder / "codebook.json").read_text()


def test_unconfirmed_roles_survive_a_reload(page, open_page):
    upload(page, "The stays", "ward.csv", export())
    choose(page, "selectbox", "Patient id", "pain")
    assert find(open_page("1_Cohorts.py").selectbox, "Patient id").value == "pain"


def test_one_table_is_confirmed_without_meeting_the_advanced_roles(page):
    upload(page, "The stays", "ward.csv", export())
    folded = {box.label for panel in page.expander if not panel.proto.expanded for box in panel.selectbox}
    in_view = {box.label for box in page.selectbox} - folded
    assert in_view == {"Cohort", "Stay id", "Patient id", "Year or date", "Hospital or region"}


def test_a_half_defined_outcome_survives_a_reload(home, open_page):
    page = CohortPage(open_page)
    page.add(ward(120))
    page.open("Define an outcome")
    page.choose("selectbox", PREDICT, "column")
    page.choose("selectbox", "whether", "glucose")
    page.choose("text_input", "this value", "7,5")
    page.reload()
    page.press("Add this outcome")
    (outcome,) = page.stored.cohort.outcomes.values()
    assert (outcome.column, outcome.above) == ("glucose", 7.5)


def test_measurements_are_removed_only_after_a_question(page):
    upload(page, "The stays", "ward.csv", demo.example_file("stays", 60))
    upload(page, "Measurements", "labs.csv", demo.example_file("long", 60))
    file = store.cohorts()[0].cohort.events
    press(page, "Use no measurements")
    assert file.exists()
    press(page, "Remove them")
    assert store.cohorts()[0].cohort.events is None and not file.exists()


def test_a_cohort_shows_its_new_name_and_a_link_can_ask_for_the_upload_box(page):
    upload(page, "The stays", "ward.csv", export())
    choose(page, "text_input", "Name", "North")
    assert find(page.selectbox, "Cohort").options == ["North"]
    page.query_params["add"] = "1"
    assert find(page.run().get("file_uploader"), "The stays")


@pytest.mark.parametrize("confirmed_first", [False, True])
def test_one_file_with_a_row_for_each_hour_gives_stays_and_measurements(home, open_page, confirmed_first):
    page = CohortPage(open_page)
    page.upload("The stays", "hourly.csv", hourly(40))
    if confirmed_first:
        page.press("Confirm the columns")
        page.open("Files and roles")
    page.choose("checkbox", "This file has several rows", True)
    page.reload()
    if confirmed_first:
        page.press("Save the changes")
        assert page.effects()["Stays"] == ("440", "40")
        page.press("Apply the change")
    else:
        page.press("Confirm the columns")

    cohort = page.stored.cohort
    assert (cohort.id, cohort.patient, cohort.per_stay, cohort.window_hours) == ("stay_id", None, PER_STAY, 24)
    assert list(cohort.load().series) == ["pulse", "marker"]

    page.export(hourly(60).drop(columns="sex"))
    assert page.effects()["Stays"] == ("40", "60")
