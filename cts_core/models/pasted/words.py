"""The words, in assets/pasting_words.toml, by which a pasted table is read."""

import re
import tomllib
from functools import cache

from cts_core.storage import ASSETS


@cache
def topics() -> dict[str, dict[str, list[str]]]:
    return tomllib.loads((ASSETS / "pasting_words.toml").read_text("utf-8"))


@cache
def any_of(topic: str) -> str:
    """A regular expression for the words of a topic, such as "line.intercept". It has no groups of its own."""
    table, key = topic.split(".")
    return re.sub(r"(?<![\\\[])\((?!\?)", "(?:", f"({'|'.join(topics()[table][key])})")


@cache
def whole(topic: str) -> re.Pattern[str]:
    """The same, for where they are not part of a longer word."""
    return re.compile(rf"(?<!\w){any_of(topic)}(?!\w)", re.IGNORECASE)
