"""Further tables: which rows each stay sees, against a plain loop and by hand."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cts_core import Cohort, InputError
from cts_core.features.summaries import SUMMARIES
from cts_core.io import linking
from cts_core.io.format import Ambiguous
from tests.hospital import hospital

STAYS = pd.DataFrame(
    {
        "stay": ["a1", "a2", "b1"],
        "mrn": ["007", "007", "7"],
        "in": ["2021-01-01 08:00", "2021-03-01 08:00", "2021-02-01 09:00"],
        "out": ["2021-01-05 12:00", "2021-03-04 12:00", "2021-02-03 15:00"],
        "age": [70, 70, 55],
    }
)
KEYS = {"id": "stay", "patient": "mrn", "admitted": "in", "predict_at": "out"}
CODES = {"patient": "mrn", "time": "when", "code": "icd"}
VALUES = {"id": "stay", "time": "when", "variable": "test", "value": "result"}


def cohort(rows, roles, stays=STAYS, **keys):
    columns = [name for key, name in roles.items() if key in ("id", "patient", "time", "code", "variable", "value")]
    frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows, columns=columns)
    return Cohort(stays=stays, tables={"t": roles | {"file": frame}}, **KEYS | keys)


def codes_seen(tables, name="t"):
    codes = tables.codes[name]
    return [{codes.label(codes.names[at]) for at in np.flatnonzero(row)} for row in codes.held.toarray()]


def features(cohort):
    tables = cohort.load()
    found = SUMMARIES["default"].compute(tables.predictors(cohort.predictors(tables))).dense()
    return pd.DataFrame(found.values, tables.stays.index, [(each.variable, each.detail) for each in found.columns])


def test_a_stay_sees_its_patients_rows_up_to_and_including_its_own_time():
    rows = [
        ("007", "2020-06-01 10:00:00", "OLD"),
        ("007", "2021-01-05 12:00:00", "AT"),
        ("007", "2021-01-05 12:00:01", "AFTER"),
        ("007", "2021-03-04 12:00:01", "LATE"),
        ("7", "2021-02-02 10:00:00", "OTHER"),
        ("9", "2021-02-02 10:00:00", "NOBODY"),
    ]
    tables = cohort(rows, CODES).load()
    assert codes_seen(tables) == [{"OLD", "AT"}, {"OLD", "AT", "AFTER"}, {"OTHER"}]
    assert tables.stays["t"].tolist() == [2, 3, 1]
    limited = cohort(rows, CODES | {"lookback_days": 58}).load()
    assert codes_seen(limited) == [{"AT"}, {"AT", "AFTER"}, {"OTHER"}]
    assert limited.accounts[0][3:8] == (6, 5, 0, 1, 1)
    assert "3 are used, 1 are too old" in limited.accounts[0].message


@pytest.mark.parametrize("spell", [str, pd.Timestamp, lambda day: pd.Timestamp(day).date(), "{} 00:00:00".format])
def test_a_date_alone_is_the_end_of_its_day(spell):
    rows = [("007", spell("2021-01-04"), "EVE"), ("007", spell("2021-01-05"), "DAY"), ("7", spell("2021-02-04"), "X")]
    assert codes_seen(cohort(rows, CODES).load())[0] == {"EVE"}
    by_day = STAYS.assign(out=[spell(moment[:10]) for moment in STAYS["out"]])
    assert codes_seen(cohort(rows, CODES, by_day).load()) == [{"EVE", "DAY"}, {"EVE", "DAY"}, set()]


@pytest.mark.parametrize("layout", ["%Y-%m-%d", "%d.%m.%Y", "%b %d, %Y"])
def test_a_date_among_timestamps_is_the_end_of_its_day_and_a_midnight_is_not(layout):
    def spelt(day, time=""):
        return pd.Timestamp(day).strftime(layout) + time

    rows = [("007", spelt("2021-01-05"), "DATE"), ("007", spelt("2021-01-05", " 00:00"), "MIDNIGHT")]
    rows += [("7", spelt("2021-01-20", f" {hour}:30"), "X") for hour in (10, 11, 12)]
    assert codes_seen(cohort(rows, CODES).load())[0] == {"MIDNIGHT"}


def test_a_time_of_day_in_its_own_column_counts():
    frame = pd.DataFrame({"mrn": "007", "when": "2021-01-05", "time": ["11:59", "12:01"], "icd": ["BEFORE", "AFTER"]})
    assert codes_seen(cohort(frame, CODES).load())[0] == {"BEFORE"}


def test_times_in_other_zones_are_the_same_moments():
    stays = STAYS.assign(**{name: STAYS[name] + "+01:00" for name in ("in", "out")})
    rows = [("007", "2021-01-05T11:00:00Z", "AT"), ("007", "2021-01-05T11:30:00Z", "AFTER")]
    assert codes_seen(cohort(rows, CODES, stays).load())[0] == {"AT"}
    with pytest.raises(InputError, match="time zone"):
        cohort(rows, CODES).load()


def test_codes_stay_text_and_are_cut_or_excluded():
    rows = [("7", "2021-01-01", code) for code in ("250.00", "250.0", "0389", "i21.4", "I21.9", "V10")]
    assert codes_seen(cohort(rows, CODES).load())[2] == {"250.00", "250.0", "0389", "I21.4", "I21.9", "V10"}
    short = cohort(rows, CODES | {"code_length": 3})
    assert codes_seen(short.load())[2] == {"250", "038", "I21", "V10"}
    fewer = short.with_(ignore=["age", "t: I21", "t: 038"])
    assert fewer.ignore == ["age"] and fewer.tables["t"].exclude == ["I21", "038"]
    assert codes_seen(fewer.load())[2] == {"250", "V10"} and fewer.load().stays["t"].iloc[2] == 2


def test_values_become_the_same_series_as_a_file_of_measurements():
    data = hospital(60)
    keys = {"stays": data.admissions, "id": "stay_id", "admitted": "admitted", "window_hours": 24}
    roles = {"time": "resulted", "variable": "test", "value": "result"}
    as_table = Cohort(tables={"labs": {"file": data.labs, "id": "stay_id", **roles}}, **keys)
    pd.testing.assert_frame_equal(features(as_table), features(Cohort(events=data.labs, **roles, **keys)))


def test_a_table_without_times_must_be_declared_and_can_add_columns():
    people = pd.DataFrame({"mrn": ["7", "007"], "sex": ["F", "M"], "born": ["1966-01-20", "1950-12-24"]})
    with pytest.raises(InputError, match="known_at_prediction"):
        cohort(people, {"patient": "mrn"}).load()
    declared = {"patient": "mrn", "known_at_prediction": True}
    stays = cohort(people, declared).load().stays
    assert stays["sex"].tolist() == ["M", "M", "F"] and stays["born"].dt.year.tolist() == [1950, 1950, 1966]
    with pytest.raises(InputError, match="one row for each 'mrn', but has row 1 .* and row 3"):
        cohort(pd.concat([people, people]), declared).load()
    coded = cohort([("a2", "I50")], {"id": "stay", "code": "icd", "known_at_prediction": True})
    assert codes_seen(coded.load()) == [set(), {"I50"}, set()]
    results = cohort(
        [("a2", "x", 3)], {"id": "stay", "variable": "test", "value": "result", "known_at_prediction": True}
    )
    np.testing.assert_array_equal(features(results)[("x", "last")], [np.nan, 3, np.nan])


def test_one_name_in_two_tables_is_asked_about():
    both = cohort([("a1", "2021-01-02 10:00", "Age", 3)], VALUES)
    with pytest.raises(Ambiguous) as asked:
        both.load()
    assert asked.value.issues[0].remedies[0].apply(both).load().series == ["t Age"]


def test_plain_numbers_count_from_admission_and_cannot_place_a_patients_rows():
    stays = STAYS.drop(columns="in").assign(out=[4, 3, 2])
    keys = {"admitted": None, "time_unit": "days"}
    rows = [("a1", 4, "x", 1), ("a1", 4.5, "x", 2), ("b1", -3, "x", 3), ("b1", 1, "x", 4)]
    found = features(cohort(rows, VALUES | {"lookback_days": 2}, stays, **keys))
    assert found[("x", "count")].tolist() == [1, 0, 1] and found[("x", "last")].dropna().tolist() == [1, 4]
    with pytest.raises(InputError, match="link the table by stay"):
        cohort([("7", 1, "I50")], CODES, stays, **keys).load()
    with pytest.raises(InputError, match="dates of admission are needed"):
        cohort(rows, VALUES, admitted=None).load()
    with pytest.raises(InputError, match="dates that lost their format"):
        cohort([("a1", 44198.5, "x", 1)], VALUES).load()


@pytest.mark.parametrize(
    ("roles", "keys", "cause"),
    [
        (CODES, {"predict_at": None}, "does not say when the prediction is made"),
        (CODES, {"window_hours": 24}, "Remove `window_hours`"),
        (CODES | {"id": "mrn"}, {}, "not by both"),
        ({"time": "when", "code": "icd"}, {}, "Name the column that links it"),
        (CODES | {"code": "dx"}, {}, "no column 'dx'"),
        (CODES | {"patient": "icd"}, {}, "is a patient's id"),
    ],
)
def test_mistakes_are_named(roles, keys, cause):
    frame = pd.DataFrame({"mrn": ["7"], "when": ["2021-01-01"], "icd": ["I50"]})
    with pytest.raises(ValueError, match=cause):
        cohort(frame, roles, **keys).load()


def test_a_table_without_rows_gives_no_codes_and_no_values(tmp_path):
    (tmp_path / "t.csv").write_text("mrn,when,icd\n")
    assert cohort([], CODES).load().stays["t"].tolist() == [0, 0, 0]
    assert cohort([], CODES).with_files({"tables.t": tmp_path / "t.csv"}).load().stays["t"].tolist() == [0, 0, 0]
    assert cohort([], VALUES).load().series == []


def test_files_and_frames_give_the_same_features(tmp_path):
    data = hospital(80)
    pd.testing.assert_frame_equal(features(data.cohort(tmp_path)), features(data.cohort()))


def test_no_later_row_changes_a_feature_whatever_it_holds():
    data = hospital(80)
    data = data._replace(diagnoses=data.diagnoses.assign(coded=data.diagnoses["coded"].dt.normalize()))
    stays = pd.concat([data.admissions] * 30)
    last = stays.groupby("patient_id")["discharged"].transform("max") + pd.Timedelta(seconds=1)
    labs = {"stay_id": stays["stay_id"], "resulted": stays["discharged"] + pd.Timedelta(milliseconds=1)}
    words = pd.DataFrame(labs | {"test": "CREATININE", "result": "haemolysed"})
    new = pd.DataFrame(labs | {"test": "lactate", "result": 9})
    codes = pd.DataFrame({"patient_id": stays["patient_id"], "coded": last, "icd": "R99"})
    more = data._replace(labs=pd.concat([data.labs, words, new]), diagnoses=pd.concat([data.diagnoses, codes]))
    pd.testing.assert_frame_equal(features(more.cohort()), features(data.cohort()))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([None, 0.5, 3]), st.sampled_from(["id", "patient"]))
def test_the_rows_seen_are_those_of_a_plain_loop(seed, days, link):
    random = np.random.default_rng(seed)

    def moments(count):
        return pd.Timestamp("2020-02-27 01:00") + pd.to_timedelta(12 * random.integers(0, 14, count), "h")

    stays = pd.DataFrame({"stay": list("abcdefgh"), "mrn": random.choice(list("abc"), 8), "in": moments(8)})
    stays["out"] = stays["in"] + pd.to_timedelta(12 * random.integers(0, 4, 8), "h")
    rows = pd.DataFrame({"owner": random.choice(list("abcz"), 60), "when": moments(60), "x": np.arange(60.0)})
    read = cohort(rows, {link: "owner", "time": "when", "lookback_days": days}, stays).load()
    seen = set()
    for position, stay in stays.iterrows():
        earliest = stay["out"] - pd.Timedelta(days=days or 99)
        own = rows[
            (rows["owner"] == stay["stay" if link == "id" else "mrn"]) & rows["when"].between(earliest, stay["out"])
        ]
        own = own.sort_values("when", kind="stable")
        events = read.events[read.events["stay"] == position]
        assert events["value"].tolist() == own["x"].tolist()
        assert events["hour"].tolist() == ((own["when"] - stay["in"]) / pd.Timedelta(hours=1)).tolist()
        seen |= set(own["x"])
    assert read.accounts[0].used == len(seen)


def test_a_workbook_with_several_sheets_is_asked_about_for_its_own_table(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        for sheet, code in {"old": "428", "new": "I50"}.items():
            rows = pd.DataFrame({"mrn": ["7", "007"], "when": "2021-01-01", "icd": code})
            rows.to_excel(book, sheet_name=sheet, index=False)
    unclear = cohort([], CODES).with_files({"tables.t": tmp_path / "t.xlsx"})
    with pytest.raises(Ambiguous) as asked:
        unclear.load()
    assert codes_seen(asked.value.issues[0].remedies[1].apply(unclear).load()) == [{"I50"}] * 3


@pytest.mark.parametrize(
    "spell", [lambda times: times, lambda times: times.astype(str), lambda times: times.dt.strftime("%d %b %Y %H:%M%z")]
)
@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York"])
def test_midnight_in_its_own_time_zone_is_a_date_alone(zone, spell):
    stays = STAYS.assign(**{name: pd.to_datetime(STAYS[name]).dt.tz_localize(zone) for name in ("in", "out")})
    days = pd.to_datetime(pd.Series(["2021-01-04", "2021-01-05"])).dt.tz_localize(zone)
    rows = pd.DataFrame({"mrn": "007", "when": spell(days), "icd": ["EVE", "DAY"]})
    assert codes_seen(cohort(rows, CODES, stays).load())[0] == {"EVE"}
    by_day = stays.assign(out=spell(stays["out"].dt.normalize()))
    assert codes_seen(cohort(rows, CODES, by_day).load())[0] == {"EVE", "DAY"}


def test_times_that_are_no_hours_since_admission_are_not_read_as_such():
    rows = pd.DataFrame({"stay": ["a1"], "day": "2021-01-09", "test": "x", "result": 1, "at": "14:35", "days_in": 9})
    with pytest.raises(InputError, match="holds times of day"):
        cohort(rows, VALUES | {"time": "at"}).load()
    with pytest.raises(Ambiguous, match="In which unit"):
        cohort(rows, VALUES | {"time": "days_in"}).load()
    (account,) = cohort(rows, VALUES | {"time": "days_in"}, time_unit="days").load().accounts
    assert account.too_late == 1 and "days since admission" in account.message


@pytest.mark.parametrize(
    "cell", ["I10;K21.0;I50.9", "4019, 25000", "I10 E11", "['I10', 'E11']", "{I10,E11}", "I10|E11|"]
)
def test_several_codes_in_a_cell_are_refused(cell):
    with pytest.raises(InputError, match="several codes in one cell"):
        cohort([("7", "2021-01-01", cell)], CODES).load()


def test_a_drugs_name_is_one_code():
    names = {"VACCINE, INACTIVATED", "ASPIRIN 81 MG", "VITAMIN B12 1000", "5 ML SYRINGE"}
    assert codes_seen(cohort([("7", "2021-01-01", name) for name in names], CODES).load())[2] == names


def test_a_patients_rows_are_never_linked_by_a_stays_id():
    with pytest.raises(InputError, match="name the stays' own `patient`"):
        cohort([("a1", "2021-01-01", "I50")], CODES, patient=None).load()


def test_a_workbooks_midnight_among_other_times_is_no_date_alone(tmp_path):
    times = pd.to_datetime(["2021-01-05 00:00", "2021-01-04 09:00", "2021-01-05 13:00", "2021-01-03 09:00"])
    pd.DataFrame({"mrn": "007", "when": times, "icd": list("MBCB")}).to_excel(tmp_path / "t.xlsx", index=False)
    assert codes_seen(cohort([], CODES).with_files({"tables.t": tmp_path / "t.xlsx"}).load())[0] == {"M", "B"}


@given(st.lists(st.tuples(st.integers(0, 2**31 - 1) | st.integers(0, 2), st.floats(-1e9, 1e9) | st.floats(0, 1e-9))))
@settings(derandomize=True)
def test_measurements_are_ordered_as_by_a_stable_sort(rows):
    stay, hour = np.array([row[0] for row in rows], np.int32), np.array([row[1] for row in rows], float)
    np.testing.assert_array_equal(linking._order(stay, hour), np.lexsort((hour, stay)))
