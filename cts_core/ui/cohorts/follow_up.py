"""The part of the outcome's sentence that defines a time to an event."""

from typing import Any

import streamlit as st

from cts_core.data.follow_up import UNITS
from cts_core.data.matching import categories
from cts_core.data.tables import Tables
from cts_core.errors import InputError
from cts_core.messages import Message
from cts_core.outcomes import Outcome
from cts_core.report.incidence import incidence
from cts_core.ui.shared.widgets import show

_UNITS = ["days", "weeks", "months", "years", "hours"]
_MAX_STATUSES = 12
_EVENT = "Follow-up ends at", "with the status in", "where the event is"
_COMPETING = "Its follow-up ends at", "with its status in", "where that event is"


def fields(tables: Tables, _: list[str], key: str) -> tuple[dict[str, Any] | None, str]:
    """The definition's keys (None until enough is chosen), and a name to suggest."""
    if not (entry := _timed(tables, _EVENT, key)):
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
    entry["competing"] = _competing(tables, entry, key)
    if not (horizon and counted_in and entry.get("since", True)) or None in entry["competing"]:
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


def _timed(tables: Tables, labels: tuple[str, str, str], key: str) -> dict[str, Any] | None:
    stays, (first, second, third) = tables.stays, st.columns(3)
    times = [name for name in stays if stays[name].dtype.kind in "fM" and stays[name].nunique() > 2]
    about = "The time or date of the event or, for everyone else, of the last contact."
    column = first.selectbox(labels[0], times, None, help=about, key=f"{key}:column")
    statuses = [name for name in stays if 1 < stays[name].nunique() <= _MAX_STATUSES and name != column]
    status = second.selectbox(labels[1], statuses, None, key=f"{key}:status")
    if not (column and status):
        return None
    about = "Any other status is censored: the patient had no event up to then, and later is not known."
    values = third.multiselect(labels[2], categories(tables, status), help=about, key=f"{key}:is:{status}")
    return {"column": column, "status": status, "values": values} if values else None


def _competing(tables: Tables, entry: dict[str, Any], key: str) -> list[Any]:
    """Statuses, and an event with its own columns. That is None until it is complete."""
    others = [value for value in categories(tables, entry["status"]) if value not in entry["values"]]
    about = "What rules the event out, such as death from another cause. It is not the same as being lost to follow-up."
    found: list[Any] = []
    if len(others) > 1:
        found += st.multiselect(
            "Competing events", others, help=about, placeholder="None", key=f"{key}:rivals:{others}"
        )
    if st.toggle("A competing event has columns of its own", help=about, key=f"{key}:separate"):
        found.append(_timed(tables, _COMPETING, f"{key}:rival"))
    return found
