"""The verdict's "why, and how sure", sentence by sentence."""

from collections.abc import Iterator

import numpy as np

from cts_core.data.disclosure import LARGEST_HIDDEN
from cts_core.protocols.base import ENOUGH_TO_TEST
from cts_core.stats.choice import NO_MODEL, Choice
from cts_core.stats.comparisons import best
from cts_core.stats.estimates import FEW_EVENTS
from cts_core.studies.results.phrases import Phrases, about
from cts_core.studies.results.sites import travel
from cts_core.wording import joined

_TRANSFER = {
    "helps": "Transfer helps",
    "harms": "Transfer harms",
    "does not help": "Transfer does not help",
    "open": "Whether transfer helps is not settled",
}


def reasons(say: Phrases) -> list[str]:
    parts = []
    if choice := say.evidence.choice:
        parts = [step(say, choice) for step in (_travel, _performance, _calibration, _certainty, _settling, _transfer)]
        parts += [_other_sizes(say, choice), _worth(say), _crossing(say)]
    return [sentence for part in [*parts, _caveats(say)] for sentence in part]


def _travel(say: Phrases, choice: Choice) -> Iterator[str]:
    if not say.evidence.period and choice.obstacle != "few events":
        yield from map(" ".join, travel(say.evidence.run, say.evidence.outcome, say.evidence.fraction).values())


def _performance(say: Phrases, choice: Choice) -> Iterator[str]:
    evidence, run, name = say.evidence, say.evidence.run, say.name(choice.method)
    value, low, high = evidence.intervals(choice.method)[run.metric(evidence.outcome)]
    interval = f" (95% interval {say.score(low)} to {say.score(high)})" if np.isfinite(low) else ""
    text = f"The {evidence.kind.words.measure} of {name} is {say.score(value)}{interval}"
    protocol = run.study.protocol
    if protocol.tests_everyone and protocol.trains:  # They include those who were learnt from, in other folds.
        text += f" on all {say.count(evidence.tested.patients)} local patients, tested in turn"
    if run.role(choice.method) != "borrowed":
        each = f" a {protocol.domain}" if len(evidence.periods) > 1 else ""
        text += f", after learning from local data ({say.patients(*evidence.trained)}{each})"
    yield f"{text}."
    if choice.obstacle == "chance" and evidence.kind.chance and low > evidence.kind.chance:
        yield "As the best of several methods, it may be this far above chance by luck."
    if choice.obstacle != "few events":
        gain = evidence.options[choice.method].benefit
        where = f"At thresholds around {say.threshold}, it" if evidence.kind.decisions else "It"
        low_gain, high_gain = (say.benefit(float(end)) for end in gain.interval())
        yield (
            f"{where} gains {say.benefit(float(gain.value))} {say.benefit_unit} ({low_gain} to {high_gain}) "
            f"over {say.no_model}."
        )


def _calibration(say: Phrases, choice: Choice) -> Iterator[str]:
    evidence = say.evidence
    if choice.obstacle in ("few events", "chance"):
        return
    borrowed = [name for name, option in evidence.options.items() if option.role == "borrowed" and option.faults]
    for method in dict.fromkeys([choice.method, *borrowed]):
        if faults := say.faults(method, measured=True):
            yield f"With {say.name(method)}, the {faults}."
    if borrowed and "recalibrated" not in map(evidence.run.role, evidence.run.methods):
        yield "Recalibration can mend that. To test it, add the method “recalibrated” to the study."


def _certainty(say: Phrases, choice: Choice) -> Iterator[str]:
    if not (regret := choice.regret):
        return
    evidence, most = say.evidence, f"{say.benefit(regret.high)} {say.benefit_unit}"
    if choice.obstacle:
        if choice.certainty == "open":
            yield f"This is not certain: a method could still gain up to {most}."
        else:
            yield "This is clear: no method gains enough to matter."
        return
    rivals = [name for name in regret.methods if name != NO_MODEL]
    if choice.certainty == "best":
        yield f"It is clearly better than {'every other option' if rivals else say.no_model}."
    elif choice.certainty == "not worse":
        yield f"No other option is better by enough to matter: at most by {most}."
    else:
        rival = "another option" if rivals else say.no_model
        yield f"This choice is not certain: {rival} could be better by up to {most}."
    leader = best({name: evidence.options[name].benefit for name in [choice.method, *rivals]})
    if regret.gain > 0 and evidence.options[leader].benefit.value > evidence.options[choice.method].benefit.value:
        why = "is better calibrated" if evidence.options[leader].faults else "asks less"
        if regret.gain <= evidence.negligible.benefit:
            yield f"It does about as well as {say.name(leader)}, and {why}."


def _settling(say: Phrases, choice: Choice) -> Iterator[str]:
    evidence, needed, size = say.evidence, say.evidence.events_needed, say.evidence.tested
    few = evidence.options[choice.method].score.effective_size < ENOUGH_TO_TEST
    if needed == np.inf:
        yield "Draws of training patients differ too much for this to be settled: run more repeats first."
        return
    if choice.obstacle == "few events":
        yield f"A test needs at least {FEW_EVENTS} {say.scarce}, and usually {ENOUGH_TO_TEST} or more."
    elif needed:
        # Small counts may be hidden, and these two numbers together would give one away.
        among = (
            f" (some {about(needed * size.patients / size.events)} patients)" if size.events > LARGEST_HIDDEN else ""
        )
        yield f"Testing on about {needed:,.0f} more {evidence.kind.words.scarce}{among} would probably settle it."
    elif few:
        yield f"With so few {say.scarce}, a fault or a small gain can go unseen: a test usually needs {ENOUGH_TO_TEST}."
    else:
        return
    protocol = evidence.run.study.protocol
    if protocol.trains and not (protocol.tests_everyone or evidence.run.domains):
        yield "Cross-validation would test on every patient that you already have."


