"""The same tasks on a Dask cluster. Workers need CTS and nothing else: only the coordinator reads and writes files."""

import logging
from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import Any, Self
from urllib.parse import urlsplit

import joblib

from cts_core import __version__
from cts_core.errors import InputError
from cts_core.features.base import Features
from cts_core.studies.workers import Parallel, Task, Workers

_PATIENCE = 5
"""Seconds to wait for the scheduler, and then for its first worker."""


class _Remote(Parallel):
    def _initialize_backend(self) -> int:
        """Given a single worker, joblib would do the work here instead."""
        return max(2, super()._initialize_backend())


class Cluster(Workers):
    def __init__(self, address: str) -> None:
        super().__init__()
        self.address = address if "://" in address else f"tcp://{address}"
        self._shared: dict[Features, Any] = {}

    def __enter__(self) -> Self:
        try:
            parts = urlsplit(self.address)
            assert parts.scheme in ("tcp", "tls") and parts.hostname and parts.port
        except (AssertionError, ValueError):
            raise InputError(f"The cluster's address '{self.address}' is not like tls://HOST:8786.") from None
        if parts.scheme != "tls" and parts.hostname not in ("localhost", "127.0.0.1", "::1"):
            raise InputError(f"Patient data would cross the network to {self.address} unencrypted. Use tls://.")
        try:
            from distributed import Client
        except ImportError:
            raise InputError('A cluster needs Dask. Install it with: pip install "dask[distributed]"') from None
        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # Its failures are explained below.
        try:
            self.client = self.enter_context(Client(self.address, timeout=_PATIENCE, set_as_default=False))
            self.client.wait_for_workers(1, _PATIENCE)
            versions = set(self.client.run(version, "clinical-transfer-studies", on_error="return").values())
        except (OSError, TypeError) as error:  # The latter is how Dask says that it has no certificates.
            advice = "Check the address, the certificates, and that a scheduler and a worker are running."
            raise InputError(f"The cluster at {self.address} cannot be used: {error}. {advice}") from None
        if versions != {__version__}:
            raise InputError(f"Every worker of the cluster needs CTS {__version__}. Install it, and restart them.")
        self.count = sum(self.client.nthreads().values())
        return self

    def spread(self, tasks: Iterator[Task | None], tick: Callable[[], None]) -> Iterator[Any]:
        def check_and_tick() -> None:
            self._check()
            tick()

        try:
            yield from super().spread(tasks, check_and_tick)
        except TypeError:  # joblib takes a cancelled task for a list of results.
            self._check()
            raise

    def _check(self) -> None:
        """Dask gives a dead worker's tasks to another, but joblib would wait for ever on one that is beyond help."""
        states = {future.status for future in [*self._shared.values(), *list(self.client.futures.values())]}
        if self.client.status != "running" or states & {"error", "lost", "cancelled"}:
            raise OSError(f"The cluster at {self.address} lost its scheduler or too many workers.")

    def _parallel(self) -> Parallel:
        with joblib.parallel_config("dask", client=self.client):
            return _Remote(-1, return_as="generator_unordered", batch_size=1)

    def _room(self) -> float:
        return float("inf")

    def _share(self, features: Features) -> Any:
        """Send them once, to every worker, so that they outlive any one of them."""
        if features not in self._shared:
            (self._shared[features],) = self.client.scatter([features], broadcast=True, hash=False)
        return self._shared[features]
