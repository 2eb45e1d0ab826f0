"""Where things live on disk, and how they are written."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import platformdirs

from cts_core.errors import InputError
from cts_core.memory_path import AnyPath, MemoryPath

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries app.py, pages/ and assets/ inside the package; a checkout has them beside it.
APP_ROOT = _PACKAGE / "_app" if (_PACKAGE / "_app").is_dir() else _PACKAGE.parent
ASSETS = APP_ROOT / "assets"
PATIENCE = 5.0
"""Seconds to wait for another program to close a file."""
T = TypeVar("T")


def home() -> Path:
    """The workspace, which holds patient data and so is readable by its owner alone."""
    folder = Path(os.environ.get("CTS_HOME") or platformdirs.user_data_dir("cts")).expanduser().resolve()
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    return folder


def retrying(operation: Callable[[], T]) -> T:
    """Repeat a file operation while it is denied. Windows cannot replace or delete a file that a reader has open."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return operation()
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.02)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it exists."""
    try:
        retrying(lambda: shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True))
    except PermissionError as error:
        raise InputError(
            f"{error.filename} cannot be deleted: it is open in another program, or read-only. Close it, and try again."
        ) from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a private scratch file that replaces `path` on success, so that nobody reads half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".partial")
    os.close(handle)
    scratch = Path(name)
    try:
        yield scratch
        retrying(lambda: scratch.replace(path))
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: AnyPath, content: bytes) -> None:
    """Replace the file in one step with this content."""
    if isinstance(path, MemoryPath):
        path.write_bytes(content)
        return
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: AnyPath, text: str) -> None:
    """As `write_bytes`, in UTF-8 and with the line endings as they are."""
    write_bytes(path, text.encode())
