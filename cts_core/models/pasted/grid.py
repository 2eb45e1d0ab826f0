"""Cutting pasted text into rows and columns."""

import re
from collections import Counter
from itertools import combinations, zip_longest
from typing import NamedTuple

from cts_core.models.pasted.cells import NUMBER, Cell, read_cell, trailing_cells
from cts_core.models.pasted.headings import ESTIMATES, Column, column_of, split_headings, under_spans
from cts_core.models.pasted.words import whole

_MOST_TO_ALIGN = 10
_COMMA_CELL = re.compile(r'(?:^|,)\s*("(?:[^"]|"")*"(?=\s*(?:,|$))|(?:\([^()]*\)|[^,])*)')
_UNSURE = Cell("?", "unread")


class Row(NamedTuple):
    line: int
    text: str
    label: str = ""
    cells: tuple[Cell, ...] = ()
    """One for each column; none if the line is not part of the table's body."""
    indent: int = 0
    group: str = ""
    """The variable, where a column of its own names it."""
    place: str = "body"
    """Or "caption", "heading", or "repeat" for a second table of the same model."""


class Grid(NamedTuple):
    columns: list[Column]
    rows: list[Row]


def read_grid(lines: dict[int, str]) -> Grid:
    """The table in these lines, which are keyed by their numbers."""
    lines = {number: re.sub(r"^ *Step \d+ ?[aᵃ]?(?=\s)", "", line) for number, line in lines.items()}
    lines = _delimited(lines)
    is_tabbed = sum("\t" in line for line in lines.values() if _has_values(line)) * 2 > sum(
        map(_has_values, lines.values())
    )
    if not is_tabbed:
        lines = {number: line.expandtabs(4) for number, line in lines.items()}
    heads = _heading_lines(lines)
    body = {number: line for number, line in lines.items() if number > max(heads, default=0)}
    repeat = _repeat(body, [lines[number] for number in heads])
    body = _without_row_numbers({number: line for number, line in body.items() if number not in repeat})
    again = [number for number, line in body.items() if any(line.split() == lines[head].split() for head in heads)]
    body = {number: line for number, line in body.items() if number not in again}
    columns, rows = (_tabbed if is_tabbed else _spaced)([lines[number] for number in heads], body)
    if heads:
        for above in [line for number, line in lines.items() if number < heads[-1]][-2:]:
            columns = under_spans(columns, above)
    for number, line in lines.items():
        if number not in body:
            place = "heading" if number in (*heads, *again) else "repeat" if number in repeat else "caption"
            rows.append(Row(number, _one_line(line), place=place))
    return Grid(columns, sorted(rows, key=lambda row: row.line))


def _one_line(line: str) -> str:
    return " ".join(line.replace("|", " ").split())


def _delimited(lines: dict[int, str]) -> dict[int, str]:
    """The lines with tabs in the place of pipes, semicolons or commas, if those are what separates the cells."""
    numeric = [line for line in lines.values() if re.search(r"\d", line) and not whole("line.note").match(line)]

    def most(pattern: str) -> bool:
        return sum(bool(re.search(pattern, line)) for line in numeric) * 2 >= max(len(numeric), 1)

    if most(r"\t"):
        return lines
    if most(r"\|.*\|"):
        return {n: re.sub(r"^\s*\| ?|\|\s*$", "", line).replace("|", "\t") for n, line in lines.items()}
    if most(rf'^[^(\[;]*(\([^()]*\)[^(\[;]*)*; ?"?{NUMBER}'):
        split = {n: re.split(r";(?![^()]*\))", line) for n, line in lines.items()}
    elif most(rf'(^|,)(\S*[^\s\d,]\d*|.*[^\s\d,]), ?"?{NUMBER}"?( ?\(.*\))?(,|$)') and not most(
        r" -?\d+,\d+( |$)(?<!, .)"
    ):
        split = {n: _COMMA_CELL.findall(line) for n, line in lines.items()}
        if min(len(_COMMA_CELL.findall(line)) for line in [*numeric, *list(lines.values())[:1]]) == 2:
            split = {n: _with_decimal_comma(cells) for n, cells in split.items()}
    elif most(r"^[^,]*\D, -?\d"):
        split = {n: _with_decimal_comma(_COMMA_CELL.findall(line)) for n, line in lines.items()}
        if any(len(cells) != 2 or read_cell(cells[1]).kind != "number" for cells in list(split.values())[1:] or [[]]):
            return lines
    else:
        return lines
    return {n: "\t".join(map(unquoted, cells)) for n, cells in split.items()}


