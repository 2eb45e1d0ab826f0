"""The numbers and names of the evidence, as the verdict writes them."""

from dataclasses import dataclass

import numpy as np

from cts_core.messages import Count, Listing, Message, Score, Setting
from cts_core.rounding import significant
from cts_core.stats.choice import Interval
from cts_core.stats.comparisons import BestDifference
from cts_core.studies.results.evidence import Evidence


@dataclass(frozen=True)
class Phrases:
    evidence: Evidence

    def name(self, method: str) -> str:
        return f"“{self.evidence.run.manifest.label(method)}”"

    def patients(self, stays: float, patients: float, events: float) -> Message:
        """Such as "294 patients, 106 events"."""
        if not self.evidence.kind.link.is_risk:
            return Message("{patients} patients", patients=Count(int(patients)))
        return Message(
            "{patients} patients, {events} event{events:plural}",
            "in {stays} {rows}" if stays > patients else "",  # Events are counted by row, and can outnumber patients.
            patients=Count(int(patients)),
            events=Count(int(events)),
            stays=Count(int(stays)),
            rows="patient-days" if self.evidence.run.study.cohort.daily else "stays",
        )

    def extremes(self, fractions: list[float]) -> tuple[Count, Count]:
        """The training patients at the first and at the last of these fractions."""
        sizes = self.evidence.curves.sizes(fractions)
        return Count(int(sizes[0])), Count(int(sizes[-1]))

    @property
    def scarce(self) -> str:
        """What the test has fewest of."""
        kind = self.evidence.kind
        tested = self.evidence.tested
        if kind.link.is_risk and tested.events > tested.stays / 2:
            return "patients without the event"
        return kind.words.scarce

    @property
    def threshold(self) -> Message:
        return Message("{percent:g}%", percent=Setting(100 * self.evidence.threshold))

    @property
    def no_model(self) -> str:
        """What a hospital does without a model."""
        kind = self.evidence.kind
        return kind.words.everyone if kind.decisions else "predicting the median for all"

    def score(self, value: float, sign: str = "") -> Score:
        """Three decimals of a share; of an error, as many as give the smallest one three digits."""
        decimals = 3
        if self.evidence.kind.chance is None:
            smallest = min(abs(float(each.score.value)) for each in self.evidence.options.values())
            decimals = int(np.clip(2 - np.floor(np.log10(smallest + 1e-12)), 0, 8))
        shown = round(float(value), decimals) + 0
        return Score(shown, f"{sign if shown else ''},.{decimals}f")

    def benefit(self, value: float) -> Score:
        """A gain in net benefit per 1,000 patients, or in absolute error, without its unit."""
        return Score(significant(1000 * value, 2) + 0, "g") if self.evidence.kind.decisions else self.score(value)

    @property
    def benefit_unit(self) -> str:
        kind = self.evidence.kind
        return f"net true alerts per 1,000 {kind.words.unit}s" if kind.decisions else "in mean absolute error"

    def change(self, gain: BestDifference) -> Message:
        """Such as "changes the AUROC by +0.031 (95% interval +0.010 to +0.052)"."""
        kind = self.evidence.kind
        metric = next(iter(kind.metrics.values()))
        changes = [metric.possible(metric.sign * each) for each in (gain.low, gain.gain, gain.high)]
        low, change, high = (self.score(each, "+") for each in sorted(changes))
        return Message(
            "changes the {measure} by {change} (95% interval {low} to {high})",
            measure=kind.words.measure,
            change=change,
            low=low,
            high=high,
        )

    def unchecked(self, method: str) -> Message:
        """Such as "the calibration of “X” could not be estimated"."""
        tests = Listing(self.evidence.options[method].unchecked, last="and")
        return Message("the {tests} of {method} could not be estimated", tests=tests, method=self.name(method))

    def faults(self, method: str, measured: bool = False) -> Message:
        """Such as "risks are 40% too high", with the intervals if `measured`; empty if calibration is acceptable."""
        kind = self.evidence.kind
        faults = []
        for metric, interval in self.evidence.options[method].faults.items():
            estimate, low, high = map(Score, interval)
            fault = Message(
                _fault(metric, interval),
                "({label} {estimate:.2f}, {low:.2f} to {high:.2f})" if measured else "",
                label=kind.metrics[metric].label.lower(),
                estimate=estimate,
                low=low,
                high=high,
            )
            faults.append(fault)
        if not faults:
            return Message()
        return Message(
            "{prediction}s are {faults}", prediction=kind.words.prediction, faults=Listing(faults, last="and")
        )


def about(patients: float) -> Score:
    """A number of patients that is estimated from the scores, and so counts nobody."""
    return Score(round(significant(patients, 2)), ",")


def span(low: float, high: float, least: Count, most: Count) -> Message:
    """A range that says where it leaves the measured sizes; empty if its ends read the same."""

    def end(patients: float) -> Message:
        if patients == 0:
            return Message("{least} or fewer", least=least)
        if patients == np.inf:
            return Message("beyond {most}", most=most)
        return Message("{patients}", patients=about(patients))

    if end(low) == end(high):
        return Message()
    return Message("(95% range {low} to {high})", low=end(low), high=end(high))


def _fault(metric: str, interval: Interval) -> Message:
    value = interval.estimate
    if metric == "calibration_slope":
        return Message("too extreme" if value < 1 else "too close to the average")
    if metric == "bias":
        return Message("too high" if value > 0 else "too low")
    if value <= 0:
        return Message("too high")
    if value >= 2:
        return Message("{times:g} times too low", times=Score(significant(value, 2)))
    if value <= 0.5:
        return Message("{times:g} times too high", times=Score(significant(1 / value, 2)))
    percent = Score(5 * round(20 * abs(1 / value - 1)))
    return Message("{percent}% too high" if value < 1 else "{percent}% too low", percent=percent)
