"""The cohorts and runs that the dashboard keeps between visits, each in a folder of the workspace.

The two depend on each other: deleting a cohort deletes its runs, and an upload is kept while either reads it.
"""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path, PureWindowsPath
from typing import Any

from cts_core.data.cohort import Cohort
from cts_core.errors import InputError
from cts_core.execution import cache, loading
from cts_core.migrations import entries as migration
from cts_core.settings import casefolded
from cts_core.storage import home, remove, write_text
from cts_core.studies.audit import require_predictors
from cts_core.studies.folder import RunFolder
from cts_core.studies.identity import Identity, files_changed
from cts_core.studies.study import Study
from cts_core.workspace import answers, entries, jobs
from cts_core.workspace.entries import Stored

DEMO_NAME = "Simulated, {} stays"


@dataclass(frozen=True)
class Version:
    """A cohort as it was before the last change, or as a waiting change would make it."""

    cohort: Cohort
    simulated: bool = False
    is_export: bool = False
    """Whether it brings a newer export, about whose differences the user is asked."""
    answered: tuple[str, ...] = ()
    """The questions about those differences that are settled."""


@dataclass(frozen=True)
class StoredCohort(Stored):
    """A cohort with its previous version, and with the change that waits for the user's decision.

    All three are stored in one file, so a change is committed in one step.
    """

    cohort: Cohort
    simulated: bool = False
    confirmed: bool = False
    """Whether the user has agreed to the columns' roles. Until then there is no version to keep."""
    previous: Version | None = None
    waiting: Version | None = None
    revision: int = 0
    """Counts the changes that were committed or discarded. What was typed into a form belongs to one revision."""

    def update(self, **changes: Any) -> "StoredCohort":
        """Store new values of some fields, and remove the uploads that nothing needs any more."""
        with jobs.workspace_lock():
            earlier = find_cohort(self.key)  # Another tab may have changed it meanwhile.
            stored = replace(earlier, **changes)
            stored._save()
            _discard_unused(earlier.files() - stored.files())
        return stored

    def version(self, cohort: Cohort, is_export: bool = False) -> Version:
        """`cohort` as a later version of this one. With any new file, it no longer counts as simulated."""
        return Version(cohort, self.simulated and _files(cohort) <= _files(self.cohort), is_export)

    def commit(self, version: Version) -> "StoredCohort":
        """Make this version the cohort, and keep the present one as the previous.

        Raises `InputError`, and changes nothing, if it cannot be loaded or another tab has changed the cohort.
        """
        cohort = version.cohort
        present = casefolded(loading.load(cohort).variables)
        if any(name.casefold() not in present for name in cohort.ignore):  # A study would take it for a typing error.
            cohort = cohort.with_(ignore=[name for name in cohort.ignore if name.casefold() in present])
        with jobs.workspace_lock():
            self._require_current()
            return self.update(
                name=f"{self.name} (changed)" if self.is_demo else self.name,  # The next demo gets its own cohort.
                cohort=cohort,
                simulated=version.simulated,
                confirmed=True,
                previous=Version(self.cohort, self.simulated) if self.confirmed else None,
                waiting=None,
                revision=self.revision + 1,
            )

    def discard(self) -> "StoredCohort":
        """Drop the waiting change, with the files that it brought."""
        with jobs.workspace_lock():
            return self.update(waiting=None, revision=find_cohort(self.key).revision + 1)

    def delete_previous(self) -> "StoredCohort":
        """Remove the previous version, with the files that nothing else needs."""
        with jobs.workspace_lock():
            self._require_current()
            return self.update(previous=None)

    def lost_with(self, version: Version) -> list[Path]:
        """The uploads that committing this version would delete: those that only the previous version needs."""
        if not self.previous:
            return []
        needed = _files(self.cohort) | _files(version.cohort) | {path for run in runs() for path in run.study.files()}
        return sorted(path for path in _files(self.previous.cohort) - needed if path.is_relative_to(self.folder))

    @property
    def is_demo(self) -> bool:
        """Whether the demo runs on this cohort."""
        return self.simulated and bool(re.fullmatch(DEMO_NAME.format(r"[\d,]+( ward)?"), self.name))

    def files(self) -> set[Path]:
        """The files of all its versions."""
        others = [version.cohort for version in (self.previous, self.waiting) if version]
        return set().union(*map(_files, [self.cohort, *others]))

    def owns(self, cohort: Cohort) -> bool:
        """Whether a study's cohort is this one, with today's files or with earlier ones."""
        stays = cohort.files().get("stays")
        return stays is not None and (stays in self.files() or self.folder in stays.parents)

    def studies(self) -> list[Study]:
        """The studies whose target is this cohort, newest first."""
        return [run.study for run in runs() if self.owns(run.study.cohort)]

    def _require_current(self) -> None:
        """Refuse an irreversible step if the cohort has changed since this object was read."""
        now = find_cohort(self.key)
        if (now.revision, now.waiting) != (self.revision, self.waiting):
            raise InputError("This cohort has been changed in another tab meanwhile. Look at it again.")

    def _save(self) -> None:
        versions = {
            name: vars(version) | {"cohort": self._written(version.cohort)}
            for name, version in [("previous", self.previous), ("waiting", self.waiting)]
            if version
        }
        self._write(
            cohort=self._written(self.cohort),
            simulated=self.simulated,
            confirmed=self.confirmed,
            revision=self.revision,
            **versions,
        )

    def _written(self, cohort: Cohort) -> dict[str, Any]:
        return cohort.relocated(lambda path: entries.portable(path, self.folder)).as_written()

    def runs(self) -> list["StoredRun"]:
        """The runs that learnt from this cohort: as the target, as the source, or through such a run's model."""
        return [run for run in runs() if self.key in run.inherits or _reads(run.study, self.folder, *self.files())]

    def delete(self) -> None:
        """Remove the cohort with its runs, their models, and all that was cached. Files opened by path stay."""
        with jobs.workspace_lock():
            runs = self.runs()
            for run in runs:  # Newest first, so that no waiting job starts.
                run.cancel()
                jobs.stop(run.folder)
            # The data files go first. If another program holds one open, the deletion fails with the results intact.
            for path in find_cohort(self.key).files():
                cache.forget(path)
                if path.is_relative_to(self.folder):
                    remove(path)
            for run in runs:
                run.delete()
            entries.delete(self.folder)


