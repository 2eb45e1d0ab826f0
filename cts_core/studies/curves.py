"""Scoring and storing the points of a run's learning curves, each once all its fits are in."""

import io
import json
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from threadpoolctl import ThreadpoolController

from cts_core.data.export import to_csv
from cts_core.memory_path import AnyPath
from cts_core.message_columns import message_cells, values_column
from cts_core.storage import write_bytes, write_text
from cts_core.studies.design import Design
from cts_core.studies.manifest import Manifest
from cts_core.studies.points import FITS, KEYS, PREDICTIONS, TESTED, Point, Points
from cts_core.studies.schedule import Cell


class Curves:
    def __init__(self, folder: AnyPath, design: Design, cells: list[Cell], manifest: Manifest) -> None:
        self.folder = folder
        self.design = design
        self.cells_of: dict[Point, list[Cell]] = defaultdict(list)
        for cell in cells:
            if cell.split.purpose == "test":
                self.cells_of[Point(cell.outcome, cell.arm.name, cell.split.domain, cell.fraction)].append(cell)
        self.tested = _tested(design)
        self.points = Points(manifest, design.study.protocol, self.tested, folder)
        stored = [name for name in self.tested if name not in ("outcome", "period", "patient", "fold")]
        self.per_stay = pa.Table.from_pandas(self.tested[stored], preserve_index=False)
        """What a prediction's row says about its stay."""
        self.published: dict[Point, tuple[pa.Table, pd.DataFrame, pd.DataFrame]] = {}
        self._written = 0
        self._threads = ThreadpoolController()

    def scores(self) -> dict[Point, pd.DataFrame]:
        """The table of scores of each point that has been scored."""
        return {point: scores for point, (*_, scores) in self.published.items()}

    @property
    def has_verdict(self) -> bool:
        """Whether every point at the largest fraction has been scored."""
        largest = self.design.study.protocol.fractions[-1]
        return all(point in self.published for point in self.cells_of if point.fraction == largest)

    def score(self) -> None:
        """Score the points whose fits have all come in."""
        for point, cells in self.cells_of.items():
            if point not in self.published and all(len(cell.results) == len(cell.rows) for cell in cells):
                rows = [self.fit_row(cell, repeat) for cell in cells for repeat in range(len(cell.rows))]
                fits = pd.DataFrame(rows, columns=[*FITS, values_column("problem")])
                predictions = self._predictions(point)
                with self._threads.limit(limits=1):  # The workers have the other cores.
                    scores = self.points.scores(
                        predictions.select([*self.points.keys, "repeat", "prediction"]).to_pandas(split_blocks=True),
                        fits,
                    )
                self.published[point] = predictions, fits, scores

    def write(self) -> None:
        """Bring the files up to date with the points that have been scored."""
        if len(self.published) == self._written:
            return
        in_order = [self.published[point] for point in self.cells_of if point in self.published]
        predictions, fits, scores = zip(*in_order, strict=True)
        write_bytes(self.folder / "fits.parquet", pd.concat(fits, ignore_index=True).to_parquet())
        content = io.BytesIO()
        pq.write_table(pa.concat_tables(predictions), content, use_dictionary=PREDICTIONS[:-1], store_schema=False)
        write_bytes(self.folder / "predictions.parquet", content.getvalue())
        write_text(self.folder / "scores.csv", to_csv(pd.concat([each for each in scores if len(each)] or scores[:1])))
        self._written = len(in_order)

    def fit_row(self, cell: Cell, repeat: int) -> dict[str, Any]:
        target, rows, result = self.design.target, cell.rows[repeat], cell.results[repeat]
        point = Point(cell.outcome, cell.arm.name, cell.split.domain, cell.fraction)
        sizes = len(rows), len(pd.unique(target.patients[rows])), target.outcomes[cell.outcome].take(rows).events
        found = result.threshold, result.seconds, result.problem, json.dumps(result.facts)
        values = self.points.row(point, (repeat, cell.split.fold, *sizes, *found))
        return dict(zip(FITS, values, strict=True)) | message_cells("problem", result.problem)

    def _predictions(self, point: Point) -> pa.Table:
        """A repeat counts only if all its folds could be fitted."""
        cells, places = self.cells_of[point], self.points.rows.get((point.outcome, point.domain), np.empty(0, int))
        repeats = [each for each in range(len(cells[0].rows)) if not any(cell.results[each].problem for cell in cells)]
        values = np.concatenate([np.empty(0), *(cell.results[each].predictions for each in repeats for cell in cells)])
        is_every_row = len(repeats) == 1 and len(places) == len(self.per_stay)
        stays = self.per_stay if is_every_row else self.per_stay.take(np.tile(places, len(repeats)))
        keys = dict(zip(KEYS, self.points.row(point, ()), strict=False))
        same = np.zeros(len(values), np.int32)
        columns = {name: pa.DictionaryArray.from_arrays(same, [keys[name]]) for name in KEYS[:3]}
        columns |= {"fraction": np.full(len(values), point.fraction), "prediction": values}
        columns["repeat"] = np.repeat(np.array(repeats, int), len(places))
        columns |= dict(zip(stays.column_names, stays.columns, strict=True))
        return pa.table({name: columns[name] for name in dict.fromkeys([*PREDICTIONS, *columns])})


def _tested(design: Design) -> pd.DataFrame:
    """A row for each outcome and prediction that is tested."""
    target = design.target
    by_stay, truths, counts = [], [], []
    for name, outcome in target.outcomes.items():
        for split in design.splits:
            stays = split.test[outcome.eligible[split.test]]
            where = {"outcome": name, "period": "", "site": target.sites[stays]}
            where[design.study.protocol.domain or "period"] = split.domain
            who = {"id": target.tables.stays.index[stays], "patient": target.tables.patients[stays]}
            by_stay.append(pd.DataFrame(where | who | {"fold": split.fold}))
            rows = target.predictions_of(stays, name)
            truths.append(pd.DataFrame(target.predicted[name].take(rows).columns(), copy=False))
            counts.append(np.bincount(target.tables.row_of_prediction[rows], minlength=len(target.tables))[stays])
    tested = pd.concat(by_stay, ignore_index=True).astype(dict.fromkeys(TESTED[:5], str))
    if target.cohort.rolling:  # As categories, since each name recurs for every hour of its stay.
        tested = tested.astype(dict.fromkeys(TESTED[:5], "category") | {"fold": np.int8})
        tested = tested.take(np.repeat(tested.index, np.concatenate(counts))).reset_index(drop=True)
    return pd.concat([tested, pd.concat(truths, ignore_index=True)], axis=1)
