"""Sources that would not get a fair test: no method can use them, or their risks suggest a typing mistake."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from cts_core.data.dictionary import recognise
from cts_core.data.expressions import Expression
from cts_core.errors import InputError
from cts_core.features.base import Features, Inputs
from cts_core.issues import Issue, Remedy, trust
from cts_core.messages import Column, Count, Listing, Message, Value
from cts_core.methods.base import split_source, with_source
from cts_core.methods.equation import FittedEquation
from cts_core.methods.source import Points, gives_risks
from cts_core.models.equation import Equation
from cts_core.outcomes import Outcome
from cts_core.sources.base import Pretrained
from cts_core.sources.equation import PublishedEquation
from cts_core.sources.equation.binding import Binding
from cts_core.sources.equation.columns import assumptions
from cts_core.sources.score import ExistingScore
from cts_core.stats.calibration import log_odds
from cts_core.studies.audit.scores import one_prediction_a_stay, other_event, runs_backwards
from cts_core.studies.design import Arm, Design

_CERTAIN = 0.005
"""A risk this close to 0 or 1 is printed as 0% or 100%."""
_NEARLY_ALL = 0.9
"""The share of patients with such a risk at which a model is questioned."""
_FAR_OFF = 10
"""A ratio of expected to observed that is too large to be a difference between hospitals."""
_MIN_EXCESS_EVENTS = 20
"""Expected and observed events must differ by this many, so that a small cohort's noise raises no question."""
_MIN_WRONG = 5


def candidate_faults(name: str, design: Design) -> Iterator[Issue]:
    """Check that the source of this name is tested by some method, and that its risks are plausible."""
    source = design.sources[name]
    outcomes = design.target.outcomes
    arms = [
        arm
        for arm in design.arms
        if any(source in design.borrows(arm, outcome) and not design.refusal(arm, outcome) for outcome in outcomes)
    ]
    if not arms:
        yield from _unused(name, design)
    if not isinstance(source, Pretrained):
        return
    settings = source.settings
    is_refitted = any(arm.method.learns for arm in arms)
    if isinstance(settings, PublishedEquation):
        yield from _assumptions(settings, design)
        fitted = next(source.fitted.find(FittedEquation))
        tables = design.target.tables
        terms = fitted.view.compute(tables.predictors(tables.variables))
        yield from _constant_terms(settings.published, terms)
        # An equation without an intercept is expected to be far off until it is recalibrated.
        if not (is_refitted and settings.published.intercept == 0):
            yield from _certain_equation(fitted, terms, settings, design)
    elif isinstance(settings, ExistingScore) and gives_risks(source.fitted):
        yield from _certain_score(source, settings, design)
    elif isinstance(source.fitted, Points):
        return
    elif isinstance(settings, ExistingScore) and arms and not is_refitted and not design.study.awaits_outcomes:
        yield _points(settings, design)  # Monitoring is exempt, since it only needs the score's ranking.


def _unused(name: str, design: Design) -> Iterator[Issue]:
    """Stop if one of several sources is refused by every method, since the others would then win by default."""
    for method in design.study.methods:
        borrows = any(arm.sources for arm in design.arms_of(method))
        if not name or split_source(method).source or not borrows:
            continue
        arm = Arm(with_source(method, name), design.study.method(method), (name,))
        reasons = [design.refusal(arm, outcome) for outcome in design.target.outcomes]
        if all(reasons):
            cause = Message("None of the study's methods can test this source.", Message.of(reasons[0]))
            yield Issue("untested-source", cause, advice=Message("Remove it, or add a method to {methods:key}."))
            return


