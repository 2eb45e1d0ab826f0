"""From held-out predictions to scores with intervals."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from safetensors.numpy import load, save

from cts_core.parts import digest
from cts_core.stats.bootstrap import Bootstrap, Statistic
from cts_core.stats.estimates import Estimate, limiting_patients
from cts_core.stats.folds import unseen_share
from cts_core.stats.metrics import BINARY, CONTINUOUS, Metric, binary_metrics, continuous_metrics
from cts_core.storage import replacing

REVISION = 2
"""Raise it when the numbers change, so that stored resamples are not reused."""
COLUMNS = ["outcome", "method", "period", "fraction", "n_labelled", "metric", "estimate", "low", "high"]
AT_ONCE = 500_000
"""The most predictions that are scored together, which bounds memory however many repeats there are."""


class Point(NamedTuple):
    """A point of a learning curve."""

    outcome: str
    method: str
    period: str
    fraction: float


@dataclass(frozen=True, eq=False)
class HeldOut:
    """What the repeats of one method and fraction predicted for the same test rows."""

    binary: bool
    rows: np.ndarray
    """(rows,): positions in the table of tested stays."""
    truth: np.ndarray
    repeats: np.ndarray
    predictions: np.ndarray
    """(repeats, rows)."""
    alerts: np.ndarray
    """(repeats, rows): whether the risk reaches the threshold that its fit took from its training data."""
    overlap: float = 0
    """Under cross-validation, the fraction of the other folds' test patients that each fit learned from."""

    def take(self, chosen: np.ndarray) -> Self:
        return replace(
            self,
            rows=self.rows[chosen],
            truth=self.truth[chosen],
            predictions=self.predictions[:, chosen],
            alerts=self.alerts[:, chosen],
        )

    @classmethod
    def pool(cls, parts: Sequence[Self]) -> Self | None:
        """The rows of several periods or outcomes together, in the repeats that they all have."""
        if len(parts) == 1:
            return parts[0]
        repeats = reduce(np.intersect1d, [part.repeats for part in parts])
        if not len(repeats):
            return None
        shared = [(part, np.isin(part.repeats, repeats)) for part in parts]
        return cls(
            parts[0].binary,
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.truth for part in parts]),
            repeats,
            np.hstack([part.predictions[kept] for part, kept in shared]),
            np.hstack([part.alerts[kept] for part, kept in shared]),
            parts[0].overlap,
        )

    @cached_property
    def distinct(self) -> np.ndarray:
        """The predictions, only once if every repeat's are the same, as for a method that needs no labels."""
        same = (self.predictions == self.predictions[0]).all() and (self.alerts == self.alerts[0]).all()
        return self.predictions[:1] if same else self.predictions

    @property
    def metrics(self) -> dict[str, Metric]:
        return BINARY if self.binary else CONTINUOUS

    def statistic(self, repeats: slice) -> Statistic:
        if self.binary:
            return binary_metrics(self.truth, self.predictions[repeats], self.alerts[repeats])
        return continuous_metrics(self.truth, self.predictions[repeats])


class Scored(NamedTuple):
    estimate: Estimate
    """Of every metric, in the order of `HeldOut.metrics`."""
    by_repeat: np.ndarray
    """(repeats, metrics)."""

    def intervals(self, metrics: dict[str, Metric]) -> dict[str, tuple[float, float, float]]:
        """Each metric's estimate, low and high."""
        ends = {scale: self.estimate.interval(scale) for scale in {metric.scale for metric in metrics.values()}}
        return {
            name: (self.estimate.value[at], ends[metric.scale][0][at], ends[metric.scale][1][at])
            for at, (name, metric) in enumerate(metrics.items())
        }