@dataclass(frozen=True)
class StoredRun(Stored):
    study: Study
    inherits: list[str]
    """The keys of the cohorts behind a model that it borrows from another run, which may be deleted before them."""
    cohort_settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By the key of each stored cohort that it reads, its `answers.stored_settings` when the run started."""

    def study_to_repeat(self) -> Study:
        """The study with its own answers to the checks, but without the settings that came from its stored cohorts.

        The stored cohorts may have changed since, and a repeat must not bring back what was taken out of them.
        """
        values = self.study.as_written()
        for table in [values, values.get("source", {}), *values.get("sources", {}).values()]:
            stored = owner(Cohort.parse(table["cohort"])) if "cohort" in table else None
            if stored:
                table["cohort"] = answers.without_stored(table["cohort"], self.cohort_settings.get(stored.key, {}))
        return Study.recorded(values)

    def models(self) -> list[Path]:
        """The model files that it has left, by outcome, with that of `auto` first."""
        paths = self.folder.glob("models/*/*.cts")
        return sorted(paths, key=lambda path: (path.parent, path.stem != "auto", path.stem))

    def status(self) -> jobs.Status:
        return jobs.status(self.folder)

    def resume(self) -> None:
        """Queue whatever has not been fitted yet."""
        with jobs.workspace_lock():
            self._save()
            jobs.start(self.folder)

    def cancel(self) -> None:
        """Stop training. If it was extending finished results, the run is again as it was before."""
        with jobs.workspace_lock():
            jobs.cancel(self.folder)
            folder = RunFolder(self.folder)
            if folder.finished() and not self.status().active:
                jobs.stop(self.folder)
                run = find_run(self.key)
                earlier = run._finished_study()
                if earlier.model_dump() != run.study.model_dump():
                    replace(run, study=earlier)._write_study()
                folder.abandon()

    def rename(self, name: str) -> "StoredRun":
        renamed = replace(self, name=name)
        with jobs.workspace_lock():
            renamed._save()
        return renamed

    def extend(
        self,
        fractions: Iterable[float] = (),
        methods: Iterable[str] = (),
        thresholds: dict[str, float] | None = None,
        snooze_hours: float | None = None,
    ) -> "StoredRun":
        """Add fractions or methods, and train only those. New `thresholds`, by outcome, or a snooze need no fit."""
        with jobs.workspace_lock():
            run = find_run(self.key)  # Another tab may have extended it meanwhile.
            base = run._finished_study() if run.status().state == "failed" else run.study
            for outcome, risk in (thresholds or {}).items():
                base = base.with_(target=base.target.with_threshold(risk, outcome))
            if snooze_hours is not None:
                base = base.with_(target=base.target.with_(snooze_hours=snooze_hours))
            study = base.with_(
                protocol=base.protocol.with_(fractions=[*base.protocol.fractions, *fractions]),
                methods=list(dict.fromkeys([*base.methods, *methods])),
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
            for model in self.models():
                cache.forget(model)
            entries.delete(self.folder)
            _discard_unused(self.study.files())

    def _save(self) -> None:
        """Write the entry. It states the study file's format too, so that file is first rewritten in today's."""
        if entries.is_entry(self.folder):
            find_run(self.key)._write_study()
        self._write(inherits=self.inherits, cohort_settings=self.cohort_settings)

    def _finished_study(self) -> Study:
        """The study without an extension that has not finished."""
        folder = RunFolder(self.folder)
        finished = Identity.stored_in(folder) if folder.finished() else None
        if not finished:
            return self.study
        protocol = self.study.protocol.with_(fractions=finished.study.protocol.fractions)
        alerts = finished.study.target
        target = self.study.target.with_(threshold=alerts.threshold)
        if target.snooze_hours != alerts.snooze_hours:
            target = target.with_(snooze_hours=alerts.snooze_hours)
        return self.study.with_(methods=finished.study.methods, protocol=protocol, target=target)

    def _write_study(self) -> None:
        portable = self.study.relocated(lambda path: entries.portable(path, self.folder))
        write_text(self.folder / jobs.STUDY_FILE, portable.to_toml())


def add_cohort(
    name: str, fill: Callable[[Path], Cohort], simulated: bool = False, confirmed: bool = False
) -> StoredCohort:
    """Store a cohort. `fill` puts its files into the new folder that it is given, and describes them."""
    folder = entries.new_folder("cohorts")
    try:
        stored = StoredCohort(folder, name, datetime.now(), fill(folder), simulated, confirmed)
        stored._save()
    except BaseException:
        remove(folder)
        raise
    return stored


def start_run(study: Study, name: str = "", by_name: bool = False) -> StoredRun:
    """Store a study and train it in the background.

    If the same study is stored already, that run is resumed, unless it has finished and its files have changed since.
    With `by_name`, that run must also have this name: a user who types another name expects another study.
    """
    study = study.relocated(os.path.abspath)
    with jobs.workspace_lock():
        # A run whose threshold or snooze was set afterwards, on a results page, is still the same study.
        unset = {"target": {key for key in ("threshold", "snooze_hours") if not getattr(study.target, key)}}
        same = [run for run in runs() if run.study.model_dump(exclude=unset) == study.model_dump(exclude=unset)]
        if by_name:
            same = [run for run in same if run.name == name]
        run = next((run for run in same if not _outdated(run)), None) or _new_run(study, name)
        run.resume()
    return run


def _new_run(study: Study, name: str) -> StoredRun:
    require_predictors(study)
    inherits = [stored.key for stored in cohorts() if _reads(study, *(run.folder for run in stored.runs()))]
    owners = filter(None, map(owner, study.cohorts()))
    settings = {stored.key: answers.stored_settings(stored.cohort) for stored in owners}
    name = name or ", ".join(study.target.outcomes)
    run = StoredRun(entries.new_folder("runs"), name, datetime.now(), study, inherits, settings)
    run._write_study()
    return run


def cohorts() -> list[StoredCohort]:
    """The stored cohorts, newest first."""
    return entries.readable("cohorts", find_cohort)


def runs() -> list[StoredRun]:
    """The stored runs, newest first."""
    return entries.readable("runs", find_run)


def find_cohort(key: str) -> StoredCohort:
    entry, _ = entries.read("cohorts", key)

    def parsed(values: dict[str, Any]) -> Cohort:
        cohort = Cohort.parse(values, f"the stored cohort '{entry['name']}'")
        return cohort.relocated(lambda path: os.path.normpath(entry["folder"] / path))

    entry["cohort"] = parsed(entry["cohort"])
    for name in entry.keys() & {"previous", "waiting"}:
        version = entry[name]
        version["cohort"] = parsed(version["cohort"])
        version["answered"] = tuple(version["answered"])
        entry[name] = Version(**version)
    return StoredCohort(**entry)


def owner(cohort: Cohort) -> StoredCohort | None:
    """The stored cohort from which a study's cohort was taken. It may have been given newer files since."""
    return next((stored for stored in cohorts() if stored.owns(cohort)), None)


