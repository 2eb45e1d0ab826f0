"""The recommended method: a blend that follows whichever option is best at each fraction."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cts_core.features.base import View
from cts_core.messages import Message
from cts_core.methods.additive import Additive
from cts_core.methods.base import (
    WITH_CENSORING,
    Borrowed,
    Context,
    Draw,
    Fitted,
    Method,
    Origin,
    split_source,
)
from cts_core.methods.blend import Blend, stack
from cts_core.methods.boosting import Boosting
from cts_core.methods.dense import DomainAdaptation, Network, Scratch
from cts_core.methods.healthnet import Pretraining
from cts_core.methods.linear import Linear
from cts_core.methods.rivals import KeepRows, PooledTrees, SourceRows
from cts_core.methods.rnn import RecurrentNetwork
from cts_core.methods.source import SourceEnsemble, gives_risks, same_question
from cts_core.methods.tabular import OutcomeScaler

_FOLDS = 4
_RICH_TREES = Boosting(features="rich", column_share=0.1, child_weight=0.5)
_PLAIN_TREES = Boosting(child_weight=0.5)
_DEEP_TREES = Boosting(depth=6, rate=0.05, column_share=0.15, child_weight=1.5, ridge=20)
_CORRECTION = Boosting(features="rich", depth=3, column_share=0.1, ridge=20)
_REGRESSION = Linear(features="rich", bends=True)
_NETWORK = Scratch(features="rich", widths=(256, 128), dropout=0.5, strength=1e-3, rate=5e-4)
_POOLED = PooledTrees(depth=3, rate=0.1, column_share=0.1)
_BRIEF_PRETRAINING = Pretraining(depth=1, widths=(96,), batch=128, rate=1e-2, most_passes=40_000)
"""Beside a source's predictions the recurrent member has little say, and a third of the work serves as well."""
_MAX_POOLED = 700_000
"""Feature values. Pooling a larger source costs much, and gives what correcting its model gives."""

_SAME, _SIMILAR, _OTHER, _RECURRENT, _ROWS = "same outcome", "similar outcome", "other outcome", "recurrent", "rows"
_TRUST = {_SAME: 0.92, _SIMILAR: 0.75}
"""The prior probability that a source's predictions are of use here."""
_SHRINKAGE, _FIRM_SHRINKAGE = 80.0, 400.0
_FEW_EVENTS, _SOME_EVENTS, _MANY_EVENTS = 10, 25, 50
_MANY_STAYS = 2400
"""From here on, the members that start from the source take fewer, longer steps, and the blend does as well."""
_TOTAL_WEIGHT = 1.1
"""Each member is shrunk by itself, so their mean is too timid."""


class Member(NamedTuple):
    label: str
    fitted: Fitted
    held_out: np.ndarray
    with_source: float
    """Its prior weight if the source is of use, and there are many local events."""
    without: float
    """Its prior weight if the source is of no use."""
    at_first: float = 0
    """Its prior weight if the source is of use, and there are no local events yet."""


class _Recipe(NamedTuple):
    """How the blend is made up, which was tuned once for risks and once for amounts."""

    evidence: float
    """How much the draw can teach, in events."""
    network: float
    """The prior weight of the dense network."""
    regression: float
    """The prior weight of the local regression."""
    sparse_regression: bool
    sparse_states: bool
    """Whether the regression on the recurrent network's states is sparse."""
    brief_tuning: bool
    """Whether to hurry the fine-tuned network beside a source, when it has little say and is the slowest member."""
    corrects_by_regression: bool

    @classmethod
    def of(cls, draw: Draw) -> "_Recipe":
        smallest_class = min(rows.sum() for rows in draw.outcome.classes())
        if not draw.link.is_risk:
            # Two stays teach as much as one event, and a network is among the best members from the start.
            return cls(
                evidence=smallest_class / 2,
                network=0.45,
                regression=0.05,
                sparse_regression=True,
                sparse_states=True,
                brief_tuning=False,
                corrects_by_regression=False,
            )
        plenty = bool(smallest_class >= _MANY_EVENTS)
        network = 0.2 if plenty else 0.0  # With few events a network is mostly noise.
        return cls(
            evidence=float(smallest_class),
            network=network,
            regression=0.55 - network,
            sparse_regression=plenty,
            sparse_states=False,
            brief_tuning=True,
            corrects_by_regression=True,
        )


