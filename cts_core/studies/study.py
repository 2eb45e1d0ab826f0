"""A study: what to predict, borrowing from where, with which methods and how much data."""

import math
import os
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import tomli_w
from pydantic import Field, NonNegativeFloat, SerializeAsAny, ValidationInfo, field_validator, model_validator

from cts_core.data.cohort import Cohort
from cts_core.data.selection import Value, Where
from cts_core.errors import InputError, as_path, shown, unknown
from cts_core.messages import Message, Section
from cts_core.methods import METHODS, Method
from cts_core.methods.base import split_source
from cts_core.methods.estimator import Estimator, held
from cts_core.protocols import Protocol
from cts_core.settings import OWN_NAME, Names, Settings, spelt_as
from cts_core.sources import Source
from cts_core.storage import ASSETS

_BACKSLASHES = (
    " Between double quotes a backslash has a special meaning. "
    r"""Write a Windows path in single quotes, as 'C:\data\stays.csv', or with slashes, as "C:/data/stays.csv"."""
)
_PATH_WITH_LINE_BREAK = re.compile(r'"[^"\n]*(?<!\\)\\n[^"\n]*\.[A-Za-z]\w*"')
"""A file's name in double quotes, in which a backslash and an n have become a line break."""
LONGEST_SOURCE_NAME = 40
"""In characters. The name must fit into a chart's legend and a file's name."""
_RECORDED = "recorded"
"""The validation context of a stored run's study, whose methods are not looked up."""


class Target(Settings):
    """Your own patients, and what to predict for them."""

    outcomes: Names = Field(min_length=1)
    """The columns or defined outcomes to predict. A stay with a blank is left out for that outcome."""
    where: Where = {}
    """Your own rows, as `{ column = value }` or a list of values. A date matches its year or month, as in "2019-03".
    By default, they are all the rows that the source does not take."""
    event: dict[str, Value] = {}
    """By outcome, the value that is the event, where that is not 1, yes or true: `{ status = "died" }`."""
    threshold: float | dict[str, float] | None = None
    """The risk at or above which you would act, such as 0.2, or one for each outcome. By default it is the event rate.
    For an early warning in points, give the points."""
    snooze_hours: NonNegativeFloat = 0
    """For an early warning, the least time between two alerts of one stay."""

    def threshold_for(self, outcome: str) -> float | None:
        """The user's own alert threshold for the outcome, if there is one."""
        if isinstance(self.threshold, dict):
            return self.threshold.get(spelt_as(outcome, list(self.threshold)))
        return self.threshold

    def with_threshold(self, risk: float, outcome: str | None = None) -> Self:
        """A copy with this threshold for one outcome, or for all."""
        if outcome is None:
            return self.with_(threshold=risk)
        others = {name: self.threshold_for(name) for name in self.outcomes if self.threshold_for(name)}
        return self.with_(threshold=others | {outcome: risk})

    @field_validator("threshold", mode="before")
    @classmethod
    def _check_numbers(cls, given: Any) -> Any:
        _require_thresholds_under(math.inf, given)
        return given

    def require_risks(self) -> None:
        """Refuse a threshold that is not between 0 and 1."""
        _require_thresholds_under(1, self.threshold)


def _require_thresholds_under(limit: float, given: Any) -> None:
    risks = given.values() if isinstance(given, dict) else [given]
    for risk in risks:
        if risk is not None and not (isinstance(risk, int | float) and 0 < risk < limit):
            raise InputError(f"The threshold is {shown(risk)}. Give a risk between 0 and 1, such as 0.1 for 10%.")


class Reporting(Settings):
    """What the PDF report says about itself, and what it includes."""

    title: str = "Clinical transfer study"
    """The report's title. A study that is not about transfer has another default, which says what it is about."""
    authors: str = ""
    """Who signs the report."""
    hospital: str = ""
    """The name of your hospital, for the answer and the report. By default it follows the target's `where`."""
    sections: list[str] | None = None
    """The sections to print; by default, all that the study has."""
    subgroups: list[str] = []
    """The columns by which performance is broken down. By default, a few that are named like sex, age, ethnicity or
    type of unit, and any in which the advised model fails."""
    suppress_small_counts: bool = True
    """Hide counts from 1 to 10, which could identify a patient."""


