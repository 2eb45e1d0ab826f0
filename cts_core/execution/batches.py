"""What a worker does. It needs no disk and no study, and gives its results by cache key."""

import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cts_core.errors import CannotFit
from cts_core.methods.base import Borrowed, Draw, Fitted, Method, attempt
from cts_core.models import relevance


@dataclass(frozen=True, eq=False)
class Fit:
    """One fit to make."""

    key: str
    repeat: int
    rows: np.ndarray
    seed: int
    keep: bool
    """Whether it is the study's final model."""
    explain: bool
    """Whether its relevance is measured."""


@dataclass(frozen=True, eq=False)
class FitResult:
    """The predictions of one fit for its test rows, or the `problem` that made it impossible."""

    problem: str = ""
    predictions: np.ndarray | None = None
    threshold: float = np.nan
    seconds: float = 0.0
    facts: dict[str, float] = field(default_factory=dict)
    kept: bool = False
    model: Fitted | None = None
    """If it was to be kept, and can be shared."""
    explained: bool = False
    relevance: Any = None

    def serves(self, fit: Fit) -> bool:
        """Whether this cached result has all that the fit is to give."""
        lacking = (fit.keep and not self.kept) or (fit.explain and not self.explained)
        return bool(self.problem) or not lacking


@dataclass(frozen=True, eq=False)
class Batch:
    """Repeats of one method, outcome, split and fraction that are fitted at once."""

    method: Method
    borrowed: Borrowed
    test: np.ndarray
    fits: list[Fit]

    def __call__(self, shared: list[Draw], everyone: Draw) -> list[FitResult]:
        started, test = time.perf_counter(), everyone.take(self.test)
        draws = dict(zip(self.fits, shared, strict=True))
        if self.method.learns:
            short = {fit: self.method.shortfall(draw, self.borrowed) for fit, draw in draws.items()}
        else:
            short = {}
            draws = {fit: replace(draw, outcomes=(draw.outcome.blanked(),)) for fit, draw in draws.items()}
        made = {fit: FitResult(reason) for fit, reason in short.items() if reason}
        draws = {fit: draw for fit, draw in draws.items() if fit not in made}
        results = self.method.fit_many(list(draws.values()), self.borrowed) if draws else []
        seconds = (time.perf_counter() - started) / max(len(draws), 1)
        for (fit, draw), result in zip(draws.items(), results, strict=True):
            if isinstance(result, CannotFit):
                made[fit] = FitResult(str(result))
            else:
                made[fit] = self._test(fit, draw, result, replace(test, seed=fit.seed), seconds)
        return [made[fit] for fit in self.fits]

    def _test(self, fit: Fit, draw: Draw, fitted: Fitted, test: Draw, seconds: float) -> FitResult:
        predictions = fitted.predict(test.inputs) if len(test) else np.empty(0)
        if not np.isfinite(predictions).all():
            return FitResult("Training diverged: some predictions are not numbers.")
        # For calibrated risks, the event rate is the cut that gives the best balanced accuracy.
        rate = draw.outcome.mean if self.method.learns else fitted.predict(draw.inputs) if len(draw) else np.nan
        return FitResult(
            predictions=predictions,
            threshold=float(np.mean(rate)) if fitted.binary else np.nan,
            seconds=seconds,
            facts=fitted.facts(),
            kept=fit.keep,
            model=fitted if fit.keep and all(part.shareable for part in fitted.find(Fitted)) else None,
            explained=fit.explain,
            relevance=relevance.measure(fitted, test) if fit.explain else None,
        )


def together(batches: list[Batch], everyone: Draw) -> dict[str, FitResult]:
    """Fit them on the very same draws, so that each finds in `Draw.memo` what the others have computed.

    `everyone` is all the target's rows. A method is handed only the rows of its draws."""
    draws = [replace(everyone.take(fit.rows), seed=fit.seed, repeat=fit.repeat) for fit in batches[0].fits]
    return {fit.key: made for batch in batches for fit, made in zip(batch.fits, batch(draws, everyone), strict=True)}


def pretrain(key: str, method: Method, draw: Draw) -> dict[str, Fitted | CannotFit]:
    if draw.outcomes and method.shortfall(draw.first_outcome_only(), {}):
        return {key: CannotFit("The source has too few patients, or too few with and without the event.")}
    return {key: attempt(method.fit, draw, {})}
