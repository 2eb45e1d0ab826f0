"""The one runner, behind the pages, the CLI and the API."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from cts_core.errors import InputError
from cts_core.studies import shift, workers
from cts_core.studies.audit import audit, stop_on
from cts_core.studies.batches import grouped, together
from cts_core.studies.describe import describe
from cts_core.studies.design import design
from cts_core.studies.jobs import Status
from cts_core.studies.output import Output
from cts_core.studies.results import Results
from cts_core.studies.schedule import Cell, Schedule
from cts_core.studies.study import Study

Progress = Callable[[Status], None]


class _Cancelled(Exception):
    pass


def run(study: Study | str | Path, out: str | Path, progress: Progress | None = None) -> Results:
    """Run the study into the folder `out`. Running it again resumes it: no finished fit is repeated."""
    study, folder = study if isinstance(study, Study) else Study.load(study), Path(out)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=2)
    except Timeout:
        raise InputError(f"A study is already running in {folder}. Wait for it, or choose another folder.") from None
    with lock:
        _Run(study, folder, progress).run()
    return Results(folder)


class _Run:
    def __init__(self, study: Study, folder: Path, progress: Progress | None) -> None:
        self.study, self.folder, self.progress = study, folder, progress
        self.status, self.publish_at = Status(), 0.0

    def run(self) -> None:
        try:
            self._train()
        except _Cancelled:
            (self.folder / "cancel").unlink(missing_ok=True)
            self._report(state="cancelled", step="Cancelled", seconds_left=None)
        except (InputError, OSError) as error:
            self._report(state="failed", step="Stopped", seconds_left=None, message=str(error))
            raise

    def _train(self) -> None:
        self._report(step="Reading and checking the data")
        plan = design(self.study)
        stop_on(findings := audit(plan))
        self._report(step="Preparing features")
        self.schedule = schedule = Schedule(plan)
        self.output = Output(self.folder, plan, schedule.cells)
        self.output.begin(findings, describe(plan) | shift.describe(plan))
        self.started, self.settled = time.monotonic(), None

        # While the source models train, the other cores start on the small fractions that need none.
        cells = sorted(schedule.cells, key=lambda cell: cell.fraction)
        free = [cell for cell in cells if all(key in schedule.models for key in cell.origins.values())]
        early = set(free[: (len(free) + 1) // 2]) if schedule.pretraining else set()
        self._work(list(schedule.pretraining), [cell for cell in cells if cell in early])
        self._work([], [cell for cell in cells if cell not in early])

        self._report(step="Writing the results", seconds_left=None)
        self.output.finish()
        Results(self.folder).prepare()
        self._report(state="finished", step="Finished", done=self.status.total)

    def _work(self, origins: list[str], cells: Sequence[Cell]) -> None:
        groups = grouped(self.schedule.batches(cells))
        tasks = [*(self.schedule.pretraining[key] for key in origins), *(partial(together, each) for each in groups)]
        self._advance("Training on the source" if origins else "Training")
        with closing(workers.spread(tasks)) as results:
            for position, result in results:
                if position < len(origins):
                    self.schedule.pretrained(origins[position], result)
                else:
                    for batch, made in zip(groups[position - len(origins)], result, strict=True):
                        self.schedule.finished(batch, made)
                self._advance(self.status.step)

    def _advance(self, step: str) -> None:
        if (now := time.monotonic()) >= self.publish_at:
            self.output.publish()
            self.publish_at = time.monotonic() + max(1, 10 * (time.monotonic() - now))
        fits = [
            (repeat in cell.made, 500 + len(rows))
            for cell in self.schedule.cells
            for repeat, rows in enumerate(cell.rows)
        ]
        work_done, work = sum(cost for made, cost in fits if made), sum(cost for _, cost in fits)
        if self.settled is None:
            self.settled = work_done
        pace = (now - self.started) / (work_done - self.settled) if work_done > self.settled else None
        left = pace and pace * (work - work_done)
        self._report(step=step, done=sum(made for made, _ in fits), total=len(fits), seconds_left=left)
        if (self.folder / "cancel").exists():
            self.output.publish()
            raise _Cancelled

    def _report(self, **changes: object) -> None:
        self.status = replace(self.status, **changes)  # type: ignore[arg-type]
        self.status.write(self.folder)
        if self.progress:
            self.progress(self.status)
