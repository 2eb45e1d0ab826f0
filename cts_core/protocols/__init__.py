"""The ways of dividing patients between training and testing, a file each. A new one needs no registering."""

import importlib
import pkgutil

from cts_core.protocols.base import PROTOCOLS, Protocol, Split

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["PROTOCOLS", "Protocol", "Split"]
