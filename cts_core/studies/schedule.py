"""From a design to the work that is still missing: source models first, then features, then fits."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import count, product
from queue import PriorityQueue
from typing import Any

import numpy as np
from scipy import sparse

from cts_core.data.tables import Tables
from cts_core.dataset import Dataset
from cts_core.errors import CannotFit
from cts_core.execution import memory
from cts_core.execution.batches import Batch, Fit, FitResult, pretrain, together
from cts_core.execution.cache import Cache
from cts_core.execution.workers import Task
from cts_core.features.base import Features, Inputs, View
from cts_core.methods.base import Borrowed, Draw, Fitted, Method
from cts_core.parts import Part, digest
from cts_core.protocols.base import Split, seed_for
from cts_core.sources.base import Training
from cts_core.studies.design import Arm, Design

_EXPLAINED_REPEATS = 3
_QUICK_ROWS = 5000
_STACK_BYTES = 250e6
"""The most features that are fitted as one stack."""
_COPIES = 3
"""How many times over a fit holds its rows' features: as drawn, as prepared, and in its library's own form."""
_PREDICTION_BYTES = 100
"""What one prediction takes on its way from a fit to the results."""


@dataclass(eq=False)
class Cell:
    """The repeats of one outcome, method, split and fraction."""

    outcome: str
    arm: Arm
    split: Split
    fraction: float
    rows: list[np.ndarray]
    """Each repeat's labelled rows."""
    origins: dict[str, str]
    """The cache key of each model that it borrows."""
    fits: list[Fit] = field(default_factory=list)
    """Known once the borrowed models are."""
    results: dict[int, FitResult] = field(default_factory=dict)
    """By repeat."""

    @property
    def method(self) -> Method:
        return self.arm.method

    @cached_property
    def effort(self) -> float:
        """Roughly proportional to the time of one repeat, for a given method."""
        return 500 + len(self.rows[0]) if self.method.learns else 0


