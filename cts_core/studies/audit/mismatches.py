"""Variables that source and target record in different units, or under different names."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cts_core.checks.comparison import (
    ANY_COHORTS,
    Conversions,
    Rescaling,
    fitting_units,
    possible_conversions,
    rescaling,
)
from cts_core.checks.profile import Profile
from cts_core.data.cohort import Cohort
from cts_core.data.dictionary import conversion
from cts_core.data.matching import categories, expected, propose
from cts_core.data.tables import Tables
from cts_core.data.units import OTHER, VariableUnit, known_units
from cts_core.dataset import Dataset
from cts_core.rounding import significant
from cts_core.settings import casefolded
from cts_core.sources.patients import SourcePatients
from cts_core.studies.audit.findings import Finding, Remedy, StudyTable, leave_out, listed, trust
from cts_core.wording import toml_line

_FEWEST = 10


def unit_mismatches(patients: SourcePatients, cohort: Cohort, source: Tables, target: Tables) -> Iterator[Finding]:
    """`source` and `target` are samples of the two cohorts' inputs, and `cohort` is the target's."""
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
            yield _stop(name, _in_units(name, *units), "", entry)
            continue
        values = source.numbers(name), target.numbers(name)
        if min(map(len, values)):
            yield from _other_scale(patients, name, values, known[0].get(name), known[1].get(name))


def _other_scale(
    patients: SourcePatients,
    name: str,
    values: tuple[np.ndarray, np.ndarray],
    theirs: VariableUnit | None,
    ours: VariableUnit | None,
) -> Iterator[Finding]:
    """`values` are the source's and the target's. `theirs` and `ours` are their units, for a known variable."""
    one_file = patients.settings.cohort is None
    source, target = map(Profile.of, values)
    medians = float(np.median(values[0])), float(np.median(values[1]))
    evidence = f"The medians are {medians[0]:.4g} in the source and {medians[1]:.4g} in the target."

    conversions: Conversions = {}
    if theirs and ours:
        possible = ([side.unit] if side.unit else list(side.variable.units) for side in (theirs, ours))
        conversions = possible_conversions(ours.variable, *possible)
    both_known = bool(theirs and theirs.unit and ours and ours.unit)
    # Two units that are known to differ need no evidence from the spread of the values.
    units = fitting_units(*medians, conversions) if both_known else ()
    found = Rescaling("unit", units) if units else rescaling(target, source, ANY_COHORTS, conversions)

    if found is None:
        return
    if found.units and ours:
        yield _convertible(patients, name, ours, found.units[0], evidence)
    elif found.sign == "factor":
        public = f"'{name}' is on different scales in source and target, as if its units differed."
        advice = "Convert it in the file" + ("" if one_file else " or give its `scale` under [source.cohort.match]")
        yield _stop(name, public, evidence, advice=f"{advice}.")
    elif not (one_file or both_known) and name in patients.dataset.inputs.stays:
        # In one file or one unit, patients may well differ that much: the source may be the children.
        assert source.deciles and target.deciles
        ranges = *source.deciles, *target.deciles
        yield Finding(
            True,
            f"The usual values of '{name}' in source and target do not overlap, as if its units differed.",
            "They are {:.4g} to {:.4g} in the source, and {:.4g} to {:.4g} in the target.".format(*ranges),
            "If so, give its `scale` and `offset` under [source.cohort.match].",
            name,
            (leave_out(name), trust(name, label="The patients differ that much")),
            "mismatch",
        )


def _in_units(name: str, source: str, target: str) -> str:
    return f"'{name}' is in different units: {source} in the source and {target} in the target."


def _as_written(tables: Tables, name: str) -> str:
    """The unit that most of these stays had in the file."""
    measured = tables.stays[name].notna().to_numpy() if name in tables.stays else tables.per_stay(name, np.add)[1] > 0
    ids = tables.stays.index[measured]
    foreign = (unit for unit, stays in tables.converted[name].items() if ids.isin(stays).sum() > len(ids) / 2)
    return next(foreign, tables.units[name])


def _convertible(
    patients: SourcePatients, name: str, reading: VariableUnit, units: tuple[str, str], evidence: str
) -> Finding:
    source, public = patients.settings, _in_units(name, *units)
    if not source.cohort:
        entry: dict = {"convert": {name: {"where": source.where, "unit": units[0], "to": units[1]}}}
        return _stop(name, public, evidence, entry)
    scale, offset = conversion(reading.variable, units[0], reading.variable, units[1])
    own = _own_name(patients.dataset, name)
    if own in source.cohort.match and source.cohort.match[own].converts:
        return _stop(name, public, evidence, advice="Correct its `scale` under [source.cohort.match].")
    entry = {"match": {own: {"to": name, "scale": scale} | ({"offset": offset} if offset else {})}}
    return _stop(name, public, evidence, entry, "source.cohort")


def _own_name(borrowed: Dataset, name: str) -> str:
    """What the source cohort calls a variable of the target."""
    matched = [own for own, match in borrowed.cohort.match.items() if match.to.casefold() == name.casefold()]
    return matched[0] if matched else borrowed.tables.find(name)


def _stop(
    name: str,
    public: str,
    evidence: str,
    conversion: dict | None = None,
    table: StudyTable = "cohort",
    advice: str = "",
) -> Finding:
    convert = [Remedy("Convert", conversion, table=table)] if conversion else []
    return Finding(True, public, evidence, advice, name, (*convert, leave_out(name), trust(name)), "mismatch")


def other_codes(borrowed: Dataset, source: Tables, target: Tables) -> Iterator[Finding]:
    """Variables that share a name but not their values: bands and millimetres, or sex as 0/1 and as 1/2."""
    advice = "If they mean the same, give the source's `values` under [source.cohort.match]."
    for name in filter(set(source.variables).__contains__, target.variables):
        numeric = source.is_numeric(name), target.is_numeric(name)
        if all(numeric) and (name not in source.stays or source.stays[name].nunique() != 2):
            continue
        theirs, ours = (categories(tables, name) for tables in (source, target))
        if not (theirs and ours):
            continue
        examples = [", ".join(values[:: 1 + len(values) // 5]) for values in (theirs, ours)]
        evidence = f"The source has values such as {examples[0]}, and the target {examples[1]}."
        if numeric[0] != numeric[1]:
            kinds = ["numbers" if each else "categories" for each in numeric]
            public = f"'{name}' holds {kinds[0]} in the source but {kinds[1]} in the target, so nothing carries over."
            if numeric[1] and (values := _typical_of_bands(theirs, target.numbers(name))):
                entry = {"match": {_own_name(borrowed, name): {"to": name, "values": values}}}
                yield _stop(name, public, evidence, entry, "source.cohort")
            else:
                yield _stop(name, public, evidence, advice=advice)
        elif (len(ours) == 2 and theirs != ours) if all(numeric) else not set(theirs) & set(ours):
            finding = _stop(name, f"Source and target use different values for '{name}'.", evidence, advice=advice)
            # Wards and the like have names of their own in each hospital.
            yield replace(finding, stops=len(theirs) == len(ours) > 1)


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


def unconfirmed_matches(borrowed: Dataset, local: Dataset, source: Tables, target: Tables) -> Iterator[Finding]:
    """Target variables that the source cohort seems to have under another name."""
    cohort, tables = borrowed.cohort, borrowed.tables.sample(len(source))
    ours = casefolded(local.tables.variables)
    if strays := [match.to for match in cohort.match.values() if match.to.casefold() not in ours]:
        yield Finding(
            False, f"The source's matches to {listed(strays)} are not used, as the target has no such column."
        )
    used = set(source.variables)
    unused = set(cohort.predictors(tables)) - set(cohort.match) - used
    wanted = expected(target.predictors(set(target.variables) - used, target.window_hours))
    matches = propose(tables.predictors(unused, source.window_hours), wanted).matches
    if matches := {name: match for name, match in matches.items() if name.casefold() != match.to.casefold()}:
        lines = (
            toml_line(name, match.confirmed().model_dump(exclude_defaults=True)) for name, match in matches.items()
        )
        yield Finding(
            False,
            f"The source seems to have {listed(dict.fromkeys(m.to for m in matches.values()))} under other names, "
            "which are not used until confirmed.",
            advice="To confirm, add under [source.cohort.match]:\n    " + "\n    ".join(lines),
        )
