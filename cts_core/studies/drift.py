"""Whether a model is ageing, and what repairs it: the tables and the finding of a study by period."""

import json
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import ndtri, pdtr

from cts_core.data.disclosure import LARGEST_HIDDEN
from cts_core.data.periods import SOURCE, before
from cts_core.errors import InputError
from cts_core.methods.gbm import SOURCE_ERROR, SOURCE_SCORE, WEIGHTS
from cts_core.stats.comparisons import Contest
from cts_core.stats.estimates import ALPHA, Estimate
from cts_core.stats.metrics import METRICS
from cts_core.studies.results import NOT_ESTIMABLE, Results

_CALIBRATED = np.log(1.1)
"""Observed and expected within a tenth of each other are no drift, however sure the difference."""
_NEGLIGIBLE = 0.01
_FEWEST = LARGEST_HIDDEN + 1
"""The test patients of each class that a period needs. With fewer, its score would reveal a hidden count."""
_TAIL = ALPHA / 2 / 4
"""Four looks share one chance of a false alarm: level and ranking, each in the latest period and the later half."""

Change = Literal["changed", "none seen", "unknown"]


@dataclass(frozen=True)
class Finding:
    """Plain text without patient counts. It may hold the user's names for the periods."""

    headline: str
    details: tuple[str, ...] = ()
    calibration: Change = "unknown"
    """Whether the level of the source model's predictions is now off."""
    discrimination: Change = "unknown"
    """Whether it does worse than in its own cross-validation: in AUROC, or in mean absolute error."""

    @property
    def text(self) -> str:
        return " ".join([self.headline, *self.details])

    def __str__(self) -> str:
        return self.text


def estimable(results: Results, outcome: str, period: str) -> bool:
    """Whether the period's test patients have enough events, and enough without."""
    tested = results.tested[(results.tested["outcome"] == outcome) & (results.tested["period"] == period)]
    kinds = [tested[tested["truth"] == label] for label in (0, 1)] if results.binary(outcome) else [tested]
    return all(kind["patient"].nunique() >= _FEWEST for kind in kinds)


def periods(results: Results, outcome: str) -> list[str]:
    """Every period that was to be tested, those in which the outcome is never known included."""
    results.binary(outcome)
    if results.study.protocol.domain != "period":
        raise InputError('This run is not divided into periods. Run a study with kind = "by-period" under [protocol].')
    table = results.table("periods")
    return list(table.loc[(table["outcome"] == outcome) & (table["side"] == "target"), "period"])[
        results.study.protocol.replay :
    ]


def unchanged_method(results: Results) -> str | None:
    """The method that shows the source model as it ages. One that knows its own score on the source is preferred."""
    borrowed = [method for method in results.methods if results.role(method) == "borrowed"]
    return min(borrowed, key=lambda method: not _facts(results, None, method, SOURCE_SCORE), default=None)


def source_score(results: Results, outcome: str) -> tuple[float, float] | None:
    """That model's cross-validated AUROC or mean absolute error on the source, and its standard error, if known."""
    old = unchanged_method(results) or ""
    scores, errors = (_facts(results, outcome, old, fact) for fact in (SOURCE_SCORE, SOURCE_ERROR))
    return (scores[0], errors[0]) if scores else None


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
        for period, method, facts in fits[["period", "method", "facts"]].to_numpy()
        for fact, value in json.loads(facts or "{}").items()
        if fact in WEIGHTS and results.role(method) != "borrowed"  # A borrowed model file may be a stack itself.
    ]
    table = pd.DataFrame(rows, columns=["period", "method", "fact", "value"])
    return table.groupby(["period", "method", "fact"], sort=False, as_index=False)["value"].mean()


def finding(results: Results, outcome: str | None = None, fraction: float | None = None) -> Finding:
    """Whether the source model still fits the latest periods, and which update helps, in words."""
    outcome = outcome or results.outcomes[0]
    every, old = periods(results, outcome), unchanged_method(results)
    if old is None:
        return Finding(
            "This study holds no unchanged source model, so it cannot show one ageing.",
            ("Choose the early periods as the source, and add “Source trees, unchanged” (transported-gbm).",),
        )
    case = _Case(results, outcome, old, results.fraction(outcome, fraction))
    left_out = [period for period in every if not estimable(results, outcome, period)]
    if len(left_out) == len(every):
        needed = f"{_FEWEST} test patients" + (" with the event, and as many without" * case.binary)
        advice = f"A period needs at least {needed}. Use longer periods, a larger test share, or more patients."
        return Finding("No period has enough test patients to show whether the model is ageing.", (advice,))
    if not case.scored:
        problems = results.problems(outcome)
        reasons = tuple(problems.loc[problems["method"] == old, "problem"].unique())
        return Finding(f"The source model {'could not be scored' if reasons else 'has not been scored yet'}.", reasons)
    level, ranking, missed = case.level(), case.ranking(), case.missing_events(left_out)
    if level.change == ranking.change == "changed":
        headline = f"{level.claim} It also {ranking.claim.removeprefix(case.name + ' now ')}"
    elif "changed" in (level.change, ranking.change):
        headline = level.claim if level.change == "changed" else ranking.claim
    else:
        headline = missed or "No drift is detectable."
    details = [level.evidence, ranking.evidence, case.gain(), missed * (missed != headline)]
    if left_out:
        details.append(f"Left out for too few {'events' if case.binary else 'patients'}: {', '.join(left_out)}.")
    if results.status["state"] != "finished":
        details.append("Training is not finished, so this may change.")
    return Finding(headline, tuple(filter(None, details)), "changed" if missed else level.change, ranking.change)


