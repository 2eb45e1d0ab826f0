import base64

import numpy as np
import pytest

from cts_core.models.sketch import Sketch
from tests.cohorts import tables_of


def cohort(seed, count, coarse=False):
    draw = np.random.default_rng(seed)
    stays = {"age": draw.integers(30, 90, count), "sex": draw.choice(["f", "m"], count)}
    return stays if coarse else stays | {name: draw.lognormal(0, 0.5, count).round(2) for name in "abc"}


def mixed(known, new, rows):
    return {name: np.append(known[name][rows], new[name]) for name in known}


TRAINED = cohort(0, 1000)
SKETCH = Sketch.of(tables_of(TRAINED), np.arange(1000))


def test_scattered_training_patients_are_counted_under_new_ids():
    order = np.random.default_rng(1).permutation(1000)
    stays = {name: values[order] for name, values in mixed(TRAINED, cohort(1, 700), slice(300)).items()}
    assert SKETCH.overlap(tables_of(stays)).stays == pytest.approx(300, abs=90)


def test_a_run_of_training_patients_is_placed():
    rows = SKETCH.overlap(tables_of(mixed(TRAINED, cohort(1, 3000), slice(100)))).rows
    assert rows[:100].all()
    assert rows.sum() < 140


@pytest.mark.parametrize("coarse", [False, True])
def test_strangers_with_the_same_ids_are_not_taken_for_them(coarse):
    trained = tables_of(cohort(0, 1000, coarse))
    sketch = Sketch.of(trained, np.arange(1000))
    assert sketch.with_ids == coarse
    assert sketch.overlap(trained).stays > 850
    assert not any(sketch.overlap(tables_of(cohort(seed, 1000, coarse))).stays for seed in range(1, 20))


def test_no_single_patient_can_be_told():
    assert not any(SKETCH.overlap(tables_of({k: v[[row]] for k, v in TRAINED.items()})).stays for row in range(20))
    # A quarter of the bits are set with nobody in the table, and a quarter of the patients find theirs unset.
    empty = Sketch.of(tables_of(TRAINED), np.arange(0))
    assert np.unpackbits(np.frombuffer(base64.b64decode(empty.bits), np.uint8)).mean() == pytest.approx(0.25, abs=0.02)
    assert SKETCH.overlap(tables_of(TRAINED)).stays == pytest.approx(1000, abs=90)  # The estimate assumes as much.


def test_units_converted_there_and_back_are_recognised():
    stays = {name: values * 88.4 * (1 / 88.4) if name in "abc" else values for name, values in TRAINED.items()}
    assert SKETCH.overlap(tables_of(stays)).stays > 900


def test_it_cannot_tell_without_its_variables():
    assert SKETCH.overlap(tables_of({"age": TRAINED["age"]})) is None
