"""REDCap exports: repeating instruments, and the data dictionary."""

import html
import re
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from cts_core.errors import InputError
from cts_core.io.names import fold, match
from cts_core.io.notes import Notes
from cts_core.io.readers.labels import Described
from cts_core.io.sheet import Sheet, SheetColumn
from cts_core.io.table import Table
from cts_core.issues import columns_unread, not_predictors
from cts_core.messages import Column, Listing, Message

# Each column's name in an export of raw data, and in one of labels.
_INSTRUMENT = ("redcap_repeat_instrument", "Repeat Instrument")
_INSTANCE = ("redcap_repeat_instance", "Repeat Instance")
_EVENT = ("redcap_event_name", "Event Name")
_SURVEY = ("redcap_survey_identifier", "Survey Identifier")
# And in a data dictionary from the website, and from the API.
_FIELD = ("Variable / Field Name", "field_name")
_FORM = ("Form Name", "form_name")
_TYPE = ("Field Type", "field_type")
_LABEL = ("Field Label", "field_label")
_CHOICES = ("Choices, Calculations, OR Slider Labels", "select_choices_or_calculations")
_IDENTIFIER = ("Identifier?", "identifier")

_ARM = re.compile(r"_arm_\d+[a-z]?$| \(Arm \d+:.*\)$")


def has_repeats(sheet: Sheet) -> bool:
    instance = _column(sheet, _INSTANCE)
    return instance is not None and len(instance.rows) > 0


def records(sheet: Sheet, instrument: str | None) -> Sheet:
    """A row for each record, with the fields that it has once.

    Given a repeating `instrument`, a row for each of its instances instead, with the record's fields beside its own."""
    record, once, repeated = _split(sheet)
    rows = _rows_of(sheet, instrument) if instrument else np.unique(record, return_index=True)[1]
    columns = []
    for column in (part for whole in once for part in _by_event(sheet, whole, record)):
        filled_in = np.full(record.max() + 1, -1)
        filled_in[record[column.rows]] = column.rows
        columns.append(column.take(filled_in[record[rows]], len(sheet)))
    if instrument:
        columns += _filled(repeated, rows, len(sheet))
    others = () if instrument else tuple(column.name for column in repeated if not _is_status(column.name))
    return replace(sheet, columns=columns, origins=sheet.origins[rows], repeating=others)


def repeats(sheet: Sheet, instrument: str | None) -> Sheet:
    """The record's id and the fields that repeat, from one instrument or from all."""
    repeated = [column for column in _split(sheet)[2] if not _is_status(column.name)]
    filled = np.unique(np.concatenate([np.empty(0, int), *(column.rows for column in repeated)]))
    rows = _rows_of(sheet, instrument) if instrument else filled
    return replace(sheet, columns=_filled([sheet.columns[0], *repeated], rows, len(sheet)), origins=sheet.origins[rows])


def withholding(sheet: Sheet, names: Collection[str]) -> Sheet:
    """The sheet with these columns withheld. A checkbox's name stands for each of its columns."""
    withheld = [column.name for column in sheet.columns if column.name.partition("___")[0] in names]
    return replace(sheet, withheld=tuple(withheld))


def note_withheld(sheet: Sheet, notes: Notes) -> None:
    if sheet.withheld:
        notes.say(not_predictors(Message("REDCap keeps identifiers or a form's status there"), sheet.withheld))


def note_unread(sheet: Sheet, notes: Notes) -> None:
    if sheet.repeating:
        what = Message(
            "{file} is a REDCap export, read with a row for each record. The fields that repeat are not read "
            "unless the same file is also given as the measurements",
            file=sheet.name,
        )
        notes.say(columns_unread(what, sheet.repeating))


def other_dates(table: Table, time: SheetColumn) -> list[SheetColumn]:
    """The dates of the other instruments, given one's: each column that is the only date in all of its rows."""
    dated = list(filter(table.holds_dates, table.sheet.columns)) if table.holds_dates(time) else []
    dates_in_row = np.bincount(np.concatenate([time.rows[:0], *(column.rows for column in dated)]))
    others = [column for column in dated if column is not time and (dates_in_row[column.rows] == 1).all()]
    if others:
        names = Listing(Column(column.name) for column in others)
        table.notes.say(
            Message(
                "In {file}, the other repeating instruments were timed by their own dates: {names:bare}.",
                file=table.name,
                names=names,
            )
        )
    return others


def bookkeeping(sheet: Sheet) -> list[str]:
    """The columns that tell how far data entry has got, which can give an outcome away."""
    statuses = [column for column in sheet.columns if _is_status(column.name)]
    named_so = any(column.name.startswith(("redcap_", "Complete?")) for column in sheet.columns)
    # The record's id can have any name, but an export ends with a status: 0, 1 or, once complete, 2.
    codes = {code for column in statuses for code in sheet.texts(column).to_pylist()}
    shaped_so = sheet.columns[-1] in statuses and {"2"} <= codes <= {"0", "1", "2"}
    is_export = named_so or shaped_so or fold(sheet.columns[0].name) == "record_id"
    return [column.name for column in statuses] if is_export else []


