"""Views that pass the stays through a fitted model, and so take long enough to be worth spreading over workers."""

from abc import abstractmethod
from typing import NamedTuple

from cts_core.features.base import View


class Piece(NamedTuple):
    """Some of a slow view's columns, as a view of their own."""

    view: View
    variables: frozenset[str]
    """All that it reads. A worker is sent nothing else."""


class SlowView(View):
    @abstractmethod
    def pieces(self) -> list[Piece]:
        """The pieces whose columns, side by side, are this view's. One that several views share is computed once."""
