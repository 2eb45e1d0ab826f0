"""HealthNet: a recurrent network pretrained on many outcomes at once, then fine-tuned or frozen."""

import warnings
from dataclasses import replace
from math import ceil
from typing import ClassVar, Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from cts_core.errors import CannotFit
from cts_core.features.base import Column, Features, Inputs, View
from cts_core.features.grid import MASK, VALUE, Grid
from cts_core.features.scaling import Scaler
from cts_core.methods.base import Borrowed, Context, Draw, Fitted, Origin
from cts_core.methods.lasso import Lasso
from cts_core.methods.linear import lasso_path, logistic_path
from cts_core.methods.rnn import FOLDS, Recurrent, RecurrentNetwork
from cts_core.nets import gru

_SAME, _OTHER = "network for this outcome", "network"


def traits(grid: Features, steps: slice) -> np.ndarray:
    """(stays, traits): outcomes that the measurements themselves supply, for a part of the window.

    For each variable: whether it was measured and, if so, whether its mean was in the top or the bottom quarter.
    For each category: whether it occurred. Those that hardly vary are left out.
    """
    found = []
    for position, column in enumerate(grid.columns):
        channel = grid.values[:, steps, position]
        if column.detail != VALUE:
            found += [channel.any(axis=1)] if column.detail == MASK or column.detail.startswith("is ") else []
            continue
        measured = grid.values[:, steps, grid.columns.index(column._replace(detail=MASK))] > 0
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Stays that lack it stay blank.
            mean = np.mean(channel, axis=1, where=measured)
            low, high = np.nanquantile(mean, [0.25, 0.75])
        found += [np.where(np.isnan(mean), np.nan, extreme) for extreme in (mean > high, mean < low)]
    labels = np.array(found, float).T
    return labels[:, np.minimum((labels == 0).sum(axis=0), (labels == 1).sum(axis=0)) >= 5]


class Pretraining(Recurrent):
    """One network for all of a source's outcomes or, on a pool without any, for the later part of each record."""

    describing: bool = True
    """In pretraining, also learn which variables are high, low or measured, so that the states keep all of them."""
    most_passes: PositiveInt = 80_000
    """Pretraining ends with the epoch in which it has read this many stays."""

    def fit(self, draw: Draw, borrowed: Borrowed) -> Fitted:
        grid = draw.inputs[Grid()]
        steps, own = grid.values.shape[1], draw.labels.shape[1]
        seen = steps if own else ceil(steps / 2)
        derived = np.hstack([traits(grid, slice(seen, None)), traits(grid, slice(seen if self.describing else 0))])
        if len(np.unique(draw.patients)) < FOLDS or not own + derived.shape[1]:
            raise CannotFit("There are too few patients or measurements to pretrain on.")
        count = derived.shape[1]
        taught = replace(draw, labels=np.hstack([draw.labels, derived]), binary=draw.binary + (True,) * count)
        # The real outcomes together weigh at least as much as the derived ones.
        emphasis = np.r_[np.full(own, max(count / max(own, 1), 1)), np.ones(count)]
        scaler, brief = Scaler.fit(grid), self.with_(epochs=min(self.epochs, ceil(self.most_passes / len(draw))))
        network = brief.from_scratch(taught, scaler, scaler(grid)[:, :seen], emphasis=emphasis)
        first = replace(taught, labels=taught.labels[:, :1], binary=taught.binary[:1])
        return network.with_output(first, network.output[:, 0], network.bias[0])


class HealthNet(Pretraining):
    role = "adapted"

    def origins(self, context: Context) -> dict[str, Origin]:
        pretraining = Pretraining(**self.model_dump(include=set(Pretraining.model_fields)))
        if context.source not in ("patients", "model"):
            return {_OTHER: Origin(pretraining, RecurrentNetwork, "pool")}
        return {_SAME if context.same_outcome else _OTHER: Origin(pretraining, RecurrentNetwork)}

    def views(self, borrowed: Borrowed) -> list[View]:
        return []


_PRETRAINED = (
    " HealthNet is a recurrent network (GRU) on the hourly measurements, pretrained on all the source's outcomes at "
    "once. Without a source it is pretrained on the unlabelled local training stays, to predict from the first half of "
    "the window what is high, low or measured in the second."
)


