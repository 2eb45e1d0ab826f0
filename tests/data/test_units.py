import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cts_core.data.dictionary import conversion, dictionary, recognise
from cts_core.data.units import clean, known_units
from cts_core.errors import InputError
from tests.cohorts import cohort_of, tables_of
from tests.messages import holding, refused, values_of


@pytest.mark.parametrize(
    ("name", "key", "unit"),
    [
        ("Creatinine (µmol/L)", "creatinine", "µmol/L"),
        ("serum_creatinine_umol_l", "creatinine", "µmol/L"),
        ("CREATININE [MG/DL]", "creatinine", "mg/dL"),
        ("Créatinine in μmol/l", "creatinine", "µmol/L"),
        ("HeartRate", "heart_rate", None),
        ("HR (/min)", "heart_rate", "/min"),
        ("hr_min", "heart_rate", None),
        ("Heart rate (HR)", "heart_rate", None),
        ("LAB//220045//bpm", "heart_rate", "/min"),
        ("mean_bp_max", "mean_pressure", None),
        ("Temp °F", "temperature", "°F"),
        ("Height (in)", "height", "in"),
        ("WBC (×10⁹/L)", "wbc", "10^9/L"),
        ("SpO₂ %", "spo2", "%"),
        ("Hämoglobin g/l", "hemoglobin", "g/L"),
        ("NA", "sodium", None),
        ("Mg (mg/dL)", "magnesium", "mg/dL"),
    ],
)
def test_hospital_spellings(name, key, unit):
    named = recognise(name)
    assert (named.variable.key, named.unit) == (key, unit)


@pytest.mark.parametrize(
    "name", ["Glucose (urine)", "urine creatinine", "hr_count", "CA 19-9", "bp_medication", "", "%"]
)
def test_lookalikes_are_not_recognised(name):
    assert recognise(name) is None


def test_every_name_and_unit_of_the_dictionary_is_its_own():
    for variable in dictionary().values():
        assert variable.possible[0] <= variable.usual[0] < variable.usual[1] < variable.usual[2] <= variable.possible[1]
        for name in [variable.key, *variable.names]:
            assert recognise(name).variable is variable, name
        for unit in variable.all_units:
            assert recognise(f"{variable.names[0]} ({unit})").unit == unit


@pytest.mark.parametrize(
    ("key", "value", "unit", "wanted"),
    [
        ("creatinine", 353.6, "µmol/L", 4.0),
        ("glucose", 7.0, "mmol/L", 126),
        ("temperature", 98.6, "°F", 37),
        ("hba1c", 48, "mmol/mol", 6.5),
        ("paco2", 5.33, "kPa", 40),
        ("urea", 7.14, "mmol/L", 20),
        ("calcium", 2.5, "mmol/L", 10),
        ("cholesterol", 5.17, "mmol/L", 200),
    ],
)
def test_textbook_conversions(key, value, unit, wanted):
    to = dictionary()[dictionary()[key].quantity]
    scale, offset = conversion(dictionary()[key], unit, to, to.all_units[0])
    assert value * scale + offset == pytest.approx(wanted, rel=0.01)


def test_a_usual_cohort_is_never_read_in_a_wrong_unit():
    spread, known = np.random.default_rng(0).normal(size=300) / 2.33, []
    for variable in (each for each in dictionary().values() if each.usual[0] > 0):
        low, middle, high = variable.usual
        values = middle * np.where(spread > 0, high / middle, middle / low) ** spread
        for unit in [*variable.units, *variable.medians]:
            found = known_units(tables_of({variable.key: variable.from_reference(values, unit)}))[variable.key].unit
            assert found in (unit, None), variable.key
            known.append(found == unit)
    assert np.mean(known) > 0.8


@pytest.mark.parametrize(
    ("name", "median", "spread", "unit"),
    [
        ("troponin_i", 8, 2.5, None),  # ng/L in an emergency department, or ng/mL after an infarct
        ("creatinine", 9, 0.3, None),  # mg/L, or mg/dL on dialysis
        ("creatinine", 85, 0.3, "µmol/L"),
        ("bilirubin", 11, 0.4, None),  # mg/dL in newborns, or µmol/L
        ("bilirubin", 2.8, 1.0, "mg/dL"),
        ("haemoglobin", 8.3, 0.15, None),
        ("haemoglobin", 13, 0.15, "g/dL"),
        ("Ca++", 1.15, 0.1, "mmol/L"),
        ("lymphocytes", 1.6, 0.5, None),
        ("lymphocytes", 1600, 0.5, None),
    ],
)
def test_a_unit_is_inferred_only_if_no_other_fits(name, median, spread, unit):
    values = median * np.exp(spread * np.random.default_rng(0).normal(size=400))
    cleaned = clean(tables_of({name: values}), {})
    assert cleaned.units.get(name) == unit
    assert unit or np.array_equal(cleaned.stays[name], values)


