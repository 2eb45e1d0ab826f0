"""Going through a cohort's columns for open points."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from cts_core.data import names
from cts_core.data.codebook.codes import MAX_CATEGORIES, cost_of_order, missing_codes
from cts_core.data.cohort import Cohort
from cts_core.data.derived import ingredients
from cts_core.data.expressions import Expression
from cts_core.data.outcomes import spelling
from cts_core.data.roles import long_roles
from cts_core.data.tables import Tables
from cts_core.data.usage import doubts_about
from cts_core.issues import Issue, Remedy, leave_out, not_recorded, trust
from cts_core.messages import Column, Count, Listing, Message, Value
from cts_core.settings import casefolded

_SAMPLE = 20_000
_MAX_OUTCOME_CODES = 10
_COSTLY_ORDER = 0.05
_SIGNIFICANCE = 0.03


def open_points(
    cohort: Cohort, tables: Tables, outcomes: Collection[str] = (), predictors: Collection[str] | None = None
) -> list[Issue]:
    """Whatever is doubtful about these outcomes and predictors (by default, all that the cohort offers).

    `tables` are the loaded `cohort`, or some of its rows. A column has at most one point at a time. Points about
    `trusted` columns are included, so that a report can say what was trusted."""
    outcomes = [tables.find(name) for name in outcomes]
    # A source's predictors may bear the target's names.
    own = {match.to: tables.find(name) for name, match in cohort.match.items() if not match.values}
    own |= {name: name for name in tables.variables if name not in outcomes}
    offered = cohort.predictors(tables) if predictors is None else predictors
    predictors = [own[name] for name in offered if name in own]
    # Answers apply while a file is read, so they are asked about a derived column's ingredients, not about itself.
    read = {
        name for name in tables.variables if name not in cohort.outcomes | cohort.derived and tables.is_numeric(name)
    }
    amounts, numeric = ([name for name in used if name in read] for used in (outcomes, predictors))
    behind = [name for name in _ingredients(cohort, tables, [*outcomes, *predictors]) if name in read]
    found = [
        *doubts_about(tables, [*outcomes, *behind], predictors),
        *_long_file(cohort, tables),
        *_patient(tables),
        *_identifiers(cohort, tables),
        *(point for name in amounts for point in _outcome_values(cohort, tables, name)),
        *(
            point
            for name in dict.fromkeys([*amounts, *numeric, *behind])
            for point in _missing_codes(cohort, tables, name)
        ),
        *(tables.losses[name] for name in [*amounts, *numeric, *behind] if name in tables.losses),
        *_categories(cohort, tables, numeric, outcomes),
    ]
    first: dict[str, Issue] = {}
    for point in found:
        first.setdefault(point.columns[0], point)
    return list(first.values())


def _ingredients(cohort: Cohort, tables: Tables, used: list[str]) -> list[str]:
    """The columns from which the used ones are defined or derived, and those by which stays are kept."""
    direct = [column for name in used if name in cohort.outcomes for column in cohort.outcomes[name].made_of()]
    direct += [column for text in cohort.include.keep for column in Expression(text).columns]
    wanted = casefolded(direct, ingredients(cohort.derived, [*used, *direct]))
    return [name for name in tables.stays if name.casefold() in wanted]


def _listed(name: str, key: Collection[str]) -> bool:
    return name.casefold() in casefolded(key)


def _long_file(cohort: Cohort, tables: Tables) -> Iterator[Issue]:
    if cohort.variable or (len(tables.series) > 4 and not tables.levels):
        return
    if roles := long_roles(cohort, tables.series):
        variable, value = roles["variable"], roles["value"]
        cause = Message(
            "{value} seems to hold the results of different tests, which {variable} names. They would be pooled into "
            "one series.",
            value=Column(value),
            variable=Column(variable),
        )
        answers = (
            Remedy(f"Make a series for each '{variable}'", roles),
            Remedy("It is one measurement", {"trusted": [value]}),
        )
        yield Issue("long-file", cause, (value,), answers)


def _patient(tables: Tables) -> Iterator[Issue]:
    if name := tables.unnamed_patient:
        column = tables.stays[name]
        cause = Message(
            "{name} seems to name patients who have several stays. Unless it is the patient id, they are trained "
            "on and tested on, which flatters every model.",
            "{stays} stays share {patients} values.",
            name=Column(name),
            stays=Count(column.count()),
            patients=Count(column.nunique()),
        )
        answers = (Remedy("It names the patient", {"patient": name}), trust(name, label="Each row is another patient"))
        yield Issue("patient", cause, (name,), answers)


def _identifiers(cohort: Cohort, tables: Tables) -> Iterator[Issue]:
    """Identifiers are left out unasked, unless the study lists one as a predictor."""
    for name in tables.identifiers:
        if _listed(name, cohort.variables) and not _listed(name, cohort.ignore) and tables.is_numeric(name):
            answers = (leave_out(name), Remedy("It is a quantity", {"numbers": [name]}))
            cause = Message("{name} is listed as a predictor, but looks like an identifier.", name=Column(name))
            yield Issue("identifier", cause, (name,), answers)


def _values(tables: Tables, name: str) -> np.ndarray:
    """Evenly spaced values among those that are known at the prediction time."""
    if name in tables.stays:
        return tables.stays[name].to_numpy()
    stay, hour, value = tables.measurements(name)
    step = len(value) // _SAMPLE + 1
    return value[::step][tables.samples.knows(stay[::step], hour[::step])]


def _missing_codes(cohort: Cohort, tables: Tables, name: str) -> Iterator[Issue]:
    declared = (
        {key.casefold(): codes for key, codes in cohort.missing.items()} if isinstance(cohort.missing, dict) else {}
    )
    if declared.get(name.casefold()) == []:
        return
    values = _values(tables, name)
    codes = missing_codes(values)
    if name not in tables.stays:  # Among measurements, 0 is a pump that is off or a heart that has stopped.
        codes = [code for code in codes if code and np.mean(values == code) >= 0.002]
    if codes:
        written = [spelling(code) for code in codes]
        # An empty list says that the column has no such codes, which cannot be said beside others.
        real: dict = {"trusted": [name]} if name.casefold() in declared else {"missing": {name: []}}
        cause = Message(
            "{name} has {codes}, which may be a code for 'not recorded' and not a real value.",
            "It comes {count} times among {known} values.",
            name=Column(name),
            codes=Listing(written, last="and"),  # They are among the customary codes, and so describe nobody.
            count=Count(np.isin(values, codes).sum()),
            known=Count(np.count_nonzero(~np.isnan(values))),
        )
        answers = (not_recorded(name, written), Remedy("They are real values", real))
        yield Issue("missing-code", cause, (name,), answers)


def _outcome_values(cohort: Cohort, tables: Tables, name: str) -> Iterator[Issue]:
    counts = tables.stays[name].value_counts().sort_index()
    if len(counts) < 3 or _listed(name, cohort.numbers):
        return
    if (counts.index % 1).any():
        yield from _filled_in(name, counts)
        return
    if len(counts) > _MAX_OUTCOME_CODES:
        return
    values = [int(value) for value in counts.index]
    codes = [int(code) for code in missing_codes(tables.stays[name].to_numpy())]
    codes = codes or [value for value in values if value < 0 and {0, 1} <= set(values)]
    answers = []
    if codes:
        answers.append(not_recorded(name, list(map(str, codes))))
    else:
        for value in [*values[1:], values[0]] if len(values) <= 6 else []:
            answers.append(_event(name, f"is_{value}", f"{value} is the event, and the others are not", values=[value]))
        answers.append(_event(name, f"above_{values[0]}", f"Anything above {values[0]} is the event", above=values[0]))
    cause = Message(
        "The outcome {name} has the values {values}, which would be predicted as an amount. "
        "Which value is the event, and what are the others?",
        "Stays with each: {counts}.",
        name=Column(name),
        values=Listing(map(Value, values), last="and"),
        counts=Listing(map(Count, counts), most=_MAX_OUTCOME_CODES),
    )
    yield Issue("outcome-values", cause, (name,), (*answers, Remedy("It is an amount", {"numbers": [name]})))


def _filled_in(name: str, counts: pd.Series) -> Iterator[Issue]:
    """An event whose blanks someone has filled with a mean or a model's guess."""
    others = counts.drop([0, 1], errors="ignore")
    if len(others) != len(counts) - 2 or others.sum() > counts.sum() / 4:
        return
    answers = [_event(name, "is_1", "1 is the event, and the others are not", values=[1])]
    if len(others) <= _MAX_OUTCOME_CODES:
        answers.insert(
            0, Remedy("The others were not recorded", {"missing": {name: list(map(spelling, others.index))}})
        )
    cause = Message(
        "The outcome {name} is mostly 0 or 1, but has other values too, and so would be predicted as an amount.",
        "There are {count}, such as {example}.",
        name=Column(name),
        count=Count(others.sum()),
        example=Value(spelling(others.idxmax())),
    )
    yield Issue("outcome-values", cause, (name,), (*answers, Remedy("It is an amount", {"numbers": [name]})))


