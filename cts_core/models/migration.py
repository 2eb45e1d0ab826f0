"""Bringing a model file of an earlier format up to date as it is opened. The file itself is left as it is."""

import json
import re
import zipfile
from typing import Any

from cts_core.data.codebook import Codebook, Entry
from cts_core.data.codebook.entries import declared_missing
from cts_core.data.cohort import Cohort
from cts_core.features.base import Column, Kind
from cts_core.methods.base import Fitted
from cts_core.methods.source import ScoreColumn
from cts_core.models.reference import Reference
from cts_core.models.translation import variables_read
from cts_core.parts import PARTS, PLUGIN, Part
from cts_core.storage import ASSETS

_KINDS: dict[str, Kind] = {
    "": "number",
    "is recorded": "recorded",
    "is given": "given",
    "count": "count",
    "count, as 0 or 1": "mask",
}


def with_link_field(kind: type[Part], fields: dict[str, Any]) -> dict[str, Any]:
    """A predictor used to store the flag `binary` in place of its `link`, and an equation its `form` as `link`."""
    if not issubclass(kind, Fitted) or "binary" not in fields:
        return fields
    renamed = {"binary": "link", "link": "form"}
    return {renamed.get(name, name): value for name, value in fields.items()}


def card_from_format_2(card: dict[str, Any]) -> dict[str, Any]:
    """Earlier formats held digests of whole cohorts, and named an open cohort without holding its sketches."""
    card = {key: value for key, value in card.items() if key not in ("rows_digest", "source_digests")}
    sketches = list(card.get("sketches", ()))
    if cohorts := set(card.get("open_cohorts", ())):
        for path in sorted(ASSETS.glob("models/*.cts")):
            with zipfile.ZipFile(path) as archive:
                built_in = json.loads(archive.read("manifest.json"))["card"]
            if set(built_in["open_cohorts"]) <= cohorts:
                sketches += [each for each in built_in["sketches"] if each not in sketches]
    return card | {"sketches": sketches}


def card_from_format_1(card: dict[str, Any], fitted: Fitted) -> dict[str, Any]:
    """Format 1 knew each variable's unit, categories and typical value. The dictionary supplies the ranges."""
    card = dict(card)
    expected = card.pop("expected")
    names = [name for name in variables_read(fitted, list(expected)) if name in expected]
    codebook = Codebook(columns={name: _entry(name, expected[name], card) for name in names})
    reference = Reference.from_dictionary(codebook, card["typical"], card["method"] == "built-in")
    if all(isinstance(view, ScoreColumn) for view in fitted.views()):  # It was trained with blank scores filled in.
        reference = reference.with_(least_complete=0)
    tested = "On patients whom it was not trained on."
    if card["method"] != "built-in":
        tested = "The method's score at its study's largest fraction of the data, on patients held out of training."
    return card | {"codebook": codebook, "reference": reference, "tested": tested}


def _entry(name: str, variable: dict[str, Any], card: dict[str, Any]) -> Entry:
    kind = "number" if variable["levels"] is None else "category"
    same = {key: variable[key] for key in ("static", "series", "measure", "unit")}
    missing = declared_missing(Cohort(stays="", missing=card["reading"].get("missing", [])), name)
    return Entry(type=kind, missing=missing, categories=variable["levels"], **same)


def tag_from_format_1(name: str) -> str:
    """Format 1 stored class names. CTS's own have become their tags."""
    return name if name in PARTS else PLUGIN + name


def column_from_format_1(variable: str, detail: str) -> Column:
    """Format 1 left a feature's kind to be read from its label."""
    if ", TimeNet " in detail or not variable:
        return Column(variable, detail)
    label = re.sub(r", \d+% to \d+% of the window$", "", detail)
    if label in _KINDS:
        return Column(variable, detail, _KINDS[label])
    if label.startswith("count "):
        return Column(variable, detail, "count", label.removeprefix("count "))
    if label.startswith("is "):
        return Column(variable, detail, "category", re.sub(r"^is |, (share|last)$", "", label))
    return Column(variable, detail, "statistic")
