"""Clinical Transfer Studies: describe a `Cohort` and a `Study`, `run` it, read its `Results`, and use its `Model`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cts_core.data.cohort import Cohort
    from cts_core.errors import InputError
    from cts_core.models.model import Model
    from cts_core.runner import run
    from cts_core.studies.planning import forecast, plan
    from cts_core.studies.results import Results
    from cts_core.studies.study import Study

__version__ = "0.3.0"
__all__ = ["Cohort", "InputError", "Model", "Results", "Study", "forecast", "plan", "run"]

_HOMES = {
    "Cohort": "data.cohort",
    "InputError": "errors",
    "Model": "models.model",
    "Results": "studies.results",
    "Study": "studies.study",
    "forecast": "studies.planning",
    "plan": "studies.planning",
    "run": "runner",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `cts --help` need not wait for pandas."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
