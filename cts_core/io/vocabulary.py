"""The words, in assets/words.toml, from which CTS proposes what a column or a value means."""

import re
import tomllib
from functools import cache

from cts_core.io.names import words
from cts_core.storage import ASSETS


def says(text: str, topic: str) -> bool:
    """Whether a name or a value has one of the words of a topic, such as "status.death"."""
    return bool(_patterns()[topic].search(" ".join(words(text))))


@cache
def _patterns() -> dict[str, re.Pattern[str]]:
    tables = tomllib.loads((ASSETS / "words.toml").read_text("utf-8"))
    return {
        f"{table}.{key}": re.compile(rf"\b({'|'.join(entries)})\b")
        for table, keys in tables.items()
        for key, entries in keys.items()
    }
