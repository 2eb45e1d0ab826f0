"""Showing the user's own text as it is. Streamlit reads labels, alerts, tabs and radio options as Markdown."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import streamlit as st

from cts_core.errors import InputError
from cts_core.issues import DataError
from cts_core.messages import Message
from cts_core.outcomes.links import Link
from cts_core.ui.shared.controls import PageWording

# Links, emoji codes and arrows are recognised after unescaping, so an invisible joiner has to break them up.
_RECOGNISED = re.compile(r"(?i)(?<=:)(?=//|[\w+/-]+:)|(?<=www)(?=\.)|(?<=\w)(?=@)|(?<=[-<>~])(?=[-=>])")
_MARKUP = re.compile(r"[\\`*_{}\[\]<>#+\-!|~$:&=]|(?<=^\d)[.)]|(?<=^\d\d)[.)]")


def literal(text: object) -> str:
    """Markdown that displays exactly this text. A `Message` is first worded for the page."""
    if isinstance(text, Message):
        text = for_page(text)
    lines = (_MARKUP.sub(r"\\\g<0>", _RECOGNISED.sub("\u2060", line.strip())) for line in str(text).splitlines())
    return "  \n".join(lines)


def counted(count: float, noun: str) -> str:
    return f"1 {noun}" if round(count) == 1 else f"{count:,.0f} {noun}s"


def headcount(stays: float, events: float, link: Link) -> str:
    """For example, "120 stays, 14 events". Only an outcome whose predictions are risks has events."""
    if link.is_risk:
        return f"{counted(stays, 'stay')}, {counted(events, 'event')}"
    return counted(stays, "stay")


def bullets(sentences: Iterable[str]) -> None:
    if lines := [f"- {literal(sentence)}" for sentence in sentences]:
        st.markdown("\n".join(lines))


@contextmanager
def explained(here: dict[str, str] | None = None) -> Iterator[None]:
    """Show a user's mistake as a message and carry on after the block. Also works as a decorator.

    Args:
        here: By key, the labels of a form that has controls of its own.
    """
    try:
        yield
    except InputError as mistake:
        show_mistake(mistake, here)


def show_mistake(mistake: object, here: dict[str, str] | None = None) -> None:
    """A page has no use for the lines of a study file that a `DataError` lists."""
    messages = [issue.message for issue in mistake.issues] if isinstance(mistake, DataError) else [mistake]
    st.error(literal("\n".join(for_page(message, here) for message in messages)), icon=":material/error:")


def for_page(message: object, here: dict[str, str] | None = None) -> str:
    """The message with the page's controls in place of the study file's keys."""
    return PageWording(st.session_state.get("page", ""), here).say(message)
