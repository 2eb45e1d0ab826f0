"""Telling a time to the event or to the last contact from a predictor."""

from collections.abc import Collection, Iterator
from itertools import combinations, permutations, product
from typing import NamedTuple

import numpy as np
import pandas as pd

from cts_core.data.dictionary import recognise
from cts_core.io.names import words
from cts_core.io.vocabulary import says
from cts_core.messages import Column, Message, Value
from cts_core.studies.audit.association import auroc, chance_error

_FEWEST, _MIN_VALUES = 10, 4
_STRONG = 0.75
_MAX_DATES = 40
_SAMPLE = 4000


class FollowUpTime(NamedTuple):
    """A column that holds a follow-up time, or two that differ by one."""

    end: str
    start: str | None
    evidence: Message

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.end, self.start) if self.start else (self.end,)

    def values(self, stays: pd.DataFrame) -> np.ndarray:
        """Each stay's follow-up, in days where it lies between dates."""
        return _as_numbers(stays[self.end]) - (_as_numbers(stays[self.start]) if self.start else 0)


def sample_of(eligible: np.ndarray) -> np.ndarray:
    """The positions of the rows on which follow-up times are sought."""
    return np.random.default_rng(0).permutation(np.flatnonzero(eligible))[:_SAMPLE]


def follow_up_times(
    stays: pd.DataFrame, truth: np.ndarray | None, known: Collection[str] = (), survival: bool = False
) -> list[FollowUpTime]:
    """The columns that hold a follow-up time, alone or as a start and an end.

    Args:
        stays: The columns to search, those that matter most first.
        truth: 1 for the stays with the event and 0 for the others; None for an outcome without events.
        known: The times of which outcomes are made.
        survival: Whether a 1 may well mean that the patient is alive.
    """
    numbers = {str(name): column.to_numpy() for name, column in stays.items() if _could_be_time(column)}
    times = {name: why for name, values in numbers.items() if (why := _evidence(name, values, truth, survival))}
    spelt = {"".join(words(str(name))).removeprefix("t"): str(name) for name in stays}
    if "start" in spelt and spelt.get("stop") in numbers:  # Rows that are intervals of follow-up, as for a Cox model.
        times.setdefault(
            spelt["stop"], Message("It ends the intervals that {start} begins.", start=Column(spelt["start"]))
        )
    times |= {name: Message() for name in known if name in numbers}
    for time, name in product(list(times), numbers):
        if name != time and _often_equal(numbers[name], numbers[time]):
            times.setdefault(name, Message("It often equals {time}.", time=Column(time)))
    found = [FollowUpTime(name, None, why) for name, why in times.items()]
    if truth is None:
        return found
    # An age at the last contact, less the age at entry, is a follow-up time too.
    counts = [str(name) for name, column in stays.items() if name in numbers or _is_age(column)]
    dates = list(map(str, stays.select_dtypes("datetime")))
    for columns in (counts, dates):
        fine = [name for name in columns if name not in times and stays[name].nunique() > 30]
        found += _differences(stays[fine[:_MAX_DATES]], truth, survival)
    return found


def events_between(predictors: pd.DataFrame, times: pd.DataFrame) -> Iterator[tuple[str, Message]]:
    """Each flag that says whether two follow-up times differ, with the evidence.

    The times to two events differ just in those who had the earlier one, such as a relapse before death."""
    for one, two in combinations(times, 2):
        differ = (times[one] != times[two]).to_numpy()
        if differ.sum() < _FEWEST or not _often_equal(times[one].to_numpy(), times[two].to_numpy()):
            continue
        for name, column in predictors.items():
            if column.nunique() == 2 and abs(auroc(pd.factorize(column)[0], differ.astype(float)) - 0.5) >= 0.4:
                yield str(name), Message("It says whether {one} and {two} differ.", one=Column(one), two=Column(two))


def _differences(stays: pd.DataFrame, truth: np.ndarray, survival: bool) -> Iterator[FollowUpTime]:
    numbers = {str(name): _as_numbers(column) for name, column in stays.items()}
    for start, end in permutations(numbers, 2):
        days = numbers[end] - numbers[start]
        # An end never precedes its start, however close they come. Two measurements that come as close would cross.
        close = np.count_nonzero(days <= 0.2 * np.nan_to_num(days).mean())
        if close >= max(4, len(days) / 100, 50 * int(np.count_nonzero(days < 0))):
            name = end if stays[end].dtype.kind == "M" else ""
            if why := _evidence(name, days.clip(0), truth, survival) or _closing_day(numbers[end], truth):
                yield FollowUpTime(end, start, why)


