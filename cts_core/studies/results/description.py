"""What a run says about itself, apart from its patients: the study, its outcomes and its methods."""

from dataclasses import asdict
from functools import cached_property
from typing import Any

from pydantic import ValidationError

from cts_core.errors import InputError
from cts_core.memory_path import AnyPath
from cts_core.studies.manifest import FILE, Manifest
from cts_core.studies.run_files import STATUS
from cts_core.studies.status import Status
from cts_core.studies.study import Study


class Description:
    def __init__(self, folder: AnyPath, manifest: Manifest) -> None:
        self.folder = folder
        self.manifest = manifest
        self.outcomes = list(manifest.outcomes)
        self.methods = list(manifest.methods)

    @cached_property
    def study(self) -> Study:
        """The study as it was run, with the protocol that was chosen for it."""
        try:
            return Study.recorded(self.manifest.study)
        except ValidationError:
            raise InputError(f"The study in {self.folder / FILE} is damaged. Run the study again.") from None

    @property
    def status(self) -> dict[str, Any]:
        """The run's progress as it is now, with the keys state, step, done, total, seconds_left and message.

        Finished results stay finished while a run that will replace them is under way.
        """
        return asdict(Status.read(self.folder / STATUS))
