"""Lists within a sentence."""

from collections.abc import Iterable


def joined(words: Iterable[str], last: str = "and") -> str:
    """For example, "a, b and c"."""
    *most, final = words
    return f"{', '.join(most)} {last} {final}" if most else final


def first_few(words: Iterable[str], most: int = 8) -> str:
    """For example, "a, b and 7 more"."""
    words = list(words)
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")
