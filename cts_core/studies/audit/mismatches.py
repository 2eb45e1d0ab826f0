"""Variables that a source's patients and the local ones have in different units, names or codes."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cts_core.checks.comparison import (
    ANY_COHORTS,
    RARELY_TESTED,
    UNKNOWN_UNIT,
    Conversions,
    Rescaling,
    fitting_units,
    fold_change,
    hardly_overlap,
    possible_conversions,
    recoded,
    rescaling,
    round_conversion,
)
from cts_core.checks.profile import Profile
from cts_core.data.cohort import Cohort
from cts_core.data.conversions import formula
from cts_core.data.dictionary import conversion
from cts_core.data.matching import categories, expected, is_number, propose, recoding_answers
from cts_core.data.recoding import Match
from cts_core.data.tables import Tables
from cts_core.data.units import OTHER, VariableUnit, known_units
from cts_core.dataset import Dataset
from cts_core.issues import TRUSTED, Issue, Remedy, leave_out, trust
from cts_core.messages import Column, Listing, Message, Section, Value
from cts_core.models.reference import stay_values
from cts_core.rounding import significant
from cts_core.settings import casefolded
from cts_core.sources.patients import SourcePatients
from cts_core.wording import toml_line

_FEWEST = 10
"""A series with fewer measurements is not compared, unless its unit is known."""
_ROUND = 1.5
"""The factor that may be left between two hospitals' medians after the right conversion."""
_SAME_UNIT = "The unit is the same, and the patients differ"
_SELECTIVE = 0.1
"""A test that a smaller share of the stays have is ordered on suspicion, so its level shows little about its unit."""
_MOST_GRADES = 7
"""A numeric column with more distinct values is a quantity, and not a set of codes."""


def unit_mismatches(
    patients: SourcePatients, cohort: Cohort, source: Tables, target: Tables, matches: Section
) -> Iterator[Issue]:
    """Stop at each numeric variable that is on another scale in the source.

    Args:
        patients: The source.
        cohort: The target's cohort.
        source: A sample of the source's predictors.
        target: A sample of the target's predictors.
        matches: The table of the study file that matches this source's columns.
    """
    one_file = patients.settings.cohort is None
    if one_file:
        # The units were inferred from all rows together, so infer them again for source and target separately.
        declared = {target.find(name): unit for name, unit in cohort.units.items() if name in target.variables}
        unchecked = {name: unit for name, unit in declared.items() if unit == OTHER}
        source_units = known_units(replace(source, units=unchecked))
        target_units = known_units(replace(target, units=unchecked))
    else:
        source_units = known_units(source)
        target_units = known_units(target)
    confirmed = casefolded(cohort.units)
    in_source = set(source.variables)
    common_series = target.sizes.loc[lambda size: size >= _FEWEST].index
    for name in dict.fromkeys([*target.stays, *target_units, *common_series]):
        if name not in in_source or not (source.is_numeric(name) and target.is_numeric(name)):
            continue
        if one_file and name in target.converted and name.casefold() not in confirmed:
            source_unit = _unit_in_file(source, name)
            target_unit = _unit_in_file(target, name)
            if source_unit != target_unit:
                yield _unconfirmed_conversion(name, source_unit, target_unit, target.units[name])
                continue
        # A series counts by each stay's median, since the sickest patients are measured most often.
        values = stay_values(source, name), stay_values(target, name)
        if all(np.isfinite(side).any() for side in values):
            yield from _other_scale(patients, name, values, source_units.get(name), target_units.get(name), matches)


