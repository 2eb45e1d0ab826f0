"""Confirming how a source cohort's columns and units correspond to the target's."""

import numpy as np
import pandas as pd
import streamlit as st

from cts_core.checks.comparison import SAME_HOSPITAL, UNKNOWN_UNIT, rescaling, round_conversion
from cts_core.checks.profile import Profile
from cts_core.data.cohort import Cohort
from cts_core.data.dictionary import conversion
from cts_core.data.matching import categories, expected, formula, propose, typical_values
from cts_core.data.recoding import Match
from cts_core.data.tables import Tables
from cts_core.data.units import OTHER, known_units
from cts_core.messages import Column, Listing, Message
from cts_core.ui.shared.choices import recall, remember
from cts_core.ui.shared.text import explained, literal
from cts_core.ui.shared.widgets import table

_SAMPLE = 2000


def matching_form(source: Cohort, source_tables: Tables, target: Cohort, target_tables: Tables, key: str) -> Cohort:
    """The source cohort for this pair: `match` has what the user confirmed, and `ignore` also what they rejected.

    It changes only on a click."""
    rejected = [name for name in recall(f"{key}:rejected", []) if name in source.ignore]
    offered = source.with_(ignore=[name for name in source.ignore if name not in rejected])
    theirs, ours = (
        tables.sample(_SAMPLE).at_hour(cohort.window_hours or target.window_hours).predictors(cohort.predictors(tables))
        for cohort, tables in ((offered, source_tables), (target, target_tables))
    )
    confirmed = {name: match for name, match in source.match.items() if match.to in ours.variables}

    def decided(match: dict[str, Match], rejected: list[str]) -> Cohort:
        remember(f"{key}:rejected", rejected)
        return offered.with_(match=match, ignore=[*offered.ignore, *rejected])

    with explained():
        usable = theirs.predictors(set(theirs.variables) - set(rejected))
        proposal = propose(usable, expected(ours), confirmed)
        matches = {name: match.confirmed() for name, match in proposal.matches.items()}
        pending = [name for name, match in matches.items() if name not in confirmed and _changes(name, match)]
        found = len({match.to for name, match in matches.items() if name not in pending})
        st.markdown(
            f"**{found} of your {len(ours.variables)} predictors** are in the source."
            + (f" {len(pending)} more may be, under another name or unit: please check." if pending else "")
        )
        rows = [
            {
                "In the source": name,
                "In your cohort": match.to,
                "Typical there": _typical(theirs, name),
                "Typical here": _typical(ours, match.to),
                "Conversion": _conversion(match, theirs.units.get(name), ours.units.get(match.to)),
                "State": "to confirm" if name in pending else "confirmed",
            }
            for name, match in sorted(matches.items(), key=lambda item: item[0] not in pending)
            if name in pending or name in confirmed
        ]
        if rows:
            table(pd.DataFrame(rows))
        if uncoded := list(proposal.uncoded.values()):
            template = "In the source under other codes: {names}. You will be asked what they mean."
            st.caption(literal(Message(template, names=Listing(map(Column, uncoded)))))
        if lacking := [name for name in proposal.missing if name not in uncoded]:
            template = "Not found in the source: {names}. You can match them yourself below."
            st.caption(literal(Message(template, names=Listing(map(Column, lacking), most=20))))
        if pending:
            wrong = st.multiselect("Wrong matches, if any", pending, placeholder="None", key=f"{key}:wrong:{pending}")
            if st.button("Confirm these matches", type="primary", key=f"{key}:confirm"):
                right = {name: matches[name] for name in pending if name not in wrong}
                return decided(source.match | right, [*rejected, *wrong])

    with st.expander("Match two columns yourself, or undo a match"):
        if entry := _own_match(theirs, ours, key):
            ((name, match),) = entry.items()
            kept = {other: each for other, each in source.match.items() if each.to != match.to}
            return decided(kept | entry, [other for other in rejected if other != name])
        labels = {name: f"{name} → {match.to}" for name, match in confirmed.items()}
        labels |= {name: f"{name} (rejected)" for name in rejected}
        if labels:
            undone = st.selectbox(
                "Undo a decision", list(labels), None, labels.__getitem__, key=f"{key}:undo:{list(labels)}"
            )
            if st.button("Undo it", disabled=undone is None, key=f"{key}:undo"):
                kept = {name: match for name, match in source.match.items() if name != undone}
                return decided(kept, [name for name in rejected if name != undone])
    return source


