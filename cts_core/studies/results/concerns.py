"""The warnings that qualify a verdict. Every page and report shows them beside the advice."""

from collections.abc import Iterator

from cts_core.data.disclosure import undated
from cts_core.messages import Column, Count, Listing, Message
from cts_core.stats.failures import Failure
from cts_core.stats.subgroups import BLANK
from cts_core.studies.results import premises
from cts_core.studies.results.phrases import Phrases
from cts_core.studies.results.sites import transportability

UNFINISHED = Message("The study has not finished, so this may change.")
GROUP_FAULTS = {
    "ranking": "it hardly tells those who have the event from those who do not",
    "too low": "its predictions are far too low",
    "too high": "its predictions are far too high",
    "error": "it is further off than the median of all patients would be",
}
_MOST_GROUPS = 3
"""The failing subgroups that are named. The table of subgroups has them all."""
_RECALIBRATE = "They need a calibration of their own."
_REPLACE = "Check how their data are recorded. They may need a model of their own."


def concerns(say: Phrases) -> tuple[Message, ...]:
    """All that apply, the most serious first."""
    evidence = say.evidence
    return (
        *(_failing_group(say, group) for group in evidence.failing_groups[:_MOST_GROUPS]),
        *_across_sites(say),
        *premises.concerns(evidence.run, evidence.outcome),
        *_miscalibration(say),
        *_about_the_study(say),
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
    """The advice, followed by the patients for whom it does not hold."""
    return Message(advice, "But it fails for {whom}: assess them without it.", whom=whom(failing))


def recalibration_result(say: Phrases) -> Message:
    """What came of recalibrating a borrowed model in a study that did not ask for it. Empty if that was not tried."""
    trial = say.evidence.recalibration
    if not trial:
        return Message()
    model = "it" if say.is_subject(trial.source) else say.model(trial.source)
    if not trial.is_fit_for_use:
        return Message("In cross-validation, recalibration did not clearly make {model} fit for use.", model=model)
    return Message(
        "In cross-validation, recalibration corrects {model}.",
        "That model is saved with the study." if trial.is_saved else "",
        model=model,
    )


def _failing_group(say: Phrases, group: Failure) -> Message:
    evidence = say.evidence
    assert evidence.choice
    held = evidence.in_group(group.column, group.level).held_out(evidence.choice.method)
    was_recalibrated = evidence.options[evidence.choice.method].faults and not evidence.sole_faults
    events_found = Message()
    if held and evidence.kind.decisions and not was_recalibrated:
        caught, missed = evidence.caught(held)
        events_found = Message(
            "At {threshold}, it finds {found} of their {events} events.",
            threshold=evidence.run.threshold_in_words(evidence.outcome, evidence.threshold),
            found=Count(round(caught)),
            events=Count(round(caught + missed)),
        )
    return Message(
        "Even once it is recalibrated, in" if was_recalibrated and evidence.kind.decisions else "In",
        "{whom}, {fault}.",
        events_found,
        _RECALIBRATE if group.fault in ("too low", "too high") else _REPLACE,
        whom=whom([group]),
        fault=GROUP_FAULTS[group.fault],
    )


def _across_sites(say: Phrases) -> Iterator[Message]:
    """Doubts that the advised model works at every site. If it has learnt locally, those about each borrowed model."""
    evidence = say.evidence
    if not evidence.choice or evidence.period or evidence.choice.obstacle == "few events":
        return
    by_method = transportability(evidence.run, evidence.outcome, evidence.fraction)
    methods = [evidence.choice.method] if evidence.choice.method in by_method else list(by_method)
    yield from (by_method[method].answer for method in methods if not by_method[method].is_shown)


def _miscalibration(say: Phrases) -> Iterator[Message]:
    evidence = say.evidence
    if not evidence.miscalibrated_sources:
        return
    study = evidence.run.study
    if any("rows" not in source.offers for source in study.named_sources.values()):
        yield Message(
            "Before you correct the {prediction}s of {models:distinct}, check how the data were read. They could be "
            "off because of a wrong column, code, unit or time span",
            "."
            if study.cohort.weights
            else ", or because the event is commoner or rarer in this sample than in your population.",
            models=Listing(map(say.model, evidence.miscalibrated_sources), last="and"),
            prediction=evidence.kind.words.prediction,
        )
    trial = evidence.recalibration
    if trial and evidence.method and trial.is_fit_for_use:
        advised = evidence.options[evidence.method]
        shortfall = advised.benefit.value - trial.option.benefit.value
        if advised.role != "borrowed" and shortfall < evidence.negligible.benefit:
            yield Message(
                "Recalibrating {model} does about as well, and is simpler.",
                "That model is saved with the study." if trial.is_saved else "",
                model=say.model(trial.source),
            )


def _about_the_study(say: Phrases) -> Iterator[Message]:
    evidence = say.evidence
    choice = evidence.choice
    is_perfect = choice and evidence.kind.decisions and evidence.options[choice.method].score.value == 1
    if choice and choice.obstacle == "unchecked" and is_perfect:
        yield Message("It ranks every tested patient correctly. Check that no predictor gives the outcome away.")
    if evidence.run.study.is_ceiling:
        yield Message("The source has seen these patients' outcomes, so its scores are an upper bound, never advice.")
    if evidence.run.status["state"] != "finished":
        yield UNFINISHED
