"""A study laid against its data. Every mistake that can be known before training is raised here."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd

from cts_core.data.matching import align
from cts_core.data.outcomes import meaning
from cts_core.data.overlap import shared_patients
from cts_core.data.periods import before, check_periods, in_order, periods_of
from cts_core.data.selection import Value, matching
from cts_core.errors import InputError
from cts_core.methods import Method
from cts_core.methods.base import Context, Fitted
from cts_core.methods.source import Score
from cts_core.models.model import Model
from cts_core.models.seen import refuse_seen
from cts_core.models.translation import translate
from cts_core.studies import protocols
from cts_core.studies.protocols import Split
from cts_core.studies.sides import Side, known_from, load, side
from cts_core.studies.study import Protocol, Source, Study


@dataclass(frozen=True, eq=False)
class Design:
    study: Study
    target: Side
    splits: list[Split]
    source: Side | None = None
    model: Model | None = None
    """The source, if it is a model file."""
    given: Fitted | None = None
    """A source that needs no training: a model, reading the target's own columns, or a score."""
    same_patients: bool = False
    notes: tuple[str, ...] = ()

    def source_outcomes(self, outcome: str) -> list[str]:
        """The source outcomes that are learnt for this target outcome, its own first."""
        assert self.study.source
        return sorted(self.study.source.outcomes or [outcome], key=lambda name: name != outcome)

    def context(self, outcome: str) -> Context:
        context = Context(self.target.outcomes[outcome].binary, bool(self.target.inputs.series))
        context = replace(context, daily=bool(self.target.cohort.daily))
        if self.model:
            same = self.model.card.outcome.casefold() == outcome.casefold()
            return replace(context, source="model", source_binary=(self.model.fitted.binary,), same_outcome=same)
        if self.given:
            return replace(context, source="score", source_binary=(self.given.binary,), same_outcome=True)
        if not self.source:
            return context
        names = self.source_outcomes(outcome)
        binary = tuple(self.source.outcomes[name].binary for name in names)
        same = names[0] == outcome
        return replace(
            context, source="patients", source_binary=binary, same_outcome=same, same_patients=self.same_patients
        )

    def obstacle(self, method: Method, outcome: str) -> str | None:
        """Why the method cannot run for this outcome, if it cannot."""
        context = self.context(outcome)
        if reason := method.obstacle(context):
            return reason
        for origin in method.origins(context).values():
            if origin.on == "source" and self.given and not next(self.given.find(origin.kind), None):
                return "The source holds no model of the kind that this method starts from."
        return None


def design(study: Study) -> Design:
    source, protocol = study.source, study.protocol
    barred = [*study.target.outcomes, *study.target.where, *protocol.test_where]
    if source:
        barred += [*source.outcomes, *source.where, *filter(None, [source.score])]
    cohort = study.cohort.predicting(barred)
    tables = load(cohort)

    chosen = matching(cohort, tables, study.target.where)
    lent = matching(cohort, tables, source.where) if source and source.where and not source.cohort else None
    if lent is not None and not study.target.where:
        chosen = ~lent
    if not chosen.any():
        raise InputError("No stay is left for the target. Check `where` under [target] and [source].")
    target = side(cohort, tables, chosen, _with_events(study.target.outcomes, study.target.event), barred)
    periods = np.full(len(tables), "", object)
    if protocol.kind == "by-period":
        periods = periods_of(tables, cohort.period, protocol.period_unit)
        lent_periods = [] if lent is None else in_order(periods[lent])
        check_periods(cohort.period, in_order(periods[chosen]), lent_periods, protocol.replay)
    splits = _splits(study, target, periods[chosen])
    target = replace(
        target, inputs=known_from(target.inputs, np.unique(np.concatenate([each.pool for each in splits])))
    )
    _check_outcomes(target, "target")
    plan = Design(study, target, splits)

    if source and source.model:
        model = Model.load(source.model)
        refuse_seen(model.card, target.tables, target.outcomes.values())
        _check_event(model, target)
        given, notes = translate(model, target.inputs, cohort.match)
        plan = replace(plan, model=model, given=given, notes=notes)
    elif source and source.score:
        binary = next(iter(target.outcomes.values())).binary
        plan = replace(plan, given=Score.of(target.tables, source.score, binary, splits[0].pool))
    elif source:
        outcomes = _with_events(source.outcomes or study.target.outcomes, study.target.event, source.event)
        if source.cohort:
            other = _other_cohort(study, source, target, outcomes, barred)
        else:
            other = side(cohort, tables, chosen if lent is None else lent, outcomes, barred)
        plan = _with_source(plan, source, other)

    for name in study.methods:
        reasons = [plan.obstacle(study.method(name), outcome) for outcome in target.outcomes]
        if all(reasons):
            raise InputError(f"The method '{name}' cannot run in this study. {reasons[0]}")
    return plan


def _with_events(outcomes: list[str], *named: dict[str, Value]) -> dict[str, Value | None]:
    events = {name.casefold(): event for each in named for name, event in each.items()}
    return {name: events.get(name.casefold()) for name in outcomes}