def _changes(name: str, match: Match) -> bool:
    recodes = any(str(new).casefold() != old.casefold() for old, new in match.values.items())
    return name.casefold() != match.to.casefold() or match.converts or recodes or match.series is not None


def _conversion(match: Match, unit: str | None, to_unit: str | None) -> str:
    if match.values:
        return ", ".join(f"{old} → {new}" for old, new in match.values.items())
    if not match.converts:
        return ""
    steps = formula(match.scale, match.offset)
    return f"{unit} → {to_unit} ({steps})" if unit and to_unit else steps


def _typical(tables: Tables, name: str) -> str:
    unit = tables.units.get(name)
    return typical_values(tables, name, None if unit == OTHER else unit)


def _known_conversion(theirs: Tables, name: str, ours: Tables, to: str) -> tuple[float, float]:
    """The scale and offset between two columns of one quantity, if both their units are known."""
    one, other = known_units(theirs).get(name), known_units(ours).get(to)
    if one and one.unit and other and other.unit and one.variable.quantity == other.variable.quantity:
        return conversion(one.variable, one.unit, other.variable, other.unit)
    return 1.0, 0.0


def _compare(theirs: np.ndarray, ours: np.ndarray, match: Match) -> None:
    """Say what the match makes of the source's numbers, and warn if that is not the target's scale."""
    if not (len(theirs) and len(ours)):
        return
    converted = theirs * match.scale + match.offset
    medians = f"The source's median would be {np.median(converted):.4g}, and yours is {np.median(ours):.4g}."
    if not rescaling(Profile.of(ours), Profile.of(converted), UNKNOWN_UNIT):
        st.caption(medians)
        return
    line = round_conversion(np.median(theirs), np.median(ours), SAME_HOSPITAL)
    hint = f" {formula(*line)} would bring them together." if line else ""
    st.warning(literal(f"{medians} Are they in different units?{hint}"), icon=":material/help:")


def _own_match(theirs: Tables, ours: Tables, key: str) -> dict[str, Match]:
    first, second = st.columns(2)
    name = first.selectbox("In the source", theirs.variables, None, key=f"{key}:from")
    to = second.selectbox("In your cohort", ours.variables, None, key=f"{key}:to")
    if name is None or to is None:
        return {}
    first.caption(literal(f"Typical: {_typical(theirs, name)}"))
    second.caption(literal(f"Typical: {_typical(ours, to)}"))
    old, new, pair = categories(theirs, name), categories(ours, to), f"{key}:{name}:{to}"
    if max(len(old), len(new)) <= 12:
        chosen = {value: st.selectbox(literal(f"{value} becomes"), new, None, key=f"{pair}:{value}") for value in old}
        values = {value: float(each) if ours.is_numeric(to) else each for value, each in chosen.items() if each}
        match, ready = Match(to=to, values=values), bool(values)
    elif (numeric := theirs.is_numeric(name)) != ours.is_numeric(to):
        st.caption("One holds numbers and the other text, so they cannot be matched.")
        return {}
    else:
        scale, offset = _known_conversion(theirs, name, ours, to)
        scale = first.number_input("Multiply by", value=scale, format="%g", disabled=not numeric, key=f"{pair}:scale")
        offset = second.number_input("then add", value=offset, format="%g", disabled=not numeric, key=f"{pair}:offset")
        match, ready = Match(to=to, scale=scale, offset=offset), scale != 0
        if numeric:
            _compare(theirs.numbers(name), ours.numbers(to), match)
    if (name in theirs.stays) != (to in ours.stays):
        match = match.with_(series=to not in ours.stays)
    return {name: match.confirmed()} if st.button("Add this match", disabled=not ready, key=f"{key}:add") else {}