class Auto(Method):
    name = "auto"
    label = "Recommended blend"
    about = (
        "A blend of the source and local models, weighted by how each does on your own patients. Its members are each "
        "source's model, boosted trees and a regression that correct them, trees on the pooled patients if the source "
        "is small, local trees, local regression, a dense network (fine-tuned if the source has one) and, where there "
        "are series, a regression on a pretrained recurrent network's states. "
        "Their weights are fitted to out-of-fold predictions within the fraction. They are never negative and are "
        "shrunk towards a fixed prior, so that a handful of events cannot swing them, unless the source proves useless."
    )
    role = "adapted"
    kinds = WITH_CENSORING
    combines_sources = True
    libraries = ("torch", "xgboost")
    shares_work = True

    recurrent: bool = True
    """Include the recurrent member where there are measurements over time."""

    def for_repeated(self) -> Method:
        from cts_core.methods.repeated_blend import RepeatedAuto  # It builds on this module.

        return RepeatedAuto()

    @staticmethod
    def role_of(context: Context) -> str:
        """How near the source's predictions are to what is asked."""
        # A source trained on these very patients remembers them, so its predictions cannot be judged on them.
        if same_question(context) or context.same_patients:
            return _OTHER
        return _SAME if context.same_outcome else _SIMILAR

    def origins(self, context: Context) -> dict[str, Origin]:
        origins, has_rows = {}, "rows" in context.offers
        if context.offers:
            role = self.role_of(context)
            origins[role] = Origin(Scratch() if has_rows and role == _OTHER else SourceEnsemble())
            if has_rows and role == _SAME:
                origins[_ROWS] = Origin(KeepRows(most_values=_MAX_POOLED), SourceRows, optional=True)
        if self.recurrent and context.series and not context.daily:
            pretraining = _BRIEF_PRETRAINING if origins.keys() & _TRUST.keys() else Pretraining()
            origins[_RECURRENT] = Origin(pretraining, RecurrentNetwork, "source" if has_rows else "pool", True)
        return origins

    def views(self, borrowed: Borrowed) -> list[View]:
        return [_RICH_TREES.view, _PLAIN_TREES.view, *(each.frozen for each in _first(borrowed, _RECURRENT))]

    def shortfall(self, draw: Draw, borrowed: Borrowed) -> Message | None:
        usable = any(map(gives_risks, trusted_sources(borrowed).values()))
        return None if usable else super().shortfall(draw, borrowed)

    def fit(self, draw: Draw, borrowed: Borrowed) -> Fitted:
        sources = trusted_sources(borrowed)
        if super().shortfall(draw, borrowed):
            usable = {key: source for key, source in sources.items() if gives_risks(source)}
            facts = {f"Weight of {as_it_is(key)}": 1 / len(usable) for key in usable}
            return replace(Blend.mean(list(usable.values())), found=facts)
        return self._blend(draw, borrowed)

    def _blend(self, draw: Draw, borrowed: Borrowed) -> Fitted:
        recipe = _Recipe.of(draw)
        blend = weigh_members(list(self._members(draw, borrowed, recipe)), draw, borrowed, recipe.evidence)
        # The recurrent network has no say, but lets this model be a source for task adaptation.
        recurrent = _first(borrowed, _RECURRENT)
        return replace(blend, members=(*blend.members, *recurrent), shares=np.pad(blend.shares, (0, len(recurrent))))

    def _members(self, draw: Draw, borrowed: Borrowed, recipe: _Recipe) -> Iterator[Member]:
        folds = draw.folds(_FOLDS)
        sources = trusted_sources(borrowed)
        if sources:
            yield from self._borrowing(draw, borrowed, folds, recipe)
            # The first is the baseline's own, so it is grown once.
            trees = Boosting() if recipe.evidence >= _MANY_EVENTS else _PLAIN_TREES
            yield Member("local trees", *trees.cross_fit(draw, folds), 0.25, 0.55)
        else:
            yield Member("local trees", *_RICH_TREES.cross_fit(draw, folds), 0, 0.25)
            yield Member("deeper local trees", *_DEEP_TREES.cross_fit(draw, folds), 0, 0.25)

        regression = _REGRESSION.with_(sparse=recipe.sparse_regression).cross_fit(draw, folds)
        yield Member("local regression", *regression, recipe.regression / 2.5, recipe.regression)

        networks = (each for source in _in_role(borrowed, *_TRUST, _OTHER).values() for each in source.find(Network))
        pretrained = next(networks, None)
        priors = recipe.network / 2.5, recipe.network
        if not pretrained:
            yield Member("the local network", *_NETWORK.cross_fit(draw, folds), *priors)
        elif recipe.network or not sources:
            tuning = DomainAdaptation(**pretrained.shape)
            if recipe.brief_tuning and sources:
                tuning = tuning.with_(rate=2e-3, patience=2, batch=256 if len(draw) >= _MANY_STAYS else 128)
            yield Member("the fine-tuned network", *tuning.cross_fit(draw, folds, pretrained), *priors)

        for recurrent in _first(borrowed, _RECURRENT):
            states = Linear(sparse=recipe.sparse_states).cross_fit(draw, folds, recurrent.frozen)
            yield Member("the pretrained recurrent network", *states, 0.03, 0.05)

    def _borrowing(self, draw: Draw, borrowed: Borrowed, folds: np.ndarray, recipe: _Recipe) -> Iterator[Member]:
        """The members that rest on the sources' predictions or rows."""
        sources = trusted_sources(borrowed)
        for key, source in sources.items():
            margin = source.shared_margin(draw.inputs)
            yield Member(as_it_is(key), source, margin, 0.1 / len(sources), 0, 0.7 / len(sources))
        # Points are on a scale of their own, and so are corrected only where there is nothing else.
        parent = Blend.mean(list(filter(gives_risks, sources.values())) or list(sources.values()))
        correction = _CORRECTION.with_(rate=0.12) if len(draw) >= _MANY_STAYS else _CORRECTION
        yield Member("the source corrected by trees", *correction.cross_fit(draw, folds, parent), 0.25, 0)
        if recipe.corrects_by_regression:
            yield Member("the source corrected by regression", *Additive().cross_fit(draw, folds, parent), 0.15, 0)
        for rows in _first(borrowed, _ROWS):
            yield Member("trees on the pooled patients", *_POOLED.pool(draw, rows), 0.25, 0, 0.3)