def _with_decimal_comma(cells: list[str]) -> list[str]:
    is_split = len(cells) == 3 and re.fullmatch(r"-?\d+,\d+", f"{cells[1]},{cells[2]}")
    return [cells[0], f"{cells[1]},{cells[2]}"] if is_split else cells


def unquoted(text: str) -> str:
    return text[1:-1].replace('""', '"') if re.fullmatch(r'"(?:[^"]|"")*"', text) else text


def _has_values(line: str) -> bool:
    if "\t" in line:
        return any(read_cell(cell).kind == "number" for cell in line.split("\t")[1:])
    return any(start and cell.kind == "number" for start, cell in trailing_cells(line.strip()))


def _heading_score(line: str) -> int:
    """How many known headings a line has, if it could be the one that names the estimates."""
    if "\t" in line.strip():
        columns = [] if _has_values(line) else [column_of(cell) for cell in line.split("\t")]
    else:
        columns = split_headings(line.replace("|", " "))
        is_sentence = re.search(r"=|[a-z]{3}\.$", line) or re.search(
            r"\d[.,]\d", re.sub(r"0\.(025|975)|\.[05] ?%", "", line)
        )
        unknown = sum(len(column.heading.split()) for column in columns[1:] if not column.kind and not column.model)
        if is_sentence or unknown > 3 or whole("line.note").match(line.strip()):
            return 0
    n_models = sum(bool(column.model) for column in columns)
    if n_models < 2 and not any(column.kind in ESTIMATES for column in columns):
        return 0
    return sum(bool(column.kind or column.model) for column in columns) + 2 * ("\t" in line.strip())


def _heading_lines(lines: dict[int, str]) -> list[int]:
    """The numbers of the lines that head the columns."""
    with_values = [number for number, line in lines.items() if _has_values(line)]
    scores = {
        n: score for n, line in lines.items() if n < max(with_values, default=0) and (score := _heading_score(line))
    }
    first = min(scores, default=0)
    start = next(
        (n for n in with_values if n > first and n not in scores and not whole("line.note").match(lines[n].strip())), 0
    )
    tabbed = [n for n, line in lines.items() if n < start and line.partition("\t")[2].strip() and not _has_values(line)]
    tabbed = [n for n in tabbed if any(read_cell(cell).kind == "unread" for cell in lines[n].split("\t")[1:])]
    scores = {number: score for number, score in scores.items() if number < start}
    if not scores:
        return tabbed[-1:]
    best = max(scores, key=lambda number: (scores[number], number))
    if best in tabbed:
        return [number for number in tabbed if abs(number - best) <= 1]
    below = split_headings(lines.get(best + 1, ""))
    is_continued = below and best + 1 < start and all(each.kind in ("lower", "upper", "interval") for each in below)
    return [best, best + 1] if is_continued else [best]


def _repeat(body: dict[int, str], headings: list[str]) -> list[int]:
    """The lines in which R or SAS give the same terms again as ratios, under a table of coefficients."""
    first_kinds = {column.kind for line in headings for column in split_headings(line.replace("\t", " "))}
    for start, line in body.items():
        if re.match(r"\s*(exp\(coef\)\s+exp\(-coef\)|odds ratio estimates)", line, re.IGNORECASE):
            names = {each.split()[0] for number, each in body.items() if number < start and each.split()}
            later = [n for n, each in body.items() if n > start and (not _has_values(each) or each.split()[0] in names)]
            return [start, *later] if first_kinds & {"coefficient", "estimate"} else []
    return []


