"""The Train page's choices of patients, outcomes and predictors, for the target and for a source."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import streamlit as st

from cts_core.data.cohort import Cohort
from cts_core.data.names import after_the_fact, is_outcome_like
from cts_core.data.outcomes import outcome, spelling
from cts_core.data.tables import Tables
from cts_core.errors import InputError
from cts_core.ui.text import literal
from cts_core.ui.widgets import sticky

_MOST_GROUPS = 250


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
        first = next((name for name in earlier if name in columns), "")
        words = {"": everyone or "Choose a column"} | {name: f"By {name}" for name in columns}
        left, right = st.columns(2)
        with left:
            column = sticky(st.selectbox, label, list(words), first, f"{self.key}:column", format_func=words.get)
        if not column and everyone:
            return {}
        if not column:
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
        """One that the user has defined, or else an event that is named like an outcome."""
        stays = self.tables.stays
        events = [name for name in stays if is_outcome_like(name) and stays[name].nunique() == 2]
        return [name for name in [*self.cohort.outcomes, *events] if name in stays][:1]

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
