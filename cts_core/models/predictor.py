"""A fitted model together with the typical patient, against whom it explains a risk."""

from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from cts_core.features.base import Column, Features, Inputs
from cts_core.methods.base import Fitted
from cts_core.parts import Part

_SAMPLE = 500
_FEWEST = 10


class Typical(Part):
    """Each feature's median; a blank where most stays have none."""

    columns: tuple[Column, ...]
    values: np.ndarray

    @classmethod
    def of(cls, features: Features) -> Self:
        values = features.values
        if sparse.issparse(values) or len(values) < _FEWEST:  # The median of a few would be one patient's values.
            return cls((), np.empty(0, np.float32))
        ordered, known = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)
        median = np.take_along_axis(ordered, known[None] // 2, axis=0)[0]
        return cls(features.columns, np.where(known >= len(values) / 2, median, np.nan))

    def instead(self, features: Features, variable: str) -> Features:
        """The features with one variable made typical."""
        chosen = np.array([column.variable == variable for column in features.columns], bool)
        if sparse.issparse(features.values):
            values = features.values.copy()
            values.data[chosen[values.indices]] = np.nan
            return replace(features, values=values)
        typical = Features(self.values[None], self.columns).select(features.columns)
        return replace(features, values=np.where(chosen, typical, features.values))


class Predictor(Part):
    fitted: Fitted
    typical: tuple[Typical, ...]
    """For each of the model's views."""

    @classmethod
    def of(cls, fitted: Fitted, inputs: Inputs) -> Self | None:
        """None for a model that cannot be shared."""
        if not all(part.shareable for part in fitted.find(Fitted)):
            return None
        sample = inputs.take(np.linspace(0, len(inputs) - 1, min(len(inputs), _SAMPLE), dtype=int))
        return cls(fitted, tuple(Typical.of(sample[view]) for view in fitted.views()))

    def effects(self, inputs: Inputs) -> pd.DataFrame:
        """(stays, variables): how much higher each prediction is than if that one variable were typical."""
        views = self.fitted.views()
        features, rows = [inputs[view] for view in views], np.arange(len(inputs))
        predictions, effects = self.fitted.predict(inputs), {}
        for variable in dict.fromkeys(column.variable for each in features for column in each.columns):
            changed = zip(views, self.typical, features, strict=True)
            typical = Inputs({view.key: typical.instead(each, variable) for view, typical, each in changed}, rows)
            effects[variable] = predictions - self.fitted.predict(typical)
        return pd.DataFrame(effects)
