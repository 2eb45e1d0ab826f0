"""TimeNet's variants, which also read the whole stay or the patient's previous stay."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import pandas as pd

from cts_core.data.tables import Tables
from cts_core.errors import InputError
from cts_core.features.base import Column, Features, Inputs, Piece, View, category
from cts_core.messages import Message, Section
from cts_core.methods.base import Borrowed, Context, Draw, Fitted
from cts_core.methods.lasso import SparseHead
from cts_core.methods.tabular import OutcomeScaler
from cts_core.methods.timenet import Encoded, TimeNetFeatures, variables_of

_MAX_WINDOWS = 60
# No view has these columns, so `SparseHead` reads them as 0. `Extended` adds their effect.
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
        tables = tables.whole_records(variables_of(self.scaler))
        n_windows = np.floor(2 * tables.record_ends() / window - 1).clip(1, _MAX_WINDOWS)
        running_mean = self._window(tables, 0, window)
        for number in range(1, int(n_windows.max())):
            later = self._window(tables.where(n_windows > number), number * window / 2, window)
            for row, values in zip(np.flatnonzero(n_windows > number), later.values, strict=True):
                running_mean.values[row] += (values - running_mean.values[row]) / (number + 1)
        return running_mean

    def _window(self, tables: Tables, start: float, window: float) -> Features:
        events = tables.events.assign(hour=tables.events["hour"] - start)
        inside = events["hour"].between(0 if start else -np.inf, window, inclusive="right")
        return super().compute(replace(tables, events=events[inside]))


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
        """The position of each stay's previous stay among these, or -1. Stays with a tied or blank order have none."""
        stays = pd.DataFrame(inputs[self].values, columns=["patient", "order"])
        stays = stays.dropna().sort_values("order").reset_index()
        pairs = pd.merge_asof(stays, stays, on="order", by="patient", allow_exact_matches=False)
        previous = np.full(len(inputs), -1)
        previous[pairs["index_x"]] = pairs["index_y"].fillna(-1)
        return previous


class Extended(Fitted):
    """A lasso that also reads the whole stay or the previous stay. A model file cannot supply those."""

    tag = "Extended"

    shareable = False

    head: SparseHead
    episodes: Episodes | None

    def margin(self, inputs: Inputs) -> np.ndarray:
        score = self.head.score(inputs)
        if self.episodes:
            weights = dict(zip(self.head.columns, self.head.coefficients, strict=True))
            # A tested patient's outcomes are unknown, so the previous stay's prediction stands in for its label.
            history = _history(self.episodes.previous(inputs), self.link.inverse(score))
            score = score + history @ [weights.get(column, 0) for column in _HISTORY]
        return self.head.units.restore(score)

    def weights(self) -> dict[Column, float]:
        return self.head.weights()

    def facts(self) -> dict[str, float]:
        return self.head.facts()


def _history(previous: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """(stays, 2): whether there is a previous stay, and its outcome."""
    return np.column_stack([previous >= 0, np.where(previous >= 0, outcomes[previous], 0)]).astype(np.float32)


class Variant(Encoded):
    """The paper's variants. Like TimeNet, they are trained on each stay's first window."""

    role = "adapted"
    reads_whole_stay: ClassVar[bool] = False
    reads_previous_stay: ClassVar[bool] = False

    whole_stay_labels: bool = False
    """For the methods that read the whole stay: confirm that the outcome describes that stay and is no forecast."""
    order: str | None = None
    """For the methods that read the previous stay: the column of dates or numbers that orders a patient's stays."""

    def obstacle(self, context: Context) -> Message | None:
        if self.reads_whole_stay and not self.whole_stay_labels:
            return Message(
                "It reads past the prediction time, so it suits only outcomes that describe the whole stay.",
                "If yours do, set `whole_stay_labels = true` under {table}.",
                table=Section(f"settings.{self.name}"),
            )
        if self.reads_previous_stay and context.kind.has_censoring:
            return Message("It reads the previous stay's outcome, which censoring hides.")
        if self.reads_previous_stay and not self.order:
            return Message(
                "It needs the order of a patient's stays. Name that column as {order:key} under {table}.",
                table=Section(f"settings.{self.name}"),
            )
        return super().obstacle(context)

    def views(self, borrowed: Borrowed) -> list[View]:
        encoder = borrowed["encoder"]
        views = super().views(borrowed)
        if self.reads_whole_stay:
            views.append(WholeStayFeatures(encoder.scaler, encoder.layers))
        if self.reads_previous_stay:
            views.append(Episodes(str(self.order)))
        return views

    def fit(self, draw: Draw, borrowed: Borrowed) -> Fitted:
        views = self.views(borrowed)
        features = draw.inputs[views[0]]
        episodes = Episodes(str(self.order)) if self.reads_previous_stay else None
        if episodes:
            history = _history(episodes.previous(draw.inputs), OutcomeScaler.fit(draw).scale(draw.y))
            features = Features(np.hstack([features.values, history]), features.columns + _HISTORY)
        head = self.head(draw, views[1] if self.reads_whole_stay else views[0], features)
        return Extended(draw.link, head, episodes)


_ALL = (
    " It reads past the prediction time: it is applied to the mean of the features of every window in the stay, each "
    "half a window after the last. Its scores are for labelling finished stays and are not those of a forecast."
)

_EPISODES = " The previous stay's outcome is an input: the true one in training, and the predicted one in testing."


class AllWindows(Variant):
    """`timenet` tested on the mean over all windows of a stay. It reads past the prediction time.

    It suits labels of a finished stay, such as diagnoses. It needs `whole_stay_labels`, and saves no model file.
    """

    name = "timenet-all"
    label = "TimeNet, whole stay (not a forecast)"
    about = "TimeNet averaged over the whole stay." + _ALL
    reads_whole_stay = True


class PreviousStay(Variant):
    """`timenet` with the outcome of the patient's previous stay as an input.

    It needs `order` and the cohort's `patient` column, and saves no model file.
    """

    name = "timenet-eps"
    label = "TimeNet, with the previous stay"
    about = "TimeNet with the patient's previous stay." + _EPISODES
    reads_previous_stay = True


class AllWindowsAndPreviousStay(Variant):
    """`timenet-all` and `timenet-eps` together. It needs what both need, and saves no model file."""

    name = "timenet-all-eps"
    label = "TimeNet, whole and previous stay (not a forecast)"
    about = "TimeNet averaged over the whole stay, with the patient's previous stay." + _ALL + _EPISODES
    reads_whole_stay = True
    reads_previous_stay = True
