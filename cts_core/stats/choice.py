"""The rule behind the verdict: from the methods' scores at one size, to one of the user's options."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from cts_core.stats.comparisons import Contest, best
from cts_core.stats.estimates import FEW_EVENTS, Estimate

Finding = Literal["helps", "harms", "does not help", "leader", "tie", "open", "few events", "alone"]


@dataclass(frozen=True)
class Choice:
    finding: Finding
    """The first three are about transfer; a leader or a tie is among methods of one kind."""
    method: str
    """The one to use, or with an open finding the best so far."""
    main: Contest | None = None
    """Transfer against local training; where the study has only one of them, the best method against the rest."""
    adapting: Contest | None = None
    """Adapting the source model against using it as it is, or merely recalibrated."""

    @property
    def winner(self) -> str | None:
        """The method that has been shown to be ahead, if one has."""
        return self.main.winner if self.main else None


def choose(
    scores: Mapping[str, Estimate], roles: Mapping[str, str], negligible: float, miscalibrated: Callable[[str], bool]
) -> Choice:
    """Higher scores are better, and a gain under `negligible` is too small to matter."""
    local = {name: score for name, score in scores.items() if roles[name] == "local"}
    transfer = {name: score for name, score in scores.items() if name not in local}
    leader = best(scores)
    if scores[leader].effective_size < FEW_EVENTS:
        return Choice("few events", leader)
    if len(scores) == 1:
        return Choice("alone", leader)
    if local and transfer:
        main = Contest(transfer, local)
        if main.low > 0:
            # A simpler option is no option if local training matches it.
            ahead = {name: score for name, score in transfer.items() if score.value > local[main.holder].value}
            return _simplest(Choice("helps", leader, main), ahead, roles, negligible, miscalibrated)
        if main.high < negligible:
            return Choice("harms" if main.high < 0 else "does not help", main.holder, main)
        return Choice("open", leader, main)
    main = Contest({leader: scores[leader]}, {name: score for name, score in scores.items() if name != leader})
    choice = Choice("leader" if main.low > 0 else "tie" if main.high < negligible else "open", leader, main)
    return _simplest(choice, transfer, roles, negligible, miscalibrated) if transfer else choice


def _simplest(
    choice: Choice,
    scores: Mapping[str, Estimate],
    roles: Mapping[str, str],
    negligible: float,
    miscalibrated: Callable[[str], bool],
) -> Choice:
    """Of the options within half a negligible gain of the best, the one that asks least of the user."""
    effort = ["borrowed", "recalibrated", "adapted"]
    near = [name for name in scores if scores[choice.method].value - scores[name].value <= negligible / 2]
    method = min(near, key=lambda name: (miscalibrated(name), effort.index(roles[name]), -scores[name].value))
    adapted = {name: score for name, score in scores.items() if roles[name] == "adapted"}
    simpler = {name: score for name, score in scores.items() if name not in adapted}
    return replace(choice, method=method, adapting=Contest(adapted, simpler) if adapted and simpler else None)
