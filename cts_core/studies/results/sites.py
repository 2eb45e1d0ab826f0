"""A study by site: each site's score, their pooled score, and whether the model travels."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import pandas as pd

from cts_core.rounding import significant
from cts_core.stats.estimates import ALPHA
from cts_core.stats.meta_analysis import MIN_SITES, Pooled
from cts_core.studies.results.record import Record
from cts_core.studies.results.scores import Methods, ScoreTables

ACROSS_SITES = [
    *("outcome", "method", "fraction", "metric", "estimate", "low", "high", "new_low", "new_high", "tau2"),
    *("i2", "p_value", "sites"),
]
BY_SITE = ["site", "n", "events", "estimate", "low", "high", "weight", "together"]
_CALIBRATED = 0.8, 1.25
_LOSS = 2.5
"""The loss at a new site that matters, in negligible gains: 0.05 of AUROC."""
_LARGER_ERROR = 1.25
_RELIABLE_SITES = 10


class SiteTables(ScoreTables):
    """The tables that are empty unless the study is by site."""

    def across_sites(
        self, outcome: str | None = None, fraction: float | None = None, methods: Methods = None
    ) -> pd.DataFrame:
        """The score at a typical site, the 95% range of a new site's, and how much the sites differ.

        Columns: outcome, method, fraction, metric, estimate, low, high, new_low, new_high, tau2, i2, p_value, sites.
        By default it has every outcome and every fraction.
        """
        return _pooled(self, [outcome] if outcome else self.outcomes, fraction, self._chosen(methods))

    def by_site(
        self, outcome: str, method: str, fraction: float | None = None, metric: str | None = None
    ) -> pd.DataFrame:
        """A method's score at each site.

        Columns: site, n, events, estimate, low, high, weight, together. `weight` is the site's share of the pooled
        score. Small sites are pooled `together`, and have one weight.
        """
        (method,) = self._chosen([method])
        fraction, metric = self.fraction(outcome, fraction), self.metric(outcome, metric)
        metrics, overall = self.metrics(outcome), self.scored(outcome, method, fraction)
        shares: dict[str, tuple[float, bool]] = {}
        if overall and isinstance(pooled := overall.estimate, Pooled):
            weights = pooled.models[list(metrics).index(metric)].weights
            for names, weight in zip(pooled.sites, weights, strict=True):
                shares |= dict.fromkeys(names, (weight, len(names) > 1))
        rows = []
        for site in self.sites:
            scored, size = self.scored(outcome, method, fraction, site), self.test_size(outcome, site)
            ends = scored.intervals(metrics)[metric] if scored else [np.nan] * 3
            rows.append((site, size.stays, size.events, *ends, *shares.get(site, (0.0, False))))
        return pd.DataFrame(rows, columns=BY_SITE)


def _pooled(run: Record, outcomes: Sequence[str], fraction: float | None, methods: Sequence[str]) -> pd.DataFrame:
    rows = []
    for outcome, method in product(outcomes if run.sites else [], methods):
        for share in [fraction] if fraction else run.fractions(outcome):
            scored = run.scored(outcome, method, share)
            if scored and isinstance(scored.estimate, Pooled):
                metrics, pooled = run.metrics(outcome), scored.estimate
                for (name, ends), model in zip(scored.intervals(metrics).items(), pooled.models, strict=True):
                    spread = *model.new_site(metrics[name].scale), model.tau2, model.i2, model.p_value
                    sites = sum(len(names) for names, weight in zip(pooled.sites, model.weights, strict=True) if weight)
                    rows.append((outcome, method, share, name, *ends, *spread, sites))
    return pd.DataFrame(rows, columns=ACROSS_SITES)


def travel(run: Record, outcome: str, fraction: float) -> dict[str, list[str]]:
    """For each borrowed model, a sentence on whether it travels, and one on what a new site can expect, if known."""
    borrowed = [method for method in run.methods if run.role(method) == "borrowed"]
    table = _pooled(run, [outcome], fraction, borrowed)
    found = {}
    for method, rows in table.groupby("method", sort=False):
        name = f"“{run.label(str(method))}”" if len(borrowed) > 1 else "the borrowed model"
        found[str(method)] = list(_travel(run, outcome, name, rows.set_index("metric")))
    return found


def varies(run: Record, outcome: str, fraction: float, method: str) -> bool:
    """Whether the sites clearly differ in how the method does, and by enough to matter."""
    rows = _pooled(run, [outcome], fraction, [method]).set_index("metric")
    return (
        any(row["p_value"] < ALPHA and not holds for row, holds in _demands(run, outcome, rows)) if len(rows) else False
    )


def _demands(run: Record, outcome: str, rows: pd.DataFrame) -> list[tuple[pd.Series, bool]]:
    """The pooled main metric and calibration, each with whether its whole range for a new site is good enough."""
    kind = run.kind(outcome)
    main, level = rows.loc[run.metric(outcome)], rows.loc[kind.calibration_metrics[0]]
    if kind.chance is None:
        return [(main, main["new_high"] <= _LARGER_ERROR * main["estimate"]), (level, True)]
    least = max(main["estimate"] - _LOSS * kind.negligible([]), kind.chance)
    calibrated = _CALIBRATED[0] <= level["new_low"] and level["new_high"] <= _CALIBRATED[1]
    return [(main, main["new_low"] >= least), (level, calibrated)]


def _travel(run: Record, outcome: str, name: str, rows: pd.DataFrame) -> Iterator[str]:
    kind = run.kind(outcome)
    (main, holds), (level, calibrated) = _demands(run, outcome, rows)
    if np.isnan(main["new_low"]):
        yield f"Whether {name} travels cannot be told: that takes {MIN_SITES} sites with enough {kind.words.scarce}."
        return
    subject = name[0].upper() + name[1:]
    if kind.chance and main["low"] <= kind.chance:
        answer = f"{subject} is not shown to beat chance at a typical site"
    elif holds and calibrated:
        answer = f"{subject} travels"
    elif holds and (level["p_value"] < ALPHA or not _CALIBRATED[0] <= level["estimate"] <= _CALIBRATED[1]):
        answer = f"{subject} ranks patients alike everywhere, but its risks need checking at each site"
    elif holds:
        answer = f"{subject} ranks patients alike everywhere. Its risks are right on average, and may be off at a site"
    elif min(main["p_value"], level["p_value"]) < ALPHA:
        answer = f"{subject} does not travel reliably, so test it at each site before use"
    else:
        answer = f"The sites are too few or too small to show that {name} travels"
    label = run.metrics(outcome)[kind.calibration_metrics[0]].label.lower()
    rough = " So few sites make these ranges rough." if main["sites"] < _RELIABLE_SITES else ""
    yield f"{answer}."
    yield (
        f"Judging by {main['sites']:.0f} sites, a new one can expect its {kind.words.measure} to be "
        f"{_range(main)}, and its {label} {_range(level)}.{rough}"
    )


def _range(row: pd.Series) -> str:
    ends = row["new_low"], row["new_high"]
    return " to ".join(
        f"{end:z.2f}" if 0.1 <= max(map(abs, ends)) < 10 else f"{significant(end, 3):,g}" for end in ends
    )
