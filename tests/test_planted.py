"""A few cohorts of the benchmark that plants faults. Its full run gives the rates in the manual."""

import pytest

from benchmarks.faults import FAULTS
from benchmarks.planted import false_stops, missed

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(tmp_path, fault):
    assert not missed(fault, [0], tmp_path)


def test_sound_cohorts_are_not_stopped(tmp_path):
    assert not false_stops(range(10), tmp_path)
