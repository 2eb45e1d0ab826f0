"""Trying recalibration on stored predictions, for a study that did not ask for it."""

from dataclasses import replace

import numpy as np

from cts_core.evaluation.scoring import HeldOut
from cts_core.features.base import Column, Features, Inputs
from cts_core.methods.base import Draw
from cts_core.methods.rivals import Recalibrated
from cts_core.methods.source import Score, ScoreColumn

_FOLDS = 10
_VIEW = ScoreColumn("prediction")


def cross_validated(held: HeldOut, patients: np.ndarray) -> HeldOut | None:
    """An unchanged model's predictions, each recalibrated on the other patients. None if they are too few."""
    predictions = held.predictions[0]
    inputs = Inputs({_VIEW.key: Features(predictions[:, None], (Column(_VIEW.name),))}, np.arange(len(predictions)))
    everyone = Draw(inputs, (held.outcome,), patients, 0)
    borrowed = {"source": Score(held.outcome.link, _VIEW, points=False, centre=0.0, spread=1.0)}
    method = Recalibrated()
    folds = everyone.folds(_FOLDS)
    learnable = everyone.thinned()
    kept = learnable.inputs.rows
    recalibrated = np.empty(len(predictions))
    for fold in np.unique(folds):
        train = learnable.take(np.flatnonzero(folds[kept] != fold))
        if method.shortfall(train, borrowed):
            return None
        rows = np.flatnonzero(folds == fold)
        recalibrated[rows] = method.fit(train, borrowed).predict(inputs.take(rows))
    return replace(HeldOut.of(held.outcome, recalibrated), rows=held.rows)
