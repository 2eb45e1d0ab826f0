"""Restricted cubic splines: curves that are cubic between their knots and straight beyond them."""

import numpy as np

QUANTILES = {3: [0.1, 0.5, 0.9], 4: [0.05, 0.35, 0.65, 0.95], 5: [0.05, 0.275, 0.5, 0.725, 0.95]}
"""Where so many knots are usually put (Harrell, Regression Modeling Strategies, section 2.4.6)."""


def nonlinear_terms(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """(knots - 2, values): the terms beside the values themselves, scaled to their unit as in R's `rms::rcs`."""

    def cube(knot: float) -> np.ndarray:
        beyond = np.maximum(values - knot, 0)
        return beyond * beyond * beyond

    last_but_one, last = cube(knots[-2]), cube(knots[-1])
    terms = np.empty((len(knots) - 2, len(values)), last.dtype)
    for term, knot in zip(terms, knots, strict=False):
        reach = (knots[-1] - knot) / (knots[-1] - knots[-2])
        term[:] = (cube(knot) - reach * last_but_one + (reach - 1) * last) / (knots[-1] - knots[0]) ** 2
    return terms


def basis(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """(knots, values): a constant, a straight line and the nonlinear terms, with the outer knots at 0 and 1."""
    if len(knots) == 1:
        return np.ones((1, len(values)))
    x, places = ((each - knots[0]) / (knots[-1] - knots[0]) for each in (values, knots))
    return np.vstack([np.ones(len(x)), x, nonlinear_terms(x, places)])
