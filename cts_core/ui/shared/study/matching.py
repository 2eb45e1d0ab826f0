"""Confirming how a source cohort's columns and units correspond to the target's."""

import numpy as np
import pandas as pd
import streamlit as st

from cts_core.checks.comparison import SAME_HOSPITAL, UNKNOWN_UNIT, rescaling, round_conversion
from cts_core.checks.profile import Profile
from cts_core.data.cohort import Cohort
from cts_core.data.conversions import formula
from cts_core.data.dictionary import conversion
from cts_core.data.matching import categories, expected, propose, typical_values
from cts_core.data.recoding import Match
from cts_core.data.tables import Tables
from cts_core.data.units import OTHER, known_units
from cts_core.messages import Column, Listing, Message
from cts_core.rounding import plain
from cts_core.ui.shared.choices import forget, recall, remember, sticky
from cts_core.ui.shared.numbers import number_field
from cts_core.ui.shared.text import explained, literal
from cts_core.ui.shared.widgets import table

_SAMPLE = 2000
"""So many stays of each cohort are enough to propose matches, and keep the form quick."""
_MOST_CATEGORIES = 12
"""Two columns with no more values than this are matched value by value."""


def matching_form(source: Cohort, source_tables: Tables, target: Cohort, target_tables: Tables, key: str) -> Cohort:
    """The source cohort with the user's decisions: confirmed matches in `match`, and rejected columns in `ignore`.

    It differs from `source` only in the redraw that follows a click.
    """
    rejected = [name for name in recall(f"{key}:rejected", []) if name in source.ignore]
    offered = source.with_(ignore=[name for name in source.ignore if name not in rejected])
    theirs = _predictors(offered, source_tables, offered.window_hours or target.window_hours)
    ours = _predictors(target, target_tables, target.window_hours)
    confirmed = {name: match for name, match in source.match.items() if match.to in ours.variables}

    def decided(match: dict[str, Match], rejected: list[str]) -> Cohort:
        remember(f"{key}:rejected", rejected)
        forget(f"{key}:draft")
        return offered.with_(match=match, ignore=[*offered.ignore, *rejected])

    with explained():
        pending = _show_proposal(theirs.predictors(set(theirs.variables) - set(rejected)), ours, confirmed)
        if pending:
            look = {"placeholder": "None", "wrap": True}
            wrong = sticky(st.multiselect, "Wrong matches, if any", list(pending), [], f"{key}:draft:wrong", **look)
            if st.button("Confirm these matches", type="primary", key=f"{key}:confirm"):
                right = {name: match for name, match in pending.items() if name not in wrong}
                return decided(source.match | right, [*rejected, *wrong])

    with st.expander("Match two columns yourself, or undo a match"), explained():
        added = _manual_match(theirs, ours, f"{key}:draft")
        if added:
            name, match = added
            others = {other: earlier for other, earlier in source.match.items() if earlier.to != match.to}
            return decided(others | {name: match}, [other for other in rejected if other != name])
        undone = _undone(confirmed, rejected, key)
        if undone:
            others = {name: match for name, match in source.match.items() if name != undone}
            return decided(others, [name for name in rejected if name != undone])
    return source


def _predictors(cohort: Cohort, tables: Tables, hour: float | None) -> Tables:
    """A sample of the cohort's predictors, as known at this hour."""
    return tables.sample(_SAMPLE).at_hour(hour).predictors(cohort.predictors(tables))


def _show_proposal(theirs: Tables, ours: Tables, confirmed: dict[str, Match]) -> dict[str, Match]:
    """Show how the columns correspond, and return the matches that the user has yet to confirm."""
    proposal = propose(theirs, expected(ours), confirmed)
    matches = {name: match.confirmed() for name, match in proposal.matches.items()}
    pending = {name: match for name, match in matches.items() if name not in confirmed and _changes(name, match)}
    n_shared = len({match.to for name, match in matches.items() if name not in pending})
    summary = f"**{n_shared} of your {len(ours.variables)} predictors** are in the source."
    if pending:
        summary += f" {len(pending)} more may be, under another name or unit: please check."
    st.markdown(summary)

    listed = pending | {name: match for name, match in matches.items() if name in confirmed}
    rows = [
        {
            "In the source": name,
            "In your cohort": match.to,
            "Typical there": _typical(theirs, name),
            "Typical here": _typical(ours, match.to),
            "Conversion": _conversion(match, theirs.units.get(name), ours.units.get(match.to)),
            "State": "to confirm" if name in pending else "confirmed",
        }
        for name, match in listed.items()
    ]
    if rows:
        table(pd.DataFrame(rows))
    uncoded = list(proposal.uncoded.values())
    if uncoded:
        template = "In the source under other codes: {names}. You will be asked what they mean."
        st.caption(literal(Message(template, names=Listing(map(Column, uncoded)))))
    lacking = [name for name in proposal.missing if name not in uncoded]
    if lacking:
        template = "Not found in the source: {names}. You can match them yourself below."
        st.caption(literal(Message(template, names=Listing(map(Column, lacking), most=20))))
    return pending


