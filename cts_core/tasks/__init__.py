"""What a study is for. `task_of` decides that, and the runner, the pages, the CLI and the PDF ask its answer."""

from cts_core.studies.drift import is_remedy
from cts_core.studies.results.conclusion import Conclusion
from cts_core.studies.study import Study
from cts_core.tasks.base import Task
from cts_core.tasks.compare import Compare
from cts_core.tasks.monitor import Monitor
from cts_core.tasks.sites import CompareAcrossSites, ValidateAcrossSites
from cts_core.tasks.updates import CompareUpdates, ReplayRemedies
from cts_core.tasks.validate import Validate

__all__ = ["Conclusion", "Task", "task_of"]


def task_of(study: Study) -> Task:
    """The study's task. It follows from what its splits are scored by, and whether they keep anybody for training.

    Args:
        study: That of a `Design` or of `Results`, whose protocol has been chosen. In a study as written, nothing yet
            says that its methods learn nothing, so only the task's `page` and `raises_alarms` can be relied on.
    """
    protocol = study.protocol
    if protocol.domain == "site":
        return CompareAcrossSites() if protocol.trains else ValidateAcrossSites()
    if protocol.domain != "period":
        return Compare() if protocol.trains else Validate()
    if not protocol.trains:
        return Monitor()
    return ReplayRemedies() if is_remedy(study) else CompareUpdates()
