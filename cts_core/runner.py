"""Running a study: check it, make its fits, and store its results. The pages, the CLI and the API all call `run`."""

import dataclasses
import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from cts_core.errors import as_path
from cts_core.execution import cache
from cts_core.execution.cluster import Cluster
from cts_core.execution.workers import drop_spare, local_workers
from cts_core.review import review
from cts_core.studies import shift
from cts_core.studies.audit import require_predictors
from cts_core.studies.describe import describe
from cts_core.studies.design import Design, design
from cts_core.studies.drift.description import describe_unchanged
from cts_core.studies.fetched import fetched_study, stored_study, storing, write_repeat
from cts_core.studies.folder import RunFolder
from cts_core.studies.identity import Identity
from cts_core.studies.output import Output
from cts_core.studies.progress import Progress, notebook_bar
from cts_core.studies.recalibration import possible_models
from cts_core.studies.results import Results, store_resampled_scores
from cts_core.studies.run_files import STATUS, RunFiles
from cts_core.studies.schedule import Schedule
from cts_core.studies.status import Status
from cts_core.studies.study import Study
from cts_core.studies.workload import needs_no_workers, trains_nothing
from cts_core.tasks import task_of

_TICK = 0.1
"""Seconds between two reports of progress."""
_FIRST_WRITE = 5
"""Seconds before partial results are first written, unless the verdict is ready. A short study needs none."""
_WRITING_SHARE = 0.03
"""The most of a run's time that goes on rewriting partial results, which takes longer as they grow."""


class _Cancelled(Exception):
    pass


def run(
    study: Study | str | Path,
    out: str | Path | None = None,
    progress: Progress | None = None,
    cluster: str | None = None,
    *,
    replace: bool = False,
) -> Results:
    """Train and score a study. Running it again resumes it, and other methods, fractions or repeats are added to it.

    Finished results in `out` stay as they are until the new ones are complete, whatever stops the run. A short study
    runs in this process, and a longer one in worker processes.

    Args:
        study: A `Study`, or the path of a study file.
        out: The folder for the results. Other files in it are left alone. Without one, nothing is written to disk.
            What the study reads from a database is stored there too.
        progress: Called a few times a second with a `Status`, which has the `state`, the `step`, and how many fits
            are `done` of the `total`. The last one says how the run ended. By default, a notebook shows a progress bar.
        cluster: The address of a Dask scheduler. Its workers then make the fits, and receive patient data.
        replace: Overwrite the finished results in `out`. Without it, a different study or changed data are refused.

    Returns:
        The results in `out`. After a cancel, those are the earlier finished ones, or else the partial ones.

    Raises:
        DataError: Something about the data must be settled first. Its `issues` each have keys that do so.
        InputError: Any other mistake.

    Examples:
        >>> cohort = cts.Cohort(stays=patients, variables=["age", "lactate"])
        >>> study = cts.Study(methods=["linear"], cohort=cohort, target={"outcomes": ["died"]})
        >>> cts.run(study.with_(protocol={"fractions": [0.5, 1], "repeats": 1})).verdict().answer
        'local'
    """
    study = study if isinstance(study, Study) else Study.load(study)
    folder = RunFiles() if out is None else RunFolder(as_path(out, "`out`"))
    study = fetched_study(study)
    if not study.cohort.names_predictors and (replace or not _took_every_column(folder)):
        with _cache_for(study, out):
            require_predictors(study)
    with folder.claimed(study.files()), storing(folder):
        study = stored_study(study, folder)
        with _cache_for(study, out), nullcontext(progress) if progress else notebook_bar() as show:
            return _Run(study, folder, show, replace).run(cluster)


def _cache_for(study: Study, out: str | Path | None) -> AbstractContextManager[None]:
    return cache.in_memory() if out is None or study.in_memory() else nullcontext()


def _took_every_column(folder: RunFiles) -> bool:
    """Whether the folder holds a run that named no predictors. A study that continues it need not name any either."""
    earlier = Identity.stored_in(folder)
    return earlier is not None and not earlier.study.cohort.names_predictors


