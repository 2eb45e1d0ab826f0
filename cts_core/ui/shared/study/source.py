"""The Train page's question of where to borrow from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import streamlit as st

from cts_core.data.cohort import Cohort
from cts_core.data.tables import Tables
from cts_core.errors import InputError
from cts_core.models.card import Card
from cts_core.models.model import Model, built_in
from cts_core.models.xgboost_file import SUFFIXES
from cts_core.report import style
from cts_core.sources import Source
from cts_core.sources.equation import PublishedEquation
from cts_core.sources.model import ModelFile
from cts_core.sources.other_sites import OtherSites
from cts_core.sources.patients import Patients
from cts_core.sources.score import ExistingScore
from cts_core.ui.shared import stored
from cts_core.ui.shared.choices import recall, remember, sticky
from cts_core.ui.shared.frame import link
from cts_core.ui.shared.loading import tables_of
from cts_core.ui.shared.study.equation import EquationForm
from cts_core.ui.shared.study.matching import matching_form
from cts_core.ui.shared.study.predictors import usual_predictors
from cts_core.ui.shared.study.steps import Choices, Keys, with_earlier_answers
from cts_core.ui.shared.study.xgboost_columns import columns_form
from cts_core.ui.shared.text import Unfinished, drawn_labels, literal
from cts_core.workspace import store, uploads
from cts_core.workspace.approaches import SourceKind
from cts_core.workspace.labels import schedule

_PREDICT_ONCE = ("built-in", "equation")


@dataclass(frozen=True)
class SourceForm:
    """Asks for one source. Each kind in `_KINDS` has a method here that returns the keys of `[source]`."""

    local: Choices
    target: Keys
    earlier: Source | None
    question: str = "Borrow from"

    def ask(self, kinds: Sequence[SourceKind]) -> Source | None:
        if self.local.cohort.rolling:
            kinds = [kind for kind in kinds if kind not in _PREDICT_ONCE]
        if list(kinds) == ["nothing"]:
            return None
        drawn_labels()["source"] = self.question
        before = [kind for kind in kinds if self.earlier and _KINDS[kind].describes(self.earlier)]
        default = before[0] if before else self._likeliest(kinds)
        look = {"format_func": lambda kind: _KINDS[kind].label, "horizontal": True}
        kind = sticky(st.radio, self.question, kinds, default, f"{self.local.key}:source:{kinds}", **look)
        keys = _KINDS[kind].ask(self)
        return Source.parse(keys) if keys else None

    def nothing(self) -> None:
        st.caption("The models learn from your own patients only.")

    def sites(self) -> Keys:
        st.caption("For each site, a model is trained on all the others.")
        return {"other_sites": True}

    def rows(self) -> Keys:
        choices = replace(self.local, key=f"{self.local.key}:source rows:{self.target['where']}")
        rest = {
            column: [value for value in choices.values(column) if value not in ours]
            for column, ours in self.target["where"].items()
        }
        with st.container(horizontal=True):
            where = choices.rows("Source patients", self._before("where") or rest, everyone=None)
            outcomes = self._their_outcomes(choices, where)
        if not self.target["where"]:
            st.caption("Every other stay counts as yours.")
        return {"where": where, **outcomes}

    def cohort(self) -> Keys:
        with st.container(horizontal=True):
            other = self._choose_cohort()
            key = f"{self.local.key}:{other.key}"
            cohort = self._with_matches(other.cohort, key)
            choices = Choices(cohort, tables_of(cohort), key)
            where = choices.rows("Source patients", self._before("where") or {}, "All of them")
            outcomes = self._their_outcomes(choices, where)

        no_predictors = [*self.target["outcomes"], *self.target["where"]]
        predictors = [name for name in usual_predictors(self.local) if name not in no_predictors]
        target = self.local.cohort.with_(variables=predictors)
        matched = matching_form(cohort, choices.tables, target, self.local.tables, f"{key}:match")
        if matched.match != cohort.match or set(matched.ignore) != set(cohort.ignore):
            self._remember_matches(other.cohort, matched, key)
            st.rerun()
        return {"cohort": cohort, "where": where, **outcomes}

    @property
    def _cohort_key(self) -> str:
        return f"{self.local.key}:source cohort"

    def _choose_cohort(self) -> store.StoredCohort:
        others = {other.key: other for other in self._other_cohorts()}
        earlier = self._before("cohort")
        if earlier:
            proposed = [key for key, other in others.items() if other.owns(earlier)]
        else:
            proposed = [key for key, other in others.items() if not other.simulated]
        # A proposal is kept as if it had been chosen. Otherwise another cohort would take its place once it is deleted.
        if proposed and recall(self._cohort_key, "") == "":
            remember(self._cohort_key, proposed[0])
        labels = stored.labels(list(others.values()))
        look = {"format_func": labels.get, "placeholder": "Choose a cohort"}
        chosen = sticky(st.selectbox, "Source cohort", list(others), None, self._cohort_key, **look)
        if chosen is None:
            with st.container(gap=None):
                st.space(30)  # The height of the label beside it.
                link("Cohorts", "Upload the other cohort", add="1")
            advice = "Choose the cohort to borrow from." if others else "There is no other cohort to borrow from yet."
            raise Unfinished(f"{advice} Your choices are kept while you upload one.")
        return others[chosen]

    def _with_matches(self, source: Cohort, key: str) -> Cohort:
        """The stored source cohort, with the matches and rejections that were made for this target.

        They are kept with the form. Stored with the source, they would apply to its studies with other targets too.
        """
        cohort = source
        earlier = self._before("cohort")
        if earlier and source.stays == earlier.stays:
            cohort = with_earlier_answers(source, earlier).with_(match=earlier.match, ignore=earlier.ignore)
        decided = recall(f"{key}:matches")
        if not decided:
            return cohort
        tables = tables_of(source)
        # A match lapses when one of its columns is gone or has another unit, since its factor is for those.
        matches = {
            name: match
            for name, match, units in decided["matches"]
            if units and units == self._units(tables, name, match)
        }
        rejected = [name for name in decided["rejected"] if name in tables.variables]
        return cohort.with_(match=matches, ignore=[*source.ignore, *rejected])

    def _remember_matches(self, source: Cohort, matched: Cohort, key: str) -> None:
        tables = tables_of(source)
        written = matched.as_written().get("match", {})
        matches = [[name, match, self._units(tables, name, match)] for name, match in written.items()]
        rejected = [name for name in matched.ignore if name not in source.ignore]
        remember(f"{key}:matches", {"matches": matches, "rejected": rejected})

    def _units(self, source: Tables, name: str, match: Keys) -> list[str | None]:
        """The units of a source's column and of the local one that it is matched to; nothing if the first is gone."""
        return [source.units.get(name), self.local.tables.units.get(match["to"])] if name in source.variables else []

    def outcomes(self) -> Keys:
        choices = replace(self.local, key=f"{self.local.key}:source outcomes")
        barred = [*self.target["outcomes"], *self.target["where"]]
        st.caption("The first model learns these from all your training patients, even those who lack your outcome.")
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

    def from_a_study(self) -> Keys:
        runs = store.runs()
        studies = stored.labels(runs)
        names = {
            str(path): f"{unquote(path.parent.name)}: {style.label(unquote(path.stem))}, from “{studies[run.key]}”"
            for run in runs
            for path in run.models()
        }
        if not names:
            raise Unfinished("No study has left a model yet. Train one, or choose a model file.")
        look = {"format_func": names.get, "index": None}
        path = sticky(st.selectbox, "Model", list(names), None, f"{self.local.key}:own model", **look)
        if path is None:
            raise Unfinished("Choose the model that is in use.")
        _introduce(_card(path))
        return {"model": path}

    def file(self) -> Keys:
        key = f"{self.local.key}:model file"
        about = (
            "A .cts file from the Models page, here or at another hospital; or a .json or .ubj file that XGBoost has "
            "saved. Opening it runs no code."
        )
        upload = st.file_uploader("Model file", key=f"{key}:upload", help=about)
        if upload and recall(f"{key}:received") != upload.file_id:
            remember(key, str(stored.receive_source_model(upload.name, upload.getvalue())))
            remember(f"{key}:received", upload.file_id)
        paths = [str(path) for path in uploads.models([".cts", *SUFFIXES])]
        if not paths:
            raise Unfinished("Upload a model file: a .cts file from CTS, or a .json or .ubj file from XGBoost.")
        only = paths[0] if len(paths) == 1 and not self._before("model") else None
        default = self._before("model") if self._before("model") in paths else only
        names = {path: Path(path).name for path in paths}
        if len(paths) > 1:  # Uploads may share a name.
            names = {path: f"{names[path]} ({len(paths) - position})" for position, path in enumerate(paths)}
        path = sticky(st.selectbox, "Model", paths, default, key, format_func=names.get, index=None)
        if path is None:
            raise Unfinished("Upload a model file, or choose one that was uploaded before.")
        if Path(path).suffix not in SUFFIXES:
            _introduce(_card(path))
            return {"model": path}
        keys = self.earlier.as_written() if self.earlier and path == self._before("model") else {"model": path}
        columns = columns_form(path, self.local, self.target["outcomes"], keys.pop("columns", {}))
        return keys | ({"columns": columns} if columns else {})

    def equation(self) -> Keys:
        earlier = self.earlier if isinstance(self.earlier, PublishedEquation) else None
        return EquationForm(self.local, self.target, earlier).ask()

    def score(self) -> Keys:
        tables = self.local.tables
        rolling = self.local.cohort.rolling
        numbers = filter(tables.is_numeric, tables.series) if rolling else tables.stays.select_dtypes("number")
        names = [name for name in numbers if name not in self.target["outcomes"]]
        only = names[0] if rolling and len(names) == 1 else None
        default = self._before("score") if self._before("score") in names else only
        example = "NEWS" if rolling else "SAPS"
        about = f"Risks from 0 to 1, such as a vendor's model gives, or points, such as {example}."
        name = sticky(
            st.selectbox, "Column with the score", names, default, f"{self.local.key}:score", index=None, help=about
        )
        if name is None:
            raise Unfinished("Choose the column that holds the existing score.")
        if self.earlier and name == self._before("score"):
            return self.earlier.as_written()  # With its scale and direction.
        return {"score": name}

    def _likeliest(self, kinds: Sequence[SourceKind]) -> SourceKind:
        """The first kind that this cohort suggests. The built-in models are for intensive care, with measurements."""
        if self.target["where"] and "rows" in kinds and kinds[0] != "outcomes":
            return "rows"
        suggested = {
            "sites": True,
            "outcomes": kinds[0] == "outcomes",
            "cohort": "cohort" in kinds and bool(recall(self._cohort_key) or self._has_outcome_elsewhere()),
            "score": self.local.cohort.rolling and not self.local.cohort.rolling.every_hours,
            "built-in": bool(self.local.tables.series),
            "nothing": True,
        }
        return next((kind for kind in kinds if suggested.get(kind)), kinds[0])

    def _other_cohorts(self) -> list[store.StoredCohort]:
        return [other for other in store.cohorts() if other.confirmed and other.cohort.stays != self.local.cohort.stays]

    def _has_outcome_elsewhere(self) -> bool:
        """Whether the newest other cohort, which would be proposed, holds real patients with these outcomes."""
        others = self._other_cohorts()
        if not others or others[0].simulated:
            return False
        try:
            return set(self.target["outcomes"]) <= set(tables_of(others[0].cohort).stays)
        except InputError:
            return False

    def _their_outcomes(self, choices: Choices, where: dict[str, list]) -> Keys:
        same = [name for name in self.target["outcomes"] if name in choices.tables.stays]
        earlier = self._before("outcomes") or same or choices.likeliest_outcome()
        choices = replace(choices, key=f"{choices.key}:{self.target['outcomes']}")
        chosen = choices.outcomes(
            "Their outcomes to learn from", earlier, self._before("event") or self.target["event"], where
        )
        # A source without `outcomes` gives each of the target's outcomes the one of the same name.
        return {"event": chosen["event"]} if chosen["outcomes"] == self.target["outcomes"] else chosen

    def _before(self, name: str) -> Any:
        """This key of the earlier study's source, if there is one of a kind that has it."""
        return getattr(self.earlier, name, None)


