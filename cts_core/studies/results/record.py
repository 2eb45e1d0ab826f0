"""A run's folder: its files, and the scored points in them."""

import io
import json
from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import pandas as pd
from pydantic import ValidationError

from cts_core.data.disclosure import rounded
from cts_core.errors import InputError, unknown
from cts_core.evaluation.scoring import HeldOut, Scorer, Scores
from cts_core.outcomes import OUTCOMES, Outcome
from cts_core.stats.estimates import Estimate
from cts_core.stats.metrics import Metric
from cts_core.stats.subgroups import divides, groups
from cts_core.studies.folder import STATUS, RunFolder
from cts_core.studies.manifest import FILE, Manifest, Role
from cts_core.studies.points import FITS, KEYS, PREDICTIONS, SCORES, SIZES, TESTED, Point, Points
from cts_core.studies.status import Status, damaged
from cts_core.studies.study import Study, Target

Group = tuple[str, str]
Period = str | tuple[str, ...] | None
"""One period or site, several to be averaged, or all."""
F = TypeVar("F", bound=Callable[..., Any])
_COLUMNS = {"predictions": PREDICTIONS, "tested": TESTED, "subgroups": ["id"], "fits": FITS}


def remembered(method: F) -> F:
    """Like `functools.cache`, but the answers go when the object does: they derive from patient data."""

    @wraps(method)
    def recall(self: Any, *arguments: Any, **options: Any) -> Any:
        memory, key = vars(self).setdefault("_memory", {}), (method, arguments, *options.items())
        if key not in memory:
            memory[key] = method(self, *arguments, **options)
        return memory[key]

    return cast(F, recall)


class DrawSize(NamedTuple):
    """What one fit learned from, on average. Events are NaN for a continuous outcome."""

    stays: float
    patients: float
    events: float


class TestSize(NamedTuple):
    stays: int
    patients: int
    events: float


