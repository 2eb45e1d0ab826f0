"""The answer to the user's question, in a few plain sentences."""

from collections.abc import Callable, Iterator

import numpy as np

from cts_core.data.disclosure import LARGEST_HIDDEN
from cts_core.stats.choice import Choice
from cts_core.stats.comparisons import Contest, best
from cts_core.stats.estimates import FEW_EVENTS
from cts_core.stats.metrics import METRICS
from cts_core.stats.worth import patients_to_reach, with_range
from cts_core.studies.results.evidence import NEGLIGIBLE, Evidence, rounded
from cts_core.wording import joined

Count = Callable[[int], str]
ACTIONS = {
    "as-is": "Use the source model as it is",
    "recalibrate": "Recalibrate the source model",
    "adapt": "Adapt the source model",
    "local": "Train locally",
}
FAULTS = {
    "observed_expected": ("too high", "too low"),
    "calibration_slope": ("too extreme", "too cautious"),
}


class Verdict(Evidence):
    """What to do for one outcome with one fraction of the local patients. `str` gives the whole text."""

    @property
    def headline(self) -> str:
        """One line, with no counts in it."""
        if not (choice := self.choice):
            return self._nothing
        if choice.finding == "few events":
            return f"Too few {self._scarce} to tell."
        if not self._informative:
            return "No method is shown to predict better than chance."
        if self.answer == "undecided":
            return (
                f"Too few {'repeats' if self.events_needed == np.inf else self._scarce} to tell whether transfer helps."
            )
        action, name = ACTIONS[self.answer], self._name(choice.method)
        small = choice.main and choice.main.high < self._negligible
        here = " with this many patients" if self._clear(1) else ""
        return {
            "helps": f"Transfer helps{' a little' if small else ''}. {action}.",
            "harms": f"Transfer harms{here}. {action}.",
            "does not help": f"Transfer does not help{here}. {action}.",
            "leader": f"{action}: {name} does best." if choice.method == choice.winner else f"{action}.",
            "tie": f"{action}: the best methods do equally well.",
            "open": f"{action}: no method is clearly best.",
            "alone": f"Only {name} has a score, so nothing is compared.",
        }[choice.finding]

    def sentences(self, count: Count = "{:,}".format) -> list[str]:
        """What follows the headline. Every observed count of patients or events is written by `count`."""
        parts = []
        if choice := self.choice:
            parts += [
                self._score(choice, count),
                self._comparison(choice),
                self._option(choice),
                self._settling(choice),
            ]
            parts += [self._other_sizes(choice, count), self._worth(count), self._crossing(count)]
        return [sentence for part in [*parts, self._caveats()] for sentence in part]

    def __str__(self) -> str:
        return "\n".join([self.headline, *self.sentences()])

    @property
    def _nothing(self) -> str:
        if self.run.estimates(self.outcome, self.fraction, None, self.period):
            return "No verdict: no local method has a score."
        fits = self.run.fits_at(self.outcome, self.fraction, self.period)
        size = self.run.test_size(self.outcome, self.period)
        if len(fits) and size.events in (0, size.stays):
            return f"Too few {self._scarce} to tell."
        if len(fits) and (fits["problem"] != "").all():
            return "No method could be fitted with this many patients."
        return "There are no results at this fraction to compare."

    def _score(self, choice: Choice, count: Count) -> Iterator[str]:
        def patients(kind: str, stays: float, number: float, events: float) -> str:
            text = f"{count(int(number))} {kind} patients"
            if not self._binary:
                return text
            # Events are counted by row, so they can outnumber the patients.
            rows = "patient-days" if self.run.study.cohort.daily else "stays"
            among = f" in {count(int(stays))} {rows}" if stays > number else ""
            return f"{text} ({count(int(events))} event{'' if count(int(events)) == '1' else 's'}{among})"

        local = patients("local", *self.run.sizes(self.outcome, self.fraction, self.period))
        size = self.run.test_size(self.outcome, self.period)
        in_turn = self.run.study.protocol.tests_everyone  # They include those who were learnt from, in other folds.
        test = f"all {patients('local', *size)}, tested in turn" if in_turn else patients("test", *size)
        value, low, high = self._intervals(choice.method)[self._metric]
        interval = f" (95% interval {self._number(low)} to {self._number(high)})" if np.isfinite(low) else ""
        yield (
            f"With {local}{' a period' if self._averaged else ''} to learn from, {self._name(choice.method)} has "
            f"{'an' if self._binary else 'a'} {self._measure} of {self._number(value)}{interval} on {test}."
        )

    def _comparison(self, choice: Choice) -> Iterator[str]:
        if not (main := choice.main):
            return
        if not self._informative:
            if self._intervals(choice.method)[self._metric][1] > 0.5:
                yield "As the best of several methods, it may be this far above 0.5 by luck."
            return
        first, second = self._name(main.challenger), self._name(main.holder)
        allowing = ", allowing for the choice among methods" if len(self._scores(self.fraction)) > 2 else ""
        if self._both:
            pair = f"Against the best local method, {second}, the best transfer method, {first},"
        else:
            pair = f"Against the next best method, {second}, {first}"
        yield f"{pair} {self._change(main, allowing)}."
        if choice.finding in ("does not help", "tie"):
            yield f"Any gain is under {self._number(self._negligible)}, which is too small to matter."
        elif self.answer == "undecided" and main.gain > 0 and main.low > -self._negligible:
            yield f"Meanwhile transfer is a safe choice: at worst it loses {self._number(-main.low)}."
        if choice.finding != "harms" and (losers := self._losers):
            yield f"Clearly worse than training locally: {joined([self._name(name) for name in losers])}."

    def _option(self, choice: Choice) -> Iterator[str]:
        if self.answer == "undecided":
            return
        said = choice.main and (choice.main.challenger, choice.main.holder)
        if (adapting := choice.adapting) and (adapting.challenger, adapting.holder) != said:
            first, second = self._name(adapting.challenger), self._name(adapting.holder)
            doubt = "" if adapting.winner else ", which is no clear difference"
            yield f"Against {second}, adapting with {first} {self._change(adapting)}{doubt}."
        for method in self._scores(self.fraction):
            faults = " and ".join(
                f"{FAULTS[metric][int(value > 1)]} "
                f"({METRICS[metric].label.lower()} {value:.2f}, {low:.2f} to {high:.2f})"
                for metric, (value, low, high) in self._faults(method).items()
            )
            if faults and method == choice.method:
                yield f"The risks from {self._name(method)} are {faults}: recalibrate them before acting on them."
            elif faults and self.run.role(method) == "borrowed" and self.answer != "local":
                yield f"Left as it is, the source model's risks are {faults}."

    def _settling(self, choice: Choice) -> Iterator[str]:
        needed = self.events_needed
        if needed == np.inf:
            yield "Draws of training patients differ too much for this to be settled: run more repeats first."
            return
        if choice.finding == "few events":
            yield f"A comparison needs at least {FEW_EVENTS} {self._scarce} to test on, and usually 100 or more."
        elif needed:
            size, what = self.run.test_size(self.outcome, self.period), "events" if self._binary else "patients"
            # Small counts may be hidden, and these two numbers together would give one away.
            among = (
                f" (some {_about(needed * size.patients / size.events)} patients)"
                if size.events > LARGEST_HIDDEN
                else ""
            )
            yield f"Testing on about {needed:,.0f} more {what}{among} would probably settle it."
        else:
            return
        if not self.run.study.protocol.tests_everyone and not self.run.domains:
            yield "Cross-validation would test on every patient that you already have."

    def _other_sizes(self, choice: Choice, count: Count) -> Iterator[str]:
        for finding, side in [("helps", 1), ("harms", -1)]:
            if choice.finding != finding and (clear := self._clear(side)):
                sizes = dict(zip(clear, (count(int(size)) for size in self._patients(list(clear))), strict=True))
                most = max(clear, key=lambda each: abs(clear[each].gain))
                where = f"with {sizes[most]} " if len(clear) > 1 else ""
                yield (
                    f"Transfer clearly {finding} with {joined(list(dict.fromkeys(sizes.values())))} local patients: "
                    f"{where}it {self._change(clear[most])}."
                )

    def _worth(self, count: Count) -> Iterator[str]:
        if not self.worth:
            if self._shared:
                yield "To see what transfer is worth in local patients, train at further fractions."
            return
        # The largest size has no larger local model to match, so the smallest speaks for the curve.
        worth = next((each for each in self.worth[:-1] if each.fraction == self.fraction), self.worth[0])
        least, most = (count(int(size)) for size in self._patients(list(self._curves[1]))[[0, -1]])
        subject, match = f"With transfer, {count(int(worth.patients))} local patients", "match"
        transfer = self._sides(worth.fraction)[0]
        # With too few events to learn from, an adapting method is the source model too.
        tied = [name for name, score in transfer.items() if score.value == transfer[best(transfer)].value]
        if "borrowed" in map(self.run.role, tied):
            subject, match = "The unchanged source model", "matches"
        claim = {
            0: f"did no better than {least} patients without transfer, the fewest that were measured",
            np.inf: f"did better than {most} patients without transfer, the most that were measured",
        }.get(worth.matched) or f"{match} about {_about(worth.matched)} patients without transfer"
        yield f"{subject} {claim}{_span(worth.low, worth.high, least, most)}."

    def _crossing(self, count: Count) -> Iterator[str]:
        sizes, gains = self._gains
        if len(sizes) < 2 or not gains[:, 0].any():
            return
        least, most = count(int(sizes[0])), count(int(sizes[-1]))
        ahead = gains[0, 0] > 0
        if not self.crossings:
            when = "always" if ahead else "never"
            yield f"The curves do not cross: from {least} to {most} patients, transfer {when} has the better estimate."
            return
        _, low, high = with_range(patients_to_reach(sizes, -gains if ahead else gains, np.zeros(gains.shape[1])))
        first, *later = dict.fromkeys(map(_about, self.crossings))
        again = f"; the curves cross again near {joined(later)}" if later else ""
        chaser = "Local training" if ahead else "Transfer"
        yield f"{chaser} catches up at about {first} patients{_span(low, high, least, most)}{again}."

    def _caveats(self) -> Iterator[str]:
        run, (transfer, local) = self.run, self._sides(self.fraction)
        kinds = {run.role(method) == "local" for method in run.methods}
        if self._ceiling:
            yield "The source has seen these patients' outcomes, so its results are a ceiling, never a recommendation."
        elif not run.borrows:
            yield "The study has no source, so it does not say whether borrowing a model would help."
        elif len(kinds) == 1:
            missing = "transfer" if True in kinds else "local"
            yield f"The study has no {missing} method, so it does not say whether transfer beats training locally."
        elif bool(transfer) != bool(local):
            yield f"No {'local' if transfer else 'transfer'} method has a score with this many patients."
        if self.choice and self._averaged:
            used, periods = len(run.averaged_periods(self.outcome, None)), len(run.periods)
            yield f"Scores are averages over {'all' if used == periods else f'{used} of the'} {periods} periods."
        if self.choice and self.fraction < 1 and run.study.protocol.repeats == 1:
            yield "With one repeat, the intervals leave out how much one draw of patients differs from another."
        for finding in run.manifest["findings"]:
            if finding.get("trusted"):
                yield f"This holds only if a check raised a false alarm: {finding['public']}"
        if run.status["state"] != "finished":
            yield "The study has not finished, so this may change."

    @property
    def _averaged(self) -> bool:
        return len(self.run.periods) > 1 and not self.period

    @property
    def _measure(self) -> str:
        return "AUROC" if self._binary else "mean absolute error"

    @property
    def _scarce(self) -> str:
        size = self.run.test_size(self.outcome, self.period)
        if self._binary and size.events <= size.stays / 2:
            return "events"
        return "patients without the event" if size.stays - size.events < FEW_EVENTS else "patients"

    def _name(self, method: str) -> str:
        return f"“{self.run.label(method)}”"

    def _clear(self, side: int) -> dict[float, Contest]:
        """The other fractions at which transfer clearly helps (1) or harms (-1)."""
        return {fraction: result for fraction, result in self._elsewhere.items() if side * result.gain > 0}

    def _number(self, value: float, sign: str = "") -> str:
        """Three decimals of an AUROC; of an error, as many as give the smallest one three digits."""
        digits = 2 - np.floor(np.log10(self._negligible / NEGLIGIBLE + 1e-12))
        decimals = 3 if self._binary else int(np.clip(digits, 0, 8))
        shown = round(float(value), decimals) + 0
        return f"{shown:{sign if shown else ''},.{decimals}f}"

    def _change(self, result: Contest, note: str = "") -> str:
        """Such as "changes the AUROC by +0.031 (95% interval +0.010 to +0.052)"."""
        metric = METRICS[self._metric]
        changes = [metric.possible(metric.sign * gain) for gain in (result.low, result.gain, result.high)]
        low, change, high = (self._number(each, "+") for each in sorted(changes))
        return f"changes the {self._measure} by {change} (95% interval {low} to {high}{note})"


def _span(low: float, high: float, least: str, most: str) -> str:
    """A range that says where it leaves the measured sizes."""
    first, last = ({0: f"{least} or fewer", np.inf: f"beyond {most}"}.get(end) or _about(end) for end in (low, high))
    return f" (95% range {first} to {last})" if first != last else ""


def _about(number: float) -> str:
    return f"{rounded(number):,.0f}"
