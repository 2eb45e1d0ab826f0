"""The recommended method: a blend that follows whichever option is best at each fraction."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cts_core.features.base import View
from cts_core.methods.base import WITH_CENSORING, Borrowed, Context, Draw, Fitted, Method, Origin
from cts_core.methods.blend import Blend, stack
from cts_core.methods.boosting import Boosting
from cts_core.methods.dense import DomainAdaptation, Network, Scratch
from cts_core.methods.healthnet import Pretraining
from cts_core.methods.linear import Linear
from cts_core.methods.rnn import RecurrentNetwork
from cts_core.methods.source import SourceEnsemble, gives_risks, same_question
from cts_core.methods.tabular import Units

_FOLDS = 4
_RICH_TREES = Boosting(features="rich", column_share=0.1, child_weight=0.5)
_PLAIN_TREES = Boosting(child_weight=0.5)
_DEEP_TREES = Boosting(depth=6, rate=0.05, column_share=0.15, child_weight=1.5, ridge=20)
_CORRECTION = Boosting(features="rich", depth=3, column_share=0.1, ridge=20)
_REGRESSION = Linear(features="rich", bends=True)
_NETWORK = Scratch(features="rich", widths=(256, 128), dropout=0.5, strength=1e-3, rate=5e-4)

_SAME, _SIMILAR, _OTHER, _RECURRENT = "same outcome", "similar outcome", "other outcome", "recurrent"
_TRUST = {_SAME: 0.92, _SIMILAR: 0.75}
"""The prior probability that a source's predictions are of use here. The rest goes to "they are not"."""
_SHRINKAGE, _FIRM_SHRINKAGE = 80.0, 400.0
_FEW_EVENTS, _MANY_EVENTS = 10, 50


class _Member(NamedTuple):
    label: str
    fitted: Fitted
    held_out: np.ndarray
    with_source: float
    """Its prior weight if the source is of use."""
    without: float


class Auto(Method):
    kinds = WITH_CENSORING
    name = "auto"
    label = "Recommended blend"
    about = (
        "A blend of the source and local models, weighted by how each does on your own patients. Its members are the "
        "source's model, boosted trees that correct it, local trees, local regression, a dense network (fine-tuned if "
        "the source has one) and, where there are series, a regression on a pretrained recurrent network's states. "
        "Their weights are fitted to out-of-fold predictions within the fraction. They are never negative and are "
        "pulled towards a fixed prior, so that a handful of events cannot swing them, unless the source proves useless."
    )
    role = "adapted"
    libraries = ("torch", "xgboost")

    recurrent: bool = True
    """Include the recurrent member where there are measurements over time."""

    def origins(self, context: Context) -> dict[str, Origin]:
        origins = {}
        if context.offers:
            # A source trained on these very patients remembers them, so its predictions cannot be judged on them.
            comparable = not same_question(context) and not context.same_patients
            role = _OTHER if not comparable else _SAME if context.same_outcome else _SIMILAR
            origins[role] = Origin(SourceEnsemble() if comparable or "rows" not in context.offers else Scratch())
        if self.recurrent and context.series and not context.daily:
            on_source = "rows" in context.offers
            origins[_RECURRENT] = Origin(Pretraining(), RecurrentNetwork, "source" if on_source else "pool", True)
        return origins

    def views(self, borrowed: Borrowed) -> list[View]:
        return [_RICH_TREES.view, _PLAIN_TREES.view, *([borrowed[_RECURRENT].frozen] if _RECURRENT in borrowed else [])]

    def shortfall(self, draw: Draw, borrowed: Borrowed) -> str | None:
        usable = any(gives_risks(borrowed[role]) for role in _TRUST if role in borrowed)
        return None if usable else super().shortfall(draw, borrowed)

    def fit(self, draw: Draw, borrowed: Borrowed) -> Fitted:
        role = next((role for role in (*_TRUST, _OTHER) if role in borrowed), _OTHER)
        if super().shortfall(draw, borrowed):
            return Blend(
                draw.outcome.binary, (borrowed[role],), np.ones(1), found={"Weight of the source as it is": 1.0}
            )
        members = list(self._members(draw, borrowed, role))
        priors, doubt = np.array([(each.with_source, each.without) for each in members]).T, 1.0
        if role in _TRUST:  # With a handful of events, local members are mostly noise and can disprove nothing.
            earned = _events(draw) / (_events(draw) + _FEW_EVENTS)
            priors[0] *= earned
            priors[0, 0] += 1 - earned
            doubt = (1 - _TRUST[role]) * earned
        margins = np.column_stack([each.held_out.ravel() for each in members])
        shrinkage = np.where(priors.any(axis=0), _SHRINKAGE, _FIRM_SHRINKAGE)
        shares, intercept = stack(margins, draw.outcome, priors, shrinkage, [1 - doubt, doubt])
        found = {f"Weight of {each.label}": float(share) for each, share in zip(members, shares, strict=True)}
        fitted = [each.fitted for each in members]
        if _RECURRENT in borrowed:  # It has no say, but lets this model be a source for task adaptation.
            fitted, shares = [*fitted, borrowed[_RECURRENT]], np.append(shares, 0)
        return Blend(draw.outcome.binary, tuple(fitted), shares, intercept, found, Units.fit(draw))

    def _members(self, draw: Draw, borrowed: Borrowed, role: str) -> Iterator[_Member]:
        binary, folds, source = draw.outcome.binary, draw.folds(_FOLDS), borrowed.get(role)
        plenty = _events(draw) >= _MANY_EVENTS
        # With few events a network is mostly noise; for an amount it is among the best from the start.
        network = 0.45 if not binary else 0.2 if plenty else 0.0
        linear = 0.55 - network if binary else 0.05
        if source and role in _TRUST:
            yield _Member("the source as it is", source, source.margin(draw.inputs), 0.25, 0)
            yield _Member("the corrected source", *_CORRECTION.cross_fit(draw, folds, source), 0.3, 0)
            yield _Member("local trees", *_PLAIN_TREES.cross_fit(draw, folds), 0.3, 0.55)
        else:
            yield _Member("local trees", *_RICH_TREES.cross_fit(draw, folds), 0, 0.25)
            yield _Member("deeper local trees", *_DEEP_TREES.cross_fit(draw, folds), 0, 0.25)
        regression = _REGRESSION.with_(sparse=plenty or not binary)
        yield _Member("local regression", *regression.cross_fit(draw, folds), linear / 2.5, linear)
        if pretrained := source and next(source.find(Network), None):
            tuned = DomainAdaptation(**pretrained.shape).cross_fit(draw, folds, pretrained)
            yield _Member("the fine-tuned network", *tuned, network / 2.5, network)
        else:
            yield _Member("the local network", *_NETWORK.cross_fit(draw, folds), network / 2.5, network)
        if _RECURRENT in borrowed:
            states = Linear(sparse=not binary).cross_fit(draw, folds, borrowed[_RECURRENT].frozen)
            yield _Member("the pretrained recurrent network", *states, 0.03, 0.05)


def _events(draw: Draw) -> float:
    """How much the draw can teach: its rarer class, or half its stays for an amount."""
    return min(rows.sum() for rows in draw.outcome.classes()) / (1 if draw.outcome.binary else 2)
