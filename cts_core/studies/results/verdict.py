"""The answer to the user's question: the question in full, a line of advice, key figures, then why and how sure."""

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

from cts_core.data.selection import Where, rows_in_words
from cts_core.messages import Listing, Message, Setting
from cts_core.stats.choice import Choice
from cts_core.stats.comparisons import best
from cts_core.stats.failures import Failure
from cts_core.studies.results import premises
from cts_core.studies.results.certainty import certainty
from cts_core.studies.results.concerns import concerns, recalibration_result, whom, with_exceptions
from cts_core.studies.results.conclusion import Conclusion, KeyFigure
from cts_core.studies.results.evidence import Evidence
from cts_core.studies.results.figures import key_figures
from cts_core.studies.results.phrases import Phrases
from cts_core.studies.results.reasons import reasons
from cts_core.studies.results.sites import transportability, varies
from cts_core.studies.source_names import place_name

_ADVICE = {
    "as-is": "Use {model} as it is",
    "recalibrate": "Recalibrate {model}",
    "adapt": "Adapt {model}: use {method}",
    "local": "Train locally: use {method}",
}
_BORROWING = {
    "helps": "Borrowing does better than training on local patients alone.",
    "harms": "Borrowing does worse than training on local patients alone.",
}
_TOO_FEW = "There are too few {scarce} to tell whether any model is fit for use."


class StatedVerdict(Protocol):
    """The part of a `Verdict` that exhibits use. A report's version of a verdict has the same."""

    @property
    def headline(self) -> Message: ...
    @property
    def remark(self) -> Message: ...
    @property
    def certainty(self) -> Message: ...
    @property
    def concerns(self) -> tuple[Message, ...]: ...
    @property
    def failing_groups(self) -> list[Failure]: ...
    @property
    def predictors(self) -> list[str]: ...
    @property
    def miscalibrated_sources(self) -> list[str]: ...
    @property
    def choice(self) -> Choice | None: ...
    def question(self) -> Message: ...
    def figures(self) -> list[KeyFigure]: ...
    def sentences(self) -> list[Message]: ...


def conclusion_of(verdict: StatedVerdict) -> Conclusion:
    """The verdict in the form that pages, the command line and reports show."""
    return Conclusion(
        question=verdict.question(),
        headline=verdict.headline,
        remark=verdict.remark,
        figures=tuple(verdict.figures()),
        reasons=tuple(verdict.sentences()),
        certainty=verdict.certainty,
        concerns=verdict.concerns,
        predictors=tuple(verdict.predictors),
    )


