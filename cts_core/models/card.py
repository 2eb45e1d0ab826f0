"""What a model says about itself. It holds no patient's row, id or date."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import model_validator
from scipy.special import bdtr

from cts_core.data.codebook import Codebook, Entry, describe
from cts_core.data.cohort import Cohort
from cts_core.data.derived import ingredients, needed
from cts_core.data.dictionary import dictionary
from cts_core.data.disclosure import PROTECTED, SEVERAL, hidden, rounded
from cts_core.data.expressions import ExpressionText
from cts_core.data.follow_up import UNITS
from cts_core.data.rolling import Rolling
from cts_core.data.tables import Tables
from cts_core.evaluation.disclosure import AT_THRESHOLD, AlertCounts, Bound, rate_bounds
from cts_core.io.codes import Codes
from cts_core.io.format import TableRoles
from cts_core.models.drivers import typical
from cts_core.models.reference import Reference, profile_of
from cts_core.models.sketch import Sketch
from cts_core.outcomes import Outcome
from cts_core.outcomes.links import Link
from cts_core.rounding import significant
from cts_core.settings import Settings

RESEARCH_ONLY = "For research, not a medical device."
_READING = {
    "id",
    "admitted",
    "time",
    "time_unit",
    "variable",
    "value",
    "unit",
    "events_id",
    "per_stay",
    "missing",
    "numbers",
}
"""The keys of a cohort that a card records, so that files like the training files are read in the same way."""
_TYPICAL_SAMPLE = 2000
"""About the most training stays from which the typical values are taken."""
_BORROWED_SAMPLE = 3000
"""The most source stays from which further ranges and categories are taken."""
_BY_CHANCE = 1e-3
"""The P value below which new stays are taken to have fewer known codes than the training stays."""


class Horizon(Settings):
    """The time by which a risk is given."""

    length: float
    unit: str = ""
    """One of the units of follow-up, such as "years"."""

    @property
    def hours(self) -> float:
        return self.length * UNITS.get(self.unit, 1)

    def __str__(self) -> str:
        return f"{self.length:g} {self.unit}".strip()


class KnownCodes(Settings):
    """The codes of one table that at least five training patients had."""

    names: tuple[str, ...]
    share: float
    """Their share of all the training stays' codes."""
    coded: float
    """The share of the training stays with any code."""

    @classmethod
    def of(cls, codes: Codes, patients: np.ndarray) -> Self:
        names = codes.shared_by(SEVERAL, np.arange(len(patients)), patients).names
        known, total = codes.share_among(names)
        coded = float(np.mean(codes.counts > 0))
        return cls(names=tuple(sorted(names)), share=round(known / max(total, 1), 1), coded=round(coded, 1))

    def are_strange(self, codes: Codes) -> bool:
        """Whether these stays' codes are known less than half as often, as when they come from another system."""
        return _under_half(*codes.share_among(self.names), self.share)

    def are_lacking(self, codes: Codes) -> bool:
        """Whether these stays have any code less than half as often, as when the table is cut short."""
        return _under_half(int(np.count_nonzero(codes.counts)), len(codes.counts), self.coded)


def _under_half(count: int, total: int, share: float) -> bool:
    """Whether `count` of `total` is less than chance would give at half this share."""
    return bool(total and share and bdtr(count, total, share / 2) < _BY_CHANCE)


