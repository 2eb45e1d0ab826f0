"""Accounting for every row of a pasted table: as a term, a constant, a heading, a reference, a note or a question."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from cts_core.data.expressions import Expression
from cts_core.errors import InputError
from cts_core.models.pasted import columns
from cts_core.models.pasted.cells import MARKS, NUMBER, as_float, trailing_cells
from cts_core.models.pasted.grid import Grid, Row
from cts_core.models.pasted.labels import NotUnderstood, Term, is_category, is_clause, read_label, without_marks
from cts_core.models.pasted.words import any_of, whole

CONSTANTS = ("intercept", "baseline survival", "centre")
_FOOTNOTE = re.compile(rf"[{MARKS}ᵃᵇᶜᵈᵉ#]|\^\d|[a-e][.)]? [A-Z]|<\w+>")
_DECIMAL = re.compile(r"\d[.,]\d|(?<!\w)\.\d")


@dataclass(frozen=True)
class Reading:
    """What one row of the pasted text was taken for."""

    row: Row
    role: str
    """One of `CONSTANTS`, or term, heading, reference, note, "not in this model", "left out" or unread."""
    value: float | None = None
    """For a term or the intercept, on the scale of the coefficients."""
    term: Term | None = None
    problem: str | None = None
    """Why the user has to look at it."""


def read_rows(grid: Grid, column: int, ratios: bool, answers: Mapping[int, str]) -> list[Reading]:
    """A reading of each row. `answers` has, by row, the user's own term, or nothing for a row to leave out."""
    readings = [_role(grid, row, column, ratios) for row in grid.rows]
    readings = _with_terms(readings)
    readings = [_checked(grid, reading, column, ratios) for reading in readings]
    readings = _with_warnings(readings)
    readings = [_answered(each, answers[each.row.line]) if each.row.line in answers else each for each in readings]
    return _without_doubles(readings)


def _role(grid: Grid, row: Row, column: int, ratios: bool) -> Reading:
    if row.place in ("heading", "repeat"):
        return Reading(row, "heading" if row.place == "heading" else "note")
    if constant := _constant(grid, row, column, ratios):
        return constant
    has_interval = any(cell.interval and cell.number for cell in row.cells)
    if not has_interval and (whole("line.note").match(row.label or row.text) or _is_footnote(row)):
        return Reading(row, "note")
    if row.place == "caption":
        cells = [cell for _, cell in trailing_cells(row.text)]
        is_like_row = len(cells) >= len(grid.columns) and _DECIMAL.search(row.text) and not re.search("[=:]", row.text)
        is_first = not any(other.place == "caption" and other.line < row.line for other in grid.rows)
        is_formula = len(grid.columns) == 1
        if is_like_row and (is_first or is_formula):
            return Reading(row, "unread", problem="It is outside the table, but ends like one of its rows.")
        return Reading(row, "note")
    cell = row.cells[column]
    is_neutral = cell.kind == "number" and not cell.interval and cell.value == float(ratios)
    says_reference = any(each.kind == "reference" for each in row.cells) or _marked_reference(row.label)
    if (says_reference and cell.kind != "number") or (is_neutral and _is_bare(grid, row, column)):
        return Reading(row, "reference")
    if cell.kind == "number":
        is_valid = math.isfinite(cell.value) and (cell.value > 0 or not ratios)
        return Reading(row, "term", (math.log(cell.value) if ratios else cell.value) if is_valid else None)
    if cell.kind != "blank" and _heads_categories(grid, row):
        return Reading(row, "heading")
    if cell.kind != "blank" or columns.is_misplaced(grid, row, column):
        return Reading(row, "unread", problem="Its number in that column is not clear. Correct it in the pasted text.")
    if any(row.cells[at].kind == "number" for at in columns.candidates(grid)):
        return Reading(row, "not in this model")
    if cell.text:
        return Reading(row, "reference" if len(columns.candidates(grid)) == 1 else "not in this model")
    if not any(each.text for each in row.cells) and _DECIMAL.search(re.sub(r"1\.73|[<>]=? ?[\d.,]+", "", row.label)):
        return Reading(row, "unread", problem="It has a number, but not where the other rows have theirs.")
    return Reading(row, "heading")


def _is_footnote(row: Row) -> bool:
    has_number = any(cell.kind == "number" for cell in row.cells)
    is_sentence = len(row.text.split()) > 8 and row.text.endswith(".") and not has_number
    return is_sentence or bool(_FOOTNOTE.match(row.text) and not (has_number and row.text[:2] == "* "))


