"""From a design to the work that is still missing: source models first, then features, then fits."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import count, product
from pathlib import Path
from queue import PriorityQueue
from typing import Any

import numpy as np
from scipy import sparse

from cts_core.data.tables import Tables
from cts_core.errors import CannotFit
from cts_core.execution import memory
from cts_core.execution.batches import Batch, Fit, Made, pretrain, together
from cts_core.execution.cache import Cache
from cts_core.execution.workers import Task
from cts_core.features.base import Features, Inputs, View
from cts_core.methods.base import Borrowed, Draw, Method, Origin
from cts_core.models.model import built_in
from cts_core.parts import Part, digest
from cts_core.studies import protocols
from cts_core.studies.design import Design
from cts_core.studies.protocols import Split, seed_for
from cts_core.studies.sides import Side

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
    method: Method
    split: Split
    fraction: float
    rows: list[np.ndarray]
    """Each repeat's labelled rows."""
    origins: dict[str, str]
    """The cache key of each model that it borrows."""
    fits: list[Fit] = field(default_factory=list)
    """Known once the borrowed models are."""
    made: dict[int, Made] = field(default_factory=dict)
    """By repeat."""

    @cached_property
    def effort(self) -> float:
        """Roughly proportional to the time of one repeat, for a given method."""
        return 500 + len(self.rows[0]) if self.method.learns else 0


