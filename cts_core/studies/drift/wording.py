"""The finding of a study by period, in words. It holds no count, and no score that rests on a hidden one."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from cts_core.data.periods import SOURCE, before
from cts_core.stats.estimates import Estimate
from cts_core.stats.sequential import CHARTS
from cts_core.studies.drift.assessment import Assessment, ModelStatus, assess
from cts_core.studies.drift.inputs import ALERT_RATE, FEED_FAULTS, PREDICTIONS
from cts_core.studies.drift.scores import FEWEST, card, estimable, periods, source_score
from cts_core.studies.results import Results
from cts_core.wording import first_few, joined

Detection = Literal["changed", "none seen", "unknown"]
CHANGE_WORDS = {
    "blank": "Blank or impossible",
    "scale": "On another scale",
    "range": "With values far out of range",
    "category": "With new categories",
    "recorded": "Recorded more often",
    "shift": "Distributed differently",
}
_AS_CHANGE: dict[str, Detection] = {"alarm": "changed", "clear": "none seen", "unknown": "unknown"}
_QUANTITIES = {"observed_expected": "ratio of observed to expected events", "bias": "mean error"}
_ADVICE = {
    "recalibrate": "Recalibrate the model on the recent patients.",
    "update": "Update the model on the recent patients: recalibration cannot mend this.",
    "review the patients": "Find out why the patients have changed, and watch their outcomes.",
}


@dataclass(frozen=True)
class DriftFinding:
    """Plain text without patient counts. It may hold the user's names for the periods and variables."""

    headline: str
    details: tuple[str, ...] = ()
    calibration: Detection = "unknown"
    """Whether the level of the source model's predictions is now off."""
    discrimination: Detection = "unknown"
    """Whether it does worse than its reference: in AUROC, or in mean absolute error."""
    inputs: Detection = "unknown"
    status: ModelStatus = "too early to say"
    advice: str = ""
    """What to do, in one sentence."""

    @property
    def alarm(self) -> bool:
        """Whether an alarm is on in the latest period."""
        return "changed" in (self.inputs, self.calibration, self.discrimination)

    @property
    def text(self) -> str:
        return " ".join(filter(None, [self.headline, self.advice, *self.details]))

    def __str__(self) -> str:
        return self.text


def finding(results: Results, outcome: str | None = None, fraction: float | None = None) -> DriftFinding:
    """Whether the source model still fits the latest period, and what to do if it does not.

    Args:
        results: A study by period.
        outcome: By default, the first.
        fraction: The share of local patients from which the updates learnt; by default, the largest.
    """
    outcome = outcome or results.outcomes[0]
    state = assess(results, outcome)
    if state.method is None:
        return DriftFinding(
            "This study holds no unchanged source model, so it cannot show one ageing.",
            ("Choose the early periods as the source, and add “Source trees, unchanged” (transported-gbm).",),
        )
    if state.checks.empty:
        problems = results.problems(outcome)
        reasons = tuple(problems.loc[problems["method"] == state.method, "problem"].unique())
        return DriftFinding(
            f"The source model {'could not be scored' if reasons else 'has not been scored yet'}.", reasons
        )
    return _Words(results, outcome, state, results.fraction(outcome, fraction)).finding()


def interval(check: pd.Series, value: str = "value", error: str = "error") -> tuple[float, float, float]:
    """A row of `Assessment.checks` as an estimate with its 95% interval."""
    estimate, margin = check[value], 1.96 * check[error]
    if check["metric"] == "auroc":
        return estimate, max(estimate - margin, 0), min(estimate + margin, 1)
    if CHARTS[check["metric"]].ratio:  # A count's square root has the same error whatever its mean.
        return estimate, max(np.sqrt(estimate) - margin / 2, 0) ** 2, (np.sqrt(estimate) + margin / 2) ** 2
    return estimate, estimate - margin, estimate + margin


def shareable(results: Results, outcome: str, since: str, until: str) -> bool:
    """Whether a score over these periods rests on enough patients of each class to be shown outside."""
    rows = assess(results, outcome).monitored
    if rows.empty:
        return estimable(results, outcome, since) or estimable(results, outcome, until)
    rows = rows.set_index("period").loc[since:until].query("due")
    known = rows["known"].sum()
    if not results.kind(outcome).link.is_risk:
        return bool(known >= FEWEST)
    events = rows["events"].sum()
    return bool(min(events, known - events) >= FEWEST)


def span(first: str, last: str) -> str:
    return first if first == last else f"{first}{' to ' if '-' in first else '–'}{last}"


