"""What a run says about itself, apart from its patients: the study, its outcomes and its methods."""

from dataclasses import asdict
from functools import cached_property
from typing import Any

from pydantic import ValidationError

from cts_core.errors import InputError, unknown
from cts_core.memory_path import AnyPath
from cts_core.outcomes import OUTCOMES, Outcome
from cts_core.stats.metrics import Metric
from cts_core.studies.manifest import FILE, Manifest, Role
from cts_core.studies.run_files import STATUS
from cts_core.studies.status import Status
from cts_core.studies.study import Study


class Description:
    def __init__(self, folder: AnyPath, manifest: Manifest) -> None:
        self.folder = folder
        self.manifest = manifest
        self.outcomes = list(manifest.outcomes)
        self.methods = list(manifest.methods)
        self.preset: str | None = manifest.study.get("preset")
        self.simulated = manifest.simulated
        self.borrows = bool(manifest.sources) or any(self.role(method) != "local" for method in self.methods)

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

    def label(self, method: str) -> str:
        """The method's name as a clinician sees it."""
        return self.manifest.methods[method].label

    def role(self, method: str) -> Role:
        """Which of the user's options the method stands for: local, borrowed, recalibrated or adapted."""
        return self.manifest.methods[method].role

    def kind(self, outcome: str) -> type[Outcome]:
        """The outcome's kind, which knows its metrics and its wording."""
        if outcome not in self.outcomes:
            raise unknown("outcome", outcome, self.outcomes, "this run")
        return OUTCOMES[self.manifest.outcomes[outcome].kind]

    def metrics(self, outcome: str) -> dict[str, Metric]:
        """The outcome's metrics by name, with the main one first."""
        return self.kind(outcome).metrics

    def metric(self, outcome: str, metric: str | None = None) -> str:
        """The metric, checked; by default the outcome's main one."""
        known = self.metrics(outcome)
        if metric and metric not in known:
            raise unknown("metric", metric, known, f"the results for '{outcome}'")
        return metric or next(iter(known))

    def about(self, outcome: str, metric: str | None = None) -> Metric:
        """A metric's label, meaning and direction; by default those of the outcome's main one."""
        return self.metrics(outcome)[self.metric(outcome, metric)]
