"""Reading stay and patient ids from typed tables, and linking measurements to the stays."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cts_core.errors import InputError
from cts_core.io.frames import OWN_PATIENT, TOLERATED_LOSS
from cts_core.io.names import fold
from cts_core.io.notes import Notes
from cts_core.io.sheet import SheetColumn
from cts_core.io.structure import ROW_NAMES
from cts_core.io.table import Table
from cts_core.io.threads import threaded
from cts_core.io.vocabulary import entries
from cts_core.issues import Issue, rows_lost, trust
from cts_core.messages import Column, Count, Listing, Message, Setting, Value
from cts_core.wording import first_few

_MANY_CATEGORIES = 100
"""A text variable with more values than this is noted, since it may be free text."""


@dataclass(frozen=True)
class VariableCells:
    """The non-blank cells of one variable. In a long file, `within` names the column of values that they come from."""

    cells: SheetColumn
    within: str = ""

    def named(self, name: str) -> "VariableCells":
        return replace(self, cells=replace(self.cells, name=name))


def row_ids(table: Table, column: SheetColumn | None) -> pd.Index:
    """Each row's stay id, checked to be present. Without a column, it is the row's number."""
    if not len(table):
        raise InputError(f"{table.name} has a header but no rows.")
    if column is None:
        return pd.Index(np.arange(1, len(table) + 1), name="id").astype("str")
    ids = pd.Index(table.spread(column, table.ids(column)), name="id")
    if ids.hasnans:
        place = table.sheet.place(ids.isna().argmax())
        raise InputError(f"The stay in {place} has no id in '{column.name}'. Fill it in, or delete the row.")
    return ids


def stay_ids(table: Table, column: SheetColumn | None) -> pd.Index:
    """As `row_ids`, and checked to be unique."""
    ids = row_ids(table, column)
    if column and ids.has_duplicates:
        duplicate = ids.duplicated().argmax()
        raise InputError(
            Message(
                "The stay id '{stay}' is in {place} and again in {other_place}. Each stay needs one row. If "
                "{column} names patients who have several stays, give it as {patient:key}, not as {id:key}.",
                "If the rows are one stay at different times, use this file alone, with {per_stay:key}.",
                stay=Value(ids[duplicate]),
                place=Value(table.sheet.place((ids == ids[duplicate]).argmax())),
                other_place=Value(table.sheet.place(duplicate)),
                column=Column(column.name),
            )
        )
    return ids


def patient_ids(table: Table, column: SheetColumn | None, stays: pd.Index) -> np.ndarray:
    if column is None:
        return stays.to_numpy(object)
    patients = pd.Series(table.spread(column, table.ids(column)))
    if patients.hasnans:
        table.notes.say(
            Message(
                "Stays with no patient id, each taken as a patient of its own: {count}.",
                count=Count(patients.isna().sum()),
            )
        )
    return patients.fillna(pd.Series(OWN_PATIENT + stays)).to_numpy(object)


def link(table: Table, column: SheetColumn, stays: pd.Index, noun: str = "stay") -> np.ndarray:
    """Each row's position in `stays`, or -1 if its id is not there, which is noted. `stays` can be patient ids too."""
    ids = pd.Index(table.ids(column))
    positions = stays.get_indexer(ids).astype(np.int32)
    stay = column.per_row(positions, len(table))
    unknown = ids[(positions < 0) & ids.notna()].unique()
    if len(unknown):
        _refuse_respelled_ids(table, unknown, stays.delete(positions[positions >= 0]))
    if len(table) and (stay < 0).all():
        raise InputError(
            f"No id in the column '{column.name}' of {table.name} ({first_few(list(unknown[:3])) or 'it is empty'}) "
            f"is a {noun}'s id ({first_few(list(stays[:3]))}). Check that both files name {noun}s in the same way."
        )
    if (stay < 0).any():
        cause = Message(
            "Rows of {file} left out because their {noun} is not in the cohort",
            ": {count} (unknown {noun}s: {stays})",
            ".",
            noun=noun,
            file=table.name,
            count=Count((stay < 0).sum()),
            stays=Count(len(unknown)),
        )
        table.notes.say(Issue("rows-lost", cause, stops=False))
    return stay


