"""Reading a table of coefficients as it was copied from a paper, a spreadsheet or a statistics program."""

import re
from typing import NamedTuple

import numpy as np

from cts_core.data.expressions import Expression, quote_name
from cts_core.errors import InputError

MAX_LINES = 300
_SIGNS = str.maketrans(
    dict.fromkeys("−–—‐‑", "-") | {"×": "*", "·": ".", "²": "**2", "³": "**3"} | dict.fromkeys("\xa0\u2009\u202f", " ")
)
_NUMBER = r"[-+]? ?(?:\d+(?:[.,]\d+)?|[.,]\d+)(?:[eE][-+]?\d+)?"
_CELL = re.compile(rf"({_NUMBER})[*†‡]*(?: *[(\[±].*)?")
"""A number, perhaps with a footnote's mark and then its interval or standard error."""
_SPACED = re.compile(rf"(.*?[^\s<>=≤≥*/+^,(-])(?::| +=)? +((?=[-+]? ?\d*[.,]\d){_NUMBER}[*†‡]*(?: .*)?)")
_LAST = re.compile(rf"(.*?[^\s<>=≤≥*/+^,(-])(?::| +=)? +({_NUMBER})")
_COMMA_CELL = re.compile(r"""(?:^|,)\s*("(?:[^"]|"")*"(?=\s*(?:,|$))|(?:\([^()]*(?:\([^()]*\)[^()]*)*\)|[^,])*)""")
_COEFFICIENT = re.compile(r"(?i)^(b|β|beta|coef.*|.*coefficients?|estimate|(log|ln) ?\(?(odds|or|hr|hazard).*)\b")
_RATIO = re.compile(r"(?i:odds ratio|hazard ratio|haz\. ratio|exp ?\()|\ba?(OR|HR)\b|^(or|hr)$")
_INTERCEPT = re.compile(r"(?i)\(?(intercept|constant|const|_cons)\)?")
_BASELINE = re.compile(r"(?i)baseline[ _]survival.*|s0\b.*")
_REFERENCE = re.compile(r"(?i).*\bref(erence|erent)?\b.*")
_PER = re.compile(r"(?i)[ ,(]*\bper +(\d+(?:[.,]\d+)?)\b.*")


class Pasted(NamedTuple):
    terms: dict[str, float]
    """Each row's expression with its number, as it was written."""
    ratios: bool | None
    """Whether the numbers are odds or hazard ratios; None if neither a heading nor a negative one tells."""
    intercept: float | None
    baseline_survival: float | None
    skipped: list[str]
    """The lines without a number, and those of reference categories."""

    def coefficients(self, ratios: bool) -> dict[str, float]:
        if not ratios:
            return self.terms
        for term, ratio in self.terms.items():
            if ratio <= 0:
                raise InputError(f"'{term}' has {ratio:g}, which cannot be a ratio. Are the numbers coefficients?")
        return {term: float(np.log(ratio)) for term, ratio in self.terms.items()}


