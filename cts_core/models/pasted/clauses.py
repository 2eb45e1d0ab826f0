"""The clauses of a label: a unit, a comparison, a cut-off, a step and a transformation.

Each function takes its clause out of the text, and returns the rest with what the clause meant. A *form* is an
expression with {} in the place of the variable."""

import re
from decimal import Decimal

from cts_core.models.pasted.bands import Band
from cts_core.models.pasted.words import any_of, topics

UNIT_MARK = "¤"
"""Stands for a unit, once that has been taken out."""
_U = UNIT_MARK
_N = r"(?:\d{1,3}(?:[, ]\d{3})+(?!\d)|\d+(?:[.,]\d+)?|\.\d+)"
_AMOUNT = rf"(-?{_N})(?:[ -]?{_U})?(?: old| of age)?"
_ATOM = any_of("label.unit")
_UP = any_of("label.up")
_DOWN = any_of("label.down")
_ABOVE = any_of("label.above")
_BELOW = any_of("label.below")


def _clause(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_BEFORE_UNIT = ("[(\\[]", ", ", r"\d", r"\d[ -]", r"\d\+ ", r"\bp(?:[eao]r|ro) ", r"\bin ", r"\beach ", r"\bone[ -]")
_UNIT = _clause(
    rf"(?:{'|'.join(f'(?<={each})' for each in _BEFORE_UNIT)}|(?<= )(?=\w+/|mmHg))"
    rf"(?:in )?(?:/ ?)?{_ATOM}(?:(?: ?/ ?| per ){_ATOM})*(?![\w/']|-[^\W\d]| ?[<>=] ?\d+\)| pred)"
)
_LOG = r"(?:natural )?(?:log(?:10|2|e)?|ln)(?:[ -]units?)?"
_STEP = rf"(?:(?P<size>{_N}|one|an?)[ -]?)?(?P<of>{_U}|fold|decade|doubling|{_LOG})?"
_PER = _clause(
    rf"(?<!\w)(?:{any_of('label.per')} (?:(?P<before>{_UP}|{_DOWN}) (?:of |by )?)?"
    rf"{_STEP}(?: ?{_U})?(?: (?P<after>{_UP}|{_DOWN}))?"
    rf"(?: (?P<side>{_ABOVE}|{_BELOW}|>|<) ?(?P<knot>{_N})(?: ?{_U})?)?)(?![\w.])(?: (?:in|of)\b)?"
)
_BOUND = _clause(rf"(?:(>=?|<=?)|(?<!\w)({_ABOVE}|at least)|(?<!\w)({_BELOW}|at most|up to)) ?{_AMOUNT}(?!\w)")
_OPEN_END = _clause(rf"(?<![\w.-]){_AMOUNT} ?(?:(\+|{any_of('label.or_more')})|{any_of('label.or_less')})(?: ?{_U})?")
_BAND = _clause(
    rf"(?<![\w.-])(?:between |from )?(>=?)? ?{_AMOUNT} ?"
    rf"(?:-|to|and(?= <|(?<=\d and) \d)|,(?= ?<)) ?(<=?)? ?{_AMOUNT}(?!\w)"
)
_TRANSFORM = {
    form: _clause(rf"(?<![^\W_])(?:{'|'.join(words)})(?:[ -](?:transformed|scale))?(?: of)?(?![\w])-?")
    for form, words in topics()["transformation"].items()
}


class NotUnderstood(Exception):
    """Says, as a sentence for the user, why a label has no certain meaning."""


def is_clause(label: str) -> bool:
    """Whether a label begins like the end of a longer one."""
    starts = rf"(?:{any_of('label.per')} |(?:{_ABOVE}|{_BELOW}|at least|up to) \d|[<>]|-?\d(?![\d.,]*(?:-|\.)?[^\W\d]))"
    return bool(re.match(rf"(?i)\(?{starts}|\d+ ?{_ATOM}\b", label))


def take_contrast(label: str) -> tuple[str, bool]:
    """The label without what it is compared with, and whether it had that."""
    text = re.sub(rf"(?i)\b({any_of('label.yes')}) ?/ ?(no|absent)\b", r"\1", label)
    # Of "(male = 1, female = 0)" and "(1 if male)", the category that counts is kept.
    text = re.sub(r"(?i)[,;] ?(0 ?= ?\w+|\w+ ?= ?0)\b|\b(0 ?= ?\w+|\w+ ?= ?0)[,;] ?", "", text)
    text = re.sub(r"(?i)(?<=\()(?:1 ?(?:=|if|for) ?([^\W\d][\w ]*)|([^\W\d][\w ]*?) ?= ?1)(?=\))", r"\1\2", text)
    text = re.sub(r"(?i)^([^=]+)[,;:] (?:1 ?= ?([^\W\d]+)|([^\W\d]+) ?= ?1)$", r"\1 (\2\3)", text)
    text = re.sub(r"(?i)(^|(?<=\())if ", "", text)
    if found := re.search(rf"(?i)(?<!\w){any_of('label.versus')} ?(?P<other>[^()]+)", text):
        if has_step(found["other"]):
            raise NotUnderstood("It has both a comparison and a step.")
        before = text[: found.start()].rstrip(" ,;")
        if before.endswith("(") and re.match(r"(?i)yes|present|[<>\d]", found["other"].strip()):
            raise NotUnderstood("It names the reference, but not the category that the number is for.")
        unit = None if _UNIT.search(before) else _UNIT.search(found["other"])
        text = before + text[found.end() :] + (f" ({unit[0]})" if unit else "")
    return re.sub(r" ?\(\)", "", text).strip(), text != label


def take_centre(text: str) -> tuple[str, Decimal | None]:
    """The text without a clause such as "centred at 60", and that number. A unit after it stays."""
    found = re.search(rf"(?i)\b(?:mean[ -])?cente?red (?:at|on|around) ({_N}) ?", text)
    if not found:
        return text, None
    return f"{text[: found.start()].rstrip(' ,')}, {text[found.end() :]}".replace("(, ", "("), _number(found[1])


def take_unit(text: str) -> tuple[str, str]:
    """The text with a placeholder for each unit, and the first unit."""
    # These numbers are part of a name: "past 5 years", "HbA1c", "6-minute walk".
    in_name = _clause(rf"\b{any_of('label.numbered')} \d+[ -]?$|[^\W\d]\d+$|^\d+[ -]?$")
    units = []

    def take(found: re.Match[str]) -> str:
        if in_name.search(text[: found.start()]):
            return found[0]
        units.append(re.sub(r"^in |^\* ?", "", found[0]))
        return _U

    rest = _UNIT.sub(take, text)
    units = [unit for unit in units if not re.fullmatch(r"(?i)units?|points?", unit)]
    if not is_one_unit(units):
        raise NotUnderstood("It has two units.")
    return rest, next(iter(units), "")


def is_one_unit(units: list[str]) -> bool:
    """Whether they are spellings of one unit, as "yr" and "years" are, or "mL/min" and "mL/min/1.73 m2"."""
    stems = sorted(re.sub(r"(?i)(?<=\w)((ea|ou)?r|nth|ute|ay|ee?k|k)?s?$| ", "", unit).lower() + "/" for unit in units)
    return all(stem.startswith(stems[0]) for stem in stems)


def _number(text: str) -> Decimal:
    if re.fullmatch(r"-?[1-9]\d{0,2}([, ]\d{3})+", text) and text.endswith("00"):
        return Decimal(re.sub("[, ]", "", text))
    if re.fullmatch(r"-?[1-9]\d{0,2}(([, ]\d{3})+|\.000)", text) or " " in text or text.count(",") > 1:
        raise NotUnderstood(f"{text} may have decimals or thousands.")
    return Decimal(text.replace(",", "."))


def take_band(text: str) -> tuple[str, Band | None]:
    """The text without a cut-off or a band, and that band, as yet without its variable."""
    if (found := _BAND.search(text)) and _number(found[2]) < _number(found[4]):
        band = Band("", _number(found[2]), _number(found[4]), found[1] != ">", found[3] != "<")
    elif found := _BOUND.search(text):
        is_included = "=" in (found[1] or "") or bool(re.match(r"(?i)at |up ", found[0]))
        if found[0].lower().startswith("up"):
            raise NotUnderstood("“Up to” may be a cut-off or a limit on the value.")
        if not found[1] and re.search(rf"(?i)({_U}|\b{_ATOM}|degrees?) $", text[: found.start()]):
            raise NotUnderstood("It may be a cut-off, or count the units beyond it, as max(age - 60, 0) does.")
        is_above = found[2] or ">" in (found[1] or "")
        limit = _number(found[4])
        band = Band("", low=limit, from_low=is_included) if is_above else Band("", high=limit, to_high=is_included)
    elif found := _OPEN_END.search(text):
        band = Band("", low=_number(found[1])) if found[2] else Band("", high=_number(found[1]))
    else:
        return text, None
    rest = text[: found.start()] + " " + text[found.end() :]
    return re.sub(rf"(?i)[,:(] ?{any_of('label.yes')}\b\)?", "", rest), band


def take_step(text: str) -> tuple[str, str]:
    """The text without a clause such as "per 10 years", and the term with {} for its variable."""
    text = re.sub(rf"\(\+ ?({_N} ?{_U})\)", r"(per \1)", text.replace(f"(-1 {_U})", "(per 1 lower)"))
    text = re.sub(r"(?i)(?:\bin |(?<=\()|(?<=, ))decades\b", "per decade", text)
    text = re.sub(rf"(?i)(?<=per )(?:1[ -])?(?:sd|iqr)( increase)? ?[(\[=] ?({_N} ?{_U}?)[)\]]?", r"\2", text)
    if re.search(r"(?i)\b(per|each|1|one)[ -](sd|iqr|standard deviation|interquartile)", text):
        raise NotUnderstood("Write the variable divided by the size of that step in the paper's cohort.")
    text = re.sub(rf"(?i)(?:(?<=[(,] )|(?<=\())(?={_N}[ -]?(?:{_U}|fold) (?:{_UP}|{_DOWN}))", "per ", text)
    text = re.sub(
        rf"(?i)\bper (?:{_U} )?(?:increase )?(?:in |of )?(?=log\b|ln\b)(?![ -]?\w+[ -]unit)(?=\w+[ -]\w)", "", text
    )
    found = next((each for each in _PER.finditer(text) if each["size"] or each["of"]), None)
    if not found:
        return text, "{}"
    size = _number(found["size"]) if found["size"] and not found["size"].isalpha() else Decimal(1)
    of = (found["of"] or "").lower()
    if size <= 0 or (of == "fold" and size <= 1):
        raise NotUnderstood("Its step has no size.")
    form = "{}"
    if found["side"]:
        is_above = re.fullmatch(rf"(?i){_ABOVE}|>", found["side"])
        knot = _number(found["knot"])
        form = f"max({{}} - {knot}, 0)" if is_above else f"max({knot} - {{}}, 0)"
    if of in ("fold", "doubling") or re.search("log|ln", of):
        if found["side"]:
            raise NotUnderstood("It has both a logarithm and a cut-off.")
        base = {"fold": str(size), "doubling": "2"}.get(of) or "".join(re.findall(r"\d", of))
        form = {"": "log({})", "10": "log10({})"}.get(base, f"log({{}}) / log({base})")
        size = Decimal(1) if of == "fold" else size
    size *= 10 if of == "decade" else 1
    is_down = re.fullmatch(rf"(?i){_DOWN}", found["before"] or found["after"] or "")
    if is_down and form.startswith("max({}"):
        raise NotUnderstood("It has a decrease above a cut-off.")
    sign = "-" if is_down and not found["side"] else ""
    return text[: found.start()] + text[found.end() :], sign + form + (f" / {size}" if size != 1 else "")


def has_step(text: str) -> bool:
    return bool(_PER.search(text))


def take_transformation(text: str, form: str) -> tuple[str, str]:
    """The text without a logarithm, a power or a centre, and the form with it."""
    for inner, pattern in _TRANSFORM.items():
        if pattern.search(text) and "log" not in form:
            if form not in ("{}", "-{}"):
                raise NotUnderstood("It does not say in which order its steps are taken.")
            return pattern.sub("", text, count=1), form.format(inner)
    found = re.search(
        rf"(?<=[^\W\d]|[) ])(?:/ ?(?P<by>{_N})|\^(?P<power>-?{_N})|(?<= )- ?(?P<centre>{_N}))(?![\w/])", text
    )
    if not found:
        return text, form
    if form != "{}" or re.search(r"\w", text[found.end() :]):
        raise NotUnderstood("It does not say in which order its steps are taken.")
    sign = {"by": " / ", "power": "**", "centre": " - "}[str(found.lastgroup)]
    return text[: found.start()] + text[found.end() :], f"{{}}{sign}{_number(found[str(found.lastgroup)])}"
