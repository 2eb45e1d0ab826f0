"""The verdict's key figures: at most four, in a clinician's words."""

from collections.abc import Iterator

import numpy as np

from cts_core.evaluation import curves
from cts_core.evaluation.disclosure import AlertCounts, rate_bounds
from cts_core.evaluation.scoring import HeldOut
from cts_core.messages import Count, Message, Revealing, Score, Slot
from cts_core.studies.results.conclusion import KeyFigure
from cts_core.studies.results.phrases import Phrases, about, patient_range
from cts_core.studies.results.selection import Selection


def key_figures(say: Phrases, method: str, held: HeldOut) -> Iterator[KeyFigure]:
    """The key figures of one method, whose predictions are `held`."""
    evidence = say.evidence
    scores = evidence.intervals(method)
    # A study by period shows the same measures for the unchanged model, so these labels name their method.
    compares_updates = evidence.run.periods and evidence.run.study.protocol.trains
    whose = Message(", with {method}" if compares_updates else "", method=say.name(method))

    def measure(label: str, metric: str, note: str) -> KeyFigure:
        ends = [Score(end, ".2f") if evidence.kind.decisions else say.score(end) for end in scores[metric]]
        return KeyFigure(Message(label, whose), with_interval(*ends), Message(note))

    if evidence.kind.decisions:
        yield measure("Ranks patients", "auroc", "AUROC: 0.5 is chance, 1 is perfect")
        yield measure("Events per event predicted", "observed_expected", "1 is right; below 1, the risks are too high")
        yield from _alerts(say, method, held)
    else:
        yield measure("Is off by", "mae", "On average, in the outcome's unit")
        yield measure("Runs high by", "bias", "0 is right; below 0, the predictions are too low")
        gain = float(evidence.options[method].benefit.value)
        share = gain / max(scores["mae"].estimate + gain, 1e-12)
        yield KeyFigure(
            Message("Against no model"),
            Message("{share:.0%} less error" if share >= 0 else "{share:.0%} more error", share=Score(abs(share))),
            Message("Compared with predicting the median for all"),
        )
    if evidence.advises_borrowing and evidence.worth:
        yield from _worth(say)


def with_interval(estimate: Score, low: Score, high: Score, *, template: str = "{estimate}") -> Message:
    """Such as "0.81 (0.78 to 0.84)". The interval is left out if it could not be estimated."""
    if np.isnan(estimate.value):
        return Message("Not estimable")
    has_interval = not np.isnan([low.value, high.value]).any()
    return Message(template, "({low} to {high})" if has_interval else "", estimate=estimate, low=low, high=high)


def _worth(say: Phrases) -> Iterator[KeyFigure]:
    """The equivalent local sample size, if even the low end of its range is above the patients that were used."""
    worth = say.evidence.typical_worth
    if not worth.low > worth.patients:
        return
    _, most = say.extremes(list(say.evidence.curves.local))
    is_beyond = worth.matched == np.inf
    matched = Message("{n} or more", n=most) if is_beyond else Message("about {n}", n=about(worth.matched))
    yield KeyFigure(
        Message("With borrowing, {patients} patients are worth", patients=Count(int(worth.patients))),
        Message("{matched:capital}", matched=matched),
        Message("The patients that training locally needs to do as well", patient_range(worth.low, worth.high)),
    )


def _alerts(say: Phrases, method: str, held: HeldOut) -> Iterator[KeyFigure]:
    """Sensitivity and alert rate at the threshold. If a rate would reveal a small count, reports print a bound."""
    evidence = say.evidence
    estimates = curves.decisions(evidence.run.scorer, held, evidence.threshold)
    rates = {name: float(estimates[name].value) for name in ("sensitivity", "alerts")}
    if np.isnan(list(rates.values())).any():
        return
    bounds = rate_bounds(rates, AlertCounts.of(held, evidence.threshold))
    per_100: dict[str, Slot] = {name: Score(100 * rate, ".0f") for name, rate in rates.items()}
    for name, bound in bounds.items():
        per_100[name] = Revealing(f"{100 * rates[name]:.0f}", instead=bound.text(per_100=True))
    value = Message("Finds {sensitivity} of 100 events", **per_100)
    note = Message("It alerts on {alerts} of 100 patients", **per_100)
    rest = left_out(evidence, method, held)
    if "sensitivity" not in bounds and rest and AlertCounts.of(rest, evidence.threshold).has_small_cell:
        why = "With the rates over all periods, it would give a small count away"
        value = Message("{value}", value=Revealing(value, instead="Not shown"))
        note = Message("{note}", note=Revealing(note, instead=why))
    yield KeyFigure(Message("At a risk of {threshold}", threshold=say.threshold), value, note)


def left_out(selection: Selection, method: str, held: HeldOut) -> HeldOut | None:
    """The predictions in the periods that `held` lacks, if any. A reader could get their counts by subtraction."""
    everyone = selection.run.held_out(selection.outcome, method, selection.fraction) if selection.period else None
    if not everyone or len(everyone.rows) == len(held.rows):
        return None
    return everyone.take(~np.isin(everyone.rows, held.rows))
