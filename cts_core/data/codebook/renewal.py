"""Carrying a cohort's codebook over to a newer export of the same files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cts_core.data.codebook.entries import Codebook
from cts_core.data.cohort import Cohort
from cts_core.io.names import fold
from cts_core.issues import Issue, Remedy, leave_out
from cts_core.messages import Column, Listing, Message, Slot, Value

RESCALED = "rescaled"
"""The code of an issue about a column that a newer export writes in another unit or coding."""
_DECLARATIONS = (
    "missing",
    "text",
    "numbers",
    "per_stay",
    "ignore",
    "variables",
    "units",
    "convert",
    "match",
    "trusted",
)
_ACCEPT = Remedy("That is right", {})


def renewed(cohort: Cohort, **files: Path) -> Cohort:
    """The cohort with newer `files`, keyed as in `Cohort.files`. Settings about columns that are gone are dropped.

    A column that a role, an outcome or a rule needs is still required, and loading reports it as missing."""
    newer = cohort.with_files(files)
    gone = cohort.headers() - newer.headers()

    def kept(declared: Any) -> Any:
        if isinstance(declared, dict):
            return {name: entry for name, entry in declared.items() if fold(name) not in gone}
        return [name for name in declared if fold(name) not in gone]

    return newer.with_(**{key: kept(getattr(cohort, key)) for key in _DECLARATIONS if getattr(cohort, key)})


def changes(before: Codebook, now: Codebook) -> Iterator[Issue]:
    """An issue for each difference between the last export's codebook and the newer one.

    A remedy without keys accepts the change."""
    for name in before.columns:
        if name not in now.columns:
            yield _changed(name, "{name} is no longer in the files.", [_ACCEPT])
    for name, entry in now.columns.items():
        old = before.columns.get(name)
        if old is None:
            if entry.role == "predictor":
                answers = [Remedy("It is known at the prediction time", {}), leave_out(name)]
                yield _changed(name, "{name} is new. Is it known at the prediction time?", answers)
        elif old.type != entry.type:
            key = {"number": "numbers", "category": "text"}.get(old.type)
            same = [Remedy(f"It is still a {old.type}", {key: [name]})] if key else []
            template = "{name} was a {was}, and now reads as a {now}."
            yield _changed(name, template, [*same, _ACCEPT], was=old.type, now=entry.type)
        elif old.unit and old.unit != entry.unit:
            cause = Message(
                "{name} was in {was}, but its values now suggest {now}.",
                name=Column(name),
                was=old.unit,
                now=entry.unit or "no known unit",
            )
            yield Issue(RESCALED, cause, (name,), unit_answers(name, entry.unit, old.unit))
        elif old.categories and entry.categories:
            added = Listing(map(Value, sorted(set(entry.categories) - set(old.categories))))
            lost = Listing(map(Value, sorted(set(old.categories) - set(entry.categories))))
            # Categories that are only added, or only lost, are explained by having different patients.
            if added.items and lost.items:
                template = "{name} now has {added}, and no longer {lost}."
                yield _changed(name, template, [_ACCEPT, leave_out(name)], added=added, lost=lost)


def _changed(name: str, template: str, remedies: list[Remedy], **values: Slot) -> Issue:
    return Issue("changed", Message(template, name=Column(name), **values), (name,), tuple(remedies))


def unit_answers(name: str, unit: str | None, to: str) -> tuple[Remedy, ...]:
    """The remedies for a column that the cohort keeps in the unit `to`, but whose newer values look like `unit`."""
    still = Remedy(f"It is still in {to}", {"units": {name: to}})
    if unit is None:
        return (still,)
    convert = {"convert": {name: {"unit": unit, "to": to}}}
    if unit == to:
        return (Remedy(f"It is in {to} again", convert),)
    mixed = Remedy(f"It is still in {to}, at least in part", still.keys)
    return Remedy(f"It is now in {unit}: convert it to {to}", convert), mixed
