"""Query results as database tools print them: a line of dashes under the header, and a count of rows at the end."""

import re

_RULER = re.compile(rb"\s*[^\r\n]+\r?\n(?P<ruler>--[-+,;|\t ]*)(?=\r?\n)")
_FOOTER = re.compile(
    rb"(?i)[\r\n]\s*(\(\d+ (rows?( affected)?|row\(s\) affected)\)|\d+ rows selected\.)\s*(Completion time: \S+\s*)?\Z"
)
_TAIL = 300


def plain_table(text: bytes) -> bytes:
    """The text without ruler and footer, and with tabs between columns of fixed width. Lines keep their numbers."""
    if footer := _FOOTER.search(text, max(len(text) - _TAIL, 0)):
        text = text[: footer.start()]
    if not (found := _RULER.match(text)):
        return text
    text = text[: found.start("ruler")] + text[found.end() :]
    if not re.fullmatch(rb"-+( +-+)+ *", found["ruler"]):
        return text
    starts = [dashes.start() for dashes in re.finditer(rb"-+", found["ruler"])]
    columns = [slice(start, end) for start, end in zip(starts, [*starts[1:], None], strict=True)]
    lines = (line.replace("\t", " ") for line in text.decode().split("\n"))
    return "\n".join("\t".join(line[column].strip() for column in columns) for line in lines).encode()