@dataclass(frozen=True, eq=False)
class _Words:
    results: Results
    outcome: str
    state: Assessment
    fraction: float

    def finding(self) -> DriftFinding:
        state, status = self.state, self.state.status()
        level, ranking = state.check("calibration"), state.check("discrimination")
        claims = {
            "risks off": self._level_claim(level) if level["state"] == "alarm" else "",
            "ranking worse": self._ranking_claim() if ranking["state"] == "alarm" else "",
            "inputs changed": self._inputs_claim(),
            "too early to say": "It is too early to say whether the model has drifted." if not state.remedy() else "",
        }
        headline = claims.pop(status, "No drift is detectable.")
        details = [claims.get(each, "") for each in ("risks off", "ranking worse")]
        details += [*self._inputs(), self._level(level), self._ranking(ranking), *self._caveats()]
        inputs = "changed" if len(state.changed()) else _AS_CHANGE[state.check("inputs")["state"]]
        changes = _AS_CHANGE[level["state"]], _AS_CHANGE[ranking["state"]], inputs
        return DriftFinding(headline, tuple(filter(None, details)), *changes, status, self._advice())

    @property
    def _name(self) -> str:
        table = self.results.table("periods")
        source = table[(table["outcome"] == self.outcome) & (table["side"] == "source") & (table["stays"] > 0)]
        years = source.loc[source["period"] != SOURCE, "period"].to_numpy()
        if len(years) and before(years, self.state.checks["period"].iloc[0]).all():
            return f"The {span(years[0], years[-1])} model"
        return "The source model" if self._tries_updates else "The model"

    def _advice(self) -> str:
        remedy, changed = self.state.remedy(), self.state.changed()
        if remedy == "mend the feed":
            names = _quoted_names(changed.loc[changed["kind"].isin(FEED_FAULTS), "variable"])
            return f"Mend the feed of {names} first: no update of the model repairs that."
        if remedy == "recalibrate" and self.state.check("calibration")["value"] == 0:
            return "Check how the outcome is recorded."
        if self._tries_updates:  # Where updates were tried, the verdict chooses among them.
            return self.results.verdict(self.outcome, self.fraction).headline
        if remedy:
            return _ADVICE[remedy]
        return "Keep using it." if self.state.status() == "fine" else "Check again with the next export."

    def _inputs_claim(self) -> str:
        changed = self.state.changed()
        named = changed[~changed["variable"].isin([PREDICTIONS, ALERT_RATE])]
        if named.empty:
            return f"{self._name}'s predictions are distributed differently in {self.state.period}."
        return f"{self._name}'s inputs have changed in {self.state.period}: {_quoted_names(named['variable'])}."

    def _inputs(self) -> list[str]:
        if (changed := self.state.changed()).empty:
            clear = self.state.check("inputs")["state"] == "clear"
            return [f"No change that matters shows in its inputs in {self.state.period}." if clear else ""]
        own = changed["variable"].replace({PREDICTIONS: "the predictions", ALERT_RATE: "the alerts"})
        groups = own.groupby(changed["kind"], sort=False)
        return [f"{CHANGE_WORDS[str(kind)]} in {self.state.period}: {first_few(names, 12)}." for kind, names in groups]

    def _level_claim(self, check: pd.Series) -> str:
        value, reference = check["value"], check["reference"]
        if not CHARTS[check["metric"]].ratio:
            way = "higher" if value > reference else "lower"
            return f"{self._name} now runs {abs(value - reference):.2g} {way} than it did{self._repair(check)}."
        if self._baseline:
            return f"{self._name}'s risks now run {'higher' if value < reference else 'lower'} than in the baseline."
        if not self._shareable(check):
            way = "more" if value < 1 else "fewer"
            return f"{self._name} expects far {way} events than were recorded in {self._span(check)}."
        if value < 1:
            return f"{self._name} now predicts {1 / value:.1f} times as many events as occur{self._repair(check)}."
        share = "about half" if abs(1 / value - 0.5) <= 0.04 else f"only {1 / value:.0%}"
        return f"{self._name} now predicts {share} of the events that occur{self._repair(check)}."

    def _repair(self, check: pd.Series) -> str:
        """How much of the miscalibration is left after the update that the verdict chooses, in the same periods."""
        results, old = self.results, self.state.method
        update = results.verdict(self.outcome, self.fraction).method if self._tries_updates else None
        if not update or results.role(update) == "borrowed":
            return ""
        names = list(dict.fromkeys(self.state.checks["period"]))
        names = [each for each in names[names.index(check["since"]) :] if each in results.periods]
        found = [results.estimates(self.outcome, self.fraction, check["metric"], each) for each in names]
        if not (found := [each for each in found if {old, update} <= each.keys()]):
            return ""
        means = np.array([Estimate.mean([each[name] for each in found]).value for name in (old or "", update)])
        was, left = np.abs(np.log(means.clip(1e-9)) if CHARTS[check["metric"]].ratio else means)
        amount = "most" if left < was / 3 else "part" if left < was * 3 / 4 else "little"
        how = "recalibration" if results.role(update) == "recalibrated" else "updating it"
        return f"; {how} repairs {amount} of that"

    def _ranking_claim(self) -> str:
        ranks = self.results.about(self.outcome).sign > 0
        return f"{self._name} now {'ranks patients less well' if ranks else 'errs by more'} than it did."

    def _level(self, check: pd.Series) -> str:
        if not check["since"]:
            return (
                "Its calibration cannot be judged yet." if self._has_risks else "A score in points has no calibration."
            )
        quoted = self._quoted(check, _QUANTITIES[check["metric"]], 2)
        if self._baseline or not CHARTS[check["metric"]].ideal:
            quoted += f", against {check['reference']:z.2f} {self._reference}"
        return f"{quoted}.{self._standing(check)}"

    def _ranking(self, check: pd.Series) -> str:
        measure, own = self.results.kind(self.outcome).words.measure, source_score(self.results, self.outcome)
        where = "on its card" if card(self.results, self.state.method or "") else "in cross-validation on the source"
        if not check["since"]:
            return f"Its {measure} cannot be judged yet" + (f"; {where} it is {own.value:.3f}." if own else ".")
        text = f"{self._quoted(check, measure, 3)}, against {check['reference']:.3f} {self._reference}"
        if own and round(own.value, 3) != round(check["reference"], 3):
            text += f" ({own.value:.3f} {where})"
        elif own and not self._baseline:
            text = text.removesuffix("before") + where
        return f"{text}.{self._standing(check)}"

    def _quoted(self, check: pd.Series, quantity: str, decimals: int) -> str:
        lead = f"In {self._span(check)}" if check["since"] == check["until"] else f"Over {self._span(check)} together"
        if not self._shareable(check):
            return f"{lead} its {quantity} rests on too few {self.results.kind(self.outcome).words.scarce} to quote"
        numbers = "{:z.{n}f} (95% interval {:z.{n}f} to {:z.{n}f})".format(*interval(check), n=decimals)
        return f"{lead} its {quantity} is {numbers}"

    def _standing(self, check: pd.Series) -> str:
        if check["state"] == "alarm":
            return f" The alarm has been on since {self.state.first_alarm(check['kind'])}."
        doubtful = check["state"] == "unknown" and check["until"] == self.state.period
        return " That cannot rule out a change." if doubtful else ""

    @property
    def _reference(self) -> str:
        return "in the baseline" if self._baseline else "before"

    def _caveats(self) -> list[str]:
        results, rows, found = self.results, self.state.monitored, []
        if len(rows) and len(waiting := rows.loc[~rows["due"], "period"]):
            found.append(f"Not judged by outcomes, as they are incomplete or not yet due: {_listed(list(waiting))}.")
        if len(rows) and (rows["predicted"] < rows["stays"]).any():
            found.append("Stays that the model has learnt from, or cannot predict, are left out of these figures.")
        few = [each for each in periods(results, self.outcome) if not estimable(results, self.outcome, each)]
        if few and self._tries_updates:
            scarce = results.kind(self.outcome).words.scarce
            found.append(f"The methods are not compared, for too few {scarce}, in {_listed(few)}.")
        if results.status["state"] != "finished":
            found.append("Training is not finished, so this may change.")
        elif rows.empty:
            found.append("This run is from before CTS checked inputs. Run it again for those checks.")
        return found

    @property
    def _tries_updates(self) -> bool:
        return self.results.study.protocol.trains

    @property
    def _baseline(self) -> bool:
        return bool(len(self.state.monitored) and self.state.monitored["baseline"].any())

    @property
    def _has_risks(self) -> bool:
        return self.state.monitored.empty or bool(self.state.monitored["mean"].notna().any())

    def _shareable(self, check: pd.Series) -> bool:
        return shareable(self.results, self.outcome, check["since"], check["until"])

    def _span(self, check: pd.Series) -> str:
        return span(check["since"], check["until"])


def _quoted_names(names: pd.Series) -> str:
    return first_few((f"“{name}”" for name in names), 3)


def _listed(names: list[str]) -> str:
    return joined(names) if len(names) <= 4 else f"{len(names)} periods from {names[0]} to {names[-1]}"
