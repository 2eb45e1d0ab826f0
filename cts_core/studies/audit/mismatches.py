"""Variables that source and target record in different units, or under different names."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from cts_core.data.dictionary import conversion
from cts_core.data.matching import categories, expected, propose
from cts_core.data.tables import Tables
from cts_core.data.units import OTHER, Reading, readings
from cts_core.studies.audit.findings import Finding, listed
from cts_core.studies.design import Design

_FEWEST = 10


def unit_mismatches(design: Design, source: Tables, target: Tables) -> Iterator[Finding]:
    """`source` and `target` are samples of the two sides' inputs."""
    assert design.study.source
    one_file = design.study.source.cohort is None
    declared = {target.find(name): unit for name, unit in design.study.cohort.units.items() if name in target.variables}
    # In one file the units were settled for all rows together, so each side is asked again.
    others = {name: unit for name, unit in declared.items() if unit == OTHER}
    known = [readings(replace(side, units=others) if one_file else side) for side in (source, target)]
    confirmed = {name.casefold() for name in design.study.cohort.units}
    theirs = set(source.variables)
    often = target.sizes.loc[lambda size: size >= _FEWEST].index
    for name in dict.fromkeys([*target.stays, *known[1], *often]):
        if name not in theirs or not (source.is_numeric(name) and target.is_numeric(name)):
            continue
        unconfirmed = one_file and name in target.converted and name.casefold() not in confirmed
        if unconfirmed and (units := (_as_written(source, name), _as_written(target, name)))[0] != units[1]:
            entry = {"units": {name: target.units[name]}}
            yield Finding(True, _in_units(name, *units), "", _advice("cohort", entry), name, entry)
            continue
        values = source.numbers(name), target.numbers(name)
        if min(map(len, values)) < (1 if name in known[0] and name in known[1] else _FEWEST):
            continue
        medians = float(np.median(values[0])), float(np.median(values[1]))
        evidence = f"The medians are {medians[0]:.4g} in the source and {medians[1]:.4g} in the target."
        if name in known[0] and name in known[1] and (pair := _units(known[0][name], known[1][name], *medians)):
            yield _convertible(design, name, known[1][name], pair, evidence)
        elif min(map(len, values)) >= _FEWEST and _scales_differ(*values):
            public = f"'{name}' is on different scales in source and target, as if its units differed."
            advice = "Convert it in the file" + " or give its `scale` under [source.cohort.match]" * (not one_file)
            yield Finding(True, public, evidence, f"{advice}, or add it to `ignore`.", name)


def _in_units(name: str, source: str, target: str) -> str:
    return f"'{name}' is in different units: {source} in the source and {target} in the target."


def _as_written(side: Tables, name: str) -> str:
    """The unit that most of this side's stays had in the file."""
    measured = side.stays[name].notna().to_numpy() if name in side.stays else side.per_stay(name, np.add)[1] > 0
    ids = side.stays.index[measured]
    foreign = (unit for unit, stays in side.converted[name].items() if ids.isin(stays).sum() > len(ids) / 2)
    return next(foreign, side.units[name])


def _units(source: Reading, target: Reading, source_median: float, target_median: float) -> tuple[str, str] | None:
    """Two different units in which the medians agree better than they do as they stand."""
    variable = target.variable
    if min(source_median, target_median) <= 0:
        return None

    def gap(pair: tuple[str, ...]) -> float:
        scale, offset = conversion(variable, pair[0], variable, pair[1])
        return abs(np.log(max(source_median * scale + offset, 1e-12) / target_median))

    best = min(product(*([side.unit] if side.unit else variable.units for side in (source, target))), key=gap)
    as_it_stands = gap((best[1], best[1]))
    if source.unit and target.unit:
        return (best[0], best[1]) if gap(best) < as_it_stands - 1e-6 else None
    return (best[0], best[1]) if gap(best) < np.log(1.5) and as_it_stands > np.log(2) else None


def _scales_differ(source: np.ndarray, target: np.ndarray) -> bool:
    """Positive measurements of one shape, of which one side's are many times the other's."""
    low, high = sorted((np.quantile(values, [0.1, 0.5, 0.9]) for values in (source, target)), key=lambda q: q[1])
    if min(low[0], high[0]) <= 0 or min(len(np.unique(source)), len(np.unique(target))) < 6:
        return False
    ratios = high / low
    return bool(ratios[1] >= 8 and ratios.max() / ratios.min() <= 3)


def _convertible(design: Design, name: str, reading: Reading, units: tuple[str, str], evidence: str) -> Finding:
    assert design.study.source
    source, public = design.study.source, _in_units(name, *units)
    if not source.cohort:
        entry: dict = {"convert": {name: {"where": source.where, "unit": units[0], "to": units[1]}}}
        return Finding(True, public, evidence, _advice("cohort", entry), name, entry)
    scale, offset = conversion(reading.variable, units[0], reading.variable, units[1])
    own = next((own for own, match in source.cohort.match.items() if match.to.casefold() == name.casefold()), name)
    if own in source.cohort.match and source.cohort.match[own].converts:
        return Finding(True, public, evidence, "Correct its `scale` under [source.cohort.match].", name)
    entry = {"match": {own: {"to": name, "scale": scale} | ({"offset": offset} if offset else {})}}
    return Finding(True, public, evidence, _advice("source.cohort", entry), name, entry)


def _advice(table: str, entry: dict[str, dict]) -> str:
    ((key, lines),) = entry.items()
    return f"To confirm the conversion, add under [{table}.{key}]: {toml_line(*next(iter(lines.items())))}"


def toml_line(key: str, value: object) -> str:
    quoted = key if key.isascii() and key.isidentifier() else json.dumps(key, ensure_ascii=False)
    if isinstance(value, dict):
        return f"{quoted} = {{ {', '.join(toml_line(*item) for item in value.items())} }}"
    return f"{quoted} = {json.dumps(value, ensure_ascii=False)}"


def other_codes(source: Tables, target: Tables) -> Iterator[Finding]:
    """Columns of categories or codes that share a name but not their values, such as sex 0/1 and 1/2."""
    differing = []
    for name in target.stays.columns.intersection(source.stays.columns):
        kinds = {side.is_numeric(name) for side in (source, target)}
        counts = {side.stays[name].nunique() for side in (source, target)}
        if 0 in counts or (kinds == {True} and counts != {2}):
            continue
        theirs, ours = (set(categories(side, name)) for side in (source, target))
        if len(kinds) == 2 or (theirs != ours if counts == {2} else not theirs & ours):
            differing.append(name)
    if differing:
        advice = "If they mean the same, give the source's `values` under [source.cohort.match]."
        yield Finding(False, f"Source and target use different values for {listed(differing)}.", advice=advice)


def unconfirmed_matches(design: Design, source: Tables, target: Tables) -> Iterator[Finding]:
    """Target variables that the source cohort seems to have under another name."""
    assert design.source
    cohort, tables = design.source.cohort, design.source.tables.sample(len(source))
    ours = {name.casefold() for name in design.target.tables.variables}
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