class FineTuning(HealthNet):
    name = "hn-tune"
    label = "HealthNet, fine-tuned"
    about = "HealthNet with all its weights trained further on local patients, and stopped early." + _PRETRAINED
    norm: ClassVar[Literal["l1", "l2"]] = "l2"

    probe: bool = True
    """Fit the output layer by penalised regression on the frozen states first, instead of starting it at random."""
    tuning_rate: PositiveFloat = 1e-3
    """Adam's learning rate in fine-tuning."""

    def fit(self, draw: Draw, borrowed: Borrowed) -> Fitted:
        from cts_core.nets import recurrent

        (source,) = borrowed.values()
        x = source.scaler(draw.inputs[source.grid])
        keep = _SAME in borrowed and source.binary and draw.binary[0] and len(source.output) == source.top
        start = source.with_output(draw, source.output, source.bias) if keep else source.with_random_output(draw)
        if self.probe:
            start = _probed(start, draw, x, keep)
        tuning = self.with_(rate=self.tuning_rate)
        penalties = [recurrent.penalty(self.norm, *each) for each in self.pulls(source, len(draw))] or [None]
        return min((tuning.train(start, draw, x, penalty=each) for each in penalties), key=lambda fit: fit.loss)

    def pulls(self, source: RecurrentNetwork, stays: int) -> list[tuple[float, gru.Weights]]:
        """The penalties to try: each a strength, and the weights that it pulls towards."""
        return []


def _probed(network: RecurrentNetwork, draw: Draw, x: np.ndarray, keep: bool) -> RecurrentNetwork:
    """Fit the output layer alone, without the patients who decide when to stop; with `keep`, as a correction."""
    rows = np.flatnonzero(draw.folds(FOLDS) > 0)
    part, top = draw.take(rows), gru.states(network.layers, x[rows], network.averaged)[:, -1]
    output, bias = network.output[:, 0] * keep, network.bias * keep
    scale, offset = np.hypot(top.std(axis=0), np.float32(0.05)), top @ output + bias
    if network.binary:
        found = logistic_path(top / scale, part.y, part.folds(3), offset)
    else:
        found = lasso_path(top / scale, network.units.scale(part.y) - offset, part.folds(3))
    return network.with_output(draw, output + found.coefficients / scale, bias + found.intercept)


class Penalised(FineTuning):
    path: ClassVar[tuple[float, ...]]
    """Strengths against the summed loss, so that more patients loosen the pull."""

    strength: PositiveFloat | None = None
    """The penalty's size against the mean loss. Left blank, it is chosen on the fraction's held-back patients."""
    anchored: bool = True
    """Pull the feed-forward weights towards their pretrained values; otherwise towards zero, as in the paper."""

    def pulls(self, source: RecurrentNetwork, stays: int) -> list[tuple[float, gru.Weights]]:
        names = [name for name in source.layers if name.startswith("input") and not name.endswith("bias")]
        anchor = {name: source.layers[name] * self.anchored for name in names}
        return [(each, anchor) for each in ([self.strength] if self.strength else np.divide(self.path, stays))]


class L1(Penalised):
    name = "hn-l1"
    label = "HealthNet, fine-tuned with L1"
    about = "HealthNet fine-tuned with an L1 penalty on its feed-forward weights, not its recurrent ones." + _PRETRAINED
    norm = "l1"
    path = (3.0, 0.3)


class L2(Penalised):
    name = "hn-l2"
    label = "HealthNet, fine-tuned with L2"
    about = "HealthNet fine-tuned with an L2 penalty on its feed-forward weights, not its recurrent ones." + _PRETRAINED
    path = (100.0, 10.0)


class FrozenNetwork(Fitted):
    network: RecurrentNetwork
    standardised: dict[str, float]
    """The output layer's weights in use, per standard deviation of each state."""
    found: dict[str, float]

    def margin(self, inputs: Inputs) -> np.ndarray:
        return self.network.margin(inputs)

    def weights(self) -> dict[Column, float]:
        return {Column("", state): weight for state, weight in self.standardised.items()}

    def facts(self) -> dict[str, float]:
        return self.found


class Frozen(Lasso, HealthNet):
    top_only: ClassVar[bool]

    def views(self, borrowed: Borrowed) -> list[View]:
        return [network.frozen for network in borrowed.values()]

    def fit(self, draw: Draw, borrowed: Borrowed) -> Fitted:
        (network,) = borrowed.values()
        states = network.states(draw.inputs)
        columns = states.columns[-network.top :] if self.top_only else states.columns
        head = self.head(draw, network.frozen, Features(states.select(columns), columns))
        used = dict(zip(head.columns, head.coefficients, strict=True))
        network = network.with_output(draw, np.array([used.get(column, 0) for column in columns]), head.intercept)
        weights = {column.detail: weight for column, weight in head.weights().items()}
        return FrozenNetwork(network.binary, network, weights, head.facts())


class TopLayer(Frozen):
    name = "hn-lr-1"
    label = "HealthNet, frozen top layer"
    about = "A sparse regression on the states of HealthNet's top layer, which stays frozen." + _PRETRAINED
    top_only = True


class AllLayers(Frozen):
    name = "hn-lr-2"
    label = "HealthNet, frozen layers"
    about = "A sparse regression on the states of all HealthNet's layers, which stay frozen." + _PRETRAINED
    top_only = False
