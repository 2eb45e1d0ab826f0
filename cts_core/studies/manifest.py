"""A run's `run.json`: all that describes it, so that it reads the same whatever a later CTS calls its methods."""

import json
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from cts_core.errors import InputError
from cts_core.issues import Issue
from cts_core.messages import Message, Value
from cts_core.outcomes import OUTCOMES

FORMAT = 3
FILE = "run.json"
Role = Literal["local", "borrowed", "recalibrated", "adapted"]


class _Entry(BaseModel):
    model_config = ConfigDict(frozen=True)


class OutcomeEntry(_Entry):
    kind: str
    settings: dict[str, Any] = {}
    """What `Outcome.settings` gave, such as the value that is the event."""


class SourceEntry(_Entry):
    kind: str
    same_patients: bool = False
    card: dict[str, Any] | None = None
    """For a model file, what its card says about it."""


class MethodEntry(_Entry):
    label: str
    role: Role
    """Which of the user's options it stands for in this run. With nothing to borrow, every method is local."""
    about: str = ""
    settings: dict[str, Any] = {}
    changed: dict[str, tuple[str, Any]] = {}
    """The help text and value of each setting that differed from its default."""
    sources: tuple[str, ...] = ()
    """The names of the sources that it borrowed from."""
    unlabelled: bool = False
    """Whether it also learnt from all the local training stays, without their outcomes."""


class Manifest(_Entry):
    format: int = FORMAT
    study: dict[str, Any]
    """The study file's keys, with absolute paths."""
    outcomes: dict[str, OutcomeEntry]
    sources: dict[str, SourceEntry] = {}
    methods: dict[str, MethodEntry]
    series: bool = False
    """Whether there were measurements over time."""
    simulated: bool = False
    data_digest: str = ""
    versions: dict[str, str] = {}
    notes: tuple[str, ...] = ()
    findings: tuple[Issue, ...] = ()
    """What the audit warned of."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Raises `InputError` if the folder holds no run, a damaged one, or one from a newer CTS."""
        path = folder / FILE
        if not path.is_file():
            raise InputError(f"{folder} holds no readable run. Give the folder that `cts run --out` wrote.")
        try:
            values = json.loads(path.read_text("utf-8"))
            newer = values["format"] > FORMAT
            if values["format"] < 3:
                values["findings"] = [_as_issue(finding) for finding in values.get("findings", ())]
            manifest = (
                None if newer else cls.model_validate(_from_format_1(values) if values["format"] == 1 else values)
            )
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            raise InputError(f"{path} is damaged, or was not written by CTS. Run the study again.") from None
        if manifest is None or any(outcome.kind not in OUTCOMES for outcome in manifest.outcomes.values()):
            raise InputError(f"The run in {folder} is from another version of CTS. Update CTS, or run the study again.")
        return manifest


def recorded_study(values: dict[str, Any]) -> dict[str, Any]:
    """The study in a run.json. Format 1 drew every fraction ten times, unless the study said otherwise."""
    study = values["study"]
    return study | {"protocol": {"repeats": 10} | study.get("protocol", {})} if values["format"] == 1 else study


def _as_issue(finding: dict[str, Any]) -> Issue:
    """Formats 1 and 2 kept apart what a report may print, and the evidence that it may not."""
    evidence = finding.get("evidence", "")
    cause = Message("{public}", "{evidence}" if evidence else "", public=finding["public"], evidence=Value(evidence))
    return Issue(
        finding.get("kind", ""),
        cause,
        tuple(filter(None, [finding.get("variable"), *finding.get("others", ())])),
        advice=Message.of(finding.get("advice", "")),
        stops=False,
        trusted=finding.get("trusted", False),
    )


def _from_format_1(values: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had a flag for the kind of outcome, at most one source, and left roles to be worked out."""
    context = next(iter(values["source"].values()))
    source, changed = context["source"], values["study"].get("settings", {})
    if values["study"].get("report", {}).get("sections") == []:  # It meant all of them.
        del values["study"]["report"]["sections"]

    def method(name: str, entry: dict[str, Any]) -> dict[str, Any]:
        if name == "auto":
            unlabelled = entry["settings"]["recurrent"] and context["series"] and not context["daily"]
            unlabelled = unlabelled and source != "patients"
        else:
            unlabelled = name.startswith("timenet") or (name.startswith("hn-") and source not in ("patients", "model"))
        return entry | {
            "role": entry["role"] if source or name in values["pretrained"] else "local",
            "changed": {key: (key, value) for key, value in changed.get(name, {}).items()},
            "sources": [""] if source and entry["role"] != "local" else [],
            "unlabelled": unlabelled,
        }

    only = {"kind": source, "same_patients": context["same_patients"], "card": values["source_card"]}
    return values | {
        "format": FORMAT,
        "study": recorded_study(values),
        "outcomes": {
            name: {
                "kind": "binary" if each["binary"] else "continuous",
                "settings": {"name": name, "event": each["event"]},
            }
            for name, each in values["outcomes"].items()
        },
        "sources": {"": only} if source else {},
        "methods": {name: method(name, entry) for name, entry in values["methods"].items()},
        "series": context["series"],
    }
