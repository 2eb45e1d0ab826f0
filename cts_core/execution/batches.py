"""Fitting and predicting, as a worker does it: with no disk and no study. Results are returned by cache key."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from cts_core.errors import CannotFit
from cts_core.messages import Message
from cts_core.methods.base import Borrowed, Draw, Fitted, Method, attempt
from cts_core.models.relevance import Relevance, measure


@dataclass(frozen=True, eq=False)
class Fit:
    """One fit to make."""

    repeat: int
    rows: np.ndarray
    """The labelled rows."""
    seed: int
    keep: bool
    """Whether the fitted model is kept, as the study's final one."""
    explain: bool
    """Whether its relevance is measured."""
    key: str = ""
    """Its cache key, which the scheduler adds once the borrowed models are known.

    A fit without one only completes its stack, and gives no result."""


@dataclass(frozen=True, eq=False)
class FitResult:
    """The predictions of one fit for its test rows, or the `problem` that made it impossible."""

    problem: Message = field(default_factory=Message)
    predictions: np.ndarray | None = None
    threshold: float = np.nan
    seconds: float = 0.0
    facts: dict[str, float] = field(default_factory=dict)
    model: Fitted | None = None
    """Only if it was to be kept or explained."""
    relevance: Relevance | None = None
    """It is measured and cached apart, so that the scores need not wait for it."""

    def serves(self, fit: Fit) -> bool:
        """Whether this cached result has all that the fit asks for."""
        return bool(self.problem or self.model) or not (fit.keep or fit.explain)


@dataclass(frozen=True, eq=False)
class Batch:
    """Some repeats of one method, outcome, split and fraction, which are fitted in one call of `fit_many`."""

    method: Method
    borrowed: Borrowed
    test: np.ndarray
    fits: list[Fit]

    def fit(self, draws: list[Draw]) -> tuple[list[Fitted | CannotFit], float]:
        """A model for each draw, or the reason why there is none; and the seconds that one took."""
        started = time.perf_counter()
        models: dict[int, Fitted | CannotFit] = {}
        possible = {}
        for repeat, draw in enumerate(draws):
            if not self.method.learns:
                possible[repeat] = replace(draw, outcomes=(draw.outcome.blanked(),))
            elif reason := self.method.shortfall(draw, self.borrowed):
                models[repeat] = CannotFit(Message.of(reason))
            else:
                possible[repeat] = draw
        if possible:
            models.update(zip(possible, self.method.fit_many(list(possible.values()), self.borrowed), strict=True))
        seconds_per_fit = (time.perf_counter() - started) / max(len(possible), 1)
        return [models[repeat] for repeat in range(len(draws))], seconds_per_fit

    def results(
        self, draws: list[Draw], models: list[Fitted | CannotFit], seconds: float, test: Draw
    ) -> Iterator[tuple[str, FitResult]]:
        """By cache key, what the models of `fit` predict for the test rows."""
        for fit, draw, model in zip(self.fits, draws, models, strict=True):
            if not fit.key:
                continue
            if isinstance(model, CannotFit):
                yield fit.key, FitResult(model.message)
            else:
                yield fit.key, self._test(fit, draw, model, test, seconds)

    def _test(self, fit: Fit, draw: Draw, fitted: Fitted, test: Draw, seconds: float) -> FitResult:
        predictions = fitted.predict(test.inputs) if len(test) else np.empty(0)
        if not np.isfinite(predictions).all():
            return FitResult(Message("Training diverged: some predictions are not numbers."))
        # For calibrated risks, the event rate is the cut that gives the best balanced accuracy.
        event_rate = np.nan
        if len(draw) and self.method.learns:
            event_rate = draw.outcome.mean
        elif len(draw):
            event_rate = np.average(fitted.predict(draw.inputs), weights=draw.outcome.case_weights)
        return FitResult(
            predictions=predictions,
            threshold=float(event_rate) if fitted.link.is_risk else np.nan,
            seconds=seconds,
            facts=fitted.facts(),
            model=fitted if fit.keep or fit.explain else None,
        )


def fit_batches(batches: list[Batch], stays: Draw) -> dict[str, FitResult]:
    """Fit batches that have the same training and test rows. They get the same `Draw` objects, and so can share work.

    `stays` is all the target's rows. A method is handed only the rows of its draws."""
    draws = [replace(stays.take(fit.rows), seed=fit.seed, repeat=fit.repeat).thinned() for fit in batches[0].fits]
    fitted = [batch.fit(draws) for batch in batches]  # All before any test, whose features may be large.
    test = stays.take(batches[0].test)
    results: dict[str, FitResult] = {}
    for batch, (models, seconds) in zip(batches, fitted, strict=True):
        results.update(batch.results(draws, models, seconds, test))
    return results


def explain(key: str, model: Fitted, test: np.ndarray, seed: int, stays: Draw) -> dict[str, FitResult]:
    """A result that holds nothing but the model's relevance, measured on the `test` rows."""
    return {key: FitResult(relevance=measure(model, replace(stays.take(test), seed=seed)))}


def pretrain(key: str, method: Method, draw: Draw) -> dict[str, Fitted | CannotFit]:
    """Fit a model that other fits will borrow."""
    if draw.outcomes and method.shortfall(draw.first_outcome_only(), {}):
        return {key: CannotFit(Message("The source has too few patients, or too few with and without the event."))}
    return {key: attempt(method.fit, draw.thinned(), {})}
