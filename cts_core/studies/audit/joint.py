"""A quick model that finds a few variables which give the outcome away together, though none does alone.

It is a regression on at most five terms: values, their logarithms, cut-offs, categories, blanks and one product. So it
sees differences, ratios and rules such as "this or that". It needs NumPy alone, since the Train page runs it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from cts_core.studies.audit.association import auroc, rank_correlation

# Held out. Honest clinical models of a few variables stay well below both.
_STOP_AUROC, _STOP_CORRELATION = 0.98, 0.99
_MAX_TERMS, _MAX_CANDIDATES, _MAX_LEVELS = 5, 1500, 12
_FEWEST = 15
_OTHER_SETS = 3


class StaySummary(NamedTuple):
    """One number per stay, taken from a variable."""

    variable: str
    what: str
    values: np.ndarray
    ordered: bool = True


def widely_shared(summaries: list[StaySummary], truth: np.ndarray, found: list[str]) -> bool:
    """Whether set after set of other variables does nearly as well as those `found`.

    A leak sits in a few columns. A diagnosis that shows in every measurement, as in a cell's shape, is merely easy."""
    for _ in range(_OTHER_SETS):
        summaries = [each for each in summaries if each.variable not in found]
        if not (again := joint_giveaway(summaries, truth, True, slack=0.01)):
            return False
        found = again[0]
    return True


def joint_giveaway(
    summaries: Iterable[StaySummary], truth: np.ndarray, binary: bool, slack: float = 0.0
) -> tuple[list[str], float] | None:
    """The variables and their held-out AUROC, or rank correlation for an amount; None if no few suffice."""
    if (min(truth.sum(), (1 - truth).sum()) if binary else len(truth) / 4) < _FEWEST:
        return None
    # Terms are chosen on one half and judged on the other, and then the other way round.
    half = np.zeros(len(truth), bool)
    half[np.argsort(truth, kind="stable")[::2]] = True
    candidates: list[tuple[tuple[str, ...], np.ndarray]]
    candidates = [((each.variable,), term) for each in summaries for term in _terms(each, truth, half)]
    if len(candidates) < 2:
        return None
    names, x = [name for name, _ in candidates], _standard(np.column_stack([term for _, term in candidates]))
    strongest = np.argsort(-np.abs(x[half].T @ _standard(truth[half])))[:_MAX_CANDIDATES]
    names, x = [names[i] for i in strongest], x[:, strongest]
    one, two = _best_product(x[half], truth[half])
    names, x = [*names, names[one] + names[two]], np.column_stack([x, _standard(x[:, one] * x[:, two])])

    def held_out(terms: list[int], train: np.ndarray) -> float:
        design = np.column_stack([np.ones(len(x)), x[:, terms]])
        margin = design[~train] @ _fit(design[train], truth[train], binary)
        return auroc(margin, truth[~train]) if binary else rank_correlation(margin, truth[~train])[0]

    def strength(terms: list[int]) -> float:
        first = held_out(terms, half)
        return first if first < limit - 0.01 else (first + held_out(terms, ~half)) / 2

    limit = (_STOP_AUROC if binary else _STOP_CORRELATION) - slack
    for start in ([], _best_pair(x[half], truth[half]), [len(names) - 1, one, two]):
        terms = _forward(x[half], truth[half], binary, start)
        if (reached := strength(terms)) < limit:
            continue
        for term in reversed(terms):  # Name only the variables that are needed.
            if len(terms) > 1 and strength(fewer := [each for each in terms if each != term]) >= reached - 0.005:
                terms = fewer
        return list(dict.fromkeys(name for term in terms for name in names[term])), reached
    return None


def _terms(summary: StaySummary, truth: np.ndarray, train: np.ndarray) -> Iterator[np.ndarray]:
    values, blank = summary.values, np.isnan(summary.values)
    distinct, counts = np.unique(values[~blank], return_counts=True)
    if 0.02 < blank.mean() < 0.98:
        yield blank
    if not summary.ordered:
        yield from (values == level for level in distinct[np.argsort(-counts)[:_MAX_LEVELS]])
        return
    if len(distinct) < 2:
        return
    filled = np.where(blank, np.median(values[~blank]), values)
    yield filled
    if len(distinct) > 2:
        yield filled > _best_cut(filled[train], truth[train])
    if distinct[0] > 0 and distinct[-1] > 2 * distinct[0] and len(distinct) > 10:
        yield np.log(filled)


def _best_cut(values: np.ndarray, truth: np.ndarray) -> float:
    """The split that a regression tree would make."""
    order = np.argsort(values)
    values, below = values[order], np.arange(1, len(values))
    gain = np.cumsum(truth[order] - truth.mean())[:-1] ** 2 / (below * (len(values) - below))
    best = np.argmax(np.where(np.diff(values) > 0, gain, -1))
    return float(values[best : best + 2].mean())


def _standard(x: np.ndarray) -> np.ndarray:
    x = x - x.mean(axis=0)
    return x / np.maximum(x.std(axis=0), 1e-12)


def _best_pair(x: np.ndarray, y: np.ndarray) -> list[int]:
    """The two terms that explain most by least squares. A start and an end explain nothing until both are in."""
    x = _standard(x)
    with_y, between = x.T @ _standard(y) / len(y), x.T @ x / len(y)
    explained = with_y[:, None] ** 2 + (with_y - between * with_y[:, None]) ** 2 / np.maximum(1 - between**2, 1e-9)
    return [int(i) for i in np.unravel_index(explained.argmax(), explained.shape)]


def _best_product(x: np.ndarray, y: np.ndarray) -> tuple[int, int]:
    squares = np.square(x)
    score = np.triu(np.square((x.T * _standard(y)) @ x) / (squares.T @ squares + 1), 1)
    one, two = np.unravel_index(score.argmax(), score.shape)
    return int(one), int(two)


def _forward(x: np.ndarray, y: np.ndarray, binary: bool, terms: list[int]) -> list[int]:
    """Add the term with the highest score statistic until there are enough."""
    terms = list(terms)
    while len(terms) < min(_MAX_TERMS, x.shape[1]):
        design = np.column_stack([np.ones(len(x)), x[:, terms]])
        fitted = design @ _fit(design, y, binary)
        fitted, weight = (expit(fitted), expit(fitted) * expit(-fitted) + 1e-3) if binary else (fitted, np.ones(len(y)))
        weighted = design.T * weight
        new = x - design @ np.linalg.solve(weighted @ design + 1e-6 * np.eye(len(weighted)), weighted @ x)
        score = np.square((y - fitted) @ new) / (weight @ np.square(new) + 1e-6)
        score[terms] = -1
        terms.append(int(score.argmax()))
    return terms


def _fit(design: np.ndarray, y: np.ndarray, binary: bool) -> np.ndarray:
    """Least squares, or logistic regression by Newton's method, with just enough ridge to stay finite."""
    ridge, beta = 1e-6 * np.eye(design.shape[1]), np.zeros(design.shape[1])
    if not binary:
        return np.linalg.solve(design.T @ design + ridge, design.T @ y)
    for _ in range(10):
        risk = expit(design @ beta)
        curvature = (design.T * (risk * (1 - risk) + 1e-4)) @ design + ridge
        beta += np.linalg.solve(curvature, design.T @ (y - risk) - ridge @ beta)
    return beta
