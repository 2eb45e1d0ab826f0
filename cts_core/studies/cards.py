"""Making a study's final fits into models, each with a card that states only what holds for that fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cts_core.data.disclosure import hidden
from cts_core.dataset import Dataset
from cts_core.evaluation import evaluate
from cts_core.evaluation.disclosure import AlertCounts
from cts_core.evaluation.scoring import HeldOut
from cts_core.methods.base import Fitted
from cts_core.models.card import describe_inputs, describe_labels, describe_scores, horizon_of, widened
from cts_core.models.model import Model
from cts_core.models.sketch import Sketch
from cts_core.models.translation import variables_read
from cts_core.protocols import Split
from cts_core.rounding import significant
from cts_core.sources.base import ResolvedSource
from cts_core.stats.metrics import ALERT_MEASURES
from cts_core.studies.design import Design
from cts_core.studies.points import Point
from cts_core.studies.schedule import Cell


class Cards:
    """Writes the cards of a run's models. `scores` has the study's table of scores for each point."""

    def __init__(self, design: Design, scores: Mapping[Point, pd.DataFrame], simulated: bool) -> None:
        self.design = design
        self.scores = scores
        self.simulated = simulated
        self._sketched: dict[Any, Sketch] = {}
        self._described: dict[Any, dict[str, Any]] = {}

    def model(self, cell: Cell, fitted: Fitted) -> Model:
        """The model of the cell's first repeat."""
        outcome = self.design.target.outcomes[cell.outcome]
        sources = self.design.borrows(cell.arm, cell.outcome)
        parent = next((source.card for source in sources if source.card), None)
        split = cell.split
        datasets = {dataset: rows for source in sources for dataset, rows in source.learns_from(split).items()}
        return Model.new(
            fitted,
            outcome=outcome.name,
            binary=outcome.link.is_risk,
            event=outcome.event,
            horizon=horizon_of(self.design.target.predicted[cell.outcome]),
            weighting=" ".join(outcome.weighting()),
            method=cell.method.name,
            about=cell.method.about,
            parent=", ".join(_origin(source, split) for source in sources) or None,
            simulated=self.simulated or bool(parent and parent.simulated),
            sketches=(
                *self._sketches(cell, split),
                *(sketch for source in sources if source.card for sketch in source.card.sketches),
            ),
            **self._inputs(cell, fitted, datasets),
            **self._labels(cell),
            **self._performance(cell),
            **(parent.inheritance() if parent else {}),
        )

    def _labels(self, cell: Cell) -> dict[str, Any]:
        """The card's counts of the stays and events that the model learnt from, and its alert threshold."""
        outcome = self.design.target.outcomes[cell.outcome]
        labels = describe_labels(outcome.take(cell.rows[0] if cell.method.learns else np.empty(0, int)))
        fitted_threshold = cell.results[0].threshold
        if outcome.link.is_risk and not cell.method.learns and np.isfinite(fitted_threshold):
            labels["threshold"] = significant(fitted_threshold, 2)  # It is the mean risk, and reveals no count.
        if self.design.target.cohort.rolling:  # The share of stays with the event is no threshold for one hour's risk.
            labels["threshold"] = significant(fitted_threshold, 1) if "events" in labels else None
        chosen_threshold = self.design.study.target.threshold_for(cell.outcome)
        if outcome.decisions and chosen_threshold:
            labels["threshold"] = chosen_threshold
        return labels

    def _sketches(self, cell: Cell, split: Split) -> list[Sketch]:
        """Sketches of all the rows that the model could have learnt from, which a study's models therefore share."""
        pools = self.design.pools(cell.arm, cell.outcome, split)
        for dataset, rows in pools.items():
            if (dataset, split) not in self._sketched:
                self._sketched[dataset, split] = Sketch.of(dataset.inputs, rows)
        return list(dict.fromkeys(self._sketched[dataset, split] for dataset in pools))

    def _inputs(self, cell: Cell, fitted: Fitted, borrowed: dict[Dataset, np.ndarray]) -> dict[str, Any]:
        """The card's description of the variables that the model reads, with the ranges that it has seen."""
        target = self.design.target
        known = set(target.tables.variables)
        variables = [name for name in variables_read(fitted, target.inputs.variables) if name in known]
        key = (cell.split, *borrowed, *variables)
        if key not in self._described:
            # A method that learns nothing may have no training rows, and then describes those that it was tested on.
            rows = cell.split.train if len(cell.split.train) else cell.split.test
            training = target.tables.where(np.isin(np.arange(len(target.tables)), rows))
            described = describe_inputs(target.cohort, training, variables, target.inputs.window_hours)
            for dataset, rows in borrowed.items():
                described = widened(described, dataset.inputs.where(np.isin(np.arange(len(dataset.inputs)), rows)))
            self._described[key] = described
        return self._described[key]

    def _performance(self, cell: Cell) -> dict[str, Any]:
        """The card's scores, and how they were measured."""
        target = self.design.target
        outcome = target.outcomes[cell.outcome]
        rows = cell.split.train if cell.split.purpose == "final" else cell.split.test
        rows = rows[outcome.eligible[rows]]
        counts = [int(members.sum()) for members in outcome.take(rows).classes()]
        if not min(counts) or hidden(counts).any():
            return {"tested": "Too few patients were tested for a score to be shared."}
        predictions = cell.results[0].predictions
        scores = self.scores.get(Point(cell.outcome, cell.arm.name, cell.split.domain, 1.0))
        if cell.split.purpose == "test" and predictions is not None:
            rows = target.predictions_of(rows, cell.outcome)
            tested = target.predicted[cell.outcome].take(rows)
            patients = target.patients[target.tables.row_of_prediction[rows]]
            threshold = self.design.study.target.threshold_for(cell.outcome) or cell.results[0].threshold
            scores = self._scores_of_this_fit(cell)
            if scores is None:
                scores = evaluate(tested, predictions, patients, None, threshold, self.design.study.protocol.seed)
            alerts = AlertCounts.of(HeldOut.of(tested, predictions, threshold)) if outcome.decisions else None
            how = "This very model, on patients of its own hospital whom it was not trained on."
        elif scores is not None:
            alerts = _implied_alerts(scores, counts) if outcome.decisions else None
            how = "It learnt from every patient, so these are the scores of the same method in cross-validation."
            if not cell.method.learns and self.design.study.protocol.domain:
                how = "The pooled scores of the study's sites, each tested with a model that had not learnt from it."
            elif not cell.method.learns:
                how = "On the patients of the study that saved it, from whom it learnt nothing."
        else:
            return {"tested": "It learnt from all the patients that it could, and its study did not test this model."}
        if target.cohort.rolling:  # Its table of alerts counts hours, and so does not show whether patients are few.
            alerts = None
        metrics = [name for name in target.predicted[cell.outcome].metrics if name not in ALERT_MEASURES]
        return describe_scores(scores[scores["metric"].isin(metrics)], alerts) | {"tested": how}

    def _scores_of_this_fit(self, cell: Cell) -> pd.DataFrame | None:
        """The study's scores, where they are this very fit's and it would take long to compute them again."""
        n_splits = sum(split.domain == cell.split.domain for split in self.design.splits)
        is_only_fit = len(cell.rows) == 1 and n_splits == 1
        if not (self.design.target.cohort.rolling and is_only_fit):
            return None
        return self.scores.get(Point(cell.outcome, cell.arm.name, cell.split.domain, cell.fraction))


def _implied_alerts(scores: pd.DataFrame, counts: list[int]) -> AlertCounts | None:
    """The 2x2 table behind a table of scores, if they give it. `counts` are the stays without the event, and with."""
    estimates = scores.set_index("metric")["estimate"].dropna()
    if not {"recall", "specificity"} <= set(estimates.index):
        return None
    others, events = counts
    return AlertCounts.from_rates(events, others, estimates["recall"], estimates["specificity"])


def _origin(source: ResolvedSource, split: Split) -> str:
    """A source in words that may leave the hospital."""
    if source.learns_from(split):
        return "other patients"
    return source.settings.describe(lambda where: "") + (f" ({source.card.id})" if source.card else "")