class Schedule:
    """Hands out tasks, and takes in their results. Whatever is cached or impossible is settled at once."""

    def __init__(self, design: Design) -> None:
        self.design, self.protocol = design, design.study.protocol
        owners = [owner for source in design.study.named_sources.values() for owner in source.cache_owners()]
        self.cache = Cache(design.study.cohort, *owners)
        self.models: dict[str, Any] = {}
        """The borrowed models that are ready, or why they cannot be, by key."""
        self.pretraining: set[str] = set()
        """The keys of the others."""
        self._features: dict[str, Features] = {}
        self._waiting: dict[str, list[tuple[Cell, int]]] = {}
        self._ready: PriorityQueue[tuple[tuple[float, ...], int, Task]] = PriorityQueue()
        self._tickets = count()
        self._check_size()
        self.cells = self._blocked = list(self._cells())
        self._release()

    @property
    def unfinished(self) -> bool:
        return bool(self.pretraining or self._waiting)

    def tasks(self) -> Iterator[Task | None]:
        """The most urgent task each time; None while all that is left awaits a source model.

        joblib reads this from a thread of its own, while `finished` adds tasks."""
        while self.pretraining or not self._ready.empty():
            yield None if self._ready.empty() else self._ready.get()[-1]

    def finished(self, results: dict[str, Any]) -> None:
        for key, result in results.items():
            self.cache.put(key, result)
            if key in self.pretraining:
                self.models[key] = result
                self._release()
                self.pretraining.remove(key)
            for cell, repeat in self._waiting.pop(key, []):
                cell.results[repeat] = result

    def progress(self) -> tuple[int, int, float | None]:
        """The fits that are done, all fits, and the seconds that the rest would take one worker, once that is known."""
        spent: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
        for cell in self.cells:
            timed = [each.seconds for each in cell.results.values() if each.seconds and cell.effort]
            spent[cell.method.name] += sum(timed), len(timed) * cell.effort
        pace = {name: seconds / effort for name, (seconds, effort) in spent.items() if effort}
        done, total = sum(len(cell.results) for cell in self.cells), sum(len(cell.rows) for cell in self.cells)
        if self.pretraining or not pace:
            return done, total, None
        usual = sum(pace.values()) / len(pace)
        left = [
            pace.get(cell.method.name, usual) * cell.effort * (len(cell.rows) - len(cell.results))
            for cell in self.cells
        ]
        return done, total, float(sum(left))

    def _check_size(self) -> None:
        protocol, study = self.protocol, self.design.study
        repeats = sum(protocol.repeats_at(fraction) for fraction in protocol.fractions)
        tested = sum(len(split.test) for split in self.design.splits)
        size = _PREDICTION_BYTES * tested * repeats * len(self.design.arms) * len(study.target.outcomes)
        memory.require(size, "its predictions", "Use fewer repeats, fractions, methods or outcomes")

    def _cells(self) -> Iterator[Cell]:
        design = self.design
        for (name, outcome), split in product(design.target.outcomes.items(), design.splits):
            draws = self.protocol.draws(design.target, name, split)
            tested = np.concatenate([each.test for each in design.splits if each.domain == split.domain])
            for arm in design.arms:
                reason = design.refusal(arm, name)
                if not outcome.eligible[tested].any():
                    reason = "No test patient has a known outcome."
                origins = {} if reason else design.origins(arm, name)
                keys = {
                    role: self._origin(origin.method, design.starting_point(origin, source, name, split))
                    for role, (origin, source) in origins.items()
                }
                for fraction, rows in draws.items():
                    results = dict.fromkeys(range(len(rows)), FitResult(reason)) if reason else {}
                    yield Cell(name, arm, split, fraction, rows, keys, results=results)

    def _origin(self, method: Method, start: Fitted | Training) -> str:
        """The key of a model to borrow. Fitting it joins the schedule unless it is given or cached."""
        if isinstance(start, Fitted):
            self.models[key := start.digest()] = start
            return key
        (dataset, rows, names), seed, views = start, seed_for(self.protocol.seed, "source"), method.views({})
        labels = [dataset.outcomes[name].take(rows).columns() for name in names]
        key = digest("origin", _identity(method, views), dataset.key, rows, labels, seed)
        if key not in self.models and key not in self.pretraining:
            if (model := self.cache.get(key)) is not None:
                self.models[key] = model
            else:
                draw = replace(self._everyone(dataset, names, views).take(rows), seed=seed)
                self._offer((2 if self.pretraining else 0,), partial(pretrain, key, method), draw, len(rows))
                self.pretraining.add(key)
        return key

    def _release(self) -> None:
        """Turn the cells whose borrowed models are ready into tasks."""
        ready = [cell for cell in self._blocked if all(key in self.models for key in cell.origins.values())]
        self._blocked = [cell for cell in self._blocked if not all(key in self.models for key in cell.origins.values())]
        groups: dict[Any, tuple[Cell, Draw, list[Batch]]] = {}
        for cell in ready:
            for batch, everyone in self._batches(cell):
                # Batches that start from the same models on the same draw may have work in common.
                shares = cell.origins and cell.method.learns and not cell.method.stacks
                alike = id(batch.fits[0].rows), *cell.origins.values(), *everyone.inputs.features
                groups.setdefault(alike if shares else batch, (cell, everyone, []))[-1].append(batch)
        for cell, everyone, batches in groups.values():
            rows = sum(len(fit.rows) for fit in batches[0].fits)
            self._offer(self._urgency(cell), partial(together, batches), everyone, rows)

    def _urgency(self, cell: Cell) -> tuple[float, ...]:
        """The order of work: 0, one source model; 1, small fits, for a first curve; 2, the other source models;
        3, the rest, longest first, so that no core is left alone with a long task at the end."""
        method = -cell.method.stacks, self.design.arms.index(cell.arm)
        small = cell.fraction <= max(self.protocol.fractions[0], 0.05) and len(cell.rows[0]) <= _QUICK_ROWS
        return (1, *method, cell.fraction) if small or not cell.method.learns else (3, -cell.fraction, *method)

    def _offer(self, urgency: tuple[float, ...], work: Any, stays: Draw, rows: int) -> None:
        self._ready.put((urgency, next(self._tickets), Task(work, stays, _COPIES * rows * _row_bytes(stays.inputs))))

    def _batches(self, cell: Cell) -> Iterator[tuple[Batch, Draw]]:
        borrowed = {role: self.models[key] for role, key in cell.origins.items()}
        for role in [role for role, model in borrowed.items() if isinstance(model, CannotFit)]:
            model = borrowed.pop(role)
            if not self.design.origins(cell.arm, cell.outcome)[role][0].optional:
                cell.results = dict.fromkeys(
                    range(len(cell.rows)), FitResult(f"The source model cannot be made. {model}")
                )
        if cell.results:
            return
        target, method, views = self.design.target, cell.method, _views(cell.method, borrowed)
        outcome = target.outcomes[cell.outcome]
        test = cell.split.test[outcome.eligible[cell.split.test]]
        whole = [digest(self._view(target, view)) for view in views if view.whole]
        seen = digest(_identity(method, views), cell.origins, target.key, whole, outcome.columns(), test)
        missing = []
        for repeat, rows in enumerate(cell.rows):
            fit = self._fit(cell, seen, repeat, rows)
            cell.fits.append(fit)
            if (result := self.cache.get(fit.key)) and result.serves(fit):
                cell.results[repeat] = result
            else:
                missing += [] if fit.key in self._waiting else [fit]
                self._waiting.setdefault(fit.key, []).append((cell, repeat))
        if missing:
            everyone = self._everyone(target, [cell.outcome], views)
            each = len(missing[0].rows) * _row_bytes(everyone.inputs)
            step = max(1, int(_STACK_BYTES // (1 + each))) if method.stacks else 1
            for start in range(0, len(missing), step):
                yield Batch(method, borrowed, test, missing[start : start + step]), everyone

    def _fit(self, cell: Cell, seen: str, repeat: int, rows: np.ndarray) -> Fit:
        protocol, split = self.protocol, cell.split
        last, tests = split is self.design.splits[-1], split.purpose == "test"
        if not cell.method.learns:  # One fit stands for every fraction and repeat.
            return Fit(digest(seen, split.train), 0, split.train, 0, last, tests)
        seed = seed_for(protocol.seed, cell.outcome, split.domain, split.fold, repeat, cell.fraction)
        largest = cell.fraction == protocol.fractions[-1] or not tests
        # Stability needs repeats, so where the largest fraction runs once, the next one is explained too.
        once = protocol.repeats_at(protocol.fractions[-1]) == 1
        explained = 1 if split.domain and len(self.design.splits) >= _EXPLAINED_REPEATS else _EXPLAINED_REPEATS
        explain = tests and repeat < explained and cell.fraction in protocol.fractions[-2 if once else -1 :]
        return Fit(digest(seen, rows, seed, repeat), repeat, rows, seed, last and largest and not repeat, explain)

    def _everyone(self, dataset: Dataset, outcomes: list[str], views: list[View]) -> Draw:
        inputs = Inputs({view.key: self._view(dataset, view) for view in views}, np.arange(len(dataset.tables)))
        return Draw(inputs, tuple(dataset.outcomes[name] for name in outcomes), dataset.patients, 0)

    def _view(self, dataset: Dataset, view: View) -> Features:
        tables = replace(dataset.tables, window_hours=dataset.inputs.window_hours) if view.whole else dataset.inputs
        if (key := digest("features", dataset.key, view.key)) not in self._features:
            # A whole view reads more than the dataset's key names.
            seen = digest(key, tables.stays, tables.events, tables.levels) if view.whole else key
            self._features[key] = self.cache.keep(seen, partial(_compute, view, tables))
        return self._features[key]


def _compute(view: View, tables: Tables) -> Features:
    """The view's features, unless a few stays show that they and one fit's copy cannot be held."""
    few = tables.where(np.arange(len(tables)) % (1 + len(tables) // 32) == 0)
    size = 2 * len(tables) * _row_bytes(Inputs.of(few, [view]))
    memory.require(size, "its features", "Use fewer variables or stays, a shorter window, or other methods")
    return view.compute(tables)


def _row_bytes(inputs: Inputs) -> float:
    arrays = [features.values for features in inputs.features.values()]
    return sum((2 * each.data.nbytes if sparse.issparse(each) else each.nbytes) / each.shape[0] for each in arrays)


def _views(method: Method, borrowed: Borrowed) -> list[View]:
    inherited = [
        view for model in borrowed.values() if isinstance(model, Part) for view in model.find(View, nested=False)
    ]
    return list({view.key: view for view in [*method.views(borrowed), *inherited]}.values())


def _identity(method: Method, views: list[View]) -> tuple[Any, ...]:
    return method.cache_key(), [view.key for view in views]
