import numpy as np
import pytest

from cts_core.checks.comparison import (
    ANY_COHORTS,
    NEW_PATIENTS,
    SAME_HOSPITAL,
    Rescaling,
    possible_conversions,
    rescaling,
)
from cts_core.checks.profile import Profile
from cts_core.data.dictionary import dictionary


def sample(seed, median=1.0, spread=0.4, count=300):
    return np.random.default_rng(seed).lognormal(np.log(median), spread, count)


@pytest.mark.parametrize("seed", range(20))
def test_two_samples_of_one_variable_are_on_one_scale(seed):
    draw = np.random.default_rng(seed)
    spread, counts = draw.uniform(0.02, 2), draw.integers(1, 400, 2)
    usual, now = (Profile.of(sample(seed + 100 * at, spread=spread, count=count)) for at, count in enumerate(counts))
    assert rescaling(usual, now, SAME_HOSPITAL) is None


@pytest.mark.parametrize(
    ("key", "unit", "other"), [("creatinine", "mg/dL", "µmol/L"), ("temperature", "°C", "°F"), ("weight", "kg", "lb")]
)
def test_a_known_unit_is_named(key, unit, other):
    variable = dictionary()[key]
    usual, now = (sample(seed, variable.usual[1], spread=0.03) for seed in (0, 1))
    profiles = Profile.of(variable.from_reference(usual, unit)), Profile.of(variable.from_reference(now, other))
    found = rescaling(*profiles, ANY_COHORTS, possible_conversions(variable, variable.all_units, [unit]))
    assert (found.sign, found.units[0]) == ("unit", (other, unit))


@pytest.mark.parametrize(
    ("factor", "tolerance", "expected"),
    [
        (2.2, SAME_HOSPITAL, "factor"),
        (2.2, NEW_PATIENTS, None),
        (1 / 10, ANY_COHORTS, "factor"),
        (1.3, SAME_HOSPITAL, None),
    ],
)
def test_an_unknown_factor_counts_beyond_the_tolerance(factor, tolerance, expected):
    found = rescaling(Profile.of(sample(0)), Profile.of(sample(1, factor)), tolerance)
    assert found == (expected and Rescaling(expected))


def test_a_wide_variable_needs_a_large_factor():
    usual = Profile.of(sample(0, spread=2))
    assert rescaling(usual, Profile.of(sample(1, 4, spread=2)), SAME_HOSPITAL) is None
    assert rescaling(usual, Profile.of(sample(1, 20, spread=2)), SAME_HOSPITAL) == Rescaling("factor")


def test_standardised_values_have_another_range_but_later_years_do_not():
    weights = sample(0, 80, 0.2)
    standardised = (weights - weights.mean()) / weights.std()
    assert rescaling(Profile.of(weights), Profile.of(standardised), ANY_COHORTS) == Rescaling("range")
    years = np.arange(1950.0, 1980)
    assert rescaling(Profile.of(years), Profile.of(years + 40), SAME_HOSPITAL) is None


def test_a_profile_leaves_blanks_out():
    profile = Profile.of(np.array([np.nan, 0, 1, 2, 3, 4, 5]))
    assert (profile.quartiles, profile.count, profile.complete) == ((2, 3, 4), 5, False)
    assert Profile.of(np.array([1.0, 2, 2])).codes == (1, 2)
    assert Profile.of(np.array([np.nan])).quartiles is None
