"""A run as the PDF may show it, under the rule of `data.disclosure`.

The report hands its exhibits a `PublicResults` in place of `Results`. The tables are the same, but their counts are
already rounded, and a score that would give a small count away is blank or has a bound. Every other score is exact.
Whatever is not listed here is refused: a new table reaches the PDF only once somebody has said how it is protected.
"""

import re
from collections.abc import Callable
from functools import cached_property, partial
from inspect import signature
from typing import Any, cast

import numpy as np
import pandas as pd

from cts_core.data.disclosure import EXACT, HIDDEN, PROTECTED, SEVERAL, Disclosure, rounded
from cts_core.evaluation.disclosure import RATES
from cts_core.report.public import cohort, monitoring, scores, sites
from cts_core.report.public.text import WITHHELD, without_counts
from cts_core.report.public.verdict import PublicVerdict
from cts_core.studies import drift
from cts_core.studies.results import INTERVAL, Results
from cts_core.studies.results.record import DrawSize, Group, TestSize

WITHOUT_COUNTS = {
    *("outcomes", "methods", "periods", "preset", "simulated", "study", "manifest", "status", "subgroup_columns"),
    *("kind", "label", "role", "metric", "metrics", "about", "fraction", "fractions", "facts", "leading", "threshold"),
}
"""What `Results` offers that holds no exact count, rate or score, and is passed on as it is."""

SCORES: dict[str, scores.Protection | None] = {
    **dict.fromkeys(["learning_curve", "differences", "wilcoxon", "by_repeat", "delong"]),
    # A regression with at most four coefficients, which ends short of the ten highest and lowest predictions.
    "calibration_curve": None,
    "performance": scores.performance,
    "roc": scores.roc,
    "precision_recall": scores.precision_recall,
    "calibration": scores.calibration,
    "histogram": scores.histogram,
    "net_benefit": scores.net_benefit,
    "at_threshold": scores.at_threshold,
}
"""The tables of one outcome's scores, each with its protection if it needs one.

They are empty where a test count is hidden, and where their `metric` is a rate of alerts, for which they have no bound.
"""

STORED: dict[str, Callable[[pd.DataFrame, Results], pd.DataFrame]] = {
    **dict.fromkeys(["relevance_models", "relevance_variables", "relevance_states"], lambda rows, _: rows),
    "codebook": lambda rows, _: rows.drop(columns="Categories"),  # "characteristics" names those that it may.
    "equations": lambda rows, _: rows.assign(
        **{name: rows[name].mask(rows["rare"]) for name in ("label", "term", "coefficient", "competing", "median")}
    ),
    "flow": cohort.flow,
    "characteristics": cohort.characteristics,
    "incidence": cohort.incidence,
    "periods": cohort.periods,
    "shift": cohort.shift,
    "monitored": monitoring.monitored,
    "checks": monitoring.checks,
    "changes": monitoring.changes,
}
"""The tables of `Results.table`, each with its protection."""