@dataclass(frozen=True)
class _Look:
    change: Change
    evidence: str
    claim: str = ""


class _Case:
    """The source model of one outcome, looked at in the latest period and in the later half of the periods."""

    def __init__(self, results: Results, outcome: str, old: str, fraction: float) -> None:
        self.results, self.outcome, self.old, self.fraction = results, outcome, old, fraction
        self.binary, self.main = results.binary(outcome), results.metric(outcome)
        self.scored = [name for name, (found, _) in _scores(results, outcome, None, fraction).items() if old in found]
        self.spans = [self.scored[-1:], self.scored[(len(self.scored) - 1) // 2 :]]
        table = results.table("periods")
        self.source = table[(table["outcome"] == outcome) & (table["side"] == "source")].set_index("period")
        years = self.source.index[(self.source.index != SOURCE) & (self.source["stays"] > 0)].to_numpy()
        earlier = len(years) and self.scored and before(years, self.scored[0]).all()
        self.name = f"The {_span(list(years))} model" if earlier else "The source model"

    def over(self, span: list[str], metric: str) -> dict[str, Estimate]:
        """The mean over these periods, for each method that has a score in all of them."""
        found = [self.results.estimates(self.outcome, self.fraction, metric, period) for period in span]
        methods = [method for method in self.results.methods if all(method in each for each in found)]
        return {method: Estimate.mean([each[method] for each in found]) for method in methods}

    def level(self) -> _Look:
        """The source's own event rate is uncertain too, and a model that inherits that error has not drifted."""
        metric = "observed_expected" if self.binary else "bias"
        mean, error = self.source.loc[SOURCE, ["mean", "error"]] if len(self.source) else (1.0, 0.0)
        for span in self.spans:
            scores = self.over(span, metric)
            if (old := scores.get(self.old)) is None:
                return _Look("unknown", "")
            if self.binary:
                off, reach = self._off(old), old.margin(_TAIL) / max(float(old.value), 1e-9)
                changed = off > max(_widened(reach, error / mean), _CALIBRATED)
            else:
                typical = self.over(span, "mae")[self.old].value
                changed = self._off(old) > max(_widened(old.margin(_TAIL), error), typical / 10)
            quantity = "ratio of observed to expected events" if self.binary else "mean error"
            evidence = f"In {_span(span)} its {quantity} is {_quoted(old, metric, 2)}"
            if changed:
                return self._miscalibrated(scores, metric, evidence)
        return _Look("none seen", f"The level of the model's predictions is not clearly off: i{evidence[1:]}.")

    def _off(self, level: Estimate) -> float:
        return abs(float(np.log(max(float(level.value), 1e-9)) if self.binary else level.value))

    def _miscalibrated(self, scores: dict[str, Estimate], metric: str, evidence: str) -> _Look:
        value = float(scores[self.old].value)
        fault = (
            _share_predicted(1 / value)
            if self.binary
            else f"{abs(value):.3g} too {'high' if value > 0 else 'low'} on average"
        )
        updates = [method for method in scores if self.results.role(method) != "borrowed"]
        if not updates:
            return _Look("changed", f"{evidence}.", f"{self.name} now predicts {fault}.")
        # The simplest kind of update, and not whichever did best on these very patients.
        repair = min(updates, key=lambda method: ["recalibrated", "adapted", "local"].index(self.results.role(method)))
        repaired = 1 - self._off(scores[repair]) / self._off(scores[self.old])
        amount = "most" if repaired > 2 / 3 else "part" if repaired > 1 / 4 else "little"
        how = "recalibration" if self.results.role(repair) == "recalibrated" else "updating it"
        after = f"{evidence}; with “{self.results.label(repair)}” it is {_quoted(scores[repair], metric, 2)}."
        return _Look("changed", after, f"{self.name} now predicts {fault}; {how} repairs {amount} of that.")

    def missing_events(self, left_out: list[str]) -> str:
        """A period can be too short of events to score just because they have stopped, or stopped being recorded."""
        if not (self.binary and left_out):
            return ""
        rows = self.results.predictions
        rows = rows[(rows["outcome"] == self.outcome) & (rows["method"] == self.old) & rows["period"].isin(left_out)]
        rows = rows[(rows["fraction"] == self.fraction) & (rows["repeat"] == 0)]
        sums = rows.groupby("period", observed=True)[["truth", "prediction"]].sum()
        # Under half of those expected, beyond chance.
        short = sums.index[pdtr(sums["truth"], sums["prediction"] / 2) < _TAIL / len(left_out)]
        if short.empty:
            return ""
        named = ", ".join(period for period in left_out if period in short)
        return f"{self.name} expects far more events than were recorded in {named}. Check how the outcome was recorded."

    def ranking(self) -> _Look:
        own = source_score(self.results, self.outcome)
        label, sign = "AUROC" if self.binary else "mean absolute error", METRICS[self.main].sign
        if not own:
            score = _quoted(self.over(self.spans[-1], self.main)[self.old], self.main, 3)
            return _Look(
                "unknown", f"Its {label} is {score}. Its score on the source is not known, so no loss can be measured."
            )
        for span in self.spans:
            now = self.over(span, self.main)[self.old]
            lost = sign * (own[0] - float(now.value))
            evidence = (
                f"its {label} in {_span(span)} is {_quoted(now, self.main, 3)}, "
                f"against {own[0]:.3f} in cross-validation on the source."
            )
            if lost > max(_widened(now.margin(_TAIL), own[1]), _NEGLIGIBLE * (1 if self.binary else 5 * own[0])):
                claim = "ranks patients less well than it did" if self.binary else "errs by more than it did"
                helps = "an update does better" if self._contest()[0] else "no update here is clearly better"
                return _Look("changed", f"I{evidence[1:]}", f"{self.name} now {claim}; {helps}.")
        return _Look(
            "none seen", f"No loss of {'discrimination' if self.binary else 'accuracy'} is detectable: {evidence}"
        )

    def gain(self) -> str:
        return self._contest()[1]

    def _contest(self) -> tuple[bool, str]:
        """Whether some retraining beats the unchanged model in the later periods, and a sentence that says so."""
        sign, span = METRICS[self.main].sign, self.spans[-1]
        scores = {method: score * sign for method, score in self.over(span, self.main).items()}
        # Recalibration cannot change a ranking.
        still = ("borrowed", "recalibrated") if self.binary else ("borrowed",)
        updates = {method: score for method, score in scores.items() if self.results.role(method) not in still}
        if not updates:
            return False, ""
        found = Contest(updates, {self.old: scores[self.old]})
        change = "changes AUROC by" if self.binary else "lowers the mean absolute error by"
        size = f"{found.gain:{'+' * self.binary}z.3f} ({found.low:z.3f} to {found.high:z.3f})"
        best = f"“{self.results.label(found.challenger)}”, {change} {size}"
        if found.low > 0:
            return True, f"Retraining helps in {_span(span)}: the best update, {best}."
        return False, f"Retraining shows no clear gain in {_span(span)}: the best update, {best}."


def _scores(
    results: Results, outcome: str, metric: str | None, fraction: float
) -> dict[str, tuple[dict[str, Estimate], str]]:
    """For each period, the methods' scores, or why there are none."""
    few = NOT_ESTIMABLE if results.binary(outcome) else "not estimable: too few patients"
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


def _facts(results: Results, outcome: str | None, method: str, fact: str) -> list[float]:
    fits = results.fits_at(outcome)
    found = (json.loads(facts or "{}") for facts in fits.loc[fits["method"] == method, "facts"].unique())
    return [facts[fact] for facts in found if fact in facts]


def _widened(margin: np.ndarray | float, error: float) -> float:
    """A margin of error at `_TAIL` that also allows for an independent standard error."""
    return float(np.hypot(margin, -ndtri(_TAIL) * error))


def _interval(estimate: Estimate, metric: str | None = None) -> tuple[float, ...]:
    return float(estimate.value), *map(float, estimate.interval(METRICS[metric].scale if metric else "any"))


def _quoted(estimate: Estimate, metric: str, decimals: int) -> str:
    return "{:z.{n}f} (95% interval {:z.{n}f} to {:z.{n}f})".format(*_interval(estimate, metric), n=decimals)


def _span(names: list[str]) -> str:
    dash = " to " if "-" in names[0] else "–"
    return names[0] if len(names) == 1 else f"{names[0]}{dash}{names[-1]}"


def _share_predicted(share: float) -> str:
    if share > 1:
        return f"{share:.1f} times as many events as occur"
    return f"{'about half' if abs(share - 0.5) <= 0.04 else f'only {share:.0%}'} of the events that occur"
