"""What source and target record in different ways: units, names, codes, or which value is the event."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from cts_core.checks.comparison import (
    ANY_COHORTS,
    UNKNOWN_UNIT,
    Conversions,
    Rescaling,
    fitting_units,
    possible_conversions,
    recoded,
    rescaling,
    round_conversion,
)
from cts_core.checks.profile import Profile
from cts_core.data.cohort import Cohort
from cts_core.data.dictionary import conversion
from cts_core.data.matching import categories, expected, formula, is_number, propose, recoding_answers
from cts_core.data.outcomes import meaning, spelling
from cts_core.data.recoding import Match
from cts_core.data.tables import Tables
from cts_core.data.units import OTHER, VariableUnit, known_units
from cts_core.dataset import Dataset
from cts_core.issues import Issue, Remedy, leave_out, trust
from cts_core.messages import Column, Listing, Message, Section, Value
from cts_core.rounding import significant
from cts_core.settings import casefolded
from cts_core.sources.patients import SourcePatients
from cts_core.studies.audit.association import auroc, chance_error
from cts_core.wording import toml_line

_FEWEST = 10
_SAMPLE = 4000
_ROUND = 1.5
"""The factor that may be left between two hospitals' medians after the right conversion."""
_MOST_GRADES = 7
_BACKWARDS, _SURE = 0.4, 3
"""An AUROC, and standard errors below chance."""


def unit_mismatches(
    patients: SourcePatients, cohort: Cohort, source: Tables, target: Tables, matches: Section
) -> Iterator[Issue]:
    """`source` and `target` are samples of the two cohorts' inputs, and `cohort` is the target's.

    `matches` is the table of the study file that matches this source's columns."""
    one_file = patients.settings.cohort is None
    declared = {target.find(name): unit for name, unit in cohort.units.items() if name in target.variables}
    # In one file the units were settled for all rows together, so source and target are each asked again.
    others = {name: unit for name, unit in declared.items() if unit == OTHER}
    known = [known_units(replace(tables, units=others) if one_file else tables) for tables in (source, target)]
    confirmed = casefolded(cohort.units)
    theirs = set(source.variables)
    often = target.sizes.loc[lambda size: size >= _FEWEST].index
    for name in dict.fromkeys([*target.stays, *known[1], *often]):
        if name not in theirs or not (source.is_numeric(name) and target.is_numeric(name)):
            continue
        unconfirmed = one_file and name in target.converted and name.casefold() not in confirmed
        if unconfirmed and (units := (_as_written(source, name), _as_written(target, name)))[0] != units[1]:
            entry = {"units": {name: target.units[name]}}
            yield _stop(name, _in_units(name, *units), Remedy("Convert", entry))
            continue
        values = source.numbers(name), target.numbers(name)
        if min(map(len, values)):
            yield from _other_scale(patients, name, values, known[0].get(name), known[1].get(name), matches)


