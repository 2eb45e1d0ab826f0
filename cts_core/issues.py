"""Faults in the data (`Issue`), and the changes to a study that would settle them (`Remedy`).

Reading, the codebook, the audit, a newer export and scoring all give an `Issue`. Each of its remedies is a set of
ordinary keys of the study file, so a page can offer it as a button and the command line as lines to copy."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import getitem
from typing import Any, Literal, NamedTuple, Self, SupportsInt, TypeVar

import numpy as np

from cts_core.errors import InputError
from cts_core.messages import FROM_PATIENTS, Column, Count, Listing, Message, Slot, Value
from cts_core.settings import Settings
from cts_core.wording import joined, toml_key, toml_line

S = TypeVar("S", bound=Settings)
StudyTable = Literal["cohort", "target", "source", "source.cohort"]
TRUSTED = "Mark as trusted"


@dataclass(frozen=True)
class Remedy:
    """One way to settle an issue."""

    label: str
    """A phrase for a button, such as "It names the patient". It mentions no key of the study file."""
    keys: dict[str, Any]
    """The keys to set. Lists and tables are added to those in the study. Without keys, it accepts the data as is."""
    outcome: str | None = None
    """The outcome that these keys define, which the study then predicts in place of the issue's column."""
    table: StudyTable = "cohort"
    """The table of the study file that the keys go into."""
    source: str = ""
    """The source whose table it is, in a study with several."""
    instead_of: str | None = None
    """The outcome that `outcome` replaces, if that is not the issue's column."""

    @property
    def path(self) -> list[str]:
        """The names that lead to its table in the study file, such as ["source", "cohort"]."""
        first, *rest = self.table.split(".")
        return ["sources", self.source, *rest] if first == "source" and self.source else [first, *rest]

    def table_in(self, study: dict[str, Any]) -> dict[str, Any]:
        """Its table, among the keys of a study file."""
        return reduce(getitem, self.path, study)

    def apply(self, cohort: S) -> S:
        """The cohort with these keys set."""
        return cohort.with_(**self.merged(cohort.as_written()))

    def settle(self, study: S, column: str | None = None) -> S:
        """Apply the remedy to a study.

        Args:
            study: The study that has the issue.
            column: The issue's `variable`.

        Returns:
            A checked copy of the study, with the remedy's keys set.
        """
        written = study.as_written()
        table = self.table_in(written)
        table.update(self.merged(table))
        column = self.instead_of or column
        if self.outcome and column and self.table == "cohort":
            _predict_instead(written, column, self.outcome)
        elif self.outcome and column:
            source = reduce(getitem, self.path[:-1], written)
            source.setdefault("outcomes", written["target"]["outcomes"])
            _rename_outcome(source, column, self.outcome)
        return study.parse(written)

    def edits(self, written: Mapping[str, Any]) -> list["Edit"]:
        """The edits to a study file in which the remedy's table holds `written` now.

        There can be several, since keys go under the subtable's own heading where the file has one already."""
        keys = dict(self.keys)
        edits = []
        for table in ("include", "columns", "equation"):
            if isinstance(keys.get(table), dict) and isinstance(written.get(table), dict):
                edits.append(Edit((*self.path, table), keys.pop(table), written[table]))
        for table in ("outcomes", "tables"):
            defined = written.get(table, {}) if self.path[-1] == "cohort" else {}
            if defined and table in keys and keys[table].keys() <= defined.keys():
                for name, definition in keys.pop(table).items():
                    edits.append(Edit((*self.path, table, name), definition, defined[name]))
        return [Edit(tuple(self.path), keys, written), *edits] if keys or not edits else edits

    def lines(self, cohort: Settings | Mapping[str, Any]) -> list[str]:
        """The lines of TOML to put into its table, which holds `cohort` now."""
        written = cohort.as_written() if isinstance(cohort, Settings) else cohort
        return Edit(tuple(self.path), self.keys, written).lines

    def merged(self, written: Mapping[str, Any]) -> dict[str, Any]:
        """Its keys, each merged with the value that its table has in `written`."""
        return {key: merge(written.get(key), value) for key, value in self.keys.items()}


class Edit(NamedTuple):
    """Keys to add to one table of a study file."""

    path: tuple[str, ...]
    keys: Mapping[str, Any]
    written: Mapping[str, Any]
    """What the table holds now."""

    @property
    def replaces(self) -> list[str]:
        """The keys that the table sets already, which TOML cannot set twice. A new outcome has a table of its own."""
        return [key for key in self.keys if key in self.written and key != "outcomes"]

    @property
    def lines(self) -> list[str]:
        """The TOML to put there, in place of the keys in `replaces`."""
        lines = []
        for key, value in self.keys.items():
            if isinstance(value, dict) and key not in self.replaces:
                # Dotted keys let several remedies add to one table.
                lines += [f"{key}.{toml_line(*entry)}" for entry in value.items()]
            else:
                lines.append(toml_line(key, merge(self.written.get(key), value)))
        return lines

    @property
    def place(self) -> str:
        """For example, "under [cohort], in place of its `ignore`"."""
        heading = f"under [{'.'.join(map(toml_key, self.path))}]"
        return f"{heading}, in place of its {joined(f'`{key}`' for key in self.replaces)}" if self.replaces else heading