class _Kind(NamedTuple):
    """One answer to "Borrow from"."""

    label: str
    ask: Callable[[SourceForm], Keys | None]
    describes: Callable[[Source], object]
    """Whether an earlier study's source is of this kind."""


_KINDS = {
    "rows": _Kind(
        "Other patients in this cohort",
        SourceForm.rows,
        lambda source: isinstance(source, Patients) and source.where and not source.cohort,
    ),
    "sites": _Kind("The other sites", SourceForm.sites, lambda source: isinstance(source, OtherSites)),
    "cohort": _Kind("Another cohort", SourceForm.cohort, lambda source: source.cohorts()),
    "outcomes": _Kind(
        "Other outcomes of my patients",
        SourceForm.outcomes,
        lambda source: isinstance(source, Patients) and not (source.where or source.cohort),
    ),
    "built-in": _Kind(
        "A built-in model",
        SourceForm.built_in,
        lambda source: isinstance(source, ModelFile) and source.model in built_in(),
    ),
    "own": _Kind("A model from my studies", SourceForm.from_a_study, lambda source: False),
    "file": _Kind(
        "A model file", SourceForm.file, lambda source: isinstance(source, ModelFile) and source.model not in built_in()
    ),
    "equation": _Kind("An equation", SourceForm.equation, lambda source: isinstance(source, PublishedEquation)),
    "score": _Kind("An existing score", SourceForm.score, lambda source: isinstance(source, ExistingScore)),
    "nothing": _Kind("No source", SourceForm.nothing, lambda source: False),
}


@st.cache_data(max_entries=16, show_spinner=False)
def _card(name: str) -> Card:
    return Model.load(name).card


def _introduce(card: Card) -> None:
    """Say what a model predicts, when, and what it has learnt from."""
    when = f" at hour {card.window_hours:g}" if card.window_hours else ""
    if card.predict_at:
        when = f" at each stay's own time, in '{card.predict_at}'"
    if card.rolling:
        when = f" {schedule(card.rolling, card.window_hours)}"
    stays = "simulated stays" if card.simulated else "stays"
    learnt = f", and learnt from {card.stays:,} {stays}" if card.stays else ""
    st.caption(literal(f"It predicts {card.outcome}{when}{learnt}. {' '.join(card.limits)}"))
