"""A study by site: each site's score, their pooled score, and whether the model travels."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from cts_core.messages import Message, Score, Setting
from cts_core.protocols.by_site import is_large
from cts_core.rounding import significant
from cts_core.stats.estimates import ALPHA
from cts_core.stats.meta_analysis import MIN_SITES, Pooled
from cts_core.studies.results.columns import COUNT, GROUP, GROUP_SCORE, LABEL, METRIC, SCORE, interval_of
from cts_core.studies.results.declared import Rows, table
from cts_core.studies.results.record import Record
from cts_core.studies.results.selection import Methods, Selection

_CALIBRATED = 0.8, 1.25
_LOSS = 2.5
"""The loss at a new site that matters, in negligible gains: 0.05 of AUROC."""
_LARGER_ERROR = 1.25
_RELIABLE_SITES = 10


@table(
    outcome=LABEL,
    method=LABEL,
    fraction=LABEL,
    metric=METRIC,
    **interval_of(SCORE),
    **dict.fromkeys(["new_low", "new_high", "tau2", "i2", "p_value"], SCORE),
    sites=LABEL,
    large_sites=LABEL,
)
def across_sites(
    run: Record, outcome: str | None = None, fraction: float | None = None, methods: Methods = None
) -> Rows:
    """The score at a typical site, the 95% range of a new site's, and how much the sites differ.

    By default it has every outcome and every fraction. It is empty unless the study is by site. `large_sites` are
    those of the `sites` that can be scored alone, and so show how sites differ.

    Examples:
        >>> set(by_ward.across_sites()["sites"])
        {3}
    """
    selections = [Selection.of(run, name, fraction, methods) for name in ([outcome] if outcome else run.outcomes)]
    rows = []
    for selection in selections if run.sites else []:
        metrics = selection.kind.metrics
        for method, share in product(selection.methods, [fraction] if fraction else selection.fractions):
            scored = selection.at_fraction(share).scored(method)
            if not (scored and isinstance(scored.estimate, Pooled)):
                continue
            pooled = scored.estimate
            at_sites = (selection.at_fraction(share).in_period(site).held_out(method) for site in run.sites)
            n_large = max(sum(is_large(held, run.scorer) for held in at_sites if held), 1)
            for (metric, ends), model in zip(scored.intervals(metrics).items(), pooled.models, strict=True):
                spread = *model.new_site(metrics[metric].scale), model.tau2, model.i2, model.p_value
                n_sites = sum(len(names) for names, weight in zip(pooled.sites, model.weights, strict=True) if weight)
                counts = n_sites, min(model.sites, n_large)
                rows.append((selection.outcome, method, share, metric, *ends, *spread, *counts))
    return Rows(rows, selections)


@table(site=GROUP, n=COUNT, events=COUNT, **interval_of(GROUP_SCORE), weight=GROUP_SCORE, together=LABEL)
def by_site(run: Record, outcome: str, method: str, fraction: float | None = None, metric: str | None = None) -> Rows:
    """A method's score at each site.

    `weight` is the site's share of the pooled score. Small sites are pooled `together`, and have one weight.

    Examples:
        >>> by_ward.by_site("died", "as-is")["site"].tolist()
        ['cardiac', 'medical', 'surgical']
    """
    selection = Selection.of(run, outcome, fraction, [method], metric=metric)
    metrics = selection.kind.metrics
    overall = selection.scored(method)
    shares: dict[str, tuple[float, bool]] = {}
    if overall and isinstance(pooled := overall.estimate, Pooled):
        weights = pooled.models[list(metrics).index(selection.metric)].weights
        for names, weight in zip(pooled.sites, weights, strict=True):
            shares |= dict.fromkeys(names, (weight, len(names) > 1))
    rows = []
    for site in run.sites:
        here = selection.in_period(site)
        scored = here.scored(method)
        ends = scored.intervals(metrics)[selection.metric] if scored else [np.nan] * 3
        rows.append((site, here.tested.stays, here.tested.events, *ends, *shares.get(site, (0.0, False))))
    return Rows(rows, [selection])


class Travel(NamedTuple):
    answer: Message
    """Whether the model travels."""
    outlook: Message = Message()
    """What a new site can expect, if that is known."""
    is_shown: bool = False
    """Whether it is shown to travel."""


def travel(run: Record, outcome: str, fraction: float) -> dict[str, Travel]:
    """For each borrowed model."""
    borrowed = [method for method in run.methods if run.manifest.role(method) == "borrowed"]
    answers = {}
    for method, rows in across_sites(run, outcome, fraction, borrowed).groupby("method", sort=False):
        name = "the borrowed model" if len(borrowed) == 1 else f"“{run.manifest.label(str(method))}”"
        answers[str(method)] = _travel(run, outcome, Message("{name}", name=name), rows.set_index("metric"))
    return answers


def varies(run: Record, outcome: str, fraction: float, method: str) -> bool:
    """Whether the sites clearly differ in how the method does, and by enough to matter."""
    rows = across_sites(run, outcome, fraction, [method]).set_index("metric")
    if rows.empty:
        return False
    return any(row["p_value"] < ALPHA and not holds for row, holds in _demands(run, outcome, rows))


def _demands(run: Record, outcome: str, rows: pd.DataFrame) -> list[tuple[pd.Series, bool]]:
    """The pooled main metric and calibration, each with whether its whole range for a new site is good enough."""
    kind = run.manifest.kind(outcome)
    main, level = rows.loc[run.manifest.metric(outcome)], rows.loc[kind.calibration_metrics[0]]
    if kind.chance is None:
        return [(main, main["new_high"] <= _LARGER_ERROR * main["estimate"]), (level, True)]
    least = max(main["estimate"] - _LOSS * kind.negligible([]), kind.chance)
    calibrated = _CALIBRATED[0] <= level["new_low"] and level["new_high"] <= _CALIBRATED[1]
    calibrated |= run.manifest.in_points(outcome)
    return [(main, main["new_low"] >= least), (level, calibrated)]


def _travel(run: Record, outcome: str, model: Message, rows: pd.DataFrame) -> Travel:
    kind = run.manifest.kind(outcome)
    (main, holds), (level, calibrated) = _demands(run, outcome, rows)
    if np.isnan(main["new_low"]):
        unknown = "{model:capital} is not shown to travel: that takes {least} sites with enough {scarce}."
        return Travel(Message(unknown, model=model, least=Setting(MIN_SITES), scarce=kind.words.scarce))
    beats_chance = not (kind.chance and main["low"] <= kind.chance)
    if not beats_chance:
        answer = "{model:capital} is not shown to beat chance at a typical site."
    elif holds and calibrated:
        answer = "{model:capital} travels."
    elif holds and (level["p_value"] < ALPHA or not _CALIBRATED[0] <= level["estimate"] <= _CALIBRATED[1]):
        answer = "{model:capital} ranks patients alike everywhere, but its risks need checking at each site."
    elif holds:
        answer = (
            "{model:capital} ranks patients alike everywhere. Its risks are right on average, and may be off at a site."
        )
    elif min(main["p_value"], level["p_value"]) < ALPHA:
        answer = "{model:capital} does not travel reliably, so test it at each site before use."
    else:
        answer = "{model:capital} is not shown to travel: the sites are too few or too small."
    outlook = Message(
        "Judging by {sites:.0f} sites, a new one can expect its {measure} to be {main}",
        "." if run.manifest.in_points(outcome) else ", and its {label} {level}.",
        "So few sites make these ranges rough." if main["large_sites"] < _RELIABLE_SITES else "",
        sites=Setting(main["large_sites"]),
        measure=kind.words.measure,
        main=_range(main),
        label=kind.metrics[kind.calibration_metrics[0]].label.lower(),
        level=_range(level),
    )
    return Travel(Message(answer, model=model), outlook, is_shown=bool(holds and calibrated and beats_chance))


def _range(row: pd.Series) -> Message:
    ends = row["new_low"], row["new_high"]
    has_two_decimals = 0.1 <= max(map(abs, ends)) < 10
    low, high = (Score(end, "z.2f") if has_two_decimals else Score(significant(end, 3), ",g") for end in ends)
    return Message("{low} to {high}", low=low, high=high)