def _without_row_numbers(body: dict[int, str]) -> dict[int, str]:
    """R numbers the rows of a data frame."""
    found = {n: re.match(r"\s*(\d+):?\s+(?=[^\s\d.-])", line) for n, line in body.items() if _has_values(line)}
    counted = [int(each[1]) if each else None for each in found.values()]
    if len(counted) < 2 or counted not in (list(range(len(counted))), list(range(1, len(counted) + 1))):
        return body
    return body | {n: "\t" * ("\t" in each[0]) + body[n][each.end() :] for n, each in found.items() if each}


def _tabbed(heading_lines: list[str], body: dict[int, str]) -> Grid:
    split = {number: line.split("\t") for number, line in body.items()}
    widths = Counter(len(cells) for number, cells in split.items() if _has_values(body[number]))
    width = max(widths, key=lambda each: (widths[each], each))
    filled = [cells for number, cells in split.items() if _has_values(body[number])]
    n_labels = 1
    while (
        any(cells[n_labels:] and _is_label(cells[n_labels]) for cells in filled if len(cells) == width) and n_labels < 3
    ):
        if sum(read_cell(cells[n_labels]).kind == "number" for cells in filled if cells[n_labels:]) * 2 >= len(filled):
            break
        n_labels += 1
    headings = _joined([line.split("\t") for line in heading_lines], width, n_labels)
    if (
        len(headings) > 2
        and whole("label.category").fullmatch(headings[1])
        or re.fullmatch(r"(?i)\s*", "".join(headings[1:2]))
        and headings[2:]
        and column_of(headings[2]).kind == "count"
    ):
        n_labels = max(n_labels, 2)
    width = max(width, len(headings))
    columns = [column_of(heading) for heading in [*headings, *[""] * width][n_labels:width]]
    rows, variable = [], ""
    for number, cells in split.items():
        indent = len(cells[0]) - len(cells[0].lstrip())
        while len(cells) > width and not cells[0].strip():  # A category that was indented by a tab.
            cells, indent = cells[1:], indent + 1
        if len(cells) == 1 and (spaced := trailing_cells(cells[0])[-1:]) and spaced[0][0] and _has_values(cells[0]):
            start, cell = spaced[0]
            cells = [
                cells[0][:start],
                *[""] * (n_labels - 1),
                *[cell.text if len(columns) == 1 else "?"] * len(columns),
            ]
        names = [name.strip() for name in [*cells, "", ""][:n_labels]]
        values = [read_cell(cell) for cell in [*cells, *[""] * width][n_labels:width]]
        if "".join(cells[width:]).strip("*. "):
            values = [_UNSURE] * len(columns)
        variable = names[0] or variable
        label = " ".join(filter(None, names[1:]))
        is_same = label.casefold() == variable.casefold()
        group = variable if label and not is_same else ""
        rows.append(Row(number, _one_line(body[number]), label or names[0], tuple(values), indent, group))
    return Grid(columns, rows)


def _is_label(text: str) -> bool:
    return read_cell(text).kind == "unread" and bool(re.search(r"[^\W\d]", text))


def _joined(lines: list[list[str]], width: int, n_labels: int) -> list[str]:
    """One heading for each cell of a row, from headings on one line or several."""
    aligned = []
    for cells in lines:
        starts_with_numbers = column_of(cells[0]).kind and len(cells) < width
        aligned.append([""] * min(n_labels, width - len(cells)) + cells if starts_with_numbers else cells)
    # A shorter line has lost the width of its merged cells, so where its words belong is unknown.
    longest = max(map(len, aligned), default=0)
    main = max(aligned, key=lambda cells: sum(bool(column_of(cell).kind) for cell in cells), default=[])
    aligned = [cells for cells in aligned if len(cells) == longest or cells is main]
    return [" ".join(filter(None, map(str.strip, parts))) for parts in zip_longest(*aligned, fillvalue="")]


