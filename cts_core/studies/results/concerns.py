"""What qualifies the advice, and so stands beside it in every medium."""

from collections.abc import Iterator

import numpy as np

from cts_core.data.disclosure import undated
from cts_core.messages import Column, Count, Listing, Message
from cts_core.stats.failures import Failure
from cts_core.stats.subgroups import BLANK
from cts_core.studies.results import premises
from cts_core.studies.results.phrases import Phrases
from cts_core.studies.results.sites import travel

_MOST_GROUPS = 3
GROUP_FAULTS = {
    "ranking": "it hardly tells those who have the event from those who do not",
    "too low": "its predictions are far too low",
    "too high": "its predictions are far too high",
    "error": "it is further off than the median of all patients would be",
}
_RECALIBRATE = "They need a calibration of their own."
_REPLACE = "Check how their data are recorded. They may need a model of their own."


def concerns(say: Phrases) -> tuple[Message, ...]:
    """The gravest first."""
    evidence = say.evidence
    return (
        *(_failure(say, group) for group in evidence.failing_groups[:_MOST_GROUPS]),
        *_travel(say),
        *premises.concerns(evidence.run, evidence.outcome),
        *_miscalibration(say),
    )


def whom(groups: list[Failure]) -> Message:
    """For example, "patients whose race is Black or whose ward is B"."""
    clauses = [
        Message(
            "whose {column:bare} is {level}",
            column=Column(group.column),
            level="not recorded" if group.level == BLANK else undated(group.level),
        )
        for group in groups[:_MOST_GROUPS]
    ]
    return Message("patients {clauses}", clauses=Listing(clauses, last="or"))


def with_exceptions(advice: Message | str, failing: list[Failure]) -> Message:
    """The advice, and the patients for whom it does not hold."""
    return Message(advice, "But it fails for {whom}: assess them without it.", whom=whom(failing))


def _failure(say: Phrases, group: Failure) -> Message:
    evidence = say.evidence
    assert evidence.choice
    held = evidence.in_group(group.column, group.level).held_out(evidence.choice.method)
    is_recalibrated = evidence.options[evidence.choice.method].faults and not evidence.sole_faults
    found = Message()
    if held and evidence.kind.decisions and not is_recalibrated:
        caught, missed = evidence.caught(held)
        found = Message(
            "At {threshold}, it finds {found} of their {events} events.",
            threshold=evidence.run.threshold_in_words(evidence.outcome, evidence.threshold),
            found=Count(round(caught)),
            events=Count(round(caught + missed)),
        )
    return Message(
        "Even once it is recalibrated, in" if is_recalibrated and evidence.kind.decisions else "In",
        "{whom}, {fault}.",
        found,
        _RECALIBRATE if group.fault in ("too low", "too high") else _REPLACE,
        whom=whom([group]),
        fault=GROUP_FAULTS[group.fault],
    )


def _travel(say: Phrases) -> Iterator[Message]:
    """Of the advised model or, if that has learnt locally, of the models that it could have started from."""
    evidence = say.evidence
    if not evidence.choice or evidence.period or evidence.choice.obstacle == "few events":
        return
    answers = travel(evidence.run, evidence.outcome, evidence.fraction)
    own = answers.get(evidence.choice.method)
    yield from (each.answer for each in ([own] if own else answers.values()) if not each.is_shown)


def _miscalibration(say: Phrases) -> Iterator[Message]:
    evidence = say.evidence
    if not any(option.role == "borrowed" and option.faults for option in evidence.options.values()):
        return
    study = evidence.run.study
    if any("rows" not in source.offers for source in study.named_sources.values()):
        yield Message(
            "A wrong column, code, unit or horizon would look just like this miscalibration",
            "." if study.cohort.weights else ", and so would a sample of cases and controls without its weights.",
            "Check how the data were read before you correct the model.",
        )
    trial = evidence.recalibration
    if trial and evidence.method and trial.mends:
        shortfall = evidence.options[evidence.method].benefit.value - trial.option.benefit.value
        if shortfall < evidence.negligible.benefit:
            yield Message("Recalibrating the source model does about as well, and asks less.", tried(say))


def tried(say: Phrases) -> Message:
    """What came of recalibrating the source model, in a study that did not ask for it; empty if it was not tried."""
    trial = say.evidence.recalibration
    if not trial:
        return Message()
    if not trial.mends:
        return Message("Recalibration was tried by cross-validation, and is not shown to make it fit for use.")
    low, high = (say.benefit(float(end)) for end in trial.option.benefit.interval())
    return Message(
        "Recalibration was tried by cross-validation, and mends it: it then gains {gain} {unit}",
        "({low} to {high})" if np.isfinite(low.value) else "",
        "over {no_model}.",
        "That model is saved as “{name}”." if trial.is_saved else "",
        gain=say.benefit(float(trial.option.benefit.value)),
        unit=say.benefit_unit,
        low=low,
        high=high,
        no_model=say.no_model,
        name=trial.name,
    )
