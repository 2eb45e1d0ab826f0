from cts_core.dataset import Dataset as Side  # noqa: F401  TRANSITION
from cts_core.execution.loading import load  # noqa: F401
