"""`cts read`: a table as it was understood."""

import argparse
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cts_core.issues import Remedy


def add(commands: Any) -> None:
    about = "Print a table as it was understood, as clean CSV. What was decided or counted goes to stderr."
    parser = commands.add_parser("read", help="print a table as it was understood", description=about)
    parser.add_argument("file", type=Path, help="CSV, Excel, Parquet, SPSS, Stata or SAS; or a cohort in a layout")
    parser.add_argument("--events", action="store_true", help="of a layout, print the measurements, not the stays")
    parser.add_argument("--sheet", help="the sheet of a workbook, or a repeating instrument of a REDCap export")
    parser.add_argument("--data-dictionary", type=Path, metavar="FILE", help="that of a REDCap export")
    parser.add_argument("--dates", choices=["day-first", "month-first"], help="how to read 05/03/2021")
    parser.add_argument("--decimal", choices=["point", "comma"], help="how to read 1,234")
    parser.add_argument("--encoding", help="an encoding other than UTF-8, UTF-16 or Windows-1252")
    parser.add_argument("--missing", action="append", metavar="TEXT", help="another spelling of a missing value")
    parser.add_argument("--text", action="append", metavar="COLUMN", help="a column of categories or codes")
    parser.add_argument("--numbers", action="append", metavar="COLUMN", help="a column whose words are missing values")
    parser.set_defaults(handler=_read)


def _read(options: argparse.Namespace) -> None:
    from cts_core.data.export import csv_parts
    from cts_core.io.format import Format
    from cts_core.issues import DataError

    given = {key: value for key, value in vars(options).items() if key in Format.model_fields and value}
    try:
        frame = _understand(options.file, options.events, given)
    except DataError as error:
        raise DataError(error.issues, spell=_as_flags) from None
    for part in csv_parts(frame):
        sys.stdout.buffer.write(part.encode())  # UTF-8 and \n, whatever the terminal's own habits.
    sys.stdout.flush()
    for note in frame.attrs["notes"]:
        print(note, file=sys.stderr)


def _as_flags(remedy: "Remedy") -> list[str]:
    """A list holds what the options have said already, and then the column to add."""
    ((key, value),) = remedy.keys.items()
    if isinstance(value, dict):  # Spellings of a missing value, which the option gives for every column.
        spellings = [spelling for name, listed in value.items() if name for spelling in listed]
        return [f"{remedy.label}: " + " ".join(f"--{key}={shlex.quote(spelling)}" for spelling in spellings)]
    return [f"{remedy.label}: --{key} {shlex.quote(value[-1] if isinstance(value, list) else value)}"]


def _understand(path: Path, events: bool, given: dict[str, Any]) -> Any:
    from cts_core.data.export import events_table, stays_table
    from cts_core.data.files import Files
    from cts_core.data.tables import Tables
    from cts_core.data.units import clean
    from cts_core.io.cohorts import in_layout
    from cts_core.io.format import Format
    from cts_core.io.opening import check_names, read_table

    if not in_layout(path):
        frame = read_table(path, **given)
        check_names(Format(**given), list(frame), path.name)
        # The table is printed as it stands; what a study would do about impossible values is only said.
        remarks = clean(Tables(frame, frame.index.to_numpy()), {}).notes
        frame.attrs["notes"] += tuple(f"In a study: {remark}" for remark in remarks)
        return frame
    tables = Files(stays=path, **given).read()
    frame = events_table(tables) if events else stays_table(tables)
    frame.attrs["notes"] = tables.notes
    return frame
