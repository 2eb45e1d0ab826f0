"""Predictors that know what nobody could know at the prediction time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cts_core.data import names
from cts_core.data.samples import in_words
from cts_core.data.tables import Tables
from cts_core.dataset import Dataset
from cts_core.io.codes import code_name
from cts_core.issues import Issue, leave_out, trust
from cts_core.messages import Column, Listing, Message, Value
from cts_core.outcomes import Outcome
from cts_core.studies.audit.association import auroc, auroc_of_counts, chance_error, rank_correlation
from cts_core.studies.audit.followup import events_between, follow_up_times, sample_of
from cts_core.studies.audit.joint import StaySummary, joint_giveaway, widely_shared

# AUROC, or rank correlation for a numeric outcome. The best single clinical predictors reach about 0.95.
_STOP_NUMBER, _STOP_CATEGORY, _STOP_CORRELATION, _WARN = 0.98, 0.96, 0.985, 0.93
_RECORD_CORRELATION = 0.9
# Standard errors above chance: among thousands of columns and a handful of events, one will fit by chance.
_SURE = 4.0
_FEWEST = 5
_PER_CLASS = 600
_MAX_CATEGORIES = 60


class _Clue(NamedTuple):
    stops: bool
    strength: float
    how: str
    evidence: Message


def leaks(dataset: Dataset) -> Iterator[Issue]:
    """Giveaways, record lengths and follow-up times, judged on a sample of each outcome's events and non-events."""
    samples = {name: _sample(outcome, dataset.patients) for name, outcome in dataset.outcomes.items()}
    chosen = np.any(list(samples.values()), axis=0)
    inputs = dataset.inputs.where(chosen)
    truths = {name: dataset.outcomes[name].values[samples[name]] for name in samples}
    # Whatever is seen in fewer stays than this cannot give away even a part of an outcome.
    smallest = min(min(np.sum(truth == 1), np.sum(truth != 1)) or len(truth) for truth in truths.values())
    summaries = list(_summaries(inputs, max(_FEWEST, smallest // 4)))
    judged = {
        name: [each._replace(values=each.values[sample[chosen]]) for each in summaries]
        for name, sample in samples.items()
    }

    clues: dict[str, tuple[_Clue, str]] = {}
    for name, truth in truths.items():
        judge = _binary_clue if dataset.outcomes[name].link.is_risk else _numeric_clue
        for summary in judged[name]:
            clue = judge(summary, truth)
            if clue and (summary.variable not in clues or clue[:2] > clues[summary.variable][0][:2]):
                clues[summary.variable] = clue, name
    giveaways = [_giveaway(name, *found) for name, found in clues.items()]
    stops = [each for each in giveaways if each.stops]
    stops += _record_lengths(inputs, summaries, dataset.tables.record_ends()[chosen])
    stops += _follow_up_times(dataset)
    for name, truth in truths.items():
        if dataset.outcomes[name].link.is_risk:
            stops += _other_outcomes(judged[name], name, truth)
    yield from stops

    known = {name for finding in stops for name in finding.columns}
    for name, truth in truths.items():
        binary = dataset.outcomes[name].link.is_risk
        candidates = [each for each in judged[name] if each.variable not in known]
        joint = joint_giveaway(candidates, truth, binary)
        if not joint:
            continue
        columns, reached = joint
        if binary and widely_shared(candidates, truth, columns):
            cause = Message(
                "Many different predictors all but settle {outcome}. That is sound only if all precede it.",
                "A model of {names} alone reaches an AUROC of {reached:.3f} on other stays.",
                outcome=Column(name),
                names=Listing(map(Column, columns)),
                reached=Value(reached),
            )
            yield Issue("widely-settled", cause, stops=False)
            continue
        verb = "together give away" if len(columns) > 1 else "gives away"
        evidence = Message(
            "A model of nothing else reaches {measure} of {reached:.3f} on other stays.",
            measure="an AUROC" if binary else "a rank correlation",
            reached=Value(reached),
        )
        yield _stop("joint-giveaway", columns, Message("{verb} {outcome}.", verb=verb, outcome=Column(name)), evidence)
    yield from (each for each in giveaways if not each.stops)


def _stop(code: str, columns: Sequence[str], what: Message, evidence: Message) -> Issue:
    """`what` follows the columns' names."""
    remedies = [leave_out(name, f"Leave out '{name}'" if len(columns) > 1 else "Leave it out") for name in columns]
    known = "They are" if len(columns) > 1 else "It is"
    remedies.append(trust(*columns, label=f"{known} known at the prediction time"))
    cause = Message("{names} {what}", evidence, names=Listing(map(Column, columns), last="and"), what=what)
    return Issue(code, cause, tuple(columns), tuple(remedies))


def _giveaway(name: str, clue: _Clue, outcome: str) -> Issue:
    verb = "gives away" if clue.stops else "may give away"
    what = Message("{verb} {outcome} by {how}.", verb=verb, outcome=Column(outcome), how=clue.how)
    finding = _stop("giveaway", [name], what, clue.evidence)
    advice = Message("If it is recorded after the prediction time, add it to {ignore:key}.")
    return finding if clue.stops else replace(finding, stops=False, advice=advice)


def _record_lengths(inputs: Tables, summaries: list[StaySummary], record_end: np.ndarray) -> Iterator[Issue]:
    if not inputs.samples.timed:
        return
    beyond = record_end > inputs.samples.hour
    lengths = {}
    # A series that grows with the stay, such as the hours so far, is known at each of its repeated predictions.
    suspects = ("value", "highest value") if inputs.times is None else ("value",)
    for summary in summaries:
        if summary.what in suspects and summary.ordered:
            correlation, count = rank_correlation(summary.values[beyond], record_end[beyond])
            if abs(correlation) >= _RECORD_CORRELATION and count >= 20:
                lengths[summary.variable] = Message(
                    "Its rank correlation with the last measurement's hour is {correlation:.2f}.",
                    correlation=Value(correlation),
                )
    # A stay that is predicted at its own time may be over by then.
    for name in filter(names.is_stay_length, () if inputs.predicted is not None else inputs.stays):
        if inputs.is_numeric(name) and inputs.stays[name].nunique() > 2:
            lengths.setdefault(name, Message("Its name says that it is a length of stay."))
    what = Message("holds the record's length, which is not known at {hour}.", hour=in_words(inputs.samples.hour))
    yield from (_stop("record-length", [name], what, evidence) for name, evidence in lengths.items())


def _other_outcomes(summaries: list[StaySummary], outcome: str, truth: np.ndarray) -> Iterator[Issue]:
    """A yes or no that is named like an outcome, such as death, and that would lift the model."""
    for each in summaries:
        known = ~np.isnan(each.values)
        if each.what == "value" and names.is_outcome_like(each.variable) and len(set(each.values[known])) == 2:
            area = 0.5 + abs(auroc(each.values[known], truth[known]) - 0.5)
            if area >= max(0.6, 0.5 + _SURE * chance_error(truth[known])):
                what = Message("is by its name another outcome, and goes with {outcome}.", outcome=Column(outcome))
                evidence = Message("On its own it reaches an AUROC of {auroc:.2f}.", auroc=Value(area))
                yield _stop("other-outcome", [each.variable], what, evidence)


def _follow_up_times(dataset: Dataset) -> Iterator[Issue]:
    made_of = {dataset.tables.find(name) for name in dataset.cohort.outcome_ingredients}
    # A source's inputs may bear the target's names.
    predictors = [name for name in dataset.tables.stays if name in dataset.inputs.stays]
    others = [name for name in dataset.tables.stays if name not in dataset.inputs.stays]
    later = "which is not known at the prediction time."
    for outcome in dataset.outcomes.values():
        rows = sample_of(outcome.eligible)
        stays = dataset.tables.stays[[*predictors, *others]].iloc[rows]
        events = outcome.values[rows] if outcome.link.is_risk else None
        times = follow_up_times(stays, events, made_of, names.is_survival(f"{outcome.name} {outcome.event}"))
        for time in times:
            if set(time.columns) <= set(predictors):
                verb = "differ by what looks like" if time.start else "looks like"
                what = Message("{verb} a time to the event or to the last contact,", later, verb=verb)
                yield _stop("follow-up", time.columns, what, time.evidence)
        for name, evidence in events_between(stays[predictors], stays[[each.end for each in times if not each.start]]):
            yield _stop("follow-up", [name], Message("looks like an event during follow-up,", later), evidence)


def _sample(outcome: Outcome, patients: np.ndarray) -> np.ndarray:
    """One stay a patient in each class, or a value that a patient's stays share would seem to predict."""
    groups = [outcome.values == 0, outcome.values == 1] if outcome.link.is_risk else [outcome.eligible]
    chosen = np.zeros(len(outcome.values), bool)
    for group in groups:
        rows = np.random.default_rng(0).permutation(np.flatnonzero(group))
        firsts = np.sort(np.unique(patients[rows], return_index=True)[1])
        chosen[rows[firsts][: 2 * _PER_CLASS // len(groups)]] = True
    return chosen


def _summaries(inputs: Tables, fewest: int) -> Iterator[StaySummary]:
    for name, column in inputs.stays.items():
        if column.dtype.kind == "f":
            yield StaySummary(str(name), "value", column.to_numpy())
        else:
            yield StaySummary(str(name), "value", np.where(column.isna(), np.nan, column.array.codes), ordered=False)
    for table, codes in inputs.codes.items():
        common = codes.commonest(np.bincount(codes.held.indices, minlength=len(codes.names)), fewest)
        for code, held in zip(common.names, common.held.T.toarray().astype(float), strict=True):
            yield StaySummary(code_name(table, codes.label(code)), "presence", held, ordered=False)
    stay, value = inputs.events["stay"].to_numpy(), inputs.events["value"].to_numpy()
    for name in inputs.sizes.loc[lambda size: size >= fewest].index:
        highest, count = inputs.per_stay(name, np.maximum)
        if inputs.times is None:  # Repeated predictions end at the event, so their number would only tell its time.
            yield StaySummary(name, "number of measurements", np.where(count > 0, count, np.nan))
        if name not in inputs.levels:
            yield StaySummary(name, "highest value", highest)
            yield StaySummary(name, "lowest value", inputs.per_stay(name, np.minimum)[0])
            continue
        span = inputs.span(name)
        for level in np.flatnonzero(np.bincount(value[span].astype(int)) >= fewest):
            holds = np.bincount(stay[span][value[span] == level], minlength=len(inputs)) > 0
            yield StaySummary(name, "entries", holds.astype(float), ordered=False)


def _binary_clue(summary: StaySummary, truth: np.ndarray) -> _Clue | None:
    n_events, n_others = truth.sum(), len(truth) - truth.sum()
    if min(n_events, n_others) < _FEWEST:
        return None
    distinct, codes = np.unique(summary.values, return_inverse=True)  # Blanks come last, as one value.
    events = np.bincount(codes, truth)
    others = np.bincount(codes) - events
    has_blanks, few = np.isnan(distinct[-1]), len(distinct) <= _MAX_CATEGORIES
    by_value, by_blank = f"its {summary.what}", "whether it is recorded"

    options = []
    if has_blanks:
        area = 0.5 + abs(events[-1] / n_events - others[-1] / n_others) / 2
        options.append((area, _STOP_CATEGORY, by_blank))
    if summary.ordered or len(distinct) == 2:
        for shift in (0, 1) if has_blanks else (0,):  # A blank may stand for the highest value or the lowest.
            area = auroc_of_counts(np.roll(events, shift), np.roll(others, shift))
            options.append((max(area, 1 - area), _STOP_CATEGORY if len(distinct) == 2 else _STOP_NUMBER, by_value))
    if len(distinct) > 2 and (few or not summary.ordered) and summary.what == "value":
        options.append((_held_out_auroc(codes, truth), _STOP_NUMBER if summary.ordered else _STOP_CATEGORY, by_value))
    if not options:
        return None
    area, limit, how = max(options, key=lambda option: (option[0] >= option[1], round(option[0], 3)))

    # The standard error under chance, which ties make smaller.
    ties = 1 - (((events + others) / len(truth)) ** 3).sum()
    error = np.sqrt(ties * (len(truth) + 1) / (12 * n_events * n_others))
    if area >= _WARN and area - 0.5 >= (_SURE - 1) * error:
        stops = area >= limit and area - 0.5 >= _SURE * error
        return _Clue(
            bool(stops), area, how, Message("On its own it reaches an AUROC of {auroc:.3f}.", auroc=Value(area))
        )
    if few or has_blanks:
        groups = []
        if has_blanks:
            groups += [(events[-1], others[-1], by_blank), (n_events - events[-1], n_others - others[-1], by_blank)]
        if few:
            groups += [(events[at], others[at], by_value) for at in np.flatnonzero(events >= 20)]
        for with_event, without, how in groups:
            if (
                with_event >= max(20, n_events / 4)
                and n_others >= 100
                and without / n_others < with_event / n_events / 200
            ):
                template = "It marks {share:.0%} of the events, and next to no other stay."
                return _Clue(True, area, how, Message(template, share=Value(with_event / n_events)))
    return None


def _held_out_auroc(codes: np.ndarray, truth: np.ndarray) -> float:
    """Categories are ranked on other stays than those scored, or a column of names would look perfect."""
    fold = np.empty(len(truth), int)
    fold[np.argsort(truth, kind="stable")] = np.arange(len(truth)) % 4
    size = codes.max() + 1
    events, stays = (np.bincount(fold * size + codes, weights, 4 * size).reshape(4, size) for weights in (truth, None))
    order = np.argsort((events.sum(0) - events + 0.5 * truth.mean()) / (stays.sum(0) - stays + 0.5), axis=1)
    return float(np.mean([auroc_of_counts(events[k, order[k]], (stays - events)[k, order[k]]) for k in range(4)]))


def _numeric_clue(summary: StaySummary, truth: np.ndarray) -> _Clue | None:
    correlation, count = rank_correlation(summary.values, truth)
    if not summary.ordered or count < max(20, len(truth) / 4) or abs(correlation) < _WARN:
        return None
    evidence = Message("Their rank correlation is {correlation:.3f}.", correlation=Value(correlation))
    return _Clue(abs(correlation) >= _STOP_CORRELATION, abs(correlation), f"its {summary.what}", evidence)
