"""The Train page's choices of patients, outcomes and predictors, for the target and for a source."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import pandas as pd
import streamlit as st

from cts_core.data.cohort import Cohort
from cts_core.data.names import after_the_fact, is_identifier, is_outcome_like
from cts_core.data.outcomes import outcome, spelling
from cts_core.data.tables import Tables
from cts_core.errors import InputError
from cts_core.ui.text import literal
from cts_core.ui.widgets import sticky

_MOST_GROUPS = 250
_MOST_CHIPS = 150


class Unfinished(Exception):
    """The form lacks a choice. The message says which."""


@dataclass(frozen=True)
class Choices:
    """Widgets over one cohort. They start at what an earlier study chose, and `key` keeps them apart."""

    cohort: Cohort
    tables: Tables
    key: str

    def rows(self, label: str, earlier: dict[str, list], everyone: str | None) -> dict[str, list]:
        """A `where`. `everyone` words the choice of all rows, if that is on offer."""
        stays = self.tables.stays
        columns = [
            name for name in stays if stays[name].dtype.kind != "M" and 1 < len(self.values(name)) <= _MOST_GROUPS
        ]
        columns.sort(key=lambda name: stays[name].dtype.kind == "f")
        options = [None, *columns]
        first = next((name for name in earlier if name in columns), None)
        left, right = st.columns(2)
        with left:
            column = sticky(
                st.selectbox,
                label,
                options,
                first,
                f"{self.key}:column",
                format_func=lambda name: f"By {name}" if name else everyone or "Choose a column",
            )
        if column is None and everyone:
            return {}
        if column is None:
            raise Unfinished(f"Choose the column that marks the {label.lower()}, such as the hospital or the year.")
        with right:
            before = [value for value in self.values(column) if value in map(spelling, earlier.get(column, []))]
            chosen = sticky(
                st.multiselect,
                f"{label}: {literal(column)} is",
                self.values(column),
                before,
                f"{self.key}:values:{column}",
            )
        if not chosen:
            raise Unfinished(f"Choose one or more values of {column}.")
        return {column: chosen}

    def values(self, column: str) -> list[str]:
        distinct = self.tables.stays[column].dropna().unique()
        return [spelling(value) for value in sorted(distinct[: _MOST_GROUPS + 1])]

    def outcomes(
        self, label: str, earlier: list[str], events: dict[str, Any], barred: Collection[str] = ()
    ) -> dict[str, Any]:
        """The `outcomes` and `event` of a target or source."""
        options = [name for name in self.possible_outcomes() if name not in barred]
        about = (
            "A column with two values is an event; other numbers are predicted as amounts. A blank leaves the stay out."
        )
        default = [name for name in earlier if name in options]
        chosen = sticky(st.multiselect, label, options, default, f"{self.key}:outcomes", help=about)
        if not chosen:
            raise Unfinished("Choose at least one outcome. One can also be defined on the Cohorts page.")
        named = {name: self._event(name, events.get(name)) for name in chosen if self._needs_event(name)}
        return {"outcomes": chosen, "event": named}

    def possible_outcomes(self) -> list[str]:
        """The likeliest first."""
        stays = self.tables.stays
        names = [name for name in stays if stays[name].dtype.kind == "f" or stays[name].nunique() == 2]
        return sorted(
            names,
            key=lambda name: (name not in self.cohort.outcomes, not is_outcome_like(name), not after_the_fact(name)),
        )

    def likeliest_outcome(self) -> list[str]:
        return [name for name in self.possible_outcomes()[:1] if name in self.cohort.outcomes or is_outcome_like(name)]

    def predictors(
        self, earlier: Cohort | None, barred: Collection[str], past: Collection[str]
    ) -> tuple[Cohort, list[str]]:
        """The cohort, ignoring what the user left out; and the predictors that remain.

        `past` is what other studies predicted or left out: it starts left out, like columns named as hindsight."""
        unrestricted = self.cohort.with_(ignore=[], variables=[])
        dates = self.tables.stays.select_dtypes("datetime").columns
        options = [name for name in unrestricted.predictors(self.tables) if name not in barred and name not in dates]
        wanted = set((earlier or self.cohort).predictors(self.tables))
        doubtful = (
            set()
            if earlier
            else {name for name in options if name in past or after_the_fact(name) or is_identifier(name)}
        )
        default = [name for name in options if name in wanted and name not in doubtful]
        if len(options) < _MOST_CHIPS:
            kept = sticky(st.multiselect, "Predictors", options, default, f"{self.key}:predictors")
        else:
            default = [name for name in options if name not in wanted or name in doubtful]
            dropped = set(sticky(st.multiselect, "Leave out", options, default, f"{self.key}:left out"))
            kept = [name for name in options if name not in dropped]
            st.dataframe(pd.DataFrame({"Predictors": kept}), hide_index=True, height=220)
        left_out = [name for name in options if name not in set(kept)]
        if left_out:
            st.caption(f"Left out: {literal(', '.join(left_out[:_MOST_CHIPS]))}.")
        ignore = [*left_out, *(name for name in self.cohort.ignore if name not in options)]
        return unrestricted.with_(ignore=ignore), kept

    def _needs_event(self, name: str) -> bool:
        if self.tables.stays[name].nunique() != 2:
            return False
        try:
            outcome(self.tables, name)
        except InputError:
            return True
        return False

    def _event(self, name: str, earlier: Any) -> str:
        label, values = f"Which value of {literal(name)} is the event?", self.values(name)
        default = spelling(earlier) if spelling(earlier) in values else None
        chosen = sticky(st.selectbox, label, values, default, f"{self.key}:event:{name}", index=None)
        if chosen is None:
            raise Unfinished(f"Say which value of {name} is the event.")
        return chosen
