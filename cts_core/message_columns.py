"""Messages in a table: a column of their text, and beside it a column of their templates and values."""

import json

import pandas as pd

from cts_core.messages import Message


def values_column(column: str) -> str:
    """The column that holds, as JSON, the messages whose text is in `column`."""
    return f"{column}_message"


def message_cells(column: str, message: str) -> dict[str, str]:
    """A message as two cells of a row: its text, and its templates and values."""
    return {column: str(message), values_column(column): json.dumps(Message.of(message).to_json())}


def messages_in(rows: pd.DataFrame, column: str) -> list[Message]:
    """The column's messages. Text that has no values beside it is `Prose`."""
    if values_column(column) not in rows:
        return [Message.of(text) for text in rows[column]]
    stored = rows[values_column(column)]
    distinct = {cell: Message.from_json(json.loads(cell)) for cell in stored.unique()}
    return [distinct[cell] for cell in stored]


def with_messages(rows: pd.DataFrame, column: str, messages: list[Message]) -> pd.DataFrame:
    """The table with the values of these messages beside their text, which is in `column`."""
    values = [message_cells(column, message)[values_column(column)] for message in messages]
    return rows.assign(**{values_column(column): pd.Series(values, rows.index, str)})
