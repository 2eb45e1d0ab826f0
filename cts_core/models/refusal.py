"""Refusing a file that does not fit a model, with the means to map it."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cts_core.data.codebook import Entry
from cts_core.data.conversions import formula
from cts_core.data.dictionary import dictionary
from cts_core.data.matching import as_values, categories, recoding_answers
from cts_core.data.outcomes import meaning, spelling
from cts_core.issues import DataError, Issue, Remedy, not_recorded, trust
from cts_core.messages import Column, Count, Listing, Message, Value
from cts_core.models.alignment import SAME_UNIT, Aligned
from cts_core.models.card import Card
from cts_core.models.reference import stay_values
from cts_core.models.scales import fitting_factor, fitting_units, known_codes
from cts_core.wording import first_few

_MAX_UNITS = 2
"""How many other units are offered for a column."""
_NEARLY_ALL = 0.9
_HOW_TO_MAP = (
    "To say what a column is, use --set match.COLUMN=VARIABLE; to rescale or recode it, "
    """--set 'match.COLUMN={to="VARIABLE", scale=0.1}' or --set 'match.COLUMN={to="VARIABLE", """
    """values={OLD="NEW"}}'. In Python, these keys are keywords of `predict`."""
)


class Misfit(DataError):
    """A file that a model cannot score as it stands. The `keys` of its remedies are keywords of `Model.predict`.

    Args:
        issues: Why not.
        names: The file's column for each of the model's variables that was found.
        columns: All the file's columns, each with its distinct values if they are few.
        typical: The usual values of each of those columns, in words.
    """

    MOST_LISTED = 8

    def __init__(
        self,
        issues: list[Issue],
        names: dict[str, str],
        columns: dict[str, list[str]],
        typical: dict[str, str] | None = None,
    ) -> None:
        self.names = names
        self.columns = columns
        self.typical = typical or {}
        asked_about = {name for issue in issues for remedy in issue.remedies for name in remedy.keys.get("match", ())}
        unused = [Column(name) for name in columns if name not in {*names.values(), *asked_about}]
        closing = Message(
            "Columns that are empty, or not among the model's: {unused:bare}.\n" if unused else "",
            "{how}",
            unused=Listing(unused, most=30),
            how=_HOW_TO_MAP,
        )
        heading = Message("These patients do not fit the model, so none was scored.")
        super().__init__(issues, heading, as_options, closing)


def with_remedies(card: Card, aligned: Aligned, problems: Sequence[Issue]) -> list[Issue]:
    """The problems of single stays as issues of the whole file. Of several with one variable, the first is enough."""
    if any(problem.code == "time" and problem.rows.mean() > 0.5 for problem in problems):  # The gaps follow from that.
        problems = [problem for problem in problems if problem.code not in ("gap", "incomplete")]
    first: dict[str, Issue] = {}
    for problem in problems:
        first.setdefault(problem.variable or problem.code, problem)
    issues = [
        replace(problem, cause=_cause(card, aligned, problem), remedies=tuple(_answers(card, aligned, problem)))
        for problem in first.values()
    ]
    return issues + aligned.unclear


def do_without(name: str) -> Remedy:
    return trust(name, label=f"Score them without {name}")


def beyond_range(column: str) -> Remedy:
    return trust(column, label=f"{column} is right as it stands, even beyond the model's range")


def _cause(card: Card, aligned: Aligned, problem: Issue) -> Message:
    name = problem.variable
    sentence = Message(
        "{problem}" if name else "{problem:capital}",
        "" if problem.rows.all() else ", in {count} of {stays} stays",
        ".",
        problem=problem.cause,
        count=Count(problem.rows.sum()),
        stays=Count(len(problem.rows)),
    )
    if problem.code == "incomplete":
        absent = [Column(variable) for variable in card.codebook.predictors if variable not in aligned.names]
        return Message(sentence, "Not found, or empty: {absent:bare}." if absent else "", absent=Listing(absent, 40))
    if problem.code == "category" and "codes" in problem.values:
        return Message(sentence, "What do the codes mean?")
    if problem.code == "category" and name:
        known = card.codebook.columns[name].categories or ()
        unknown = [Value(level) for level in categories(aligned.tables.where(problem.rows), name) if level not in known]
        return Message(sentence, "The file has {unknown}.", unknown=Listing(unknown))
    if problem.code == "scale":
        return Message(sentence, "Is it in another unit, or do these patients differ?")
    return sentence


def _answers(card: Card, aligned: Aligned, problem: Issue) -> list[Remedy]:
    if problem.code == "time":
        return [Remedy(f"The times are in {unit}", {"time_unit": unit}) for unit in ("minutes", "hours", "days")]
    name = problem.variable
    if not name or problem.code == "score":
        return []
    if problem.code == "gap":
        return [*blank_as_no(card, aligned, name), do_without(name)]
    if problem.code == "codes":
        return [trust(aligned.names.get(name, name), label="The table is complete, and its codes are right")]
    if problem.code == "missing-code":
        column = aligned.names.get(name, name)
        return [not_recorded(column, problem.values["codes"]), trust(column, label="They are real values")]
    if problem.code == "category":
        return _about_codes(card, aligned, name)
    return _about_unit(card, aligned, name, problem.rows)


