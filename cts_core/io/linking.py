"""From typed tables to stays, and to measurements that are linked to them."""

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
from cts_core.issues import Issue, rows_lost, trust
from cts_core.messages import Column, Count, Listing, Message, Setting, Value
from cts_core.wording import first_few

_MANY_CATEGORIES = 100
_NAMES_OF_TESTS = {"variable", "parameter", "code", "name", "label", "item", "itemid"}


@dataclass(frozen=True)
class VariableCells:
    """One variable's filled cells, and the column of the file that they stand in, if it has others too."""

    cells: SheetColumn
    within: str = ""

    def named(self, name: str) -> "VariableCells":
        return replace(self, cells=replace(self.cells, name=name))


def stay_ids(table: Table, column: SheetColumn | None) -> pd.Index:
    """The id of each row, which every row must have to itself. Without a column, it is the row's number."""
    if not len(table):
        raise InputError(f"{table.name} has a header but no rows.")
    if column is None:
        return pd.Index(np.arange(1, len(table) + 1), name="id").astype("str")
    ids = pd.Index(table.spread(column, table.ids(column)), name="id")
    if ids.hasnans:
        place = table.sheet.place(ids.isna().argmax())
        raise InputError(f"The stay in {place} has no id in '{column.name}'. Fill it in, or delete the row.")
    if ids.has_duplicates:
        again = ids.duplicated().argmax()
        raise InputError(
            Message(
                "The stay id '{stay}' is in {place} and again in {other_place}. Each stay needs one row. If "
                "{column} names patients who have several stays, give it as {patient:key}, not as {id:key}.",
                stay=Value(ids[again]),
                place=Value(table.sheet.place((ids == ids[again]).argmax())),
                other_place=Value(table.sheet.place(again)),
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
    """The position among `stays` of each row's stay; -1, and counted, where there is none. Likewise for patients."""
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
    """A spreadsheet turns 007 into 7. To join them would be a guess, and to drop them a loss."""
    bare_unknown, bare_unmatched = (ids.str.lstrip("0").str.lower() for ids in (unknown, unmatched))
    alike = bare_unknown.isin(bare_unmatched)
    if 2 * alike.sum() > len(unknown):
        theirs = unmatched[bare_unmatched == bare_unknown[alike][0]][0]
        raise InputError(
            f"{table.name} has the id '{unknown[alike][0]}' where the stays have '{theirs}'. Ids are compared as text: "
            "export both files with the same leading zeros and letter case."
        )


def others(table: Table, besides: Collection[SheetColumn | None]) -> list[SheetColumn]:
    """The columns that hold variables."""
    return [column for column in table.sheet.columns if column not in besides and column.name != ROW_NAMES]


def wide(table: Table, besides: Collection[SheetColumn | None]) -> Iterator[VariableCells]:
    """The variables of a table with a column for each."""
    return map(VariableCells, others(table, besides))


def refuse_long(table: Table) -> None:
    """Read as wide, a long table would make one variable of all its results."""
    names = set(map(fold, table.columns))
    if "value" in names and names & _NAMES_OF_TESTS:
        template = "{file} has a row for each measurement. Name its {variable:key} and {value:key} columns."
        raise InputError(Message(template, file=table.name))


def long(
    table: Table, variable: SheetColumn, value: SheetColumn, unit: SheetColumn | None = None
) -> Iterator[VariableCells]:
    """The variables of a table with a row for each measurement. Each unit makes a variable of its own."""
    names = table.spread(variable, table.names(variable))
    codes, labels = names.codes, list(names.categories)
    if unit is not None:
        codes, labels = _with_units(names, table.spread(unit, table.names(unit)))
    codes = codes if len(value.rows) == len(codes) else codes[value.rows]
    order = np.argsort(codes, kind="stable")
    ends = np.cumsum(np.bincount(codes + np.int64(1), minlength=len(labels) + 1))
    if ends[0]:
        _note_lost_rows(table, "they name no variable", ends[0])
    if blank := len(table) - len(value.rows):
        _note_lost_rows(table, "they have no value", blank)
    for cells in threaded(value.part, np.split(order, ends)[1:-1], labels):
        yield VariableCells(cells, value.name)


def _note_lost_rows(table: Table, reason: str, count: int) -> None:
    what = Message("Rows of {file} left out because {reason}", file=table.name, reason=reason)
    table.notes.say(rows_lost(what, count))


def _with_units(names: pd.Categorical, units: pd.Categorical) -> tuple[np.ndarray, list[str]]:
    """Each row's position among names like 'Creatinine (mg/dL)'. A blank is the variable's unit, if it has only one."""
    suffixes = ["", *(f" ({text})" for text in units.categories)]
    pairs, used = pd.factorize((names.codes.astype(np.int64) + 1) * len(suffixes) + units.codes + 1)
    name, unit = np.divmod(used, len(suffixes))
    units_of_name, sum_of_units = np.bincount(name, unit > 0)[name], np.bincount(name, unit)[name].astype(int)
    unit = np.where(units_of_name == 1, sum_of_units, unit)
    labels = pd.Categorical(
        [names.categories[n - 1] + suffixes[u] if n else None for n, u in zip(name, unit, strict=True)]
    )
    return labels.codes[pairs], list(labels.categories)


def measurements(
    table: Table, variables: Iterable[VariableCells], stay: np.ndarray, hour: np.ndarray
) -> tuple[pd.DataFrame, dict[str, tuple[str, ...]]]:
    """`Frames.events` and `Frames.levels`, given each row's stay (-1 leaves it out) and hour."""
    if untimed := np.count_nonzero((stay >= 0) & np.isnan(hour)):
        _note_lost_rows(table, "their time is not known", int(untimed))
    usable = (stay >= 0) & ~np.isnan(hour)
    all_usable = usable.all()
    is_ordered = _in_order(stay, hour)
    found, levels = {}, {}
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
        found[name] = rows, codes, values
    if crowded := [name for name, categories in levels.items() if len(categories) > _MANY_CATEGORIES]:
        table.notes.say(
            Message(
                "Read as text with over {many_categories} different values: {crowded:bare}.",
                many_categories=Setting(_MANY_CATEGORIES),
                crowded=Listing(map(Column, crowded)),
            )
        )
    return _events(found, stay, hour, is_ordered), levels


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
    # Two hours may lie too close together for the bits that are left.
    return order if _in_order(stay[order], hour[order]) else order[np.lexsort((hour[order], stay[order]))]


def _events(
    found: Mapping[str, tuple[np.ndarray, ...]], stay: np.ndarray, hour: np.ndarray, is_ordered: bool
) -> pd.DataFrame:
    """Filled in place: for a large cohort, this table is most of the memory that reading takes."""
    sizes = [len(rows) for rows, _, _ in found.values()]
    names = pd.Categorical.from_codes(np.arange(len(found)), pd.Index(list(found), dtype="str"))
    events = {
        "stay": np.empty(sum(sizes), np.int32),
        "hour": np.empty(sum(sizes)),
        "variable": names.repeat(sizes),
        "value": np.empty(sum(sizes)),
    }

    def fill(variable: tuple[np.ndarray, ...], end: int) -> None:
        rows, codes, values = variable
        own = {"stay": stay[rows], "hour": hour[rows], "value": values[codes]}
        order = slice(None) if is_ordered else _order(own["stay"], own["hour"])
        for name, column in own.items():
            events[name][end - len(rows) : end] = column[order]

    list(threaded(fill, found.values(), np.cumsum(sizes)))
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