def _other_scale(
    patients: SourcePatients,
    name: str,
    values: tuple[np.ndarray, np.ndarray],
    theirs: VariableUnit | None,
    ours: VariableUnit | None,
    matches: Section,
) -> Iterator[Issue]:
    """`values` are the source's and the target's. `theirs` and `ours` are their units, for a known variable."""
    one_file = patients.settings.cohort is None
    source, target = map(Profile.of, values)
    medians = float(np.median(values[0])), float(np.median(values[1]))
    evidence = Message(
        "The medians are {source:.4g} in the source and {target:.4g} in the target.",
        source=Value(medians[0]),
        target=Value(medians[1]),
    )

    conversions: Conversions = {}
    if theirs and ours:
        possible = ([side.unit] if side.unit else list(side.variable.units) for side in (theirs, ours))
        conversions = possible_conversions(ours.variable, *possible)
    both_known = bool(theirs and theirs.unit and ours and ours.unit)
    # Two units that are known to differ need no evidence from the spread of the values.
    units = fitting_units(*medians, conversions) if both_known else ()
    # Nothing but the user's word says that two columns of different names are one variable in one unit.
    by_hand = not (one_file or both_known) and _own_name(patients.dataset, name) in patients.dataset.cohort.match
    tolerance = UNKNOWN_UNIT if by_hand else ANY_COHORTS
    found = Rescaling("unit", units) if units else rescaling(target, source, tolerance, conversions)

    if found is None:
        return
    if found.units and ours:
        yield _convertible(patients, name, ours, found.units[0], evidence)
    elif found.sign == "factor":
        template = "{name} is on different scales in source and target, as if its units differed."
        advice = Message(
            "Convert it in the file",
            "" if one_file else "or give its {scale:key} under {matches}",
            ".",
            matches=matches,
        )
        cause = Message(template, evidence, name=Column(name))
        line = None if one_file else round_conversion(*medians, _ROUND)
        yield _stop(name, cause, *(_rescale(patients.dataset, name, *line) if line else ()), advice=advice)
    elif by_hand or (not (one_file or both_known) and name in patients.dataset.inputs.stays):
        # In one file or one unit, patients may well differ that much: the source may be the children.
        assert source.deciles and target.deciles
        cause = Message(
            "The usual values of {name} in source and target do not overlap, as if its units differed.",
            "They are {source:.4g} in the source, and {target:.4g} in the target.",
            name=Column(name),
            source=Listing(map(Value, source.deciles), last="to"),
            target=Listing(map(Value, target.deciles), last="to"),
        )
        advice = Message("If so, give its {scale:key} and {offset:key} under {matches}.", matches=matches)
        remedies = (leave_out(name), trust(name, label="The patients differ that much"))
        yield Issue("mismatch", cause, (name,), remedies, advice)


def _in_units(name: str, source: str, target: str) -> Message:
    template = "{name} is in different units: {source_unit} in the source and {target_unit} in the target."
    return Message(template, name=Column(name), source_unit=source, target_unit=target)


def _as_written(tables: Tables, name: str) -> str:
    """The unit that most of these stays had in the file."""
    measured = tables.stays[name].notna().to_numpy() if name in tables.stays else tables.per_stay(name, np.add)[1] > 0
    ids = tables.stays.index[measured]
    foreign = (unit for unit, stays in tables.converted[name].items() if ids.isin(stays).sum() > len(ids) / 2)
    return next(foreign, tables.units[name])


def _convertible(
    patients: SourcePatients,
    name: str,
    reading: VariableUnit,
    units: tuple[str, str],
    evidence: Message,
) -> Issue:
    source = patients.settings
    cause = Message(_in_units(name, *units), evidence)
    if not source.cohort:
        entry: dict = {"convert": {name: {"where": source.where, "unit": units[0], "to": units[1]}}}
        return _stop(name, cause, Remedy("Convert", entry))
    scale, offset = conversion(reading.variable, units[0], reading.variable, units[1])
    return _stop(name, cause, *_rescale(patients.dataset, name, scale, offset, "Convert"))


def _rescale(borrowed: Dataset, name: str, scale: float, offset: float, label: str = "") -> list[Remedy]:
    """The answer that converts the source's values, on top of what its match does. Recoded values cannot be."""
    own = _own_name(borrowed, name)
    match = borrowed.cohort.match.get(own, Match(to=name))
    keys = {"match": {own: match.followed_by(scale, offset)}}
    label = label or f"Convert the source's: {formula(scale, offset)}"
    return [] if match.values else [Remedy(label, keys, table="source.cohort")]


def _recode(borrowed: Dataset, name: str, theirs: list[str], ours: list[str], numeric: bool) -> list[Remedy]:
    """The answers that give the source's codes the target's. New codes cannot follow an earlier recoding."""
    own = _own_name(borrowed, name)
    match = borrowed.cohort.match.get(own, Match(to=name))
    if match.values or match.converts:
        return []
    return recoding_answers(own, theirs, name, ours, numeric, "source.cohort")


def _own_name(borrowed: Dataset, name: str) -> str:
    """What the source cohort calls a variable of the target."""
    matched = [own for own, match in borrowed.cohort.match.items() if match.to.casefold() == name.casefold()]
    return matched[0] if matched else borrowed.tables.find(name)


