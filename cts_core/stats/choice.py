"""The rule behind the verdict: from what is known of each method at one size, to the one to use, or to none."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from cts_core.stats.comparisons import BestDifference, best
from cts_core.stats.estimates import ALPHA, FEW_EVENTS, Estimate

EFFORT = ["borrowed", "recalibrated", "local", "adapted"]
"""The roles of methods, from the one that asks least of a hospital."""
NO_MODEL = ""
"""Names the alternative to every method: acting on all or on none, or predicting the median."""
_TIED = 0.4
"""Options count as tied within this share of a negligible gain."""

Obstacle = Literal["few events", "chance", "miscalibrated", "unchecked", "no benefit"]
Certainty = Literal["best", "not worse", "open"]
TransferEffect = Literal["helps", "harms", "does not help", "open"]


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


class Negligible(NamedTuple):
    """The gains that are too small to matter."""

    score: float
    benefit: float


@dataclass(frozen=True)
class Option:
    """A method as the rule sees it. Higher is better throughout."""

    role: str
    score: Estimate
    """The outcome's main metric."""
    skill: Estimate
    """How far the score is above that of a model that knows nothing."""
    benefit: Estimate
    """The gain over having no model: in net benefit around the threshold, or in absolute error."""
    benefit_at_threshold: float
    faults: Mapping[str, Interval]
    """The measures of calibration that are off."""
    calibration_checked: bool = True
    """Whether each of those measures could be estimated. If not, having no fault shows nothing."""

    @property
    def unchecked(self) -> list[str]:
        """The tests that could not be made. A method that lacks one is never advised."""
        has_benefit = np.isfinite(self.benefit.value) and np.isfinite(self.benefit_at_threshold)
        made = {"calibration": self.calibration_checked, "benefit": has_benefit}
        return [test for test, is_made in made.items() if not is_made]


@dataclass(frozen=True)
class Choice:
    method: str
    """The one to use or, where there is an obstacle, the one that came nearest."""
    obstacle: Obstacle | None
    """Why no method is fit for use, if none is."""
    regret: BestDifference | None = None
    """The benefit of the best alternative, less that of following the advice."""
    certainty: Certainty = "open"
    """Whether the advice is shown to be the best, or to lose nothing that matters."""
    transfer: BestDifference | None = None
    """The score of the best transfer method, less that of the best local one."""
    transfer_effect: TransferEffect | None = None

    @property
    def winner(self) -> str | None:
        """The method that has been shown to be ahead of other methods, if one has."""
        alone = not self.regret or self.regret.methods.keys() == {NO_MODEL}
        return self.method if self.certainty == "best" and not (self.obstacle or alone) else None


def choose(options: Mapping[str, Option], negligible: Negligible) -> Choice:
    """Of the options that are fit for use and tied with the most beneficial, the one that asks least."""
    scores, benefits = ({name: getattr(each, key) for name, each in options.items()} for key in ("score", "benefit"))
    if scores[best(scores)].effective_size < FEW_EVENTS:
        return Choice(best(scores), "few events")
    tail = ALPHA / 2 / len(options)
    if not (skilled := {name: each for name, each in options.items() if each.skill.value > each.skill.margin(tail)}):
        return Choice(best(scores), "chance")

    # Other methods take their level from the local patients, so a fault in theirs is a reason to prefer another.
    usable = {name: each for name, each in skilled.items() if not (each.role == "borrowed" and each.faults)}
    measured = [name for name, each in options.items() if "benefit" not in each.unchecked]
    useless = [name for name in measured if options[name].benefit_at_threshold <= _TIED * negligible.benefit]
    promising = {name: each for name, each in usable.items() if name not in useless}
    fit = {name: each for name, each in promising.items() if not each.unchecked}
    transfer = _transfer(options, negligible.score)
    if promising and not fit:
        return Choice(best({name: scores[name] for name in promising}), "unchecked", None, "open", *transfer)
    unusable = {name: scores[name] for name in skilled if name not in usable}
    if unusable and not fit and all(each.role != "recalibrated" for each in options.values()):
        return Choice(best(unusable), "miscalibrated", None, "open", *transfer)

    method = _simplest(fit, negligible) if fit else best({name: benefits[name] for name in usable or skilled})
    rivals = {name: benefits[name] for name in measured if name in usable or name not in skilled}
    rivals[NO_MODEL] = benefits[method] * 0
    advice = method if fit else NO_MODEL
    advised = {advice: rivals.pop(advice)}
    # The comparison of transfer with local training can name a winner too, so this one spends half the error.
    regret = BestDifference(rivals or {method: benefits[method]}, advised, ALPHA / 2)
    certainty: Certainty = "best" if regret.high < 0 else "not worse" if regret.high < negligible.benefit else "open"
    return Choice(method, None if fit else "no benefit", regret, certainty, *transfer)


def _simplest(options: Mapping[str, Option], negligible: Negligible) -> str:
    leader = options[best({name: each.benefit for name, each in options.items()})]
    tied = [
        name
        for name, each in options.items()
        if leader.benefit.value - each.benefit.value <= _TIED * negligible.benefit
        and leader.score.value - each.score.value <= negligible.score
    ]
    return min(
        tied,
        key=lambda name: (bool(options[name].faults), EFFORT.index(options[name].role), -options[name].benefit.value),
    )


def _transfer(options: Mapping[str, Option], negligible: float) -> tuple[BestDifference | None, TransferEffect | None]:
    local = {name: each.score for name, each in options.items() if each.role == "local"}
    borrowing = {name: each.score for name, each in options.items() if name not in local}
    if not (local and borrowing):
        return None, None
    gain = BestDifference(borrowing, local)
    if gain.low > 0:
        return gain, "helps"
    if gain.high < 0:
        return gain, "harms"
    return gain, "does not help" if gain.high < negligible else "open"