def _transfer(say: Phrases, choice: Choice) -> Iterator[str]:
    if not (choice.transfer and choice.transfer_effect):
        return
    gain, evidence = choice.transfer, say.evidence
    yield (
        f"{_TRANSFER[choice.transfer_effect]}: against the best local method, {say.name(gain.reference)}, the best "
        f"transfer method, {say.name(gain.method)}, {say.change(gain)}."
    )
    if choice.transfer_effect != "harms" and (losers := evidence.curves.losers(evidence.fraction)):
        yield f"Clearly worse than training locally: {joined(map(say.name, losers))}."


def _other_sizes(say: Phrases, choice: Choice) -> Iterator[str]:
    curves = say.evidence.curves
    for effect, sign in [("helps", 1), ("harms", -1)]:
        clear = {at: gain for at, gain in curves.clear.items() if sign * gain.gain > 0 and at != say.evidence.fraction}
        if clear and choice.transfer_effect != effect:
            sizes = {fraction: say.count(int(curves.patients[fraction])) for fraction in clear}
            most = max(clear, key=lambda each: abs(clear[each].gain))
            where = f"with {sizes[most]} " if len(clear) > 1 else ""
            yield (
                f"Transfer clearly {effect} with {joined(dict.fromkeys(sizes.values()))} local patients: "
                f"{where}it {say.change(clear[most])}."
            )


def _worth(say: Phrases) -> Iterator[str]:
    evidence, curves = say.evidence, say.evidence.curves
    if not curves.worth:
        if curves.shared:
            yield "To see what transfer is worth in local patients, train at further fractions."
        return
    worth = evidence.typical_worth
    least, most = (say.count(int(size)) for size in curves.sizes(list(curves.local))[[0, -1]])
    subject, match = f"With transfer, {say.count(int(worth.patients))} local patients", "match"
    transfer = curves.transfer[worth.fraction]
    # With too few events to learn from, an adapting method is the source model too.
    tied = [name for name, score in transfer.items() if score.value == transfer[best(transfer)].value]
    if "borrowed" in map(evidence.run.role, tied):
        subject, match = "The unchanged source model", "matches"
    claim = {
        0: f"did no better than {least} patients without transfer, the fewest that were measured",
        np.inf: f"did better than {most} patients without transfer, the most that were measured",
    }.get(worth.matched) or f"{match} about {about(worth.matched)} patients without transfer"
    yield f"{subject} {claim}{_span(worth.low, worth.high, least, most)}."


def _crossing(say: Phrases) -> Iterator[str]:
    curves = say.evidence.curves
    if len(curves.shared) < 2 or not curves.gains[:, 0].any():
        return
    least, most = (say.count(int(size)) for size in curves.sizes(curves.shared)[[0, -1]])
    ahead = curves.gains[0, 0] > 0
    if not curves.crossings:
        when = "always" if ahead else "never"
        yield f"The curves do not cross: from {least} to {most} patients, transfer {when} has the better estimate."
        return
    _, low, high = curves.catching_up
    first, *later = dict.fromkeys(map(about, curves.crossings))
    again = f"; the curves cross again near {joined(later)}" if later else ""
    chaser = "Local training" if ahead else "Transfer"
    yield f"{chaser} catches up at about {first} patients{_span(low, high, least, most)}{again}."


def _caveats(say: Phrases) -> Iterator[str]:
    evidence, run = say.evidence, say.evidence.run
    planned = {run.role(method) == "local" for method in run.methods}
    scored = {option.role == "local" for option in evidence.options.values()}
    if run.study.is_ceiling:
        yield "The source has seen these patients' outcomes, so its results are a ceiling, never a recommendation."
    elif not run.borrows:
        yield "The study has no source, so it does not say whether borrowing a model would help."
    elif len(planned) == 1 and run.study.protocol.trains:
        missing = "transfer" if True in planned else "local"
        yield f"The study has no {missing} method, so it does not say whether transfer beats training locally."
    elif len(planned) == 2 and len(scored) == 1:
        yield f"No {'transfer' if True in scored else 'local'} method has a score with this many patients."
    if evidence.choice and run.domains:
        yield from _domains(say)
    if evidence.choice and evidence.fraction < 1 and run.study.protocol.repeats == 1:
        yield "With one repeat, the intervals leave out how much one draw of patients differs from another."
    yield from (f"This holds only if a check raised a false alarm: {text}" for text in evidence.trusted)
    if run.status["state"] != "finished":
        yield "The study has not finished, so this may change."


def _domains(say: Phrases) -> Iterator[str]:
    run, used = say.evidence.run, len(say.evidence.periods)
    total, noun = len(run.domains), run.study.protocol.domain
    if isinstance(say.evidence.period, tuple):
        latest = f"{used} of the {total} {noun}s" if used > 1 else f"of the {total} {noun}s"
        yield f"Advice is for now, so it rests on the latest {latest}."
    elif not say.evidence.period and total > 1:
        how = "averages" if run.periods else "pooled"
        yield f"Scores are {how} over {'all' if used == total else f'{used} of the'} {total} {noun}s."


def _span(low: float, high: float, least: str, most: str) -> str:
    """A range that says where it leaves the measured sizes."""
    first, last = ({0: f"{least} or fewer", np.inf: f"beyond {most}"}.get(end) or about(end) for end in (low, high))
    return f" (95% range {first} to {last})" if first != last else ""
