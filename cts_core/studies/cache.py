"""What has been computed, kept under a key that names all that the computation saw."""

import hashlib
import mmap
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import joblib

from cts_core import __version__
from cts_core.data.cohort import Cohort
from cts_core.parts import digest
from cts_core.storage import home, replacing

T = TypeVar("T")
_SEAL = 32
"""An entry ends in the SHA-256 of the rest."""
_MAPPED = 4_000_000


class Cache:
    """The entries derived from these cohorts. They are the workspace's own, and never come from elsewhere."""

    def __init__(self, *cohorts: Cohort) -> None:
        self.folder = home() / "cache" / "+".join(sorted({_tag(cohort) for cohort in cohorts}))

    def get(self, key: str) -> Any:
        """The entry, with large arrays mapped from disk; None if it is absent or damaged."""
        path = self._path(key)
        if not path.is_file() or (size := path.stat().st_size) <= _SEAL:
            return None
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if hashlib.sha256(memoryview(content)[:-_SEAL]).digest() != content[-_SEAL:]:
                return None
        return joblib.load(path, mmap_mode="r" if size > _MAPPED else None)

    def put(self, key: str, value: Any) -> None:
        with replacing(self._path(key)) as scratch:
            joblib.dump(value, scratch)
            with scratch.open("r+b") as file:
                file.write(hashlib.file_digest(file, "sha256").digest())

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}-{__version__}"

    def keep(self, key: str, compute: Callable[[], T]) -> T:
        if (value := self.get(key)) is None:
            self.put(key, value := compute())
        return value


def forget(cohort: Cohort) -> None:
    """Remove all that was derived from the cohort."""
    for folder in (home() / "cache").glob(f"*{_tag(cohort)}*"):
        shutil.rmtree(folder)


def _tag(cohort: Cohort) -> str:
    return digest(str(cohort.stays.resolve()))[:16]
