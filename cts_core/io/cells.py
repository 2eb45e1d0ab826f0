"""What each distinct cell of a file could mean, worked out once however often it comes."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cts_core.io.dates import look_like_dates
from cts_core.io.names import fold
from cts_core.io.numbers import Numbers, matches, read_numbers
from cts_core.io.pressures import PRESSURE

_MISSING = r"(?i)^(n/a|n\.a\.?|#n/a|<na>|[(\[]?null[)\]]?|nan|nat|\?+|\\N|#(div/0!|value!|ref!|num!|null!|name\?))$"
# Any of these can be a real category or name: NA is sodium, and None a kind of oxygen support.
_NO_FIGURE = (
    r"(?i)^(na|none|missing|unknown|not (available|recorded|done|measured)|n/?d|[-–—._*]+|\.[a-z]|[+-]?inf(inity)?)$"
)


class Vocabulary:
    """Every array has an element for each of `texts`."""

    def __init__(self, texts: pa.Array, missing: list[str] | dict[str, list[str]]) -> None:
        self.texts = texts
        self._spellings = missing if isinstance(missing, dict) else {"": missing}

    @cached_property
    def numbers(self) -> Numbers:
        return read_numbers(self.texts)

    @cached_property
    def is_number(self) -> np.ndarray:
        return ~(np.isnan(self.numbers.point) & np.isnan(self.numbers.comma))

    @cached_property
    def is_date(self) -> np.ndarray:
        return look_like_dates(self.texts)

    @cached_property
    def is_pressure(self) -> np.ndarray:
        return matches(self.texts, PRESSURE)

    @cached_property
    def is_icd9(self) -> np.ndarray:
        return matches(self.texts, r"^(\d{3}|V\d\d|E\d{3})(\.\d\d?|\d\d?)?$")

    @cached_property
    def is_missing(self) -> np.ndarray:
        """In any column."""
        return matches(self.texts, _MISSING)

    @cached_property
    def is_written(self) -> np.ndarray:
        """Not missing, even among numbers or dates."""
        return ~self.is_missing & ~matches(self.texts, _NO_FIGURE)

    @cached_property
    def declared(self) -> dict[str, np.ndarray]:
        """For each column under `missing` ("" for all), the texts that it names. -1 also names -1.0."""
        declared = {}
        for name, spellings in self._spellings.items():
            if spellings:
                named = pc.utf8_lower(pa.array([spelling.strip() for spelling in spellings], pa.large_string()))
                same = pc.is_in(pc.utf8_lower(self.texts), named).to_numpy(zero_copy_only=False)
                value = np.where(np.isnan(self.numbers.point), self.numbers.comma, self.numbers.point)
                numbers = read_numbers(named)
                equal = np.isin(value, numbers.point[~numbers.is_limit]) & ~self.numbers.is_limit
                declared[fold(name)] = same | equal
        return declared

    def is_declared(self, name: str, values: np.ndarray) -> np.ndarray:
        """Which of a variable's numbers are listed under `missing`, for one that has no cells of its own."""
        codes = [code for key, listed in self._spellings.items() if fold(key) in ("", fold(name)) for code in listed]
        return np.isin(values, read_numbers(pa.array(codes, pa.large_string())).point)