class _Run:
    """One call of `run`, from the check of its data to the commit of its results."""

    def __init__(self, study: Study, folder: RunFiles, progress: Progress, replace: bool) -> None:
        self.study = study
        self.folder = folder
        self.progress = progress
        self.replace = replace
        self.status = Status()
        self.next_tick = 0.0
        self.next_write = time.monotonic() + _FIRST_WRITE
        self.is_first = not folder.finished()
        """Whether the folder has no finished results yet."""
        self.stores_status = self.is_first
        """Whether the status goes to disk. A study that is refused must leave a finished one untouched."""

    def run(self, cluster: str | None) -> Results:
        try:
            self._report(step="Reading and checking the data")
            if trains_nothing(self.study):
                drop_spare()
            with Cluster(cluster) if cluster else local_workers(needs_no_workers(self.study)) as self.workers:
                self._train()
            return self._finish()
        except (_Cancelled, KeyboardInterrupt) as stop:
            self._report(state="cancelled", step="Cancelled", seconds_left=None)
            if isinstance(stop, KeyboardInterrupt):
                raise
            return Results(self.folder.path)
        except Exception as error:
            failure = Status.failed(error)
            if self.stores_status:
                self.folder.report(failure)
            if isinstance(error, OSError | MemoryError):
                raise OSError(failure.message) from error
            raise

    def _train(self) -> None:
        methods = [self.study.suited(self.study.method(name)) for name in self.study.methods]
        trained = [method for method in methods if method.learns or self.study.trains_a_source]
        self.workers.warm_up([library for method in trained for library in method.libraries])
        reviewed = review(self.study, self._design)
        may_continue = reviewed.design and reviewed.stops and not self.replace
        if may_continue and self.identity.was_begun_in(self.folder, self.study):
            reviewed = reviewed.as_begun()
        plan = reviewed.passed()
        self.task = task_of(plan.study)
        self.folder.prepare(plan.target.outcomes, possible_models(plan))
        write_repeat(plan.study, self.folder)
        self.stores_status = True
        self._report(step="Preparing features")
        self.schedule = Schedule(plan)
        self.scheduler = self.schedule.scheduler
        self.workers.add(self.scheduler.new_tasks())
        self.output = Output(self.folder.draft, plan, self.schedule.cells)
        self.output.begin(reviewed.findings, describe(plan) | shift.describe(plan))
        self._tick()
        for result in self.workers.results(self._tick):
            self.scheduler.record(result)
            self.workers.add(self.scheduler.new_tasks())
            self._tick()

    def _design(self, study: Study) -> Design:
        """The study's design, together with the methods, fractions and repeats that the folder has already finished."""
        plan = design(study)
        self.identity = Identity.of(plan)
        if self.is_first or self.replace:
            return plan
        combined = self.identity.extending(self.folder, study)
        if combined != study:
            plan = design(combined)
            self.identity = Identity.of(plan)
        return plan

    def _tick(self) -> None:
        """Score and write the fits that have come in, report progress, and stop if the user has cancelled."""
        cancelled = self.folder.cancelled()
        if time.monotonic() < self.next_tick and not cancelled:
            return
        had_verdict = self.output.curves.has_verdict
        self.output.curves.score()
        now = time.monotonic()
        if now >= self.next_write or cancelled or self.output.curves.has_verdict != had_verdict:
            self.output.curves.write()
            if self.is_first:
                self.folder.preview()
            seconds_writing = time.monotonic() - now
            self.next_write = now + seconds_writing / _WRITING_SHARE
        done, total, seconds = self.scheduler.progress()
        step = self.scheduler.step()
        self._report(step=step, done=done, total=total, seconds_left=seconds and seconds / self.workers.count)
        self.next_tick = time.monotonic() + _TICK
        if cancelled:
            raise _Cancelled

    def _finish(self) -> Results:
        self._report(step="Writing the results", done=self.status.total, seconds_left=None)
        self.output.finish(describe_unchanged(self.schedule.design, self.schedule))
        self.task.finish(Results(self.folder.draft))
        finished = dataclasses.replace(self.status, state="finished", step="Finished")
        finished.write(self.folder.draft / STATUS)
        store_resampled_scores(self.output.results.record)
        self.scheduler.cache.trim()
        self.folder.commit(self.identity.as_written())
        self.stores_status = False
        self._report(state="finished", step="Finished")
        results = Results(self.folder.path)
        results.record.unsaved = self.output.unsaved
        if self.study.in_memory():  # No file holds its DataFrames and estimators.
            results.record.study = self.schedule.design.study
        return results

    def _report(self, **changes: Any) -> None:
        self.status = dataclasses.replace(self.status, **changes)
        if self.stores_status:
            self.folder.report(self.status)
        self.progress(self.status)
