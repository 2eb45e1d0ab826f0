"""Refusing a file that does not fit a model, with the means to map it."""

import re
from collections.abc import Sequence
from dataclasses import replace

from cts_core.data.matching import categories
from cts_core.issues import DataError, Issue, Remedy, trust
from cts_core.messages import Column, Count, Listing, Message, Value
from cts_core.models.alignment import Aligned
from cts_core.models.card import Card
from cts_core.models.checks import fitting_units
from cts_core.models.reference import stay_values

_MAX_UNITS = 2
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
    """

    MOST_LISTED = 8

    def __init__(self, issues: list[Issue], names: dict[str, str], columns: dict[str, list[str]]) -> None:
        self.names = names
        self.columns = columns
        unused = [Column(name) for name in columns if name not in names.values()]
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
    return issues + aligned.doubts


def do_without(name: str) -> Remedy:
    return trust(name, label=f"Score them without {name}")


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
    if problem.code == "category" and name:
        known = card.codebook.columns[name].categories or ()
        unknown = [Value(level) for level in categories(aligned.tables.where(problem.rows), name) if level not in known]
        return Message(sentence, "The file has {unknown}.", unknown=Listing(unknown))
    return sentence


def _answers(card: Card, aligned: Aligned, problem: Issue) -> list[Remedy]:
    if problem.code == "time":
        return [Remedy(f"The times are in {unit}", {"time_unit": unit}) for unit in ("minutes", "hours", "days")]
    if not (name := problem.variable):
        return []
    entry, profile, own = card.codebook.columns[name], card.reference.profiles[name], aligned.names.get(name, name)
    if problem.code == "gap":
        return [do_without(name)]
    if problem.code == "score":
        return []
    answers = []
    if problem.code != "category" and profile.quartiles and name not in aligned.stated:
        values = stay_values(aligned.tables, name)[problem.rows]
        units = fitting_units(values[values > 0], entry, profile.quartiles[1])[:_MAX_UNITS]
        answers = [Remedy(f"{own} is in {unit}", {"units": {own: unit}}) for unit in units]
    return [*answers, Remedy(f"{own} is right as it stands", {"trusted": [own]})]


def as_options(remedy: Remedy) -> list[str]:
    return [f"{remedy.label}: {as_option(remedy)}"]


def as_option(answer: Remedy) -> str:
    """The answer as an option of `cts predict`, in quotes that every shell reads alike."""
    ((key, value),) = answer.keys.items()
    if isinstance(value, dict):
        ((column, value),) = value.items()
        key = f"{key}.{column}"
    setting = f"{key}={value[-1] if isinstance(value, list) else value}"
    return f"--set {setting}" if re.fullmatch(r"[\w.=/-]+", setting) else f'--set "{setting}"'
