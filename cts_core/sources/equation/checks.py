"""Whether an equation may be tested on a study's target."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from cts_core.data.derived import ingredients
from cts_core.data.expressions import Expression, quote_text
from cts_core.data.follow_up import COMPETING, UNITS
from cts_core.data.outcomes import meaning
from cts_core.dataset import Dataset
from cts_core.errors import InputError
from cts_core.features.terms import Terms
from cts_core.issues import DataError, Issue, Remedy, trust
from cts_core.messages import Column, Listing, Message, Setting, Value
from cts_core.models.equation import Equation
from cts_core.outcomes import Outcome
from cts_core.outcomes.time_to_event import TimeToEvent
from cts_core.rounding import significant
from cts_core.settings import casefolded
from cts_core.sources.equation.binding import Binding
from cts_core.sources.equation.coding import held, in_words, known_words
from cts_core.sources.equation.columns import Reading

_MOST_ANSWERS = 12


def refuse_hindsight(terms: Terms, target: Dataset) -> None:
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
                    name=Column(name),
                )
            )
    if not target.inputs.samples.timed:
        for name in {column.variable for column in terms.reads.values() if column.detail}:
            if (tables.events["hour"].iloc[tables.span(name)] > 0).any():
                raise InputError(
                    Message(
                        "The equation reads {name} over time, so set the prediction time: {window_hours:key}.",
                        name=Column(name),
                    )
                )


def other_spellings(binding: Binding, trusted: list[str]) -> Iterator[Issue]:
    """Values that the terms do not name count as the reference. That is asked about if it may be a misspelling."""
    equation = binding.equation
    texts = [*equation.texts, *filter(None, [equation.applies_to])]
    expressions = [Expression(text) for text in texts]
    written = " ".join(texts).casefold().replace("'", '"')
    for name, reading in binding.readings.items():
        comparing = [each for each in expressions if name in each.columns and each.tests_values]
        if not comparing or name in binding.codings or reading.subject.casefold() in casefolded(trusted):
            continue
        column = reading.values_in(binding.tables).rename(name)
        # The other columns are blank here, and so lack no value.
        frame = column.to_frame().reindex(columns=equation.names)
        absent = {value: each for each in comparing for _, values, _ in each.absent_values(frame) for value in values}
        values = held(column) if absent or column.dtype.kind != "f" else []
        unnamed = [value for value in values if quote_text(value.casefold()) not in written]
        if len(unnamed) < 2:
            continue
        if not absent:
            yield from _mixed_spellings(reading, values, unnamed)
            continue
        category, term = next(iter(absent.items()))
        cause = Message(
            "No stay has '{category}' in {name}, as {term} expects.",
            "It holds {held}.",
            category=Setting(category),
            name=Column(reading.subject),
            term=str(term),
            held=Listing(map(Value, unnamed)),
        )
        remedies = []
        for answer in _respellings(unnamed, list(absent)):
            label = "; ".join(f"{value} means {meant}" for value, meant in answer.items())
            remedies.append(reading.remedy(label, values={value: value for value in values} | answer))
        remedies.append(trust(reading.subject, label=f"No patient here is '{category}'"))
        advice = Message("Or write the terms in the cohort's spelling.")
        yield Issue("equation-spelling", cause, (reading.subject,), tuple(remedies), advice)


def _mixed_spellings(reading: Reading, values: list[str], unnamed: list[str]) -> Iterator[Issue]:
    """The terms find their category, but some stays seem to have it in another spelling."""
    named = [value for value in values if value not in unnamed]
    answer = {value: category for value in unnamed for category in named if _is_spelling(value, category)}
    if answer:
        cause = Message(
            "{name} has {others} beside {named}. The equation would not count them as the same.",
            name=Column(reading.subject),
            others=Listing(map(Value, answer)),
            named=Listing(map(Value, dict.fromkeys(answer.values()))),
        )
        same = reading.remedy(in_words(answer), values={value: value for value in values} | answer)
        yield Issue("equation-spelling", cause, (reading.subject,), (same, trust(reading.subject, label="They differ")))


def _is_spelling(one: str, other: str) -> bool:
    short, long = sorted([one.casefold(), other.casefold()], key=len)
    is_initial = len(short) == 1 and long.startswith(short) and len(long) > 3 and long.isalpha()
    synonyms = ({word, *others} for word, others in known_words("spellings").items())
    return is_initial or meaning(short) == meaning(long) or any({short, long} <= each for each in synonyms)


def _respellings(values: list[str], categories: list[str]) -> list[dict[str, str]]:
    """Each way to pair the cohort's values with the absent categories, the likeliest first. None if they are many."""
    if len(values) ** min(len(categories), 3) > 2 * _MOST_ANSWERS:
        return []

    def is_likely(value: str, category: str) -> bool:
        value, category = value.casefold(), category.casefold()
        return value[:1] == category[:1] or value in known_words("spellings").get(category, ())

    answers = [dict(zip(chosen, categories, strict=True)) for chosen in permutations(values, len(categories))]
    return sorted(answers, key=lambda answer: -sum(is_likely(*pair) for pair in answer.items()))[:_MOST_ANSWERS]


def check_outcome(equation: Equation, outcome: Outcome) -> list[Message]:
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
                    name=Column(outcome.name),
                )
            ]
        return []
    ours = outcome.horizon * UNITS[outcome.unit]
    if equation.horizon and not np.isclose(equation.horizon * UNITS[equation.unit], ours, rtol=0.015):
        cause = Message(
            "The equation gives the risk by {theirs}, but the horizon of {name} is {ours}.",
            theirs=f"{equation.horizon:g} {equation.unit}",
            name=Column(outcome.name),
            ours=f"{outcome.horizon:g} {outcome.unit}",
        )
        horizon = significant(equation.horizon * UNITS[equation.unit] / UNITS[outcome.unit], 6)
        remedy = Remedy("Use the equation's horizon", {"outcomes": {outcome.name: {"horizon": horizon}}})
        advice = Message("If the paper gives a baseline for your horizon, enter the equation with that one.")
        raise DataError([Issue("equation-horizon", cause, (outcome.name,), (remedy,), advice)])
    if (outcome.status == COMPETING).any() and not equation.baseline_hazards:
        return [
            Message(
                "The equation has no model of the competing events. Unless it allows for them, its risks run too high."
            )
        ]
    return []
