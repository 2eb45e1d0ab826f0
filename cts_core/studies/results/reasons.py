"""The reasons for a verdict: at most five short points, each on one topic.

A topic is a function that yields its sentences. Warnings are not among them, since a page may fold the reasons away:
those belong in `concerns` or `certainty`.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from cts_core.messages import Count, Listing, Message, Setting
from cts_core.stats.choice import NO_MODEL, Choice
from cts_core.stats.comparisons import best
from cts_core.stats.estimates import Estimate
from cts_core.studies.results.certainty import what_would_settle
from cts_core.studies.results.concerns import recalibration_result
from cts_core.studies.results.phrases import Phrases, about, patient_range
from cts_core.studies.results.sites import transportability

MOST_REASONS = 5
_BORROWING = {
    "helps": "Borrowing helps",
    "harms": "Borrowing harms",
    "does not help": "Borrowing gains nothing that matters",
    "open": "It is not clear whether borrowing helps",
}


def reasons(say: Phrases, already_said: str, against_clock: Iterable[Message] = ()) -> list[Message]:
    """The points, without any sentence that is in `already_said`. `against_clock` is an early warning's own point."""
    choice = say.evidence.choice
    if not choice:
        return []
    topics: dict[str, Iterable[Message]] = {"score": _score(say, choice), "clock": against_clock}
    if not say.evidence.run.manifest.in_points(say.evidence.outcome):  # Points only rank the patients.
        topics["benefit"] = _benefit(say, choice)
        topics["calibration"] = _calibration(say, choice)
        topics["borrowing"] = _against_local(say, choice)
    topics["sites"] = _across_sites(say, choice)
    topics["more data"] = _more_data(say, choice)

    points = {}
    for topic, sentences in topics.items():
        new = [sentence for sentence in sentences if sentence not in already_said]
        if new:
            points[topic] = Message(*new)
    for dispensable in ("more data", "benefit"):  # The learning curve and the decision curve show these too.
        if len(points) > MOST_REASONS:
            points.pop(dispensable, None)
    return list(points.values())


def _score(say: Phrases, choice: Choice) -> Iterator[Message]:
    """The main score of the advised method, with the patients that it learnt from and was tested on."""
    evidence = say.evidence
    protocol = evidence.run.study.protocol
    estimate, low, high = evidence.intervals(choice.method)[evidence.metric]
    yield Message(
        "The {measure} of {method} is {estimate}",
        "(95% interval {low} to {high})" if np.isfinite(low) else "",
        _over_domains(say),
        ".",
        measure=evidence.kind.words.measure,
        method=say.name(choice.method),
        estimate=say.score(estimate),
        low=say.score(low),
        high=say.score(high),
    )
    if evidence.run.manifest.role(choice.method) != "borrowed":
        yield Message(
            "It learnt from {trained}",
            "per {domain}" if len(evidence.periods) > 1 else "",
            ", in each round of cross-validation." if protocol.tests_everyone and not protocol.domain else ".",
            trained=say.patients(*evidence.trained),
            domain=protocol.domain or "",
        )
    if choice.obstacle == "chance" and evidence.kind.chance and low > evidence.kind.chance:
        yield Message("As the best of several methods, it may be this far above chance by luck.")


def _over_domains(say: Phrases) -> Message:
    """Such as ", in the latest 2 of 8 periods". Empty unless the score combines periods or sites."""
    evidence = say.evidence
    run = evidence.run
    used = len(evidence.periods)
    total = len(run.domains)
    if isinstance(evidence.period, tuple):
        template = ", in the latest {used} of {total} {noun}s" if used > 1 else ", in the latest of {total} {noun}s"
    elif not evidence.period and total > 1:
        combined = ", averaged over" if run.periods else ", pooled over"
        template = combined + (" {total} {noun}s" if used == total else " {used} of {total} {noun}s")
    else:
        return Message()
    return Message(template, used=Setting(used), total=Setting(total), noun=run.study.protocol.domain or "")


