"""From outcomes and predictions to scores with intervals. It needs no training run."""

import numpy as np
import pandas as pd

from cts_core.evaluation.scoring import HeldOut, Scorer
from cts_core.outcomes import Outcome


def evaluate(
    outcome: Outcome,
    predictions: np.ndarray,
    patients: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    threshold: float | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Every metric of the outcome's kind, with its 95% interval from resampling patients.

    Args:
        outcome: What happened to each stay, such as `Binary(values)`. Stays with a blank are left out.
        predictions: A risk or an amount for each stay. Stays with a blank are left out.
        patients: Each stay's patient; by default, every stay is another patient's.
        groups: Each stay's site, period or subgroup, to score each by itself.
        threshold: The risk from which on a prediction is an alert; by default, the event rate.
        seed: Fixes the resamples.

    Returns:
        A table of group (empty without `groups`), metric, estimate, low and high.
    """
    scorer = Scorer(np.arange(len(outcome)) if patients is None else patients, seed)
    held = HeldOut.of(outcome, predictions, threshold)
    labels = np.full(len(held.rows), "") if groups is None else np.asarray(groups)[held.rows]
    rows = [
        (group, metric, *interval)
        for group in pd.unique(labels)
        for metric, interval in scorer.score(held.take(labels == group)).intervals(outcome.metrics).items()
    ]
    return pd.DataFrame(rows, columns=["group", "metric", "estimate", "low", "high"])
