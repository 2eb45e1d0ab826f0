"""A cohort as the user describes it: the `[cohort]` table of a study file."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from cts_core.data.conversions import Conversion
from cts_core.data.daily import DAY, Daily, label_days
from cts_core.data.definitions import EventTime, FromColumn, Kdigo, LengthOfStay, MeasuredOnset, Onset, Threshold
from cts_core.data.derived import derive, ingredients
from cts_core.data.expressions import ExpressionText
from cts_core.data.fetching import fetched, needs_fetching
from cts_core.data.files import Files, FurtherTable
from cts_core.data.follow_up import TimeToEventDefinition
from cts_core.data.followed import FirstCode, Readmission
from cts_core.data.identifiers import set_aside
from cts_core.data.matching import join_units
from cts_core.data.recoding import Match
from cts_core.data.rolling import Rolling
from cts_core.data.rules import Rules
from cts_core.data.tables import Tables
from cts_core.data.timeline import Timeline, TimeUnit
from cts_core.data.units import clean
from cts_core.data.usage import mentioned, require_understood
from cts_core.errors import InputError
from cts_core.io.codes import split_code_name
from cts_core.io.joining import Further
from cts_core.io.omop.reading import OMOP_TABLES
from cts_core.io.omop.schema import KEYS as OMOP_KEYS
from cts_core.issues import Issue, merge, not_predictors
from cts_core.messages import Column, Key, Message
from cts_core.settings import Names, casefolded, spelt_as

AnyDefinition = Annotated[
    FromColumn | EventTime | Threshold | Kdigo | LengthOfStay | TimeToEventDefinition | FirstCode | Readmission,
    Field(discriminator="kind"),
]


class Cohort(Files):
    """A cohort's files, and what their columns are. It mirrors the `[cohort]` table of a study file key for key.

    Nothing is read until `load`, or until a study runs. It cannot be changed: `with_` gives a checked copy.

    Args:
        stays: The file or DataFrame with one row per stay, or a folder or archive in a standard layout.
        events: The file of measurements over time, if any. It needs `id`, `time` and `window_hours`.
        tables: Further tables by name, each with its `file` or `query` and its columns' roles.
        variables: The columns that are known at the prediction time. A study needs either this or `ignore`.
        ignore: The columns that are not. An empty list vouches for every column.

    Every other key is described where it is declared: here, in `Roles` and in `Format`.

    Examples:
        >>> cts.Cohort(stays="stays.csv", patient="mrn", ignore=["discharged_to"]).patient
        'mrn'
    """

    window_hours: PositiveFloat | None = None
    """The prediction time, in hours since admission. Nothing later reaches a model."""
    period: str | None = None
    """The column with the year or date."""
    site: str | None = None
    """The column with the hospital or region."""
    weights: str | None = None
    """The column with sampling weights: how many patients each stay of a case-control or survey sample stands for."""
    ignore: Names = []
    """Variables to leave out of the predictors."""
    variables: Names = []
    """The only variables to use as predictors."""
    end: str | None = None
    """The column with each stay's length or date of discharge. It says who is still there at the prediction time."""
    end_unit: TimeUnit = "hours"
    """The unit of that column, if it holds numbers."""
    followed_until: str | None = None
    """The column with the date on which follow-up ends, for an outcome of codes or a readmission."""
    died: str | None = None
    """The column with the date of death, if any, which rules such an outcome out."""
    derived: dict[str, ExpressionText] = {}
    """Columns to compute, each from an expression over the columns of the file and those above it."""
    outcomes: dict[str, AnyDefinition] = {}
    """Outcomes to derive, by the name of the column that each becomes."""
    include: Rules = Rules()
    """Who is in the cohort."""
    units: dict[str, str] = {}
    """The unit of a variable, where its name and values leave doubt."""
    convert: dict[str, Conversion] = {}
    """Variables that some of the stays have in another unit or coding."""
    match: dict[str, Match] = {}
    """What variables are called in the model or cohort that this one is used with."""
    trusted: list[str] = []
    """Variables about which the audit only warns."""
    lookalikes: Literal["same patient", "different patients"] | None = None
    """What stays are that look like one patient's, where no column names the patient."""
    daily: Daily | None = None
    """Predict kidney injury on every day of a stay."""
    rolling: Rolling | None = None
    """Predict all through a stay, as an early warning does."""

    @model_validator(mode="before")
    @classmethod
    def _with_omop_keys(cls, values: Any) -> Any:
        return OMOP_KEYS | values if isinstance(values, dict) and values.get("omop") else values

    @model_validator(mode="before")
    @classmethod
    def _exclude_ignored_codes(cls, values: Any) -> Any:
        """One code is ignored by its name among the predictors, which its table then excludes on reading."""
        if not (isinstance(values, dict) and isinstance(values.get("ignore"), list | tuple)):
            return values
        given = values.get("tables")
        tables = dict(given) if isinstance(given, dict) else {}
        known = [*tables, *(OMOP_TABLES if values.get("omop") else ())]
        ignore = []
        for name in values["ignore"]:
            table, code = split_code_name(str(name))
            if code and table in known:
                own = FurtherTable.model_validate(tables.get(table, {}))
                tables[table] = own.with_(exclude=merge(own.exclude, [code]))
            else:
                ignore.append(name)
        return values | {"ignore": ignore, "tables": tables} if len(ignore) < len(values["ignore"]) else values

    @model_validator(mode="after")
    def _one_schedule(self) -> Self:
        if self.daily and self.rolling:
            raise ValueError(Message("A cohort has {cohort.daily:section} or {cohort.rolling:section}. Remove one."))
        if self.predict_at and (self.window_hours or self.daily or self.rolling):
            raise ValueError(
                Message(
                    "With {predict_at:key}, each stay is predicted once, at its own time.",
                    "Remove {window_hours:key}." if self.window_hours else "Remove the repeated predictions.",
                )
            )
        return self

    @property
    def timeline(self) -> Timeline:
        first = self.window_hours
        if self.rolling:
            first = first or self.rolling.every_hours or 0.0
        return Timeline(
            first,
            self.admitted,
            self.end,
            self.end_unit,
            repeats=bool(self.rolling),
            predict_at=self.predict_at,
            followed_until=self.followed_until,
            died=self.died,
            patient=self.patient,
        )

    def reach(self) -> Further:
        definitions = self.outcomes.values()
        return Further(
            hour=(self.window_hours or DAY) if self.daily else self.timeline.window_hours,
            repeats=bool(self.rolling or self.daily),
            followed=[each.variable for each in definitions if isinstance(each, MeasuredOnset)],
            sought={each.sought: None for each in definitions if isinstance(each, FirstCode)},
        )

    def timed_outcome(self, name: str) -> Onset:
        """The definition of an outcome that is to be predicted repeatedly."""
        definition = self.outcomes.get(spelt_as(name, list(self.outcomes)))
        if not (isinstance(definition, Onset) and definition.within):
            raise InputError(
                Message(
                    "To be predicted all through a stay, {name} must be defined, in each cohort, by when it happens,",
                    "with {within_hours:key}: how soon after a prediction the event must follow.",
                    name=Column(name),
                )
            )
        return definition

    def at_risk(self, tables: Tables, outcomes: Iterable[str]) -> Tables:
        """The tables with their repeated predictions, up to the last of these outcomes' events."""
        if not self.rolling:
            return tables
        times = self.rolling.times(tables, self.timeline)
        onsets = [self.timed_outcome(name).onsets(tables, self.timeline).column() for name in outcomes]
        latest = np.fmax.reduce(onsets)
        return tables.predicted_at(times.take(np.round(latest[times.stay] - times.hour, 9) > 0))

    @property
    def outcome_ingredients(self) -> list[str]:
        """The columns from which its outcomes are defined, and which would therefore give them away."""
        return [name for definition in self.outcomes.values() for name in definition.made_of()]

    @property
    def names_predictors(self) -> bool:
        """Whether the user has said which columns are known at the prediction time."""
        return bool(self.variables) or "ignore" in self.model_fields_set

    def read_with_doubts(self, text: Collection[str] = ()) -> Tables:
        """As for any files. Sites and periods are names: where numbers would merge 1.1 with 1.10, they stay text."""
        tables = super().read_with_doubts(text)
        roles = casefolded([self.site, self.period])
        numbers = tables.stays.select_dtypes("number")
        decimals = [name for name in numbers if name.casefold() in roles and (numbers[name] % 1 > 0).any()]
        if not decimals:
            return tables
        written = super().read_with_doubts([*text, *decimals]).stays
        merged = [name for name in decimals if written[name].nunique() > numbers[name].nunique()]
        return tables.with_columns({name: written[name] for name in merged})

    def load(self) -> Tables:
        """The stays that meet the rules, with all their measurements and the defined outcomes.

        Returns:
            Tables, whose `stays` and `events` are DataFrames.

        Raises:
            DataError: Something about the files must be settled first.

        Examples:
            >>> len(cts.Cohort(stays=patients).load().stays) == len(patients)
            True
        """
        cohort = fetched(self, None) if needs_fetching(self) else self
        tables = self.prepare(cohort.read_with_doubts())
        require_understood(tables, predictors=[name for name in self.predictors(tables) if not tables.is_date(name)])
        return tables

    def prepare(self, tables: Tables) -> Tables:
        """All that `load` does after reading: samples, units, derived columns, outcomes and rules. It opens no file."""
        require_understood(tables, [*mentioned(self), *self.include.implied_columns(tables)])
        tables = join_units(self.timeline.sampled(tables), self.units)
        tables = clean(self.converted(tables), self.units)
        tables = self._without_identifiers(tables)
        for name in self.match:
            tables.find(name, Key("match"))
        tables = derive(tables, self.derived)
        self.timeline.ends(tables)
        tables = self.define(tables)
        tables = self.include.apply(tables, self.timeline, self.predictors(tables))
        if self.daily:
            days = self.daily.rows(tables, self.timeline.ends(tables))
            tables = label_days(days, tables, self.outcomes, self.timeline)
            tables = replace(tables, flow=(*tables.flow, (Message("Patient-days of these stays"), len(tables))))
        return tables

    def converted(self, tables: Tables) -> Tables:
        """The tables with every entry of `convert` carried out."""
        for name, conversion in self.convert.items():
            tables = conversion.apply(self, tables, name, self.site)
        return tables

    def _without_identifiers(self, tables: Tables) -> Tables:
        times = [self.end, self.admitted, self.predict_at, self.include.order]
        roles = filter(None, [self.period, self.site, self.weights, *times, *tables.codes])
        named = bool(self.patient) or not np.array_equal(tables.patients, tables.stays.index)
        return set_aside(tables, [*self.numbers, *roles, *self.outcome_ingredients], named, ask=self.include.first_stay)

    def define(self, tables: Tables) -> Tables:
        """Add a column for each defined outcome."""
        columns = {}
        for name, definition in self.outcomes.items():
            try:
                if name.casefold() in casefolded(tables.variables):
                    raise InputError("The cohort already has a column of that name. Choose another.")
                tables = definition.with_evidence(tables, self.timeline)
                columns[name] = definition.label(tables, self.timeline).column()
            except InputError as mistake:
                raise InputError(
                    Message("The outcome {name} cannot be defined.", mistake.message, name=Column(name))
                ) from None
        return tables.with_columns(columns)

    def excluded(self) -> set[str]:
        """The variables that are never predictors, as the study spells them."""
        named = [
            *self.ignore,
            self.period,
            self.site,
            self.weights,
            self.end,
            self.predict_at,
            self.followed_until,
            self.died,
            *self.outcomes,
            *self.outcome_ingredients,
        ]
        return set(filter(None, named)) | (self.daily.excluded() if self.daily else set())

    def predictors(self, tables: Tables) -> list[str]:
        """The variables that the cohort offers as predictors, as the files spell them."""
        excluded = casefolded(self.excluded(), tables.incomplete, tables.withheld, self.left_out(tables))
        chosen = casefolded(self.variables or tables.variables) - excluded
        return [name for name in tables.variables if name.casefold() in chosen]

    def left_out(
        self, tables: Tables, outcomes: Collection[str] = (), barred: Collection[str] = ()
    ) -> dict[str, Issue]:
        """The columns that a derivation keeps from being predictors, each with a warning that says why.

        These are what an outcome is derived from, and what is derived from an outcome or from an ignored or `barred`
        column. Naming one under `variables` vouches for the latter kind, and under `trusted` for any."""
        later = [self.timeline.ends_later, self.followed_until, self.died]
        hindsight = list(filter(None, [*outcomes, *self.outcome_ingredients, *later]))
        reasons = {
            column: Message("they go into {outcome}, which is known only afterwards", outcome=Column(outcome))
            for outcome in hindsight
            for column in ingredients(self.derived, [outcome])
        }
        unused = casefolded(hindsight, reasons, tables.withheld, [self.weights])
        if not self.variables:
            unused |= casefolded(self.ignore, barred)
        for name in self.derived:
            for column in ingredients(self.derived, [name]):
                if column.casefold() in unused:
                    template = "they are derived from {column}, which is no predictor"
                    reasons[name] = Message(template, column=Column(column))
        settled = casefolded(self.trusted, self.ignore, hindsight, barred)
        return {
            tables.find(name): not_predictors(reason, [name])
            for name, reason in reasons.items()
            if name.casefold() not in settled
        }

    def at_hour(self, hour: float | None) -> Self:
        """The cohort with this prediction time. Its outcomes keep the hours between which they count."""
        if hour == self.window_hours or self.predict_at:
            return self
        outcomes = {name: each.moved(self.window_hours or 0, hour or 0) for name, each in self.outcomes.items()}
        return self.with_(window_hours=hour, outcomes=outcomes)

    def without(self, name: str) -> Self:
        """The cohort without this defined outcome or derived column."""
        ignore = [each for each in self.ignore if each != name]
        if name in self.outcomes:  # What it was made of is still hindsight.
            ignore += [each for each in self.outcomes[name].made_of() if each not in ignore]
        return self.with_(
            outcomes={other: each for other, each in self.outcomes.items() if other != name},
            derived={other: each for other, each in self.derived.items() if other != name},
            variables=[each for each in self.variables if each != name],
            ignore=ignore,
        )

    def predicting(self, columns: Iterable[str]) -> Self:
        """The cohort for a study that uses these columns as outcomes or to choose rows: their blanks are no gaps."""
        return self.with_(ignore=[*self.ignore, *columns]) if self.include.count_gaps else self