def _stop(name: str, cause: Message, *conversions: Remedy, advice: Message | None = None) -> Issue:
    return Issue("mismatch", cause, (name,), (*conversions, leave_out(name), trust(name)), advice or Message())


def other_codes(borrowed: Dataset, source: Tables, target: Tables, matches: Section) -> Iterator[Issue]:
    """Variables that share a name but not their values: bands and millimetres, or sex as 0/1 and as 1/2."""
    advice = Message("If they mean the same, give the source's {values:key} under {matches}.", matches=matches)
    for name in filter(set(source.variables).__contains__, target.variables):
        numeric = source.is_numeric(name), target.is_numeric(name)
        if all(numeric) and (name not in source.stays or source.stays[name].nunique() > _MOST_GRADES):
            continue
        theirs, ours = (categories(tables, name) for tables in (source, target))
        if not (theirs and ours):
            continue
        examples = [Listing(map(Value, values[:: 1 + len(values) // 5])) for values in (theirs, ours)]
        evidence = Message(
            "The source has values such as {source}, and the target {target}.", source=examples[0], target=examples[1]
        )
        answers = _recode(borrowed, name, theirs, ours, numeric[1])
        if numeric[0] != numeric[1]:
            kinds = ["numbers" if each else "categories" for each in numeric]
            template = "{name} holds {theirs} in the source but {ours} in the target, so nothing carries over."
            cause = Message(template, evidence, name=Column(name), theirs=kinds[0], ours=kinds[1])
            if numeric[1] and (values := _typical_of_bands(theirs, target.numbers(name))):
                entry = {"match": {_own_name(borrowed, name): {"to": name, "values": values}}}
                yield _stop(name, cause, Remedy("Convert", entry, table="source.cohort"))
            else:
                yield _stop(name, cause, *answers, advice=advice)
        elif _in_other_codes(theirs, ours):
            cause = Message("Source and target use different values for {name}.", evidence, name=Column(name))
            finding = _stop(name, cause, *answers, advice=advice)
            # Wards and the like have names of their own in each hospital.
            yield replace(finding, stops=len(theirs) == len(ours) > 1)


def _in_other_codes(theirs: list[str], ours: list[str]) -> bool:
    """Whether two columns share no word, have a flag in two ways, or have the same grades from 0 and from 1."""
    if not recoded(ours, theirs):
        return False
    if len(theirs) == len(ours) == 2:
        return True
    if not all(map(is_number, [*theirs, *ours])):
        return not set(theirs) & set(ours)
    ends = {min(map(float, codes)) for codes in (theirs, ours)}
    return len(theirs) == len(ours) and ends == {0, 1}


def _typical_of_bands(bands: list[str], numbers: np.ndarray) -> dict[str, float]:
    """For bands such as "<=20", "20-50" and "50+", the median of the numbers in each. Empty unless all are bands."""
    typical = {}
    for band in bands:
        ends = [float(end.replace(",", ".")) for end in re.findall(r"\d+(?:[.,]\d+)?", band)]
        if len(ends) == 1 and re.search("[<≤>≥+]", band):
            ends = [-np.inf, *ends] if re.search("[<≤]", band) else [*ends, np.inf]
        if len(ends) != 2 or not len(inside := numbers[(numbers >= ends[0]) & (numbers <= ends[1])]):
            return {}
        typical[band] = significant(np.median(inside), 2)
    return typical


def unconfirmed_matches(
    borrowed: Dataset, local: Dataset, source: Tables, target: Tables, matches: Section
) -> Iterator[Issue]:
    """Target variables that the source cohort seems to have under another name."""
    cohort, tables = borrowed.cohort, borrowed.tables.sample(len(source))
    ours = casefolded(local.tables.variables)
    if strays := [match.to for match in cohort.match.values() if match.to.casefold() not in ours]:
        template = "The source's matches to {names} are not used, as the target has no such column."
        yield Issue("stray-match", Message(template, names=Listing(map(Column, strays))), stops=False)
    used = set(source.variables)
    unused = set(cohort.predictors(tables)) - set(cohort.match) - used
    wanted = expected(target.predictors(set(target.variables) - used))
    proposal = propose(tables.predictors(unused), wanted)
    for own, name in proposal.uncoded.items():
        yield _what_codes_mean(own, categories(tables, own), name, categories(target, name), target.is_numeric(name))
    proposed = proposal.matches
    renamed = {name: match for name, match in proposed.items() if name.casefold() != match.to.casefold()}
    if renamed:
        cause = Message(
            "The source seems to have {names} under other names, which are not used until confirmed.",
            names=Listing(map(Column, dict.fromkeys(match.to for match in renamed.values()))),
        )
        lines = [
            toml_line(name, match.confirmed().model_dump(exclude_defaults=True)) for name, match in renamed.items()
        ]
        advice = Message(
            "To confirm, add under {matches}:\n    {lines}", matches=matches, lines=Value("\n    ".join(lines))
        )
        yield Issue("unconfirmed-match", cause, advice=advice, stops=False)


def _what_codes_mean(own: str, theirs: list[str], name: str, ours: list[str], numeric: bool) -> Issue:
    cause = Message(
        "The source has {name} as {own}, coded {source}, and the target codes it {target}. What do its codes mean?",
        name=Column(name),
        own=Column(own),
        source=Listing(map(Value, theirs)),
        target=Listing(map(Value, ours)),
    )
    without = Remedy("Leave it out of the source", {"ignore": [own]}, table="source.cohort")
    answers = recoding_answers(own, theirs, name, ours, numeric, "source.cohort")
    return Issue("mismatch", cause, (name,), (*answers, without))


def reversed_outcomes(source: Dataset, target: Dataset, as_it_is: bool) -> Iterator[Issue]:
    """What raises the risk in the source lowers it in the target, as when 1 is death here and survival there.

    Where the source's model is used `as_it_is`, its only outcome stands for the target's, whatever it is called."""
    shared = [name for name in source.inputs.stays.select_dtypes("number") if name in target.inputs.stays]
    shared = [name for name in shared if target.inputs.is_numeric(name)]
    for name, ours in target.outcomes.items():
        own = next(iter(source.outcomes)) if as_it_is and len(source.outcomes) == 1 else name
        theirs = source.outcomes.get(own)
        if not (shared and theirs and theirs.link.is_risk and ours.link.is_risk):
            continue
        x, y = ranks(source, shared, own)
        local_x, local_y = ranks(target, shared, name)
        if (area := backwards(x, y, local_x, local_y)) is not None:
            values = {spelling(value) for value in source.tables.stays[theirs.name].dropna().unique().tolist()}
            others = [value for value in values if meaning(value) != meaning(theirs.event)]
            remedies = [trust(name, label="It means the same in both")]
            if len(others) == 1:
                label = f"In the source, {others[0]} is the event"
                remedies.insert(0, Remedy(label, {"event": {own: others[0]}}, table="source"))
            cause = Message(
                "{name} seems to be coded the other way round in the source: what goes with it there goes against "
                "it in the target.",
                "A quick score from the source has an AUROC of {auroc:.2f} in the target.",
                name=Column(name),
                auroc=Value(area),
            )
            yield Issue("reversed-outcome", cause, (name,), tuple(remedies))


def backwards(x: np.ndarray, y: np.ndarray, other_x: np.ndarray, other_y: np.ndarray) -> float | None:
    """The AUROC, in the other stays, of a quick score from the first, if it is clearly below chance."""
    if not (len(y) and len(other_y)):
        return None
    area = auroc(other_x @ (x.T @ (y - y.mean())), other_y)
    return area if area < min(_BACKWARDS, 0.5 - _SURE * chance_error(other_y)) else None


def ranks(
    dataset: Dataset, columns: list[str], outcome: str, among: np.ndarray | bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """For a sample of the eligible stays: the columns' ranks, centred on 0, and the outcome."""
    values = dataset.outcomes[outcome].values
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(values) & among))[:_SAMPLE]
    ranked: pd.DataFrame = dataset.inputs.stays[columns].iloc[rows].rank(pct=True)
    return (ranked - ranked.mean()).fillna(0).to_numpy(), values[rows]
