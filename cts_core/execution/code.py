"""The code behind a cached result: a digest of CTS's own, and whether an object is made of nothing else."""

from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from cts_core.parts import Part, digest
from cts_core.storage import ASSETS

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = ("numpy", "pandas", "scipy", "scikit-learn", "imbalanced-learn", "torch", "xgboost", "xgboost-cpu")
_SHIPPED_METHODS = {
    *("auto", "blend", "boosting", "classic", "cox", "dense", "equation", "esn", "gbm", "healthnet"),
    *("lasso", "linear", "regression", "revised", "rivals", "rnn", "source", "tabular", "timenet"),
    *("clock", "kernel", "pooling", "repeated_blend", "stacking", "timenet_variants"),
}
"""The files in `methods` that read nothing but CTS and its libraries. Any other file put there is a plugin."""


@cache
def library_versions() -> dict[str, str]:
    """The versions of the libraries on which the numbers depend."""
    return {name: distribution.version for name in _LIBRARIES for distribution in distributions(name=name)}


@cache
def code_digest() -> str:
    """A short digest of all CTS's code and its libraries' versions. Windows limits a path to 260 characters."""
    paths = [*sorted(_PACKAGE.rglob("*.py")), *sorted(ASSETS.glob("*.toml"))]  # Their words decide how files are read.
    return digest([path.read_bytes() for path in paths], library_versions())[:10]


def is_shipped(thing: object) -> bool:
    """Whether its class comes with CTS, and for a part, the classes of all the parts within it too."""
    within = thing.find(Part) if isinstance(thing, Part) else [thing]
    return all(_is_shipped(type(part)) for part in within)


def _is_shipped(kind: type) -> bool:
    package, _, module = kind.__module__.rpartition(".")
    if package == "cts_core.methods":
        return module in _SHIPPED_METHODS
    return package.startswith("cts_core.")
