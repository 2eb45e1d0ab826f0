"""The fits that a study's design calls for, and their order. `execution.scheduler` turns them into tasks."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from cts_core.execution import memory
from cts_core.execution.batches import Fit
from cts_core.execution.cache import open_cache
from cts_core.execution.scheduler import LARGE_FITS, SMALL_FITS, FitGroup, Scheduler
from cts_core.messages import Message
from cts_core.methods.base import Fitted, Method
from cts_core.protocols.base import Split, seed_for
from cts_core.sources.base import Training
from cts_core.studies.design import Arm, Design

_EXPLAINED_REPEATS = 3
_SMALL_ROWS = 5000
"""The most rows of a fit that is made early, for a first learning curve."""
_QUICK_ROWS = 2000
"""The most rows for which the largest fraction, on which the verdict rests, is fitted before all others."""
_PREDICTION_BYTES = 100
"""What one prediction takes on its way from a fit to the results."""


@dataclass(eq=False, kw_only=True)
class Cell(FitGroup):
    """The repeats of one outcome, arm, split and fraction."""

    arm: Arm
    split: Split
    fraction: float
    rows: list[np.ndarray]
    """The labelled rows that each repeat is offered."""


class Schedule:
    """A design's `cells`, whose results its `scheduler` fills in."""

    def __init__(self, design: Design) -> None:
        self.design, self.protocol = design, design.study.protocol
        self._check_size()
        owners = [owner for source in design.study.named_sources.values() for owner in source.cache_owners()]
        self.scheduler = Scheduler(open_cache(design.study.cohort, *owners), design.target)
        self.cells = list(self._cells())
        for cell in self.cells:
            self.scheduler.add_fits(cell)

    def _check_size(self) -> None:
        protocol, study = self.protocol, self.design.study
        repeats = sum(protocol.repeats_at(fraction, self.design.splits) for fraction in protocol.fractions)
        tested = sum(len(self.design.target.predictions_of(split.test)) for split in self.design.splits)
        size = _PREDICTION_BYTES * tested * repeats * len(self.design.arms) * len(study.target.outcomes)
        memory.require(size, "its predictions", "Use fewer repeats, fractions, methods or outcomes")

    def _cells(self) -> Iterator[Cell]:
        design = self.design
        last = {key: self._last_split(*key) for key in product(design.target.outcomes, (False, True))}
        for (name, outcome), split in product(design.target.outcomes.items(), design.splits):
            draws = self.protocol.draws(design.target, name, split, design.splits)
            tested = np.concatenate([each.test for each in design.splits if each.domain == split.domain])
            test = design.target.predictions_of(split.test[outcome.eligible[split.test]], name)
            drawn = {
                fraction: [design.target.predictions_of(each, name) for each in rows]
                for fraction, rows in draws.items()
            }
            unlabelled = design.target.predictions_of(split.unlabelled, name)
            for arm in design.arms:
                is_last = split is last[name, arm.method.learns]
                reason = design.refusal(arm, name)
                for source in design.borrows(arm, name) if arm.method.learns and not reason else []:
                    reason = reason or source.obstacle(split)
                origins = {} if reason else design.origins(arm, name)
                if split.purpose == "test" and not outcome.eligible[tested].any():
                    reason = Message("No test patient has a known outcome.")
                    # An unchanged model is needed all the same, to watch its predictions.
                    origins = origins if split.domain and not arm.method.learns else {}
                keys = {
                    role: self._origin(origin.method, design.starting_point(origin, source, name, split))
                    for role, (origin, source) in origins.items()
                }
                for fraction, rows in draws.items():
                    cell = Cell(
                        outcome=name,
                        method=arm.method,
                        fits=self._fits(name, arm.method, split, fraction, drawn[fraction], unlabelled, is_last),
                        test=test,
                        origins=keys,
                        optional={role for role, (origin, _) in origins.items() if origin.optional},
                        priority=self._priority(arm, split, fraction, len(drawn[fraction][0])),
                        arm=arm,
                        split=split,
                        fraction=fraction,
                        rows=rows,
                    )
                    if reason:
                        cell.fail(reason)
                    yield cell

    def _origin(self, method: Method, start: Fitted | Training) -> str:
        """The key of a model to borrow, which is either given or still to be trained."""
        if isinstance(start, Fitted):
            return self.scheduler.add_model(start)
        dataset, rows, outcomes = start
        return self.scheduler.add_pretraining(method, dataset, outcomes, rows, seed_for(self.protocol.seed, "source"))

    def _last_split(self, name: str, learns: bool) -> Split:
        """The split whose model is saved. The latest periods may have too few outcomes yet to give one."""
        splits = self.design.splits
        target = self.design.target
        outcome = target.outcomes[name]
        for split in reversed(splits) if self.protocol.domain == "period" else ():
            rows = split.train[outcome.eligible[split.train]]
            can_learn = not learns or (len(rows) > 0 and not outcome.take(rows).shortfall(target.patients[rows]))
            if can_learn and outcome.eligible[split.test].any():
                return split
        return splits[-1]

    def _fits(
        self,
        outcome: str,
        method: Method,
        split: Split,
        fraction: float,
        draws: list[np.ndarray],
        unlabelled: np.ndarray,
        last: bool,
    ) -> list[Fit]:
        protocol = self.protocol
        tests = split.purpose == "test"
        if not method.learns:  # One fit stands for every fraction and repeat.
            return [Fit(0, unlabelled, 0, keep=last, explain=tests)] * len(draws)
        final = last and (fraction == protocol.fractions[-1] or not tests)
        explained = self._explained_repeats(fraction) if tests else 0
        seeds = [
            seed_for(protocol.seed, outcome, split.domain, split.fold, each, fraction) for each in range(len(draws))
        ]
        return [
            Fit(repeat, rows, seeds[repeat], keep=final and repeat == 0, explain=repeat < explained)
            for repeat, rows in enumerate(draws)
        ]

    def _explained_repeats(self, fraction: float) -> int:
        """How many of a split's repeats have their relevance measured: a few fits in all, at the largest fraction."""
        fractions, splits = self.protocol.fractions, self.design.splits
        if sum(split.purpose == "test" for split in splits) >= _EXPLAINED_REPEATS:
            return 1 if fraction == fractions[-1] else 0
        # Stability needs repeats, so the largest fraction that has them is explained too.
        repeated = [each for each in fractions if self.protocol.repeats_at(each, splits) > 1]
        return _EXPLAINED_REPEATS if fraction in (fractions[-1], *repeated[-1:]) else 0

    def _priority(self, arm: Arm, split: Split, fraction: float, rows: int) -> tuple[float, ...]:
        """A quick verdict, then small fits from small to large, then the longest first, so that none ends alone."""
        method = 0 if arm.method.stacks else 1, self.design.arms.index(arm)
        if fraction == self.protocol.fractions[-1] and split.purpose == "test" and rows <= _QUICK_ROWS:
            return SMALL_FITS, -1, *method
        small = fraction <= max(self.protocol.fractions[0], 0.05) and rows <= _SMALL_ROWS
        return (SMALL_FITS, *method, fraction) if small or not arm.method.learns else (LARGE_FITS, -fraction, *method)
