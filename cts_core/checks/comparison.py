"""Testing whether a column is on a different scale, or in different codes, than in another sample.

It serves sources, sites, matches, scoring, monitoring and newer exports.

A different case mix moves a median too. A change of unit differs in that it moves every quantile by the same factor,
and a known conversion undoes it. The caller gives the tolerance: how far case mix alone could move the median.
"""

from collections.abc import Collection, Iterable, Mapping
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from cts_core.checks.profile import Profile
from cts_core.data.dictionary import Variable, conversion, dictionary

SAME_HOSPITAL = 1.5
"""The factor by which case mix may move a median between periods or exports."""
NEW_PATIENTS = 3.0
"""The tolerance between a model's training patients and those that it scores, or between the sites of a study."""
UNKNOWN_UNIT = 1.8
"""The tolerance for a measurement whose unit is not stated. It is strict, since the question is easy to answer."""
ANY_COHORTS = 8.0
"""The tolerance between any two cohorts. Beyond it, even a widely spread variable is on another scale."""
RARELY_TESTED = 100.0
"""The tolerance for a test that few patients have, since hospitals differ in whom they test."""

_MIN_VALUES = 7
"""Quartiles of fewer values than this are not compared."""
_SIGNIFICANCE = 1e-4
"""Strict, since a false alarm stops a study."""
_SIGNIFICANT_Z = 3.7
"""The number of standard errors that corresponds to `_SIGNIFICANCE`."""
_MAX_UNEVENNESS = 3.0
"""A change of unit moves all three quartiles alike: the largest factor is at most this many times the smallest."""
_YEARS = 1900, 2100

Units = tuple[str, str]
"""The unit that a sample may be in, and the unit of the sample that it is compared with."""
Conversions = Mapping[Units, tuple[float, float]]
"""The scale and offset for each pair of units."""


class Rescaling(NamedTuple):
    """The evidence that a sample is on another scale."""

    sign: Literal["unit", "factor", "range"]
    """Which evidence: a known unit conversion fits, all values differ by a large factor, or the ranges do not
    overlap."""
    units: tuple[Units, ...] = ()
    """The conversions that fit, the best first."""


def rescaling(
    usual: Profile, now: Profile, tolerance: float, conversions: Conversions | None = None
) -> Rescaling | None:
    """Compare two profiles of one column.

    Args:
        usual: The profile to compare with.
        now: The profile in question.
        tolerance: The factor by which case mix alone could move the median, such as `SAME_HOSPITAL`.
        conversions: The units that `now` may be in, as `possible_conversions` gives them.

    Returns:
        None if the two may well be on one scale.
    """
    if usual.quartiles and now.quartiles and _moved_as_a_whole(usual, now):
        units = fitting_units(now.quartiles[1], usual.quartiles[1], conversions or {})
        if units:
            return Rescaling("unit", units)
        fold = fold_change(now.quartiles[1], usual.quartiles[1])
        apart = _apart(now.quartiles, usual.quartiles)
        if fold >= tolerance and (apart or fold >= ANY_COHORTS):
            return Rescaling("factor")
    return Rescaling("range") if hardly_overlap(usual, now) else None


def hardly_overlap(one: Profile, other: Profile) -> bool:
    """Whether the middle 80% of one sample lies wholly beside that of the other. Calendar years do not count."""
    if not (one.deciles and other.deciles):
        return False
    return _apart(one.deciles, other.deciles) and not are_years([*one.deciles, *other.deciles])


def has_moved(usual: Profile, now: Profile, tolerance: float) -> bool:
    """Whether all quartiles of a continuous variable have moved alike, and its median by at least this factor."""
    if not (usual.quartiles and now.quartiles and now.deciles):
        return False
    return _moved_as_a_whole(usual, now) and fold_change(now.quartiles[1], usual.quartiles[1]) >= tolerance


def recoded(usual: Collection[object], now: Collection[object]) -> bool:
    """Whether some codes are new and others are gone. Case mix can explain either alone, but rarely both."""
    return bool(set(now) - set(usual) and set(usual) - set(now))


