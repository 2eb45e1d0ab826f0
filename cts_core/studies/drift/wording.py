"""The finding of a study by period, in words. It holds no count, and no score that rests on a hidden one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd

from cts_core.data.periods import SOURCE, before, in_order
from cts_core.issues import Issue
from cts_core.message_columns import messages_in
from cts_core.messages import Column, Domain, Listing, Message, Score, Setting, Slot, Value, Wording
from cts_core.stats.estimates import Estimate
from cts_core.stats.failures import Failure
from cts_core.stats.sequential import CHARTS
from cts_core.studies.drift.assessment import Assessment, ModelStatus, assess
from cts_core.studies.drift.changes import FEED_FAULTS
from cts_core.studies.drift.inputs import ALERT_RATE, PREDICTIONS
from cts_core.studies.drift.performance import OF_OUTCOMES
from cts_core.studies.drift.scores import FEWEST, card, estimable, periods, source_score
from cts_core.studies.results.concerns import GROUP_FAULTS, whom, with_exceptions
from cts_core.studies.results.declared import statement
from cts_core.studies.results.failures import failing_groups
from cts_core.studies.results.record import Record
from cts_core.studies.results.selection import Selection
from cts_core.studies.results.stored import remembered
from cts_core.studies.results.verdicts import verdict_on

Detection = Literal["changed", "none seen", "unknown"]
CHANGE_WORDS = {
    "blank": "Blank or impossible",
    "scale": "On another scale",
    "range": "With values far out of range",
    "category": "With new categories",
    "recorded": "Recorded more often",
    "shift": "Distributed differently",
}
_FAULTS = {
    "blank": "been blank or impossible more often",
    "scale": "been on another scale",
    "range": "had values far out of range",
    "category": "had new categories",
}
_OUTPUTS = {PREDICTIONS: "the predictions", ALERT_RATE: "the alerts"}
_CHECKED = {
    "inputs": "inputs",
    "calibration": "calibration",
    "slope": "calibration slope",
    "discrimination": "ranking",
    "chance": "lead over chance",
}
_MOST_CONCERNS = 3
"""The changed inputs, and the failing groups, that get a line of their own."""
_GROUP_PERIODS = 12
"""The latest periods in which a failing group is looked for."""
_QUANTITIES = {"observed_expected": "ratio of observed to expected events", "bias": "mean error"}
_ADVICE = {
    "recalibrate": "Recalibrate the model on the recent patients.",
    "update": "Update the model on the recent patients: recalibration cannot mend this.",
    "withdraw": "Stop using the model: it is not fit for use.",
    "review the patients": "Find out why the patients have changed, and watch their outcomes.",
}


@dataclass(frozen=True)
class DriftFinding:
    """It holds no count of patients. It may hold the user's names for the periods and variables."""

    headline: Message
    details: tuple[Message, ...] = ()
    calibration: Detection = "unknown"
    """Whether the source model's predictions are now off, on average or in their slope."""
    discrimination: Detection = "unknown"
    """Whether it does worse than its reference, in AUROC or in mean absolute error, or no better than chance."""
    inputs: Detection = "unknown"
    status: ModelStatus = "too early to say"
    advice: Message = Message()
    """What to do, in one sentence."""
    checked: bool = False
    """Whether there is an unchanged model, with scores to judge it by."""
    doubts_data: bool = False
    """Whether the advice is to mend or check the data, which no update of the model can replace."""
    certainty: Message = Message()
    """How sure the status is, in one line."""
    concerns: tuple[Message, ...] = ()
    """What else must be known before acting on the advice."""

    def worded(self, wording: Wording) -> Self:
        return replace(
            self,
            headline=wording.fixed(self.headline),
            details=tuple(map(wording.fixed, self.details)),
            advice=wording.fixed(self.advice),
            certainty=wording.fixed(self.certainty),
            concerns=tuple(map(wording.fixed, self.concerns)),
        )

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
    if check["metric"] in ("auroc", "concordance"):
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
    if not results.manifest.kind(outcome).link.is_risk:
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
        claims = self._claims()
        without_alarm = (
            "No drift is detectable." if status == "fine" else "It is too early to say whether the model has drifted."
        )
        details = [
            *self._inputs(),
            self._level(state.check("calibration")),
            self._slope(state.check("slope")),
            self._ranking(state.check("discrimination")),
            *self._caveats(),
        ]
        about_data = self._advice_on_data()
        return DriftFinding(
            headline=next(iter(claims.values()), Message(without_alarm)),
            details=tuple(filter(None, details)),
            calibration=self._detection("calibration"),
            discrimination=self._detection("discrimination"),
            inputs=self._detection("inputs"),
            status=status,
            advice=about_data or self._advice_on_model(),
            checked=True,
            doubts_data=bool(about_data),
            certainty=self._certainty(next(iter(claims), "")),
            concerns=(*list(claims.values())[1:], *self._concerns()),
        )

    def _is_alarm(self, kind: str) -> bool:
        return bool(len(self.state.changed())) if kind == "inputs" else self.state.check(kind)["state"] == "alarm"

    def _detection(self, alarm: str) -> Detection:
        kinds = [kind for kind in self.state.checks["kind"].unique() if OF_OUTCOMES.get(kind, kind) == alarm] or [alarm]
        if any(map(self._is_alarm, kinds)):
            return "changed"
        return "none seen" if all(self.state.check(kind)["state"] == "clear" for kind in kinds) else "unknown"

    def _claims(self) -> dict[str, Message]:
        """What each alarm says, by its kind of check. The one that decides the status comes first."""
        claims = {
            "calibration": self._level_claim,
            "slope": self._slope_claim,
            "discrimination": self._ranking_claim,
            "chance": self._chance_claim,
            "inputs": self._inputs_claim,
        }
        if self._is_alarm("chance"):  # Its slope is then near 0, which says nothing more.
            del claims["slope"]
        leading = {"inputs changed": "inputs", "ranking worse": "discrimination", "not fit for use": "chance"}
        first = leading.get(self.state.status())
        kinds = sorted(filter(self._is_alarm, claims), key=lambda kind: kind != first)
        return {kind: claims[kind]() for kind in kinds}

    def _certainty(self, alarm: str) -> Message:
        """`alarm` is the kind of check that decides the status, if one does."""
        state = self.state
        if alarm == "inputs":
            seen = state.changed()["seen"]
            if (seen == state.period).any():
                return self._say("The change is beyond chance, and still shows in {period}.")
            return Message(
                "The change is beyond chance. It last showed in {seen}, and the patients since are too few to end it.",
                seen=Domain(seen.iloc[0]),
            )
        if alarm:
            check = state.check(alarm)
            return Message(
                "The evidence is strong: the fault shows from about {since}, in outcomes up to {until}.",
                since=Domain(check["since"]),
                until=Domain(check["until"]),
            )
        if unsettled := state.unsettled():
            checks = Listing((_CHECKED[kind] for kind in unsettled), last="and")
            return Message("No alarm is on, but these checks have not passed yet: {checks}.", checks=checks)
        until = Domain(state.check("discrimination")["until"])
        return Message("Every check has passed on enough patients, with outcomes up to {until}.", until=until)

    def _concerns(self) -> Iterator[Message]:
        state = self.state
        changed = state.changed()
        faults = changed[changed["kind"].isin(FEED_FAULTS)]
        yield from (self._fault(change) for _, change in faults[:_MOST_CONCERNS].iterrows())
        if (faults["unit"] != "").any():
            yield Message(
                "The scores here are of values that CTS has converted where it could. The ward's may be worse."
            )
        for group in self._failing_groups[:_MOST_CONCERNS]:
            yield Message("In {whom}, {fault}.", whom=whom([group]), fault=GROUP_FAULTS[group.fault])
        inputs = state.check("inputs")
        if inputs["state"] == "unknown" and isinstance(inputs["since"], str) and inputs["since"]:
            yield Message(
                "The patients have differed since {since}. Only a later year can show if that is the season.",
                since=Domain(inputs["since"]),
            )
        if not state.gives_risks:
            yield Message("A score in points has no calibration, so a change in the rate of events raises no alarm.")

    def _fault(self, change: pd.Series) -> Message:
        """Since when, in which unit, and with what effect."""
        is_risk = self.results.manifest.kind(self.outcome).link.is_risk
        moves = "a risk by {effect:.2g} points in 100" if is_risk else "a prediction by {effect:.2g}"
        how = "With those values blank" if change["kind"] == "blank" else "As the ward's model receives it"
        has_effect = np.isfinite(change["effect"]) and self.state.gives_risks
        return Message(
            "Since {began}, “{name:bare}” has {change}",
            ": its values look like {unit}." if change["unit"] else ".",
            f"{how}, that moves {moves} on average." if has_effect else "",
            began=Domain(self.state.began(change["variable"])),
            name=Column(change["variable"]),
            change=_FAULTS[change["kind"]],
            unit=change["unit"],
            effect=Score(change["effect"] * (100 if is_risk else 1)),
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
        if self._is_alarm("chance"):
            return Message(_ADVICE["withdraw"], _ADVICE["update"] if self.state.remedy() == "update" else "")
        without_alarm = "Keep using it." if self.state.status() == "fine" else "Check again with the next export."
        advice = _ADVICE.get(self.state.remedy() or "", without_alarm)
        if not self._failing_groups:
            return Message(advice)
        return with_exceptions(advice, self._failing_groups)

    @cached_property
    def _failing_groups(self) -> list[Failure]:
        """Of a model that is watched, and may stay in use. They raise no alarm, as they are looked for every time."""
        state = self.state
        if self._tries_updates or state.monitored.empty or state.remedy() in ("mend the feed", "update", "withdraw"):
            return []
        due = state.monitored.loc[state.monitored["due"], "period"]
        latest = tuple(period for period in due[-_GROUP_PERIODS:] if period in self.results.periods)
        if not (latest and state.gives_risks):
            return []
        selection = Selection.of(self.results, self.outcome, period=latest)
        return failing_groups(selection, state.method or "", is_calibrated=state.status() == "fine")

    def _inputs_claim(self) -> Message:
        changed = self.state.changed()
        named = changed[~changed["variable"].isin([PREDICTIONS, ALERT_RATE])]
        starts = [self.state.began(name) for name in (changed if named.empty else named)["variable"]]
        began = Domain(in_order(starts)[0])
        if named.empty:
            return self._say("{model}'s predictions have been distributed differently since {began}.", began=began)
        names = _quoted_names(named["variable"])
        return self._say("{model}'s inputs have changed, starting in {began}: {names}.", began=began, names=names)

    def _inputs(self) -> list[Message]:
        changed = self.state.changed()
        if changed.empty and self.state.check("inputs")["state"] == "clear":
            return [self._say("No change that matters shows in its inputs in {period}.")]
        return [
            Message(
                "{change} in {seen}: {names:bare}.",
                change=CHANGE_WORDS[str(kind)],
                seen=Domain(str(seen)),
                names=Listing((_OUTPUTS.get(name, Column(name)) for name in rows["variable"]), 12),
            )
            for (kind, seen), rows in changed.groupby(["kind", "seen"], sort=False)
        ]

    def _slope_claim(self) -> Message:
        check = self.state.check("slope")
        if check["value"] < check["reference"]:
            return self._say("{model}'s risks are too extreme: the high ones too high, and the low ones too low.")
        return self._say("{model}'s risks lie too close to the average: the high ones are too low.")

    def _chance_claim(self) -> Message:
        return self._say("{model} ranks patients little or no better than chance.")

    def _level_claim(self) -> Message:
        check = self.state.check("calibration")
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
        if not update or results.manifest.role(update) == "borrowed":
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
        how = "recalibration" if results.manifest.role(update) == "recalibrated" else "updating it"
        return Message("; {how} repairs {amount} of that", how=how, amount=amount)

    def _ranking_claim(self) -> Message:
        ranks = self.results.manifest.about(self.outcome).sign > 0
        return self._say(
            "{model} now {fault} than it did.", fault="ranks patients less well" if ranks else "errs by more"
        )

    def _level(self, check: pd.Series) -> Message:
        if not check["since"]:
            return Message("Its calibration cannot be judged yet." if self.state.gives_risks else "")
        has_reference = self._baseline or not CHARTS[check["metric"]].ideal
        return Message(
            self._quoted(check, _QUANTITIES[check["metric"]], "z.2f"),
            ", against {reference:z.2f} {when}" if has_reference else "",
            ".",
            self._standing(check),
            reference=Score(check["reference"]),
            when=self._reference,
        )

    def _slope(self, check: pd.Series) -> Message:
        if not check["since"]:
            return Message()
        against = ", against {reference:.2f} in the baseline." if self._baseline else "; 1 is right."
        quoted = self._quoted(check, "calibration slope", "z.2f")
        return Message(quoted, against, self._standing(check), reference=Score(check["reference"]))

    def _ranking(self, check: pd.Series) -> Message:
        measure = self.results.manifest.kind(self.outcome).words.measure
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
                lead, "rests on too few {scarce} to quote", scarce=self.results.manifest.kind(self.outcome).words.scarce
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
                scarce=results.manifest.kind(self.outcome).words.scarce,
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
