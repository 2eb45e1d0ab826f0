"""What a term's label means. Each clause that is understood is taken out, and what remains must be a mere name."""

import re
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

from cts_core.data.dictionary import recognise
from cts_core.data.expressions import Expression, quote_name
from cts_core.errors import InputError
from cts_core.models.pasted.bands import Band
from cts_core.models.pasted.cells import MARKS
from cts_core.models.pasted.formula import unbracketed
from cts_core.models.pasted.words import any_of, whole

_U = "¤"  # Stands for a unit, once that has been taken out.
_N = r"(?:\d{1,3}(?:[, ]\d{3})+(?!\d)|\d+(?:[.,]\d+)?|\.\d+)"
_AMOUNT = rf"(-?{_N})(?:[ -]?{_U})?(?: old| of age)?"
_ATOM = any_of("label.unit")
_UP, _DOWN = any_of("label.up"), any_of("label.down")
_ABOVE, _BELOW = any_of("label.above"), any_of("label.below")


def _clause(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_UNIT = _clause(
    rf"(?:(?<=[(\[])|(?<=, )|(?<=\d)|(?<=\d[ -])|(?<=\bper )|(?<=\bin )|(?<=\beach )"
    r"|(?<=\bone[ -])|(?<= )(?=\w+/|mmHg))"
    rf"(?:in )?(?:/ ?)?{_ATOM}(?:(?: ?/ ?| per ){_ATOM})*(?![\w/'])"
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
_TRANSFORMS = {
    "log10({})": r"log ?10",
    "log({}) / log(2)": r"log ?2",
    "log({})": r"(?:natural )?log(?:arithm|e)?|ln",
    "sqrt({})": r"sqrt|square[ -]root",
    "{}**2": r"squared|quadratic(?: term)?",
    "{}**3": r"cubed",
}
_TRANSFORM = {
    form: _clause(rf"(?<![^\W_])(?:{words})(?:[ -](?:transformed|scale))?(?: of)?(?![\w])-?")
    for form, words in _TRANSFORMS.items()
}
_SOFTWARE = [
    (r"^(?:C\((\w+)(?:, .*)?\)|(\w+))\[(?:T\.)?(.+)\]$", r"\1\2: \3"),  # statsmodels
    (r"^(?:as\.)?factor\(([\w.]+)\)(.+)$", r"\1: \2"),  # R
    (r"^([\w.]+)(TRUE|Yes)$", r"\1: yes"),
    (r"^([^\W\d][\w.]*) ?= ?([^\W\d][\w /-]*)$", r"\1: \2"),  # rms
    (r"^(\d+)\.([^\W\d]\w*)$", r"\2: \1"),  # Stata
    (r"^c\.(\w+)$", r"\1"),
    (r"^I(\(.*\))$", r"\1"),
    (r"\bnp\.", ""),
    (r"(?i)\bln ?\(", "log("),
]


class NotUnderstood(Exception):
    """Says, as a sentence for the user, why a label has no certain meaning."""


class Term(NamedTuple):
    expression: str
    flags: tuple[str, ...] = ()
    """Its variables that are a yes or a no."""
    units: tuple[tuple[str, str], ...] = ()
    """Its variables with the unit that the label gives them, as printed."""
    band: Band | None = None


def read_label(label: str, group: str = "") -> Term:
    """The term that a label stands for. `group` is the heading under which it is a category.

    >>> read_label("Systolic BP, per 10 mmHg decrease").expression
    '-`Systolic BP` / 10'

    Raises:
        NotUnderstood: If any part of the label is left over.
    """
    if not group and unbracketed(label) != label and _is_expression(label):
        return Term(unbracketed(label))
    label = without_marks(label)
    if group:
        return _category(without_marks(group), label)
    factors = _factors(label)
    if len(factors) == 1:
        return _single(label)
    terms = [_single(unbracketed(factor)) for factor in factors]
    product = " * ".join(_operand(term.expression) for term in terms)
    return Term(product, sum((term.flags for term in terms), ()), sum((term.units for term in terms), ()))


def as_label(expression: str) -> str:
    """A label that `read_label` takes for exactly this expression."""
    is_plain = re.fullmatch(r"[^\W\d]\w*( [<>/] \d+)?", expression)
    with suppress(NotUnderstood):
        if is_plain and not is_category(expression) and read_label(expression).expression == expression:
            return expression
    return f"({expression})"


def without_marks(label: str) -> str:
    return " ".join(re.sub(rf"[{MARKS[1:]}ᵃᵇᶜᵈᵉ]|\*+(?= ?$| ?,)|^[-•*] (?=\D)", "", label).split())


def is_category(label: str) -> bool:
    """Whether a label needs the heading above it, as "Yes" and "50-59" do."""
    first = re.split(rf"(?i) \(| {any_of('label.versus')}", without_marks(label))[0]
    return is_clause(label) or bool(whole("label.level").fullmatch(first))


def is_clause(label: str) -> bool:
    """Whether a label begins like the end of a longer one."""
    starts = rf"(?:{any_of('label.per')} |(?:{_ABOVE}|{_BELOW}|at least|up to) \d|[<>]|-?\d(?![\d.,]*(?:-|\.)?[^\W\d]))"
    return bool(re.match(rf"(?i)\(?{starts}|\d+ ?{_ATOM}\b", label))


def _category(group: str, label: str) -> Term:
    group = re.sub(rf"(?i)[ ,]*\(?(?<!\w){any_of('label.versus')}.*|,? \(?n \(%\)\)?|:$", "", group)
    if is_clause(label) and not label.isdigit():
        return _single(f"{re.sub(r'(?i) (group|category|band)s?', '', group)} {label}")
    # As in "Underweight (<18.5)", where the word only names the band.
    if found := re.fullmatch(r"[^\d(]+\(([<>\d][^()]*)\)", label):
        return _single(f"{group} {found[1]}")
    label = _without_contrast(label)[0]
    if label.casefold().startswith(group.casefold()) and len(label) > len(group):
        return _flag(_name(label)) if not re.search(r"[<>]|\d ?- ?\d", label) else _single(label)
    if re.search(r"[<>]", label) or _PER.search(label):
        return _single(label)
    variable = _single(group)
    if whole("label.yes").fullmatch(label):
        return variable if variable.band else _flag(_name(_tidy(_without_units(group)[0])))
    return _flag(f"{_tidy(_without_units(group)[0])}: {label}")


def _flag(name: str) -> Term:
    return Term(quote_name(name), (name,))


def _factors(label: str) -> list[str]:
    """The sides of an interaction, or else the label alone."""
    signs = r"(?<!\*) ?\*(?!\*) ?(?!\s|[\d.])| x (?!\d)|(?<=[\w)\]]):(?=[^\W\d])|#"
    factors, start = [], 0
    for found in re.finditer(signs, label):
        before = label[start : found.start()]
        if before and before.count("(") == before.count(")") and not re.search(r'[`"]', label):
            factors.append(before)
            start = found.end()
    return [*factors, label[start:]]


def _operand(expression: str) -> str:
    outside = re.sub(r"`[^`]*`|\([^()]*\)", "", expression)
    return f"({expression})" if re.search(r"[-+<>=/]", outside) else expression


def _single(label: str) -> Term:
    for printed, replacement in _SOFTWARE:
        label = re.sub(printed, replacement, label)
    is_cut_off = re.fullmatch(rf"[\w.]+ ?[<>]=? ?{_N}", label)
    if not is_cut_off and _is_formula(label):
        return Term(unbracketed(label))
    text, is_flag = _without_contrast(label)
    text, unit = _without_units(text)
    text = whole("label.plain").sub("", text)
    text, band = _take_band(text) if not _PER.search(text) else (text, None)
    text, form = _take_step(text)
    for transform, pattern in _TRANSFORM.items():
        if pattern.search(text) and "log" not in form:
            if form != "{}" and "log" not in transform:
                raise NotUnderstood("It does not say whether the step comes before or after the power.")
            text, form = pattern.sub("", text, count=1), form.format(transform)
            break
    text = _tidy(text)
    if found := re.fullmatch(r"(.*?[^\W\d].*?) ?(/ ?[\d.]+|\^ ?-?[\d.]+)", text):
        if form != "{}":
            raise NotUnderstood("It does not say in which order its steps are taken.")
        text, form = found[1], "{}" + found[2].replace(" ", "").replace("/", " / ").replace("^", "**")
    if form == "{}" and not band and (level := _level(text, is_flag)):
        return _flag(level)
    name = _name(text)
    known = recognise(name)
    if unit == "%" and "/" in form and known and not known.variable.unit("%"):
        raise NotUnderstood("A step in per cent may be a share of the value, which needs a logarithm.")
    expression = form.format(quote_name(name))
    units = ((name, unit),) if unit else ()
    if band:
        band = band._replace(variable=expression)
        return Term(band.expression, (), units, band)
    return Term(expression, (), units)


def _is_expression(text: str) -> bool:
    try:
        return bool(Expression(text).columns)
    except InputError:
        return False


def _is_formula(label: str) -> bool:
    """In "IL-6", "HDL/LDL", "Race - other" and "Stroke or TIA", the signs and words belong to the name."""
    bare = re.sub(r'`[^`]*`|"[^"]*"', "0", label)
    in_name = re.search(r"[^\W\d]\d*-\w|\w/[^\W\d]|^[\w ]+ [-+/] [^\W\d][\w ]*$|^-", bare)
    has_sign = bare != label or re.search(r"[-+*/^<>=(]", bare)
    is_bracketed = re.search(r"\([^()]*\w-\d[^()]*\)", bare) and not re.search(r"[A-Z]-\d", bare)
    return bool(has_sign and (is_bracketed or not in_name) and _is_expression(label))


def _without_contrast(label: str) -> tuple[str, bool]:
    """The label without what it is compared with, and whether it had that."""
    yes = any_of("label.yes")
    text = re.sub(rf"(?i)\b({yes}) ?/ ?(no|absent)\b", r"\1", label)
    text = re.sub(r"(?i)[,;] ?(0 ?= ?\w+|\w+ ?= ?0)\b|\b(0 ?= ?\w+|\w+ ?= ?0)[,;] ?", "", text)
    text = re.sub(r"(?i)(?<=\()(?:1 ?(?:=|if|for) ?([^\W\d][\w ]*)|([^\W\d][\w ]*?) ?= ?1)(?=\))", r"\1\2", text)
    text = re.sub(r"(?i)(^|(?<=\())if ", "", text)
    found = re.search(rf"(?i)(?<!\w){any_of('label.versus')} ?(?P<other>[^()]+)", text)
    if found:
        if _PER.search(found["other"]):
            raise NotUnderstood("It has both a comparison and a step.")
        unit = _UNIT.search(found["other"])
        kept = f" ({unit[0]})" if unit and not _UNIT.search(text[: found.start()]) else ""
        before = text[: found.start()].rstrip(" ,;")
        if (
            found[0].lower().startswith("ref")
            and before.endswith("(")
            and recognise(before[:-1]) is None
            and re.fullmatch(r"(?i)(sex|gender) \(", before)
        ):
            raise NotUnderstood("It names the reference, but not the category that the number is for.")
        text = before + text[found.end() :] + kept
    return re.sub(r" ?\(\)", "", text).strip(), text != label


def _without_units(text: str) -> tuple[str, str]:
    """The text with a placeholder for each unit, and the first unit. A time in a name ("past 5 years") stays."""
    units = []

    def take(found: re.Match[str]) -> str:
        if re.search(
            rf"(?i)\b{any_of('label.numbered')} \d+[ -]?$|(?<![\d\s(<>=.,-])\d+$|^\d+[ -]?$", text[: found.start()]
        ):
            return found[0]
        units.append(re.sub(r"^in |^\* ?", "", found[0]))
        return _U

    return _UNIT.sub(take, text), next((unit for unit in units if not re.fullmatch(r"(?i)units?|points?", unit)), "")


def _number(text: str) -> Decimal:
    if re.fullmatch(r"-?[1-9]\d{0,2}([, ]\d{3})+", text) and text.endswith("00"):
        return Decimal(re.sub("[, ]", "", text))
    if re.fullmatch(r"-?[1-9]\d{0,2}(([, ]\d{3})+|\.000)", text) or " " in text or text.count(",") > 1:
        raise NotUnderstood(f"{text} may have decimals or thousands.")
    return Decimal(text.replace(",", "."))


def _take_band(text: str) -> tuple[str, Band | None]:
    if (found := _BAND.search(text)) and _number(found[2]) < _number(found[4]):
        band = Band("", _number(found[2]), _number(found[4]), found[1] != ">", found[3] != "<")
    elif found := _BOUND.search(text):
        is_included = "=" in (found[1] or "") or bool(re.match(r"(?i)at |up ", found[0]))
        if found[0].lower().startswith("up"):
            raise NotUnderstood("“Up to” may be a cut-off or a limit on the value.")
        is_above = found[2] or ">" in (found[1] or "")
        limit = _number(found[4])
        band = Band("", low=limit, from_low=is_included) if is_above else Band("", high=limit, to_high=is_included)
    elif found := _OPEN_END.search(text):
        band = Band("", low=_number(found[1])) if found[2] else Band("", high=_number(found[1]))
    else:
        return text, None
    rest = text[: found.start()] + " " + text[found.end() :]
    return re.sub(rf"(?i)[,:(] ?{any_of('label.yes')}\b\)?", "", rest), band


def _take_step(text: str) -> tuple[str, str]:
    """The text without a clause such as "per 10 years", and the term with {} for its variable."""
    text = re.sub(rf"(?i)(?<=per )(?:1[ -])?(?:sd|iqr)( increase)? ?[(\[=] ?({_N} ?{_U}?)[)\]]?", r"\2", text)
    if re.search(r"(?i)\b(per|each|1|one)[ -](sd|iqr|standard deviation|interquartile)", text):
        raise NotUnderstood("It needs the size of that step from the paper, as in BMI / 4.5.")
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


def _tidy(text: str) -> str:
    """The text without the units, brackets and commas that the clauses have left behind."""
    text = re.sub(rf"(?<!\d)(?<!\d[ -])(?:\bin )?{_U}", "", text)
    for _ in range(2):
        text = re.sub(r"[(\[][ ,;]*[)\]]", "", text)
    text = re.sub(r"[ ,;]+(?=[)\]])|(?<=[(\[])[ ,;]+", "", text)
    return unbracketed(" ".join(text.split()).strip(" ,;:_"))


def _level(text: str, is_flag: bool) -> str | None:
    """The name of a yes-or-no variable, if the text names a category."""
    found = re.fullmatch(r"([^:(,]+?) ?(?:: ?|, | - |\()([^()]+)\)?", text)
    if found and whole("label.yes").fullmatch(found[2]):
        return _name(found[1])
    if found and found[2].isdigit() and text[len(found[1])] == "(":
        raise NotUnderstood("The number stands for a category that the table does not name.")
    if found and re.fullmatch(r"(?i)(fe)?male ?/ ?(fe)?male|[mf]/[mf]|no/yes", found[2]):
        raise NotUnderstood("It does not say which of the two the number is for.")
    if found and (is_flag or ":" in text or whole("label.level").fullmatch(found[2])):
        return f"{_name(found[1])}: {found[2] if found[2].isdigit() else _name(found[2])}"
    if is_flag or re.search(rf"(?i)\b{any_of('label.category')} (\d|(?-i:[IV]+\b))", text):
        return _name(re.sub(rf"(?i) {any_of('label.yes')}$", "", text))
    return None


def _name(text: str) -> str:
    """The text, if nothing in it could change what a number means."""
    rest = re.sub(rf"(?i)\b({any_of('label.numbered')}|{any_of('label.category')}) \d+(-\d+| or \d+)?", "", text)
    rest = re.sub(r"^\d+-(?=[^\W\d])", "", rest)
    left = whole("label.unread").search(rest) or re.search(
        rf"(?<![\w.-])-?[\d.]*\d\S*|[<>=*^|{_U}]|'+$| [-+/]$|^[-+]|[a-z]\.[LQC]$", rest
    )
    if left:
        raise NotUnderstood(f"“{left[0].replace(_U, '')}” in it was not understood.")
    if not re.search(r"[^\W\d]", text) or text.count("(") != text.count(")") or re.search(r"\w\(.*\)\w", text):
        raise NotUnderstood("It names no variable that can be read.")
    if " + " in text or ((found := re.fullmatch(r"(\w{3,})-\d+", text)) and recognise(found[1])):
        raise NotUnderstood("It may be a name or a calculation.")
    return text
