"""A study applied to its data: the target's rows, their splits and the sources.

Every mistake that can be known before training is raised here.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cts_core.data.cohort import Cohort
from cts_core.data.gaps import Gap
from cts_core.data.rules import ALL_STAYS
from cts_core.data.sampling import without_weight
from cts_core.data.selection import matching
from cts_core.data.tables import Tables
from cts_core.data.usage import mentioned, require_understood
from cts_core.dataset import Dataset, with_events
from cts_core.errors import InputError
from cts_core.execution.loading import load
from cts_core.issues import DataError
from cts_core.messages import Message
from cts_core.methods import Method
from cts_core.methods.base import Context, Fitted, Origin, split_source, with_source
from cts_core.methods.rivals import Recalibrated
from cts_core.methods.source import AsIs
from cts_core.outcomes import Outcome
from cts_core.parts import digest
from cts_core.protocols import Split
from cts_core.sources import ResolvedSource, Source
from cts_core.sources.base import Local, Pretrained, Training
from cts_core.studies.censoring import allow_for_loss
from cts_core.studies.repeated import as_early_warning, awaiting_scores
from cts_core.studies.source_names import model_name
from cts_core.studies.study import Study

_UNSEEN = "had no part in training the source model"
"""Completes "Has ...", as a step in the flow of patients."""
_USE_OF_MODEL = {AsIs.name: "as it is", Recalibrated.name: "recalibrated"}


@dataclass(frozen=True, eq=False)
class Arm:
    """A method with the sources that it draws on: one curve of the results."""

    name: str
    """The method's name, or `method@source`."""
    method: Method
    sources: tuple[str, ...]


class Loaded(NamedTuple):
    """The cohort before the stays that a source cannot predict are left out."""

    tables: Tables
    chosen: np.ndarray
    """A mask of the target's rows."""
    taken: np.ndarray
    """A mask of the rows that serve as a source."""
    gaps: list[Gap]
    """The stays that a source cannot predict."""


