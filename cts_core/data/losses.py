"""Warnings that data were lost, left out or read in a doubtful way. The audit repeats them, and so does the report."""

from collections.abc import Iterable
from typing import SupportsInt

from cts_core.issues import Issue
from cts_core.messages import Column, Count, Listing, Message, Slot, Value


def loss(code: str, what: Message, details: Slot, columns: Iterable[str] = ()) -> Issue:
    """A warning that reads "what: details."."""
    return Issue(code, Message(what, ": {details}", ".", details=details), tuple(columns), stops=False)


def rows_lost(what: Message, count: SupportsInt) -> Issue:
    """So many stays, rows or values are gone, for the reason that `what` gives."""
    return Issue("rows-lost", Message(what, ": {count}", ".", count=Count(int(count))), stops=False)


def not_predictors(reason: Message, columns: Iterable[str]) -> Issue:
    """These columns were read, but no model may use them."""
    columns = list(columns)
    what = Message("Not predictors, as {reason}", reason=reason)
    return loss("not-predictors", what, Listing(map(Column, columns), most=30), columns)


def columns_unread(what: Message, headers: Iterable[str]) -> Issue:
    """These columns were not read at all. Nobody has vouched for their headers, which count as patients' values."""
    headers = list(headers)
    cause = Message(what, ": {headers}", ".", headers=Listing(map(Value, headers)))
    return Issue("columns-unread", cause, tuple(headers), stops=False)