def _predict_instead(study: dict[str, Any], old: str, new: str) -> None:
    """Replace an outcome of the target's cohort by a new one, in the target and in sources from the same cohort."""
    target = study["target"]
    for source in [study.get("source", {}), *study.get("sources", {}).values()]:
        if "cohort" in source:  # Another cohort does not have the new outcome, and so keeps the old one.
            source["outcomes"] = source.get("outcomes") or target["outcomes"]
            events = target.get("event", {}) | source.get("event", {})
            source["event"] = {name: value for name, value in events.items() if name in source["outcomes"]}
        elif source.get("outcomes"):
            _rename_outcome(source, old, new)
    _rename_outcome(target, old, new)


def _rename_outcome(table: dict[str, Any], old: str, new: str) -> None:
    """Rename an outcome in one table. It keeps its threshold, but not its `event`, which the new definition gives."""

    def renamed(name: str) -> str:
        return new if name.casefold() == old.casefold() else name

    table["outcomes"] = [renamed(name) for name in table["outcomes"]]
    if "event" in table:
        table["event"] = {name: value for name, value in table["event"].items() if renamed(name) == name}
    if isinstance(table.get("threshold"), dict):
        table["threshold"] = {renamed(name): risk for name, risk in table["threshold"].items()}


def leave_out(name: str, label: str = "Leave it out") -> Remedy:
    return Remedy(label, {"ignore": [name]})


def trust(*names: str, label: str = TRUSTED) -> Remedy:
    return Remedy(label, {"trusted": list(names)})


def not_recorded(name: str, codes: list[str]) -> Remedy:
    return Remedy(f"{joined(codes, 'or')} means not recorded", {"missing": {name: codes}})


def merge(old: Any, new: Any) -> Any:
    """Merge lists and tables. Any other new value replaces the old one."""
    if isinstance(old, list) and isinstance(new, list):
        return [*old, *(item for item in new if item not in old)]
    if isinstance(old, list) and old and isinstance(new, dict):
        old = {"": old}  # Under `missing`, the empty name stands for every column.
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: merge(old.get(key), value) for key, value in new.items()}
    return new


@dataclass(frozen=True)
class Issue:
    """Something about the data that is wrong or doubtful."""

    code: str
    """A stable name for the kind of issue, such as "missing-code". The manual lists them all."""
    cause: Message
    """What is wrong, followed by the evidence."""
    columns: tuple[str, ...] = ()
    """The columns that it is about, the main one first."""
    remedies: tuple[Remedy, ...] = ()
    """The ways to settle it, the likeliest first."""
    advice: Message = field(default_factory=Message)
    """What else the user can do."""
    stops: bool = True
    """Whether it must be settled before the work goes on. Otherwise it is a warning."""
    trusted: bool = False
    """Whether it would stop the work, had the user not marked its columns as `trusted`."""
    assumed: bool = False
    """Whether it is an assumption, which the study's answer then states."""
    rows: np.ndarray = field(default_factory=lambda: np.empty(0, bool), compare=False, repr=False)
    """In scoring, a mask of the stays that have it. Otherwise it is empty. It is never stored."""

    @property
    def message(self) -> Message:
        """The cause and the advice together."""
        return Message(self.cause, self.advice)

    @property
    def summary(self) -> Message:
        """The cause without the sentences that hold counts or values from patients."""
        return self.cause.without(*FROM_PATIENTS)

    @property
    def values(self) -> dict[str, Any]:
        """The counts, values and names in the message."""
        return self.message.values

    @property
    def variable(self) -> str | None:
        """The main column, if it is about any."""
        return self.columns[0] if self.columns else None

    @property
    def answers(self) -> tuple[Remedy, ...]:
        """Its remedies, where the issue is put as a question."""
        return self.remedies

    def as_warning(self) -> Self:
        """The same issue as a warning, without advice or remedies."""
        return replace(self, stops=False, advice=Message(), remedies=())

    def redirected(self, **place: Any) -> Self:
        """The same issue, with its remedies meant for another `table` or `source` of the study file."""
        return replace(self, remedies=tuple(replace(remedy, **place) for remedy in self.remedies))

    def to_json(self) -> dict[str, Any]:
        """The issue as a run stores it, without its remedies."""
        return {
            "code": self.code,
            "cause": self.cause.to_json(),
            "columns": list(self.columns),
            "advice": self.advice.to_json(),
            "stops": self.stops,
            "trusted": self.trusted,
            "assumed": self.assumed,
        }

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        """The issue that `to_json` recorded."""
        if isinstance(stored, cls):
            return stored
        try:
            return cls(
                stored["code"],
                Message.from_json(stored["cause"]),
                tuple(stored["columns"]),
                advice=Message.from_json(stored["advice"]),
                stops=stored["stops"],
                trusted=stored["trusted"],
                assumed=stored.get("assumed", False),
            )
        except (KeyError, TypeError) as error:
            raise ValueError("A stored issue is damaged.") from error

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> Any:
        """So that a field of a pydantic model can be an issue."""
        from pydantic_core import core_schema

        serialization = core_schema.plain_serializer_function_ser_schema(cls.to_json)
        return core_schema.no_info_plain_validator_function(cls.from_json, serialization=serialization)


