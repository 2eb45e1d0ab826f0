"""Carrying a cohort's codebook over to a newer export of the same files.

A column whose unit has changed is converted back as it is read. Every outcome, rule, derived column, match and model
that holds one of its numbers then keeps its meaning, and none of them has to be found and rewritten.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cts_core.data.codebook.entries import Codebook
from cts_core.data.codebook.points import Answer, OpenPoint
from cts_core.data.dictionary import conversion, dictionary, recognise
from cts_core.data.layouts import is_layout
from cts_core.data.reading.input_files import input_files
from cts_core.data.reading.names import fold
from cts_core.data.reading.notes import Notes
from cts_core.data.reading.opening import open_sheet
from cts_core.data.tables import Tables
from cts_core.rounding import significant
from cts_core.settings import casefolded
from cts_core.wording import first_few

if TYPE_CHECKING:
    from cts_core.data.cohort import Cohort

_DECLARATIONS = ("missing", "text", "numbers", "ignore", "variables", "units", "convert", "match", "trusted")
_ACCEPT = Answer("That is right", {})
_ENOUGH_VALUES = 5


def renewed(cohort: "Cohort", **files: Path) -> "Cohort":
    """The cohort with newer `stays` or `events`, and with every choice but those about columns that are gone.

    A column that a role, an outcome or a rule needs is still needed, so loading then names it."""
    newer = cohort.with_(**files)
    gone = _headers(cohort) - _headers(newer)

    def kept(declared: Any) -> Any:
        if isinstance(declared, dict):
            return {name: entry for name, entry in declared.items() if fold(name) not in gone}
        return [name for name in declared if fold(name) not in gone]

    return newer.with_(**{key: kept(getattr(cohort, key)) for key in _DECLARATIONS if key in cohort.model_fields_set})


def _headers(cohort: "Cohort") -> set[str]:
    files = {key: input_files(path) for key, path in (("sheet", cohort.stays), ("events_sheet", cohort.events)) if path}
    sheets = [
        open_sheet(each[0], cohort, Notes(), key, head_only=True) for key, each in files.items() if not is_layout(each)
    ]
    return {fold(column.name) for sheet in sheets for column in sheet.columns}


def changes(before: Codebook, now: Codebook) -> Iterator[OpenPoint]:
    """What a newer export has changed in the codebook. An answer without keys accepts the change."""
    for name in before.columns:
        if name not in now.columns:
            yield OpenPoint(name, "changed", f"'{name}' is no longer in the files.", (_ACCEPT,))
    for name, entry in now.columns.items():
        old, leave_out = before.columns.get(name), Answer("Leave it out", {"ignore": [name]})
        if old is None:
            if entry.role == "predictor":
                answers = (Answer("It is known at the prediction time", {}), leave_out)
                yield OpenPoint(name, "changed", f"'{name}' is new. Is it known at the prediction time?", answers)
        elif old.type != entry.type:
            key = {"number": "numbers", "category": "text"}.get(old.type)
            same = [Answer(f"It is still a {old.type}", {key: [name]})] if key else []
            yield OpenPoint(
                name, "changed", f"'{name}' was a {old.type}, and now reads as a {entry.type}.", (*same, _ACCEPT)
            )
        elif old.unit and old.unit != entry.unit:
            cause = f"'{name}' was in {old.unit}, but its values now suggest {entry.unit or 'no unit in particular'}."
            yield OpenPoint(name, "rescaled", cause, _unit_answers(name, entry.unit, old.unit))
        elif old.categories and entry.categories:
            added = sorted(set(entry.categories) - set(old.categories))
            lost = sorted(set(old.categories) - set(entry.categories))
            if added and lost:  # Categories that only come, or only go, follow from having other patients.
                cause = f"'{name}' now has {first_few(added)}, and no longer {first_few(lost)}."
                yield OpenPoint(name, "changed", cause, (_ACCEPT, leave_out))


def lost_stays(before: Tables, now: Tables) -> Iterator[OpenPoint]:
    """A question if the newer export lacks stays of the last one. Both are the files as read, before any rule."""
    lost = len(before.stays.index.difference(now.stays.index))
    if lost:
        yield OpenPoint(
            "",
            "lost-stays",
            "The newer export takes the place of the last one, and is not added to it.",
            (Answer("Go on without those stays", {}),),
            f"It has {len(now):,} stays, and lacks {lost:,} of the last one's {len(before):,}.",
        )


def rescaled(cohort: "Cohort", codebook: Codebook, before: Tables, now: Tables) -> Iterator[OpenPoint]:
    """A question for each column whose numbers are on another scale in the newer export.

    Args:
        cohort: The cohort with the last export.
        codebook: Its codebook.
        before: The last export as read, before any conversion.
        now: The newer export, likewise.
    """
    counters = casefolded([cohort.period, cohort.site, cohort.admitted, cohort.include.order])
    for name, entry in codebook.columns.items():
        if entry.role == "identifier" or name.casefold() in counters:
            continue
        if not all(name in each.variables and each.is_numeric(name) for each in (before, now)):
            continue
        old, new = before.numbers(name), now.numbers(name)
        if min(len(old), len(new)) < _ENOUGH_VALUES:
            continue
        factor = _common_factor(before, now, name)
        if factor is None and _is_usual(np.median(new), old) and _is_usual(np.median(old), new):
            continue
        yield OpenPoint(
            name,
            "rescaled",
            f"'{name}' has other numbers than in the last export. Has its unit or its coding changed?",
            _scale_answers(cohort, name, entry.unit, np.median(old), np.median(new), factor),
            f"Its median was {np.median(old):.4g}, and is now {np.median(new):.4g}.",
        )


def _is_usual(value: float, values: np.ndarray) -> bool:
    low, high = np.percentile(values, [10, 90])
    return bool(low <= value <= high)


def _common_factor(before: Tables, now: Tables, name: str) -> float | None:
    """The factor by which the same stays' values have changed, if they all have, and alike."""
    if name not in before.stays or name not in now.stays:
        return None
    ratios = now.stays[name] / before.stays[name]
    ratios = ratios[np.isfinite(ratios) & (ratios > 0)]
    if len(ratios) < _ENOUGH_VALUES:
        return None
    low, factor, high = np.percentile(ratios, [10, 50, 90])
    alike = high / low < 1.1  # Both exports are rounded.
    return float(factor) if alike and not low <= 1 <= high else None


