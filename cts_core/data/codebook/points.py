"""A question about a column, and the cohort keys that settle it."""

from dataclasses import dataclass
from typing import Any, TypeVar

from cts_core.settings import Settings
from cts_core.wording import toml_line

S = TypeVar("S", bound=Settings)


@dataclass(frozen=True)
class Answer:
    """One way to settle an open point."""

    label: str
    """A phrase for a button, such as "It names the patient". It mentions no key of the study file."""
    keys: dict[str, Any]
    """Keys of `[cohort]`. Lists and tables add to what the cohort says already."""
    outcome: str | None = None
    """The outcome that these keys define, which the study then predicts in place of the column."""

    def apply(self, cohort: S) -> S:
        """The cohort with this answer given."""
        return cohort.with_(**self._merged(cohort))

    def lines(self, cohort: Settings) -> list[str]:
        """The lines to put under `[cohort]`, in place of any that set the keys in `replaces`."""
        restated, lines = self.replaces(cohort), []
        for key, value in self.keys.items():
            if key in restated:
                lines.append(toml_line(key, self._merged(cohort)[key]))
            elif isinstance(value, dict):  # Dotted keys let several answers add to one table.
                lines += [f"{key}.{toml_line(*entry)}" for entry in value.items()]
            else:
                lines.append(toml_line(key, value))
        return lines

    def replaces(self, cohort: Settings) -> list[str]:
        """The keys that the cohort sets already, which TOML cannot set twice. A new outcome has a table of its own."""
        written = cohort.as_written()
        return [key for key in self.keys if key in written and key != "outcomes"]

    def _merged(self, cohort: Settings) -> dict[str, Any]:
        written = cohort.as_written()
        return {key: merge(written.get(key), value) for key, value in self.keys.items()}


@dataclass(frozen=True)
class OpenPoint:
    """Something about a column that CTS cannot tell, and that could change a study's answer."""

    column: str
    kind: str
    """A lasting tag: patient, identifier, missing-code, categories, outcome-values, impossible or long-file; and for
    a newer export, changed, rescaled or lost-stays."""
    cause: str
    """What is doubtful. It holds no count and no patient's value, so a report may print it."""
    answers: tuple[Answer, ...]
    """The likeliest first."""
    evidence: str = ""
    """Counts and values, for the user's own screen."""


def merge(old: Any, new: Any) -> Any:
    """Lists and tables add up; any other value replaces the old one."""
    if isinstance(old, list) and isinstance(new, list):
        return [*old, *(item for item in new if item not in old)]
    if isinstance(old, list) and old and isinstance(new, dict):
        old = {"": old}  # Under `missing`, the empty name stands for every column.
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: merge(old.get(key), value) for key, value in new.items()}
    return new
