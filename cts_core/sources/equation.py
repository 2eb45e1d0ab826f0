"""A published equation as the source."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Self

import numpy as np
from pydantic import field_validator, model_validator

from cts_core import messages
from cts_core.data.cohort import Cohort
from cts_core.data.derived import ingredients
from cts_core.data.dictionary import conversion, recognise
from cts_core.data.expressions import Expression, ExpressionText, quote_name, quote_text
from cts_core.data.follow_up import COMPETING, UNITS
from cts_core.data.gaps import Gap
from cts_core.data.selection import Where
from cts_core.data.tables import Tables
from cts_core.data.units import OTHER
from cts_core.dataset import Dataset
from cts_core.errors import InputError, unknown
from cts_core.features.base import Column
from cts_core.features.terms import Terms, converted, locate, name_of, split_name
from cts_core.messages import Listing, Message, Setting
from cts_core.models.card import Horizon
from cts_core.models.equation import Equation
from cts_core.models.lineage import Signature, training_records
from cts_core.models.seen import recorded_stays, refuse_recorded
from cts_core.outcomes import Outcome
from cts_core.outcomes.time_to_event import TimeToEvent
from cts_core.settings import Settings, casefolded, one_line
from cts_core.sources.base import Local, Pretrained, ResolvedSource, Source


class ColumnMapping(Settings):
    """Where the cohort has one of an equation's variables."""

    value: ExpressionText
    """A column, or an expression over columns."""
    unit: str | None = None
    """Its unit, if the cohort does not know it."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, values: Any) -> Any:
        return {"value": values} if isinstance(values, str) else values


class PublishedEquation(Source):
    kind = "equation"
    offers = frozenset({"predictions", "coefficients"})

    equation: Equation | Annotated[str, one_line]
    """Its keys, the name of one that comes with CTS, or a file that holds one."""
    columns: dict[str, ColumnMapping] = {}
    """The equation's variables that the cohort has under another name, or must compute."""

    @field_validator("equation", mode="before")
    @classmethod
    def _from_keys(cls, value: Any) -> Any:
        return Equation.parse(value, "the equation") if isinstance(value, dict) else value

    @cached_property
    def published(self) -> Equation:
        return Equation.load(self.equation) if isinstance(self.equation, str) else self.equation

    @property
    def signature(self) -> Signature:
        is_file = isinstance(self.equation, str) and Path(self.equation).suffix
        return Signature.of_equation(self.published, Path(str(self.equation)).absolute() if is_file else None)

    @property
    def horizon(self) -> Horizon | None:
        equation = self.published
        return Horizon(length=equation.horizon, unit=equation.unit) if equation.horizon else None

    def relocated(self, move: Callable[[Path], Any]) -> Self:
        if isinstance(self.equation, str) and Path(self.equation).suffix:
            return self.with_(equation=str(move(Path(self.equation))))
        return self

    def describe(self, rows: Callable[[Where], str]) -> str:
        name = PureWindowsPath(self.equation).name if isinstance(self.equation, str) else self.equation.title
        return f"the equation “{name}”" if name else "a published equation"

    def gaps(self, tables: Tables) -> list[Gap]:
        terms = self.terms(tables)[0]
        lacking = np.isnan(terms.compute(tables).values).any(axis=1)
        is_blank = terms.frame(tables)[lacking].isna().any()
        variables = [column.variable for name, column in terms.reads.items() if is_blank[name]]
        columns = tuple(dict.fromkeys(variables or terms.variables))  # A logarithm of 0 has no value either.
        return [Gap("a value for every term of the equation", lacking, columns)]

    def has_learnt_from(self, cohort: Cohort, tables: Tables) -> np.ndarray:
        return recorded_stays(training_records(self.signature), [self._under_its_names(tables)])

    def resolve(self, local: Local) -> ResolvedSource:
        target = local.target
        terms, notes = self.terms(local.tables)
        _refuse_hindsight(terms, target)
        for outcome in target.outcomes.values():
            notes += _check_outcome(self.published, outcome)
        _refuse_other_spellings(terms, local.tables, target.cohort.trusted)
        records = training_records(self.signature)
        refuse_recorded("equation", records, [self._under_its_names(target.tables)], target.outcomes, local.tested)
        values = terms.compute(target.tables.predictors(terms.variables)).values
        if constant := [text for text, column in zip(terms.texts, values.T, strict=True) if not np.ptp(column)]:
            notes.append(
                Message(
                    "These terms are the same for every patient. Check their coding: {terms}.", terms=Listing(constant)
                )
            )
        if others := [name for name in terms.variables if name not in target.inputs.variables]:
            notes.append(
                Message("The equation takes these as known at the prediction time too: {names}.", names=Listing(others))
            )
        return Pretrained(
            settings=self, notes=tuple(notes), signature=self.signature, fitted=self.published.fitted(terms)
        )

    def terms(self, tables: Tables) -> tuple[Terms, list[Message]]:
        """The equation's terms in the cohort's own names and units, and a note on each conversion."""
        equation, notes = self.published, []
        for name in self.columns.keys() - {*equation.variables, *equation.names}:
            raise unknown("variable", name, equation.variables, Message("the equation, though {columns:key} names it"))
        replacements = {}
        for name in equation.names:
            replacements[name], note = self._read(name, tables)
            notes += [note] if note else []
        texts = [Expression(text).substituted(replacements) for text in equation.texts]
        return Terms.of(texts, tables), list(dict.fromkeys(notes))

    def _under_its_names(self, tables: Tables) -> Tables:
        """The stays, with each column that `columns` only renames under the equation's name too."""
        own = {name.casefold(): column for name, column in tables.stays.items()}
        read = {name: mapping.value.strip("` ").casefold() for name, mapping in self.columns.items()}
        return tables.with_columns({name: own[column] for name, column in read.items() if column in own})

    def _read(self, name: str, tables: Tables) -> tuple[str, Message | None]:
        """The expression that gives one of the equation's names, in the unit that it expects."""
        variable, detail = split_name(name)
        mapping = self.columns.get(name) or self.columns.get(variable) or ColumnMapping(value=quote_name(name))
        read = Expression(mapping.value).columns
        is_column = len(read) == 1 and mapping.value.strip() in (read[0], quote_name(read[0]), f"`{read[0]}`")
        text, unit, own = mapping.value, mapping.unit, variable
        if is_column:
            renames_series = detail and name not in self.columns and variable in self.columns
            column = _locate(f"{read[0]} ({detail})" if renames_series else read[0], tables, variable)
            text, own, detail = name_of(column), column.variable, column.detail
            unit = unit or tables.units.get(own)
        wanted = self.published.units.get(name) or self.published.units.get(variable)
        # Whoever writes an expression without a unit has put it in the equation's.
        if not (wanted and (is_column or unit)):
            return text, None
        scale, offset = converted(detail, *_conversion(own, unit, variable, wanted))
        if (scale, offset) == (1, 0):
            return text, None
        text = f"{text if is_column else f'({text})'} * {scale!r}"
        if offset:
            text += f" + {offset!r}"
        return text, Message(
            "{name} was converted from {unit} to {wanted} for the equation.",
            name=messages.Column(own),
            unit=str(unit),
            wanted=wanted,
        )


