"""Refusing a file that does not fit a model, with the means to map it."""

import re
from collections.abc import Sequence

import numpy as np

from cts_core.data.codebook import Answer
from cts_core.data.matching import categories
from cts_core.errors import InputError
from cts_core.models.alignment import Aligned
from cts_core.models.card import Card
from cts_core.models.checks import Problem, fitting_units
from cts_core.models.reference import stay_values
from cts_core.wording import first_few

_MAX_SHOWN = 8
_MAX_UNITS = 2


class Misfit(InputError):
    """A file that a model cannot score as it stands.

    `points` holds each cause with the answers that would settle it. An answer's `keys` are keywords of
    `Model.predict`. `names` gives the file's column for each of the model's variables that was found, and `columns`
    all the file's columns, each with its distinct values if they are few."""

    def __init__(
        self, points: list[tuple[str, list[Answer]]], names: dict[str, str], columns: dict[str, list[str]]
    ) -> None:
        self.points, self.names, self.columns = points, names, columns
        lines = ["These patients do not fit the model, so none was scored."]
        for cause, answers in points[:_MAX_SHOWN]:
            lines += [f"- {cause}", *(f"    {answer.label}: {as_option(answer)}" for answer in answers)]
        if len(points) > _MAX_SHOWN:
            lines.append(f"- And {len(points) - _MAX_SHOWN} more.")
        if unused := [name for name in columns if name not in names.values()]:
            lines.append(f"Columns that are empty, or not among the model's: {first_few(unused, 30)}.")
        lines.append(
            "To say what a column is, use --set match.COLUMN=VARIABLE; to rescale or recode it, "
            """--set 'match.COLUMN={to="VARIABLE", scale=0.1}' or --set 'match.COLUMN={to="VARIABLE", """
            """values={OLD="NEW"}}'. In Python, these keys are keywords of `predict`."""
        )
        super().__init__("\n".join(lines))


def explain(card: Card, aligned: Aligned, problems: Sequence[Problem]) -> list[tuple[str, list[Answer]]]:
    """Each problem as a sentence, with its answers. Of several problems with one variable, the first is enough."""
    if any(each.kind == "time" and each.rows.mean() > 0.5 for each in problems):  # The gaps follow from that.
        problems = [each for each in problems if each.kind not in ("gap", "incomplete")]
    first = {(each.variable or each.kind): each for each in reversed(problems)}
    points = [
        (_cause(card, aligned, each), _answers(card, aligned, each)) for each in problems if each in first.values()
    ]
    return points + [(doubt, []) for doubt in aligned.doubts]


def do_without(name: str) -> Answer:
    return Answer(f"Score them without {name}", {"trusted": [name]})


def _cause(card: Card, aligned: Aligned, problem: Problem) -> str:
    name, count = problem.variable, np.count_nonzero(problem.rows)
    text = problem.text if problem.rows.all() else f"{problem.text}, in {count:,} of {len(problem.rows):,} stays"
    if name is None:
        text = text[0].upper() + text[1:]
    if problem.kind == "incomplete":
        absent = [each for each in card.codebook.predictors if each not in aligned.names]
        return f"{text}." + (f" Not found, or empty: {first_few(absent, 40)}." if absent else "")
    if problem.kind == "category" and name:
        known = card.codebook.columns[name].categories or ()
        found = [each for each in categories(aligned.tables.where(problem.rows), name) if each not in known]
        return f"{text}. The file has {first_few(found, 8)}."
    return f"{text}."


def _answers(card: Card, aligned: Aligned, problem: Problem) -> list[Answer]:
    if problem.kind == "time":
        return [Answer(f"The times are in {unit}", {"time_unit": unit}) for unit in ("minutes", "hours", "days")]
    if not (name := problem.variable):
        return []
    entry, profile, own = card.codebook.columns[name], card.reference.profiles[name], aligned.names.get(name, name)
    if problem.kind == "gap":
        return [do_without(name)]
    if problem.kind == "score":
        return []
    answers = []
    if problem.kind != "category" and profile.quartiles and name not in aligned.stated:
        values = stay_values(aligned.tables, name)[problem.rows]
        units = fitting_units(values[values > 0], entry, profile.quartiles[1])[:_MAX_UNITS]
        answers = [Answer(f"{own} is in {unit}", {"units": {own: unit}}) for unit in units]
    return [*answers, Answer(f"{own} is right as it stands", {"trusted": [own]})]


def as_option(answer: Answer) -> str:
    """The answer as an option of `cts predict`, in quotes that every shell reads alike."""
    ((key, value),) = answer.keys.items()
    if isinstance(value, dict):
        ((column, value),) = value.items()
        key = f"{key}.{column}"
    setting = f"{key}={value[0] if isinstance(value, list) else value}"
    return f"--set {setting}" if re.fullmatch(r"[\w.=/-]+", setting) else f'--set "{setting}"'
