"""The answer to the user's question: the question in full, a line of advice, key figures, then why and how sure."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Protocol

from cts_core.data.selection import Where
from cts_core.messages import Listing, Message, Setting
from cts_core.stats.choice import Choice
from cts_core.stats.failures import Failure
from cts_core.studies.results import premises
from cts_core.studies.results.concerns import concerns, tried, whom, with_exceptions
from cts_core.studies.results.conclusion import Conclusion, KeyFigure
from cts_core.studies.results.evidence import Evidence
from cts_core.studies.results.figures import key_figures
from cts_core.studies.results.phrases import Phrases
from cts_core.studies.results.reasons import certainty, reasons
from cts_core.studies.results.sites import travel, varies
from cts_core.wording import joined

_ACTIONS = {
    "as-is": "Use the source model as it is",
    "recalibrate": "Recalibrate the source model",
    "adapt": "Adapt the source model",
    "local": "Train locally",
}
_TOO_FEW = "No option is shown to be fit for use: there are too few {scarce} to tell."
_PLACE = re.compile(r"(?i)hospital|site|cent(re|er)|clinic")


def rows_in_words(where: Where) -> str:
    """For example, "whose ward is A or B"."""
    return joined(f"whose {name} is {joined(map(str, values), 'or')}" for name, values in where.items())


class StatedVerdict(Protocol):
    """What an exhibit may use of a `Verdict`."""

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
    def choice(self) -> Choice | None: ...
    def question(self) -> Message: ...
    def figures(self) -> list[KeyFigure]: ...
    def sentences(self) -> list[Message]: ...


def conclusion_of(verdict: StatedVerdict) -> Conclusion:
    """Nothing that stands beside the advice is repeated among the reasons."""
    beside = " ".join([verdict.remark, verdict.certainty, *verdict.concerns])
    return Conclusion(
        question=verdict.question(),
        headline=verdict.headline,
        remark=verdict.remark,
        figures=tuple(verdict.figures()),
        reasons=tuple(sentence for sentence in verdict.sentences() if sentence not in beside),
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
        borrowing = ", borrowing from {sources}" if study.protocol.trains else ", using {sources}"
        return Message(
            "Predicting {what}{place} (tested on {tested})",
            borrowing if sources else "",
            what=f"“{self.outcome}” {defined.after_name(self.outcome) if defined else ''}".strip(),
            place=self._place(shown(study.target.where)),
            tested=tested,
            sources=Listing(sources, last="and"),
        )

    @property
    def headline(self) -> Message:
        """The advice, in one line with no count in it. It names the patients for whom it does not hold."""
        if self.sole_faults:
            template = "Recalibrate the source model only for {whom}, and until then assess them without it."
            return Message(template, whom=whom(self.sole_faults))
        if not self.failing_groups:
            return self._advice
        return with_exceptions(self._advice, self.failing_groups)

    @property
    def _advice(self) -> Message:
        say = Phrases(self)
        choice = self.choice
        if not choice:
            return self._without_scores
        name = say.name(choice.method)
        several_sources = len(self.run.study.named_sources) > 1
        if self.method and self.options[self.method].faults:
            return Message(
                _ACTIONS[self.answer],
                ": {method} would help, but its {prediction}s need correcting first.",
                method=name,
                prediction=self.kind.words.prediction,
            )
        if self.answer == "as-is" and not self.period and varies(self.run, self.outcome, self.fraction, choice.method):
            return Message(
                "Use {model} only after checking it at the site: sites differ, and some may need to recalibrate.",
                model=name if several_sources else "the source model",
            )
        if not choice.obstacle:
            needs_no_name = self.answer == "as-is" and not several_sources
            return Message(_ACTIONS[self.answer], "." if needs_no_name else ": use {method}.", method=name)
        if choice.obstacle == "few events":
            return Message(_TOO_FEW, scarce=say.scarce)
        if choice.obstacle == "unchecked":
            return Message("No option is shown to be fit for use: {why}.", why=say.unchecked(choice.method))
        if choice.obstacle == "miscalibrated":
            return Message("No option is fit for use as it is. Recalibrate the source model first.")
        alone = len(self.options) == 1
        if choice.obstacle == "chance":
            subject = "{method} is not" if alone else "none is"
            return Message("No option is fit for use:", subject, "shown to predict better than chance.", method=name)
        return Message(
            "No option is fit for use:",
            "at a risk of {threshold}," if self.kind.decisions else "",
            "{method} does no better than {no_model}." if alone else "none does better than {no_model}.",
            threshold=say.threshold,
            method=name,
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
            return Message("In the other patients it shows no miscalibration.")
        if self.method and (faults := say.faults(self.method)):
            return Message("Its {faults}: recalibrate them before quoting them to a patient.", faults=faults)
        if self.answer == "as-is" and not self.period and (travels := travel(self.run, self.outcome, self.fraction)):
            return travels[choice.method].outlook
        if self.method and not self.period and self.run.sites:
            return Message("Each site did this with its own patients, and a new site should too.")
        borrowed = {name: option for name, option in self.options.items() if option.role == "borrowed"}
        if borrowed and all(option.faults for option in borrowed.values()):
            nearest = max(borrowed, key=lambda name: float(borrowed[name].score.value))
            whose = "the source model's" if len(borrowed) == 1 else "the best source model's"
            left = Message("Left as it is, {whose} {faults}.", whose=whose, faults=say.faults(nearest))
            return Message(left, tried(say)) if choice.obstacle == "miscalibrated" else left
        if choice.transfer_effect in ("helps", "harms"):
            return Message("Transfer {effect}.", effect=choice.transfer_effect)
        return Message()

    @cached_property
    def certainty(self) -> Message:
        """How sure the advice is."""
        return certainty(Phrases(self))

    @cached_property
    def concerns(self) -> tuple[Message, ...]:
        """What qualifies the advice, the gravest first."""
        return concerns(Phrases(self))

    @property
    def predictors(self) -> list[str]:
        """Those that the result rests on most, the chief one first. Empty where no method is of any use."""
        if not self.choice or self.choice.obstacle in ("few events", "chance", "no benefit"):
            return []
        return premises.leading_predictors(self.run, self.outcome, self.choice.method)

    def figures(self) -> list[KeyFigure]:
        """At most four, for the advised method or the one that came nearest."""
        if not (self.choice and (held := self.held_out(self.choice.method))):
            return []
        return list(key_figures(Phrases(self), self.choice.method, held))

    def sentences(self) -> list[Message]:
        """Why, how sure it is, and what would settle it."""
        return reasons(Phrases(self))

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
        column, *others = where
        if not others and (column == study.cohort.site or _PLACE.search(column)):
            names = joined(map(str, where[column]), "or")
            return f" at {names}" if names[:3].isalpha() and len(names) > 2 else f" at {column} {names}"
        return f" in the patients {rows_in_words(where)}"

    @property
    def _without_scores(self) -> Message:
        if self.estimates:
            return Message("No verdict: no local method has a score.")
        fits = self.run.fits_at(self.outcome, self.fraction, self.period)
        if fits.empty:
            return Message("There are no results at this fraction to compare.")
        if (fits["problem"] != "").all():
            return Message("No option is fit for use: no method could be fitted and tested.")
        return Message(_TOO_FEW, scarce=Phrases(self).scarce)
