"""Opening what an earlier release stored. Only this package knows what the earlier formats were like.

There is a module for each kind of stored thing: `runs`, `model_files`, workspace `entries` and `studies`. Each has a
step for every released format, which turns that format into the next, so an old file passes through all the steps from
its own. This happens in memory, as it is opened. The file is left as it is.

A step cannot supply a fact that was never recorded. Such a fact is an optional field, like any other.

To change what is stored after a release: raise `FORMAT`, give each module a step from the released format, and add that
release's workspace to tests/formats.
"""

from collections.abc import Mapping
from typing import TypeVar

FORMAT = 3
"""The format in which everything is written."""

Step = TypeVar("Step")


def steps_from(stored_format: int, steps: Mapping[int, Step]) -> list[Step]:
    """The steps that lead from a stored format to today's, in order. There are none from today's or a newer one.

    Args:
        stored_format: The number that the file gives.
        steps: By released format, the step that turns it into the next.
    """
    return [steps[number] for number in range(stored_format, FORMAT)]
