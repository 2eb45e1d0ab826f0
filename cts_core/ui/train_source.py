"""The Train page's question of where to borrow from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import streamlit as st

from cts_core.data.periods import in_order, periods_of
from cts_core.models.card import Card
from cts_core.models.model import Model, built_in
from cts_core.studies.study import Protocol, Source, Study
from cts_core.ui import stored
from cts_core.ui.choices import recall, remember, sticky
from cts_core.ui.frame import link
from cts_core.ui.loading import tables_of
from cts_core.ui.matching_form import matching_form
from cts_core.ui.text import literal
from cts_core.ui.train_choices import Choices, Unfinished
from cts_core.ui.train_predictors import usual_predictors
from cts_core.workspace import store
from cts_core.workspace.approaches import SourceKind

_KINDS = {
    "rows": "Other patients in this cohort",
    "cohort": "Another cohort",
    "outcomes": "Other outcomes of my patients",
    "built-in": "A built-in model",
    "file": "A model file",
    "score": "An existing score",
    "nothing": "No source",
}
Keys = dict[str, Any]


@dataclass(frozen=True)
class SourceForm:
    """Each method but `ask` is one kind of source, and returns the keys of `[source]`."""

    local: Choices
    target: Keys
    earlier: Source | None

    def ask(self, kinds: Sequence[SourceKind]) -> Keys | None:
        usual = [kind for kind in kinds if kind != "rows" or self.target["where"]]
        default = self._earlier_kind() if self._earlier_kind() in kinds else (usual or kinds)[0]
        look = {"format_func": _KINDS.get, "horizontal": True, "label_visibility": "collapsed"}
        kind = sticky(st.radio, "Source", kinds, default, f"{self.local.key}:source:{kinds}", **look)
        return getattr(self, kind.replace("-", "_"))()

    def nothing(self) -> None:
        st.caption("Only your own patients are learnt from.")

    def rows(self) -> Keys:
        choices = replace(self.local, key=f"{self.local.key}:source rows:{self.target['where']}")
        rest = {
            column: [value for value in choices.values(column) if value not in ours]
            for column, ours in self.target["where"].items()
        }
        where = choices.rows("Source patients", self._before("where") or rest, everyone=None)
        if not self.target["where"]:
            st.caption("Every other stay counts as yours.")
        return {"where": where, **self._their_outcomes(choices, where)}

    def cohort(self) -> Keys:
        others = [each for each in store.cohorts() if each.confirmed and each.cohort.stays != self.local.cohort.stays]
        if not others:
            link("Cohorts", "Upload the other cohort")
            raise Unfinished("There is no other cohort yet. Your choices here are kept while you add one.")
        earlier = self._before("cohort")
        others.sort(key=lambda each: not earlier or each.cohort.stays != earlier.stays)
        by_key, key = {each.key: each for each in others}, f"{self.local.key}:source cohort"
        look = {"format_func": stored.labels(others).get}
        other = by_key[sticky(st.selectbox, "Source cohort", list(by_key), others[0].key, key, **look)]
        choices = Choices(other.cohort, tables_of(other.cohort), f"{self.local.key}:{other.key}")
        where = choices.rows("Source patients", self._before("where") or {}, "All of them")
        outcomes = self._their_outcomes(choices, where)
        # Outcomes and the like are no predictors, and so need no match.
        ours = [
            name
            for name in usual_predictors(self.local)
            if name not in [*self.target["outcomes"], *self.target["where"]]
        ]
        target = self.local.cohort.with_(variables=ours)
        matched = matching_form(other.cohort, choices.tables, target, self.local.tables, f"{choices.key}:match")
        if matched.model_dump() != other.cohort.model_dump():
            other.update(cohort=matched)
            st.rerun()
        return {"cohort": other.cohort, "where": where, **outcomes}

    def outcomes(self) -> Keys:
        choices = replace(self.local, key=f"{self.local.key}:source outcomes")
        barred = [*self.target["outcomes"], *self.target["where"]]
        st.caption("These are taken as known for all your training patients, even where the outcome you want is not.")
        return choices.outcomes(
            "Outcomes to learn from", self._before("outcomes") or [], self._before("event") or {}, barred
        )

    def built_in(self) -> Keys:
        names = list(built_in())
        default = self._before("model") if self._before("model") in names else None
        look = {"format_func": lambda name: _card(name).outcome.capitalize()}
        name = sticky(st.selectbox, "Built-in model", names, default, f"{self.local.key}:built-in", index=None, **look)
        if name is None:
            raise Unfinished(
                "Choose a built-in model. They were trained on open ICU data, for a prediction at 24 hours."
            )
        _introduce(_card(name))
        return {"model": name}

    def file(self) -> Keys:
        key = f"{self.local.key}:model file"

        about = "A .cts file from the Models page, here or at another hospital. Opening it runs no code."
        upload = st.file_uploader("Model file", key=f"{key}:upload", help=about)
        if upload and recall(f"{key}:received") != upload.file_id:
            remember(key, stored.receive_model(upload.name, upload.getvalue()))
            remember(f"{key}:received", upload.file_id)
        if not (paths := store.models()):
            raise Unfinished("Upload a model file.")
        default = next((path for path in paths if str(path) == self._before("model")), paths[0])
        names = {
            path: f"{path.name} ({len(paths) - at})" if len(paths) > 1 else path.name for at, path in enumerate(paths)
        }
        path = sticky(st.selectbox, "Model", paths, default, key, format_func=names.get)
        _introduce(_card(path))
        return {"model": str(path)}

    def score(self) -> Keys:
        numbers = self.local.tables.stays.select_dtypes("number")
        names = [name for name in numbers if name not in self.target["outcomes"]]
        default = self._before("score") if self._before("score") in names else None
        about = "Risks from 0 to 1, such as a vendor's model gives, or points, such as SAPS."
        name = sticky(
            st.selectbox, "Column with the score", names, default, f"{self.local.key}:score", index=None, help=about
        )
        if name is None:
            raise Unfinished("Choose the column that holds the existing score.")
        return {"score": name}

    def _their_outcomes(self, choices: Choices, where: dict[str, list]) -> Keys:
        same = [name for name in self.target["outcomes"] if name in choices.tables.stays]
        earlier = self._before("outcomes") or same or choices.likeliest_outcome()
        choices = replace(choices, key=f"{choices.key}:{self.target['outcomes']}")
        chosen = choices.outcomes(
            "Their outcomes to learn from", earlier, self._before("event") or self.target["event"], where
        )
        # Unnamed, each of the target's outcomes borrows from its own namesake.
        return {"event": chosen["event"]} if chosen["outcomes"] == self.target["outcomes"] else chosen

    def _before(self, name: str) -> Any:
        return getattr(self.earlier, name, None)

    def _earlier_kind(self) -> str | None:
        if model := self._before("model"):
            return "built-in" if model in built_in() else "file"
        kinds = {"score": "score", "cohort": "cohort", "where": "rows", "outcomes": "outcomes"}
        return next((kind for name, kind in kinds.items() if self._before(name)), None)


def early_periods(local: Choices, earlier: Study | None) -> tuple[Keys, Keys]:
    """For a study of drift: the keys of `[source]`, and those of `[protocol]`."""
    column, before = local.tables.find(str(local.cohort.period)), earlier.protocol if earlier else Protocol()
    unit = "year"
    if local.tables.stays[column].dtype.kind == "M":
        units = ["year", "quarter", "month"]
        unit = sticky(st.radio, "Group dates by", units, before.period_unit, f"{local.key}:unit", horizontal=True)
    periods = periods_of(local.tables, column, unit)
    if len(names := in_order(periods)) < 2:
        raise Unfinished(f"All stays are from one {unit}. A study of drift needs stays from at least two.")
    spelt = periods if unit != "quarter" else periods_of(local.tables, column, "month")  # `where` knows no quarters.
    lent = earlier.source.where.get(column, []) if earlier and earlier.source else []
    usual = in_order(periods[np.isin(spelt, [str(value) for value in lent])]) or names[: max(len(names) // 4, 1)]
    label = f"The original model learns from {literal(names[0])} up to and including"
    last = sticky(st.selectbox, label, names[:-1], usual[-1], f"{local.key}:last period")
    about = "Update on the periods so far and test on the next, as a hospital would have lived it."
    replay = st.toggle("Replay period by period", before.replay, f"{local.key}:replay", about, persist_state="session")
    early = np.isin(periods, names[: names.index(last) + 1])
    return {"where": {column: in_order(spelt[early])}}, {"kind": "by-period", "period_unit": unit, "replay": replay}


@st.cache_data(max_entries=16, show_spinner=False)
def _card(name: str | Path) -> Card:
    return Model.load(name).card


def _introduce(card: Card) -> None:
    when = f" at hour {card.window_hours:g}" if card.window_hours else ""
    learnt = f", and learnt from {card.stays:,} {'simulated ' * card.simulated}stays" if card.stays else ""
    st.caption(literal(f"It predicts {card.outcome}{when}{learnt}. {' '.join(card.limits)}"))
