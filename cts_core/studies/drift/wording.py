"""The finding of a study by period, in words. It holds no count, and no score that rests on a hidden one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from cts_core.data.periods import SOURCE, before
from cts_core.issues import Issue
from cts_core.message_columns import messages_in
from cts_core.messages import Column, Domain, Listing, Message, Score, Setting, Slot, Value, Wording
from cts_core.stats.estimates import Estimate
from cts_core.stats.sequential import CHARTS
from cts_core.studies.drift.assessment import Assessment, ModelStatus, assess
from cts_core.studies.drift.inputs import ALERT_RATE, FEED_FAULTS, PREDICTIONS
from cts_core.studies.drift.scores import FEWEST, card, estimable, periods, source_score
from cts_core.studies.results.declared import statement
from cts_core.studies.results.record import Record
from cts_core.studies.results.stored import remembered
from cts_core.studies.results.verdict import verdict_on

Detection = Literal["changed", "none seen", "unknown"]
CHANGE_WORDS = {
    "blank": "Blank or impossible",
    "scale": "On another scale",
    "range": "With values far out of range",
    "category": "With new categories",
    "recorded": "Recorded more often",
    "shift": "Distributed differently",
}
_OUTPUTS = {PREDICTIONS: "the predictions", ALERT_RATE: "the alerts"}
_AS_CHANGE: dict[str, Detection] = {"alarm": "changed", "clear": "none seen", "unknown": "unknown"}
_QUANTITIES = {"observed_expected": "ratio of observed to expected events", "bias": "mean error"}
_ADVICE = {
    "recalibrate": "Recalibrate the model on the recent patients.",
    "update": "Update the model on the recent patients: recalibration cannot mend this.",
    "review the patients": "Find out why the patients have changed, and watch their outcomes.",
}


@dataclass(frozen=True)
class DriftFinding:
    """It holds no count of patients. It may hold the user's names for the periods and variables."""

    headline: Message
    details: tuple[Message, ...] = ()
    calibration: Detection = "unknown"
    """Whether the level of the source model's predictions is now off."""
    discrimination: Detection = "unknown"
    """Whether it does worse than its reference: in AUROC, or in mean absolute error."""
    inputs: Detection = "unknown"
    status: ModelStatus = "too early to say"
    advice: Message = Message()
    """What to do, in one sentence."""
    checked: bool = False
    """Whether there is an unchanged model, with scores to judge it by."""
    doubts_data: bool = False
    """Whether the advice is to mend or check the data, which no update of the model can replace."""

    def worded(self, wording: Wording) -> Self:
        details = tuple(map(wording.fixed, self.details))
        return replace(self, headline=wording.fixed(self.headline), details=details, advice=wording.fixed(self.advice))

    @property
    def alarm(self) -> bool:
        """Whether an alarm is on in the latest period."""
        return "changed" in (self.inputs, self.calibration, self.discrimination)

    @property
    def text(self) -> str:
        return " ".join(filter(None, [self.headline, self.advice, *self.details]))

    def __str__(self) -> str:
        return self.text


@statement
@remembered
def finding(results: Record, outcome: str | None = None, fraction: float | None = None) -> DriftFinding:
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
            Message("This study holds no unchanged source model, so it cannot show one ageing."),
            (Message("Choose the early periods as the source, and add “Source trees, unchanged” (transported-gbm)."),),
        )
    if state.checks.empty:
        fits = results.fits_at(outcome)
        failed = fits[(fits["method"] == state.method) & (fits["problem"] != "")]
        reasons = tuple(dict.fromkeys(messages_in(failed, "problem")))
        headline = "The source model could not be scored." if reasons else "The source model has not been scored yet."
        return DriftFinding(Message(headline), reasons)
    return _Words(results, outcome, state, results.fraction(outcome, fraction)).finding()


