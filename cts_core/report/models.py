"""Exhibits of a model, and of what it says about one patient."""

import numpy as np
import pandas as pd

from cts_core.models.card import Card
from cts_core.models.model import Scored
from cts_core.report import style
from cts_core.report.exhibit import Exhibit
from cts_core.stats.metrics import BINARY, CONTINUOUS

_DRIVERS = 8


def performance(card: Card) -> Exhibit:
    metrics = BINARY | CONTINUOUS
    rows = [(metrics[name].label, *score) for name, score in card.performance.items() if name in metrics]
    return Exhibit(
        "How it did where it was made",
        "On patients that it was not trained on, with 95% intervals. It may do worse elsewhere.",
        pd.DataFrame(rows, columns=["Metric", "Score", "Score low", "Score high"]),
    )


def variables(card: Card) -> Exhibit:
    rows = [
        (name, "Over time" if each["series"] else "Once", each.get("unit") or ", ".join(each.get("levels") or []))
        for name, each in card.codebook.expected().items()
    ]
    return Exhibit(
        "What it reads",
        "Your columns are matched to these by name and unit. One that you lack counts as not measured.",
        pd.DataFrame(rows, columns=["Variable", "Recorded", "Unit or categories"]),
    )


def drivers(scored: Scored, row: int, binary: bool) -> Exhibit:
    effects = scored.effects(np.array([row])).iloc[0] * (100 if binary else 1)
    effects = effects[effects.abs().nlargest(_DRIVERS).index]
    axis = "Change in risk, in percentage points" if binary else "Change in the prediction"
    return Exhibit(
        "Main drivers",
        "How much higher or lower the prediction is than it would be if that one variable were typical. "
        "This describes the model; it does not say what treatment would achieve.",
        pd.DataFrame({"Variable": effects.index, axis: effects.to_numpy()}),
        style.bars(effects.index, effects.to_numpy(), axis),
    )