class Schedule:
    """Hands out tasks, and takes in their results. Whatever is cached or impossible is settled at once."""

    def __init__(self, design: Design) -> None:
        self.design, self.protocol = design, design.study.protocol
        source = design.study.source
        lent = (
            [source.cohort, built_in().get(source.model, Path(source.model)) if source.model else None]
            if source
            else []
        )
        self.cache = Cache(design.study.cohort, *filter(None, lent))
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
                cell.made[repeat] = result

    def progress(self) -> tuple[int, int, float | None]:
        """The fits that are done, all fits, and the seconds that the rest would take one worker, once that is known."""
        spent: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
        for cell in self.cells:
            timed = [made.seconds for made in cell.made.values() if made.seconds and cell.effort]
            spent[cell.method.name] += sum(timed), len(timed) * cell.effort
        pace = {name: seconds / effort for name, (seconds, effort) in spent.items() if effort}
        done, total = sum(len(cell.made) for cell in self.cells), sum(len(cell.rows) for cell in self.cells)
        if self.pretraining or not pace:
            return done, total, None
        usual = sum(pace.values()) / len(pace)
        left = [
            pace.get(cell.method.name, usual) * cell.effort * (len(cell.rows) - len(cell.made)) for cell in self.cells
        ]
        return done, total, float(sum(left))

    def _check_size(self) -> None:
        protocol, study = self.protocol, self.design.study
        repeats = sum(len(protocols.repeats(protocol, fraction)) for fraction in protocol.fractions)
        tested = sum(len(split.test) for split in self.design.splits)
        size = _PREDICTION_BYTES * tested * repeats * len(study.methods) * len(study.target.outcomes)
        memory.require(size, "its predictions", "Use fewer repeats, fractions, methods or outcomes")

    def _cells(self) -> Iterator[Cell]:
        design, protocol = self.design, self.protocol
        methods = [design.study.method(name) for name in dict.fromkeys(design.study.methods)]
        for (name, outcome), split in product(design.target.outcomes.items(), design.splits):
            pool = split.pool[outcome.eligible[split.pool]]
            patients, y = design.target.tables.patients[pool], outcome.values[pool]
            seeds = [seed_for(protocol.seed, name, split.period, split.fold, each) for each in range(protocol.repeats)]
            shares = [protocols.entry_shares(patients, y, seed) if len(pool) else y for seed in seeds]
            drawn = {
                fraction: [pool[shares[repeat] <= fraction] for repeat in protocols.repeats(protocol, fraction)]
                for fraction in protocol.fractions
            }
            if split.fold == protocols.EVERYONE:
                drawn = {1.0: [pool]}
            for method in methods:
                reason = design.obstacle(method, name)
                if (
                    split.fold != protocols.EVERYONE
                    and protocol.kind != "k-fold"
                    and not outcome.eligible[split.test].any()
                ):
                    reason = "No test patient has a known outcome."
                origins = {} if reason else method.origins(design.context(name))
                keys = {role: self._origin(origin, name, split) for role, origin in origins.items()}
                for fraction, rows in drawn.items():
                    made = dict.fromkeys(range(len(rows)), Made(reason)) if reason else {}
                    yield Cell(name, method, split, fraction, rows, keys, made=made)

    def _origin(self, origin: Origin, outcome: str, split: Split) -> str:
        """The key of a model to borrow. Fitting it joins the schedule unless it is given or cached."""
        design = self.design
        if origin.on == "source" and design.given:
            model = next(design.given.find(origin.kind))
            self.models[key := model.digest()] = model
            return key
        side, rows, names = design.target, split.pool, []
        if origin.on == "source":
            assert design.source and split.source is not None
            side, names = design.source, design.source_outcomes(outcome)
            rows = split.source[np.any([side.outcomes[name].eligible[split.source] for name in names], axis=0)]
        method, seed = origin.method, seed_for(self.protocol.seed, "source")
        views = method.views({})
        labels = [side.outcomes[name].values[rows] for name in names]
        key = digest("origin", _identity(method, views), side.key, rows, labels, seed)
        if key not in self.models and key not in self.pretraining:
            if (model := self.cache.get(key)) is not None:
                self.models[key] = model
            else:
                draw = replace(self._everyone(side, names, views).take(rows), seed=seed)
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
        method = -cell.method.stacks, self.design.study.methods.index(cell.method.name)
        small = cell.fraction <= max(self.protocol.fractions[0], 0.05) and len(cell.rows[0]) <= _QUICK_ROWS
        return (1, *method, cell.fraction) if small or not cell.method.learns else (3, -cell.fraction, *method)

    def _offer(self, urgency: tuple[float, ...], work: Any, stays: Draw, rows: int) -> None:
        self._ready.put((urgency, next(self._tickets), Task(work, stays, _COPIES * rows * _row_bytes(stays.inputs))))

    def _batches(self, cell: Cell) -> Iterator[tuple[Batch, Draw]]:
        borrowed = {role: self.models[key] for role, key in cell.origins.items()}
        for role in [role for role, model in borrowed.items() if isinstance(model, CannotFit)]:
            model = borrowed.pop(role)
            if not cell.method.origins(self.design.context(cell.outcome))[role].optional:
                cell.made = dict.fromkeys(range(len(cell.rows)), Made(f"The source model cannot be made. {model}"))
        if cell.made:
            return
        target, method, views = self.design.target, cell.method, _views(cell.method, borrowed)
        outcome = target.outcomes[cell.outcome]
        test = cell.split.test[outcome.eligible[cell.split.test]]
        whole = [digest(self._view(target, view)) for view in views if view.whole]
        seen = digest(_identity(method, views), cell.origins, target.key, whole, outcome.values, test)
        missing = []
        for repeat, rows in enumerate(cell.rows):
            fit = self._fit(cell, seen, repeat, rows)
            cell.fits.append(fit)
            if (made := self.cache.get(fit.key)) and made.serves(fit):
                cell.made[repeat] = made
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
        last, tests = split is self.design.splits[-1], split.fold != protocols.EVERYONE
        if not cell.method.learns:  # One fit stands for every fraction and repeat.
            return Fit(digest(seen, split.pool), 0, split.pool, 0, last, tests)
        seed = seed_for(protocol.seed, cell.outcome, split.period, split.fold, repeat, cell.fraction)
        largest = cell.fraction == protocol.fractions[-1] or not tests
        # Stability needs repeats, so where the largest fraction runs once, the next one is explained too.
        once = len(protocols.repeats(protocol, protocol.fractions[-1])) == 1
        explained = 1 if split.period and len(self.design.splits) >= _EXPLAINED_REPEATS else _EXPLAINED_REPEATS
        explain = tests and repeat < explained and cell.fraction in protocol.fractions[-2 if once else -1 :]
        return Fit(digest(seen, rows, seed, repeat), repeat, rows, seed, last and largest and not repeat, explain)

    def _everyone(self, side: Side, outcomes: list[str], views: list[View]) -> Draw:
        count = len(side.tables)
        labels = np.array([side.outcomes[name].values for name in outcomes]).reshape(len(outcomes), count).T
        inputs = Inputs({view.key: self._view(side, view) for view in views}, np.arange(count))
        return Draw(inputs, labels, tuple(side.outcomes[name].binary for name in outcomes), side.patients, 0)

    def _view(self, side: Side, view: View) -> Features:
        tables = replace(side.tables, window_hours=side.inputs.window_hours) if view.whole else side.inputs
        if (key := digest("features", side.key, view.key)) not in self._features:
            # A whole view reads more than the side's key names.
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
    lent = [view for model in borrowed.values() if isinstance(model, Part) for view in model.find(View, nested=False)]
    return list({view.key: view for view in [*method.views(borrowed), *lent]}.values())


def _identity(method: Method, views: list[View]) -> tuple[Any, ...]:
    given = sorted(method.model_fields_set)
    return type(method).__name__, method.revision, method.model_dump_json(), given, [view.key for view in views]
