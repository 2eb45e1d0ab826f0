"""From outcomes and predictions to scores with intervals. It needs no training run."""

import numpy as np
import pandas as pd

from cts_core.errors import InputError
from cts_core.evaluation.scoring import HeldOut, Scorer
from cts_core.outcomes import Outcome
from cts_core.outcomes.time_to_event import TimeToEvent


def evaluate(
    outcome: Outcome,
    predictions: np.ndarray,
    patients: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    threshold: float | None = None,
    seed: int = 0,
    weights: np.ndarray | None = None,
    entry: np.ndarray | None = None,
) -> pd.DataFrame:
    """Every metric of the outcome's kind, with its 95% interval from resampling patients.

    Args:
        outcome: What happened to each stay, such as `Binary(values)`. Stays with a blank are left out.
        predictions: A risk or an amount for each stay. Stays with a blank are left out.
        patients: Each stay's patient; by default, every stay is another patient's.
        groups: Each stay's site, period or subgroup, to score each by itself.
        threshold: The risk from which on a prediction is an alert; by default, the event rate.
        seed: Fixes the resamples.
        weights: Sampling weights: how many patients each stay stands for. All must be positive.
        entry: For a time to an event, the time from which each stay was observed. Each must precede its own end.

    Returns:
        A table of group (empty without `groups`), metric, estimate, low and high.
    """
    if entry is not None:
        outcome = _entering(outcome, np.asarray(entry, float))
    if weights is not None:
        outcome = _sampled(outcome, np.asarray(weights, float))
    scorer = Scorer(np.arange(len(outcome)) if patients is None else patients, seed)
    held = HeldOut.of(outcome, predictions, threshold)
    labels = np.full(len(held.rows), "") if groups is None else np.asarray(groups)[held.rows]
    rows = [
        (group, metric, *interval)
        for group in pd.unique(labels)
        for metric, interval in scorer.score(held.take(labels == group)).intervals(outcome.metrics).items()
    ]
    return pd.DataFrame(rows, columns=["group", "metric", "estimate", "low", "high"])


def _entering(outcome: Outcome, entry: np.ndarray) -> Outcome:
    if not isinstance(outcome, TimeToEvent):
        raise InputError("Only a time to an event can have an entry.")
    if entry.shape != outcome.time.shape or not ((entry <= 0) | (entry < outcome.time))[outcome.eligible].all():
        raise InputError("Every stay needs an entry, which must be before the end of its follow-up.")
    return outcome.entering(entry)


def _sampled(outcome: Outcome, weights: np.ndarray) -> Outcome:
    if weights.shape != outcome.values.shape or not (np.isfinite(weights) & (weights > 0))[outcome.eligible].all():
        raise InputError("Every stay needs a weight, which must be a number above 0.")
    return outcome.sampled(weights)
