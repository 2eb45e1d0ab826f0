"""From a design to the work that is still missing: source models first, then features, then fits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from cts_core.errors import CannotFit
from cts_core.features.base import Features, Inputs, View
from cts_core.methods.base import Borrowed, Draw, Method, Origin, attempt
from cts_core.parts import Part, digest
from cts_core.studies import protocols
from cts_core.studies.batches import Batch, Fit, Made
from cts_core.studies.cache import Cache
from cts_core.studies.design import Design, Side
from cts_core.studies.protocols import Split, seed_for

_EXPLAINED_REPEATS = 3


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


class Schedule:
    def __init__(self, design: Design) -> None:
        self.design, self.protocol = design, design.study.protocol
        source = design.study.source
        self.cache = Cache(design.study.cohort, *([source.cohort] if source and source.cohort else []))
        self.models: dict[str, Any] = {}
        """The borrowed models that are ready, or why they cannot be, by key."""
        self.pretraining: dict[str, partial] = {}
        """The tasks that make the others."""
        self._features: dict[str, Features] = {}
        self._waiting: dict[str, list[tuple[Cell, int]]] = {}
        self.cells = list(self._cells())

    def batches(self, cells: Sequence[Cell]) -> list[Batch]:
        """The work that these cells lack. Whatever is cached or impossible is settled at once."""
        return [batch for cell in cells for batch in self._batches(cell)]

    def pretrained(self, key: str, model: Any) -> None:
        self.models[key] = model
        self.cache.put(key, model)

    def finished(self, batch: Batch, results: list[Made]) -> None:
        for fit, made in zip(batch.fits, results, strict=True):
            self.cache.put(fit.key, made)
            for cell, repeat in self._waiting.pop(fit.key):
                cell.made[repeat] = made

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
                self.pretraining[key] = partial(attempt, _pretrain, method, draw)
        return key

    def _batches(self, cell: Cell) -> Iterator[Batch]:
        borrowed = {role: self.models[key] for role, key in cell.origins.items()}
        for model in borrowed.values():
            if isinstance(model, CannotFit):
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
        for fits in filter(None, [missing] if method.stacks else [[fit] for fit in missing]):
            yield Batch(method, borrowed, self._everyone(target, [cell.outcome], views), test, fits)

    def _fit(self, cell: Cell, seen: str, repeat: int, rows: np.ndarray) -> Fit:
        protocol, split = self.protocol, cell.split
        last, tests = split is self.design.splits[-1], split.fold != protocols.EVERYONE
        if not cell.method.learns:  # One fit stands for every fraction and repeat.
            return Fit(digest(seen, split.pool), 0, split.pool, 0, last, tests)
        seed = seed_for(protocol.seed, cell.outcome, split.period, split.fold, repeat, cell.fraction)
        largest = cell.fraction == protocol.fractions[-1] or not tests
        # Stability needs repeats, so where the largest fraction runs once, the next one is explained too.
        once = len(protocols.repeats(protocol, protocol.fractions[-1])) == 1
        explain = tests and repeat < _EXPLAINED_REPEATS and cell.fraction in protocol.fractions[-2 if once else -1 :]
        return Fit(digest(seen, rows, seed, repeat), repeat, rows, seed, last and largest and not repeat, explain)

    def _everyone(self, side: Side, outcomes: list[str], views: list[View]) -> Draw:
        count = len(side.tables)
        labels = np.array([side.outcomes[name].values for name in outcomes]).reshape(len(outcomes), count).T
        inputs = Inputs({view.key: self._view(side, view) for view in views}, np.arange(count))
        return Draw(inputs, labels, tuple(side.outcomes[name].binary for name in outcomes), side.patients, 0)

    def _view(self, side: Side, view: View) -> Features:
        key = digest("features", side.key, view.key)
        if key not in self._features:
            if view.whole:  # It reads more than the key names, so it is not cached.
                self._features[key] = view.compute(side.tables)
            else:
                self._features[key] = self.cache.keep(key, partial(view.compute, side.inputs))
        return self._features[key]


def _pretrain(method: Method, draw: Draw) -> Any:
    if draw.binary and method.shortfall(draw.outcome(0), {}):
        raise CannotFit("The source has too few patients, or too few with and without the event.")
    return method.fit(draw, {})


def _views(method: Method, borrowed: Borrowed) -> list[View]:
    lent = [view for model in borrowed.values() if isinstance(model, Part) for view in model.find(View, nested=False)]
    return list({view.key: view for view in [*method.views(borrowed), *lent]}.values())


def _identity(method: Method, views: list[View]) -> tuple[Any, ...]:
    given = sorted(method.model_fields_set)
    return type(method).__name__, method.revision, method.model_dump_json(), given, [view.key for view in views]