class Study(Settings):
    """Every choice of a study. It has the keys of the study file.

    Build one from keywords, in which a dict stands for a table, or read one with `Study.load(path)`. It cannot be
    changed: `study.with_(methods=["linear"])` gives a checked copy.

    A bad argument to the constructor raises pydantic's `ValidationError`. Among the `methods`, a scikit-learn estimator
    of your own is written `("forest", estimator)`.

    Examples:
        >>> cts.Study(methods=["linear"], cohort={"stays": "stays.csv"}, target={"outcomes": "died"}).target.outcomes
        ['died']
    """

    methods: Names = Field(min_length=1)
    """The names of the methods to compare."""
    preset: str | None = None
    """The name of a paper's settings, which apply wherever the study does not set a key."""
    cohort: Cohort
    """The data files, and what their columns are."""
    target: Target
    """Your own patients, and the outcomes to predict."""
    source: SerializeAsAny[Source] | None = None
    """What to borrow from: other patients, a model, an equation or a score."""
    sources: dict[str, SerializeAsAny[Source]] = {}
    """Several sources in place of `source`, with names of up to 40 characters: `[sources."Lee et al. (1995)"]`."""
    protocol: SerializeAsAny[Protocol] = Protocol()  # type: ignore[abstract]
    """How patients are divided for training and testing."""
    settings: dict[str, dict[str, Any]] = {}
    """Changes to a method's defaults, by the method's name."""
    report: Reporting = Reporting()
    """The report's title, authors and sections."""

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: Any) -> Any:
        if not isinstance(values, dict) or not values.get("preset"):
            return values
        name = values["preset"]
        known = presets()
        if str(name) not in known:
            raise unknown("preset", name, known, "CTS")
        return _merge(known[name], values)

    @model_validator(mode="before")
    @classmethod
    def _name_estimators(cls, values: Any) -> Any:
        """Replace each estimator among the methods by its name, and move the estimator into that name's `settings`."""
        if not isinstance(values, dict) or "methods" not in values:
            return values
        names = []
        estimators = {}
        for method in _listed(values["methods"]):
            if isinstance(method, str):
                names.append(method)
                continue
            name, estimator = method if _is_pair(method) else (type(method).__name__, method)
            if name in estimators or name in _listed(values["methods"]):
                raise ValueError(f"Two methods are called '{name}'. Name each, as (\"forest\", estimator).")
            names.append(name)
            estimators[name] = {"estimator": held(estimator)}
        if not estimators:
            return values
        return values | {"methods": names, "settings": values.get("settings", {}) | estimators}

    @field_validator("source", "sources", "protocol", mode="before")
    @classmethod
    def _as_its_kind(cls, value: Any, given: ValidationInfo) -> Any:
        """Turn a table into the subclass of `Protocol` or `Source` that its keys call for."""
        if given.field_name == "protocol":
            return Protocol(**value) if isinstance(value, dict) else value  # type: ignore[abstract]
        target = given.data.get("target")
        outcomes = target.outcomes if target else []
        if given.field_name == "sources" and isinstance(value, dict):
            return {name: _source(table, outcomes) for name, table in value.items()}
        return _source(value, outcomes)

    @model_validator(mode="after")
    def _check_names(self, given: ValidationInfo) -> Self:
        if self.source and self.sources:
            both = "A study has {source:section} or {named}, not both. Give every source a name."
            raise InputError(Message(both, named=Section("sources.NAME")))
        for name in self.sources:
            is_one_line = name.isprintable() and name == name.strip()
            is_distinct = spelt_as(name, list(self.sources)) == name
            if not (is_one_line and is_distinct and 0 < len(name) <= LONGEST_SOURCE_NAME):
                raise InputError(f"Give each source a name of its own, of up to {LONGEST_SOURCE_NAME} characters.")
        outcomes = self.outcome_columns()
        for name in self.target.event:
            if spelt_as(name, outcomes) not in outcomes:
                raise unknown("outcome", name, outcomes, Message("{outcomes:key}, though {event:key} names it"))
        with_threshold = self.target.threshold if isinstance(self.target.threshold, dict) else {}
        for name in with_threshold:
            if spelt_as(name, self.target.outcomes) not in self.target.outcomes:
                where = Message("{outcomes:key}, though {threshold:key} names it")
                raise unknown("outcome", name, self.target.outcomes, where)
        if given.context != _RECORDED:
            for name in [*self.methods, *self.settings]:
                self.method(name)
        return self

    @classmethod
    def recorded(cls, values: dict[str, Any]) -> Self:
        """The study of a stored run, whose methods need not be installed."""
        return cls.model_validate(values, context=_RECORDED)

    @property
    def named_sources(self) -> dict[str, Source]:
        """Every source, by name. The name of a lone [source] is empty."""
        if not (self.source or self.sources) and self.protocol.default_source:
            return {"": Source.parse(self.protocol.default_source)}
        return {"": self.source} if self.source else self.sources

    @property
    def is_ceiling(self) -> bool:
        """Whether a source may have seen the target's labels, so that its results are only an upper bound."""
        return any(source.is_ceiling for source in self.named_sources.values())

    @property
    def trains_a_source(self) -> bool:
        """Whether a source gives patients, on whom the study must first train the model that it borrows."""
        return any("rows" in source.offers for source in self.named_sources.values())

    @property
    def awaits_outcomes(self) -> bool:
        """Whether the study monitors a model in use, and so includes stays whose outcome is not yet known."""
        return self.protocol.domain == "period" and not self.protocol.trains

    def outcome_columns(self) -> list[str]:
        """The outcomes of the target and of its sources."""
        borrowed = [name for source in self.named_sources.values() for name in source.named_outcomes()]
        return [*self.target.outcomes, *borrowed]

    def cohorts(self) -> list[Cohort]:
        """The target's cohort, then those of its sources."""
        return [self.cohort, *(cohort for source in self.named_sources.values() for cohort in source.cohorts())]

    def with_cohorts(self, cohorts: list[Cohort]) -> Self:
        """A copy with these in place of its `cohorts`."""
        if cohorts == self.cohorts():
            return self
        others = iter(cohorts[1:])
        sources = {
            name: source.with_(cohort=next(others)) if source.cohorts() else source
            for name, source in self.named_sources.items()
        }
        values = self.as_written() | {"cohort": cohorts[0]}
        if self.source:
            values["source"] = sources[""]
        if self.sources:
            values["sources"] = sources
        return self.recorded(values)

    def without_database(self) -> Self:
        """A copy that names only the files of fetched rows. The queries are dropped, as they can hold patients' ids."""
        return self.with_cohorts([cohort.without_database() for cohort in self.cohorts()])

    def without(self, *columns: str) -> Self:
        """The same study, in which nothing learns from these predictors.

        They are added to `ignore`, which overrules `variables`. An equation or a score still reads its own columns.

        Args:
            columns: The predictors to leave out.

        Returns:
            A checked copy.

        Raises:
            InputError: The study only tests or recalibrates a finished model, or needs one of the columns.

        Examples:
            >>> results.study.without("lactate").cohort.ignore
            ['lactate']
        """
        learns_locally = any(self.method(name).role in ("local", "adapted") for name in self.methods)
        if not (self.trains_a_source or learns_locally):
            raise InputError("This study uses a finished model, from which no predictor can be left out.")
        reserved = [name for source in self.named_sources.values() for name in source.reserved_columns()]
        reserved += self.target.outcomes
        ignore = list(self.cohort.ignore)
        for column in columns:
            if spelt_as(column, reserved) in reserved:
                raise InputError(f"'{column}' is no predictor: the study needs it as an outcome or for its source.")
            if spelt_as(column, ignore) not in ignore:
                ignore.append(column)
        return self.with_(cohort=self.cohort.with_(ignore=ignore))

    @model_validator(mode="after")
    def _check_alerts(self) -> Self:
        """An early warning's threshold may be in points, so it is checked later, once its score has been read."""
        if not self.cohort.rolling:
            self.target.require_risks()
            if self.target.snooze_hours:
                raise ValueError(
                    Message("{snooze_hours:key} needs repeated predictions: see {cohort.rolling:section}.")
                )
        return self

    def method(self, name: str) -> Method:
        """The method called `name` or `name@source`, with this study's settings."""
        if "estimator" in self.settings.get(name, {}):
            if not OWN_NAME.fullmatch(name) or (name in METHODS and METHODS[name].role != "local"):
                raise InputError(
                    f"The estimator '{name}' needs a name of its own, of up to 40 letters, digits, - and _."
                )
            return Estimator.parse(self.settings[name] | {"called": name}, f"the method '{name}'")
        name, source = split_source(name)
        if name not in METHODS:
            raise unknown("method", name, METHODS, "CTS")
        if source and source not in self.sources:
            raise unknown("source", source, self.sources, Message("{sources:section}"))
        return METHODS[name].parse(self.settings.get(name, {}), Message("{table}", table=Section(f"settings.{name}")))

    def suited(self, method: Method) -> Method:
        """The method's form for repeated predictions, if the study makes them and it has one; otherwise the method."""
        repeated = method.for_repeated() if self.cohort.rolling else None
        return repeated or method

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a study file. Its paths are relative to the file.

        Args:
            path: A TOML file.

        Returns:
            The study. None of its data has been read yet.

        Raises:
            InputError: The file cannot be read, or a key is wrong.

        Examples:
            >>> cts.Study.load("study.toml").methods
            ['linear']
        """
        path = as_path(path, "The study")
        text = ""
        try:
            text = path.read_text("utf-8-sig")
            values = tomllib.loads(text)
        except RecursionError:
            raise InputError(f"The study file {path} has brackets nested too deeply. Check its lists.") from None
        except (OSError, ValueError) as error:
            advice = _BACKSLASHES if re.search(r'"[^"\n]*\\', text) else ""
            if re.match("Cannot (overwrite|declare|mutate|redefine)", str(error)):
                advice = " A key can be set only once: keep one line, with the entries of both."
            raise InputError(f"The study file {path} cannot be read as UTF-8 TOML: {error}.{advice}") from None

        def absolute(file: Path) -> str:
            if re.search(r"[\b\t\n\f\r]", str(file)):  # As from "C:\new\table.csv".
                raise InputError(f"In {path}, a path has become {str(file)!r}.{_BACKSLASHES}")
            return os.path.abspath(path.parent / file)  # noqa: PTH100

        try:
            study = cls.parse(values, str(path))
        except InputError as mistake:
            if _PATH_WITH_LINE_BREAK.search(text):
                raise InputError(Message(mistake.message, _BACKSLASHES.strip())) from None
            raise
        return study.relocated(absolute)

    def relocated(self, move: Callable[[Path], Any]) -> Self:
        """A copy in which `move` has been applied to the path of every file."""
        values = self.as_written()
        values["cohort"] = self.cohort.relocated(move)
        if self.source:
            values["source"] = self.source.relocated(move)
        if self.sources:
            values["sources"] = {name: source.relocated(move) for name, source in self.sources.items()}
        for settings in values.get("settings", {}).values():
            if "encoder" in settings:
                settings["encoder"] = str(move(Path(settings["encoder"])))
        return self.recorded(values)

    def files(self) -> list[Path]:
        """The files that the study names."""
        paths: dict[Path, Path] = {}
        self.relocated(lambda path: paths.setdefault(path, path))
        return list(paths)

    def to_toml(self) -> str:
        """The study as the text of a study file. A DataFrame or an estimator is only named there.

        Returns:
            TOML with the keys that were set.

        Examples:
            >>> cts.Study.load("study.toml").to_toml().startswith("methods")
            True
        """
        return tomli_w.dumps(self.as_written())


def presets() -> dict[str, dict[str, Any]]:
    """Each paper's settings, as the part of a study file that it fills in."""
    return {path.stem: tomllib.loads(path.read_text("utf-8")) for path in sorted(ASSETS.glob("presets/*.toml"))}


def _listed(methods: Any) -> list[Any]:
    """The methods as a list, even if only one was given."""
    return list(methods) if isinstance(methods, list | tuple) and not _is_pair(methods) else [methods]


def _is_pair(method: Any) -> bool:
    """Whether it is a name with an estimator."""
    if not (isinstance(method, tuple) and len(method) == 2):
        return False
    return isinstance(method[0], str) and not isinstance(method[1], str | tuple)


def _source(value: Any, outcomes: list[str]) -> Any:
    """The source, with its outcomes spelt as the target's are, so that its 'DIED' is the same outcome as 'died'."""
    source = Source(**value) if isinstance(value, dict) else value  # type: ignore[abstract]
    return source.spelt_like(outcomes) if isinstance(source, Source) else source


def _merge(base: Any, over: Any) -> Any:
    """Merge nested tables. Where both set a key, `over` wins."""
    if isinstance(over, Settings):
        over = over.model_dump(exclude_unset=True)
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: _merge(base[key], value) if key in base else value for key, value in over.items()}