def loss(code: str, what: Message, details: Slot, columns: Iterable[str] = ()) -> Issue:
    """A warning that data were lost or left out, which reads "what: details.". The audit and the report repeat it."""
    return Issue(code, Message(what, ": {details}", ".", details=details), tuple(columns), stops=False)


def rows_lost(what: Message, count: SupportsInt) -> Issue:
    """So many stays, rows or values are gone, for the reason that `what` gives."""
    return Issue("rows-lost", Message(what, ": {count}", ".", count=Count(int(count))), stops=False)


def not_predictors(reason: Message, columns: Iterable[str]) -> Issue:
    """These columns were read, but no model may use them."""
    columns = list(columns)
    what = Message("Not predictors, as {reason}", reason=reason)
    return loss("not-predictors", what, Listing(map(Column, columns), most=30), columns)


def columns_unread(what: Message, headers: Iterable[str]) -> Issue:
    """These columns were not read at all. Their headers might be patients' data, so they are a `Value`."""
    headers = list(headers)
    cause = Message(what, ": {headers}", ".", headers=Listing(map(Value, headers)))
    return Issue("columns-unread", cause, tuple(headers), stops=False)


Spelling = Callable[[Remedy], list[str]]
"""Writes a remedy as the lines that a user would type: keys of a study file, or options of a command."""


def as_keys(remedy: Remedy) -> list[str]:
    """A remedy on one line, without the table of the study file that its keys belong to."""
    return [f"{remedy.label}: {', '.join(remedy.lines({}))}"]


def as_toml(remedy: Remedy, written: Mapping[str, Any] | None = None) -> list[str]:
    """A comment that says where the lines go, and then the lines. `written` is what that table says already."""
    lines: list[str] = []
    for edit in remedy.edits(written or {}):
        lines += [f"# and {edit.place}" if lines else f"# {remedy.label}: {edit.place}", *edit.lines]
    if remedy.outcome:
        lines[0] += f', and predict "{remedy.outcome}" under `outcomes`, without an `event`'
    return lines


def explain(issue: Issue, spell: Spelling = as_keys) -> Message:
    """An issue for the command line: its message and then, if it stops the work, each remedy as it would be typed."""
    if not (issue.stops and issue.remedies):
        return issue.message
    lead = "Settle it with one of:" if len(issue.remedies) > 1 else "To settle it:"
    lines = "".join(f"\n    {line}" for remedy in issue.remedies for line in spell(remedy))
    return Message(issue.message, lead + "{lines}", lines=lines)


class DataError(InputError):
    """An `InputError` for questions about the data that must be settled first. Its message lists their remedies.

    Attributes:
        issues: The questions, each an `Issue`.
    """

    MOST_LISTED: int | None = None

    def __init__(
        self, issues: Iterable[Issue], heading: str = "", spell: Spelling = as_keys, closing: str = ""
    ) -> None:
        """`heading` says what could not be done, `spell` writes each remedy, and `closing` is a last paragraph."""
        self.issues = tuple(issues)
        self.heading = Message.of(heading)
        self.closing = Message.of(closing)
        super().__init__(self.explained(spell))

    def explained(self, spell: Spelling) -> Message:
        """The message, with the remedies written in this way."""
        lines = [explain(issue, spell) for issue in self.issues[: self.MOST_LISTED]]
        unlisted = len(self.issues) - len(lines)
        if unlisted:
            lines.append(Message("And {number} more.", number=str(unlisted)))
        if self.heading:
            lines = [self.heading, *(Message("- {line}", line=line) for line in lines)]
        if self.closing:
            lines.append(self.closing)
        return Message(lines[0], *(Message("\n{line}", line=line) for line in lines[1:]))

    def __reduce__(self) -> tuple[Any, ...]:
        """An exception is unpickled by calling its class with its message, which would lose the issues."""
        return self.__new__, (type(self), *self.args), self.__dict__
