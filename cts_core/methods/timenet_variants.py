"""The TimeNet paper's variants, which read the whole stay or the patient's previous stay."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.special import expit

from cts_core.data.tables import Tables
from cts_core.errors import InputError
from cts_core.features.base import Column, Features, Inputs, View, category
from cts_core.methods.base import Borrowed, Context, Draw, Fitted
from cts_core.methods.lasso import SparseHead
from cts_core.methods.slow_view import Piece
from cts_core.methods.tabular import OutcomeScaler
from cts_core.methods.timenet import Encoded, TimeNetFeatures, variables_of
from cts_core.outcomes.time_to_event import TimeToEvent

_MAX_WINDOWS = 60
# No view has these columns, so a head reads them as 0 until `Extended` fills them in.
_HISTORY = tuple(category("Previous stay's outcome", level) for level in ("known", "the event"))


class WholeStayFeatures(TimeNetFeatures):
    """The mean over all windows of a stay, each half a window after the last. It reads past the prediction time."""

    tag = "WholeStayFeatures"

    @property
    def whole(self) -> bool:
        return True

    def pieces(self) -> list[Piece]:
        """It cannot be divided by channel, since all of a stay's measurements decide how many windows it has."""
        return [Piece(self, variables_of(self.scaler))]

    def compute(self, tables: Tables) -> Features:
        window = tables.window_hours
        assert window
        tables = tables.predictors(variables_of(self.scaler), None)
        windows = np.floor(2 * tables.record_ends() / window - 1).clip(1, _MAX_WINDOWS)
        first = self._window(tables, 0, window)
        for number in range(1, int(windows.max())):
            later = self._window(tables.where(windows > number), number * window / 2, window)
            for row, values in zip(np.flatnonzero(windows > number), later.values, strict=True):
                first.values[row] += (values - first.values[row]) / (number + 1)
        return first

    def _window(self, tables: Tables, start: float, window: float) -> Features:
        events = tables.events.assign(hour=tables.events["hour"] - start)
        inside = events["hour"].between(0 if start else -np.inf, window, inclusive="right")
        return super().compute(replace(tables, events=events[inside], window_hours=window))


class Episodes(View):
    """Each stay's patient, as a number, and its place in time by the named column."""

    tag = "Episodes"

    order: str

    @property
    def whole(self) -> bool:
        return True

    def compute(self, tables: Tables) -> Features:
        order = tables.stays.get(tables.find(self.order))
        if order is None or order.dtype.kind not in "fM":
            raise InputError(
                f"'{self.order}' cannot order a patient's stays. Name a column of the stays with dates or numbers."
            )
        values = np.column_stack([pd.factorize(tables.patients)[0], order.rank(method="dense")])
        return Features(values.astype(np.float32), (Column("", "patient"), Column("", "order")))

    def previous(self, inputs: Inputs) -> np.ndarray:
        """Among these stays, the position of each one's predecessor, or -1. A tie or a blank precedes nothing."""
        stays = (
            pd.DataFrame(inputs[self].values, columns=["patient", "order"]).dropna().sort_values("order").reset_index()
        )
        pairs = pd.merge_asof(stays, stays, on="order", by="patient", allow_exact_matches=False)
        previous = np.full(len(inputs), -1)
        previous[pairs["index_x"]] = pairs["index_y"].fillna(-1)
        return previous


class Extended(Fitted):
    """A head that reads more than one stay's window, and so cannot score new patients as a model file does."""

    tag = "Extended"

    shareable = False

    head: SparseHead
    episodes: Episodes | None

    def margin(self, inputs: Inputs) -> np.ndarray:
        score, weights = self.head.score(inputs), dict(zip(self.head.columns, self.head.coefficients, strict=True))
        if self.episodes:
            # A tested patient's outcomes are unknown, so the previous stay's prediction stands in for its label.
            history = _history(self.episodes.previous(inputs), expit(score) if self.binary else score)
            score = score + history @ [weights.get(column, 0) for column in _HISTORY]
        return self.head.units.restore(score)

    def weights(self) -> dict[Column, float]:
        return self.head.weights()

    def facts(self) -> dict[str, float]:
        return self.head.facts()


def _history(previous: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    return np.column_stack([previous >= 0, np.where(previous >= 0, outcomes[previous], 0)]).astype(np.float32)


class Variant(Encoded):
    """The paper's variants. Like TimeNet, they are trained on each stay's first window."""

    role = "adapted"
    averages: ClassVar[bool] = False
    remembers: ClassVar[bool] = False

    whole_stay_labels: bool = False
    """To average over a stay: confirm that the outcome describes the whole stay and is not a forecast."""
    order: str | None = None
    """To use the previous stay: the column, of dates or numbers, that puts a patient's stays in order."""

    def obstacle(self, context: Context) -> str | None:
        if self.averages and not self.whole_stay_labels:
            return (
                "It reads past the prediction time, so it suits only outcomes that describe the whole stay. "
                f"If yours do, set `whole_stay_labels = true` under [settings.{self.name}]."
            )
        if self.remembers and issubclass(context.kind, TimeToEvent):
            return "It reads the previous stay's outcome, which censoring hides."
        if self.remembers and not self.order:
            return f"It needs the order of a patient's stays. Name that column as `order` under [settings.{self.name}]."
        return super().obstacle(context)

    def views(self, borrowed: Borrowed) -> list[View]:
        encoder, views = borrowed["encoder"], super().views(borrowed)
        views += [WholeStayFeatures(encoder.scaler, encoder.layers)] if self.averages else []
        return views + ([Episodes(str(self.order))] if self.remembers else [])

    def fit(self, draw: Draw, borrowed: Borrowed) -> Fitted:
        views = self.views(borrowed)
        features, episodes = draw.inputs[views[0]], Episodes(str(self.order)) if self.remembers else None
        if episodes:
            history = _history(episodes.previous(draw.inputs), OutcomeScaler.fit(draw).scale(draw.y))
            features = Features(np.hstack([features.values, history]), features.columns + _HISTORY)
        return Extended(
            draw.outcome.binary, self.head(draw, views[1] if self.averages else views[0], features), episodes
        )


_ALL = (
    " It reads past the prediction time: it is applied to the mean of the features of every window in the stay, each "
    "half a window after the last. Its scores are for labelling finished stays and are not those of a forecast."
)

_EPISODES = " The previous stay's outcome is an input: the true one in training, and the predicted one in testing."


class AllWindows(Variant):
    name = "timenet-all"
    label = "TimeNet, whole stay (not a forecast)"
    about = "TimeNet averaged over the whole stay." + _ALL
    averages = True


class PreviousStay(Variant):
    name = "timenet-eps"
    label = "TimeNet, with the previous stay"
    about = "TimeNet with the patient's previous stay." + _EPISODES
    remembers = True


class AllWindowsAndPreviousStay(Variant):
    name = "timenet-all-eps"
    label = "TimeNet, whole and previous stay (not a forecast)"
    about = "TimeNet averaged over the whole stay, with the patient's previous stay." + _ALL + _EPISODES
    averages = remembers = True