def are_years(numbers: Iterable[float]) -> bool:
    """Whether all the numbers could be calendar years, which differ between samples without a change of scale."""
    return all(_YEARS[0] < number < _YEARS[1] for number in numbers)


def exceeds_chance(usual: np.ndarray, now: np.ndarray, n_comparisons: int) -> bool:
    """Whether True is significantly commoner in `now` than in `usual`.

    This is a one-sided Fisher's exact test, with a Bonferroni correction for `n_comparisons`."""
    n_true = usual.sum() + now.sum()
    n_all = len(usual) + len(now)
    in_now = np.arange(now.sum(), min(n_true, len(now)) + 1)
    ways = _log_choose(n_true, in_now) + _log_choose(n_all - n_true, len(now) - in_now)
    p_value = np.exp(ways - _log_choose(n_all, len(now))).sum()
    return bool(p_value * n_comparisons < _SIGNIFICANCE)


def round_conversion(median: float, usual_median: float, within: float) -> tuple[float, float] | None:
    """A (scale, offset) that brings the median `within` this factor of the usual one, or None.

    It is for a variable of unknown kind, so it tries only powers of ten, and degrees Fahrenheit and Celsius."""
    if min(median, usual_median) <= 0:
        return None
    temperature = dictionary()["temperature"]
    candidates = [(10.0 ** round(np.log10(usual_median / median)), 0.0)]
    for (unit, usual), line in possible_conversions(temperature, temperature.units, temperature.units).items():
        if temperature.within(median, unit, usual=True) and temperature.within(usual_median, usual, usual=True):
            candidates.insert(0, line)
    for scale, offset in candidates:
        if scale != 1 and fold_change(median * scale + offset, usual_median) <= within:
            return scale, offset
    return None


def possible_conversions(variable: Variable, units: Iterable[str], usual_units: Iterable[str]) -> Conversions:
    """From each unit that a sample may be in to each different one that the usual sample may be in."""
    pairs = [(unit, usual) for unit, usual in product(units, usual_units) if unit != usual]
    return {(unit, usual): conversion(variable, unit, variable, usual) for unit, usual in pairs}


def fitting_units(median: float, usual_median: float, conversions: Conversions) -> tuple[Units, ...]:
    """The conversions that close over half of the gap between two medians on a log scale, the best first."""
    gap = fold_change(median, usual_median)
    remaining_gap = {
        units: fold_change(median * scale + offset, usual_median) for units, (scale, offset) in conversions.items()
    }
    fitting = [units for units in remaining_gap if remaining_gap[units] < np.sqrt(gap)]
    return tuple(sorted(fitting, key=remaining_gap.__getitem__))


def _moved_as_a_whole(usual: Profile, now: Profile) -> bool:
    """Whether the quartiles have all moved by a similar factor, which is at least `SAME_HOSPITAL` and beyond chance."""
    assert usual.quartiles and now.quartiles
    counts = np.array([usual.count or np.inf, now.count or np.inf])
    if counts.min() < _MIN_VALUES:
        return False
    shifts = np.log(now.quartiles) - np.log(usual.quartiles)
    # The standard error of a log-normal variable's median, from its interquartile range.
    spread = np.log(usual.quartiles[2] / usual.quartiles[0]) / 1.349
    error = 1.253 * spread * np.sqrt(np.sum(1 / counts))
    is_large = abs(shifts[1]) >= max(np.log(SAME_HOSPITAL), _SIGNIFICANT_Z * error)
    is_even = np.ptp(shifts) <= np.log(_MAX_UNEVENNESS)
    return bool(is_large and is_even)


def _log_choose(n: ArrayLike, k: ArrayLike) -> np.ndarray:
    return gammaln(np.add(n, 1)) - gammaln(np.add(k, 1)) - gammaln(np.subtract(n, k) + 1)


def _apart(one: tuple[float, ...], other: tuple[float, ...]) -> bool:
    """Whether two ranges do not overlap."""
    return one[-1] < other[0] or other[-1] < one[0]


def fold_change(value: float, other: float) -> float:
    """The larger as a multiple of the smaller."""
    return max(value / other, other / value) if min(value, other) > 0 else np.inf
