"""The one runner, behind the pages, the CLI and the API."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cts_core.errors import InputError
from cts_core.execution.cluster import Cluster
from cts_core.execution.workers import Workers
from cts_core.studies import shift
from cts_core.studies.audit import audit, stop_on
from cts_core.studies.describe import describe
from cts_core.studies.design import design
from cts_core.studies.output import Output, claim
from cts_core.studies.results import Results
from cts_core.studies.schedule import Schedule
from cts_core.studies.status import Status, record_failure
from cts_core.studies.study import Study

Progress = Callable[[Status], None]
_TICK = 0.25
"""Seconds between two reports of progress."""


class _Cancelled(Exception):
    pass


def run(
    study: Study | str | Path, out: str | Path, progress: Progress | None = None, cluster: str | None = None
) -> Results:
    """Run the study into the folder `out`. Running it again resumes it: no finished fit is repeated.

    `cluster` is the address of a Dask scheduler. Its workers then make the fits, and receive patient data.
    """
    study, folder = study if isinstance(study, Study) else Study.load(study), Path(out)
    claim(folder, study)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=2)
    except Timeout:
        raise InputError(f"A study is already running in {folder}. Wait for it, or choose another folder.") from None
    with lock:
        _Run(study, folder, progress).run(cluster)
    return Results(folder)


class _Run:
    def __init__(self, study: Study, folder: Path, progress: Progress | None) -> None:
        self.study, self.folder, self.progress = study, folder, progress
        self.status, self.tick_at, self.write_at = Status(), 0.0, 0.0

    def run(self, cluster: str | None) -> None:
        try:
            (self.folder / "cancel").unlink(missing_ok=True)
            self._report(step="Reading and checking the data")
            with Cluster(cluster) if cluster else Workers() as self.workers:
                self._train()
            self._finish()
        except (_Cancelled, KeyboardInterrupt) as stop:
            self._report(state="cancelled", step="Cancelled", seconds_left=None)
            if isinstance(stop, KeyboardInterrupt):
                raise
        except Exception as error:
            message = record_failure(self.folder, error)
            if isinstance(error, OSError | MemoryError):
                raise OSError(message) from error
            raise

    def _train(self) -> None:
        self.workers.warm_up([each for name in self.study.methods for each in self.study.method(name).libraries])
        plan = design(self.study)
        stop_on(findings := audit(plan))
        self._report(step="Preparing features")
        self.schedule = Schedule(plan)
        results = self.workers.spread(self.schedule.tasks(), self._tick) if self.schedule.unfinished else ()
        self.output = Output(self.folder, plan, self.schedule.cells)
        self.output.begin(findings, describe(plan) | shift.describe(plan))
        self._tick()
        for result in results:
            self.schedule.finished(result)
            self._tick()

    def _tick(self) -> None:
        """Show what is new, and heed a cancel."""
        cancelled, now = (self.folder / "cancel").exists(), time.monotonic()
        if now < self.tick_at and not cancelled:
            return
        self.output.score()
        if (scored := time.monotonic()) >= self.write_at or cancelled:
            self.output.write()
            self.write_at = scored + 30 * (time.monotonic() - scored)  # Rewriting takes longer as the files grow.
        done, total, seconds = self.schedule.progress()
        step = "Training on the source" if self.schedule.pretraining else "Training"
        self._report(step=step, done=done, total=total, seconds_left=seconds and seconds / self.workers.count)
        self.tick_at = time.monotonic() + _TICK
        if cancelled:
            raise _Cancelled

    def _finish(self) -> None:
        self._report(step="Writing the results", done=self.status.total, seconds_left=None)
        self.output.finish()
        Results(self.folder).prepare()
        self.schedule.cache.trim()
        self._report(state="finished", step="Finished")

    def _report(self, **changes: Any) -> None:
        self.status = replace(self.status, **changes)
        self.status.write(self.folder)
        if self.progress:
            self.progress(self.status)
