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
    """A group of patients: the files that hold them, what each column means, and who is included.

    Its fields are the keys of `[cohort]` in a study file. Column names match in any letter case. No file is read until
    `load` is called or a study runs. A cohort is immutable: `with_` returns a validated copy.

    Args:
        stays: The file or DataFrame with one row per stay, or a folder or archive in a standard layout.
        events: The file of measurements over time, if any. It needs `id`, `time` and `window_hours`.
        tables: Further tables by name, each with its `file` or `query` and its columns' roles.
        variables: The columns that are known at the prediction time. A study needs either this or `ignore`.
        ignore: The columns that are not. An empty list declares that every column is known by then.

    Examples:
        >>> cts.Cohort(stays="stays.csv", patient="mrn", ignore=["discharged_to"]).patient
        'mrn'
    """

    window_hours: PositiveFloat | None = None
    """The prediction time, in hours after admission. Nothing measured later reaches a model. Measurements over time
    need this, unless each stay has its own prediction time."""
    period: str | None = None
    """The column with each stay's year or date, for a study by period. It is never a predictor."""
    site: str | None = None
    """The column with each stay's hospital or region, for a study by site. It is never a predictor."""
    weights: str | None = None
    """The column with sampling weights, for a case-control, case-cohort or survey sample: how many patients each stay
    stands for."""
    ignore: Names = []
    """The variables to leave out of the predictors, such as those recorded after the prediction time. A study needs
    this or `variables`, and an empty list declares that every column is known at the prediction time. Ids, dates,
    outcomes and the columns that choose, group or weight rows are never predictors, and need not be listed."""
    variables: Names = []
    """The only variables to use as predictors. A study needs this or `ignore`."""
    end: str | None = None
    """The column with each stay's length or date of discharge. A stay that has ended by the prediction time is not
    eligible for a defined outcome."""
    end_unit: TimeUnit = "hours"
    """The unit of the stay's length, if that column holds numbers and not dates."""
    followed_until: str | None = None
    """The column with the date of last contact. An outcome of codes, or a readmission, is censored at that date."""
    died: str | None = None
    """The column with the date of death, blank for the living. Death is a competing event for an outcome of codes or a
    readmission."""
    derived: dict[str, ExpressionText] = {}
    """Columns to compute, each as an expression, such as `bmi = "weight / (height / 100)**2"`. An expression can use
    the stays' columns and those derived above it."""
    outcomes: dict[str, AnyDefinition] = {}
    """Outcomes to compute from times, measurements or codes, each under its own name. A yes/no or numeric column can be
    predicted without being defined here."""
    include: Rules = Rules()
    """The inclusion rules: which stays are part of the cohort."""
    units: dict[str, str] = {}
    """The unit of each variable whose name and values do not show it, such as `crp = "mg/L"`. The unit "other" says
    that a column is not the measurement that its name suggests."""
    convert: dict[str, Conversion] = {}
    """By variable, how to convert the stays that have it in another unit or coding."""
    match: dict[str, Match] = {}
    """By variable, its name in the model or the other cohort that this one is used with, and any conversion of its
    values. A name alone is enough, as in `hr = "heart_rate"`."""
    trusted: list[str] = []
    """Columns that you have checked. A finding of the audit about one of them becomes a warning and does not stop the
    study. The answer names them."""
    lookalikes: Literal["same patient", "different patients"] | None = None
    """Whether stays that look like repeat visits belong to one patient, where no column identifies patients. One
    patient's stays are never split between training and testing."""
    daily: Daily | None = None
    """Predict kidney injury on every day of a stay. Each row of the study is then a patient-day."""
    rolling: Rolling | None = None
    """Predict repeatedly throughout each stay, as an early warning does."""

    @model_validator(mode="before")
    @classmethod
    def _with_omop_keys(cls, values: Any) -> Any:
        return OMOP_KEYS | values if isinstance(values, dict) and values.get("omop") else values

    @model_validator(mode="before")
    @classmethod
    def _exclude_ignored_codes(cls, values: Any) -> Any:
        """Move each ignored code, such as "diagnoses: Z51", from `ignore` to its table's `exclude`."""
        if not (isinstance(values, dict) and isinstance(values.get("ignore"), list | tuple)):
            return values
        given = values.get("tables")
        tables = dict(given) if isinstance(given, dict) else {}
        known = [*tables, *(OMOP_TABLES if values.get("omop") else ())]
        ignore = []
        for name in values["ignore"]:
            table, code = split_code_name(str(name))
            if code and table in known:
                further_table = FurtherTable.model_validate(tables.get(table, {}))
                tables[table] = further_table.with_(exclude=merge(further_table.exclude, [code]))
            else:
                ignore.append(name)
        if len(ignore) == len(values["ignore"]):
            return values
        return values | {"ignore": ignore, "tables": tables}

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
            followed=[definition.variable for definition in definitions if isinstance(definition, MeasuredOnset)],
            sought={definition.sought: None for definition in definitions if isinstance(definition, FirstCode)},
        )

    def timed_outcome(self, name: str) -> Onset:
        """The definition of the named outcome, checked to be one that can be predicted repeatedly."""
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
        """The tables with each stay's repeated prediction times, which end once all these outcomes have happened."""
        if not self.rolling:
            return tables
        times = self.rolling.times(tables, self.timeline)
        onsets = [self.timed_outcome(name).onsets(tables, self.timeline).column() for name in outcomes]
        latest = np.fmax.reduce(onsets)
        return tables.predicted_at(times.take(np.round(latest[times.stay] - times.hour, 9) > 0))

    @property
    def outcome_ingredients(self) -> list[str]:
        """The columns from which the outcomes are defined. As predictors they would leak the outcome."""
        return [name for definition in self.outcomes.values() for name in definition.made_of()]

    @property
    def names_predictors(self) -> bool:
        """Whether the user has said which columns are known at the prediction time."""
        return bool(self.variables) or "ignore" in self.model_fields_set

    def read_with_doubts(self, text: Collection[str] = ()) -> Tables:
        """Read the files. A site or period column stays text if numbers would merge 1.1 with 1.10."""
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
            DataError: A question about the files must be answered first.

        Examples:
            >>> len(cts.Cohort(stays=patients).load().stays) == len(patients)
            True
        """
        cohort = fetched(self, None) if needs_fetching(self) else self
        tables = self.prepare(cohort.read_with_doubts())
        require_understood(tables, predictors=[name for name in self.predictors(tables) if not tables.is_date(name)])
        return tables

    def prepare(self, tables: Tables) -> Tables:
        """Apply units, derived columns, outcomes and inclusion rules to tables that have been read. Opens no file."""
        require_understood(tables, [*mentioned(self), *self.include.implied_columns(tables)])
        tables = join_units(self.timeline.sampled(tables), self.units)
        tables = clean(self.converted(tables), self.units)
        tables = self._without_identifiers(tables)
        for name in self.match:
            tables.find(name, Key("match"))
        tables = derive(tables, self.derived)
        self.timeline.ends(tables)  # Raises if the end column cannot be read as times.
        tables = self.define(tables)
        tables = self.include.apply(tables, self.timeline, self.predictors(tables))
        if self.daily:
            days = self.daily.rows(tables, self.timeline.ends(tables))
            tables = label_days(days, tables, self.outcomes, self.timeline)
            tables = replace(tables, flow=(*tables.flow, (Message("Patient-days of these stays"), len(tables))))
        return tables

    def converted(self, tables: Tables) -> Tables:
        """The tables after the conversions listed under `convert`."""
        for name, conversion in self.convert.items():
            tables = conversion.apply(self, tables, name, self.site)
        return tables

    def _without_identifiers(self, tables: Tables) -> Tables:
        times = [self.end, self.admitted, self.predict_at, self.include.order]
        roles = filter(None, [self.period, self.site, self.weights, *times, *tables.codes])
        has_patient_id = bool(self.patient) or not np.array_equal(tables.patients, tables.stays.index)
        exempt = [*self.numbers, *roles, *self.outcome_ingredients]
        return set_aside(tables, exempt, has_patient_id, ask=self.include.first_stay)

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
        """The columns that are dropped from the predictors because a derived column links them to an unusable one.

        These are the inputs of a derived outcome, and columns derived from an outcome or from an ignored or `barred`
        column. Each comes with a warning that says why. Listing a column under `trusted` keeps it, and so does listing
        it under `variables` if it is only derived from an ignored or `barred` one."""
        end_columns = [self.timeline.ends_later, self.followed_until, self.died]
        known_afterwards = list(filter(None, [*outcomes, *self.outcome_ingredients, *end_columns]))
        reasons = {
            column: Message("they go into {outcome}, which is known only afterwards", outcome=Column(outcome))
            for outcome in known_afterwards
            for column in ingredients(self.derived, [outcome])
        }
        unused = casefolded(known_afterwards, reasons, tables.withheld, [self.weights])
        if not self.variables:
            unused |= casefolded(self.ignore, barred)
        for name in self.derived:
            for column in ingredients(self.derived, [name]):
                if column.casefold() in unused:
                    template = "they are derived from {column}, which is not a predictor"
                    reasons[name] = Message(template, column=Column(column))
        exempt = casefolded(self.trusted, self.ignore, known_afterwards, barred)
        return {
            tables.find(name): not_predictors(reason, [name])
            for name, reason in reasons.items()
            if name.casefold() not in exempt
        }

    def at_hour(self, hour: float | None) -> Self:
        """A copy with this prediction time. Each outcome keeps the hours between which it counts."""
        if hour == self.window_hours or self.predict_at:
            return self
        if not self.outcomes:
            return self.with_(window_hours=hour)
        outcomes = {
            name: definition.moved(self.window_hours or 0, hour or 0) for name, definition in self.outcomes.items()
        }
        return self.with_(window_hours=hour, outcomes=outcomes)

    def without(self, name: str) -> Self:
        """The cohort without this defined outcome or derived column."""
        ignore = [column for column in self.ignore if column != name]
        if name in self.outcomes:  # The columns that defined it are still known only after the prediction.
            ignore += [column for column in self.outcomes[name].made_of() if column not in ignore]
        return self.with_(
            outcomes={other: definition for other, definition in self.outcomes.items() if other != name},
            derived={other: expression for other, expression in self.derived.items() if other != name},
            variables=[column for column in self.variables if column != name],
            ignore=ignore,
        )

    def predicting(self, columns: Iterable[str]) -> Self:
        """A copy for a study that uses these columns as outcomes or to select rows.

        The inclusion rules on missing predictors must not count them, so they are added to `ignore`."""
        return self.with_(ignore=[*self.ignore, *columns]) if self.include.count_gaps else self
