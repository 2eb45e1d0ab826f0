"""What a study can borrow from, a file for each kind. A new one needs no registering."""

import importlib
import pkgutil

from cts_core.sources.base import SOURCES, ResolvedSource, Source

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["SOURCES", "ResolvedSource", "Source"]
