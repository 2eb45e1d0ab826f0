"""What the audit says."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from cts_core.errors import InputError


@dataclass(frozen=True)
class Finding:
    stops: bool
    public: str
    """What was found, with no count and no value from the data, so that a report may print it."""
    evidence: str = ""
    advice: str = ""
    """What to change in the study file."""
    variable: str | None = None
    """The predictor that it is about, under the target's name."""
    conversion: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The entries that resolve a unit mismatch, by cohort key. `match` is the source cohort's."""
    message: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", " ".join(filter(None, [self.public, self.evidence, self.advice])))


def stop_on(findings: Iterable[Finding]) -> None:
    """Raise one error that names everything that stops the study."""
    if stops := [f"- {finding.message}" for finding in findings if finding.stops]:
        trust = "If you are sure that a column is right as it is, list it under `trusted` in [cohort]."
        raise InputError("\n".join(["The audit stopped this study before training.", *stops, trust]))


def listed(names: Iterable[str], most: int = 8) -> str:
    quoted = [f"'{name}'" for name in names]
    return ", ".join(quoted[:most]) + (" and others" if len(quoted) > most else "")