def test_a_pressure_of_zero_is_kept_and_a_hidden_age_is_ninety():
    tables = clean(tables_of({"sbp": [120, 0, 4, 135], "age": [70, 301.2, 45, 300]}), {})
    assert_array_equal(tables.stays["sbp"], [120, 0, np.nan, 135])
    assert_array_equal(tables.stays["age"], [70, 90, 45, 90])


def test_a_code_of_99_is_not_converted_as_another_unit():
    usual = np.random.default_rng(0).lognormal(0, 0.4, 200)
    assert clean(tables_of({"creatinine": np.append(usual, [99] * 30)}), {}).stays["creatinine"].count() == 200


def test_mixed_temperatures_and_an_impossible_rate(tmp_path):
    stays = {"temp": [36.8, 98.9, 37.1], "resp rate": [18, "7,000,400", 22]}
    tables = cohort_of(tmp_path, stays).load()
    assert_allclose(tables.stays["temp"], [36.8, 37.1667, 37.1], atol=1e-4)
    assert_array_equal(tables.stays["resp rate"], [18, np.nan, 22])
    assert (tables.converted, tables.implausible) == ({"temp": {"°F": ["2"]}}, {"resp rate": 1})
    assert [values_of(note)["name"] for note in holding(tables.notes, count=1, total=3)] == ["temp", "resp rate"]


def test_a_lone_odd_creatinine_is_blanked_but_a_common_one_converted():
    usual = np.random.default_rng(0).lognormal(0, 0.4, 200)
    lone = clean(tables_of({"creatinine": np.append(usual, 88)}), {}).stays["creatinine"]
    assert_array_equal(lone, np.append(usual, np.nan))
    mixed = clean(tables_of({"creatinine": np.append(usual, 88.4 * usual[:50])}), {}).stays["creatinine"]
    assert_allclose(mixed, np.append(usual, usual[:50]))


def test_what_only_shares_a_name_is_left_alone():
    draw = np.random.default_rng(0)
    stays = {
        "glucose": draw.integers(1, 4, 100),
        "ca": draw.integers(0, 4, 100),
        "creatinine": draw.normal(size=100),
        "hr": draw.uniform(0, 24, 100),
        "age": draw.uniform(0, 5, 100),
        "height": draw.uniform(45, 115, 100),
    }
    tables = tables_of(stays, [(row, 1, "potassium", 1) for row in range(100)])
    cleaned = clean(tables, {})
    assert cleaned.stays.equals(tables.stays)
    assert len(cleaned.events) == 100


def test_measurements_after_the_window_decide_nothing():
    early = [(row, 1, "glucose", value) for row, value in enumerate([110, 140, 95, 20, 180, 125])]
    late = [(row, 30 + hour, "glucose", 6.5) for row in range(6) for hour in range(10)]
    alone, both = (clean(tables_of({"x": range(6)}, events).at_hour(24), {}) for events in (early, early + late))
    assert alone.at_hour(24).predictors(["glucose"]).events.equals(both.at_hour(24).predictors(["glucose"]).events)


def test_a_declared_unit_is_checked():
    tables = tables_of({"hr": [80, 900], "weight": [170, 180], "score": [1, 2]})
    assert clean(tables, {"Weight": "LBS"}).units["weight"] == "lb"
    assert clean(tables, {"hr": "other"}).stays["hr"].count() == 2
    with refused(name="weight", text="stone", choices="kg, lb, g"):
        clean(tables, {"weight": "stone"})
    with pytest.raises(InputError, match="not in the dictionary"):
        clean(tables, {"score": "kg"})


def test_one_variable_under_two_stated_units_becomes_one(tmp_path):
    events = [(1, 1, "Glucose (mg/dL)", 90), (1, 3, "Glucose (mg/dL)", 108), (1, 2, "Glucose (mmol/L)", 10)]
    tables = cohort_of(tmp_path, {"id": [1]}, events).load()
    assert tables.series == ["Glucose (mg/dL)"]
    assert_allclose(tables.events["value"], [90, 180.2, 108], atol=0.1)
