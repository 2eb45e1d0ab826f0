"""The refusal to write a model as SQL."""

from cts_core.errors import InputError

OVER_TIME = "it reads measurements over time, and the query reads one row for each stay"


class NoSql(InputError):
    """A model that cannot be written as SQL."""

    @classmethod
    def because(cls, reason: str) -> "NoSql":
        return cls(f"This model cannot be written as SQL: {reason}.")
