"""What the operators and functions of an expression do to whole columns.

A column is float64, category (text) or datetime64. A condition is 1, 0 or NaN, and follows SQL's three-valued logic."""

import ast
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cts_core.data.outcomes import meaning, spelling
from cts_core.errors import InputError, unknown

Unary = Callable[[pd.Series], pd.Series]
Function = Callable[..., pd.Series]

_INITIALS = ("f", "t")
"""Beside an outcome these are false and true, but in other columns F is likelier a sex."""
_PERIODS = {4: "Y", 7: "M", 8: "D", 9: "D", 10: "D"}
"""What a date without a time spans, by the length of its text."""
_DAY = pd.Timedelta(days=1)


def constant(value: str | float, index: pd.Index) -> pd.Series:
    if isinstance(value, str):
        return pd.Series(pd.Categorical.from_codes(np.zeros(len(index), np.int8), pd.Index([value])), index)
    return pd.Series(value, index, float)


def column(frame: pd.DataFrame, name: str) -> pd.Series:
    alike = [name] if name in frame else [known for known in frame.columns if known.casefold() == name.casefold()]
    if len(alike) != 1:
        raise InputError(f"{unknown('column', name, frame.columns, 'the data')} Text goes in quotes.")
    values = frame[alike[0]]
    if _is_date(values):
        return values
    return values.astype(float if pd.api.types.is_numeric_dtype(values) else "category")


def is_text(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.CategoricalDtype)


def _is_date(values: pd.Series) -> bool:
    return values.dtype.kind == "M"


def _per_value(values: pd.Series, function: Callable[[str], Any]) -> pd.Series:
    """A function of each value as lower-case text, computed once for each distinct value."""
    codes, distinct = pd.factorize(values)
    results = pd.Series([function(spelling(each).casefold()) for each in distinct])
    return results.reindex(codes).set_axis(values.index)


def _number(text: str) -> float:
    return pd.to_numeric(text if text in _INITIALS else meaning(text), errors="coerce")


def _all_converted(values: pd.Series, converted: pd.Series, wanted: str) -> pd.Series:
    if len(others := values[converted.isna() & values.notna()]):
        what = f"'{spelling(others.iloc[0])}'" + (f" in '{values.name}'" if values.name else "")
        raise InputError(f"{what} is not {wanted}.")
    return converted


def as_numbers(values: pd.Series) -> pd.Series:
    """Categories count as numbers if each is one, or is yes or no."""
    if values.dtype.kind == "f":
        return values
    return _all_converted(values, _per_value(values, _number).astype(float), "a number")


def as_truth(values: pd.Series) -> pd.Series:
    numbers = values if values.dtype.kind == "f" else _per_value(values, _number).astype(float)
    return _all_converted(values, numbers.where(numbers.isin([0, 1])), "yes or no. Compare it, with ==, < or `in`")


def _as_dates(values: pd.Series) -> pd.Series:
    if _is_date(values):
        return values
    dates = pd.to_datetime(_per_value(values, str.upper), format="ISO8601", errors="coerce", utc=True)
    return _all_converted(
        values, dates.dt.tz_localize(None).where(values.notna() & is_text(values)), 'a date like "2024-01-31"'
    )


def _comparable_dates(left: pd.Series, right: pd.Series) -> list[np.ndarray]:
    """Both as precise as the vaguer of the two, since a date without a time means its whole day."""
    dates = [_as_dates(each).to_numpy() for each in (left, right)]
    spans = {_span(left), _span(right)}
    vaguest = next((unit for unit in "YMD" if unit in spans), None)
    return [each.astype(f"datetime64[{vaguest}]") for each in dates] if vaguest else dates


def _span(dates: pd.Series) -> str | None:
    """Whether each stands for a day, a month or a year, as NumPy names them; None for moments."""
    known = dates.dropna()
    if _is_date(dates):
        return "D" if (known == known.dt.normalize()).all() else None
    return _PERIODS.get(max(len(spelling(text)) for text in known.unique()))


def _condition(true: Any, *operands: pd.Series) -> pd.Series:
    known = np.logical_and.reduce([each.notna().to_numpy() for each in operands])
    return pd.Series(np.where(known, true, np.nan), operands[0].index, float)


def _numeric(function: Callable[..., Any]) -> Function:
    def apply(*operands: pd.Series) -> pd.Series:
        numbers = [as_numbers(each) for each in operands]
        result = function(*[each.to_numpy() for each in numbers])
        return _condition(np.where(np.isfinite(result), result, np.nan), *numbers)  # NaN**0 would be 1.

    return apply


def _subtract(left: pd.Series, right: pd.Series) -> pd.Series:
    if _is_date(left) or _is_date(right):
        return ((_as_dates(left) - _as_dates(right)) / _DAY).rename(None)
    return _numeric(np.subtract)(left, right)


