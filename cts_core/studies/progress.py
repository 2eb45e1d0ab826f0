"""A run's progress as a bar, in a terminal or a notebook."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from tqdm import tqdm

from cts_core.studies.status import Status

Progress = Callable[[Status], None]


@contextmanager
def progress_bar(**options: Any) -> Iterator[Progress]:
    """A function that draws a `Status`. The bar goes when the block ends. `options` are tqdm's."""
    with tqdm(desc="Starting", bar_format="{desc}", leave=False, dynamic_ncols=True, miniters=0, **options) as bar:

        def draw(status: Status) -> None:
            left = f", about {tqdm.format_interval(status.seconds_left)} left" if status.seconds_left else ""
            bar.bar_format = f"{{desc}} |{{bar}}| {{n}}/{{total}} fits{left}" if status.total else "{desc}"
            bar.total = status.total
            bar.set_description_str(status.step, refresh=False)
            bar.update(status.done - bar.n)

        yield draw


def notebook_bar() -> AbstractContextManager[Progress]:
    """A bar that only a notebook shows, and only for work that takes over a second."""
    return progress_bar(disable="ipykernel" not in sys.modules, delay=1, file=sys.stdout)
