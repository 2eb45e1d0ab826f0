"""The part of the equation's form that asks for its horizon, its flags and the patients it is meant for."""

import streamlit as st

from cts_core.data.follow_up import UNITS
from cts_core.models.equation import Equation
from cts_core.ui.shared.choices import kept, sticky
from cts_core.ui.shared.study.steps import Keys, Unfinished
from cts_core.ui.shared.text import literal

_NUMBER = {"format": "%g", "width": 170, "value": None}


def ask_scope(equation: Equation, earlier: Equation | None, key: str) -> Equation:
    """The equation with the user's answers, which start as its own or those of the `earlier` one."""
    start = earlier or equation
    timed = equation if equation.horizon else start
    names = equation.term_names
    keys: Keys = {}
    st.caption("What the paper says about it:")
    with st.container(horizontal=True):
        if equation.outcome_link.is_risk:
            about = "As in “10-year risk”. Leave it empty for a risk without a time, such as death in hospital."
            horizon = kept(
                st.number_input, "Its risk is within", timed.horizon, f"{key}:horizon", help=about, **_NUMBER
            )
            unit = sticky(st.selectbox, "Unit of time", list(UNITS), timed.unit, f"{key}:unit", width=130)
            keys |= {"horizon": horizon, "unit": unit} if horizon else {}
        about = "Their columns must hold a yes or a no. You will be asked what any other value means."
        flags = [name for name in names if name in start.flags or name in equation.flags]
        look = {"help": about, "placeholder": "None", "width": 400}
        keys["flags"] = sticky(st.multiselect, "Variables that are yes or no", names, flags, f"{key}:flags", **look)
    with st.container(horizontal=True):
        about = "A condition on its variables or your columns. Other patients are counted out, and get no risk."
        look = {"help": about, "placeholder": 'Everyone. Or write, say: sex == "F"', "width": 316}
        condition = kept(st.text_input, "It applies to", start.applies_to or "", f"{key}:applies to", **look)
        keys["applies_to"] = condition.strip()
        about = "Such as ages 40 to 79. Patients outside a range are counted out, and get no risk."
        look = {"help": about, "placeholder": "None", "width": 400}
        options = [name for name in dict.fromkeys([*names, *start.ranges]) if name not in keys["flags"]]
        limited = [name for name in start.ranges if name in options]
        limited = sticky(st.multiselect, "Variables with a stated range", options, limited, f"{key}:ranges", **look)
    ranges = {name: _range(name, start.ranges.get(name), f"{key}:range:{name}") for name in limited}
    for name, limits in ranges.items():
        if None in limits:
            raise Unfinished(f"Enter both ends of the range of “{name}”, in the equation's unit.")
    keys["ranges"] = ranges
    # What the pasted table proposed must not come back once the user has taken it out.
    others = {name: value for name, value in equation.as_written().items() if name not in ("horizon", "unit", "flags")}
    return Equation.parse(others | {name: value for name, value in keys.items() if value}, "the equation")


def _range(name: str, start: tuple[float, float] | None, key: str) -> tuple[float | None, float | None]:
    low, high = start or (None, None)
    with st.container(horizontal=True):
        low = kept(st.number_input, literal(f"Lowest {name}"), low, f"{key}:low", **_NUMBER)
        high = kept(st.number_input, literal(f"Highest {name}"), high, f"{key}:high", **_NUMBER)
    return low, high