def read_pasted(text: str) -> Pasted:
    """A line for each term: its name or formula, then its number. Headings say which of several numbers that is.

    >>> read_pasted("Intercept\\t−4,2\\nAge (per 10 years)\\t0,45 (0,3 to 0,6)").terms
    {'Age / 10': 0.45}
    """
    lines = [line.translate(_SIGNS).rstrip() for line in text.splitlines() if line.strip(" \t|:-")]
    if len(lines) > MAX_LINES:
        raise InputError(f"The table has over {MAX_LINES} lines. Paste only the terms and their coefficients.")
    rows = [_cells(line) for line in lines]
    column, ratios = 1, None
    if rows and not any(map(_CELL.fullmatch, rows[0][1:])):
        column, ratios = _read_headings(rows[0])
        rows = rows[ratios is not None or len(rows[0]) > 1 :]
    terms: dict[str, float] = {}
    intercept, baseline, skipped = None, None, []
    for label, *cells in rows:
        is_constant = _INTERCEPT.fullmatch(label) or _BASELINE.fullmatch(label)
        cell = next(filter(None, cells[column - 1 :] if is_constant else cells[column - 1 : column]), "")
        if _REFERENCE.fullmatch(cell) or not re.search(r"\d", cell):
            skipped.append(" ".join([label, *cells]).strip())
            continue
        if not (label and (found := _CELL.fullmatch(cell))):
            raise InputError(f"The line '{' '.join([label, *cells])}' needs a term and then one number.")
        number = float(found[1].replace(",", ".").replace(" ", ""))
        if _INTERCEPT.fullmatch(label):
            intercept = number
        elif _BASELINE.fullmatch(label):
            baseline = number
        elif (term := _expression(label)) in terms:
            raise InputError(f"The term '{label}' is on two lines. Give each its own name, such as 'Smoker: yes'.")
        else:
            terms[term] = number
    if not terms:
        raise InputError("No term was found. Write one on each line, followed by its number: age 0.04")
    if ratios is None and min(terms.values()) <= 0:
        ratios = False
    return Pasted(terms, ratios, intercept, baseline, skipped)


def _cells(line: str) -> list[str]:
    if separator := next((each for each in "\t|;" if each in line), None):
        cells = line.strip("|").split(separator)
    elif (spaced := _SPACED.fullmatch(line.strip())) and spaced[1].count("(") == spaced[1].count(")"):
        cells = [spaced[1], *re.sub(r"[(\[][^)\]]*[)\]]|(?<=^[-+]) ", "", spaced[2]).split()]
    elif len(cells := _COMMA_CELL.findall(line)) == 1:
        cells = list(last.groups()) if (last := _LAST.fullmatch(line.strip())) else [line]
    elif len(cells) == 3 and re.fullmatch(r"-?\d+", cells[1].strip()) and cells[2].isdigit():
        cells = [cells[0], f"{cells[1]}.{cells[2]}"]  # The second comma is a decimal one.
    cells = [cell.strip() for cell in cells]
    return [cell[1:-1].replace('""', '"') if re.fullmatch(r'"(?:[^"]|"")*"', cell) else cell for cell in cells]


def _read_headings(headings: list[str]) -> tuple[int, bool | None]:
    """The column to read, and whether it holds ratios. Coefficients come first, as they are rounded less."""
    if len(headings) == 1:  # Headings that are set apart by spaces have no columns, and the first number counts.
        words = headings[0].split()
        coefficient = next((at for at, word in enumerate(words) if _COEFFICIENT.match(word)), None)
        ratio = next((at for at in range(len(words)) if _RATIO.match(" ".join(words[at:]))), None)
        if coefficient is None or ratio is None:
            return 1, None if coefficient == ratio else coefficient is None
        return 1, ratio < coefficient
    for pattern, ratios in ((_COEFFICIENT, False), (_RATIO, True)):
        found = [at for at, heading in enumerate(headings) if at and pattern.search(heading)]
        if len(found) > 1:
            raise InputError(f"The table has several columns like '{headings[found[0]]}'. Paste one model's only.")
        if found:
            return found[0], ratios
    return 1, None


def _expression(label: str) -> str:
    """The label itself if it is a formula; otherwise a variable of that name."""
    if (per := _PER.search(label)) and per.start():
        divisor = float(per[1].replace(",", "."))
        return _variable(label[: per.start()]) + (f" / {divisor:g}" if divisor != 1 else "")
    return _variable(label)


def _variable(label: str) -> str:
    formula = re.sub(r"(?i)\bln ?\(", "log(", label)
    try:
        # In "Body-mass" and "HDL/LDL" the signs belong to the name.
        is_formula = Expression(formula).columns and not re.search(r"[^\W\d][-/][^\W\d]", formula)
    except InputError:
        is_formula = False
    return formula if is_formula else quote_name(label)