class Scorer:
    """Scores all methods, outcomes and periods of a run on the same resamples of its test patients.

    With the run's `folder`, `scores` keeps what it resampled there, and nothing is resampled twice.
    `borrowed` names the methods that learn nothing from local patients.
    """

    def __init__(
        self,
        tested: pd.DataFrame,
        binary: dict[str, bool],
        seed: int,
        folder: Path | None = None,
        borrowed: Collection[str] = (),
    ) -> None:
        self.binary, self.seed, self.borrowed = binary, seed, borrowed
        self.store = folder / "resamples" if folder else None
        self.patients = pd.factorize(tested["patient"])[0]
        self._truth, self._fold = tested["truth"].to_numpy(float), tested["fold"].to_numpy()
        self._rows = tested.groupby(["outcome", "period"], observed=True).indices
        self._name = digest(REVISION, seed, self.patients, self._truth, self._fold)
        self._latest: tuple[np.ndarray, Bootstrap] | None = None

    def scores(self, predictions: pd.DataFrame, fits: pd.DataFrame) -> pd.DataFrame:
        """The rows of scores.csv for the points in these frames."""
        labelled = fits[fits["problem"] == ""].groupby(list(Point._fields), observed=True)["n_labelled"].mean()
        rows = []
        for point, held in self.points(predictions, fits):
            intervals = self.score(held, keep=True).intervals(held.metrics)
            rows += [(*point, round(labelled[point]), name, *ends) for name, ends in intervals.items()]
        return pd.DataFrame(rows, columns=COLUMNS)

    def points(self, predictions: pd.DataFrame, fits: pd.DataFrame) -> Iterator[tuple[Point, HeldOut]]:
        """Each fit's predictions follow the order of the tested stays."""
        values, repeat = predictions["prediction"].to_numpy(float), predictions["repeat"].to_numpy()
        fitted = fits.groupby(list(Point._fields), observed=True).indices
        made_in = fits[["repeat", "fold"]].to_numpy(int)
        threshold = fits["threshold"].to_numpy(float)
        for point, at in _runs(predictions).items():
            if point not in fitted:  # a running study's files are not replaced at the same instant
                continue
            rows, own = self._rows[point.outcome, point.period], fitted[point]
            at = at[np.argsort(repeat[at], kind="stable")].reshape(-1, len(rows))
            repeats, predicted = repeat[at[:, 0]].astype(int), values[at]
            cuts = np.full(made_in[own].max(0) + 1, np.nan)
            cuts[tuple(made_in[own].T)] = threshold[own]
            alerts = predicted >= cuts[repeats][:, self._fold[rows]]
            overlap = point.fraction if np.ptp(self._fold[rows]) and point.method not in self.borrowed else 0
            yield (
                point,
                HeldOut(self.binary[point.outcome], rows, self._truth[rows], repeats, predicted, alerts, overlap),
            )

    def score(self, held: HeldOut, keep: bool = False) -> Scored:
        path = self._path(held)
        if path and path.exists():
            parts = load(path.read_bytes())
            by_repeat = parts.pop("by_repeat")
            return Scored(Estimate(units=self.units(held), **parts), by_repeat)
        count, distinct = len(held.repeats), len(held.distinct)
        step, bootstrap = max(1, AT_ONCE // len(held.rows)), self.bootstrap(held.rows)
        batches = [slice(start, min(start + step, distinct)) for start in range(0, distinct, step)]
        scores = np.concatenate([bootstrap.apply(held.statistic(batch)) for batch in batches])
        estimate = self.estimate(held, scores, held.metrics)
        by_repeat = np.repeat(scores[..., 0], count // distinct, 0)
        if path and keep:
            parts = {name: getattr(estimate, name) for name in ("value", "tests", "draws", "unseen")} | {
                "by_repeat": by_repeat
            }
            with replacing(path) as scratch:
                scratch.write_bytes(save({name: np.ascontiguousarray(part) for name, part in parts.items()}))
        return Scored(estimate, by_repeat)

    def estimate(self, held: HeldOut, scores: np.ndarray, metrics: Iterable[str]) -> Estimate:
        """From the resampled scores of `held.distinct`: a row for each of these metrics, or all rows for one."""
        share: np.ndarray | float = 0
        if held.overlap:
            patients = len(np.unique(self.patients[held.rows]))
            share = unseen_share(held.truth, held.distinct, patients, held.overlap, metrics)
        return Estimate.of(scores, self.units(held), held.repeats[: len(scores)], share)

    def keep_only(self, needed: Sequence[HeldOut]) -> None:
        paths = {self._path(held): held for held in needed}
        for path, held in paths.items():
            if path and not path.exists():
                self.score(held, keep=True)
        for stale in set(self.store.glob("*.safetensors") if self.store else []) - paths.keys():
            stale.unlink()

    def _path(self, held: HeldOut) -> Path | None:
        """Where the resampled scores of these very predictions are kept."""
        return self.store / f"{digest(self._name, held)}.safetensors" if self.store else None

    def units(self, held: HeldOut) -> int:
        return limiting_patients(held.truth, self.patients[held.rows], held.binary)

    def bootstrap(self, rows: np.ndarray) -> Bootstrap:
        """The run's resamples for these tested stays. Successive points mostly share them."""
        latest = self._latest
        if latest is None or not np.array_equal(latest[0], rows):
            latest = self._latest = rows, self._bootstrap.take(rows)
        return latest[1]

    @cached_property
    def _bootstrap(self) -> Bootstrap:
        return Bootstrap.draw(self.patients, self.seed)


def _runs(predictions: pd.DataFrame) -> dict[Point, np.ndarray]:
    """Each point's rows. They come in long runs, and finding their ends is far quicker than grouping by text."""
    columns = [predictions[name].array for name in Point._fields]
    changed = np.any([np.asarray(column[1:] != column[:-1], bool) for column in columns], 0)
    starts = np.flatnonzero(np.concatenate([[len(predictions) > 0], changed]))
    runs: dict[Point, list[np.ndarray]] = {}
    keys = zip(*(column[starts].tolist() for column in columns), strict=True)
    for key, start, stop in zip(keys, starts, [*starts[1:], len(predictions)], strict=False):
        runs.setdefault(Point(*key), []).append(np.arange(start, stop))
    return {point: np.concatenate(parts) for point, parts in sorted(runs.items(), key=lambda run: run[0][::2])}
