"""The part of the outcome's sentence that defines a time to an event."""

from typing import Any, NamedTuple

import streamlit as st

from cts_core.data.follow_up import UNITS
from cts_core.data.outcomes import MOST_VALUES, meaning, value_counts, with_counts
from cts_core.data.statuses import BLANK, is_inverted
from cts_core.data.tables import Tables
from cts_core.errors import InputError
from cts_core.messages import Column, Message
from cts_core.outcomes import Outcome
from cts_core.report.incidence import incidence
from cts_core.ui.shared.text import literal
from cts_core.ui.shared.widgets import show
from cts_core.wording import joined

_UNITS = ["days", "weeks", "months", "years", "hours"]
_ABOUT_COMPETING = (
    "What rules the event out, such as death from another cause. It is not the same as being lost to follow-up."
)
_ABOUT_ENTRY = (
    "Delayed entry, as when follow-up counts from diagnosis but patients joined a registry later. "
    "Those who had the event first never joined, so the risk would come out too low."
)


class _Labels(NamedTuple):
    time: str
    status: str
    event: str
    censored: str


_EVENT = _Labels("Follow-up ends at", "with the status in", "where the event is", "Censored: no event by then")
_COMPETING = _Labels("Its follow-up ends at", "with its status in", "where that event is", "It had not happened where")


def fields(tables: Tables, _: list[str], key: str) -> tuple[dict[str, Any] | None, str]:
    """The definition's keys (None until enough is chosen), and a name to suggest."""
    if not (entry := _timed(tables, _EVENT, key, may_compete=True)):
        return None, ""
    first, second, third = st.columns(3)
    counted_in: str | None
    if tables.stays[entry["column"]].dtype.kind == "M":
        dates = [name for name in tables.stays if tables.stays[name].dtype.kind == "M" and name != entry["column"]]
        entry["since"], counted_in = first.selectbox("counted from", dates, None, key=f"{key}:since"), "days"
    else:
        # No default: days taken for months would give a confident wrong risk.
        counted_in = first.selectbox("which is counted in", _UNITS, None, key=f"{key}:unit")
    horizon = second.number_input("Predict the risk within", 0.01, value=None, step=1.0, format="%g", key=f"{key}:by")
    unit = third.selectbox("Unit of that time", _UNITS, _UNITS.index("years"), key=f"{key}:horizon unit")
    if st.toggle("Patients came under observation after follow-up had started", help=_ABOUT_ENTRY, key=f"{key}:late"):
        kind = tables.stays[entry["column"]].dtype.kind
        alike = [name for name in tables.stays if tables.stays[name].dtype.kind == kind and name not in entry.values()]
        entry["entry"] = st.selectbox("They were observed from", alike, None, key=f"{key}:entry", width=320)
    if st.toggle("A competing event has columns of its own", help=_ABOUT_COMPETING, key=f"{key}:separate"):
        entry["competing"].append(_timed(tables, _COMPETING, f"{key}:rival"))
    if (
        not (horizon and counted_in and entry.get("since", True) and entry.get("entry", True))
        or None in entry["competing"]
    ):
        return None, ""
    counted_in = unit if "since" in entry else counted_in
    entry |= {"unit": counted_in, "horizon": round(horizon * UNITS[unit] / UNITS[counted_in], 9)}
    return entry, f"{entry['status']} within {horizon:g} {unit}"


def preview(outcome: Outcome | None) -> None:
    """The cumulative incidence of an outcome that has one, or a refusal if too few are followed."""
    if outcome and len(curve := outcome.incidence()):
        if problem := outcome.problem():
            raise InputError(Message("This outcome {problem}.", problem=problem))
        show(incidence(curve))


def _timed(tables: Tables, labels: _Labels, key: str, may_compete: bool = False) -> dict[str, Any] | None:
    """A time and a status. It is None until every value of the status has a meaning."""
    stays, (first, second, third) = tables.stays, st.columns(3)
    times = [name for name in stays if stays[name].dtype.kind in "fM" and stays[name].nunique() > 2]
    about = "The time or date of the event or, for everyone else, of the last contact."
    column = first.selectbox(labels.time, times, None, help=about, key=f"{key}:column")
    coded = [name for name in stays if 1 <= stays[name].nunique() <= MOST_VALUES and name != column]
    status = second.selectbox(labels.status, coded, None, key=f"{key}:status")
    if not (column and status):
        return None
    key = f"{key}:{status}"
    counts = value_counts(stays[status])
    st.caption(literal(Message("{status} has {counts}.", status=Column(status), counts=with_counts(stays[status]))))
    if not (values := third.multiselect(labels.event, list(counts), key=f"{key}:is")):
        return None
    entry: dict[str, Any] = {"column": column, "status": status, "values": values}
    others = [value for value in counts if value not in values]
    left, right = st.columns(2)
    if may_compete:
        look: dict[str, Any] = {"help": _ABOUT_COMPETING, "placeholder": "None", "key": f"{key}:rivals:{others}"}
        entry["competing"] = right.multiselect("Competing events", others, **look) if len(others) > 1 else []
        others = [value for value in others if value not in entry["competing"]]
    doubtful = is_inverted(status) and list(map(meaning, values)) == ["1"]
    blank = [BLANK] if stays[status].isna().any() else []
    entry["censored"] = left.multiselect(
        labels.censored,
        others + blank,
        others if len(others) == 1 and not doubtful else [],
        format_func=lambda value: value or "(blank)",
        help="The patient had no event up to then, and later is not known.",
        key=f"{key}:censored:{others}:{doubtful}",
    )
    if unstated := [value for value in others if value not in entry["censored"]]:
        warning = f"By its name, {values[0]} in {status} may mean that there was no event. " if doubtful else ""
        st.info(literal(f"{warning}Say what {joined(unstated)} means: the event, a competing event, or censored."))
        return None
    return entry