class Card(Settings):
    """What a model predicts, what it reads, whom it learnt from and how well it did."""

    id: str = ""
    """A digest of the fitted model, by which two copies are known to give the same predictions."""
    created: str | None = None
    """The day on which it was trained, if that is known."""
    cts_version: str | None = None
    outcome: str
    binary: bool
    """Whether it predicts a risk, as opposed to an amount."""
    event: str | None = None
    horizon: Horizon | None = None
    """For a time to an event, the time by which the risk is given."""
    method: str
    about: str
    parent: str | None = None
    """What it borrowed from: a model with its id, an equation, a score or other patients."""
    window_hours: float | None = None
    stays: int | None = None
    """How many labelled stays it was trained on. Like `events`, it is rounded, and left out when from 1 to 10."""
    events: int | None = None
    counts_rounded: bool = True
    """False if `stays` and `events` are exact."""
    threshold: float | None = None
    """The study's alert threshold, or else the event rate by the rounded counts, if that is near the true one."""
    performance: dict[str, tuple[float, float | None, float | None]] = {}
    """By metric, the estimate and its 95% interval."""
    bounds: dict[str, Bound] = {}
    """By metric, the limits that stand in for a rate which would give away a count from 1 to 10."""
    tested: str = ""
    """How that performance was measured, or why there is none."""
    weighting: str = ""
    """How its study allowed for sampling, delayed entry and loss to follow-up, if it had to."""
    limits: tuple[str, ...] = (RESEARCH_ONLY,)
    credit: tuple[str, ...] = ()
    simulated: bool = False
    codebook: Codebook
    """Its predictors, and the columns that they are derived from."""
    derived: dict[str, ExpressionText] = {}
    tables: dict[str, TableRoles] = {}
    """The further tables that it reads: their columns' roles, look-backs and code lengths, but not their sources."""
    codes: dict[str, KnownCodes] = {}
    reference: Reference
    """What its training patients were like, against which new ones are checked."""
    tolerance: float = 0.35
    """The change in log-odds, or in a predicted amount, below which it does not matter that a value is unknown."""
    fills_blank_scores: bool = False
    """Whether it was trained with blanks in its score filled in, so that it also predicts for a stay with one."""
    typical: dict[str, float | str | None] = {}
    """Each variable's median or commonest category, against which a prediction is explained."""
    reading: dict[str, Any] = {}
    """The keys with which its own cohort's files were read."""
    open_cohorts: tuple[str, ...] = ()
    """The public cohorts that it, or the model that it started from, has learnt from."""
    sketches: tuple[Sketch, ...] = ()
    """Noisy tables that recognise a group of the stays that it, or a model that it started from, has learnt from."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.codebook.predictors or self.codebook.columns.keys() != self.reference.profiles.keys():
            raise ValueError("The card does not describe the model's variables.")
        for name, entry in self.codebook.columns.items():
            known = dictionary().get(entry.measure or "")
            if entry.measure and (not known or entry.unit not in [None, *known.all_units]):
                raise ValueError(f"The card gives '{name}' a meaning or unit that is not in the dictionary.")
        Cohort.model_validate({"stays": "", **self.reading})
        return self

    @property
    def rolling(self) -> Rolling | None:
        """When it predicts, if it does so all through a stay."""
        return Rolling(**self.reading["rolling"]) if "rolling" in self.reading else None

    @property
    def predict_at(self) -> str | None:
        """The column with each stay's own prediction time, if it was trained with one."""
        return self.reading.get("predict_at")

    @property
    def link(self) -> Link:
        """For showing its predictions, as risks or as amounts."""
        return Link.of(self.binary)

    @property
    def predicts(self) -> str:
        """What a prediction is, within a sentence."""
        if not self.binary:
            return f"“{self.outcome}”"
        return f"the risk of “{self.outcome}”" + (f" within {self.horizon}" if self.horizon else "")

    def inheritance(self) -> dict[str, Any]:
        """The fields that pass to a model which starts from this one."""
        return self.model_dump(include={"limits", "credit", "open_cohorts"})


