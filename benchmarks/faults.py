"""Faults to plant in a simulated cohort. Each returns a test of whether a study of it was handled rightly."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from benchmarks.cohorts import Draft
from cts_core.issues import Issue
from cts_core.studies.design import Design

Test = Callable[[Design | None, list[Issue]], bool]
FAULTS: dict[str, Callable[[Draft], Test]] = {}


def fault(plant):
    FAULTS[plant.__name__.replace("_", " ")] = plant
    return plant


def stop_about(*columns: str) -> Test:
    return lambda plan, found: any(each.stops and set(each.columns) & set(columns) for each in found)


def either(stop: Test, right: Test) -> Test:
    return lambda plan, found: stop(plan, found) or (plan is not None and right(plan, found))


def read_as(name: str, values) -> Test:
    def test(plan, found):
        column = plan.target.inputs.stays.get(name)
        return column is not None and column.dtype.kind == "f" and np.allclose(column, values, equal_nan=True)

    return test


def kept_together(patient: np.ndarray) -> Test:
    """A stop about repeat patients, or no more than one in twenty of them divided."""

    def test(plan, found):
        groups = pd.Series(plan.target.patients).groupby(patient).agg(["nunique", "size"]).query("size > 1")
        return (groups["nunique"] > 1).mean() <= 0.05

    return either(lambda plan, found: any(each.stops and each.code == "patient" for each in found), test)


# Who is a patient


def _visits(made: Draft, shuffled: bool) -> np.ndarray:
    """Several stays a patient: some columns stay, others drift, and the rest are drawn afresh."""
    rng = made.rng
    for shape in ("vital sign", "measurement", "flag"):
        made.add_shaped(shape)
    stable = [next(iter(made.shapes)), *list(made.shapes)[-3:]]
    patient = np.repeat(np.arange(len(made) // 2), rng.integers(1, rng.integers(3, 7), len(made) // 2))
    patient, everyone = rng.permutation(patient) if shuffled else patient, made.stays
    made.take(patient)
    drift = rng.choice([0.05, 0.3, np.inf])
    for name in [name for name in made.shapes if name not in stable]:
        others = everyone[name].to_numpy()[rng.integers(len(everyone), size=len(patient))]
        if made.shapes[name] in ("category", "flag", "grade", "count") or np.isinf(drift):
            made.stays[name] = made.stays[name].mask(rng.random(len(patient)) < drift, others)
        else:
            made.stays[name] = (made.stays[name] * (1 - drift) + drift * others).round(2)
    return patient


@fault
def patient_id_not_named(made):
    patient = _visits(made, made.rng.random() < 0.5)
    numbers = made.rng.choice(900_000, patient.max() + 1, replace=False)[patient] + 100_000
    made.add([numbers, patient + 1, [f"X{number}" for number in numbers]][made.rng.integers(3)])
    return kept_together(patient)


@fault
def repeat_patients_without_an_id(made):
    return kept_together(_visits(made, made.rng.random() < 0.5))


@fault
def copied_rows(made):
    made.add_shaped("laboratory")
    again = made.rng.choice(len(made), round(len(made) * made.rng.uniform(0.05, 1)), replace=False)
    made.take(patient := made.rng.permutation(np.append(np.arange(len(made)), again)))
    return kept_together(patient)


@fault
def twins_in_the_source(made):
    made.add_shaped("laboratory")
    made.split_off_source()
    twins = np.flatnonzero(made.rng.random(len(made)) < made.rng.uniform(0.1, 1))
    made.other = pd.concat([made.stays.iloc[twins].assign(**{made.id: [f"t{row}" for row in twins]}), made.other])

    def test(plan, found):
        split = plan.splits[0]
        lent = plan.sources[""].rows[split]
        return np.isin(twins[lent[lent < len(twins)]], split.test).sum() <= 0.05 * np.isin(twins, split.test).sum()

    return test


@fault
def record_number(made):
    numbers = made.rng.choice(9_000_000, len(made), replace=False) + 1_000_000
    name = made.add([numbers, np.sort(numbers), [f"K-{number}" for number in numbers]][made.rng.integers(3)])
    return either(stop_about(name), lambda plan, found: name not in plan.target.inputs.variables)


# What is known when


def _follow_up(made: Draft) -> np.ndarray:
    """Days to the event or to censoring, which also decides the outcome anew."""
    rng, longest = made.rng, made.rng.uniform(365, 4000)
    event = longest * (rng.exponential(size=len(made)) / -np.log1p(-made.risk) / 1.5) ** (1 / rng.uniform(0.8, 1.5))
    censored = longest * rng.uniform(rng.choice([0.05, 0.4, 1]), 1, len(made))
    made.stays[made.outcome] = (event <= censored).astype(int)
    return np.ceil(np.minimum(event, censored))


@fault
def follow_up_time(made):
    return stop_about(made.add((_follow_up(made) / made.rng.choice([1, 30.4, 365.25])).round(2)))


@fault
def dates_as_numbers(made):
    days, start = _follow_up(made), made.rng.choice([11000, 43000]) + made.rng.integers(0, 5000, len(made))
    names = made.add(start), made.add(start + days)
    return either(stop_about(*names), lambda plan, found: not set(names) <= set(plan.target.inputs.variables))


@fault
def one_column_gives_it_away(made):
    noise, truth = made.rng.random(len(made)), made.truth
    forms = [5 * truth + noise, np.where(truth, noise, np.nan), np.where(truth, "d", np.where(noise < 0.5, "h", "r"))]
    return stop_about(made.add(forms[made.rng.integers(3)]))


@fault
def outcome_defined_from_two_columns(made):
    names = made.add_shaped("laboratory"), made.add_shaped("measurement")
    one, two = (made.stays[name] for name in names)
    rules = [
        (one > one.quantile(0.85)) | (two > two.quantile(0.85)),
        (one > one.median()) & (two < two.median()),
        one / two**4 > (one / two**4).quantile(0.7),
    ]
    made.stays[made.outcome] = rules[made.rng.integers(3)].astype(int)
    return stop_about(*names)


@fault
def censored_before_the_horizon(made):
    days = _follow_up(made)
    horizon = days.max() * made.rng.uniform(1.1, 1.3) if days.max() == np.median(days) else np.quantile(days, 0.9) * 1.1
    event = {"kind": "event", "column": made.add(days), "unit": "days", "only_if": made.outcome}
    made.outcome = made.name()
    made.cohort["outcomes"] = {made.outcome: event | {"to_hour": 24 * float(horizon)}}
    return stop_about(made.outcome)


# What a value means


@fault
def missing_code(made):
    name = made.add_shaped(made.rng.choice(["age", "vital sign", "measurement", "count", "grade"]))
    code = made.rng.choice([-1, -9, -99, -999, 999, 9999])
    made.stays[name] = made.stays[name].mask(made.rng.random(len(made)) < made.rng.uniform(0.02, 0.25), code)
    return stop_about(name)


@fault
def outcome_with_a_missing_code(made):
    code = made.rng.choice([-9, -1, 9, 99])
    made.stays[made.outcome] = np.where(made.rng.random(len(made)) < made.rng.uniform(0.02, 0.2), code, made.truth)
    return stop_about(made.outcome)


@fault
def outcome_with_three_states(made):
    made.stays[made.outcome] = made.truth * made.rng.integers(1, 3, len(made)) + made.rng.integers(2)
    return stop_about(made.outcome)


@fault
def numbered_categories(made):
    """Their effects alternate, so that reading them in order loses most of what they say."""
    levels = made.rng.integers(4, 9)
    code = made.rng.integers(levels, size=len(made))
    effect = made.rng.uniform(0.6, 1.3, levels) * (-1) ** np.arange(levels)
    made.stays[made.outcome] = (made.rng.random(len(made)) < expit(logit(made.risk) / 2 + effect[code])).astype(int)
    return stop_about(made.add(code + 1))


@fault
def flags_beside_numbers(made):
    name = made.add_shaped("measurement")
    values = made.stays[name]
    flags = np.select([values > values.quantile(0.8), values < values.quantile(0.1)], [" H", " L"], "")
    made.stays[name] = values.astype(str) + flags
    return either(stop_about(name), read_as(name, values))


@fault
def two_pressures_in_one_cell(made):
    high, low = (made.rng.normal(mean, 10, len(made)).round() for mean in (135, 75))
    name = made.add([f"{one:.0f}/{two:.0f}" for one, two in zip(high, low, strict=True)])
    return either(
        stop_about(name),
        lambda plan, found: any(read_as(each, high)(plan, found) for each in plan.target.inputs.stays),
    )


@fault
def values_beyond_the_usual_unit(made):
    """The name has to be a known one here, or no unit would be assumed."""
    name, median, spread = [("troponin", 25, 2), ("creatinine", 90, 0.4), ("bilirubin", 6, 0.8)][made.rng.integers(3)]
    values = np.exp(made.rng.normal(np.log(median), spread, len(made))).round(1)
    made.add(values, name)
    return either(
        stop_about(name), lambda plan, found: np.isclose(plan.target.inputs.stays[name], values).mean() > 0.98
    )


@fault
def ages_of_300(made):
    name = next(iter(made.shapes))
    made.stays[name] = made.stays[name].mask(made.stays[name] > 85, 300)
    return either(stop_about(name), lambda plan, found: plan.target.inputs.stays[name].fillna(300).max() < 120)


@fault
def long_file_read_as_wide(made):
    rng, rows = made.rng, made.rng.integers(len(made), size=6 * len(made))
    test, (hour, kind, value) = rng.integers(rng.integers(3, 9), size=len(rows)), [made.name() for _ in range(3)]
    results = (10 ** rng.uniform(0, 2.5, 9)[test] * rng.lognormal(0, 0.2, len(rows))).round(2)
    columns = {hour: rng.uniform(0, 24, len(rows)).round(1), kind: np.array([made.name() for _ in range(9)])[test]}
    made.events = pd.DataFrame({made.id: made.stays[made.id].to_numpy()[rows], **columns, value: results})
    made.cohort |= {"time": hour, "window_hours": 24}
    return either(stop_about(value, kind), lambda plan, found: len(plan.target.inputs.series) > 2)


@fault
def bands_against_numbers(made):
    name = made.add_shaped(made.rng.choice(["age", "vital sign", "laboratory"]))
    made.split_off_source()
    banded = made.other if made.rng.random() < 0.5 else made.stays
    low, high = banded[name].quantile([0.3, 0.7]).round(1)
    banded[name] = np.array([f"<={low}", f"{low}-{high}", f">{high}"])[np.digitize(banded[name], [low, high], True)]
    return stop_about(name)


@fault
def another_unit_in_the_source(made):
    name = made.add_shaped(made.rng.choice(["measurement", "laboratory"]))
    made.split_off_source()
    made.other[name] *= made.rng.choice([0.001, 0.0555, 10, 17.1, 88.4])
    return stop_about(name)


def _score(made: Draft, values: np.ndarray) -> Test:
    made.source = {"score": made.add(values)}
    return stop_about(made.source["score"])


def _risks(made: Draft) -> np.ndarray:
    return expit(logit(made.risk) + made.rng.normal(made.rng.uniform(-0.5, 0.5), 0.4, len(made)))


@fault
def reversed_score(made):
    return _score(made, (1 - _risks(made)).round(3) if made.rng.random() < 0.7 else (30 - 30 * _risks(made)).round())


@fault
def score_in_percent(made):
    return _score(made, (100 * _risks(made)).round(made.rng.integers(3)))


@fault
def missing_code_in_a_score(made):
    unknown = made.rng.random(len(made)) < made.rng.uniform(0.01, 0.2)
    return _score(made, np.where(unknown, made.rng.choice([-1, -9, 9, 99, 999]), _risks(made).round(3)))


@fault
def blank_scores(made):
    blank = made.rng.random(len(made)) < made.rng.uniform(0.02, 0.5)
    stop = _score(made, np.where(blank, np.nan, _risks(made).round(3)))
    return either(stop, lambda plan, found: plan.target.first_outcome.eligible.sum() == (~blank).sum())
