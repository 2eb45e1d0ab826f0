"""From bytes to text."""

import re
from collections import Counter

import charset_normalizer

from cts_core.errors import InputError
from cts_core.io.notes import Notes, shortened
from cts_core.issues import Issue
from cts_core.messages import Listing, Message, Value

_USUAL = ["utf_8", "utf_16", "cp1252"]
_SAMPLE = 1 << 20


def to_utf8(content: bytes, name: str, encoding: str | None, notes: Notes) -> bytes:
    """The content decoded in the `encoding` that the user named, or else in one of the usual ones."""
    if not encoding and content.isascii() and b"\0" not in content:  # Decoding a large file takes long, and copies it.
        return content.rstrip(b"\x1a")
    # Sampling one byte turns off the library's guessing by language, which takes some valid UTF-8 for Windows-1252.
    encodings = [encoding] if encoding else _USUAL
    found = charset_normalizer.from_bytes(content, steps=1, chunk_size=1, cp_isolation=encodings).best()
    if found is None or "\0" in str(found):
        raise InputError(
            Message(
                "{file} is no workbook, Parquet, SPSS, Stata or SAS file, and has NUL or other bytes that are no "
                'text in {encoding}. Save it as "CSV UTF-8", or name its {encoding:key}.',
                file=name,
                encoding=encoding or "UTF-8, UTF-16 or Windows-1252",
            )
        )
    if not found.encoding.startswith("utf"):
        _show_words(str(found), name, encoding or "Windows-1252", notes)
    as_it_stands = found.encoding == "utf_8" and not found.bom  # Which saves copying a large file.
    return (content if as_it_stands else str(found).encode()).rstrip(b"\x1a")


def _show_words(text: str, name: str, encoding: str, notes: Notes) -> None:
    """Nearly any bytes are some text in an old encoding, so only a reader can tell whether it was the right one."""
    words = Counter(word for word in re.split(r"[\t\r\n ,;|\"]+", text[:_SAMPLE]) if not word.isascii())
    if words:
        cause = Message(
            "{file} was read as {encoding}",
            ", which gives words such as {words}",
            ".",
            file=name,
            encoding=encoding,
            words=Listing(Value(f"'{shortened(word)}'") for word, _ in words.most_common(4)),
        )
        advice = Message(
            "If they are garbled, name the file's {encoding:key}: cp1250 (Central European), cp1251 (Cyrillic), "
            "gbk (Chinese), cp932 (Japanese) or another."
        )
        notes.say(Issue("encoding", cause, advice=advice, stops=False))