def find_run(key: str) -> StoredRun:
    entry, stored_format = entries.read("runs", key)
    written = Study.load(entry["folder"] / jobs.STUDY_FILE).as_written()
    return StoredRun(**entry, study=Study.parse(migration.study(written, stored_format)))


def names(folder: Path | None, study: Study) -> tuple[str, str]:
    """What a run and its cohort are called: their names here, or else those of the folder and of the file of stays."""
    given = study.cohort.stays
    is_named = isinstance(given, Path | str)
    stays = PureWindowsPath(str(given)).name if is_named else "the database"  # That splits at either kind of slash.
    if folder is None:
        return ", ".join(study.target.outcomes), stays
    folder = folder.resolve()
    run = entries.is_entry(folder) and next((run for run in runs() if run.folder == folder), None)
    if not run:
        return folder.name, stays
    stored = owner(run.study.cohort)
    return run.name, stored.name if stored else stays


def unreadable() -> list[str]:
    """Why some stored cohorts or runs are not listed: one message each."""
    problems: list[str] = []
    entries.readable("cohorts", find_cohort, problems.append)
    entries.readable("runs", find_run, problems.append)
    return problems


def _reads(study: Study, *places: Path) -> bool:
    """Whether the study reads one of these files, or a file in one of these folders."""
    return any(path.is_relative_to(place) for path in study.files() for place in places)


def _outdated(run: StoredRun) -> bool:
    folder = RunFolder(run.folder)
    return folder.finished() and files_changed(run.study, folder)


def _files(cohort: Cohort) -> set[Path]:
    return set(cohort.files().values())


def _discard_unused(paths: Iterable[Path]) -> None:
    """For each of the files that no cohort or run reads: clear its cache, and delete it if it is an upload."""
    unused = set(paths)
    if not unused:
        return
    unused -= {path for stored in cohorts() for path in stored.files()}
    unused -= {path for run in runs() for path in run.study.files()}
    for path in unused:
        cache.forget(path)
        if path.is_relative_to(home() / "cohorts"):
            remove(path)
