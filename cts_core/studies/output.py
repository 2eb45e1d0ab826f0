"""Writing a run's folder."""

import json
import platform
import re
from collections import defaultdict
from dataclasses import asdict
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from threadpoolctl import ThreadpoolController

from cts_core import __version__
from cts_core.data.export import to_csv
from cts_core.data.simulated import ID_PREFIX
from cts_core.errors import InputError
from cts_core.evaluation.scoring import Point, Scorer
from cts_core.methods.base import Fitted
from cts_core.methods.source import ScoreColumn
from cts_core.models import relevance
from cts_core.models.card import Card, rows_digest
from cts_core.models.model import Model
from cts_core.parts import digest
from cts_core.storage import replacing
from cts_core.studies import protocols
from cts_core.studies.design import Design
from cts_core.studies.results.record import FITS, FORMAT, PREDICTIONS
from cts_core.studies.schedule import Cell
from cts_core.studies.study import Study

_LIBRARIES = ("numpy", "pandas", "scipy", "scikit-learn", "imbalanced-learn", "torch", "xgboost", "xgboost-cpu")
_UNSHOWN = {"expected", "reading", "typical", "rows_digest", "source_digests"}
_REPLACED = ("scores.csv", "relevance.csv", "predictions.parquet", "fits.parquet", "models/*/*.cts", "tables/*.parquet")
"""What an earlier study may have left in the folder."""