def _splits(study: Study, target: Side, periods: np.ndarray) -> list[Split]:
    protocol, tables = study.protocol, target.tables
    fixed = matching(target.cohort, tables, protocol.test_where) if protocol.test_where else None
    splits = protocols.splits(protocol, tables.patients, next(iter(target.outcomes.values())).values, periods, fixed)
    if not any(len(split.pool) and len(split.test) for split in splits):
        raise InputError("The protocol leaves nobody to train on or nobody to test. Check the test rows and periods.")
    return splits


def _other_cohort(study: Study, source: Source, target: Side, outcomes: dict, barred: list[str]) -> Side:
    assert source.cohort
    cohort = source.cohort.with_(window_hours=source.cohort.window_hours or study.cohort.window_hours).predicting(
        barred
    )
    tables = load(cohort)
    other = side(cohort, tables, matching(cohort, tables, source.where), outcomes, barred)
    inputs = align(other.inputs, target.inputs, cohort.match)
    shared = (set(inputs.stays) & set(target.inputs.stays)) | (set(inputs.series) & set(target.inputs.series))
    if not shared:
        raise InputError(
            f"The source shares no variable with the target. The source has: {', '.join(inputs.variables[:10])}. "
            f"The target has: {', '.join(target.inputs.variables[:10])}. Match them under [source.cohort.match]."
        )
    return replace(other, inputs=inputs.predictors(shared, inputs.window_hours))


def _with_source(plan: Design, source: Source, other: Side) -> Design:
    """Add the source's rows to each split, without any stay of a tested patient."""
    _check_outcomes(other, "source")
    target, patients = plan.target, other.tables.patients
    local = (
        np.isin(patients, shared_patients(other.tables, target.tables))
        if source.cohort
        else np.ones(len(patients), bool)
    )
    # The target's own stays with its own outcome would lend labels beyond the fraction.
    own = local & other.tables.stays.index.isin(target.tables.stays.index)
    own &= not source.ceiling and bool(set(other.outcomes) & set(target.outcomes))
    if own.all() if source.cohort else own.any():
        raise InputError(
            "The source has the target's own stays and outcome, so it would have seen every label. "
            "Choose other rows or another outcome under [source]."
        )
    barred = np.zeros(len(target.tables), bool)
    if source.exclude_target_events:
        barred = np.any([each.values == 1 for each in target.outcomes.values() if each.binary], axis=0)
    ids = pd.Index(patients)

    def lent(split: Split) -> Split:
        kept_out = np.concatenate([target.tables.patients[split.test], target.tables.patients[barred]])
        return replace(split, source=np.flatnonzero(~(own | local & ids.isin(kept_out))))

    splits = [lent(split) for split in plan.splits]
    if plan.study.protocol.kind == "by-period":
        splits = _one_source(plan.study.protocol, splits, other)
    same = not source.cohort and other.tables.stays.index.equals(target.tables.stays.index)
    inputs = (
        target.inputs if same else known_from(other.inputs, np.unique(np.concatenate([each.source for each in splits])))
    )
    notes = ("Local stays that the source cohort holds too are left out of it.",) if own.any() else ()
    return replace(plan, source=replace(other, inputs=inputs), splits=splits, same_patients=same, notes=notes)


def _one_source(protocol: Protocol, splits: list[Split], other: Side) -> list[Split]:
    """Every period meets the same source model. In a replay, it knows nothing of the periods that test it."""
    rows = reduce(np.intersect1d, [split.source for split in splits if split.source is not None])
    if protocol.replay and other.cohort.period:
        rows = rows[before(periods_of(other.tables, other.cohort.period, protocol.period_unit)[rows], splits[0].period)]
    if not len(rows):
        raise InputError(
            "No source stay is left once the tested patients, and in a replay the tested periods, are taken out. "
            "Choose earlier periods under [source]."
        )
    return [replace(split, source=rows) for split in splits]


def _check_event(model: Model, target: Side) -> None:
    """A model of the other class would rank every patient backwards."""
    event = model.card.event
    for name, outcome in target.outcomes.items():
        if event and outcome.event and name.casefold() == model.card.outcome.casefold():
            values = {meaning(value) for value in target.tables.stays[target.tables.find(name)].dropna().unique()}
            if meaning(event) in values - {meaning(outcome.event)}:
                raise InputError(
                    f"The source model predicts {name} = '{event}', but this study's event is '{outcome.event}'. "
                    "Name the model's event under [target]."
                )


def _check_outcomes(side: Side, which: str) -> None:
    for name, outcome in side.outcomes.items():
        known = outcome.values[outcome.eligible]
        if not len(known):
            raise InputError(f"The outcome '{name}' is blank for every {which} stay. Check the column and `where`.")
        if (known == known[0]).all():
            raise InputError(
                f"The outcome '{name}' has one class only among the {which} stays, so there is nothing to learn. "
                "Choose another outcome or more rows."
            )