def _undone(confirmed: dict[str, Match], rejected: list[str], key: str) -> str | None:
    """The source's column whose match or rejection the user has just undone, if any."""
    labels = {name: f"{name} → {match.to}" for name, match in confirmed.items()}
    labels |= {name: f"{name} (rejected)" for name in rejected}
    if not labels:
        return None
    name = st.selectbox("Undo a decision", list(labels), None, labels.__getitem__, key=f"{key}:undo:{list(labels)}")
    return name if st.button("Undo it", disabled=name is None, key=f"{key}:undo") else None


def _changes(name: str, match: Match) -> bool:
    """Whether the match renames, converts or recodes the column, and so needs the user's confirmation."""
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
    one = known_units(theirs).get(name)
    other = known_units(ours).get(to)
    if one and one.unit and other and other.unit and one.variable.quantity == other.variable.quantity:
        return conversion(one.variable, one.unit, other.variable, other.unit)
    return 1.0, 0.0


def _compare(theirs: np.ndarray, ours: np.ndarray, match: Match) -> None:
    """Say what the match makes of the source's numbers, and warn if that is not the target's scale."""
    if not (len(theirs) and len(ours)):
        return
    converted = theirs * match.scale + match.offset
    medians = (
        f"The source's median would be {plain(np.median(converted), 4)}, and yours is {plain(np.median(ours), 4)}."
    )
    if not rescaling(Profile.of(ours), Profile.of(converted), UNKNOWN_UNIT):
        st.caption(medians)
        return
    line = round_conversion(np.median(theirs), np.median(ours), SAME_HOSPITAL)
    hint = f" {formula(*line)} would bring them together." if line else ""
    st.warning(literal(f"{medians} Are they in different units?{hint}"), icon=":material/help:")


def _manual_match(theirs: Tables, ours: Tables, key: str) -> tuple[str, Match] | None:
    """The source's column and its match, if the user has just added one."""
    first, second = st.columns(2)
    with first:
        name = sticky(st.selectbox, "In the source", theirs.variables, None, f"{key}:from")
    with second:
        to = sticky(st.selectbox, "In your cohort", ours.variables, None, f"{key}:to")
    if name is None or to is None:
        return None
    first.caption(literal(f"Typical: {_typical(theirs, name)}"))
    second.caption(literal(f"Typical: {_typical(ours, to)}"))

    pair_key = f"{key}:{name}:{to}"
    if max(len(categories(theirs, name)), len(categories(ours, to))) <= _MOST_CATEGORIES:
        match = _ask_recoding(theirs, name, ours, to, pair_key)
        is_ready = bool(match.values)
    elif theirs.is_numeric(name) != ours.is_numeric(to):
        st.caption("One holds numbers and the other text, so they cannot be matched.")
        return None
    else:
        match = _ask_conversion(theirs, name, ours, to, pair_key) if ours.is_numeric(to) else Match(to=to)
        is_ready = match.scale != 0
    if (name in theirs.stays) != (to in ours.stays):
        match = match.with_(series=to not in ours.stays)
    if st.button("Add this match", disabled=not is_ready, key=f"{key}:add"):
        return name, match.confirmed()
    return None


def _ask_recoding(theirs: Tables, name: str, ours: Tables, to: str, key: str) -> Match:
    options = categories(ours, to)
    values = {}
    for old in categories(theirs, name):
        new = sticky(st.selectbox, literal(f"{old} becomes"), options, None, f"{key}:value:{old}")
        if new:
            values[old] = float(new) if ours.is_numeric(to) else new
    return Match(to=to, values=values)


def _ask_conversion(theirs: Tables, name: str, ours: Tables, to: str, key: str) -> Match:
    scale, offset = _known_conversion(theirs, name, ours, to)
    with st.container(horizontal=True):
        scale = number_field("Multiply by", scale, f"{key}:scale", required=True)
        offset = number_field("then add", offset, f"{key}:offset", required=True)
    match = Match(to=to, scale=scale, offset=offset)
    _compare(theirs.numbers(name), ours.numbers(to), match)
    return match
