"""The methods, a file per family. Every file here is imported, so a new one needs no registering."""

import importlib
import pkgutil

from cts_core.methods.base import METHODS, Method

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["METHODS", "Method"]
