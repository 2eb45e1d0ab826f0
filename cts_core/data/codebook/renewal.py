"""Carrying a cohort's codebook over to a newer export of the same files."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cts_core.data.codebook.entries import Codebook
from cts_core.data.codebook.points import Answer, OpenPoint
from cts_core.data.codebook.rescaling import RESCALED, unit_answers
from cts_core.data.layouts import is_layout
from cts_core.data.reading.input_files import input_files
from cts_core.data.reading.names import fold
from cts_core.data.reading.notes import Notes
from cts_core.data.reading.opening import open_sheet
from cts_core.data.tables import Tables
from cts_core.wording import first_few

if TYPE_CHECKING:
    from cts_core.data.cohort import Cohort

_DECLARATIONS = ("missing", "text", "numbers", "ignore", "variables", "units", "convert", "match", "trusted")
_ACCEPT = Answer("That is right", {})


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
            yield OpenPoint(name, RESCALED, cause, unit_answers(name, entry.unit, old.unit))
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
