"""What a column's name alone says about it."""

import re
import unicodedata

_PRIOR = {"pre", "prior", "previous", "prev", "past", "before", "history", "hx", "family", "preicu", "baseline"}
_SO_FAR = {"at", "far", "until", "ago", "year", "months", "expected", "predicted", "planned"}
_STAY = re.compile(
    r"\b(los|(icu|hosp|hospital)los|length ?of ?stay|verweildauer|stay (length|duration|days|hours)"
    r"|(icu|hospital|hosp|ward|bed) (days|hours)|(days|hours) (in )?(icu|hospital)|duration of stay)\b|^last hour$"
)
_DISCHARGE = re.compile(r"discharg|disposition|entlass|\b(dischtime|disch|outtime|drg)\b")
_OUTCOME = re.compile(
    r"mortality|readmi|surviv|\b(death|deathtime|died|dead|deceased|dod|expired?|alive|outcome|label|follow ?up)\b"
)
_IDENTIFIER = re.compile(
    r"\b(id|identifier|mrn|nhs|ssn|uuid|seqn|(patient|subject|record|encounter|case|stay) ?(id|no|nr|number|name))\b"
)


def words(name: str) -> list[str]:
    """The name's words, without case, accents or punctuation: 'SerumCréat (µmol/L)' is serum, creat, umol, l."""
    text = unicodedata.normalize("NFKD", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.replace("º", "°"))).casefold()
    text = re.sub(r"[\u0300-\u036f]", "", text).replace("μ", "u").replace("%", " pct ").replace("×", "x")
    # 'HR (/min)' has a unit, where 'HR min' has a statistic.
    text = re.sub(r"(/ ?|per[ _]?)min(ute)?", " pm ", text)
    return re.findall(r"[^\W_]+", text)


def _says(pattern: re.Pattern[str], name: str) -> bool:
    parts = words(name)
    return not _PRIOR.intersection(parts) and bool(pattern.search(" ".join(parts)))


def is_stay_length(name: str) -> bool:
    return _says(_STAY, name) and not _SO_FAR.intersection(words(name))


def is_discharge_field(name: str) -> bool:
    return _says(_DISCHARGE, name)


def is_outcome_like(name: str) -> bool:
    return _says(_OUTCOME, name)


def is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.search(" ".join(words(name))))


def after_the_fact(name: str) -> bool:
    """Whether the name is that of something known only once the stay is over."""
    return is_stay_length(name) or is_discharge_field(name) or is_outcome_like(name)
