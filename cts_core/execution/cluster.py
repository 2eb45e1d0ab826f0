"""The same tasks on a Dask cluster. Workers need CTS and nothing else: only the coordinator reads and writes files."""

import copy
import logging
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from importlib.metadata import version
from typing import Any, Self
from urllib.parse import urlsplit

import joblib

from cts_core import __version__
from cts_core.errors import InputError
from cts_core.execution.workers import Parallel, Task, Workers
from cts_core.features.base import Features

_PATIENCE = 5
"""Seconds to wait for the scheduler, and then for its first worker."""
_RESTART = 60
"""Seconds to wait for a worker to come back, once all have been lost."""


class _Remote(Parallel):
    def _initialize_backend(self) -> int:
        """Given a single worker, joblib would do the work here instead."""
        return max(2, super()._initialize_backend())


class Cluster(Workers):
    def __init__(self, address: str) -> None:
        super().__init__()
        self.address = address if "://" in address else f"tcp://{address}"
        self._shared: dict[Features, Any] = {}
        self._check_at = 0.0

    def __enter__(self) -> Self:
        try:
            parts = urlsplit(self.address)
            assert parts.scheme in ("tcp", "tls") and parts.hostname and parts.port
        except (AssertionError, ValueError):
            raise InputError(f"The cluster's address '{self.address}' is not like tls://HOST:8786.") from None
        if parts.scheme != "tls" and parts.hostname not in ("localhost", "127.0.0.1", "::1"):
            raise InputError(f"Patient data would cross the network to {self.address} unencrypted. Use tls://.")
        try:
            from distributed import Client, Security
        except ImportError:
            raise InputError('A cluster needs Dask. Install it with: pip install "dask[distributed]"') from None
        if parts.scheme == "tls" and not Security().get_connection_args("client")["ssl_context"]:
            names = ", ".join(
                f"DASK_DISTRIBUTED__COMM__TLS__{end}" for end in ("CA_FILE", "CLIENT__CERT", "CLIENT__KEY")
            )
            raise InputError(f"The cluster at {self.address} needs certificates. Name their files in {names}.")
        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # Its failures are explained below.
        self.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", r"Sending large graph|\d+ tasks")
        try:
            self.client = self.enter_context(Client(self.address, timeout=_PATIENCE, set_as_default=False))
            self.client.wait_for_workers(1, _PATIENCE)
            versions = set(self.client.run(version, "clinical-transfer-studies", on_error="return").values())
        except OSError as error:
            advice = "Check the address, the certificates, and that a scheduler and a worker are running."
            raise InputError(f"The cluster at {self.address} cannot be used: {error}. {advice}") from None
        if versions != {__version__}:
            raise InputError(f"Every worker of the cluster needs CTS {__version__}. Install it, and restart them.")
        self.count = sum(self.client.nthreads().values())
        return self

    def warm_up(self, libraries: list[str]) -> None:
        """A cluster's workers outlive a study, and keep their imports."""

    def spread(self, tasks: Iterator[Task | None], tick: Callable[[], None]) -> Iterator[Any]:
        from distributed.comm import CommClosedError

        def check_and_tick() -> None:
            if time.monotonic() > self._check_at:
                self._check()
            tick()

        try:
            yield from super().spread(tasks, check_and_tick)
        except Exception as error:
            if isinstance(error, CancelledError | CommClosedError) or self.client.status != "running":
                raise self._lost() from error
            raise

    def _check(self) -> None:
        """Dask gives a dead worker's tasks to another, but joblib would wait for ever on one that is beyond help."""
        self._check_at = time.monotonic() + 1
        states = {future.status for future in list(self.client.futures.values())}
        with suppress(OSError):
            if self.client.status == "running" and not states & {"error", "cancelled"}:
                self.client.wait_for_workers(1, _RESTART)
                return
        raise self._lost()

    def _lost(self) -> OSError:
        advice = "Once it is back, run the study again to resume it."
        return OSError(f"The cluster at {self.address} lost its scheduler or too many workers. {advice}")

    def _parallel(self) -> Parallel:
        with joblib.parallel_config("dask", client=self.client):
            return _Remote(-1, return_as="generator_unordered", batch_size=1)

    def _room(self) -> float:
        return float("inf")

    def _share(self, features: Features) -> Any:
        """Send them once. The scheduler keeps them, as it would not if scattered, so they outlive any worker."""
        if features not in self._shared:
            self._shared[features] = self.client.submit(copy.copy, features, pure=False)
        return self._shared[features]
