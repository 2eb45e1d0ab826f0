"""Spreading tasks over the cores: a process per core, with one thread each."""

import gc
import importlib
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any, Self
from unittest.mock import patch

import joblib
import psutil
from joblib.externals.loky import process_executor
from threadpoolctl import threadpool_limits

from cts_core.execution import memory
from cts_core.features.base import Features
from cts_core.methods.base import Draw

_WORKER_BYTES = 600e6
"""What a worker takes before it has any data: mostly its libraries."""
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
"""For a library that a task is the first to load."""


@dataclass(frozen=True, eq=False)
class Task:
    work: Callable[[Draw], Any]
    stays: Draw
    """What `work` is called with. It stands apart so that its features need not travel with every task."""
    size: float
    """About how many bytes the work takes."""


class Parallel(joblib.Parallel):
    """Calls `tick` while it waits for a result, which joblib has no option for."""

    tick: Callable[[], None] = staticmethod(lambda: None)

    def _wait_retrieval(self) -> bool:
        self.tick()
        return super()._wait_retrieval()


class Workers(ExitStack):
    """This computer's cores. Leaving the context abandons whatever is still running."""

    def __init__(self) -> None:
        super().__init__()
        cores = min(joblib.cpu_count(only_physical_cores=True), memory.free() / 2 // _WORKER_BYTES)
        self.count = max(1, int(memory.setting("CTS_WORKERS", max(cores, 1))))

    def __enter__(self) -> Self:
        self.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", r"\d+ tasks", module="joblib")  # That abandoned tasks were abandoned.
        return self

    def warm_up(self, libraries: list[str]) -> None:
        """Have the first workers make their imports while the data is being read."""
        if self.count > 1:
            self._start(self._parallel(), [joblib.delayed(_import)(libraries)] * min(self.count, 4))

    def spread(self, tasks: Iterator[Task | None], tick: Callable[[], None]) -> Iterator[Any]:
        """Start the tasks now, and give their results as they come. A task of None means that more will follow."""
        running: dict[int, float] = {}
        room, pause = self._room(), joblib.delayed(time.sleep)(0.05)

        def calls() -> Iterator[Any]:
            for number, task in enumerate(tasks):
                while task and running and task.size + sum(list(running.values())) > room:
                    yield pause  # Fewer at once, while more would not fit in memory.
                if task:
                    running[number] = task.size
                yield self._call(number, task) if task else pause

        def results(outputs: Iterator[Any]) -> Iterator[Any]:
            try:
                for number, result in filter(None, outputs):
                    del running[number]
                    yield result
            except process_executor.BrokenProcessPool as error:
                cause = "for lack of memory (set CTS_WORKERS lower) or because the cache was cleared"
                raise OSError(f"A worker ended early, usually {cause}. Run the study again to resume it.") from error

        parallel = self._parallel()
        parallel.tick = tick
        return results(self._start(parallel, calls()))

    def _start(self, parallel: Parallel, calls: Any) -> Generator[Any, None, None]:
        return self.enter_context(closing(parallel(calls)))

    def _parallel(self) -> Parallel:
        with joblib.parallel_config("loky", inner_max_num_threads=1, initializer=_set_up, initargs=(os.getpid(),)):
            # Large features are mapped from the cache already, so joblib need write no copy of them elsewhere.
            return Parallel(self.count, return_as="generator_unordered", batch_size=1, max_nbytes=None)

    def _room(self) -> float:
        return memory.free() - self.count * _WORKER_BYTES

    def _call(self, number: int, task: Task) -> Any:
        inputs = task.stays.inputs
        features = {key: self._share(each) for key, each in inputs.features.items()}
        bare = replace(task.stays, inputs=replace(inputs, features={}))
        return joblib.delayed(_perform)(number, task.work, bare, features)

    def _share(self, features: Features) -> Any:
        return features


def _perform(number: int, work: Callable[[Draw], Any], bare: Draw, features: dict[str, Features]) -> tuple[int, Any]:
    """One thread gives the same numbers however many workers there are."""
    with threadpool_limits(1), patch.dict(os.environ, _ONE_THREAD), joblib.parallel_config("sequential"):
        return number, work(replace(bare, inputs=replace(bare.inputs, features=features)))


def _import(libraries: list[str]) -> None:
    gc.disable()  # Imports make many objects and no garbage: looking for it would cost a fifth of their time.
    for module in ("cts_core.execution.batches", "scipy.optimize", *libraries):
        importlib.import_module(module)
    gc.freeze()
    gc.enable()


def _set_up(parent: int) -> None:
    """Make this worker end with its parent, and no sooner. After `kill -9`, it would otherwise go on computing."""
    process_executor._MAX_MEMORY_LEAK_SIZE = float("inf")  # loky takes a large fit for a leak, and starts afresh.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.

    def watch() -> None:
        try:
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        finally:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