def _across_sites(say: Phrases, choice: Choice) -> Iterator[Message]:
    """What a new site can expect of the advised model, or else of the best borrowed one as it is."""
    evidence = say.evidence
    if evidence.period or choice.obstacle == "few events":
        return
    by_method = transportability(evidence.run, evidence.outcome, evidence.fraction)
    if choice.method in by_method:
        yield by_method[choice.method].answer
        yield by_method[choice.method].outlook
        return
    scores = {name: option.score for name, option in evidence.options.items() if name in by_method}
    if scores and by_method[best(scores)].outlook:
        yield Message("{model:capital} was also tested as it is.", model=say.model(best(scores)))
        yield by_method[best(scores)].outlook


def _benefit(say: Phrases, choice: Choice) -> Iterator[Message]:
    """What acting on the model gains over having none, and why it is advised if another gains a little more."""
    evidence = say.evidence
    option = evidence.options[choice.method]
    if choice.obstacle == "few events" or "benefit" in option.unchecked:
        return
    opening = "Acting on it at a risk of about {threshold}" if evidence.kind.decisions else "On average it"
    yield Message(opening, _gain_over_no_model(say, option.benefit), threshold=say.threshold)

    regret = choice.regret
    if not regret or choice.obstacle:
        return
    rivals = [name for name in regret.methods if name != NO_MODEL]
    leader = best({name: evidence.options[name].benefit for name in [choice.method, *rivals]})
    is_ahead = evidence.options[leader].benefit.value > option.benefit.value
    if is_ahead and 0 < regret.gain <= evidence.negligible.benefit:
        why = "better calibrated" if evidence.options[leader].faults and not option.faults else "simpler"
        yield Message("It does about as well as {leader}, and is {why}.", leader=say.name(leader), why=why)


def _gain_over_no_model(say: Phrases, benefit: Estimate) -> Message:
    """The rest of a sentence, such as "gains 61 net true alerts per 1,000 patients (55 to 67) over ..."."""
    low, high = (say.benefit(float(end)) for end in benefit.interval())
    is_net_benefit = say.evidence.kind.decisions
    return Message(
        "gains {gain} {unit}" if is_net_benefit else "comes {gain}",
        "({low} to {high})" if np.isfinite(low.value) else "",
        "over {no_model}." if is_net_benefit else "closer to the truth than {no_model}.",
        gain=say.benefit(float(benefit.value)),
        unit=say.benefit_unit,
        low=low,
        high=high,
        no_model=say.no_model,
    )


def _against_local(say: Phrases, choice: Choice) -> Iterator[Message]:
    """The best method that borrows against the best that does not, or why the study cannot compare them."""
    evidence = say.evidence
    gain = choice.transfer
    if not (gain and choice.transfer_effect):
        yield _missing_comparison(say)
        return
    yield Message(
        _BORROWING[choice.transfer_effect],
        ": with {transfer}, it {change} against {local}, the best local model.",
        local=say.name(gain.reference),
        transfer=say.name(gain.method),
        change=say.change(gain),
    )
    losers = evidence.curves.losers(evidence.fraction)
    if losers and choice.transfer_effect != "harms":
        yield Message(
            "Clearly worse than the local model: {losers}.", losers=Listing(map(say.name, losers), last="and")
        )


def _missing_comparison(say: Phrases) -> Message:
    """Empty if the study borrows nothing, or only checks a model."""
    evidence = say.evidence
    run = evidence.run
    if run.study.is_ceiling or not run.manifest.borrows or not run.study.protocol.trains:
        return Message()
    planned = [run.manifest.role(method) for method in evidence.contenders]
    scored = [option.role for option in evidence.options.values()]
    if "local" not in planned:
        return Message("The study did not try a model trained on local patients alone.")
    if set(planned) == {"local"}:
        return Message("No method used the source, so the study does not say whether borrowing would help.")
    if "local" not in scored:
        return Message("With this many patients, no local model has a score to compare it with.")
    if set(scored) == {"local"}:
        return Message("With this many patients, no method that borrows has a score to compare it with.")
    return Message()


