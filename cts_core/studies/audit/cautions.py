"""What a reader should know, though it stops nothing: suspect names, shift and too few events."""

from collections.abc import Iterator

import numpy as np

from cts_core.data import names
from cts_core.data.tables import Tables
from cts_core.dataset import Dataset
from cts_core.studies.audit.association import auroc_margin
from cts_core.studies.audit.findings import Finding, leave_out, listed, trust
from cts_core.studies.describe import characteristics
from cts_core.studies.design import Design

_LARGE_DIFFERENCE = 0.5
_ENOUGH_EVENTS = 100


def suspect_names(inputs: Tables) -> Iterator[Finding]:
    for name in inputs.variables:
        if names.after_the_fact(name) and (name in inputs.stays or not names.is_stay_length(name)):
            what = "another outcome" if names.is_outcome_like(name) else "something recorded at discharge"
            public = f"'{name}' is a predictor, but by its name it is {what}."
            advice = "Unless it is known at the prediction time, add it to `ignore`."
            yield Finding(False, public, "", advice, name, (leave_out(name), trust(name)))


def shift(borrowed: Dataset, local: Dataset, source: Tables, target: Tables) -> Iterator[Finding]:
    """`source` and `target` are samples of their inputs."""
    table = characteristics(target, source).dropna(subset="source_n")
    # Twice the standard error is taken off, so that a small cohort's noise is not called a difference.
    noise = 2 * np.sqrt(1 / table["target_n"] + 1 / table["source_n"])
    far = table[table["smd"].abs() - noise > _LARGE_DIFFERENCE - 0.1].sort_values("smd", key=abs, ascending=False)
    if len(far):
        evidence = f"The largest standardised difference is {abs(far['smd'].iloc[0]):.1f}."
        yield Finding(False, f"Source and target differ markedly in {listed(far['variable'].unique())}.", evidence)
    gap = (table["target_n"] / len(target) - table["source_n"] / len(source)).abs()
    theirs = set(source.variables)
    absent = [name for name in target.variables if name not in theirs]
    if len(uneven := table.loc[gap > 0.5, "variable"].unique()):
        yield Finding(False, f"One of source and target records {listed(uneven)} far more often than the other.")
    if absent:
        yield Finding(False, f"The source lacks {listed(absent)}.")
    for name, ours in local.outcomes.items():
        if ours.binary and (learnt := borrowed.outcomes.get(name)):
            rates = learnt.mean, ours.mean
            odds = [rate / (1 - rate) for rate in rates]
            if max(odds) > 2 * min(odds):
                public = (
                    f"'{name}' is much {'commoner' if odds[1] > odds[0] else 'rarer'} in the target than the source."
                )
                yield Finding(False, public, f"Its rate is {rates[1]:.1%} against {rates[0]:.1%}.")


def few_events(design: Design) -> Iterator[Finding]:
    periods: dict[str, list[np.ndarray]] = {}
    for split in design.splits:
        periods.setdefault(split.domain, []).append(split.test)
    for name, outcome in design.target.outcomes.items():
        truths = [outcome.values[np.concatenate(tests)] for tests in periods.values()]
        truths = [truth[~np.isnan(truth)] for truth in truths]
        where = "in the test of a typical period or site" if len(truths) > 1 else "in the test"
        truth = sorted(truths, key=np.sum)[len(truths) // 2]
        events, others = int(truth.sum()), int(len(truth) - truth.sum())
        if not outcome.binary and len(truth) < _ENOUGH_EVENTS:
            yield Finding(
                False, f"'{name}' has few stays {where}, so its intervals will be wide.", f"There are {len(truth)}."
            )
        elif outcome.binary and min(events, others) < _ENOUGH_EVENTS:
            public = f"'{name}' has few {'events' if events <= others else 'stays without the event'} {where}."
            width = "no AUROC can be estimated"
            if min(events, others) > 1:
                width = f"expect a 95% interval of about ±{auroc_margin(events, others):.2f} on an AUROC"
            untested = design.study.protocol.kind == "holdout" and design.study.protocol.trains
            advice = "The k-fold protocol tests every patient." if untested else ""
            yield Finding(False, public, f"With {events:,} events among {len(truth):,} stays, {width}.", advice)
