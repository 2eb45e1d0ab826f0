"""The numbers and names of the evidence, as the verdict writes them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cts_core.rounding import significant
from cts_core.stats.choice import Interval
from cts_core.stats.comparisons import BestDifference
from cts_core.studies.results.evidence import Evidence
from cts_core.wording import joined

Count = Callable[[int], str]
"""Writes an observed count of patients or events."""
EXACTLY: Count = "{:,}".format


@dataclass(frozen=True)
class Phrases:
    evidence: Evidence
    count: Count = EXACTLY

    def name(self, method: str) -> str:
        return f"“{self.evidence.run.label(method)}”"

    def patients(self, stays: float, patients: float, events: float) -> str:
        """Such as "294 patients, 106 events"."""
        text = f"{self.count(int(patients))} patients"
        if not self.evidence.kind.link.is_risk:
            return text
        # Events are counted by row, so they can outnumber the patients.
        rows = "patient-days" if self.evidence.run.study.cohort.daily else "stays"
        among = f" in {self.count(int(stays))} {rows}" if stays > patients else ""
        return f"{text}, {self.count(int(events))} event{'' if self.count(int(events)) == '1' else 's'}{among}"

    @property
    def scarce(self) -> str:
        """What the test has fewest of."""
        stays, _, events = self.evidence.tested
        return "patients without the event" if events > stays / 2 else self.evidence.kind.words.scarce

    @property
    def threshold(self) -> str:
        return f"{100 * self.evidence.threshold:g}%"

    @property
    def no_model(self) -> str:
        """What a hospital does without a model."""
        return "acting on everyone or on nobody" if self.evidence.kind.decisions else "predicting the median for all"

    def score(self, value: float, sign: str = "") -> str:
        """Three decimals of a share; of an error, as many as give the smallest one three digits."""
        decimals = 3
        if self.evidence.kind.chance is None:
            smallest = min(abs(float(each.score.value)) for each in self.evidence.options.values())
            decimals = int(np.clip(2 - np.floor(np.log10(smallest + 1e-12)), 0, 8))
        shown = round(float(value), decimals) + 0
        return f"{shown:{sign if shown else ''},.{decimals}f}"

    def benefit(self, value: float) -> str:
        """A gain in net benefit per 1,000 patients, or in absolute error, without its unit."""
        return f"{significant(1000 * value, 2) + 0:g}" if self.evidence.kind.decisions else self.score(value)

    @property
    def benefit_unit(self) -> str:
        return "net true alerts per 1,000 patients" if self.evidence.kind.decisions else "in mean absolute error"

    def change(self, gain: BestDifference) -> str:
        """Such as "changes the AUROC by +0.031 (95% interval +0.010 to +0.052)"."""
        kind = self.evidence.kind
        metric = next(iter(kind.metrics.values()))
        changes = [metric.possible(metric.sign * each) for each in (gain.low, gain.gain, gain.high)]
        low, change, high = (self.score(each, "+") for each in sorted(changes))
        return f"changes the {kind.words.measure} by {change} (95% interval {low} to {high})"

    def faults(self, method: str, measured: bool = False) -> str:
        """Such as "risks are 40% too high", with the intervals if `measured`; empty if calibration is acceptable."""
        kind, parts = self.evidence.kind, []
        for metric, interval in self.evidence.options[method].faults.items():
            ends = "{:.2f}, {:.2f} to {:.2f}".format(*interval)
            parts.append(
                _fault(metric, interval) + (f" ({kind.metrics[metric].label.lower()} {ends})" if measured else "")
            )
        return f"{kind.words.prediction}s are {joined(parts)}" if parts else ""


def about(number: float) -> str:
    return f"{significant(number, 2):,.0f}"


def _fault(metric: str, interval: Interval) -> str:
    value = interval.estimate
    if metric == "calibration_slope":
        return "too extreme" if value < 1 else "too cautious"
    if metric == "bias":
        return "too high" if value > 0 else "too low"
    if value <= 0.5:
        return f"{significant(1 / value, 2):g} times too high" if value > 0 else "too high"
    return f"{5 * round(20 * abs(1 / value - 1))}% too {'high' if value < 1 else 'low'}"