def _other_scale(
    patients: SourcePatients,
    name: str,
    values: tuple[np.ndarray, np.ndarray],
    theirs: VariableUnit | None,
    ours: VariableUnit | None,
    matches: Section,
) -> Iterator[Issue]:
    """`values` has one for each stay of the source, and of the target. `theirs` and `ours` are their units."""
    one_file = patients.settings.cohort is None
    source, target = map(Profile.of, values)
    medians = float(np.nanmedian(values[0])), float(np.nanmedian(values[1]))
    is_selective = min(np.isfinite(side).mean() for side in values) < _SELECTIVE
    evidence = Message(
        "The medians are {source:.4g} in the source and {target:.4g} locally.",
        "Few stays have this test, so it may instead be ordered for different patients." if is_selective else "",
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
    # Columns that the user matched, in unknown units, get a stricter limit: nothing else shows that their units agree.
    by_hand = not (one_file or both_known) and _source_name(patients.dataset, name) in patients.dataset.cohort.match
    tolerance = UNKNOWN_UNIT if by_hand else ANY_COHORTS
    # Choosing whom to test moves the median, but leaves the two samples with values in common.
    if is_selective and not (by_hand or hardly_overlap(source, target)):
        tolerance = RARELY_TESTED
        conversions = {units: line for units, line in conversions.items() if _is_as_far_apart(line, *medians)}
    rescaled = Rescaling("unit", units) if units else rescaling(target, source, tolerance, conversions)

    if rescaled is None:
        return
    if rescaled.units and ours:
        yield _convertible(patients, name, ours, rescaled.units[0], evidence)
    elif rescaled.sign == "factor":
        template = "{name} is on different scales in the source and locally, as if its units differed."
        advice = Message(
            "Convert it in the file",
            "" if one_file else "or give its {scale:key} under {matches}",
            ".",
            matches=matches,
        )
        cause = Message(template, evidence, name=Column(name))
        scale_and_offset = round_conversion(*medians, _ROUND)
        conversion_remedies = _rescale(patients, name, *scale_and_offset) if scale_and_offset else []
        yield _stop(name, cause, *conversion_remedies, advice=advice, trusted=_SAME_UNIT)
    elif by_hand or (not (one_file or both_known) and name in patients.dataset.inputs.stays):
        # Not asked within one file or one known unit, where the patients may really differ so, as children do.
        assert source.deciles and target.deciles
        cause = Message(
            "The usual values of {name} in the source and locally do not overlap, as if its units differed.",
            "They are {source:.4g} in the source, and {target:.4g} locally.",
            name=Column(name),
            source=Listing(map(Value, source.deciles), last="to"),
            target=Listing(map(Value, target.deciles), last="to"),
        )
        advice = Message("If so, give its {scale:key} and {offset:key} under {matches}.", matches=matches)
        yield _stop(name, cause, advice=advice, trusted=_SAME_UNIT)


def _is_as_far_apart(conversion: tuple[float, float], source_median: float, target_median: float) -> bool:
    """Whether the medians differ by nearly as much as this scale and offset would make them, or by more."""
    converted = float(np.polyval(conversion, source_median))
    return fold_change(source_median, target_median) * _ROUND >= fold_change(source_median, converted)


def _in_units(name: str, source: str, target: str) -> Message:
    template = "{name} seems to be in different units: {source_unit} in the source and {target_unit} locally."
    return Message(template, name=Column(name), source_unit=source, target_unit=target)


def _unconfirmed_conversion(name: str, source: str, target: str, unit: str) -> Issue:
    """The stop where reading one file has brought its source and its target to one unit."""
    cause = Message(_in_units(name, source, target), "All values were converted to {unit}. Is that right?", unit=unit)
    return _stop(name, cause, Remedy("Keep the conversion", {"units": {name: unit}}))


def _unit_in_file(tables: Tables, name: str) -> str:
    """The unit that most of these stays had in the file."""
    ids = tables.stays.index[tables.has_value(name)]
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
        return _stop(name, cause, Remedy("Convert", entry), trusted=_SAME_UNIT)
    scale, offset = conversion(reading.variable, units[0], reading.variable, units[1])
    return _stop(name, cause, *_rescale(patients, name, scale, offset, "Convert"), trusted=_SAME_UNIT)


def _rescale(patients: SourcePatients, name: str, scale: float, offset: float, label: str = "") -> list[Remedy]:
    """The remedy that converts the source's values. None if it would undo an earlier answer about them."""
    borrowed = patients.dataset
    label = label or f"Convert the source's: {formula(scale, offset)}"
    if not patients.settings.cohort:
        entry = {"where": patients.settings.where, "scale": scale, "offset": offset}
        return [] if name in borrowed.cohort.convert else [Remedy(label, {"convert": {name: entry}})]
    source_name = _source_name(borrowed, name)
    match = borrowed.cohort.match.get(source_name, Match(to=name))
    keys = {"match": {source_name: match.followed_by(scale, offset)}}
    return [] if match.values else [Remedy(label, keys, table="source.cohort")]


def _recode(borrowed: Dataset, name: str, theirs: list[str], ours: list[str], numeric: bool) -> list[Remedy]:
    """The remedies that map the source's codes to the target's. None if the column is converted or recoded already."""
    source_name = _source_name(borrowed, name)
    match = borrowed.cohort.match.get(source_name, Match(to=name))
    if match.values or match.converts:
        return []
    return recoding_answers(source_name, theirs, name, ours, numeric, "source.cohort")


def _source_name(borrowed: Dataset, name: str) -> str:
    """What the source cohort calls a variable of the target."""
    matched = [
        source_name for source_name, match in borrowed.cohort.match.items() if match.to.casefold() == name.casefold()
    ]
    return matched[0] if matched else borrowed.tables.find(name)


def _stop(
    name: str, cause: Message, *conversions: Remedy, advice: Message | None = None, trusted: str = TRUSTED
) -> Issue:
    """`trusted` is the label of the answer that takes the values as they are."""
    remedies = (*conversions, leave_out(name), trust(name, label=trusted))
    return Issue("mismatch", cause, (name,), remedies, advice or Message())


def other_codes(borrowed: Dataset, source: Tables, target: Tables, matches: Section) -> Iterator[Issue]:
    """Variables with one name but different codings, such as a size in bands and in mm, or sex as 0/1 and as 1/2."""
    advice = Message("If they mean the same, give the source's {values:key} under {matches}.", matches=matches)
    in_source = set(source.variables)
    for name in target.variables:
        if name not in in_source:
            continue
        source_is_numeric = source.is_numeric(name)
        target_is_numeric = target.is_numeric(name)
        if (
            source_is_numeric
            and target_is_numeric
            and (name not in source.stays or source.stays[name].nunique() > _MOST_GRADES)
        ):
            continue
        theirs = categories(source, name)
        ours = categories(target, name)
        if not (theirs and ours):
            continue
        examples = [Listing(map(Value, values[:: 1 + len(values) // 5])) for values in (theirs, ours)]
        evidence = Message(
            "The source has values such as {source}, and the local cohort {target}.",
            source=examples[0],
            target=examples[1],
        )
        answers = _recode(borrowed, name, theirs, ours, target_is_numeric)
        if source_is_numeric != target_is_numeric:
            cause = Message(
                "{name} holds {theirs} in the source but {ours} locally, so nothing carries over.",
                evidence,
                name=Column(name),
                theirs="numbers" if source_is_numeric else "categories",
                ours="numbers" if target_is_numeric else "categories",
            )
            values = _typical_of_bands(theirs, target.numbers(name)) if target_is_numeric else {}
            if values:
                entry = {"match": {_source_name(borrowed, name): {"to": name, "values": values}}}
                yield _stop(name, cause, Remedy("Convert", entry, table="source.cohort"))
            else:
                yield _stop(name, cause, *answers, advice=advice)
        elif _in_other_codes(theirs, ours):
            cause = Message(
                "The source and the local cohort use different values for {name}.", evidence, name=Column(name)
            )
            finding = _stop(name, cause, *answers, advice=advice)
            # Different numbers of categories only warn, since wards and the like differ between hospitals.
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
        if len(ends) != 2:
            return {}
        inside = numbers[(numbers >= ends[0]) & (numbers <= ends[1])]
        if not len(inside):
            return {}
        typical[band] = significant(np.median(inside), 2)
    return typical


def unconfirmed_matches(
    borrowed: Dataset, local: Dataset, source: Tables, target: Tables, matches: Section
) -> Iterator[Issue]:
    """Target variables that the source cohort seems to have under another name."""
    cohort = borrowed.cohort
    tables = borrowed.tables.sample(len(source))
    ours = casefolded(local.tables.variables)
    strays = [match.to for match in cohort.match.values() if match.to.casefold() not in ours]
    if strays:
        template = "The source's matches to {names} are not used, as the local cohort has no such column."
        yield Issue("stray-match", Message(template, names=Listing(map(Column, strays))), stops=False)
    used = set(source.variables)
    unused = set(cohort.predictors(tables)) - set(cohort.match) - used
    wanted = expected(target.predictors(set(target.variables) - used))
    proposal = propose(tables.predictors(unused), wanted)
    for source_name, name in proposal.uncoded.items():
        yield _what_codes_mean(
            source_name, categories(tables, source_name), name, categories(target, name), target.is_numeric(name)
        )
    renamed = {name: match for name, match in proposal.matches.items() if name.casefold() != match.to.casefold()}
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


def _what_codes_mean(source_name: str, theirs: list[str], name: str, ours: list[str], numeric: bool) -> Issue:
    cause = Message(
        "The source has {name} as {own}, coded {source}, and the local cohort codes it {target}. "
        "What do its codes mean?",
        name=Column(name),
        own=Column(source_name),
        source=Listing(map(Value, theirs)),
        target=Listing(map(Value, ours)),
    )
    without = Remedy("Leave it out of the source", {"ignore": [source_name]}, table="source.cohort")
    answers = recoding_answers(source_name, theirs, name, ours, numeric, "source.cohort")
    return Issue("mismatch", cause, (name,), (*answers, without))