@dataclass(frozen=True, eq=False)
class Design:
    """All that is settled about a study before any fit is made. `design` builds one."""

    study: Study
    """With the protocol that was chosen for it."""
    target: Dataset
    splits: list[Split]
    sources: dict[str, ResolvedSource]
    """By name; that of a lone [source] is empty."""
    loaded: Loaded

    @property
    def notes(self) -> tuple[Message, ...]:
        """What the user should know about how each source fits the target."""
        return tuple(
            Message("{source}: {note}", source=name, note=Message.of(note)) if name else Message.of(note)
            for name, source in self.sources.items()
            for note in source.notes
        )

    @property
    def datasets(self) -> list[Dataset]:
        """The target, then each source that has patients."""
        return [self.target, *(source.dataset for source in self.sources.values() if source.dataset)]

    @property
    def data_digest(self) -> str:
        """A fingerprint of the predictors and outcomes. Stored runs are compared by it, so its form must not change."""

        def form(outcome: Outcome) -> tuple[Any, ...]:
            truth, *details = (column for name, column in outcome.columns().items() if name != "loss_hazard")
            return "Outcome", outcome.name, outcome.link.is_risk, truth, outcome.event, *details

        contents = []
        for dataset in self.datasets:
            contents.append((dataset.key, {name: form(outcome) for name, outcome in dataset.predicted.items()}))
        return digest(contents)

    @cached_property
    def arms(self) -> list[Arm]:
        """Those of all the study's methods, each once."""
        return list({arm.name: arm for name in self.study.methods for arm in self.arms_of(name)}.values())

    def arms_of(self, name: str, method: Method | None = None) -> list[Arm]:
        """A method's arms. With named sources, a method that takes one source has an arm for each that it can use."""
        method = self.study.suited(method or self.study.method(name))
        source = split_source(name).source
        if source:
            return [Arm(name, method, (source,))]
        if not self.study.sources or method.combines_sources:
            return [Arm(name, method, tuple(self.sources))]
        outcomes = self.target.outcomes
        arms = [Arm(with_source(name, source), method, (source,)) for source in self.sources]
        borrowing = [arm for arm in arms if any(self.borrows(arm, outcome) for outcome in outcomes)]
        usable = [arm for arm in borrowing if not all(self.refusal(arm, outcome) for outcome in outcomes)]
        # If it can use none, one arm is kept so that its refusal is reported.
        return usable or borrowing[:1] or [Arm(name, method, ())]

    def label(self, arm: Arm) -> str:
        """What legends and tables call the arm. A borrowed model goes by its own name, as in "NEWS2, as it is"."""
        if arm.method.name in _USE_OF_MODEL and arm.sources:
            return f"{model_name(self.study, arm.sources[0]).label}, {_USE_OF_MODEL[arm.method.name]}"
        source = split_source(arm.name).source
        return f"{arm.method.label}, from {source}" if source else arm.method.label

    def context(self, outcome: str, source: str | None = None) -> Context:
        """What a method is offered for the outcome, with the named source or without any."""
        target = self.target
        cohort = target.cohort
        local = Context(
            type(target.predicted[outcome]),
            bool(target.inputs.series),
            daily=bool(cohort.daily),
            weighted=bool(cohort.weights),
            repeated=bool(cohort.rolling),
        )
        return local if source is None else self.sources[source].context(local, outcome)

    def refusal(self, arm: Arm, outcome: str) -> Message | None:
        """Why the arm cannot run for this outcome, if it cannot."""
        for name in arm.sources or (None,):
            if reason := arm.method.refusal(self.context(outcome, name)):
                return reason
        for origin, source in self.origins(arm, outcome).values():
            if source and not source.holds(origin.kind):
                return Message(
                    "The source holds no model of the kind that this method starts from. "
                    "Ask its makers for the file that this same method left in their study."
                )
        return None

    def origins(self, arm: Arm, outcome: str) -> dict[str, tuple[Origin, ResolvedSource | None]]:
        """By role, each model that the arm starts from, with the source that gives it, if one does."""
        by_role: dict[str, tuple[Origin, ResolvedSource | None]] = {}
        for name in arm.sources or (None,):
            for role, origin in arm.method.origins(self.context(outcome, name)).items():
                origin = origin._replace(method=self.study.suited(origin.method))
                if name is None or origin.on == "pool":
                    by_role[role] = origin, None
                elif name and arm.method.combines_sources:
                    by_role[with_source(role, name)] = origin, self.sources[name]
                else:
                    by_role[role] = origin, self.sources[name]
        return by_role

    def borrows(self, arm: Arm, outcome: str) -> list[ResolvedSource]:
        """The sources from which the arm takes a model for this outcome."""
        return list(dict.fromkeys(source for _, source in self.origins(arm, outcome).values() if source))

    def pools(self, arm: Arm, outcome: str, split: Split) -> dict[Dataset, np.ndarray]:
        """All the rows, local or a source's, on which the arm's models for the split may draw."""
        pools = {self.target: split.unlabelled} if arm.method.learns else {}
        for source in self.borrows(arm, outcome):
            pools |= source.learns_from(split)
        return pools

    def starting_point(
        self, origin: Origin, source: ResolvedSource | None, outcome: str, split: Split
    ) -> Fitted | Training:
        """One of `origins` in one split: the model itself, or what to fit it on."""
        return source.model(origin.kind, outcome, split) if source else Training(self.target, split.train, [])


