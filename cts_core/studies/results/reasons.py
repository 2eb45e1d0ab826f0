"""The verdict's "why, and how sure", sentence by sentence."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from cts_core.data.disclosure import LARGEST_HIDDEN
from cts_core.messages import Count, Listing, Message, Score, Setting
from cts_core.protocols.base import ENOUGH_TO_TEST
from cts_core.stats.choice import NO_MODEL, Choice
from cts_core.stats.comparisons import best
from cts_core.stats.estimates import FEW_EVENTS
from cts_core.studies.results.concerns import tried
from cts_core.studies.results.phrases import Phrases, about, span
from cts_core.studies.results.sites import travel

_UNSETTLED = "The data do not settle it"
_USEFUL = 5
"""The least skill of a useful model, in negligible gains: an AUROC of 0.6."""
_TRANSFER = {
    "helps": "Transfer helps",
    "harms": "Transfer harms",
    "does not help": "Transfer does not help",
    "open": "Whether transfer helps is not settled",
}


def reasons(say: Phrases) -> list[Message]:
    parts = []
    if choice := say.evidence.choice:
        parts = [step(say, choice) for step in (_travel, _score, _benefit, _calibration)]
        parts += [iter([certainty(say)]), islice(_settling(say, choice), 1, None)]
        parts += [step(say, choice) for step in (_tie, _transfer, _other_sizes)]
        parts += [_worth(say), _crossing(say)]
    return [sentence for part in [*parts, _caveats(say)] for sentence in part]


def ranking_reasons(say: Phrases) -> list[Message]:
    """Those that hold for a score that only ranks."""
    parts = []
    if choice := say.evidence.choice:
        parts = [_travel(say, choice), _score(say, choice), _settling(say, choice)]
    return [sentence for part in [*parts, _caveats(say)] for sentence in part]


def _travel(say: Phrases, choice: Choice) -> Iterator[Message]:
    evidence = say.evidence
    if not evidence.period and choice.obstacle != "few events":
        for each in travel(evidence.run, evidence.outcome, evidence.fraction).values():
            yield Message(each.answer, each.outlook)


def _score(say: Phrases, choice: Choice) -> Iterator[Message]:
    evidence = say.evidence
    protocol = evidence.run.study.protocol
    estimate, low, high = evidence.intervals(choice.method)[evidence.metric]
    learnt = Message()
    if evidence.run.manifest.role(choice.method) != "borrowed":
        learnt = Message(
            ", after learning from local data ({trained}{each})",
            trained=say.patients(*evidence.trained),
            each=f" a {protocol.domain}" if len(evidence.periods) > 1 else "",
        )
    yield Message(
        "The {measure} of {method} is {estimate}",
        "(95% interval {low} to {high})" if np.isfinite(low) else "",
        # They include those who were learnt from, in other folds.
        "on all {tested} local patients, tested in turn" if protocol.tests_everyone and protocol.trains else "",
        learnt,
        ".",
        measure=evidence.kind.words.measure,
        method=say.name(choice.method),
        estimate=say.score(estimate),
        low=say.score(low),
        high=say.score(high),
        tested=Count(evidence.tested.patients),
    )
    if choice.obstacle == "chance" and evidence.kind.chance and low > evidence.kind.chance:
        yield Message("As the best of several methods, it may be this far above chance by luck.")


def _benefit(say: Phrases, choice: Choice) -> Iterator[Message]:
    evidence = say.evidence
    if choice.obstacle != "few events" and "benefit" not in evidence.options[choice.method].unchecked:
        gain = evidence.options[choice.method].benefit
        low_gain, high_gain = (say.benefit(float(end)) for end in gain.interval())
        yield Message(
            "At thresholds around {threshold}, it" if evidence.kind.decisions else "It",
            "gains {gain} {unit} ({low} to {high}) over {no_model}.",
            threshold=say.threshold,
            gain=say.benefit(float(gain.value)),
            unit=say.benefit_unit,
            low=low_gain,
            high=high_gain,
            no_model=say.no_model,
        )


def _calibration(say: Phrases, choice: Choice) -> Iterator[Message]:
    evidence = say.evidence
    if choice.obstacle in ("few events", "chance"):
        return
    borrowed = [name for name, option in evidence.options.items() if option.role == "borrowed" and option.faults]
    for method in dict.fromkeys([choice.method, *borrowed]):
        if faults := say.faults(method, measured=True):
            yield Message("With {method}, the {faults}.", method=say.name(method), faults=faults)
    if trial := tried(say):
        yield trial
    elif (
        borrowed
        and not evidence.sole_faults
        and "recalibrated" not in map(evidence.run.manifest.role, evidence.run.methods)
    ):
        yield Message("Recalibration can mend that. To test it, add the method “recalibrated” to the study.")
    for method, option in evidence.options.items():
        if option.unchecked and method != choice.method:
            yield Message("{why:capital}, so it cannot be advised.", why=say.unchecked(method))
    if choice.obstacle == "unchecked" and evidence.kind.decisions and evidence.options[choice.method].score.value == 1:
        yield Message("It ranks every tested patient rightly. Check that no predictor gives the outcome away.")


def certainty(say: Phrases) -> Message:
    """How sure the advice is, and what would settle it."""
    choice = say.evidence.choice
    return Message(_how_sure(say, choice), *islice(_settling(say, choice), 1)) if choice else Message()


def _how_sure(say: Phrases, choice: Choice) -> Message:
    evidence = say.evidence
    regret = choice.regret
    if choice.obstacle == "miscalibrated":
        return Message("The miscalibration is clear.")
    if choice.obstacle == "chance":
        useful = _USEFUL * evidence.negligible.score
        if all(option.skill.interval()[1] < useful for option in evidence.options.values()):
            return Message("This is clear: a useful model would have shown.")
        return Message(_UNSETTLED, ": with so few {scarce}, a useful model could go unseen.", scarce=say.scarce)
    if not regret:
        return Message(_UNSETTLED, ".")
    most = Message("{most} {unit}", most=say.benefit(regret.high), unit=say.benefit_unit)
    if choice.obstacle and choice.certainty == "open":
        return Message(_UNSETTLED, ": a method could still gain up to {most}.", most=most)
    if choice.obstacle:
        return Message("This is clear: no method gains enough to matter.")
    has_rivals = any(name != NO_MODEL for name in regret.methods)
    if choice.certainty == "best":
        return Message("It is clearly better than {rival}.", rival="every other option" if has_rivals else say.no_model)
    if choice.certainty == "not worse":
        return Message("No other option is better by enough to matter: at most by {most}.", most=most)
    rival = "another option" if has_rivals else say.no_model
    return Message(_UNSETTLED, ": {rival} could be better by up to {most}.", rival=rival, most=most)


def _tie(say: Phrases, choice: Choice) -> Iterator[Message]:
    evidence = say.evidence
    regret = choice.regret
    if not regret or choice.obstacle:
        return
    rivals = [name for name in regret.methods if name != NO_MODEL]
    leader = best({name: evidence.options[name].benefit for name in [choice.method, *rivals]})
    is_ahead = evidence.options[leader].benefit.value > evidence.options[choice.method].benefit.value
    if is_ahead and 0 < regret.gain <= evidence.negligible.benefit:
        why = "is better calibrated" if evidence.options[leader].faults else "asks less"
        yield Message("It does about as well as {leader}, and {why}.", leader=say.name(leader), why=why)


def _settling(say: Phrases, choice: Choice) -> Iterator[Message]:
    evidence = say.evidence
    needed = evidence.events_needed
    size = evidence.tested
    if needed == np.inf:
        yield Message("Draws of training patients differ too much for this to be settled: run more repeats first.")
        return
    if choice.obstacle == "few events":
        yield Message(
            "A test needs at least {least} {scarce}, and usually {enough} or more.",
            least=Setting(FEW_EVENTS),
            scarce=say.scarce,
            enough=Setting(ENOUGH_TO_TEST),
        )
    elif needed:
        among = Message()
        # Together, the further events and the further patients would give a smaller count of events away.
        if evidence.kind.link.is_risk and size.events > LARGEST_HIDDEN:
            among = Message("(some {patients} patients)", patients=about(needed * size.patients / size.events))
        yield Message(
            "Testing on about {needed:,.0f} more {scarce}",
            among,
            "would probably settle it.",
            needed=Score(needed),
            scarce=evidence.kind.words.scarce,
        )
    elif evidence.options[choice.method].score.effective_size < ENOUGH_TO_TEST:
        yield Message(
            "With so few {scarce}, a fault or a small gain can go unseen: a test usually needs {enough}.",
            scarce=say.scarce,
            enough=Setting(ENOUGH_TO_TEST),
        )
    else:
        return
    protocol = evidence.run.study.protocol
    if protocol.trains and not (protocol.tests_everyone or evidence.run.domains):
        yield Message("Cross-validation would test on every patient that you already have.")


def _transfer(say: Phrases, choice: Choice) -> Iterator[Message]:
    gain = choice.transfer
    if not (gain and choice.transfer_effect):
        return
    yield Message(
        _TRANSFER[choice.transfer_effect],
        ": against the best local method, {local}, the best transfer method, {transfer}, {change}.",
        local=say.name(gain.reference),
        transfer=say.name(gain.method),
        change=say.change(gain),
    )
    if choice.transfer_effect != "harms" and (losers := say.evidence.curves.losers(say.evidence.fraction)):
        yield Message(
            "Clearly worse than training locally: {losers}.", losers=Listing(map(say.name, losers), last="and")
        )


def _other_sizes(say: Phrases, choice: Choice) -> Iterator[Message]:
    curves = say.evidence.curves
    for effect, sign in [("helps", 1), ("harms", -1)]:
        clear = {at: gain for at, gain in curves.clear.items() if sign * gain.gain > 0 and at != say.evidence.fraction}
        if clear and choice.transfer_effect != effect:
            sizes = {fraction: Count(int(curves.patients[fraction])) for fraction in clear}
            clearest = max(clear, key=lambda fraction: abs(clear[fraction].gain))
            yield Message(
                "Transfer clearly {effect} with {sizes:distinct} local patients:",
                "with {clearest}" if len(clear) > 1 else "",
                "it {change}.",
                effect=effect,
                sizes=Listing(sizes.values(), last="and"),
                clearest=sizes[clearest],
                change=say.change(clear[clearest]),
            )


def _worth(say: Phrases) -> Iterator[Message]:
    evidence = say.evidence
    curves = evidence.curves
    if not (evidence.advises_borrowing and evidence.worth):
        if len(curves.shared) == 1:
            yield Message("To see what transfer is worth in local patients, train at further fractions.")
        return
    worth = evidence.typical_worth
    least, most = say.extremes(list(curves.local))
    assert evidence.method
    is_unchanged = evidence.run.manifest.role(evidence.method) == "borrowed"
    if worth.matched == 0:
        claim = Message(
            "did no better than {least} patients without transfer, the fewest that were measured", least=least
        )
    elif worth.matched == np.inf:
        claim = Message("did better than {most} patients without transfer, the most that were measured", most=most)
    else:
        verb = "matches" if is_unchanged else "match"
        claim = Message(verb, "about {matched} patients without transfer", matched=about(worth.matched))
    yield Message(
        "The unchanged source model" if is_unchanged else "With {method}, {patients} local patients",
        claim,
        span(worth.low, worth.high, least, most),
        ".",
        patients=Count(int(worth.patients)),
        method=say.name(evidence.method),
    )


def _crossing(say: Phrases) -> Iterator[Message]:
    curves = say.evidence.curves
    if len(curves.shared) < 2 or not curves.gains[:, 0].any():
        return
    least, most = say.extremes(curves.shared)
    ahead = curves.gains[0, 0] > 0
    if not curves.crossings:
        yield Message(
            "The curves do not cross: from {least} to {most} patients, transfer {when} has the better estimate.",
            least=least,
            most=most,
            when="always" if ahead else "never",
        )
        return
    _, low, high = curves.catching_up
    first, *later = dict.fromkeys(map(about, curves.crossings))
    yield Message(
        "{chaser} catches up at about {first} patients",
        span(low, high, least, most),
        "; the curves cross again near {later}" if later else "",
        ".",
        chaser="Local training" if ahead else "Transfer",
        first=first,
        later=Listing(later, last="and"),
    )


def _caveats(say: Phrases) -> Iterator[Message]:
    evidence = say.evidence
    run = evidence.run
    planned = {run.manifest.role(method) == "local" for method in evidence.contenders}
    scored = {option.role == "local" for option in evidence.options.values()}
    if run.study.is_ceiling:
        yield Message(
            "The source has seen these patients' outcomes, so its results are a ceiling, never a recommendation."
        )
    elif not run.manifest.borrows:
        yield Message("The study has no source, so it does not say whether borrowing a model would help.")
    elif len(planned) == 1 and run.study.protocol.trains:
        yield Message(
            "The study has no {missing} method, so it does not say whether transfer beats training locally.",
            missing="transfer" if True in planned else "local",
        )
    elif len(planned) == 2 and len(scored) == 1:
        missing = "transfer" if True in scored else "local"
        yield Message("No {missing} method has a score with this many patients.", missing=missing)
    if evidence.choice and run.domains:
        yield from _domains(say)
    if evidence.choice and evidence.fraction < 1 and run.study.protocol.repeats == 1:
        yield Message("With one repeat, the intervals leave out how much one draw of patients differs from another.")
    if run.status["state"] != "finished":
        yield Message("The study has not finished, so this may change.")


def _domains(say: Phrases) -> Iterator[Message]:
    run = say.evidence.run
    used = len(say.evidence.periods)
    total = len(run.domains)
    if isinstance(say.evidence.period, tuple):
        parts = ["Advice is for now, so it rests on the latest", "{used} of the" if used > 1 else "of the"]
    elif not say.evidence.period and total > 1:
        parts = ["Scores are averages over" if run.periods else "Scores are pooled over"]
        parts.append("all" if used == total else "{used} of the")
    else:
        return
    noun = run.study.protocol.domain or ""
    yield Message(*parts, "{total} {noun}s.", used=Setting(used), total=Setting(total), noun=noun)
