"""The cohorts and runs that the dashboard keeps between visits, each in a folder of the workspace."""

import json
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from cts_core.data.cohort import Cohort
from cts_core.errors import InputError
from cts_core.execution import cache
from cts_core.storage import home, replacing
from cts_core.studies.study import Study
from cts_core.workspace import jobs

FORMAT = 1
_ENTRY = "entry.json"
_FILE_KEYS = ("stays", "events")


@dataclass(frozen=True)
class Stored:
    folder: Path
    name: str
    created: datetime

    @property
    def key(self) -> str:
        """A lasting identifier, safe in a path or an address."""
        return self.folder.name

    def _write(self, **fields: Any) -> None:
        if not self.folder.is_dir():
            raise InputError(f"'{self.name}' has been deleted.")
        entry = {"format": FORMAT, "name": self.name, "created": self.created.isoformat(), **fields}
        with replacing(self.folder / _ENTRY) as scratch:
            scratch.write_text(json.dumps(entry, indent=1), "utf-8")


@dataclass(frozen=True)
class StoredCohort(Stored):
    cohort: Cohort
    simulated: bool = False
    confirmed: bool = False
    """Whether the user has agreed to the columns' roles."""

    def update(self, **changes: Any) -> "StoredCohort":
        """Store a new `name`, `cohort` or `confirmed`."""
        stored = replace(self, **changes)
        values = stored.cohort.as_written()
        values |= {key: _portable(Path(values[key]), self.folder) for key in _FILE_KEYS if key in values}
        with jobs.workspace_lock():
            stored._write(cohort=values, simulated=stored.simulated, confirmed=stored.confirmed)
            if stored.cohort.stays != self.cohort.stays:
                cache.forget(self.cohort)
        return stored

    def runs(self) -> list["StoredRun"]:
        """The runs that learnt from this cohort: as the target, as the source, or through such a run's model."""
        return [run for run in runs() if self.key in run.inherits or _reads(run.study, self.folder, self.cohort.stays)]

    def delete(self) -> None:
        """Remove the cohort with its runs, their models, and all that was cached. Files opened by path stay."""
        with jobs.workspace_lock():
            for run in self.runs():  # Newest first, so a model's borrowers stop before it goes.
                run.delete()
            cache.forget(self.cohort)
            _remove(self.folder)


@dataclass(frozen=True)
class StoredRun(Stored):
    study: Study
    inherits: list[str]
    """The keys of the cohorts behind a model that it borrows from another run, which may be deleted before them."""

    def status(self) -> jobs.Status:
        return jobs.status(self.folder)

    def resume(self) -> None:
        """Queue whatever has not been fitted yet."""
        with jobs.workspace_lock():
            self._write(inherits=self.inherits)
            jobs.start(self.folder)

    def cancel(self) -> None:
        jobs.cancel(self.folder)

    def rename(self, name: str) -> "StoredRun":
        renamed = replace(self, name=name)
        with jobs.workspace_lock():
            renamed._write(inherits=self.inherits)
        return renamed

    def extend(self, fractions: Iterable[float] = (), methods: Iterable[str] = ()) -> "StoredRun":
        """Add fractions or methods, and train only those."""
        with jobs.workspace_lock():
            run = find_run(self.key)  # Another tab may have extended it meanwhile.
            study = run.study.with_(
                protocol=run.study.protocol.with_(fractions=[*run.study.protocol.fractions, *fractions]),
                methods=list(dict.fromkeys([*run.study.methods, *methods])),
            )
            if study.model_dump() != run.study.model_dump():
                jobs.stop(self.folder)
                run = replace(run, study=study)
                run._write_study()
            run.resume()
        return run

    def delete(self) -> None:
        """Stop the run and remove its predictions, scores and models."""
        with jobs.workspace_lock():
            jobs.stop(self.folder)
            for model in self.folder.glob("models/*/*.cts"):
                cache.forget(model)
            _remove(self.folder)

    def _write_study(self) -> None:
        with replacing(self.folder / jobs.STUDY_FILE) as scratch:
            scratch.write_text(self.study.relocated(lambda path: _portable(path, self.folder)).to_toml(), "utf-8")


def add_cohort(
    name: str, fill: Callable[[Path], Cohort], simulated: bool = False, confirmed: bool = False
) -> StoredCohort:
    """Store a cohort. `fill` puts its files into the new folder that it is given, and describes them."""
    folder = _new_folder("cohorts")
    try:
        return StoredCohort(folder, name, datetime.now(), fill(folder), simulated, confirmed).update()
    except BaseException:
        shutil.rmtree(folder)
        raise


