"""Spreading work over the cores: a process per core, with one thread each."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import joblib
from threadpoolctl import threadpool_limits


def count() -> int:
    return int(os.environ.get("CTS_WORKERS") or joblib.cpu_count(only_physical_cores=True))


def spread(tasks: Sequence[Callable[[], Any]]) -> Iterator[tuple[int, Any]]:
    """Each task's position and result, as they finish."""
    if not tasks:
        return
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        parallel = joblib.Parallel(count(), return_as="generator_unordered", batch_size=1)
    yield from parallel(joblib.delayed(_alone)(position, task) for position, task in enumerate(tasks))


def _alone(position: int, task: Callable[[], Any]) -> tuple[int, Any]:
    """One thread gives the same numbers however many workers there are."""
    with threadpool_limits(1):
        return position, task()