class Verdict(Evidence):
    """What to do for one outcome with one fraction of the local patients. `str` gives the whole text."""

    def question(self, shown: Callable[[Where], Where] = dict) -> Message:
        """The outcome, the patients and the source. `shown` can withhold values by which the study chooses rows."""
        study = self.run.study
        defined = study.cohort.outcomes.get(self.outcome)
        tested = Phrases(self).patients(*self.tested)
        if isinstance(self.period, tuple):
            latest = ", in the latest {periods} periods" if len(self.period) > 1 else ", in the latest period"
            tested = Message(tested, latest, periods=Setting(len(self.period)))
        sources = [
            name or source.describe(lambda where: rows_in_words(shown(where)))
            for name, source in study.named_sources.items()
        ]
        is_transfer = study.trains_a_source or self.run.has_role("adapted")
        with_sources = ", borrowing from {sources}" if is_transfer else ", using {sources}"
        return Message(
            "Predicting {what}{place} (tested on {tested})",
            with_sources if sources else "",
            what=f"“{self.outcome}” {defined.after_name(self.outcome) if defined else ''}".strip(),
            place=self._place(shown(study.target.where)),
            tested=tested,
            sources=Listing(sources, last="and"),
        )

    @property
    def headline(self) -> Message:
        """The advice, in one line with no count in it. It names the patients for whom it does not hold."""
        if self.choice and self.sole_faults:
            template = "Recalibrate {model} only for {whom}, and until then assess them without it."
            return Message(template, model=Phrases(self).model(self.choice.method), whom=whom(self.sole_faults))
        if not self.failing_groups:
            return self._advice
        return with_exceptions(self._advice, self.failing_groups)

    @property
    def _advice(self) -> Message:
        if not self.choice:
            return self._without_scores
        return self._against_all(self.choice) if self.choice.obstacle else self._for_method(self.choice.method)

    def _for_method(self, method: str) -> Message:
        """The advice where this method is fit for use."""
        say = Phrases(self)
        if self.options[method].faults and self.answer == "recalibrate":
            template = "Recalibrating {model} helps, but does not fully correct its {prediction}s."
        elif self.options[method].faults:
            template = "{method:capital} would help, but its {prediction}s need correcting first."
        elif self.answer == "as-is" and not self.period and varies(self.run, self.outcome, self.fraction, method):
            template = "Use {model} only after checking it at the site: sites differ, and some may need to recalibrate."
        elif not self.run.manifest.borrows:
            template = "Use {method}."
        elif self.answer == "as-is" and self._has_rival_from_same_source(method):
            template = _ADVICE["as-is"] + ": use {method}."
        else:
            template = _ADVICE[self.answer] + "."
        return Message(
            template, method=say.name(method), model=say.model(method), prediction=self.kind.words.prediction
        )

    def _has_rival_from_same_source(self, method: str) -> bool:
        """Whether the study uses two unchanged models of one source, so that the source's name is ambiguous."""
        entries = self.run.manifest.methods
        sources = [entry.sources for entry in entries.values() if entry.role == "borrowed"]
        return sources.count(entries[method].sources) > 1

    def _against_all(self, choice: Choice) -> Message:
        """The advice where no method is fit for use."""
        say = Phrases(self)
        if choice.obstacle == "few events":
            return Message(_TOO_FEW, scarce=say.scarce)
        if choice.obstacle == "unchecked":
            return Message("No model is shown to be fit for use: {why}.", why=say.unchecked(choice.method))
        if choice.obstacle == "miscalibrated":
            return Message("Recalibrate {model} before you use it.", model=say.model(choice.method))
        is_alone = len(self.options) == 1
        verdict = "{method:capital} is not fit for use:" if is_alone else "No model is fit for use:"
        if choice.obstacle == "chance":
            subject = "it is not" if is_alone else "none is"
            return Message(verdict, subject, "shown to predict better than chance.", method=say.name(choice.method))
        return Message(
            verdict,
            "at a risk of {threshold}," if self.kind.decisions else "",
            "it does no better than {no_model}." if is_alone else "none does better than {no_model}.",
            threshold=say.threshold,
            method=say.name(choice.method),
            no_model=say.no_model,
        )

    @property
    def remark(self) -> Message:
        """What most needs saying beside the advice, in one line with no count in it; it may be empty."""
        say = Phrases(self)
        choice = self.choice
        if not choice or choice.obstacle in ("few events", "chance"):
            return Message()
        if self.sole_faults:
            template = "In the other patients, its {prediction}s are not clearly too high or too low."
            return Message(template, prediction=self.kind.words.prediction)
        if self.method and self.options[self.method].faults:
            return self.caution(self.method)
        if self.answer == "as-is" and not self.period:
            across_sites = transportability(self.run, self.outcome, self.fraction)
            if across_sites:
                return across_sites[choice.method].outlook
        if self.method and not self.period and self.run.sites:
            return Message("Each site did this with its own patients, and a new site should too.")
        borrowed = {name: option.score for name, option in self.options.items() if option.role == "borrowed"}
        if borrowed and len(self.miscalibrated_sources) == len(borrowed):
            as_it_is = say.left_as_it_is(best(borrowed))
            return Message(as_it_is, recalibration_result(say)) if choice.obstacle == "miscalibrated" else as_it_is
        return Message(_BORROWING.get(choice.transfer_effect or "", ""))

    def caution(self, method: str) -> Message:
        """The warning against quoting the predictions of a miscalibrated method."""
        is_recalibrated = self.options[method].role == "recalibrated"
        action = "do not quote them" if is_recalibrated else "recalibrate them before quoting them"
        return Message("Its {faults}: {action} to a patient.", faults=Phrases(self).faults(method), action=action)

    @cached_property
    def certainty(self) -> Message:
        """How sure the advice is."""
        return certainty(Phrases(self))

    @cached_property
    def concerns(self) -> tuple[Message, ...]:
        """The warnings that qualify the advice, the most serious first."""
        return concerns(Phrases(self))

    @property
    def predictors(self) -> list[str]:
        """The predictors that the advised method relies on most, in order. Empty where no method is of any use."""
        if not self.choice or self.choice.obstacle in ("few events", "chance", "no benefit"):
            return []
        return premises.leading_predictors(self.run, self.outcome, self.choice.method)

    def figures(self) -> list[KeyFigure]:
        """At most four key figures, for the advised method or else the one that came nearest."""
        held = self.held_out(self.choice.method) if self.choice else None
        if not (self.choice and held):
            return []
        return list(key_figures(Phrases(self), self.choice.method, held))

    def sentences(self) -> list[Message]:
        """The reasons for the advice: at most five points, which repeat nothing that stands beside the advice."""
        return reasons(Phrases(self), self._beside_advice)

    @property
    def _beside_advice(self) -> str:
        return " ".join([self.remark, self.certainty, *self.concerns])

    def __str__(self) -> str:
        return str(conclusion_of(self))

    def __repr__(self) -> str:
        return f"<Verdict for {self.outcome}: {self.headline}>"

    def _repr_html_(self) -> str:
        return conclusion_of(self)._repr_html_()

    def _place(self, where: Where) -> str:
        study = self.run.study
        if study.report.hospital:
            return f" at {study.report.hospital}"
        if not where:
            return ""
        place = place_name(study.cohort, where)
        return f" at {place}" if place else f" in the patients {rows_in_words(where)}"

    @property
    def _without_scores(self) -> Message:
        if self.estimates:
            return Message("No verdict: no local method has a score.")
        fits = self.run.fits_at(self.outcome, self.fraction, self.period)
        if fits.empty:
            return Message("There are no results at this fraction to compare.")
        if (fits["problem"] != "").all():
            return Message("No model is fit for use: no method could be fitted and tested.")
        return Message(_TOO_FEW, scarce=Phrases(self).scarce)