def blank_as_no(card: Card, aligned: Aligned, name: str) -> list[Remedy]:
    """The remedy that reads a blank as "no", for a flag that the file only ever fills in with "yes"."""
    codes = categories(aligned.tables, name) if name in aligned.tables.stays else []
    column = aligned.names.get(name, name)
    if list(map(meaning, codes)) != ["1"] or column not in aligned.matches or aligned.matches[column].values:
        return []
    is_numeric = card.codebook.columns[name].categories is None
    return recoding_answers(column, codes, name, known_codes(card, name), is_numeric)[:1]


def _about_codes(card: Card, aligned: Aligned, name: str) -> list[Remedy]:
    known = known_codes(card, name)
    is_numeric = card.codebook.columns[name].categories is None
    if name in aligned.uncoded:
        column, codes = aligned.uncoded[name]
        otherwise = do_without(name)
    else:
        column, codes = aligned.names.get(name, name), categories(aligned.tables, name)
        otherwise = trust(column, label=f"{column} is right as it stands")
        match = aligned.matches.get(column)
        # New codes replace the file's own, so they cannot follow a derivation or an earlier recoding.
        if match is None or match.converts or any(old != spelling(new) for old, new in match.values.items()):
            return [otherwise]
        if card.reference.profiles[name].codes:
            kept = {"to": name, "values": as_values({code: code for code in known}, is_numeric)}
            label = f"{first_few([code for code in codes if code not in known])} means not recorded"
            otherwise = Remedy(label, {"match": {column: kept}, "trusted": [column]})
    return [*recoding_answers(column, codes, name, known, is_numeric), otherwise]


def _about_unit(card: Card, aligned: Aligned, name: str, rows: np.ndarray) -> list[Remedy]:
    """The conversions that fit, and then the two ways of saying that the values are right."""
    entry, profile = card.codebook.columns[name], card.reference.profiles[name]
    column = aligned.names.get(name, name)
    match = aligned.matches.get(column)
    if match is None:  # It is derived.
        return [beyond_range(column)]
    values = stay_values(aligned.tables, name)
    answers = []
    if profile.quartiles and name not in aligned.stated:
        suspect = values[rows & (values > 0)]
        if entry.unit and not match.converts:
            units = fitting_units(suspect, entry, profile.quartiles[1])[:_MAX_UNITS]
            answers = [Remedy(f"{column} is in {unit}", {"units": {column: unit}}) for unit in units]
        line = None if answers else fitting_factor(suspect, entry, profile.quartiles[1])
        if line:
            answers = [Remedy(f"Convert {column}: {formula(*line)}", {"match": {column: match.followed_by(*line)}})]
    low, high = profile.limits or (-np.inf, np.inf)
    inside = np.count_nonzero((values >= low) & (values <= high)) / np.count_nonzero(~np.isnan(values))
    if name in aligned.stated or not inside or not _are_possible(values, entry):
        return [*answers, beyond_range(column)]
    label = f"{column} is in {entry.unit or 'the same unit'}"
    keys = {"units": {column: entry.unit or SAME_UNIT}}
    if inside >= _NEARLY_ALL:
        return [*answers, Remedy(f"{label}: these patients differ", keys), beyond_range(column)]
    return [*answers, beyond_range(column), Remedy(f"{label}: score only those within the range", keys)]


def _are_possible(values: np.ndarray, entry: Entry) -> bool:
    """Whether patients could have nearly all these values in the model's unit."""
    if not (entry.measure and entry.unit):
        return True
    return bool(dictionary()[entry.measure].within(values[~np.isnan(values)], entry.unit).mean() > _NEARLY_ALL)


def as_options(remedy: Remedy) -> list[str]:
    return [f"{remedy.label}: {as_option(remedy)}"]


def as_option(answer: Remedy) -> str:
    """The answer as options of `cts predict`, in quotes that every shell reads alike."""
    options = []
    for key, value in answer.keys.items():
        if isinstance(value, dict):
            ((column, value),) = value.items()
            key = f"{key}.{column}"
        if isinstance(value, list) and (len(value) == 1 or key == "trusted"):
            value = value[-1]
        setting = f"{key}={_inline(value) if isinstance(value, dict | list) else value}"
        options.append(f"--set {setting}" if re.fullmatch(r"[\w.=/-]+", setting) else f'--set "{setting}"')
    return " ".join(options)


def _inline(value: object) -> str:
    """TOML in single quotes, which can stand between a shell's double ones."""
    if isinstance(value, dict):
        entries = [(key if re.fullmatch(r"\w+", key, re.ASCII) else _inline(key), item) for key, item in value.items()]
        return "{" + ", ".join(f"{key}={_inline(item)}" for key, item in entries) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return f"'{value}'" if isinstance(value, str) else spelling(value)