def _closing_day(end: np.ndarray, truth: np.ndarray) -> Message | None:
    """Those who never had the event are last seen when the study closes, which is later than any event."""
    on_last_day = end == np.nanmax(end)
    if 0 < truth.sum() < len(truth) and on_last_day[truth == 0].mean() >= 0.5 > 10 * on_last_day[truth == 1].mean():
        return Message("It ends on the same day for most stays without the event.")
    return None


def _as_numbers(column: pd.Series) -> np.ndarray:
    """Dates become numbers of days."""
    if column.dtype.kind == "M":
        return np.where(column.isna(), np.nan, column.to_numpy("datetime64[D]").astype(float))
    return column.to_numpy()


def _often_equal(one: np.ndarray, two: np.ndarray) -> bool:
    """Two times coincide in all who were followed to the end. Counts share only a few values."""
    equal = one == two
    return bool(equal.mean() >= 0.25 and len(np.unique(one[equal])) >= 20)


def _could_be_time(column: pd.Series) -> bool:
    if column.dtype.kind != "f" or recognise(str(column.name)):
        return False
    return bool(column.nunique() >= _MIN_VALUES and np.mean(column < 0) < 0.01 and column.max() > 1.5)


def _is_age(column: pd.Series) -> bool:
    named = recognise(str(column.name))
    return bool(column.dtype.kind == "f" and named and named.variable.key == "age")


def _evidence(name: str, values: np.ndarray, truth: np.ndarray | None, survival: bool) -> Message | None:
    earlier = says(name, "time.beforehand")
    if says(name, "time.follow_up") and not earlier:
        return Message("Its name says so.")
    if truth is None or len(np.unique(values)) < _FEWEST:
        return None
    known = ~np.isnan(values)
    values, truth = values[known], truth[known]
    if min(truth.sum(), (1 - truth).sum()) < _FEWEST:
        return None
    area, error, which = auroc(-values, truth), chance_error(truth), "with"
    # Files also code the survivors, or the censored, as 1. By shape alone, many a marker of risk would pass for that.
    if area < 0.5 and (survival or says(name, "time.alone")):
        area, truth, which = 1 - area, 1 - truth, "without"
    shorter = Message("It is lower in the stays {which} the event (AUROC {auroc:.2f})", which=which, auroc=Value(area))
    named = says(name, "time.duration") and not (earlier or says(name, "time.other_duration"))
    # Weeks of gestation, or a clotting time, never come near zero.
    if named and area >= max(0.58, 0.5 + 2.5 * error) and values.min() <= 0.4 * np.median(values):
        return Message("{shorter}, and is named like a time.", shorter=shorter)
    if area < max(0.56, 0.5 + 3 * error) or (area < 0.7 and _is_uniform(values)):
        return None
    if truth[values >= np.quantile(values, 0.9)].mean() > 0.55 * truth.mean():
        return None  # Those who are followed longest have mostly reached the end of the study.
    if _shaped_like_time(values[truth == 1], values[truth == 0], area):
        return Message("{shorter}, and runs down to zero as a time to an event does.", shorter=shorter)
    return None


def _shaped_like_time(events: np.ndarray, others: np.ndarray, area: float) -> bool:
    """Events begin soon after time zero, and the end of the study cuts off the longest times.

    A protective measurement stays clear of zero, as albumin does, or has a long tail of high values."""
    if len(np.unique(events)) < min(len(events) / 2, 22) or np.mean(others == 0) > 0.05:
        return False
    middle, late, last = np.quantile(others, [0.5, 0.95, 0.995])
    early = np.quantile(events, 0.05) / middle
    is_cut_off = late <= 2.3 * middle and last <= 1.25 * late
    return bool(is_cut_off and events.min() <= 0.15 * middle and early <= (0.35 if area >= _STRONG else 0.22))


def _is_uniform(values: np.ndarray) -> bool:
    """As a percentile is. Events thin out the longer times."""
    spread = (np.sort(values) - values.min()) / np.ptp(values)
    return bool(np.abs(spread - np.linspace(0, 1, len(values))).max() < 0.01 + 1.3 / np.sqrt(len(values)))