def _scale_answers(
    cohort: "Cohort", name: str, unit: str | None, old_median: float, new_median: float, factor: float | None
) -> tuple[Answer, ...]:
    """The conversion that would bring the column back to the scale that the cohort uses, if one does."""
    same = Answer("Its unit and coding are the same", {})
    earlier = cohort.convert.get(name)
    if earlier and earlier.where:  # A column has one conversion.
        return (same,)
    if unit and (named := recognise(name)):
        variable = named.variable
        was = variable.unit(earlier.unit) if earlier and earlier.unit else unit
        expected = variable.to_reference(old_median, was or unit)
        likeliest = min(variable.all_units, key=lambda each: abs(variable.to_reference(new_median, each) - expected))
        return (same,) if likeliest == was else _unit_answers(name, likeliest, unit)
    scale = (earlier and earlier.scale) or 1.0
    if (match := cohort.match.get(name)) and match.measure and match.unit and not factor:
        variable = dictionary()[match.measure]
        factors = [conversion(variable, match.unit, variable, each)[0] * scale for each in variable.all_units]
        factor = min(factors, key=lambda each: abs(new_median / each - old_median))
    if not factor or np.isclose(factor, 1, atol=0.01):
        return (same,)
    label = f"It is {significant(factor, 3):g} times as large: convert it back"
    return Answer(label, {"convert": {name: {"scale": significant(scale / factor, 6)}}}), same


def _unit_answers(name: str, unit: str | None, to: str) -> tuple[Answer, ...]:
    """For a column that the cohort has in the unit `to`, and whose newer values look like `unit`."""
    still = Answer(f"It is still in {to}", {"units": {name: to}})
    if unit is None:
        return (still,)
    convert = {"convert": {name: {"unit": unit, "to": to}}}
    if unit == to:
        return (Answer(f"It is in {to} again", convert),)
    mixed = Answer(f"It is still in {to}, at least in part", still.keys)
    return Answer(f"It is now in {unit}: convert it to {to}", convert), mixed
