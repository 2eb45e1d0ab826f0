"""Where a run stands: its status.json."""

import errno
import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from cts_core.errors import InputError
from cts_core.storage import replacing


@dataclass(frozen=True)
class Status:
    """Where a run stands: the content of its status.json."""

    state: Literal["queued", "running", "finished", "cancelled", "failed", "interrupted"] = "running"
    step: str = "Starting"
    done: int = 0
    total: int = 0
    seconds_left: float | None = None
    message: str = ""

    @property
    def active(self) -> bool:
        return self.state in ("queued", "running")

    @property
    def share_done(self) -> float:
        return self.done / self.total if self.total else 0.0

    def write(self, folder: Path) -> None:
        with replacing(folder / "status.json") as scratch:
            scratch.write_text(json.dumps(asdict(self)), "utf-8")


def record_failure(folder: Path, error: Exception) -> str:
    """Say in the run's status why it stopped, and return that."""
    resume = "run the study again: no finished fit is repeated."
    if isinstance(error, MemoryError):
        message = f"Memory ran out. Close other programs or set CTS_WORKERS lower, then {resume}"
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        message = f"The disk is full. Free some space, then {resume}"
    elif isinstance(error, InputError | OSError):
        message = str(error)
    else:
        message = f"An unexpected error stopped training ({type(error).__name__}). A job's job.log has the details."
    with suppress(OSError):  # In place, since a full disk has no room for a second copy.
        (folder / "status.json").write_text(json.dumps(asdict(Status("failed", "Stopped", message=message))), "utf-8")
    return message