def _refuse_respelled_ids(table: Table, unknown: pd.Index, unmatched: pd.Index) -> None:
    """Raise if most unknown ids differ from a stay's only by leading zeros or case, as when Excel turns 007 into 7."""
    bare_unknown, bare_unmatched = (ids.str.lstrip("0").str.lower() for ids in (unknown, unmatched))
    alike = bare_unknown.isin(bare_unmatched)
    if 2 * alike.sum() > len(unknown):
        stay_id = unmatched[bare_unmatched == bare_unknown[alike][0]][0]
        raise InputError(
            f"{table.name} has the id '{unknown[alike][0]}' where the stays have '{stay_id}'. Ids are compared as "
            "text: export both files with the same leading zeros and letter case."
        )


def others(table: Table, besides: Collection[SheetColumn | None]) -> list[SheetColumn]:
    """The table's columns other than these and the row names."""
    return [column for column in table.sheet.columns if column not in besides and column.name != ROW_NAMES]


def wide(table: Table, besides: Collection[SheetColumn | None]) -> Iterator[VariableCells]:
    """The variables of a wide table, which has a column for each."""
    return map(VariableCells, others(table, besides))


def refuse_long(table: Table) -> None:
    """Raise if a table that is being read as wide has the column names of a long one."""
    names = set(map(fold, table.columns))
    if "value" in names and not names.isdisjoint(entries("exact.test_name")):
        template = "{file} has a row for each measurement. Name its {variable:key} and {value:key} columns."
        raise InputError(Message(template, file=table.name))


def long(
    table: Table, variable: SheetColumn, value: SheetColumn, unit: SheetColumn | None = None
) -> Iterator[VariableCells]:
    """The variables of a long table, which has a row for each measurement. Each unit makes a separate variable."""
    names = table.spread(variable, table.names(variable))
    codes = names.codes
    labels = list(names.categories)
    if unit is not None:
        codes, labels = _with_units(names, table.spread(unit, table.names(unit)))
    codes = codes if len(value.rows) == len(codes) else codes[value.rows]
    order = np.argsort(codes, kind="stable")
    ends = np.cumsum(np.bincount(codes + np.int64(1), minlength=len(labels) + 1))
    if ends[0]:
        _note_lost_rows(table, "they name no variable", ends[0])
    n_blank = len(table) - len(value.rows)
    if n_blank:
        _note_lost_rows(table, "they have no value", n_blank)
    for cells in threaded(value.part, np.split(order, ends)[1:-1], labels):
        yield VariableCells(cells, value.name)


def _note_lost_rows(table: Table, reason: str, count: int) -> None:
    what = Message("Rows of {file} left out because {reason}", file=table.name, reason=reason)
    table.notes.say(rows_lost(what, count))


def _with_units(names: pd.Categorical, units: pd.Categorical) -> tuple[np.ndarray, list[str]]:
    """Names with their units, such as 'Creatinine (mg/dL)', and each row's position among them.

    A blank unit is taken to be the variable's usual one, if it has only one."""
    suffixes = ["", *(f" ({text})" for text in units.categories)]
    pairs, used = pd.factorize((names.codes.astype(np.int64) + 1) * len(suffixes) + units.codes + 1)
    name, unit = np.divmod(used, len(suffixes))
    n_units = np.bincount(name, unit > 0)[name]
    only_unit = np.bincount(name, unit)[name].astype(int)  # With a single unit, the sum of the codes is its code.
    unit = np.where(n_units == 1, only_unit, unit)
    labels = pd.Categorical(
        [names.categories[n - 1] + suffixes[u] if n else None for n, u in zip(name, unit, strict=True)]
    )
    return labels.codes[pairs], list(labels.categories)


