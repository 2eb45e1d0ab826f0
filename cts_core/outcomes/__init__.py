"""The kinds of outcome, a file each. Every file here is imported, so a new one needs no registering."""

import importlib
import pkgutil

from cts_core.outcomes.base import OUTCOMES, Outcome, read_outcome

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["OUTCOMES", "Outcome", "read_outcome"]