def _ordered(compare: Callable[[Any, Any], Any]) -> Function:
    def apply(left: pd.Series, right: pd.Series) -> pd.Series:
        if left.isna().all() or right.isna().all():  # A column with no values has no type either.
            return constant(np.nan, left.index)
        if _is_date(left) or _is_date(right):
            return _condition(compare(*_comparable_dates(left, right)), left, right)
        a, b = as_numbers(left).to_numpy(), as_numbers(right).to_numpy()
        # 0.7 - 0.4 is under 0.3 in floating point.
        return _condition(compare(np.where(np.isclose(a, b, rtol=1e-13, atol=0), b, a), b), left, right)

    return apply


def _equal(left: pd.Series, right: pd.Series) -> pd.Series:
    if is_text(left) and is_text(right):
        same = _per_value(left, str).to_numpy(object) == _per_value(right, str).to_numpy(object)
    elif is_text(left) and left.name and not _is_date(right):  # Among codes such as 1, 2 and 2b, 2b is just not 2.
        same = _per_value(left, _number).to_numpy(float) == right.to_numpy()
    else:
        return _ordered(operator.eq)(left, right)
    return _condition(same, left, right)


def is_in(values: pd.Series, *listed: pd.Series) -> pd.Series:
    return _any_of(*(_equal(values, each) for each in listed))


def starts_with(codes: pd.Series, *prefixes: pd.Series) -> pd.Series:
    """Dots are ignored, as I21.4 and I214 are one diagnosis."""
    if not all(is_text(each) and each.name is None and len(each.cat.categories) == 1 for each in prefixes):
        raise InputError('The prefixes of starts_with go in quotes, as in starts_with(code, "410").')
    wanted = tuple(each.cat.categories[0].casefold().replace(".", "") for each in prefixes)
    return _per_value(codes, lambda code: float(code.replace(".", "").startswith(wanted))).astype(float)


def _not(values: pd.Series) -> pd.Series:
    return (1 - as_truth(values)).rename(None)


def all_of(*conditions: pd.Series) -> pd.Series:
    """False if any is false, whatever is blank."""
    truths = np.array([as_truth(each) for each in conditions])
    return pd.Series(np.where((truths == 0).any(axis=0), 0.0, truths.min(axis=0)), conditions[0].index)


def _any_of(*conditions: pd.Series) -> pd.Series:
    return _not(all_of(*map(_not, conditions)))


def _choose(condition: pd.Series, yes: pd.Series, no: pd.Series) -> pd.Series:
    truth = as_truth(condition)
    if _is_date(yes) or _is_date(no):
        yes, no = _as_dates(yes), _as_dates(no)
    elif is_text(yes) or is_text(no):
        yes, no = (each.astype(object).map(spelling, na_action="ignore").astype("str") for each in (yes, no))
    chosen = yes.where(truth == 1, no).where(truth.notna()).rename(None)
    return chosen if chosen.dtype.kind in "fM" else chosen.astype("category")


def _is_blank(values: pd.Series) -> pd.Series:
    return values.isna().astype(float).rename(None)


class Signature(NamedTuple):
    function: Function
    fewest: int
    most: float
    example: str


FUNCTIONS = {
    **{
        name: Signature(_numeric(getattr(np, name)), 1, 1, f"{name}(x)")
        for name in ("log", "log10", "exp", "sqrt", "abs", "tanh", "floor")
    },
    "min": Signature(_numeric(lambda *each: reduce(np.minimum, each)), 2, np.inf, "min(nodes, 19)"),
    "max": Signature(_numeric(lambda *each: reduce(np.maximum, each)), 2, np.inf, "max(age - 50, 0)"),
    "if": Signature(_choose, 3, 3, 'if(sex == "F", 0.7, 0.9)'),
    "is_blank": Signature(_is_blank, 1, 1, "is_blank(lactate)"),
    "if_blank": Signature(lambda values, other: _choose(_is_blank(values), other, values), 2, 2, "if_blank(x, 0)"),
    "starts_with": Signature(starts_with, 2, np.inf, 'starts_with(diagnosis, "I21", "I22")'),
    "year": Signature(lambda dates: _as_dates(dates).dt.year.astype(float), 1, 1, "year(admitted)"),
}

OPERATORS: dict[type[ast.AST], Function] = {
    ast.Add: _numeric(np.add),
    ast.Sub: _subtract,
    ast.Mult: _numeric(np.multiply),
    ast.Div: _numeric(np.divide),
    ast.Pow: _numeric(np.power),
    ast.USub: _numeric(np.negative),
    ast.UAdd: _numeric(np.positive),
    ast.Not: _not,
    ast.And: all_of,
    ast.Or: _any_of,
}

COMPARISONS: dict[type[ast.AST], Function] = {
    ast.Eq: _equal,
    ast.NotEq: lambda left, right: _not(_equal(left, right)),
    ast.In: is_in,
    ast.NotIn: lambda values, *listed: _not(is_in(values, *listed)),
    ast.Lt: _ordered(operator.lt),
    ast.LtE: _ordered(operator.le),
    ast.Gt: _ordered(operator.gt),
    ast.GtE: _ordered(operator.ge),
}
