import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cts_core.data.cohort import Cohort
from cts_core.data.conversions import Conversion, formula
from cts_core.data.matching import align, around, expected, propose, standard, standardise
from cts_core.data.overlap import shared_patients
from cts_core.data.recoding import Match, apply_matches
from cts_core.data.simulated import simulate
from cts_core.errors import InputError
from tests.cohorts import tables_of
from tests.messages import refused


def values(tables):
    return {name: list(np.round(tables.numbers(name), 1)) for name in tables.variables if tables.is_numeric(name)}


@pytest.mark.parametrize(
    "patient",
    [
        {
            "Age": 70,
            "Gender": "F",
            "Creatinine": 2.0,
            "BUN mg/dL": 42,
            "Glucose": 180,
            "Temp": 100.4,
            "Bilirubin mg/dL": 1.0,
        },
        {
            "Alter": 70,
            "Geschlecht": "w",
            "Krea": 177,
            "Urea (mmol/l)": 15,
            "Glukose mmol/l": 9.99,
            "Temp": 38,
            "Bili µmol/l": 17,
        },
        {
            "age_years": 70,
            "is_male": 0,
            "Creatinine (µmol/L)": 177,
            "BUN [mg/dL]": 42,
            "glucose mg/dl": 180,
            "temp": 38,
            "bili (umol/l)": 17,
        },
    ],
)
def test_one_patient_maps_by_itself(patient):
    tables = standardise(tables_of({name: [value] for name, value in patient.items()}))
    assert list(tables.stays["sex"]) == ["female"]
    wanted = {"age": 70, "creatinine": 2, "bun": 42, "glucose": 180, "temperature": 38, "bilirubin": 1}
    assert values(tables) == {name: [value] for name, value in wanted.items()}
    assert list(tables.stays) == ["age", "sex"]


@pytest.mark.parametrize(("name", "value"), [("urea", 20), ("crp", 12), ("gender", 1), ("urine", 1500), ("sexo", "H")])
def test_what_is_ambiguous_is_left_out_with_a_note(name, value):
    proposal = propose(tables_of({name: [value]}), standard())
    assert not proposal.matches
    assert name in proposal.doubts[0]


def test_confirmation_settles_it():
    confirmed = {"gender": Match(to="sex", values={"0": "female", "1": "male"}), "LAB7": Match(to="lactate")}
    tables = standardise(tables_of({"Gender": [1, 0, None], "LAB7": [1, 2, 3]}), confirmed)
    assert list(tables.stays["sex"].astype(object).fillna("")) == ["male", "female", ""]
    assert tables.series == ["lactate"]


def test_series_merge_and_static_values_come_from_the_first_measurement():
    events = [
        (0, 2, "SysABP", 120),
        (0, 1, "NISysABP", 130),
        (0, 3, "SysABP", 0),
        (1, 1, "Weight", 70),
        (1, 5, "Weight", 72),
    ]
    tables = standardise(tables_of({"hr_min": [60, 70], "hr_max": [110, None], "Weight": [80, None]}, events))
    assert values(tables) == {"weight": [80, 70], "heart_rate": [60, 110, 70], "systolic_pressure": [130, 120, 0]}


def test_a_stored_mapping_applies_to_other_patients():
    matches = propose(tables_of({"Krea": [80, 95, 210], "sex": ["M", "F", "M"]}), standard()).matches
    stored = json.loads(json.dumps({name: match.model_dump() for name, match in matches.items()}))
    assert_allclose(apply_matches(tables_of({"Krea": [17.68]}), stored).numbers("creatinine"), [0.2])


def test_a_models_own_patients_pass_unchanged_one_by_one():
    tables = simulate(60)
    tables = tables.at_hour(24).predictors(["age", "sex", "weight", "admission", *tables.series])
    wanted = json.loads(json.dumps(expected(tables)))
    for row in range(len(tables)):
        one = tables.where(np.arange(len(tables)) == row).at_hour(24).predictors(tables.variables)
        one = replace(one, units={name: wanted[name]["unit"] for name in one.variables if wanted[name]["unit"]})
        mapped = apply_matches(one, propose(one, wanted).matches)
        assert set(mapped.variables) == set(one.variables)
        assert values(mapped) == values(one)


