"""What every kind of source is: a `[source]` table of a study file, which resolves to what methods can borrow."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from cts_core.data.cohort import Cohort
from cts_core.data.gaps import Gap
from cts_core.data.selection import Value, Where
from cts_core.data.tables import Tables
from cts_core.dataset import Dataset
from cts_core.errors import InputError
from cts_core.messages import Key, Listing, Message
from cts_core.methods.base import Context, Fitted, Offer
from cts_core.models.card import Card, Horizon
from cts_core.models.lineage import Signature
from cts_core.protocols import Protocol, Split
from cts_core.settings import Settings

SOURCES: dict[str, type["Source"]] = {}


@dataclass(frozen=True, eq=False)
class Local:
    """The study as a source meets it."""

    target: Dataset
    tables: Tables
    """All the rows of the target's cohort."""
    chosen: np.ndarray
    """Which of those are the target."""
    events: dict[str, Value]
    """The `event` key of [target]."""
    reserved: list[str]
    """The columns that the study uses otherwise than as predictors."""
    protocol: Protocol
    splits: list[Split]

    @property
    def tested(self) -> np.ndarray:
        """A mask of the target's rows that some split tests."""
        return np.isin(np.arange(len(self.target.tables)), np.concatenate([split.test for split in self.splits]))


class Training(NamedTuple):
    """What a model that a method starts from is to be fitted on."""

    dataset: Dataset
    rows: np.ndarray
    outcomes: list[str]


class Source(Settings):
    """Subclass it and give it a `kind`. `Source(**keys)` gives an instance of the subclass that has those keys."""

    kind: ClassVar[str]
    """The tag under which runs store it."""
    offers: ClassVar[frozenset[Offer]]
    refinements: ClassVar[tuple[str, ...]] = ()
    """Its keys that a source of another kind ignores."""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if "kind" in vars(cls):
            SOURCES[cls.kind] = cls

    def __new__(cls, **values: Any) -> "Source":
        return super().__new__(_with_keys(values) if cls is Source else cls)

    @classmethod
    def parse(cls, values: dict[str, Any], where: str = "the study") -> Self:
        return super(Source, _with_keys(values)).parse(values, where)  # type: ignore[return-value]

    @model_validator(mode="before")
    @classmethod
    def _without_idle_keys(cls, values: Any) -> Any:
        """A preset cannot know the kind of source, so keys that only refine another kind have no effect."""
        if not isinstance(values, dict):
            return values
        idle = {key for each in SOURCES.values() for key in each.model_fields if not _chooses(key, values.get(key))}
        return {key: value for key, value in values.items() if key in cls.model_fields or key not in idle}

    @abstractmethod
    def resolve(self, local: Local) -> "ResolvedSource":
        """Open and check whatever it names, or raise `InputError`."""

    @abstractmethod
    def describe(self, rows: Callable[[Where], str]) -> str:
        """What follows "It borrows from". `rows` words a choice of rows as "whose ward is A"."""

    @property
    def is_ceiling(self) -> bool:
        """Whether it may have seen the target's labels, so that its results are only an upper bound."""
        return False

    @property
    def horizon(self) -> Horizon | None:
        """The time by which its risks hold, if its keys state one."""
        return None

    def reserved_columns(self) -> list[str]:
        """The columns that it uses, and that are therefore no predictors."""
        return []

    def scores_read(self, cohort: Cohort) -> list[str]:
        """The cohort's scores without which it cannot predict, and for which repeated predictions therefore wait."""
        return []

    def columns_read(self, cohort: Cohort) -> list[str]:
        """The cohort's variables that must be predictors for its model to read them."""
        return []

    def reserved_rows(self, cohort: Cohort, tables: Tables) -> np.ndarray:
        """A mask of the rows of the target's cohort that it takes. By default the target is the rest."""
        return np.zeros(len(tables), bool)

    def learns_from_target(self, cohort: Cohort, tables: Tables, chosen: np.ndarray) -> bool:
        """Whether its model is fitted on the target's own rows, which are `chosen`. Then not all can be tested."""
        return bool((self.reserved_rows(cohort, tables) & chosen).any())

    def gaps(self, tables: Tables) -> list[Gap]:
        """The stays that it cannot predict, which no method is then tested on."""
        return []

    def has_learnt_from(self, cohort: Cohort, tables: Tables) -> np.ndarray:
        """A mask of the stays that it is known to have been trained on, in a cohort that has periods."""
        return np.zeros(len(tables), bool)

    def cohorts(self) -> list[Cohort]:
        """The other cohorts that it reads."""
        return []

    def cache_owners(self) -> list[Cohort | Path]:
        """What, when deleted, takes with it all that was cached for this source."""
        return list(self.cohorts())

    def relocated(self, move: Callable[[Path], Any]) -> Self:
        """A copy in which `move` has been applied to the path of every file."""
        return self

    def spelt_like(self, outcomes: list[str]) -> Self:
        """A copy that spells these outcomes of the target as the target does."""
        return self

    def named_outcomes(self) -> list[str]:
        return []