def design(study: Study) -> Design:
    """Read the study's files, choose its rows, split them and resolve its sources. Raises `InputError`."""
    protocol = study.protocol
    sources = study.named_sources
    reserved = [*study.target.outcomes, *study.target.where, *protocol.test_where]
    reserved += [column for source in sources.values() for column in source.reserved_columns()]
    cohort = study.cohort.predicting(reserved)
    tables = load(cohort)
    cohort = awaiting_scores(cohort, sources.values())
    require_understood(tables, [*reserved, *mentioned(study)])

    loaded = _choose_rows(study, cohort, tables)
    tables, chosen, taken = _without_gaps(loaded)
    if not chosen.any():
        raise InputError(
            Message("No stay is left for the target. Check {where:key} under {target:section} and {source:section}.")
        )
    learners = [method for method in map(study.method, study.methods) if method.learns]
    needs_predictors = study.trains_a_source or any(method.needs_predictors for method in learners)
    outcomes = with_events(study.target.outcomes, study.target.event)
    target = Dataset.select(cohort, tables, chosen, outcomes, reserved, needs_predictors)

    protocol.check()
    if learners or any(source.learns_from_target(cohort, tables, chosen) for source in sources.values()):
        protocol = protocol.for_learning(target)
    else:
        protocol = protocol.for_validation()
    study = study.with_(protocol=protocol)
    splits = protocol.splits(target, Tables(tables.stays[taken], tables.patients[taken]))
    if not any(len(split.test) and (len(split.train) or not protocol.trains) for split in splits):
        raise InputError("The protocol leaves nobody to train on or nobody to test. Check the test rows and periods.")
    target = target.drop_unseen(np.unique(np.concatenate([split.unlabelled for split in splits])))
    if not study.awaits_outcomes:  # The inputs of a model in use are watched before any outcome is known.
        target.check_outcomes("target", [gap.needed for gap in loaded.gaps if (gap.lacking & loaded.chosen).any()])

    local = Local(target, tables, chosen, study.target.event, reserved, protocol, splits)
    resolved = {name: _resolved(name, source, local) for name, source in sources.items()}
    if cohort.rolling:
        target, resolved = as_early_warning(study, target, resolved)
    plan = Design(study, target, splits, resolved, loaded)
    _model_censoring(plan)
    _require_runnable(plan)
    return plan


def _choose_rows(study: Study, cohort: Cohort, tables: Tables) -> Loaded:
    """Which rows are the target, which serve as a source, and which cannot be used."""
    sources = study.named_sources.values()
    chosen = matching(cohort, tables, study.target.where)
    taken = np.zeros(len(tables), bool)
    for source in sources:
        taken |= source.reserved_rows(cohort, tables)
    if not study.target.where:
        chosen = ~taken

    known = tables.at_hour(None) if cohort.rolling else tables  # Repeated predictions can wait for a score.
    gaps = [gap for source in sources for gap in source.gaps(known)]
    gaps += cohort.timeline.gaps(tables)
    if cohort.weights:
        gaps.append(without_weight(tables, cohort.weights))
    if study.protocol.domain == "period":  # An export of all the years also holds those on which a model was trained.
        gaps += [Gap(_UNSEEN, source.has_learnt_from(cohort, tables)) for source in sources]
    return Loaded(tables, chosen, taken, gaps)


def _model_censoring(plan: Design) -> None:
    """Fit each dataset's model of loss to follow-up. The target's may also depend on a source's score or equation."""
    setting = plan.study.protocol.censoring
    # A model file is left out: it only reads the predictors, and would be slow to run.
    scores = [source.fitted for source in plan.sources.values() if isinstance(source, Pretrained) and not source.card]
    allow_for_loss(plan.target, scores, plan.splits, setting)
    for dataset in set(plan.datasets) - {plan.target}:
        allow_for_loss(dataset, [], [], setting)


def _require_runnable(plan: Design) -> None:
    """Raise `InputError` if a method can run for none of the outcomes."""
    for arm in plan.arms:
        reasons = [plan.refusal(arm, outcome) for outcome in plan.target.outcomes]
        if all(reasons):
            template = "“{label}” ({name}) cannot run in this study."
            raise InputError(Message(template, Message.of(reasons[0]), label=arm.method.label, name=arm.name))


def _without_gaps(loaded: Loaded) -> tuple[Tables, np.ndarray, np.ndarray]:
    """The tables and both masks without the target's stays that a source cannot predict.

    Every method is then tested on the same patients."""
    tables = loaded.tables
    kept = np.ones(len(tables), bool)
    flow = list(tables.flow or [(ALL_STAYS, len(tables))])
    for gap in loaded.gaps:
        lost = gap.lacking & loaded.chosen & kept
        if not lost.any():
            continue
        kept &= ~lost
        if not (loaded.chosen & kept).any():
            raise InputError(
                Message("No stay of the target has {needed}. Check the columns and {where:key}.", needed=gap.needed)
            )
        flow.append((Message("Has {needed}", needed=gap.needed), int(kept.sum())))
    if not kept.all():
        tables = replace(tables.where(kept), flow=tuple(flow))
    return tables, loaded.chosen[kept], loaded.taken[kept]


def _resolved(name: str, source: Source, local: Local) -> ResolvedSource:
    try:
        return source.resolve(local)
    except DataError as error:
        raise DataError((issue.redirected(source=name) for issue in error.issues), error.heading) from None
