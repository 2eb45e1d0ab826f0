"""One table from one file, whatever its format."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cts_core.data.reading.delimited import first_rows, read_delimited, to_utf8
from cts_core.data.reading.format import Format
from cts_core.data.reading.names import fold, is_id_name
from cts_core.data.reading.notes import Notes
from cts_core.data.reading.parquet import read_parquet
from cts_core.data.reading.sheet import Sheet
from cts_core.data.reading.sources import Source, sources
from cts_core.data.reading.structure import ROW_NAMES
from cts_core.data.reading.table import Table
from cts_core.data.reading.workbook import read_workbook
from cts_core.errors import InputError, unknown
from cts_core.wording import first_few

_GLANCE = 5000


def read_table(path: str | Path, **options: Any) -> pd.DataFrame:
    """One file as it is understood. The options are those of `Format`.

    Columns are float64, datetime64 or category. Text keeps its spelling, and ids stay text.
    `attrs["notes"]` says what was decided or counted."""
    form, notes = Format.parse(options, "the options"), Notes()
    sheet = open_sheet(only_file(Path(path)), form, notes)
    ids = [column.name for column in sheet.columns if is_id_name(column.name) or column.name == ROW_NAMES]
    table = Table(sheet, form, notes, text=ids)
    frame = table.frame(sheet.columns, "keep")
    if ROW_NAMES in frame and len(frame.columns) > 1 and _counts_rows(frame[ROW_NAMES]):
        del frame[ROW_NAMES]
    frame.attrs["notes"] = tuple(notes)
    return frame


def only_file(path: Path) -> Source:
    found = sources(path)
    if len(found) != 1:
        names = first_few([str(source) for source in found]) or "nothing"
        raise InputError(f"{path.name} must be or hold one table, but holds {names}.")
    return found[0]


def open_sheet(source: Source, form: Format, notes: Notes, sheet_key: str = "sheet", glance: bool = False) -> Sheet:
    """The content tells the format; the file's name may not. At a `glance`, rows after the first may be left out."""
    content = source.read()
    if content.startswith(b"PAR1"):
        return read_parquet(str(source), content, notes)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_workbook(str(source), content, getattr(form, sheet_key), sheet_key, notes)
    content = to_utf8(content, str(source), form.encoding)
    return read_delimited(source, first_rows(content, _GLANCE) if glance else content, form.encoding, notes)


def check_names(form: Format, known: list[str], where: str) -> None:
    """A misspelled name under `missing`, `text` or `numbers` would otherwise do nothing, unseen."""
    folded = set(map(fold, known))
    for name in [*(form.missing if isinstance(form.missing, dict) else ()), *form.text, *form.numbers]:
        if name and fold(name) not in folded:
            raise unknown("column", name, known, where)


def _counts_rows(names: pd.Series) -> bool:
    numbers = pd.to_numeric(names.astype("str"), errors="coerce").to_numpy(float)
    return any(np.array_equal(numbers, np.arange(len(names)) + start) for start in (0, 1))