def _marked_reference(label: str) -> bool:
    return bool(re.search(rf"(?i)[(\[]{any_of('line.reference')}[)\]]$", label))


def _is_bare(grid: Grid, row: Row, column: int) -> bool:
    """Whether a row lacks the interval, error and p-value that an estimate would have."""
    others = [
        cell
        for at, cell in enumerate(row.cells)
        if at != column and grid.columns[at].kind in ("p", "error", "interval", "lower")
    ]
    return all(cell.kind in ("blank", "reference") or cell.text == "?" for cell in others)


def _heads_categories(grid: Grid, row: Row) -> bool:
    """Whether it is a variable's overall test, as SPSS prints above "stage(1)" and journals above a reference."""
    following = next((other for other in grid.rows if other.line > row.line), None)
    if following is None or any(cell.interval for _, cell in trailing_cells(row.text)):
        return False
    is_reference = any(cell.kind == "reference" for cell in following.cells)
    is_short = len(trailing_cells(row.text)) == 1 and any(column.kind == "p" for column in grid.columns)
    return following.label.startswith(f"{row.label}(") or (is_reference and is_short)


def _constant(grid: Grid, row: Row, column: int, ratios: bool) -> Reading | None:
    cell = row.cells[column] if row.cells else None
    label = without_marks(row.label)
    if (
        whole("line.baseline").search(row.text)
        and not whole("line.note").match(row.label or "-")
        or whole("line.centre").fullmatch(label)
    ):
        role = "centre" if whole("line.centre").fullmatch(label) else "baseline survival"
        shares = (
            re.findall(r"(?<![\d.,])0?[.,]\d+|[\d.,]+ ?%", row.text)
            if role != "centre"
            else re.findall(NUMBER, row.text)
        )
        if cell and cell.kind == "number":
            shares = [cell.text if role != "centre" and cell.text.endswith("%") else cell.number]
        if len(shares) == 1 and re.fullmatch(NUMBER, number := shares[0].rstrip(" %")):
            return Reading(row, role, as_float(number) / (100 if "%" in shares[0] else 1))
        return Reading(row, "unread", problem=f"It should give one {role}.") if shares else None
    alone = re.fullmatch(rf"(?i){any_of('line.intercept')} ?[:=]? ?({NUMBER})\.?", row.text)
    if not (alone or whole("line.intercept").fullmatch(label)):
        return None
    if cell and cell.kind == "number":
        value = cell.value
    elif alone and len({grid.columns[at].kind for at in columns.candidates(grid)}) == len(columns.candidates(grid)):
        value = as_float(alone.groups()[-1])
    else:
        return Reading(row, "intercept")
    if not ratios or value < 0:
        return Reading(row, "intercept", value)
    # Among ratios a positive constant is the baseline odds, if it is printed as they are. Otherwise it could be either.
    return Reading(row, "intercept", math.log(value) if value and not alone else None)


def _with_terms(readings: list[Reading]) -> list[Reading]:
    """The readings with what their labels mean, under the headings above them."""
    groups = _groups(readings)
    read = []
    for reading in readings:
        if reading.role in ("term", "reference"):
            label = re.sub(rf"(?i) ?[(\[]{any_of('line.reference')}[)\]]$", "", reading.row.label)
            try:
                group = groups.get(reading.row.line, "")
                if (
                    not group
                    and is_category(label)
                    and not re.match(
                        r"(?i)(fe)?male|(wo)?men|white|black|asian|hisp|[TNG]\d|per |\d.* [^\W\d]{4}", label
                    )
                ):
                    raise NotUnderstood("It is a category, but no heading says of what.")
                reading = replace(reading, term=read_label(label, group))
            except NotUnderstood as reason:
                reading = replace(reading, problem=str(reason) if reading.role == "term" else None)
        read.append(reading)
    bands = [each.term.band for each in read if each.term and each.term.band]
    for at, reading in enumerate(read):
        if reading.role == "term" and reading.term and reading.term.band:
            if band := reading.term.band.among(bands):
                read[at] = replace(reading, term=reading.term._replace(expression=band.expression))
            else:
                read[at] = replace(reading, problem="It shares a border with another band. Say which one holds it.")
    return read