def read_dictionary(sheet: Sheet) -> tuple[dict[str, Described], list[str]]:
    """The description of each exported column, and the columns that are no predictors: identifiers and statuses."""
    if not all(_column(sheet, names) for names in (_FIELD, _TYPE, _LABEL)):
        raise InputError(
            f"{sheet.name} is no REDCap data dictionary, which has the columns '{_FIELD[0]}', '{_TYPE[0]}' and "
            f"'{_LABEL[0]}'. Download it from the project's Data Dictionary page."
        )
    columns = [_column(sheet, names) for names in (_FIELD, _FORM, _TYPE, _LABEL, _CHOICES, _IDENTIFIER)]
    described, withheld = {}, []
    for row in range(len(sheet)):
        name, form, kind, label, listed, identifies = (sheet.cell(each, row) if each else "" for each in columns)
        pairs = (choice.partition(",") for choice in listed.split("|"))
        choices = {code.strip(): _plain(words) for code, _, words in pairs if words.strip()}
        if kind == "checkbox":  # Exported as a column for each choice.
            for code, words in choices.items():
                described[f"{name}___{re.sub('[^A-Za-z0-9]', '_', code)}"] = Described(f"{_plain(label)}: {words}")
        if kind in ("radio", "dropdown"):
            described[name] = Described(_plain(label), choices, choices.keys())
        else:
            described[name] = Described(_plain(label), allowed=("0", "1") if kind in ("yesno", "truefalse") else ())
        withheld += [f"{form}_complete", name] if identifies.lower() == "y" else [f"{form}_complete"]
    return described, withheld


def _split(sheet: Sheet) -> tuple[np.ndarray, list[SheetColumn], list[SheetColumn]]:
    """Each row's record, the columns with one value in a record, and the others."""
    ids = sheet.columns[0]
    if len(ids.rows) < len(sheet):
        blank = np.setdiff1d(np.arange(len(sheet)), ids.rows)[0]
        raise InputError(f"The row in {sheet.place(blank)} has no record id in '{ids.name}'. Export the file again.")
    structure = [_column(sheet, names) for names in (_INSTANCE, _INSTRUMENT, _EVENT, _SURVEY)]
    in_instance = np.zeros(len(sheet), bool)
    in_instance[structure[0].rows if structure[0] else []] = True
    once = [ids]
    repeated: list[SheetColumn] = []
    for column in sheet.columns[1:]:
        if column not in structure:
            record = ids.codes[column.rows].astype(np.int64)
            varies = len(np.unique(record * len(column.entries) + column.codes)) > len(np.unique(record))
            only_in_instances = len(column.rows) > 0 and in_instance[column.rows].all()
            (repeated if varies or only_in_instances else once).append(column)
    return ids.codes, once, repeated


def _by_event(sheet: Sheet, column: SheetColumn, record: np.ndarray) -> Iterator[SheetColumn]:
    """A field with one value in each record; or a column for each event, if no one event holds all of those.

    Otherwise one record's value at baseline and another's after three months would pass for one variable."""
    event = _column(sheet, _EVENT)
    if event is None or column is sheet.columns[0] or column.name in sheet.withheld:
        yield column
        return
    names = [_ARM.sub("", name) for name in sheet.texts(event).to_pylist()]
    of_cell = event.spread(np.array(names, object), len(sheet))[column.rows]
    cells = {name: np.flatnonzero(of_cell == name) for name in dict.fromkeys(names)}
    filled = len(np.unique(record[column.rows]))
    if any(len(np.unique(record[column.rows[at]])) == filled for at in cells.values()):
        yield column
    else:
        yield from (column.part(at, f"{column.name} ({name})") for name, at in cells.items() if len(at))


def _rows_of(sheet: Sheet, instrument: str) -> np.ndarray:
    column = _column(sheet, _INSTRUMENT)
    if column is None:
        raise InputError(f"{sheet.name} names no repeating instrument, so '{instrument}' cannot be chosen from it.")
    names = sheet.texts(column).to_pylist()
    return column.rows[column.codes == names.index(match(instrument, names, sheet.name, "repeating instrument"))]


def _filled(columns: list[SheetColumn], rows: np.ndarray, length: int) -> list[SheetColumn]:
    return [taken for column in columns if len((taken := column.take(rows, length)).rows)]


def _column(sheet: Sheet, names: tuple[str, str]) -> SheetColumn | None:
    return next((column for column in sheet.columns if column.name in names), None)


def _is_status(name: str) -> bool:
    return name.endswith("_complete") or name.startswith("Complete?")


def _plain(label: str) -> str:
    """A label without the HTML that REDCap's editor leaves in it."""
    return " ".join(html.unescape(re.sub(r"</?[a-zA-Z][^<>]*>", " ", label)).split())
