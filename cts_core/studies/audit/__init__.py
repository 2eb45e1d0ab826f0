"""The checks made before training. A giveaway, the record's length and a unit mismatch stop a study; the rest warn."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from cts_core.data import names
from cts_core.data.dictionary import recognise
from cts_core.data.overlap import shared_patients, twins
from cts_core.data.tables import Tables
from cts_core.studies.audit.findings import Finding, listed, stop_on
from cts_core.studies.audit.leaks import leaks
from cts_core.studies.audit.mismatches import other_codes, unconfirmed_matches, unit_mismatches
from cts_core.studies.describe import characteristics
from cts_core.studies.design import Design

__all__ = ["Finding", "audit", "stop_on"]

_SAMPLE = 2000
_LARGE_DIFFERENCE = 0.5
_ENOUGH_EVENTS = 100
_ASSUMED_AUROC = 0.75


def audit(design: Design) -> list[Finding]:
    """Every finding, those that stop the study first."""
    target = design.target.inputs.sample(_SAMPLE)
    found = list(leaks(design.target))
    if design.source:
        said = {finding.variable for finding in found if finding.stops}
        warned = {finding.variable for finding in found}
        found += [each for each in leaks(design.source) if each.variable not in (said if each.stops else warned)]
    explained = {finding.variable for finding in found}
    found += [each for each in _suspect_columns(target) if each.variable not in explained]
    if design.source and design.study.source and not design.same_patients:
        source = design.source.inputs.sample(_SAMPLE)
        found += [*unit_mismatches(design, source, target), *_shift(design, source, target)]
        if design.study.source.cohort:
            found += [*unconfirmed_matches(design, source, target), *other_codes(source, target), *_overlap(design)]
    found += [*_values(design), *_hindsight(design), *_few_events(design)]

    cohorts = [side.cohort for side in (design.target, design.source) if side]
    trusted = {name.casefold() for cohort in cohorts for name in cohort.trusted}
    found = [_trust(each) if each.variable and each.variable.casefold() in trusted else each for each in found]
    return sorted(found, key=lambda finding: not finding.stops)


def _trust(finding: Finding) -> Finding:
    """It stays in the report, so that a reader can judge too."""
    return replace(finding, stops=False, public=f"{finding.public} It was marked as trusted.", advice="", conversion={})


def _suspect_columns(inputs: Tables) -> Iterator[Finding]:
    for name in inputs.variables:
        if name in inputs.stays and _identifies(name, inputs.stays[name]):
            advice = "Add it to `ignore`; if it names the patient, set it as `patient`."
            yield Finding(False, f"'{name}' looks like an identifier, not a predictor.", "", advice, name)
        elif names.after_the_fact(name) and (name in inputs.stays or not names.is_stay_length(name)):
            what = "another outcome" if names.is_outcome_like(name) else "something recorded at discharge"
            advice = "Unless it is known at the prediction time, add it to `ignore`."
            yield Finding(False, f"'{name}' is a predictor, but by its name it is {what}.", "", advice, name)


def _identifies(name: str, column: pd.Series) -> bool:
    values = column.dropna().to_numpy()
    if column.dtype.kind != "f" or len(values) < 50:
        return names.is_identifier(name)
    distinct = len(np.unique(values)) / len(values)
    return (names.is_identifier(name) and distinct > 0.02) or (distinct == 1 and not (values % 1).any())


def _values(design: Design) -> Iterator[Finding]:
    """What reading repaired among the predictors, and what it could not check."""
    sides = [
        design.target,
        *([design.source] if design.source and design.source.cohort != design.target.cohort else []),
    ]
    for side in sides:
        tables, used = side.tables, {*side.inputs.variables, *side.outcomes, *side.cohort.match}
        for name in filter(used.__contains__, tables.converted):
            counts = [f"{unit} in {len(stays):,} of the stays" for unit, stays in tables.converted[name].items()]
            evidence = f"Values were converted to {tables.units[name]} from {' and '.join(counts)}."
            yield Finding(False, f"'{name}' mixed units.", evidence)
        if repaired := sorted(
            filter(used.__contains__, tables.implausible), key=lambda name: -tables.implausible[name]
        ):
            evidence = f"How many: {', '.join(f'{name} {tables.implausible[name]:,}' for name in repaired)}."
            yield Finding(False, f"Implausible values of {listed(repaired)} count as missing.", evidence)
    inputs = design.target.inputs
    for name in inputs.variables:
        if (named := recognise(name)) and named.unit and name not in inputs.units and inputs.is_numeric(name):
            public = f"The values of '{name}' do not fit the unit in its name, so their range was not checked."
            yield Finding(False, public, advice="State its unit under `units`.", variable=name)


def _shift(design: Design, source: Tables, target: Tables) -> Iterator[Finding]:
    assert design.source
    table = characteristics(target, source).dropna(subset="source_n")
    # Twice the standard error is taken off, so that a small cohort's noise is not called a difference.
    noise = 2 * np.sqrt(1 / table["target_n"] + 1 / table["source_n"])
    far = table[table["smd"].abs() - noise > _LARGE_DIFFERENCE - 0.1].sort_values("smd", key=abs, ascending=False)
    if len(far):
        evidence = f"The largest standardised difference is {abs(far['smd'].iloc[0]):.1f}."
        yield Finding(False, f"Source and target differ markedly in {listed(far['variable'].unique())}.", evidence)
    gap = (table["target_n"] / len(target) - table["source_n"] / len(source)).abs()
    theirs = set(source.variables)
    absent = [name for name in target.variables if name not in theirs]
    if len(uneven := table.loc[gap > 0.5, "variable"].unique()):
        yield Finding(False, f"One of source and target records {listed(uneven)} far more often than the other.")
    if absent:
        yield Finding(False, f"The source lacks {listed(absent)}.")
    for name, ours in design.target.outcomes.items():
        if ours.binary and (learnt := design.source.outcomes.get(name)):
            rates = np.nanmean(learnt.values), np.nanmean(ours.values)
            odds = [rate / (1 - rate) for rate in rates]
            if max(odds) > 2 * min(odds):
                public = (
                    f"'{name}' is much {'commoner' if odds[1] > odds[0] else 'rarer'} in the target than the source."
                )
                yield Finding(False, public, f"Its rate is {rates[1]:.1%} against {rates[0]:.1%}.")


def _overlap(design: Design) -> Iterator[Finding]:
    assert design.source
    source, target = design.source.tables, design.target.tables
    tested = np.unique(np.concatenate([split.test for split in design.splits]))
    shared = pd.Index(target.patients).isin(shared_patients(source, target))
    if count := len(set(target.patients[tested][shared[tested]])):
        public = "Some tested patients are in the source cohort too, and are kept out of it."
        yield Finding(False, public, f"There are {count:,}.")
    if count := (twins(source, target) & ~shared)[tested].sum():
        public = "Some tested stays have an exact twin in the source under another id, which flatters transfer."
        advice = "If they are the same patients, give both cohorts one `patient` column or take them out of the source."
        yield Finding(False, public, f"There are {count:,}.", advice)


def _hindsight(design: Design) -> Iterator[Finding]:
    cohort = design.target.cohort
    if (cohort.include.min_stay_hours or 0) > (cohort.window_hours or np.inf):
        yield Finding(
            False,
            "The rule on stay length looks beyond the prediction time, so the model is not tested on all the patients "
            "whom it would meet.",
            advice="Lower `min_stay_hours` to the window.",
        )
    for name in design.target.outcomes:
        definition = cohort.outcomes.get(name)
        if definition and definition.kind == "event" and cohort.window_hours and not cohort.end:
            yield Finding(
                False,
                f"For '{name}', patients who had left before the prediction time count as having no event.",
                advice="Name the column with each stay's length or end as `end`.",
            )


def _few_events(design: Design) -> Iterator[Finding]:
    periods: dict[str, list[np.ndarray]] = {}
    for split in design.splits:
        periods.setdefault(split.period, []).append(split.test)
    for name, outcome in design.target.outcomes.items():
        truths = [outcome.values[np.concatenate(tests)] for tests in periods.values()]
        truths = [truth[~np.isnan(truth)] for truth in truths]
        where = "in a typical period" if len(truths) > 1 else "in the test"
        truth = sorted(truths, key=np.sum)[len(truths) // 2]
        events, others = int(truth.sum()), int(len(truth) - truth.sum())
        if not outcome.binary and len(truth) < _ENOUGH_EVENTS:
            yield Finding(
                False, f"'{name}' has few stays {where}, so its intervals will be wide.", f"There are {len(truth)}."
            )
        elif outcome.binary and min(events, others) < _ENOUGH_EVENTS:
            public = f"'{name}' has few {'events' if events <= others else 'stays without the event'} {where}."
            width = "no AUROC can be estimated"
            if min(events, others) > 1:
                width = f"expect a 95% interval of about ±{auroc_margin(events, others):.2f} on an AUROC"
            advice = "The k-fold protocol tests every patient." * (design.study.protocol.kind == "holdout")
            yield Finding(False, public, f"With {events:,} events among {len(truth):,} stays, {width}.", advice)


def auroc_margin(events: int, others: int, area: float = _ASSUMED_AUROC) -> float:
    """Half the width of a 95% interval, by Hanley and McNeil's formula."""
    variance = area * (1 - area) + (events - 1) * (area / (2 - area) - area**2)
    variance += (others - 1) * (2 * area**2 / (1 + area) - area**2)
    return float(1.96 * np.sqrt(variance / (events * others)))
