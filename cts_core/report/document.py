"""The parts of a document, as the plain data that `assets/report.typ` lays out, and their typesetting."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import pandas as pd
import typst

from cts_core.report import privacy
from cts_core.report.exhibit import NOT_ESTIMABLE, Exhibit
from cts_core.storage import ASSETS

Block = dict[str, Any]
_NUMBER = re.compile(rf"[−\d<>*][^.]*(?:\.\d[^.]*)*|{NOT_ESTIMABLE}|")
_LONGEST_CELL = 600


def heading(text: str, level: int = 2) -> Block:
    return {"kind": "heading", "text": text, "level": level}


def paragraph(text: str, lead: str = "") -> Block:
    return {"kind": "text", "text": text, "lead": lead}


def bullets(items: Iterable[str]) -> Block:
    return {"kind": "list", "items": list(items)}


def code(text: str) -> Block:
    return {"kind": "code", "text": text}


def panel(title: str, items: Iterable[str]) -> Block:
    return {"kind": "panel", "title": title, "items": list(items)}


def figure(title: str, caption: str, exhibits: Sequence[Exhibit], titles: Sequence[str] = ()) -> Block:
    """The exhibits' figures as one, in panels with these `titles`."""
    from cts_core.report.svg import to_svg  # The pages list the sections, and must not wait for matplotlib.

    drawing = to_svg([exhibit.figure for exhibit in exhibits], titles)
    return {"kind": "figure", "title": title, "caption": caption, "svg": drawing}


def table(exhibit: Exhibit) -> Block:
    text = exhibit.readable().map(lambda cell: cell[:_LONGEST_CELL])
    numeric = [bool(text[name].str.fullmatch(_NUMBER).all()) and position > 0 for position, name in enumerate(text)]
    first = text.iloc[:, 0]
    repeated = first.eq(first.shift()) & (first != "")
    text.iloc[:, 0] = first.mask(repeated, "")
    return {
        "kind": "table",
        "title": exhibit.title,
        "caption": exhibit.caption,
        "header": [str(name) for name in text],
        "rows": text.to_numpy().tolist(),
        "numeric": numeric,
        "widths": [_width(str(name), text[name]) for name in text],
        "breaks": [row for row in range(len(text)) if not repeated[row]],
        "note": privacy.NOTE if (text == privacy.HIDDEN).any(axis=None) else "",
    }


def _width(name: str, cells: pd.Series) -> float:
    """A column's share of the page: what its cells need, though prose and headings may wrap."""
    longest = max(map(len, cells), default=0)
    word = max((len(word) for text in [name, *cells] for word in text.split()), default=0)
    return 3 + max(min(longest, 26 + longest**0.6), min(word * 1.2, 28), len(name) / 2.5)


def typeset(document: dict[str, Any]) -> bytes:
    """An archival PDF (PDF/A), with its fonts and figures inside."""
    text = json.dumps(document, ensure_ascii=False)
    # Beyond Latin, Greek and Cyrillic it depends on the computer's fonts. A code is better than an empty box.
    unusual = r"[^ -~\xa0-\u017f\u0391-\u03a1\u03a3-\u03c9\u0400-\u045f]"
    text = re.sub(unusual, lambda found: _printable(found[0]), text)
    return _compile((ASSETS / "report.typ").read_bytes(), report=text)


@cache
def _printable(character: str) -> str:
    try:
        _compile(b"#sys.inputs.text", text=character)
    except typst.TypstError:
        return f"[U+{ord(character):04X}]"
    return character


def _compile(source: bytes, **inputs: str) -> bytes:
    return typst.compile(source, font_paths=_fonts(), sys_inputs=inputs, pdf_standards="a-2b", pdf_tags=False)


@cache
def _fonts() -> typst.Fonts:
    return typst.Fonts()
