import pytest

import cts_core as cts
from tests.patients import PREDICTORS, simulated_patients


@pytest.fixture(scope="session")
def patients():
    return simulated_patients(500)


@pytest.fixture(scope="session")
def other_hospital():
    return simulated_patients(800, seed=1, shift=0.5)


@pytest.fixture(scope="session")
def compared(patients, other_hospital):
    return cts.compare(patients, "died", PREDICTORS, other_hospital, fractions=[0.5, 1], repeats=1, folds=2)