def _groups(readings: list[Reading]) -> dict[int, str]:
    """By row, the heading of which it is a category.

    Without indents nothing marks where the categories end. Then a row is one only while it could not stand alone, or
    is needed to go with the reference."""
    body = [each for each in readings if each.row.place == "body" and each.role != "note"]
    groups = {each.row.line: each.row.group for each in body if each.row.group}
    for at, heading in enumerate(body):
        is_empty = heading.role in ("heading", "reference") and not heading.row.group
        if not is_empty or heading.row.line in groups or not heading.row.label:
            continue
        below = []
        for reading in body[at + 1 :]:
            if (
                reading.role in CONSTANTS
                or reading.row.group
                or (reading.role == "heading" and not is_category(reading.row.label))
            ):
                break
            below.append(reading)
        if heading.role == "reference" and not (
            below and below[0].role == "reference" and not is_category(heading.row.label)
        ):
            continue
        is_indented = bool(below) and below[0].row.indent > heading.row.indent
        has_reference = any(each.role != "term" for each in below[:1] + below[1:] * is_indented)
        has_reference |= bool(re.search(rf"(?i)(?<!\w){any_of('label.versus')}", heading.row.label))
        n_terms = 0
        for reading in below:
            if is_indented and reading.row.indent <= heading.row.indent:
                break
            label = reading.row.label
            is_named = label.casefold().startswith(heading.row.label.casefold())
            is_needed = has_reference and (is_indented or not n_terms)
            if is_category(label) or is_named or is_needed or reading.role != "term" or _continues(label):
                groups[reading.row.line] = heading.row.label
            elif not is_indented:
                break
            n_terms += reading.role == "term"
    return groups


def _continues(label: str) -> bool:
    return bool(re.fullmatch(r"[^\d(]+\([<>\d][^()]*\)", label)) and not re.search(r"(?i)increase|decrease", label)


def _checked(grid: Grid, reading: Reading, column: int, ratios: bool) -> Reading:
    if reading.role != "term":
        return reading
    is_per_unit = bool(
        reading.term and not reading.term.flags and re.fullmatch(r"[\w.]+|`[^`]*`", reading.term.expression)
    )
    problem = columns.contradiction(grid, reading.row, column, ratios, is_per_unit)
    return replace(reading, problem=problem) if problem else reading


def _with_warnings(readings: list[Reading]) -> list[Reading]:
    """A heading or a footnote such as "per 10 years" may change what the terms mean, so the user has to see it."""
    used = set(_groups(readings).values())
    warned = []
    for reading in readings:
        row = reading.row
        if reading.role in ("heading", "note") and row.place != "repeat" and row.label not in used:
            found = whole("line.warning").search(re.sub(r"(?i)standardi[sz]ed (coefficients?|estimate)", "", row.text))
            is_wrapped = (
                row.place == "body" and reading.role == "heading" and (is_clause(row.label) or row.label[:1] == "(")
            )
            if found or is_wrapped:
                problem = f"“{found[0] if found else row.label}” may change what the terms mean. Check them against it."
                reading = replace(reading, problem=problem)
        warned.append(reading)
    return warned


def _answered(reading: Reading, answer: str) -> Reading:
    if not answer.strip():
        return Reading(reading.row, "left out")
    if reading.role != "term" or reading.value is None:
        return replace(reading, problem=reading.problem or "It has no coefficient, so it cannot be a term.")
    try:
        names = Expression(answer).columns
    except InputError as mistake:
        return replace(reading, problem=str(mistake))
    if not names:
        return replace(reading, problem="A term needs a variable.")
    term = reading.term or Term("")
    if not reading.term:
        with suppress(NotUnderstood):  # The unit still holds for a step that the user has supplied.
            term = read_label(re.sub(r"(?i)\bper (1[ -])?(sd|iqr)", "per 1", reading.row.label))
    flags = tuple(name for name in term.flags if name in names) if answer.strip() == term.expression else ()
    units = tuple((name, unit) for name, unit in term.units if name in names)
    return replace(reading, term=Term(answer.strip(), flags, units), problem=None)


def _without_doubles(readings: list[Reading]) -> list[Reading]:
    """The readings, with a question at each term or constant that is given more than once."""

    def identity(reading: Reading) -> str | None:
        if reading.role == "term" and reading.term:
            return reading.term.expression.casefold()
        return f"the {reading.role}" if reading.role in CONSTANTS and reading.value is not None else None

    names = [identity(reading) for reading in readings]
    return [
        replace(reading, problem=reading.problem or "Another row gives the same. Leave one out, or tell them apart.")
        if name and names.count(name) > 1
        else reading
        for reading, name in zip(readings, names, strict=True)
    ]
