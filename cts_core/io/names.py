"""Names are the same in any letter case, and some say what their column holds."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from cts_core.errors import unknown

ID_SUFFIX = r" ?(id|no|nr|num|number|nummer|numero|key|code|name)"
"""What follows a noun in the name of its id, as in `case_no`."""
_ID = re.compile(
    rf"\b(id|identifier|uuid|seqn|csn|mrn|(record|encounter|case|stay|fall|account|hospital){ID_SUFFIX}|dossier)\b"
    r"|(stay|patient|subject|record|case|encounter)id$"
)
_DATE = re.compile(
    r"(?i:(^|[^a-z])(admit|chart|birth|disch|death)?(date(time)?|datum|dob|born|admitted|discharged)([^a-z]|$))|[a-z]Date"
)


def fold(text: str) -> str:
    """What two spellings of one name have in common, whatever their letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def squeeze(name: str) -> str:
    """What `stay_id` and `Stay ID` have in common."""
    return re.sub(r"[ _]", "", fold(name))


def words(name: str) -> list[str]:
    """The name's words, without case, accents or punctuation: 'SerumCréat (µmol/L)' is serum, creat, umol, l."""
    text = unicodedata.normalize("NFKD", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.replace("º", "°"))).casefold()
    text = re.sub(r"[\u0300-\u036f]", "", text).replace("μ", "u").replace("%", " pct ").replace("×", "x")
    # 'HR (/min)' has a unit, where 'HR min' has a statistic.
    text = re.sub(r"(/ ?|per[ _]?)min(ute)?", " pm ", text)
    text = re.sub(r"\bca ?(\+\+|2\+)", "ionised calcium ", text)
    return re.findall(r"[^\W_]+", text)


def find(name: str, known: Collection[str]) -> str | None:
    """The file's own spelling of a name."""
    for key in (str, fold, squeeze):
        wanted = key(name)
        if len(alike := {spelling for spelling in known if key(spelling) == wanted}) == 1:
            return alike.pop()
    return None


def position_of(name: str, known: Sequence[str]) -> int | None:
    """Where a name stands among the file's own, if it does."""
    spelling = find(name, known) if name else None
    return None if spelling is None else known.index(spelling)


def match(name: str, known: Collection[str], where: str, kind: str = "column") -> str:
    """The same for a name that must be there."""
    if (spelling := find(name, known)) is None:
        raise unknown(kind, name, known, where)
    return spelling


def is_id_name(name: str) -> bool:
    """Whether the name is that of a key by which rows are told apart or linked."""
    return bool(_ID.search(" ".join(words(name))))


def is_date_name(name: str) -> bool:
    return bool(_DATE.search(name))
