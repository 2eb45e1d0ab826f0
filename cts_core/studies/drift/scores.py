"""The scores of a study by period: each method's, their differences, and the weights of a stack."""

import json

import numpy as np
import pandas as pd

from cts_core.data.disclosure import LARGEST_HIDDEN
from cts_core.errors import InputError
from cts_core.messages import Message
from cts_core.methods.gbm import SOURCE_SCORE, WEIGHTS
from cts_core.stats.estimates import Estimate
from cts_core.stats.metrics import METRICS
from cts_core.stats.sequential import PeriodScore
from cts_core.studies.drift.performance import references
from cts_core.studies.results import Results
from cts_core.studies.results.stored import remembered

FEWEST = LARGEST_HIDDEN + 1
"""The test patients of each class that a period needs. With fewer, its score would reveal a hidden count."""


@remembered
def estimable(results: Results, outcome: str, period: str) -> bool:
    """Whether the period's test patients have enough events, and enough without."""
    tested = results.tested[(results.tested["outcome"] == outcome) & (results.tested["period"] == period)]
    known = results.kind(outcome).from_columns(tested, **results.manifest.outcomes[outcome].settings)
    return known.effective_size(tested["patient"].to_numpy()) >= FEWEST


def periods(results: Results, outcome: str) -> list[str]:
    """Every period that was to be tested, those in which the outcome is never known included."""
    results.kind(outcome)
    if results.study.protocol.domain != "period":
        raise InputError(
            Message(
                'This run is not divided into periods. Run a study with kind = "by-period" under {protocol:section}.'
            )
        )
    table = results.table("periods")
    names = list(table.loc[(table["outcome"] == outcome) & (table["side"] == "target"), "period"])
    return names[1:] if results.study.protocol.replay else names  # A replay only trains on the first.


def unchanged_method(results: Results) -> str | None:
    """The method that shows the source model as it ages. One that knows its own score on the source is preferred."""
    borrowed = [method for method in results.methods if results.role(method) == "borrowed"]
    return min(borrowed, key=lambda method: SOURCE_SCORE not in facts(results, None, method), default=None)


def source_score(results: Results, outcome: str) -> PeriodScore | None:
    """That model's AUROC or mean absolute error on its card, or in cross-validation on the source, if it is known."""
    old = unchanged_method(results) or ""
    return references(results.kind(outcome), facts(results, outcome, old), card(results, old)).get(
        results.metric(outcome)
    )


def card(results: Results, method: str) -> dict:
    """The card of the model file that a method borrows; empty if it borrows none."""
    sources = results.manifest.methods[method].sources if method else ()
    return next((found for name in sources if (found := results.manifest.sources[name].card)), {})


def facts(results: Results, outcome: str | None, method: str) -> dict[str, float]:
    """What an unchanged model knows of itself."""
    fits = results.fits_at(outcome)
    return json.loads(next(filter(None, fits.loc[(fits["method"] == method) & (fits["problem"] == ""), "facts"]), "{}"))


def by_period(results: Results, outcome: str, metric: str | None = None, fraction: float | None = None) -> pd.DataFrame:
    """period, method, estimate, low, high, note: every period and method, with a note where there is no number."""
    metric, fraction, rows = results.metric(outcome, metric), results.fraction(outcome, fraction), []
    for period, (scores, note) in _scores(results, outcome, metric, fraction).items():
        for method in results.methods:
            if method in scores:
                rows.append((period, method, *_interval(scores[method], metric), ""))
            else:
                rows.append(
                    (period, method, *[np.nan] * 3, note or _problem(results, outcome, method, fraction, period))
                )
    return pd.DataFrame(rows, columns=["period", "method", "estimate", "low", "high", "note"])


def gaps(results: Results, outcome: str, method: str, reference: str, fraction: float | None = None) -> pd.DataFrame:
    """period, estimate, low, high, note: one method's main score minus another's, on the same test patients."""
    rows = []
    for period, (scores, note) in _scores(results, outcome, None, results.fraction(outcome, fraction)).items():
        if {method, reference} <= set(scores):
            rows.append((period, *_interval(scores[method] - scores[reference]), ""))
        else:
            rows.append((period, *[np.nan] * 3, note or "not estimable: not fitted"))
    return pd.DataFrame(rows, columns=["period", "estimate", "low", "high", "note"])


def weights(results: Results, outcome: str, fraction: float | None = None) -> pd.DataFrame:
    """period, method, fact, value: the stack's weights, averaged over repeats."""
    fits = results.fits_at(outcome, results.fraction(outcome, fraction))
    rows = [
        (period, method, fact, value)
        for period, method, found in fits[["period", "method", "facts"]].to_numpy()
        for fact, value in json.loads(found or "{}").items()
        if fact in WEIGHTS and results.role(method) != "borrowed"  # A borrowed model file may be a stack itself.
    ]
    table = pd.DataFrame(rows, columns=["period", "method", "fact", "value"])
    return table.groupby(["period", "method", "fact"], sort=False, as_index=False)["value"].mean()


def _scores(
    results: Results, outcome: str, metric: str | None, fraction: float
) -> dict[str, tuple[dict[str, Estimate], str]]:
    """For each period, the methods' scores, or why there are none."""
    few = f"not estimable: too few {results.kind(outcome).words.scarce}"
    return {
        period: (results.estimates(outcome, fraction, metric, period), "")
        if estimable(results, outcome, period)
        else ({}, few)
        for period in periods(results, outcome)
    }


def _problem(results: Results, outcome: str, method: str, fraction: float, period: str) -> str:
    fits = results.fits_at(outcome, fraction)
    problems = fits.loc[(fits["method"] == method) & (fits["period"] == period) & (fits["problem"] != ""), "problem"]
    return f"not estimable: {problems.iloc[0]}" if len(problems) else "not trained yet"


def _interval(estimate: Estimate, metric: str | None = None) -> tuple[float, ...]:
    return float(estimate.value), *map(float, estimate.interval(METRICS[metric].scale if metric else "any"))
