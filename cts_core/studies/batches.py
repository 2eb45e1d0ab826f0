"""The unit of work: the repeats of one method, outcome, split and fraction. It needs no disk and no study."""

import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cts_core.errors import CannotFit
from cts_core.methods.base import Borrowed, Draw, Fitted, Method
from cts_core.models.predictor import Predictor
from cts_core.studies import relevance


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
class Made:
    """What a fit gave."""

    problem: str = ""
    predictions: np.ndarray | None = None
    threshold: float = np.nan
    seconds: float = 0.0
    facts: dict[str, float] = field(default_factory=dict)
    kept: bool = False
    model: Predictor | None = None
    """If it was to be kept, and can be shared."""
    explained: bool = False
    relevance: Any = None

    def serves(self, fit: Fit) -> bool:
        return bool(self.problem) or (self.kept >= fit.keep and self.explained >= fit.explain)


@dataclass(frozen=True, eq=False)
class Batch:
    method: Method
    borrowed: Borrowed
    everyone: Draw
    """All the target's rows. A method is handed only the rows of its draws."""
    test: np.ndarray
    fits: list[Fit]

    def draws(self) -> list[Draw]:
        return [replace(self.everyone.take(fit.rows), seed=fit.seed, repeat=fit.repeat) for fit in self.fits]

    def __call__(self, shared: list[Draw] | None = None) -> list[Made]:
        started = time.perf_counter()
        draws = dict(zip(self.fits, shared or self.draws(), strict=True))
        if self.method.learns:
            short = {fit: self.method.shortfall(draw, self.borrowed) for fit, draw in draws.items()}
        else:
            short = {}
            draws = {fit: replace(draw, labels=np.full_like(draw.labels, np.nan)) for fit, draw in draws.items()}
        made = {fit: Made(reason) for fit, reason in short.items() if reason}
        draws = {fit: draw for fit, draw in draws.items() if fit not in made}
        results = self.method.fit_many(list(draws.values()), self.borrowed) if draws else []
        seconds = (time.perf_counter() - started) / max(len(draws), 1)
        for (fit, draw), result in zip(draws.items(), results, strict=True):
            made[fit] = Made(str(result)) if isinstance(result, CannotFit) else self._test(fit, draw, result, seconds)
        return [made[fit] for fit in self.fits]

    def _test(self, fit: Fit, draw: Draw, fitted: Fitted, seconds: float) -> Made:
        test = replace(self.everyone.take(self.test), seed=fit.seed)
        predictions = fitted.predict(test.inputs) if len(test) else np.empty(0)
        if not np.isfinite(predictions).all():
            return Made("Training diverged: some predictions are not numbers.")
        # For calibrated risks, the event rate is the cut that gives the best balanced accuracy.
        rate = draw.y if self.method.learns else fitted.predict(draw.inputs) if len(draw) else [np.nan]
        return Made(
            predictions=predictions,
            threshold=float(np.mean(rate)) if fitted.binary else np.nan,
            seconds=seconds,
            facts=fitted.facts(),
            kept=fit.keep,
            model=Predictor.of(fitted, draw.inputs) if fit.keep else None,
            explained=fit.explain,
            relevance=relevance.measure(fitted, test) if fit.explain else None,
        )


def grouped(batches: list[Batch]) -> list[list[Batch]]:
    """Batches that start from the same models on the same draws go together, since they may have work in common."""
    groups: dict[Any, list[Batch]] = {}
    for batch in batches:
        draws = tuple((id(fit.rows), fit.seed) for fit in batch.fits)
        alike = draws, tuple(map(id, batch.borrowed.values())), tuple(batch.everyone.inputs.features)
        shares = batch.borrowed and batch.method.learns and not batch.method.stacks
        groups.setdefault(alike if shares else batch, []).append(batch)
    return list(groups.values())


def together(group: list[Batch]) -> list[list[Made]]:
    """Fit them on the very same draws, so that each finds in `Draw.memo` what the others have computed."""
    draws = group[0].draws()
    return [batch(draws) for batch in group]
