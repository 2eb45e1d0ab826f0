"""The progress of a run, as the dashboard and the command line show it."""

import errno
import json
from dataclasses import asdict, dataclass
from typing import Literal, Self

from pydantic import TypeAdapter

from cts_core.errors import InputError
from cts_core.memory_path import AnyPath
from cts_core.messages import Message
from cts_core.storage import retrying, write_text


@dataclass(frozen=True)
class Status:
    """Where a run stands: the content of its status.json."""

    state: Literal["queued", "running", "finished", "cancelled", "failed", "interrupted"] = "running"
    step: str = "Starting"
    done: int = 0
    total: int = 0
    seconds_left: float | None = None
    message: Message = Message()
    """Why it failed or was interrupted."""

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
            message = Message("Memory ran out. Close other programs or set CTS_WORKERS lower, then", resume)
        elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            message = Message("The disk is full. Free some space, then", resume)
        elif isinstance(error, InputError | OSError):
            message = Message.of(error)
        else:
            message = Message(
                "An unexpected error stopped training ({kind}). A job's job.log has the details.",
                kind=type(error).__name__,
            )
        return cls("failed", "Stopped", message=message)

    @classmethod
    def read(cls, path: AnyPath) -> Self:
        try:
            content = json.loads(retrying(path.read_bytes))
            if "state" in content:
                if "typed_message" in content:
                    content["message"] = content["typed_message"]
                return TypeAdapter(cls).validate_python(content)
        except (OSError, ValueError, TypeError):
            pass
        raise damaged(path)

    def write(self, path: AnyPath) -> None:
        write_text(path, self.to_json())

    def to_json(self) -> str:
        """`message` is in words, for whoever reads the file. Its typed values are beside it, for the pages."""
        typed = {"typed_message": self.message.to_json()} if self.message else {}
        return json.dumps(asdict(self) | typed)


def damaged(path: AnyPath) -> InputError:
    """The error for a file of a run that is missing or cannot be read."""
    fault = "damaged" if path.exists() else "missing"
    return InputError(f"{path} is {fault}. Restore it from a backup, or run the study again to write it anew.")
