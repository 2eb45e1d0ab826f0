"""Why a fit is impossible keeps its typed values on the way from a method to the results."""

from cts_core.errors import CannotFit
from cts_core.execution.batches import FitResult
from cts_core.execution.cache import DiskCache
from cts_core.messages import Count, Message, Setting


def test_a_cached_reason_keeps_its_values():
    reason = Message("It needs {least} events, and there are {n}.", least=Setting(10), n=Count(3))
    cache = DiskCache()
    cache.put("fit", FitResult(reason))
    cache.put("source", CannotFit(reason))

    assert cache.get("fit").problem.values == {"least": 10, "n": 3}
    assert cache.get("source").message.values == {"least": 10, "n": 3}