def _locate(name: str, tables: Tables, variable: str) -> Column:
    try:
        return locate(name, tables)
    except InputError as mistake:
        if split_name(name)[0].casefold() in casefolded(tables.variables):
            raise
        advice = Message("Under {columns:key}, say where the cohort has {name}.", name=messages.Column(variable))
        raise InputError(Message(mistake.message, advice)) from None


def _conversion(column: str, unit: str | None, variable: str, wanted: str) -> tuple[float, float]:
    """The scale and offset that put a column into the unit in which the equation expects its variable."""
    if unit is None or unit == OTHER:
        raise InputError(
            Message(
                "The equation expects {variable} in {wanted}, but the unit of {column} is not known.",
                'State it under {columns:key}: {variable:bare} = {{ value = "{quoted}", unit = "{wanted}" }}.',
                variable=messages.Column(variable),
                wanted=wanted,
                column=messages.Column(column),
                quoted=quote_name(column),
            )
        )
    if unit.casefold() == wanted.casefold():
        return 1, 0
    ours, theirs = recognise(column) or recognise(variable), recognise(variable) or recognise(column)
    if ours and theirs and ours.variable.quantity == theirs.variable.quantity:
        have, want = ours.variable.unit(unit), theirs.variable.unit(wanted)
        if have and want:
            return conversion(ours.variable, have, theirs.variable, want)
    raise InputError(
        Message(
            "The equation expects {variable} in {wanted}, and {column} cannot be converted to that from {unit}.",
            'Check the column, or give the factor under {columns:key}: {variable:bare} = "{quoted} * 10".',
            variable=messages.Column(variable),
            wanted=wanted,
            column=messages.Column(column),
            unit=unit,
            quoted=quote_name(column),
        )
    )


