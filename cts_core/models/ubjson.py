"""Reading Universal Binary JSON, the format of XGBoost's `.ubj` files."""

import io
from typing import Any

import numpy as np

_NUMBERS = {b"i": ">i1", b"U": ">u1", b"I": ">i2", b"l": ">i4", b"L": ">i8", b"d": ">f4", b"D": ">f8"}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def loads(content: bytes) -> Any:
    """The document, as `json.loads` would give it. Raises `ValueError` if it is damaged or cut short."""
    return _Reader(content).value()


class _Reader(io.BytesIO):
    def value(self) -> Any:
        marker = self._take(1)
        if marker == b"{":
            return self._object()
        if marker == b"[":
            return self._array()
        if marker == b"S":
            return self._text()
        return _CONSTANTS[marker] if marker in _CONSTANTS else self._numbers(marker, 1)[0]

    def _object(self) -> dict[str, Any]:
        entries = {}
        while not self._skip(b"}"):
            key = self._text()
            entries[key] = self.value()
        return entries

    def _array(self) -> list[Any]:
        marker = self._take(1) if self._skip(b"$") else None
        if self._skip(b"#"):
            length = self._length()
            return self._numbers(marker, length) if marker else [self.value() for _ in range(length)]
        items = []
        while not self._skip(b"]"):
            items.append(self.value())
        return items

    def _text(self) -> str:
        return self._take(self._length()).decode()

    def _length(self) -> int:
        (length,) = self._numbers(self._take(1), 1)
        if not isinstance(length, int) or length < 0:
            raise ValueError("A length is no whole number.")
        return length

    def _numbers(self, marker: bytes, count: int) -> list[Any]:
        if marker not in _NUMBERS:
            raise ValueError("A value is of no known type.")
        dtype = np.dtype(_NUMBERS[marker])
        return np.frombuffer(self._take(count * dtype.itemsize), dtype).tolist()

    def _skip(self, marker: bytes) -> bool:
        """Whether this marker comes next. If so, it is consumed."""
        if self._take(1) == marker:
            return True
        self.seek(-1, io.SEEK_CUR)
        return False

    def _take(self, size: int) -> bytes:
        content = self.read(min(size, 2**31))
        if len(content) < size:
            raise ValueError("The document is cut short.")
        return content
