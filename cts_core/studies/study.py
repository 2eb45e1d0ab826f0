"""A study: what to predict, borrowing from where, with which methods and how much data."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from cts_core.data.cohort import Cohort
from cts_core.data.selection import Value, Where, as_list
from cts_core.errors import InputError, unknown
from cts_core.methods import METHODS, Method
from cts_core.settings import Settings
from cts_core.storage import ASSETS

_once = AfterValidator(lambda names: list(dict.fromkeys(_spelt_as(name, names) for name in names)))
Names = Annotated[list[str], as_list, _once]


class Target(Settings):
    outcomes: Names = Field(min_length=1)
    """The columns to predict. A stay with a blank is not eligible for that outcome."""
    where: Where = {}
    """The local patients, as column = value or list."""
    event: dict[str, Value] = {}
    """For an outcome whose two values are not 0/1, no/yes or false/true: the value that is the event."""


class Source(Settings):
    where: Where = {}
    """The rows to borrow from."""
    outcomes: Names = []
    """The outcomes to borrow from; by default, the target's own."""
    event: dict[str, Value] = {}
    """As for the target."""
    cohort: Cohort | None = None
    """Another cohort to borrow from."""
    model: str | None = None
    """A model file, or the name of a built-in model."""
    score: str | None = None
    """A column that holds an existing risk score."""
    ceiling: bool = False
    """Allow a source with the target's own patients and outcome. It has seen every label: an upper bound only."""
    exclude_target_events: bool = False
    """Leave out source patients with a target event, as the HealthNet paper did. It reads labels beyond the budget."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kinds = [bool(self.where or self.outcomes or self.cohort or self.ceiling), bool(self.model), bool(self.score)]
        if sum(kinds) != 1:
            raise ValueError("[source] needs exactly one of: patients (where, outcomes, cohort), a model, or a score.")
        return self


class Protocol(Settings):
    kind: Literal["holdout", "k-fold", "by-period"] = "holdout"
    """How patients are divided between training and testing."""
    fractions: list[Annotated[float, Field(gt=0, le=1)]] = Field([0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 1.0], min_length=1)
    """The shares of the local training patients whose outcomes a method may use."""
    repeats: int = Field(10, ge=1, le=1000)
    """How many times each fraction is drawn."""
    seed: int = Field(0, ge=0)
    """Fixes every random choice."""
    folds: int = Field(5, ge=2, le=100)
    """The number of folds under k-fold."""
    test_fraction: float = Field(0.3, gt=0, lt=1)
    """The share of local patients that is kept for testing."""
    test_where: Where = {}
    """Fixes the test rows, as column = value or list."""
    period_unit: Literal["year", "quarter", "month"] = "year"
    """How dates are grouped into periods."""
    replay: bool = False
    """Under by-period: train on the periods so far and test on the next one, as a hospital would live it."""

    @field_validator("fractions")
    @classmethod
    def _ascending(cls, fractions: list[float]) -> list[float]:
        return sorted(set(fractions))


class Reporting(Settings):
    title: str = "Clinical transfer study"
    """The report's title."""
    authors: str = ""
    """Who signs the report."""
    sections: list[str] = []
    """The sections to print; by default, all that the study has."""
    subgroups: list[str] = []
    """The columns by which performance is broken down; by default, sex and age if the cohort has them."""
    suppress_small_counts: bool = True
    """Hide counts from 1 to 10, which could identify a patient."""


class Study(Settings):
    """Everything that decides a run's numbers. It mirrors the study file key for key."""

    methods: Names = Field(min_length=1)
    preset: str | None = None
    """A paper's own settings, which apply wherever the study is silent."""
    cohort: Cohort
    target: Target
    source: Source | None = None
    protocol: Protocol = Protocol()
    settings: dict[str, dict[str, Any]] = {}
    """Changes to a method's defaults, by method name."""
    report: Reporting = Reporting()

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: Any) -> Any:
        if not isinstance(values, dict) or not (name := values.get("preset")):
            return values
        if str(name) not in (known := presets()):
            raise unknown("preset", str(name), known, "CTS")
        return _merge(known[name], values)

    @field_validator("source")
    @classmethod
    def _one_spelling(cls, source: Source | None, given: ValidationInfo) -> Source | None:
        """Columns match in any letter case, so 'DIED' must not pass for another outcome than 'died'."""
        if not (source and source.outcomes and (target := given.data.get("target"))):
            return source
        return source.with_(outcomes=[_spelt_as(name, target.outcomes) for name in source.outcomes])

    @model_validator(mode="after")
    def _check_events(self) -> Self:
        outcomes = [*self.target.outcomes, *(self.source.outcomes if self.source else [])]
        for name in [*self.target.event, *(self.source.event if self.source else [])]:
            if _spelt_as(name, outcomes) not in outcomes:
                raise unknown("outcome", name, outcomes, "`outcomes`, though `event` names it")
        return self

    @model_validator(mode="after")
    def _check_methods(self) -> Self:
        for name in [*self.methods, *self.settings]:
            self.method(name)
        return self

    def method(self, name: str) -> Method:
        """The named method with this study's settings."""
        if name not in METHODS:
            raise unknown("method", name, METHODS, "CTS")
        return METHODS[name].parse(self.settings.get(name, {}), f"[settings.{name}]")

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a study file. Its paths are relative to the file."""
        path = Path(path)
        try:
            values = tomllib.loads(path.read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(f"The study file {path} cannot be read as UTF-8 TOML: {error}.") from None
        return cls.parse(values, str(path)).relocated(lambda file: os.path.abspath(path.parent / file))  # noqa: PTH100

    def relocated(self, move: Any) -> Self:
        """A copy in which `move` has been applied to the path of every file."""
        values = self.as_written()
        source = values.get("source", {})
        for cohort in filter(None, [values["cohort"], source.get("cohort")]):
            cohort.update({key: str(move(Path(cohort[key]))) for key in ("stays", "events") if key in cohort})
        if Path(source.get("model", "")).suffix:
            source["model"] = str(move(Path(source["model"])))
        for settings in values.get("settings", {}).values():
            settings.update({key: str(move(Path(settings[key]))) for key in settings.keys() & {"encoder"}})
        return self.parse(values)

    def files(self) -> list[Path]:
        """The files that the study names."""
        found: dict[Path, Path] = {}
        self.relocated(lambda path: found.setdefault(path, path))
        return list(found)

    def to_toml(self) -> str:
        return tomli_w.dumps(self.as_written())


def presets() -> dict[str, dict[str, Any]]:
    """Each paper's settings, as the part of a study file that it fills in."""
    return {path.stem: tomllib.loads(path.read_text("utf-8")) for path in sorted(ASSETS.glob("presets/*.toml"))}


def _spelt_as(name: str, names: list[str]) -> str:
    return next((each for each in names if each.casefold() == name.casefold()), name)


def _merge(base: Any, over: Any) -> Any:
    if isinstance(over, Settings):
        over = over.model_dump(exclude_unset=True)
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: _merge(base[key], value) if key in base else value for key, value in over.items()}