class Record:
    """Each file is read once, when first needed. Open the folder again to see a running study's progress.

    A `threshold`, or one for each outcome, takes the place of the study's own in every table and in the verdict.
    """

    def __init__(self, folder: str | Path, threshold: float | dict[str, float] | None = None) -> None:
        self.folder = Path(folder)
        self._files = RunFolder(self.folder)
        self._files.settle()
        self.manifest = Manifest.read(self.folder)
        if threshold is not None:
            target = Target.parse(self.manifest.study["target"]).with_(threshold=threshold).as_written()
            self.manifest = self.manifest.model_copy(update={"study": self.manifest.study | {"target": target}})
        if self._files.identity().get("data", self.manifest.data_digest) != self.manifest.data_digest:
            raise self._mismatch()
        self.outcomes, self.methods = list(self.manifest.outcomes), list(self.manifest.methods)
        self.preset: str | None = self.manifest.study.get("preset")
        self.simulated = self.manifest.simulated
        self.borrows = bool(self.manifest.sources) or any(self.role(method) != "local" for method in self.methods)

    @cached_property
    def study(self) -> Study:
        try:
            return Study.recorded(self.manifest.study)
        except ValidationError:
            raise InputError(f"The study in {self.folder / FILE} is damaged. Run the study again.") from None

    @property
    def status(self) -> dict[str, Any]:
        """state, step, done, total, seconds_left, message: as they are now.

        Finished results stay finished while a run that will replace them is under way.
        """
        return asdict(Status.read(self.folder / STATUS))

    @cached_property
    def scores(self) -> pd.DataFrame:
        return self._csv("scores", SCORES, text=["outcome", "method", "period", "site", "metric"])

    @cached_property
    def relevance(self) -> pd.DataFrame:
        names = ["outcome", "method", "variable"]
        return self._csv("relevance", [*names, "relevance"], text=names)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return self._parquet("predictions")

    @cached_property
    def fits(self) -> pd.DataFrame:
        fits = self._parquet("fits")
        known = fits["method"].isin(self.methods)  # The run may have been extended since it was opened.
        if len(fits) and not (known.any() and fits["outcome"].isin(self.outcomes).all()):
            raise self._mismatch()
        return fits if known.all() else fits[known].reset_index(drop=True)

    @cached_property
    def tested(self) -> pd.DataFrame:
        return self._parquet("tested")

    @remembered
    def table(self, name: str) -> pd.DataFrame:
        """A table that the run stored, such as "flow"; empty if it has none of that name."""
        return self._parquet(f"tables/{name}")

    def label(self, method: str) -> str:
        return self.manifest.methods[method].label

    def role(self, method: str) -> Role:
        """Which of the user's options the method stands for: local, borrowed, recalibrated or adapted."""
        return self.manifest.methods[method].role

    def kind(self, outcome: str) -> type[Outcome]:
        """The outcome's kind, which knows its metrics and its wording."""
        if outcome not in self.outcomes:
            raise unknown("outcome", outcome, self.outcomes, "this run")
        return OUTCOMES[self.manifest.outcomes[outcome].kind]

    def metrics(self, outcome: str) -> dict[str, Metric]:
        """The main one comes first."""
        return self.kind(outcome).metrics

    def metric(self, outcome: str, metric: str | None = None) -> str:
        """The metric, checked; by default the outcome's main one."""
        known = self.metrics(outcome)
        if metric and metric not in known:
            raise unknown("metric", metric, known, f"the results for '{outcome}'")
        return metric or next(iter(known))

    @cached_property
    def domains(self) -> list[str]:
        """The periods or sites into which the protocol divides the results, in order. `period=` takes any of them."""
        return self.study.protocol.order(self.tested[self._domain].unique())

    @property
    def periods(self) -> list[str]:
        """In order; empty unless the study is by period."""
        return self.domains if self._domain == "period" else []

    @property
    def _domain(self) -> str:
        return self.study.protocol.domain or "period"

    @remembered
    def fractions(self, outcome: str | None = None, period: Period = None) -> list[float]:
        """Those at which some method has been fitted, ascending."""
        fits = self.fits_at(outcome, None, period)
        return sorted(fits.loc[fits["problem"] == "", "fraction"].unique().tolist())

    def fraction(self, outcome: str, fraction: float | None = None, period: Period = None) -> float:
        """The fraction; by default the largest that has been scored."""
        return fraction or max(self.fractions(outcome, period), default=self.study.protocol.fractions[-1])

    def fits_at(self, outcome: str | None, fraction: float | None = None, period: Period = None) -> pd.DataFrame:
        """The rows of `fits`, where None is any."""
        if outcome is not None:
            self.kind(outcome)
        chosen = np.ones(len(self.fits), bool)
        if named := _named(period):
            for name in (name for name in named if name not in self.domains):
                raise unknown(self._domain, str(name), self.domains, "this run")
            chosen &= self.fits[self._domain].isin(named).to_numpy()
        for column, value in {"outcome": outcome, "fraction": fraction}.items():
            if value:
                chosen &= (self.fits[column] == value).to_numpy()
        return self.fits[chosen]

    @remembered
    def sizes(self, outcome: str, fraction: float | None = None, period: Period = None) -> DrawSize:
        fits = self.fits_at(outcome, self.fraction(outcome, fraction, period), period)
        fits = fits[fits[self._domain].isin(self.averaged_periods(outcome, period) or [*self.domains, ""])]
        stays, patients, events = fits[SIZES].astype(float).mean().round()
        return DrawSize(stays, patients, events)

    @remembered
    def test_size(self, outcome: str, period: Period = None, group: Group | None = None) -> TestSize:
        tested = self.tested
        periods = self.averaged_periods(outcome, period) or [*self.domains, ""]
        chosen = ((tested["outcome"] == outcome) & tested[self._domain].isin(periods)).to_numpy()
        rows = np.flatnonzero(chosen & self._members(group) if group else chosen)
        events = self._points.outcomes[outcome].take(rows).events
        return TestSize(
            len(rows), len(np.unique(self.scorer.patients[rows])), events if np.isnan(events) else int(events)
        )

    @remembered
    def threshold(self, outcome: str) -> float:
        """The risk from which on a prediction is an alert: the user's own, or else about the event rate.

        That rate comes from rounded counts, so that a report can print it and still agree with the dashboard.
        """
        if own := self.study.target.threshold_for(outcome):
            return own
        rows = np.flatnonzero(self.tested["outcome"] == outcome)
        events = 0.0
        if self.kind(outcome).decisions and len(rows):
            events = self._points.outcomes[outcome].take(rows).mean * len(rows)
        return min(float(f"{rounded(events) / rounded(len(rows)):.2g}"), 0.99) if events >= 0.5 else 0.5

    def problems(self, outcome: str | None = None) -> pd.DataFrame:
        """outcome, method, period, fraction, site, problem, fits: the fits that could not be made, and why."""
        fits = self.fits_at(outcome)
        failed = fits[fits["problem"] != ""].groupby([*KEYS, "site", "problem"], observed=True, sort=False)
        return failed.size().reset_index(name="fits")

    def facts(self, outcome: str, period: Period = None) -> pd.DataFrame:
        """method, fraction, fact, value: what the fits chose or found, such as what was borrowed, on average."""
        fits = self.fits_at(outcome, None, period)
        rows = [
            (method, fraction, *fact)
            for method, fraction, facts in fits.loc[fits["problem"] == "", ["method", "fraction", "facts"]].to_numpy()
            for fact in json.loads(facts or "{}").items()
        ]
        table = pd.DataFrame(rows, columns=["method", "fraction", "fact", "value"])
        return table.groupby(["method", "fraction", "fact"], sort=False, as_index=False)["value"].mean()

    @cached_property
    def subgroup_columns(self) -> list[str]:
        """The columns by which the test patients can usefully be divided: no outcome, id or constant."""
        skipped = {*self.outcomes, self.study.cohort.id, self.study.cohort.patient}
        return [name for name, column in self._static.items() if name not in skipped and divides(column)]

    def groups(self, column: str) -> list[str]:
        """A column's levels or bands."""
        return list(self._grouped(column).categories)

    @property
    def scorer(self) -> Scorer:
        return self._points.scorer

    @cached_property
    def _points(self) -> Points:
        return Points(self.manifest, self.study.protocol, self.tested, self.folder)

    @remembered
    def points(self, outcome: str) -> dict[Point, HeldOut]:
        if not self.fractions(outcome):
            return {}
        predictions = self._parquet(
            "predictions",
            columns=[*self._points.keys, "repeat", "prediction"],
            filters=[("outcome", "==", outcome)] if len(self.outcomes) > 1 else None,
            read_dictionary=self._points.keys[:3],
        )
        points, fits = self._points, self.fits
        try:
            return dict(points.held_out(predictions, fits))
        except (KeyError, ValueError):
            raise self._mismatch() from None

    @remembered
    def held_out(
        self, outcome: str, method: str, fraction: float, period: Period = None, group: Group | None = None
    ) -> HeldOut | None:
        if group:
            held = self.held_out(outcome, method, fraction, period)
            return held.take(chosen) if held and (chosen := self._members(group)[held.rows]).any() else None
        parts = self._parts(outcome, method, fraction, period)
        return HeldOut.pool(list(parts.values())) if parts else None

    @remembered
    def scored(
        self, outcome: str, method: str, fraction: float, period: Period = None, group: Group | None = None
    ) -> Scores | None:
        if group:
            held = self.held_out(outcome, method, fraction, period, group)
            return self.scorer.score(held) if held else None
        parts = self._parts(outcome, method, fraction, period)
        if not parts:
            return None
        if len(self.averaged_periods(outcome, period)) == 1:
            return self.scorer.score(next(iter(parts.values())))
        return self.study.protocol.pool(parts, self.scorer)

    def estimates(
        self, outcome: str, fraction: float | None = None, metric: str | None = None, period: Period = None
    ) -> dict[str, Estimate]:
        """By method, for comparisons of your own: estimates can be subtracted and averaged, and stay paired."""
        at = list(self.metrics(outcome)).index(self.metric(outcome, metric))
        fraction = self.fraction(outcome, fraction, period)
        scores = {method: self.scored(outcome, method, fraction, period) for method in self.methods}
        return {
            name: each.estimate[at] for name, each in scores.items() if each and np.isfinite(each.estimate.value[at])
        }

    def _parts(self, outcome: str, method: str, fraction: float, period: Period) -> dict[str, HeldOut]:
        """The method's point in each period or site. Empty if it lacks too many to be compared with the others."""
        points, wanted = self.points(outcome), self.averaged_periods(outcome, period)
        parts = {each: points[point] for each in wanted if (point := Point(outcome, method, each, fraction)) in points}
        stays = {each: len(self._points.rows.get((outcome, each), ())) for each in wanted}
        lacking = sum(stays[each] for each in wanted if each not in parts)
        return parts if lacking <= self.study.protocol.may_lack * sum(stays.values()) else {}

    @remembered
    def averaged_periods(self, outcome: str, period: Period) -> list[str]:
        """An average is over the periods in which every method could be scored, unless the protocol keeps them all."""
        if period or not self.domains:
            return _named(period) or [""]
        if self.study.protocol.may_lack:
            return self.domains
        points = [point for point, held in self.points(outcome).items() if self.scorer.effective_size(held)]
        found = {(point.method, point.domain) for point in points}
        methods = {point.method for point in points}
        return [each for each in self.domains if methods and all((method, each) in found for method in methods)]

    @cached_property
    def _static(self) -> pd.DataFrame:
        return self._parquet("subgroups").drop_duplicates("id").set_index("id")

    @remembered
    def _grouped(self, column: str) -> pd.Categorical:
        """The level of each tested stay."""
        if column not in self._static:
            raise unknown("column", column, self._static, "the test patients")
        return groups(self._static[column].reset_index(drop=True))[self._static.index.get_indexer(self.tested["id"])]

    @remembered
    def _members(self, group: Group) -> np.ndarray:
        column, level = group
        if level not in self.groups(column):
            raise unknown("group", level, self.groups(column), f"'{column}'")
        return np.asarray(self._grouped(column) == level)

    def _parquet(self, name: str, **options: Any) -> pd.DataFrame:
        columns = options.get("columns", _COLUMNS.get(name, []))
        return self._table(f"{name}.parquet", columns, lambda path: pd.read_parquet(path, **options))

    def _csv(self, name: str, columns: list[str], text: list[str]) -> pd.DataFrame:
        def read(path: Path) -> pd.DataFrame:
            if not (content := path.read_bytes()).endswith(b"\n"):
                raise ValueError("Cut short.")
            blanks = {column: [""] for column in columns if column not in text}
            kinds = dict.fromkeys(text, str)
            return pd.read_csv(io.BytesIO(content), dtype=kinds, keep_default_na=False, na_values=blanks)

        table = self._table(f"{name}.csv", columns, read)
        # The apostrophe that stops a spreadsheet from running a name is no part of the name.
        return table.assign(
            **{column: table[column].str.replace(r"^'(\s*[=+@-])", r"\1", regex=True) for column in text}
        )

    def _table(self, name: str, columns: list[str], read: Callable[[Path], pd.DataFrame]) -> pd.DataFrame:
        """Empty if the run has not written it."""
        if (table := self._files.read(name, read)) is None:
            return pd.DataFrame(columns=columns)
        if "site" in columns and "site" not in table:  # Format 1 had no sites.
            table = table.assign(site="")
        if not set(columns) <= set(table):
            raise damaged(self.folder / name)
        return table

    def _mismatch(self) -> InputError:
        return InputError(
            f"{self.folder / FILE} and the tables beside it are not from the same run. "
            "If the results have just been replaced, open them again; otherwise run the study again."
        )


def _named(period: Period) -> list[str]:
    if isinstance(period, tuple):
        return list(period)
    return [period] if period else []
