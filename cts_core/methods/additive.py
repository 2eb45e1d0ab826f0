"""A regression for the risk of an event that is nearly linear, as a member of ensembles."""

import numpy as np

from cts_core.features.scaling import Scaler
from cts_core.methods import cox
from cts_core.methods.base import Borrowed, Draw, Fitted
from cts_core.methods.blend import Blend
from cts_core.methods.linear import CoxRegression, Regression
from cts_core.methods.ridge import PENALTIES, logistic_path
from cts_core.methods.tabular import OutcomeScaler, Tabular

_FLAG, _BEND = 0.6, 0.5
"""The prior spread of a flag's coefficient and of a bend's, against that of a number's slope."""
_FIRM_PENALTIES = PENALTIES[1:5]


class Additive(Tabular):
    """Ridge regression in which each slope may bend at the median, and bends are penalised more than slopes."""

    adaptive: bool = False
    """Penalise a term less if it follows the outcome by itself. This flatters the held-out margins."""

    def fit(self, draw: Draw, borrowed: Borrowed) -> Fitted:
        return self.cross_fit(draw, draw.folds(3))[0]

    def cross_fit(self, draw: Draw, folds: np.ndarray, parent: Fitted | None = None) -> tuple[Fitted, np.ndarray]:
        """The fit, and each stay's margin from a fit without its fold. It corrects the `parent`, if one is given."""
        features = draw.inputs[self.view]
        scaler = Scaler.fit(features)
        x, bending = scaler(features), np.array([not column.is_flag for column in scaler.columns], bool)
        terms = np.hstack([x, np.abs(x[:, bending])])
        scale = np.concatenate([np.where(bending, 1, _FLAG), np.full(bending.sum(), _BEND)]).astype(np.float32)
        if self.adaptive:
            scale *= _relevance(terms, draw)
        terms *= scale

        def by_side(coefficients: np.ndarray) -> np.ndarray:
            """As the slopes above and below the median, which is how a regression with bends stores them."""
            slopes, bends = np.split((coefficients.T * scale).T, [len(bending)])
            change = np.zeros_like(slopes)
            change[bending] = bends
            return np.concatenate([slopes + change, slopes - change]).astype(np.float32)

        if draw.outcome.follow_up and not parent:
            by_cause, baseline, held_out = cox.cause_specific(terms, draw.outcome.follow_up, folds)
            return CoxRegression(draw.link, self.view, scaler, by_side(by_cause), baseline, True), held_out
        offset, penalties = (parent.shared_margin(draw.inputs), _FIRM_PENALTIES) if parent else (None, PENALTIES)
        solution = logistic_path(terms, draw.outcome, folds, offset, penalties)
        slopes = by_side(solution.coefficients)
        fitted = Regression(draw.link, self.view, scaler, slopes, solution.intercept, OutcomeScaler.fit(draw), True)
        if parent:
            return Blend(draw.link, (parent, fitted), np.ones(2)), solution.held_out
        return fitted, solution.held_out


def _relevance(terms: np.ndarray, draw: Draw) -> np.ndarray:
    """A factor around 1 for each term, which grows with the standard score of its correlation with the outcome."""
    residual = (draw.outcome.sample_weights * (draw.y - draw.outcome.mean)).astype(np.float32)
    score = residual @ terms / (terms.std(axis=0) * np.linalg.norm(residual) + 1e-6)
    factor = (1 + score**2) ** 0.4
    return factor / factor.mean()
