"""Telling a time to the event or to the last contact from a predictor."""

import re
from collections.abc import Iterator
from itertools import permutations

import numpy as np
import pandas as pd

from cts_core.data.dictionary import recognise
from cts_core.data.names import words
from cts_core.studies.audit.association import auroc, chance_error

_FOLLOW_UP = re.compile(
    r"\b(fu ?(time|days|months|years)|(time|days|months|years) fu|(len|length|duration) ?(of )?fol\w*|follow ?up"
    r"|(surv\w*|os|pfs|dfs|rfs|efs|obs\w*|event) ?(time|days|months|years)|time ?to ?(event|death|last)|tte|censor\w*"
    r"|last (contact|seen)|nachbeob\w*|beobachtungs\w*|u(e)?berlebens(zeit|dauer)|suivi|seguim\w*|obserwacji|takip)\b"
)
_DURATION = re.compile(
    r"time\b|zeit\b|dauer\b|\b(t|days?|weeks?|months?|years|duration|tage|wochen|monate|jahre|temps|jours|mois|duree"
    r"|tiempo|tempo|dias|meses|giorni|mesi|tijd|dagen|maanden|czas|dni|время|дни)\b|时间|時間|天数|日数"
)
_BEFOREHAND = re.compile(r"\b(pre|prior|previous|past|before|since|ago|age|onset|history|planned|expected|seit|vor)\b")
_FEWEST = 10
_MOST_DATES = 40


def follow_up_times(stays: pd.DataFrame, truth: np.ndarray | None) -> Iterator[tuple[tuple[str, ...], str]]:
    """The columns that hold a follow-up time, alone or as a start and an end, each with the evidence.

    `truth` is 1 for the stays with the event and 0 for the others; None for an outcome without events."""
    numbers = {str(name): column.to_numpy() for name, column in stays.items() if _could_be_time(column)}
    found = {name: why for name, values in numbers.items() if (why := _evidence(name, values, truth))}
    for name, values in numbers.items():
        twin = next((other for other in found if other != name and often_equal(values, numbers[other])), None)
        if name in found:
            yield (name,), found[name]
        elif twin:
            yield (name,), f"It often equals '{twin}'."
    if truth is None:
        return
    fine = [name for name in numbers if name not in found and len(pd.unique(numbers[name])) > 30][:_MOST_DATES]
    for start, end in permutations(fine, 2):
        days = numbers[end] - numbers[start]
        # An end never precedes its start, however close they come. Two measurements that come as close would cross.
        close = np.count_nonzero(days <= 0.1 * np.nan_to_num(days).mean())
        if close >= 15 * (1 + np.count_nonzero(days < 0)) and (why := _evidence("", days.clip(0), truth)):
            yield (end, start), why


def often_equal(one: np.ndarray, two: np.ndarray) -> bool:
    """Two times coincide in all who were followed to the end. Counts share only a few values."""
    equal = one == two
    return bool(equal.mean() >= 0.25 and len(np.unique(one[equal])) >= 20)


def _could_be_time(column: pd.Series) -> bool:
    if column.dtype.kind != "f" or recognise(str(column.name)):
        return False
    return bool(column.nunique() >= _FEWEST and np.mean(column < 0) < 0.01 and column.max() > 1)


def _evidence(name: str, values: np.ndarray, truth: np.ndarray | None) -> str | None:
    spelt = " ".join(words(name))
    earlier = _BEFOREHAND.search(spelt)
    if _FOLLOW_UP.search(spelt) and not earlier:
        return "Its name says so."
    if truth is None:
        return None
    known = ~np.isnan(values)
    values, truth = values[known], truth[known]
    if min(truth.sum(), (1 - truth).sum()) < _FEWEST:
        return None
    area, error = auroc(-values, truth), chance_error(truth)
    shorter = f"It is lower in the stays with the event (AUROC {area:.2f})"
    if _DURATION.search(spelt) and not earlier and area >= max(0.58, 0.5 + 2.5 * error):
        return f"{shorter}, and is named like a time."
    if area >= max(0.64, 0.5 + 3.5 * error) and _starts_at_zero(values, truth, strong=area >= 0.78):
        return f"{shorter}, and runs down to zero as a time to an event does."
    return None


def _starts_at_zero(values: np.ndarray, truth: np.ndarray, strong: bool) -> bool:
    """Events begin soon after time zero, and a study's end bounds the longest time.

    A protective measurement, such as albumin, stays clear of zero, or else has a long tail of high values."""
    events, others = values[truth == 1], values[truth == 0]
    if events.min() > 0.15 * np.median(others) or len(np.unique(events)) < min(len(events) / 2, 22):
        return False
    if np.mean(others == 0) > 0.05:
        return False
    earliest, (middle, late) = np.quantile(events, 0.05), np.quantile(others, [0.5, 0.95])
    if earliest <= 0:
        return bool(0 < late <= 4.5 * middle)
    below, above = np.log(np.median(events) / earliest), np.log(np.quantile(events, 0.95) / np.median(events))
    return bool(earliest <= (0.3 if strong else 0.18) * middle and late <= 4.5 * middle and below >= 1.05 * above)
