"""TimeNet: a frozen encoder describes each channel, and a lasso picks from the descriptions.

The paper's variants are in `timenet_variants`.
"""

from collections.abc import Iterable
from itertools import compress
from pathlib import Path

import numpy as np
from pydantic import PositiveInt

from cts_core.data.tables import Tables
from cts_core.features.base import Column, Features, Inputs, Piece, SlowView, View
from cts_core.features.grid import Grid, measured_over_time
from cts_core.features.scaling import Scaler
from cts_core.methods.base import Borrowed, Context, Draw, Fitted, Method, Origin
from cts_core.methods.lasso import Lasso
from cts_core.methods.rnn import OnSeries
from cts_core.nets import gru, timenet
from cts_core.outcomes.links import IDENTITY
from cts_core.parts import digest

_FEATURES = timenet.LAYERS * timenet.WIDTH
_SERIES_AT_ONCE = 400_000


class EncodedChannel(View):
    """The 180 numbers of the scaler's single channel."""

    tag = "EncodedChannel"

    scaler: Scaler
    weights: gru.Weights

    def compute(self, tables: Tables) -> Features:
        values = timenet.encode(self.weights, self.scaler(Grid().compute(tables)))
        return Features(values, _encoded(self.scaler.columns))


def _encoded(channels: Iterable[Column]) -> tuple[Column, ...]:
    numbers = range(1, _FEATURES + 1)
    return tuple(
        Column(channel.variable, f"{channel.detail}, TimeNet {number}") for channel in channels for number in numbers
    )


class TimeNetFeatures(SlowView):
    """180 numbers for each channel that is measured over time, after the static columns as they are."""

    tag = "TimeNetFeatures"

    scaler: Scaler
    weights: gru.Weights

    def compute(self, tables: Tables) -> Features:
        grid = Grid().compute(tables)
        is_series = measured_over_time(self.scaler.columns)
        n_static = np.count_nonzero(~is_series)
        columns = (*compress(self.scaler.columns, ~is_series), *_encoded(compress(self.scaler.columns, is_series)))
        values = np.empty((len(tables), len(columns)), np.float32)
        n_blocks = len(tables) * len(is_series) // _SERIES_AT_ONCE + 1
        for rows in np.array_split(np.arange(len(tables)), n_blocks):
            x = self.scaler(grid.take(rows))
            values[rows, :n_static] = x[:, 0, ~is_series]
            values[rows, n_static:] = timenet.encode(self.weights, x[..., is_series])
        return Features(values, columns)

    def pieces(self) -> list[Piece]:
        """The static columns, then each channel. Folds scale many channels alike, and so share those pieces."""
        is_series = measured_over_time(self.scaler.columns)
        pieces = []
        if not is_series.all():
            static = self._scaler_of(np.flatnonzero(~is_series))
            pieces.append(Piece(TimeNetFeatures(static, self.weights), variables_of(static)))
        for position in np.flatnonzero(is_series):
            channel = self._scaler_of(np.array([position]))
            pieces.append(Piece(EncodedChannel(channel, self.weights), variables_of(channel)))
        return pieces

    def _scaler_of(self, positions: np.ndarray) -> Scaler:
        columns = tuple(self.scaler.columns[position] for position in positions)
        return Scaler(columns, self.scaler.centre[positions], self.scaler.gain[positions])


def variables_of(scaler: Scaler) -> frozenset[str]:
    return frozenset(column.variable for column in scaler.columns)


class TimeNetEncoder(Fitted):
    """An encoder with the scaling of a pool's channels. It predicts nothing itself."""

    tag = "TimeNetEncoder"

    scaler: Scaler
    layers: gru.Weights

    def margin(self, inputs: Inputs) -> np.ndarray:
        return np.zeros(len(inputs))


class Preparation(Method):
    """What TimeNet takes from the unlabelled pool: each channel's scale, and perhaps further pretraining."""

    encoder: Path | None
    """The file of the encoder's weights. None for random weights."""
    content: str
    """A digest of the weights, so that the cache notices a new file under an old name."""
    steps: int
    """The most batches of further pretraining on the pool. 0 for none."""

    def views(self, borrowed: Borrowed) -> list[View]:
        return [Grid()]

    def fit(self, draw: Draw, borrowed: Borrowed) -> Fitted:
        grid = draw.inputs[Grid()]
        scaler = Scaler.fit(grid)
        weights = timenet.load(self.encoder) if self.encoder else timenet.untrained()
        if self.steps:
            from cts_core.nets import autoencoder

            series = scaler(grid)[..., measured_over_time(grid.columns)]
            is_validation = draw.folds(10) == 0
            weights = autoencoder.pretrain_on_stays(series, is_validation, self.steps, draw.seed, weights)
        return TimeNetEncoder(IDENTITY, scaler, weights)


class Encoded(Lasso, OnSeries):
    """A lasso on TimeNet's features, which the subclasses vary."""

    pretrained = True

    encoder: Path | None = None
    """The file of an encoder from `cts pretrain`. Left blank, the built-in encoder is used."""

    def preparation(self) -> Preparation:
        path = self.encoder or timenet.PRETRAINED
        return Preparation(encoder=path, content=digest(timenet.load(path)), steps=0)

    def origins(self, context: Context) -> dict[str, Origin]:
        return {"encoder": Origin(self.preparation(), TimeNetEncoder, "pool")}

    def views(self, borrowed: Borrowed) -> list[View]:
        return [TimeNetFeatures(borrowed["encoder"].scaler, borrowed["encoder"].layers)]

    def fit(self, draw: Draw, borrowed: Borrowed) -> Fitted:
        view = self.views(borrowed)[0]
        return self.head(draw, view, draw.inputs[view])


class TimeNet(Encoded):
    """Domain adaptation with TimeNet (Gupta et al., 2020): a lasso on the features of a frozen, pretrained encoder.

    It needs measurements over time, and no source.
    """

    name = "timenet"
    label = "Domain adaptation (TimeNet)"
    role = "adapted"
    about = (
        "A sparse regression on features from a network pretrained on non-clinical series. The network is the "
        "three-layer recurrent encoder of an autoencoder that CTS trained on 18 sets of the UCR archive, since the "
        "original's weights are not public. It is frozen, and describes each hourly channel by 180 numbers. Channels "
        "are scaled by the local training stays without their outcomes, and the penalty is chosen by cross-validation "
        "among the training patients."
    )


class Untrained(Encoded):
    """`timenet` with random weights in its encoder, to show what pretraining adds."""

    name = "timenet-untrained"
    label = "TimeNet, untrained"
    pretrained = False
    about = "TimeNet with random weights in place of pretrained ones. The gap between the two is what pretraining adds."

    def preparation(self) -> Preparation:
        return Preparation(encoder=None, content="", steps=0)


class Clinical(Encoded):
    """`timenet` after further pretraining on the local training patients' series, without their outcomes."""

    name = "timenet-clinical"
    label = "TimeNet, clinical"
    role = "adapted"
    about = (
        "TimeNet after further pretraining on your own patients' series. It learns to rebuild the channels of the "
        "local training stays, whose outcomes it does not see."
    )

    steps: PositiveInt = 1000
    """The most batches of further pretraining. It ends sooner after one pass over the local series."""

    def preparation(self) -> Preparation:
        return super().preparation().with_(steps=self.steps)