def _event(column: str, suffix: str, label: str, **which: object) -> Remedy:
    name = f"{column}_{suffix}"
    return Remedy(label, {"outcomes": {name: {"kind": "column", "column": column, **which}}}, name)


def _categories(cohort: Cohort, tables: Tables, numeric: Collection[str], outcomes: Collection[str]) -> Iterator[Issue]:
    # One stay a patient, or the quirks of a few patients would pass for the effects of their values.
    stays = tables.stays[~pd.Index(tables.patients).duplicated()]
    stays = stays.iloc[:: len(stays) // _SAMPLE + 1]
    codes = {name: pd.factorize(stays[name], sort=True)[0] for name in outcomes}
    truths = [np.where(each < 0, np.nan, each) for each in codes.values()]
    candidates = [
        name
        for name in numeric
        if name in stays
        and name not in tables.units
        and not _listed(name, cohort.numbers)
        and _are_few_whole(stays[name])
    ]
    # The more that is tested, the stricter each test, so that a wide cohort is not stopped by chance.
    tests = max(len(truths), 1) * max(len(candidates), 1)
    for name in candidates:
        values = stays[name].to_numpy()
        if names.is_code(name):
            why = "it has only a few whole numbers, and is named like a code."
        elif any(cost_of_order(values, truth, _SIGNIFICANCE / tests) >= _COSTLY_ORDER for truth in truths):
            why = "the outcome differs between its values, and not in their order."
        else:
            continue
        cause = Message(
            "{name} would be read as a quantity, but seems to be numbered categories:", why, name=Column(name)
        )
        answers = (Remedy("They are categories", {"text": [name]}), Remedy("It is a quantity", {"numbers": [name]}))
        yield Issue("categories", cause, (name,), answers)


def _are_few_whole(column: pd.Series) -> bool:
    return not (column.to_numpy() % 1 > 0).any() and 3 <= column.nunique() <= MAX_CATEGORIES