def _spaced(heading_lines: list[str], body: dict[int, str]) -> Grid:
    tails = {number: _tail(line) for number, line in body.items()}
    numeric = [tails[n] for n, line in body.items() if _has_values(line) and not whole("line.note").match(line.strip())]
    if heading_lines:
        has_intervals = any(cell.interval for tail in numeric for _, cell in tail[-2:]) or any(
            cell.interval and cell.kind == "number" for tail in numeric for _, cell in tail
        )
        columns = _spaced_columns(heading_lines, has_intervals)
    else:
        widths = Counter(sum(not cell.number.isdigit() for _, cell in tail) or 1 for tail in numeric)
        columns = [Column()] * max(widths, key=lambda each: (widths[each], -each), default=1)
    has_decimals = any(not cell.number.lstrip("-").isdigit() for tail in numeric for _, cell in tail if cell.number)
    rows = []
    is_inside = False
    for number, line in body.items():
        end, cells = _aligned(tails[number], columns, has_decimals and len(columns) > 1, "|" in line)
        label = line[:end].replace("|", " ").strip().removesuffix("=").removesuffix(":").strip()
        indent = len(line) - len(line.lstrip())
        if "|" in line:  # Stata aligns its labels on the right, and ends a variable's categories with an empty row.
            indent = int(is_inside and bool(label) and bool(tails[number]))
            is_inside = bool(label) and (is_inside or not tails[number])
        rows.append(Row(number, _one_line(line), unquoted(label), cells, indent))
    return Grid(columns, rows)


def _tail(line: str) -> list[tuple[int, Cell]]:
    """The cells at the end of a line that could be values, and not its label."""
    border = line.find("|") + 1
    cells = trailing_cells(" " * border + line[border:])
    return [(start, cell) for start, cell in cells if line[:start].strip()]


def _spaced_columns(heading_lines: list[str], has_intervals: bool) -> list[Column]:
    headings = split_headings(heading_lines[0].rpartition("|")[2])
    if headings and not headings[0].kind and not headings[0].model:
        headings = headings[1:]  # That of the labels.
    has_limits = any(heading.kind == "lower" for heading in headings)
    columns: list[Column] = []
    for heading in headings:
        if heading.kind == "interval" and has_intervals and columns:
            columns[-1] = columns[-1]._replace(has_interval=True)
        elif heading.kind == "interval" and not has_limits:
            columns += [Column("Lower", "lower"), Column("Upper", "upper")]
        elif heading.kind != "interval":
            columns.append(heading._replace(has_interval=heading.has_interval and has_intervals))
    return columns


def _aligned(
    tail: list[tuple[int, Cell]], columns: list[Column], has_decimals: bool, has_border: bool
) -> tuple[int | None, tuple[Cell, ...]]:
    """Where a line's label ends, and its cell in each column.

    Spaces do not show which cells are empty, nor whether a number ends the label. So every placing of the values is
    tried, from the most values down, and a cell is unsure unless all the placings that fit agree on it."""

    def fits(cell: Cell, column: Column) -> bool:
        if cell.kind == "range":
            return column.kind not in ESTIMATES and has_border
        if cell.kind == "number" and column.kind in ESTIMATES:
            if cell.number.isdigit() and cell.value > 1 and has_decimals and not cell.interval:
                return False
            if column.has_interval and not cell.interval and cell.value > 0 and cell.value != 1 and len(tail) > 1:
                return False
        if cell.kind == "number" and cell.interval and column.kind and column.kind not in ESTIMATES:
            return column.has_interval or column.kind == "other"
        return column.can_hold(cell)

    for first in range(max(len(tail) - len(columns), 0), len(tail)):
        cells = [cell for _, cell in tail[first:]]
        if len(cells) < len(columns) and len(columns) > _MOST_TO_ALIGN:
            break
        placings = [
            dict(zip(places, cells, strict=True))
            for places in combinations(range(len(columns)), len(cells))
            if all(fits(cell, columns[at]) for at, cell in zip(places, cells, strict=True))
        ]
        if placings and all(cell.kind in ("reference", "blank") for cell in cells):
            return tail[first][0], (min(cells, key=lambda cell: cell.kind == "blank"),) * len(columns)
        if placings:
            options = [{placing.get(at, Cell()) for placing in placings} for at in range(len(columns))]
            return tail[first][0], tuple(each.pop() if len(each) == 1 else _UNSURE for each in options)
    is_lost = any(cell.kind == "number" and not cell.number.isdigit() for _, cell in tail)
    return None, (_UNSURE if is_lost else Cell(),) * len(columns)