@dataclass(frozen=True, eq=False, kw_only=True)
class ResolvedSource(ABC):
    settings: Source
    notes: tuple[Message, ...] = ()
    """What the user should know about how it fits the target."""
    dataset: Dataset | None = None
    """Its patients, if it has any."""
    card: Card | None = None
    """Its card, if it is a model file."""
    signature: Signature | None = None
    """What it is known by, if it is a model or an equation."""
    same_patients: bool = False
    """Whether it is the target's own training patients, under other outcomes."""

    @property
    def horizon(self) -> Horizon | None:
        """The time by which its risks hold, if it states one."""
        return self.card.horizon if self.card else self.settings.horizon

    def learns_from(self, split: Split) -> dict[Dataset, np.ndarray]:
        """The rows on which its models for the split may be fitted. Empty if it needs no training."""
        return {}

    def obstacle(self, split: Split) -> Message | None:
        """Why its model cannot be adapted to the split's training rows, if it cannot."""
        return None

    @abstractmethod
    def context(self, local: Context, outcome: str) -> Context:
        """The context of a study without a source, with what this one adds for the outcome."""

    def holds(self, kind: type[Fitted]) -> bool:
        """Whether it can give a model of this kind."""
        return True

    @abstractmethod
    def model(self, kind: type[Fitted], outcome: str, split: Split) -> Fitted | Training:
        """A model of this kind for the target's outcome, or what to fit one on."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Pretrained(ResolvedSource):
    """A source that needs no training."""

    fitted: Fitted
    """It reads the target's own columns."""

    def context(self, local: Context, outcome: str) -> Context:
        same = self.card is None or self.card.outcome.casefold() == outcome.casefold()
        return replace(local, offers=self.settings.offers, source_links=(self.fitted.link,), same_outcome=same)

    def holds(self, kind: type[Fitted]) -> bool:
        return next(self.fitted.find(kind), None) is not None

    def model(self, kind: type[Fitted], outcome: str, split: Split) -> Fitted:
        return next(self.fitted.find(kind))


def _with_keys(values: dict[str, Any]) -> type[Source]:
    """The kind that has all the keys that are given. A key that no kind has is left for that kind to report."""
    known = {key for each in SOURCES.values() for key in each.model_fields}
    given = {key for key, value in values.items() if _chooses(key, value) and key in known}
    fitting = [each for each in SOURCES.values() if given <= each.model_fields.keys()]
    if fitting and values.keys() - known:
        return fitting[0]
    fitting = [each for each in fitting if all(key in given for key, f in each.model_fields.items() if f.is_required())]
    if len(fitting) != 1 or not given:
        choices = Listing(map(_keys, SOURCES.values()), last="or")
        raise InputError(Message("{source:section} needs exactly one of: {choices}.", choices=choices))
    return fitting[0]


def _chooses(key: str, value: Any) -> bool:
    """Whether the key, with this value, says which kind of source is meant."""
    is_set = bool(value) if isinstance(value, str | int | float | list | tuple | dict) else value is not None
    return is_set and not any(key in each.refinements for each in SOURCES.values())


def _keys(kind: type[Source]) -> Key | str:
    required = [key for key, field in kind.model_fields.items() if field.is_required()]
    return Key(required[0]) if required else f"{kind.kind} ({', '.join(list(kind.model_fields)[:3])})"
