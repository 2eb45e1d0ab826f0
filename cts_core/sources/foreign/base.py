"""What CTS must know of a model from another library."""

from abc import ABC, abstractmethod
from typing import Any

from cts_core.dataset import Dataset
from cts_core.messages import Message
from cts_core.methods.base import Fitted

BINARY = (0, 1)
"""The classes of a model that names none. Its one risk, or the second of its two, is that of 1."""


class ForeignModel(ABC):
    names: list[str] | None
    """The columns that it reads, in its order. None if it does not name them."""
    n_columns: int | None
    """How many it reads, if that is known."""
    notes: tuple[Message, ...] = ()

    @abstractmethod
    def classes(self) -> tuple[Any, ...]:
        """The two values of the outcome that it tells apart. Raises `InputError` if it gives no risk of either."""

    @abstractmethod
    def require_amounts(self) -> None:
        """Raise `InputError` if it predicts a class."""

    @abstractmethod
    def fitted(self, texts: dict[str, str], target: Dataset, event: int) -> Fitted:
        """The model as a predictor for the target, or `InputError` if it cannot predict every stay.

        Args:
            texts: By the model's name for it, each column as an expression over the target's.
            target: The local patients.
            event: The position of the study's event among the `classes`.
        """
