"""Parquet, read through the same rules as text so that a table means the same in either."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet

from cts_core.data.losses import columns_unread
from cts_core.data.reading.input_files import check_size, check_width
from cts_core.data.reading.notes import Notes
from cts_core.data.reading.sheet import Sheet, make_sheet
from cts_core.data.reading.structure import tidy
from cts_core.errors import InputError
from cts_core.messages import Message


def read_parquet(name: str, content: bytes, notes: Notes) -> Sheet:
    file = open_parquet(name, content)
    nested = [field.name for field in file.schema_arrow if pa.types.is_nested(field.type)]
    if nested:
        notes.say(columns_unread(Message("In {file}, columns that hold lists were left out", file=name), nested))
    names = [column for column in file.schema_arrow.names if column not in nested]
    if not names:
        raise InputError(f"{name} has no column of single values.")
    return from_batches(name, names, file.iter_batches(1 << 20, columns=names))


def open_parquet(name: str, content: bytes) -> pyarrow.parquet.ParquetFile:
    """The file, once its stated size is known to be within the limits."""
    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
    except (pa.ArrowException, OSError, ValueError) as error:
        raise damaged(name, error) from None
    about = file.metadata
    check_width(about.num_columns, name)
    stored = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
    check_size(max(stored, about.num_rows * about.num_columns), name)  # As text, a cell takes a byte at least.
    return file


def from_batches(name: str, names: list[str], batches: Iterable[pa.RecordBatch]) -> Sheet:
    def columns() -> Iterator[list[pa.Array]]:
        for batch in batches:
            # A stored dictionary may list categories that no row has.
            yield [
                cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells for cells in batch.columns
            ]

    try:
        return tidy(make_sheet(name, names, [columns()], lambda row: f"row {row + 1} of {name}"), name)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise damaged(name, error) from None


def damaged(name: str, error: Exception) -> InputError:
    return InputError(f"{name} cannot be read as Parquet ({str(error).strip()}). Copy or export it again.")