def interval(check: pd.Series, value: str = "value", error: str = "error") -> tuple[float, float, float]:
    """A row of `Assessment.checks` as an estimate with its 95% interval."""
    estimate, margin = check[value], 1.96 * check[error]
    if check["metric"] == "auroc":
        return estimate, max(estimate - margin, 0), min(estimate + margin, 1)
    if CHARTS[check["metric"]].ratio:  # A count's square root has the same error whatever its mean.
        return estimate, max(np.sqrt(estimate) - margin / 2, 0) ** 2, (np.sqrt(estimate) + margin / 2) ** 2
    return estimate, estimate - margin, estimate + margin


def shareable(results: Record, outcome: str, since: str, until: str) -> bool:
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


def span(first: str, last: str) -> Message:
    if first == last:
        return Message("{period}", period=Domain(first))
    return Message("{first} to {last}" if "-" in first else "{first}–{last}", first=Domain(first), last=Domain(last))


def change_issue(change: pd.Series) -> Issue:
    """A row of `Assessment.changes` as a warning. Its cause is what was seen, and is empty if that is not known."""
    if np.isnan(change["now"]):
        seen = ""
    elif change["kind"] in ("scale", "shift"):
        seen = "median {now:.3g}, usually {usual:.3g}"
    elif change["kind"] in ("blank", "recorded"):
        seen = "{now:.0%} blank, usually {usual:.0%}"
    else:
        seen = "{now:.0%} of the values, usually {usual:.0%}"
    cause = Message(seen, now=Value(change["now"]), usual=Value(change["usual"]))
    return Issue(change["kind"], cause, (change["variable"],), stops=False)