def describe_inputs(cohort: Cohort, tables: Tables, variables: list[str], window_hours: float | None) -> dict[str, Any]:
    """The card's fields on what a model reads, from its training stays with all their columns and whole records."""
    derived = needed(cohort.derived, variables)
    columns = [tables.find(name) for name in ingredients(derived, variables)]
    tables = replace(tables, incomplete=(), withheld=())  # An equation may read what is no predictor.
    seen = tables.at_hour(window_hours).predictors(variables)
    seen = seen.with_columns({name: tables.stays[name] for name in columns})
    entries = describe(cohort, seen, predictors=seen.variables).columns
    entries = {name: _with_rounded_blanks(entry, len(seen)) for name, entry in entries.items()}
    codebook = Codebook(
        columns={
            name: entries[name].with_(role="predictor" if name in variables else "unused") for name in seen.variables
        }
    )
    sample = seen.where(np.arange(len(seen)) % (1 + len(seen) // _TYPICAL_SAMPLE) == 0)
    reading = _READING | ({"rolling", "end", "end_unit"} if cohort.rolling else {"daily"})
    further = _tables_read(tables, seen)
    if further or cohort.predict_at:
        reading |= {"patient", "predict_at"}
    keys = cohort.model_dump(mode="json", include=reading, exclude_unset=True, exclude_none=True)
    patients = pd.factorize(seen.patients)[0]
    return {
        "tables": further,
        "codes": {name: KnownCodes.of(codes, patients) for name, codes in seen.codes.items()},
        "window_hours": window_hours,
        "codebook": codebook,
        "derived": derived,
        "reference": Reference.of(seen, codebook, tables.record_ends()),
        "typical": typical(sample.whole_records(sample.variables), codebook),
        "reading": keys | ({"omop": {"cohort": cohort.omop.cohort}} if cohort.omop else {}),
    }


def _tables_read(tables: Tables, seen: Tables) -> dict[str, TableRoles]:
    """The further tables from which the model reads at least one variable."""
    unseen = set(tables.variables) - set(seen.variables)
    return {account.name: account.roles for account in tables.accounts if not unseen.issuperset(account.variables)}


def _with_rounded_blanks(entry: Entry, stays: int) -> Entry:
    """The entry with its share of blanks taken from rounded counts. In a small cohort, it would reveal their number."""
    if not entry.blank:
        return entry
    blanks = entry.blank * stays
    known = stays - blanks
    share = rounded(blanks) / rounded(stays) if blanks <= known else 1 - rounded(known) / rounded(stays)
    return entry.with_(blank=round(float(share), 2))


def widened(described: dict[str, Any], others: Tables) -> dict[str, Any]:
    """The fields of `describe_inputs`, for a model that has also learnt the categories and ranges of `others`."""
    entries = dict(described["codebook"].columns)
    profiles = dict(described["reference"].profiles)
    shared = [name for name in others.variables if name in entries]
    others = others.sample(_BORROWED_SAMPLE).at_hour(described["window_hours"]).predictors(shared)
    for name, theirs in describe(Cohort(stays=Path()), others, predictors=shared).columns.items():
        ours = entries[name]
        our_limits = profiles[name].limits
        if ours.categories is not None and theirs.categories:
            entries[name] = ours.with_(categories=sorted({*ours.categories, *theirs.categories}))
        elif our_limits and theirs.type == "number" and (limits := profile_of(others, name, ours).limits):
            both = min(our_limits[0], limits[0]), max(our_limits[1], limits[1])
            profiles[name] = profiles[name].with_(limits=both)
    reference = described["reference"].with_(profiles=profiles)
    return described | {"codebook": Codebook(columns=entries), "reference": reference}


def describe_labels(learnt: Outcome) -> dict[str, Any]:
    """The card's fields on the outcomes that a model learnt from, under the rule of disclosure."""
    stays = len(learnt)
    if not stays or hidden(stays):
        return {}
    fields: dict[str, Any] = {"stays": int(rounded(stays))}
    if not learnt.link.is_risk:
        return fields | {"tolerance": significant(learnt.scaling().spread / 5, 1)}
    if not hidden([learnt.events, stays - learnt.events]).any():
        fields["events"] = int(rounded(learnt.events))
        rate = float(PROTECTED.close_share(learnt.events, stays))
        if learnt.is_reweighted:  # A weighted rate gives no count away.
            fields["threshold"] = significant(learnt.mean, 2)
        elif not np.isnan(rate):
            fields["threshold"] = significant(rate, 3)
    return fields


def horizon_of(outcome: Outcome) -> Horizon | None:
    """The card's `horizon` for a model of this outcome."""
    settings = outcome.settings()
    if "within_hours" in settings:
        return Horizon(length=settings["within_hours"], unit="hours")
    return Horizon(length=settings["horizon"], unit=settings["unit"]) if "horizon" in settings else None


def describe_scores(scores: pd.DataFrame, alerts: AlertCounts | None) -> dict[str, Any]:
    """The card's `performance` and `bounds`, under the rule of disclosure.

    Args:
        scores: A table with `metric`, `estimate`, `low` and `high`.
        alerts: The 2x2 table behind its rates. Without it they cannot be checked, and are left out.
    """
    known = scores.set_index("metric")[["estimate", "low", "high"]].astype(float)
    known = known[np.isfinite(known["estimate"])]
    bounds = rate_bounds(known["estimate"].to_dict(), alerts) if alerts else {}
    exact = known.drop(list(bounds if alerts else AT_THRESHOLD), errors="ignore")
    exact = exact.round(3).replace([np.inf, -np.inf, np.nan], None)
    return {"performance": {metric: tuple(row) for metric, *row in exact.itertuples()}, "bounds": bounds}
