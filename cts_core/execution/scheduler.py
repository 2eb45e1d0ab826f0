"""Turning the fits that a study needs into tasks: borrowed models first, then slow features, then the fits.

Cached results are used at once, and each new result is cached as it arrives, which is how a run resumes.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from cts_core.dataset import Dataset
from cts_core.errors import CannotFit
from cts_core.execution.batches import Batch, Fit, FitResult, explain, fit_batches, pretrain
from cts_core.execution.cache import Cache
from cts_core.execution.features import FeatureStore, row_bytes
from cts_core.execution.workers import Task
from cts_core.features.base import View
from cts_core.messages import Message
from cts_core.methods.base import Borrowed, Draw, Fitted, Method
from cts_core.parts import Part, digest
from cts_core.threads import one_thread

# The order of work. One borrowed model and the small fits come first, to give a learning curve early.
FIRST_MODEL, SMALL_FITS, PREREQUISITES, RELEVANCE, LARGE_FITS = range(5)

_STACK_BYTES = 250e6
"""The most bytes of features that are fitted as one stack of networks."""
_TASK_ROWS = 3000
"""Small repeats of the methods that share work go into one task, up to so many rows in all."""
_COPIES = 3
"""How many times over a fit holds its rows' features: as drawn, as prepared, and in its library's own form."""


@dataclass(eq=False, kw_only=True)
class FitGroup:
    """The repeats of one method on one outcome, which differ only in their labelled rows and seeds."""

    outcome: str
    method: Method
    fits: list[Fit]
    test: np.ndarray
    """The rows to predict."""
    origins: dict[str, str]
    """The cache key of each model that the method borrows, by its role."""
    optional: set[str]
    """The roles that the method can do without."""
    priority: tuple[float, ...]
    results: dict[int, FitResult] = field(default_factory=dict)
    """The results so far, by repeat."""

    @property
    def effort(self) -> float:
        """Roughly proportional to the time of one repeat, for a given method."""
        return 500 + len(self.fits[0].rows) if self.method.learns else 0

    def fail(self, reason: str) -> None:
        self.results = dict.fromkeys(range(len(self.fits)), FitResult(Message.of(reason)))


@dataclass(frozen=True, eq=False)
class _Uncached:
    """The fits of a group that are not in the cache. They can start once the feature `pieces` are computed."""

    group: FitGroup
    batch: Batch
    views: list[View]
    pieces: set[str]


class Scheduler:
    """Plans the fits on the `target`: it hands out the tasks that can start, and records their results."""

    def __init__(self, cache: Cache, target: Dataset) -> None:
        self.cache = cache
        self._target = target
        self._stores: dict[Dataset, FeatureStore] = {}
        self._groups: list[FitGroup] = []
        self._models: dict[str, Any] = {}
        """The borrowed models that are ready, or why they cannot be, by key."""
        self._pretraining: set[str] = set()
        self._has_first_model = False
        self._pieces: set[str] = set()
        self._pieces_left: set[str] = set()
        self._awaiting_models: list[FitGroup] = []
        self._awaiting_features: list[_Uncached] = []
        self._awaiting_fit: dict[str, list[tuple[FitGroup, int]]] = {}
        """For each fit that is under way, by key: the groups that need it, and as which repeat."""
        self._awaiting_relevance: dict[str, list[tuple[FitGroup, int]]] = {}
        self._tasks: list[Task] = []

    def add_model(self, model: Part) -> str:
        """Offer a fitted model for borrowing. Returns its key."""
        key = self.cache.key(model, made_by=[model])
        self._models[key] = model
        return key

    def add_pretraining(self, method: Method, data: Dataset, outcomes: list[str], rows: np.ndarray, seed: int) -> str:
        """Schedule the fit of a model for borrowing, unless it is cached. Returns its key."""
        rows = data.predictions_of(rows, *outcomes)
        views = method.views({})
        labels = [data.predicted[name].take(rows).columns() for name in outcomes]
        inputs = method.cache_key(), [view.key for view in views], data.key, rows, labels, seed
        key = self.cache.key("origin", *inputs, made_by=[method, *views, *data.predicted.values()])
        if key in self._models or key in self._pretraining:
            return key
        model = self.cache.get(key)
        if model is not None:
            self._models[key] = model
            return key
        draw = replace(self._all_rows(data, outcomes, views).take(rows), seed=seed)
        size = _COPIES * len(rows) * row_bytes(draw.inputs)
        priority = PREREQUISITES if self._has_first_model and method.learns else FIRST_MODEL
        self._has_first_model |= method.learns
        self._tasks.append(Task(partial(pretrain, key, method), draw, size, (priority,)))
        self._pretraining.add(key)
        return key

    def add_fits(self, group: FitGroup) -> None:
        """Schedule the group's fits, unless it has failed already. Its `results` are filled in as they arrive."""
        self._groups.append(group)
        if not group.results:
            self._awaiting_models.append(group)

    def new_tasks(self) -> list[Task]:
        """The tasks that have become able to start since the last call."""
        groups = self._awaiting_models
        self._awaiting_models = []
        for group in groups:
            if self._pretraining.isdisjoint(group.origins.values()):
                self._look_up(group)
            else:
                self._awaiting_models.append(group)
        ready = [uncached for uncached in self._awaiting_features if self._pieces_left.isdisjoint(uncached.pieces)]
        if any(group.method.shares_work for group in self._awaiting_models):  # Those that share work start together.
            ready = [uncached for uncached in ready if not uncached.group.method.shares_work]
        started = set(ready)
        self._awaiting_features = [uncached for uncached in self._awaiting_features if uncached not in started]
        tasks = self._tasks
        self._tasks = []
        return [*tasks, *self._fitting_tasks(ready)]

    def record(self, results: dict[str, Any]) -> None:
        """Cache a finished task's results, and pass them to the groups that wait for them."""
        for key, result in results.items():
            self.cache.put(key, result)
            self._pieces_left.discard(key)
            if key in self._pretraining:
                self._pretraining.remove(key)
                self._models[key] = result
            for group, repeat in self._awaiting_fit.pop(key, []):
                self._deliver(group, repeat, key, result)
            for group, repeat in self._awaiting_relevance.pop(key, []):
                group.results[repeat] = replace(group.results[repeat], relevance=result.relevance)

    def applied(self, key: str) -> tuple[Fitted, np.ndarray] | None:
        """A borrowed model, once all tasks are done, with its predictions for the target. None if it was not made."""
        model = self._models[key]
        if not isinstance(model, Fitted):
            return None
        with one_thread():
            return model, model.predict(self._store(self._target).inputs(model.views()))

    def step(self) -> str:
        """What is going on, for the user."""
        if self._pieces_left:
            return f"Computing features ({1 - len(self._pieces_left) / len(self._pieces):.0%})"
        return "Training on the source" if self._pretraining else "Training"

    def progress(self) -> tuple[int, int, float | None]:
        """The fits that are done, all fits, and the seconds that the rest would take one worker, once that is known."""
        spent: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
        for group in self._groups:
            timed = [result.seconds for result in group.results.values() if result.seconds and group.effort]
            spent[group.method.name] += sum(timed), len(timed) * group.effort
        pace = {name: seconds / effort for name, (seconds, effort) in spent.items() if effort}
        done = sum(len(group.results) for group in self._groups)
        total = sum(len(group.fits) for group in self._groups)
        if self._pretraining or self._pieces_left or not pace:
            return done, total, None
        mean_pace = sum(pace.values()) / len(pace)
        seconds_left = [
            pace.get(group.method.name, mean_pace) * group.effort * (len(group.fits) - len(group.results))
            for group in self._groups
        ]
        return done, total, float(sum(seconds_left))

    def _look_up(self, group: FitGroup) -> None:
        """Once a group's borrowed models are ready: use its cached fits, and schedule the features of the others."""
        borrowed = {}
        for role, key in group.origins.items():
            model = self._models[key]
            if not isinstance(model, CannotFit):
                borrowed[role] = model
            elif role not in group.optional:
                group.fail(Message("The source model cannot be made.", model.message))
        if group.results:
            return
        store = self._store(self._target)
        views = _views(group.method, borrowed)
        outcome = self._target.predicted[group.outcome]
        features = [store.key(view) for view in views]
        inputs = group.method.cache_key(), group.origins, self._target.key, features, outcome.columns(), group.test
        common = self.cache.key(*inputs, made_by=[group.method, outcome])
        missing = {}
        for repeat, fit in enumerate(group.fits):
            key = digest(common, fit.rows, fit.seed, fit.repeat)
            result = self.cache.get(key)
            if result and result.serves(fit):
                self._deliver(group, repeat, key, result)
                continue
            if key not in self._awaiting_fit:
                missing[repeat] = replace(fit, key=key)
            self._awaiting_fit.setdefault(key, []).append((group, repeat))
        if missing:
            pieces = {key: task for view in views for key, task in store.tasks(view).items()}
            for key, task in pieces.items():
                if key not in self._pieces:
                    self._pieces.add(key)
                    self._pieces_left.add(key)
                    self._tasks.append(replace(task, priority=(PREREQUISITES,)))
            if group.method.stacks:  # Rounding depends on which networks share a stack, so the cached ones join in.
                fits = [missing.get(repeat, fit) for repeat, fit in enumerate(group.fits)]
            else:
                fits = list(missing.values())
            batch = Batch(group.method, borrowed, group.test, fits)
            self._awaiting_features.append(_Uncached(group, batch, views, set(pieces)))

    def _deliver(self, group: FitGroup, repeat: int, key: str, result: FitResult) -> None:
        """Give a group a fit's result, and have its relevance measured if that is wanted and not cached."""
        group.results[repeat] = result
        fit = group.fits[repeat]
        if not (fit.explain and result.model):
            return
        key = digest(key, "relevance")
        measured = self.cache.get(key)
        if measured:
            group.results[repeat] = replace(result, relevance=measured.relevance)
            return
        if key not in self._awaiting_relevance:
            stays = self._all_rows(self._target, [group.outcome], result.model.views())
            work = partial(explain, key, result.model, group.test, fit.seed)
            self._tasks.append(Task(work, stays, priority=(RELEVANCE,)))
        self._awaiting_relevance.setdefault(key, []).append((group, repeat))

    def _fitting_tasks(self, ready: list[_Uncached]) -> Iterator[Task]:
        """One task for each batch. Batches with the same rows go into one task, if they may share work."""
        tasks: dict[Any, list[_Uncached]] = defaultdict(list)
        for uncached in ready:
            group = uncached.group
            method = group.method
            fits = uncached.batch.fits
            at_once = self._repeats_at_once(uncached)
            for start in range(0, len(fits), at_once):
                batch = replace(uncached.batch, fits=fits[start : start + at_once])
                if not any(fit.key for fit in batch.fits):
                    continue
                rows = tuple(id(fit.rows) for fit in batch.fits)
                if method.shares_work:
                    key: Any = rows
                elif group.origins and method.learns and not method.stacks:
                    key = rows, *group.origins.values(), *(view.key for view in uncached.views)
                else:
                    key = batch
                tasks[key].append(replace(uncached, batch=batch))
        for together in tasks.values():
            first = together[0]
            batches = [uncached.batch for uncached in together]
            views = [view for uncached in together for view in uncached.views]
            stays = self._all_rows(self._target, [first.group.outcome], views)
            size = _COPIES * sum(len(fit.rows) for fit in first.batch.fits) * row_bytes(stays.inputs)
            yield Task(partial(fit_batches, batches), stays, size, first.group.priority)

    def _repeats_at_once(self, uncached: _Uncached) -> int:
        method = uncached.group.method
        n_rows = len(uncached.batch.fits[0].rows)
        if method.stacks:
            fit_bytes = n_rows * row_bytes(self._store(self._target).inputs(uncached.views))
            return max(1, int(_STACK_BYTES // (1 + fit_bytes)))
        # Repeats have the same test rows, for which a borrowed model then predicts only once.
        return max(1, _TASK_ROWS // (1 + n_rows)) if method.shares_work else 1

    def _all_rows(self, data: Dataset, outcomes: list[str], views: list[View]) -> Draw:
        predicted = tuple(data.predicted[name] for name in outcomes)
        return Draw(self._store(data).inputs(views), predicted, data.patients[data.tables.row_of_prediction], 0)

    def _store(self, data: Dataset) -> FeatureStore:
        if data not in self._stores:
            self._stores[data] = FeatureStore(self.cache, data)
        return self._stores[data]


def _views(method: Method, borrowed: Borrowed) -> list[View]:
    """The method's own views, and those that its borrowed models read."""
    borrowed_views = [
        view for model in borrowed.values() if isinstance(model, Part) for view in model.find(View, nested=False)
    ]
    return list({view.key: view for view in [*method.views(borrowed), *borrowed_views]}.values())
