"""What the audit says, and the answers that settle it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import getitem
from typing import Any, Literal

from cts_core.data.codebook.points import Answer, merge
from cts_core.errors import InputError
from cts_core.studies.study import Study
from cts_core.wording import joined

StudyTable = Literal["cohort", "source", "source.cohort"]


@dataclass(frozen=True)
class Remedy(Answer):
    """An answer whose keys go into any table of the study file."""

    table: StudyTable = "cohort"
    source: str = ""
    """The source whose table it is, in a study with several."""

    @property
    def path(self) -> list[str]:
        """The keys that lead to its table."""
        first, *rest = self.table.split(".")
        return ["sources", self.source, *rest] if first == "source" and self.source else [first, *rest]

    def settings(self, study: Study) -> Any:
        """The part of the study that it changes."""
        if self.table == "cohort":
            return study.cohort
        source = study.named_sources[self.source]
        return source if self.table == "source" else source.cohorts()[0]

    def settle(self, study: Study, column: str | None = None) -> Study:
        """The study with this answer given to a finding about `column`."""
        values = study.as_written()
        *above, key = self.path
        parent = reduce(getitem, above, values)
        parent[key] = self.apply(self.settings(study)).as_written()
        if self.outcome and column:
            # The new outcome takes the column's place wherever this cohort's outcomes are named.
            table = parent if above else values["target"]
            outcomes = table.get("outcomes") or values["target"]["outcomes"]
            table["outcomes"] = [self.outcome if name.casefold() == column.casefold() else name for name in outcomes]
        return Study.parse(values)


def leave_out(name: str, label: str = "Leave it out") -> Remedy:
    return Remedy(label, {"ignore": [name]})


def trust(*names: str, label: str = "Mark as trusted") -> Remedy:
    return Remedy(label, {"trusted": list(names)})


@dataclass(frozen=True)
class Finding:
    stops: bool
    public: str
    """What was found, with no count and no value from the data, so that a report may print it."""
    evidence: str = ""
    advice: str = ""
    """What to change in the study file."""
    variable: str | None = None
    """The column that it is about, under the target's name."""
    remedies: tuple[Remedy, ...] = ()
    """The answers that settle it, the likeliest first."""
    kind: str = ""
    """A lasting tag for a finding that can stop a study, such as "follow-up" or "missing-code"."""
    others: tuple[str, ...] = ()
    """The columns that it is about together with `variable`."""
    trusted: bool = False
    """Whether it would stop the study, had the user not vouched for it."""
    message: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", " ".join(filter(None, [self.public, self.evidence, self.advice])))

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.variable, *self.others) if self.variable else ()


def study_lines(finding: Finding, study: Study) -> str:
    """Each remedy with the lines that give it."""
    lines = ["Settle it with one of:" if len(finding.remedies) > 1 else "To settle it:"]
    return "\n".join([*lines, *(line for remedy in finding.remedies for line in _lines(remedy, study))])


def _lines(remedy: Remedy, study: Study) -> list[str]:
    settings, where = remedy.settings(study), f"under [{'.'.join(remedy.path)}]"
    if replaced := remedy.replaces(settings):
        where += f", in place of its {joined(f'`{key}`' for key in replaced)}"
    if remedy.outcome:
        where += f', and predict "{remedy.outcome}" under `outcomes`'
    return [f"    {line}" for line in (f"# {remedy.label}: {where}", *remedy.lines(settings))]


def joint_lines(findings: Iterable[Finding], study: Study) -> list[str]:
    """One line for the first answers that set the same key, since TOML refuses a key that comes twice."""
    alike: dict[tuple[str, ...], list[Remedy]] = {}
    for remedy in (finding.remedies[0] for finding in findings if finding.stops and finding.remedies):
        for key, value in remedy.keys.items():
            if isinstance(value, list) or key in remedy.replaces(remedy.settings(study)):
                alike.setdefault((*remedy.path, key), []).append(replace(remedy, keys={key: value}))
    lines = []
    for (*_, key), remedies in alike.items():
        if len(remedies) > 1:
            keys = {key: reduce(merge, (remedy.keys[key] for remedy in remedies))}
            lines += _lines(replace(remedies[0], label="The first answers together", keys=keys), study)
    return ["A key can be set only once, so answers that share one go on one line.", *lines] if lines else []


def stop_on(findings: Iterable[Finding], study: Study) -> None:
    """Raise one error that names everything that stops the study."""
    if stops := [finding for finding in findings if finding.stops]:
        lines = [f"- {finding.message}" for finding in stops]
        raise InputError(
            "\n".join(["The audit stopped this study before training.", *lines, *joint_lines(stops, study)])
        )


def listed(names: Iterable[str], most: int = 8) -> str:
    quoted = [f"'{name}'" for name in names]
    return ", ".join(quoted[:most]) + (" and others" if len(quoted) > most else "")
