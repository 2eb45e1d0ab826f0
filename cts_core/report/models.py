"""Exhibits of a model, and of what it says about one patient."""

import numpy as np
import pandas as pd

from cts_core.models.card import Card
from cts_core.models.checks import span
from cts_core.models.scoring import Predictions
from cts_core.outcomes import OUTCOMES
from cts_core.report import style
from cts_core.report.exhibit import Exhibit

_DRIVERS = 8


def performance(card: Card) -> Exhibit:
    metrics = {name: metric for kind in OUTCOMES.values() for name, metric in kind.metrics.items()}
    rows = [(metrics[name].label, *score) for name, score in card.performance.items() if name in metrics]
    return Exhibit(
        "How it did where it was made",
        f"{card.tested} The intervals are 95%. It may do worse elsewhere.",
        pd.DataFrame(rows, columns=["Metric", "Score", "Score low", "Score high"]),
    )


def variables(card: Card) -> Exhibit:
    rows = []
    for name, entry in card.codebook.columns.items():
        profile = card.reference.profiles[name]
        accepted = ", ".join(entry.categories or [f"{code:g}" for code in profile.codes or ()])
        if profile.limits:
            accepted = span(profile.limits)
        recorded = card.derived.get(name) or ("Over time" if entry.series else "Once")
        blank = "Never" if profile.complete else "" if entry.blank is None else f"{entry.blank:.0%}"
        rows.append((name, recorded, entry.unit or "", accepted, blank))
    return Exhibit(
        "What it reads",
        "Your columns are matched to these by name, and are taken to be in these units unless you say otherwise. A "
        "patient with a value that is not accepted gets no prediction; for a series, the stay's median counts.",
        pd.DataFrame(rows, columns=["Variable", "Recorded", "Unit", "Accepted", "Missing in training"]),
    )


def drivers(scored: Predictions, row: int, binary: bool) -> Exhibit:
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
