"""The answer to the user's question: the question in full, a line of advice, key figures, then why and how sure."""

import re
from collections.abc import Callable, Sequence

from cts_core.data.selection import Where
from cts_core.studies.results.evidence import Evidence
from cts_core.studies.results.figures import KeyFigure, key_figures
from cts_core.studies.results.phrases import EXACTLY, Count, Phrases
from cts_core.studies.results.reasons import reasons
from cts_core.studies.results.sites import travel, varies
from cts_core.wording import joined

WHY = "Why, and how sure"
_ACTIONS = {
    "as-is": "Use the source model as it is",
    "recalibrate": "Recalibrate the source model",
    "adapt": "Adapt the source model",
    "local": "Train locally",
}
_NONE_FIT = "No option is fit for use"
_NONE_SHOWN = "No option is shown to be fit for use"
_PLACE = re.compile(r"(?i)hospital|site|cent(re|er)|clinic")


def rows_in_words(where: Where) -> str:
    """For example, "whose ward is A or B"."""
    return joined(f"whose {name} is {joined(map(str, values), 'or')}" for name, values in where.items())


def as_text(question: str, headline: str, remark: str, figures: Sequence[KeyFigure], reasons: Sequence[str]) -> str:
    """An answer as it is printed: the advice, the question, the key figures, then why."""
    lines = [f"{headline} {remark}".strip(), f"{question}."]
    lines += [f"  {label}: {value}. {note}." for label, value, note in figures]
    if reasons:
        lines.append(f"{WHY}:")
        lines += [f"- {reason}" for reason in reasons]
    return "\n".join(lines)


class Verdict(Evidence):
    """What to do for one outcome with one fraction of the local patients. `str` gives the whole text.

    Where a method takes `count`, that writes every observed count of patients or events, so that a report can hide it.
    """

    def question(self, count: Count = EXACTLY, rows: Callable[[Where], str] = rows_in_words) -> str:
        """The outcome, the patients and the source. `rows` words a choice of rows as "whose ward is A"."""
        study, tested = self.run.study, Phrases(self, count).patients(*self.tested)
        sources = [name or source.describe(rows) for name, source in study.named_sources.items()]
        borrowing = f", {'borrowing from' if study.protocol.trains else 'using'} {joined(sources)}" if sources else ""
        if isinstance(self.period, tuple):
            tested += f", in the latest {f'{len(self.period)} periods' if len(self.period) > 1 else 'period'}"
        defined = study.cohort.outcomes.get(self.outcome)
        what = f"“{self.outcome}” {defined.period_at_risk() if defined else ''}".strip()
        return f"Predicting {what}{self._place(rows)} (tested on {tested}){borrowing}"

    @property
    def headline(self) -> str:
        """The advice, in one line with no count in it."""
        say = Phrases(self)
        if not (choice := self.choice):
            return self._without_scores
        name = say.name(choice.method)
        if self.answer == "as-is" and not self.period and varies(self.run, self.outcome, self.fraction, choice.method):
            model = name if len(self.run.study.named_sources) > 1 else "the source model"
            return f"Use {model} only after checking it at the site: sites differ, and some may need to recalibrate."
        if not choice.obstacle:
            action, several = _ACTIONS[self.answer], len(self.run.study.named_sources) > 1
            return f"{action}." if self.answer == "as-is" and not several else f"{action}: use {name}."
        subject = name if len(self.options) == 1 else "none"
        if len(self.options) == 1:
            fails = {"chance": "is not shown to predict better than chance", "no benefit": "does no better than"}
        else:
            fails = {"chance": "is shown to predict better than chance", "no benefit": "does better than"}
        where = f"at a risk of {say.threshold}, " if self.kind.decisions else ""
        return {
            "few events": f"{_NONE_SHOWN}: there are too few {say.scarce} to tell.",
            "chance": f"{_NONE_FIT}: {subject} {fails['chance']}.",
            "miscalibrated": f"{_NONE_FIT} as it is. Recalibrate the source model first.",
            "no benefit": f"{_NONE_FIT}: {where}{subject} {fails['no benefit']} {say.no_model}.",
        }[choice.obstacle]

    @property
    def remark(self) -> str:
        """What most needs saying beside the advice, in one line with no count in it; it may be empty."""
        say, choice = Phrases(self), self.choice
        if self.trusted:
            return "This rests on data that failed a check, and that you chose to trust."
        if not choice or choice.obstacle in ("few events", "chance"):
            return ""
        if self.method and (faults := say.faults(self.method)):
            return f"Its {faults}: recalibrate them before quoting them to a patient."
        if self.answer == "as-is" and not self.period and (found := travel(self.run, self.outcome, self.fraction)):
            return " ".join(found[choice.method][1:] or found[choice.method])
        if self.method and not self.period and self.run.sites:
            return "Each site did this with its own patients, and a new site should too."
        borrowed = {name: each for name, each in self.options.items() if each.role == "borrowed"}
        if borrowed and all(each.faults for each in borrowed.values()):
            nearest = max(borrowed, key=lambda name: float(borrowed[name].score.value))
            whose = "the source model's" if len(borrowed) == 1 else "the best source model's"
            return f"Left as it is, {whose} {say.faults(nearest)}."
        if choice.transfer_effect in ("helps", "harms"):
            return f"Transfer {choice.transfer_effect}."
        return "It is the best guess: the data do not settle it." if choice.certainty == "open" else ""

    def figures(self, count: Count = EXACTLY, bounded: bool = False) -> list[KeyFigure]:
        """At most four, for the advised method or the one that came nearest.

        If `bounded`, a rate of alerts that would give away a count from 1 to 10 is replaced by a true bound.
        """
        if not (self.choice and (held := self.held_out(self.choice.method))):
            return []
        return list(key_figures(Phrases(self, count), self.choice.method, held, bounded))

    def sentences(self, count: Count = EXACTLY) -> list[str]:
        """Why, how sure it is, and what would settle it."""
        return reasons(Phrases(self, count))

    def __str__(self) -> str:
        return as_text(self.question(), self.headline, self.remark, self.figures(), self.sentences())

    def _place(self, rows: Callable[[Where], str]) -> str:
        study = self.run.study
        if study.report.hospital:
            return f" at {study.report.hospital}"
        if not (where := study.target.where):
            return ""
        column, *others = where
        if not others and (column == study.cohort.site or _PLACE.search(column)):
            names = rows(where).removeprefix(f"whose {column} is ")
            return f" at {names}" if names[:3].isalpha() and len(names) > 2 else f" at {column} {names}"
        return f" in the patients {rows(where)}"

    @property
    def _without_scores(self) -> str:
        if self.run.estimates(self.outcome, self.fraction, None, self.period):
            return "No verdict: no local method has a score."
        fits = self.run.fits_at(self.outcome, self.fraction, self.period)
        if len(fits) and (fits["problem"] != "").all():
            return f"{_NONE_FIT}: no method could be fitted."
        if len(fits):
            return f"{_NONE_SHOWN}: there are too few {Phrases(self).scarce} to tell."
        return "There are no results at this fraction to compare."
