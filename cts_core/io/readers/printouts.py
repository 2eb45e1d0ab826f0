"""Tables as programs print them: aligned by spaces, with dashes under the header or a count of rows at the end."""

import re

_RULER = re.compile(rb"\s*[^\r\n]+\r?\n(?P<ruler>--[-+,;|\t ]*)(?=\r?\n)")
_FOOTER = re.compile(
    rb"(?i)[\r\n]\s*(\(\d+ (rows?( affected)?|row\(s\) affected)\)|\d+ rows selected\.)\s*(Completion time: \S+\s*)?\Z"
)
_CELL = re.compile(rb'(?:"[^"]*")+|\S+')
_TAIL, _FIRST_LINES = 300, 20


def plain_table(text: bytes) -> bytes:
    """The text without ruler and footer, and with tabs between columns of fixed width. Lines keep their numbers."""
    if footer := _FOOTER.search(text, max(len(text) - _TAIL, 0)):
        text = text[: footer.start()]
    if not (found := _RULER.match(text)):
        return _without_spaces(text)
    text = text[: found.start("ruler")] + text[found.end() :]
    if not re.fullmatch(rb"-+( +-+)+ *", found["ruler"]):
        return text
    starts = [dashes.start() for dashes in re.finditer(rb"-+", found["ruler"])]
    columns = [slice(start, end) for start, end in zip(starts, [*starts[1:], None], strict=True)]
    lines = (line.replace("\t", " ") for line in text.decode().split("\n"))
    return "\n".join("\t".join(line[column].strip() for column in columns) for line in lines).encode()


def _without_spaces(text: bytes) -> bytes:
    """With tabs, if nothing but spaces divides the first lines, and into the same three or more columns."""
    header, *rows = text[: 1 << 16].strip().splitlines()[:_FIRST_LINES] or [b""]
    if re.search(rb"[\t,;|<]", header) or len(header.split()) < 3 or not rows:
        return text
    # R writes no heading above the names of the rows.
    if {len(_CELL.findall(row)) - len(_CELL.findall(header)) for row in rows} not in ({0}, {1}):
        return text
    return b"\n".join(b"\t".join(_CELL.findall(line)) for line in text.splitlines())