def test_a_models_own_column_in_another_unit_is_converted_and_text_refused():
    wanted = expected(tables_of({"creatinine": [0.8, 1.1, 2.4], "score": [1, 2, 3]}))
    proposal = propose(tables_of({"CREATININE": [88.4]}), wanted)
    assert proposal.matches["CREATININE"].scale == pytest.approx(1 / 88.4)
    assert proposal.missing == ["score"]
    with pytest.raises(InputError, match="'score' holds text"):
        propose(tables_of({"score": ["high"]}), wanted)


def test_statistics_are_matched_to_their_like():
    wanted = expected(tables_of({"hr_min": [60, 70], "hr_max": [100, 120]}))
    matches = propose(tables_of({"Pulse highest": [110], "Pulse lowest": [65]}), wanted).matches
    assert {name: match.to for name, match in matches.items()} == {"Pulse highest": "hr_max", "Pulse lowest": "hr_min"}


def test_a_source_takes_the_targets_names_only_as_confirmed():
    source = tables_of({"AGE": [50, 60], "SEX": ["MALE", "FEMALE"], "crea": [1, 2], "glu": [90, 100]})
    target = tables_of({"Age": [1, 2], "Sex": ["male", "female"], "Krea": [80, 90], "Glukose": [5, 6]})
    aligned = align(source, target, {"crea": Match(to="Krea", scale=88.4)})
    assert list(aligned.stays) == ["Age", "Sex", "Krea", "glu"]
    assert list(aligned.stays["Sex"]) == ["male", "female"]
    assert_array_equal(aligned.stays["Krea"], [88.4, 176.8])


def people(seed, count=500):
    draw = np.random.default_rng(seed)
    columns = {"age": draw.integers(18, 90, count), "sex": draw.choice(["M", "F"], count)}
    return columns | {"weight": draw.normal(80, 15, count).round(1), "year": np.sort(draw.integers(2015, 2020, count))}


@pytest.mark.parametrize("columns", [["age", "sex", "weight", "year"], ["sex"], ["sex", "year"]])
def test_row_numbers_that_collide_are_not_one_patient(columns):
    one, two = (tables_of({name: people(seed)[name] for name in columns}) for seed in (1, 2))
    assert len(shared_patients(one, two)) == 0


def test_shared_patients_are_found_though_some_values_changed():
    first, second = people(1), people(2)
    for name in ("age", "sex"):
        second[name][:60] = first[name][-60:]
    one, two = tables_of(first, ids=range(7000, 7500)), tables_of(second, ids=range(7440, 7940))
    assert set(shared_patients(one, two)) == set(map(str, range(7440, 7500)))


def test_a_copied_part_is_found_among_colliding_row_numbers():
    first, second = people(1), people(2)
    second = {name: np.append(first[name][:30], second[name][30:]) for name in first}
    assert set(shared_patients(tables_of(first), tables_of(second))) == set(map(str, range(1, 31)))


def test_each_real_patient_alone_is_never_read_in_a_wrong_unit(real_data):
    folder = real_data / "eicu"
    tables = Cohort(stays=folder / "stays.csv", events=folder / "hourly.csv.gz", id="stay_id", time="hour").read()
    tables = tables.sample(400).at_hour(24).predictors(tables.variables)
    together = propose(tables, standard()).matches
    assert len(together) >= 50
    seen = mapped = 0
    for row in range(100):
        one = tables.where(np.arange(len(tables)) == row).at_hour(24).predictors(together)
        alone = propose(one, standard()).matches
        assert {name: match.scale for name, match in alone.items()} == {name: together[name].scale for name in alone}
        present = [name for name in one.variables if name in one.series or one.stays[name].notna().all()]
        seen, mapped = seen + len(present), mapped + len(set(alone) & set(present))
    assert mapped / seen > 0.6


def test_a_match_made_for_another_pair_is_refused():
    donor = tables_of({"scr": np.linspace(0.6, 2.5, 40)})
    with refused(name="scr", scale=88.4, unit="mg/dL"):
        propose(donor, standard(), {"scr": Match(to="creatinine", scale=88.4)})


def test_numbers_are_shown_without_exponents():
    assert formula(12_700, -0.00002) == "× 12700 -0.00002"
    assert formula(1.8, 32) == "× 1.8 +32"
    assert around((1e6, 2.346e6, 3e6), None) == "2350000 (1000000 to 3000000)"
    assert "× 1000000 +5" in Conversion(scale=1e6, offset=5).describe()