def _points(settings: ExistingScore, design: Design) -> Issue:
    """The stop for a score in points that no method turns into risks."""
    tables = design.target.tables
    column = tables.find(settings.score)
    cause = Message(
        "The score {name} is in points, which rank the patients but are not risks, so it cannot be tested as it is.",
        name=Column(column),
    )
    advice = Message("Add `recalibrated` to {methods:key}: it turns the points into risks, and keeps their ranking.")
    could_be_percent = not settings.scale and pd.Series(tables.numbers(column)).between(0, 100).all()
    remedies = (Remedy("It is a risk in percent", {"scale": "percent"}, table="source"),) if could_be_percent else ()
    return Issue("untested-source", cause, (column,), remedies, advice)


def _assumptions(settings: PublishedEquation, design: Design) -> Iterator[Issue]:
    assumed = assumptions(settings.published, settings.columns, design.loaded.tables)
    if assumed:
        cause = Message(
            "The cohort does not record {variables:bare}, so every patient is taken to be {values}, as the equation "
            "requires.",
            variables=Listing(map(Column, assumed), last="or"),
            values=Listing(assumed.values(), last="and"),
        )
        yield Issue("equation-assumption", cause, stops=False, assumed=True)


def _constant_terms(equation: Equation, terms: Features) -> Iterator[Issue]:
    """Terms that never vary. That may be right, as for sex on a men's ward, or a cut-off may be in another unit."""
    constant = [
        column.detail
        for column, as_published, values in zip(terms.columns, equation.texts, terms.values.T, strict=True)
        # Declared categories are exempt: their coding has been checked, and a cohort need not have them all.
        if not np.ptp(values) and equation.categories.keys().isdisjoint(Expression(as_published).columns)
    ]
    if constant:
        cause = Message("These terms of the equation are the same for every patient: {terms}.", terms=Listing(constant))
        yield Issue("constant-terms", cause, advice=Message("Check their units and codes."), stops=False, assumed=True)


def _certain_score(source: Pretrained, settings: ExistingScore, design: Design) -> Iterator[Issue]:
    tables = design.target.tables
    risks = source.fitted.predict(Inputs.of(tables, source.fitted.views()))
    rows, outcome = one_prediction_a_stay(design.target)
    evidence = false_certainty(risks[rows], outcome)
    if evidence:
        column = tables.find(settings.score)
        cause = Message(
            "The score {name} gives nearly every patient a risk of 0% or 100%.", evidence, name=Column(column)
        )
        remedies = (
            Remedy("It is a yes or no, or points, and not a risk", {"scale": "points"}, table="source"),
            trust(column, label="These are its risks"),
        )
        yield Issue("certain-risks", cause, (column,), remedies)


def _certain_equation(
    fitted: FittedEquation, terms: Features, settings: PublishedEquation, design: Design
) -> Iterator[Issue]:
    """Stop if an equation runs backwards or gives implausible risks, and propose the likely typing mistakes."""
    outcome = design.target.first_outcome
    margins = fitted.margin_of(terms.values)[outcome.eligible]
    if outcome.link.is_risk and len(margins) and runs_backwards(margins, outcome.values[outcome.eligible]):
        cause = Message("The equation runs backwards: the patients with the event get the lower risks.")
        remedies = [*other_event(design.target), trust(outcome.name, label="Both are as they should be")]
        advice = Message("Check which value is the event, and whether the equation predicts survival.")
        yield Issue("reversed-outcome", cause, (outcome.name,), tuple(remedies), advice)
        return
    fault = _implausible(fitted, terms.values, outcome)
    if not fault:
        return
    sizes = np.abs(terms.values * fitted.coefficients[:, 0]).mean(axis=0)
    column = terms.columns[int(sizes.argmax())].variable
    cause = Message(fault, "Its largest term reads {name}.", name=Column(column))
    remedies = [
        *_other_units(settings, column, design),
        *_misread_numbers(settings, fitted, terms, outcome),
        trust(column, label="The equation is as published"),
    ]
    advice = Message(
        "Check its intercept, or its baseline survival and centre; each variable's unit; and whether a term is per 10 "
        "or a logarithm."
    )
    yield Issue("certain-risks", cause, (column,), tuple(remedies), advice)


