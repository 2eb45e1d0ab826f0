"""Predictors that know what nobody could know at the prediction time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from cts_core.data import names
from cts_core.data.outcomes import Outcome
from cts_core.data.tables import Tables
from cts_core.studies.audit.findings import Finding
from cts_core.studies.sides import Side

# AUROC, or rank correlation for a numeric outcome. The best single clinical predictors reach about 0.95.
_STOP_NUMBER, _STOP_CATEGORY, _STOP_CORRELATION, _WARN = 0.98, 0.96, 0.985, 0.93
_RECORD_CORRELATION = 0.9
# Standard errors above chance: among thousands of columns and a handful of events, one will fit by luck.
_SURE = 4.0
_FEWEST = 5
_PER_CLASS = 600
_MOST_CATEGORIES = 60
_LEAVE_OUT = "Add it to `ignore`."


class _Glance(NamedTuple):
    """One number per stay, taken from a variable."""

    variable: str
    what: str
    values: np.ndarray
    ordered: bool = True


class _Clue(NamedTuple):
    stops: bool
    strength: float
    how: str
    evidence: str


def leaks(side: Side) -> Iterator[Finding]:
    """Giveaways and record lengths, judged on a sample of each outcome's events and non-events."""
    samples = {name: _sample(outcome) for name, outcome in side.outcomes.items()}
    chosen = np.any(list(samples.values()), axis=0)
    inputs, record_end = side.inputs.where(chosen), side.tables.record_ends()[chosen]
    beyond = record_end > (inputs.window_hours or np.inf)
    rows = {name: np.flatnonzero(sample[chosen]) for name, sample in samples.items()}
    truths = {name: side.outcomes[name].values[samples[name]] for name in samples}
    # Whatever is seen in fewer stays than this cannot give away even a part of an outcome.
    smallest = min(min(np.sum(truth == 1), np.sum(truth != 1)) or len(truth) for truth in truths.values())

    lengths: dict[str, str] = {}
    clues: dict[str, tuple[_Clue, str]] = {}
    for glance in _glances(inputs, max(_FEWEST, smallest // 4)):
        if glance.what in ("value", "highest value") and glance.ordered:
            correlation, count = _rank_correlation(glance.values[beyond], record_end[beyond])
            if abs(correlation) >= _RECORD_CORRELATION and count >= 20:
                lengths[glance.variable] = (
                    f"Its rank correlation with the last measurement's hour is {correlation:.2f}."
                )
        for name, truth in truths.items():
            judge = _binary_clue if side.outcomes[name].binary else _numeric_clue
            clue = judge(glance._replace(values=glance.values[rows[name]]), truth)
            if clue and (glance.variable not in clues or clue[:2] > clues[glance.variable][0][:2]):
                clues[glance.variable] = clue, name
    if inputs.window_hours:
        for name in filter(names.is_stay_length, inputs.stays):
            if inputs.is_numeric(name) and inputs.stays[name].nunique() > 2:
                lengths.setdefault(name, "Its name says that it is a length of stay.")

    # One finding a column: a certain giveaway says more than its link to the record's length, and a doubtful one less.
    lengths = {name: lengths[name] for name in lengths if name not in clues or not clues[name][0].stops}
    clues = {name: clues[name] for name in clues if name not in lengths}
    for name, evidence in lengths.items():
        public = f"'{name}' holds the record's length, which is not known at hour {inputs.window_hours:g}."
        yield Finding(True, public, evidence, _LEAVE_OUT, name)
    for name, (clue, outcome) in clues.items():
        verb = "gives away" if clue.stops else "may give away"
        advice = _LEAVE_OUT if clue.stops else "If it is recorded after the prediction time, add it to `ignore`."
        yield Finding(clue.stops, f"'{name}' {verb} '{outcome}' by {clue.how}.", clue.evidence, advice, name)


def _sample(outcome: Outcome) -> np.ndarray:
    groups = [outcome.values == 0, outcome.values == 1] if outcome.binary else [outcome.eligible]
    chosen = np.zeros(len(outcome.values), bool)
    for group in groups:
        chosen[np.random.default_rng(0).permutation(np.flatnonzero(group))[: 2 * _PER_CLASS // len(groups)]] = True
    return chosen


def _glances(inputs: Tables, fewest: int) -> Iterator[_Glance]:
    for name, column in inputs.stays.items():
        if column.dtype.kind == "f":
            yield _Glance(str(name), "value", column.to_numpy())
        else:
            yield _Glance(str(name), "value", np.where(column.isna(), np.nan, column.array.codes), ordered=False)
    stay, value = inputs.events["stay"].to_numpy(), inputs.events["value"].to_numpy()
    for name in inputs.sizes.loc[lambda size: size >= fewest].index:
        highest, count = inputs.per_stay(name, np.maximum)
        yield _Glance(name, "number of measurements", np.where(count > 0, count, np.nan))
        if name not in inputs.levels:
            yield _Glance(name, "highest value", highest)
            yield _Glance(name, "lowest value", inputs.per_stay(name, np.minimum)[0])
            continue
        span = inputs.span(name)
        for level in np.flatnonzero(np.bincount(value[span].astype(int)) >= fewest):
            holds = np.bincount(stay[span][value[span] == level], minlength=len(inputs)) > 0
            yield _Glance(name, "entries", holds.astype(float), ordered=False)


def _auroc(events: np.ndarray, others: np.ndarray) -> float:
    """From the counts of both classes at each value, in ascending order."""
    return float(events @ (np.cumsum(others) - others / 2) / max(events.sum() * others.sum(), 1))


def _binary_clue(glance: _Glance, truth: np.ndarray) -> _Clue | None:
    n_events, n_others = truth.sum(), len(truth) - truth.sum()
    if min(n_events, n_others) < _FEWEST:
        return None
    distinct, codes = np.unique(glance.values, return_inverse=True)  # Blanks come last, as one value.
    events = np.bincount(codes, truth)
    others = np.bincount(codes) - events
    has_blanks, few = np.isnan(distinct[-1]), len(distinct) <= _MOST_CATEGORIES
    by_value, by_blank = f"its {glance.what}", "whether it is recorded"

    options = []
    if has_blanks:
        area = 0.5 + abs(events[-1] / n_events - others[-1] / n_others) / 2
        options.append((area, _STOP_CATEGORY, by_blank))
    if glance.ordered or len(distinct) == 2:
        for shift in (0, 1) if has_blanks else (0,):  # A blank may stand for the highest value or the lowest.
            area = _auroc(np.roll(events, shift), np.roll(others, shift))
            options.append((max(area, 1 - area), _STOP_CATEGORY if len(distinct) == 2 else _STOP_NUMBER, by_value))
    if len(distinct) > 2 and (few or not glance.ordered) and glance.what == "value":
        options.append((_held_out_auroc(codes, truth), _STOP_NUMBER if glance.ordered else _STOP_CATEGORY, by_value))
    if not options:
        return None
    area, limit, how = max(options, key=lambda option: (option[0] >= option[1], round(option[0], 3)))

    # The standard error under chance, which ties make smaller.
    ties = 1 - (((events + others) / len(truth)) ** 3).sum()
    error = np.sqrt(ties * (len(truth) + 1) / (12 * n_events * n_others))
    if area >= _WARN and area - 0.5 >= (_SURE - 1) * error:
        stops = area >= limit and area - 0.5 >= _SURE * error
        return _Clue(bool(stops), area, how, f"On its own it reaches an AUROC of {area:.3f}.")
    if few or has_blanks:
        groups = [(events[-1], others[-1], by_blank), (n_events - events[-1], n_others - others[-1], by_blank)]
        groups = groups * int(has_blanks) + [
            (events[at], others[at], by_value) for at in np.flatnonzero(few & (events >= 20))
        ]
        for with_event, without, how in groups:
            if (
                with_event >= max(20, n_events / 4)
                and n_others >= 100
                and without / n_others < with_event / n_events / 200
            ):
                share = f"It marks {with_event / n_events:.0%} of the events, and next to no other stay."
                return _Clue(False, area, how, share)
    return None


def _held_out_auroc(codes: np.ndarray, truth: np.ndarray) -> float:
    """Categories are ranked on other stays than those scored, or a column of names would look perfect."""
    fold = np.empty(len(truth), int)
    fold[np.argsort(truth, kind="stable")] = np.arange(len(truth)) % 4
    size = codes.max() + 1
    events, stays = (np.bincount(fold * size + codes, weights, 4 * size).reshape(4, size) for weights in (truth, None))
    order = np.argsort((events.sum(0) - events + 0.5 * truth.mean()) / (stays.sum(0) - stays + 0.5), axis=1)
    return float(np.mean([_auroc(events[k, order[k]], (stays - events)[k, order[k]]) for k in range(4)]))


def _numeric_clue(glance: _Glance, truth: np.ndarray) -> _Clue | None:
    correlation, count = _rank_correlation(glance.values, truth)
    if not glance.ordered or count < max(20, len(truth) / 4) or abs(correlation) < _WARN:
        return None
    evidence = f"Their rank correlation is {correlation:.3f}."
    return _Clue(abs(correlation) >= _STOP_CORRELATION, abs(correlation), f"its {glance.what}", evidence)


def _rank_correlation(one: np.ndarray, two: np.ndarray) -> tuple[float, int]:
    known = ~np.isnan(one)
    if known.sum() < 2:
        return 0.0, 0
    first, second = (pd.Series(values[known]).rank().to_numpy() - (known.sum() + 1) / 2 for values in (one, two))
    return float(first @ second / max(np.sqrt((first @ first) * (second @ second)), 1e-12)), int(known.sum())
