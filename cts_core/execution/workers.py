"""Running tasks on this computer: a process per core, with one thread each, so that the numbers never vary."""

import gc
import importlib
import mmap
import os
import signal
import time
from bisect import insort
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, Self

import joblib
import loky
import numpy as np
import psutil

from cts_core.execution import memory
from cts_core.imports import garbage_collection_paused
from cts_core.threads import ONE_THREAD, one_thread

_WORKER_BYTES = 600e6
"""What a worker takes before it has any data: mostly its libraries."""


@dataclass(frozen=True, eq=False)
class Task:
    """The call `work(data)`. The two stand apart so that a cluster can send data once for many tasks."""

    work: Callable[[Any], Any]
    data: Any
    size: float = 0.0
    """About how many bytes the call takes."""
    priority: tuple[float, ...] = ()
    """The lowest starts first."""


class Workers(ExitStack):
    """Runs tasks by priority, as many at once as fit in memory. Leaving the context abandons the unfinished ones."""

    executor: Executor | None = None
    """None if there is one worker, which is then this process."""

    def __init__(self, in_process: bool = False) -> None:
        """`in_process` starts no worker, unless CTS_WORKERS asks for some."""
        super().__init__()
        default_count = 1.0
        if not in_process:  # A worker for each core, as far as half of the free memory allows.
            default_count = min(loky.cpu_count(only_physical_cores=True), memory.free() / 2 // _WORKER_BYTES)
        self.count = max(1, int(memory.setting("CTS_WORKERS", max(default_count, 1))))
        self._waiting: list[Task] = []
        self._unfinished = 0
        self._events: SimpleQueue[list[Task] | Future | None] = SimpleQueue()
        self._finished: SimpleQueue[Future] = SimpleQueue()

    def __enter__(self) -> Self:
        self.executor = self.executor or self._open()
        if self.executor:  # A thread keeps the workers busy while the caller scores. Its failure counts as a task's.
            dispatcher = self.enter_context(ThreadPoolExecutor(1)).submit(self._dispatch)
            dispatcher.add_done_callback(self._finished.put)
            self.callback(self._events.put, None)
        return self

    def warm_up(self, libraries: list[str]) -> None:
        """Have the first workers import these, so that they are ready by the time the data has been read."""
        if self.executor:
            for _ in range(min(self.count, 4)):
                self.executor.submit(_import, libraries)

    def add(self, tasks: list[Task]) -> None:
        """Queue the tasks. Worker processes start on them at once."""
        self._unfinished += len(tasks)
        if self.executor:
            self._events.put(tasks)
        else:
            self._queue(tasks)

    def results(self, tick: Callable[[], None]) -> Iterator[Any]:
        """Each task's result as it comes, with those of tasks added meanwhile. `tick` is called while waiting."""
        while self._unfinished:
            self._unfinished -= 1
            yield self._wait(tick) if self.executor else perform(self._waiting.pop(0))

    def _queue(self, tasks: list[Task]) -> None:
        for task in tasks:
            insort(self._waiting, task, key=lambda waiting: waiting.priority)

    def _wait(self, tick: Callable[[], None]) -> Any:
        while True:
            try:
                return self._finished.get(timeout=0.05).result()
            except BrokenExecutor as error:
                cause = "for lack of memory (set CTS_WORKERS lower) or because the cache was cleared"
                raise OSError(f"A worker ended early, usually {cause}. Run the study again to resume it.") from error
            except Empty:
                tick()

    def _dispatch(self) -> None:
        """Submit tasks as they are added and as others finish, so that each worker has one in reserve."""
        running: dict[Future, float] = {}
        while (event := self._events.get()) is not None:
            if isinstance(event, Future):
                del running[event]
                self._finished.put(event)
            else:
                self._queue(event)
            while self._waiting and len(running) < 2 * self.count:
                if self._waiting[0].size + sum(running.values()) > self._room and running:
                    break
                task = self._waiting.pop(0)
                future = self._submit(task)
                running[future] = task.size
                future.add_done_callback(self._events.put)

    def _open(self) -> Executor | None:
        if self.count == 1:
            return None
        # Unlike the standard library's pool, loky's does not run the user's script again in each worker.
        pool = loky.ProcessPoolExecutor(
            self.count,
            job_reducers={np.memmap: _by_file_name},
            result_reducers={},
            initializer=_end_with_parent,
            initargs=(os.getpid(),),
            env=ONE_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"},  # Or a large fit would restart its worker.
        )
        self.callback(pool.shutdown, kill_workers=True)
        return pool

    @cached_property
    def _room(self) -> float:
        """The bytes available to tasks, measured once, before the first one starts."""
        return memory.free() - self.count * _WORKER_BYTES

    def _submit(self, task: Task) -> Future:
        assert self.executor
        return self.executor.submit(perform, task)


_spare: list[Workers] = []


def start_spare(libraries: list[str]) -> None:
    """Start workers for this process's next study, and import these libraries wherever its fits will be made."""
    workers = Workers()
    workers.executor = workers._open()
    workers.warm_up(libraries)
    if not workers.executor:
        with one_thread():
            _import(libraries)
    _spare.append(workers)


def drop_spare() -> None:
    """End the spare workers, whose imports may still be taking every core."""
    while _spare:
        _spare.pop().close()


def local_workers(in_process: bool) -> Workers:
    """The spare workers if there are any, or else new ones."""
    return _spare.pop() if _spare else Workers(in_process)


def perform(task: Task) -> Any:
    with one_thread(), joblib.parallel_config("sequential"):
        return task.work(task.data)


def _by_file_name(array: np.memmap) -> Any:
    """Pickle an array that is mapped from the cache as its place in the file, so that all workers share one copy."""
    if not isinstance(array.base, mmap.mmap):  # A slice or a copy, whose `offset` is not its own.
        return np.asarray(array).__reduce__()
    return np.memmap, (array.filename, array.dtype, "r", array.offset, array.shape, "F" if np.isfortran(array) else "C")


def _import(libraries: list[str]) -> None:
    with garbage_collection_paused():
        for module in ("cts_core.execution.batches", "scipy.optimize", *libraries):
            importlib.import_module(module)
        gc.freeze()  # So that later collections skip all that was imported.


def _end_with_parent(parent: int) -> None:
    """Make this worker end with its parent, and no sooner. After `kill -9`, it would otherwise go on computing."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.

    def watch() -> None:
        try:
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        finally:
            os._exit(1)

    Thread(target=watch, daemon=True).start()