def _calibration(say: Phrases, choice: Choice) -> Iterator[Message]:
    """Whether the advised method's predictions can be taken at face value, and which borrowed models' cannot."""
    evidence = say.evidence
    if choice.obstacle in ("few events", "chance"):
        return
    option = evidence.options[choice.method]
    if not option.faults and option.calibration_checked:
        yield Message(
            "After recalibration, its" if option.role == "recalibrated" else "Its",
            "{prediction}s are not clearly too high or too low",
            "over all sites together." if evidence.run.sites and not evidence.period else ".",
            prediction=evidence.kind.words.prediction,
        )
    miscalibrated = evidence.miscalibrated_sources
    if option.faults and choice.obstacle and choice.method not in miscalibrated:  # Else the remark says so.
        yield Message("Its {faults}.", faults=say.faults(choice.method))
    yield from map(say.left_as_it_is, miscalibrated)
    trial = evidence.recalibration
    if trial:
        yield recalibration_result(say)
        if trial.is_fit_for_use:
            yield Message("Once recalibrated, it", _gain_over_no_model(say, trial.option.benefit))
    elif miscalibrated and not evidence.sole_faults and not evidence.run.has_role("recalibrated"):
        yield Message("To see whether recalibration would help, add it to the study's methods.")
    for method, other in evidence.options.items():
        if other.unchecked and method != choice.method:
            yield Message("{why:capital}, so it cannot be advised.", why=say.unchecked(method))


def _more_data(say: Phrases, choice: Choice) -> Iterator[Message]:
    """What would change with more or fewer local patients."""
    evidence = say.evidence
    protocol = evidence.run.study.protocol
    needs_larger_test = what_would_settle(say, choice) and evidence.events_needed != np.inf
    if needs_larger_test and protocol.trains and not (protocol.tests_everyone or evidence.run.domains):
        yield Message("Cross-validation would test on every patient that you already have.")
    if evidence.advises_borrowing and evidence.worth:
        yield _worth(say)
    else:
        yield from _effect_at_other_sizes(say, choice)
    yield _crossing(say)


def _worth(say: Phrases) -> Message:
    """How many patients a local model needs to do as well as the advised method."""
    evidence = say.evidence
    assert evidence.method
    worth = evidence.typical_worth
    least, most = say.extremes(list(evidence.curves.local))
    if worth.matched == 0:
        claim = Message("does no better than a local model with {least}, the fewest patients tried", least=least)
    elif worth.matched == np.inf:
        claim = Message("beats a local model with {most}, the most patients tried", most=most)
    else:
        claim = Message("matches a local model with about {matched} patients", matched=about(worth.matched))
    is_unchanged = evidence.run.manifest.role(evidence.method) == "borrowed"
    return Message(
        "With no local training, {method}" if is_unchanged else "With {patients} local patients, {method}",
        claim,
        patient_range(worth.low, worth.high),
        ".",
        patients=Count(int(worth.patients)),
        method=say.name(evidence.method),
    )


def _effect_at_other_sizes(say: Phrases, choice: Choice) -> Iterator[Message]:
    """The numbers of local patients with which borrowing clearly helps or harms, if it does not at this one."""
    curves = say.evidence.curves
    for effect, sign in [("helps", 1), ("harms", -1)]:
        fractions = [fraction for fraction, gain in curves.clear.items() if sign * gain.gain > 0]
        sizes = [Count(int(curves.patients[fraction])) for fraction in fractions if fraction != say.evidence.fraction]
        if sizes and choice.transfer_effect != effect:
            template = "Borrowing clearly {effect} with {sizes:distinct} local patients."
            yield Message(template, effect=effect, sizes=Listing(sizes, last="and"))


def _crossing(say: Phrases) -> Message:
    """Where the learning curves with and without borrowing cross. Empty unless both have two points."""
    curves = say.evidence.curves
    if len(curves.shared) < 2 or not curves.gains[:, 0].any():
        return Message()
    _, most = say.extremes(curves.shared)
    borrowing_leads = curves.gains[0, 0] > 0
    chaser = "Local training" if borrowing_leads else "Borrowing"
    if not curves.crossings:
        return Message("{chaser} has not caught up by {most} patients.", chaser=chaser, most=most)
    _, low, high = curves.catching_up
    first, *later = dict.fromkeys(map(about, curves.crossings))
    return Message(
        "{chaser} catches up at about {first} patients",
        patient_range(low, high),
        ", but the lead changes again later." if later else ".",
        chaser=chaser,
        first=first,
    )
