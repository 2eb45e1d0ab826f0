"""Names and categories are the same in any letter case."""

import unicodedata
from collections.abc import Iterable

from cts_core.errors import unknown


def fold(text: str) -> str:
    """What two spellings of one name have in common, whatever their letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def match(name: str, known: Iterable[str], where: str, kind: str = "column") -> str:
    """The file's own spelling of a name that the user gave."""
    spellings = {fold(spelling): spelling for spelling in known}
    if fold(name) not in spellings:
        raise unknown(kind, name, spellings.values(), where)
    return spellings[fold(name)]
