"""What a reader should know, though it stops nothing: suspect names, shift and too few events."""

from collections.abc import Iterator

import numpy as np

from cts_core.data import names
from cts_core.data.tables import Tables
from cts_core.dataset import Dataset
from cts_core.issues import Issue, leave_out, trust
from cts_core.messages import Column, Count, Listing, Message, Value
from cts_core.studies.audit.association import auroc_margin
from cts_core.studies.describe import characteristics
from cts_core.studies.design import Design

_LARGE_DIFFERENCE = 0.5
_ENOUGH_EVENTS = 100


def suspect_names(inputs: Tables) -> Iterator[Issue]:
    for name in inputs.variables:
        if names.after_the_fact(name) and (name in inputs.stays or not names.is_stay_length(name)):
            what = "another outcome" if names.is_outcome_like(name) else "something recorded at discharge"
            cause = Message("{name} is a predictor, but by its name it is {what}.", name=Column(name), what=what)
            advice = Message("Unless it is known at the prediction time, add it to {ignore:key}.")
            yield Issue("suspect-name", cause, (name,), (leave_out(name), trust(name)), advice, stops=False)


def shift(borrowed: Dataset, local: Dataset, source: Tables, target: Tables) -> Iterator[Issue]:
    """`source` and `target` are samples of their inputs."""
    table = characteristics(target, source).dropna(subset="source_n")
    # Twice the standard error is taken off, so that a small cohort's noise is not called a difference.
    noise = 2 * np.sqrt(1 / table["target_n"] + 1 / table["source_n"])
    far = table[table["smd"].abs() - noise > _LARGE_DIFFERENCE - 0.1].sort_values("smd", key=abs, ascending=False)
    if len(far):
        cause = Message(
            "Source and target differ markedly in {names}.",
            "The largest standardised difference is {difference:.1f}.",
            names=Listing(map(Column, far["variable"].unique())),
            difference=Value(abs(far["smd"].iloc[0])),
        )
        yield Issue("shift", cause, stops=False)
    gap = (table["target_n"] / len(target) - table["source_n"] / len(source)).abs()
    theirs = set(source.variables)
    absent = [name for name in target.variables if name not in theirs]
    if len(uneven := table.loc[gap > 0.5, "variable"].unique()):
        template = "One of source and target records {names} far more often than the other."
        yield Issue("uneven-recording", Message(template, names=Listing(map(Column, uneven))), stops=False)
    if absent:
        yield Issue(
            "source-lacks", Message("The source lacks {names}.", names=Listing(map(Column, absent))), stops=False
        )
    for name, ours in local.outcomes.items():
        if ours.link.is_risk and (learnt := borrowed.outcomes.get(name)):
            rates = learnt.mean, ours.mean
            odds = [rate / (1 - rate) for rate in rates]
            if max(odds) > 2 * min(odds):
                cause = Message(
                    "{name} is much {how} in the target than the source.",
                    "Its rate is {target:.1%} against {source:.1%}.",
                    name=Column(name),
                    how="commoner" if odds[1] > odds[0] else "rarer",
                    target=Value(ours.mean),
                    source=Value(learnt.mean),
                )
                yield Issue("other-rate", cause, stops=False)


def few_events(design: Design) -> Iterator[Issue]:
    periods: dict[str, list[np.ndarray]] = {}
    for split in design.splits:
        periods.setdefault(split.domain, []).append(split.test)
    for name, outcome in design.target.outcomes.items():
        truths = [outcome.values[np.concatenate(tests)] for tests in periods.values()]
        truths = [truth[~np.isnan(truth)] for truth in truths]
        where = "in the test of a typical period or site" if len(truths) > 1 else "in the test"
        truths.sort(key=np.sum)
        stays = np.cumsum([len(truth) for truth in truths])
        truth = truths[np.searchsorted(stays, stays[-1] / 2)]  # That of the middle stay, which tiny sites cannot move.
        events, others = int(truth.sum()), int(len(truth) - truth.sum())
        if not outcome.link.is_risk and len(truth) < _ENOUGH_EVENTS:
            cause = Message(
                "{name} has few stays {where}, so its intervals will be wide.",
                "There are {stays}.",
                name=Column(name),
                where=where,
                stays=Count(len(truth)),
            )
            yield Issue("few-stays", cause, stops=False)
        elif outcome.link.is_risk and min(events, others) < _ENOUGH_EVENTS:
            width = Message("no AUROC can be estimated")
            if min(events, others) > 1:
                margin = Value(auroc_margin(events, others))
                width = Message("expect a 95% interval of about ±{margin:.2f} on an AUROC", margin=margin)
            cause = Message(
                "{name} has few {which} {where}.",
                "With {events} events among {stays} stays, {width}.",
                name=Column(name),
                which="events" if events <= others else "stays without the event",
                where=where,
                events=Count(events),
                stays=Count(len(truth)),
                width=width,
            )
            untested = design.study.protocol.kind == "holdout" and design.study.protocol.trains
            advice = Message("The k-fold protocol tests every patient." if untested else "")
            yield Issue("few-events", cause, advice=advice, stops=False)
