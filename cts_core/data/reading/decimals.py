"""Whether 1,234 is about one or about a thousand."""

import numpy as np

from cts_core.data.reading.numbers import Numbers


def needed_marks(numbers: Numbers, entries: np.ndarray) -> set[str]:
    """The decimal marks without which some of these entries would be no numbers."""
    point, comma = ~np.isnan(numbers.point[entries]), ~np.isnan(numbers.comma[entries])
    return {mark for mark, only in (("point", point & ~comma), ("comma", comma & ~point)) if only.any()}


def customary_marks(numbers: Numbers, unclear: np.ndarray, clear: np.ndarray, separator: str) -> set[str]:
    """The mark that a column's `unclear` entries most likely have, where nothing in the file shows it."""
    with_point = np.abs(numbers.point[unclear]) < np.abs(numbers.comma[unclear])
    if with_point.all() and separator != ";":
        return {"point"}
    if with_point.any():
        return set()
    if (np.abs(numbers.point[clear]) >= 100).any():  # Beside 950, 1,234 is over a thousand.
        return {"point"}
    return {"comma"} if separator == ";" else set()
