"""Stays and measurements, linked."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from cts_core.cli import main
from cts_core.data.export import events_table
from cts_core.data.files import Files
from cts_core.data.roles import guess_roles
from cts_core.data.tables import make_events
from cts_core.errors import InputError
from cts_core.io.format import Ambiguous
from tests.messages import holding, refused

STAYS = """stay_id,patient_id,in_time,sex
007,a,2021-03-23 10:00,Male
07,a,2021-04-01 22:30,MALE
7,b,2021-05-02 08:00,Male
"""
LONG = "stay_id,hour,variable,value\n07,2,NA,133\n007,1.5,NA,140\n007,0.5,na,138\n007,1,oxygen,None\n07,3,oxygen,Mask\n"
WIDE = "stay_id,hour,NA,oxygen\n07,3,,Mask\n007,0.5,138,\n007,1,NA,None\n007,1.5,140,\n07,2,133,\n"
MEASURED = [
    ["007", 0.5, "NA", 138],
    ["007", 1, "oxygen", "None"],
    ["007", 1.5, "NA", 140],
    ["07", 2, "NA", 133],
    ["07", 3, "oxygen", "Mask"],
]


@pytest.fixture
def files(tmp_path):
    def files(stays=STAYS, events=None, guess=True, **keys):
        paths = {}
        for role, text in {"stays": stays, "events": events}.items():
            if text:
                paths[role] = tmp_path / f"{role}.csv"
                paths[role].write_text(text)
        return Files(**paths, **(guess_roles(**paths) if guess else {}) | keys)

    return files


def measured(tables):
    return events_table(tables).to_numpy().tolist()


def said(tables):
    return " ".join(tables.notes)


@pytest.mark.parametrize("events", [LONG, WIDE])
def test_long_and_wide_give_the_same_measurements(files, events):
    tables = files(events=events).read()
    assert list(tables.stays.index) == ["007", "07", "7"]
    assert list(tables.patients) == ["a", "a", "b"]
    assert tables.stays["sex"].tolist() == ["Male"] * 3
    assert measured(tables) == MEASURED
    assert tables.levels == {"oxygen": ("Mask", "None")}
    pd.testing.assert_frame_equal(tables.events, make_events(**tables.events))
    assert holding(tables.notes, count=1, total=3)


def test_columns_are_named_in_any_letter_case(files):
    keys = {"id": "STAY_ID", "time": "Hour", "variable": "VARIABLE", "value": "Value", "missing": {"na": ["133"]}}
    assert measured(files(events=LONG, guess=False, **keys).read()) == MEASURED[:3] + MEASURED[4:]


def test_timestamps_become_hours_since_admission(files):
    events = "stay_id,charttime,hr\n007,23/03/2021 11:30,80\n07,02/04/2021 00:30,90\n7,02/05/2021 07:00,70\n"
    tables = files(events=events).read()
    assert tables.events["hour"].tolist() == [1.5, 2, -1]
    assert holding(tables.notes, file="events.csv", count=1)
    with pytest.raises(Ambiguous) as doubt:
        files(events=events, admitted=None).read()
    assert list(doubt.value.answers.values()) == [{"admitted": "in_time"}]


@pytest.mark.parametrize("time", ["date", "time"])
def test_a_date_and_a_time_of_day_in_two_columns_are_one_moment(files, time):
    stays = "id,admit_date,admit_time\n1,2021-03-23,22:00\n"
    tables = files(stays, "id,date,time,hr\n1,2021-03-24,1:30 AM,80\n", time=time).read()
    assert measured(tables) == [["1", 3.5, "hr", 80]]
    with refused(time="time", date="date", file="events.csv"):
        files(stays, "id,date,hr,time\n1,2021-03-24,80,01:30\n").read()


@pytest.mark.parametrize("midnight", ["", " 00:00:00"])
def test_a_result_dated_to_the_day_is_known_only_at_its_end(files, midnight):
    rows = "".join(f"007,2021-03-{day}{midnight},2.5\n" for day in (23, 24, 25))
    tables = files(events="stay_id,date,creatinine\n" + rows).read()
    assert tables.events["hour"].tolist() == pytest.approx([14, 38, 62], abs=0.001)


@pytest.mark.parametrize(
    ("name", "cell"), [("minute", "90"), ("seconds", "5400"), ("day", "0.0625"), ("time", "01:30"), ("time", "90 min")]
)
def test_units_of_time(files, name, cell):
    assert files(events=f"stay_id,{name},hr\n7,{cell},80\n").read().events["hour"].tolist() == [1.5]


@pytest.mark.parametrize(
    "order",
    [
        ["Aufnahmedatum", "Aufnahmezeit", "Entlassdatum", "Entlasszeit"],
        ["Aufnahmezeit", "Aufnahmedatum", "Entlasszeit", "Entlassdatum"],
        ["Aufnahmedatum", "Entlassdatum", "Aufnahmezeit", "Entlasszeit"],
    ],
)
def test_a_stays_dates_get_their_own_times_of_day(files, order):
    row = {"Aufnahmedatum": "22.02.2023", "Aufnahmezeit": "11:56", "Entlassdatum": "25.02.2023", "Entlasszeit": "02:56"}
    stays = files(";".join(order) + "\n" + ";".join(map(row.get, order)), guess=False).read().stays
    assert (stays["Entlassdatum"] - stays["Aufnahmedatum"]).tolist() == [pd.Timedelta(hours=63)]


def test_a_pressure_is_two_numbers_among_stays_and_measurements(files):
    events = "id,hour,variable,value\n1,1,NIBP,90/60 (70)\n1,2,NIBP,refused\n"
    tables = files("id,bp\n1,120/80\n2,135 / 85 mmHg\n", events).read()
    assert tables.stays.to_dict("list") == {"bp systolic": [120, 135], "bp diastolic": [80, 85]}
    assert sorted(measured(tables)) == [["1", 1, "NIBP diastolic", 60], ["1", 1, "NIBP systolic", 90]]


def test_a_missing_code_can_be_named_for_one_half_of_a_pressure(files):
    stays = files("id,bp\n1,120/80\n2,90/0\n", missing={"bp diastolic": ["0"]}).read().stays
    np.testing.assert_array_equal(stays, [[120, 80], [90, np.nan]])


def test_numbers_that_may_be_diagnoses_are_asked_about(files):
    with refused("numbers-or-codes", "dx", error=Ambiguous) as doubt:
        files("id,dx\n1,250.0\n2,250.00\n").read()
    assert list(doubt.value.answers.values()) == [{"numbers": ["dx"]}, {"text": ["dx"]}]
    assert files("id,icd9\n1,428.0\n2,486\n").read().stays["icd9"].tolist() == ["428.0", "486"]


def test_numbers_from_another_start_need_their_unit(files):
    cohort = files("id,start\n1,1600000000\n", "id,time,hr\n1,1600005400,80\n", guess=False, id="id", time="time")
    with pytest.raises(InputError, match="over a year"):
        cohort.read()
    with pytest.raises(Ambiguous):
        cohort.with_(admitted="start").read()
    assert cohort.with_(admitted="start", time_unit="seconds").read().events["hour"].tolist() == [1.5]


def test_every_row_that_is_left_out_is_counted(files):
    more = "99,1,NA,140\n98,1,NA,141\n7,,NA,140\n7,1,,5\n7,2,NA,\n7,3,NA,haemolysed\n"
    tables = files(events=LONG + more).read()
    assert measured(tables) == MEASURED
    for count in (
        "cohort: 2 (unknown stays: 2)",
        "not known: 1",
        "no variable: 1",
        "no value: 1",
        "(1, such as 'haemo",
    ):
        assert count in said(tables)


def test_missing_names_values_but_no_id_time_or_variable(files):
    events = "id,hour,variable,value\n-1,-1,NA,140\n-1,2,NA,-1.0\n"
    tables = files("id,age,chol\n-1,-1,0\n", events, missing=[-1, "NA"]).read()
    assert measured(tables) == [["-1", -1, "NA", 140]]
    np.testing.assert_array_equal(tables.stays, [[np.nan, 0]])
    np.testing.assert_array_equal(files("age,chol\n0,0\n", missing={"Chol": ["0"]}).read().stays, [[0, np.nan]])


def test_each_unit_makes_a_variable_of_its_own(files):
    events = "stay_id,hour,test,result,units\n7,1,Creatinine,1.1,mg/dL\n7,2,Creatinine,97,µmol/L\n7,2,pH,7.4,\n"
    series = files(events=events + "7,1,HR,80,\n7,2,HR,85,bpm\n").read().series
    assert series == ["Creatinine (mg/dL)", "Creatinine (µmol/L)", "HR (bpm)", "pH"]
    assert files(events="stay_id,hour,test,result,unit\n7,1,HR,80,MICU\n").read().series == ["HR"]


def test_words_among_a_stays_numbers_are_asked_about(files):
    cohort = files("bed\n1\n2\n4A\n")
    with refused("numbers-or-codes", "bed", error=Ambiguous, example="'4A' (line 4 of stays.csv)") as doubt:
        cohort.read()
    as_numbers, as_text = (cohort.with_(**answer).read().stays["bed"] for answer in doubt.value.answers.values())
    np.testing.assert_array_equal(as_numbers, [1, 2, np.nan])
    assert as_text.tolist() == ["1", "2", "4A"]


def test_one_row_reads_as_it_does_among_many(files):
    header, rows = "id,age,code,ward,lactate\n", ["1,> 89,4019,NA,NA", "2,50,V5865,ICU,1.5", "3,61,E8788,ICU,2"]
    whole = files(header + "\n".join(rows)).read().stays
    for row in rows:
        alone = files(header + row).read(text=["code", "ward", "not here"]).stays
        pd.testing.assert_frame_equal(alone, whole.loc[alone.index], check_categorical=False)


def test_stays_without_a_patient_id_share_no_patient(files):
    assert len(set(files("stay_id,patient_id\n1,2\n2,NA\n3,NA\n4,\n").read().patients)) == 4


@pytest.mark.parametrize(
    ("stays", "events", "keys", "message"),
    [
        ("stay_id,x\n1,2\n,3\n", None, {}, "line 3 .* has no id"),
        ("stay_id,x\n1.23457E+11,2\n", None, {}, "rounded the ids"),
        ("stay_id,x\n", None, {}, "no rows"),
        (STAYS, WIDE, {"time": None}, "`time`"),
        (STAYS, LONG, {"variable": None, "value": None}, "`variable` and `value`"),
        (STAYS, "stay_id,hour,hr\n1,1,80\n", {}, "No id in the column"),
        (STAYS, "stay_id,hour,hr\n7,1,80\n7,soon,80\n", {}, "'soon' .line 3"),
        (STAYS, "stay_id,time,hr\n7,2021-05-02T09:00Z,80\n", {}, "time zone"),
        ("id,x\n007,1\n123,2\n", "id,hour,hr\n7,1,80\n123,1,80\n", {}, "'7' where the stays have '007'"),
    ],
)
def test_mistakes_are_named(files, stays, events, keys, message):
    with pytest.raises(InputError, match=message):
        files(stays, events, **keys).read()


def test_a_repeated_id_a_serial_date_and_an_unknown_column_are_named(files):
    with refused(stay="1", place="line 2 of stays.csv", other_place="line 5 of stays.csv"):
        files("stay_id,x\n1,2\n2,3\n\n1,4\n").read()
    with refused("serial-date", "admit_date"):
        files("stay_id,admit_date\n1,44260\n").read()
    with refused(kind="column", name="'stay'", nearest="stay_id"):
        files(id="stay").read()
    with refused(kind="column", name="'sx'"):
        files(missing={"sx": ["?"]}).read()


def test_roles_are_guessed_from_values_where_names_do_not_tell(files):
    cohort = files("Fallnummer,Alter\nA1,50\nA2,60\n", "Fall,Minute,Messung,Wert\nA1,30,HF,80\nA2,60,HF,90\n")
    assert measured(cohort.read()) == [["A1", 0.5, "HF", 80], ["A2", 1, "HF", 90]]


def test_a_measure_that_happens_to_be_unique_is_no_id(files):
    assert files("weight,valid\n70.5,1\n81.2,0\n").id is None


def test_the_command_prints_the_table_and_says_what_it_noticed(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("id;temperature;seen\n007;36,8;05/03/2021\n07;98,9;NA\n7;37,1;01/02/2021\n")
    assert main(["read", str(tmp_path / "a.csv")]) == 2
    assert capsys.readouterr().err.endswith("--dates day-first\n    The month is first: --dates month-first\n")
    assert main(["read", str(tmp_path / "a.csv"), "--dates", "day-first"]) == 0
    printed = capsys.readouterr()
    assert printed.out == "id,temperature,seen\n007,36.8,2021-03-05\n07,98.9,\n7,37.1,2021-02-01\n"
    assert "1 of 3 values look like °F" in printed.err


def test_the_command_ends_cleanly_on_a_broken_file(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,2\n3,4,5\n" + "6,7\n" * 1_000_000)
    done = subprocess.run(
        [sys.executable, "-m", "cts_core", "read", tmp_path / "a.csv"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)


@pytest.mark.slow
def test_real_measurements_equal_those_that_pandas_reads(real_data):
    paths = {"stays": real_data / "eicu/stays.csv", "events": real_data / "eicu/hourly.csv.gz"}
    ours = events_table(Files(**paths, **guess_roles(**paths)).read()).astype({"id": int, "variable": str})
    plain = pd.read_csv(paths["events"], float_precision="round_trip").melt(["stay_id", "hour"]).dropna()
    ours, plain = (frame.sort_values(list(frame.columns[:3])).to_numpy() for frame in (ours, plain))
    assert (ours == plain).all()