def _refuse_hindsight(terms: Terms, target: Dataset) -> None:
    cohort, tables = target.cohort, target.tables
    outcomes = [*target.outcomes, *cohort.outcomes, *(cohort.daily.excluded() if cohort.daily else ())]
    later = list(filter(None, [*outcomes, *cohort.outcome_ingredients, cohort.end]))
    behind = casefolded(ingredients(cohort.derived, later)) - casefolded(cohort.trusted)
    barred = casefolded(later, tables.withheld) | behind
    for name in terms.variables:
        for part in (name, *ingredients(cohort.derived, [name])):
            if part.casefold() in barred:
                raise InputError(
                    f"The equation reads '{part}', which is an outcome, a part of one or an identifier. It may read "
                    "only what is known at the prediction time. Remove that term, or map it to another column."
                )
        if name in tables.stays and tables.stays[name].dtype.kind == "M":
            raise InputError(
                Message(
                    "The equation reads the date {name}. Compute a number from it under {cohort.derived:section}.",
                    name=messages.Column(name),
                )
            )
    if not target.inputs.samples.timed:
        for name in {column.variable for column in terms.reads.values() if column.detail}:
            if (tables.events["hour"].iloc[tables.span(name)] > 0).any():
                raise InputError(
                    Message(
                        "The equation reads {name} over time, so set the prediction time: {window_hours:key}.",
                        name=messages.Column(name),
                    )
                )


def _refuse_other_spellings(terms: Terms, tables: Tables, trusted: list[str]) -> None:
    """A category that no stay has is misspelt, unless the terms name all the cohort's own but one, the reference."""
    frame, written = terms.frame(tables), " ".join(terms.texts).casefold().replace("'", '"')
    for term in terms.expressions:
        for name, absent, _ in term.absent_values(frame[term.columns]):
            unnamed = [each for each in frame[name].dropna().unique() if quote_text(each.casefold()) not in written]
            if len(unnamed) > 1 and name.casefold() not in casefolded(trusted):
                raise InputError(
                    Message(
                        "No stay has '{category}' in {name}, as {term} expects.",
                        "It holds {held}.",
                        "Use that spelling, or name the column under {trusted:key} if no patient here is of that "
                        "category.",
                        category=Setting(absent[0]),
                        name=messages.Column(name),
                        term=str(term),
                        held=Listing(map(messages.Value, unnamed)),
                    )
                )


def _check_outcome(equation: Equation, outcome: Outcome) -> list[Message]:
    """Refuse an outcome that the equation cannot predict, and return what to bear in mind about any other."""
    if equation.outcome_link is not outcome.link:
        gives = "a risk" if equation.outcome_link.is_risk else "an amount"
        links = "'logit' or 'cox'" if outcome.link.is_risk else f"'{outcome.link.name}'"
        raise InputError(
            f"An equation with the link '{equation.link}' gives {gives}, but the outcome '{outcome.name}' is "
            f"{outcome.words.noun}. It needs the link {links}."
        )
    if not isinstance(outcome, TimeToEvent):
        if equation.link == "cox" or equation.horizon:
            return [
                Message(
                    "The equation gives the risk by a horizon. {name} must be known at that very time.",
                    name=messages.Column(outcome.name),
                )
            ]
        return []
    ours = outcome.horizon * UNITS[outcome.unit]
    if equation.horizon and not np.isclose(equation.horizon * UNITS[equation.unit], ours, rtol=0.015):
        raise InputError(
            f"The equation gives the risk by {equation.horizon:g} {equation.unit}, but the horizon of "
            f"'{outcome.name}' is {outcome.horizon:g} {outcome.unit}. Use the equation's horizon."
        )
    if (outcome.status == COMPETING).any() and not equation.baseline_hazards:
        return [
            Message(
                "The equation has no model of the competing events. Unless it allows for them, its risks run too high."
            )
        ]
    return []