def measurements(
    table: Table, variables: Iterable[VariableCells], stay: np.ndarray, hour: np.ndarray
) -> tuple[pd.DataFrame, dict[str, tuple[str, ...]]]:
    """`Frames.events` and `Frames.levels`, given each row's stay (-1 leaves it out) and hour."""
    untimed = np.count_nonzero((stay >= 0) & np.isnan(hour))
    if untimed:
        _note_lost_rows(table, "their time is not known", int(untimed))
    usable = (stay >= 0) & ~np.isnan(hour)
    all_usable = usable.all()
    is_ordered = _in_order(stay, hour)
    by_variable = {}
    levels = {}
    typed = (
        (name, variable.cells, values)
        for variable in variables
        for name, values in table.variables(variable.cells, "count", variable.within).items()
    )
    for name, cells, values in typed:
        if isinstance(values, pd.Categorical):
            levels[name] = tuple(values.categories)
            values = np.where(values.codes < 0, np.nan, values.codes)
        elif values.dtype.kind == "M":
            cause = Message(
                "{name} in {file} holds dates, not measurements, and was left out.", name=Column(name), file=table.name
            )
            table.notes.say(Issue("columns-unread", cause, (name,), stops=False))
            continue
        rows, codes = cells.rows, cells.codes
        if untimed:
            _account_for_untimed(table, name, hour[rows[~np.isnan(values)[codes] & (stay[rows] >= 0)]])
        if np.isnan(values).any() or not all_usable:
            kept = ~np.isnan(values)[codes] & usable[rows]
            rows, codes = rows[kept], codes[kept]
        by_variable[name] = rows, codes, values
    crowded = [name for name, categories in levels.items() if len(categories) > _MANY_CATEGORIES]
    if crowded:
        table.notes.say(
            Message(
                "Read as text with over {many_categories} different values: {crowded:bare}.",
                many_categories=Setting(_MANY_CATEGORIES),
                crowded=Listing(map(Column, crowded)),
            )
        )
    return _events(by_variable, stay, hour, is_ordered), levels


def _account_for_untimed(table: Table, name: str, hours: np.ndarray) -> None:
    """Record a loss if too many of a variable's measurements have no time."""
    lost = np.count_nonzero(np.isnan(hours))
    if lost > TOLERATED_LOSS * len(hours):
        cause = Message(
            "Many measurements of {column} have no time, and would be left out.",
            "That is {count} of {total}.",
            column=Column(name),
            count=Count(lost),
            total=Count(len(hours)),
        )
        answers = (trust(name, label="Leave those measurements out"),)
        advice = Message("It is best to fill their times in.")
        table.losses.setdefault(name, Issue("untimed", cause, (name,), answers, advice))


def _in_order(stay: np.ndarray, hour: np.ndarray) -> bool:
    """Whether the rows are in order of stay and hour, as in most files."""
    return bool(((stay[1:] > stay[:-1]) | ((stay[1:] == stay[:-1]) & (hour[1:] >= hour[:-1]))).all())


def _order(stay: np.ndarray, hour: np.ndarray) -> np.ndarray:
    """As `np.lexsort((hour, stay))`, but many times faster: stay, hour and position are sorted as one integer."""
    position_bits = len(stay).bit_length()
    hour_bits = 63 - position_bits - int(stay.max(initial=0)).bit_length()
    earliest = hour.min(initial=0)
    scale = (2.0 ** min(hour_bits, 50) - 1) / (hour.max(initial=0) - earliest + 1)
    keys = stay.astype(np.int64) << hour_bits | ((hour - earliest) * scale).astype(np.int64)
    order = np.sort(keys << position_bits | np.arange(len(stay))) & ((1 << position_bits) - 1)
    # Two hours can be too close for the available bits to tell apart. Then fall back on the exact sort.
    return order if _in_order(stay[order], hour[order]) else order[np.lexsort((hour[order], stay[order]))]


def _events(
    by_variable: Mapping[str, tuple[np.ndarray, ...]], stay: np.ndarray, hour: np.ndarray, is_ordered: bool
) -> pd.DataFrame:
    """The table of measurements. It is filled in place, since it takes most of the memory that reading needs."""
    sizes = [len(rows) for rows, _, _ in by_variable.values()]
    names = pd.Categorical.from_codes(np.arange(len(by_variable)), pd.Index(list(by_variable), dtype="str"))
    events = {
        "stay": np.empty(sum(sizes), np.int32),
        "hour": np.empty(sum(sizes)),
        "variable": names.repeat(sizes),
        "value": np.empty(sum(sizes)),
    }

    def fill(variable: tuple[np.ndarray, ...], end: int) -> None:
        rows, codes, values = variable
        columns = {"stay": stay[rows], "hour": hour[rows], "value": values[codes]}
        order = slice(None) if is_ordered else _order(columns["stay"], columns["hour"])
        for name, column in columns.items():
            events[name][end - len(rows) : end] = column[order]

    list(threaded(fill, by_variable.values(), np.cumsum(sizes)))
    return pd.DataFrame(events, copy=False)


def count_unmeasured(stays: int, events: pd.DataFrame, notes: Notes) -> None:
    measured = np.zeros(stays, bool)
    measured[events["stay"].to_numpy()] = True
    if not measured.all():
        notes.say(
            Message(
                "Stays with no measurements, which are kept: {count} of {total}.",
                count=Count(stays - measured.sum()),
                total=Count(stays),
            )
        )
