"""Names are the same in any letter case, and some say what their column holds."""

import re
import unicodedata
from collections.abc import Collection

from cts_core.errors import unknown

_DATE = re.compile(
    r"(?i:(^|[^a-z])(admit|chart|birth|disch|death)?(date(time)?|datum|dob|born|admitted|discharged)([^a-z]|$))|[a-z]Date"
)


def fold(text: str) -> str:
    """What two spellings of one name have in common, whatever their letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def squeeze(name: str) -> str:
    """What `stay_id` and `Stay ID` have in common."""
    return re.sub(r"[ _]", "", fold(name))


def find(name: str, known: Collection[str]) -> str | None:
    """The file's own spelling of a name."""
    for key in (str, fold, squeeze):
        wanted = key(name)
        if len(alike := {spelling for spelling in known if key(spelling) == wanted}) == 1:
            return alike.pop()
    return None


def match(name: str, known: Collection[str], where: str, kind: str = "column") -> str:
    """The same for a name that must be there."""
    if (spelling := find(name, known)) is None:
        raise unknown(kind, name, known, where)
    return spelling


def is_date_name(name: str) -> bool:
    return bool(_DATE.search(name))