def save_upload(folder: Path, name: str, content: bytes) -> Path:
    """Keep an uploaded file in a cohort's folder, under as much of its own name as is safe in any path."""
    safe = re.sub(r"[^\w.\- ]", "_", re.split(r"[/\\]", name)[-1]).strip(". ")[-60:] or "upload"
    path = folder / secrets.token_hex(3) / safe  # Two uploads may share a name.
    with replacing(path) as scratch:
        scratch.write_bytes(content)
    return path


def add_model(name: str, content: bytes) -> Path:
    """Keep an uploaded model file. The same file again is kept once."""
    kept = (path for path in models() if path.stat().st_size == len(content) and path.read_bytes() == content)
    return next(kept, None) or save_upload(home() / "models", str(Path(name).with_suffix(".cts")), content)


def models() -> list[Path]:
    """The uploaded model files, newest first."""
    return sorted(home().glob("models/*/*.cts"), key=lambda path: -path.stat().st_mtime)


def start_run(study: Study, name: str = "") -> StoredRun:
    """Store a study and train it in the background. The same study again is the same run, resumed."""
    study = study.relocated(os.path.abspath)
    with jobs.workspace_lock():
        run = next((run for run in runs() if run.study.model_dump() == study.model_dump()), None)
        if run is None:
            inherits = [each.key for each in cohorts() if _reads(study, *(lender.folder for lender in each.runs()))]
            name = name or ", ".join(study.target.outcomes)
            run = StoredRun(_new_folder("runs"), name, datetime.now(), study, inherits)
            run._write_study()
        run.resume()
    return run


def cohorts() -> list[StoredCohort]:
    """The stored cohorts, newest first."""
    return _readable("cohorts", find_cohort)


def runs() -> list[StoredRun]:
    """The stored runs, newest first."""
    return _readable("runs", find_run)


def find_cohort(key: str) -> StoredCohort:
    entry = _read("cohorts", key)
    values = entry["cohort"]
    values |= {key: os.path.normpath(entry["folder"] / values[key]) for key in _FILE_KEYS if key in values}
    entry["cohort"] = Cohort.parse(values, f"the stored cohort '{entry['name']}'")
    return StoredCohort(**entry)


def find_run(key: str) -> StoredRun:
    entry = _read("runs", key)
    return StoredRun(**entry, study=Study.load(entry["folder"] / jobs.STUDY_FILE))


def unreadable() -> list[str]:
    """Why some stored cohorts or runs are not listed: one message each."""
    problems: list[str] = []
    _readable("cohorts", find_cohort, problems.append)
    _readable("runs", find_run, problems.append)
    return problems


def _readable(kind: str, find: Callable[[str], Any], complain: Callable[[str], None] = lambda _: None) -> list[Any]:
    found = []
    for entry in home().glob(f"{kind}/*/{_ENTRY}"):
        try:
            found.append(find(entry.parent.name))
        except InputError as error:
            complain(str(error))
    return sorted(found, key=lambda stored: stored.created, reverse=True)


def _read(kind: str, key: str) -> dict[str, Any]:
    folder = home() / kind / key
    if not (key.isalnum() and (folder / _ENTRY).is_file()):
        raise InputError(f"This {kind[:-1]} is not in the workspace: it may have been deleted.")
    try:
        entry = json.loads((folder / _ENTRY).read_text("utf-8"))
        version, created = entry.pop("format"), datetime.fromisoformat(entry["created"])
    except (OSError, ValueError, KeyError):
        raise InputError(f"{folder / _ENTRY} is damaged. Delete that folder and add the {kind[:-1]} again.") from None
    if version != FORMAT:
        raise InputError(f"{folder} has format {version}, but this CTS reads format {FORMAT}. Upgrade CTS to open it.")
    return entry | {"folder": folder, "created": created}


def _reads(study: Study, *places: Path) -> bool:
    return any(path.is_relative_to(place) for path in study.files() for place in places)


def _new_folder(kind: str) -> Path:
    folder = home() / kind / secrets.token_hex(6)
    folder.mkdir(parents=True)
    return folder


def _portable(path: Path, folder: Path) -> str:
    """Relative inside the workspace, so that the workspace can be moved or restored elsewhere."""
    return os.path.relpath(path, folder) if path.is_relative_to(home()) else str(path.absolute())


def _remove(folder: Path) -> None:
    """The entry goes last: what an interruption leaves behind stays listed, and can be deleted again."""
    for path in folder.glob("*"):
        if path.is_dir():
            shutil.rmtree(path)
        elif path.name not in (_ENTRY, jobs.STUDY_FILE):
            path.unlink()
    if folder.exists():
        shutil.rmtree(folder)
