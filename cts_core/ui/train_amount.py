"""The Train page's choices of how the models are tested, and of how much local data they learn from."""

import re
from dataclasses import replace

import numpy as np
import streamlit as st

from cts_core.errors import InputError
from cts_core.report.exhibit import percent
from cts_core.studies.design import Design
from cts_core.studies.study import Protocol
from cts_core.ui.choices import kept, recall, remember, showing, sticky
from cts_core.ui.forms import form
from cts_core.ui.runs import FRACTION_HELP
from cts_core.ui.text import headcount
from cts_core.ui.train_choices import Choices, Keys

_FEWEST_STAYS = 20
_TESTING = {
    "holdout": "On patients set aside",
    "k-fold": "On every patient in turn (cross-validation)",
    "chosen": "On certain patients",
}


def protocol_form(start: Protocol, local: Choices, periods: Keys, key: str) -> Protocol:
    """`periods` has the keys that a study of drift has settled already."""
    division = periods or _division(start, local, key)
    size = [] if division.get("test_where") else ["folds" if division["kind"] == "k-fold" else "test_fraction"]
    return start.with_(**division, **form(Protocol, f"{key}:protocol", start.model_dump(), [*size, "repeats", "seed"]))


def typed_fractions(key: str) -> list[float]:
    """The shares that the user has typed, if any."""
    about = "Exactly these shares of your training patients are trained, in place of the usual ones."
    return parse_shares(kept(st.text_input, "Fractions", "", f"{key}:typed", help=about, placeholder="25%, 50%, 100%"))


def parse_shares(text: str) -> list[float]:
    """Read "25%, 50%", "25 50" or "0.25; 0.5". All are percentages if one has the sign or exceeds 1."""
    parts = re.findall(r"[^\s,;%]+", text)
    if all(re.fullmatch(r"\d*\.?\d+", part) for part in parts):
        numbers = [float(part) for part in parts]
        whole = 100 if "%" in text or max(numbers, default=0) > 1 else 1
        if all(0 < number <= whole for number in numbers):
            return sorted({round(number / whole, 10) for number in numbers})
    raise InputError("“Fractions”, under More settings, needs shares above 0 and up to 100%, such as 2.5%, 50%, 100%.")


def fractions_form(plan: Design, keep_all: bool, key: str) -> tuple[list[float], str]:
    """The planned fractions within the slider's range, and a sentence that says how many patients each is.

    Unless `keep_all`, the range starts at a fraction that leaves enough stays to learn from.
    """
    outcome, planned = next(iter(plan.target.outcomes.values())), plan.study.protocol.fractions
    pools = [outcome.values[split.pool] for split in plan.splits if len(split.test)]
    stays = np.mean([np.count_nonzero(~np.isnan(pool)) for pool in pools])
    events = np.mean([np.nansum(pool) for pool in pools]) if outcome.binary else np.nan
    enough = [each for each in planned if keep_all or each * stays >= _FEWEST_STAYS] or planned[-1:]
    key, usual = f"{key}:fractions:{planned}", (enough[0], enough[-1])
    low, high = showing(
        st.select_slider,
        ["Share of your training patients", sorted({*planned, *Protocol().fractions}), usual],
        tuple(recall(key, usual)),
        f"{key}:{usual}",
        lambda ends: remember(key, ends),
        format_func=percent,
        help=FRACTION_HELP,
    )
    fractions = sorted({low, high, *(each for each in planned if low <= each <= high)})
    sizes = "; ".join(f"**{percent(each)}** ({headcount(each * stays, each * events)})" for each in fractions)
    each_period = " in each period" if plan.study.protocol.kind == "by-period" else ""
    return fractions, f"To show what more patients would buy, every method learns{each_period} from about: {sizes}."


def _division(start: Protocol, local: Choices, key: str) -> Keys:
    default = "chosen" if start.test_where else "k-fold" if start.kind == "k-fold" else "holdout"
    about = "Cross-validation tests on everyone, which a small cohort needs, and takes longer."
    look = {"format_func": _TESTING.get, "horizontal": True, "help": about}
    kind = sticky(st.radio, "Test the models", list(_TESTING), default, f"{key}:kind", **look)
    if kind != "chosen":
        return {"kind": kind, "test_where": {}}
    with st.container(horizontal=True):
        tested = replace(local, key=f"{key}:tested").rows("Test patients", start.test_where, everyone=None)
    return {"kind": "holdout", "test_where": tested}
