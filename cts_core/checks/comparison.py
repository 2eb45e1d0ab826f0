"""Is a column on another scale, or in other codes, than it was elsewhere?

Sources, sites, matches made by hand, scoring, monitoring and newer exports all ask here.

Sicker patients move a median too. A change of unit differs from that in moving every quantile by the same factor,
and in being undone by a known conversion. Callers say only how far their patients alone could move a median.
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
"""The factor by which a median may move between periods or exports."""
NEW_PATIENTS = 3.0
"""The same between a model's training patients and those that it scores, or between the sites of one study."""
UNKNOWN_UNIT = 1.8
"""The same for a measurement whose unit nobody has stated, where one answer says that it is the same."""
ANY_COHORTS = 8.0
"""The same between two cohorts. Beyond this, even a variable with a wide spread is on another scale."""
RARELY_TESTED = 100.0
"""The same for a test that few patients have, since hospitals differ in whom they test."""

_FEWEST = 7
_BY_CHANCE = 1e-4
_SURE = 3.7
"""Standard errors: one comparison in 10,000 gets there by chance."""
_UNEVEN = 3.0
"""The most by which the quartiles' factors may differ from each other, if one change of unit is to explain them."""
_YEARS = 1900, 2100

Units = tuple[str, str]
"""The unit that a sample may be in, and the unit of the sample that it is compared with."""
Conversions = Mapping[Units, tuple[float, float]]
"""The scale and offset for each pair of units."""


class Rescaling(NamedTuple):
    """Why a sample seems to be on another scale."""

    sign: Literal["unit", "factor", "range"]
    """A known conversion fits; or all its values are many times the usual ones; or the two ranges do not overlap."""
    units: tuple[Units, ...] = ()
    """The conversions that fit, the best first."""


def rescaling(
    usual: Profile, now: Profile, tolerance: float, conversions: Conversions | None = None
) -> Rescaling | None:
    """Compare two profiles of one column.

    Args:
        usual: The profile to compare with.
        now: The profile in question.
        tolerance: The factor by which other patients alone could move the median, such as `SAME_HOSPITAL`.
        conversions: The units that `now` may be in, as `possible_conversions` gives them.

    Returns:
        None if the two may well be on one scale.
    """
    if usual.quartiles and now.quartiles and _moved_as_a_whole(usual, now):
        units = fitting_units(now.quartiles[1], usual.quartiles[1], conversions or {})
        if units:
            return Rescaling("unit", units)
        fold = _fold(now.quartiles[1], usual.quartiles[1])
        apart = _apart(now.quartiles, usual.quartiles)
        if fold >= tolerance and (apart or fold >= ANY_COHORTS):
            return Rescaling("factor")
    if usual.deciles and now.deciles and _apart(now.deciles, usual.deciles):
        return None if are_years([*now.deciles, *usual.deciles]) else Rescaling("range")
    return None


def has_moved(usual: Profile, now: Profile, tolerance: float) -> bool:
    """Whether a continuous variable has moved as a whole by this factor, however wide its spread is."""
    if not (usual.quartiles and now.quartiles and now.deciles):
        return False
    return _moved_as_a_whole(usual, now) and _fold(now.quartiles[1], usual.quartiles[1]) >= tolerance


def recoded(usual: Collection[object], now: Collection[object]) -> bool:
    """Whether some codes have come and others have gone. Codes that only come, or only go, follow from the patients."""
    return bool(set(now) - set(usual) and set(usual) - set(now))


def are_years(numbers: Iterable[float]) -> bool:
    """Calendar years differ between samples without being on another scale."""
    return all(_YEARS[0] < number < _YEARS[1] for number in numbers)


def exceeds_chance(usual: np.ndarray, now: np.ndarray, n_comparisons: int) -> bool:
    """Whether `now` has more True values than `usual`, by Fisher's exact test.

    It assumes no distribution, and allows for the number of comparisons, of which one would otherwise stand out."""
    n_true = usual.sum() + now.sum()
    n_all = len(usual) + len(now)
    in_now = np.arange(now.sum(), min(n_true, len(now)) + 1)
    ways = _log_choose(n_true, in_now) + _log_choose(n_all - n_true, len(now) - in_now)
    p_value = np.exp(ways - _log_choose(n_all, len(now))).sum()
    return bool(p_value * n_comparisons < _BY_CHANCE)


def round_conversion(median: float, usual_median: float, within: float) -> tuple[float, float] | None:
    """For a variable of any kind, the scale and offset that bring a median `within` this factor of the usual one.

    The candidates are the powers of ten, and degrees Fahrenheit and Celsius."""
    if min(median, usual_median) <= 0:
        return None
    temperature = dictionary()["temperature"]
    candidates = [(10.0 ** round(np.log10(usual_median / median)), 0.0)]
    for (unit, usual), line in possible_conversions(temperature, temperature.units, temperature.units).items():
        if temperature.within(median, unit, usual=True) and temperature.within(usual_median, usual, usual=True):
            candidates.insert(0, line)
    for scale, offset in candidates:
        if scale != 1 and _fold(median * scale + offset, usual_median) <= within:
            return scale, offset
    return None


def possible_conversions(variable: Variable, units: Iterable[str], usual_units: Iterable[str]) -> Conversions:
    """From each unit that a sample may be in to each different one that the usual sample may be in."""
    pairs = [(unit, usual) for unit, usual in product(units, usual_units) if unit != usual]
    return {(unit, usual): conversion(variable, unit, variable, usual) for unit, usual in pairs}


def fitting_units(median: float, usual_median: float, conversions: Conversions) -> tuple[Units, ...]:
    """The conversions that close over half of the gap between two medians on a log scale, the best first."""
    gap = _fold(median, usual_median)
    left = {units: _fold(median * scale + offset, usual_median) for units, (scale, offset) in conversions.items()}
    fitting = [units for units in left if left[units] < np.sqrt(gap)]
    return tuple(sorted(fitting, key=left.__getitem__))


def _moved_as_a_whole(usual: Profile, now: Profile) -> bool:
    """Whether the quartiles have moved by a like factor: at least the least that counts, and beyond chance."""
    assert usual.quartiles and now.quartiles
    counts = np.array([usual.count or np.inf, now.count or np.inf])
    if counts.min() < _FEWEST:
        return False
    shifts = np.log(now.quartiles) - np.log(usual.quartiles)
    # The standard error of a log-normal variable's median, from its interquartile range.
    spread = np.log(usual.quartiles[2] / usual.quartiles[0]) / 1.349
    error = 1.253 * spread * np.sqrt(np.sum(1 / counts))
    is_large = abs(shifts[1]) >= max(np.log(SAME_HOSPITAL), _SURE * error)
    is_even = np.ptp(shifts) <= np.log(_UNEVEN)
    return bool(is_large and is_even)


def _log_choose(n: ArrayLike, k: ArrayLike) -> np.ndarray:
    return gammaln(np.add(n, 1)) - gammaln(np.add(k, 1)) - gammaln(np.subtract(n, k) + 1)


def _apart(one: tuple[float, ...], other: tuple[float, ...]) -> bool:
    """Whether two ranges do not overlap."""
    return one[-1] < other[0] or other[-1] < one[0]


def _fold(value: float, other: float) -> float:
    """The larger as a multiple of the smaller."""
    return max(value / other, other / value) if min(value, other) > 0 else np.inf
