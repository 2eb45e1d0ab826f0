"""Files as REDCap, Stata, SPSS and Weka really write them."""

import pandas as pd
import pyreadstat
import pytest

from cts_core import Study
from cts_core.data.files import Files
from cts_core.errors import InputError
from cts_core.io.opening import read_table

DICTIONARY = """field_name,form_name,field_type,field_label,select_choices_or_calculations,identifier
study_id,a,text,ID,,
zip,a,checkbox,Area,"1, North | k>=9, South",y
site,a,dropdown,Tumour,"1, Lung | 2, Colon",
died,a,yesno,Died,,
"""


@pytest.fixture
def write(tmp_path):
    def write(text, name="export.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.mark.parametrize("code", ["NA", "UNK", "NASK", "-999", "99"])
def test_a_projects_missing_code_leaves_the_choices_as_categories(write, code):
    export = write(f"study_id,site,died\n1,1,0\n2,{code},{code}\n3,2,1\n4,3,1\n")
    stays = Files(stays=export, id="study_id", data_dictionary=write(DICTIONARY, "dictionary.csv")).read().stays
    assert stays["site"].dropna().to_dict() == {"1": "Lung", "3": "Colon", "4": "3"}
    assert stays["died"].dropna().to_dict() == {"1": 0, "3": 1, "4": 1}


def test_every_column_of_an_identifying_checkbox_is_withheld(write):
    export = write("study_id,zip___1,zip___k__9,zip___unk,site\n1,1,0,0,1\n2,0,1,0,2\n")
    tables = Files(stays=export, data_dictionary=write(DICTIONARY, "dictionary.csv")).read()
    assert tables.withheld == ("zip___1", "zip___k__9", "zip___unk")
    assert tables.labels["zip___k__9"] == "Area: South"


@pytest.mark.parametrize(("complete", "withheld"), [(2, ("visit_complete",)), (1, ())])
def test_a_forms_status_is_known_whatever_the_id_is_called(write, complete, withheld):
    assert Files(stays=write(f"study_id,age,visit_complete\n1,50,0\n2,60,{complete}\n")).read().withheld == withheld


def test_values_of_different_events_stay_apart_but_arms_do_not(write):
    export = write(
        "record_id,redcap_event_name,redcap_repeat_instrument,redcap_repeat_instance,age,crp,creat\n"
        "1,baseline_arm_1,,,50,,\n1,baseline_arm_1,labs,1,,,1.1\n1,day_90_arm_1,,,50,200,\n2,baseline_arm_2,,,60,5,\n"
    )
    stays = Files(stays=export, id="record_id").read().stays
    assert stays.fillna(0).to_dict("list") == {"age": [50, 60], "crp (baseline)": [0, 5], "crp (day_90)": [200, 0]}


def test_repeated_labels_advise_raw_data(write):
    with pytest.raises(InputError, match="raw data"):
        read_table(write("Record ID,Date,Complete?,Date,Complete?\n1,2020-01-01,Complete,2020-01-03,Complete\n"))


@pytest.mark.slow
def test_stata_dates_in_any_display_format(tmp_path):
    frame = pd.DataFrame({"old": [22000.0], "day": [22000.0], "moment": [1.9e12]})
    formats = {"old": "%dM_d,_CY", "day": "%tdDD/NN/CCYY", "moment": "%tcMonth_dd,_CCYY_HH:MM"}
    pyreadstat.write_dta(frame, tmp_path / "a.dta", variable_format=formats)
    expected = ["2020-03-26", "2020-03-26", "2020-03-16 17:46:40"]
    assert read_table(tmp_path / "a.dta").iloc[0].tolist() == list(map(pd.Timestamp, expected))


@pytest.mark.slow
def test_a_last_row_of_missing_codes_is_read(tmp_path):
    pyreadstat.write_sav(pd.DataFrame({"age": [50.0, 60, -9]}), tmp_path / "a.sav", missing_ranges={"age": [-9]})
    assert read_table(tmp_path / "a.sav")["age"].isna().tolist() == [False, False, True]


def test_arff_is_named(write):
    with pytest.raises(InputError, match="ARFF"):
        read_table(write("% a remark\n\n@RELATION demo\n@ATTRIBUTE age numeric\n@DATA\n50\n"))


def test_a_study_file_nested_without_end_is_refused(write):
    with pytest.raises(InputError, match="nested"):
        Study.load(write("methods = " + "[" * 5000, "study.toml"))
