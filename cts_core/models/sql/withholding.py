"""The stays that get no prediction. It mirrors the checks of single stays in `checks` and `scoring`."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp

from cts_core.methods.equation import FittedEquation
from cts_core.methods.source import Score
from cts_core.models.card import Card
from cts_core.models.checks import ORDINARY
from cts_core.models.gaps import ordinary_values
from cts_core.models.predictor import Predictor
from cts_core.models.reference import shares_recorded
from cts_core.models.sql import functions as sql
from cts_core.models.sql.features import score, terms
from cts_core.models.sql.functions import Sql, among, case, if_blank, is_blank, is_known, outside
from cts_core.models.sql.reading import is_unknown, measure_of
from cts_core.models.sql.steps import joined, stored
from cts_core.models.sql.values import Stay, Value, constant
from cts_core.models.translation import score_name


class Trials(NamedTuple):
    """Each stay as it is, and again with each ordinary value in each gap that no training stay had.

    Such a gap withholds a stay if a trial moves its margin too far. Trials are rows, so the model is written once."""

    stay: Stay
    is_itself: Sql


def trials(card: Card, seen: Stay) -> Trials:
    complete = [name for name in card.codebook.predictors if card.reference.profiles[name].complete]
    tried = [(name, value) for name in complete for value in ordinary_values(card, name)]
    fillers: dict[str, dict[int, str | float]] = {name: {} for name, _ in tried}
    for number, (name, value) in enumerate(tried, 1):
        fillers[name][number] = value

    listed = exp.column("column1", "trials")
    gaps = {name: is_blank(seen[name].sql) for name in fillers}
    is_needed = case(
        (listed.eq(0), 1),
        (sql.count(list(gaps.values())).eq(0), 0),
        *((listed <= max(fillers[name]), sql.flag(gap)) for name, gap in gaps.items()),
    )
    table = seen.dialect.numbers(len(tried) + 1, "trials")
    trial = joined(listed, exp.Join(this=table, on=is_needed.eq(1)))

    filled = dict(seen.values)
    for name, values in fillers.items():
        branches = [(trial.eq(number), constant(value).sql) for number, value in values.items()]
        filled[name] = Value(stored(case(*branches, otherwise=seen[name].sql)), seen[name].type)
    return Trials(seen.holding(filled), trial.eq(0))


def check_row(card: Card, stay: Stay) -> Iterator[Sql]:
    """As `check_rows`: each condition under which the stay, as it was read, is unlike the training stays."""
    for name, entry in card.codebook.columns.items():
        value = stay[name].sql
        profile = card.reference.profiles[name]
        if entry.categories is not None:
            if profile.rare < ORDINARY:
                yield is_unknown(value, entry)
        elif profile.codes:
            yield among(value, profile.codes).not_()
        elif profile.limits:
            yield exp.and_(outside(value, *profile.limits), *(excuse.not_() for excuse in _excuses(card, name, value)))
    shares = shares_recorded(card.codebook, card.typical)
    had = sql.weighted([sql.flag(is_known(stay[name].sql)) for name in shares], shares.values())
    yield had / (sum(shares.values()) or 1.0) < card.reference.least_complete


def check_scores(model: Predictor, seen: Stay) -> Iterator[Sql]:
    """As `scoring.check_scores`: each condition under which a score or an equation within the model has no result."""
    needed = []
    for equation in model.fitted.find(FittedEquation):
        yield from (if_blank(holds, 0).neq(1) for holds in terms(equation.view, seen, conditions=True))
        needed += terms(equation.view, seen)
    for part in model.fitted.find(Score):
        needed.append(score(part.view, seen))
        if part.link.is_risk and not part.points:
            yield outside(seen[score_name(part)].sql, 0, 100 if part.percent else 1)
    if not model.card.fills_blank_scores:
        yield from map(is_blank, needed)


def _excuses(card: Card, name: str, value: Sql) -> Iterator[Sql]:
    """When a value out of range is accepted: the 0 of an arrest, and a code such as -1 where training had some too."""
    if measure := measure_of(card.codebook.columns[name]):
        variable, unit = measure
        if variable.zero:
            yield value.eq(0)
        if card.reference.profiles[name].has_errors:
            yield (value <= 0).and_(value < float(variable.limits(unit)[0]))