def _misread_numbers(
    settings: PublishedEquation, fitted: FittedEquation, terms: Features, outcome: Outcome
) -> Iterator[Remedy]:
    """Remedies for a baseline risk that was typed as a survival, and for ratios that were typed as coefficients."""
    equation = settings.equation
    if not isinstance(equation, Equation):
        return
    if equation.baseline_survival and equation.baseline_survival < 0.5:
        complement = {"baseline_survival": round(1 - equation.baseline_survival, 10)}
        yield Remedy("Its baseline is a risk, and not a survival", {"equation": complement}, table="source")
    if not equation.example and (fitted.coefficients > 0).all():
        logged = replace(fitted, coefficients=np.log(fitted.coefficients))
        if not _implausible(logged, terms.values, outcome):
            coefficients = {text: round(float(np.log(ratio)), 6) for text, ratio in equation.terms.items()}
            yield Remedy("Its numbers are odds or hazard ratios", {"equation": {"terms": coefficients}}, table="source")


def _other_units(settings: PublishedEquation, column: str, design: Design) -> Iterator[Remedy]:
    """A remedy for each unit of the column that would make the equation's risks plausible."""
    equation = settings.equation
    named = recognise(column)
    if not (isinstance(equation, Equation) and named):
        return
    tables = design.target.tables
    readings = Binding(equation, settings.columns, tables).readings
    variables = [name for name, reading in readings.items() if reading.subject == column and name not in equation.units]
    for variable, unit in product(variables, named.variable.all_units):
        with suppress(InputError):
            stated = equation.with_(units=equation.units | {variable: unit})
            terms = Binding(stated, settings.columns, tables).terms
            values = terms.compute(tables.predictors(tables.variables)).values
            if not _implausible(stated.fitted(terms), values, design.target.first_outcome):
                keys = {"equation": {"units": {variable: unit}}}
                yield Remedy(f"The equation expects {variable} in {unit}", keys, table="source")


def _implausible(fitted: FittedEquation, terms: np.ndarray, outcome: Outcome) -> Message | None:
    """Why the equation is more likely mistyped than miscalibrated, if it is."""
    risks = fitted.link.inverse(fitted.margin_of(terms))
    evidence = false_certainty(risks, outcome)
    if evidence:
        return Message("The equation gives nearly every patient a risk of 0% or 100%.", evidence)
    if not (outcome.link.is_risk and outcome.eligible.any()):
        return None
    expected = risks[outcome.eligible].mean()
    excess = abs(expected - outcome.mean) * outcome.eligible.sum()
    log_odds_ratio = np.ptp(log_odds(np.array([expected, outcome.mean])))
    if excess < _MIN_EXCESS_EVENTS or log_odds_ratio < np.log(_FAR_OFF):
        return None
    return Message(
        "The equation's risks are further off than a difference between hospitals would explain.",
        "Their mean is {expected:.1%}, and the observed risk is {observed:.1%}.",
        expected=Value(expected),
        observed=Value(outcome.mean),
    )


def false_certainty(risks: np.ndarray, outcome: Outcome) -> Message | None:
    """The evidence, if nearly all risks are 0% or 100% and far too many of those are wrong.

    A sound model of a rare event also gives risks near 0%, but they are seldom wrong."""
    if not (outcome.link.is_risk and outcome.eligible.any()):
        return None
    chance_wrong = np.minimum(risks, 1 - risks)
    certain = chance_wrong < _CERTAIN
    wrong = certain & (outcome.values == (risks < 0.5))
    if certain.mean() < _NEARLY_ALL or wrong.sum() < max(_FAR_OFF * chance_wrong[certain].sum(), _MIN_WRONG):
        return None
    template = "That is {share:.0%} of the stays, of which {wrong} turned out the other way."
    return Message(template, share=Value(certain.mean()), wrong=Count(wrong.sum()))
