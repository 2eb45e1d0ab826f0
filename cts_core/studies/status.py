"""The progress of a run, as the dashboard and the command line show it."""

import errno
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import TypeAdapter

from cts_core.errors import InputError
from cts_core.storage import retrying, write_text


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

    @classmethod
    def failed(cls, error: Exception) -> Self:
        """The status of a run that this error stopped."""
        resume = "run the study again: no finished fit is repeated."
        if isinstance(error, MemoryError):
            message = f"Memory ran out. Close other programs or set CTS_WORKERS lower, then {resume}"
        elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            message = f"The disk is full. Free some space, then {resume}"
        elif isinstance(error, InputError | OSError):
            message = str(error)
        else:
            kind = type(error).__name__
            message = f"An unexpected error stopped training ({kind}). A job's job.log has the details."
        return cls("failed", "Stopped", message=message)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            content = retrying(path.read_bytes)
            if "state" in json.loads(content):
                return TypeAdapter(cls).validate_json(content)
        except (OSError, ValueError, TypeError):
            pass
        raise damaged(path)

    def write(self, path: Path) -> None:
        write_text(path, self.to_json())

    def to_json(self) -> str:
        return json.dumps(asdict(self))


def damaged(path: Path) -> InputError:
    """The error for a file of a run that is missing or cannot be read."""
    fault = "damaged" if path.exists() else "missing"
    return InputError(f"{path} is {fault}. Restore it from a backup, or run the study again to write it anew.")