@dataclass(frozen=True, eq=False)
class _Words:
    results: Record
    outcome: str
    state: Assessment
    fraction: float

    def finding(self) -> DriftFinding:
        state = self.state
        status = state.status()
        level = state.check("calibration")
        ranking = state.check("discrimination")
        too_early = Message("It is too early to say whether the model has drifted.")
        claims = {
            "risks off": self._level_claim(level) if level["state"] == "alarm" else Message(),
            "ranking worse": self._ranking_claim() if ranking["state"] == "alarm" else Message(),
            "inputs changed": self._inputs_claim(),
            "too early to say": Message() if state.remedy() else too_early,
        }
        headline = claims.pop(status, Message("No drift is detectable."))
        details = [claims[other] for other in ("risks off", "ranking worse") if other in claims]
        details += [*self._inputs(), self._level(level), self._ranking(ranking), *self._caveats()]
        about_data = self._advice_on_data()
        return DriftFinding(
            headline=headline,
            details=tuple(filter(None, details)),
            calibration=_AS_CHANGE[level["state"]],
            discrimination=_AS_CHANGE[ranking["state"]],
            inputs="changed" if len(state.changed()) else _AS_CHANGE[state.check("inputs")["state"]],
            status=status,
            advice=about_data or self._advice_on_model(),
            checked=True,
            doubts_data=bool(about_data),
        )

    @property
    def _model(self) -> Message:
        sizes = self.results.table("periods")
        source = sizes[(sizes["outcome"] == self.outcome) & (sizes["side"] == "source") & (sizes["stays"] > 0)]
        years = source.loc[source["period"] != SOURCE, "period"].to_numpy()
        if len(years) and before(years, self.state.checks["period"].iloc[0]).all():
            return Message("The {years} model", years=span(years[0], years[-1]))
        return Message("The source model" if self._tries_updates else "The model")

    def _say(self, *parts: str, **values: Slot) -> Message:
        """A message that may name the `{model}` and the latest `{period}`."""
        return Message(*parts, model=self._model, period=Domain(self.state.period), **values)

    def _advice_on_data(self) -> Message:
        remedy = self.state.remedy()
        if remedy == "mend the feed":
            changed = self.state.changed()
            faulty = _quoted_names(changed.loc[changed["kind"].isin(FEED_FAULTS), "variable"])
            return Message("Mend the feed of {faulty} first: no update of the model repairs that.", faulty=faulty)
        if remedy == "recalibrate" and self.state.check("calibration")["value"] == 0:
            return Message("Check how the outcome is recorded.")
        return Message()

    def _advice_on_model(self) -> Message:
        if self._tries_updates:  # Where updates were tried, the verdict chooses among them.
            return verdict_on(self.results, self.outcome, self.fraction).headline
        if remedy := self.state.remedy():
            return Message(_ADVICE[remedy])
        return Message("Keep using it." if self.state.status() == "fine" else "Check again with the next export.")

    def _inputs_claim(self) -> Message:
        changed = self.state.changed()
        named = changed[~changed["variable"].isin([PREDICTIONS, ALERT_RATE])]
        if named.empty:
            return self._say("{model}'s predictions are distributed differently in {period}.")
        return self._say("{model}'s inputs have changed in {period}: {names}.", names=_quoted_names(named["variable"]))

    def _inputs(self) -> list[Message]:
        issues = [change_issue(change) for _, change in self.state.changed().iterrows()]
        if not issues and self.state.check("inputs")["state"] == "clear":
            return [self._say("No change that matters shows in its inputs in {period}.")]
        names: dict[str, list[Slot]] = {}
        for issue in issues:
            (variable,) = issue.columns
            names.setdefault(issue.code, []).append(_OUTPUTS.get(variable, Column(variable)))
        return [
            self._say("{change} in {period}: {names:bare}.", change=CHANGE_WORDS[code], names=Listing(names[code], 12))
            for code in names
        ]

    def _level_claim(self, check: pd.Series) -> Message:
        value = check["value"]
        reference = check["reference"]
        if not CHARTS[check["metric"]].ratio:
            way = "higher" if value > reference else "lower"
            claim = self._say(
                "{model} now runs {gap:.2g} {way} than it did", gap=Score(abs(value - reference)), way=way
            )
        elif self._baseline:
            way = "higher" if value < reference else "lower"
            return self._say("{model}'s risks now run {way} than in the baseline.", way=way)
        elif not self._shareable(check):
            way = "more" if value < 1 else "fewer"
            when = span(check["since"], check["until"])
            return self._say("{model} expects far {way} events than were recorded in {when}.", way=way, when=when)
        elif value < 1:
            claim = self._say("{model} now predicts {times:.1f} times as many events as occur", times=Score(1 / value))
        else:
            share = "about half" if abs(1 / value - 0.5) <= 0.04 else "only {share:.0%}"
            claim = self._say("{model} now predicts", share, "of the events that occur", share=Score(1 / value))
        return Message(claim, self._repair(check), ".")

    def _repair(self, check: pd.Series) -> Message:
        """How much of the miscalibration is left after the update that the verdict chooses, in the same periods."""
        results = self.results
        unchanged = self.state.method or ""
        update = verdict_on(results, self.outcome, self.fraction).method if self._tries_updates else None
        if not update or results.role(update) == "borrowed":
            return Message()
        names = list(dict.fromkeys(self.state.checks["period"]))
        names = [name for name in names[names.index(check["since"]) :] if name in results.periods]
        by_period = [results.estimates(self.outcome, self.fraction, check["metric"], name) for name in names]
        by_period = [scores for scores in by_period if unchanged in scores and update in scores]
        if not by_period:
            return Message()
        means = np.array([Estimate.mean([scores[name] for scores in by_period]).value for name in (unchanged, update)])
        was, left = np.abs(np.log(means.clip(1e-9)) if CHARTS[check["metric"]].ratio else means)
        amount = "most" if left < was / 3 else "part" if left < was * 3 / 4 else "little"
        how = "recalibration" if results.role(update) == "recalibrated" else "updating it"
        return Message("; {how} repairs {amount} of that", how=how, amount=amount)

    def _ranking_claim(self) -> Message:
        ranks = self.results.about(self.outcome).sign > 0
        return self._say(
            "{model} now {fault} than it did.", fault="ranks patients less well" if ranks else "errs by more"
        )

    def _level(self, check: pd.Series) -> Message:
        if not check["since"]:
            return Message(
                "Its calibration cannot be judged yet." if self._has_risks else "A score in points has no calibration."
            )
        has_reference = self._baseline or not CHARTS[check["metric"]].ideal
        return Message(
            self._quoted(check, _QUANTITIES[check["metric"]], "z.2f"),
            ", against {reference:z.2f} {when}" if has_reference else "",
            ".",
            self._standing(check),
            reference=Score(check["reference"]),
            when=self._reference,
        )

    def _ranking(self, check: pd.Series) -> Message:
        measure = self.results.kind(self.outcome).words.measure
        at_source = source_score(self.results, self.outcome)
        where = "on its card" if card(self.results, self.state.method or "") else "in cross-validation on the source"
        source = Score(at_source.value if at_source else np.nan, ".3f")
        if not check["since"]:
            known = "; {where} it is {source}." if at_source else "."
            return Message("Its {measure} cannot be judged yet", known, measure=measure, where=where, source=source)
        differs = at_source and round(at_source.value, 3) != round(check["reference"], 3)
        is_the_reference = at_source and not differs and not self._baseline
        return Message(
            self._quoted(check, measure, "z.3f"),
            ", against {reference:.3f} {when}",
            "({source} {where})" if differs else "",
            ".",
            self._standing(check),
            reference=Score(check["reference"]),
            when=where if is_the_reference else self._reference,
            source=source,
            where=where,
        )

    def _quoted(self, check: pd.Series, quantity: str, spec: str) -> Message:
        lead = Message(
            "In {when}" if check["since"] == check["until"] else "Over {when} together",
            "its {quantity}",
            when=span(check["since"], check["until"]),
            quantity=quantity,
        )
        if not self._shareable(check):
            return Message(
                lead, "rests on too few {scarce} to quote", scarce=self.results.kind(self.outcome).words.scarce
            )
        estimate, low, high = (Score(end, spec) for end in interval(check))
        return Message(lead, "is {estimate} (95% interval {low} to {high})", estimate=estimate, low=low, high=high)

    def _standing(self, check: pd.Series) -> Message:
        if check["state"] == "alarm":
            return Message("The alarm has been on since {first}.", first=Domain(self.state.first_alarm(check["kind"])))
        doubtful = check["state"] == "unknown" and check["until"] == self.state.period
        return Message("That cannot rule out a change." if doubtful else "")

    @property
    def _reference(self) -> str:
        return "in the baseline" if self._baseline else "before"

    def _caveats(self) -> Iterator[Message]:
        results = self.results
        rows = self.state.monitored
        if len(rows) and not rows["due"].all():
            waiting = _listed(list(rows.loc[~rows["due"], "period"]))
            yield Message("Not judged by outcomes, as they are incomplete or not yet due: {periods}.", periods=waiting)
        if len(rows) and (rows["predicted"] < rows["stays"]).any():
            yield Message("Stays that the model has learnt from, or cannot predict, are left out of these figures.")
        few = [period for period in periods(results, self.outcome) if not estimable(results, self.outcome, period)]
        if few and self._tries_updates:
            yield Message(
                "The methods are not compared, for too few {scarce}, in {periods}.",
                scarce=results.kind(self.outcome).words.scarce,
                periods=_listed(few),
            )
        if results.status["state"] != "finished":
            yield Message("Training is not finished, so this may change.")
        elif rows.empty:
            yield Message("This run is from before CTS checked inputs. Run it again for those checks.")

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


def _quoted_names(names: pd.Series) -> Listing:
    return Listing((Message("“{name:bare}”", name=Column(name)) for name in names), most=3)


def _listed(names: list[str]) -> Slot:
    if len(names) <= 4:
        return Listing(map(Domain, names), last="and")
    return Message(
        "{n} periods from {first} to {last}", n=Setting(len(names)), first=Domain(names[0]), last=Domain(names[-1])
    )