class PublicResults:
    """Stands in for `Results`, whose methods document the arguments and columns. Make one with `public`."""

    def __init__(self, exact: Results) -> None:
        self._exact = exact

    def __getattr__(self, name: str) -> Any:
        if name in WITHOUT_COUNTS:
            return getattr(self._exact, name)
        if name in SCORES:
            return partial(self._scores, name)
        raise AttributeError(f"The report may not read Results.{name} until {__name__} says how to protect it.")

    def table(self, name: str) -> pd.DataFrame:
        if name not in STORED:
            raise KeyError(f"The report may not read the table '{name}' until {__name__} says how to protect it.")
        rows = self._exact.table(name)
        return STORED[name](rows, self._exact) if len(rows) else rows

    def sizes(self, *arguments: Any, **options: Any) -> DrawSize:
        return DrawSize(*rounded(self._exact.sizes(*arguments, **options)))

    def test_size(self, *arguments: Any, **options: Any) -> TestSize:
        return TestSize(*rounded(self._exact.test_size(*arguments, **options)))

    @cached_property
    def fits(self) -> pd.DataFrame:
        return self._without_rare_names(scores.with_rounded_sizes(self._exact.fits.drop(columns="threshold")))

    def fits_at(self, *arguments: Any, **options: Any) -> pd.DataFrame:
        return self.fits.loc[self._exact.fits_at(*arguments, **options).index]

    def problems(self, outcome: str | None = None) -> pd.DataFrame:
        return self._without_rare_names(self._exact.problems(outcome))

    def estimates(
        self, outcome: str, fraction: float | None = None, metric: str | None = None, period: str | None = None
    ) -> dict[str, Any]:
        if metric in RATES or self.withholds(outcome, period):
            return {}
        return self._exact.estimates(outcome, fraction, metric, period)

    def over_outcomes(self, fraction: float | None = None, methods: Any = None, period: str | None = None) -> Any:
        rows = self._exact.over_outcomes(fraction, methods, period)
        return rows[:0] if any(self.withholds(outcome, period) for outcome in self.outcomes) else rows

    def across_sites(self, *arguments: Any, **options: Any) -> pd.DataFrame:
        rows = self._exact.across_sites(*arguments, **options)
        withheld = [outcome for outcome in self.outcomes if self.withholds(outcome)]
        return rows[~rows["outcome"].isin(withheld) & ~rows["metric"].isin(RATES)]

    def by_site(
        self, outcome: str, method: str, fraction: float | None = None, metric: str | None = None
    ) -> pd.DataFrame:
        rows = sites.by_site(self._exact.by_site(outcome, method, fraction, metric), self.rare_domains)
        return rows[:0] if metric in RATES else rows

    def verdict(self, outcome: str) -> PublicVerdict:
        return PublicVerdict.of(self._exact.verdict(outcome))

    def subgroups(
        self,
        outcome: str,
        column: str,
        fraction: float | None = None,
        methods: Any = None,
        period: str | None = None,
        threshold: float | None = None,
    ) -> pd.DataFrame:
        rows = self._exact.subgroups(outcome, column, fraction, methods, period, threshold)
        sizes = {level: self._exact.test_size(outcome, period, (column, level)) for level in rows["group"].unique()}
        return scores.subgroups(rows, sizes)

    def subgroup_gaps(
        self,
        outcome: str,
        column: str,
        fraction: float | None = None,
        methods: Any = None,
        period: str | None = None,
        threshold: float | None = None,
    ) -> pd.DataFrame:
        rows = self._exact.subgroup_gaps(outcome, column, fraction, methods, period, threshold)
        levels = {*rows["group"], *rows["reference"]}
        return scores.subgroup_gaps(rows, [name for name in levels if self.withholds(outcome, period, (column, name))])

    def withholds(self, outcome: str, period: str | None = None, group: Group | None = None) -> bool:
        """Whether these test patients get no score, because one of their counts is hidden."""
        return scores.has_hidden_count(self._exact.test_size(outcome, period, group))

    @cached_property
    def rare_domains(self) -> list[str]:
        """The periods or sites with too few local patients to be named."""
        rows = self._exact.table("periods")
        if self.study.awaits_outcomes and len(watched := self._exact.table("monitored")):
            most = watched.groupby("period")["patients"].max()  # With or without an outcome.
        elif len(rows):
            most = rows[rows["side"] == "target"].groupby("period")["patients"].max()
        else:
            most = self._exact.tested.groupby(self._domain)["patient"].nunique().drop(index="", errors="ignore")
        return list(most.index[most.between(1, SEVERAL - 1)])

    @property
    def domains(self) -> list[str]:
        return [name for name in self._exact.domains if name not in self.rare_domains]

    @property
    def _domain(self) -> str:
        return self.study.protocol.domain or "period"

    def _without_rare_names(self, rows: pd.DataFrame) -> pd.DataFrame:
        names = rows[self._domain].astype(object).mask(rows[self._domain].isin(self.rare_domains), WITHHELD)
        return rows.assign(**{self._domain: names}, problem=rows["problem"].astype(object).map(without_counts))

    def _scores(self, name: str, *arguments: Any, **options: Any) -> pd.DataFrame:
        method = getattr(self._exact, name)
        call = signature(method).bind(*arguments, **options)
        call.apply_defaults()
        given = call.arguments
        rows = method(**given)
        outcome, period, group = given["outcome"], given["period"], given.get("group")
        if rows.empty or given.get("metric") in RATES or self.withholds(outcome, period, group):
            return rows[:0]
        protect = SCORES[name]
        if protect is None:
            return scores.with_rounded_sizes(rows)
        fraction = self.fraction(outcome, given["fraction"], period)
        threshold = self.threshold(outcome) if given.get("threshold") is None else given["threshold"]
        parts = []
        for method_name, own in rows.groupby("method", sort=False):
            held = self._exact.held_out(outcome, str(method_name), fraction, period, group)
            if held:
                parts.append(protect(own, scores.Tested(held, threshold)))
        return pd.concat(parts, ignore_index=True) if parts else rows[:0]


def public(results: Results) -> Results:
    """The run with its small counts hidden, to pass to any exhibit."""
    return cast(Results, PublicResults(results))


def disclosure_of(results: Results) -> Disclosure:
    """How an exhibit should write these results' counts."""
    return PROTECTED if isinstance(results, PublicResults) else EXACT


def exact_results(results: Results) -> Results:
    """The run itself, for an exhibit that needs exact counts to decide what `disclosure_of` lets it say."""
    return results._exact if isinstance(results, PublicResults) else results


def period_name(results: Results, period: str) -> str:
    """The period's name, unless these results withhold it."""
    return WITHHELD if isinstance(results, PublicResults) and period in results.rare_domains else period


def scores_by_period(results: Results, outcome: str, metric: str | None, fraction: float | None) -> pd.DataFrame:
    """`drift.by_period`. A rate of alerts that these results withhold is blank, and has its bound as the note."""
    rows = over_periods(drift.by_period, results, outcome, metric, fraction).copy()
    if not (isinstance(results, PublicResults) and metric in RATES):
        return rows
    fraction = results.fraction(outcome, fraction)
    for at, row in rows.dropna(subset="estimate").iterrows():
        shown = results.performance(outcome, fraction, [row["method"]], row["period"])
        bound = shown.set_index("metric")["bound"][metric] if len(shown) else HIDDEN
        if bound:
            rows.loc[at, INTERVAL] = np.nan
            rows.loc[at, "note"] = bound
    return rows


def withholds(results: Results, outcome: str) -> bool:
    """Whether the outcome has no scores because a count of its test set is hidden."""
    return isinstance(results, PublicResults) and results.withholds(outcome)


def over_periods(analysis: Callable[..., Any], results: Results, *arguments: Any) -> Any:
    """Call an analysis of `studies.drift`, and take the rare periods out of its list or table.

    These read patients' rows, so they get the exact results. They give no count, and score no period with a hidden one.
    """
    if not isinstance(results, PublicResults):
        return analysis(results, *arguments)
    found, rare = analysis(results._exact, *arguments), results.rare_domains
    if isinstance(found, pd.DataFrame):
        return found[~found["period"].isin(rare)]
    return [period for period in found if period not in rare]


def without_rare_periods(results: Results, text: str) -> str:
    """The text without the names of the periods that these results withhold."""
    if not isinstance(results, PublicResults):
        return text
    for period in results.rare_domains:
        text = re.sub(rf"(?<![\w.-]){re.escape(period)}(?![\w-]|\.\d)", WITHHELD, text)
    return text