def weigh_members(
    members: list[Member], draw: Draw, borrowed: Borrowed, events: float, rows_per_event: float = 1
) -> Blend:
    """The blend whose weights fit the members' held-out margins, as far as so many `events` can show."""
    priors, probabilities = _priors(members, events, borrowed)
    margins = np.column_stack([member.held_out.ravel() for member in members])
    shrinkage = np.where(priors.any(axis=0), _SHRINKAGE, _FIRM_SHRINKAGE)
    shares, intercept = stack(margins, draw.outcome, priors, shrinkage, probabilities, rows_per_event)
    facts = {f"Weight of {member.label}": float(share) for member, share in zip(members, shares, strict=True)}
    fitted = tuple(member.fitted for member in members)
    return Blend(draw.link, fitted, shares, intercept, facts, OutcomeScaler.fit(draw))


def trusted_sources(borrowed: Borrowed) -> dict[str, Any]:
    """The sources whose predictions may stand for the target's."""
    return _in_role(borrowed, *_TRUST)


def _priors(members: list[Member], events: float, borrowed: Borrowed) -> tuple[np.ndarray, list[float]]:
    """The members' prior weights if the source is of use and if it is not, and the probability of each case.

    With a handful of events, local members are mostly noise and can disprove nothing. So the weights move from
    `at_first` to `with_source`, and distrust of the source grows, only as events accumulate.
    """
    with_source = np.array([member.with_source for member in members], float)
    without = np.array([member.without for member in members], float)
    if not _in_role(borrowed, *_TRUST):
        return np.array([with_source, without]), [0.0, 1.0]
    at_first = np.array([member.at_first for member in members], float)
    progress = events / (events + _SOME_EVENTS)
    useful = progress * _TOTAL_WEIGHT * with_source / with_source.sum() + (1 - progress) * at_first / at_first.sum()
    trust = _TRUST[_SAME if _in_role(borrowed, _SAME) else _SIMILAR]
    probability_useless = (1 - trust) * events / (events + _FEW_EVENTS)
    return np.array([useful, without]), [1 - probability_useless, probability_useless]


def _in_role(borrowed: Borrowed, *roles: str) -> dict[str, Any]:
    return {key: model for key, model in borrowed.items() if split_source(key).name in roles}


def _first(borrowed: Borrowed, role: str) -> list[Any]:
    """The first model in this role, in a list that is empty if there is none."""
    return list(_in_role(borrowed, role).values())[:1]


def as_it_is(key: str) -> str:
    return f"{split_source(key).source or 'the source'} as it is"