def claim(folder: Path, study: Study) -> None:
    """Make the folder, unless running there would replace a file that no run wrote, or that the study reads."""
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a folder for the results.")
    names = (*_REPLACED, "run.json", "status.json", "tested.parquet", "subgroups.parquet", "cancel")
    at_stake = {path.resolve() for name in names for path in folder.glob(name)}
    marks = {folder / "status.json": b'"seconds_left"', folder / "run.json": b'"data_digest"'}
    if any(path.is_file() and mark in path.read_bytes() for path, mark in marks.items()):
        at_stake &= {path.resolve() for path in study.files()}
    if at_stake:
        raise InputError(f"The results would replace {min(at_stake)}. Choose another folder for them.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)


class Output:
    """Publishes each point of a learning curve once all its fits are in."""

    def __init__(self, folder: Path, design: Design, cells: list[Cell]) -> None:
        self.folder, self.design, self.cells = folder, design, cells
        self.points: dict[Point, list[Cell]] = defaultdict(list)
        for cell in cells:
            if cell.split.fold != protocols.EVERYONE:
                self.points[Point(cell.outcome, cell.method.name, cell.split.period, cell.fraction)].append(cell)
        self.tested = self._tested()
        self.ids = pa.array(self.tested["id"], pa.string())
        self.places = self.tested.groupby(["outcome", "period"]).indices
        binary = {name: outcome.binary for name, outcome in design.target.outcomes.items()}
        borrowed = {cell.method.name for cell in cells if cell.method.role == "borrowed"}
        self.scorer = Scorer(self.tested, binary, design.study.protocol.seed, folder, borrowed)
        self.published: dict[Point, tuple[pa.Table, pd.DataFrame, pd.DataFrame]] = {}
        self._written, self._threads = 0, ThreadpoolController()
        self.simulated = bool(design.target.tables.stays.index.str.startswith(ID_PREFIX).all())

    def begin(self, findings: list[Any], tables: dict[str, pd.DataFrame]) -> None:
        """Describe the run, and remove what an earlier study left here."""
        for path in [path for name in (*_REPLACED, ".*.partial") for path in self.folder.glob(name)]:
            path.unlink()
        design, study = self.design, self.design.study
        stays = design.target.tables.stays
        self._parquet("tested", self.tested)
        self._parquet(
            "subgroups",
            stays[stays.index.isin(self.tested["id"])]
            .reset_index(names="id", allow_duplicates=True)
            .pipe(lambda frame: frame.loc[:, ~frame.columns.duplicated()]),
        )
        self._tables(tables)
        outcomes, methods = design.target.outcomes, [study.method(name) for name in study.methods]
        versions = {name: each.version for name in _LIBRARIES for each in distributions(name=name)}
        sides = [side for side in (design.target, design.source) if side]
        description = {
            "format": FORMAT,
            "study": study.relocated(Path.absolute).as_written(),
            "outcomes": {name: {"binary": each.binary, "event": each.event} for name, each in outcomes.items()},
            "source": {name: asdict(design.context(name)) for name in outcomes},
            "source_card": design.model.card.model_dump(exclude=_UNSHOWN) if design.model else None,
            "pretrained": [each.name for each in methods if each.pretrained],
            "simulated": self.simulated,
            "data_digest": digest([(side.key, side.outcomes) for side in sides]),
            "versions": {"cts": __version__, "python": platform.python_version(), **versions},
            "notes": list(design.notes),
            "findings": [asdict(finding) for finding in findings],
            "methods": {
                each.name: {"label": each.label, "role": each.role, "about": each.about, "settings": each.model_dump()}
                for each in methods
            },
        }
        self._text("run.json", json.dumps(description, indent=1))

    def score(self) -> None:
        """Score the points whose fits have all come in."""
        for point, cells in self.points.items():
            if point not in self.published and all(len(cell.made) == len(cell.rows) for cell in cells):
                rows = [self._row(cell, repeat) for cell in cells for repeat in range(len(cell.rows))]
                fits, predictions = pd.DataFrame(rows, columns=FITS), self._predictions(point)
                with self._threads.limit(limits=1):  # The workers have the other cores.
                    scores = self.scorer.scores(predictions.drop("id").to_pandas(), fits)
                self.published[point] = predictions, fits, scores

    def write(self) -> None:
        """Bring the files up to date with the points that have been scored."""
        if len(self.published) == self._written:
            return
        in_order = [self.published[point] for point in self.points if point in self.published]
        predictions, fits, scores = zip(*in_order, strict=True)
        self._parquet("fits", pd.concat(fits, ignore_index=True))
        with replacing(self.folder / "predictions.parquet") as scratch:
            pq.write_table(pa.concat_tables(predictions), scratch, use_dictionary=PREDICTIONS[:-1], store_schema=False)
        self._text("scores.csv", to_csv(pd.concat([each for each in scores if len(each)] or scores[:1])))
        self._written = len(in_order)

    def finish(self) -> None:
        self.score()
        self.write()
        largest = self.design.study.protocol.fractions[-1]
        explained = [
            (self._row(cell, repeat), cell.made[repeat].relevance)
            for cell in self.cells
            for repeat, fit in enumerate(cell.fits)
            if fit.explain and not cell.made[repeat].problem
            if cell.method.learns or (not repeat and cell.fraction == largest)
        ]
        tables = relevance.summarise(explained)
        self._text("relevance.csv", to_csv(tables.pop("relevance")))
        self._tables(tables)
        final = {(cell.outcome, cell.method.name): cell for cell in self.cells if cell.fits and cell.fits[0].keep}
        for (outcome, method), cell in final.items():
            if fitted := cell.made[0].model:
                Model(fitted, self._card(cell, fitted)).save(model_path(self.folder, outcome, method))

    def _tested(self) -> pd.DataFrame:
        tables, frames = self.design.target.tables, []
        for name, outcome in self.design.target.outcomes.items():
            for split in self.design.splits:
                rows = split.test[outcome.eligible[split.test]]
                columns = {"id": tables.stays.index[rows], "patient": tables.patients[rows], "fold": split.fold}
                frames.append(
                    pd.DataFrame({"outcome": name, "period": split.period, **columns, "truth": outcome.values[rows]})
                )
        return pd.concat(frames, ignore_index=True).astype(dict.fromkeys(["outcome", "period", "id", "patient"], str))

    def _row(self, cell: Cell, repeat: int) -> dict[str, Any]:
        target, rows, made = self.design.target, cell.rows[repeat], cell.made[repeat]
        outcome = target.outcomes[cell.outcome]
        where = cell.outcome, cell.method.name, cell.split.period, cell.fraction, repeat, cell.split.fold
        events = outcome.values[rows].sum() if outcome.binary else np.nan
        counts = len(rows), len(pd.unique(target.patients[rows])), events
        values = *where, *counts, made.threshold, made.seconds, made.problem, json.dumps(made.facts)
        return dict(zip(FITS, values, strict=True))

    def _predictions(self, point: Point) -> pa.Table:
        """A repeat counts only if all its folds could be fitted."""
        cells, places = self.points[point], self.places.get((point.outcome, point.period), np.empty(0, int))
        repeats = [each for each in range(len(cells[0].rows)) if not any(cell.made[each].problem for cell in cells)]
        values = np.concatenate([np.empty(0), *(cell.made[each].predictions for each in repeats for cell in cells)])
        places, same = np.tile(places, len(repeats)), np.zeros(len(values), np.int32)
        columns = [
            *(pa.DictionaryArray.from_arrays(same, [name]) for name in point[:3]),
            np.full(len(values), point.fraction),
            np.repeat(np.array(repeats, int), len(values) // max(len(repeats), 1)),
            self.ids.take(places),
            self.tested["truth"].to_numpy()[places],
            values,
        ]
        return pa.table(columns, names=PREDICTIONS)

    def _card(self, cell: Cell, fitted: Fitted) -> Card:
        design, outcome = self.design, self.design.target.outcomes[cell.outcome]
        point = Point(cell.outcome, cell.method.name, cell.split.period, design.study.protocol.fractions[-1])
        # A handed-on model reads its score among the predictors.
        scores = [] if design.model else [view.name for view in fitted.find(ScoreColumn)]
        lent, context = [], design.context(cell.outcome)
        if design.source and any(each.on == "source" for each in cell.method.origins(context).values()):
            outcomes = design.source.outcomes
            lent = [rows_digest(design.source.tables, outcomes[name]) for name in design.source_outcomes(cell.outcome)]
        return Card.of(
            design.target.cohort,
            design.target.inputs.with_columns({name: design.target.tables.stays[name] for name in scores}),
            outcome,
            cell.split.pool,
            cell.rows[0] if cell.method.learns else np.empty(0, int),
            method=cell.method.name,
            about=cell.method.about,
            threshold=cell.made[0].threshold if outcome.binary else None,
            scores=self.published[point][2],
            simulated=self.simulated,
            parent=design.model.card if design.model and cell.origins else None,
            source_digests=lent,
        )

    def _tables(self, tables: dict[str, pd.DataFrame]) -> None:
        for name, table in tables.items():
            self._parquet(f"tables/{name}", table)

    def _parquet(self, name: str, table: pd.DataFrame) -> None:
        with replacing(self.folder / f"{name}.parquet") as scratch:
            table.to_parquet(scratch)

    def _text(self, name: str, text: str) -> None:
        with replacing(self.folder / name) as scratch:
            scratch.write_text(text, "utf-8", newline="")


def model_path(folder: Path, outcome: str, method: str) -> Path:
    """Where a run keeps a final model. An outcome's name is the user's text, so it must not steer the path."""
    name = re.sub(r'[\x00-\x1f<>:"/\\|?*%]|^\.|[. ]$', lambda found: f"%{ord(found[0]):02X}", outcome)
    return folder / "models" / (name if len(name.encode()) < 200 else digest(outcome)) / f"{method}.cts"
